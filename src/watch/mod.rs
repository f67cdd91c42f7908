//! `helm drift watch`: follows the release records and their objects, and checks a release again
//! when one of those changes. It only reads.

mod publisher;
mod server;
mod tracker;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::{AbortHandle, JoinSet};

use self::publisher::{Publisher, Verdict};
use self::tracker::{Footprint, Key, Object, Source, Tracker};
use crate::clients::cluster::{MANAGED_BY_HELM, Sighting};
use crate::clients::storage::Store;
use crate::config::Selector;
use crate::findings::Findings;
use crate::k8s::api::{ApiError, Catalog};
use crate::k8s::object::{ObjectId, bookkeeping};
use crate::os::terminal::{self, Progress};
use crate::planner::Session;
use crate::release::{Entry, History};
use crate::report::{Disclosure, Report};
use crate::util::error::Result;

/// An edit waits for at most one such batch.
const BATCH: usize = 50;
const POLL_EVERY: Duration = Duration::from_secs(2);

pub struct Options {
    /// `None` stands for all.
    pub namespaces: Vec<Option<String>>,
    pub selector: Selector,
    pub listen: SocketAddr,
}

enum News {
    Records(Option<String>, Sighting<Entry>),
    Objects(Source, Sighting<Object>),
}

struct Watch<'a> {
    session: &'a Session,
    tracker: Tracker,
    publisher: Publisher,
    sender: UnboundedSender<News>,
    tasks: JoinSet<()>,
    watchers: HashMap<Source, AbortHandle>,
}

/// Runs until a signal ends it.
pub async fn run(session: &Session, options: Options) -> Result<std::convert::Infallible> {
    let ((sender, mut news), publisher) = (unbounded_channel(), Publisher::new()?);
    let (address, serving) = server::start(
        options.listen,
        publisher.metrics.clone(),
        publisher.is_healthy.clone(),
    )
    .await?;
    terminal::say(&format!("Serving http://{address}/metrics"));
    let tracker = Tracker::new(options.selector, &options.namespaces);
    let mut watch = Watch {
        session,
        tracker,
        publisher,
        sender,
        tasks: JoinSet::new(),
        watchers: HashMap::new(),
    };
    watch.tasks.spawn(serving);
    options
        .namespaces
        .into_iter()
        .for_each(|it| watch.follow_records(it));
    loop {
        let due = watch.tracker.next_due();
        tokio::select! {
            biased;
            Some(it) = news.recv() => watch.take(it),
            () = tokio::time::sleep_until(due.into()) => {
                let checked = watch.check_due().await;
                // A record that changed meanwhile voids the check: the writes may have been Helm's.
                let (records, objects): (Vec<_>, Vec<_>) = std::iter::from_fn(|| news.try_recv().ok()).partition(|it| matches!(it, News::Records(..)));
                records.into_iter().for_each(|it| watch.take(it));
                watch.settle(checked);
                objects.into_iter().for_each(|it| watch.take(it));
            }
        }
    }
}

/// The history that was checked, what was found, and which objects that was about.
type Checked = (History, Verdict, Option<Footprint>);

impl Watch<'_> {
    fn follow_records(&mut self, namespace: Option<String>) {
        let (cluster, store, sender) = (
            self.session.cluster.clone(),
            self.session.store.clone(),
            self.sender.clone(),
        );
        self.tasks.spawn(async move {
            let report = |it| drop(sender.send(News::Records(namespace.clone(), it)));
            match store.resource() {
                Some(resource) => {
                    cluster
                        .watch(
                            resource,
                            namespace.as_deref(),
                            "owner=helm",
                            Entry::from_metadata,
                            report,
                        )
                        .await
                }
                None => poll(&store, namespace.as_deref(), report).await,
            }
        });
    }

    /// Has a watcher for each kind that some release has, and no other.
    fn follow_objects(&mut self) {
        let wanted = self.tracker.sources();
        self.watchers
            .extract_if(|source, _| !wanted.contains(source))
            .for_each(|(_, task)| task.abort());
        while self.tasks.try_join_next().is_some() {}
        for source in wanted {
            let (cluster, sender, own) = (
                self.session.cluster.clone(),
                self.sender.clone(),
                source.clone(),
            );
            let follow = async move {
                let read = |object: &Value| {
                    let ObjectId {
                        namespace, name, ..
                    } = ObjectId::of(object);
                    Some(((namespace, name), bookkeeping::stamp(object)))
                };
                let report = |it| drop(sender.send(News::Objects(own.clone(), it)));
                cluster
                    .watch(&own.0, own.1.as_deref(), MANAGED_BY_HELM, read, report)
                    .await;
            };
            self.watchers
                .entry(source)
                .or_insert_with(|| self.tasks.spawn(follow));
        }
    }

    fn take(&mut self, news: News) {
        let now = Instant::now();
        match news {
            News::Records(namespace, Sighting::Lost(error)) => {
                let why = format!("cannot follow the release records: {error}");
                self.publisher
                    .fail_listing(namespace.as_deref().unwrap_or_default(), &why);
                self.tracker
                    .lose_records(namespace)
                    .iter()
                    .for_each(|key| self.publisher.lose_sight(key, &why));
            }
            News::Records(namespace, sighting) => {
                for key in self.tracker.see_records(namespace, sighting, now) {
                    self.publisher
                        .set_status(&key, self.tracker.history(&key).map(|it| it.last().status));
                }
            }
            News::Objects(source, Sighting::Lost(error)) => {
                let why = format!("cannot follow {}: {error}", source.0.plural);
                let blind = self.tracker.lose_objects(source, error.code(), now);
                blind
                    .iter()
                    .for_each(|key| self.publisher.lose_sight(key, &why));
            }
            News::Objects(source, sighting) => self.tracker.see_objects(&source, sighting, now),
        }
        self.publisher.set_healthy(self.tracker.sees_all_records());
    }

    async fn check_due(&mut self) -> Vec<Checked> {
        let (histories, needs_discovery) = self.tracker.take_due(Instant::now(), BATCH);
        if histories.is_empty() {
            return Vec::new();
        }
        if needs_discovery {
            self.session.cluster.forget_discovery();
        }
        let survey = match self.session.drift(&histories, &Progress::hidden()).await {
            Ok(survey) => survey,
            Err(error) => {
                return histories
                    .into_iter()
                    .map(|it| (it, Verdict::failed(&error.message), None))
                    .collect();
            }
        };
        let catalog = self.session.cluster.discovered();
        let mut footprints: HashMap<Key, _> = survey
            .releases
            .iter()
            .map(|it| {
                (
                    (it.namespace.clone(), it.name.clone()),
                    footprint(it, &catalog),
                )
            })
            .collect();
        let report = Report::new(
            survey.releases,
            survey.unread,
            &Disclosure::of_nothing(&self.session.config),
        );
        let checked = histories.into_iter().map(|history| {
            let key = (history.namespace.clone(), history.name.clone());
            (history, Verdict::of(&report, &key), footprints.remove(&key))
        });
        checked.collect()
    }

    fn settle(&mut self, checked: Vec<Checked>) {
        for (history, mut verdict, footprint) in checked {
            let key = (history.namespace.clone(), history.name.clone());
            if self.tracker.history(&key) == Some(history) {
                let is_followed =
                    self.tracker
                        .settle(&key, footprint, verdict.failure.is_none(), Instant::now());
                verdict.failure = verdict
                    .failure
                    .or((!is_followed).then(|| "changes to it cannot be followed".to_owned()));
                self.publisher.publish(&key, verdict);
            }
        }
        self.follow_objects();
    }
}

/// A database tells of no change, so it is asked again and again.
async fn poll(store: &Store, namespace: Option<&str>, report: impl Fn(Sighting<Entry>)) {
    let mut last = None;
    loop {
        let found = store.index(namespace, None, None).await;
        if last.as_ref() != Some(&found) {
            report(match last.insert(found) {
                Ok(histories) => {
                    Sighting::Listed(histories.iter().flat_map(|it| it.entries.clone()).collect())
                }
                Err(error) => Sighting::Lost(ApiError::Unanswered(error.message.clone())),
            });
        }
        tokio::time::sleep(POLL_EVERY).await;
    }
}

fn footprint(drift: &Findings, catalog: &Catalog) -> Footprint {
    let own = drift.objects.iter().filter(|it| !it.is_leftover);
    let objects: Vec<_> = own
        .clone()
        .filter_map(|it| Some((catalog.target(&it.id(), "")?, it.stamp)))
        .collect();
    Footprint {
        awaits_a_kind: objects.len() < own.count(),
        objects,
    }
}
