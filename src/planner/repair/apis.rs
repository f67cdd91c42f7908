//! `--fix-apis`: the repair of one release, for a command that goes on to run Helm.

use std::sync::Arc;

use super::survey::{Options, Survey};
use super::{backup, rules};
use crate::clients::backups::spool::Spool;
use crate::clients::cluster::Cluster;
use crate::planner::Session;
use crate::planner::writes::Write;
use crate::release::Record;
use crate::repair::outcome::{Object, Release};
use crate::util::error::Result;

pub struct ApiRepair {
    release: Release,
    spool: Spool,
}

impl ApiRepair {
    /// Works out the repair of every revision, if the release exists. What can't be repaired is
    /// left as it is.
    pub async fn prepare(session: &Session, release: &str) -> Result<Option<Self>> {
        let Session {
            cluster,
            store,
            config,
        } = session;
        let Some(history) = session.history(release).await? else {
            return Ok(None);
        };
        let rules = rules::gather(cluster, config, Vec::new(), &[]).await?;
        let (spool, options) = (Spool::default(), Options::default());
        let survey = Arc::new(Survey {
            cluster: cluster.clone(),
            config: config.clone(),
            rules,
            spool,
            options,
        });
        Ok(Some(Self {
            release: survey.release(store, &history).await?,
            spool: survey.spool.clone(),
        }))
    }

    /// The revisions that it changes, as they will be stored.
    pub fn records(&self) -> Result<Vec<Record>> {
        self.release
            .records
            .iter()
            .map(|write| Record::from_storage(&self.spool.change(write.slot)?.after))
            .collect()
    }

    /// One for each object that is converted or dropped, and for what stood in the way, such as a
    /// damaged record.
    pub fn notes(&self) -> Vec<String> {
        let describe = |object: &Object| {
            let change = format!("{}. {}", object.summary(), object.notes.join(" "));
            format!(
                "--fix-apis first repairs the stored release: {}",
                change.trim_end()
            )
        };
        let Release {
            objects,
            records,
            errors,
            ..
        } = &self.release;
        let changed = objects
            .iter()
            .filter(|object| object.reason.is_none() && !records.is_empty());
        changed
            .map(describe)
            .chain(
                errors
                    .iter()
                    .map(|problem| format!("--fix-apis: {}", problem.message)),
            )
            .collect()
    }

    pub fn write(self, cluster: &Cluster) -> Option<Write> {
        Write::repair(
            &[self.release],
            &self.spool,
            Some(backup(None, "helm drift release-fix", cluster, None)),
        )
    }
}
