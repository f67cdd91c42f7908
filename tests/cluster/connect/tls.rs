//! Certificates that Helm accepts are accepted, and those that it refuses are refused.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::ssl::SslStream;
use serde_json::{Value, json};

use super::certificates::{Certified, Draft, curve, data, rsa};
use super::{MANIFEST, edited, reaches_as, with_release};
use crate::support::{Helm, Kubernetes, Run, Sandbox, tool, wait_for};

/// A second API server on the lab's etcd, with a store of its own. It takes client certificates,
/// and shows the certificate that is filed under the name that a client asks for.
struct ApiServer {
    process: Child,
    address: String,
}

impl ApiServer {
    fn start(sandbox: &Sandbox, clients: &Certified, serving: &[(&str, &Certified)]) -> Self {
        let lab = sandbox.lab.folder();
        let mut flags = vec![
            format!(
                "--etcd-servers={}",
                std::fs::read_to_string(lab.join("etcd.url"))
                    .unwrap()
                    .trim()
            ),
            format!("--etcd-prefix=/{}", sandbox.namespace),
            format!("--cert-dir={}", sandbox.folder().join("certs").display()),
            format!(
                "--client-ca-file={}",
                sandbox.write("clients.crt", &clients.pem())
            ),
            format!(
                "--service-account-key-file={}",
                lab.join("accounts.key").display()
            ),
            format!(
                "--service-account-signing-key-file={}",
                lab.join("accounts.key").display()
            ),
        ];
        // As in `scripts/lab`, nothing can make it dial beyond this machine.
        let fixed = "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
            --service-cluster-ip-range=127.96.0.0/16 --enable-aggregator-routing --authorization-mode=RBAC \
            --service-account-issuer=https://127.0.0.1 --profiling=false";
        flags.extend(fixed.split(' ').map(str::to_owned));
        for (name, certified) in serving {
            let file = sandbox.write(
                format!("{name}.pem"),
                &(certified.pem() + &certified.key_pem()),
            );
            flags.push(format!("--tls-sni-cert-key={file},{file}:{name}"));
        }
        let program = tool("kubernetes-server", Kubernetes::V1_34.version()).join("kube-apiserver");
        let spawn = || {
            let free = TcpListener::bind("127.0.0.1:0")
                .unwrap()
                .local_addr()
                .unwrap();
            let mut command = Command::new(&program);
            command
                .args(&flags)
                .arg(format!("--secure-port={}", free.port()))
                .env_clear();
            let process = command
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            Self {
                process,
                address: format!("https://{free}"),
            }
        };
        let mut server = Some(spawn());
        wait_for("the second API server", || {
            let running = server.as_mut()?;
            // Someone else may have taken the port first.
            if running.process.try_wait().unwrap().is_some() {
                *running = spawn();
            }
            let ready = format!("{}/readyz", running.address);
            let probe = sandbox
                .command("curl", &["--fail", "--insecure", "--max-time", "5", &ready])
                .run();
            server.take_if(|_| probe.code == Some(0))
        })
    }

    fn reached_with(
        &self,
        sandbox: &Sandbox,
        name: &str,
        authority: Option<&str>,
        login: Value,
    ) -> Sandbox {
        edited(sandbox, |cluster, user| {
            *cluster = json!({"server": self.address, "tls-server-name": name, "certificate-authority-data": authority.map(data)});
            *user = login;
        })
    }
}

impl Drop for ApiServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn login(certificate: &str, key: &str) -> Value {
    json!({"client-certificate-data": data(certificate), "client-key-data": data(key)})
}

#[track_caller]
fn all_connect(case: &str, sandbox: &Sandbox) {
    println!("{case}");
    for helm in [Helm::V3_19, Helm::V4_2] {
        sandbox
            .with_helm(helm)
            .helm(&["history", "shop"])
            .succeeds();
    }
    sandbox.drift(&["diff", "shop"]).succeeds().says("No drift");
}

#[track_caller]
fn none_connects(reason: &str, sandbox: &Sandbox) {
    println!("{reason}");
    for helm in [Helm::V3_19, Helm::V4_2] {
        sandbox.with_helm(helm).helm(&["history", "shop"]).exits(1);
    }
    sandbox
        .drift(&["diff", "shop"])
        .exits(1)
        .says(reason)
        .says("Hint:")
        .never_says("BEGIN");
}

#[test]
fn certificates_are_judged_as_go_judges_them() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let (root, stranger) = (
        Draft::authority("root").signed_by(None),
        Draft::authority("root").signed_by(None),
    );
    let intermediate = Draft::authority("intermediate").signed_by(Some(&root));
    let old_root = Draft::named("version 1").signed_by(None);
    let issue = |draft: Draft| draft.signed_by(Some(&root));
    let plain = issue(Draft::server("plain.test"));
    let own = Draft {
        is_authority: true,
        ..Draft::server("own.test")
    }
    .signed_by(None);
    let was_own = Draft {
        is_authority: true,
        has_expired: true,
        ..Draft::server("was-own.test")
    }
    .signed_by(None);
    let expired = issue(Draft {
        has_expired: true,
        ..Draft::server("expired.test")
    });
    let serving = [
        ("plain.test", &plain),
        ("misnamed.test", &plain),
        ("own.test", &own),
        ("not-own.test", &own),
        ("was-own.test", &was_own),
        ("expired.test", &expired),
        (
            "p521.test",
            &issue(Draft {
                key: curve(Nid::SECP521R1),
                ..Draft::server("p521.test")
            }),
        ),
        (
            "ed25519.test",
            &issue(Draft {
                key: PKey::generate_ed25519().unwrap(),
                ..Draft::server("ed25519.test")
            }),
        ),
        (
            "short.test",
            &issue(Draft {
                key: rsa(1024),
                ..Draft::server("short.test")
            }),
        ),
        ("a.wild.test", &issue(Draft::server("*.wild.test"))),
        (
            "below.test",
            &Draft::server("below.test").signed_by(Some(&intermediate)),
        ),
        (
            "old.test",
            &Draft::server("old.test").signed_by(Some(&old_root)),
        ),
        ("subject.test", &issue(Draft::named("subject.test"))),
        (
            "client.test",
            &issue(Draft {
                is_for_clients_only: true,
                ..Draft::server("client.test")
            }),
        ),
    ];
    let server = ApiServer::start(&sandbox, &root, &serving);
    let user = issue(Draft {
        is_for_clients_only: true,
        ..Draft::named("ann")
    });
    let login_of = |user: &Certified| login(&user.pem(), &user.key_pem());
    let trusting = |name, authority: &str| {
        server.reached_with(&sandbox, name, Some(authority), login_of(&user))
    };
    let as_user = |login| server.reached_with(&sandbox, "plain.test", Some(&root.pem()), login);
    let chart = sandbox.chart_of(MANIFEST);
    as_user(login_of(&user)).install(&["shop", &chart, "--create-namespace"]);

    for name in [
        "p521.test",
        "ed25519.test",
        "short.test",
        "a.wild.test",
        "plain.test.",
    ] {
        all_connect(name, &trusting(name, &root.pem()));
    }
    all_connect(
        "self-signed, as an authority",
        &trusting("own.test", &own.pem()),
    );
    all_connect("the server's own", &trusting("plain.test", &plain.pem()));
    all_connect(
        "an intermediate",
        &trusting("below.test", &intermediate.pem()),
    );
    all_connect(
        "an authority of version 1",
        &trusting("old.test", &old_root.pem()),
    );
    let broken = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    all_connect(
        "a bundle",
        &trusting(
            "plain.test",
            &format!("# ours\n{broken}{}{1}{1}", own.pem(), root.pem()),
        ),
    );

    none_connects(
        "certificate of plain.test is not trusted",
        &trusting("plain.test", &stranger.pem()),
    );
    none_connects(
        "certificate of own.test is not trusted",
        &trusting("own.test", &root.pem()),
    );
    none_connects(
        "certificate of p521.test is not trusted",
        &trusting("p521.test", &plain.pem()),
    );
    none_connects("mismatch", &trusting("misnamed.test", &root.pem()));
    none_connects("mismatch", &trusting("misnamed.test", &plain.pem()));
    none_connects("mismatch", &trusting("subject.test", &root.pem()));
    none_connects("has expired", &trusting("expired.test", &root.pem()));
    none_connects("has expired", &trusting("expired.test", &expired.pem()));
    none_connects("mismatch", &trusting("not-own.test", &own.pem()));
    none_connects("has expired", &trusting("was-own.test", &was_own.pem()));
    none_connects("purpose", &trusting("client.test", &root.pem()));
    none_connects(
        "holds no PEM certificate",
        &trusting("plain.test", "hunter2"),
    );

    let roots = sandbox.write("roots.crt", &root.pem());
    let by_system = server.reached_with(&sandbox, "plain.test", None, login_of(&user));
    none_connects("is not trusted", &by_system);
    // On macOS, Go leaves the system's roots to the keychain.
    if cfg!(target_os = "linux") {
        all_connect(
            "the system's roots",
            &by_system.with_variable("SSL_CERT_FILE", &roots),
        );
    }
    none_connects(
        "is not trusted",
        &trusting("plain.test", &stranger.pem()).with_variable("SSL_CERT_FILE", &roots),
    );

    let keys = [
        curve(Nid::SECP521R1),
        curve(Nid::SECP384R1),
        rsa(2048),
        rsa(1024),
        PKey::generate_ed25519().unwrap(),
    ];
    for key in keys {
        let case = format!("version 1, with a key of {} bits", key.bits());
        all_connect(
            &case,
            &as_user(login_of(&issue(Draft {
                key,
                ..Draft::named("ann")
            }))),
        );
    }
    let below = Draft::named("ann").signed_by(Some(&intermediate));
    all_connect(
        "a chain",
        &as_user(login(
            &(below.pem() + &intermediate.pem()),
            &below.key_pem(),
        )),
    );
    let parameters =
        "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n";
    let traditional =
        String::from_utf8(user.key.ec_key().unwrap().private_key_to_pem().unwrap()).unwrap();
    all_connect(
        "from openssl ecparam",
        &as_user(login(&user.pem(), &format!("{parameters}{traditional}"))),
    );
    all_connect(
        "mislabelled",
        &as_user(login(
            &user.pem(),
            &traditional.replace("EC PRIVATE", "PRIVATE"),
        )),
    );
    none_connects(
        "does not belong",
        &as_user(login(&user.pem(), &below.key_pem())),
    );
    none_connects(
        "not a PEM private key",
        &as_user(login(&user.pem(), &user.pem())),
    );

    // From a credential plugin, and through a real write.
    let odd = issue(Draft {
        key: curve(Nid::SECP521R1),
        ..Draft::named("ann")
    });
    let version = "client.authentication.k8s.io/v1beta1";
    let status =
        json!({"token": null, "clientCertificateData": odd.pem(), "clientKeyData": odd.key_pem()});
    let printed = sandbox.write(
        "printed",
        &json!({"apiVersion": version, "kind": "ExecCredential", "status": status}).to_string(),
    );
    let plugin = json!({"exec": {"apiVersion": version, "command": "cat", "args": [printed]}});
    for (helm, login) in [(Helm::V3_19, plugin), (Helm::V4_2, login_of(&odd))] {
        let user = server.reached_with(
            &sandbox.with_helm(helm),
            "own.test",
            Some(&own.pem()),
            login,
        );
        user.drift(&["upgrade", "shop", &chart, "--set", "a=new", "--yes"])
            .succeeds()
            .says("matches the plan");
        user.kubectl(&["delete", "configmap", "settings"])
            .succeeds();
        user.drift(&["revert", "shop", "--yes"]).succeeds();
        user.kubectl(&["get", "configmap", "settings"]).succeeds();
    }
}

/// Answers CONNECT, and then passes bytes both ways. One thread does it, since a TLS stream cannot
/// be split.
fn tunnel(mut client: SslStream<TcpStream>, server: &str) -> io::Result<()> {
    BufReader::new(&mut client)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .for_each(drop);
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let mut server = TcpStream::connect(server)?;
    for socket in [client.get_ref(), &server] {
        socket.set_read_timeout(Some(Duration::from_millis(2)))?;
    }
    let pass = |from: &mut dyn Read, to: &mut dyn Write| {
        io::copy(from, to).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    };
    while pass(&mut client, &mut server) && pass(&mut server, &mut client) {}
    Ok(())
}

#[test]
fn an_https_proxy_is_verified_by_the_clusters_authority() {
    let sandbox = with_release(Helm::V4_2);
    let certified = Draft::server("127.0.0.1").signed_by(None);
    let (server, tunnels) = (
        sandbox.lab.server().replace("https://", ""),
        Arc::new(AtomicUsize::new(0)),
    );
    let counted = tunnels.clone();
    let proxy = certified.listen(move |client| {
        counted.fetch_add(1, Ordering::SeqCst);
        let _ = tunnel(client, &server);
    });
    let also_trusting = |pem: &str| {
        let bundle = std::fs::read_to_string(sandbox.lab.certificate_authority()).unwrap() + pem;
        edited(&sandbox, |cluster, _| {
            *cluster = json!({"server": cluster["server"], "proxy-url": proxy, "certificate-authority-data": data(&bundle)});
        })
    };
    reaches_as(&sandbox, &also_trusting(&certified.pem()), &[]);
    assert_eq!(tunnels.load(Ordering::SeqCst), 1);
    all_connect("through the proxy", &also_trusting(&certified.pem()));
    none_connects("is not trusted", &also_trusting(""));
}
