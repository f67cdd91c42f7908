//! Gathers the parts of a release that may hold a secret and that a report may leave out.

use std::collections::BTreeSet;

use super::Session;
use crate::findings::Contents;
use crate::k8s::api::{Resource, Target};
use crate::k8s::object::{ObjectId, secret};
use crate::os::background::in_background;
use crate::redact::Secrets;
use crate::release::{Record, manifest};

impl Session {
    /// The secrets in these revisions, and in the live Secrets of their hooks.
    pub async fn contents(&self, records: &[&Record]) -> Contents {
        let Some(first) = records.first() else {
            return Contents::default();
        };
        let rules = self
            .config
            .settings(first.namespace(), first.name(), self.cluster.context())
            .mask;
        let mut owned: Vec<Record> = records.iter().copied().cloned().collect();
        owned.dedup_by(|one, other| {
            (one.namespace(), one.name(), one.revision())
                == (other.namespace(), other.name(), other.revision())
        });
        let learn = move || {
            let mut secrets = Secrets::default();
            owned
                .iter()
                .for_each(|record| secrets.learn_record(record, &rules));
            Ok(secrets)
        };
        let learning = in_background(learn.clone());
        let targets: BTreeSet<_> = records
            .iter()
            .flat_map(|record| hook_secrets(record))
            .collect();
        // One that cannot be read is no error: its stored version is known, and the plan does not
        // depend on it.
        let live = self
            .cluster
            .fetch_all(&Vec::from_iter(targets))
            .await
            .into_iter()
            .flatten()
            .flatten();
        // Going on without the secrets would print them.
        let mut secrets = learning.await.or_else(|_| learn()).unwrap_or_default();
        live.for_each(|object| secrets.learn_object(&object, first.namespace(), &[]));
        Contents {
            secrets,
            ..Contents::default()
        }
    }
}

fn hook_secrets(record: &Record) -> Vec<Target> {
    let hooks = record
        .hooks()
        .iter()
        .filter(|hook| hook.kind == "Secret" || hook.kind.ends_with("List"));
    let objects =
        manifest::readable_objects(hooks.flat_map(|hook| manifest::documents(&hook.manifest)));
    let ids = objects
        .filter(secret::is_secret)
        .map(|object| ObjectId::of(&object))
        .filter(|id| !id.name.is_empty());
    ids.map(|id| {
        Resource::secrets().named(
            id.namespace.as_deref().unwrap_or(record.namespace()),
            &id.name,
        )
    })
    .collect()
}
