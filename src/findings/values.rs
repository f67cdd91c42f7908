//! A change to the values that the user gives a chart.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct ValueChange {
    /// The key of a scalar or a list, as `--set` takes it.
    pub path: String,
    #[serde(skip)]
    pub keys: Vec<String>,
    /// Each of these is absent where the value is not given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Value>,
}
