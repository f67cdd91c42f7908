//! The two spellings of a Secret's values.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

pub fn is_secret(object: &Value) -> bool {
    object["kind"] == "Secret" && object["apiVersion"] == "v1"
}

/// Whether a secret may stand at this JSON pointer, in a Secret or in another object.
pub fn may_be_at(pointer: &str, in_secret: bool) -> bool {
    // kubectl, kapp and Fleet each keep a copy of the whole object in an annotation.
    let annotation = pointer.strip_prefix("/metadata/annotations/");
    let is_copy =
        annotation.is_some_and(|name| name.contains("applied") || name.ends_with("original"));
    // Every field but these, so that a misspelt `stringData` is hidden too.
    let is_public = ["apiVersion", "kind", "metadata", "type", "immutable"]
        .contains(&pointer.split('/').nth(1).unwrap_or_default());
    is_copy || in_secret && !is_public
}

/// Moves `stringData` into `data`, as the server does. Other objects stay as they are.
pub fn fold_string_data(object: &mut Value) {
    let is_foldable = is_secret(object) && (object["data"].is_object() || object["data"].is_null());
    let Some(fields) = object.as_object_mut().filter(|_| is_foldable) else {
        return;
    };
    if let Some(Value::Object(entries)) = fields.remove("stringData") {
        for (key, value) in entries {
            object["data"][key] = encoded(&value);
        }
    }
}

/// A value under `stringData` as it is under `data`.
pub fn encoded(value: &Value) -> Value {
    let text = if value.is_null() {
        Some("")
    } else {
        value.as_str()
    };
    text.map_or_else(|| value.clone(), |text| STANDARD.encode(text).into())
}

/// The text of a value under `data`, if it is text.
pub fn decode(value: &str) -> Option<String> {
    String::from_utf8(STANDARD.decode(value.replace(['\r', '\n'], "")).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn string_data_wins_a_tie() {
        let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "eA==", "b": "eA=="}, "stringData": {"a": "hi"}});
        fold_string_data(&mut secret);
        assert_eq!(
            secret,
            json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "aGk=", "b": "eA=="}})
        );
    }
}
