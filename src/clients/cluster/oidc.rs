//! The `oidc` auth provider, after client-go's `plugin/pkg/client/auth/oidc/oidc.go`. kube's cannot
//! save a rotated refresh token, which would log the user out of Helm and kubectl.

use std::collections::HashMap;
use std::error::Error as StdError;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION};
use http::{Request, Uri};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tokio::sync::Mutex;

use super::access::environment;
use super::kubeconfig::{OidcTokens, TokenHome, decode_base64};
use super::tls::{Tls, Trust};
use super::wire::Answer;
use super::{dial, jwt, proxy};
use crate::os::terminal;
use crate::util::error::{Error, Result};

/// client-go refreshes 10 s before a token expires. We are earlier, so that the renders that we
/// start need not.
const REFRESH_MARGIN: SignedDuration = SignedDuration::from_secs(15);
/// For tokens that live shorter than the margin.
const SHORTEST_USE: SignedDuration = SignedDuration::from_secs(1);
const ISSUER_TIMEOUT: Duration = Duration::from_secs(30);
/// As in Go's `http.Client`.
const MOST_REDIRECTS: usize = 10;

pub struct Provider {
    /// The auth provider's `config`, without its empty settings.
    settings: HashMap<String, String>,
    home: Option<TokenHome>,
    tokens: Mutex<OidcTokens>,
}

impl Provider {
    pub fn new(settings: HashMap<String, String>, home: Option<TokenHome>) -> Self {
        let token = |key| settings.get(key).cloned().unwrap_or_default();
        let tokens = Mutex::new(OidcTokens {
            id: token("id-token"),
            refresh: token("refresh-token"),
        });
        Self {
            settings,
            home,
            tokens,
        }
    }

    /// A valid ID token, and when to ask again.
    pub async fn id_token(&self) -> Result<(String, Option<Timestamp>)> {
        let mut tokens = self.tokens.lock().await;
        if let Some(saved) = self
            .home
            .as_ref()
            .and_then(TokenHome::load)
            .filter(|saved| saved.supersede(&tokens))
        {
            *tokens = saved;
        }
        let ends_within = |margin, token: &str| match jwt::expiry(token) {
            Some(expiry) => expiry <= Timestamp::now() + margin,
            None => token.is_empty(),
        };
        if ends_within(REFRESH_MARGIN, &tokens.id) {
            match self.refresh(&tokens).await {
                Ok(refreshed) => {
                    self.save(&tokens, &refreshed);
                    *tokens = refreshed;
                }
                Err(error) if ends_within(SignedDuration::ZERO, &tokens.id) => {
                    let hint = error
                        .hint
                        .clone()
                        .unwrap_or_else(|| "Log in to the cluster again.".to_owned());
                    return Err(error
                        .context("cannot refresh the expired OIDC token")
                        .hint(hint));
                }
                Err(_) => {}
            }
        }
        let due = jwt::expiry(&tokens.id)
            .map(|expiry| expiry.checked_sub(REFRESH_MARGIN).unwrap_or(expiry));
        Ok((
            tokens.id.clone(),
            due.map(|due| due.max(Timestamp::now() + SHORTEST_USE)),
        ))
    }

    /// The old refresh token may be spent by now, so giving up would help nobody.
    fn save(&self, old: &OidcTokens, new: &OidcTokens) {
        if let Some(Err(error)) = self.home.as_ref().map(|home| home.replace(old, new)) {
            terminal::warn(&format!("{error}; you may have to log in again"));
        }
    }

    async fn refresh(&self, old: &OidcTokens) -> Result<OidcTokens> {
        if old.refresh.is_empty() {
            return Err(lacks("refresh-token"));
        }
        let issuer = self
            .settings
            .get("idp-issuer-url")
            .ok_or_else(|| lacks("idp-issuer-url"))?;
        let client = self
            .settings
            .get("client-id")
            .ok_or_else(|| lacks("client-id"))?;
        let tls = Tls::new(&self.trust()?, None, None)
            .map_err(|error| Error::cluster(error.to_string()))?;
        let endpoint = token_endpoint(&tls, issuer).await?;

        // Issuers differ in where they want the client's secret. Go's `oauth2` tries the header,
        // and then the form.
        let secret = self
            .settings
            .get("client-secret")
            .map_or("", String::as_str);
        let grant = [
            ("grant_type", "refresh_token"),
            ("refresh_token", &old.refresh),
        ];
        let post =
            || Request::post(&endpoint).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let login =
            BASE64_STANDARD.encode(format!("{}:{}", form_escaped(client), form_escaped(secret)));
        let answer = send(
            &tls,
            post().header(AUTHORIZATION, format!("Basic {login}")),
            form(&grant),
        )
        .await?;
        if let Ok(tokens) = granted(&answer, old) {
            return Ok(tokens);
        }
        let with_client = [
            &grant[..],
            &[("client_id", client), ("client_secret", secret)],
        ]
        .concat();
        granted(&send(&tls, post(), form(&with_client)).await?, old)
    }

    fn trust(&self) -> Result<Trust> {
        let setting = |key| self.settings.get(key);
        let trust = match (
            setting("idp-certificate-authority-data"),
            setting("idp-certificate-authority"),
        ) {
            (Some(data), _) => Trust::authorities(&decode_base64(data).unwrap_or_default()),
            (None, Some(path)) => std::fs::read(path)
                .map_err(|error| Error::from(error).context(format!("cannot read {path}")))
                .and_then(|pem| Trust::authorities(&pem)),
            (None, None) => Ok(Trust::System),
        };
        trust.map_err(|error| error.hint("Check idp-certificate-authority in the kubeconfig."))
    }
}

fn lacks(setting: &str) -> Error {
    Error::cluster(format!("the kubeconfig has no {setting}"))
}

async fn token_endpoint(tls: &Tls, issuer: &str) -> Result<Uri> {
    let mut address = web_address(&format!(
        "{}/.well-known/openid-configuration",
        issuer.trim_end_matches('/')
    ))?;
    for _ in 0..=MOST_REDIRECTS {
        let answer = send(tls, Request::get(&address), String::new()).await?;
        let location = answer
            .headers
            .get(LOCATION)
            .and_then(|location| location.to_str().ok());
        match location.filter(|_| answer.status.is_redirection()) {
            Some(path) if path.starts_with('/') => {
                address = web_address(&format!("{}{path}", origin(&address)))?
            }
            Some(elsewhere) => address = web_address(elsewhere)?,
            None => {
                let metadata: Value = answer.parse().unwrap_or_default();
                return metadata["token_endpoint"]
                    .as_str()
                    .map(web_address)
                    .unwrap_or_else(|| {
                        Err(Error::cluster(format!(
                            "the issuer names no token endpoint ({})",
                            answer.status
                        ))
                        .hint("Check idp-issuer-url in the kubeconfig."))
                    });
            }
        }
    }
    Err(Error::cluster("the issuer redirects without end")
        .hint("Check idp-issuer-url in the kubeconfig."))
}

/// Of a refusal only the error's code is repeated. Its description may quote the token.
fn granted(answer: &Answer, old: &OidcTokens) -> Result<OidcTokens> {
    let fields: Value = answer
        .parse()
        .unwrap_or_else(|_| form_urlencoded::parse(&answer.body).collect());
    let field = |name: &str| fields[name].as_str().filter(|text| !text.is_empty());
    if !answer.status.is_success() || field("error").is_some() {
        let is_code = |code: &&str| {
            code.len() < 40 && code.chars().all(|it| it.is_ascii_lowercase() || it == '_')
        };
        let code = field("error")
            .filter(is_code)
            .map(|code| format!(", {code}"))
            .unwrap_or_default();
        return Err(Error::cluster(format!(
            "the issuer refused ({}{code})",
            answer.status
        )));
    }
    let id = field("id_token").ok_or_else(|| {
        Error::cluster("the issuer's answer has no ID token")
            .hint("Log in to the cluster again, with the scope openid.")
    })?;
    Ok(OidcTokens {
        id: id.to_owned(),
        refresh: field("refresh_token").unwrap_or(&old.refresh).to_owned(),
    })
}

async fn send(tls: &Tls, request: http::request::Builder, body: String) -> Result<Answer> {
    let mut request = request
        .body(body.into_bytes().into())
        .map_err(|error| Error::cluster(error.to_string()))?;
    let address = request.uri().clone();
    *request.uri_mut() = address
        .path_and_query()
        .cloned()
        .map(Uri::from)
        .unwrap_or_default();
    let mut config = dial::config(web_address(&origin(&address))?);
    config.proxy_url = proxy::choose(&address, None, environment)?;
    let exchange = async {
        let (head, body) = dial::clients(&config, tls)?
            .for_writes
            .send(request)
            .await?
            .into_parts();
        Ok::<_, tower::BoxError>(Answer {
            status: head.status,
            headers: head.headers,
            body: body.collect_bytes().await?,
        })
    };
    let outcome = tokio::time::timeout(ISSUER_TIMEOUT, exchange)
        .await
        .unwrap_or_else(|_| Err("timed out".into()));
    outcome.map_err(|error| {
        let error: &dyn StdError = &*error;
        let cause = std::iter::successors(Some(error), |error| (*error).source())
            .last()
            .unwrap_or(error);
        Error::cluster(format!(
            "cannot reach the issuer at {}: {cause}",
            address.host().unwrap_or_default()
        ))
        .hint("Check that it is reachable from here, and the idp settings in the kubeconfig.")
    })
}

fn web_address(text: &str) -> Result<Uri> {
    let address = text
        .parse::<Uri>()
        .ok()
        .filter(|address| matches!(address.scheme_str(), Some("http" | "https")));
    address.ok_or_else(|| {
        Error::cluster("the issuer's address is not a URL")
            .hint("Check idp-issuer-url in the kubeconfig.")
    })
}

fn origin(address: &Uri) -> String {
    format!(
        "{}://{}",
        address.scheme_str().unwrap_or_default(),
        address.authority().map_or("", |it| it.as_str())
    )
}

fn form(fields: &[(&str, &str)]) -> String {
    let stated = fields.iter().filter(|(_, value)| !value.is_empty());
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(stated)
        .finish()
}

fn form_escaped(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
