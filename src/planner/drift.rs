//! Finds the drift of one release or of many.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::join_all;
use serde_json::Value;

use super::objects::LiveReader;
use super::{Session, records};
use crate::config::Settings;
use crate::drift::choice::{self, Choice};
use crate::drift::leftover::{self, Abandoned, Search};
use crate::drift::{self, Detail, Scope, server_side};
use crate::findings::{Action, Findings, Method, ObjectReport, Subject, Unread, advice};
use crate::k8s::api::{Resource, Target};
use crate::k8s::object::{ObjectId, Shape, secret};
use crate::os::background::in_background;
use crate::os::terminal::Progress;
use crate::release::ownership::Owner;
use crate::release::{History, Status, manifest};
use crate::util::error::{Error, Result};

/// How many releases' objects are in memory at once. More would share more list requests.
const BATCH: usize = 250;

#[derive(Default)]
pub struct Survey {
    pub releases: Vec<Findings>,
    /// Releases whose record could not be read.
    pub unread: Vec<Unread>,
}

/// A release's stored objects, and its findings so far.
struct Surveyed {
    findings: Findings,
    objects: Vec<Value>,
    /// Where its objects are, unless they say otherwise.
    target_namespace: String,
    abandoned: Vec<Abandoned>,
    settings: Settings,
    history_is_clean: bool,
    tries_server_side: bool,
}

impl Session {
    /// Each drifted or missing object keeps its live and stated form, in `before` and `stated`.
    pub async fn drift(&self, histories: &[History], progress: &Progress) -> Result<Survey> {
        self.survey(histories, false, progress).await
    }

    /// The drift of one release.
    pub(super) async fn drift_of(
        &self,
        history: &History,
        progress: &Progress,
    ) -> Result<Findings> {
        let mut survey = self.drift(std::slice::from_ref(history), progress).await?;
        survey.releases.pop().ok_or_else(|| {
            Error::cluster(survey.unread.pop().map(|it| it.message).unwrap_or_default())
                .context("cannot read the release")
        })
    }

    /// The drift of the objects and fields that `words` name, with a change for each variable or
    /// annotation. The other objects stay, as unchanged, so that their secrets are known.
    pub async fn chosen_drift(&self, release: &str, words: &[String]) -> Result<Findings> {
        let progress = Progress::start("Reading the release");
        let mut findings = self
            .drift_of(&self.installed(release).await?, &progress)
            .await?;
        let ids: Vec<_> = findings.objects.iter().map(ObjectReport::id).collect();
        let choice = Choice::read(words, release, &ids, &self.cluster.discovered())?;
        choice.check_fields(release, &[], &findings.objects)?;
        for (object, id) in findings.objects.iter_mut().zip(&ids) {
            object.changes = choice::singly(id, &choice.narrow(id, &object.changes));
            if object.changes.is_empty()
                && !(object.action == Action::Missing && choice.has_all_of(id))
            {
                object.action = Action::None;
            }
        }
        Ok(findings)
    }

    /// Drift, and with `tries_server_side` the conflicts that server-side apply would meet.
    pub async fn survey(
        &self,
        histories: &[History],
        tries_server_side: bool,
        progress: &Progress,
    ) -> Result<Survey> {
        let mut survey = Survey::default();
        for (number, batch) in histories.chunks(BATCH).enumerate() {
            progress.set(&format!(
                "Comparing releases with the cluster: {} of {} done",
                number * BATCH,
                histories.len()
            ));
            let loads = join_all(batch.iter().map(|history| self.load(history)));
            let (server_minor, loads) = futures::join!(self.cluster.version(), loads);
            let mut releases = Vec::new();
            for (history, loaded) in batch.iter().zip(loads) {
                match loaded {
                    Ok(release) => releases.push(Surveyed {
                        tries_server_side,
                        ..release
                    }),
                    Err(error) => {
                        let subject = Subject {
                            namespace: Some(history.namespace.clone()),
                            ..Subject::release(&history.name)
                        };
                        survey.unread.push(Unread::new(subject, error.message));
                    }
                }
            }
            self.compare(&mut releases, server_minor?).await;
            survey
                .releases
                .extend(releases.into_iter().map(|release| release.findings));
        }
        Ok(survey)
    }

    async fn load(&self, history: &History) -> Result<Surveyed> {
        let (last, entry) = (history.last(), history.deployed().unwrap_or(history.last()));
        let compared = [entry.revision];
        let (record, failed) =
            futures::join!(self.store.load(entry), self.abandoned(history, &compared));
        let record = record?;
        let mut findings = Findings {
            name: history.name.clone(),
            namespace: history.namespace.clone(),
            context: self.cluster.context().to_owned(),
            revision: entry.revision,
            status: Some(last.status),
            chart_version: Some(record.chart_version().to_owned()),
            method: if record.is_server_side() {
                Method::ServerSide
            } else {
                Method::ClientSide
            },
            contents: self
                .contents(&failed.iter().chain([&record]).collect::<Vec<_>>())
                .await,
            ..Findings::default()
        };
        if last.status != Status::Deployed {
            findings.notes.push(format!(
                "Revision {} is {}; this compares revision {}.",
                last.revision, last.status, entry.revision
            ));
        }
        let target_namespace = records::target_namespace(&record, history)
            .unwrap_or(&history.namespace)
            .to_owned();
        let abandoned = records::manifests_of(&failed, history);
        let objects = in_background(move || manifest::objects(record.manifest())).await?;
        let settings =
            self.config
                .settings(&history.namespace, &history.name, self.cluster.context());
        Ok(Surveyed {
            findings,
            objects,
            target_namespace,
            abandoned,
            settings,
            history_is_clean: records::is_clean(history),
            tries_server_side: false,
        })
    }

    async fn compare(&self, releases: &mut [Surveyed], server_minor: u32) {
        let wanted = releases.iter().flat_map(|it| {
            let objects = it
                .objects
                .iter()
                .chain(it.abandoned.iter().flat_map(|abandoned| &abandoned.objects));
            objects.map(|object| (ObjectId::of(object), it.target_namespace.as_str()))
        });

        let mut reading = LiveReader::default();
        let wanted: Vec<_> = wanted.collect();
        reading.extend(&self.cluster, &wanted).await;
        reading
            .find_vanished_kinds(&self.cluster, wanted.iter().map(|(id, _)| id))
            .await;
        releases
            .iter_mut()
            .for_each(|release| release.compare(&reading, server_minor, |_| Detail::default()));

        // A schema or an autoscaler can explain a difference away, and is read only where there is
        // one.
        let drifted = |release: &Surveyed| {
            let objects = release
                .findings
                .objects
                .iter()
                .filter(|object| object.action == Action::Drifted);
            objects
                .filter_map(|object| {
                    Some((
                        reading.live.catalog.target(&object.id(), "")?,
                        has_other_replicas(object),
                    ))
                })
                .collect::<Vec<_>>()
        };
        let suspects: Vec<_> = releases.iter().flat_map(drifted).collect();
        let scaled = suspects
            .iter()
            .filter(|(_, has_other_replicas)| *has_other_replicas)
            .map(|(target, _)| target);
        let (crds, autoscaled) = futures::join!(
            reading.crds(&self.cluster, suspects.iter().map(|(it, _)| it)),
            self.autoscaled(scaled)
        );
        let detail = |target: &Target| Detail {
            crd: crds.get(&target.resource).map(|crd| &**crd),
            is_autoscaled: autoscaled
                .contains(&(target.namespace.clone(), target.id().to_string())),
        };
        for release in releases {
            if drifted(release)
                .iter()
                .any(|(target, is_scaled)| *is_scaled || !Shape::of(&target.id()).is_builtin())
            {
                release.compare(&reading, server_minor, detail);
            }
            if release.tries_server_side {
                release.add_conflicts(&reading, server_minor, detail);
            }
            let name = release.findings.name.clone();
            let (owner, rules) = (
                Owner {
                    release: &name,
                    namespace: &release.target_namespace,
                },
                &release.settings.ignore,
            );
            leftover::add(
                &mut release.findings,
                Search {
                    abandoned: &release.abandoned,
                    live: &reading.live,
                    owner,
                    rules,
                },
            );
        }
    }

    /// The namespace and `Kind/name` of whatever an autoscaler steers, in these objects'
    /// namespaces.
    async fn autoscaled(
        &self,
        targets: impl Iterator<Item = &Target>,
    ) -> BTreeSet<(Option<String>, String)> {
        let autoscalers = Resource::new(
            "autoscaling/v1",
            "HorizontalPodAutoscaler",
            "horizontalpodautoscalers",
            true,
        );
        let namespaces: BTreeSet<_> = targets
            .filter_map(|target| target.namespace.as_deref())
            .collect();
        let lists = join_all(
            namespaces
                .into_iter()
                .map(|namespace| self.cluster.list(&autoscalers, Some(namespace))),
        )
        .await;
        let steered = lists
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|autoscaler| {
                let target = &autoscaler["spec"]["scaleTargetRef"];
                Some((
                    ObjectId::of(&autoscaler).namespace,
                    format!("{}/{}", target["kind"].as_str()?, target["name"].as_str()?),
                ))
            });
        steered.collect()
    }
}

fn has_other_replicas(object: &ObjectReport) -> bool {
    object
        .changes
        .iter()
        .any(|change| change.path.pointer() == "/spec/replicas")
}

impl Surveyed {
    fn add_conflicts<'a>(
        &mut self,
        reading: &LiveReader,
        server_minor: u32,
        detail: impl Fn(&Target) -> Detail<'a>,
    ) {
        let (namespace, people) = (&self.target_namespace, &self.settings.human_managers);
        for stored in &self.objects {
            let target = reading
                .live
                .catalog
                .target(&ObjectId::of(stored), namespace);
            let Some((target, live)) =
                target.and_then(|it| reading.live.objects.get_key_value(&it))
            else {
                continue;
            };
            let id = target.id();
            let sent = drift::as_sent(
                stored,
                &id,
                Owner {
                    release: &self.findings.name,
                    namespace,
                },
                Some(live),
            );
            let shape = Shape::served(&id, server_minor, detail(target).crd);
            let conflict = server_side::conflict(&self.findings, &id, shape, &sent, live, people);
            let note = server_side::note_on_held(
                &self.findings,
                &id,
                &server_side::held_by_people(&sent, live, people),
            );
            self.findings.warnings.extend(conflict);
            self.findings.notes.extend(note);
        }
    }
    fn compare<'a>(
        &mut self,
        reading: &LiveReader,
        server_minor: u32,
        detail: impl Fn(&Target) -> Detail<'a>,
    ) {
        let Findings {
            name,
            namespace: storage_namespace,
            context,
            objects,
            unread,
            ..
        } = &mut self.findings;
        let namespace = &self.target_namespace;
        let owner = Owner {
            release: name,
            namespace,
        };
        let scope = Scope {
            owner,
            settings: &self.settings,
            server_minor,
            history_is_clean: self.history_is_clean,
        };
        let mut places = HashMap::new();
        (*objects, *unread) = Default::default();
        for stored in &self.objects {
            let stated = ObjectId::of(stored);
            if let Some(failure) = reading.unread(&stated, namespace) {
                unread.push(failure);
                continue;
            }
            let Some(target) = reading.live.catalog.target(&stated, namespace) else {
                if reading.has_vanished(&stated) {
                    let mut report =
                        drift::of_object(&stated, stored, None, scope, Detail::default());
                    report.notes.push("its CRD is gone".into());
                    objects.push(report);
                    continue;
                }
                let command = advice::release_fix(name, storage_namespace, context);
                unread.push(Unread::new(
                    &stated,
                    format!(
                        "the cluster does not serve it as {}; see `{command}`",
                        stated.api_version
                    ),
                ));
                continue;
            };
            let (id, live) = (target.id(), reading.live.objects.get(&target));
            let sent = drift::as_sent(stored, &id, owner, live.map(Arc::as_ref));
            let mut report =
                drift::of_object(&id, &sent, live.map(Arc::as_ref), scope, detail(&target));
            // A Secret's values are kept so that the mask can find them elsewhere.
            if report.action != Action::None
                || secret::is_secret(stored)
                || !self.abandoned.is_empty()
            {
                (report.before, report.stated) = (live.cloned(), Some(Arc::new(sent)));
            }
            // Of an object that the chart renders twice, the last is what Helm left.
            match *places.entry(id).or_insert(objects.len()) {
                place if place < objects.len() => objects[place] = report,
                _ => objects.push(report),
            }
        }
    }
}
