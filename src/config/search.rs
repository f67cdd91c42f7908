//! Finds the config file.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub const FILE_NAME: &str = ".helm-drift.yaml";

pub fn nearest(warn: impl Fn(&str)) -> Option<PathBuf> {
    let (found, skipped) = search(
        &std::env::current_dir().ok()?,
        rustix::process::geteuid().as_raw(),
    );
    for path in skipped {
        warn(&format!(
            "skipped {}, which another user owns. To use it, name it with --config.",
            path.display()
        ));
    }
    found
}

/// The nearest file of this user, and those of others on the way. A config can hide drift and waive
/// consent, so one that someone left in a shared folder must not apply.
fn search(start: &Path, user: u32) -> (Option<PathBuf>, Vec<PathBuf>) {
    let mut skipped = Vec::new();
    for path in start.ancestors().map(|folder| folder.join(FILE_NAME)) {
        let Ok(link) = path.symlink_metadata() else {
            continue;
        };
        // A broken link is found, so that reading it reports the fault.
        if link.uid() == user && path.metadata().ok().is_none_or(|file| file.uid() == user) {
            return (Some(path), skipped);
        }
        skipped.push(path);
    }
    (None, skipped)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_file_of_this_user_is_found() {
        let top = tempfile::tempdir().unwrap();
        let start = top.path().join("a/b");
        std::fs::create_dir_all(&start).unwrap();
        let (near, far) = (
            top.path().join("a").join(FILE_NAME),
            top.path().join(FILE_NAME),
        );
        std::fs::write(&near, "").unwrap();
        std::fs::write(&far, "").unwrap();
        let owner = near.metadata().unwrap().uid();

        assert_eq!(search(&start, owner), (Some(near.clone()), Vec::new()));
        let (found, skipped) = search(&start, owner + 1);
        assert_eq!((found, &skipped[..2]), (None, &[near, far][..]));
    }
}
