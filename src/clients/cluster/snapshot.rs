//! A private copy of the kubeconfig, which the plan and every Helm or kubectl of one command read
//! in place of the user's. So they all get one server, user and namespace, whatever happens to the
//! user's files meanwhile.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};
use tokio::process::Command;

use super::kubeconfig::{FILE_SETTINGS, Kubeconfig, Names, OidcTokens, TokenHome};
use super::{Access, Cluster, jwt};
use crate::clients::helm::{Args, Helm, private_folder};
use crate::os::launch::Connection;
use crate::os::terminal;
use crate::util::error::{Error, Result};

/// A `KUBECONFIG` that lists no file. An empty one would mean `~/.kube/config`.
const NO_FILES: &str = ":";
/// A container with a read-only root still has this.
const SPARE_TEMPORARY_FOLDER: &str = "/dev/shm";
const SYNC_EVERY: Duration = Duration::from_secs(1);

/// Clones share the copy, which is removed with the last of them. Keep one until the real run has
/// ended.
#[derive(Clone)]
pub struct Snapshot {
    /// Names the copies in place of the user's files.
    access: Access,
    /// `--kubeconfig` was given, which beats the variable.
    is_named_by_flag: bool,
    /// Without a kubeconfig and without flags that name files, there is nothing to copy.
    copies: Option<Arc<Mutex<Copies>>>,
}

struct Copies {
    logins: Vec<OidcLogin>,
    token_file: Option<TokenFile>,
    folder: TempDir,
}

/// Whoever refreshes these tokens saves them in the copy, and the user's own are then spent.
struct OidcLogin {
    original: TokenHome,
    copy: TokenHome,
    /// What both held when they last agreed.
    shared: OidcTokens,
}

struct TokenFile {
    original: PathBuf,
    copy: PathBuf,
}

impl Snapshot {
    /// A kubeconfig that chooses no usable cluster is copied all the same; connecting says what is
    /// wrong with it.
    pub fn take(mut access: Access) -> Result<Self> {
        let kubeconfig = Kubeconfig::read(&access)?;
        let is_named_by_flag = access.kubeconfig.take().is_some();
        if kubeconfig.is_empty()
            && !is_named_by_flag
            && access.files().iter().all(|file| file.is_none())
        {
            return Ok(Self {
                access: Access {
                    kubeconfig: Some("/dev/null".into()),
                    ..access
                },
                is_named_by_flag,
                copies: None,
            });
        }
        let copies = Copies::make(kubeconfig, &mut access)?;
        let can_change = !copies.logins.is_empty() || copies.token_file.is_some();
        let copies = Arc::new(Mutex::new(copies));
        if can_change {
            tokio::spawn(keep_in_sync(Arc::downgrade(&copies)));
        }
        Ok(Self {
            access,
            is_named_by_flag,
            copies: Some(copies),
        })
    }

    /// For [`Cluster::connect`].
    pub fn access(&self) -> &Access {
        &self.access
    }

    /// The user's Helm, tied to the snapshot, which it keeps alive. The flags in `args` that name
    /// files are rewritten to name the copies.
    pub fn pin_helm(&self, helm: Helm, args: &mut Args) -> Helm {
        for (flag, copy) in [
            ("kubeconfig", &self.access.kubeconfig),
            ("kube-ca-file", &self.access.ca_file),
        ] {
            if let Some(copy) = copy
                .as_ref()
                .filter(|_| args.value(flag).is_some_and(|path| !path.is_empty()))
            {
                args.remove(flag);
                args.push(flag, Some(&copy.to_string_lossy()));
            }
        }
        helm.with_connection(self.clone())
    }

    /// The flags that tie kubectl to the snapshot, together with [`Self::variable`]. They go after
    /// the user's.
    pub fn kubectl_flags(&self) -> Vec<String> {
        let files = [
            (
                "kubeconfig",
                self.access
                    .kubeconfig
                    .as_ref()
                    .filter(|_| self.is_named_by_flag),
            ),
            ("certificate-authority", self.access.ca_file.as_ref()),
            (
                "client-certificate",
                self.access.client_certificate.as_ref(),
            ),
            ("client-key", self.access.client_key.as_ref()),
        ];
        files
            .into_iter()
            .filter_map(|(flag, copy)| Some(format!("--{flag}={}", copy?.display())))
            .collect()
    }

    /// `KUBECONFIG` for a child. Behind a flag it stays the user's, for the programs that the child
    /// starts.
    pub fn variable(&self) -> Option<(&'static str, &OsStr)> {
        let copy = self
            .access
            .kubeconfig
            .as_ref()
            .filter(|_| self.copies.is_some());
        (!self.is_named_by_flag).then(|| {
            (
                "KUBECONFIG",
                copy.map_or(OsStr::new(NO_FILES), |copy| copy.as_os_str()),
            )
        })
    }

    /// Takes over the tokens that the same user has been given since, by a kubectl in another
    /// terminal for example.
    pub fn catch_up(&self) {
        if let Some(copies) = &self.copies {
            copies.lock().unwrap_or_else(PoisonError::into_inner).sync();
        }
    }

    /// Call this before Helm renders. Several processes that each found an expired token would all
    /// try to refresh it, and a provider that rotates refresh tokens lets only one of them.
    pub async fn renew_credentials(&self, cluster: &Cluster) {
        self.catch_up();
        cluster.0.transport.credentials.session().await;
    }
}

impl Connection for Snapshot {
    fn catch_up(&self) {
        Self::catch_up(self);
    }

    fn lend_to(&self, command: &mut Command) {
        self.catch_up();
        command.envs(self.variable()).envs(
            self.access
                .ca_file
                .as_ref()
                .map(|copy| ("HELM_KUBECAFILE", copy)),
        );
    }
}

impl Copies {
    /// Only the chosen cluster's and user's files are copied. Other entries stay, for
    /// post-renderers and plugins.
    fn make(mut kubeconfig: Kubeconfig, access: &mut Access) -> Result<Self> {
        let mut copies = Self {
            logins: Vec::new(),
            token_file: None,
            folder: usable_folder()?,
        };
        let Names { cluster, user, .. } = Names::of(&kubeconfig, access).unwrap_or_default();
        if let Some(cluster) = cluster.and_then(|name| kubeconfig.clusters.get_mut(&name)) {
            copies.copy_files_of(&mut cluster.settings)?;
        }
        if let Some(user) = user.and_then(|name| kubeconfig.users.get_mut(&name)) {
            copies.copy_files_of(&mut user.settings)?;
            keep_one_token(
                &mut user.settings,
                access.token.is_some(),
                copies.token_file.is_some(),
            );
            pin_plugin_folder(&mut user.settings);
        }
        for (index, file) in access.files().into_iter().enumerate() {
            if let Some(original) = file {
                *file = copies
                    .copy(original, &format!("flag-{index}"))?
                    .or(file.take());
            }
        }
        let path = copies.folder.path().join("kubeconfig");
        write_private(&path, kubeconfig.to_yaml().as_bytes())?;
        for (name, user) in &kubeconfig.users {
            copies
                .logins
                .extend(OidcTokens::of(&user.settings).map(|shared| OidcLogin {
                    original: TokenHome::of(name, user),
                    copy: TokenHome::new(name, &user.settings, &path),
                    shared,
                }));
        }
        access.kubeconfig = Some(path);
        Ok(copies)
    }

    fn copy_files_of(&mut self, settings: &mut Value) -> Result<()> {
        for key in FILE_SETTINGS {
            let Some(original) = settings[key].as_str().map(PathBuf::from) else {
                continue;
            };
            let Some(copy) = self.copy(&original, key)? else {
                continue;
            };
            settings[key] = copy.to_string_lossy().into();
            if key == "tokenFile" {
                self.token_file = Some(TokenFile { original, copy });
            }
        }
        Ok(())
    }

    /// `None` for a file that cannot be read. Whoever needs it will say so, under its real name.
    fn copy(&self, original: &Path, name: &str) -> Result<Option<PathBuf>> {
        let Ok(content) = fs::read(original) else {
            return Ok(None);
        };
        let copy = self.folder.path().join(name);
        write_private(&copy, &content).map(|()| Some(copy))
    }

    fn sync(&mut self) {
        self.logins.iter_mut().for_each(OidcLogin::hand_back);
        self.logins.iter_mut().for_each(OidcLogin::catch_up);
        self.token_file.iter().for_each(TokenFile::follow_rotation);
    }
}

impl Drop for Copies {
    fn drop(&mut self) {
        self.logins.iter_mut().for_each(OidcLogin::hand_back);
    }
}

/// Does not wait for the end, since Helm may run for an hour while the user works in another
/// terminal.
async fn keep_in_sync(copies: Weak<Mutex<Copies>>) {
    loop {
        tokio::time::sleep(SYNC_EVERY).await;
        let Some(copies) = copies.upgrade() else {
            return;
        };
        copies.lock().unwrap_or_else(PoisonError::into_inner).sync();
    }
}

impl OidcLogin {
    fn hand_back(&mut self) {
        let Some(refreshed) = self.copy.load().filter(|tokens| *tokens != self.shared) else {
            return;
        };
        if let Err(error) = self.original.replace(&self.shared, &refreshed) {
            terminal::warn(&format!("{error}; you may have to log in again"));
        }
        self.shared = refreshed;
    }

    fn catch_up(&mut self) {
        if let Some(newer) = self
            .original
            .load()
            .filter(|own| own.supersede(&self.shared))
            && self.copy.replace(&self.shared, &newer).is_ok()
        {
            self.shared = newer;
        }
    }
}

impl TokenFile {
    /// A projected token expires and is replaced. A token that is someone else's, or does not say
    /// whose, is not taken.
    fn follow_rotation(&self) {
        if self.original.is_file()
            && let (Ok(current), Ok(copied)) = (
                fs::read_to_string(&self.original),
                fs::read_to_string(&self.copy),
            )
            && current != copied
            && jwt::have_one_subject(&current, &copied)
        {
            // The next turn tries again.
            let _ = write_private(&self.copy, current.as_bytes());
        }
    }
}

/// Versions of client-go disagree on whether a token or a token file wins, so only the one that we
/// use is left.
fn keep_one_token(user: &mut Value, has_token_flag: bool, has_token_file: bool) {
    if let Some(user) = user.as_object_mut() {
        if has_token_flag {
            user.remove("tokenFile");
        } else if has_token_file {
            user.remove("token");
        }
    }
}

/// The folder may be a link that switches clusters. The program's own name stays, since it may act
/// on it.
fn pin_plugin_folder(user: &mut Value) {
    if let Some(Value::String(command)) = user.pointer_mut("/exec/command")
        && let Some((folder, program)) = command.rsplit_once('/')
        && let Some(folder) = Path::new(folder)
            .canonicalize()
            .ok()
            .as_deref()
            .and_then(Path::to_str)
    {
        *command = format!("{folder}/{program}");
    }
}

/// Its path has to fit into a kubeconfig, and into the list in `KUBECONFIG`.
fn usable_folder() -> Result<TempDir> {
    let fitting = |folder: TempDir| match folder.path().to_str() {
        Some(path) if !path.contains(':') => Ok(folder),
        _ => Err(
            Error::system("the temporary folder's path has a colon or is not UTF-8")
                .hint("Set TMPDIR to another folder."),
        ),
    };
    private_folder().and_then(fitting).or_else(|error| {
        let mut spare = tempfile::Builder::new();
        spare
            .prefix("helm-drift-")
            .permissions(Permissions::from_mode(0o700));
        spare.tempdir_in(SPARE_TEMPORARY_FOLDER).map_err(|_| error)
    })
}

/// With mode 0600, and all at once for a reader.
fn write_private(path: &Path, content: &[u8]) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(content)?;
        Ok(file.persist(path).map(drop)?)
    };
    write().map_err(|error| {
        Error::from(error)
            .context("cannot copy the kubeconfig")
            .hint("Set TMPDIR to a folder with free space.")
    })
}
