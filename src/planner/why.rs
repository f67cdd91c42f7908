//! Reads what is wrong with a release now, and how it came about.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;
use serde_json::Value;

use super::objects::LiveReader;
use super::{Session, records};
use crate::findings::{
    Action, Diagnosis, Findings, Operation, Revision, Subject, Unhealthy, advice,
};
use crate::health;
use crate::k8s::api::Resource;
use crate::k8s::object::ObjectId;
use crate::k8s::workload::{Kind, Workload};
use crate::os::terminal::Progress;
use crate::plan::values;
use crate::release::{History, Record, Status, manifest};
use crate::util::error::Result;

const RECENT_REVISIONS: usize = 5;

impl Session {
    pub async fn diagnose(&self, release: &str) -> Result<Findings> {
        let progress = Progress::start("Reading the release");
        let history = self
            .history(release)
            .await?
            .ok_or_else(|| self.no_such_release(release))?;
        // One more, to compare the first one's values with.
        let recent = history
            .entries
            .iter()
            .rev()
            .take(RECENT_REVISIONS + 1)
            .rev();
        let (loaded, drift, last_good) = futures::join!(
            join_all(recent.map(|entry| self.store.load(entry))),
            self.drift_of(&history, &progress),
            self.last_good(&history)
        );
        let mut findings = drift?;
        findings.notes = loaded
            .iter()
            .filter_map(|it| Some(format!("{}.", it.as_ref().err()?.message)))
            .collect();
        let records: Vec<Record> = loaded.into_iter().flatten().collect();
        let last = history.last();

        let is_installed = last.status != Status::Uninstalled;
        let (mut unhealthy, unchecked) = match is_installed {
            true => self.unhealthy_in(&history, &records).await,
            false => Default::default(),
        };
        // A failed revision never got to create some of its own objects, which is no news.
        let missing = findings
            .objects
            .iter()
            .filter(|it| it.action == Action::Missing && history.deployed().is_some());
        unhealthy.extend(missing.map(|it| Unhealthy {
            subject: Subject::from(&it.id()),
            message: "it is missing from the cluster".into(),
            pods: Vec::new(),
        }));

        let mut contents = self.contents(&records.iter().collect::<Vec<_>>()).await;
        contents
            .secrets
            .absorb(std::mem::take(&mut findings.contents.secrets));
        contents.add_objects(
            findings
                .objects
                .iter()
                .flat_map(|it| [it.before.clone(), it.stated.clone()])
                .flatten(),
        );
        findings.objects.retain(|it| it.is_leftover);
        let way_back = if last.status.is_unfinished() {
            Some(
                advice::release_fix(release, &history.namespace, self.cluster.context())
                    + " --unlock",
            )
        } else {
            let is_wrong = last.status != Status::Deployed || !unhealthy.is_empty();
            last_good
                .filter(|_| is_wrong)
                .map(|it| advice::drift("rollback", &findings, &it.to_string()))
        };
        Ok(Findings {
            operation: Operation::Why,
            revision: last.revision,
            chart_version: records.last().map(|it| it.chart_version().to_owned()),
            diagnosis: Some(Diagnosis {
                revisions: revisions(&records),
                unhealthy,
                last_good_revision: last_good,
                way_back,
            }),
            unchecked,
            contents,
            ..findings
        })
    }

    /// What is not ready among the objects of the deployed revision and of the last one, and among
    /// the hooks that the last one may have stopped at.
    async fn unhealthy_in(
        &self,
        history: &History,
        records: &[Record],
    ) -> (Vec<Unhealthy>, Option<String>) {
        let is_last = |it: &Record| it.revision() == history.last().revision;
        let mut wanted = BTreeSet::new();
        for record in records
            .iter()
            .filter(|it| is_last(it) || it.status() == Status::Deployed)
        {
            let namespace =
                records::target_namespace(record, history).unwrap_or(&history.namespace);
            let hooks = record
                .hooks()
                .iter()
                .filter(|it| record.status() != Status::Deployed && it.events != ["test"]);
            let texts = hooks
                .map(|it| it.manifest.as_str())
                .chain([record.manifest()]);
            let ids = manifest::readable_objects(texts.flat_map(manifest::documents))
                .map(|it| ObjectId::of(&it));
            wanted.extend(
                ids.filter(|id| health::is_awaited(id) || !crate::repair::is_built_in(id.group()))
                    .map(|id| (id, namespace)),
            );
        }
        let mut reading = LiveReader::default();
        reading.extend(&self.cluster, &Vec::from_iter(wanted)).await;
        let live: BTreeMap<_, _> = reading.live.objects.into_iter().collect();
        self.unhealthy(&live.into_values().collect::<Vec<_>>())
            .await
    }

    /// Those of the live objects that are not ready, and a sentence on what could not be read of
    /// the reasons.
    pub async fn unhealthy(&self, objects: &[Arc<Value>]) -> (Vec<Unhealthy>, Option<String>) {
        let unready = objects
            .iter()
            .filter_map(|it| Some((it, health::unreadiness(it)?)));
        let unready: Vec<_> = unready
            .map(|(it, message)| (it, ObjectId::of(it).namespace.unwrap_or_default(), message))
            .collect();
        let namespaces: BTreeSet<_> = unready
            .iter()
            .map(|(_, namespace, _)| namespace)
            .filter(|it| !it.is_empty())
            .collect();
        let pods_of = async |object: &Value, namespace: &str| match Workload::of(object) {
            Some(workload) if workload.kind == Kind::Pod => Ok(vec![object.clone()]),
            Some(workload) => {
                self.cluster
                    .list_labelled(&Resource::pods(), namespace, &workload.selector())
                    .await
            }
            None => Ok(Vec::new()),
        };
        let (events, pods) = futures::join!(
            join_all(namespaces.iter().map(|it| self.cluster.warning_events(it))),
            join_all(
                unready
                    .iter()
                    .map(|(object, namespace, _)| pods_of(object, namespace))
            )
        );
        let unchecked = [("pods", &pods), ("events", &events)]
            .into_iter()
            .filter(|(_, lists)| lists.iter().any(Result::is_err));
        let unchecked: Vec<_> = unchecked.map(|(kind, _)| kind).collect();
        let events: Vec<_> = events.into_iter().flatten().flatten().collect();
        let explained = unready
            .iter()
            .zip(pods)
            .map(|((object, _, message), pods)| {
                health::explain(object, message.clone(), &pods.unwrap_or_default(), &events)
            });
        let sentence = format!(
            "the reasons may be incomplete, since this account could not list {}",
            unchecked.join(" and ")
        );
        (
            explained.collect(),
            (!unchecked.is_empty()).then_some(sentence),
        )
    }
}

fn revisions(records: &[Record]) -> Vec<Revision> {
    let described = records.iter().enumerate().map(|(place, record)| {
        let earlier = place.checked_sub(1).map(|it| records[it].values());
        Revision {
            revision: record.revision(),
            status: record.status().to_string(),
            chart_version: record.chart_version().to_owned(),
            time: record.last_deployed().map(|it| it.to_string()),
            description: record.description(),
            values: earlier
                .map(|it| values::changes(&it, &record.values()))
                .unwrap_or_default(),
        }
    });
    described
        .skip(records.len().saturating_sub(RECENT_REVISIONS))
        .collect()
}
