//! The backup file: a header, then one line of JSON for each record.

use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::spool::{Change, Spool};
use super::state;
use crate::clients::cluster::Cluster;
use crate::repair::outcome::Slot;
use crate::repair::ownership::Party;
use crate::util::error::{Error, Result};

const FORMAT: &str = "helm-drift release-fix backup";
/// Its lines can also be marks, or lack one side. An earlier helm-drift must not take it for the other.
const OWNERSHIP_FORMAT: &str = "helm-drift ownership backup";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stamp {
    format: String,
    version: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Header {
    #[serde(flatten)]
    stamp: Stamp,
    pub created: String,
    pub context: String,
    pub server: String,
    /// How many follow, so that a file cut short is noticed.
    records: usize,
    /// Only for a change of ownership.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub releases: Vec<Party>,
}

/// Fails now if `path` is taken, so that nobody is asked in vain.
pub fn check_free(path: &Path) -> Result<()> {
    if path.symlink_metadata().is_ok() {
        return Err(Error::input(format!(
            "{} exists, and a backup is never overwritten",
            path.display()
        ))
        .hint("Give --backup another file, or leave it out."));
    }
    Ok(())
}

/// Returns once the backup is on disk. Without a `path`, it goes to the state folder.
pub fn save(
    path: Option<&Path>,
    cluster: &Cluster,
    spool: &Spool,
    slots: &[Slot],
    releases: &[Party],
) -> Result<PathBuf> {
    let now = Timestamp::now();
    let path = std::path::absolute(path.map_or_else(
        || state::new_backup_path("jsonl"),
        |path| Ok(path.to_owned()),
    )?)?;
    let failed = |error: Error| {
        let hint = "Nothing was changed. `release-fix --backup FILE` saves it elsewhere.";
        error
            .context(format!("cannot save the backup {}", path.display()))
            .hint(hint)
    };
    let file = state::create_private(&path);
    let file = file.map_err(|error| failed(error.into()))?;
    let header = Header {
        stamp: Stamp {
            format: if releases.is_empty() {
                FORMAT
            } else {
                OWNERSHIP_FORMAT
            }
            .to_owned(),
            version: VERSION,
        },
        created: format!("{now:.0}"),
        context: cluster.context().to_owned(),
        server: cluster.server().to_owned(),
        records: slots.len(),
        releases: releases.to_vec(),
    };
    if let Err(error) = fill(&file, &header, spool, slots) {
        let _ = std::fs::remove_file(&path);
        return Err(failed(error));
    }
    // Not every file system can sync a folder.
    let _ = path.parent().map(|folder| File::open(folder)?.sync_all());
    Ok(path)
}

fn fill(file: &File, header: &Header, spool: &Spool, slots: &[Slot]) -> Result<()> {
    let mut writer = BufWriter::new(file);
    serde_json::to_writer(&mut writer, header).map_err(std::io::Error::from)?;
    writer.write_all(b"\n")?;
    for slot in slots {
        writer.write_all(&spool.line(*slot)?)?;
    }
    writer.flush()?;
    Ok(file.sync_all()?)
}

/// Reads the whole file into the spool, so that a damaged one is refused before anything is
/// written.
pub fn open(path: &Path, spool: &Spool) -> Result<(Header, Vec<Slot>)> {
    let name = path.display();
    let file = File::open(path)
        .map_err(|error| Error::from(error).context(format!("cannot read {name}")))?;
    let mut values = serde_json::Deserializer::from_reader(BufReader::new(file))
        .into_iter::<serde_json::Value>();
    let first = values.next().and_then(Result::ok).unwrap_or_default();
    let foreign = || {
        Error::input(format!("{name} is not a backup of release-fix"))
            .hint("A repair prints the file's name.")
    };
    let stamp = Stamp::deserialize(&first)
        .ok()
        .filter(|stamp| [FORMAT, OWNERSHIP_FORMAT].contains(&stamp.format.as_str()))
        .ok_or_else(foreign)?;
    if stamp.version != VERSION {
        return Err(Error::input(format!(
            "{name} has format version {}, and this program reads {VERSION}",
            stamp.version
        ))
        .hint("Use the release of helm-drift that made it, or a later one."));
    }
    let damaged = |what: String| Error::input(format!("the backup {name} is damaged: {what}"));
    let header =
        Header::deserialize(&first).map_err(|_| damaged("its header is incomplete".to_owned()))?;
    let mut slots = Vec::new();
    for value in values {
        let change = value
            .ok()
            .and_then(|value| serde_json::from_value::<Change>(value).ok());
        let change = change.filter(|it| it.is_sound(!header.releases.is_empty()));
        let change =
            change.ok_or_else(|| damaged(format!("record {} cannot be read", slots.len() + 1)))?;
        slots.push(spool.keep(&change)?);
    }
    let found = slots.len();
    if found != header.records {
        return Err(damaged(format!(
            "it holds {found} of {} records",
            header.records
        )));
    }
    Ok((header, slots))
}
