//! What is shown of a plan or of drift. Renderers see only a [`Report`], and a report is always
//! masked.

mod access;
mod change;
mod details;
mod entries;
mod focus;
mod gist;
pub mod lines;
pub mod markdown;
mod mask;
pub mod metrics;
pub mod ownership;
mod page;
pub mod repair;
mod repeats;
pub mod sentences;
mod summary;
#[cfg(test)]
mod tests;
mod text;
mod words;

use clap::ValueEnum;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

pub use focus::Focus;
pub use mask::Disclosure;
pub use summary::field;
pub use words::DIFF_TIMEOUT;

use self::metrics::{Extent, Metrics};
use crate::findings::{Findings, Operation, Unread};
use crate::k8s::yaml;
use crate::redact::HIDDEN;
use crate::util::error::{Error, Result};
use crate::util::text::{escaped_in_json, steers_terminal};

const SCHEMA_VERSION: u32 = 1;

/// What `helm drift` prints with `-o json`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    schema_version: u32,
    releases: Vec<Findings>,
    /// Releases whose record could not be read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unread: Vec<Unread>,
    #[serde(skip)]
    shows_objects: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    #[value(alias = "table")]
    Text,
    Json,
    Yaml,
    Markdown,
    // Only drift has it, and its command says so.
    #[value(hide = true)]
    Prometheus,
}

/// What text depends on, besides the report.
#[derive(Debug, Clone, Copy)]
pub struct Look {
    pub colour: bool,
    /// Without it, times are absolute.
    pub now: Option<Timestamp>,
    /// The columns that prose is wrapped to, on a terminal.
    pub width: Option<usize>,
}

impl Report {
    pub fn new(
        mut releases: Vec<Findings>,
        unread: Vec<Unread>,
        disclosure: &Disclosure<'_>,
    ) -> Self {
        releases
            .iter_mut()
            .for_each(|findings| mask::release(findings, disclosure));
        Self {
            schema_version: SCHEMA_VERSION,
            releases,
            unread,
            shows_objects: disclosure.show_objects,
        }
    }

    pub fn releases(&self) -> &[Findings] {
        &self.releases
    }

    /// Whether it is the drift of any number of releases but one, which opens with a table.
    fn is_survey(&self) -> bool {
        let is_drift = self
            .releases
            .iter()
            .all(|release| release.operation == Operation::Drift);
        is_drift && (self.releases.len() != 1 || !self.unread.is_empty())
    }

    /// A page for its details. Whoever asks for certain objects wants all of them.
    fn blank_page(&self, look: Look, focus: &Focus) -> page::Page {
        page::Page::new(look, self.shows_objects || !focus.only.is_empty())
    }

    /// Hides every value of these kinds' objects, secret or not.
    #[must_use]
    pub fn without_content_of(mut self, kinds: &[String]) -> Self {
        let objects = self.releases.iter_mut().flat_map(|it| &mut it.objects);
        for object in objects.filter(|it| kinds.contains(&it.kind)) {
            (object.before, object.stated, object.after) = (None, None, None);
            let values = object
                .changes
                .iter_mut()
                .flat_map(|it| [&mut it.stored, &mut it.live, &mut it.after, &mut it.chart]);
            values.flatten().for_each(|it| *it = HIDDEN.into());
        }
        self
    }

    /// The blockers, risks, warnings and reverted edits alone, if there are any.
    pub fn bad_news(&self, look: Look) -> String {
        text::bad_news(self, look)
    }

    pub fn has_blockers(&self) -> bool {
        self.releases
            .iter()
            .any(|release| !release.blockers.is_empty())
    }

    pub fn has_differences(&self) -> bool {
        self.releases.iter().any(Findings::has_differences)
    }

    /// Everything that could not be read: releases, then objects.
    pub fn unread(&self) -> impl Iterator<Item = &Unread> {
        self.unread
            .iter()
            .chain(self.releases.iter().flat_map(|release| &release.unread))
    }

    pub fn render(&self, format: Format, look: Look, focus: &Focus) -> Result<String> {
        match format {
            Format::Text => Ok(text::report(self, look, focus)),
            Format::Markdown => Ok(markdown::report(self, focus)),
            Format::Json => json(self),
            Format::Yaml => yaml(self),
            Format::Prometheus => self.metrics(look.now.unwrap_or_default()),
        }
    }

    fn metrics(&self, now: Timestamp) -> Result<String> {
        if self
            .releases
            .iter()
            .any(|it| it.operation != Operation::Drift)
        {
            return Err(no_metrics());
        }
        let metrics = Metrics::new()?;
        for drift in &self.releases {
            let labels = [drift.namespace.as_str(), &drift.name];
            metrics.set_status(labels, None, drift.status);
            match drift.unread.is_empty() {
                true => metrics.record_check(labels, Extent::of(drift), now),
                false => metrics.record_error(labels, Extent::of(drift)),
            }
        }
        for Unread { subject, .. } in &self.unread {
            metrics.record_error(
                [
                    subject.namespace.as_deref().unwrap_or_default(),
                    &subject.name,
                ],
                Extent::default(),
            );
        }
        metrics.text()
    }
}

/// Indented JSON in which nothing can steer a terminal. JSON itself escapes only the lowest control
/// characters.
pub fn json(value: &impl Serialize) -> Result<String> {
    let text = serde_json::to_string_pretty(value).map_err(unwritable)?;
    Ok(escaped_in_json(&text, |character| {
        character != '\n' && steers_terminal(character)
    }) + "\n")
}

pub fn yaml(value: &impl Serialize) -> Result<String> {
    Ok(yaml::emit(
        &serde_json::to_value(value).map_err(unwritable)?,
    ))
}

pub fn no_metrics() -> Error {
    Error::usage("only drift can be printed as metrics")
        .hint("run `helm drift diff -A -o prometheus`, or choose another format")
}

fn unwritable(error: serde_json::Error) -> Error {
    Error::system(format!("cannot write the report: {error}"))
}
