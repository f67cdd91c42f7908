//! The name by which a connection is known.

/// Stands in for the context of a pod that uses its service account.
pub const IN_CLUSTER: &str = "in-cluster";

/// Whether `--context` can name it. A connection that flags alone describe has an empty name.
pub fn is_in_kubeconfig(context: &str) -> bool {
    !context.is_empty() && context != IN_CLUSTER
}
