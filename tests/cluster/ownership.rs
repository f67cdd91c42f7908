//! `release-fix --move`, `--rename` and `--forget`.

use serde_json::{Value, json};

use crate::guard::kit::{Mishap, on_both};
use crate::plan::fixtures::*;
use crate::support::{Helm, Relay, Requests, Rights, Sandbox, Verb};

on_both!(
    a_moved_object_outlives_its_old_release,
    a_renamed_release_keeps_its_history,
    a_forgotten_release_leaves_its_objects
);

fn chart(sandbox: &Sandbox, names: &[&str]) -> String {
    let object = |name: &&str| {
        named(
            name,
            &format!(
                "---\n{}",
                if *name == "data" {
                    claim()
                } else {
                    config_map("a: b")
                }
            ),
        )
    };
    sandbox.chart_of(&names.iter().map(object).collect::<String>())
}

/// Two revisions of `shop`, and one of `db`.
fn install(sandbox: &Sandbox) {
    let shop = chart(sandbox, &["web", "data"]);
    for _ in 0..2 {
        sandbox
            .helm(&[
                "upgrade",
                "--install",
                "shop",
                &shop,
                "--labels",
                "team=a",
                "--set",
                "password=hunter2",
            ])
            .succeeds();
    }
    sandbox
        .helm(&["install", "db", &chart(sandbox, &["tuning"])])
        .succeeds();
    sandbox.await_bound_claims();
}

/// All records, and all that matters of the objects.
fn state(sandbox: &Sandbox) -> Value {
    let objects = ["ConfigMap", "PersistentVolumeClaim"]
        .map(|kind| sandbox.api.list("v1", kind))
        .concat();
    let objects = objects.iter().map(|it| {
        json!([
            it["metadata"]["uid"],
            it["metadata"]["labels"],
            it["metadata"]["annotations"],
            it["data"],
            it["spec"]
        ])
    });
    let records = ["shop", "db", "store"].map(|it| sandbox.records(it));
    json!([records, objects.collect::<Vec<_>>()])
}

fn a_moved_object_outlives_its_old_release(sandbox: &Sandbox) {
    install(sandbox);
    let (id, larger) = (
        sandbox.id("v1", "PersistentVolumeClaim", "data"),
        chart(sandbox, &["tuning", "data"]),
    );
    let (uid, refusal) = (
        sandbox.uid(&id),
        sandbox.refuses(3, &["upgrade", "db", &larger]),
    );
    sandbox.without_writes(|| {
        sandbox
            .follow(&refusal, "kubectl release-fix")
            .exits(4)
            .says("db deletes what its chart does not render, data included")
    });
    let command = ["shop", "--move", "pvc/data", "--to", "db", "--yes"];
    sandbox
        .release_fix(&[&command[..], &["--backup", "backup"]].concat())
        .succeeds()
        .never_says("hunter2");
    sandbox.without_writes(|| {
        sandbox
            .release_fix(&command)
            .succeeds()
            .says("nothing left to do")
    });

    let forgetful = sandbox.predict(Verb::Upgrade, &["db", &chart(sandbox, &["tuning"])]);
    assert_eq!(
        forgetful.plan.risk_reasons(),
        ["delete-data PersistentVolumeClaim/data"]
    );
    assert_eq!(
        sandbox.exact(Verb::Upgrade, &["db", &larger]).actions(),
        [""; 0]
    );
    sandbox.without_writes(|| {
        sandbox
            .release_fix(&["--undo", "backup", "--yes"])
            .exits(1)
            .says("revision 2 of db")
    });
    sandbox.exact(Verb::Rollback, &["shop", "1"]);
    sandbox.exact(Verb::Uninstall, &["shop"]);
    assert_eq!(sandbox.uid(&id), uid);
    assert!(sandbox.api.get(&id)["metadata"]["deletionTimestamp"].is_null());

    // To a release that is yet to be installed, in another namespace.
    let other = sandbox.with_namespace(&format!("{}-other", sandbox.namespace));
    sandbox
        .release_fix(&[
            "db",
            "--move",
            "cm/tun*",
            "--to",
            &format!("{}/new", other.namespace),
            "--yes",
        ])
        .succeeds()
        .says("There is no release new");
    let placed = with_metadata(
        &format!("namespace: {}", sandbox.namespace),
        &config_map("a: b"),
    );
    other.install(&["new", &other.chart_of(&named("tuning", &placed))]);
}

fn a_renamed_release_keeps_its_history(sandbox: &Sandbox) {
    let manifest = documents(&[
        ("fixed", config_map("")),
        ("'{{ .Release.Name }}-data'", claim()),
    ]);
    let chart = sandbox.chart_of(&manifest);
    for edition in ["edition=1", "edition=2"] {
        sandbox
            .helm(&[
                "upgrade",
                "--install",
                "shop",
                &chart,
                "--set",
                edition,
                "--labels",
                "team=a",
            ])
            .succeeds();
    }
    sandbox
        .refuses(3, &["install", "store", &chart])
        .says("--rename store");
    let history = sandbox.helm(&["history", "shop"]).stdout;
    sandbox
        .answering(
            &["release-fix", "shop", "--rename", "store"],
            "Rename shop to store?",
            "y",
        )
        .succeeds()
        .says("The names of PersistentVolumeClaim/shop-data seem to follow");
    assert_eq!(sandbox.helm(&["history", "store"]).stdout, history);
    assert_eq!(
        sandbox.helm(&["list", "-q", "-l", "team=a"]).stdout,
        "store\n"
    );
    sandbox
        .drift(&["diff", "store", "--detailed-exitcode"])
        .succeeds();
    sandbox.exact(Verb::Rollback, &["store", "1"]);
    let plan = sandbox.exact(Verb::Upgrade, &["store", &chart]);
    assert_eq!(
        plan.actions(),
        [
            "create PersistentVolumeClaim/store-data",
            "delete PersistentVolumeClaim/shop-data"
        ]
    );
}

fn a_forgotten_release_leaves_its_objects(sandbox: &Sandbox) {
    install(sandbox);
    let refusal = sandbox.refuses(4, &["uninstall", "shop", "--yes"]);
    sandbox.without_writes(|| {
        sandbox
            .follow(&refusal, "kubectl release-fix")
            .exits(4)
            .says("Forget shop")
    });
    let report = sandbox
        .release_fix(&["shop", "--forget", "--yes", "-o", "json"])
        .succeeds()
        .json();
    let writes = report["ownership"]["writes"].as_array().unwrap();
    assert_eq!(
        writes[3],
        json!({"action": "delete-record", "release": "shop", "revision": 2, "written": true})
    );
    assert_eq!(sandbox.records("shop").len(), 0);
    let web = sandbox.api.get(&sandbox.config_map("web"));
    assert_eq!(
        (&web["data"]["a"], &web["metadata"]["annotations"]),
        (&json!("b"), &Value::Null)
    );
    sandbox.exact(
        Verb::Install,
        &["shop", &chart(sandbox, &["web"]), "--take-ownership"],
    );
    sandbox.without_writes(|| {
        sandbox
            .release_fix(&["--undo", report["backup"].as_str().unwrap(), "--yes"])
            .exits(1)
            .says("has changed since")
    });
}

#[test]
fn after_a_kill_at_any_write_the_command_finishes_and_its_backup_undoes() {
    let sandbox = &Sandbox::new(Helm::V4_2);
    install(sandbox);
    let (relay, original) = (Relay::start(sandbox), state(sandbox));
    let commands = [
        &["--move", "pvc/data", "--to", "db"][..],
        &["--rename", "store"],
        &["--forget"],
    ];
    for (number, flags) in commands.into_iter().enumerate() {
        let command = [&["shop", "--yes"], flags].concat();
        let undo = |backup: &str| {
            sandbox.release_fix(&["--undo", backup, "--yes"]).succeeds();
            assert_eq!(state(sandbox), original, "{flags:?} {backup}");
        };
        let whole = sandbox
            .release_fix(&[&command[..], &["-o", "json"]].concat())
            .succeeds()
            .json();
        let finished = state(sandbox);
        assert_ne!(finished, original);
        undo(whole["backup"].as_str().unwrap());
        for turn in 2..=whole["ownership"]["writes"].as_array().unwrap().len() {
            let backup = format!("backup-{number}-{turn}");
            Mishap::Killed.strike(
                &relay,
                Requests::writes(),
                turn,
                &[&["release-fix", "--backup", &backup], &command[..]].concat(),
            );
            if turn != 3 {
                sandbox.release_fix(&command).succeeds();
                assert_eq!(state(sandbox), finished, "{flags:?} {turn}");
            }
            undo(&backup);
        }
    }
}

#[test]
fn what_cannot_be_done_whole_is_not_begun() {
    let sandbox = &Sandbox::new(Helm::V3_19);
    install(sandbox);
    let rules = json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["*"]}, {"apiGroups": [""], "resources": ["*"], "verbs": ["get"]}]);
    let keeper = sandbox.as_user(Rights::InNamespace(rules));
    keeper.without_writes(|| {
        keeper
            .release_fix(&["shop", "--rename", "store", "--yes"])
            .exits(1)
            .says("nothing was changed")
    });
    sandbox
        .read_only()
        .release_fix(&["shop", "--forget", "--dry-run", "--detailed-exitcode"])
        .exits(2);
    for (line, complaint) in [
        ("--forget", "need a release's name"),
        ("-A --forget", "cannot be used with"),
        ("shop -l team=a --rename store", "cannot be used with"),
        ("shop --forget --rename store", "cannot be used with"),
        ("shop --move cm/web", "--to"),
        ("shop --move cm/web --to shop", "no other release"),
        ("shop --move cm/wep --to db", "has no cm/wep"),
        ("shop --rename db", "already"),
        ("shop --rename Store", "cannot be a release's name"),
    ] {
        let words: Vec<_> = line.split(' ').chain(["--yes"]).collect();
        sandbox.without_writes(|| sandbox.release_fix(&words).exits(1).says(complaint));
    }

    let mut terminal = sandbox.at_terminal(&["release-fix", "shop", "--forget"]);
    terminal.expect("Forget shop?");
    sandbox
        .helm(&["upgrade", "shop", &chart(sandbox, &["web", "data"])])
        .succeeds();
    sandbox.without_writes(|| {
        terminal
            .send("y\r")
            .expect("revisions 1-3")
            .expect("Forget shop?")
            .send("n\r")
            .finish()
            .exits(4)
    });
}
