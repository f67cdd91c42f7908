//! Hands the fields of one manager to Helm's server-side one, by editing `managedFields`.

use serde_json::{Map, Value, json};

use super::Managers;
use super::field_set::Members;

/// The `managedFields` in which Helm applied what `manager` wrote and `stated` has. `None` if
/// `manager` owns nothing.
///
/// The rest of what `manager` owned is the server's defaults, which Helm's apply would not have
/// owned either.
pub fn to_helm(object: &Value, manager: &str, stated: &Value) -> Option<Value> {
    let entries = object["metadata"]["managedFields"].as_array()?;
    let (mut kept, mut handed, mut helm) = (Vec::new(), Vec::new(), None);
    for (entry, owner) in entries.iter().zip(Managers::of(object).iter()) {
        match owner {
            _ if owner.name == manager => handed.push(entry),
            _ if owner.is_helm() && owner.applies => helm = Some(entry.clone()),
            _ => kept.push(entry.clone()),
        }
    }
    let first = handed.first()?;
    let mut helm = helm.unwrap_or_else(|| {
        json!({"manager": "helm", "operation": "Apply", "apiVersion": first["apiVersion"], "time": first["time"],
            "fieldsType": "FieldsV1", "fieldsV1": {}})
    });
    for part in handed
        .into_iter()
        .filter_map(|entry| stated_part(&entry["fieldsV1"], stated))
    {
        unite(&mut helm["fieldsV1"], part);
    }
    Some(std::iter::once(helm).chain(kept).collect())
}

/// The members of `set` for which `stated` has a value; `None` if there are none.
fn stated_part(set: &Value, stated: &Value) -> Option<Value> {
    let (mut part, mut members) = (Map::new(), Members::of(stated));
    for (member, node) in set.as_object()? {
        let Some(value) = members.find(member) else {
            continue;
        };
        let is_item = !member.starts_with("f:");
        match stated_part(node, value) {
            Some(mut inner) => {
                if is_item && node.get(".").is_some() {
                    inner["."] = json!({});
                }
                part.insert(member.clone(), inner);
            }
            None if node == &json!({}) || is_item && node.get(".").is_some() => {
                part.insert(member.clone(), json!({}));
            }
            None => {}
        }
    }
    (!part.is_empty()).then_some(Value::Object(part))
}

pub(super) fn unite(set: &mut Value, other: Value) {
    let (Value::Object(members), Value::Object(others)) = (set, other) else {
        return;
    };
    for (member, mut node) in others {
        let Some(known) = members.get_mut(&member) else {
            members.insert(member, node);
            continue;
        };
        // A member with nothing beneath it is written `{}`, and needs a "." once something is.
        if (*known == json!({})) != (node == json!({})) {
            node["."] = json!({});
        }
        unite(known, node);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, operation: &str, fields: Value) -> Value {
        json!({"manager": manager, "operation": operation, "apiVersion": "v1", "time": "2026-01-02T03:04:05Z",
            "fieldsType": "FieldsV1", "fieldsV1": fields})
    }

    fn object(entries: &[Value]) -> Value {
        json!({"metadata": {"managedFields": entries}})
    }

    #[test]
    fn helm_gets_the_stated_fields_and_not_the_defaults() {
        let (http, dns) = (
            r#"k:{"port":80,"protocol":"TCP"}"#,
            r#"k:{"port":53,"protocol":"UDP"}"#,
        );
        let stated =
            json!({"ports": [{"port": 80, "name": "http"}, {"port": 53, "protocol": "UDP"}]});
        let helm = json!({"f:ports": {http: {".": {}, "f:port": {}}}});
        let ours = json!({"f:type": {}, "f:ports": {".": {},
            http: {"f:name": {}}, dns: {".": {}, "f:port": {}, "f:protocol": {}, "f:targetPort": {}}}});
        let other = entry("kubectl", "Update", json!({"f:selector": {}}));
        let live = object(&[
            entry("helm", "Apply", helm),
            other.clone(),
            entry("ours", "Update", ours),
        ]);
        let expected = json!({"f:ports":
            {http: {".": {}, "f:port": {}, "f:name": {}}, dns: {".": {}, "f:port": {}, "f:protocol": {}}}});
        assert_eq!(
            to_helm(&live, "ours", &stated),
            Some(json!([entry("helm", "Apply", expected), other]))
        );
    }

    #[test]
    fn an_object_that_helm_never_applied_gets_its_entry() {
        let live = object(&[entry(
            "ours",
            "Update",
            json!({"f:data": {".": {}, "f:a": {}}}),
        )]);
        let stated = json!({"data": {"a": "1"}});
        assert_eq!(
            to_helm(&live, "ours", &stated),
            Some(json!([entry(
                "helm",
                "Apply",
                json!({"f:data": {"f:a": {}}})
            )]))
        );
        assert_eq!(to_helm(&live, "nobody", &stated), None);
    }

    #[test]
    fn a_member_stays_one_when_it_gains_children() {
        let mut set = json!({"f:a": {}, "f:b": {"f:x": {}}});
        unite(&mut set, json!({"f:a": {"f:x": {}}, "f:b": {}}));
        assert_eq!(
            set,
            json!({"f:a": {".": {}, "f:x": {}}, "f:b": {".": {}, "f:x": {}}})
        );
    }
}
