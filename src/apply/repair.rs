//! Saves a backup of release records, and rewrites them.

use std::path::PathBuf;

use futures::{StreamExt, stream};

use super::writer::Writer;
use crate::clients::backups::records;
use crate::clients::backups::spool::Spool;

use crate::os::terminal::{self, Progress};
use crate::planner::repair::RELEASES_AT_ONCE;
use crate::planner::writes::{Backup, Repair};
use crate::repair::outcome::Slot;
use crate::util::error::{Error, Result};
use crate::util::text::shell_word;

pub struct Repaired {
    /// The file, and the command that takes the repair back.
    pub backup: Option<(PathBuf, String)>,
    /// For each release of the plan, how many of its records were written, and why the next one was
    /// not.
    pub releases: Vec<(usize, Option<Error>)>,
}

impl Repaired {
    pub fn failure(&self) -> Option<&Error> {
        self.releases
            .iter()
            .find_map(|(_, failure)| failure.as_ref())
    }
}

/// A release's records go oldest first, so that a lock is the last thing to be lifted, and a
/// failure stops that release.
pub async fn apply(writer: Writer<'_>, repair: &Repair) -> Result<Repaired> {
    let slots: Vec<Slot> = repair
        .releases
        .iter()
        .flatten()
        .map(|(_, slot)| *slot)
        .collect();
    let backup = repair
        .backup
        .as_ref()
        .map(|backup| save(writer, &repair.spool, &slots, backup))
        .transpose()?;
    let _progress = Progress::start("Writing the records");
    let write_release = async |records: &Vec<(u64, Slot)>| {
        for (written, (_, slot)) in records.iter().enumerate() {
            let write = async { writer.write_record(&repair.spool.change(*slot)?).await };
            if let Err(error) = write.await {
                return (written, Some(error));
            }
        }
        (records.len(), None)
    };
    let releases = stream::iter(&repair.releases)
        .map(write_release)
        .buffered(RELEASES_AT_ONCE)
        .collect()
        .await;
    Ok(Repaired { backup, releases })
}

pub fn save(
    writer: Writer<'_>,
    spool: &Spool,
    slots: &[Slot],
    backup: &Backup,
) -> Result<(PathBuf, String)> {
    let path = records::save(
        backup.file.as_deref(),
        writer.cluster,
        spool,
        slots,
        &backup.releases,
    )?;
    let (command, flags) = &backup.undo;
    let undo = format!("{command}{}{flags}", shell_word(&path.to_string_lossy()));
    terminal::say(&format!("Saved a backup. To undo the repair: {undo}"));
    Ok((path, undo))
}
