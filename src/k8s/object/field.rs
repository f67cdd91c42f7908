//! A field as a person names it: by a JSON pointer, or as the text report spells it.

use std::str::FromStr;

use super::{Path, Step};

/// A spelling that starts with one of these starts at the top of the object. Any other may start
/// anywhere, as `containers[web].image` does.
const TOP_FIELDS: &str = "spec metadata data stringData binaryData rules subjects webhooks type";

/// It covers a field and all that lies beneath it. A `*` step is any key or item.
#[derive(Debug, Clone)]
pub enum FieldPattern {
    Pointer(String),
    /// Keys, and the labels of items.
    Spelt(Vec<String>),
    Exact(Path),
}

impl FromStr for FieldPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.is_empty() && !text.starts_with('/') {
            return names(text).map(Self::Spelt).ok_or_else(|| {
                format!("{text:?} names no field: write it like /spec/replicas, or like containers[web].env[DEBUG]")
            });
        }
        let fault = if text.split('/').skip(1).any(str::is_empty) {
            // Legal in a pointer, but it would silently match nothing.
            "it has an empty step; drop the extra /"
        } else if text
            .split('~')
            .skip(1)
            .any(|escaped| !escaped.starts_with(['0', '1']))
        {
            "within a key, write ~ as ~0 and / as ~1"
        } else {
            return Ok(Self::Pointer(text.to_owned()));
        };
        Err(format!(
            "{text:?} is not a JSON pointer to a field: {fault}"
        ))
    }
}

fn names(mut rest: &str) -> Option<Vec<String>> {
    let mut names = Vec::new();
    while !rest.is_empty() {
        let (name, after) = match rest.strip_prefix('[') {
            // A label may have brackets of its own.
            Some(inner) => {
                let is_end = |at: &usize| {
                    inner[at + 1..]
                        .chars()
                        .next()
                        .is_none_or(|next| ".[".contains(next))
                };
                let end = inner.match_indices(']').map(|(at, _)| at).find(is_end)?;
                (&inner[..end], &inner[end + 1..])
            }
            None => {
                let (name, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
                let is_plain = !name.is_empty()
                    && name
                        .chars()
                        .all(|it| it.is_alphanumeric() || "_-*".contains(it));
                is_plain.then_some((name, after))?
            }
        };
        names.push(name.to_owned());
        rest = after
            .strip_prefix('.')
            .filter(|it| !it.is_empty())
            .unwrap_or(after);
    }
    Some(names)
}

impl FieldPattern {
    pub fn covers(&self, path: &Path) -> bool {
        let names = match self {
            Self::Pointer(_) => return self.covers_pointer(&path.pointer()),
            Self::Exact(exact) => return path.is_within(exact),
            Self::Spelt(names) => names,
        };
        let is_named = |(name, step): (&String, &Step)| match step {
            Step::Field(field) => name == "*" || name == field,
            Step::Item { index, label, .. } => {
                name == "*" || name == label || *name == index.to_string()
            }
        };
        let starts = if TOP_FIELDS.split(' ').any(|it| it == names[0]) {
            1
        } else {
            usize::MAX
        };
        path.steps()
            .windows(names.len())
            .take(starts)
            .any(|steps| names.iter().zip(steps).all(is_named))
    }

    /// Only a pointer can tell that from a pointer.
    pub fn covers_pointer(&self, pointer: &str) -> bool {
        let mut steps = pointer.split('/');
        matches!(self, Self::Pointer(own) if own.split('/').all(|wanted| steps.next().is_some_and(|step| wanted == "*" || wanted == step)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_is_named_as_the_report_spells_it_or_by_its_end() {
        let item = |index, name: &str| Step::positional(index, &json!({"name": name}));
        let env = Path::of_fields(&["spec", "template", "spec", "containers"])
            .child(item(1, "web"))
            .child(Step::Field("env".into()));
        let path = env
            .child(item(0, "a.b/c"))
            .child(Step::Field("value".into()));
        let covers = |text: &str| text.parse::<FieldPattern>().unwrap().covers(&path);
        for text in [
            &path.to_string(),
            "containers[web].env[a.b/c]",
            "containers[*].env",
            "containers[1]",
            "spec",
            "/spec/*/spec",
            "",
        ] {
            assert!(covers(text), "{text}");
        }
        for text in [
            "spec.containers",
            "containers[db]",
            "env[a]",
            "containers.env",
            "env[a.b/c].value.x",
        ] {
            assert!(!covers(text), "{text}");
        }
        for text in [
            "spec/replicas",
            "spec..a",
            "spec.",
            "env[A",
            ".spec",
            "/spec/",
        ] {
            assert!(text.parse::<FieldPattern>().is_err(), "{text}");
        }
    }
}
