//! `helm drift revision`: what differs between two stored revisions.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::options::{self, SHARED, SHARED_HELP};
use super::output;
use crate::error::{Error, Exit, Result};
use crate::helm::{Args, Verb};
use crate::object::{ObjectId, Shape, compare};
use crate::plan::drift::Ignoring;
use crate::plan::{Action, Cause, Change, Findings, ObjectReport, Operation, Source, essence};
use crate::preview::Session;
use crate::release::{Record, manifest};
use crate::text::shell_word;

const USAGE: &str = "helm drift revision RELEASE FROM [TO]";

pub async fn run(words: Vec<String>) -> Result<Exit> {
    let args = Args::parse(Verb::Upgrade, words, &SHARED)?;
    if args.is_set("help") {
        return super::print(&format!(
            "Compare the manifests of two revisions. Without TO, the second is the last one.\n\n\
             Usage:\n  {USAGE}\n\nFlags:\n{SHARED_HELP}\n\
             Examples:\n  helm drift revision shop 6\n  helm drift revision shop 3 5 -o markdown\n"
        ));
    }
    args.refuse_unknown_flags("helm drift revision")?;
    let (release, from, to) = match args.positionals() {
        [release, from] => (release, from, None),
        [release, from, to] => (release, from, Some(to.as_str())),
        _ => return Err(Error::new("revision takes a release and one or two revisions").hint(USAGE)),
    };
    output::format(&args)?;
    let session = options::open(&args).await?;
    let (old, new) = load(&session, release, Some(from), to).await?;
    let mut objects = differences(objects(&old)?, objects(&new)?);
    let rules = session.settings(release).ignore;
    for object in &mut objects {
        let stated = object.stated.clone().unwrap_or_default();
        Ignoring::new(&rules, &object.id(), &stated).apply(object);
    }
    let findings = Findings {
        revision: old.revision(),
        next_revision: Some(new.revision()),
        chart_version: Some(old.chart_version().to_owned()),
        next_chart_version: Some(new.chart_version().to_owned()),
        objects,
        contents: session.contents(&[&old, &new]).await,
        ..session.findings(release, Operation::Compare)
    };
    output::finish(&output::report(&session, &args, vec![findings], Vec::new()), &args)
}

/// Two revisions of a release, by their numbers as typed. `None` stands for the last one.
pub async fn load(session: &Session, release: &str, old: Option<&str>, new: Option<&str>) -> Result<(Record, Record)> {
    let history = session.history(release).await?.ok_or_else(|| session.no_such_release(release))?;
    let entry = |number: Option<&str>| {
        let Some(number) = number else { return Ok(history.last()) };
        number.parse().ok().and_then(|number| history.revision(number)).ok_or_else(|| {
            Error::new(format!("release {release} has no revision {number}"))
                .hint(format!("`helm history {}` shows its revisions", shell_word(release)))
        })
    };
    let (old, new) = (entry(old)?, entry(new)?);
    futures::try_join!(session.store.load(old), session.store.load(new))
}

/// An object stays the same one when its API version changes, or when it starts to name the release's namespace.
type Objects = BTreeMap<ObjectId, Value>;

fn objects(record: &Record) -> Result<Objects> {
    let keyed = manifest::objects(record.manifest())?.into_iter().map(|object| {
        let id = ObjectId::of(&object);
        let namespace = id.namespace.clone().filter(|namespace| namespace != record.namespace());
        (ObjectId { api_version: id.group().to_owned(), namespace, ..id }, essence::of(&object))
    });
    Ok(keyed.collect())
}

fn differences(mut old: Objects, new: Objects) -> Vec<ObjectReport> {
    let mut reports: Vec<_> = new.into_iter().map(|(key, new)| describe(old.remove(&key), new)).collect();
    reports.extend(old.into_values().map(|gone| {
        let report = ObjectReport::new(&ObjectId::of(&gone), Source::Manifest, Action::Delete);
        let gone = Arc::new(gone);
        ObjectReport { before: Some(gone.clone()), stated: Some(gone), ..report }
    }));
    reports
}

fn describe(old: Option<Value>, new: Value) -> ObjectReport {
    let (id, new) = (ObjectId::of(&new), Arc::new(new));
    let differences = old.iter().flat_map(|old| compare::exactly(Shape::of(&id), old, &new));
    let changes: Vec<Change> = differences
        .map(|it| Change {
            stored: it.left.cloned(),
            live: it.left.cloned(),
            after: it.right.cloned(),
            ..Change::new(it.path, Cause::Chart)
        })
        .collect();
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
