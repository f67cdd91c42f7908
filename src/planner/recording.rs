//! Tries Helm's writes to the release's own records, which admission and quotas judge like any
//! other.
//!
//! It follows `Create` and `removeLeastRecent` in Helm's `pkg/storage/storage.go`.

use std::sync::Arc;

use futures::future::{OptionFuture, join_all};
use serde_json::{Map, Value, json};

use super::Session;
use crate::clients::cluster::Cluster;
use crate::findings::{Blocker, BlockerReason, Findings, Operation, Source};
use crate::k8s::api::{PatchKind, Propagation, Request, Resource, Target, Verb};
use crate::plan::run::quota::Ledger;
use crate::plan::run::sequence::Event;
use crate::plan::server::rejection::{self, Rejection};
use crate::plan::{Intent, PredictedStep, Problem, Step, Strategy, remedy};
use crate::release::{Entry, History, SYSTEM_LABELS, record_name};

/// The SQL driver's table of labels has room for a record's name of this length.
const LONGEST_LABELLED_KEY: usize = 64;
/// Stands in for the record, which holds every secret of the release and can take a megabyte.
const PLACEHOLDER: &str = "SDRzSQ==";

/// Helm's writes to the records, with the server's answers.
#[derive(Default)]
pub(super) struct Recording {
    /// The deletions of old records, then the new one.
    steps: Vec<PredictedStep>,
    /// A missing permission, or a limit of the database.
    obstacle: Option<Problem>,
    /// Why the record cannot be marked as deployed in the end.
    refused_update: Option<Problem>,
    /// This account may store the new record, and so is one that deploys.
    pub is_by_deployer: bool,
}

impl Session {
    pub(super) async fn try_recording(
        &self,
        history: Option<&History>,
        strategy: &Strategy,
    ) -> Recording {
        match self.store.resource() {
            _ if strategy.flags.merges_locally => Recording::default(),
            Some(resource) => {
                Records {
                    cluster: &self.cluster,
                    resource,
                }
                .try_all(history, strategy)
                .await
            }
            None => Recording {
                obstacle: name_too_long(history, strategy),
                ..Recording::default()
            },
        }
    }
}

fn next_record_name(history: Option<&History>, strategy: &Strategy) -> (String, u64) {
    let revision = history.map_or(1, |it| it.last().revision + 1);
    (record_name(&strategy.state.release, revision), revision)
}

fn name_too_long(history: Option<&History>, strategy: &Strategy) -> Option<Problem> {
    let is_labelled = strategy.operation() != Operation::Uninstall
        && !custom_labels(history, strategy).is_empty();
    (is_labelled && next_record_name(history, strategy).0.len() > LONGEST_LABELLED_KEY).then(|| {
        Problem::new(
            BlockerReason::Invalid,
            "the SQL driver cannot store labels for a release with so long a name",
        )
    })
}

/// Records that are objects in the cluster.
struct Records<'a> {
    cluster: &'a Cluster,
    resource: &'a Resource,
}

impl Records<'_> {
    async fn try_all(&self, history: Option<&History>, strategy: &Strategy) -> Recording {
        let deletions = join_all(
            pruned(history, strategy)
                .into_iter()
                .map(|entry| self.try_deleting(entry, strategy)),
        );
        let is_recorded = strategy.operation() != Operation::Uninstall;
        let creation =
            OptionFuture::from(is_recorded.then(|| self.try_creating(history, strategy)));
        let (mut steps, creation, refused_update, missing_permission) = futures::join!(
            deletions,
            creation,
            self.try_updating(history, strategy),
            self.missing_permission(strategy)
        );
        let is_by_deployer = creation
            .as_ref()
            .is_some_and(|(_, is_permitted)| *is_permitted);
        steps.extend(creation.map(|(step, _)| step));
        Recording {
            steps,
            obstacle: missing_permission,
            refused_update,
            is_by_deployer,
        }
    }

    fn record_at(&self, name: &str) -> Target {
        self.resource.named(self.cluster.storage_namespace(), name)
    }

    async fn try_request(&self, target: &Target, verb: Verb) -> Option<Rejection> {
        let refusal = self
            .cluster
            .dry_run(&Request::as_helm(target, verb))
            .await
            .err()?;
        Some(rejection::of(&refusal, &target.id()))
    }

    async fn try_deleting(&self, entry: &Entry, strategy: &Strategy) -> PredictedStep {
        let target = self.record_at(&entry.object_name);
        let problems = match self
            .try_request(
                &target,
                Verb::Delete {
                    propagation: Propagation::Background,
                    uid: None,
                },
            )
            .await
        {
            Some(Rejection::Refused(problems)) => problems,
            Some(Rejection::NoPermission(message)) => remedy::no_permission(message, strategy)
                .into_iter()
                .collect(),
            _ => Vec::new(),
        };
        let step = Step::new(target.id(), Some(target), Source::Manifest, Intent::Delete);
        PredictedStep {
            problems,
            ..Step {
                live: Some(Arc::default()),
                ..step
            }
            .into()
        }
    }

    /// The step, and whether this account may take it.
    async fn try_creating(
        &self,
        history: Option<&History>,
        strategy: &Strategy,
    ) -> (PredictedStep, bool) {
        let (name, revision) = next_record_name(history, strategy);
        let (release, target) = (&strategy.state.release, self.record_at(&name));
        let mut labels = custom_labels(history, strategy);
        let status = format!("pending-{}", crate::findings::word(strategy.operation()));
        let system = [
            ("name", release.clone()),
            ("owner", "helm".into()),
            ("status", status),
            ("version", revision.to_string()),
        ];
        labels.extend(system.map(|(name, value)| (name.to_owned(), value.into())));
        let mut record = json!({"apiVersion": "v1", "kind": target.resource.kind,
            "metadata": {"name": target.name, "labels": labels}, "data": {"release": PLACEHOLDER}});
        if target.resource.kind == "Secret" {
            record["type"] = "helm.sh/release.v1".into();
        }
        let verdict = self
            .try_request(&target, Verb::Create(record.clone()))
            .await;
        let is_permitted = !matches!(
            verdict,
            Some(Rejection::NoPermission(_) | Rejection::Unanswered(_))
        );
        let problems = match verdict {
            Some(Rejection::Refused(problems)) => problems,
            Some(Rejection::NoNamespace(namespace)) if !strategy.creates_namespace() => {
                vec![remedy::no_namespace(&namespace, strategy)]
            }
            _ => Vec::new(),
        };
        let step = Step::new(target.id(), Some(target), Source::Manifest, Intent::Write);
        (
            PredictedStep {
                problems,
                ..Step {
                    new: Some(Arc::new(record)),
                    ..step
                }
                .into()
            },
            is_permitted,
        )
    }

    /// The new record does not exist to be updated, so the last one stands in. An install passes
    /// over such a refusal.
    async fn try_updating(
        &self,
        history: Option<&History>,
        strategy: &Strategy,
    ) -> Option<Problem> {
        let last = history
            .filter(|_| {
                matches!(
                    strategy.operation(),
                    Operation::Upgrade | Operation::Rollback
                )
            })?
            .last();
        let patch = json!({"metadata": {"labels": custom_labels(history, strategy)}});
        match self
            .try_request(
                &self.record_at(&last.object_name),
                Verb::Patch(PatchKind::Merge, patch),
            )
            .await?
        {
            Rejection::Refused(problems) => problems
                .into_iter()
                .find(|problem| problem.reason == BlockerReason::Denied),
            _ => None,
        }
    }

    async fn missing_permission(&self, strategy: &Strategy) -> Option<Problem> {
        let verbs: &[&str] = match strategy.operation() {
            _ if !strategy.flags.will_write => &[],
            Operation::Uninstall if strategy.flags.keep_history => &["update"],
            Operation::Uninstall => &["update", "delete"],
            _ => &["create", "update"],
        };
        let records = self.record_at("");
        let answers = join_all(verbs.iter().map(|verb| self.cluster.may(verb, &records))).await;
        let (verb, _) = verbs
            .iter()
            .zip(answers)
            .find(|(_, answer)| *answer == Ok(false))?;
        let plural = records.resource.plural;
        remedy::no_permission(
            format!("this account may not {verb} the {plural} that hold the release's records"),
            strategy,
        )
    }
}

impl Recording {
    /// Books the records in the quotas, ahead of the objects, and adds what stands in their way to
    /// `findings`.
    pub fn settle(mut self, ledger: &mut Ledger<'_>, findings: &mut Findings, strategy: &Strategy) {
        // An uninstall deletes its records last.
        if strategy.operation() != Operation::Uninstall {
            let event = |(at, step): (usize, &PredictedStep)| {
                if step.writes() {
                    Event::Write(at)
                } else {
                    Event::Delete(at)
                }
            };
            let events: Vec<_> = self.steps.iter().enumerate().map(event).collect();
            ledger.settle(&mut self.steps, &events, strategy);
        }
        if self
            .steps
            .iter()
            .any(|step| step.unverified_reason.is_some())
        {
            findings.notes.push("The new record fits its quota only once an old one is deleted. Helm does not wait for the quota to notice, so it may fail before it changes anything.".into());
        }
        let of_steps = self.steps.into_iter().flat_map(|step| {
            let attempt = format!(
                "Helm cannot {} the record {}",
                if step.writes() { "store" } else { "delete" },
                step.id.name
            );
            step.problems.into_iter().map(move |it| Problem {
                message: format!("{attempt}: {}", it.message),
                ..it
            })
        });
        let update = self.refused_update.map(|it| Problem {
            message: format!("Helm cannot update its record: {}", it.message),
            ..it
        });
        // They usually have one cause, so the first says it all.
        if let Some(problem) = self
            .obstacle
            .into_iter()
            .chain(of_steps)
            .chain(update)
            .next()
        {
            let remedy = problem.remedy.unwrap_or_else(|| match problem.reason {
                BlockerReason::Denied => {
                    "Have the cluster admit Helm's records, which carry the label owner=helm."
                        .into()
                }
                _ => "Correct the release's name or --labels.".into(),
            });

            findings.blockers.push(Blocker::of_release(
                problem.reason,
                &findings.name,
                problem.message,
                remedy,
            ));
        }
    }
}

/// The records that Helm deletes. Those of an uninstall are all alike, so the last stands for them.
fn pruned<'a>(history: Option<&'a History>, strategy: &Strategy) -> Vec<&'a Entry> {
    let Some(history) = history else {
        return Vec::new();
    };
    match (strategy.operation(), strategy.flags.history_max) {
        (Operation::Uninstall, _) if !strategy.flags.keep_history => vec![history.last()],
        (Operation::Upgrade | Operation::Rollback, most @ 1..) => {
            let oldest = history
                .entries
                .iter()
                .filter(|entry| Some(*entry) != history.deployed());
            oldest
                .take((history.entries.len() + 1).saturating_sub(most))
                .collect()
        }
        _ => Vec::new(),
    }
}

/// The labels that the new record gets from the last one and from `--labels`.
fn custom_labels(history: Option<&History>, strategy: &Strategy) -> Map<String, Value> {
    let inherited = history
        .filter(|_| strategy.operation() != Operation::Install)
        .into_iter()
        .flat_map(|it| &it.last().labels);
    let custom = inherited
        .chain(&strategy.flags.labels)
        .filter(|(name, _)| !SYSTEM_LABELS.contains(&name.as_str()));
    let mut labels: Map<_, _> = custom
        .map(|(name, value)| (name.clone(), value.as_str().into()))
        .collect();
    labels.retain(|_, value| value != "null");
    labels
}
