//! `--rename`: the record under its new name, and what of the chart will follow that name.

use regex::Regex;
use serde_json::Value;

use super::creatable;
use crate::k8s::object::ObjectId;
use crate::release::{Record, manifest, record_name};
use crate::util::error::{Error, Result};
use crate::util::text::{shell_word, some_of};

const LONGEST_NAME: usize = 53;
const MOST_NAMED: usize = 8;

/// See `ValidateReleaseName` in Helm's `pkg/chart/v2/util/validate_name.go`.
pub fn check(name: &str) -> Result<()> {
    let is_part = |part: &str| {
        !part.is_empty()
            && part.trim_matches('-') == part
            && part
                .chars()
                .all(|it| matches!(it, 'a'..='z' | '0'..='9' | '-'))
    };
    if name.len() <= LONGEST_NAME && name.split('.').all(is_part) {
        return Ok(());
    }
    Err(
        Error::usage(format!("{name:?} cannot be a release's name")).hint(format!(
            "Use at most {LONGEST_NAME} lower-case letters, digits, hyphens and dots."
        )),
    )
}

/// The storage object of the same revision under `name`.
pub fn renamed(stored: &Value, record: &Record, name: &str) -> Result<Value> {
    let mut object = record.with_name(name).to_storage(&creatable(stored))?;
    object["metadata"]["name"] = record_name(name, record.revision()).into();
    object["metadata"]["labels"]["name"] = name.into();
    Ok(object)
}

/// What the next upgrade will do to the objects that have the release's name in theirs, or in
/// their selector. A record lacks the subcharts, so it cannot be rendered to find out.
pub fn warnings(record: &Record, new_name: &str) -> Vec<String> {
    let Ok(word) = Regex::new(&format!(
        r"(^|[^a-z0-9]){}($|[^a-z0-9])",
        regex::escape(record.name())
    )) else {
        return Vec::new();
    };
    let (templates, mut overrides) = (record.templates(), Vec::new());
    [record.values(), record.default_values()]
        .iter()
        .for_each(|it| name_overrides(it, &mut overrides));
    let follows = |text: &str| {
        let is_literal = |line: &str| {
            line.rsplit(':')
                .next()
                .is_some_and(|it| it.trim_matches([' ', '"', '\'', '\r']) == text)
        };
        word.is_match(text)
            && !templates
                .iter()
                .flat_map(|(_, it)| it.lines())
                .any(is_literal)
    };
    let (mut named, mut selecting) = (Vec::new(), Vec::new());
    for object in manifest::readable_objects(manifest::documents(record.manifest())) {
        let id = ObjectId::of(&object);
        let selector = object["spec"]["selector"]["matchLabels"]
            .as_object()
            .into_iter()
            .flatten();
        // The chart's own name is often the release's too, and stays.
        let mut selector = selector
            .filter(|(key, _)| !key.ends_with("/name"))
            .filter_map(|(_, it)| it.as_str());
        if follows(&id.name) && !overrides.iter().any(|it| id.name.starts_with(it)) {
            named.push(id);
        } else if id.group() == "apps" && selector.any(follows) {
            selecting.push(id.to_string());
        }
    }
    named.sort_by_key(|id| !id.holds_data() && !id.is("apps", "StatefulSet"));
    let data = named
        .first()
        .is_some_and(|id| id.holds_data() || id.is("apps", "StatefulSet"));
    let named: Vec<_> = named.iter().map(ToString::to_string).collect();
    let of_names = (!named.is_empty()).then(|| {
        format!(
            "The names of {} seem to follow the release's. The next upgrade then deletes these objects and creates others{}. \
             Many charts keep their names if you set fullnameOverride.",
            some_of(&named, MOST_NAMED),
            if data { ", which start without the data" } else { "" }
        )
    });
    let of_selectors = (!selecting.is_empty()).then(|| {
        format!("The selector of {} seems to follow the release's name. It is immutable, so the next upgrade then fails.", some_of(&selecting, MOST_NAMED))
    });
    let mut warnings: Vec<_> = of_names.into_iter().chain(of_selectors).collect();
    if !warnings.is_empty() {
        warnings.push(format!(
            "Before that upgrade, `helm drift diff {} CHART` shows exactly what it will do.",
            shell_word(new_name)
        ));
    }
    warnings
}

fn name_overrides(values: &Value, found: &mut Vec<String>) {
    for (key, value) in values.as_object().into_iter().flatten() {
        match value.as_str() {
            Some(name) if key == "fullnameOverride" && !name.is_empty() => {
                found.push(name.to_owned())
            }
            _ => name_overrides(value, found),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::object::secret;

    #[test]
    fn a_name_follows_unless_a_template_or_a_value_fixes_it() {
        let object = |kind: &str, name: &str| {
            let spec = json!({"selector": {"matchLabels": {"instance": "shop"}}});
            format!(
                "---\n{}\n",
                json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
            )
        };
        let manifest = [
            ("Deployment", "shop-web"),
            ("StatefulSet", "shop-db"),
            ("DaemonSet", "shop-agent"),
            ("DaemonSet", "workshop"),
        ];
        let template = json!({"name": "templates/a.yaml", "data": secret::encoded(&json!("name: \"shop-agent\"\n"))});
        let record = json!({"name": "shop", "manifest": manifest.map(|(kind, name)| object(kind, name)).concat(),
            "config": {"db": {"fullnameOverride": "shop-db"}}, "chart": {"templates": [template]}});
        let found = warnings(&Record::from_json(&record.to_string()).unwrap(), "store");
        assert!(
            found[0].starts_with("The names of Deployment/shop-web seem")
                && !found[0].contains("data"),
            "{found:?}"
        );
        assert!(
            found[1]
                .contains("of StatefulSet/shop-db, DaemonSet/shop-agent and DaemonSet/workshop"),
            "{found:?}"
        );
    }

    #[test]
    fn a_new_name_is_one_that_helm_takes() {
        assert!(check("a.b-1").is_ok());
        for name in ["", "A", "-a", "a..b", "a/b", &"a".repeat(54)] {
            assert!(check(name).is_err(), "{name}");
        }
    }
}
