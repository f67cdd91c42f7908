//! Which releases there are, which objects each has, and when each has to be checked next.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use crate::clients::cluster::Sighting;
use crate::config::Selector;
use crate::k8s::api::{Resource, Target};
use crate::release::{Entry, History, Status};

/// Writes that belong together get to finish, and a record's change to arrive before the check.
const SETTLE: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// No watch sees a kind come back.
const KIND_RETRY: Duration = Duration::from_secs(15);
/// For what no watch shows: an object without Helm's label, or a rule that has expired.
const RESYNC: Duration = Duration::from_secs(3600);

/// A release's namespace and name.
pub type Key = (String, String);
/// What one watcher follows: a kind, in one namespace or in all.
pub type Source = (Resource, Option<String>);
type Name = (Option<String>, String);
/// An object with its stamp.
pub type Object = (Name, u64);

/// The objects that a check looked at, each with its stamp if it was there.
pub struct Footprint {
    pub objects: Vec<(Target, Option<u64>)>,
    /// The cluster does not serve one of the release's kinds.
    pub awaits_a_kind: bool,
}

#[derive(Default)]
struct Release {
    objects: Vec<(Source, Name)>,
    failures: u32,
    /// Its kinds may be others than at its last check.
    needs_discovery: bool,
    /// An edit goes before the releases that are merely due.
    is_edited: bool,
}

type Users = HashMap<Name, Vec<(Key, Option<u64>)>>;

pub struct Tracker {
    selector: Selector,
    is_cluster_wide: bool,
    records: BTreeMap<Key, BTreeMap<u64, Entry>>,
    releases: HashMap<Key, Release>,
    due: HashMap<Key, Instant>,
    /// The releases that have each object, with the stamp that their last check saw.
    users: HashMap<Source, Users>,
    unseen_records: HashSet<Option<String>>,
    /// With the status code of the failure.
    unseen_sources: HashMap<Source, Option<u16>>,
}

impl Tracker {
    pub fn new(selector: Selector, namespaces: &[Option<String>]) -> Self {
        Self {
            selector,
            is_cluster_wide: namespaces.contains(&None),
            records: BTreeMap::new(),
            releases: HashMap::new(),
            due: HashMap::new(),
            users: HashMap::new(),
            unseen_records: namespaces.iter().cloned().collect(),
            unseen_sources: HashMap::new(),
        }
    }

    /// `None` for a release that is gone, uninstalled or not selected.
    pub fn history(&self, key: &Key) -> Option<History> {
        let history = History::group(self.records.get(key)?.values().cloned().collect()).pop()?;
        let last = history.last();
        let is_selected = self
            .selector
            .matches(|name| last.labels.get(name).map(String::as_str));
        (is_selected && last.status != Status::Uninstalled).then_some(history)
    }

    pub fn sees_all_records(&self) -> bool {
        self.unseen_records.is_empty()
    }

    pub fn sources(&self) -> HashSet<Source> {
        self.users.keys().cloned().collect()
    }

    /// Returns the releases whose records have changed.
    pub fn see_records(
        &mut self,
        namespace: Option<String>,
        sighting: Sighting<Entry>,
        now: Instant,
    ) -> Vec<Key> {
        let key_of = |entry: &Entry| (entry.namespace.clone(), entry.release.clone());
        let mut changed = Vec::new();
        match sighting {
            Sighting::Listed(entries) => {
                let old: BTreeMap<_, _> = self
                    .records
                    .extract_if(.., |key, _| is_in(key, &namespace))
                    .collect();
                for entry in entries {
                    self.records
                        .entry(key_of(&entry))
                        .or_default()
                        .insert(entry.revision, entry);
                }
                let was_lost = self.unseen_records.remove(&namespace);
                let keys: HashSet<_> = old
                    .keys()
                    .chain(self.records.keys().filter(|it| is_in(it, &namespace)))
                    .collect();
                changed.extend(
                    keys.into_iter()
                        .filter(|key| was_lost || old.get(key) != self.records.get(key))
                        .cloned(),
                );
            }
            Sighting::Changed(entry) => {
                changed.push(key_of(&entry));
                self.records
                    .entry(key_of(&entry))
                    .or_default()
                    .insert(entry.revision, entry);
            }
            Sighting::Gone(entry) => {
                changed.push(key_of(&entry));
                self.records
                    .entry(key_of(&entry))
                    .or_default()
                    .remove(&entry.revision);
                self.records.retain(|_, revisions| !revisions.is_empty());
            }
            Sighting::Lost(_) => {}
        }
        for key in &changed {
            if self.history(key).is_some() {
                self.releases
                    .entry(key.clone())
                    .or_default()
                    .needs_discovery = true;
                self.check_by(key, now + SETTLE);
            } else {
                self.set_objects(key, Vec::new());
                self.releases.remove(key);
                self.due.remove(key);
            }
        }
        changed
    }

    pub fn see_objects(&mut self, source: &Source, sighting: Sighting<Object>, now: Instant) {
        let Some(users) = self.users.get(source) else {
            return;
        };
        let outdated = |name: &Name, stamp: Option<u64>| {
            users
                .get(name)
                .into_iter()
                .flatten()
                .filter(move |it| it.1 != stamp)
                .map(|it| it.0.clone())
        };
        let edited: Vec<_> = match sighting {
            Sighting::Changed((name, stamp)) => outdated(&name, Some(stamp)).collect(),
            Sighting::Gone((name, _)) => outdated(&name, None).collect(),
            // A list can be allowed where a watch is not, and then proves nothing.
            Sighting::Listed(_)
                if self
                    .unseen_sources
                    .remove(source)
                    .is_some_and(|code| code != Some(403)) =>
            {
                self.users_of(source)
            }
            Sighting::Listed(objects) => {
                let stamps: HashMap<_, _> = objects.into_iter().collect();
                users
                    .keys()
                    .flat_map(|name| outdated(name, stamps.get(name).copied()))
                    .collect()
            }
            Sighting::Lost(_) => Vec::new(),
        };
        for key in edited {
            self.releases.entry(key.clone()).or_default().is_edited = true;
            self.check_by(&key, now + SETTLE);
        }
    }

    /// Returns the releases that are out of sight.
    pub fn lose_records(&mut self, namespace: Option<String>) -> Vec<Key> {
        let blind = self
            .releases
            .keys()
            .filter(|key| is_in(key, &namespace))
            .cloned()
            .collect();
        self.unseen_records.insert(namespace);
        blind
    }

    /// The same. A kind that is gone is no error, and a check finds its objects missing.
    pub fn lose_objects(&mut self, source: Source, code: Option<u16>, now: Instant) -> Vec<Key> {
        let blind = self.users_of(&source);
        for key in &blind {
            let release = self.releases.entry(key.clone()).or_default();
            release.needs_discovery = true;
            let wait = if code == Some(404) {
                SETTLE
            } else {
                retry_after(release.failures)
            };
            self.check_by(key, now + wait);
        }
        self.unseen_sources
            .extend((!blind.is_empty()).then_some((source, code)));
        if code == Some(404) { Vec::new() } else { blind }
    }

    pub fn next_due(&self) -> Instant {
        self.due
            .values()
            .min()
            .copied()
            .unwrap_or_else(|| Instant::now() + RESYNC)
    }

    /// At most `most` releases to check now, and whether their kinds have to be discovered again.
    /// While Helm is at work on one, it is passed over: its next record brings it back.
    pub fn take_due(&mut self, now: Instant, most: usize) -> (Vec<History>, bool) {
        let mut keys: Vec<_> = self
            .due
            .iter()
            .filter(|(_, due)| **due <= now)
            .map(|(key, _)| key.clone())
            .collect();
        keys.sort_by_cached_key(|key| {
            (
                !self.releases.get(key).is_some_and(|it| it.is_edited),
                key.clone(),
            )
        });
        let (mut histories, mut needs_discovery) = (Vec::new(), false);
        for key in keys.into_iter().take(most) {
            self.due.remove(&key);
            let history = self
                .history(&key)
                .filter(|it| !it.last().status.is_unfinished());
            if let Some((history, release)) = history.zip(self.releases.get_mut(&key)) {
                needs_discovery |= release.needs_discovery;
                histories.push(history);
            }
        }
        (histories, needs_discovery)
    }

    /// Notes a check, and plans the next. False if changes to the release cannot be seen now.
    pub fn settle(
        &mut self,
        key: &Key,
        footprint: Option<Footprint>,
        is_complete: bool,
        now: Instant,
    ) -> bool {
        let awaits_a_kind = footprint.as_ref().is_some_and(|it| it.awaits_a_kind);
        footprint
            .into_iter()
            .for_each(|it| self.set_objects(key, it.objects));
        let release = self.releases.entry(key.clone()).or_default();
        let is_followed = !self.unseen_records.iter().any(|it| is_in(key, it))
            && release
                .objects
                .iter()
                .all(|it| !self.unseen_sources.contains_key(&it.0));
        let is_well = is_complete && is_followed;
        let wait = match (is_well, awaits_a_kind) {
            (false, _) => retry_after(release.failures),
            (true, true) => KIND_RETRY,
            (true, false) => RESYNC,
        };
        release.failures = if is_well {
            0
        } else {
            release.failures.saturating_add(1)
        };
        (release.needs_discovery, release.is_edited) = (!is_well || awaits_a_kind, false);
        self.check_by(key, now + wait);
        is_followed
    }

    fn check_by(&mut self, key: &Key, time: Instant) {
        let due = self.due.entry(key.clone()).or_insert(time);
        *due = time.min(*due);
    }

    fn users_of(&self, source: &Source) -> Vec<Key> {
        let users = self
            .users
            .get(source)
            .into_iter()
            .flat_map(HashMap::values)
            .flatten();
        users
            .map(|(key, _)| key)
            .collect::<HashSet<_>>()
            .into_iter()
            .cloned()
            .collect()
    }

    fn set_objects(&mut self, key: &Key, objects: Vec<(Target, Option<u64>)>) {
        let release = self.releases.entry(key.clone()).or_default();
        for (source, name) in std::mem::take(&mut release.objects) {
            let users = self.users.entry(source).or_default();
            let own = users.entry(name.clone()).or_default();
            own.retain(|it| it.0 != *key);
            if own.is_empty() {
                users.remove(&name);
            }
        }
        for (
            Target {
                resource,
                namespace,
                name,
            },
            stamp,
        ) in objects
        {
            let (source, name) = (
                (
                    resource,
                    namespace.clone().filter(|_| !self.is_cluster_wide),
                ),
                (namespace, name),
            );
            self.users
                .entry(source.clone())
                .or_default()
                .entry(name.clone())
                .or_default()
                .push((key.clone(), stamp));
            release.objects.push((source, name));
        }
        self.users.retain(|_, users| !users.is_empty());
        self.unseen_sources
            .retain(|source, _| self.users.contains_key(source));
    }
}

fn is_in(key: &Key, namespace: &Option<String>) -> bool {
    namespace.as_ref().is_none_or(|it| *it == key.0)
}

fn retry_after(failures: u32) -> Duration {
    LONGEST_RETRY.min(FIRST_RETRY.saturating_mul(2u32.saturating_pow(failures)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn record(release: &str, status: &str) -> Entry {
        let labels = json!({"owner": "helm", "name": release, "version": "1", "status": status});
        Entry::from_metadata(
            &json!({"metadata": {"name": release, "namespace": "prod", "labels": labels}}),
        )
        .unwrap()
    }

    fn due(tracker: &mut Tracker, time: Instant) -> Vec<String> {
        tracker
            .take_due(time + SETTLE, 9)
            .0
            .into_iter()
            .map(|it| it.name)
            .collect()
    }

    /// Two checked releases, each with a ConfigMap of its name whose stamp is 1.
    fn settled(now: Instant) -> (Tracker, Source) {
        let mut tracker = Tracker::new(Selector::default(), &[None]);
        tracker.see_records(
            None,
            Sighting::Listed(vec![record("a", "deployed"), record("b", "deployed")]),
            now,
        );
        for name in due(&mut tracker, now) {
            let objects = vec![(Resource::config_maps().named("prod", &name), Some(1))];
            assert!(tracker.settle(
                &("prod".into(), name),
                Some(Footprint {
                    objects,
                    awaits_a_kind: false
                }),
                true,
                now
            ));
        }
        (tracker, (Resource::config_maps(), None))
    }

    fn object(name: &str, stamp: u64) -> Object {
        ((Some("prod".into()), name.into()), stamp)
    }

    #[test]
    fn only_the_release_whose_object_has_changed_is_checked_again() {
        let now = Instant::now();
        let (mut tracker, source) = settled(now);
        tracker.see_objects(&source, Sighting::Changed(object("a", 1)), now);
        assert_eq!(due(&mut tracker, now), [""; 0]);
        tracker.see_objects(&source, Sighting::Changed(object("a", 2)), now);
        assert_eq!(due(&mut tracker, now), ["a"]);
        // A watch that expired is followed by a list, from which the deleted object is absent.
        tracker.see_objects(&source, Sighting::Listed(vec![object("a", 1)]), now);
        assert_eq!(due(&mut tracker, now), ["b"]);
    }

    #[test]
    fn a_release_is_left_alone_while_helm_is_at_work() {
        let now = Instant::now();
        let (mut tracker, source) = settled(now);
        tracker.see_objects(&source, Sighting::Changed(object("a", 2)), now);
        tracker.see_records(None, Sighting::Changed(record("a", "pending-upgrade")), now);
        assert_eq!(due(&mut tracker, now), [""; 0]);
        tracker.see_records(None, Sighting::Changed(record("a", "deployed")), now);
        assert_eq!(due(&mut tracker, now), ["a"]);
    }

    #[test]
    fn a_check_is_not_enough_while_changes_cannot_be_seen() {
        let now = Instant::now();
        let ((mut tracker, source), key) = (settled(now), ("prod".into(), "a".into()));
        assert_eq!(tracker.lose_objects(source.clone(), None, now).len(), 2);
        assert!(!tracker.settle(&key, None, true, now));
        tracker.see_objects(
            &source,
            Sighting::Listed(vec![object("a", 1), object("b", 1)]),
            now,
        );
        assert_eq!(due(&mut tracker, now), ["a", "b"]);
        assert!(tracker.settle(&key, None, true, now));
    }
}
