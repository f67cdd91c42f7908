//! Values of a Secret or a ConfigMap that YAML reads as something other than a string.

use serde_json::Value;

use crate::findings::BlockerReason;
use crate::k8s::object::{ObjectId, Path};
use crate::plan::Problem;
use crate::util::text::some_of;

const MOST_KEYS: usize = 8;

/// Rewrites the server's refusal of `new` so that it names the key at fault.
///
/// The server cannot decode such an object, so it has no other reason to find it invalid yet. Its
/// own words name no key under a client-side apply, and quote the value under a server-side one.
pub fn name_keys(new: &Value, problems: &mut [Problem]) {
    let id = ObjectId::of(new);
    let fields = match () {
        () if id.is("", "Secret") => ["data", "stringData"],
        () if id.is("", "ConfigMap") => ["binaryData", "data"],
        () => return,
    };
    let [encoded, plain] = fields.map(|field| faults(new, field));
    let remedy = match (encoded.is_empty(), plain.is_empty()) {
        (true, true) => return,
        (true, false) => "Quote each such value in the chart, as with `| quote`.".to_owned(),
        (false, _) => {
            format!(
                "Quote each such value in the chart, and under {} encode it too, as with `| toString | b64enc | quote`.",
                fields[0]
            )
        }
    };
    let message = format!(
        "{}, where a string is needed",
        some_of(&[encoded, plain].concat(), MOST_KEYS)
    );
    for problem in problems
        .iter_mut()
        .filter(|problem| problem.reason == BlockerReason::Invalid)
    {
        (problem.message, problem.remedy) = (message.clone(), Some(remedy.clone()));
    }
}

fn faults(object: &Value, field: &str) -> Vec<String> {
    let faults = object[field]
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(key, value)| {
            let found = match value {
                Value::String(_) | Value::Null => return None,
                Value::Number(_) => "a number",
                Value::Bool(_) => "a boolean",
                Value::Array(_) => "a list",
                Value::Object(_) => "a map",
            };
            Some(format!("{} is {found}", Path::of_fields(&[field, key])))
        });
    faults.collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn messages(object: Value) -> [String; 2] {
        let mut problems = [BlockerReason::Invalid, BlockerReason::Denied]
            .map(|reason| Problem::new(reason, "refused"));
        name_keys(&object, &mut problems);
        problems.map(|problem| problem.message)
    }

    #[test]
    fn each_key_is_named_without_its_value() {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"pin": 4711, "tls.on": true, "a": "b"}});
        let expected = "stringData.pin is a number and stringData[tls.on] is a boolean, where a string is needed";
        assert_eq!(messages(secret), [expected, "refused"]);
    }

    #[test]
    fn other_refusals_keep_the_servers_words() {
        assert_eq!(
            messages(
                json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "1", "b": null}})
            ),
            ["refused"; 2]
        );
        assert_eq!(
            messages(json!({"apiVersion": "example.com/v1", "kind": "Secret", "data": {"a": 1}})),
            ["refused"; 2]
        );
    }
}
