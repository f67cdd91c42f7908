//! Completion and the debug log, through real Helm and kubectl.

use crate::support::{Helm, Sandbox};

#[test]
fn both_plugins_complete_commands_flags_and_releases() {
    let sandbox = Sandbox::new(Helm::V3_19);
    sandbox.install(&["shop", &sandbox.chart_of("")]);
    for sandbox in [sandbox.clone(), sandbox.with_helm(Helm::V4_2)] {
        let complete = |words: &[&str]| {
            sandbox
                .helm(&[&["__complete", "drift"], words].concat())
                .succeeds()
        };
        complete(&["up"]).says("upgrade\t").never_says("diff");
        complete(&["diff", ""]).says("shop\n");
        complete(&["diff", "shop", "--s"])
            .says("--show-secrets")
            .says("--set-string");
    }
    sandbox.drift(&["hook", "helm-diff"]).succeeds();
    sandbox
        .helm(&["__complete", "diff", "rollback", "shop", ""])
        .says("1\t");
    sandbox
        .kubectl(&["__complete", "release-fix", "s"])
        .says("shop\n");
    sandbox
        .kubectl(&["__complete", "release-fix", "-n", "kube-public", ""])
        .never_says("shop");
    sandbox
        .kubectl(&["__complete", "release-fix", "--un"])
        .says("--undo");
}

#[test]
fn completion_offers_namespaces_contexts_risks_and_objects() {
    let sandbox = Sandbox::new(Helm::V3_19);
    sandbox.install(&[
        "shop",
        &sandbox.chart_of("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"),
    ]);
    for sandbox in [sandbox.clone(), sandbox.with_helm(Helm::V4_2)] {
        let complete = |words: &[&str]| {
            sandbox
                .helm(&[&["__complete", "drift"], words].concat())
                .succeeds()
        };
        complete(&["revert", "shop", "C"]).says("ConfigMap/a\n");
        complete(&["upgrade", "--allow", "replace,d"])
            .says("replace,delete-data\n")
            .never_says("recreate");
        complete(&["diff", "--crds=u"]).says("update\n");
        complete(&["diff", "--namespace=kube-p"]).says("kube-public\n");
        complete(&["diff", "--kube-context="]).says("lab\n");
        complete(&["diff", "--"])
            .says("--recreate")
            .never_says("--yes");
    }
    sandbox
        .kubectl(&["__complete", "release-fix", "-n", "kube-p"])
        .says("kube-public\n");
    sandbox
        .kubectl(&["__complete", "release-fix", "--context", ""])
        .says("lab\n");
}

#[test]
fn the_debug_log_has_each_request_and_child_and_no_secret() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let chart = sandbox.chart_of(
        "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: '{{ .Values.a }}'}}",
    );
    let plan = [
        "install",
        "shop",
        &chart,
        "--dry-run",
        "--set",
        "a=hunter2-of-the-chart",
        "--password",
        "hunter3",
    ];
    sandbox.drift(&plan).succeeds().never_says("DEBUG");
    let logged = sandbox
        .drift(&[&plan[..], &["--debug"]].concat())
        .succeeds()
        .never_says("hunter");
    let has = |parts: &[&str]| {
        logged
            .stderr
            .lines()
            .any(|line| parts.iter().all(|part| line.contains(part)))
    };
    assert!(
        has(&[
            "POST /api/v1/namespaces/",
            "/secrets?dryRun=All",
            "status=201",
            "ms="
        ]),
        "{logged}"
    );
    assert!(
        has(&["end ", "helm install --dry-run", "--set", "code=0", "ms="]),
        "{logged}"
    );
    sandbox
        .release_fix(&["--debug"])
        .succeeds()
        .says("status=200");
}
