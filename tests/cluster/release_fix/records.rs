//! Consent, backups, mappings, and records that need care.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{
    CRON_JOB, columns, manifests, record_id, replace_in_manifest, stale_release, staleness,
};
use crate::support::{Helm, Sandbox, Terminal, repository};

#[test]
fn nothing_is_written_without_consent() {
    let sandbox = Sandbox::new(Helm::V3_19);
    stale_release(&sandbox, "shop", 2);
    let mark = sandbox.mark();
    let shown = sandbox
        .release_fix(&["shop", "--dry-run", "--yes"])
        .succeeds()
        .stdout;
    let (heading, rest) = shown.split_once('\n').unwrap();
    assert!(heading.starts_with(&format!("Release shop in {}", sandbox.namespace)));
    insta::assert_snapshot!(rest.trim_start(), @r"
    ~ CronJob/shop  batch/v1beta1 → batch/v1  (removed in 1.25; revisions 1-2)
            # Source: sample/templates/all.yaml
          - apiVersion: batch/v1beta1
          + apiVersion: batch/v1
            kind: CronJob
            metadata: {name: shop}

    1 release checked: 1 to repair (2 records).
    ");
    sandbox.release_fix(&["shop"]).exits(4).says("--yes");
    sandbox
        .release_fix(&["--dry-run", "--detailed-exitcode", "-o", "markdown"])
        .exits(2)
        .says("\n+ apiVersion: batch/v1\n");
    sandbox
        .drift(&[
            "release-fix",
            "-n",
            &sandbox.namespace,
            "--dry-run",
            "-o",
            "yaml",
        ])
        .succeeds()
        .says("schemaVersion: 1");
    sandbox.release_fix(&["shop", "--no-such-flag"]).exits(1);
    sandbox
        .release_fix(&["shoq"])
        .exits(1)
        .says("no release \"shoq\"");
    sandbox
        .with_variable("HELM_DRIVER", "memory")
        .release_fix(&[])
        .exits(1)
        .says("\"memory\"");
    sandbox
        .release_fix(&["shop", "--yes", "--backup", "no/such/folder"])
        .exits(1)
        .says("Nothing was changed");
    let answer = |keys| {
        Terminal::start(sandbox.command("kubectl", &["release-fix", "shop"]))
            .expect("Rewrite 2 records?")
            .send(keys)
            .finish()
    };
    answer("\r").exits(4);
    // Helm takes the release's name for the flag's value, and removes both.
    let swallowed = [
        "drift",
        "release-fix",
        "--kube-insecure-skip-tls-verify",
        "shop",
    ];
    let question = format!(
        "Rewrite 2 records in the whole namespace {}?",
        sandbox.namespace
    );
    Terminal::start(sandbox.command("helm", &swallowed))
        .expect(&question)
        .send("\r")
        .finish()
        .exits(4);
    assert_eq!(sandbox.writes_since(mark), [""; 0]);
    answer("y\r")
        .succeeds()
        .says(".local/state/helm-drift/backups/");
    assert_eq!(staleness(&sandbox, "shop"), [false, false]);
}

#[test]
fn a_repair_loses_nothing_and_can_be_undone_after_an_upgrade() {
    let sandbox = Sandbox::new(Helm::V4_2);
    let chart = stale_release(&sandbox, "shop", 2);
    sandbox.rewrite_record("shop", 2, |record| {
        record["future"] = json!({"id": 9_007_199_254_740_993_u64})
    });
    let id = record_id(&sandbox, "shop", 2);
    let stored = sandbox.api.patch(
        "kubectl",
        &id,
        json!({"metadata": {"labels": {"a": "b"}, "annotations": {"c": "d"}}}),
    );
    let original = sandbox.records("shop");

    sandbox.write("taken", "precious");
    sandbox
        .release_fix(&["shop", "--yes", "--backup", "taken"])
        .exits(1)
        .says("never overwritten");
    sandbox
        .release_fix(&["shop", "--yes", "--backup", "saved"])
        .succeeds()
        .says("kubectl release-fix --undo /");
    assert_eq!(
        sandbox
            .folder()
            .join("saved")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    let mut repaired = sandbox.records("shop").remove(1);
    repaired["manifest"] = original[1]["manifest"].clone();
    assert_eq!(
        (&repaired, &repaired["apply_method"]),
        (&original[1], &json!("ssa"))
    );
    for field in ["labels", "annotations"] {
        assert_eq!(
            sandbox.api.get(&id)["metadata"][field],
            stored["metadata"][field]
        );
    }

    sandbox.helm(&["upgrade", "shop", &chart]).succeeds();
    replace_in_manifest(&sandbox, "shop", 1, "image: a", "image: b");
    sandbox.release_fix(&["--undo", "saved"]).exits(4);
    sandbox
        .release_fix(&["--undo", "saved", "--yes"])
        .exits(1)
        .says("Revision 1: not restored");
    assert_eq!(staleness(&sandbox, "shop"), [false, true, false]);
    assert_eq!(sandbox.records("shop")[1]["info"]["status"], "superseded");

    let whole = std::fs::read_to_string(sandbox.folder().join("saved")).unwrap();
    sandbox.write(
        "short",
        &whole.split_inclusive('\n').take(2).collect::<String>(),
    );
    sandbox
        .release_fix(&["--undo", "short", "--yes"])
        .exits(1)
        .says("holds 1 of 2 records");
    sandbox.write(
        "newer",
        &whole.replacen("\"version\":1", "\"version\":2", 1),
    );
    sandbox
        .release_fix(&["--undo", "newer", "--yes"])
        .exits(1)
        .says("format version 2");
    sandbox
        .release_fix(&["--undo", "taken", "--yes"])
        .exits(1)
        .says("not a backup")
        .never_says("precious");
}

#[test]
fn a_backup_of_format_version_1_is_restored() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let fixture =
        std::fs::read_to_string(repository().join("tests/fixtures/release-fix/backup-v1.jsonl"))
            .unwrap();
    let (header, line) = fixture.split_once('\n').unwrap();
    let mut change: Value = serde_json::from_str(line).unwrap();
    let mut repaired = change["after"].clone();
    repaired["metadata"] =
        json!({"name": repaired["metadata"]["name"], "labels": repaired["metadata"]["labels"]});
    let created = sandbox.api.create("helm", repaired);
    for side in ["before", "after"] {
        for field in ["namespace", "uid"] {
            change[side]["metadata"][field] = created["metadata"][field].clone();
        }
    }
    assert_eq!(staleness(&sandbox, "shop"), [false]);
    sandbox
        .release_fix(&[
            "--undo",
            &sandbox.write("backup", &format!("{header}\n{change}\n")),
            "--yes",
        ])
        .succeeds();
    assert_eq!(staleness(&sandbox, "shop"), [true]);
}

#[test]
fn the_deployed_revision_is_repaired_behind_failed_and_damaged_ones() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let chart = stale_release(&sandbox, "shop", 3);
    for (revision, status) in [(2, "deployed"), (3, "failed")] {
        sandbox.rewrite_record("shop", revision, |record| {
            record["info"]["status"] = status.into()
        });
    }
    replace_in_manifest(&sandbox, "shop", 3, "v1beta1", "v1");
    sandbox.api.patch(
        "kubectl",
        &record_id(&sandbox, "shop", 1),
        json!({"stringData": {"release": "!"}}),
    );
    sandbox
        .helm(&["upgrade", "shop", &chart])
        .exits(1)
        .says("no matches for kind");
    sandbox
        .release_fix(&["--yes"])
        .exits(1)
        .says("sh.helm.release.v1.shop.v1 is damaged")
        .says("Repaired 1 record.");
    sandbox.api.delete(&record_id(&sandbox, "shop", 1));
    assert_eq!(sandbox.records("shop")[1]["info"]["status"], "failed");
    sandbox.helm(&["upgrade", "shop", &chart]).succeeds();
}

#[test]
fn a_namespace_run_finds_both_drivers_and_leaves_flux_alone() {
    let sandbox = Sandbox::new(Helm::V3_19);
    stale_release(&sandbox, "shop", 1);
    stale_release(&sandbox, "fluxed", 1);
    replace_in_manifest(
        &sandbox,
        "fluxed",
        1,
        "{name: fluxed}",
        "{name: fluxed, labels: {helm.toolkit.fluxcd.io/name: f}}",
    );
    let chart = sandbox.chart_of(CRON_JOB);
    sandbox
        .with_variable("HELM_DRIVER", "configmap")
        .install(&["mapped", &chart]);
    sandbox
        .release_fix(&["-l", "name=mapped", "--detailed-exitcode"])
        .succeeds()
        .says("1 release checked");
    let report = sandbox
        .release_fix(&["--yes", "-o", "json"])
        .succeeds()
        .json();
    let expected = json!([["fluxed", true], ["shop", false], ["mapped", false]]);
    assert_eq!(columns(&report["releases"], &["name", "skipped"]), expected);
    assert_eq!(
        [staleness(&sandbox, "fluxed"), staleness(&sandbox, "shop")],
        [[true], [false]]
    );
    sandbox
        .release_fix(&["fluxed"])
        .exits(4)
        .says("Flux manages this release");
    sandbox
        .release_fix(&["--yes", "--include-managed"])
        .succeeds();
    assert_eq!(staleness(&sandbox, "fluxed"), [false]);
}

#[test]
fn mappings_come_from_files_config_maps_and_the_config() {
    let sandbox = Sandbox::new(Helm::V3_19);
    stale_release(&sandbox, "shop", 1);
    replace_in_manifest(&sandbox, "shop", 1, "batch/v1beta1", "gone.example.com/v1");
    replace_in_manifest(
        &sandbox,
        "shop",
        1,
        "kind: CronJob",
        "kind: CronJob\nx: \"\\e[2J\" # \u{202e}",
    );
    let action = |flags: &[&str]| {
        let output = sandbox.release_fix(&[&["shop", "--dry-run", "-o", "json"], flags].concat());
        assert!(!output.stdout.contains('\u{202e}'));
        (
            output.code,
            columns(
                &output.json()["releases"][0]["objects"],
                &["action", "reason"],
            )[0]
            .clone(),
        )
    };
    let converted = (Some(0), json!(["convert", null]));
    assert_eq!(action(&[]), (Some(1), json!(["none", "missing-crd"])));
    assert_eq!(
        action(&["--drop-missing-crds"]),
        (Some(0), json!(["drop", null]))
    );

    let ours = "mappings: [{from: {apiVersion: gone.example.com/v1, kind: cronjob}, to: {apiVersion: batch/v1beta1}}]";
    let utf16: Vec<u8> = format!("\u{feff}---\r\n{ours}\r\n")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    std::fs::write(sandbox.folder().join("map.yaml"), utf16).unwrap();
    assert_eq!(action(&["--mapfile", "map.yaml"]), converted);
    let pluto = "deprecated-versions: [{version: gone.example.com/v1, kind: '', replacement-api: batch/v1}]";
    let data = json!({"map": ours, "pluto": pluto});
    sandbox.api.create(
        "kubectl",
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m"}, "data": data}),
    );
    assert_eq!(action(&["--mappings-from", "m:pluto"]), converted);
    sandbox
        .release_fix(&["--mappings-from", "absent"])
        .exits(1)
        .says("absent");
    sandbox
        .release_fix(&["--mappings-from", "m:absent"])
        .exits(1)
        .says("map, pluto");
    sandbox.write(
        ".helm-drift.yaml",
        "mappingsFrom: [{name: absent, key: map, optional: true}, {name: m, key: map}]",
    );
    assert_eq!(action(&[]), converted);
    sandbox.write(".helm-drift.yaml", ours);
    sandbox.release_fix(&["shop", "--yes"]).succeeds();
    assert!(manifests(&sandbox, "shop")[0].contains("apiVersion: batch/v1\n"));
}

#[test]
fn secrets_are_shown_only_on_request() {
    let sandbox = Sandbox::new(Helm::V3_19);
    stale_release(&sandbox, "shop", 1);
    let list = "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Secret, stringData: {a: hunter2}}\n\
                - {apiVersion: batch/v1beta1, kind: CronJob}\n";
    sandbox.rewrite_record("shop", 1, |record| record["manifest"] = list.into());
    for format in ["text", "json", "yaml", "markdown"] {
        sandbox
            .release_fix(&["--dry-run", "-o", format])
            .succeeds()
            .says("batch/v1beta1")
            .never_says("hunter2");
    }
    sandbox
        .release_fix(&["--dry-run", "--show-secrets"])
        .succeeds()
        .says("hunter2");
}

#[test]
fn a_record_that_would_grow_too_large_stops_its_release_before_any_write() {
    let sandbox = Sandbox::new(Helm::V3_19);
    stale_release(&sandbox, "shop", 2);
    // The conversion copies the labels into the selector.
    let mut random = fastrand::Rng::with_seed(1);
    let label: String = std::iter::repeat_with(|| random.alphanumeric())
        .take(600_000)
        .collect();
    let spec = json!({"template": {"metadata": {"labels": {"a": label}}}});
    let deployment = json!({"apiVersion": "apps/v1beta1", "kind": "Deployment", "spec": spec});
    sandbox.rewrite_record("shop", 2, |record| {
        record["manifest"] = deployment.to_string().into()
    });
    let mark = sandbox.mark();
    sandbox
        .release_fix(&["shop", "--yes"])
        .exits(1)
        .says("over the limit of 1048576");
    assert_eq!(sandbox.writes_since(mark), [""; 0]);
}
