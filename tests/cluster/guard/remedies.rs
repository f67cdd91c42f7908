//! Each remedy that is a command or a flag is followed here, or beside its blocker's other tests,
//! and then succeeds.

use serde_json::json;

use super::kit::{Gadgets, document, hook, on_both};
use crate::plan::fixtures::*;
use crate::support::{Helm, Output, Sandbox};

on_both!(
    blockers_of_the_release_and_of_its_objects,
    a_dropped_storage_version_is_migrated_by_the_flag_given
);

/// The command is refused with `advice`, and succeeds with `flags` added.
#[track_caller]
fn cure(sandbox: &Sandbox, command: &[&str], advice: &str, flags: &[&str]) -> Output {
    let refusal = sandbox
        .refuses(3, &[command, &["--yes"]].concat())
        .says(advice);
    sandbox
        .drift(&[command, flags, &["--yes"]].concat())
        .succeeds();
    refusal
}

fn frozen(value: u8) -> String {
    config_map(&format!("a: '{value}'")) + "immutable: true\n"
}

fn blockers_of_the_release_and_of_its_objects(sandbox: &Sandbox) {
    let chart = |manifest: &str| sandbox.chart_of(&named("one", manifest));
    let (first, fresh) = (chart(&frozen(1)), format!("{}-new", sandbox.namespace));
    cure(
        sandbox,
        &["install", "shop", &first, "-n", &fresh],
        "Add --create-namespace.",
        &["--create-namespace"],
    );
    sandbox
        .api
        .create("kubectl-create", yaml(&named("one", &frozen(1))));
    cure(
        sandbox,
        &["install", "shop", &first],
        "Add --take-ownership",
        &["--take-ownership", "--allow=take-ownership"],
    );
    sandbox
        .refuses(3, &["install", "shop", &first])
        .says("`helm drift upgrade shop …`");

    let second = chart(&frozen(2));
    sandbox
        .refuses(3, &["upgrade", "shop", &second, "--atomic"])
        .says("--recreate, without --atomic");
    sandbox
        .hooked()
        .helm(&["upgrade", "shop", &second])
        .exits(3)
        .says("`helm drift upgrade` with --recreate");
    // Under Helm 4 the field is in conflict too, which --force-conflicts would not get past.
    cure(
        sandbox,
        &["upgrade", "shop", &second],
        "Try --recreate",
        &["--recreate", "--allow=recreate"],
    )
    .never_says("--force-conflicts");

    let uninstall = ["uninstall", "shop", "--keep-history"];
    sandbox.helm(&uninstall).succeeds();
    cure(
        sandbox,
        &["upgrade", "shop", &first],
        "Add --install.",
        &["--install"],
    );
    sandbox.helm(&uninstall).succeeds();
    cure(
        sandbox,
        &["install", "shop", &first],
        "Add --replace.",
        &["--replace"],
    );
    sandbox.helm(&uninstall).succeeds();
    cure(
        sandbox,
        &uninstall,
        "Drop --keep-history",
        &["--keep-history=false"],
    );
}

#[test]
fn flags_that_clash_with_the_way_a_release_is_applied() {
    let sandbox = Sandbox::new(Helm::V4_2);
    let chart = sandbox.chart_of(&named("settings", &config_map("a: '1'")));
    let edit = || {
        sandbox.api.patch(
            "kubectl-edit",
            &sandbox.config_map("settings"),
            json!({"data": {"a": "2"}}),
        )
    };
    sandbox.install(&["shop", &chart]);
    edit();
    cure(
        &sandbox,
        &["upgrade", "shop", &chart],
        "`helm drift keep` helps with, or add --force-conflicts",
        &["--force-conflicts"],
    );
    edit();
    cure(
        &sandbox,
        &["rollback", "shop", "1"],
        "Add --force-conflicts",
        &["--force-conflicts"],
    );
    let forced = ["upgrade", "shop", &chart, "--force-replace"];
    sandbox
        .refuses(3, &forced)
        .says("Use --force-conflicts instead");
    sandbox
        .drift(&["upgrade", "shop", &chart, "--force-conflicts", "--yes"])
        .succeeds();

    cure(
        &sandbox,
        &forced,
        "add --server-side=false",
        &["--server-side=false", "--allow=replace"],
    );
    cure(
        &sandbox,
        &["upgrade", "shop", &chart, "--force-conflicts"],
        "add --server-side=true",
        &["--server-side=true"],
    );
}

#[test]
fn a_hook_in_the_way_is_removed_or_skipped() {
    for helm in [Helm::V3_19, Helm::V4_2] {
        let sandbox = Sandbox::new(helm);
        let chart = sandbox.chart_of(&named(
            "last",
            &hook("pre-delete", "hook-failed", &config_map("a: '1'")),
        ));
        for name in ["one", "two"] {
            sandbox.install(&[name, &chart]);
        }
        sandbox.api.create(
            "kubectl-create",
            yaml(&named("last", &config_map("a: '2'"))),
        );
        let refusal = cure(
            &sandbox,
            &["uninstall", "one"],
            "Add --no-hooks",
            &["--no-hooks"],
        )
        .never_says("--force-conflicts");
        sandbox.follow(&refusal, "kubectl delete").succeeds();
        sandbox.drift(&["uninstall", "two", "--yes"]).succeeds();
    }
}

#[test]
fn an_object_that_stops_a_rollback_or_a_revert_is_removed_by_the_command_given() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let kept = with_metadata("annotations: {helm.sh/resource-policy: keep}", &frozen(1));
    sandbox.install(&["shop", &sandbox.chart_of(&named("one", &kept))]);
    sandbox
        .helm(&["upgrade", "shop", &sandbox.chart_of("")])
        .succeeds();
    for command in [["rollback", "shop", "--yes"], ["revert", "shop", "--yes"]] {
        sandbox
            .follow(&sandbox.refuses(3, &command), "kubectl delete")
            .succeeds();
        sandbox.drift(&command).succeeds();
        sandbox.api.delete(&sandbox.config_map("one"));
        sandbox
            .api
            .create("kubectl-create", yaml(&named("one", &frozen(2))));
    }
}

#[test]
fn a_stored_api_that_is_gone_and_a_crd_that_is_missing() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let budget = named(
        "budget",
        &object(
            "policy/v1",
            "PodDisruptionBudget",
            "spec: {minAvailable: 1}",
        ),
    );
    let chart = sandbox.chart_of(&budget);
    sandbox.install(&["shop", &chart]);
    let age = |revision| {
        sandbox.rewrite_record("shop", revision, |it| {
            it["manifest"] = it["manifest"]
                .as_str()
                .unwrap()
                .replace("policy/v1", "policy/v1beta1")
                .into()
        });
    };
    age(1);
    let refusal = cure(
        &sandbox,
        &["upgrade", "shop", &chart],
        "Add --fix-apis",
        &["--fix-apis"],
    );
    age(2);
    let command = refusal
        .text()
        .split('`')
        .find(|it| it.starts_with("kubectl release-fix"))
        .unwrap()
        .to_owned();
    sandbox
        .kubectl(
            &[
                &command.split(' ').skip(1).collect::<Vec<_>>()[..],
                &["--yes"],
            ]
            .concat(),
        )
        .succeeds();

    let gadgets = Gadgets::new(&sandbox, "late");
    let next = sandbox.chart(&[
        ("crds/all.yaml", &gadgets.text(&["a"])),
        ("templates/all.yaml", &document(&gadgets.object(json!({})))),
    ]);
    cure(
        &sandbox,
        &["upgrade", "shop", &next],
        "Add --crds update",
        &["--crds=update"],
    );
}

fn a_dropped_storage_version_is_migrated_by_the_flag_given(sandbox: &Sandbox) {
    let gadgets = Gadgets::new(sandbox, "stored");
    let chart = |names: &[&str]| {
        let mut crd = gadgets.definition(&["a"]);
        let schema = crd["spec"]["versions"][0]["schema"].take();
        let version = |name| json!({"name": name, "served": true, "storage": Some(name) == names.last(), "schema": schema});
        crd["spec"]["versions"] = names.iter().map(version).collect();
        sandbox.chart_of(&document(&crd))
    };
    sandbox
        .helm(&["install", "shop", &chart(&["v1"])])
        .succeeds();
    sandbox
        .api
        .create("kubectl-create", gadgets.object(json!({"a": "1"})));
    let upgrade = [
        "upgrade",
        "shop",
        &chart(&["v2"]),
        "--allow",
        "crd-data-loss",
    ];
    sandbox.refuses(3, &upgrade).says("Add --migrate-storage");
    sandbox
        .drift(&[&upgrade[..], &["--migrate-storage"]].concat())
        .succeeds()
        .says("The cluster matches the plan");
    assert_eq!(
        sandbox.api.list(&format!("{}/v2", gadgets.group), "Gadget")[0]["spec"]["a"],
        "1"
    );
}
