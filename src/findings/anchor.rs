//! What ties a plan to one cluster.

use serde::Serialize;

/// What names the cluster, the same for every account and at every address.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub enum Anchor {
    /// The uid of the release's last record.
    Record(String),
    /// The uid of its namespace.
    Namespace(String),
    MissingNamespace,
    UnreadableNamespace,
}

impl Anchor {
    /// A note for a digest that another cluster could have too.
    pub fn caveat(&self, namespace: &str) -> Option<String> {
        let why = match self {
            Self::Record(_) | Self::Namespace(_) => return None,
            Self::MissingNamespace => "does not exist yet",
            Self::UnreadableNamespace => "cannot be read",
        };
        Some(format!(
            "The digest is not pinned to this cluster: the cluster holds no record of the release, and namespace {namespace} {why}."
        ))
    }
}
