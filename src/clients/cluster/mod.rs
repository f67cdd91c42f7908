//! The only code that talks to an API server. What is said and answered is in [`crate::k8s::api`].

mod access;
mod credentials;
mod dial;
mod discovery;
mod dry_run;
mod exec_plugin;
mod fetch;
mod jwt;
mod kubeconfig;
mod oidc;
mod proxy;
pub(super) mod read;
mod retry;
mod snapshot;
mod throttle;
mod tls;
mod transport;
mod watch;
pub(super) mod wire;
mod write;

use std::sync::Arc;

pub use access::{Access, parse_duration};
pub use fetch::MANAGED_BY_HELM;
pub use snapshot::Snapshot;
pub use watch::Sighting;

use crate::k8s::api::ApiError;
use crate::util::error::{Error, Result};

/// A connection to one cluster, as one user. Clones share it.
///
/// It bounds its own concurrency, so callers may start any number of requests at once.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    context: String,
    namespace: String,
    storage_namespace: Option<String>,
    server: String,
    transport: transport::Transport,
    discovered: discovery::Cache,
}

impl Cluster {
    /// Chooses the cluster and user as Helm and kubectl do, and gets the credentials. Sends no
    /// request.
    pub async fn connect(access: &Access) -> Result<Self> {
        let choice = kubeconfig::choose(&kubeconfig::Kubeconfig::read(access)?, access)?;
        let credentials = credentials::Credentials::obtain(&choice).await?;
        Ok(Self(Arc::new(Shared {
            server: choice.server_for_display(),
            context: choice.context,
            namespace: choice.namespace,
            storage_namespace: access.storage_namespace.clone(),
            transport: transport::Transport::new(credentials, access),
            discovered: discovery::Cache::default(),
        })))
    }

    /// The kubeconfig context: `in-cluster` for a pod's service account, the server's URL when
    /// flags choose another.
    pub fn context(&self) -> &str {
        &self.0.context
    }

    pub fn namespace(&self) -> &str {
        &self.0.namespace
    }

    /// Where the release records are.
    pub fn storage_namespace(&self) -> &str {
        self.0
            .storage_namespace
            .as_deref()
            .unwrap_or(self.namespace())
    }

    pub fn keeps_records_apart(&self) -> bool {
        self.storage_namespace() != self.namespace()
    }

    pub fn server(&self) -> &str {
        &self.0.server
    }

    /// The error for a request that a command cannot do without. `attempt` reads like "cannot list
    /// the releases".
    pub fn explain(&self, attempt: &str, error: &ApiError) -> Error {
        let cluster = match self.context() {
            context if context == self.server() => self.server().to_owned(),
            context => format!("{} (context {context})", self.server()),
        };
        let explained = match error.code() {
            None => Error::cluster(format!("cannot reach the cluster at {cluster}: {error}")).hint(
                "Check that this is the cluster you mean, and that it is up and reachable from here. \
                 A slow one needs a longer --request-timeout.",
            ),
            Some(401) => Error::cluster(format!("the cluster at {cluster} did not accept your credentials"))
                .hint(self.0.transport.credentials.advice()),
            Some(403) => Error::cluster(error.to_string())
                .hint("Ask for that permission, or use another context. `kubectl auth can-i --list` shows yours."),
            Some(429 | 500..) => Error::cluster(error.to_string()).hint("The API server is busy or unwell. Try again."),
            Some(_) => Error::cluster(error.to_string()),
        };
        explained.context(attempt)
    }

    async fn send(&self, call: &wire::Call) -> Result<wire::Answer, ApiError> {
        self.0.transport.send(call).await
    }
}

/// The names of the kubeconfig's contexts.
pub fn contexts(access: &Access) -> Result<Vec<String>> {
    Ok(kubeconfig::Kubeconfig::read(access)?
        .contexts
        .into_keys()
        .collect())
}
