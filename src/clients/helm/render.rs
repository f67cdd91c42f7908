//! Has Helm render what an upgrade or an install would store.

use std::process::Output;

use futures::FutureExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Args, Helm, Verb, private_folder};
use crate::os::background::in_background;
use crate::redact::Secrets;
use crate::release::{Record, Status};
use crate::util::error::{Error, Result};
use crate::util::text::escaped_in_json;

const FAILURE: &str = "the chart does not render";

impl Helm {
    /// The record that the command would store. `history` is the release's last and baseline
    /// records, each once. Helm starts up while they are being read.
    ///
    /// Helm's memory driver is tried first. It is several times faster than the ordinary dry run,
    /// and it renders releases that Helm would refuse, so finding those refusals is up to the
    /// caller.
    pub async fn render(
        &self,
        args: &Args,
        history: impl Future<Output = Vec<&Record>>,
    ) -> Result<Record> {
        if matches!(args.verb(), Verb::Rollback | Verb::Uninstall) {
            return Err(Error::program(format!(
                "{} renders no chart",
                args.verb().name()
            )));
        }
        let words = args.preview_words()?;
        let records = history.shared();
        let history = records.clone().map(|mut records| {
            records.sort_by_key(|record| record.revision());
            Value::from_iter(
                records
                    .iter()
                    .map(|record| essentials(record, args.is_set("reuse-values"))),
            )
        });

        let mut output = self.render_in_memory(args, &words, history).await?;
        let records = records.await;
        if memory_driver_failed(&output) {
            output = self.capture(self.command().args(&words), &[]).await?;
        }
        self.check_for_unknown_flag(args, &output).await?;
        self.conclude(&output, FAILURE, || secrets(args, &records))?;
        in_background(move || printed_record(output.stdout)).await
    }

    /// The manifests of a first install into no particular cluster. Hooks are included whatever the
    /// flags say, since they may hold the secrets that other objects repeat. `extra` are flags that
    /// only `helm template` has.
    pub async fn template(&self, args: &Args, extra: &[String]) -> Result<String> {
        let shaping = [
            "namespace",
            "values",
            "enable-dns",
            "skip-schema-validation",
            "verify",
            "keyring",
        ];
        let mut words = vec!["template".to_owned()];
        words.extend(args.select(|flag| {
            shaping.contains(&flag) || flag.starts_with("set") || flag.starts_with("post-renderer")
        }));
        words.extend_from_slice(extra);

        words.push("--".to_owned());
        words.extend_from_slice(args.positionals());
        let printed = self.ask(words, FAILURE, || secrets(args, &[])).await?;
        // Plugins and downloads may print before the first document.
        let start = if printed.starts_with("---") {
            Some(0)
        } else {
            printed.find("\n---")
        };
        Ok(start
            .map(|start| printed[start..].to_owned())
            .unwrap_or_default())
    }

    async fn render_in_memory(
        &self,
        args: &Args,
        words: &[String],
        history: impl Future<Output = Value>,
    ) -> Result<Output> {
        let mut command = self.command();
        command.args(words).env("HELM_DRIVER", "memory");
        let history = history.map(|history| as_yaml_safe_json(&history));
        if args.value("post-renderer").is_none() {
            return self
                .capture_with(
                    command.env("HELM_MEMORY_DRIVER_DATA", "/dev/stdin"),
                    history,
                )
                .await;
        }
        // A Helm that the post-renderer starts inherits the variable, and its stdin holds the
        // manifests.
        let folder = private_folder()?;
        let file = folder.path().join("history.json");
        std::fs::write(&file, history.await)?;
        self.capture(command.env("HELM_MEMORY_DRIVER_DATA", file), &[])
            .await
    }
}

/// What a template could quote: the values that it is given, its defaults, and through `lookup` the
/// stored Secrets.
fn secrets(args: &Args, history: &[&Record]) -> Vec<String> {
    let mut secrets = Secrets::default();
    history
        .iter()
        .for_each(|record| secrets.learn_record(record, &[]));
    // Every error has the chart's name in a template's path.
    args.positionals()
        .iter()
        .for_each(|name| secrets.note_name(name));
    args.default_values()
        .iter()
        .for_each(|values| secrets.learn_defaults(values));
    secrets
        .private_values()
        .map(str::to_owned)
        .chain(args.secrets())
        .collect()
}

fn printed_record(stdout: Vec<u8>) -> Result<Record> {
    let printed = String::from_utf8(stdout)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
    // Downloads and plugins print on stdout too, before the record.
    let record = printed
        .lines()
        .rfind(|line| line.starts_with('{'))
        .ok_or_else(|| {
            Error::program("Helm's dry run printed no release")
                .hint("check that HELM_BIN, or helm on PATH, is really Helm")
        })?;
    Record::from_json(record).map_err(|error| error.context("cannot read Helm's dry run"))
}

/// Helm's own errors start with "Error:". The memory driver's are log lines, as is a panic.
fn memory_driver_failed(output: &Output) -> bool {
    let stderr = String::from_utf8_lossy(&output.stderr);
    output.status.code().is_some_and(|code| code != 0)
        && (stderr.contains("memory driver")
            || !stderr.lines().any(|line| line.starts_with("Error: ")))
}

/// The part of a stored chart that is not its files.
#[derive(Deserialize, Default)]
#[serde(default)]
pub(super) struct ChartSettings {
    pub metadata: Value,
    pub values: Value,
}

pub(super) fn field<Field: for<'a> Deserialize<'a> + Default>(
    record: &Record,
    name: &str,
) -> Field {
    record
        .raw(name)
        .and_then(|raw| serde_json::from_str(raw.get()).ok())
        .unwrap_or_default()
}

/// What rendering reads of a record. Helm parses this as YAML, slowly, so the rest is left out.
fn essentials(record: &Record, reuses_chart_defaults: bool) -> Value {
    let field = |name| field::<Value>(record, name);
    let status = if record.status().is_unfinished() {
        Status::Failed
    } else {
        record.status()
    };
    let defaults =
        reuses_chart_defaults.then(|| self::field::<ChartSettings>(record, "chart").values);
    json!({
        "name": field("name"),
        "namespace": field("namespace"),
        "version": field("version"),
        "info": {"status": status},
        "config": field("config"),
        "chart": {"metadata": {"name": "stored"}, "values": defaults},
        "apply_method": field("apply_method"),
    })
}

/// JSON may hold characters bare that YAML refuses, or folds as line breaks.
pub(super) fn as_yaml_safe_json(value: &Value) -> String {
    escaped_in_json(&value.to_string(), |character| {
        matches!(
            character,
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn characters_that_yaml_refuses_are_escaped_and_emoji_are_not() {
        assert_eq!(
            as_yaml_safe_json(&json!("\u{7f}\u{85}\u{2028}\u{1}🦀")),
            r#""\u007f\u0085\u2028\u0001🦀""#
        );
    }
}
