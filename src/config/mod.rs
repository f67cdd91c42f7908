//! `.helm-drift.yaml`, and how every file in one of our own formats is read. `docs/config.md` is
//! the manual.

mod choices;
mod fail_on;
mod file;
mod mapping;
mod merge_keys;
mod rule;
mod scalar;
mod search;
mod selector;
mod yaml;

use std::path::{Path, PathBuf};

use jiff::Timestamp;

pub use choices::{CrdPolicy, RiskReason};
pub use fail_on::{FailOn, WarningReason};
pub use mapping::{ApiKind, KubeVersion, Mapping, MappingSource};
pub use rule::Rule;
pub use selector::Selector;
pub use yaml::{check_size, parse_yaml, read_text};

use crate::util::error::Result;
use file::File;

/// The default is what applies without a file.
#[derive(Debug, Clone, Default)]
pub struct Config {
    pub mappings: Vec<Mapping>,
    pub mappings_from: Vec<MappingSource>,
    path: Option<PathBuf>,
    file: File,
}

/// What the config says for one release in one context.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub ignore: Vec<Rule>,
    pub mask: Vec<Rule>,
    /// Field managers that count as a person's tool, besides the built-in ones.
    pub human_managers: Vec<String>,
    pub force: bool,
    pub recreate: bool,
    pub converge: bool,
    pub fix_apis: bool,
    pub crds: Option<CrdPolicy>,
    pub allow: Vec<RiskReason>,
    pub ignore_blockers: bool,
    pub fail_on: Vec<FailOn>,
    /// The file that these came from.
    pub source: Option<PathBuf>,
}

impl Config {
    /// Reads `explicit`, or else the nearest `.helm-drift.yaml` at or above the working directory,
    /// if there is one. `warn` is told of each file that the search skips, and of expired rules.
    pub fn load(explicit: Option<&Path>, warn: impl Fn(&str)) -> Result<Self> {
        let Some(path) = explicit
            .map(Path::to_owned)
            .or_else(|| search::nearest(&warn))
        else {
            return Ok(Self::default());
        };
        let config = Self::parse(&read_text(&path)?, &path)?;
        for rule in config
            .ignore_rules()
            .filter(|it| it.has_expired(Timestamp::now()))
        {
            let (day, reason) = (
                rule.until.unwrap_or_default(),
                rule.reason.as_ref().map(|it| format!(" ({it})")),
            );
            warn(&format!(
                "an ignore rule in {}{} ended on {day}, and no longer counts",
                path.display(),
                reason.unwrap_or_default()
            ));
        }
        Ok(config)
    }

    /// The file that was read, or else where a new one would go.
    pub fn path(&self) -> &Path {
        self.path.as_deref().unwrap_or(Path::new(search::FILE_NAME))
    }

    pub fn ignore_rules(&self) -> impl Iterator<Item = &Rule> {
        self.file.ignore_rules()
    }

    /// Reads the text of the file at `path`.
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let mut file: File = parse_yaml(text, &path.display().to_string())?;
        Ok(Self {
            mappings: std::mem::take(&mut file.mappings),
            mappings_from: std::mem::take(&mut file.mappings_from),
            path: Some(path.to_owned()),
            file,
        })
    }

    pub fn settings(&self, namespace: &str, release: &str, context: &str) -> Settings {
        let mut settings = self.file.settings(namespace, release, context);
        settings
            .ignore
            .retain(|it| !it.has_expired(Timestamp::now()));
        Settings {
            source: self.path.clone(),
            ..settings
        }
    }
}

#[cfg(test)]
mod tests;
