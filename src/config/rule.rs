//! The rules of `ignore` and `mask`, in the shape of Flux's `driftDetection.ignore`.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Selector;
use super::scalar::{checked, parsed};
use crate::k8s::object::{FieldPattern, ObjectId, Path, annotation, label};
use crate::util::text::plural;

/// Picks fields by path, by who wrote them, or by both.
#[derive(Debug, Clone, Default, JsonSchema)]
#[schemars(with = "RuleFields")]
pub struct Rule {
    pub paths: Vec<FieldPattern>,
    pub managers: Vec<String>,
    pub target: RuleTarget,
    pub reason: Option<String>,
    /// The last day on which it counts, in UTC.
    pub until: Option<Date>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Rule")]
struct RuleFields {
    /// JSON pointers such as /spec/replicas, or in an ignore rule the report's own spelling, such
    /// as containers[web].env[DEBUG]. "" is the whole object, and a * step is any key or item.
    #[serde(default)]
    paths: Vec<Field>,
    /// Names of field managers.
    #[serde(default)]
    managers: Vec<String>,
    /// Which objects the rule is for. Without it, all of them.
    #[serde(default)]
    target: RuleTarget,
    /// Why the rule is there, for whoever reads it.
    reason: Option<String>,
    /// The last day on which an ignore rule counts, in UTC, such as 2027-01-31.
    until: Option<Day>,
}

/// An object has to match all that is stated. The first five are regular expressions for the whole
/// value.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a map such as {kind: Deployment}"
)]
pub struct RuleTarget {
    group: Option<Pattern>,
    version: Option<Pattern>,
    /// In any letter case, and may be the plural.
    kind: Option<Pattern<true>>,
    name: Option<Pattern>,
    namespace: Option<Pattern>,
    #[schemars(with = "Option<String>")]
    label_selector: Option<Selector>,
    #[schemars(with = "Option<String>")]
    annotation_selector: Option<Selector>,
}

impl Rule {
    /// Whether the rule is for this object.
    pub fn selects(&self, id: &ObjectId, object: &Value) -> bool {
        let target = &self.target;
        fits(&target.group, id.group())
            && fits(&target.version, id.version())
            && target.has_kind(&id.kind)
            && fits(&target.name, &id.name)
            && fits(
                &target.namespace,
                id.namespace.as_deref().unwrap_or_default(),
            )
            && target
                .label_selector
                .as_ref()
                .is_none_or(|selector| selector.matches(|key| label(object, key)))
            && target
                .annotation_selector
                .as_ref()
                .is_none_or(|selector| selector.matches(|key| annotation(object, key)))
    }

    /// Whether the JSON pointer is at or beneath one of the paths. A rule without paths covers
    /// everything.
    pub fn covers(&self, pointer: &str) -> bool {
        self.paths.is_empty() || self.paths.iter().any(|it| it.covers_pointer(pointer))
    }

    /// The same for a path, which the report's spelling can name too.
    pub fn covers_path(&self, path: &Path) -> bool {
        self.paths.is_empty() || self.paths.iter().any(|it| it.covers(path))
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.until
            .is_some_and(|last| last < Offset::UTC.to_datetime(now).date())
    }
}

impl RuleTarget {
    /// As it was written.
    pub fn kind(&self) -> Option<&str> {
        self.kind
            .as_ref()?
            .0
            .as_str()
            .strip_prefix("^(?:")?
            .strip_suffix(")$")
    }

    pub fn has_kind(&self, kind: &str) -> bool {
        // An expression such as `.*s` would match every plural.
        let is_literal = || {
            self.kind()
                .is_some_and(|it| it.chars().all(|it| it.is_ascii_alphanumeric() || it == '|'))
        };
        fits(&self.kind, kind) || is_literal() && fits(&self.kind, &plural(kind))
    }
}

impl<'de> Deserialize<'de> for Rule {
    fn deserialize<Source: Deserializer<'de>>(source: Source) -> Result<Self, Source::Error> {
        checked(
            source,
            "a rule such as {paths: [/spec/replicas]}",
            |RuleFields {
                 paths,
                 managers,
                 target,
                 reason,
                 until,
             }| {
                if paths.is_empty() && managers.is_empty() {
                    return Err(
                        "a rule needs paths or managers; for whole objects, write paths: [\"\"]",
                    );
                }
                Ok(Self {
                    paths: paths.into_iter().map(|field| field.0).collect(),
                    managers,
                    target,
                    reason,
                    until: until.map(|day| day.0),
                })
            },
        )
    }
}

#[derive(JsonSchema)]
#[schemars(inline)]
struct Field(#[schemars(with = "String")] FieldPattern);

impl<'de> Deserialize<'de> for Field {
    fn deserialize<Source: Deserializer<'de>>(source: Source) -> Result<Self, Source::Error> {
        parsed(source, "a JSON pointer", |path| path.parse().map(Self))
    }
}

#[derive(JsonSchema)]
#[schemars(inline)]
struct Day(#[schemars(with = "String")] Date);

impl<'de> Deserialize<'de> for Day {
    fn deserialize<Source: Deserializer<'de>>(source: Source) -> Result<Self, Source::Error> {
        parsed(source, "a date", |text| {
            let day = text.strip_suffix('Z').unwrap_or(text).parse();
            day.map(Self)
                .map_err(|_| format!("{text:?} is not a date such as 2027-01-31"))
        })
    }
}

#[derive(Debug, Clone, JsonSchema)]
#[schemars(inline)]
struct Pattern<const ANY_CASE: bool = false>(#[schemars(with = "String")] Regex);

fn fits<const ANY_CASE: bool>(pattern: &Option<Pattern<ANY_CASE>>, text: &str) -> bool {
    pattern
        .as_ref()
        .is_none_or(|pattern| pattern.0.is_match(text))
}

impl<'de, const ANY_CASE: bool> Deserialize<'de> for Pattern<ANY_CASE> {
    fn deserialize<Source: Deserializer<'de>>(source: Source) -> Result<Self, Source::Error> {
        parsed(source, "a regular expression", |pattern| {
            // As in Flux, an empty pattern states nothing.
            let anchored = if pattern.is_empty() {
                String::new()
            } else {
                format!("^(?:{pattern})$")
            };
            RegexBuilder::new(&anchored)
                .case_insensitive(ANY_CASE)
                .build()
                .map(Self)
                .map_err(|error| {
                    let error = error.to_string();
                    let fault = error
                        .lines()
                        .last()
                        .unwrap_or_default()
                        .trim_start_matches("error: ");
                    format!("{pattern:?} is not a regular expression ({fault}); any text is .*")
                })
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rule(text: &str) -> Rule {
        serde_yaml::from_str(text).unwrap()
    }

    #[test]
    fn a_path_covers_whole_steps_at_and_beneath_it() {
        let paths =
            rule("paths: [/spec/replicas, /spec/containers/*/image, /metadata/labels/a~1b]");
        for pointer in [
            "/spec/replicas",
            "/spec/replicas/x",
            "/spec/containers/3/image",
            "/metadata/labels/a~1b",
        ] {
            assert!(paths.covers(pointer), "{pointer}");
        }
        for pointer in [
            "",
            "/spec",
            "/spec/replicasMax",
            "/spec/containers/3",
            "/metadata/labels/a/b",
        ] {
            assert!(!paths.covers(pointer), "{pointer}");
        }
        assert!(
            rule("paths: ['']").covers("")
                && rule("paths: ['']").covers("/a")
                && rule("managers: [m]").covers("/a")
        );
    }

    #[test]
    fn a_target_matches_whole_values_and_all_of_them() {
        let object = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {
            "name": "web-1", "namespace": "prod", "labels": {"tier": "web"}, "annotations": {"skip": "true"}}});
        let selects = |target| {
            rule(&format!("{{paths: [''], target: {{{target}}}}}"))
                .selects(&ObjectId::of(&object), &object)
        };
        for target in [
            "",
            "group: ''",
            "group: apps, version: v1, kind: deployment, name: 'web.*', namespace: test|prod",
            "labelSelector: tier=web, annotationSelector: skip",
        ] {
            assert!(selects(target), "{target}");
        }
        for target in [
            "name: web",
            "name: web|x",
            "name: WEB-1",
            "group: batch",
            "version: v2",
            "kind: Deployment, namespace: test",
            "labelSelector: skip",
            "annotationSelector: tier",
        ] {
            assert!(!selects(target), "{target}");
        }
    }
}
