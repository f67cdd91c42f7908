//! Whatever Helm accepts in a kubeconfig, or from a credential plugin, is accepted.

use std::fs;

use serde_json::json;

use super::certificates::data;
use super::{MANIFEST, edited, reaches_as};
use crate::guard::kit::on_both;
use crate::support::Sandbox;

on_both!(
    every_spelling_that_helm_reads_is_read,
    a_mistake_is_named_and_not_quoted
);

const VERSION: &str = "client.authentication.k8s.io/v1beta1";

const KUBECONFIG: &str = "current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: lab, namespace: NAMESPACE}}]
clusters:
- name: lab
  cluster:
    server: SERVER
    certificate-authority-data: AUTHORITY
users:
- name: lab
  user:
    token: TOKEN
";

fn with_kubeconfig(sandbox: &Sandbox, content: impl AsRef<[u8]>) -> Sandbox {
    fs::write(sandbox.folder().join("config"), content).unwrap();
    sandbox.with_variable("KUBECONFIG", "config")
}

fn filled(sandbox: &Sandbox, template: &str) -> String {
    let authority = data(&fs::read_to_string(sandbox.lab.certificate_authority()).unwrap());
    let lines: Vec<_> = authority
        .as_bytes()
        .chunks(76)
        .map(String::from_utf8_lossy)
        .collect();
    let text = template
        .replace("NAMESPACE", &sandbox.namespace)
        .replace("SERVER", &sandbox.lab.server());
    let text = text
        .replace("TOKEN", &sandbox.token)
        .replace("AUTHORITY", &authority);
    text.replace("AS_BLOCK", &format!("|\n      {}", lines.join("\n      ")))
        .replace("WITH_CRLF", &json!(lines.join("\r\n")).to_string())
}

fn every_spelling_that_helm_reads_is_read(sandbox: &Sandbox) {
    let chart = sandbox.chart_of(MANIFEST);
    sandbox.install(&["shop", &chart]);
    let check = |content: &[u8]| {
        let user = with_kubeconfig(sandbox, content);
        user.helm(&["history", "shop"]).succeeds();
        // The plan's render reads the copy.
        reaches_as(sandbox, &user, &[&chart]);
        user.release_fix(&["shop", "--dry-run"]).succeeds();
    };

    let credential = format!(
        "apiVersion: {VERSION}\nkind: ExecCredential\nstatus:\n  token: old\n  token: TOKEN\n"
    );
    sandbox.write("as-yaml", &filled(sandbox, &credential));
    let nulls = json!({"apiVersion": VERSION, "kind": "ExecCredential", "spec": null, "status":
        {"token": sandbox.token, "clientKeyData": null, "clientCertificateData": "", "expirationTimestamp": null}});
    sandbox.write("with-nulls", &nulls.to_string());
    let plugin = |rest: &str| format!("exec: {{apiVersion: {VERSION}, command: sh, {rest}}}");
    for (old, new) in [
        ("AUTHORITY", "AS_BLOCK"),
        ("AUTHORITY", "WITH_CRLF"),
        ("token: TOKEN", "token: old\n    token: TOKEN"),
        (
            "current-context: lab",
            "current-context: gone\nusers: []\ncurrent-context: lab",
        ),
        (
            "current-context: lab",
            "current-context: lab\npreferences:\nextensions: [{}, null]\nkind: ''\n1: 2",
        ),
        (
            "server: SERVER",
            "server: SERVER\n    extensions: [{name: a}, {name: b, extension: }, {}]",
        ),
        (
            "server: SERVER",
            "<<: {server: SERVER}\n    insecure-skip-tls-verify: no\n    disable-compression: on",
        ),
        (
            "server: SERVER",
            "server: SERVER\n    certificate-authority: ''\n    proxy-url:\n    tls-server-name: ''",
        ),
        (
            "token: TOKEN",
            "token: TOKEN\n    as-groups:\n    as-user-extra: {}\n    exec:\n    client-key-data: ''",
        ),
        (
            "token: TOKEN",
            "token: TOKEN\n- name: other\n- user: {auth-provider: {name: oidc, config: }}",
        ),
        ("token: TOKEN", "token: TOKEN\n---\n[not read"),
        ("}}]", "}}, {name: bare, context: {}}, null]"),
        (
            "token: TOKEN",
            &plugin(
                "args: [-c, cat with-nulls], interactiveMode: '', provideClusterInfo: null, env: null",
            ),
        ),
        (
            "token: TOKEN",
            &plugin(
                "args: [-c, 'cat as-yaml${A-x}${B-x}$0', null], env: [{name: A, value: }, {name: B}]",
            ),
        ),
    ] {
        println!("{new}");
        check(filled(sandbox, &KUBECONFIG.replace(old, new)).as_bytes());
    }
    let windows = format!(
        "\u{feff}{}",
        filled(sandbox, KUBECONFIG).replace('\n', "\r\n")
    );
    check(windows.as_bytes());
    check(
        &windows
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );

    // A plugin is told of its own extension, through the copy too.
    let told = edited(sandbox, |cluster, user| {
        cluster["extensions"] =
            json!([{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "no"}}]);
        let script = r#"echo "$KUBERNETES_EXEC_INFO" | grep -q '"config":{"audience":"no"}' && cat with-nulls"#;
        *user = json!({"exec": {"apiVersion": VERSION, "command": "sh", "args": ["-c", script], "provideClusterInfo": true}});
    });
    reaches_as(sandbox, &told, &[&chart]);
}

fn a_mistake_is_named_and_not_quoted(sandbox: &Sandbox) {
    for (old, new, message) in [
        (
            "token: TOKEN",
            "token: [hunter2]",
            "user \"lab\": token must be a string",
        ),
        (
            "token: TOKEN",
            "client-key-data: hunter2!",
            "client-key-data must be base64",
        ),
        (
            "token: TOKEN",
            "token: 'hunter2",
            "cannot read the kubeconfig config: line",
        ),
        (
            "token: TOKEN",
            "token: hunter2\n- name: lab",
            "the user \"lab\" twice",
        ),
        (
            "server: SERVER",
            "server: SERVER\n    insecure-skip-tls-verify: hunter2",
            "must be true or false",
        ),
    ] {
        let user = with_kubeconfig(sandbox, filled(sandbox, &KUBECONFIG.replace(old, new)));
        user.helm(&["list"]).exits(1);
        user.drift(&["uninstall", "shop", "--yes"])
            .exits(1)
            .says(message)
            .says("Hint:")
            .never_says("hunter2");
    }
}
