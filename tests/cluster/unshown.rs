//! Harm that a plan could keep quiet about: ignored fields, changed hooks, and what the server does
//! not take.

use serde_json::{Value, json};

use crate::guard::kit::{Gadgets, document, hook, on_both};
use crate::plan::fixtures::*;
use crate::support::{Helm, Report, Sandbox, Terminal, Verb, Webhook};

on_both!(
    a_changed_hook_is_a_difference_and_a_generated_value_is_none,
    a_change_that_the_server_does_not_take_is_shown,
    an_injected_authority_is_no_drift,
    objects_are_where_their_record_says,
);

#[test]
fn an_ignore_rule_never_hides_that_a_live_edit_is_overwritten() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let chart = |replicas: u8| {
        sandbox.chart_of(&named(
            "web",
            &deployment(&format!("replicas: {replicas}"), "", ""),
        ))
    };
    sandbox.install(&["shop", &chart(1)]);
    sandbox.write(".helm-drift.yaml", "ignore: [{paths: [/spec/replicas]}]");
    sandbox
        .drift(&["diff", "shop", &chart(2), "--detailed-exitcode"])
        .succeeds()
        .says("hidden by ignore rules");
    sandbox
        .kubectl(&["scale", "deployment/web", "--replicas=3"])
        .succeeds();
    sandbox
        .drift(&["diff", "shop", "--detailed-exitcode"])
        .succeeds();
    sandbox
        .drift(&["diff", "shop", &chart(1), "--detailed-exitcode"])
        .exits(2)
        .says("3 → 1");
    let mut upgrade = Terminal::start(
        sandbox
            .hooked()
            .command("helm", &["upgrade", "shop", &chart(1)]),
    );
    upgrade
        .expect("This undoes 1 live edit")
        .send("n\r")
        .finish()
        .exits(4);
}

#[test]
fn the_shim_asks_at_a_terminal_wherever_its_output_goes() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let chart = sandbox.chart_of(&named("settings", &config_map("a: '1'")));
    sandbox.install(&["shop", &chart]);
    sandbox.api.patch(
        "kubectl-edit",
        &sandbox.config_map("settings"),
        json!({"data": {"a": "2"}}),
    );
    let hooked = sandbox.hooked();
    let typed = |line: &str| {
        Terminal::start(hooked.command("sh", &["-c", &format!("helm upgrade shop {chart} {line}")]))
    };
    for redirection in ["2>&1 | tee log", ">log 2>&1"] {
        let output = sandbox.without_writes(|| {
            typed(redirection)
                .expect("data.a")
                .expect("[y/N]")
                .send("n\r")
                .finish()
        });
        assert_eq!(
            output.text().matches("~ ConfigMap/settings").count(),
            1,
            "{output}"
        );
    }
    typed("</dev/null 2>&1 | tee log")
        .finish()
        .succeeds()
        .never_says("[y/N]");
    assert_eq!(
        sandbox.api.get(&sandbox.config_map("settings"))["data"]["a"],
        "1"
    );
}

fn hook_changes(report: &Report) -> Vec<String> {
    let hooks = report
        .objects()
        .iter()
        .filter(|object| object["source"] == "hook");
    let changes = hooks
        .flat_map(|hook| hook["changes"].as_array().unwrap())
        .filter(|change| change["volatile"] != true);
    changes
        .map(|change| format!("{} → {}", change["stored"], change["after"]))
        .collect()
}

fn a_changed_hook_is_a_difference_and_a_generated_value_is_none(sandbox: &Sandbox) {
    let job = running_job("shop/migrate:{{ .Values.tag }}").replace(
        "name: main,",
        "name: main, args: ['{{ .Values.verb }}', '--id={{ randAlphaNum 8 }}', '--run={{ .Release.Revision }}'],",
    );
    let migrate = named(
        "'migrate-{{ .Release.Revision }}'",
        &hook("pre-upgrade,pre-rollback", "", &job),
    );
    let chart = sandbox.chart(&[
        ("templates/job.yaml", &migrate),
        ("values.yaml", "{verb: up, tag: 1}"),
    ]);
    sandbox.install(&["shop", &chart]);
    let report = |code, words: &[&str]| {
        sandbox
            .drift(&[words, &["--detailed-exitcode", "-o", "json"]].concat())
            .exits(code)
            .report()
    };
    let diff = |code, flags: &[&str]| {
        hook_changes(&report(code, &[&["diff", "shop", &chart], flags].concat()))
    };
    assert_eq!(diff(0, &[]), [""; 0]);
    assert_eq!(
        diff(2, &["--set", "tag=2"]),
        [r#""shop/migrate:1" → "shop/migrate:2""#]
    );
    assert_eq!(diff(0, &["--set", "verb=drop-all", "--no-hooks"]), [""; 0]);
    let text = sandbox
        .drift(&["diff", "shop", &chart, "--set", "verb=drop-all"])
        .succeeds();
    text.says("up → drop-all")
        .says("1 hook changed")
        .never_says("No object changes");
    let added = sandbox.chart_of(&named(
        "wipe",
        &hook("post-upgrade", "", &running_job("shop/wipe:1")),
    ));
    sandbox
        .drift(&["diff", "shop", &added, "--detailed-exitcode"])
        .exits(2)
        .says("new hook")
        .says("shop/wipe:1");

    sandbox.helm(&["upgrade", "shop", &chart]).succeeds();
    sandbox
        .helm(&["upgrade", "shop", &chart, "--set", "verb=drop-all"])
        .succeeds();
    report(0, &["revision", "shop", "1", "2"]);
    assert_eq!(
        hook_changes(&report(2, &["revision", "shop", "2", "3"])),
        [r#""up" → "drop-all""#]
    );
    assert_eq!(
        hook_changes(&report(2, &["rollback", "shop", "--dry-run"])),
        [r#""drop-all" → "up""#]
    );
}

fn a_change_that_the_server_does_not_take_is_shown(sandbox: &Sandbox) {
    let gadgets = Gadgets::new(sandbox, "pruned");
    sandbox.api.create("test-setup", gadgets.definition(&["a"]));
    let _webhook = Webhook::mutating(sandbox, &["configmaps"], |review| {
        if review.name == "pinned" {
            json!([{"op": "add", "path": "/data/a", "value": "pinned"}])
        } else {
            json!([])
        }
    });
    let chart = |pod: &str, spec: &str, data: &str, gadget: Value| {
        let parts = [
            ("web", deployment(spec, pod, "")),
            ("pinned", config_map(data)),
        ];
        sandbox.chart_of(&(documents(&parts) + &document(&gadgets.object(gadget))))
    };
    sandbox.install(&[
        "shop",
        &chart(
            "serviceAccountName: shop",
            "replicas: 1",
            "a: '1'",
            json!({"a": "1"}),
        ),
    ]);
    // Server-side apply refuses an unknown field outright.
    let gadget = if sandbox.helm == Helm::V3_19 {
        json!({"a": "1", "b": "1"})
    } else {
        json!({"a": "1"})
    };
    let next = chart("", "", "a: '2'", gadget);
    let account = ["ignored /spec/template/spec/serviceAccountName"];
    assert_eq!(
        sandbox
            .read_only()
            .predict(Verb::Upgrade, &["shop", &next])
            .plan
            .causes("Deployment/web"),
        account
    );
    sandbox
        .drift(&["diff", "shop", &next])
        .succeeds()
        .says("! Deployment/web")
        .says("alias serviceAccount");
    let plan = sandbox.exact(Verb::Upgrade, &["shop", &next]);
    assert_eq!(plan.causes("Deployment/web"), account);
    assert_eq!(plan.causes("ConfigMap/pinned"), ["ignored /data/a"]);
    assert_eq!(
        plan.causes("Gadget/main").len(),
        usize::from(sandbox.helm == Helm::V3_19)
    );
    sandbox
        .drift(&["diff", "shop", &next, "--detailed-exitcode"])
        .succeeds();
}

fn an_injected_authority_is_no_drift(sandbox: &Sandbox) {
    let webhook = "webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {caBundle: Cg==, service: {name: a, namespace: a}}}]";
    let (version, kind) = (
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
    );
    let chart = sandbox.chart_of(&named(&sandbox.namespace, &object(version, kind, webhook)));
    sandbox.install(&["shop", &chart]);
    let (id, path) = (
        sandbox.id(version, kind, &sandbox.namespace),
        "/webhooks/0/clientConfig/caBundle",
    );
    sandbox.api.patch(
        "cainjector",
        &id,
        json!([{"op": "replace", "path": path, "value": "Y2E="}]),
    );
    sandbox
        .drift(&["diff", "shop", "--detailed-exitcode"])
        .succeeds();
    sandbox.without_writes(|| sandbox.drift(&["revert", "shop", "--yes"]).succeeds());
    let plan = sandbox.exact(Verb::Upgrade, &["shop", &chart]);
    assert_eq!(plan.causes(&id.to_string()), [format!("reverted {path}")]);
}

fn objects_are_where_their_record_says(sandbox: &Sandbox) {
    let target = Sandbox::new(sandbox.helm);
    let placed = with_metadata(
        "namespace: '{{ .Release.Namespace }}'",
        &config_map("a: '{{ .Release.Revision }}'"),
    );
    let chart = target.chart_of(&documents(&[
        ("settings", config_map("a: '1'")),
        ("placed", placed),
    ]));
    target.install(&["shop", &chart]);
    let record = target.id("v1", "Secret", "sh.helm.release.v1.shop.v1");
    let mut moved = target.api.get(&record);
    moved["metadata"] = json!({"name": record.name, "labels": moved["metadata"]["labels"]});
    sandbox.api.create("helm-controller", moved);
    target.api.delete(&record);

    sandbox
        .drift(&["diff", "shop", "--detailed-exitcode"])
        .succeeds();
    target.api.delete(&target.config_map("settings"));
    sandbox.drift(&["revert", "shop", "--yes"]).succeeds();
    assert_eq!(sandbox.api.find(&sandbox.config_map("settings")), None);
    let restored = target.api.get(&target.config_map("settings"));
    assert_eq!(
        restored["metadata"]["annotations"]["meta.helm.sh/release-namespace"],
        target.namespace
    );

    // Helm itself does make a second copy of an object that names no namespace.
    sandbox
        .drift(&["upgrade", "shop", &chart, "--yes"])
        .succeeds()
        .says("Its record names the namespace")
        .says("The cluster matches the plan.");
    assert_eq!(
        target.api.get(&target.config_map("placed"))["data"]["a"],
        "2"
    );
}
