//! Drift: what people, and programs other than Helm, have changed in a release's objects.

pub mod choice;
pub mod ignore;
pub mod leftover;
pub mod live_edits;
pub mod server_side;
pub mod undo;

use serde_json::Value;

use self::ignore::Ignoring;
use self::live_edits::Author;
use crate::config::Settings;
use crate::findings::{Action, Cause, ObjectReport, Source};
use crate::k8s::object::{ObjectId, Shape, bookkeeping, is_being_deleted};
use crate::release::ownership::{self, Owner};

/// What bears on every object of a release.
#[derive(Debug, Clone, Copy)]
pub struct Scope<'a> {
    pub owner: Owner<'a>,
    pub settings: &'a Settings,
    pub server_minor: u32,
    /// No failed or unfinished revision can have written to the objects.
    pub history_is_clean: bool,
}

/// What is fetched only for an object that seems to have drifted.
#[derive(Debug, Clone, Copy, Default)]
pub struct Detail<'a> {
    pub crd: Option<&'a Value>,
    pub is_autoscaled: bool,
}

/// The stored object as Helm sent it.
pub fn as_sent(stored: &Value, id: &ObjectId, owner: Owner<'_>, live: Option<&Value>) -> Value {
    let mut sent = stored.clone();
    ownership::place(&mut sent, id);
    // The record does not say which Helm wrote it, but the live object shows what became of a map
    // with a null.
    owner.mark(&mut sent, |name, entries| {
        live.is_some_and(|live| {
            entries
                .iter()
                .any(|(key, value)| value.is_null() && live["metadata"][name].get(key).is_none())
        })
    });
    sent
}

/// The drift of one object. `sent` comes from [`as_sent`].
pub fn of_object(
    id: &ObjectId,
    sent: &Value,
    live: Option<&Value>,
    scope: Scope<'_>,
    detail: Detail<'_>,
) -> ObjectReport {
    let mut report = ObjectReport::new(id, Source::Manifest, Action::None);
    let rules = Ignoring::new(&scope.settings.ignore, id, live.unwrap_or(sent));
    let Some(live) = live else {
        // A finished Job that asked to be cleaned up is gone by design.
        let has_expired =
            id.is("batch", "Job") && sent["spec"]["ttlSecondsAfterFinished"].is_number();
        match (rules.hides_object(), has_expired) {
            (true, _) => report.hidden = 1,
            (false, true) => report
                .notes
                .push("gone, as its ttlSecondsAfterFinished asks".into()),
            (false, false) => report.action = Action::Missing,
        }
        return report;
    };

    report.stamp = Some(bookkeeping::stamp(live));
    let shape = Shape::served(id, scope.server_minor, detail.crd);
    let helm_is_trusted = scope.history_is_clean && scope.owner.rival(live).is_none();
    // Without its schema, a pruned field looks like a removed one, unless the object was never
    // changed at all.
    let may_be_pruned =
        !shape.is_builtin() && detail.crd.is_none() && live["metadata"]["generation"] == 1;
    let drift = live_edits::between(shape, sent, live, &scope.settings.human_managers)
        .into_iter()
        .filter(|edit| {
            let path = &edit.change.path;
            let is_autoscaling = detail.is_autoscaled
                && edit.author != Author::Person
                && path.pointer() == "/spec/replicas";
            let is_pruned = may_be_pruned
                && edit.change.cause == Cause::Removed
                && !path.is_under(&["metadata"]);
            !(edit.is_routine || edit.is_admission(helm_is_trusted) || is_autoscaling || is_pruned)
        });
    report.changes = drift.map(|edit| edit.change).collect();
    rules.apply(&mut report);
    if !report.changes.is_empty() {
        report.action = Action::Drifted;
    }
    if is_being_deleted(live) {
        report.action = Action::Drifted;
        report
            .notes
            .push("is being deleted, and waits for its finalizers".into());
    }
    report
}
