//! The user's state folder, where backups go.

use std::fs::{DirBuilder, File, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::error::{Error, Result};

/// A path for a new backup whose name ends in `ending`. Its folder exists, and is private.
pub fn new_backup_path(ending: &str) -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let state = variable("XDG_STATE_HOME").or_else(|| Some(variable("HOME")?.join(".local/state")));
    let elsewhere = |error: Error| error.hint("set XDG_STATE_HOME to a folder that you can write to");
    let folder = state
        .ok_or_else(|| elsewhere(Error::new("there is no home folder to save a backup in")))?
        .join("helm-drift/backups");
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(|error| {
        elsewhere(Error::from(error).context(format!("cannot make the backup folder {}", folder.display())))
    })?;
    Ok(folder.join(format!("{}-{}.{ending}", Timestamp::now().strftime("%Y%m%d-%H%M%S"), std::process::id())))
}

/// Creates a file that only the user can read. It never overwrites one.
pub fn create_private(path: &Path) -> std::io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}
