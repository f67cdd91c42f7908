//! Whether a chart can render two different things from the same inputs. If it cannot, it need not
//! be rendered twice. Any doubt counts as a yes.
//!
//! See `nonhermeticFunctions` in Sprig's `functions.go`, and `funcMap` in Helm's
//! `pkg/engine/funcs.go`.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_json::Value;

use crate::release::{Record, manifest};

/// Functions that draw on randomness, the clock or the world.
const DRAWING: &str = "rand[A-Z]\\w*|gen[A-Z]\\w*|uuidv4|shuffle|htpasswd|bcrypt|encryptAES|getHostByName|lookup\
    |now|ago|date|dateInZone|date_in_zone|htmlDate|htmlDateInZone|durationRound";

static DRAWS: LazyLock<Regex> = LazyLock::new(|| {
    // The list of APIs comes in any order, which `Has` does not notice.
    regex(&format!(
        r"(?:^|[^\w.$])(?:{DRAWING})\b|APIVersions(?:[^.]|$)"
    ))
});
/// These list a map in any order.
static REORDERS: LazyLock<Regex> = LazyLock::new(|| regex(r"(?:^|[^\w.$])(?:keys|values)\b"));
/// With these, a template that prints nothing can still change what others print.
static REACHES_OUT: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\b(?:define|block|set|unset|\w*[mM]erge\w*)\b"));
/// The comments and the quoted texts of an action, and its end.
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"/\*.*?\*/|"(?:[^"\\]|\\.)*"|`[^`]*`|'(?:[^'\\]|\\.)'|\}\}"#));
static OPENING: LazyLock<Regex> = LazyLock::new(|| regex(r"\{\{"));
/// In a file that is no template, quotes may be YAML's or JSON's, so they hide nothing.
static LOOSE_ACTION: LazyLock<Regex> = LazyLock::new(|| regex(r"\{\{.*?\}\}"));

fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?s-u){pattern}")).expect("the pattern is a constant")
}

/// What a chart's files, subcharts included, leave to chance.
#[derive(Debug, Clone, Default)]
pub struct Chance {
    pub is_anywhere: bool,
    /// Templates that only leave the order of their own output to chance.
    reordering: Vec<String>,
}

impl Chance {
    /// `path` is within the file's own chart. Any file may be given to `tpl`.
    pub fn add(&mut self, path: &str, content: &[u8]) {
        if self.is_anywhere {
            return;
        }
        if !path.starts_with("templates/") {
            self.is_anywhere = is_in_text(content);
            return;
        }
        let (code, quoted) = split(content);
        let reorders = REORDERS.is_match(&code);
        let is_partial = path
            .rsplit('/')
            .next()
            .is_some_and(|it| it.starts_with('_'));
        self.is_anywhere = DRAWS.is_match(&code)
            || quoted.into_iter().any(is_in_text)
            || reorders && (is_partial || REACHES_OUT.is_match(&code));
        self.reordering.extend(reorders.then(|| path.to_owned()));
    }

    /// Whether another render may differ from this one.
    pub fn touches(&self, render: &Record) -> bool {
        let documents = manifest::documents(render.manifest());
        let sources = documents.iter().filter_map(|it| it.source());
        let mut sources = sources.chain(render.hooks().iter().map(|it| it.path.as_str()));
        self.is_anywhere
            || sources.any(|source| self.reordering.iter().any(|it| source.ends_with(it)))
            || is_in_value(&render.values())
    }
}

fn is_in_text(text: &[u8]) -> bool {
    LOOSE_ACTION
        .find_iter(text)
        .any(|it| DRAWS.is_match(it.as_bytes()) || REORDERS.is_match(it.as_bytes()))
}

fn is_in_value(value: &Value) -> bool {
    match value {
        Value::String(text) => is_in_text(text.as_bytes()),
        Value::Array(items) => items.iter().any(is_in_value),
        Value::Object(fields) => fields
            .iter()
            .any(|(key, it)| is_in_text(key.as_bytes()) || is_in_value(it)),
        _ => false,
    }
}

/// The code of a template's actions, and the texts that those quote.
fn split(template: &[u8]) -> (Vec<u8>, Vec<&[u8]>) {
    let (mut code, mut quoted, mut at) = (Vec::new(), Vec::new(), 0);
    while let Some(opening) = OPENING.find_at(template, at) {
        at = opening.end();
        while let Some(token) = TOKEN.find_at(template, at) {
            code.extend([&template[at..token.start()], b" "].concat());
            at = token.end();
            match token.as_bytes() {
                b"}}" => break,
                [b'/', ..] => {}
                text => quoted.push(text),
            }
        }
    }
    (code, quoted)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_doubted(path: &str, content: &str, manifest: &str, values: Value) -> bool {
        let mut chance = Chance::default();
        chance.add(path, content.as_bytes());
        let render = json!({"name": "shop", "manifest": manifest, "config": values});
        chance.touches(&Record::from_json(&render.to_string()).unwrap())
    }

    #[test]
    fn a_call_counts_wherever_it_can_be_evaluated_and_a_word_does_not() {
        let in_template = |content| is_doubted("templates/a.yaml", content, "", json!({}));
        for call in [
            "{{randAlphaNum 5}}",
            "{{- $a := (genCA \"a\" 1) }}",
            "{{ printf \"}}\" '\"' | cat\nnow }}",
            "{{ tpl `{{ uuidv4 }}` . }}",
            "{{ range .Capabilities.APIVersions }}",
            "{{ define \"a\" }}{{ keys . }}{{ end }}",
        ] {
            assert!(in_template(call), "{call}");
        }
        for word in [
            "now: {{ .Values.now }} {{ $date }}",
            "{{/* now */}}{{ fail \"now\" }}",
            "{{`{\"from\": \"now\"}`}}",
            "{{ .Capabilities.APIVersions.Has \"a\" }}",
        ] {
            assert!(!in_template(word), "{word}");
        }
        assert!(is_doubted(
            "values.yaml",
            r#"a: "{{ printf \"%s\" now }}""#,
            "",
            json!({})
        ));
        assert!(is_doubted(
            "values.yaml",
            "",
            "",
            json!({"a": [{"b": "{{\nnow }}"}]})
        ));
    }

    #[test]
    fn an_order_that_is_left_to_chance_matters_only_if_something_is_printed() {
        let doubts =
            |path, manifest| is_doubted(path, "{{ values .Values.extra }}", manifest, json!({}));
        assert!(!doubts(
            "templates/a.yaml",
            "---\n# Source: shop/templates/b.yaml\n"
        ));
        assert!(doubts(
            "templates/a.yaml",
            "---\n# Source: shop/charts/db/templates/a.yaml\n"
        ));
        assert!(doubts("templates/_a.tpl", ""));
    }
}
