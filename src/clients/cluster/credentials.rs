//! Builds the client for a user, and builds it anew when the user's credentials run out.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::HeaderValue;
use jiff::Timestamp;
use kube::Config;
use kube::config::{AuthInfo, Cluster, ExecConfig};
use secrecy::ExposeSecret;
use tokio::sync::Mutex;

use super::access::environment;
use super::kubeconfig::{Choice, decode_base64};
use super::tls::{Identity, Tls, Trust};
use super::{dial, exec_plugin, oidc, proxy};
use crate::util::error::{Error, Result};

pub struct Credentials {
    login: Login,
    current: Mutex<Arc<Session>>,
}

/// All that it takes to open a session.
struct Login {
    /// With the credentials that are stated outright, apart from the certificate.
    config: Config,
    trust: Trust,
    certificate: Option<Identity>,
    source: Source,
}

/// Where newer credentials come from.
enum Source {
    Fixed,
    TokenFile(String),
    Plugin(Box<(ExecConfig, Cluster)>),
    Oidc(Box<oidc::Provider>),
}

/// The clients for one set of credentials.
pub struct Session {
    pub clients: dial::Clients,
    expires: Option<Timestamp>,
    /// False for a renewal until the server accepts it, so that a run of 401s does not run the
    /// plugin each time.
    renewable: AtomicBool,
}

impl Session {
    pub fn was_accepted(&self) {
        self.renewable.store(true, Ordering::Relaxed);
    }
}

impl Credentials {
    pub async fn obtain(choice: &Choice) -> Result<Self> {
        let login = Login::of(choice)?;
        let session = login.open().await?;
        session.was_accepted();
        Ok(Self {
            login,
            current: Mutex::new(Arc::new(session)),
        })
    }

    pub async fn session(&self) -> Arc<Session> {
        let session = self.current.lock().await.clone();
        if session
            .expires
            .is_some_and(|expiry| expiry <= Timestamp::now())
        {
            return self.renew(&session).await.unwrap_or(session);
        }
        session
    }

    /// The session that follows `stale`, if there can be one. Concurrent callers share one renewal.
    pub async fn renew(&self, stale: &Arc<Session>) -> Option<Arc<Session>> {
        let mut current = self.current.lock().await;
        if Arc::ptr_eq(&current, stale) {
            if matches!(self.login.source, Source::Fixed)
                || !stale.renewable.swap(false, Ordering::Relaxed)
            {
                return None;
            }
            // If this fails, the server's 401 is what gets reported.
            *current = Arc::new(self.login.open().await.ok()?);
        }
        Some(current.clone())
    }

    /// What to do about a 401.
    pub fn advice(&self) -> &'static str {
        match self.login.config.cluster_url.scheme_str() {
            Some("http") => {
                "Credentials are never sent over plain HTTP. Use the server's https address."
            }
            _ => "They may have expired. Log in to the cluster again, or use another context.",
        }
    }
}

impl Login {
    fn of(choice: &Choice) -> Result<Self> {
        let Choice {
            cluster,
            user,
            server,
            ..
        } = choice;
        let mut config = dial::config(server.clone());
        config.proxy_url = proxy::choose(server, cluster.proxy_url.as_deref(), environment)?;
        config.disable_compression = cluster.disable_compression.unwrap_or(false);
        config.auth_info = AuthInfo {
            impersonate: user.impersonate.clone(),
            impersonate_uid: user.impersonate_uid.clone(),
            impersonate_groups: user.impersonate_groups.clone(),
            impersonate_user_extra: user.impersonate_user_extra.clone(),
            ..AuthInfo::default()
        };
        // As in client-go, credentials never travel unencrypted. Only a proxy can then need TLS.
        if server.scheme_str() != Some("https") {
            let needs_roots = config
                .proxy_url
                .as_ref()
                .is_some_and(|proxy| proxy.scheme_str() == Some("https"));
            let trust = if needs_roots {
                Trust::System
            } else {
                Trust::Authorities(Vec::new())
            };
            return Ok(Self {
                config,
                trust,
                certificate: None,
                source: Source::Fixed,
            });
        }
        config.tls_server_name.clone_from(&cluster.tls_server_name);
        let trust = trust(cluster).map_err(|error| {
            error.hint(
                "Check certificate-authority in the kubeconfig, or the flag that replaces it.",
            )
        })?;
        let certificate = client_certificate(user).map_err(|error| {
            error.hint("Check client-certificate and client-key in the kubeconfig, or the flags that replace them.")
        })?;
        let source = identify(choice, certificate.is_some(), &mut config.auth_info)?;
        Ok(Self {
            config,
            trust,
            certificate,
            source,
        })
    }

    async fn open(&self) -> Result<Session> {
        let (mut config, mut certificate, mut expires) =
            (self.config.clone(), self.certificate.clone(), None);
        let token = &mut config.auth_info.token;
        match &self.source {
            Source::Fixed => {}
            Source::TokenFile(path) => match std::fs::read_to_string(path) {
                Ok(read) => *token = Some(read.into()),
                Err(_) if token.is_some() => {}
                Err(error) => {
                    return Err(
                        Error::from(error).context(format!("cannot read the token file {path}"))
                    );
                }
            },
            Source::Plugin(plugin) => {
                let issued = exec_plugin::run(&plugin.0, &plugin.1).await?;
                expires = issued
                    .expiration_timestamp
                    .and_then(|time| time.parse().ok());
                // A clock that is ahead must not make every request run the plugin.
                expires.take_if(|expiry| *expiry <= Timestamp::now());
                *token = issued.token.map(Into::into);
                if let Some((issued, key)) =
                    issued.client_certificate_data.zip(issued.client_key_data)
                {
                    certificate = Some(Identity::from_pem(issued.as_bytes(), key.as_bytes()).map_err(|error| {
                        error.hint("It comes from the kubeconfig's credential plugin. Log in to the cluster again.")
                    })?);
                }
            }
            Source::Oidc(provider) => {
                let (id_token, due) = provider.id_token().await?;
                (*token, expires) = (Some(id_token.into()), due);
            }
        }
        if let Some(token) = token {
            *token = token.expose_secret().trim().into();
            // kube would panic.
            if HeaderValue::from_str(token.expose_secret()).is_err() {
                return Err(Error::cluster(
                    "the bearer token holds a line break or another control character",
                )
                .hint("Check where it comes from: the kubeconfig, its token file, or a flag."));
            }
        }
        let tls = Tls::new(
            &self.trust,
            certificate.as_ref(),
            config.tls_server_name.clone(),
        );
        let clients = tls
            .map_err(Into::into)
            .and_then(|tls| dial::clients(&config, &tls))
            .map_err(|error| {
                Error::cluster(format!("cannot set up the connection: {error}"))
                    .hint("Check the kubeconfig's cluster and user.")
            })?;
        Ok(Session {
            clients,
            expires,
            renewable: AtomicBool::new(false),
        })
    }
}

fn trust(cluster: &Cluster) -> Result<Trust> {
    if cluster.insecure_skip_tls_verify == Some(true) {
        return Ok(Trust::Anyone);
    }
    match data_or_file(
        cluster.certificate_authority_data.as_deref(),
        cluster.certificate_authority.as_deref(),
    )? {
        Some(pem) => Trust::authorities(&pem),
        None => Ok(Trust::System),
    }
}

/// A key without a certificate is not read, as in client-go.
fn client_certificate(user: &AuthInfo) -> Result<Option<Identity>> {
    let certificate = data_or_file(
        user.client_certificate_data.as_deref(),
        user.client_certificate.as_deref(),
    )?;
    let Some(certificate) = certificate else {
        return Ok(None);
    };
    let key = data_or_file(
        user.client_key_data
            .as_ref()
            .map(ExposeSecret::expose_secret),
        user.client_key.as_deref(),
    )?;
    Identity::from_pem(
        &certificate,
        &key.ok_or_else(|| Error::cluster("the client certificate has no key"))?,
    )
    .map(Some)
}

/// The data was checked to be base64 when the kubeconfig was read.
fn data_or_file(data: Option<&str>, path: Option<&str>) -> Result<Option<Vec<u8>>> {
    let read = |path| {
        std::fs::read(path)
            .map_err(|error| Error::from(error).context(format!("cannot read {path}")))
    };
    data.and_then(decode_base64)
        .map(Ok)
        .or_else(|| path.map(read))
        .transpose()
}

/// Fills in the token or the password that is stated outright, and says where other credentials
/// come from.
fn identify(choice: &Choice, has_certificate: bool, stated: &mut AuthInfo) -> Result<Source> {
    let user = &choice.user;
    stated.token.clone_from(&user.token);
    if let Some(path) = &user.token_file {
        return Ok(Source::TokenFile(path.clone()));
    }
    if user.token.is_some() {
        return Ok(Source::Fixed);
    }
    if user.username.is_some() {
        stated.username.clone_from(&user.username);
        stated.password = Some(user.password.clone().unwrap_or_default());
        return Ok(Source::Fixed);
    }
    match (&user.auth_provider, &user.exec) {
        (Some(provider), _) if provider.name == "oidc" => {
            Ok(Source::Oidc(Box::new(oidc::Provider::new(provider.config.clone(), choice.token_home.clone()))))
        }
        (Some(provider), _) => {
            Err(Error::cluster(format!("the kubeconfig's auth provider {:?} is no longer supported", provider.name))
                .hint("Switch to your cloud's credential plugin, such as kubelogin or gke-gcloud-auth-plugin."))
        }
        (None, Some(plugin)) if !has_certificate => {
            Ok(Source::Plugin(Box::new((plugin.clone(), choice.cluster.clone()))))
        }
        _ => Ok(Source::Fixed),
    }
}
