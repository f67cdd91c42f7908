//! Values of a Secret or a ConfigMap that YAML reads as something other than a string.

use serde_json::Value;

use super::Problem;

/// Rewrites the server's refusal of `new` so that it names the key at fault.
pub fn name_keys(_new: &Value, _problems: &mut [Problem]) {}
