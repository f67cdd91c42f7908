//! Config and passwords that change under running pods.

use super::running;
use crate::plan::fixtures::*;
use crate::support::{Helm, Sandbox};

#[test]
fn pods_that_read_a_value_at_start_do_not_see_it_change() {
    let sandbox = Sandbox::new(Helm::V4_2);
    let variable = |key: &str| {
        format!(
            "env: [{{name: A, valueFrom: {{configMapKeyRef: {{name: settings, key: {key}}}}}}}]"
        )
    };
    let mounted = |rest: &str| {
        running(
            "",
            "volumes: [{name: v, configMap: {name: settings}}]",
            &format!("volumeMounts: [{{name: v, mountPath: /v, {rest}}}]"),
        )
    };
    let chart = |level: &str| {
        sandbox.chart_with(&[
            (
                "settings",
                config_map(&format!("level: {level}, other: same")),
            ),
            ("variable", running("", "", &variable("level"))),
            ("sub-path", mounted("subPath: level")),
            ("other-key", running("", "", &variable("other"))),
            ("folder", mounted("")),
            (
                "restarted",
                running("", "", &format!("args: [{level}], {}", variable("level"))),
            ),
            (
                "reloaded",
                with_metadata(
                    "annotations: {reloader.stakater.com/auto: 'true'}",
                    &running("", "", &variable("level")),
                ),
            ),
        ])
    };
    sandbox.install_ready(&chart("info"));
    sandbox.api.create(
        "test-setup",
        yaml(&named(
            "neighbour",
            &running("", "", "envFrom: [{configMapRef: {name: settings}}]"),
        )),
    );
    sandbox.plan_of(&chart("info"), &[]).is_quiet();
    let plan = sandbox.plan_of(&chart("debug"), &[]);
    assert_eq!(
        plan.warning_reasons(),
        ["neighbour", "sub-path", "variable"].map(|it| format!("stale-config Deployment/{it}"))
    );

    let uid = || sandbox.pods_of("variable")[0]["metadata"]["uid"].clone();
    let before = uid();
    let upgrade = sandbox
        .drift(&["upgrade", "shop", &chart("debug"), "--yes"])
        .succeeds();
    sandbox.await_rollout("restarted");
    assert_eq!(uid(), before);
    sandbox
        .follow(&upgrade, "kubectl rollout restart deployment.apps/variable")
        .succeeds();
    sandbox.await_rollout("variable");
    assert_ne!(uid(), before);
}

#[test]
fn a_generated_password_that_changes_is_named_with_its_users() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let reads = "env: [{name: A, valueFrom: {secretKeyRef: {name: login, key: password}}}]";
    let chart = |password: &str| {
        sandbox.chart_with(&[
            (
                "login",
                secret(&format!(
                    "stringData:\n  user: shop\n  password: {password}"
                )),
            ),
            ("web", running("", "", reads)),
            (
                "db",
                stateful_set("1Gi", reads).replace("replicas: 0", "replicas: 1"),
            ),
        ])
    };
    let random = chart("x{{ randAlphaNum 16 }}");
    let install = sandbox.drift(&["install", "shop", &random, "--dry-run", "-o", "json"]);
    install.succeeds().report().is_quiet();
    sandbox.install_ready(&random);
    let kept = chart(
        "{{ (lookup \"v1\" \"Secret\" .Release.Namespace \"login\").data.password | b64dec }}",
    );
    sandbox.plan_of(&kept, &[]).is_quiet();

    let plan = sandbox.plan_of(&random, &[]);
    assert_eq!(plan.warning_reasons(), ["rotated-secret Secret/login"]);
    plan.warns(
        "Secret/login",
        "the value of password is generated anew; Deployment/web does not restart",
    );
    plan.warns(
        "Secret/login",
        "StatefulSet/db does not restart, and keeps the old value until it does, and keeps data",
    );
    sandbox.helm(&["upgrade", "shop", &random]).succeeds();
    let rollback = sandbox
        .drift(&["rollback", "shop", "--dry-run", "-o", "json"])
        .succeeds()
        .report();
    assert_eq!(rollback.warning_reasons(), ["rotated-secret Secret/login"]);
}
