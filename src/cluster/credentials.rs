//! Builds the client for a user, and builds it anew when the user's credentials run out.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use http::header::USER_AGENT;
use jiff::Timestamp;
use kube::Config;
use kube::config::{AuthInfo, AuthProviderConfig, Cluster, ExecAuthCluster, ExecConfig};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use secrecy::ExposeSecret;
use tokio::sync::Mutex;

use super::access::environment;
use super::kubeconfig::Choice;
use super::{dial, exec_plugin, proxy};
use crate::error::{Error, Result};

pub struct Credentials {
    config: Config,
    source: Source,
    current: Mutex<Arc<Session>>,
}

/// Where newer credentials come from.
enum Source {
    Fixed,
    TokenFile(String),
    Plugin(Box<(ExecConfig, Cluster)>),
    /// The `oidc` auth provider. Its token is never refreshed here: kube cannot save the new refresh token, so a
    /// provider that rotates them would log the user out of Helm and kubectl.
    Oidc,
}

/// The clients for one set of credentials.
pub struct Session {
    pub clients: dial::Clients,
    expires: Option<Timestamp>,
    /// False for a renewal until the server accepts it, so that a run of 401s does not run the plugin each time.
    renewable: AtomicBool,
}

impl Session {
    pub fn was_accepted(&self) {
        self.renewable.store(true, Ordering::Relaxed);
    }
}

impl Credentials {
    pub async fn obtain(choice: &Choice) -> Result<Self> {
        let mut config = connection(choice)?;
        let source = identify(choice, &mut config.auth_info)?;
        let session = open(&config, &source).await?;
        session.was_accepted();
        Ok(Self { config, source, current: Mutex::new(Arc::new(session)) })
    }

    pub async fn session(&self) -> Arc<Session> {
        let session = self.current.lock().await.clone();
        if session.expires.is_some_and(|expiry| expiry <= Timestamp::now()) {
            return self.renew(&session).await.unwrap_or(session);
        }
        session
    }

    /// The session that follows `stale`, if there can be one. Concurrent callers share one renewal.
    pub async fn renew(&self, stale: &Arc<Session>) -> Option<Arc<Session>> {
        let mut current = self.current.lock().await;
        if Arc::ptr_eq(&current, stale) {
            if matches!(self.source, Source::Fixed | Source::Oidc) || !stale.renewable.swap(false, Ordering::Relaxed) {
                return None;
            }
            // If this fails, the server's 401 is what gets reported.
            *current = Arc::new(open(&self.config, &self.source).await.ok()?);
        }
        Some(current.clone())
    }

    /// What to do about a 401.
    pub fn advice(&self) -> &'static str {
        match self.source {
            Source::Oidc => "Run `helm list` or `kubectl version` to refresh your OIDC token, then try again.",
            _ if self.config.cluster_url.scheme_str() == Some("http") => {
                "Credentials are never sent over plain HTTP. Use the server's https address."
            }
            _ => "They may have expired. Log in to the cluster again, or use another context.",
        }
    }
}

/// Everything but who the user is.
fn connection(choice: &Choice) -> Result<Config> {
    let cluster = &choice.cluster;
    let mut config = Config::new(choice.server.clone());
    config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("helm-drift/", env!("CARGO_PKG_VERSION")))));
    config.proxy_url = proxy::choose(&choice.server, cluster.proxy_url.as_deref(), environment)?;
    config.disable_compression = cluster.disable_compression.unwrap_or(false);
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    config.root_cert = authorities(cluster)?;
    config.auth_info = AuthInfo {
        impersonate: choice.user.impersonate.clone(),
        impersonate_uid: choice.user.impersonate_uid.clone(),
        impersonate_groups: choice.user.impersonate_groups.clone(),
        impersonate_user_extra: choice.user.impersonate_user_extra.clone(),
        ..AuthInfo::default()
    };
    Ok(config)
}

/// `None` leaves the choice to the system.
fn authorities(cluster: &Cluster) -> Result<Option<Vec<Vec<u8>>>> {
    let hint = "Check certificate-authority in the kubeconfig, or the flag that replaces it.";
    let loaded = ExecAuthCluster::try_from(cluster).map_err(|error| Error::new(error.to_string()).hint(hint))?;
    let Some(bundle) = loaded.certificate_authority_data else {
        // A bare container has no system roots, and failing to load them would stop a connection that needs none.
        let needs_none = cluster.insecure_skip_tls_verify == Some(true)
            || cluster.server.as_ref().is_some_and(|server| !server.starts_with("https://"));
        return Ok(needs_none.then(Vec::new));
    };
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(&bundle).flatten().map(|der| der.to_vec()).collect();
    if certificates.is_empty() {
        return Err(Error::new("the cluster's certificate authority holds no PEM certificate").hint(hint));
    }
    Ok(Some(certificates))
}

/// Fills in the credentials that are stated outright, and says where others come from.
fn identify(choice: &Choice, identity: &mut AuthInfo) -> Result<Source> {
    let user = &choice.user;
    // As in client-go, credentials never travel unencrypted.
    if choice.server.scheme_str() != Some("https") {
        return Ok(Source::Fixed);
    }
    let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
    if has_certificate {
        identity.client_certificate.clone_from(&user.client_certificate);
        identity.client_certificate_data.clone_from(&user.client_certificate_data);
        identity.client_key.clone_from(&user.client_key);
        identity.client_key_data.clone_from(&user.client_key_data);
    }
    identity.token.clone_from(&user.token);
    if let Some(path) = &user.token_file {
        return Ok(Source::TokenFile(path.clone()));
    }
    if user.token.is_some() {
        return Ok(Source::Fixed);
    }
    if user.username.is_some() {
        identity.username.clone_from(&user.username);
        identity.password.clone_from(&user.password);
        return Ok(Source::Fixed);
    }
    match (&user.auth_provider, &user.exec) {
        (Some(provider), _) => provided(provider, identity),
        (None, Some(plugin)) if !has_certificate => {
            Ok(Source::Plugin(Box::new((plugin.clone(), choice.cluster.clone()))))
        }
        _ => Ok(Source::Fixed),
    }
}

fn provided(provider: &AuthProviderConfig, identity: &mut AuthInfo) -> Result<Source> {
    if provider.name != "oidc" {
        return Err(Error::new(format!("the kubeconfig's auth provider {:?} is no longer supported", provider.name))
            .hint("Switch to your cloud's credential plugin, such as kubelogin or gke-gcloud-auth-plugin."));
    }
    // Without a token the request would be anonymous, and its 403 would point at the wrong remedy.
    identity.token = Some(provider.config.get("id-token").map_or("absent", String::as_str).into());
    Ok(Source::Oidc)
}

async fn open(config: &Config, source: &Source) -> Result<Session> {
    let mut config = config.clone();
    let identity = &mut config.auth_info;
    let mut expires = None;
    match source {
        Source::Fixed | Source::Oidc => {}
        Source::TokenFile(path) => match std::fs::read_to_string(path) {
            Ok(token) => identity.token = Some(token.into()),
            Err(_) if identity.token.is_some() => {}
            Err(error) => return Err(Error::from(error).context(format!("cannot read the token file {path}"))),
        },
        Source::Plugin(plugin) => {
            let issued = exec_plugin::run(&plugin.0, &plugin.1).await?;
            expires = issued.expiration_timestamp.and_then(|time| time.parse().ok());
            // A clock that is ahead must not make every request run the plugin.
            expires.take_if(|expiry| *expiry <= Timestamp::now());
            identity.token = (!issued.token.is_empty()).then(|| issued.token.into());
            if !issued.client_key_data.is_empty() {
                identity.client_certificate_data = Some(BASE64_STANDARD.encode(issued.client_certificate_data));
                identity.client_key_data = Some(BASE64_STANDARD.encode(issued.client_key_data).into());
            }
        }
    }
    if let Some(token) = &mut identity.token {
        *token = token.expose_secret().trim().into();
        // kube would panic.
        if HeaderValue::from_str(token.expose_secret()).is_err() {
            return Err(Error::new("the bearer token holds a line break or another control character")
                .hint("Check where it comes from: the kubeconfig, its token file, or a flag."));
        }
    }
    let clients = dial::clients(&config).map_err(|error| {
        Error::new(format!("cannot set up the connection: {error}")).hint("Check the kubeconfig's cluster and user.")
    })?;
    Ok(Session { clients, expires, renewable: AtomicBool::new(false) })
}
