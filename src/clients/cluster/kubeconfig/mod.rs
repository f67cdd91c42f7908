//! Reads and merges kubeconfig files by the rules of client-go's `tools/clientcmd/loader.go`, which
//! differ from kube's.

mod choice;
mod entries;
mod oidc_tokens;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use serde_json::{Map, Value, json};

pub use self::choice::{Choice, Names, choose};
pub use self::entries::decode_base64;
pub use self::oidc_tokens::{OidcTokens, TokenHome};
use super::access::Access;
use crate::k8s::yaml;
use crate::util::error::{Error, Result};

/// The settings of a cluster or a user that name a file.
pub const FILE_SETTINGS: [&str; 4] = [
    "certificate-authority",
    "client-certificate",
    "client-key",
    "tokenFile",
];

/// The merged files. Entries stay as they were written, with fields unknown to us, until one is
/// chosen.
#[derive(Default)]
pub struct Kubeconfig {
    pub current_context: Option<String>,
    pub contexts: Entries,
    pub clusters: Entries,
    pub users: Entries,
    /// `preferences`, `extensions` and whatever else stands at the top.
    others: Map<String, Value>,
}

pub type Entries = BTreeMap<String, Entry>;

/// A context, a cluster or a user. Its paths are absolute.
pub struct Entry {
    pub settings: Value,
    /// The file that defines it.
    pub origin: PathBuf,
}

impl Kubeconfig {
    /// The first file to state something wins, and only `--kubeconfig` has to exist.
    pub fn read(access: &Access) -> Result<Self> {
        let paths: Vec<PathBuf> = match (&access.kubeconfig, std::env::var_os("KUBECONFIG")) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(list)) if !list.is_empty() => std::env::split_paths(&list).collect(),
            (None, _) => std::env::home_dir()
                .map(|home| home.join(".kube/config"))
                .into_iter()
                .collect(),
        };
        let mut merged = Self::default();
        for path in &paths {
            let added = match read_text(path) {
                Err(error)
                    if error.kind() == ErrorKind::NotFound && access.kubeconfig.is_none() =>
                {
                    continue;
                }
                Err(error) => Err(error.into()),
                Ok(text) => merged.add(&text, &without_dots(&std::path::absolute(path)?)),
            };
            added.map_err(|error| {
                error
                    .context(format!("cannot read the kubeconfig {}", path.display()))
                    .hint("Correct it, or name another with --kubeconfig.")
            })?;
        }
        Ok(merged)
    }

    fn add(&mut self, text: &str, origin: &Path) -> Result<()> {
        let mut file = match yaml::parse(text)? {
            Value::Null => return Ok(()),
            Value::Object(file) => file,
            _ => {
                return Err(Error::input(
                    "it is not a map of clusters, users and contexts",
                ));
            }
        };
        let current_context = file.remove("current-context").unwrap_or_default();
        let current_context = entries::text("current-context", &current_context)?;
        self.current_context = self.current_context.take().or(current_context);
        for (what, merged) in [
            ("context", &mut self.contexts),
            ("cluster", &mut self.clusters),
            ("user", &mut self.users),
        ] {
            for (name, entry) in named_entries(
                what,
                file.remove(&format!("{what}s")).unwrap_or_default(),
                origin,
            )? {
                merged.entry(name).or_insert(entry);
            }
        }
        for (key, value) in file {
            self.others.entry(key).or_insert(value);
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.current_context.is_none()
            && [&self.contexts, &self.clusters, &self.users]
                .iter()
                .all(|it| it.is_empty())
    }

    /// One file that says what all of them said, wherever it is put.
    pub fn to_yaml(&self) -> String {
        let mut file = Value::Object(self.others.clone());
        file["current-context"] = json!(self.current_context);
        for (what, entries) in [
            ("context", &self.contexts),
            ("cluster", &self.clusters),
            ("user", &self.users),
        ] {
            let list = entries
                .iter()
                .map(|(name, entry)| json!({"name": name, what: entry.settings}));
            file[format!("{what}s")] = list.collect();
        }
        yaml::emit(&file)
    }
}

/// Go's YAML parser follows a byte order mark too, which PowerShell's redirection writes.
fn read_text(path: &Path) -> std::io::Result<String> {
    Ok(encoding_rs::UTF_8
        .decode(&std::fs::read(path)?)
        .0
        .into_owned())
}

fn named_entries(what: &str, list: Value, origin: &Path) -> Result<Entries> {
    let mut named = Entries::new();
    for item in entries::list(&format!("{what}s"), &list)? {
        let item = entries::Fields::of(&format!("each of the {what}s"), item)?;
        let name = item
            .text("name")
            .map_err(|error| error.context(format!("a {what}")))?
            .unwrap_or_default();
        let mut settings = item.get(what).clone();
        entries::Fields::of(&format!("the {what} {name:?}"), &settings)?;
        resolve_paths(&mut settings, origin.parent().unwrap_or(origin));
        if named
            .insert(
                name.clone(),
                Entry {
                    settings,
                    origin: origin.to_owned(),
                },
            )
            .is_some()
        {
            return Err(Error::input(format!("it has the {what} {name:?} twice")));
        }
    }
    Ok(named)
}

/// client-go's `ResolveLocalPaths`. A command without a slash is looked up on PATH instead.
fn resolve_paths(settings: &mut Value, folder: &Path) {
    let resolve = |setting: Option<&mut Value>| {
        if let Some(Value::String(path)) = setting
            && !path.is_empty()
            && Path::new(path).is_relative()
        {
            *path = without_dots(&folder.join(&path)).display().to_string();
        }
    };
    FILE_SETTINGS
        .iter()
        .for_each(|key| resolve(settings.get_mut(key)));
    resolve(
        settings
            .pointer_mut("/exec/command")
            .filter(|command| command.as_str().is_some_and(|it| it.contains('/'))),
    );
}

/// Go's `filepath.Clean`, in which `..` drops the name before it even if that is a link.
fn without_dots(path: &Path) -> PathBuf {
    let mut cleaned = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = cleaned.pop(),
            name => cleaned.push(name),
        }
    }
    cleaned
}

#[cfg(test)]
impl Kubeconfig {
    fn from_yaml(text: &str) -> Result<Self> {
        let mut kubeconfig = Self::default();
        kubeconfig
            .add(text, Path::new("/home/me/.kube/config"))
            .map(|()| kubeconfig)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_kubeconfig_is_not_quoted() {
        for (text, message) in [
            (
                "users:\n- name: a\n  user: hunter2\n",
                "the user \"a\" must be a map",
            ),
            ("users: hunter2", "users must be a list"),
            (
                "users: [{name: a}, {name: a}]",
                "it has the user \"a\" twice",
            ),
            ("hunter2", "it is not a map of clusters, users and contexts"),
        ] {
            assert_eq!(Kubeconfig::from_yaml(text).err().unwrap().message, message);
        }
    }

    #[test]
    fn written_out_it_keeps_unknown_fields_and_has_absolute_paths() {
        let text = "{new: 1, users: [{name: a, user: {tokenFile: ../t, client-key: '', exec: {command: ./x, new: 2}}},
            {name: b, user: {exec: {command: aws}}}]}";
        let written = yaml::parse(&Kubeconfig::from_yaml(text).unwrap().to_yaml()).unwrap();
        let exec = json!({"command": "/home/me/.kube/x", "new": 2});
        assert_eq!(
            written["users"][0]["user"],
            json!({"tokenFile": "/home/me/t", "client-key": "", "exec": exec})
        );
        assert_eq!(
            (
                &written["users"][1]["user"]["exec"]["command"],
                &written["new"]
            ),
            (&json!("aws"), &json!(1))
        );
    }
}
