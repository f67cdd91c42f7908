//! helm-diff's flags and variables.

use regex::Regex;

use super::go_regex;
use crate::clients::helm::{Args, OwnFlag, parse_bool};
use crate::util::error::{Error, Result};

/// The flags that are helm-diff's and not Helm's, or that mean something else here.
pub const FLAGS: [OwnFlag; 24] = [
    OwnFlag::switch("allow-unreleased"),
    OwnFlag::valued("api-versions").short('a'),
    OwnFlag::switch("color"),
    OwnFlag::valued("config"),
    OwnFlag::valued("context").short('C'),
    OwnFlag::switch("detailed-exitcode"),
    OwnFlag::switch("disable-validation"),
    OwnFlag::switch("dry-run"),
    OwnFlag::valued("find-renames").short('D'),
    OwnFlag::switch("include-crds"),
    OwnFlag::switch("include-tests"),
    OwnFlag::valued("kube-version"),
    OwnFlag::switch("no-color"),
    OwnFlag::switch("normalize-manifests"),
    OwnFlag::valued("output").short('o'),
    OwnFlag::valued("release"),
    OwnFlag::switch("show-secrets"),
    OwnFlag::switch("show-secrets-decoded"),
    OwnFlag::switch("strip-trailing-cr"),
    OwnFlag::valued("suppress"),
    OwnFlag::valued("suppress-output-line-regex"),
    OwnFlag::switch("suppress-secrets").short('q'),
    OwnFlag::switch("three-way-merge"),
    OwnFlag::valued("request-timeout"),
];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Diff,
    Simple,
    Json,
    Structured,
}

#[derive(Debug, Default)]
pub struct Options {
    pub format: Format,
    /// Unchanged lines around each change. `None` shows them all.
    pub context: Option<usize>,
    /// `None` leaves it to the terminal.
    pub colour: Option<bool>,
    pub three_way: bool,
    pub normalize: bool,
    pub include_tests: bool,
    pub strip_trailing_cr: bool,
    pub show_secrets: bool,
    pub decode_secrets: bool,
    pub suppressed_kinds: Vec<String>,
    pub suppressed_lines: Vec<Regex>,
    /// The largest share of changed lines at which a removed and an added object count as one.
    pub rename_threshold: f64,
}

impl Options {
    /// `variable` gets a name without the prefix `HELM_DIFF_`. A flag beats its variable.
    pub fn read(args: &Args, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let switch = |flag, name| args.switch(flag).unwrap_or_else(|| variable(name).as_deref() == Some("true"));
        let context: Option<i64> = number(args, "context")?.or_else(|| variable("OUTPUT_CONTEXT")?.parse().ok());
        let colour = match args.value("color") {
            _ if args.is_set("no-color") => Some(false),
            Some("auto") => None,
            Some("never") => Some(false),
            _ => args.switch("color").or_else(|| parse_bool(&variable("COLOR")?)),
        };
        let secrets = args.is_set("suppress-secrets").then_some("Secret");
        Ok(Self {
            format: format(args.value("output").or(variable("OUTPUT").as_deref()), variable("TPL").is_some())?,
            context: context.and_then(|lines| lines.try_into().ok()),
            colour,
            three_way: switch("three-way-merge", "THREE_WAY_MERGE") || args.is_set("take-ownership"),
            normalize: switch("normalize-manifests", "NORMALIZE_MANIFESTS"),
            include_tests: args.is_set("include-tests"),
            strip_trailing_cr: args.is_set("strip-trailing-cr"),
            show_secrets: args.is_set("show-secrets") || args.is_set("show-secrets-decoded"),
            decode_secrets: args.is_set("show-secrets-decoded"),
            suppressed_kinds: args.values("suppress").into_iter().chain(secrets).map(str::to_owned).collect(),
            suppressed_lines: args
                .values("suppress-output-line-regex")
                .into_iter()
                .map(pattern)
                .collect::<Result<_>>()?,
            rename_threshold: number(args, "find-renames")?.unwrap_or_default(),
        })
    }
}

fn format(name: Option<&str>, has_template: bool) -> Result<Format> {
    let refuse = |problem: String| Err(Error::new(problem).hint("use --output diff, simple, json or structured"));
    match name.map(str::trim).unwrap_or_default() {
        "" | "diff" | "text" => Ok(Format::Diff),
        "simple" => Ok(Format::Simple),
        "template" if has_template => refuse("--output template is not supported with HELM_DIFF_TPL".to_owned()),
        // helm-diff's built-in template is its JSON.
        "json" | "template" => Ok(Format::Json),
        "structured" => Ok(Format::Structured),
        other => refuse(format!("--output {other} is not supported")),
    }
}

fn number<Number: std::str::FromStr>(args: &Args, flag: &str) -> Result<Option<Number>> {
    let parse = |text: &str| text.parse().map_err(|_| Error::new(format!("--{flag} takes a number, not \"{text}\"")));
    args.value(flag).map(parse).transpose()
}

fn pattern(text: &str) -> Result<Regex> {
    go_regex::compile(text).map_err(|error| error.context("--suppress-output-line-regex"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clients::helm::Verb;

    fn read(line: &str, variables: &[(&str, &str)]) -> Result<Options> {
        let args = Args::parse(Verb::Upgrade, shlex::split(line).unwrap(), &FLAGS).unwrap();
        Options::read(&args, |name| variables.iter().find(|(key, _)| *key == name).map(|(_, it)| (*it).to_owned()))
    }

    #[test]
    fn variables_apply_unless_a_flag_says_otherwise() {
        let variables = [("OUTPUT", "simple"), ("OUTPUT_CONTEXT", "2"), ("THREE_WAY_MERGE", "true"), ("COLOR", "1")];
        let summary = |it: Options| (it.format, it.context, it.three_way, it.colour);
        assert_eq!(summary(read("", &variables).unwrap()), (Format::Simple, Some(2), true, Some(true)));
        let flags = "--output json -C -1 --three-way-merge=false --no-color";
        assert_eq!(summary(read(flags, &variables).unwrap()), (Format::Json, None, false, Some(false)));
    }

    #[test]
    fn what_cannot_be_honoured_is_named() {
        assert_eq!(read("", &[("OUTPUT", "dyff")]).unwrap_err().message, "--output dyff is not supported");
        assert!(read("--output template", &[("TPL", "a.tpl")]).unwrap_err().message.contains("HELM_DIFF_TPL"));
        assert_eq!(read("-C many", &[]).unwrap_err().message, "--context takes a number, not \"many\"");
    }
}
