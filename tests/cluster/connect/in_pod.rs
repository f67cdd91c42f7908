//! A pod's service account. The pod is a mount namespace with the lab's credentials where the
//! kubelet would put them.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;

use serde_json::{Value, json};

use super::MANIFEST;
use super::certificates::Draft;
use super::pinning::with_shims;
use crate::guard::kit::on_both;
use crate::support::{Rights, Run, Sandbox, Terminal};

on_both!(the_service_account_is_used_as_helm_uses_it);

const ENTER: &str = r#"mount -t tmpfs none /var/run && mkdir -p /var/run/secrets/kubernetes.io &&
    cp -r account /var/run/secrets/kubernetes.io/serviceaccount && exec "$@""#;

fn in_pod(sandbox: &Sandbox, words: &[&str]) -> Command {
    let mut command = sandbox.command(
        "unshare",
        &[
            &["--map-root-user", "--mount", "sh", "-c", ENTER, "sh"],
            words,
        ]
        .concat(),
    );
    let port = sandbox.lab.server().rsplit(':').next().unwrap().to_owned();
    command
        .env_remove("KUBECONFIG")
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .env("KUBERNETES_SERVICE_PORT", port);
    command
}

fn the_service_account_is_used_as_helm_uses_it(sandbox: &Sandbox) {
    let authority = fs::read_to_string(sandbox.lab.certificate_authority()).unwrap();
    for (name, content) in [
        ("token", &sandbox.token),
        ("namespace", &sandbox.namespace),
        ("ca.crt", &authority),
    ] {
        sandbox.write(format!("account/{name}"), content);
    }
    if !in_pod(sandbox, &["true"])
        .output()
        .is_ok_and(|output| output.status.success())
    {
        return eprintln!("skipped: this system does not let a user make a mount namespace");
    }
    // Helm's default server is otherwise localhost:8080. This one refuses every request.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let default_server = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ = client.read(&mut [0; 4096]);
            let _ = client.write_all(b"HTTP/1.1 418 Default\r\nContent-Length: 0\r\n\r\n");
        }
    });
    let sandbox = &sandbox.with_variable("KUBERNETES_MASTER", format!("http://{default_server}"));
    let chart = sandbox.chart_of(MANIFEST);
    let helm =
        |words: &[&str], flags: &[&str]| in_pod(sandbox, &[&["helm"], words, flags].concat()).run();
    let both = |flags: &[&str], code| {
        helm(&["history", "shop"], flags).exits(code);
        helm(&["drift", "diff", "shop", &chart], flags).exits(code)
    };
    helm(&["drift", "install", "shop", &chart, "--yes"], &[]).succeeds();

    both(&["--kube-tls-server-name", "ignored.test"], 0);
    both(&["--kube-token", "wrong"], 1).says("did not accept your credentials");
    both(&["--kube-as-user", &sandbox.user], 1).says("cannot impersonate");
    let stranger = sandbox.write(
        "account/ca.crt",
        &Draft::authority("stranger").signed_by(None).pem(),
    );
    both(&["--kube-insecure-skip-tls-verify=true"], 1).says("is not trusted");
    both(
        &[
            "--kube-ca-file",
            sandbox.lab.certificate_authority().to_str().unwrap(),
        ],
        0,
    );
    fs::write(stranger, authority).unwrap();

    // A context that only sets the namespace.
    let kubeconfig = sandbox.home().join(".kube/config");
    let context = json!({"current-context": "a", "contexts": [{"name": "a", "context": {"namespace": sandbox.namespace}}]});
    sandbox.write(&kubeconfig, &context.to_string());
    both(&[], 0);
    fs::remove_file(&kubeconfig).unwrap();

    // A kubeconfig that appears during the question is not read.
    let other = sandbox.as_user(Rights::Everything);
    let mut terminal = Terminal::start(in_pod(
        &with_shims(sandbox),
        &["helm", "drift", "uninstall", "shop"],
    ));
    terminal.expect("[y/N]");
    fs::copy(&other.kubeconfig, kubeconfig).unwrap();
    let mark = other.mark();
    terminal.send("y\r").finish().succeeds();
    assert_eq!(other.requests_since(mark), [Value::Null; 0]);
    assert_eq!(sandbox.api.find(&sandbox.config_map("settings")), None);
}
