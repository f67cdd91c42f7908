//! Failures, kills and other writers in the middle of a repair.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{manifests, replace_in_manifest, stale_release, staleness};
use crate::support::{Fault, Helm, Relay, Requests, Sandbox, wait_until};

/// Runs release-fix and has its write number `turn` go wrong. With no fault, it is killed while
/// that write is held.
fn interrupt(relay: &Relay, arguments: &[&str], turn: usize, fault: Option<Fault>) {
    relay.reset();
    if let Some(fault) = fault {
        relay.inject(Requests::writes().starting_at(turn), fault);
        relay
            .sandbox()
            .release_fix(arguments)
            .exits(1)
            .says("Run the command again");
        return;
    }
    let is_held = Arc::new(AtomicBool::new(false));
    let flag = is_held.clone();
    relay.inject(
        Requests::writes().nth(turn),
        Fault::call(move || flag.store(true, Ordering::SeqCst)),
    );
    relay.inject(Requests::writes().nth(turn), Fault::Stall);
    let mut command = relay.sandbox().command("kubectl-release_fix", arguments);
    let mut child = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the write", || is_held.load(Ordering::SeqCst));
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn a_rerun_finishes_after_a_fault_at_any_write() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let chart = stale_release(&sandbox, "shop", 2);
    let (original, relay) = (sandbox.records("shop"), Relay::start(&sandbox));
    let faults = [
        (Some(Fault::Status(500)), false),
        (Some(Fault::DropAfter), true),
        (None, false),
    ];
    for (index, (fault, is_applied)) in faults.into_iter().enumerate() {
        for turn in 1..=2 {
            let (backup, done) = (
                format!("backup-{index}-{turn}"),
                turn - usize::from(!is_applied),
            );
            interrupt(
                &relay,
                &["shop", "--yes", "--backup", &backup],
                turn,
                fault.clone(),
            );
            assert_eq!(staleness(&sandbox, "shop"), [done < 1, done < 2]);
            sandbox.release_fix(&["shop", "--yes"]).succeeds();
            assert_eq!(staleness(&sandbox, "shop"), [false, false]);

            let undo = ["--undo", &backup, "--yes"];
            interrupt(&relay, &undo, turn, fault.clone());
            assert_eq!(staleness(&sandbox, "shop"), [done >= 1, done >= 2]);
            sandbox.release_fix(&undo).succeeds();
            assert_eq!(sandbox.records("shop"), original);
        }
    }
    assert_eq!(std::fs::read_dir(sandbox.temporary()).unwrap().count(), 0);
    sandbox.release_fix(&["shop", "--yes"]).succeeds();
    sandbox.helm(&["upgrade", "shop", &chart]).succeeds();
}

#[test]
fn a_concurrent_upgrade_is_not_overwritten() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let chart = stale_release(&sandbox, "shop", 1);
    replace_in_manifest(&sandbox, "shop", 1, "v1beta1", "v1");
    // A stale hook doesn't stop an upgrade, so Helm can rewrite this record while it is being
    // repaired.
    let hook = serde_json::json!([{"name": "a", "manifest": "{apiVersion: batch/v1beta1, kind: CronJob}"}]);
    sandbox.rewrite_record("shop", 1, |record| record["hooks"] = hook);
    let (relay, other) = (Relay::start(&sandbox), sandbox.clone());
    let upgrade = move || drop(other.helm(&["upgrade", "shop", &chart]).succeeds());
    relay.inject(Requests::writes().nth(1), Fault::call(upgrade));
    relay
        .sandbox()
        .release_fix(&["shop", "--yes"])
        .exits(1)
        .says("has changed since it was read");
    sandbox
        .release_fix(&["shop", "--yes"])
        .succeeds()
        .says("Repaired 1 record.");
    let records = sandbox.records("shop");
    assert_eq!(
        [&records[0]["info"]["status"], &records[1]["info"]["status"]],
        ["superseded", "deployed"]
    );
    assert_eq!(
        records[0]["hooks"][0]["manifest"],
        "{apiVersion: batch/v1, kind: CronJob}"
    );
}

#[test]
fn what_does_not_answer_is_neither_removed_nor_clean() {
    let sandbox = Sandbox::new(Helm::V3_19);
    stale_release(&sandbox, "shop", 1);
    stale_release(&sandbox, "unread", 1);
    let (original, relay) = (manifests(&sandbox, "shop"), Relay::start(&sandbox));
    relay.inject(Requests::reads("/apis/batch/v1"), Fault::Status(503));
    relay
        .sandbox()
        .release_fix(&["shop", "--yes", "--drop-missing-crds"])
        .exits(1)
        .says("batch/v1 did not answer");
    assert_eq!(manifests(&sandbox, "shop"), original);

    relay.reset();
    relay.inject(Requests::reads("release.v1.unread"), Fault::Status(403));
    relay
        .sandbox()
        .release_fix(&["--yes"])
        .exits(1)
        .says("cannot read revision 1 of unread");
    assert_eq!(
        [staleness(&sandbox, "shop"), staleness(&sandbox, "unread")],
        [[false], [true]]
    );
}
