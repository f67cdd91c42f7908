//! Picks the records that Helm would read. See `prepareUpgrade` in Helm's `pkg/action/upgrade.go`,
//! `availableName` in `install.go` and `prepareRollback` in `rollback.go`.

use futures::FutureExt;
use futures::future::{OptionFuture, join_all};

use super::Session;
use crate::clients::helm::{Args, Verb};
use crate::config::WarningReason;
use crate::drift::leftover::Abandoned;
use crate::findings::{Anchor, Blocker, BlockerReason, Operation, Subject, Warning, advice};
use crate::k8s::api::Resource;
use crate::k8s::object::text_at;
use crate::plan::remedy;
use crate::release::{Entry, History, Record, Status, manifest};
use crate::util::error::{Error, Result};
use crate::util::text::{at_minute, shell_word};

/// What the release's history means for one command.
#[derive(Default)]
pub struct Stored {
    pub operation: Operation,
    pub history: Option<History>,
    pub last: Option<Record>,
    /// Its manifest is the old one. `None` where Helm starts from nothing.
    pub baseline: Option<Record>,
    /// The revision that a rollback returns to.
    pub target: Option<Record>,
    /// The other revisions that may have left something in the cluster, the latest first.
    pub abandoned: Vec<Record>,
    pub history_is_clean: bool,
    pub blockers: Vec<Blocker>,
    pub warnings: Vec<Warning>,
    pub notes: Vec<String>,
}

/// Whether every revision went through, so that Helm's last write to each object was the deployed
/// revision's.
pub fn is_clean(history: &History) -> bool {
    history
        .entries
        .iter()
        .all(|entry| matches!(entry.status, Status::Deployed | Status::Superseded))
}

/// The namespace that a record names, if it is kept in another, as Flux keeps a release with a
/// target namespace.
pub fn target_namespace<'a>(record: &'a Record, history: &History) -> Option<&'a str> {
    Some(record.namespace())
        .filter(|namespace| !namespace.is_empty() && *namespace != history.namespace)
}

impl Session {
    pub async fn history(&self, release: &str) -> Result<Option<History>> {
        Ok(self
            .store
            .index(Some(self.cluster.storage_namespace()), Some(release), None)
            .await?
            .pop())
    }

    pub fn no_such_release(&self, release: &str) -> Error {
        let (namespace, context) = (self.cluster.storage_namespace(), self.cluster.context());
        Error::cluster(format!(
            "there is no release {release:?} in namespace {namespace} (context {context})"
        ))
        .hint("`helm list -A` shows the releases; choose a namespace with -n")
    }

    /// What ties a plan to this cluster: the release's last record, or else its namespace.
    pub async fn anchor(&self, history: Option<&History>) -> Anchor {
        // A row says nothing of the cluster, and has no uid that would keep a digest secret.
        if let Some(history) = history.filter(|it| !it.last().is_in_database) {
            return Anchor::Record(history.last().uid.clone());
        }
        match self
            .cluster
            .get(&Resource::namespaces().named("", self.cluster.namespace()))
            .await
        {
            Ok(Some(namespace)) => Anchor::Namespace(
                text_at(&namespace, "/metadata/uid")
                    .unwrap_or_default()
                    .to_owned(),
            ),
            Ok(None) => Anchor::MissingNamespace,
            Err(_) => Anchor::UnreadableNamespace,
        }
    }

    /// The failed revisions and the deployed one, the latest first, without those that the caller
    /// reads anyway. One that cannot be read is passed over: Helm does not need it either.
    pub(super) async fn abandoned(&self, history: &History, except: &[u64]) -> Vec<Record> {
        let entries = history
            .entries
            .iter()
            .rev()
            .filter(|entry| !except.contains(&entry.revision));
        let entries = entries
            .filter(|entry| entry.status == Status::Failed || Some(*entry) == history.deployed());
        join_all(entries.map(|entry| self.store.load(entry)))
            .await
            .into_iter()
            .flatten()
            .collect()
    }

    /// The last revision that went through, apart from the one that the release is at.
    pub(super) async fn last_good(&self, history: &History) -> Option<u64> {
        let earlier = history.entries.iter().rev().skip(1);
        for entry in earlier.filter(|it| matches!(it.status, Status::Deployed | Status::Superseded))
        {
            if self
                .store
                .load(entry)
                .await
                .is_ok_and(|it| !it.has_failed())
            {
                return Some(entry.revision);
            }
        }
        None
    }

    /// The warning for a rollback to a revision that never went through.
    async fn failed_target(&self, history: &History, target: &Record) -> Warning {
        let mut message = format!(
            "revision {} failed, and this rolls back to it",
            target.revision()
        );
        let mut remedy =
            "No earlier revision went through either. Upgrade to a chart that works.".to_owned();
        if let Some(good) = self.last_good(history).await {
            let which = if history.last().status == Status::Deployed {
                " before the current one"
            } else {
                ""
            };
            message += &format!("; revision {good} is the last good one{which}");
            let findings = self.findings(&history.name, Operation::Rollback);
            remedy = format!(
                "To return to that, run `{}`.",
                advice::drift("rollback", &findings, &good.to_string())
            );
        }
        Warning::new(
            WarningReason::FailedRevision,
            Subject::release(&history.name),
            message,
            remedy,
        )
    }

    pub async fn stored(&self, release: &str, args: &Args) -> Result<Stored> {
        let installs = args.verb() == Verb::Install || args.is_set("install");
        // Nearly every command needs the deployed record, and the render waits for it.
        let deployed = self
            .store
            .deployed(self.cluster.storage_namespace(), release)
            .map(Ok);
        let (history, deployed) = futures::try_join!(self.history(release), deployed)?;
        let history = match history {
            Some(history) => history,
            None if installs => {
                return Ok(Stored {
                    operation: Operation::Install,
                    history_is_clean: true,
                    ..Stored::default()
                });
            }
            None if args.verb() == Verb::Uninstall && args.is_set("ignore-not-found") => {
                return Ok(Stored {
                    operation: Operation::Uninstall,
                    ..Stored::default()
                });
            }
            None if args.verb() == Verb::Upgrade => {
                let hint = "add --install to plan its first install, or choose a namespace with -n; `helm list -A` shows the releases";
                return Err(self.no_such_release(release).hint(hint));
            }
            None => return Err(self.no_such_release(release)),
        };

        let other = match args.verb() {
            Verb::Upgrade => history
                .deployed()
                .filter(|deployed| deployed.revision != history.last().revision),
            Verb::Rollback => Some(rollback_target(&history, args)?),
            Verb::Install | Verb::Uninstall => None,
        };
        let load = async |entry: &Entry| match &deployed {
            Some((its_entry, record)) if its_entry == entry => Ok(record.clone()),
            _ => self.store.load(entry).await,
        };
        let load_other = OptionFuture::from(other.map(load)).map(Option::transpose);
        let loaded: Vec<_> = [history.last()]
            .into_iter()
            .chain(other)
            .map(|entry| entry.revision)
            .collect();
        let (last, other, abandoned) = futures::try_join!(
            load(history.last()),
            load_other,
            self.abandoned(&history, &loaded).map(Ok)
        )?;

        let home = target_namespace(&last, &history).unwrap_or(&history.namespace);
        if self.cluster.keeps_records_apart() && home != self.cluster.namespace() {
            return Err(Error::usage(format!(
                "the objects of release {release} are in namespace {home}, not in {}",
                self.cluster.namespace()
            ))
            .hint(format!("give -n {}", shell_word(home))));
        }

        let mut stored = Stored {
            history_is_clean: is_clean(&history),
            abandoned,
            ..Stored::default()
        };
        let reinstalls =
            args.is_set("install") && history.last_by_name().status == Status::Uninstalled;
        match args.verb() {
            Verb::Upgrade if reinstalls && !is_reusable(last.status()) => {
                stored.upgrade(&history, &last, other, self.cluster.context());
                stored.block(
                    &last,
                    BlockerReason::Flags,
                    misread_history(&history),
                    "Drop --install.",
                );
            }
            Verb::Upgrade
                if !reinstalls && (last.status() != Status::Uninstalled || other.is_some()) =>
            {
                stored.upgrade(&history, &last, other, self.cluster.context());
            }
            Verb::Upgrade | Verb::Install => stored.install(&history, &last, args),
            Verb::Rollback => {
                if let Some(target) = other.as_ref().filter(|target| target.has_failed()) {
                    stored
                        .warnings
                        .push(self.failed_target(&history, target).await);
                }
                (stored.operation, stored.baseline, stored.target) =
                    (Operation::Rollback, Some(last.clone()), other);
            }
            Verb::Uninstall => stored.uninstall(&last, args),
        }
        if last.status() == Status::Failed
            && stored
                .baseline
                .as_ref()
                .is_none_or(|it| it.revision() != last.revision())
        {
            stored.abandoned.insert(0, last.clone());
        }
        let mut last = last;
        if stored.operation == Operation::Upgrade && last.status() == Status::Uninstalled {
            // Helm passes over it as over a failed one. A render, which always has --install, would
            // not.
            last.set_status(Status::Failed, "");
        }
        Ok(Stored {
            last: Some(last),
            history: Some(history),
            ..stored
        })
    }
}

/// Whether an install may take the name of a release whose last revision is in this state.
fn is_reusable(status: Status) -> bool {
    matches!(status, Status::Uninstalled | Status::Failed)
}

fn misread_history(history: &History) -> String {
    let (last, mistaken) = (history.last(), history.last_by_name());
    format!(
        "revision {} is {}, but `upgrade --install` sorts the records by name and goes by revision {}, which is {}",
        last.revision, last.status, mistaken.revision, mistaken.status
    )
}

/// The manifests of `records`, for the search for leftovers.
pub(super) fn manifests_of(records: &[Record], history: &History) -> Vec<Abandoned> {
    let abandoned = |record: &Record| Abandoned {
        revision: record.revision(),
        has_failed: record.status() == Status::Failed,
        is_outlived: history
            .entries
            .iter()
            .any(|it| it.revision > record.revision() && it.status != Status::Failed),
        // Helm may have failed on this very text, and has then written nothing of it.
        objects: manifest::objects(record.manifest()).unwrap_or_default(),
    };
    records.iter().map(abandoned).collect()
}

impl Stored {
    /// The records that an upgrade renders on top of: the last one, then the baseline if that is
    /// another.
    pub fn upgraded(&self) -> Vec<&Record> {
        if self.operation != Operation::Upgrade {
            return Vec::new();
        }
        let mut records: Vec<_> = self.last.iter().chain(&self.baseline).collect();
        records.dedup_by_key(|record| record.revision());
        records
    }

    /// The last revision of an upgrade, if it is deployed.
    pub fn deployed_last(&self) -> Option<(&Entry, &Record)> {
        let (entry, last) = (self.history.as_ref()?.last(), self.last.as_ref()?);
        let is_deployed = [entry.status, last.status()] == [Status::Deployed; 2];
        (self.operation == Operation::Upgrade && is_deployed).then_some((entry, last))
    }

    /// The namespace that the record which Helm goes by names, if its records are in another.
    pub fn target_namespace(&self) -> Option<&str> {
        target_namespace(self.baseline.as_ref()?, self.history.as_ref()?)
    }

    fn block(
        &mut self,
        last: &Record,
        reason: BlockerReason,
        message: String,
        remedy: impl Into<String>,
    ) {
        self.blockers.push(Blocker::of_release(
            reason,
            last.name(),
            message,
            remedy.into(),
        ));
    }

    fn upgrade(
        &mut self,
        history: &History,
        last: &Record,
        deployed: Option<Record>,
        context: &str,
    ) {
        let (status, revision) = (last.status(), last.revision());
        let deployed = deployed.filter(|_| status != Status::Deployed);
        if status.is_pending() || status.is_unfinished() && deployed.is_none() {
            let since = history
                .last()
                .created
                .map(|created| format!(", begun {}", at_minute(created)))
                .unwrap_or_default();
            let command = advice::release_fix(last.name(), &history.namespace, context);
            let remedy = format!(
                "Wait if that operation is still running; its age alone does not prove it dead. Otherwise run `{command} --unlock`."
            );
            self.block(
                last,
                BlockerReason::Pending,
                format!("revision {revision} is {status}{since}"),
                remedy,
            );
        } else if let Some(deployed) = &deployed {
            self.notes.push(format!(
                "Revision {revision} is {status}, so Helm starts from revision {}.",
                deployed.revision()
            ));
        }
        self.operation = Operation::Upgrade;
        self.baseline = Some(deployed.unwrap_or_else(|| last.clone()));
    }

    fn install(&mut self, history: &History, last: &Record, args: &Args) {
        let (name, status) = (shell_word(last.name()), last.status());
        let is_misread = history.last_by_name().status != Status::Uninstalled;
        let exists = || {
            format!(
                "the release exists, and revision {} is {status}",
                last.revision()
            )
        };
        let refusal = match args.verb() {
            Verb::Upgrade if is_misread && args.is_set("install") => {
                Some((misread_history(history), remedy::REINSTALL.to_owned()))
            }
            Verb::Upgrade if is_misread => Some((exists(), remedy::REINSTALL.to_owned())),
            Verb::Upgrade if !args.is_set("install") => {
                Some((exists(), "Add --install.".to_owned()))
            }
            Verb::Install if !is_reusable(status) => Some((
                exists(),
                format!("Upgrade it instead: `helm drift upgrade {name} …`."),
            )),
            Verb::Install if !args.is_set("replace") => {
                Some((exists(), "Add --replace.".to_owned()))
            }
            _ => None,
        };
        if let Some((message, remedy)) = refusal {
            self.block(last, BlockerReason::Flags, message, remedy);
        }
        self.operation = Operation::Install;
    }

    fn uninstall(&mut self, last: &Record, args: &Args) {
        self.operation = Operation::Uninstall;
        match (last.status(), args.is_set("keep-history")) {
            (Status::Uninstalled, true) => {
                self.block(
                    last,
                    BlockerReason::Flags,
                    "it is already uninstalled".into(),
                    "Drop --keep-history to delete its history.",
                );
            }
            (Status::Uninstalled, false) => self
                .notes
                .push("It is already uninstalled; only its history is deleted.".into()),
            _ => self.baseline = Some(last.clone()),
        }
    }
}

fn rollback_target<'a>(history: &'a History, args: &Args) -> Result<&'a Entry> {
    let hint = format!(
        "`helm history {}` shows its revisions",
        shell_word(&history.name)
    );
    let asked = args.positionals().get(1).map_or(Ok(0), |text| {
        text.parse::<u64>()
            .map_err(|_| Error::cluster(format!("{text:?} is not a revision number")).hint(&hint))
    })?;
    let revision = if asked == 0 {
        history.last().revision.saturating_sub(1)
    } else {
        asked
    };
    history.revision(revision).ok_or_else(|| {
        Error::cluster(format!(
            "release {} has no revision {revision}",
            history.name
        ))
        .hint(hint)
    })
}
