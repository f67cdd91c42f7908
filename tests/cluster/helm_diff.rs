//! Standing in for helm-diff, under the tools that call it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Helm, Output, Run, Sandbox, tool};

const SHOP: &str = r#"apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  colour: {{ .Values.colour | default "red" }}
  size: {{ .Values.size | default "small" }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  key: {{ .Values.key | default "hunter2" }} # was hunter1
{{- if .Values.extra }}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: {{ .Values.extra }}}}
{{- end }}
"#;

fn standing_in(helm: Helm) -> Sandbox {
    let sandbox = Sandbox::new(helm);
    sandbox.drift(&["hook", "helm-diff"]).succeeds();
    sandbox.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: shop, version: 1.0.0}",
    );
    sandbox.write("chart/templates/all.yaml", SHOP);
    sandbox
}

fn helm(sandbox: &Sandbox, line: &str) -> Output {
    sandbox.helm(&line.split(' ').collect::<Vec<_>>())
}

fn stdout(sandbox: &Sandbox, output: Output) -> String {
    output.stdout.replace(&sandbox.namespace, "NS")
}

fn executable(sandbox: &Sandbox, path: &str, script: &str) -> String {
    let path = sandbox.write(path, &format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

fn plugin(sandbox: &Sandbox, name: &str, settings: &str, script: &str) {
    let folder = sandbox.plugin().with_file_name(name);
    sandbox.write(
        folder.join("plugin.yaml"),
        &format!("name: {name}\nversion: 1.0.0\n{settings}\n"),
    );
    executable(sandbox, folder.join("run").to_str().unwrap(), script);
}

#[test]
fn the_stand_in_never_makes_a_second_plugin_named_diff() {
    let sandbox = Sandbox::new(Helm::V3_14);
    plugin(
        &sandbox,
        "diff",
        "command: $HELM_PLUGIN_DIR/run",
        "echo the real one",
    );
    helm(&sandbox, "drift hook helm-diff")
        .exits(1)
        .says("helm plugin uninstall diff");
    helm(&sandbox, "drift hook helm-diff --undo")
        .succeeds()
        .says("Nothing was changed");
    helm(&sandbox, "diff").says("the real one");
    helm(&sandbox, "plugin uninstall diff").succeeds();
    for _ in 0..2 {
        helm(&sandbox, "drift hook helm-diff").succeeds();
    }
    assert_eq!(
        helm(&sandbox, "diff version").succeeds().stdout,
        "3.15.13\n"
    );
    helm(&sandbox, "drift hook helm-diff --undo").succeeds();
    helm(&sandbox, "diff version")
        .exits(1)
        .says("unknown command");
    helm(&sandbox, "drift version").succeeds();
}

#[test]
fn a_three_way_diff_shows_a_manual_edit_and_settles() {
    for version in [Helm::V3_19, Helm::V4_2] {
        let sandbox = standing_in(version);
        sandbox.write("a.yaml", "colour: blue");
        sandbox.write("b.yaml", "size: large");
        let release = "--values=a.yaml --values=b.yaml shop chart";
        let diff = |mode: &str| {
            let line = format!(
                "-n {} diff {mode} upgrade --install --detailed-exitcode {release}",
                sandbox.namespace
            );
            helm(&sandbox, &line).never_says("hunter")
        };
        helm(&sandbox, &format!("install {release}")).succeeds();
        let settings = sandbox.id("v1", "ConfigMap", "shop");
        sandbox.api.patch(
            "kubectl-edit",
            &settings,
            json!({"data": {"survives": "yes"}}),
        );
        let mark = sandbox.mark();
        assert_eq!(diff("--three-way-merge").succeeds().text(), "");

        sandbox.api.patch(
            "kubectl-edit",
            &settings,
            json!({"data": {"colour": "green"}}),
        );
        let edited = diff("--three-way-merge")
            .exits(2)
            .says("-   colour: green\n+   colour: blue\n");
        let manifests = diff("--no-color").succeeds();
        let news = if version == Helm::V4_2 {
            "conflict"
        } else {
            "Reverts"
        };
        assert!(
            manifests.stdout.starts_with("\nhelm-drift: "),
            "{manifests}"
        );
        assert!(
            edited.stdout.contains(news) && manifests.stdout.contains(news),
            "{edited}"
        );
        assert_eq!(sandbox.writes_since(mark), [""; 0]);
    }
}

#[test]
fn manifests_are_compared_in_helm_diffs_formats() {
    let sandbox = standing_in(Helm::V3_19);
    let diff = |line: &str| helm(&sandbox, &format!("diff {line}"));
    diff("upgrade shop chart")
        .exits(1)
        .says("--allow-unreleased");
    diff("upgrade shop chart --allow-unreleased")
        .succeeds()
        .says("(v1) has been added:")
        .never_says("hunter");
    helm(&sandbox, "install shop chart --set extra=old").succeeds();

    let upgrade = "upgrade shop chart --set colour=blue,key=hunter3,extra=new";
    insta::assert_snapshot!(stdout(&sandbox, diff(&format!("{upgrade} -C 1 --detailed-exitcode")).exits(2)), @r#"
    NS, shop, ConfigMap (v1) has changed:
    ...
      data:
    -   colour: red
    +   colour: blue
        size: small
    NS, shop, Secret (v1) has changed:
    ...
      data:
    -   key: (hidden)
    +   key: "(hidden, changed)"
    NS, old, ServiceAccount (v1) has been removed:
    - # Source: shop/templates/all.yaml
    - {apiVersion: v1, kind: ServiceAccount, metadata: {name: old}}
    NS, new, ServiceAccount (v1) has been added:
    + # Source: shop/templates/all.yaml
    + {apiVersion: v1, kind: ServiceAccount, metadata: {name: new}}
    "#);
    insta::assert_snapshot!(stdout(&sandbox, diff(&format!("--output simple {upgrade} -D 0.9")).succeeds()), @r#"
    NS, shop, ConfigMap (v1) to be changed.
    NS, shop, Secret (v1) to be changed.
    NS, old, ServiceAccount (v1) to be changed.
    Plan: 0 to add, 3 to change, 0 to destroy, 0 to change ownership.
    "#);
    let listed = sandbox.with_variable("HELM_DIFF_OUTPUT", "json");
    let expected = json!([{"api": "v1", "kind": "ServiceAccount", "namespace": sandbox.namespace, "name": "old",
        "change": "REMOVE"}]);
    assert_eq!(
        helm(&listed, "diff shop chart --reset-values")
            .succeeds()
            .json(),
        expected
    );
    let structured = diff(&format!("{upgrade} --output structured -q"))
        .never_says("hunter")
        .json();
    let change = json!({"path": "data", "field": "colour", "change": "replace", "oldValue": "red", "newValue": "blue"});
    assert_eq!(
        (
            &structured[0]["changes"],
            &structured[1]["changesSuppressed"]
        ),
        (&json!([change]), &json!(true))
    );
    diff(&format!(
        "{upgrade} --show-secrets-decoded --suppress-output-line-regex colour"
    ))
    .says("+   key: hunter3")
    .says("ConfigMap (v1) has changed, but diff is empty after suppression.");

    diff(&format!(
        r"{upgrade} --suppress-output-line-regex ^\s+\Qcolour:\E.[\w-.]+$|{{"
    ))
    .says("ConfigMap (v1) has changed, but diff is empty after suppression.");
    diff("upgrade shop chart --dry-run --supress-secrets")
        .exits(1)
        .says("did you mean --suppress-secrets?");
    diff("upgrade shop chart --output dyff")
        .exits(1)
        .says("dyff");
    diff("upgrade shop chart --novel").exits(1).says("--novel");
    helm(
        &sandbox.with_variable("HELM_DIFF_IGNORE_UNKNOWN_FLAGS", "true"),
        "diff upgrade shop chart --novel 1",
    )
    .succeeds();

    helm(&sandbox, "upgrade shop chart --set colour=blue").succeeds();
    helm(&sandbox, "install twin chart").succeeds();
    diff("revision shop 1 2 --detailed-exitcode")
        .exits(2)
        .says("+   colour: blue");
    helm(&sandbox, "drift revision shop 1")
        .succeeds()
        .says("red → blue")
        .says("ServiceAccount/old  delete");
    diff("rollback shop 1").succeeds().says("+   colour: red");
    diff("rollback shop 9").exits(1).says("revision 9");
    diff("release shop twin")
        .succeeds()
        .says("shop/templates/all.yaml has changed:")
        .says("+   name: twin");
}

#[test]
fn local_charts_and_client_dry_runs_need_no_cluster() {
    let sandbox = standing_in(Helm::V4_2).with_variable("KUBECONFIG", "/dev/null");
    let other = sandbox.chart_of(&SHOP.replace("size:", "{{ .Capabilities.KubeVersion.Minor }}x:"));
    let words = [
        "diff",
        "local",
        "chart",
        &other,
        "-f",
        "-",
        "--kube-version",
        "1.29.0",
        "--detailed-exitcode",
    ];
    sandbox
        .command("helm", &words)
        .run_with_input("size: huge")
        .exits(2)
        .says("-   size: huge\n+   29x: huge\n");
    helm(
        &sandbox,
        "diff upgrade shop chart --dry-run --output simple",
    )
    .succeeds()
    .says("Plan: 2 to add");
}

#[test]
fn helmfile_applies_once_and_then_settles() {
    for version in [Helm::V3_19, Helm::V4_2] {
        let sandbox = standing_in(version);
        let release = json!({"name": "shop", "namespace": sandbox.namespace, "chart": "./chart", "values": [{"colour": "blue"}]});
        sandbox.write("helmfile.yaml", &format!("releases: [{release}]\n"));
        let helmfile = |words: &[&str]| {
            let mut command = sandbox.command(tool("helmfile", "1.5.2").join("helmfile"), words);
            command
                .arg("--skip-deps")
                .env("HELMFILE_UPGRADE_NOTICE_DISABLED", "1")
                .run()
                .never_says("hunter")
        };
        helmfile(&["apply", "--context", "3"])
            .succeeds()
            .says("has been added:");
        let mark = sandbox.mark();
        helmfile(&["apply", "--diff-args=--three-way-merge"]).succeeds();
        helmfile(&["diff", "--detailed-exitcode", "--set", "size=large"])
            .exits(2)
            .says("+   size: large");

        sandbox.api.patch(
            "kubectl-edit",
            &sandbox.config_map("shop"),
            json!({"data": {"colour": "green"}}),
        );
        let news = if version == Helm::V4_2 {
            "Blockers  conflict: ConfigMap/shop"
        } else {
            "Reverts   ConfigMap/shop data.colour green → blue"
        };
        let shown = helmfile(&["diff", "--set", "size=large"]).succeeds();
        assert!(
            shown
                .stdout
                .split_once("+   size: large")
                .unwrap()
                .1
                .contains(news),
            "{shown}"
        );
        helmfile(&["diff", "--output", "markdown"])
            .succeeds()
            .says("### shop")
            .says("<!-- helm-drift release=");
        helmfile(&["diff", "--suppress", "ConfigMap"])
            .succeeds()
            .says("ConfigMap/shop")
            .never_says("green");
        helm(&sandbox, "diff upgrade shop chart --output json")
            .succeeds()
            .says("ConfigMap/shop")
            .json();
        let mut doomed = sandbox.command(
            tool("helmfile", "1.5.2").join("helmfile"),
            &["apply", "--skip-deps", "--set", "extra=Not_a_name"],
        );
        doomed
            .env("HELMFILE_UPGRADE_NOTICE_DISABLED", "1")
            .env("HELM_DRIFT_FAIL_ON", "blockers");
        assert_ne!(doomed.run().says("This upgrade would fail").code, Some(0));
        assert_eq!(sandbox.writes_since(mark), [""; 0]);
    }
}

#[test]
fn the_merge_mode_decides_whether_the_server_is_asked() {
    let sandbox = standing_in(Helm::V3_19);
    helm(&sandbox, "install shop chart").succeeds();
    let diff = |sandbox: &Sandbox, mode: &str| {
        helm(
            &sandbox.with_variable("HELM_DIFF_THREE_WAY_MERGE_MODE", mode),
            "diff upgrade shop chart --set size=large --three-way-merge",
        )
    };
    let dry_runs = |mode| {
        let mark = sandbox.mark();
        diff(&sandbox, mode).succeeds().says("+   size: large");
        sandbox
            .requests_since(mark)
            .iter()
            .filter(|it| it["requestURI"].to_string().contains("dryRun"))
            .count()
    };
    assert!(dry_runs("client") == 0 && dry_runs("server") > 0);
    let reader = sandbox.read_only();
    diff(&reader, "auto").succeeds().says("merged locally");
    diff(&reader, "server").exits(1).says("may not write");
    diff(&reader, "other")
        .exits(1)
        .says("auto, server or client");
}

#[test]
fn wrappers_getters_and_post_renderers_work_with_both_front_ends() {
    for version in [Helm::V3_19, Helm::V4_2] {
        let sandbox = standing_in(version);
        // Like helm-secrets, it adds a decrypted copy to any command, and removes that afterwards.
        let wrapper = "echo 'colour: teal' >plain.dec; trap 'rm plain.dec' EXIT; \"$HELM_BIN\" \"$@\" --values plain.dec,vault://x";
        plugin(
            &sandbox,
            "secrets",
            "command: $HELM_PLUGIN_DIR/run",
            wrapper,
        );
        plugin(
            &sandbox,
            "vault",
            "downloaders: [{command: run, protocols: [vault]}]",
            "echo 'size: vast'",
        );
        // It starts a Helm of its own before it reads the manifests, as chart post-processors do.
        let script = "helm repo list >/dev/null 2>&1; sed \"s/size:/$1:/\"";
        let renderer = if version == Helm::V4_2 {
            let settings = "apiVersion: v1\ntype: postrenderer/v1\nruntime: subprocess\n\
                runtimeConfig: {platformCommand: [{command: $HELM_PLUGIN_DIR/run}]}";
            plugin(&sandbox, "rename", settings, script);
            "rename".to_owned()
        } else {
            executable(&sandbox, "rename", script)
        };
        helm(&sandbox, "install shop chart").succeeds();
        for front_end in ["diff upgrade", "drift diff"] {
            let flags = format!(
                "--post-renderer {renderer} --post-renderer-args girth --detailed-exitcode"
            );
            helm(&sandbox, &format!("secrets {front_end} shop chart {flags}"))
                .exits(2)
                .says("teal")
                .says("vast")
                .says("girth");
        }
    }
}

#[test]
fn the_other_drift_plugins_commands_are_aliases() {
    let sandbox = standing_in(Helm::V3_19);
    helm(&sandbox, "install shop chart").succeeds();
    helm(&sandbox, "drift run shop --from-release").succeeds();
    sandbox.api.patch(
        "kubectl-edit",
        &sandbox.id("v1", "ConfigMap", "shop"),
        json!({"data": {"colour": "green"}}),
    );
    helm(
        &sandbox,
        "drift run shop --from-release --skip-cleaning --detailed-exitcode",
    )
    .exits(2)
    .says("green");
    helm(&sandbox, &format!("drift all -n {}", sandbox.namespace)).says("green");
    helm(&sandbox, "drift run shop --from-release --custom-diff meld")
        .exits(1)
        .says("--custom-diff");
}
