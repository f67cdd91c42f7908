//! The keys of `.helm-drift.yaml`, and how a release's settings combine with the top-level ones.
//!
//! The two levels repeat their keys because serde's `flatten` would lose both misspelt keys and
//! line numbers.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::scalar::{Switch, checked, parsed, refused};
use super::{CrdPolicy, FailOn, Mapping, MappingSource, RiskReason, Rule, Settings};
use crate::k8s::object::FieldPattern;

/// The settings of helm drift and kubectl release-fix.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(
    default,
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a map of settings"
)]
#[schemars(title = ".helm-drift.yaml")]
pub struct File {
    /// The version of this format.
    #[serde(rename = "version", deserialize_with = "known_version")]
    #[schemars(with = "u8", extend("const" = 1, "default" = 1))]
    _version: (),
    /// Differences that are not reported.
    ignore: Vec<Rule>,
    /// Fields whose values are hidden like those of a Secret.
    #[serde(deserialize_with = "mask_rules")]
    mask: Vec<Rule>,
    /// More field managers whose additions count as drift.
    human_managers: Vec<String>,
    /// Replace objects instead of patching them.
    force: Option<Switch>,
    /// Delete and create the objects whose immutable fields change.
    recreate: Option<Switch>,
    /// Also set the fields that Helm would leave different from the chart.
    converge: Option<Switch>,
    /// Repair removed APIs in the stored release first.
    fix_apis: Option<Switch>,
    crds: Option<CrdPolicy>,
    /// Run Helm even when the plan says that it will fail.
    ignore_blockers: Option<Switch>,
    /// The warnings that end a command with exit 3.
    fail_on: Vec<FailOn>,
    /// Mappings of removed APIs, besides the built-in ones.
    pub mappings: Vec<Mapping>,
    /// ConfigMaps that hold more mappings.
    pub mappings_from: Vec<MappingSource>,
    /// Settings for single releases, keyed namespace/name.
    #[schemars(with = "BTreeMap<String, ReleaseFields>", extend("propertyNames" = {"pattern": "^[a-z0-9-]+/[a-z0-9.-]+$"}))]
    releases: BTreeMap<ReleaseKey, Release>,
    #[serde(
        rename = "allow",
        alias = "contexts",
        deserialize_with = "only_for_a_release"
    )]
    #[schemars(skip)]
    _misplaced: (),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct ReleaseKey(String);

#[derive(Debug, Clone)]
struct Release(ReleaseFields);

/// Lists add to the top-level ones; other settings override them.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Release", extend("dependentRequired" = {"allow": ["contexts"]}))]
struct ReleaseFields {
    ignore: Vec<Rule>,
    #[serde(deserialize_with = "mask_rules")]
    mask: Vec<Rule>,
    human_managers: Vec<String>,
    force: Option<Switch>,
    recreate: Option<Switch>,
    converge: Option<Switch>,
    fix_apis: Option<Switch>,
    crds: Option<CrdPolicy>,
    ignore_blockers: Option<Switch>,
    /// Takes the place of the top-level list.
    fail_on: Option<Vec<FailOn>>,
    /// Risks that need no further consent. Needs contexts.
    allow: Vec<RiskReason>,
    /// The kubeconfig contexts in which allow and the overriding settings count.
    #[serde(deserialize_with = "some_contexts")]
    #[schemars(with = "Vec<String>", skip_serializing_if = "Option::is_none")]
    contexts: Option<Vec<String>>,
}

impl File {
    /// Those of every release.
    pub fn ignore_rules(&self) -> impl Iterator<Item = &Rule> {
        self.ignore
            .iter()
            .chain(self.releases.values().flat_map(|it| &it.0.ignore))
    }

    pub fn settings(&self, namespace: &str, release: &str, context: &str) -> Settings {
        let unstated = ReleaseFields::default();
        let own = self
            .releases
            .get(&ReleaseKey(format!("{namespace}/{release}")))
            .map_or(&unstated, |own| &own.0);
        let counts_here = own
            .contexts
            .as_ref()
            .is_none_or(|contexts| contexts.iter().any(|listed| listed == context));
        let here = if counts_here { own } else { &unstated };
        let is_on = |own: Option<Switch>, general| own.or(general).is_some_and(|switch| switch.0);
        Settings {
            ignore: [&self.ignore[..], &own.ignore].concat(),
            mask: [&self.mask[..], &own.mask].concat(),
            human_managers: [&self.human_managers[..], &own.human_managers].concat(),
            force: is_on(here.force, self.force),
            recreate: is_on(here.recreate, self.recreate),
            converge: is_on(here.converge, self.converge),
            fix_apis: is_on(here.fix_apis, self.fix_apis),
            crds: here.crds.or(self.crds),
            allow: here.allow.clone(),
            ignore_blockers: is_on(here.ignore_blockers, self.ignore_blockers),
            fail_on: here.fail_on.as_ref().unwrap_or(&self.fail_on).clone(),
            source: None,
        }
    }
}

impl<'de> Deserialize<'de> for ReleaseKey {
    fn deserialize<Source: Deserializer<'de>>(source: Source) -> Result<Self, Source::Error> {
        let is_name = |name: &str| {
            !name.is_empty()
                && name
                    .chars()
                    .all(|character| matches!(character, 'a'..='z' | '0'..='9' | '-' | '.'))
        };
        parsed(source, "namespace/name", |key| match key.split_once('/') {
            Some((namespace, name)) if is_name(namespace) && is_name(name) => {
                Ok(Self(key.to_owned()))
            }
            _ => Err(format!(
                "{key:?} does not name a release; write namespace/name, in lower case and without wildcards"
            )),
        })
    }
}

impl<'de> Deserialize<'de> for Release {
    fn deserialize<Source: Deserializer<'de>>(source: Source) -> Result<Self, Source::Error> {
        checked(source, "a map of settings", |fields: ReleaseFields| {
            if !fields.allow.is_empty() && fields.contexts.is_none() {
                return Err(
                    "allow counts only in the contexts listed beside it; add contexts: [NAME]",
                );
            }
            Ok(Self(fields))
        })
    }
}

fn known_version<'de, Source: Deserializer<'de>>(source: Source) -> Result<(), Source::Error> {
    parsed(source, "the number 1", |version| match version {
        "1" => Ok(()),
        _ => Err(format!(
            "this helm-drift reads version 1 of the format, not {version:?}"
        )),
    })
}

/// Fails on any value, and on that value's line.
fn only_for_a_release<'de, Source: Deserializer<'de>>(source: Source) -> Result<(), Source::Error> {
    const COMPLAINT: &str = "allow and contexts count only for a named release; \
                             write releases: {NAMESPACE/NAME: {allow: [RISK], contexts: [CONTEXT]}}";
    refused(source, COMPLAINT)
}

/// A key with nothing after it is an empty list, which matches no context, and not an absent one,
/// which matches all.
fn some_contexts<'de, Source: Deserializer<'de>>(
    source: Source,
) -> Result<Option<Vec<String>>, Source::Error> {
    Vec::deserialize(source).map(Some)
}

/// Who wrote a field is not known for the values of a chart, so a mask by manager would let them
/// through.
fn mask_rules<'de, Source: Deserializer<'de>>(source: Source) -> Result<Vec<Rule>, Source::Error> {
    struct Mask(Rule);

    impl<'de> Deserialize<'de> for Mask {
        fn deserialize<Source: Deserializer<'de>>(source: Source) -> Result<Self, Source::Error> {
            checked(
                source,
                "a rule such as {paths: [/spec/password]}",
                |rule: Rule| {
                    if !rule.managers.is_empty() {
                        Err("a mask takes paths, not managers")
                    } else if rule.until.is_some() {
                        Err("a mask never expires; take until out")
                    } else if rule
                        .paths
                        .iter()
                        .all(|it| matches!(it, FieldPattern::Pointer(_)))
                    {
                        Ok(Self(rule))
                    } else {
                        Err("a mask takes JSON pointers; write it like /spec/password")
                    }
                },
            )
        }
    }

    Ok(Vec::<Mask>::deserialize(source)?
        .into_iter()
        .map(|mask| mask.0)
        .collect())
}
