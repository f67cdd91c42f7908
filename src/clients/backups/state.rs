//! The user's state folder, where backups go.

use std::fs::{DirBuilder, File, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use jiff::Timestamp;

use crate::util::error::{Error, Result};

static BACKUPS_NAMED: AtomicUsize = AtomicUsize::new(0);

/// A path for a new backup whose name ends in `ending`. Its folder exists, and is private.
pub fn new_backup_path(ending: &str) -> Result<PathBuf> {
    let variable = |name| {
        std::env::var_os(name)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    let state = variable("XDG_STATE_HOME").or_else(|| Some(variable("HOME")?.join(".local/state")));
    let elsewhere =
        |error: Error| error.hint("set XDG_STATE_HOME to a folder that you can write to");
    let folder = state
        .ok_or_else(|| elsewhere(Error::system("there is no home folder to save a backup in")))?
        .join("helm-drift/backups");
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&folder)
        .map_err(|error| {
            elsewhere(Error::from(error).context(format!(
                "cannot make the backup folder {}",
                folder.display()
            )))
        })?;
    // One command can make several backups in a second, and in containers every command has the
    // same process id.
    let stem = format!(
        "{}-{}",
        Timestamp::now().strftime("%Y%m%d-%H%M%S"),
        std::process::id()
    );
    loop {
        let path = match BACKUPS_NAMED.fetch_add(1, Ordering::Relaxed) {
            0 => folder.join(format!("{stem}.{ending}")),
            earlier => folder.join(format!("{stem}-{}.{ending}", earlier + 1)),
        };
        if !path.exists() {
            return Ok(path);
        }
    }
}

/// Creates a file that only the user can read. It never overwrites one.
pub fn create_private(path: &Path) -> std::io::Result<File> {
    OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
}
