//! The name by which a connection is known.

/// Stands in for the context of a pod that uses its service account.
pub const IN_CLUSTER: &str = "in-cluster";

/// Whether `--context` can name it. A server that flags choose is known by its URL.
pub fn is_in_kubeconfig(context: &str) -> bool {
    !context.is_empty() && !context.contains("://") && context != IN_CLUSTER
}
