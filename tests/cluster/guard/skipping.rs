//! `--skip-unchanged`.

use serde_json::json;

use super::kit::{hook, on_both};
use crate::plan::fixtures::*;
use crate::support::Sandbox;

on_both!(only_an_upgrade_that_changes_nothing_is_skipped);

fn only_an_upgrade_that_changes_nothing_is_skipped(sandbox: &Sandbox) {
    let chart = |notes: &str| {
        let manifest = documents(&[
            ("settings", config_map("colour: red")),
            (
                "before-{{ .Release.Revision }}",
                hook("pre-upgrade", "", &config_map("")).replace("NAME", "'NAME'"),
            ),
            (
                "test-{{ randAlpha 5 | lower }}",
                hook("test", "", &config_map("")).replace("NAME", "'NAME'"),
            ),
        ]);
        sandbox.chart(&[
            ("templates/all.yaml", &manifest),
            ("templates/NOTES.txt", notes),
        ])
    };
    sandbox.install(&["shop", &chart("one")]);
    let upgrade = |notes: &str, flags: &[&str]| {
        let before = sandbox.records("shop").len();
        let output = sandbox.drift(
            &[
                &["upgrade", "shop", &chart(notes), "--skip-unchanged"],
                flags,
            ]
            .concat(),
        );
        output.succeeds();
        sandbox.records("shop").len() > before
    };
    assert!(!sandbox.without_writes(|| upgrade("one", &[])));
    assert!(upgrade("two", &["--yes"]));
    for flags in [["--set", "unused=1"], ["--labels", "team=a"]] {
        assert!(upgrade("two", &[&flags[..], &["--yes"]].concat()));
        assert!(!upgrade("two", &flags));
    }

    sandbox.write(".helm-drift.yaml", "ignore: [{paths: [/data/colour]}]");
    sandbox.api.patch(
        "kubectl-edit",
        &sandbox.config_map("settings"),
        json!({"data": {"colour": null}}),
    );
    assert!(upgrade("two", &["--yes"]));
    sandbox.rewrite_record("shop", 5, |record| {
        record["info"]["status"] = "failed".into()
    });
    assert!(upgrade("two", &["--yes"]));
    assert!(!upgrade("two", &[]));
}
