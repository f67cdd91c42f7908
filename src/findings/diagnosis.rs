//! Why a release is failed or unhealthy, and the way back.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Subject, ValueChange};

#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    /// The recent ones, the latest last.
    pub revisions: Vec<Revision>,
    pub unhealthy: Vec<Unhealthy>,
    /// The last revision that went through, before the current one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_good_revision: Option<u64>,
    /// The command to run next, if something is wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub way_back: Option<String>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub revision: u64,
    pub status: String,
    pub chart_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// Helm's, which for a failed revision is its error.
    pub description: String,
    /// How they differ from those of the revision before, if that is still stored.
    pub values: Vec<ValueChange>,
}

/// An object that is not ready.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Unhealthy {
    #[serde(flatten)]
    pub subject: Subject,
    pub message: String,
    /// Those of its pods that are not ready.
    pub pods: Vec<PodTrouble>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct PodTrouble {
    pub name: String,
    /// Kubernetes' word for it, such as `ImagePullBackOff`.
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}
