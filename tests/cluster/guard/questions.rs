//! Each question, accepted and declined. Every refusal leaves the audit log without a write.

use serde_json::json;

use super::kit::on_both;
use crate::plan::fixtures::*;
use crate::support::{Helm, Rights, Sandbox};

on_both!(
    each_command_asks_and_takes_no_for_an_answer,
    a_risk_needs_the_name_or_its_own_flag,
    a_change_while_the_question_is_open_is_asked_about,
    a_missing_permission_is_a_blocker,
);

fn chart(sandbox: &Sandbox, value: &str) -> String {
    sandbox.chart_of(&named("settings", &config_map(&format!("a: {value}"))))
}

fn value(sandbox: &Sandbox) -> Option<String> {
    Some(
        sandbox.api.find(&sandbox.config_map("settings"))?["data"]["a"]
            .as_str()?
            .to_owned(),
    )
}

fn each_command_asks_and_takes_no_for_an_answer(sandbox: &Sandbox) {
    let (first, second) = (chart(sandbox, "one"), chart(sandbox, "two"));
    let commands: [(&[&str], _, _, _); 4] = [
        (&["install", "shop", &first], "Install", "n", Some("one")),
        (&["upgrade", "shop", &second], "Upgrade", "", Some("two")),
        (&["rollback", "shop"], "Roll back", "maybe", Some("one")),
        (&["uninstall", "shop"], "Uninstall", "N", None),
    ];
    for (command, deed, refusal, expected) in commands {
        let question = format!(
            "{deed} shop in namespace {} (context lab)? [y/N]",
            sandbox.namespace
        );
        sandbox.refuses(4, command).says("--yes");
        sandbox.without_writes(|| sandbox.answering(command, &question, refusal).exits(4));
        sandbox
            .answering(command, &question, "y")
            .succeeds()
            .says("The cluster matches the plan.");
        assert_eq!(value(sandbox).as_deref(), expected);
    }
}

fn a_risk_needs_the_name_or_its_own_flag(sandbox: &Sandbox) {
    let with_claim = |name: &str| sandbox.chart_of(&named(name, &claim()));
    sandbox.install(&["shop", &with_claim("first")]);
    sandbox.await_bound_claims();
    let upgrade = ["upgrade", "shop", &with_claim("second")];
    let with = |flags: &[&'static str]| [&upgrade[..], flags].concat();
    sandbox
        .refuses(4, &with(&["--yes"]))
        .says("PersistentVolumeClaim/first")
        .says("--allow delete-data");
    sandbox.refuses(4, &with(&["--yes", "--allow", "replace,recreate"]));
    sandbox
        .refuses(1, &with(&["--allow", "everything"]))
        .says("delete-data");
    sandbox.without_writes(|| {
        sandbox
            .answering(&with(&["--yes"]), "Type shop", "y")
            .exits(4)
    });
    sandbox.answering(&upgrade, "Type shop", "shop").succeeds();
    sandbox.await_bound_claims();

    sandbox
        .refuses(4, &["rollback", "shop", "--yes"])
        .says("PersistentVolumeClaim/second");
    sandbox
        .refuses(4, &["uninstall", "shop", "--yes"])
        .says("--allow delete-data");
    sandbox
        .drift(&[
            "uninstall",
            "shop",
            "--allow",
            "replace",
            "--allow",
            "delete-data",
        ])
        .succeeds();
    assert_eq!(sandbox.records("shop").len(), 0);
}

fn a_change_while_the_question_is_open_is_asked_about(sandbox: &Sandbox) {
    let colleague = sandbox.as_user(Rights::Everything);
    sandbox.install(&["shop", &chart(sandbox, "one")]);
    let mine = chart(sandbox, "mine");
    let mut terminal = sandbox.without_writes(|| {
        let mut terminal = sandbox.at_terminal(&["upgrade", "shop", &mine]);
        terminal.expect("one → mine").expect("[y/N]");
        colleague
            .helm(&["upgrade", "shop", &chart(sandbox, "theirs")])
            .succeeds();
        terminal
            .send("y\r")
            .expect("changed while the question was open")
            .expect("theirs → mine")
            .expect("[y/N]");
        // The chart's folder is an input too.
        sandbox.write(
            format!("{mine}/templates/all.yaml"),
            &named("settings", &config_map("a: final")),
        );
        terminal
            .send("y\r")
            .expect("theirs → final")
            .expect("[y/N]");
        sandbox.api.patch(
            "kubectl-edit",
            &sandbox.config_map("settings"),
            json!({"data": {"a": "hotfix"}}),
        );
        terminal.send("y\r").expect("hotfix → final");
        terminal
    });
    if sandbox.helm == Helm::V4_2 {
        sandbox.without_writes(|| terminal.expect("conflict").finish().exits(3));
        return;
    }
    terminal.expect("[y/N]");
    sandbox.api.patch(
        "some-operator",
        &sandbox.config_map("settings"),
        json!({"data": {"unrelated": "1"}}),
    );
    terminal.send("y\r").finish().succeeds();
    assert_eq!(value(sandbox).unwrap(), "final");
}

fn a_missing_permission_is_a_blocker(sandbox: &Sandbox) {
    sandbox.install(&["shop", &chart(sandbox, "one")]);
    let (next, reads) = (
        chart(sandbox, "two"),
        json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}),
    );
    for (writable, complaint) in [
        ("secrets", "cannot patch resource \"configmaps\""),
        ("configmaps", "release's records"),
    ] {
        let writes = json!({"apiGroups": [""], "resources": [writable], "verbs": ["*"]});
        let user = sandbox.as_user(Rights::InNamespace(json!([reads, writes])));
        user.refuses(3, &["upgrade", "shop", &next, "--yes"])
            .says(complaint);
        user.refuses(3, &["uninstall", "shop", "--yes"])
            .says("denied");
        user.refuses(0, &["upgrade", "shop", &next, "--dry-run"]);
    }
}

#[test]
fn ctrl_c_at_either_question_leaves_the_terminal_sane() {
    let sandbox = &Sandbox::new(Helm::V3_19);
    let chart = sandbox.chart_of(&named("data", &claim()));
    sandbox.install(&["shop", &chart]);
    for (command, question) in [
        (&["upgrade", "shop", &chart][..], "[y/N]"),
        (&["uninstall", "shop"], "Type shop"),
    ] {
        let mut terminal = sandbox.at_terminal(command);
        let output = sandbox.without_writes(|| {
            terminal
                .expect(question)
                .send("sh")
                .expect("sh")
                .interrupt()
                .finish()
        });
        assert!(output.code != Some(0) && terminal.is_sane(), "{output}");
    }
}

#[test]
fn the_config_forces_and_allows_only_in_its_contexts() {
    let sandbox = &Sandbox::new(Helm::V3_19);
    let chart = chart(sandbox, "one");
    sandbox.install(&["shop", &chart]);
    let settings = sandbox.config_map("settings");
    sandbox
        .api
        .patch("kubectl-edit", &settings, json!({"data": {"added": "1"}}));
    let configure = |context: &str| {
        let release = format!(
            "{}/shop: {{allow: [replace], contexts: [{context}]}}",
            sandbox.namespace
        );
        sandbox.write(
            ".helm-drift.yaml",
            &format!("force: true\nreleases: {{{release}}}"),
        )
    };
    configure("staging");
    sandbox
        .refuses(4, &["upgrade", "shop", &chart, "--yes"])
        .says("--allow replace")
        .says(".helm-drift.yaml: force");
    sandbox
        .drift(&["upgrade", "shop", &chart, "--yes", "--force=false"])
        .succeeds();
    assert_eq!(sandbox.api.get(&settings)["data"]["added"], "1");
    configure("lab");
    sandbox
        .refuses(4, &["upgrade", "shop", &chart])
        .says("--yes");
    sandbox
        .drift(&["upgrade", "shop", &chart, "--yes"])
        .succeeds();
    assert_eq!(sandbox.api.get(&settings)["data"], json!({"a": "one"}));

    let helm_4 = sandbox.with_helm(Helm::V4_2);
    helm_4
        .drift(&["upgrade", "shop", &chart, "--yes"])
        .succeeds();
    helm_4
        .refuses(
            3,
            &["upgrade", "shop", &chart, "--yes", "--server-side=true"],
        )
        .says("cannot force a replacement");
}
