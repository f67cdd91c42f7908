//! `--move`, `--rename` and `--forget`: saves a backup, and changes records and ownership marks.

use super::repair::{self, Repaired};
use super::writer::{RERUN, Writer, refusal};
use crate::clients::backups::spool::Change;
use crate::os::terminal::Progress;
use crate::planner::writes::Handover;
use crate::repair::ownership::Marks;
use crate::util::error::Result;

/// One write at a time, since their order is what lets a run that was cut short be finished.
pub async fn apply(writer: Writer<'_>, handover: &Handover) -> Result<Repaired> {
    let Handover {
        changes,
        backup,
        spool,
        ..
    } = handover;
    let backup = backup
        .as_ref()
        .map(|it| repair::save(writer, spool, changes, it))
        .transpose()?;
    let progress = Progress::start("Writing");
    let (mut written, mut failure) = (0, None);
    while let Some(slot) = changes.get(written).filter(|_| failure.is_none()) {
        progress.set(&format!(
            "Making write {} of {}",
            written + 1,
            changes.len()
        ));
        failure = write(writer, &spool.change(*slot)?).await.err();
        written += usize::from(failure.is_none());
    }
    Ok(Repaired {
        backup,
        releases: vec![(written, failure)],
    })
}

async fn write(writer: Writer<'_>, change: &Change) -> Result<()> {
    let Some(marks) = Marks::read(&change.after) else {
        return writer.write_record(change).await;
    };
    let written = writer.write(&marks.request()).await;
    written
        .map(drop)
        .map_err(|error| refusal(&marks.target(), &error).hint(RERUN))
}
