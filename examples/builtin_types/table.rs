//! The table as values, read from and written to the format that its header describes.

use std::collections::BTreeMap;
use std::fmt;

use crate::Result;

#[derive(Debug, Default)]
pub struct Table {
    pub header: String,
    /// By API version and kind.
    pub kinds: BTreeMap<(String, String), Kind>,
    pub types: BTreeMap<String, Vec<Field>>,
}

#[derive(Debug, Clone)]
pub struct Kind {
    pub type_name: String,
    pub first: u32,
    pub last: u32,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Field {
    pub name: String,
    pub shape: String,
    /// The traits that steer a strategic merge patch.
    pub patch_traits: Vec<String>,
    /// The traits that steer server-side apply.
    pub apply_traits: Vec<String>,
    pub keeps_zero: bool,
    pub since: Option<u32>,
    pub gated_before: Option<u32>,
}

impl Table {
    pub fn parse(text: &str) -> Result<Self> {
        let mut table = Self::default();
        for (number, line) in (1..).zip(text.lines()) {
            table
                .add_line(line)
                .map_err(|cause| format!("line {number} of the table {cause}; see its header"))?;
        }
        Ok(table)
    }

    fn add_line(&mut self, line: &str) -> Result<()> {
        let is_repeated = match line.split_whitespace().collect::<Vec<_>>()[..] {
            _ if line.starts_with('#') => {
                self.header.extend([line, "\n"]);
                false
            }
            ["kind", api_version, kind, type_name, first, last] => {
                let described = Kind {
                    type_name: type_name.into(),
                    first: minor(first)?,
                    last: minor(last)?,
                };
                self.kinds
                    .insert((api_version.into(), kind.into()), described)
                    .is_some()
            }
            ["kind", ..] => return Err("needs five words after `kind`".into()),
            [name, ref fields @ ..] => {
                let fields = fields
                    .iter()
                    .copied()
                    .map(Field::parse)
                    .collect::<Result<_>>()?;
                self.types.insert(name.into(), fields).is_some()
            }
            [] => false,
        };
        if is_repeated {
            Err("repeats a kind or type".into())
        } else {
            Ok(())
        }
    }
}

impl Field {
    fn parse(text: &str) -> Result<Self> {
        let (name, description) = text
            .split_once(':')
            .ok_or_else(|| format!("gives `{text}` no shape"))?;
        let mut words = description.split(',');
        let mut field = Self {
            name: name.into(),
            shape: words.next().unwrap_or_default().into(),
            ..Self::default()
        };
        for word in words {
            match word.split_once('=').unwrap_or((word, "")) {
                ("merge" | "retain" | "replace", _) => field.patch_traits.push(word.into()),
                ("keys" | "set" | "atomic", _) => field.apply_traits.push(word.into()),
                ("zero", _) => field.keeps_zero = true,
                ("since", value) => field.since = Some(minor(value)?),
                ("gated", value) => field.gated_before = Some(minor(value)?),
                _ => return Err(format!("has the unknown trait `{word}`")),
            }
        }
        Ok(field)
    }

    /// The shape inside any lists and maps.
    pub fn element(&self) -> &str {
        self.shape.trim_start_matches(['[', ']', '{', '}'])
    }

    pub fn has_zero_value(&self) -> bool {
        ["string", "number", "bool"].contains(&self.shape.as_str())
    }
}

fn minor(text: &str) -> Result<u32> {
    text.parse()
        .map_err(|_| format!("has `{text}` for a minor version"))
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.header)?;
        for (
            (api_version, kind),
            Kind {
                type_name,
                first,
                last,
            },
        ) in &self.kinds
        {
            writeln!(out, "kind {api_version} {kind} {type_name} {first} {last}")?;
        }
        for (name, fields) in &self.types {
            out.write_str(name)?;
            fields
                .iter()
                .try_for_each(|field| write!(out, " {field}"))?;
            writeln!(out)?;
        }
        Ok(())
    }
}

impl fmt::Display for Field {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.name, self.shape)?;
        self.patch_traits
            .iter()
            .chain(&self.apply_traits)
            .try_for_each(|word| write!(out, ",{word}"))?;
        if self.keeps_zero {
            out.write_str(",zero")?;
        }
        [("since", self.since), ("gated", self.gated_before)]
            .into_iter()
            .filter_map(|(name, minor)| Some((name, minor?)))
            .try_for_each(|(name, minor)| write!(out, ",{name}={minor}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_written_as_it_was_read() {
        let text = "# Header\n#\nkind v1 Pod core.v1.Pod 21 36\ncore.v1.Empty\n\
                    core.v1.Pod z:[]core.v1.Empty,merge=a,retain,keys=a+b a:bool,zero,since=30 m:{}string,atomic\n";
        assert_eq!(Table::parse(text).unwrap().to_string(), text);
    }

    #[test]
    fn a_bad_line_is_named() {
        for (line, cause) in [
            ("kind v1 Pod core.v1.Pod 21", "needs five words"),
            ("kind v1 Pod core.v1.Pod 21 new", "has `new` for a minor"),
            ("core.v1.Pod spec", "gives `spec` no shape"),
            ("core.v1.Pod a:bool,zreo", "has the unknown trait `zreo`"),
            ("core.v1.Node", "repeats"),
        ] {
            let error = Table::parse(&format!("core.v1.Node\n{line}")).unwrap_err();
            assert!(
                error.starts_with(&format!("line 2 of the table {cause}")),
                "{error}"
            );
        }
    }
}
