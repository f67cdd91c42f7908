//! Failed revisions: their status, a rollback to one, and what they leave in the cluster.

use serde_json::Value;

use crate::guard::kit::{hook, on_both};
use crate::plan::fixtures::*;
use crate::support::{Helm, Report, Sandbox, Verb};

on_both!(
    what_a_failed_revision_left_is_named_until_it_is_gone,
    a_rollback_to_a_failed_revision_names_the_last_good_one
);

fn failing(sandbox: &Sandbox, parts: &[(&str, String)]) -> String {
    let check = (
        "check",
        hook("post-install,post-upgrade", "", &running_job("broken")),
    );
    sandbox.chart_of(&documents(&[parts, &[check]].concat()))
}

fn warnings(report: &Report) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let warnings = report.json["warnings"].as_array().unwrap().iter();
    let mut found: Vec<_> = warnings
        .map(|it| {
            format!(
                "{} {}/{}",
                text(&it["reason"]),
                text(&it["kind"]),
                text(&it["name"])
            )
        })
        .collect();
    found.sort();
    found
}

fn what_a_failed_revision_left_is_named_until_it_is_gone(sandbox: &Sandbox) {
    let good = sandbox.chart_of(&named("web", &container("")));
    sandbox.install(&["shop", &good]);
    let web = container("imagePullPolicy: IfNotPresent, env: [{name: DEBUG, value: '1'}]");
    let policy = object(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        "spec: {podSelector: {}}",
    );
    sandbox
        .helm(&[
            "upgrade",
            "shop",
            &failing(sandbox, &[("web", web), ("deny", policy)]),
        ])
        .exits(1);
    let drift = |code| {
        sandbox
            .drift(&["diff", "shop", "-o", "json", "--detailed-exitcode"])
            .exits(code)
            .report()
    };
    let (both, env) = (
        ["leftover Deployment/web", "leftover NetworkPolicy/deny"],
        format!("{CONTAINER}/env"),
    );
    let found = drift(2);
    assert_eq!(
        (warnings(&found), &found.json["status"]),
        (both.map(String::from).into(), &"failed".into())
    );
    assert_eq!(
        found.actions(),
        ["drifted Deployment/web", "keep NetworkPolicy/deny"]
    );
    assert_eq!(found.causes("Deployment/web"), [format!("added {env}")]);

    // Server-side apply prunes the field by itself.
    let (plan, stays) = (
        sandbox.exact(Verb::Upgrade, &["shop", &good]),
        sandbox.helm == Helm::V3_19,
    );
    assert_eq!(plan.action("NetworkPolicy/deny"), "keep");
    assert_eq!(
        plan.causes("Deployment/web"),
        [format!("{} {env}", if stays { "kept" } else { "chart" })]
    );
    assert_eq!(warnings(&plan), both[usize::from(!stays)..]);
    let text = sandbox
        .drift(&["diff", "shop"])
        .succeeds()
        .never_says("No drift");
    if stays {
        sandbox
            .at_terminal(&["revert", "shop", "--dry-run"])
            .finish()
            .says("DEBUG");
        let command = text
            .text()
            .split('`')
            .find(|it| it.starts_with("helm drift revert"))
            .unwrap()
            .to_owned();
        sandbox
            .drift(
                &[
                    &command.split(' ').skip(2).collect::<Vec<_>>()[..],
                    &["--yes"],
                ]
                .concat(),
            )
            .succeeds();
    }
    assert_eq!(warnings(&drift(0)), both[1..]);
    sandbox
        .drift(&["diff", "shop", &good, "--detailed-exitcode"])
        .succeeds()
        .says("NetworkPolicy/deny");
    sandbox
        .drift(&["uninstall", "shop", "--dry-run"])
        .succeeds()
        .says("revision 2 failed and left it behind");
    sandbox
        .follow(&text, "kubectl delete networkpolicy.networking.k8s.io/deny")
        .succeeds();
    sandbox
        .drift(&["diff", "shop"])
        .succeeds()
        .says("No drift.");
}

fn a_rollback_to_a_failed_revision_names_the_last_good_one(sandbox: &Sandbox) {
    sandbox.install(&[
        "shop",
        &sandbox.chart_of(&named("settings", &config_map("a: '1'"))),
    ]);
    let bad = failing(sandbox, &[("other", config_map("a: '2'"))]);
    for _ in 2..=3 {
        sandbox.helm(&["upgrade", "shop", &bad]).exits(1);
    }
    let plan = |words: &[&str]| {
        sandbox
            .drift(&[&["rollback", "shop"], words, &["--dry-run", "-o", "json"]].concat())
            .succeeds()
            .report()
    };
    assert_eq!(warnings(&plan(&[])), ["failed-revision Release/shop"]);
    assert_eq!(warnings(&plan(&["1"])), [""; 0]);
    let text = sandbox
        .refuses(4, &["rollback", "shop"])
        .says("revision 2 failed")
        .says("revision 1 is the last good one");
    let command = text
        .text()
        .split('`')
        .find(|it| it.starts_with("helm drift rollback"))
        .unwrap()
        .to_owned();
    sandbox
        .drift(
            &[
                &command.split(' ').skip(2).collect::<Vec<_>>()[..],
                &["--yes"],
            ]
            .concat(),
        )
        .succeeds();
    assert_eq!(
        sandbox.api.get(&sandbox.config_map("settings"))["data"]["a"],
        "1"
    );
}

#[test]
fn a_failed_release_and_a_missing_namespace_are_said_and_change_no_exit_code() {
    let sandbox = Sandbox::new(Helm::V3_19);
    sandbox.install(&["good", &sandbox.chart_of("")]);
    sandbox
        .helm(&["install", "shop", &failing(&sandbox, &[])])
        .exits(1);
    let table = sandbox.drift(&["diff", "--detailed-exitcode"]).succeeds();
    let states: Vec<_> = table
        .stdout
        .lines()
        .take(3)
        .map(|line| line.split_whitespace().nth(3).unwrap())
        .collect();
    assert_eq!(states, ["STATE", "clean", "failed"]);
    table.says("deployed   client-side");
    let releases = sandbox.drift(&["diff", "-o", "json"]).succeeds().json()["releases"].take();
    assert_eq!(
        [&releases[0]["status"], &releases[1]["status"]],
        ["deployed", "failed"]
    );
    sandbox
        .drift(&["diff", "-n", "no-such"])
        .succeeds()
        .says("namespace no-such does not exist");
    sandbox
        .drift(&["diff", "-n", "default"])
        .succeeds()
        .never_says("does not exist");
}
