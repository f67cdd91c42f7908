//! Plans an edit of one of the user's YAML files that keeps its comments and its order.

use std::io::ErrorKind;
use std::path::Path;

use serde_json::{Value, json};

use super::writes::FileEdit;
use crate::k8s::yaml;
use crate::release::manifest;
use crate::util::error::{Error, Result};

const LARGEST: u64 = 16 << 20;

/// A file as it was read. One that does not exist is empty.
pub struct YamlFile<'a> {
    path: &'a Path,
    text: Option<String>,
    pub content: Value,
}

impl<'a> YamlFile<'a> {
    pub fn read(path: &'a Path) -> Result<Self> {
        let failure =
            |problem: String| Error::input(format!("cannot edit {}: {problem}", path.display()));
        if path
            .metadata()
            .is_ok_and(|it| !it.is_file() || it.len() > LARGEST)
        {
            return Err(failure(format!(
                "it is no regular file of at most {} MiB",
                LARGEST >> 20
            ))
            .hint("name a YAML file"));
        }
        let text = match std::fs::read_to_string(path) {
            Ok(text) => Some(text),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                return Err(failure("it is not UTF-8".into()).hint("save it as UTF-8"));
            }
            Err(error) => return Err(failure(error.to_string())),
        };
        // The parser's own words may quote a secret.
        let content = yaml::parse_within(body(text.as_deref()), &mut yaml::Allowance::default())
            .map_err(|fault| {
                failure(format!("line {} is not valid YAML", fault.line))
                    .hint("correct it, or name another file")
            })?;
        let documents = manifest::documents(body(text.as_deref()));
        if documents
            .iter()
            .filter(|it| yaml::parse(it.text) != Ok(Value::Null))
            .count()
            > 1
        {
            return Err(failure("it has more than one document".into()).hint("name another file"));
        }
        match content {
            Value::Null => Ok(Self {
                path,
                text,
                content: json!({}),
            }),
            Value::Object(_) => Ok(Self {
                path,
                text,
                content,
            }),
            _ => Err(failure("it holds no map".into()).hint("name a values file")),
        }
    }

    /// `None` if it says that already.
    pub fn edit(&self, content: &Value) -> Result<Option<FileEdit>> {
        if *content == self.content {
            return Ok(None);
        }
        let (whole, body) = (
            self.text.as_deref().unwrap_or_default(),
            body(self.text.as_deref()),
        );
        let edited = yaml::edit(body, content).ok_or_else(|| {
            Error::input(format!(
                "cannot edit {} without losing a comment, or changing what an anchor is used for",
                self.path.display()
            ))
            .hint("name another file, or make the change by hand")
        })?;
        let new = format!("{}{edited}", &whole[..whole.len() - body.len()]);
        Ok(Some(FileEdit {
            path: self.path.to_owned(),
            old: self.text.clone(),
            new,
        }))
    }
}

fn body(text: Option<&str>) -> &str {
    text.unwrap_or_default().trim_start_matches('\u{feff}')
}
