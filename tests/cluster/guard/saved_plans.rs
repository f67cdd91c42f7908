//! `--save-plan`, and `--expect FILE`.

use serde_json::json;

use super::kit::on_both;
use crate::plan::fixtures::*;
use crate::support::{Helm, Sandbox};

on_both!(
    a_saved_plan_runs_once_or_says_what_has_moved,
    each_verb_can_be_retried
);

fn chart(sandbox: &Sandbox, extra: &str) -> String {
    let manifest = documents(&[
        (
            "settings",
            config_map("colour: '{{ .Values.colour }}', revision: '{{ .Release.Revision }}'"),
        ),
        (
            "login",
            secret("stringData: {password: '{{ .Values.password }}', salt: '{{ randAlpha 12 }}'}"),
        ),
    ]);
    sandbox.chart(&[
        ("templates/all.yaml", &(manifest + extra)),
        ("values.yaml", "{colour: red, password: hunter1-old}"),
    ])
}

fn a_saved_plan_runs_once_or_says_what_has_moved(sandbox: &Sandbox) {
    let chart = chart(sandbox, "");
    sandbox.install(&["shop", &chart]);
    let values = [
        "--set",
        "colour=blue,password=hunter2-new",
        "--description",
        "hunter3",
    ];
    let review = [
        &[
            "diff",
            "shop",
            &chart,
            "--save-plan",
            "plan.json",
            "--show-secrets",
            "-o",
            "markdown",
        ],
        &values[..],
    ]
    .concat();
    sandbox.read_only().refuses(0, &review).says("### shop");
    let file = std::fs::read_to_string(sandbox.folder().join("plan.json")).unwrap();
    assert!(
        !file.contains("hunter") && !file.contains("aHVudGVy"),
        "{file}"
    );

    let deploy = |chart: &str, flags: &[&str]| {
        let words = [
            &[
                "upgrade",
                "shop",
                chart,
                "--yes",
                "--expect",
                "plan.json",
                "--ignore-blockers",
            ],
            &values[..],
            flags,
        ]
        .concat();
        sandbox.drift(&words).never_says("hunter2")
    };
    let refused =
        |chart: &str, flags: &[&str]| sandbox.without_writes(|| deploy(chart, flags).exits(4));
    refused(&chart, &["--set", "colour=teal"])
        .says(r#"The value colour was "blue", and is now "teal"."#);
    refused(&chart, &["--set", "password=hunter4-other"])
        .says("A hidden or long value")
        .says("something else for Secret/login");
    refused(&chart, &["--no-hooks"])
        .says("--no-hooks is given now")
        .never_says("chart's templates");
    refused(&chart, &["--description", "other"]).says("--description has another value");
    let grown = self::chart(sandbox, &documents(&[("more", config_map(""))]));
    refused(&grown, &[])
        .says("under the same version")
        .says("The step to create ConfigMap/more is new");
    let id = sandbox.config_map("settings");
    sandbox
        .api
        .patch("helm", &id, json!({"data": {"colour": "green"}}));
    refused(&chart, &[]).says(r#"ConfigMap/settings data.colour was "red", and is now "green""#);
    sandbox
        .api
        .patch("kubectl-edit", &id, json!({"data": {"colour": "red"}}));
    sandbox
        .drift(&["revert", "shop", "--hand-back", "--yes"])
        .succeeds();

    deploy(&chart, &[])
        .succeeds()
        .says("The cluster matches the plan");
    sandbox.without_writes(|| {
        deploy(&chart, &[])
            .succeeds()
            .says("already applied as revision 2")
    });
    refused(&chart, &["--set", "colour=teal"])
        .says("was at revision 1 (context lab), and is now at revision 2");
}

fn each_verb_can_be_retried(sandbox: &Sandbox) {
    let chart = chart(sandbox, "");
    for (command, retried) in [
        (&["install", "shop", &chart][..], "as revision 1"),
        (
            &[
                "upgrade",
                "shop",
                &chart,
                "--reuse-values",
                "--set",
                "colour=blue",
                "--history-max",
                "2",
            ],
            "as revision 2",
        ),
        (&["rollback", "shop"], "as revision 3"),
        (&["uninstall", "shop"], "the release is uninstalled"),
    ] {
        sandbox.refuses(
            0,
            &[command, &["--dry-run", "--save-plan", "plan.json"]].concat(),
        );
        let run = [command, &["--yes", "--expect", "plan.json"]].concat();
        sandbox.drift(&run).succeeds().never_says("already");
        sandbox
            .refuses(0, &run)
            .says("already applied")
            .says(retried);
    }
}

#[test]
fn somebody_elses_revision_is_not_taken_for_the_plans_and_a_bad_file_is_named() {
    let sandbox = &Sandbox::new(Helm::V3_19);
    let chart = chart(sandbox, "");
    sandbox.install(&["shop", &chart]);
    sandbox.refuses(0, &["diff", "shop", &chart, "--save-plan", "plan.json"]);
    let other = self::chart(sandbox, &documents(&[("more", config_map(""))]));
    sandbox.helm(&["upgrade", "shop", &other]).succeeds();
    let deploy = |code, file: &str| {
        sandbox.refuses(
            code,
            &["upgrade", "shop", &chart, "--yes", "--expect", file],
        )
    };
    deploy(4, "plan.json").says("is now at revision 2");

    let text = std::fs::read_to_string(sandbox.folder().join("plan.json")).unwrap();
    deploy(
        4,
        &sandbox.write(
            "windows",
            &format!("\u{feff}{}", text.replace('\n', "\r\n")),
        ),
    );
    deploy(1, &sandbox.write("cut.json", &text[..200])).says("is damaged");
    deploy(
        1,
        &sandbox.write(
            "new.json",
            &text.replace("\"version\": 1", "\"version\": 7"),
        ),
    )
    .says("format version 7");
    deploy(1, "absent.json").says("cannot read absent.json");
    sandbox
        .refuses(
            1,
            &["upgrade", "shop", &chart, "--yes", "--save-plan", "a.json"],
        )
        .says("add --dry-run");
    sandbox
        .refuses(1, &["diff", "shop", "--save-plan", "a.json"])
        .says("needs a chart");
}
