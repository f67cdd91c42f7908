//! Kubernetes label selectors, matched locally.

use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Deserializer};

use super::scalar::parsed;
use crate::util::error::Error;

/// Such as `tier=web,env in (prod, staging),!canary`. The empty selector matches everything.
#[derive(Debug, Clone, Default)]
pub struct Selector(Vec<Requirement>);

#[derive(Debug, Clone)]
struct Requirement {
    key: String,
    test: Test,
    negated: bool,
}

#[derive(Debug, Clone)]
enum Test {
    Exists,
    OneOf(Vec<String>),
    Above(i64),
    Below(i64),
}

/// One requirement, and the comma after it.
static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u) ^\s* (?: ! \s* (?<absent>[\w./-]+) | (?<key>[\w./-]+) (?:
          \s* (?<operator>==|!=|=|<|>) \s* (?<value>[\w./:@+-]*)
        | \s+ (?<set>in|notin) \s* \( (?<values>[\w\s,./:@+-]*) \) )? ) \s* (?<end>,|$)";
    Regex::new(pattern).expect("the pattern is valid")
});

impl Selector {
    /// `value_of` gives the label, or the annotation, with a key.
    pub fn matches<'a>(&self, value_of: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|Requirement { key, test, negated }| {
            let passes = value_of(key).is_some_and(|value| match test {
                Test::Exists => true,
                Test::OneOf(values) => values.iter().any(|wanted| wanted == value),
                Test::Above(bound) => value.parse().is_ok_and(|number: i64| number > *bound),
                Test::Below(bound) => value.parse().is_ok_and(|number: i64| number < *bound),
            });
            passes != *negated
        })
    }
}

impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = || {
            Error::input(format!(
                "{text:?} is not a selector such as \"tier=web,env in (prod,test),!canary\""
            ))
        };
        let mut requirements = Vec::new();
        let mut rest = Some(text).filter(|text| !text.trim().is_empty());
        while let Some(unread) = rest {
            let found = REQUIREMENT.captures(unread).ok_or_else(invalid)?;
            let part = |name| found.name(name).map(|part| part.as_str());
            let value = part("value").or(part("values")).unwrap_or_default();
            let operator = part("operator").or(part("set"));
            let test = match operator {
                None => Test::Exists,
                Some(">") => Test::Above(value.parse().map_err(|_| invalid())?),
                Some("<") => Test::Below(value.parse().map_err(|_| invalid())?),
                Some(_) => Test::OneOf(
                    value
                        .split(',')
                        .map(|value| value.trim().to_owned())
                        .collect(),
                ),
            };
            requirements.push(Requirement {
                key: part("key")
                    .or(part("absent"))
                    .unwrap_or_default()
                    .to_owned(),
                test,
                negated: part("absent").is_some() || matches!(operator, Some("!=" | "notin")),
            });
            rest = (&found["end"] == ",").then(|| &unread[found[0].len()..]);
        }
        Ok(Self(requirements))
    }
}

impl<'de> Deserialize<'de> for Selector {
    fn deserialize<Source: Deserializer<'de>>(source: Source) -> Result<Self, Source::Error> {
        parsed(source, "a selector such as tier=web", str::parse)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operator_means_what_it_does_to_kubernetes() {
        let label = |key: &str| {
            [("tier", "web"), ("a.io/size", "3")]
                .into_iter()
                .find(|it| it.0 == key)
                .map(|it| it.1)
        };
        let matches = |selector: &str| selector.parse::<Selector>().unwrap().matches(label);
        for selector in [
            "",
            "tier",
            "!env",
            "tier == web",
            "env!=prod",
            "tier in (db, web),a.io/size>2",
            "env notin (a)",
        ] {
            assert!(matches(selector), "{selector}");
        }
        for selector in [
            "env",
            "!tier",
            "tier=",
            "tier!=web",
            "tier=web,env",
            "tier notin (web)",
            "a.io/size<3",
            "tier>0",
        ] {
            assert!(!matches(selector), "{selector}");
        }
    }

    #[test]
    fn a_malformed_selector_is_an_error_rather_than_a_wider_match() {
        for selector in [
            ",", "a=b,", "a: b", "a in b", "a in (b", "!a=b", "a>b", "=b", "a=b c",
        ] {
            assert!(selector.parse::<Selector>().is_err(), "{selector}");
        }
    }
}
