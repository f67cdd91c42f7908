//! Records that are not where the objects are: in PostgreSQL, or in Flux's namespace.

use base64::prelude::*;
use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::guard::kit::on_both;
use crate::plan::fixtures::*;
use crate::support::{Helm, Postgres, Sandbox};

on_both!(
    every_command_works_on_postgresql,
    a_release_of_flux_is_read_from_its_storage_namespace
);

fn settings(sandbox: &Sandbox) -> String {
    sandbox.chart_of(&named(
        "settings",
        &config_map("colour: '{{ .Values.colour | default `red` }}'"),
    ))
}

fn every_command_works_on_postgresql(plain: &Sandbox) {
    let database = Postgres::start();
    let sandbox = &plain.with_sql_driver(&database.url("helm"));
    let (chart, id) = (settings(sandbox), sandbox.config_map("settings"));
    sandbox
        .release_fix(&[])
        .succeeds()
        .says("0 releases checked");
    assert_eq!(
        database.query("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"),
        "0"
    );

    sandbox
        .drift(&["install", "shop", &chart, "--yes", "--labels", "team=a"])
        .succeeds();
    sandbox
        .api
        .patch("kubectl-edit", &id, json!({"data": {"colour": "green"}}));
    let drift = sandbox
        .drift(&["diff", "-A", "-l", "team=a", "-o", "json"])
        .succeeds()
        .report();
    assert_eq!(drift.causes("ConfigMap/settings"), ["edited /data/colour"]);
    sandbox.drift(&["revert", "shop", "--yes"]).succeeds();

    let change = ["shop", &chart, "--set", "colour=blue"];
    sandbox
        .read_only()
        .drift(&[&["diff", "--save-plan", "plan.json"], &change[..]].concat())
        .succeeds();
    let deploy = [&["upgrade", "--yes", "--expect", "plan.json"], &change[..]].concat();
    sandbox
        .drift(&deploy)
        .succeeds()
        .says("The cluster matches the plan");
    sandbox
        .refuses(0, &deploy)
        .says("already applied as revision 2");
    assert_eq!(sandbox.api.get(&id)["data"]["colour"], "blue");
    assert_eq!(plain.records("shop").len(), 0);

    // Helm also reads a body that is not compressed.
    let packed = BASE64_STANDARD
        .decode(database.query("SELECT body FROM releases_v1 WHERE version = 2"))
        .unwrap();
    let mut record: Value = serde_json::from_reader(GzDecoder::new(&packed[..])).unwrap();
    record["info"]["status"] = "pending-upgrade".into();
    record["manifest"] = format!(
        "{}---\n{}",
        record["manifest"].as_str().unwrap(),
        named("old", &object("policy/v1beta1", "PodSecurityPolicy", ""))
    )
    .into();
    let body = BASE64_STANDARD.encode(record.to_string());
    database.query(&format!(
        "UPDATE releases_v1 SET body = '{body}', status = 'pending-upgrade' WHERE version = 2"
    ));
    sandbox
        .refuses(3, &["upgrade", "shop", &chart, "--yes"])
        .says("pending");
    let repair = ["shop", "--unlock", "--older-than", "0s", "--yes"];
    sandbox
        .release_fix(&[&repair[..], &["--backup", "backup"]].concat())
        .succeeds();
    sandbox
        .release_fix(&["--undo", "backup", "--yes"])
        .succeeds();
    assert_eq!(
        database.query("SELECT body, status FROM releases_v1 WHERE version = 2"),
        format!("{body}|pending-upgrade")
    );
    sandbox.release_fix(&repair).succeeds();
    sandbox.helm(&["upgrade", "shop", &chart]).succeeds();

    sandbox
        .release_fix(&["shop", "--rename", "store", "--yes", "--backup", "rename"])
        .succeeds();
    assert_eq!(
        database.query("SELECT count(*) FROM custom_labels_v1 WHERE releasekey LIKE '%shop%'"),
        "0"
    );
    assert_eq!(
        sandbox.helm(&["list", "-q", "-l", "team=a"]).stdout,
        "store\n"
    );
    sandbox
        .release_fix(&["--undo", "rename", "--yes"])
        .succeeds();
    sandbox
        .drift(&["rollback", "shop", "1", "--yes"])
        .succeeds();
    sandbox.drift(&["uninstall", "shop", "--yes"]).succeeds();
    assert!(sandbox.api.find(&id).is_none());

    let long = ["install", &"a".repeat(43), &chart, "--labels", "team=a"];
    sandbox.refuses(3, &long).says("so long a name");
    sandbox.helm(&long).exits(1);
}

#[test]
fn a_database_that_cannot_be_read_is_never_taken_for_an_empty_one() {
    let (plain, database) = (Sandbox::new(Helm::V3_19), Postgres::start());
    let url = database.url("helm");
    plain
        .with_sql_driver(&url)
        .install(&["shop", &settings(&plain)]);
    let check = |string: &str| {
        plain
            .with_sql_driver(string)
            .release_fix(&["--debug"])
            .never_says("hunter2")
    };

    database.query("GRANT SELECT ON releases_v1, custom_labels_v1 TO stranger");
    check(&database.url("stranger"))
        .exits(1)
        .says("row security");
    check(&url.replace("of-the", "of-no"))
        .exits(1)
        .says("password authentication failed");
    check(&format!("{url}?sslmode=verify-full"))
        .exits(1)
        .says("certificate");
    let authority = database.folder.path().join("data/server.crt");
    let words = format!(
        "port={} user=helm password={} sslrootcert={}",
        database.port,
        Postgres::PASSWORD,
        authority.display()
    );
    check(&format!("{words} host=127.0.0.1 sslmode=verify-full"))
        .succeeds()
        .says("1 release checked");
    check(&format!("{words} host=localhost sslmode=verify-ca"))
        .succeeds()
        .says("1 release checked");
    check(&format!("{words} host=localhost sslmode=verify-full"))
        .exits(1)
        .says("certificate");
}

#[test]
fn a_row_that_changes_while_the_question_is_open_is_not_overwritten() {
    let database = Postgres::start();
    let sandbox = Sandbox::new(Helm::V3_19).with_sql_driver(&database.url("helm"));
    sandbox.install(&["shop", &settings(&sandbox)]);
    database.query("UPDATE releases_v1 SET status = 'pending-install'");
    let mut terminal =
        sandbox.at_terminal(&["release-fix", "shop", "--unlock", "--older-than", "0s"]);
    terminal.expect("Rewrite 1 record");
    database.query("UPDATE releases_v1 SET status = 'deployed'");
    terminal
        .send("y\r")
        .finish()
        .exits(1)
        .says("has changed since it was read");
    assert_eq!(database.query("SELECT status FROM releases_v1"), "deployed");
}

fn a_release_of_flux_is_read_from_its_storage_namespace(sandbox: &Sandbox) {
    let flux = sandbox.with_namespace(&format!("{}-flux", sandbox.namespace));
    let labels = "labels:\n    helm.toolkit.fluxcd.io/name: shop\n    helm.toolkit.fluxcd.io/namespace: flux-system\n";
    let manifest = |labels: &str| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  {labels}  name: settings\ndata:\n  colour: {{{{ .Values.colour }}}}\n"
        )
    };
    let chart_of = |manifest: &str| {
        sandbox.chart(&[
            ("templates/a.yaml", manifest),
            ("values.yaml", "colour: red"),
        ])
    };
    let (stamped, chart) = (
        chart_of(&manifest(labels)),
        chart_of(&manifest("").replace("    name", "  name")),
    );
    sandbox.install(&["shop", &stamped]);
    let id = sandbox.config_map("settings");
    sandbox
        .api
        .patch("kubectl-edit", &id, json!({"data": {"colour": "green"}}));
    sandbox
        .helm(&["upgrade", "shop", &stamped, "--set", "colour=green"])
        .succeeds();
    for command in [
        &["upgrade", "shop", &chart][..],
        &["rollback", "shop"],
        &["uninstall", "shop"],
    ] {
        let plan = sandbox
            .drift(&[command, &["--dry-run", "-o", "json"]].concat())
            .report();
        assert_eq!(plan.warning_reasons(), ["managed-elsewhere Release/shop"]);
    }
    sandbox
        .api
        .patch("kubectl-edit", &id, json!({"data": {"colour": "teal"}}));
    sandbox
        .drift(&["keep", "shop", &chart])
        .succeeds()
        .says("Flux manages");

    for revision in 1..=2 {
        let id = sandbox.id(
            "v1",
            "Secret",
            &format!("sh.helm.release.v1.shop.v{revision}"),
        );
        let mut record = sandbox.api.get(&id);
        record["metadata"] = json!({"name": id.name, "labels": record["metadata"]["labels"]});
        flux.api.create("helm-controller", record);
        sandbox.api.delete(&id);
    }
    let apart = |words: &[&str]| {
        sandbox.drift(&[words, &["--storage-namespace", &flux.namespace]].concat())
    };
    let drift = apart(&["diff", "shop", "-o", "json"]).succeeds().report();
    assert_eq!(drift.causes("ConfigMap/settings"), ["edited /data/colour"]);
    apart(&["revert", "shop", "--yes"]).succeeds();
    let plan = apart(&[
        "diff",
        "shop",
        &stamped,
        "--set",
        "colour=green",
        "-o",
        "json",
    ])
    .report();
    assert_eq!(
        (plan.actions(), &plan.json["nextRevision"]),
        (vec![], &json!(3))
    );
    apart(&["why", "shop"]).succeeds();
    apart(&["release-fix", "shop"])
        .succeeds()
        .says("1 release checked");
    apart(&["diff", "shop", &chart, "-n", "default"])
        .exits(1)
        .says(&format!("give -n {}", sandbox.namespace));
    sandbox.without_writes(|| {
        apart(&["upgrade", "--install", "shop", &chart, "--yes"])
            .exits(1)
            .says("Helm cannot run with --storage-namespace")
    });

    sandbox.drift(&["hook", "helm-diff"]).succeeds();
    let stand_in = sandbox.with_variable("HELM_DIFF_STORAGE_NAMESPACE", &flux.namespace);
    for mode in ["--three-way-merge", "--no-color"] {
        stand_in
            .helm(&[
                "diff",
                "upgrade",
                "shop",
                &chart,
                mode,
                "--detailed-exitcode",
            ])
            .succeeds()
            .says("Flux manages");
    }
}
