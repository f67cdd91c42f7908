//! Signals and kills during `--recreate`: what can be put back is, and the way to restore the rest
//! is on the screen.

use std::sync::mpsc;
use std::sync::{Arc, Barrier};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use super::kit::{hook, on_both};
use crate::plan::fixtures::*;
use crate::support::{Fault, Helm, Relay, Requests, Sandbox, Terminal, wait_until};

on_both!(
    a_signal_at_any_write_loses_no_object,
    ctrl_c_during_a_hook_puts_every_object_back
);

const NAMES: [&str; 3] = ["one", "two", "three"];

/// Installs three immutable objects, and returns the chart that gives them the value `a`.
fn install(sandbox: &Sandbox, more: &[(&str, String)]) -> String {
    let frozen = object(
        "v1",
        "ConfigMap",
        "immutable: true\ndata: {a: 'v{{ .Values.a }}'}",
    );
    let chart = sandbox
        .chart_of(&(documents(&NAMES.map(|name| (name, frozen.clone()))) + &documents(more)));
    sandbox.install(&["shop", &chart, "--set", "a=0"]);
    chart
}

fn recreating<'a>(chart: &'a str, setting: &'a str) -> [&'a str; 8] {
    [
        "upgrade",
        "shop",
        chart,
        "--set",
        setting,
        "--recreate",
        "--allow",
        "recreate",
    ]
}

/// `helm drift …` on a terminal, and its process group.
fn start(sandbox: &Sandbox, arguments: &[&str]) -> (Terminal, Pid) {
    let script = [
        // Tests that run under `nohup` would pass on an ignored SIGHUP.
        "--default-signal",
        "sh",
        "-c",
        "echo $$ >group; echo started; exec helm drift \"$@\"",
        "sh",
    ];
    let mut job = Terminal::start(sandbox.command("env", &[&script, arguments].concat()));
    job.expect("started");
    let group = std::fs::read_to_string(sandbox.folder().join("group")).unwrap();
    (job, Pid::from_raw(group.trim().parse().unwrap()).unwrap())
}

fn values(sandbox: &Sandbox) -> [Value; 3] {
    NAMES.map(|name| {
        sandbox
            .api
            .find(&sandbox.config_map(name))
            .unwrap_or_default()["data"]["a"]
            .take()
    })
}

fn a_signal_at_any_write_loses_no_object(sandbox: &Sandbox) {
    let (chart, relay) = (install(sandbox, &[]), Relay::start(sandbox));
    let of_objects = || {
        Requests::that(|it| {
            it.method != "GET"
                && it.address.contains("/configmaps")
                && !it.address.contains("dryRun")
        })
    };
    // Three deletions, then Helm's three creations.
    let signals = [
        Signal::INT,
        Signal::TERM,
        Signal::HUP,
        Signal::INT,
        Signal::TERM,
        Signal::HUP,
    ];
    for (turn, signal) in (1..).zip(signals) {
        let ((reached, has_reached), resume) = (mpsc::channel(), Arc::new(Barrier::new(2)));
        let resumed = resume.clone();
        relay.reset();
        relay.inject(
            of_objects().nth(turn),
            Fault::call(move || {
                reached.send(()).unwrap();
                resumed.wait();
            }),
        );
        let (mut job, group) = start(relay.sandbox(), &recreating(&chart, &format!("a={turn}")));
        job.expect("kubectl create -f");
        has_reached.recv().unwrap();
        kill_process_group(group, signal).unwrap();
        resume.wait();
        let output = job.finish().never_says("cannot put");
        assert!(
            values(sandbox).iter().all(Value::is_string),
            "{signal:?} at write {turn}\n{output}"
        );
        // Helm does not record its end after every signal.
        sandbox
            .release_fix(&["shop", "--unlock", "--older-than", "0", "--yes"])
            .succeeds();
    }
    sandbox.drift(&recreating(&chart, "a=9")).succeeds();
    assert_eq!(values(sandbox), ["v9"; 3]);
}

fn ctrl_c_during_a_hook_puts_every_object_back(sandbox: &Sandbox) {
    let chart = install(
        sandbox,
        &[("backup", hook("pre-upgrade", "", &running_job("slow")))],
    );
    let relay = Relay::start(sandbox);
    // The end of the Helm above the plugin is noticed while these are under way.
    relay.inject(
        Requests::with("POST", "/configmaps?fieldManager"),
        Fault::Delay(std::time::Duration::from_millis(600)),
    );
    let mut job = relay.sandbox().at_terminal(&recreating(&chart, "a=1"));
    wait_until("the hook", || {
        sandbox
            .api
            .find(&sandbox.id("batch/v1", "Job", "backup"))
            .is_some()
    });
    let output = job.interrupt().finish();
    assert_eq!(output.text().matches("Put the old").count(), 3, "{output}");
    assert_eq!(values(sandbox), ["v0"; 3]);
}

#[test]
fn an_object_that_a_finalizer_holds_is_named_with_the_command_that_restores_it() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let (chart, held) = (install(&sandbox, &[]), sandbox.config_map("two"));
    sandbox.api.patch(
        "a-controller",
        &held,
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
    );
    let mut job = sandbox.at_terminal(&recreating(&chart, "a=1"));
    let output = job.expect("Deleted ConfigMap/three").interrupt().finish();
    let output = output
        .says("cannot put the old ConfigMap/two back")
        .says("Put the old ConfigMap/one back");
    sandbox.api.patch(
        "a-controller",
        &held,
        json!({"metadata": {"finalizers": null}}),
    );
    assert_eq!(values(&sandbox), [json!("v0"), Value::Null, json!("v0")]);
    sandbox.follow(&output, "kubectl create").succeeds();
    assert_eq!(values(&sandbox), ["v0"; 3]);
}

#[test]
fn a_server_that_stumbles_does_not_keep_an_object_from_coming_back() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let chart = install(
        &sandbox,
        &[("backup", hook("pre-upgrade", "", &running_job("broken")))],
    );
    let (relay, creations) = (
        Relay::start(&sandbox),
        Requests::that(|it| {
            it.method == "POST"
                && it.address.contains("/configmaps")
                && !it.address.contains("dryRun")
        }),
    );
    relay.inject(creations.clone().nth(1), Fault::Status(500));
    relay.inject(creations.nth(2), Fault::DropAfter);
    let output = relay.sandbox().drift(&recreating(&chart, "a=1")).exits(1);
    assert_eq!(output.text().matches("Put the old").count(), 3, "{output}");
    assert_eq!(values(&sandbox), ["v0"; 3]);
}

#[test]
fn after_a_kill_the_backup_restores_and_the_same_command_finishes() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let (chart, relay) = (install(&sandbox, &[]), Relay::start(&sandbox));
    let kill_once_all_are_deleted = |setting: &str| {
        relay.reset();
        relay.inject(Requests::writes().nth(4), Fault::Stall);
        let (mut job, group) = start(relay.sandbox(), &recreating(&chart, setting));
        job.expect("Deleted ConfigMap/three");
        kill_process_group(group, Signal::KILL).unwrap();
        job.finish()
    };
    let output = kill_once_all_are_deleted("a=1");
    assert_eq!(values(&sandbox), [(); 3].map(|()| Value::Null));
    sandbox.follow(&output, "kubectl create").succeeds();
    assert_eq!(values(&sandbox), ["v0"; 3]);

    kill_once_all_are_deleted("a=2");
    sandbox.write(
        ".helm-drift.yaml",
        &format!(
            "releases: {{{}/shop: {{allow: [recreate], contexts: [lab]}}}}",
            sandbox.namespace
        ),
    );
    sandbox.refuses(4, &recreating(&chart, "a=2")[..6]);
    sandbox.drift(&recreating(&chart, "a=2")).succeeds();
    assert_eq!(values(&sandbox), ["v2"; 3]);
}
