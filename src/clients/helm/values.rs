//! The lists inside `--values` and `--set`, and the secrets that they may carry.
//!
//! See `key` in Helm's `pkg/strvals/parser.go`.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use super::Args;
use crate::k8s::yaml;
use crate::redact::secret_values;
use crate::release::manifest;

/// Helm's own limits on the levels of a key in `--set`, and on the bytes of an unpacked chart.
const DEEPEST_KEY: usize = 30;
const LARGEST_CHART: u64 = 100 << 20;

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
    if path.contains([',', '"']) {
        format!("\"{}\"", path.replace('"', "\"\""))
    } else {
        path.to_owned()
    }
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
                // Helm repeats a piece that has no key in its error, and it is often the rest of a
                // password.
                found.push(Assignment {
                    key: key.unwrap_or_default(),
                    value: value.clone(),
                    span: start..index,
                });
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
    /// Everything that Helm's messages must not repeat: [`Self::likely_secrets`], and any value
    /// from `--set*`.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets = self.likely_secrets();
        let assigned = self.assigned().into_iter().map(|(_, value)| match value {
            Value::String(text) => text,
            json => json.to_string(),
        });
        secrets
            .extend(assigned.filter(|value| !["true", "false", "null"].contains(&value.as_str())));
        secrets
    }

    /// Credentials, and the values with a secret's name in `--set*` and in local values files.
    pub fn likely_secrets(&self) -> Vec<String> {
        self.given_values()
            .iter()
            .flat_map(secret_values)
            .chain(self.credentials())
            .collect()
    }

    /// For the chart's repository and for the cluster.
    pub fn credentials(&self) -> Vec<String> {
        ["password", "kube-token"]
            .into_iter()
            .flat_map(|flag| self.values(flag))
            .map(str::to_owned)
            .collect()
    }

    /// The values in each `--set*` and in each local values file, not merged.
    pub fn given_values(&self) -> Vec<Value> {
        let assigned = self
            .assigned()
            .into_iter()
            .map(|(key, value)| nested(key, value));
        assigned
            .chain(self.values_files().flat_map(|file| documents(&file)))
            .collect()
    }

    /// The same command with no values but those in this file.
    pub fn with_values_from(&self, file: &Path) -> Self {
        let mut args = self.clone();
        let gives_values = |flag: &&str| flag.starts_with("set") || flag.ends_with("values");
        self.flags()
            .map(|(flag, _)| flag)
            .filter(gives_values)
            .for_each(|flag| args.remove(flag));
        args.push("values", Some(&quote_path(&file.to_string_lossy())));
        args.push("reset-values", None);
        args
    }

    /// The keys whose value has a YAML anchor in a local values file. They may be there only to be
    /// repeated.
    pub fn keys_with_anchors(&self) -> Vec<String> {
        let keys = |file: Vec<u8>| {
            let text = encoding_rs::UTF_8.decode(&file).0;
            let keys = text.lines().filter_map(|line| line.split_once(": &"));
            keys.map(|(key, _)| key.trim().to_owned())
                .collect::<Vec<_>>()
        };
        self.values_files().flat_map(keys).collect()
    }

    fn values_files(&self) -> impl Iterator<Item = Vec<u8>> {
        let paths = self.values("values").into_iter().flat_map(split_paths);
        paths.filter_map(|path| read_regular(&path))
    }

    /// The default values of the chart, once it is a local one, and of its subcharts.
    pub fn default_values(&self) -> Vec<Value> {
        self.positionals()
            .get(1)
            .map(|chart| default_values(chart.trim().as_ref()))
            .unwrap_or_default()
    }

    /// Whether any values come from a file that can be read only once.
    pub fn reads_a_pipe(&self) -> bool {
        let assigned = self
            .values("set-file")
            .into_iter()
            .flat_map(assignments)
            .map(|file| file.value);
        self.values("values")
            .into_iter()
            .flat_map(split_paths)
            .chain(assigned)
            .any(|path| reads_once(&path))
    }

    /// The keys and values of every `--set*`.
    fn assigned(&self) -> Vec<(&str, Value)> {
        let mut assigned = Vec::new();
        for (flag, text) in self.flags() {
            match flag {
                "set" | "set-string" => assigned.extend(
                    assignments(text)
                        .into_iter()
                        .map(|it| (it.key, it.value.into())),
                ),
                // Helm takes such a file byte for byte.
                "set-file" => assigned.extend(assignments(text).into_iter().filter_map(|it| {
                    Some((
                        it.key,
                        String::from_utf8_lossy(&read_regular(&it.value)?).into(),
                    ))
                })),
                "set-literal" => {
                    let (key, value) = text.split_once('=').unwrap_or(("", text));
                    assigned.push((key, value.into()));
                }
                "set-json" => assigned.extend(json_assignments(text)),
                _ => {}
            }
        }
        assigned
    }
}

/// The keys and values in `a=1,b={"c":2}`, or one whole object under no key. What is not JSON comes
/// as a string.
fn json_assignments(mut list: &str) -> Vec<(&str, Value)> {
    let mut assigned = Vec::new();
    while !list.is_empty() {
        let (key, rest) = list
            .split_once('=')
            .filter(|_| !list.trim_start().starts_with('{'))
            .unwrap_or(("", list));
        let mut values = serde_json::Deserializer::from_str(rest).into_iter();
        let (value, length) = match values.next() {
            Some(Ok(value)) => (value, values.byte_offset()),
            _ => (rest.into(), rest.len()),
        };
        assigned.push((key, value));
        list = rest[length..].trim_start_matches([',', ' ']);
    }
    assigned
}

/// `value` at a key such as `a.b[0].c`, as chart values. List positions are left out.
fn nested(key: &str, value: Value) -> Value {
    let names = key
        .rsplit('.')
        .take(DEEPEST_KEY)
        .filter_map(|name| name.split('[').next());
    names
        .filter(|name| !name.is_empty())
        .fold(value, |value, name| json!({ name: value }))
}

/// The documents of a values file. One that does not parse comes as a string, in which assignments
/// can still be found.
fn documents(file: &[u8]) -> Vec<Value> {
    let (text, ..) = encoding_rs::UTF_8.decode(file);
    let mut allowance = yaml::Allowance::default();
    let documents = manifest::documents(&text).into_iter().map(|document| {
        let whole = format!("{}{}", document.separator, document.text);
        yaml::parse_within(&whole, &mut allowance).unwrap_or_else(|_| whole.into())
    });
    documents.collect()
}

/// The `values.yaml` of a chart's folder or archive, and of its subcharts.
fn default_values(chart: &Path) -> Vec<Value> {
    if chart.is_dir() {
        let own = std::fs::read(chart.join("values.yaml"))
            .map(|file| documents(&file))
            .unwrap_or_default();
        let subcharts = chart
            .join("charts")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        // A link could lead in a circle.
        let subcharts = subcharts.filter(|entry| {
            entry
                .file_type()
                .is_ok_and(|kind| kind.is_dir() || kind.is_file())
        });
        return own
            .into_iter()
            .chain(subcharts.flat_map(|entry| default_values(&entry.path())))
            .collect();
    }
    let Some(file) = chart.is_file().then(|| File::open(chart).ok()).flatten() else {
        return Vec::new();
    };
    let mut archive = tar::Archive::new(GzDecoder::new(file).take(LARGEST_CHART));
    let entries = archive
        .entries()
        .into_iter()
        .flatten()
        .map_while(Result::ok);
    let files = entries
        .filter(|entry| entry.path_bytes().ends_with(b"/values.yaml"))
        .filter_map(|mut entry| {
            let mut file = Vec::new();
            entry.read_to_end(&mut file).ok().map(|_| file)
        });
    files.flat_map(|file| documents(&file)).collect()
}

pub fn is_stdin(path: &str) -> bool {
    ["-", "/dev/stdin", "/dev/fd/0"].contains(&path.trim())
}

/// Whether a second read of `path` would come up empty.
pub fn reads_once(path: &str) -> bool {
    is_stdin(path)
        || path.starts_with("/dev/fd/")
        || Path::new(path)
            .metadata()
            .is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

fn read_regular(path: &str) -> Option<Vec<u8>> {
    if reads_once(path) {
        None
    } else {
        std::fs::read(path).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clients::helm::Verb;

    #[test]
    fn paths_are_csv() {
        assert_eq!(
            split_paths(r#"a.yaml,"b,""c"".yaml",-"#),
            ["a.yaml", "b,\"c\".yaml", "-"]
        );
        assert_eq!(split_paths(&quote_path("b,\"c\".yaml")), ["b,\"c\".yaml"]);
    }

    #[test]
    fn assignments_follow_escapes_and_lists() {
        let list = r"a\=b=x\,y=z,c={1,2},d=e}";
        let found: Vec<_> = assignments(list)
            .into_iter()
            .map(|it| (it.key, it.value, &list[it.span]))
            .collect();
        let expected = [
            (r"a\=b", "x,y=z", r"x\,y=z"),
            ("c", "1", "1"),
            ("c", "2", "2"),
            ("d", "e}", "e}"),
        ];
        assert_eq!(
            found,
            expected.map(|(key, value, written)| (key, value.to_owned(), written))
        );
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
        assert_eq!(
            args.likely_secrets(),
            ["set", "a,b", "json", "filed", "repo"]
        );
        assert_eq!(
            args.secrets()[5..],
            ["v1", "set", "a,b", r#"{"secret":"json"}"#]
        );
    }

    #[test]
    fn json_assignments_come_in_lists() {
        let found = json_assignments(r#"a=1,b={"c":"d,e=f"},g=broken"#);
        assert_eq!(
            found,
            [
                ("a", json!(1)),
                ("b", json!({"c": "d,e=f"})),
                ("g", json!("broken"))
            ]
        );
    }

    #[test]
    fn values_files_are_read_in_helms_encodings_and_to_their_end() {
        let text = "\u{feff}a: 1\r\n---\r\npassword: hünter2\r\n";
        let utf16 =
            |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        let broken = "a: [\npassword: hünter2\n";
        for file in [
            text.into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
            broken.into(),
        ] {
            assert_eq!(
                documents(&file)
                    .iter()
                    .flat_map(secret_values)
                    .collect::<Vec<_>>(),
                ["hünter2"]
            );
        }
    }
}
