//! Works out the repair of one release, without writing anything.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::Value;

use super::diffs::Edits;
use crate::clients::backups::spool::{Change, Spool};
use crate::clients::cluster::Cluster;
use crate::clients::storage::Store;
use crate::config::{Config, Rule};
use crate::k8s::object::ObjectId;
use crate::os::background::in_background;
use crate::redact::{Mask, Secrets};
use crate::release::{Entry, History, Record};
use crate::repair::outcome::{Leftover, RecordWrite, Release, Stuck};
use crate::repair::undo::Part;
use crate::repair::{self, Rules, unlock};
use crate::util::error::{Error, Result};
use crate::util::text::ago;

const REVISIONS_AT_ONCE: usize = 8;

pub struct Survey {
    pub cluster: Cluster,
    pub config: Config,
    pub rules: Rules,
    pub spool: Spool,
    pub options: Options,
}

#[derive(Default)]
pub struct Options {
    /// Unlock an operation that is at least this old.
    pub unlock_after: Option<Duration>,
    pub skip_managed: bool,
    pub show_secrets: bool,
    pub colour: bool,
}

/// A release's revisions so far, oldest first.
struct Work {
    survey: Arc<Survey>,
    deployed_revision: Option<u64>,
    release: Release,
    edits: Edits,
    /// Still packed. Their secrets are learnt only if there is something to show, as there is for
    /// few releases.
    stored: Vec<Value>,
    deployed: Option<Record>,
    possible_leftovers: Vec<ObjectId>,
    /// Nothing of this release may be written.
    is_refused: bool,
}

impl Survey {
    pub async fn release(self: &Arc<Self>, store: &Store, history: &History) -> Result<Release> {
        let (name, namespace) = (history.name.clone(), history.namespace.clone());
        let rules = self
            .config
            .settings(&namespace, &name, self.cluster.context())
            .mask;
        let mut work = Work {
            survey: self.clone(),
            deployed_revision: history.deployed().map(|entry| entry.revision),
            release: Release {
                name,
                namespace,
                revision: history.last().revision,
                ..Release::default()
            },
            edits: Edits::default(),
            stored: Vec::new(),
            deployed: None,
            possible_leftovers: Vec::new(),
            is_refused: false,
        };
        let fetches = history
            .entries
            .iter()
            .map(|entry| async move { (entry.clone(), store.fetch(entry).await) });
        let mut fetched = stream::iter(fetches).buffered(REVISIONS_AT_ONCE);
        while let Some((entry, stored)) = fetched.next().await {
            let examine = move || {
                if let Err(error) = stored.and_then(|stored| work.revision(&entry, stored)) {
                    work.release.fail(Some(entry.revision), error);
                }
                Ok(work)
            };
            work = in_background(examine).await?;
        }
        let mut release = work.release;
        if let Some(stuck) = &mut release.stuck {
            stuck.leftovers = self
                .leftovers(&work.possible_leftovers, &history.namespace)
                .await;
        }
        let has_something_to_show =
            !release.objects.is_empty() || !work.possible_leftovers.is_empty();
        if has_something_to_show {
            let Options {
                show_secrets,
                colour,
                ..
            } = self.options;
            let show = move || {
                let mask =
                    (!show_secrets).then(|| Mask::from(secrets(&work.stored, &release, &rules)));
                work.edits.show(&mut release, mask.as_ref(), &rules, colour);
                Ok(release)
            };
            release = in_background(show).await?;
        }
        release.skipped =
            self.options.skip_managed && release.managed_by.is_some() && release.needs_repair();
        if release.skipped || work.is_refused {
            release.records.clear();
            release
                .stuck
                .iter_mut()
                .for_each(|stuck| stuck.unlock = false);
        }
        Ok(release)
    }

    async fn leftovers(&self, candidates: &[ObjectId], namespace: &str) -> Vec<Leftover> {
        let targets: Vec<_> = candidates
            .iter()
            .filter_map(|id| self.rules.catalog.target(id, namespace))
            .collect();
        let live = self.cluster.fetch_all(&targets).await;
        let found = targets
            .iter()
            .zip(live)
            .filter(|(_, live)| !matches!(live, Ok(None)));
        found
            .map(|(target, live)| {
                let ObjectId {
                    api_version,
                    kind,
                    namespace,
                    name,
                } = target.id();
                Leftover {
                    api_version,
                    kind,
                    namespace,
                    name,
                    verified: live.is_ok(),
                }
            })
            .collect()
    }
}

/// The secrets of all these revisions. Nothing is shown of a damaged one.
fn secrets(stored: &[Value], release: &Release, rules: &[Rule]) -> Secrets {
    let mut secrets = Secrets::default();
    let leftovers = release
        .stuck
        .iter()
        .flat_map(|stuck| &stuck.leftovers)
        .map(|it| &it.name);
    let names = release.objects.iter().map(|it| &it.name).chain(leftovers);
    names.for_each(|name| secrets.note_name(name));
    stored
        .iter()
        .flat_map(Record::from_storage)
        .for_each(|record| secrets.learn_record(&record, rules));
    secrets
}

impl Work {
    fn revision(&mut self, entry: &Entry, stored: Value) -> Result<()> {
        let original = Record::from_storage(&stored).map_err(|error| {
            error.hint("Helm passes over such a record. Restore it from a backup, or delete it.")
        })?;
        self.stored.push(stored.clone());
        let repaired = repair::repair(&original, &self.survey.rules);
        for error in repaired.unreadable {
            self.release.fail(
                Some(entry.revision),
                error.context("a document was left as it is"),
            );
        }
        repaired
            .edits
            .into_iter()
            .for_each(|edit| self.edits.add(&mut self.release, edit, entry.revision));
        let mut record = repaired.record.unwrap_or_else(|| original.clone());
        let mut after = stored.clone();
        let mut parts = Vec::new();
        parts.extend((record.manifest() != original.manifest()).then_some(Part::Manifest));
        parts.extend((record.hooks() != original.hooks()).then_some(Part::Hooks));
        if entry.revision == self.release.revision {
            self.release.managed_by = repair::flux_owner(&record);
            // The index was read earlier, and the label may have moved on since.
            if self.unlock(
                &Entry::from_metadata(&stored).unwrap_or_else(|| entry.clone()),
                &mut record,
            ) {
                after["metadata"]["labels"]["status"] = record.status().name().into();
                parts.push(Part::Status);
            }
        }
        if !parts.is_empty() {
            let after = record.to_storage(&after).map_err(|error| {
                self.is_refused = true;
                error.hint("No revision of this release is rewritten. If it is an old one, delete its record.")
            })?;
            let slot = self.survey.spool.keep(&Change {
                before: stored,
                after,
            })?;
            self.release.records.push(RecordWrite {
                revision: entry.revision,
                parts,
                written: false,
                slot,
            });
        }
        if Some(entry.revision) == self.deployed_revision {
            self.deployed = Some(record);
        }
        Ok(())
    }

    /// Returns whether the record was marked failed.
    fn unlock(&mut self, entry: &Entry, record: &mut Record) -> bool {
        let Some(status) = unlock::stuck_in(entry, record) else {
            return false;
        };
        let (began, now) = (unlock::began(entry, record, status), Timestamp::now());
        // A clock that runs behind the server's makes an operation look younger, which is the safe
        // side.
        let age = began
            .and_then(|began| Duration::try_from(now.duration_since(began)).ok())
            .unwrap_or_default();
        let unlock_after = self.survey.options.unlock_after;
        let unlock = unlock_after.is_some_and(|least| age >= least);
        if unlock {
            self.possible_leftovers = unlock::possible_leftovers(record, self.deployed.as_ref());
            unlock::mark_failed(record, status);
        } else if unlock_after.is_some() {
            let began = began.map_or("at an unknown time".to_owned(), |began| ago(began, now));
            let error = Error::cluster(format!(
                "left untouched: the operation began {began}, and may still be running"
            ));
            let hint =
                "Wait, or make sure that no Helm is at work on it and give a shorter --older-than.";
            self.release.fail(Some(entry.revision), error.hint(hint));
            self.is_refused = true;
        }
        self.release.stuck = Some(Stuck {
            revision: entry.revision,
            status,
            since: began.map(|began| format!("{began:.0}")),
            unlock,
            is_requested: unlock_after.is_some(),
            leftovers: Vec::new(),
            deployed_revision: self
                .deployed_revision
                .filter(|deployed| *deployed != entry.revision),
        });
        unlock
    }
}
