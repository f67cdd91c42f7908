//! The tokens of the `oidc` auth provider, which live in the kubeconfig and are saved there when
//! they are refreshed. client-go does this in `PersisterForUser` of `tools/clientcmd/config.go`.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use super::{Entry, read_text};
use crate::clients::cluster::jwt;
use crate::k8s::yaml;
use crate::util::error::Result;

const LOCK_ATTEMPTS: usize = 40;
const LOCK_PAUSE: Duration = Duration::from_millis(50);

/// A token that the kubeconfig lacks is empty.
// No `Debug`: both are secret.
#[derive(Clone, PartialEq, Eq)]
pub struct OidcTokens {
    pub id: String,
    pub refresh: String,
}

impl OidcTokens {
    /// `None` for a user who logs in some other way.
    pub fn of(user: &Value) -> Option<Self> {
        let provider = &user["auth-provider"];
        let token = |key: &str| {
            provider["config"][key]
                .as_str()
                .unwrap_or_default()
                .to_owned()
        };
        (provider["name"] == "oidc" && provider["config"].is_object()).then(|| Self {
            id: token("id-token"),
            refresh: token("refresh-token"),
        })
    }

    /// Whether these were issued later than `other`, to the same user.
    pub fn supersede(&self, other: &Self) -> bool {
        self != other
            && jwt::have_one_subject(&self.id, &other.id)
            && jwt::expiry(&self.id) >= jwt::expiry(&other.id)
    }
}

/// A user in a kubeconfig file.
#[derive(Clone)]
pub struct TokenHome {
    user: String,
    /// Without links, so that it stays the same file if one of them is switched.
    file: PathBuf,
    /// Beside the file as it was named, where Helm and kubectl put theirs.
    lock: PathBuf,
    /// The issuer and the client. Tokens of other ones are no use here, and must not be sent to
    /// these.
    provider: [Value; 2],
}

impl TokenHome {
    pub fn of(user: &str, entry: &Entry) -> Self {
        Self::new(user, &entry.settings, &entry.origin)
    }

    pub fn new(user: &str, settings: &Value, file: &Path) -> Self {
        Self {
            user: user.to_owned(),
            file: file.canonicalize().unwrap_or_else(|_| file.to_owned()),
            lock: file.with_added_extension("lock"),
            provider: provider(settings),
        }
    }

    /// What the file holds now. A kubeconfig that came through a pipe cannot be read again.
    pub fn load(&self) -> Option<OidcTokens> {
        let text = self.file.is_file().then(|| read_text(&self.file))?.ok()?;
        OidcTokens::of(self.user_in(&mut yaml::parse(&text).ok()?)?)
    }

    /// Puts `new` in the place of `old`, and changes nothing else. If the file no longer holds the
    /// old refresh token, the user has logged in anew or removed the entry, and that stands.
    pub fn replace(&self, old: &OidcTokens, new: &OidcTokens) -> Result<()> {
        self.replace_under_lock(old, new).map_err(|error| {
            error.context(format!(
                "cannot save the refreshed OIDC tokens in {}",
                self.file.display()
            ))
        })
    }

    fn replace_under_lock(&self, old: &OidcTokens, new: &OidcTokens) -> Result<()> {
        if !self.file.is_file() {
            return Ok(());
        }
        let _lock = Lock::take(&self.lock);
        let text = read_text(&self.file)?;
        let before = yaml::parse(&text)?;
        let mut after = before.clone();
        let holds_old = |user: &&mut Value| {
            OidcTokens::of(user).is_some_and(|held| held.refresh == old.refresh)
        };
        let Some(user) = self.user_in(&mut after).filter(holds_old) else {
            return Ok(());
        };
        let config = &mut user["auth-provider"]["config"];
        config["id-token"] = new.id.as_str().into();
        config["refresh-token"] = new.refresh.as_str().into();
        let text = yaml::rewrite(&text, &before, &after);
        // In place, which keeps the owner, the mode and a mount. Not emptied first, since readers
        // take no lock.
        let mut file = File::options().write(true).open(&self.file)?;
        file.write_all(text.as_bytes())?;
        Ok(file.set_len(text.len() as u64)?)
    }

    fn user_in<'a>(&self, file: &'a mut Value) -> Option<&'a mut Value> {
        let named = file
            .get_mut("users")?
            .as_array_mut()?
            .iter_mut()
            .find(|named| named["name"] == self.user)?;
        named
            .get_mut("user")
            .filter(|user| provider(user) == self.provider)
    }
}

fn provider(user: &Value) -> [Value; 2] {
    ["idp-issuer-url", "client-id"].map(|key| user["auth-provider"]["config"][key].clone())
}

/// client-go's `lockFile`: whoever creates the file has the lock.
struct Lock<'a>(&'a Path);

impl<'a> Lock<'a> {
    /// `None` if it cannot be had. Writing without it is better than losing the only valid refresh
    /// token.
    fn take(path: &'a Path) -> Option<Self> {
        for _ in 0..LOCK_ATTEMPTS {
            match File::create_new(path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    std::thread::sleep(LOCK_PAUSE)
                }
                created => return created.ok().map(|_| Self(path)),
            }
        }
        None
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.0);
    }
}
