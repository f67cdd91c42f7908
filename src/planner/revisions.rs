//! Compares two stored revisions, without a look at the live objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::Session;
use crate::drift::ignore::Ignoring;
use crate::findings::{Action, Findings, ObjectReport, Operation, Source};
use crate::k8s::object::{ObjectId, normalize};
use crate::plan::explain::hook_changes::{self, ChangedHook, Evidence};
use crate::plan::values;
use crate::release::{Hook, Record, manifest};
use crate::util::error::{Error, Result};
use crate::util::text::shell_word;

pub async fn compare(
    session: &Session,
    release: &str,
    from: &str,
    to: Option<&str>,
) -> Result<Findings> {
    let (old, new) = load(session, release, Some(from), to).await?;
    // A value may have moved into a Secret since.
    let last = load(session, release, None, None)
        .await
        .ok()
        .map(|(last, _)| last);
    let mut objects = differences(objects(&old)?, objects(&new)?);
    let is_run = |hook: &Hook| hook.events.iter().any(|event| event != "test");
    objects.extend(
        hook_changes::between(&old, &new, Evidence::Templates, is_run)?
            .into_iter()
            .map(|hook| describe_hook(hook, &new)),
    );
    // `--only` and `--skip` take the names by which the cluster knows these kinds.
    session
        .cluster
        .discover(objects.iter().map(|it| it.api_version.as_str()))
        .await;
    let rules = session.settings(release).ignore;
    for object in &mut objects {
        let stated = object.stated.clone().unwrap_or_default();
        Ignoring::new(&rules, &object.id(), &stated).apply(object);
    }
    Ok(Findings {
        revision: old.revision(),
        next_revision: Some(new.revision()),
        chart_version: Some(old.chart_version().to_owned()),
        next_chart_version: Some(new.chart_version().to_owned()),
        objects,
        values: values::changes(&old.values(), &new.values()),
        contents: session
            .contents(&[&old, &new].into_iter().chain(&last).collect::<Vec<_>>())
            .await,
        ..session.findings(release, Operation::Compare)
    })
}

/// Two revisions of a release, by their numbers as typed. `None` stands for the last one.
pub async fn load(
    session: &Session,
    release: &str,
    old: Option<&str>,
    new: Option<&str>,
) -> Result<(Record, Record)> {
    let history = session
        .history(release)
        .await?
        .ok_or_else(|| session.no_such_release(release))?;
    let entry = |number: Option<&str>| {
        let Some(number) = number else {
            return Ok(history.last());
        };
        number
            .parse()
            .ok()
            .and_then(|number| history.revision(number))
            .ok_or_else(|| {
                Error::cluster(format!("release {release} has no revision {number}")).hint(format!(
                    "`helm history {}` shows its revisions",
                    shell_word(release)
                ))
            })
    };
    let (old, new) = (entry(old)?, entry(new)?);
    futures::try_join!(session.store.load(old), session.store.load(new))
}

/// An object stays the same one when its API version changes, or when it starts to name the
/// release's namespace.
type Objects = BTreeMap<ObjectId, Value>;

fn objects(record: &Record) -> Result<Objects> {
    let keyed = manifest::objects(record.manifest())?
        .into_iter()
        .map(|object| {
            let id = ObjectId::of(&object);
            let namespace = id
                .namespace
                .clone()
                .filter(|namespace| namespace != record.namespace());
            (
                ObjectId {
                    api_version: id.group().to_owned(),
                    namespace,
                    ..id
                },
                normalize(&object),
            )
        });
    Ok(keyed.collect())
}

fn differences(mut old: Objects, new: Objects) -> Vec<ObjectReport> {
    let mut reports: Vec<_> = new
        .into_iter()
        .map(|(key, new)| describe(old.remove(&key), new))
        .collect();
    reports.extend(old.into_values().map(|gone| {
        let report = ObjectReport::new(&ObjectId::of(&gone), Source::Manifest, Action::Delete);
        let gone = Arc::new(gone);
        ObjectReport {
            before: Some(gone.clone()),
            stated: Some(gone),
            ..report
        }
    }));
    reports
}

fn describe(old: Option<Value>, new: Value) -> ObjectReport {
    let (id, new) = (ObjectId::of(&new), Arc::new(new));
    let changes = old
        .as_ref()
        .map(|old| hook_changes::differences(old, &new))
        .unwrap_or_default();

    let action = match old {
        None => Action::Create,
        Some(_) if changes.is_empty() => Action::None,
        Some(_) => Action::Update,
    };
    ObjectReport {
        changes,
        before: old.map(Arc::new),
        after: Some(new.clone()),
        stated: Some(new),
        ..ObjectReport::new(&id, Source::Manifest, action)
    }
}

fn describe_hook(hook: ChangedHook, record: &Record) -> ObjectReport {
    let (old, new) = (hook.old.map(Arc::new), hook.new.map(Arc::new));
    let action = match (&old, &new) {
        (None, _) => Action::Create,
        (_, None) => Action::Delete,
        _ => Action::Update,
    };
    let stated = new.clone().or(old.clone()).unwrap_or_default();
    let events = hook
        .index
        .map(|index| record.hooks()[index].events.clone())
        .unwrap_or_default();
    let report = ObjectReport::new(&ObjectId::of(&stated), Source::Hook, action);
    ObjectReport {
        changes: hook.changes,
        events,
        before: old,
        after: new,
        stated: Some(stated),
        ..report
    }
}
