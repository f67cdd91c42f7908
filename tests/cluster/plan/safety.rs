//! A preview never writes, never prints a secret, and never lets a chart or a cluster drive the
//! terminal.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::blockers::ban_config_map_key;
use super::fixtures::*;
use crate::support::{Helm, Output, Sandbox};

const FORMATS: [&str; 4] = ["text", "json", "yaml", "markdown"];

#[test]
fn no_flag_turns_a_diff_into_a_write() {
    let flag_sets: [&[&str]; 9] = [
        &["--dry-run=none"],
        &["--dry-run=false", "--install", "--force"],
        &[
            "--dry-run",
            "--dry-run=none",
            "--atomic",
            "--wait",
            "--cleanup-on-fail",
        ],
        &["--yes", "--history-max", "1"],
        &["--description", "--dry-run=server"],
        &["--description"],
        &["--set"],
        &["--", "--dry-run=none"],
        &[
            "--recreate",
            "--converge",
            "--fix-apis",
            "--crds",
            "update",
            "--yes",
        ],
    ];
    for helm in [Helm::V3_14, Helm::V3_19, Helm::V4_0, Helm::V4_2] {
        let sandbox = Sandbox::new(helm);
        let old = documents(&[("settings", config_map("a: '1'")), ("old", config_map(""))]);
        sandbox.install(&["shop", &sandbox.chart_of(&old)]);
        let hook = with_metadata(
            "annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}",
            &config_map(""),
        );
        let new = documents(&[
            ("settings", config_map("a: '2'")),
            ("new", config_map("")),
            ("hook", hook),
        ]);
        let crd = definition(&format!("{}.example.com", sandbox.namespace), "Gear").to_string();
        let chart = sandbox.chart(&[("templates/all.yaml", &new), ("crds/gears.yaml", &crd)]);

        let mark = sandbox.mark();
        for flags in flag_sets {
            let output = sandbox.drift(&[&["diff", "shop", &chart], flags].concat());
            assert_eq!(sandbox.writes_since(mark), [""; 0], "{output}");
        }
        let space = format!("{}-new", sandbox.namespace);
        sandbox
            .drift(&[
                "diff",
                "fresh",
                &chart,
                "-n",
                &space,
                "--install",
                "--create-namespace",
                "--dry-run=none",
            ])
            .succeeds();
        sandbox
            .drift(&["diff", "--dry-run=none", "shop", &chart])
            .succeeds()
            .says("ConfigMap/new");
        assert_eq!(sandbox.writes_since(mark), [""; 0]);
        let rehearsed = |event: &serde_json::Value| {
            event["requestURI"].as_str().unwrap().contains("dryRun=All")
        };
        assert!(
            sandbox.requests_since(mark).iter().any(rehearsed),
            "the audit log shows no dry run either"
        );
    }
}

/// Every planted value starts with this, so that one search finds any of them, plain or in base64.
const PLANTED: &str = "hunter2hunter";

#[track_caller]
fn keeps_secrets(mut output: Output) -> Output {
    // Under --debug, Helm 4 itself logs a plugin's whole command line before starting it.
    output.stderr = output
        .stderr
        .lines()
        .filter(|line| !line.contains("msg=\"executing plugin command\""))
        .collect();
    output
        .never_says(PLANTED)
        .never_says(&BASE64_STANDARD.encode(&PLANTED[..12]))
}

#[test]
fn secret_values_are_in_no_format_but_their_key_names_are() {
    for helm in [Helm::V3_19, Helm::V4_2] {
        let sandbox = Sandbox::new(helm);
        let holding =
            |key: &str, suffix: &str| secret(&format!("stringData: {{{key}: {PLANTED}-{suffix}}}"));
        let encoded = |suffix: &str| {
            secret(&format!(
                "data: {{token: {}}}",
                BASE64_STANDARD.encode(format!("{PLANTED}-{suffix}"))
            ))
        };
        let old = [
            ("login", holding("password", "old")),
            ("api", encoded("old")),
            ("dropped", holding("gone", "x")),
            ("missing", holding("lost", "x")),
        ];
        sandbox.install(&["shop", &sandbox.chart_of(&documents(&old))]);
        let applied = sandbox.write(
            "applied.yaml",
            &named("login", &holding("by-hand", "applied")),
        );
        sandbox.kubectl(&["apply", "-f", &applied]).succeeds();
        sandbox.api.delete(&sandbox.id("v1", "Secret", "missing"));
        let hook = with_metadata(
            "annotations: {helm.sh/hook: pre-upgrade}",
            &holding("hooked", "x"),
        );
        let new = [
            ("login", holding("password", "new")),
            ("api", encoded("new")),
            ("added", holding("fresh", "x")),
            ("hook", hook),
        ];
        let chart = sandbox.chart_of(&documents(&new));

        for format in FORMATS {
            let flags = ["-o", format, "--show-objects", "--debug"];
            keeps_secrets(sandbox.drift(&[&["diff", "shop"], &flags[..]].concat()))
                .succeeds()
                .says("by-hand");
            keeps_secrets(sandbox.drift(&[&["diff", "shop", &chart], &flags[..]].concat()))
                .succeeds()
                .says("password")
                .says("token");
        }
        let shown = sandbox
            .drift(&["diff", "shop", &chart, "--show-secrets"])
            .succeeds();
        assert!(shown.stdout.contains(PLANTED), "{shown}");
    }
}

#[test]
fn secret_values_are_in_no_error() {
    let set = format!("password={PLANTED}-set");
    let broken = [
        // The server quotes a patch that it cannot decode.
        secret("stringData: {password: '{{ .Values.password }}', port: 5432}"),
        secret("data: {password: '{{ .Values.password }}'}"),
        secret("stringData: '{{ .Values.password }}'"),
        secret(
            "stringData: {password: '{{ .Values.password }}'}\nunheardOf: {a: 1}\ntype: kubernetes.io/tls",
        ),
        // Helm prints a manifest that does not parse, under --debug.
        secret("stringData:\n  password: {{ .Values.password }}\n bad: indentation"),
        "{{ fail (printf \"weak password %s\" .Values.password) }}".to_owned(),
    ];
    for helm in [Helm::V3_19, Helm::V4_2] {
        let sandbox = Sandbox::new(helm);
        let chart = sandbox.chart_of(&named(
            "login",
            &secret(&format!("stringData: {{password: {PLANTED}-old}}")),
        ));
        sandbox.install(&["shop", &chart]);
        for (index, manifest) in broken.iter().enumerate() {
            let chart = sandbox.chart_of(&named("login", manifest));
            let output = keeps_secrets(sandbox.drift(&[
                "diff",
                "shop",
                &chart,
                "--set",
                &set,
                "--debug",
                "-o",
                FORMATS[index % 2],
            ]));
            assert!(matches!(output.code, Some(0 | 1 | 3)), "{output}");
        }
        let malformed = format!("{set},{PLANTED}-dangling");
        keeps_secrets(sandbox.drift(&["diff", "shop", &chart, "--set", &malformed])).exits(1);
        keeps_secrets(sandbox.drift(&["diff", "shop", &chart, "--set", &set, "--no-such-flag"]))
            .exits(1);
    }
}

#[test]
fn control_characters_from_a_chart_or_the_cluster_stay_text() {
    let sandbox = Sandbox::new(Helm::V3_19);
    serve_widgets(&sandbox);
    ban_config_map_key(&sandbox, "'refused ' + object.data.banned");
    let nasty = r"\e]0;title\a\e[2J\x9b31m\r\u202e";
    let chart = |suffix: &str, key: &str| {
        let values = format!("line: \"{nasty}{suffix}\", text: \"one\\n{nasty}{suffix}\\n\"");
        let parts = [
            ("odd", widget(&format!("{values}, \"{nasty}\": {suffix}"))),
            ("settings", config_map(&format!("{key}: \"\\e[2J\""))),
        ];
        sandbox.chart_of(&documents(&parts))
    };
    sandbox.install(&["shop", &chart("old", "allowed")]);
    let edit = json!({"spec": {"\u{1b}[1mkey": "\u{1b}[2Jlive", "line": "\u{8}\u{7f}"}});
    sandbox
        .api
        .patch("kubectl-edit", &sandbox.id(WIDGETS, "Widget", "odd"), edit);
    let (new, failing) = (
        chart("new", "banned"),
        sandbox.chart_of(r#"{{ fail "\x1b[2Jgone" }}"#),
    );
    for format in ["text", "markdown", "json"] {
        for (arguments, code) in [
            (&["shop"][..], 0),
            (&["shop", &new], 3),
            (&["shop", &failing], 1),
        ] {
            let output = sandbox
                .drift(&[&["diff", "-o", format], arguments].concat())
                .exits(code);
            let drives =
                |letter: &char| (letter.is_control() && *letter != '\n') || *letter == '\u{202e}';
            assert_eq!(output.text().chars().find(drives), None, "{output:?}");
        }
    }
}
