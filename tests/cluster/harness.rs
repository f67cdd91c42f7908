//! The harness's own checks: an assertion that "nothing was written" is worth only as much as
//! these.

use serde_json::json;

use crate::support::{Helm, Sandbox, Terminal};

mod oracle;
mod webhooks;
mod workloads;

#[test]
fn the_audit_trail_has_a_users_real_writes_and_nothing_else() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let reader = sandbox.read_only();
    let mark = sandbox.mark();
    sandbox
        .kubectl(&["create", "configmap", "rehearsed", "--dry-run=server"])
        .succeeds();
    sandbox.api.create(
        "someone",
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "theirs"}}),
    );
    sandbox
        .kubectl(&["label", "configmap", "theirs", "a=b"])
        .succeeds();
    reader
        .kubectl(&["delete", "configmap", "theirs"])
        .exits(1)
        .says("forbidden");

    let path = sandbox.api.path(&sandbox.id("v1", "ConfigMap", "theirs"));
    assert_eq!(sandbox.writes_since(mark), [format!("patch {path}")]);
    assert_eq!(reader.writes_since(mark), [format!("delete {path}")]);
}

#[test]
fn every_helm_is_the_one_asked_for_and_has_the_plugin() {
    let sandbox = Sandbox::new(Helm::V3_19);
    for helm in Helm::ALL {
        let sandbox = sandbox.with_helm(helm);
        let (minor, _patch) = helm.version().rsplit_once('.').unwrap();
        sandbox.helm(&["version", "--short"]).succeeds().says(minor);
        sandbox.helm(&["plugin", "list"]).succeeds().says("drift");
    }
}

#[test]
fn the_terminal_takes_keys_and_shows_what_a_program_left_behind() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let script = "printf 'Name? '; read -r name; stty -echo; echo \"Hello $name\"; read -r never";
    let mut terminal = Terminal::start(sandbox.command("sh", &["-c", script]));
    assert!(terminal.expect("Name?").is_sane());
    terminal.send("shop\r").expect("Hello shop").interrupt();
    assert_eq!(terminal.finish().code, None);
    assert!(!terminal.is_sane());
}
