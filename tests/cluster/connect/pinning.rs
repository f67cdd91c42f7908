//! Helm and kubectl get the connection that was planned, whatever happens to the kubeconfig during
//! the question.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use serde_json::{Value, json};

use super::{MANIFEST, edited};
use crate::guard::kit::{Gadgets, on_both};
use crate::support::{Helm, Kubernetes, Lab, Output, Sandbox, Terminal};

on_both!(
    the_real_run_keeps_its_user_and_namespace,
    flags_that_name_files_are_pinned_too,
    a_switched_link_changes_no_relative_path,
    a_post_renderer_can_name_another_context,
    a_run_without_a_plan_keeps_its_connection,
    the_copy_is_private_and_goes_with_a_signal,
);

const QUESTION: &str = "[y/N]";

/// Writes a kubeconfig with the contexts `staging`, which is current, and `prod`. Its paths are
/// relative.
fn write_both(name: &str, staging: &Sandbox, prod: &Sandbox) -> String {
    let mut config =
        json!({"current-context": "staging", "clusters": [], "users": [], "contexts": []});
    for (context, side) in [("staging", staging), ("prod", prod)] {
        let (authority, token) = (format!("{context}.crt"), format!("{context}.token"));
        let beside = |file: &str| Path::new(name).with_file_name(file);
        staging.write(
            beside(&authority),
            &fs::read_to_string(side.lab.certificate_authority()).unwrap(),
        );
        staging.write(beside(&token), &side.token);
        for (what, settings) in [
            (
                "cluster",
                json!({"server": side.lab.server(), "certificate-authority": authority}),
            ),
            ("user", json!({"tokenFile": token})),
            (
                "context",
                json!({"cluster": context, "user": context, "namespace": side.namespace}),
            ),
        ] {
            config[format!("{what}s")]
                .as_array_mut()
                .unwrap()
                .push(json!({"name": context, what: settings}));
        }
    }
    staging.write(name, &config.to_string())
}

pub fn with_shims(sandbox: &Sandbox) -> Sandbox {
    sandbox.drift(&["hook", "install", "shims"]).succeeds();
    sandbox.with_variable(
        "PATH",
        format!(
            "{}/shims:{}",
            sandbox.folder().display(),
            sandbox.search_path().display()
        ),
    )
}

/// The release, with a live edit. The shim asks before it undoes one.
fn install(sandbox: &Sandbox) {
    let chart = sandbox.folder().join("chart");
    if !chart.exists() {
        fs::rename(sandbox.chart_of(MANIFEST), chart).unwrap();
    }
    if !is_installed(sandbox) {
        let method: &[&str] = if sandbox.helm == Helm::V4_2 {
            &["--server-side=false"]
        } else {
            &[]
        };
        sandbox.install(&[&["shop", "./chart"], method].concat());
    }
    sandbox.api.patch(
        "kubectl-edit",
        &sandbox.config_map("settings"),
        json!({"data": {"a": "edited"}}),
    );
}

fn is_installed(sandbox: &Sandbox) -> bool {
    sandbox.api.find(&sandbox.config_map("settings")).is_some()
}

fn is_untouched(sandbox: &Sandbox) -> bool {
    sandbox
        .api
        .find(&sandbox.config_map("settings"))
        .is_some_and(|settings| settings["data"]["a"] == "edited")
}

fn shell(sandbox: &Sandbox, script: &str) -> Terminal {
    Terminal::start(sandbox.command("sh", &["-ec", script]))
}

/// Runs `command` up to its question, then `meanwhile`, and then agrees.
#[track_caller]
fn agree_after(sandbox: &Sandbox, command: &str, meanwhile: &str) -> Output {
    let mut terminal = shell(sandbox, command);
    terminal.expect(QUESTION);
    shell(sandbox, meanwhile).finish().succeeds();
    let output = terminal.send("y\r").finish();
    assert_eq!(fs::read_dir(sandbox.temporary()).unwrap().count(), 0);
    output
}

/// `command` changes staging alone, as staging's user, in spite of `meanwhile`.
#[track_caller]
fn changes_staging(
    staging: &Sandbox,
    prod: &Sandbox,
    user: &Sandbox,
    command: &str,
    meanwhile: &str,
) {
    install(staging);
    let (mark, prod_mark) = (staging.mark(), prod.mark());
    agree_after(user, command, meanwhile).succeeds();
    assert!(!is_untouched(staging) && is_untouched(prod), "{meanwhile}");
    assert!(!staging.writes_since(mark).is_empty(), "{meanwhile}");
    assert_eq!(
        prod.requests_since(prod_mark),
        [Value::Null; 0],
        "{meanwhile}"
    );
}

/// Another namespace and user, with the same release.
fn neighbour(staging: &Sandbox) -> Sandbox {
    let prod = Sandbox::new(staging.helm);
    install(&prod);
    prod
}

#[test]
fn the_real_run_keeps_its_cluster() {
    let lab = Lab::private(Kubernetes::V1_34);
    for helm in [Helm::V3_19, Helm::V4_2] {
        let (staging, prod) = (Sandbox::new(helm), Sandbox::on(&lab, helm));
        install(&prod);
        let user = with_shims(&staging).with_variable("KUBECONFIG", "kube/config");
        let moved = format!(
            "kubectl config set-cluster staging --server {}",
            lab.server()
        );
        for (command, meanwhile) in [
            (
                "helm drift uninstall shop",
                "kubectl config use-context prod",
            ),
            (
                "helm upgrade shop ./chart",
                "kubectl config set-context staging --cluster prod --user prod",
            ),
            ("helm drift upgrade shop ./chart", &moved),
            (
                "helm drift rollback shop 1",
                "kubectl config use-context prod",
            ),
            ("helm drift revert shop", "kubectl config use-context prod"),
            (
                "helm upgrade shop ./chart",
                "cp kube/prod.crt kube/staging.crt",
            ),
        ] {
            write_both("kube/config", &staging, &prod);
            changes_staging(&staging, &prod, &user, command, meanwhile);
        }

        write_both("kube/config", &staging, &prod);
        let gadgets = Gadgets::new(&staging, "pinned");
        staging.write("crd.yaml", &gadgets.text(&["a"]));
        agree_after(
            &user,
            "helm drift crds crd.yaml",
            "kubectl config use-context prod",
        )
        .succeeds();
        let crd = staging.id(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            &format!("gadgets.{}", gadgets.group),
        );
        assert!(staging.api.find(&crd).is_some() && prod.api.find(&crd).is_none());
    }
}

fn the_real_run_keeps_its_user_and_namespace(staging: &Sandbox) {
    let prod = neighbour(staging);
    let user = with_shims(staging).with_variable("KUBECONFIG", "first:kube/config");
    for meanwhile in [
        &format!(
            "kubectl config set-context --current --namespace {}",
            prod.namespace
        ),
        r#"sed 's/"tokenFile"/"as": "nobody", &/' kube/config >new; mv new kube/config"#,
        "cp kube/prod.token kube/staging.token; sleep 1.5",
        "rm -r kube",
        "echo 'current-context: prod' >first",
    ] {
        write_both("kube/config", staging, &prod);
        changes_staging(
            staging,
            &prod,
            &user,
            "helm upgrade shop ./chart",
            meanwhile,
        );
    }
}

fn flags_that_name_files_are_pinned_too(staging: &Sandbox) {
    let prod = neighbour(staging);
    let user = with_shims(staging).with_variable("KUBECONFIG", &prod.kubeconfig);
    for helm in ["helm", "helm drift"] {
        write_both("kube/config", staging, &prod);
        let command = format!(
            "{helm} upgrade --kubeconfig kube/config --kube-ca-file=kube/prod.crt -- shop ./chart"
        );
        let meanwhile =
            "kubectl --kubeconfig kube/config config use-context prod; rm kube/prod.crt";
        changes_staging(staging, &prod, &user, &command, meanwhile);
    }
}

fn a_switched_link_changes_no_relative_path(staging: &Sandbox) {
    let prod = neighbour(staging);
    let version = "client.authentication.k8s.io/v1beta1";
    for (folder, side) in [("staging", staging), ("prod", &prod)] {
        let plugin = json!({"exec": {"apiVersion": version, "command": "./login", "newField": 1}});
        let config = fs::read_to_string(edited(side, |_, user| *user = plugin).kubeconfig).unwrap();
        staging.write(format!("{folder}/config"), &config);
        let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": side.token}});
        let login = staging.write(
            format!("{folder}/login"),
            &format!("#!/bin/sh\necho '{credential}'\n"),
        );
        fs::set_permissions(login, fs::Permissions::from_mode(0o755)).unwrap();
    }
    symlink("staging", staging.folder().join("current")).unwrap();
    let user = staging.with_variable("KUBECONFIG", "current/config");
    changes_staging(
        staging,
        &prod,
        &user,
        "helm drift uninstall shop",
        "ln -sfn prod current",
    );
}

fn a_post_renderer_can_name_another_context(staging: &Sandbox) {
    let prod = neighbour(staging);
    let user = staging.with_variable("KUBECONFIG", write_both("kube/config", staging, &prod));
    let script = "#!/bin/sh\nsed \"s/OTHER/$(kubectl --context prod get cm settings -o jsonpath={.metadata.namespace})/\"\n";
    let mut renderer = staging.write("renderer/run", script);
    fs::set_permissions(&renderer, fs::Permissions::from_mode(0o755)).unwrap();
    if staging.helm == Helm::V4_2 {
        let manifest = json!({"apiVersion": "v1", "type": "postrenderer/v1", "name": "renderer", "version": "1.0.0",
            "runtime": "subprocess", "runtimeConfig": {"platformCommand": [{"command": renderer}]}});
        staging.write(
            staging.plugin().with_file_name("renderer/plugin.yaml"),
            &manifest.to_string(),
        );
        renderer = "renderer".to_owned();
    }
    let own = r#"{{ (lookup "v1" "ConfigMap" .Release.Namespace "settings").metadata.namespace }}"#;
    let chart = staging.chart_of(&MANIFEST.replace("{{ .Values.a }}", &format!("{own} OTHER")));
    install(staging);
    let command = format!("helm drift upgrade shop {chart} --post-renderer {renderer}");
    agree_after(&user, &command, "kubectl config use-context prod")
        .succeeds()
        .never_says("changed while");
    let written = staging.api.get(&staging.config_map("settings"));
    assert_eq!(
        written["data"]["a"],
        format!("{} {}", staging.namespace, prod.namespace)
    );
}

fn a_run_without_a_plan_keeps_its_connection(staging: &Sandbox) {
    let prod = neighbour(staging);
    let user =
        with_shims(staging).with_variable("KUBECONFIG", write_both("kube/config", staging, &prod));
    install(staging);
    staging.write(".helm-drift.yaml", "no such setting: 1");
    let output = agree_after(
        &user,
        "helm uninstall shop",
        "kubectl config use-context prod",
    );
    output.succeeds().says("Run it without a plan?");
    assert!(!is_installed(staging) && is_installed(&prod));
}

fn the_copy_is_private_and_goes_with_a_signal(sandbox: &Sandbox) {
    install(sandbox);
    let mut terminal = sandbox.at_terminal(&["uninstall", "shop"]);
    terminal.expect(QUESTION);
    let inside = |folder: &Path| {
        fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect::<Vec<_>>()
    };
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    let [folder] = &inside(&sandbox.temporary())[..] else {
        panic!("there is not exactly one temporary folder")
    };
    assert_eq!(mode(folder), 0o700);
    assert_eq!(
        inside(folder)
            .iter()
            .map(|file| mode(file))
            .collect::<Vec<_>>(),
        [0o600; 2]
    );
    terminal.interrupt().finish();
    assert!(inside(&sandbox.temporary()).is_empty() && is_installed(sandbox));

    let chart = sandbox.chart_of(MANIFEST);
    sandbox
        .with_variable("TMPDIR", "/absent")
        .drift(&["diff", "shop", &chart])
        .succeeds();
}

#[test]
fn kubectl_keeps_its_connection() {
    let staging = Sandbox::new(Helm::V3_19);
    let prod = neighbour(&staging);
    install(&staging);
    staging.write("map.yaml", &MANIFEST.replace("{{ .Values.a }}", "new"));
    let user = with_shims(&staging).with_variable("KUBECONFIG", "kube/config");
    for flags in [
        "",
        "--kubeconfig kube/config --certificate-authority kube/prod.crt",
    ] {
        write_both("kube/config", &staging, &prod);
        let uids = || [&staging, &prod].map(|side| side.uid(&side.config_map("settings")));
        let before = uids();
        let mut terminal = shell(
            &user,
            &format!("kubectl replace --force -f map.yaml {flags}"),
        );
        terminal.expect("to go ahead");
        shell(&user, "kubectl config use-context prod; rm kube/prod.crt")
            .finish()
            .succeeds();
        terminal
            .send("kubectl replace --force\r")
            .finish()
            .succeeds()
            .never_says("changed while");
        assert!(uids()[0] != before[0] && uids()[1] == before[1]);
    }
}
