//! `helm drift crds`.

use serde_json::json;

use crate::guard::kit::{Gadgets, document, on_both, serve};
use crate::plan::fixtures::*;
use crate::support::{Helm, Run, Sandbox, Verb};

on_both!(
    a_charts_crds_are_found_everywhere_and_helm_then_owns_the_templated_ones,
    manifests_come_from_anywhere
);

fn a_charts_crds_are_found_everywhere_and_helm_then_owns_the_templated_ones(sandbox: &Sandbox) {
    let [shipped, templated, enabled, disabled] =
        ["a", "b", "c", "d"].map(|label| Gadgets::new(sandbox, label));
    let chart = |fields: &[&str]| {
        let dependency =
            |name| format!("{{name: {name}, version: 1.0.0, condition: {name}.enabled}}");
        let dependencies = format!(
            "dependencies: [{}, {}]",
            dependency("left"),
            dependency("right")
        );
        let gadget = templated.object(fields.iter().map(|name| (*name, "1")).collect());
        sandbox.chart(&[
            (
                "Chart.yaml",
                &format!("{{apiVersion: v2, name: sample, version: 1.0.0, {dependencies}}}"),
            ),
            (
                "values.yaml",
                "{left: {enabled: false}, right: {enabled: false}}",
            ),
            ("crds/all.yaml", &shipped.text(fields)),
            (
                "templates/all.yaml",
                &(templated.text(fields) + &document(&gadget)),
            ),
            (
                "charts/left/Chart.yaml",
                "{apiVersion: v2, name: left, version: 1.0.0}",
            ),
            ("charts/left/crds/all.yaml", &enabled.text(fields)),
            (
                "charts/right/Chart.yaml",
                "{apiVersion: v2, name: right, version: 1.0.0}",
            ),
            ("charts/right/crds/all.yaml", &disabled.text(fields)),
        ])
    };
    let (first, second) = (chart(&["one"]), chart(&["one", "two"]));
    sandbox
        .refuses(0, &["crds", &first, "--dry-run"])
        .says("--release");
    sandbox
        .refuses(4, &["crds", &first, "--release", "shop"])
        .says("--yes");

    let mark = sandbox.mark();
    sandbox
        .drift(&[
            "crds",
            &first,
            "--release",
            "shop",
            "--set",
            "left.enabled=true",
            "--yes",
        ])
        .succeeds();
    let writes = sandbox.writes_since(mark);
    assert!(
        writes.len() == 3
            && writes
                .iter()
                .all(|it| it.contains("customresourcedefinitions")),
        "{writes:?}"
    );
    assert_eq!(disabled.fields(), None);
    sandbox.install(&["shop", &first, "--set", "left.enabled=true"]);

    // The release's values still enable the subchart.
    sandbox.refuses(
        0,
        &[
            "crds",
            &second,
            "--release",
            "shop",
            "--crds",
            "create",
            "--yes",
        ],
    );
    sandbox
        .answering(&["crds", &second, "--release", "shop"], "[y/N]", "y")
        .succeeds();
    for gadgets in [&shipped, &templated, &enabled] {
        assert_eq!(gadgets.fields().unwrap(), ["one", "two"]);
    }
    assert_eq!(
        sandbox
            .exact(Verb::Upgrade, &["shop", &second])
            .blocker_reasons(),
        [""; 0]
    );
    sandbox.refuses(0, &["crds", &second, "--release", "shop"]);

    // A plain manifest leaves the release its CRD.
    let file = sandbox.write("newer.yaml", &templated.text(&["one", "three", "two"]));
    sandbox
        .drift(&["crds", &file, "--yes"])
        .succeeds()
        .says("belongs to release shop");
    assert_eq!(
        sandbox.api.get(&templated.crd())["metadata"]["annotations"]["meta.helm.sh/release-name"],
        "shop"
    );
    sandbox
        .helm(&[
            "upgrade",
            "shop",
            &chart(&["four", "one", "three", "two"]),
            "--skip-crds",
            "--dry-run=server",
        ])
        .succeeds();
}

fn manifests_come_from_anywhere(sandbox: &Sandbox) {
    let gadgets = Gadgets::new(sandbox, "plain");
    let other = format!("---\n{}", named("other", &config_map("a: '1'")));
    let file = sandbox.write(
        "files/all.yaml",
        &format!("\u{feff}{}{other}", gadgets.text(&["a"])),
    );
    sandbox
        .drift(&["crds", &file, "--yes"])
        .succeeds()
        .says("Left out: 1 object");
    assert_eq!(sandbox.api.find(&sandbox.config_map("other")), None);

    sandbox
        .command("helm", &["drift", "crds", "-", "--yes"])
        .run_with_input(&gadgets.text(&["a", "b"]))
        .succeeds();
    assert_eq!(gadgets.fields().unwrap(), ["a", "b"]);

    sandbox.write("files/all.yaml", &gadgets.text(&["a", "b", "c"]));
    sandbox.refuses(
        2,
        &["crds", "files", "--crds", "skip", "--detailed-exitcode"],
    );
    let address = serve(sandbox.folder().join("files"));
    sandbox
        .drift(&["crds", &format!("{address}/all.yaml"), "--yes"])
        .succeeds();
    assert_eq!(gadgets.fields().unwrap(), ["a", "b", "c"]);

    let chart = sandbox.chart(&[("crds/all.yaml", &gadgets.text(&["a", "b", "c", "d"]))]);
    sandbox
        .helm(&["package", &chart, "--destination", "files"])
        .succeeds();
    sandbox
        .drift(&["crds", &format!("{address}/sample-1.0.0.tgz"), "--yes"])
        .succeeds();
    assert_eq!(gadgets.fields().unwrap(), ["a", "b", "c", "d"]);

    sandbox
        .refuses(1, &["crds", &format!("{address}/absent.yaml"), "--yes"])
        .says("404");
    sandbox
        .refuses(1, &["crds", "absent.yaml"])
        .says("cannot read absent.yaml");
    sandbox
        .refuses(1, &["crds", &sandbox.write("other.yaml", &other)])
        .says("has no CRDs");
    sandbox
        .refuses(1, &["crds", &file, "--set", "a=b"])
        .says("needs a chart");
    assert_eq!(std::fs::read_dir(sandbox.temporary()).unwrap().count(), 0);
}

#[test]
fn a_change_that_loses_data_needs_its_own_consent_and_an_impossible_one_is_blocked() {
    let sandbox = &Sandbox::new(Helm::V3_19);
    let gadgets = Gadgets::new(sandbox, "loss");
    sandbox
        .api
        .create("kubectl-create", gadgets.definition(&["kept", "lost"]));
    sandbox.api.create(
        "kubectl-create",
        gadgets.object(json!({"kept": "1", "lost": "1"})),
    );

    let mut newer = gadgets.definition(&["kept", "lost"]);
    newer["spec"]["versions"][0]["name"] = "v2".into();
    sandbox
        .refuses(
            3,
            &[
                "crds",
                &sandbox.write("v2.yaml", &document(&newer)),
                "--yes",
            ],
        )
        .says("--migrate-storage");
    let mut wider = gadgets.definition(&["kept", "lost"]);
    wider["spec"]["scope"] = "Cluster".into();
    sandbox
        .refuses(
            3,
            &[
                "crds",
                &sandbox.write("wide.yaml", &document(&wider)),
                "--yes",
            ],
        )
        .says("scope cannot change");

    let file = sandbox.write("crd.yaml", &gadgets.text(&["kept"]));
    sandbox
        .read_only()
        .refuses(3, &["crds", &file, "--allow", "crd-data-loss"])
        .says("denied");
    sandbox
        .refuses(4, &["crds", &file, "--yes"])
        .says("--allow crd-data-loss");
    sandbox.without_writes(|| {
        let mut terminal = sandbox.at_terminal(&["crds", &file]);
        terminal.expect("1 object affected").expect("Type crd.yaml");
        let mut second = gadgets.object(json!({"lost": "1"}));
        second["metadata"]["name"] = "second".into();
        sandbox.api.create("kubectl-create", second);
        terminal
            .send("crd.yaml\r")
            .expect("2 objects affected")
            .expect("Type crd.yaml");
        terminal.send("y\r").finish().exits(4);
    });
    sandbox
        .drift(&["crds", &file, "--allow", "crd-data-loss"])
        .succeeds();
    assert_eq!(gadgets.fields().unwrap(), ["kept"]);
}
