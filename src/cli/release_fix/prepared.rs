//! The API repair of one release, for a command that goes on to run Helm.

use std::sync::Arc;

use super::undo_command;
use crate::apply::repair;
use crate::clients::backups::records;
use crate::clients::backups::spool::Spool;
use crate::clients::cluster::Cluster;
use crate::clients::storage::Store;
use crate::config::Config;
use crate::consent::Consent;
use crate::os::terminal;
use crate::planner::repair::rules;
use crate::planner::repair::survey::{Options, Survey};
use crate::release::{History, Record};
use crate::repair::outcome::{Object, Release};
use crate::util::error::{Error, Result};

pub struct Prepared {
    release: Release,
    spool: Spool,
}

/// Works out the repair of every revision, and writes nothing. What can't be repaired is left as it is.
pub async fn prepare(cluster: &Cluster, store: &Store, history: &History, config: &Config) -> Result<Prepared> {
    let rules = rules::gather(cluster, config, Vec::new(), &[]).await?;
    let (spool, options) = (Spool::default(), Options::default());
    let survey = Arc::new(Survey { cluster: cluster.clone(), config: config.clone(), rules, spool, options });
    Ok(Prepared { release: survey.release(store, history).await?, spool: survey.spool.clone() })
}

impl Prepared {
    /// Whether there is nothing to write.
    fn is_empty(&self) -> bool {
        self.release.records.is_empty()
    }

    /// The revision as it will be stored; `None` when the repair doesn't change it.
    pub fn record(&self, revision: u64) -> Result<Option<Record>> {
        let write = self.release.records.iter().find(|record| record.revision == revision);
        write.map(|write| Record::from_storage(&self.spool.change(write.slot)?.after)).transpose()
    }

    /// One line for each object that is converted or dropped, with what was chosen for it.
    pub fn descriptions(&self) -> Vec<String> {
        let describe =
            |object: &Object| format!("{}. {}", object.summary(), object.notes.join(" ")).trim_end().to_owned();
        let changed = self.release.objects.iter().filter(|object| object.reason.is_none() && !self.is_empty());
        changed.map(describe).collect()
    }

    /// What stood in the way, such as a damaged record or one that would grow too large.
    pub fn problems(&self) -> Vec<String> {
        self.release.errors.iter().map(|problem| problem.message.clone()).collect()
    }

    /// Saves the backup, tells the user how to undo, and writes.
    pub async fn carry_out(self, cluster: &Cluster, consent: &Consent) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let mut releases = [Release { errors: Vec::new(), ..self.release }];
        let path = records::save(None, cluster, &self.spool, &repair::slots(&releases))?;
        let undo = undo_command("helm drift release-fix", &path, cluster, None);
        terminal::say(&format!("Saved a backup of the records. To undo their repair: {undo}"));
        repair::all(cluster, &self.spool, &mut releases, consent).await;
        match releases[0].errors.pop() {
            None => Ok(()),
            Some(problem) => {
                Err(Error { message: problem.message, hint: problem.remedy }.context("cannot repair the release"))
            }
        }
    }
}
