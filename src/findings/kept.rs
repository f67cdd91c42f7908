//! The values that keep a release's live edits.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::Subject;

#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kept {
    /// What to add to the release's values. It has a secret only under `--show-secrets`.
    pub values: Value,
    pub fields: Vec<KeptField>,
    /// The other fields that these values change.
    pub side_effects: Vec<String>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeptField {
    #[serde(flatten)]
    pub subject: Subject,
    /// As the text report spells it.
    pub field: String,
    /// The keys that keep it. There are none if the chart renders it already.
    pub keys: Vec<String>,
    /// Why it is not kept, if it is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_kept_because: Option<String>,
}
