//! The plugin reaches the same cluster, as the same user, as the Helm that called it.

mod certificates;
mod in_pod;
mod kubeconfigs;
mod oidc;
mod pinning;
mod tls;

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::{fs, io, thread};

use serde_json::{Value, json};

use crate::support::{Helm, Kubernetes, Lab, Output, Rights, Run, Sandbox, wait_until};

const MANIFEST: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: '{{ .Values.a }}'}}";

fn with_release(helm: Helm) -> Sandbox {
    let sandbox = Sandbox::new(helm);
    sandbox.install(&["shop", &sandbox.chart_of(MANIFEST)]);
    sandbox
}

/// The sandbox with a kubeconfig whose cluster and user have been edited.
fn edited(sandbox: &Sandbox, edit: impl FnOnce(&mut Value, &mut Value)) -> Sandbox {
    let mut config: Value =
        serde_json::from_slice(&fs::read(&sandbox.kubeconfig).unwrap()).unwrap();
    let mut user = config["users"][0]["user"].take();
    edit(&mut config["clusters"][0]["cluster"], &mut user);
    config["users"][0]["user"] = user;
    let mut edited = sandbox.clone();
    edited.kubeconfig = sandbox
        .write(
            format!("kube/config-{}", fastrand::u32(..)),
            &config.to_string(),
        )
        .into();
    edited
}

fn diff(sandbox: &Sandbox, flags: &[&str]) -> Output {
    sandbox.drift(&[&["diff", "shop", "-o", "json"], flags].concat())
}

/// Asserts that the release was found, and that the server saw `user` ask. Returns the audit
/// events.
#[track_caller]
fn reaches_as(user: &Sandbox, sandbox: &Sandbox, flags: &[&str]) -> Vec<Value> {
    let mark = user.mark();
    assert_eq!(
        diff(sandbox, flags)
            .succeeds()
            .report()
            .action("ConfigMap/settings"),
        "none"
    );
    let requests = user.requests_since(mark);
    assert!(!requests.is_empty(), "{} sent no request", user.user);
    requests
}

#[test]
fn contexts_come_from_a_list_of_files_in_which_the_first_wins() {
    let sandbox = with_release(Helm::V3_19);
    let other = sandbox.read_only();
    let first = json!({"current-context": "", "users": [{"name": "other", "user": {"token": other.token}}],
        "contexts": [{"name": "review", "context": {"cluster": "lab", "user": "other", "namespace": "default"}}]});
    let last = json!({"current-context": "review", "users": [{"name": "lab", "user": {"token": "overruled"}}]});
    let (first, last) = (
        sandbox.write("first", &first.to_string()),
        sandbox.write("last", &last.to_string()),
    );
    let list = sandbox.with_variable(
        "KUBECONFIG",
        format!("missing::{first}:{}:{last}", sandbox.kubeconfig.display()),
    );

    let requests = reaches_as(&sandbox, &list, &[]);
    assert!(requests.iter().all(|request| {
        request["userAgent"]
            .as_str()
            .unwrap()
            .starts_with("helm-drift/")
    }));
    reaches_as(
        &other,
        &list,
        &["--kube-context", "review", "-n", &sandbox.namespace],
    );
    reaches_as(
        &other,
        &list,
        &["--kubeconfig", other.kubeconfig.to_str().unwrap()],
    );
    diff(&list, &["--kube-context", "review"])
        .exits(1)
        .says("default");
    diff(&list, &["--kube-context", "reveiw"])
        .exits(1)
        .says("no context \"reveiw\"")
        .says("nearest is \"review\"");
}

#[test]
fn helm_s_connection_flags_need_no_kubeconfig() {
    let sandbox = with_release(Helm::V3_14);
    let (server, authority) = (sandbox.lab.server(), sandbox.lab.certificate_authority());
    for helm in [Helm::V3_14, Helm::V4_2] {
        let bare = sandbox.with_helm(helm).with_variable("KUBECONFIG", "");
        let flags = [
            "--kube-apiserver",
            &server,
            "--kube-token",
            &sandbox.token,
            "-n",
            &sandbox.namespace,
        ];
        let trusting = [&flags[..], &["--kube-ca-file", authority.to_str().unwrap()]].concat();
        reaches_as(&sandbox, &bare, &trusting);
        reaches_as(
            &sandbox,
            &bare,
            &[&flags[..], &["--kube-insecure-skip-tls-verify=true"]].concat(),
        );
        let misnamed = [&trusting[..], &["--kube-tls-server-name", "other.test"]].concat();
        diff(&bare, &misnamed)
            .exits(1)
            .says("certificate")
            .says("other.test")
            .never_says(&sandbox.token);
        diff(&bare, &[]).exits(1).says("no cluster is configured");
    }
}

#[test]
fn impersonation_limits_what_is_read() {
    let sandbox = with_release(Helm::V4_2);
    let nobody = sandbox.as_user(Rights::InNamespace(json!([])));
    diff(&sandbox, &["--kube-as-user", &nobody.user])
        .exits(1)
        .says("forbidden")
        .says(&nobody.user);
    diff(
        &edited(&sandbox, |_, user| user["as"] = json!(nobody.user)),
        &[],
    )
    .exits(1)
    .says(&nobody.user);
    reaches_as(
        &sandbox,
        &sandbox,
        &[
            "--kube-as-user",
            &nobody.user,
            "--kube-as-group",
            "system:masters",
        ],
    );
}

#[test]
fn a_token_file_may_end_in_a_line_break() {
    let sandbox = with_release(Helm::V3_19);
    let other = sandbox.read_only();
    sandbox.write("kube/token", &format!("{}\n", other.token));
    let from_file = edited(&sandbox, |_, user| *user = json!({"tokenFile": "token"}));
    reaches_as(&other, &from_file, &[]);
    reaches_as(&sandbox, &from_file, &["--kube-token", &sandbox.token]);

    sandbox.write("kube/token", "hunter2\nhunter3\n");
    diff(&from_file, &[])
        .exits(1)
        .says("line break")
        .never_says("hunter");
}

/// Prints the first line of `tokens` and drops it, unless it is the last. Notes each run, and what
/// it could read.
const PLUGIN: &str = r#"
echo "$KUBERNETES_EXEC_INFO $(cat)" >>runs
printf '{"apiVersion": "%s", "kind": "ExecCredential", "status": {"token": "%s"}}' "$VERSION" "$(head -n 1 tokens)"
[ "$(wc -l <tokens)" -eq 1 ] || { tail -n +2 tokens >rest && mv rest tokens; }
"#;

#[test]
fn a_credential_plugin_runs_once_and_again_when_its_token_is_refused() {
    let sandbox = with_release(Helm::V3_19);
    let version = "client.authentication.k8s.io/v1";
    let plugin = json!({"apiVersion": version, "command": "sh", "args": ["-c", PLUGIN], "provideClusterInfo": true,
        "env": [{"name": "VERSION", "value": version}], "interactiveMode": "IfAvailable"});
    let with_plugin = edited(&sandbox, |_, user| *user = json!({"exec": plugin}));
    let run = |tokens: &[&str]| {
        sandbox.write("tokens", &(tokens.join("\n") + "\n"));
        let runs = sandbox.write("runs", "");
        let output = with_plugin
            .command("helm", &["drift", "diff", "shop"])
            .run_with_input("piped values");
        (
            output,
            fs::read_to_string(runs)
                .unwrap()
                .lines()
                .map(str::to_owned)
                .collect::<Vec<_>>(),
        )
    };

    let (output, runs) = run(&[&sandbox.token]);
    output.succeeds();
    assert_eq!(runs.len(), 1);
    let told: Value = serde_json::from_str(&runs[0]).expect("the plugin read nothing from stdin");
    assert_eq!(told["spec"]["interactive"], false);
    assert_eq!(told["spec"]["cluster"]["server"], sandbox.lab.server());

    let (output, runs) = run(&["expired", &sandbox.token]);
    output.succeeds();
    assert_eq!(runs.len(), 2);

    let (output, runs) = run(&["revoked"]);
    output
        .exits(1)
        .says("did not accept your credentials")
        .never_says("revoked");
    assert_eq!(runs.len(), 2);

    let absent = json!({"apiVersion": version, "command": "./absent", "installHint": "Ask the platform team."});
    diff(
        &edited(&sandbox, |_, user| *user = json!({"exec": absent})),
        &[],
    )
    .exits(1)
    .says("Ask the platform team.");
}

/// A proxy that leads to the lab whatever it is asked for. Returns its address, and what `greet`
/// made of each client.
fn start_proxy(
    lab: &Lab,
    greet: fn(&TcpStream) -> io::Result<String>,
) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, greetings) = (
        listener.local_addr().unwrap().to_string(),
        Arc::new(Mutex::new(Vec::new())),
    );
    let (server, noted) = (lab.server().replace("https://", ""), greetings.clone());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(greeting) = greet(&client) else {
                continue;
            };
            noted.lock().unwrap().push(greeting);
            let upstream = TcpStream::connect(&server).unwrap();
            let back = (upstream.try_clone().unwrap(), client.try_clone().unwrap());
            for (mut from, mut to) in [(client, upstream), back] {
                thread::spawn(move || {
                    (
                        io::copy(&mut from, &mut to).is_ok(),
                        to.shutdown(Shutdown::Both).is_ok(),
                    )
                });
            }
        }
    });
    (address, greetings)
}

/// Returns the head of the CONNECT request.
fn greet_over_http(mut client: &TcpStream) -> io::Result<String> {
    let head: Vec<_> = BufReader::new(client)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    Ok(head.join("\n"))
}

/// Insists on a login, and returns it. The client sends each message in one piece, and then waits.
fn greet_over_socks(mut client: &TcpStream) -> io::Result<String> {
    let mut exchange = |answer: &[u8]| {
        let message = BufReader::new(client)
            .fill_buf()?
            .escape_ascii()
            .to_string();
        client.write_all(answer).map(|()| message)
    };
    exchange(&[5, 2])?;
    let login = exchange(&[1, 0])?;
    exchange(&[5, 0, 0, 1, 127, 0, 0, 1, 0, 0])?;
    Ok(login)
}

#[test]
fn reads_share_a_connection_unless_http2_is_disabled() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let manifest: String = (0..6)
        .map(|it| format!("---\n{}\n", MANIFEST.replace("settings", &format!("c{it}"))))
        .collect();
    sandbox.install(&["shop", &sandbox.chart_of(&manifest)]);
    let connections = |sandbox: &Sandbox| {
        let (proxy, greetings) = start_proxy(&sandbox.lab, greet_over_http);
        diff(
            &edited(sandbox, |cluster, _| {
                cluster["proxy-url"] = json!(format!("http://{proxy}"))
            }),
            &[],
        )
        .succeeds();
        greetings.lock().unwrap().len()
    };
    assert_eq!(connections(&sandbox), 1);
    assert!(connections(&sandbox.with_variable("DISABLE_HTTP2", "1")) > 1);
}

#[test]
fn proxies_are_chosen_as_go_chooses_them() {
    let sandbox = with_release(Helm::V3_19);
    let greeting = |through: &Sandbox, greetings: &Mutex<Vec<String>>, part: &str| {
        reaches_as(&sandbox, through, &[]);
        greetings
            .lock()
            .unwrap()
            .iter()
            .any(|greeting| greeting.contains(part))
    };
    let (http, requests) = start_proxy(&sandbox.lab, greet_over_http);
    let with_variable = sandbox
        .with_variable("HTTPS_PROXY", &http)
        .with_variable("NO_PROXY", "other.test,");
    assert!(
        !greeting(&with_variable, &requests, "CONNECT"),
        "loopback is exempt"
    );

    let by_name = edited(&with_variable, |cluster, _| {
        cluster["server"] = json!(sandbox.lab.server().replace("127.0.0.1", "lab.localhost"));
        cluster["tls-server-name"] = json!("127.0.0.1");
    });
    assert!(greeting(&by_name, &requests, "CONNECT lab.localhost:"));

    let stated = |url| {
        edited(&sandbox, |cluster, _| cluster["proxy-url"] = json!(url))
            .with_variable("NO_PROXY", "*")
    };
    assert!(greeting(
        &stated(format!("http://me:p%40ss@{http}")),
        &requests,
        "Basic bWU6cEBzcw=="
    ));
    let (socks, logins) = start_proxy(&sandbox.lab, greet_over_socks);
    assert!(greeting(
        &stated(format!("socks5://me:p%40ss@{socks}")),
        &logins,
        r"\x02me\x04p@ss"
    ));
}

#[test]
fn an_unreachable_cluster_is_named_with_the_next_step() {
    let sandbox = Sandbox::new(Helm::V3_19);
    // The first holds its port without listening. The second, like a firewall, never answers.
    let refusing = tokio::net::TcpSocket::new_v4().unwrap();
    refusing.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for address in [refusing.local_addr().unwrap(), silent.local_addr().unwrap()] {
        let server = format!("https://{address}");
        let output = diff(
            &edited(&sandbox, |cluster, _| cluster["server"] = json!(server)),
            &[],
        )
        .exits(1);
        output
            .says(&format!(
                "cannot reach the cluster at {server} (context lab): cannot connect"
            ))
            .says("Hint:");
    }
}

/// On a control plane of its own, since a broken API would disturb every other test's Helm.
#[test]
fn a_broken_api_leaves_only_its_own_objects_unread() {
    let sandbox = Sandbox::on(&Lab::private(Kubernetes::V1_34), Helm::V3_19);
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let definition = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "gauges.example.com"}, "spec": {"group": "example.com", "scope": "Namespaced",
        "names": {"kind": "Gauge", "plural": "gauges"}, "versions": [version]}});
    sandbox.api.create("test", definition);
    let gauge =
        sandbox.chart_of("{apiVersion: example.com/v1, kind: Gauge, metadata: {name: load}}");
    let chart = sandbox.chart_of(MANIFEST);
    sandbox.install(&["meter", &gauge]);
    sandbox.install(&["shop", &chart]);

    // Hands the group to a service that does not exist.
    let broken = json!({"metadata": {"labels": null},
        "spec": {"service": {"namespace": sandbox.namespace, "name": "gone"}, "insecureSkipTLSVerify": true}});
    sandbox.api.patch(
        "test",
        &sandbox.id("apiregistration.k8s.io/v1", "APIService", "v1.example.com"),
        broken,
    );
    wait_until("the API to break", || {
        sandbox.api.request("GET", "/apis/example.com/v1", None).0 == 503
    });

    reaches_as(&sandbox, &sandbox, &[]);
    let plan = diff(&sandbox, &[&chart, "--set", "a=2"])
        .succeeds()
        .report();
    assert_eq!(plan.actions(), ["update ConfigMap/settings"]);
    let meter = sandbox
        .drift(&["diff", "meter", "-o", "json"])
        .exits(1)
        .report();
    assert_eq!(
        (meter.find("Gauge/load"), &meter.json["unread"][0]["name"]),
        (None, &json!("load"))
    );
}
