//! What a person or a script gets back: text, exit codes, the config's rules and errors.

use std::net::TcpListener;

use serde_json::json;

use super::fixtures::*;
use crate::support::{Helm, Output, Run, Sandbox, Terminal};

/// A release with a hotfix and a hand-added annotation, and a chart that moves on from it.
fn edited_release(sandbox: &Sandbox) -> (String, String) {
    let chart = |replicas: u8, tag: u8| {
        sandbox.chart_of(&named(
            "web",
            &deployment(
                &format!("replicas: {replicas}"),
                "",
                &format!("image: 'shop/web:{tag}'"),
            ),
        ))
    };
    let installed = chart(11, 1);
    sandbox.install(&["shop", &installed]);
    sandbox
        .drift(&["diff", "shop", &installed, "--detailed-exitcode"])
        .exits(0);
    let web = sandbox.id("apps/v1", "Deployment", "web");
    sandbox
        .api
        .patch("kubectl-edit", &web, json!({"spec": {"replicas": 22}}));
    sandbox.api.patch(
        "kubectl-annotate",
        &web,
        json!({"metadata": {"annotations": {"oncall": "payments"}}}),
    );
    (installed, chart(33, 2))
}

#[test]
fn a_hotfix_is_shown_with_all_three_values_and_its_author() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let (_, chart) = edited_release(&sandbox);
    let text = sandbox
        .drift(&["diff", "shop", &chart, "--detailed-exitcode"])
        .exits(2);
    for words in [
        "Deployment/web",
        "containers[web].image",
        "11",
        "22",
        "33",
        "kubectl-edit",
        "kubectl-annotate",
    ] {
        assert!(text.stdout.contains(words), "no {words:?} in\n{text}");
    }
    let output = sandbox
        .drift(&["diff", "shop", &chart, "-o", "json"])
        .exits(0);
    assert_eq!(output.json()["schemaVersion"], 1);
    let plan = output.report();
    assert_eq!(
        (&plan.json["name"], &plan.json["namespace"]),
        (&json!("shop"), &json!(sandbox.namespace))
    );
    let change = plan.change("Deployment/web", "/spec/replicas");
    let stated = ["cause", "stored", "live", "after", "manager"].map(|key| change[key].clone());
    assert_eq!(
        json!(stated),
        json!(["reverted", 11, 22, 33, "kubectl-edit"])
    );
    assert!(
        change["time"]
            .as_str()
            .is_some_and(|time| time.parse::<jiff::Timestamp>().is_ok()),
        "{change}"
    );
    assert_eq!(
        plan.object("Deployment/web").get("after"),
        None,
        "objects come only with --show-objects"
    );
}

#[test]
fn only_a_changed_pod_template_is_said_to_restart_pods() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let running = deployment(
        "replicas: {{ .Values.replicas }}",
        "",
        "image: 'shop/web:{{ .Values.tag }}'",
    );
    let chart = sandbox.chart_of(&named(
        "web",
        &running.replace("paused: true", "paused: false"),
    ));
    sandbox.install(&["shop", &chart, "--set", "replicas=1,tag=1"]);
    sandbox
        .drift(&["diff", "shop", &chart, "--set", "replicas=1,tag=2"])
        .succeeds()
        .says("restarts");
    sandbox
        .drift(&["diff", "shop", &chart, "--set", "replicas=2,tag=1"])
        .succeeds()
        .never_says("restarts");
}

#[test]
fn colour_is_for_terminals_that_want_it() {
    let sandbox = Sandbox::new(Helm::V4_2);
    let (_, chart) = edited_release(&sandbox);
    let coloured = |sandbox: &Sandbox, flags: &[&str]| {
        let mut terminal = Terminal::start(sandbox.command(
            "helm",
            &[&["drift", "diff", "shop", &chart], flags].concat(),
        ));
        terminal.finish().says("Deployment/web");
        regex::Regex::new("\x1b\\[[0-9;]*3[0-9]m")
            .unwrap()
            .is_match(&terminal.raw())
    };
    assert!(coloured(&sandbox, &[]));
    assert!(!coloured(&sandbox, &["--no-color"]));
    assert!(!coloured(&sandbox.with_variable("NO_COLOR", "1"), &[]));
    sandbox.drift(&["diff", "shop", &chart]).never_says("\x1b");
}

#[test]
fn ignore_rules_hide_differences_but_never_a_blocker_or_a_reverted_edit() {
    let rules = "ignore:\n- {paths: [/spec/replicas], target: {kind: Deployment, name: 'w.*'}}\n- managers: [kubectl-annotate]\n";
    for (helm, plan_exit) in [(Helm::V3_19, 2), (Helm::V4_2, 3)] {
        let sandbox = Sandbox::new(helm);
        let (chart, _) = edited_release(&sandbox);
        let elsewhere = sandbox.write("other.yaml", &rules.replace("w.*", "db"));
        sandbox.write(".helm-drift.yaml", rules);
        sandbox
            .drift(&["diff", "shop", "--detailed-exitcode"])
            .exits(0)
            .never_says("payments");
        sandbox
            .drift(&["diff", "shop", &chart, "--detailed-exitcode"])
            .exits(plan_exit)
            .never_says("payments");
        sandbox
            .drift(&[
                "diff",
                "shop",
                "--detailed-exitcode",
                "--config",
                &elsewhere,
            ])
            .exits(2)
            .says("replicas");
    }
}

#[test]
fn mask_rules_cover_every_format() {
    let sandbox = Sandbox::new(Helm::V3_19);
    serve_widgets(&sandbox);
    let chart = |age: &str| {
        let fresh = if age == "new" {
            widget("password: hunter2-fresh")
        } else {
            String::new()
        };
        sandbox.chart_of(&documents(&[
            (
                "db",
                widget(&format!("password: hunter2-{age}, user: {age}-user")),
            ),
            ("more", fresh),
        ]))
    };
    sandbox.install(&["shop", &chart("old")]);
    let applied = sandbox.write(
        "applied.yaml",
        &named("db", &widget("password: hunter2-live")),
    );
    sandbox.kubectl(&["apply", "-f", &applied]).succeeds();
    sandbox.write(
        ".helm-drift.yaml",
        "mask: [{paths: [/spec/password], target: {kind: Widget}}]",
    );
    for format in ["text", "json", "markdown"] {
        let flags = ["-o", format, "--show-objects"];
        sandbox
            .drift(&[&["diff", "shop"], &flags[..]].concat())
            .succeeds()
            .says("password")
            .never_says("hunter2");
        sandbox
            .drift(&[&["diff", "shop", &chart("new")], &flags[..]].concat())
            .succeeds()
            .says("new-user")
            .never_says("hunter2");
    }
}

#[track_caller]
fn short_error(output: Output) -> Output {
    assert!(
        output.stdout.is_empty() && output.stderr.lines().count() <= 10,
        "not a short error\n{output}"
    );
    output.exits(1).never_says("panicked")
}

#[test]
fn mistakes_get_short_errors_that_name_the_cause() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let chart = sandbox.chart_of(&named("settings", &config_map("a: '1'")));
    sandbox.install(&["shop", &chart]);
    short_error(sandbox.drift(&["diff", "shpo"]))
        .says("shpo")
        .says(&sandbox.namespace);
    short_error(sandbox.drift(&["diff", "shpo", &chart])).says("--install");
    short_error(sandbox.drift(&["diff", "shop", "./absent"])).says("absent");
    short_error(sandbox.drift(&[
        "diff",
        "shop",
        &sandbox.chart_of("{{ required \"set the domain\" .Values.domain }}"),
    ]))
    .says("set the domain");
    short_error(sandbox.drift(&["diff", "shop", &chart, "--no-such-flag"])).says("--no-such-flag");
    short_error(sandbox.drift(&["diff", "shop", "-o", "pdf"])).says("pdf");
    short_error(sandbox.drift(&["diff", "shop", "--kube-context", "nowhere"])).says("nowhere");
    short_error(sandbox.drift(&[
        "diff",
        "shop",
        "--config",
        &sandbox.write("typo.yaml", "\nignroe: []"),
    ]))
    .says("ignore")
    .says("2");

    let without_helm = sandbox.with_variable("PATH", sandbox.plugin().join("bin"));
    short_error(
        without_helm
            .command("helm-drift", &["diff", "shop", &chart])
            .run(),
    )
    .says("Helm");

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let server = format!("https://{address}");
    short_error(sandbox.drift(&["diff", "shop", "--kube-apiserver", &server])).says(&address);
    short_error(sandbox.drift(&["diff", "shop", &chart, "--kube-apiserver", &server]))
        .says(&address);
}
