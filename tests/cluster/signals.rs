//! However a command ends, it leaves no child process and no file with values in it.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process};

use crate::support::{Helm, Sandbox, wait_for, wait_until};

const SETTINGS: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {a: {{ .Values.a | quote }}}\n";

/// Notes its own process and its Helm's, then hangs until the test is over.
const SLOW_POST_RENDERER: &str = r#"#!/bin/sh
echo $$ $PPID >>started
while [ -e "$0" ]; do sleep 0.1; done
"#;

fn start(mut command: Command) -> Child {
    command
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(b"a: hunter2\n")
        .unwrap();
    child
}

/// A process that has ended counts as gone even if nobody has collected it yet.
fn is_running(process: &str) -> bool {
    let is_zombie = fs::read_to_string(format!("/proc/{process}/stat"))
        .is_ok_and(|state| state.contains(") Z "));
    test_kill_process(Pid::from_raw(process.parse().unwrap()).unwrap()).is_ok() && !is_zombie
}

fn temporary_files(sandbox: &Sandbox) -> usize {
    fs::read_dir(sandbox.temporary()).unwrap().count()
}

#[test]
fn a_signal_during_a_preview_ends_helm_and_removes_the_values() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let chart = sandbox.chart_of(SETTINGS);
    let renderer = sandbox.write("slow", SLOW_POST_RENDERER);
    fs::set_permissions(&renderer, fs::Permissions::from_mode(0o755)).unwrap();
    let words = [
        "drift",
        "diff",
        "shop",
        &chart,
        "--install",
        "-f",
        "-",
        "--post-renderer",
        &renderer,
    ];
    type Send = fn(Pid, Signal) -> rustix::io::Result<()>;
    let cases: [(&str, Send, Signal, Option<i32>); 4] = [
        ("helm-drift", kill_process_group, Signal::INT, Some(130)),
        ("helm-drift", kill_process, Signal::TERM, Some(143)),
        ("helm", kill_process_group, Signal::INT, None),
        // Helm dies without telling its plugin.
        ("helm", kill_process, Signal::TERM, None),
    ];
    for (program, send, signal, code) in cases {
        let started = sandbox.write("started", "");
        let mut child = start(sandbox.command(program, &words[usize::from(program != "helm")..]));
        let processes = wait_for("the post-renderer", || {
            fs::read_to_string(&started)
                .ok()
                .filter(|it| it.ends_with('\n'))
        });
        assert!(temporary_files(&sandbox) > 0);
        send(Pid::from_child(&child), signal).unwrap();
        let status = wait_for("the command to end", || child.try_wait().unwrap());
        assert!(
            code.is_none() || status.code() == code,
            "{program} after {signal:?}: {status}"
        );
        wait_until("the files to go", || temporary_files(&sandbox) == 0);
        wait_until("Helm and its child to end", || {
            !processes.split_whitespace().any(is_running)
        });
    }
}

#[test]
fn a_signal_does_not_wait_for_input_that_never_comes() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let mut command = sandbox.command(
        "helm-drift",
        &["diff", "shop", &sandbox.chart_of(SETTINGS), "-f", "-"],
    );
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    wait_until("the copy of stdin", || temporary_files(&sandbox) > 0);
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(
        wait_for("the command to end", || child.try_wait().unwrap()).code(),
        Some(143)
    );
    assert_eq!(temporary_files(&sandbox), 0);
}

#[test]
fn a_closed_pipe_keeps_the_exit_code_and_leaves_nothing() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let words = [
        "diff",
        "shop",
        &sandbox.chart_of(SETTINGS),
        "--install",
        "-f",
        "-",
        "--detailed-exitcode",
    ];
    let mut child = start(sandbox.command("helm-drift", &words));
    drop(child.stdout.take());
    assert_eq!(child.wait().unwrap().code(), Some(2));
    assert_eq!(temporary_files(&sandbox), 0);
}

#[test]
fn sigterm_during_the_real_run_lets_helm_record_the_release() {
    let sandbox = Sandbox::new(Helm::V3_19);
    // This Pod never starts, so it keeps --wait waiting.
    let chart = sandbox
        .chart_of("{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: slow}]}}");
    wait_until("the service account", || {
        sandbox
            .api
            .find(&sandbox.id("v1", "ServiceAccount", "default"))
            .is_some()
    });
    let mut child = start(sandbox.command(
        "helm-drift",
        &["install", "shop", &chart, "--wait", "--yes", "-f", "-"],
    ));
    wait_until("Helm to start", || {
        sandbox.api.find(&sandbox.id("v1", "Pod", "p")).is_some()
    });
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(
        wait_for("the command to end", || child.try_wait().unwrap()).code(),
        Some(1)
    );
    let record = sandbox
        .api
        .get(&sandbox.id("v1", "Secret", "sh.helm.release.v1.shop.v1"));
    assert_eq!(record["metadata"]["labels"]["status"], "failed");
    assert_eq!(temporary_files(&sandbox), 0);
}
