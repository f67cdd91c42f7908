//! Rewrites one of the user's files, whole or not at all.

use std::io::Write;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::os::terminal;
use crate::planner::writes::FileEdit;
use crate::util::error::{Error, Result};

pub fn apply(edit: &FileEdit) -> Result<()> {
    let name = edit.path.display();
    if std::fs::read_to_string(&edit.path).ok() != edit.old {
        return Err(
            Error::input(format!("{name} has changed meanwhile, and was left alone"))
                .hint("run the command again"),
        );
    }
    replace(edit).map_err(|error| Error::from(error).context(format!("cannot write {name}")))?;
    terminal::say(&format!("Wrote {name}."));
    Ok(())
}

/// A link stays one, and the file keeps its permissions. A new one is private.
fn replace(edit: &FileEdit) -> std::io::Result<()> {
    let path = edit
        .path
        .canonicalize()
        .or_else(|_| std::path::absolute(&edit.path))?;
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(Path::new("/")))?;
    file.write_all(edit.new.as_bytes())?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}
