//! The writes and the warnings of a change of ownership, and the plan that they become.

use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::clients::backups::spool::{Change, Spool};
use crate::clients::cluster::Cluster;
use crate::clients::storage::Store;
use crate::config::Config;
use crate::plan::digest;
use crate::plan::server::rejection::{self, Rejection};
use crate::planner::writes::{Backup, Handover, Write};
use crate::planner::{Basis, Plan};
use crate::redact::{Mask, Secrets};
use crate::release::Record;
use crate::repair::outcome::Report;
use crate::repair::ownership::{self, Action, Marks, Ownership, Party, What};
use crate::util::error::Result;

pub struct Draft {
    action: Action,
    to: Option<String>,
    /// The release that the command names comes first.
    pub(super) parties: Vec<Party>,
    changes: Vec<Change>,
    pub(super) warnings: Vec<String>,
    /// Their secrets are hidden in what is shown.
    pub(super) records: Vec<Record>,
}

impl Draft {
    pub(super) fn new(action: Action, release: Party, to: Option<&str>) -> Self {
        Self {
            action,
            to: to.map(String::from),
            parties: vec![release],
            changes: Vec::new(),
            warnings: Vec::new(),
            records: Vec::new(),
        }
    }

    /// Each side is a storage object, or null for none.
    pub(super) fn change(&mut self, before: Value, after: Value) {
        if before != after {
            self.changes.push(Change { before, after });
        }
    }

    pub(super) fn mark(&mut self, before: &Marks, after: &Marks) {
        self.change(before.to_json(), after.to_json());
    }

    /// Fails if the server would refuse one of the writes, so that none is made.
    pub async fn rehearse(&self, cluster: &Cluster) -> Result<()> {
        let rehearse = async |change: &Change| {
            let request = match Marks::read(&change.after) {
                Some(marks) => Some(marks.request()),
                None => Store::holding(cluster, change.subject())?
                    .resource()
                    .map(|it| change.request(it)),
            };
            let Some(request) = request else {
                return Ok(());
            };
            let Err(error) = cluster.dry_run(&request).await else {
                return Ok(());
            };
            match rejection::of(&error, &request.target.id()) {
                Rejection::Untestable(_) => Ok(()),
                _ => Err(cluster.explain(
                    &format!(
                        "nothing was changed, since {} cannot be written",
                        request.target.id()
                    ),
                    &error,
                )),
            }
        };
        try_join_all(self.changes.iter().map(rehearse))
            .await
            .map(drop)
    }

    /// Hides the secrets of the release's revisions.
    pub fn mask(&self, config: &Config, context: &str) -> Mask {
        let mut secrets = Secrets::default();
        for record in &self.records {
            secrets.learn_record(
                record,
                &config
                    .settings(&self.parties[0].namespace, record.name(), context)
                    .mask,
            );
        }
        self.parties
            .iter()
            .for_each(|it| secrets.note_release(&it.name, &it.namespace));
        let marked = self.changes.iter().filter_map(|it| Marks::read(&it.after));
        marked.for_each(|it| secrets.note_name(&it.target().name));
        secrets.into()
    }

    pub fn into_plan(self, cluster: &Cluster, backup: Option<Backup>, mask: &Mask) -> Result<Plan> {
        let Self {
            action,
            to,
            parties,
            changes,
            warnings,
            ..
        } = self;
        let described = changes
            .iter()
            .filter_map(|it| What::of(&it.before, &it.after, |name| mask.name(name)));
        let ownership = Ownership {
            action,
            release: parties[0].name.clone(),
            namespace: parties[0].namespace.clone(),
            to,
            writes: described
                .map(|what| ownership::Write {
                    what,
                    written: false,
                })
                .collect(),
            warnings: warnings.iter().map(|it| mask.wording(it)).collect(),
            error: None,
        };
        let spool = Spool::default();
        let handover = Handover {
            changes: changes
                .iter()
                .map(|it| spool.keep(it))
                .collect::<Result<_>>()?,
            facts: changes
                .iter()
                .map(fact)
                .chain(warnings.iter().map(|it| json!(it)))
                .collect(),
            backup: backup.map(|it| Backup {
                releases: parties,
                ..it
            }),
            spool,
        };
        let report = Report {
            ownership: Some(ownership),
            is_undo: action == Action::Undo,
            ..Report::new(cluster.context(), Vec::new())
        };
        let writes = (!changes.is_empty()).then_some(Write::Ownership(handover));
        Ok(Plan::new(
            cluster,
            Basis::Repairs(report.into()),
            Vec::from_iter(writes),
        ))
    }
}

fn fact(change: &Change) -> Value {
    json!(digest::hash(
        json!([change.before, change.after]).to_string().as_bytes()
    ))
}
