//! Picks the records that Helm would read.

use futures::FutureExt;
use futures::future::OptionFuture;
use jiff::Timestamp;

use super::Session;
use crate::error::{Error, Result};
use crate::helm::{Args, Verb};
use crate::plan::{Blocker, BlockerReason, Operation, remedy};
use crate::release::{Entry, History, Record, Status};
use crate::text::{ago, shell_word};

/// What the release's history means for one command.
#[derive(Default)]
pub struct Stored {
    pub operation: Operation,
    pub last: Option<Record>,
    /// Its manifest is the old one. `None` where Helm starts from nothing.
    pub baseline: Option<Record>,
    /// The revision that a rollback returns to.
    pub target: Option<Record>,
    pub history_is_clean: bool,
    pub blockers: Vec<Blocker>,
    pub notes: Vec<String>,
}

/// Whether every revision went through, so that Helm's last write to each object was the deployed revision's.
pub fn is_clean(history: &History) -> bool {
    history.entries.iter().all(|entry| matches!(entry.status, Status::Deployed | Status::Superseded))
}

impl Session {
    pub async fn history(&self, release: &str) -> Result<Option<History>> {
        Ok(self.store.index(Some(self.cluster.namespace()), Some(release), None).await?.pop())
    }

    pub fn no_such_release(&self, release: &str) -> Error {
        let (namespace, context) = (self.cluster.namespace(), self.cluster.context());
        Error::new(format!("there is no release {release:?} in namespace {namespace} (context {context})"))
            .hint("`helm list -A` shows the releases; choose a namespace with -n")
    }

    pub async fn stored(&self, release: &str, args: &Args) -> Result<Stored> {
        let installs = args.verb() == Verb::Install || args.is_set("install");
        // Nearly every command needs the deployed record, and the render waits for it.
        let deployed = self.store.deployed(self.cluster.namespace(), release).map(Ok);
        let (history, deployed) = futures::try_join!(self.history(release), deployed)?;
        let history = match history {
            Some(history) => history,
            None if installs => {
                return Ok(Stored { operation: Operation::Install, history_is_clean: true, ..Stored::default() });
            }
            None if args.verb() == Verb::Uninstall && args.is_set("ignore-not-found") => {
                return Ok(Stored { operation: Operation::Uninstall, ..Stored::default() });
            }
            None if args.verb() == Verb::Upgrade => {
                let hint = "add --install to plan its first install, or choose a namespace with -n; `helm list -A` shows the releases";
                return Err(self.no_such_release(release).hint(hint));
            }
            None => return Err(self.no_such_release(release)),
        };

        let other = match args.verb() {
            Verb::Upgrade => history.deployed().filter(|deployed| deployed.revision != history.last().revision),
            Verb::Rollback => Some(rollback_target(&history, args)?),
            Verb::Install | Verb::Uninstall => None,
        };
        let load = async |entry: &Entry| match &deployed {
            Some((its_entry, record)) if its_entry == entry => Ok(record.clone()),
            _ => self.store.load(entry).await,
        };
        let load_other = OptionFuture::from(other.map(load)).map(Option::transpose);
        let (last, other) = futures::try_join!(load(history.last()), load_other)?;
        let mut stored = Stored { history_is_clean: is_clean(&history), ..Stored::default() };
        match args.verb() {
            Verb::Upgrade if last.status() != Status::Uninstalled => {
                stored.upgrade(&history, &last, other, self.cluster.context())
            }
            Verb::Upgrade | Verb::Install => stored.install(&last, args),
            Verb::Rollback => {
                (stored.operation, stored.baseline, stored.target) = (Operation::Rollback, Some(last.clone()), other)
            }
            Verb::Uninstall => stored.uninstall(&last, args),
        }
        Ok(Stored { last: Some(last), ..stored })
    }
}

impl Stored {
    /// The records that an upgrade renders on top of: the last one, then the baseline if that is another.
    pub fn upgraded(&self) -> Vec<&Record> {
        if self.operation != Operation::Upgrade {
            return Vec::new();
        }
        let mut records: Vec<_> = self.last.iter().chain(&self.baseline).collect();
        records.dedup_by_key(|record| record.revision());
        records
    }

    fn block(&mut self, last: &Record, reason: BlockerReason, message: String, remedy: impl Into<String>) {
        self.blockers.push(Blocker::of_release(reason, last.name(), message, remedy.into()));
    }

    fn upgrade(&mut self, history: &History, last: &Record, deployed: Option<Record>, context: &str) {
        let (status, revision) = (last.status(), last.revision());
        let deployed = deployed.filter(|_| status != Status::Deployed);
        if status.is_pending() || status.is_unfinished() && deployed.is_none() {
            let since = history
                .last()
                .created
                .map(|created| format!(", begun {}", ago(created, Timestamp::now())))
                .unwrap_or_default();
            let command = remedy::release_fix(last.name(), last.namespace(), context);
            let remedy = format!(
                "Wait if that operation is still running; its age alone does not prove it dead. Otherwise run `{command} --unlock`."
            );
            self.block(last, BlockerReason::Pending, format!("revision {revision} is {status}{since}"), remedy);
        } else if let Some(deployed) = &deployed {
            self.notes.push(format!(
                "Revision {revision} is {status}, so Helm starts from revision {}. Objects that only later revisions created stay, unmanaged.",
                deployed.revision()
            ));
        }
        self.operation = Operation::Upgrade;
        self.baseline = Some(deployed.unwrap_or_else(|| last.clone()));
    }

    fn install(&mut self, last: &Record, args: &Args) {
        let (name, status) = (shell_word(last.name()), last.status());
        let is_reusable = matches!(status, Status::Uninstalled | Status::Failed);
        let refusal = match args.verb() {
            Verb::Upgrade if !args.is_set("install") => Some("Add --install.".to_owned()),
            Verb::Install if !is_reusable => Some(format!("Upgrade it instead: `helm drift upgrade {name} …`.")),
            Verb::Install if !args.is_set("replace") => Some("Add --replace, or use `upgrade --install`.".to_owned()),
            _ => None,
        };
        if let Some(remedy) = refusal {
            self.block(
                last,
                BlockerReason::Flags,
                format!("the release exists, and revision {} is {status}", last.revision()),
                remedy,
            );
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
            (Status::Uninstalled, false) => {
                self.notes.push("It is already uninstalled; only its history is deleted.".into())
            }
            _ => self.baseline = Some(last.clone()),
        }
    }
}

fn rollback_target<'a>(history: &'a History, args: &Args) -> Result<&'a Entry> {
    let hint = format!("`helm history {}` shows its revisions", shell_word(&history.name));
    let asked = args.positionals().get(1).map_or(Ok(0), |text| {
        text.parse::<u64>().map_err(|_| Error::new(format!("{text:?} is not a revision number")).hint(&hint))
    })?;
    let revision = if asked == 0 { history.last().revision.saturating_sub(1) } else { asked };
    history
        .revision(revision)
        .ok_or_else(|| Error::new(format!("release {} has no revision {revision}", history.name)).hint(hint))
}
