//! The table of built-in Kubernetes types. `builtin-types.txt` describes its own format.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

/// The last Kubernetes minor version that the table describes.
pub const NEWEST_KNOWN_MINOR: u32 = 36;

#[derive(Debug, Default)]
pub struct Field {
    pub shape: &'static str,
    pub merges: bool,
    pub merge_key: Option<&'static str>,
    pub retains_keys: bool,
    pub replaces: bool,
    pub apply_keys: Vec<&'static str>,
    pub is_set: bool,
    pub is_atomic: bool,
    pub keeps_zero: bool,
    pub since: u32,
    pub gated_before: u32,
}

#[derive(Default)]
struct Table {
    kinds: HashMap<(&'static str, &'static str), (&'static str, RangeInclusive<u32>)>,
    fields: HashMap<&'static str, HashMap<&'static str, Field>>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();

    for line in include_str!("builtin-types.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
    {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["kind", api_version, kind, name, first, last] => {
                let last = if minor(last) == NEWEST_KNOWN_MINOR {
                    u32::MAX
                } else {
                    minor(last)
                };
                table
                    .kinds
                    .insert((api_version, kind), (name, minor(first)..=last));
            }
            [name, ref fields @ ..] => {
                let described = fields.iter().filter_map(|field| field.split_once(':'));
                table.fields.insert(
                    name,
                    described
                        .map(|(field, traits)| (field, parse_field(traits)))
                        .collect(),
                );
            }
            [] => {}
        }
    }
    table
});

fn minor(text: &str) -> u32 {
    text.parse().unwrap_or(0)
}

fn parse_field(description: &'static str) -> Field {
    let mut words = description.split(',');
    let mut field = Field {
        shape: words.next().unwrap_or_default(),
        ..Field::default()
    };
    for word in words {
        let (name, value) = word
            .split_once('=')
            .map_or((word, None), |(name, value)| (name, Some(value)));
        match name {
            "merge" => (field.merges, field.merge_key) = (true, value),
            "retain" => field.retains_keys = true,
            "replace" => field.replaces = true,
            "keys" => field.apply_keys = value.unwrap_or_default().split('+').collect(),
            "set" => field.is_set = true,
            "atomic" => field.is_atomic = true,
            "zero" => field.keeps_zero = true,
            "since" => field.since = minor(value.unwrap_or_default()),
            "gated" => field.gated_before = minor(value.unwrap_or_default()),
            _ => {}
        }
    }
    if field.apply_keys.is_empty() {
        field.apply_keys.extend(field.merge_key);
    }
    field
}

/// The name of the kind's type in the packages of Kubernetes 1.`minor`; any version that had it for
/// `None`.
pub fn type_of(api_version: &str, kind: &str, minor: Option<u32>) -> Option<&'static str> {
    let kinds: &HashMap<(&str, &str), _> = &TABLE.kinds;
    let (name, versions) = kinds.get(&(api_version, kind))?;
    minor
        .is_none_or(|minor| versions.contains(&minor))
        .then_some(*name)
}

pub fn field(type_name: &str, name: &str) -> Option<&'static Field> {
    TABLE.fields.get(type_name)?.get(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_that_is_named_is_described() {
        let named = TABLE
            .fields
            .values()
            .flat_map(HashMap::values)
            .map(|field| field.shape);
        for shape in named.chain(TABLE.kinds.values().map(|(name, _)| *name)) {
            let name = shape.trim_start_matches(['[', ']', '{', '}']);
            let is_scalar =
                ["string", "number", "bool", "bytes", "quantity", "any"].contains(&name);
            assert!(is_scalar || TABLE.fields.contains_key(name), "{name}");
        }
    }

    #[test]
    fn kinds_come_and_go_with_the_library_version() {
        let policy = |minor| {
            type_of(
                "admissionregistration.k8s.io/v1",
                "ValidatingAdmissionPolicy",
                Some(minor),
            )
        };
        assert_eq!(
            (
                policy(29).is_some(),
                policy(30).is_some(),
                policy(99).is_some()
            ),
            (false, true, true)
        );
        assert_eq!(
            type_of("autoscaling/v2beta2", "HorizontalPodAutoscaler", Some(36)),
            None
        );
    }
}
