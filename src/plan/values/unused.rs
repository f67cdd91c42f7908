//! Picks the given values that seem to have no effect. Only a render can then show that one has
//! none.
//!
//! A render alone cannot tell a misspelt key from one behind a switch that is off, so a suspect is
//! a key that the chart neither declares nor mentions.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{at, leaves, spelt};
use crate::config::WarningReason;
use crate::findings::{Subject, Warning};
use crate::k8s::object::items;
use crate::k8s::patch::json;

/// What a template does with a map when it uses all of it, or hands it on.
const WHOLE_USES: [&str; 11] = [
    "toYaml", "toJson", "toToml", "range", "with", "merge", "tpl", "include", "template", "index",
    ":=",
];
/// The least Jaro-Winkler similarity at which a key is offered in another's place.
const SIMILAR: f64 = 0.88;

/// What a chart says about its values.
#[derive(Default)]
pub struct ChartOutline {
    /// Its `Chart.yaml`.
    pub metadata: Value,
    pub defaults: Value,
    /// The text of all its templates.
    pub templates: String,
    pub subcharts: Vec<ChartOutline>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Suspect {
    pub keys: Vec<String>,
    /// The key that was probably meant.
    likely: Option<String>,
    /// The last revision's chart had it.
    was_declared: bool,
    is_truthy: bool,
}

impl Suspect {
    /// For `--set-literal`: another value, which is also the opposite as a condition.
    pub fn altered(&self) -> String {
        format!(
            "{}={}",
            self.keys.join("."),
            if self.is_truthy { "" } else { "altered" }
        )
    }

    pub fn warning(&self, release: &str) -> Warning {
        let cause = if self.was_declared {
            ", since the new chart no longer has it"
        } else {
            ""
        };
        let remedy = match &self.likely {
            Some(likely) => format!("Did you mean {likely}?"),
            None => "Remove it, or look for the right key in the chart's values.yaml.".to_owned(),
        };
        let message = format!("the value {} has no effect{cause}", spelt(&self.keys));
        Warning::new(
            WarningReason::UnusedValues,
            Subject::release(release),
            message,
            remedy,
        )
    }
}

impl ChartOutline {
    /// Each subchart under each key that its values have, with its entry in the dependencies.
    fn dependencies(&self) -> Vec<(&str, &Value, &Self)> {
        let mut found = Vec::new();
        for subchart in &self.subcharts {
            let name = &subchart.metadata["name"];
            let mut entries: Vec<_> = items(&self.metadata["dependencies"])
                .iter()
                .filter(|it| it["name"] == *name)
                .collect();
            entries.extend(entries.is_empty().then_some(&Value::Null));
            found.extend(entries.into_iter().filter_map(|entry| {
                let key = entry["alias"]
                    .as_str()
                    .filter(|it| !it.is_empty())
                    .or(name.as_str())?;
                Some((key, entry, subchart))
            }));
        }
        found
    }

    /// The defaults with those of the subcharts. See `CoalesceValues` in Helm's `coalesce.go`.
    pub fn declared(&self) -> Value {
        let mut declared = json!({});
        for (key, _, subchart) in self.dependencies() {
            let inner = subchart.declared();
            let global = json!({"global": inner.get("global").cloned().unwrap_or(json!({}))});
            declared = overlaid(&overlaid(&declared, &global), &json!({key: inner}));
        }
        overlaid(&declared, &self.defaults)
    }

    /// Its own templates, and those of the subcharts that `is_wanted` picks.
    fn texts(&self, is_wanted: &impl Fn(&Self) -> bool) -> Vec<&str> {
        let inner = self
            .subcharts
            .iter()
            .filter(|it| is_wanted(it))
            .flat_map(|it| it.texts(is_wanted));
        inner.chain([self.templates.as_str()]).collect()
    }

    /// The values that Helm itself reads to choose subcharts, as paths from this chart.
    fn switches(&self) -> impl Iterator<Item = &str> {
        let conditions = items(&self.metadata["dependencies"])
            .iter()
            .filter_map(|it| it["condition"].as_str());
        conditions.flat_map(|it| it.split(',')).map(str::trim)
    }
}

/// Unlike a merge patch, this keeps a key whose value is null, which is how a chart declares one.
fn overlaid(base: &Value, over: &Value) -> Value {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            let mut merged = base.clone();
            for (key, value) in over {
                merged.insert(
                    key.clone(),
                    overlaid(base.get(key).unwrap_or(&Value::Null), value),
                );
            }
            merged.into()
        }
        (_, Value::Null) => base.clone(),
        _ => over.clone(),
    }
}

struct Search<'a> {
    declared: &'a Value,
    /// The defaults of the last revision's chart.
    earlier: &'a Value,
    effective: &'a Value,
    /// Every template, and the values, in which `tpl` may find templates too.
    everything: Vec<&'a str>,
    switches: BTreeSet<String>,
}

/// The chart whose values a key is among, and how many keys lead to them.
#[derive(Clone, Copy)]
struct Scope<'a> {
    chart: &'a ChartOutline,
    depth: usize,
}

pub fn suspects(chart: &ChartOutline, given: &Value, earlier_defaults: &Value) -> Vec<Suspect> {
    let declared = chart.declared();
    let effective = json::apply(&declared, given);
    let in_values: String = leaves(&effective)
        .values()
        .map(|it| it.as_str().map_or_else(|| it.to_string(), Into::into))
        .filter(|it| it.contains("{{"))
        .collect();
    let mut search = Search {
        declared: &declared,
        earlier: earlier_defaults,
        effective: &effective,
        everything: [chart.texts(&|_| true), vec![&in_values]].concat(),
        switches: chart.switches().map(String::from).collect(),
    };
    search.under(&[], given, Scope { chart, depth: 0 })
}

impl<'a> Search<'a> {
    fn under(&mut self, parents: &[&str], given: &Value, scope: Scope<'a>) -> Vec<Suspect> {
        let is_off = at(self.effective, parents)
            .is_some_and(|it| it["enabled"] == false || it["create"] == false);
        let mut found = Vec::new();
        for (key, value) in given.as_object().into_iter().flatten() {
            let (keys, is_at_top) = (
                [parents, &[key.as_str()]].concat(),
                parents.len() == scope.depth,
            );
            let subchart = scope
                .chart
                .dependencies()
                .into_iter()
                .find(|(name, ..)| is_at_top && name == key);
            match (subchart, at(self.declared, &keys)) {
                _ if is_at_top && ["tags", "exports"].contains(&key.as_str()) => {}
                (Some((_, entry, chart)), _) if self.is_enabled(parents, entry) => {
                    let prefix = keys.join(".");
                    self.switches
                        .extend(chart.switches().map(|it| format!("{prefix}.{it}")));
                    found.extend(self.under(
                        &keys,
                        value,
                        Scope {
                            chart,
                            depth: keys.len(),
                        },
                    ));
                }
                (Some(_), _) => {}
                _ if is_at_top && key == "global" => found.extend(self.under(&keys, value, scope)),
                (_, Some(Value::Object(fields))) if !fields.is_empty() && !is_off => {
                    found.extend(self.under(&keys, value, scope))
                }
                (_, Some(_)) => {}
                // Under a switch that is off, only an attempt at the switch itself is a mistake.
                (_, None) if is_off && !is_slip(key, "enabled") => {}
                (_, None) => found.extend(self.suspect(&keys, value, scope)),
            }
        }
        found
    }

    fn is_enabled(&self, parents: &[&str], dependency: &Value) -> bool {
        let values = at(self.effective, parents).unwrap_or(&Value::Null);
        let mut conditions = dependency["condition"]
            .as_str()
            .unwrap_or_default()
            .split(',');
        let by_condition = conditions
            .find_map(|it| at(values, &it.trim().split('.').collect::<Vec<_>>())?.as_bool());
        let tags = items(&dependency["tags"])
            .iter()
            .filter_map(|tag| self.effective["tags"][tag.as_str()?].as_bool());
        by_condition.or(tags.max()).unwrap_or(true)
    }

    fn suspect(&self, keys: &[&str], value: &Value, scope: Scope<'a>) -> Option<Suspect> {
        let (key, parents) = keys.split_last()?;
        let path = keys.join(".");
        // The first are names in a free-form map. The others only hold YAML anchors.
        let is_no_setting = keys.iter().any(|it| it.contains(['.', '[', '=', '/']))
            || key.starts_with("x-")
            || key.starts_with('_');
        let is_switch = self
            .switches
            .iter()
            .any(|it| *it == path || it.starts_with(&format!("{path}.")));
        if is_no_setting || is_switch || value.is_null() || *value == json!({}) {
            return None;
        }
        let own = match keys[scope.depth] {
            "global" => self.everything.clone(),
            _ => {
                let libraries = scope.chart.texts(&|it| it.metadata["type"] == "library");
                [libraries, Vec::from_iter(self.everything.last().copied())].concat()
            }
        };
        let parent = parents[scope.depth..].last().copied().unwrap_or("Values");
        let was_declared = at(self.earlier, keys).is_some();
        let is_mentioned = uses(&own, &format!("{parent}.{key}")).next().is_some()
            || parents.last().is_some_and(|it| {
                uses(&self.everything, &format!("{it}.{key}"))
                    .next()
                    .is_some()
            })
            || !was_declared && is_mentioned_loosely(&own, key);
        if is_mentioned {
            return None;
        }
        let siblings = self.siblings(parents, parent, &own);
        let slip = siblings.iter().find(|it| is_slip(key, it));
        let mut maps = parents[scope.depth..]
            .iter()
            .copied()
            .chain((parents.len() == scope.depth).then_some("Values"));
        if slip.is_none() && !was_declared && maps.any(|it| is_used_whole(&own, it)) {
            return None;
        }
        let beside = |sibling: &String| spelt(&[parents, &[sibling.as_str()]].concat());
        let alias = scope
            .chart
            .dependencies()
            .into_iter()
            .find(|(.., it)| parents.len() == scope.depth && it.metadata["name"] == *key);
        let alias = alias.map(|(alias, ..)| alias.to_owned());
        let likely = slip
            .or(alias.as_ref())
            .map(beside)
            .or_else(|| self.moved(keys))
            .or_else(|| self.renamed(keys, &siblings).map(beside));
        let is_truthy = ![json!(false), json!(0), json!(""), json!([])].contains(value);
        Some(Suspect {
            keys: keys.iter().map(|it| (*it).to_owned()).collect(),
            likely,
            was_declared,
            is_truthy,
        })
    }

    /// The keys that the chart declares, or that its templates read, in the same map.
    fn siblings(&self, parents: &[&str], parent: &str, templates: &[&str]) -> BTreeSet<String> {
        let declared = at(self.declared, parents)
            .and_then(Value::as_object)
            .into_iter()
            .flatten();
        let prefix = format!(".{parent}.");
        let read = templates
            .iter()
            .flat_map(|text| text.split(&prefix).skip(1))
            .filter_map(|rest| rest.split(|it| !is_in_name(it)).next());
        declared
            .map(|(key, _)| key.as_str())
            .chain(read)
            .map(String::from)
            .collect()
    }

    /// The one place where the chart declares the same key, or the one new place among several.
    fn moved(&self, keys: &[&str]) -> Option<String> {
        let declared = leaves(self.declared);
        let places: BTreeSet<_> = declared
            .keys()
            .filter_map(|it| Some(&it[..=it.iter().position(|key| Some(key) == keys.last())?]))
            .collect();
        let new: Vec<_> = places
            .iter()
            .filter(|it| at(self.earlier, it).is_none())
            .collect();
        match (&new[..], places.len()) {
            ([place], _) => Some(spelt(place)),
            (_, 1) => places.first().map(|place| spelt(place)),
            _ => None,
        }
    }

    /// A new key beside it that has its old default, or else one that is much like it.
    fn renamed<'s>(&self, keys: &[&str], siblings: &'s BTreeSet<String>) -> Option<&'s String> {
        let (key, parents) = keys.split_last()?;
        let is_heir = |sibling: &&String| {
            let place = [parents, &[sibling.as_str()]].concat();
            at(self.earlier, &place).is_none()
                && at(self.earlier, keys).is_some_and(|old| at(self.declared, &place) == Some(old))
        };
        let similarity =
            |sibling: &String| strsim::jaro_winkler(&key.to_lowercase(), &sibling.to_lowercase());
        let candidates = siblings
            .iter()
            .filter(|it| is_heir(it) || similarity(it) >= SIMILAR);
        candidates.max_by(|one, other| similarity(one).total_cmp(&similarity(other)))
    }
}

/// Whether `typed` is `meant` but for its letter case, or a slip of the fingers.
fn is_slip(typed: &str, meant: &str) -> bool {
    let most = match typed.len() {
        ..4 => 0,
        4..9 => 1,
        _ => 2,
    };
    strsim::damerau_levenshtein(&typed.to_lowercase(), &meant.to_lowercase()) <= most
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The text before and after each `.name` in the templates.
fn uses<'t>(texts: &[&'t str], name: &str) -> impl Iterator<Item = (&'t str, &'t str)> {
    let field = format!(".{name}");
    let places = texts.iter().flat_map(move |text| {
        let starts: Vec<_> = text
            .match_indices(&field)
            .map(|(start, it)| (&text[..start], &text[start + it.len()..]))
            .collect();
        starts
    });
    places.filter(|(_, after)| !after.starts_with(is_in_name))
}

/// Whether a template reads a key of this name from a map that cannot be told from the text: by
/// `index`, inside `with`, or through a variable.
fn is_mentioned_loosely(texts: &[&str], key: &str) -> bool {
    let quoted = format!("\"{key}\"");
    texts.iter().any(|text| text.contains(&quoted))
        || uses(texts, key).any(|(before, _)| !before.trim_end_matches(is_in_name).ends_with('.'))
}

/// Whether a template may use any key of a map of this name.
fn is_used_whole(texts: &[&str], name: &str) -> bool {
    uses(texts, name)
        .filter(|(_, after)| !after.starts_with('.'))
        .any(|(before, after)| {
            let action = [before.rsplit("{{").next(), after.split("}}").next()];
            action
                .into_iter()
                .flatten()
                .any(|part| WHOLE_USES.iter().any(|it| part.contains(it)))
        })
}
