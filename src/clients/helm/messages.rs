//! What Helm writes on stderr, made short, safe and useful.

use std::sync::LazyLock;

use regex::Regex;

use crate::redact::{HIDDEN, Redactor};
use crate::util::error::Error;

const MOST_LINES: usize = 20;
const LONGEST_LINE: usize = 1000;

/// Where Go's YAML libraries quote their input. What they quote may be part of a secret that we
/// could not learn, such as one in a values file that does not parse.
static YAML_QUOTE: LazyLock<Regex> = LazyLock::new(|| {
    let quotes = [
        r"(anchor )'[^']*'",
        r"(!!\w+ )`(?s:.*)`",
        r"(invalid map key: |unsupported map key of type: |(?i:yaml) document separator: ).*",
    ];
    Regex::new(&quotes.join("|")).expect("the pattern is valid")
});

/// The next step, by a phrase in Helm's error.
const HINTS: [(&str, &str); 16] = [
    (
        "unknown anchor",
        "YAML takes a value that starts with * for an alias; quote it, in a template with `| quote`",
    ),
    (
        "has no deployed releases",
        "check the release's name and namespace, or add --install",
    ),
    (
        "cluster unreachable",
        "check the context and that `kubectl version` reaches the cluster",
    ),
    (
        "missing in charts/",
        "run `helm dependency build` on the chart, or add --dependency-update",
    ),
    (
        "Chart.yaml file is missing",
        "give the folder that holds Chart.yaml",
    ),
    (
        "failed parsing --set",
        r"write --set KEY=VALUE, with \, for a comma inside a value",
    ),
    (
        "don't meet the specifications",
        "correct those values; the chart's values.schema.json describes them",
    ),
    (
        "execution error at",
        "the chart asks for this itself; correct the values that you pass",
    ),
    (
        "YAML parse error",
        "`helm template --debug` with the same values shows the text that is not YAML",
    ),
    (
        "template: ",
        "correct that template, or the values that it reads",
    ),
    ("parse error at", "correct that template"),
    ("failed to parse", "correct that file's YAML"),
    ("no such file", "check the path"),
    ("Error: path \"", "check the chart's path"),
    (
        "Error: repo ",
        "check the chart's path, or add its repository with `helm repo add`",
    ),
    (
        "not found",
        "check the chart's name and version; `helm repo update` refreshes the list",
    ),
];

/// The warnings, and the error that follows them.
pub(super) fn split(stderr: &str, succeeded: bool) -> (&str, &str) {
    match stderr.find("\nError: ") {
        _ if succeeded => (stderr, ""),
        Some(end) if !stderr.starts_with("Error: ") => stderr.split_at(end + 1),
        _ => ("", stderr),
    }
}

/// One line of warnings, without the time and process number that would make each mention differ.
pub(super) fn warning(line: &str) -> Option<String> {
    let is_klog = line.starts_with(['I', 'W', 'E'])
        && line
            .get(1..5)
            .is_some_and(|date| date.parse::<u16>().is_ok());
    let line = line
        .split_once("] ")
        .filter(|_| is_klog)
        .map_or(line, |(_, message)| message)
        .trim_end();
    // This one is about our dry run, and says nothing of the user's command.
    let is_relevant =
        !line.is_empty() && !line.contains("Rendering may fail or contain inaccuracies");
    is_relevant.then(|| format!("helm: {}", shorten(line)))
}

pub(super) fn explain(error: &str, redactor: &Redactor) -> Error {
    let error = error
        .replacen("INSTALLATION FAILED: ", "", 1)
        .replacen("UPGRADE FAILED: ", "", 1);
    let hint = HINTS
        .iter()
        .find(|(phrase, _)| error.contains(phrase))
        .map(|(_, hint)| *hint);
    // Scrubbing comes first: a secret that was cut in two would no longer be recognised.
    let scrubbed = redactor.scrub_with_parts(error.strip_prefix("Error: ").unwrap_or(&error));
    let scrubbed = YAML_QUOTE.replace_all(&scrubbed, format!("${{1}}${{2}}${{3}}{HIDDEN}"));
    let mut lines = scrubbed
        .lines()
        .filter(|line| !line.trim().is_empty() && !line.starts_with("Use --debug flag"));
    let mut shown: Vec<String> = lines.by_ref().take(MOST_LINES).map(shorten).collect();
    shown.extend(lines.next().map(|_| "…".to_owned()));
    Error::program(shown.join("\n"))
        .hint(hint.unwrap_or("that message is Helm's own; correct what it names and try again"))
}

fn shorten(line: &str) -> String {
    match line.char_indices().nth(LONGEST_LINE) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_loses_its_wrapping_and_secrets_and_gains_a_next_step() {
        let stderr = "WARNING: old\nError: UPGRADE FAILED: execution error at (a.yaml:1:3): hunter2 is weak\n\n\
            Use --debug flag to render out invalid YAML\n";
        let mut redactor = Redactor::default();
        redactor.add("hunter2");
        let (warnings, error) = split(stderr, false);
        let error = explain(error, &redactor);
        assert_eq!(warnings, "WARNING: old\n");
        assert_eq!(
            error.message,
            "execution error at (a.yaml:1:3): (hidden) is weak"
        );
        assert_eq!(
            error.hint.unwrap(),
            "the chart asks for this itself; correct the values that you pass"
        );
    }

    #[test]
    fn what_the_yaml_parser_quotes_is_hidden_even_if_it_is_not_known() {
        let shown = |error| explain(error, &Redactor::default()).message;
        assert_eq!(
            shown("yaml: unknown anchor 'abc' referenced"),
            "yaml: unknown anchor (hidden) referenced"
        );
        assert_eq!(
            shown("yaml: cannot decode !!str `a`b` as a !!int"),
            "yaml: cannot decode !!str (hidden) as a !!int"
        );
        assert_eq!(
            shown(r#"yaml: invalid map key: map[any]any{"abc":nil}"#),
            "yaml: invalid map key: (hidden)"
        );
    }

    #[test]
    fn a_logged_warning_reads_the_same_each_time() {
        assert_eq!(
            warning("W0102 03:04:05.678  91 warnings.go:70] v1 is old").unwrap(),
            "helm: v1 is old"
        );
        assert_eq!(
            warning("WARNING: a[0] is old").unwrap(),
            "helm: WARNING: a[0] is old"
        );
    }
}
