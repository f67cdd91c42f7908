//! Keeps known secret values out of text that someone else wrote, such as an error from Helm or the API server.

mod search;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use self::search::Searcher;

pub const HIDDEN: &str = "(hidden)";
/// Anything shorter turns up by chance in ordinary words.
const SHORTEST_SECRET: usize = 4;

#[derive(Default, Clone)]
pub struct Redactor {
    spellings: BTreeSet<String>,
    searcher: OnceLock<Option<Searcher>>,
}

impl Redactor {
    pub fn add(&mut self, secret: &str) {
        // A value read from a file ends in a line break that a template often trims.
        for secret in [secret, secret.trim()] {
            if secret.chars().nth(SHORTEST_SECRET - 1).is_none() {
                continue;
            }
            let quoted = Value::from(secret).to_string();
            let json = &quoted[1..quoted.len() - 1];
            let go_json = json.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026");
            let spellings = [secret.to_owned(), BASE64_STANDARD.encode(secret), json.to_owned(), go_json];
            self.spellings.extend(spellings.into_iter().chain([go_quoted(secret)]));
            self.searcher = OnceLock::new();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.spellings.is_empty()
    }

    /// Whether [`Self::scrub_strings`] would change `value`.
    pub fn finds(&self, value: &Value) -> bool {
        match value {
            _ if self.is_empty() => false,
            Value::String(text) => self.searcher().is_none_or(|searcher| !searcher.spans(text).is_empty()),
            Value::Array(items) => items.iter().any(|item| self.finds(item)),
            Value::Object(fields) => fields.values().any(|value| self.finds(value)),
            _ => false,
        }
    }

    /// Scrubs every string in `value`.
    pub fn scrub_strings(&self, value: &mut Value) {
        match value {
            _ if self.is_empty() => {}
            Value::String(text) => *text = self.scrub(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.scrub_strings(item)),
            Value::Object(fields) => fields.values_mut().for_each(|value| self.scrub_strings(value)),
            _ => {}
        }
    }

    /// `None` if the secrets are too many to search for.
    fn searcher(&self) -> Option<&Searcher> {
        self.searcher.get_or_init(|| Searcher::new(&self.spellings)).as_ref()
    }

    /// `text` with every secret replaced. Secrets that overlap are hidden as one, so no part of either is left.
    pub fn scrub(&self, text: &str) -> String {
        if self.is_empty() {
            return text.to_owned();
        }
        let Some(searcher) = self.searcher() else { return HIDDEN.to_owned() };
        let mut scrubbed = String::with_capacity(text.len());
        let mut copied = 0;
        for span in searcher.spans(text) {
            scrubbed.push_str(&text[copied..span.start]);
            scrubbed.push_str(HIDDEN);
            copied = span.end;
        }
        scrubbed + &text[copied..]
    }
}

impl<Secret: AsRef<str>> Extend<Secret> for Redactor {
    fn extend<Secrets: IntoIterator<Item = Secret>>(&mut self, secrets: Secrets) {
        for secret in secrets {
            self.add(secret.as_ref());
        }
    }
}

/// What Go's `%q` puts between the quotes.
fn go_quoted(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len());
    for character in text.chars() {
        let code = u32::from(character);
        let _ = match "\"\\\x07\x08\x0c\n\r\t\x0b".find(character) {
            Some(index) => write!(quoted, "\\{}", &"\"\\abfnrtv"[index..=index]),
            None if character.is_ascii_control() => write!(quoted, "\\x{code:02x}"),
            None if character.is_control() => write!(quoted, "\\u{code:04x}"),
            None => write!(quoted, "{character}"),
        };
    }
    quoted
}

/// Whether a chart value's key suggests that it holds a secret, as opposed to naming one.
pub fn looks_secret(key: &str) -> bool {
    let key = key.to_lowercase().replace(['_', '-', '.'], "");
    let holds = ["password", "passwd", "passphrase", "secret", "token", "credential", "apikey", "accesskey"];
    let ends = ["pass", "pwd", "dsn", "privatekey", "licensekey", "encryptionkey", "signingkey", "tlskey"];
    let names = ["name", "names", "ref", "refs", "path", "file", "pullsecrets", "namespace", "passwordkey"];
    let only_names = key.starts_with("existing") || names.iter().any(|word| key.ends_with(word));
    !only_names && (holds.iter().any(|word| key.contains(word)) || ends.iter().any(|word| key.ends_with(word)))
}

/// The strings and numbers in chart values that stand at or below a key that [`looks_secret`].
pub fn secret_values(values: &Value) -> Vec<String> {
    let mut secrets = Vec::new();
    let mut pending = vec![(values, false)];
    while let Some((value, is_secret)) = pending.pop() {
        match value {
            Value::Object(fields) => {
                // An item of an `env` list has its key in `name`.
                let named_secret = fields.get("name").and_then(Value::as_str).is_some_and(looks_secret);
                pending.extend(fields.iter().map(|(key, value)| {
                    (value, (is_secret && key != "name") || looks_secret(key) || (named_secret && key == "value"))
                }));
            }
            Value::Array(items) => pending.extend(items.iter().map(|item| (item, is_secret))),
            Value::String(text) if is_secret => secrets.push(text.clone()),
            Value::Number(number) if is_secret => secrets.push(number.to_string()),
            _ => {}
        }
    }
    secrets
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn hiding(secrets: &[&str]) -> Redactor {
        let mut redactor = Redactor::default();
        redactor.extend(secrets);
        redactor
    }

    #[test]
    fn every_spelling_of_a_secret_is_hidden() {
        let redactor = hiding(&["a\"<b\u{1b}\n", "abc"]);
        let text = "a\"<b\u{1b}\n, YSI8YhsK, a\\\"<b\\u001b\\n, a\\\"\\u003cb\\u001b\\n, a\\\"<b\\x1b\\n, abc";
        assert_eq!(redactor.scrub(text), "(hidden), (hidden), (hidden), (hidden), (hidden), abc");
    }

    #[test]
    fn overlapping_secrets_leave_no_remainder() {
        let mut redactor = hiding(&["abcd", "bcde"]);
        assert_eq!(redactor.scrub("é abcdefghi é"), "é (hidden)fghi é");
        redactor.add("é abcdefg");
        assert_eq!(redactor.scrub("é abcdefghi é"), "(hidden)hi é");
    }

    #[test]
    fn keys_that_hold_a_secret_are_told_from_keys_that_name_one() {
        let mut found = secret_values(&json!({
            "db": {"adminPassword": "one", "existingSecret": "no", "secretName": "no", "host": "no"},
            "secrets": {"anything": ["two", 33]},
            "imagePullSecrets": ["no"],
            "env": [{"name": "API_TOKEN", "value": "four"}, {"name": "MODE", "value": "no"}],
        }));
        found.sort();
        assert_eq!(found, ["33", "four", "one", "two"]);
    }
}
