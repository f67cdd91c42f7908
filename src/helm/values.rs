//! The lists inside `--values` and `--set`, and the secrets that they may carry.

use std::ops::Range;
use std::path::Path;

use serde_json::Value;

use super::Args;
use crate::object::yaml;
use crate::redact::{looks_secret, secret_values};

/// The paths in one `--values`, which is a line of CSV.
pub fn split_paths(list: &str) -> Vec<String> {
    let mut paths = Vec::new();
    let (mut path, mut quoted) = (String::new(), false);
    let mut characters = list.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' if quoted && characters.next_if_eq(&'"').is_some() => path.push('"'),
            '"' => quoted = !quoted,
            ',' if !quoted => paths.push(std::mem::take(&mut path)),
            _ => path.push(character),
        }
    }
    paths.extend((!list.is_empty()).then_some(path));
    paths
}

pub(super) fn quote_path(path: &str) -> String {
    if path.contains([',', '"']) { format!("\"{}\"", path.replace('"', "\"\"")) } else { path.to_owned() }
}

/// One value in `a=1,b={2,3}`.
pub(super) struct Assignment<'a> {
    pub key: &'a str,
    pub value: String,
    /// Where the value is written.
    pub span: Range<usize>,
}

pub(super) fn assignments(list: &str) -> Vec<Assignment<'_>> {
    let mut found = Vec::new();
    let (mut key, mut start, mut value, mut in_braces) = (None, 0, String::new(), false);
    let mut characters = list.char_indices().chain([(list.len(), ',')]);
    while let Some((index, character)) = characters.next() {
        match (character, key) {
            ('\\', _) if index + 1 < list.len() => {
                value.extend(characters.next().map(|(_, escaped)| escaped));
                continue;
            }
            ('=', None) => key = Some(&list[start..index]),
            ('{', Some(_)) if index == start && !in_braces => in_braces = true,
            (',' | '}', _) if character == ',' || in_braces => {
                // Helm repeats a piece that has no key in its error, and it is often the rest of a password.
                found.push(Assignment { key: key.unwrap_or_default(), value: value.clone(), span: start..index });
                in_braces &= character == ',';
                key = key.filter(|_| in_braces);
            }
            _ => {
                value.push(character);
                continue;
            }
        }
        start = index + 1;
        value.clear();
    }
    found.retain(|assignment| !assignment.value.is_empty());
    found
}

impl Args {
    /// Everything that Helm's messages must not repeat: [`Self::likely_secrets`], and any value from `--set*`.
    pub fn secrets(&self) -> Vec<String> {
        self.secrets_where(|_| true)
    }

    /// Credentials, and the values under secret-looking keys in `--set*` and in local values files.
    pub fn likely_secrets(&self) -> Vec<String> {
        self.secrets_where(|key| key.split(['.', '[']).any(looks_secret))
    }

    /// Whether any values come from a file that can be read only once.
    pub fn reads_a_pipe(&self) -> bool {
        let assigned = self.values("set-file").into_iter().flat_map(assignments).map(|file| file.value);
        self.values("values").into_iter().flat_map(split_paths).chain(assigned).any(|path| reads_once(&path))
    }

    fn secrets_where(&self, is_secret: impl Fn(&str) -> bool) -> Vec<String> {
        let mut secrets = Vec::new();
        for (flag, text) in self.flags() {
            let assigned = || assignments(text).into_iter().filter(|it| is_secret(it.key)).map(|it| it.value);
            let (key, whole_value) = text.split_once('=').unwrap_or(("", text));
            match flag {
                "password" | "kube-token" => secrets.push(text.to_owned()),
                "set" | "set-string" => secrets.extend(assigned()),
                "set-file" => secrets.extend(assigned().filter_map(|path| read_regular(&path))),
                "set-literal" => secrets.extend(is_secret(key).then(|| whole_value.to_owned())),
                "set-json" => {
                    let json = if text.trim_start().starts_with('{') { text } else { whole_value };
                    let parsed = serde_json::from_str(json).unwrap_or(Value::Null);
                    if is_secret(key) {
                        secrets.push(json.to_owned());
                        secrets.extend(secret_values(&serde_json::json!({ "secret": parsed })));
                    } else {
                        secrets.extend(secret_values(&parsed));
                    }
                }
                "values" => {
                    let files = split_paths(text).into_iter().filter_map(|path| read_regular(&path));
                    secrets.extend(files.filter_map(|file| yaml::parse(&file).ok()).flat_map(|it| secret_values(&it)));
                }
                _ => {}
            }
        }
        secrets.retain(|secret| !["true", "false", "null"].contains(&secret.as_str()));
        secrets
    }
}

pub fn is_stdin(path: &str) -> bool {
    ["-", "/dev/stdin", "/dev/fd/0"].contains(&path.trim())
}

/// Whether a second read of `path` would come up empty.
pub fn reads_once(path: &str) -> bool {
    is_stdin(path)
        || path.starts_with("/dev/fd/")
        || Path::new(path).metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

fn read_regular(path: &str) -> Option<String> {
    if reads_once(path) { None } else { std::fs::read_to_string(path).ok() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::Verb;

    #[test]
    fn paths_are_csv() {
        assert_eq!(split_paths(r#"a.yaml,"b,""c"".yaml",-"#), ["a.yaml", "b,\"c\".yaml", "-"]);
        assert_eq!(split_paths(&quote_path("b,\"c\".yaml")), ["b,\"c\".yaml"]);
    }

    #[test]
    fn assignments_follow_escapes_and_lists() {
        let list = r"a\=b=x\,y=z,c={1,2},d=e}";
        let found: Vec<_> = assignments(list).into_iter().map(|it| (it.key, it.value, &list[it.span])).collect();
        let expected = [(r"a\=b", "x,y=z", r"x\,y=z"), ("c", "1", "1"), ("c", "2", "2"), ("d", "e}", "e}")];
        assert_eq!(found, expected.map(|(key, value, written)| (key, value.to_owned(), written)));
    }

    #[test]
    fn secrets_come_from_flags_and_files() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "db: {password: filed, host: plain}").unwrap();
        let line = format!(
            r#"--set tag=v1,on=true,db.token=set --set-literal pass=a,b --set-json 'a={{"secret":"json"}}'
               --password repo -f {}"#,
            file.path().display()
        );
        let args = Args::parse(Verb::Upgrade, shlex::split(&line).unwrap(), &[]).unwrap();
        assert_eq!(args.likely_secrets(), ["set", "a,b", "json", "repo", "filed"]);
        assert_eq!(args.secrets(), ["v1", "set", "a,b", r#"{"secret":"json"}"#, "json", "repo", "filed"]);
    }
}
