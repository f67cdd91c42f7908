//! helm-diff's flags and variables.

use clap::ValueEnum;
use regex::Regex;

use super::go_regex;
use crate::cli::flags::{FailOnFlag, SessionFlags};
use crate::cli::parse::needless;
use crate::clients::helm::{dry_run_pretends, parse_bool};
use crate::util::error::{Error, Result};

/// Only an upgrade has these.
pub const FOR_UPGRADE: &[&str] = &[
    "three-way-merge",
    "three-way-merge-mode",
    "allow-unreleased",
    "dry-run",
    "fail-on",
];
/// Only a command that renders a chart has these.
pub const FOR_CHARTS: &[&str] = &["include-crds", "kube-version", "api-versions"];

// The flags that are helm-diff's and not Helm's, or that mean something else here. Every command
// accepts them all.
#[derive(clap::Args)]
#[command(arg = needless("disable-validation"))]
pub struct Flags {
    /// Compare the live objects with what they will be
    #[arg(long, num_args = 0, default_missing_value = "true")]
    three_way_merge: Option<bool>,
    /// Who merges: the API server, this program, or with auto the server where it may
    #[arg(long, value_name = "MODE")]
    three_way_merge_mode: Option<MergeMode>,
    /// Take a missing release for an empty one, as --install does
    #[arg(long)]
    pub allow_unreleased: bool,
    /// With any mode but server, use no cluster and show everything as added
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    dry_run: Option<String>,
    /// Exit with 2 when there are changes
    #[arg(long)]
    pub detailed_exitcode: bool,
    /// diff, simple, json, structured, or for an upgrade markdown
    #[arg(short = 'o', long = "output", value_name = "FORMAT")]
    format: Option<String>,
    /// Unchanged lines around each change. The default is all
    #[arg(short = 'C', long, value_name = "LINES")]
    context: Option<i64>,
    /// Pair a removed and an added object if less than this share of lines differs
    #[arg(short = 'D', long, value_name = "SHARE")]
    find_renames: Option<f64>,
    /// Leave differences of style out
    #[arg(long, num_args = 0, default_missing_value = "true")]
    normalize_manifests: Option<bool>,
    /// Take CRLF for LF
    #[arg(long)]
    strip_trailing_cr: bool,
    /// Compare test hooks too
    #[arg(long)]
    include_tests: bool,
    /// Show crds/ where it would be installed
    #[arg(long)]
    pub include_crds: bool,
    /// Print the values of Secrets and masked fields
    #[arg(long)]
    show_secrets: bool,
    /// The same, decoded
    #[arg(long)]
    show_secrets_decoded: bool,
    /// Show nothing of a Secret's content
    #[arg(short = 'q', long)]
    suppress_secrets: bool,
    /// Show nothing of this kind's content
    #[arg(long, value_name = "KIND")]
    suppress: Vec<String>,
    /// Leave matching lines out
    #[arg(long, value_name = "REGEX")]
    suppress_output_line_regex: Vec<String>,
    /// The Kubernetes version to render for, where no cluster is used
    #[arg(long, value_name = "VERSION")]
    pub kube_version: Option<String>,
    /// An API to render for, where no cluster is used
    #[arg(short, long, value_name = "API")]
    pub api_versions: Vec<String>,
    /// The name to render both charts under
    #[arg(long = "release", value_name = "NAME", default_value = "release")]
    pub release_name: String,
    /// Use colour even without a terminal
    #[arg(long = "color", value_name = "WHEN", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    colour: Option<String>,
    /// Use no colour, as with NO_COLOR
    #[arg(long)]
    no_color: bool,
    #[command(flatten)]
    pub fail_on: FailOnFlag,
    #[command(flatten)]
    pub session: SessionFlags,
}

impl Flags {
    pub fn uses_no_cluster(&self) -> bool {
        self.dry_run
            .as_deref()
            .is_some_and(|mode| mode != "server" && dry_run_pretends(mode) == Some(true))
    }

    /// Those that `helm template` has too.
    pub fn for_template(&self) -> Vec<String> {
        let apis = self
            .api_versions
            .iter()
            .map(|api| format!("--api-versions={api}"));
        let version = self
            .kube_version
            .iter()
            .map(|version| format!("--kube-version={version}"));
        apis.chain(version)
            .chain(self.include_crds.then(|| "--include-crds".to_owned()))
            .collect()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Diff,
    Simple,
    Json,
    Structured,
    /// Ours, and not helm-diff's.
    Markdown,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum MergeMode {
    #[default]
    Auto,
    Server,
    Client,
}

#[derive(Debug, Default)]
pub struct Options {
    pub format: Format,
    /// Unchanged lines around each change. `None` shows them all.
    pub context: Option<usize>,
    /// `None` leaves it to the terminal.
    pub colour: Option<bool>,
    pub three_way: bool,
    pub merge_mode: MergeMode,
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
    pub fn read(flags: &Flags, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let switch = |flag: Option<bool>, name| {
            flag.unwrap_or_else(|| variable(name).as_deref() == Some("true"))
        };
        let context = flags
            .context
            .or_else(|| variable("OUTPUT_CONTEXT")?.parse().ok());
        let colour = match flags.colour.as_deref() {
            _ if flags.no_color => Some(false),
            Some("auto") => None,
            Some("never") => Some(false),
            Some(when) => Some(parse_bool(when) != Some(false)),
            None => variable("COLOR").and_then(|when| parse_bool(&when)),
        };
        let merge_mode = match (flags.three_way_merge_mode, variable("THREE_WAY_MERGE_MODE")) {
            (None, Some(mode)) => MergeMode::from_str(&mode, true).map_err(|_| {
                Error::usage(format!("HELM_DIFF_THREE_WAY_MERGE_MODE cannot be {mode:?}"))
                    .hint("use auto, server or client")
            })?,
            (mode, _) => mode.unwrap_or_default(),
        };
        let secrets = flags.suppress_secrets.then(|| "Secret".to_owned());
        Ok(Self {
            format: format(
                flags.format.clone().or(variable("OUTPUT")).as_deref(),
                variable("TPL").is_some(),
            )?,
            context: context.and_then(|lines| lines.try_into().ok()),
            colour,
            three_way: switch(flags.three_way_merge, "THREE_WAY_MERGE"),
            merge_mode,
            normalize: switch(flags.normalize_manifests, "NORMALIZE_MANIFESTS"),
            include_tests: flags.include_tests,
            strip_trailing_cr: flags.strip_trailing_cr,
            show_secrets: flags.show_secrets || flags.show_secrets_decoded,
            decode_secrets: flags.show_secrets_decoded,
            suppressed_kinds: flags.suppress.iter().cloned().chain(secrets).collect(),
            suppressed_lines: flags
                .suppress_output_line_regex
                .iter()
                .map(|it| pattern(it))
                .collect::<Result<_>>()?,
            rename_threshold: flags.find_renames.unwrap_or_default(),
        })
    }
}

fn format(name: Option<&str>, has_template: bool) -> Result<Format> {
    let refuse = |problem: String| {
        Err(Error::usage(problem).hint("use --output diff, simple, json, structured or markdown"))
    };
    match name.map(str::trim).unwrap_or_default() {
        "" | "diff" | "text" => Ok(Format::Diff),
        "simple" => Ok(Format::Simple),
        "markdown" => Ok(Format::Markdown),
        "template" if has_template => {
            refuse("--output template is not supported with HELM_DIFF_TPL".to_owned())
        }
        // helm-diff's built-in template is its JSON.
        "json" | "template" => Ok(Format::Json),
        "structured" => Ok(Format::Structured),
        other => refuse(format!("--output {other} is not supported")),
    }
}

fn pattern(text: &str) -> Result<Regex> {
    go_regex::compile(text).map_err(|error| error.context("--suppress-output-line-regex"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::helm_diff::{HelmDiff, INVOKED_AS, read as read_line};
    use crate::cli::parse::{self, Parsed};

    fn read(line: &str, variables: &[(&str, &str)]) -> Result<Options> {
        let words = shlex::split(&format!("upgrade shop chart {line}")).unwrap();
        let Parsed::Run(HelmDiff::Upgrade { flags, .. }, _) =
            read_line(&parse::definition::<HelmDiff>(INVOKED_AS), words)?
        else {
            panic!()
        };
        Options::read(&flags, |name| {
            variables
                .iter()
                .find(|(key, _)| *key == name)
                .map(|(_, it)| (*it).to_owned())
        })
    }

    #[test]
    fn variables_apply_unless_a_flag_says_otherwise() {
        let variables = [
            ("OUTPUT", "simple"),
            ("OUTPUT_CONTEXT", "2"),
            ("THREE_WAY_MERGE", "true"),
            ("COLOR", "1"),
        ];
        let summary = |it: Options| (it.format, it.context, it.three_way, it.colour);
        assert_eq!(
            summary(read("", &variables).unwrap()),
            (Format::Simple, Some(2), true, Some(true))
        );
        let flags = "--output json -C -1 --three-way-merge=false --no-color";
        assert_eq!(
            summary(read(flags, &variables).unwrap()),
            (Format::Json, None, false, Some(false))
        );
    }

    #[test]
    fn what_cannot_be_honoured_is_named() {
        assert_eq!(
            read("", &[("OUTPUT", "dyff")]).unwrap_err().message,
            "--output dyff is not supported"
        );
        assert!(
            read("--output template", &[("TPL", "a.tpl")])
                .unwrap_err()
                .message
                .contains("HELM_DIFF_TPL")
        );
        assert!(
            read("-C many", &[])
                .unwrap_err()
                .message
                .starts_with("invalid value 'many' for '--context <LINES>'")
        );
    }
}
