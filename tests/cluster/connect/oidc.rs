//! An expired OIDC token is refreshed, and the rotated refresh token ends up in the user's own
//! kubeconfig.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Signer;
use serde_json::{Value, json};

use super::certificates::{Draft, data};
use super::pinning::with_shims;
use super::{MANIFEST, edited, reaches_as};
use crate::guard::kit::on_both;
use crate::support::{Helm, Sandbox, Terminal};

on_both!(
    every_command_refreshes_once_and_saves_the_tokens,
    what_the_real_helm_refreshes_is_saved_too,
    a_refusal_is_explained_without_the_token,
);

/// The sandbox user's token with another lifetime, signed with the lab's key, so that the API
/// server judges it.
fn id_token(sandbox: &Sandbox, seconds: i64) -> String {
    let parts: Vec<_> = sandbox.token.split('.').collect();
    let mut claims: Value =
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(parts[1]).unwrap()).unwrap();
    claims["exp"] = json!(jiff::Timestamp::now().as_second() + seconds);
    let signed = format!(
        "{}.{}",
        parts[0],
        BASE64_URL_SAFE_NO_PAD.encode(claims.to_string())
    );
    let key =
        PKey::private_key_from_pem(&fs::read(sandbox.lab.folder().join("accounts.key")).unwrap())
            .unwrap();
    let signature = Signer::new(MessageDigest::sha256(), &key)
        .unwrap()
        .sign_oneshot_to_vec(signed.as_bytes())
        .unwrap();
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
}

/// An identity provider whose refresh tokens, `refresh-0` and so on, can each be used once.
#[derive(Clone)]
struct Issuer {
    sandbox: Sandbox,
    rotations: Arc<Mutex<usize>>,
    takes_secret_in_header: bool,
}

impl Issuer {
    /// Returns it, and a user with an expired token, whose file comes second in `KUBECONFIG`.
    fn start(sandbox: &Sandbox, takes_secret_in_header: bool) -> (Self, Sandbox) {
        let issuer = Self {
            sandbox: sandbox.clone(),
            rotations: Arc::default(),
            takes_secret_in_header,
        };
        let (certified, serving) = (Draft::server("127.0.0.1").signed_by(None), issuer.clone());
        let address = certified.listen(move |client| _ = serving.serve(client));
        let users = format!(
            "# my logins\nusers:\n- name: sso\n  user:\n    auth-provider:\n      name: oidc\n      config:\n        \
             client-id: cli\n        client-secret: s&cret\n        idp-issuer-url: {address}/realm/\n        \
             idp-certificate-authority-data: {}\n        id-token: {}\n        refresh-token: refresh-0\n",
            data(&certified.pem()),
            id_token(sandbox, -3600),
        );
        fs::set_permissions(
            sandbox.write("logins", &users),
            fs::Permissions::from_mode(0o600),
        )
        .unwrap();
        let rest = edited(sandbox, |_, _| ()).kubeconfig;
        fs::write(
            &rest,
            fs::read_to_string(&rest)
                .unwrap()
                .replace(r#""user":"lab""#, r#""user":"sso""#),
        )
        .unwrap();
        (
            issuer,
            sandbox.with_variable("KUBECONFIG", format!("{}:logins", rest.display())),
        )
    }

    fn serve(&self, client: impl Read + Write) -> Option<()> {
        let mut client = BufReader::new(client);
        let head: Vec<_> = (&mut client)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let header = |name: &str| {
            head.iter()
                .filter_map(|line| line.split_once(": "))
                .find(|it| it.0.eq_ignore_ascii_case(name))
                .map(|it| it.1)
        };
        let mut body =
            vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
        client.read_exact(&mut body).ok()?;
        let (status, answer) = match head.first()?.split(' ').nth(1)? {
            "/realm/.well-known/openid-configuration" => {
                ("302 Found\r\nLocation: /metadata", json!({}))
            }
            "/metadata" => (
                "200 OK",
                json!({"token_endpoint": format!("https://{}/token?a=b", header("host")?)}),
            ),
            "/token?a=b" => self.grant(
                header("authorization"),
                &form_urlencoded::parse(&body).into_owned().collect(),
            ),
            _ => ("404 Not Found", json!({})),
        };
        let answer = answer.to_string();
        let head = format!(
            "Content-Type: application/json\r\nConnection: close\r\nContent-Length: {}",
            answer.len()
        );
        client
            .get_mut()
            .write_all(format!("HTTP/1.1 {status}\r\n{head}\r\n\r\n{answer}").as_bytes())
            .ok()
    }

    fn grant(&self, login: Option<&str>, form: &HashMap<String, String>) -> (&'static str, Value) {
        let is_known = match self.takes_secret_in_header {
            true => login == Some(&format!("Basic {}", BASE64_STANDARD.encode("cli:s%26cret"))),
            false => {
                form.get("client_secret")
                    .is_some_and(|secret| secret == "s&cret")
                    && form["client_id"] == "cli"
            }
        };
        let mut rotations = self.rotations.lock().unwrap();
        if !is_known
            || form["grant_type"] != "refresh_token"
            || form["refresh_token"] != format!("refresh-{rotations}")
        {
            return (
                "400 Bad Request",
                json!({"error": "invalid_grant", "error_description": form["refresh_token"]}),
            );
        }
        *rotations += 1;
        let (id, refresh) = (
            id_token(&self.sandbox, 3600),
            format!("refresh-{rotations}"),
        );
        (
            "200 OK",
            json!({"access_token": "a", "id_token": id, "refresh_token": refresh}),
        )
    }

    fn logins(&self) -> String {
        fs::read_to_string(self.sandbox.folder().join("logins")).unwrap()
    }

    fn expire(&self) {
        let logins = self.logins();
        let current = logins
            .lines()
            .find_map(|line| line.trim().strip_prefix("id-token: "))
            .unwrap();
        self.sandbox.write(
            "logins",
            &logins.replace(current, &id_token(&self.sandbox, -3600)),
        );
    }

    /// The user's file holds the one refresh token that is still valid.
    #[track_caller]
    fn has_rotated(&self, times: usize) {
        assert_eq!(*self.rotations.lock().unwrap(), times);
        assert!(
            self.logins()
                .contains(&format!("refresh-token: refresh-{times}\n")),
            "{}",
            self.logins()
        );
    }
}

fn every_command_refreshes_once_and_saves_the_tokens(sandbox: &Sandbox) {
    let chart = sandbox.chart_of(MANIFEST);
    sandbox.install(&["shop", &chart]);
    sandbox.write(
        "map.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: other}}",
    );
    let (issuer, user) = Issuer::start(sandbox, sandbox.helm == Helm::V3_19);
    reaches_as(sandbox, &user, &[]);
    issuer.has_rotated(1);
    reaches_as(sandbox, &user, &[&chart]);
    user.helm(&["history", "shop"]).succeeds();
    issuer.has_rotated(1);

    let hooked = with_shims(&user);
    let commands: [&dyn Fn() -> _; 4] = [
        &|| user.drift(&["upgrade", "shop", &chart, "--yes"]),
        &|| user.release_fix(&["shop", "--dry-run"]),
        &|| hooked.helm(&["upgrade", "shop", &chart]),
        &|| hooked.kubectl(&["apply", "--force", "-f", "map.yaml"]),
    ];
    for (turn, command) in commands.iter().enumerate() {
        issuer.expire();
        command().succeeds().never_says("refresh-");
        issuer.has_rotated(2 + turn);
    }
    assert!(
        issuer.logins().starts_with("# my logins\n")
            && !sandbox.folder().join("logins.lock").exists()
    );
    assert_eq!(
        sandbox
            .folder()
            .join("logins")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
}

/// Without a plan, the real Helm is the first to need a token.
fn what_the_real_helm_refreshes_is_saved_too(sandbox: &Sandbox) {
    let (issuer, user) = Issuer::start(sandbox, true);
    let (user, chart) = (with_shims(&user), sandbox.chart_of(MANIFEST));
    sandbox.write(".helm-drift.yaml", "no such setting: 1");
    let install_after = |meanwhile: &dyn Fn()| {
        let mut terminal =
            Terminal::start(user.command("helm", &["upgrade", "--install", "shop", &chart]));
        terminal.expect("Run it without a plan?");
        meanwhile();
        terminal.send("y\r").finish().succeeds();
    };
    install_after(&|| ());
    issuer.has_rotated(1);

    // Another terminal spends the refresh token that the copy has.
    issuer.expire();
    install_after(&|| _ = user.helm(&["list"]).succeeds());
    issuer.has_rotated(2);

    // A new login stands.
    issuer.expire();
    install_after(&|| {
        _ = sandbox.write(
            "logins",
            &issuer
                .logins()
                .replace("cli\n", "other\n")
                .replace("refresh-2", "new"),
        )
    });
    assert!(issuer.logins().contains("refresh-token: new\n"));
}

fn a_refusal_is_explained_without_the_token(sandbox: &Sandbox) {
    let (issuer, user) = Issuer::start(sandbox, true);
    let logins = issuer.logins();
    for (old, new, message) in [
        ("refresh-0", "hunter2", "invalid_grant"),
        ("refresh-0", "", "no refresh-token"),
        ("idp-certificate-authority-data", "unused", "is not trusted"),
        ("/realm/", "/other/", "no token endpoint"),
    ] {
        sandbox.write("logins", &logins.replace(old, new));
        user.helm(&["list"]).exits(1);
        user.drift(&["diff"])
            .exits(1)
            .says("cannot refresh the expired OIDC token")
            .says(message)
            .never_says("hunter2");
    }
}
