//! What a question and a real run leave behind in a terminal, and in the shell that shares it.

use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::LocalModes;

use super::kit::hook;
use crate::plan::fixtures::*;
use crate::support::{Helm, Sandbox, Terminal, binary, wait_until};

const PROMPT: &str = "ready> ";

#[test]
fn a_signal_at_a_question_leaves_the_terminal_as_it_was() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let (chart, program) = (sandbox.chart_of(""), binary());
    for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT] {
        let script = [
            // Tests that run under `nohup` would pass on an ignored SIGHUP.
            "--default-signal",
            "sh",
            "-c",
            "echo $$ >pid; exec \"$@\"",
            "sh",
            program.to_str().unwrap(),
            "install",
            "shop",
            &chart,
        ];
        let mut job = Terminal::start(sandbox.command("env", &script));
        job.expect("[y/N]");
        wait_until("the question to read keys", || {
            !job.modes().contains(LocalModes::ICANON)
        });
        let pid = std::fs::read_to_string(sandbox.folder().join("pid")).unwrap();
        kill_process(Pid::from_raw(pid.trim().parse().unwrap()).unwrap(), signal).unwrap();
        job.finish().exits(128 + signal.as_raw());
        assert!(job.is_sane(), "{signal:?}");
    }
}

/// A shell with job control, in which an install has come as far as a hook that never ends.
fn shell_in_a_hook(sandbox: &Sandbox) -> Terminal {
    let chart = sandbox.chart_of(&documents(&[(
        "waits",
        hook("post-install", "", &running_job("slow")),
    )]));
    let shell = sandbox
        .with_variable("PS1", PROMPT)
        .command("setsid", &["-w", "-c", "bash", "--norc", "-i"]);
    let mut shell = Terminal::start(shell);
    shell
        .expect(PROMPT)
        .send(&format!("helm drift install shop {chart} --yes\r"));
    wait_until("the hook", || {
        sandbox
            .api
            .find(&sandbox.id("batch/v1", "Job", "waits"))
            .is_some()
    });
    shell
}

fn interrupt_and_leave(mut shell: Terminal) {
    shell
        .send("\x03")
        .expect("cancelled")
        .expect(PROMPT)
        .send("echo \"ended with $?\"; exit\r");
    let screen = shell.expect("ended with 130").finish().stdout;
    let after_prompt = screen.rsplit(PROMPT).next().unwrap();
    assert!(
        !after_prompt.contains("Error") && !after_prompt.contains("cancel"),
        "{screen}"
    );
}

#[test]
fn after_ctrl_c_the_prompt_waits_for_helms_last_line() {
    for helm in [Helm::V3_19, Helm::V4_2] {
        let sandbox = Sandbox::new(helm);
        interrupt_and_leave(shell_in_a_hook(&sandbox));
        sandbox.helm(&["status", "shop"]).says("STATUS: failed");
    }
}

#[test]
fn a_real_run_can_be_suspended_and_resumed() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let mut shell = shell_in_a_hook(&sandbox);
    let group = shell.foreground().as_raw_nonzero().to_string();
    let is_stopped = || {
        let stopped = sandbox
            .command("pgrep", &["-g", &group, "-r", "T"])
            .output();
        stopped.unwrap().status.success()
    };
    shell.send("\x1a").expect("Stopped").expect(PROMPT);
    wait_until("Helm to stop", is_stopped);
    shell.send("fg\r");
    wait_until("Helm to go on", || !is_stopped());
    interrupt_and_leave(shell);
}
