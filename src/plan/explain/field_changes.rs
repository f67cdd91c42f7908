//! Explains each field of a predicted object: changed by the chart, reverted, kept, or left
//! different from the chart.

use std::borrow::Cow;

use serde_json::Value;

use super::not_taken;
use crate::drift::live_edits::{self, Edit};
use crate::drift::{self};
use crate::findings::{Cause, Change, Source};
use crate::k8s::object::Overlaps;
use crate::k8s::object::compare::{self, Difference};
use crate::k8s::object::{Path, Shape, bookkeeping, normalize};
use crate::plan::helm::request;
use crate::plan::server::local;
use crate::plan::{Intent, PredictedStep, Strategy};

pub fn of(step: &PredictedStep, strategy: &Strategy) -> Vec<Change> {
    match (&step.new, &step.live, &step.after) {
        (Some(new), live, _) if step.source == Source::Crds && step.intent == Intent::Leave => {
            skipped_crd(step, new, live.as_deref())
        }
        (Some(new), Some(live), Some(after)) if step.source != Source::Hook => {
            let explainer = Explainer::new(step, strategy, new, live);
            let mut changes = explainer.written(after);
            if step.source == Source::Manifest {
                let unwritten = explainer.unwritten(after, &mut changes);
                changes.extend(unwritten);
                explainer.add_not_taken(after, &mut changes);
            }
            changes
        }
        (Some(new), ..) => {
            let new = normalize(new);
            let volatile = |path: &Path| Change {
                after: path.find(&new).cloned(),
                volatile: true,
                ..Change::new(path.clone(), Cause::Chart)
            };
            let is_listed =
                |path: &&Path| step.hook.changes.iter().any(|change| change.path == **path);
            step.volatile
                .iter()
                .filter(|path| !is_listed(path))
                .map(volatile)
                .chain(step.hook.changes.iter().cloned())
                .collect()
        }
        (None, ..) => Vec::new(),
    }
}

/// The fields that would stay different from the chart, were the object to become `after`.
pub fn ignored(step: &PredictedStep, strategy: &Strategy, after: &Value) -> Vec<Change> {
    let (Some(new), Some(live)) = (&step.new, &step.live) else {
        return Vec::new();
    };
    let mut changes = Explainer::new(step, strategy, new, live).unwritten(after, &mut []);
    changes.retain(|change| change.cause == Cause::Ignored && !change.is_not_taken);
    changes
}

/// Where a file under `crds/` differs from the cluster, which Helm leaves as it is.
fn skipped_crd(step: &PredictedStep, new: &Value, live: Option<&Value>) -> Vec<Change> {
    let Some(live) = live else {
        return vec![Change::new(Path::default(), Cause::Ignored)];
    };
    // A CRD is too large to copy, and nothing but its bookkeeping sets it apart from its normalized
    // form.
    let [new, live] = [new, live].map(|it| {
        if step.id.is_crd() {
            Cow::Borrowed(it)
        } else {
            Cow::Owned(normalize(it))
        }
    });
    let differences = compare::by_meaning(Shape::of(&step.id), &new, &live).into_iter();
    let differences = differences.filter(|it| !bookkeeping::is_bookkeeping(&it.path));
    let stale =
        differences.filter(|it| !it.is_unstated() || it.path.is_under(&["spec", "versions"]));
    let change = |it: Difference<'_>| Change {
        live: it.right.cloned(),
        after: it.right.cloned(),
        chart: it.left.cloned(),
        ..Change::new(it.path, Cause::Ignored)
    };
    stale.map(change).collect()
}

struct Explainer<'a> {
    step: &'a PredictedStep,
    strategy: &'a Strategy,
    shape: Shape<'a>,
    new: &'a Value,
    /// These two are normalized.
    stored: Value,
    before: Value,
    /// How the live object departs from the stored manifest.
    edits: Vec<Edit>,
    helm_is_trusted: bool,
}

impl<'a> Explainer<'a> {
    fn new(
        step: &'a PredictedStep,
        strategy: &'a Strategy,
        new: &'a Value,
        live: &'a Value,
    ) -> Self {
        let (state, people) = (&strategy.state, &strategy.settings.human_managers);
        let owner = strategy.owner();
        let shape = step.shape(state.server_minor);
        let sent = step
            .stored
            .as_deref()
            .map(|stored| drift::as_sent(stored, &step.id, owner, Some(live)));
        let edits = sent
            .as_ref()
            .map(|sent| live_edits::between(shape, sent, live, people))
            .unwrap_or_default();
        let helm_is_trusted = state.history_is_clean && owner.rival(live).is_none();
        let stored = sent.as_ref().map(normalize).unwrap_or_default();
        Self {
            step,
            strategy,
            shape,
            new,
            stored,
            before: normalize(live),
            edits,
            helm_is_trusted,
        }
    }

    fn change(&self, path: &Path, cause: Cause, after: &Value) -> Change {
        Change {
            stored: path
                .find(&self.stored)
                .filter(|value| !value.is_null())
                .cloned(),
            live: path.find(&self.before).cloned(),
            after: path.find(after).cloned(),
            ..Change::new(path.clone(), cause)
        }
    }

    /// The fields whose live value changes.
    fn written(&self, after: &Value) -> Vec<Change> {
        let after = normalize(after);
        let differences = compare::exactly(self.shape, &self.before, &after);
        let known = differences
            .iter()
            .filter(|difference| !self.is_placeholder(&difference.path));
        let edited = Overlaps::among(self.edits.iter().map(|it| &it.change.path));
        let explained = known.map(|difference| {
            let undone = edited
                .candidates(&difference.path)
                .into_iter()
                .map(|it| &self.edits[it])
                .filter(|edit| self.undoes(difference, edit, &after))
                .min_by_key(|edit| edit.is_routine);
            let cause = if undone.is_some() {
                Cause::Reverted
            } else {
                Cause::Chart
            };
            Change {
                manager: undone.and_then(|edit| edit.change.manager.clone()),
                time: undone.and_then(|edit| edit.change.time.clone()),
                volatile: self.step.is_volatile(&difference.path) && !difference.is_reorder,
                ..self.change(&difference.path, cause, &after)
            }
        });
        explained.collect()
    }

    /// A recreated object gets its own uid and addresses, and those of the dry run are made up.
    fn is_placeholder(&self, path: &Path) -> bool {
        let is_allocated = [
            "controller-uid",
            "/clusterIP",
            "/clusterIPs/0",
            "/nodePort",
            "/healthCheckNodePort",
        ]
        .iter()
        .any(|end| path.pointer().ends_with(end));
        self.step.intent == Intent::Recreate
            && is_allocated
            && path.find(self.new).is_none_or(|stated| stated == "")
    }

    fn undoes(&self, difference: &Difference<'_>, edit: &Edit, after: &Value) -> bool {
        let (changed, edited) = (&difference.path, &edit.change.path);
        if !changed.overlaps(edited)
            || difference.is_reorder != edit.is_reorder
            || edit.is_admission(self.helm_is_trusted)
        {
            return false;
        }
        let deeper = if changed.is_within(edited) {
            changed
        } else {
            edited
        };
        let old = deeper.find(&self.before);
        old != deeper.find(after) && (old.is_some() || !edit.is_addition)
    }

    /// Where `after` departs from the chart. A field that is also in `written` gets its chart value
    /// there instead.
    fn unwritten(&self, after: &Value, written: &mut [Change]) -> Vec<Change> {
        let held = normalize(after);
        let mut departures = live_edits::between(
            self.shape,
            self.new,
            after,
            &self.strategy.settings.human_managers,
        );
        // An addition without an author may be an autoscaler's.
        departures.retain(|edit| {
            !edit.is_routine
                && (!edit.is_addition || edit.change.manager.is_some())
                && !self.step.is_volatile(&edit.change.path)
        });
        let sent = departures
            .iter()
            .any(|edit| !edit.is_addition)
            .then(|| self.before_admission())
            .flatten();

        let mut changes = self.leftovers(&held);
        for edit in departures {
            let path = &edit.change.path;
            let is_not_taken = !edit.is_addition && self.is_servers_doing(&edit, sent.as_ref());
            let cause = match edit.is_addition {
                true if path.find(&self.before) != path.find(&held) => {
                    changes.extend(self.surviving_parts(&edit.change, &held));
                    continue;
                }
                true if edit.change.cause == Cause::Added => Cause::Kept,
                // What the server has always made of this value is no news.
                false
                    if is_not_taken
                        && (self.step.stored.is_none()
                            || path.find(&self.stored) == edit.change.stored.as_ref()) =>
                {
                    continue;
                }
                _ => Cause::Ignored,
            };
            let (chart, manager, time) =
                (edit.change.stored, edit.change.manager, edit.change.time);
            match written.iter_mut().find(|change| change.path == *path) {
                Some(change) => (change.chart, change.is_not_taken) = (chart, is_not_taken),
                None => changes.push(Change {
                    chart,
                    manager: manager.filter(|_| !is_not_taken),
                    time: time.filter(|_| !is_not_taken),
                    is_not_taken,
                    ..self.change(&path.located_in(&self.before), cause, &held)
                }),
            }
        }
        changes
    }

    /// Adds what the chart changes and the server drops or puts back, where `changes` do not speak
    /// of it yet.
    fn add_not_taken(&self, after: &Value, changes: &mut Vec<Change>) {
        if self.step.stored.is_none() || !self.step.problems.is_empty() {
            return;
        }
        let (new, held) = (normalize(self.new), normalize(after));
        let dropped = not_taken::dropped(self.shape, &self.stored, &new, &held);
        for path in dropped
            .into_iter()
            .chain(not_taken::lingering(self.step, self.shape))
        {
            if !self.step.is_volatile(&path)
                && !changes
                    .iter()
                    .any(|it| it.path == path || !it.is_write() && it.path.overlaps(&path))
            {
                let chart = path.find(&new).filter(|value| !value.is_null()).cloned();
                changes.push(Change {
                    chart,
                    is_not_taken: true,
                    ..self.change(&path, Cause::Ignored, &held)
                });
            }
        }
    }

    /// What is kept of a map or a list from which the chart's own entries go.
    fn surviving_parts(&self, addition: &Change, after: &Value) -> Vec<Change> {
        let Some(value) = addition.path.find(after) else {
            return Vec::new();
        };
        let parts = compare::children(self.shape.at(&addition.path), value)
            .into_iter()
            .map(|(step, ..)| addition.path.child(step));
        let kept = parts
            .filter(|path| path.find(&self.before) == path.find(after))
            .map(|path| Change {
                manager: addition.manager.clone(),
                time: addition.time.clone(),
                ..self.change(&path.located_in(&self.before), Cause::Kept, after)
            });
        kept.collect()
    }

    /// The object as Helm's request leaves it, before the server has its say.
    fn before_admission(&self) -> Option<Value> {
        let sent = request::for_step(self.step, self.strategy).ok()?;
        local::after(self.step, &sent, self.strategy.state.server_minor)
            .as_deref()
            .map(normalize)
    }

    /// Whether the server, not Helm, keeps the field from the chart's value.
    fn is_servers_doing(&self, departure: &Edit, sent: Option<&Value>) -> bool {
        let (path, stated) = (&departure.change.path, departure.change.stored.as_ref());
        let is_sent = sent
            .and_then(|sent| path.find(sent))
            .zip(stated)
            .is_some_and(|(sent, stated)| {
                compare::by_meaning(self.shape.at(path), stated, sent)
                    .iter()
                    .all(Difference::is_unstated)
            });
        let was_admitted_so =
            |edit: &Edit| edit.change.path == *path && edit.is_admission(self.helm_is_trusted);
        is_sent || path.find(&self.stored) == stated && self.edits.iter().any(was_admitted_so)
    }

    /// Keys that the chart has dropped and that stay all the same, as those under a Secret's
    /// `stringData` do.
    fn leftovers(&self, after: &Value) -> Vec<Change> {
        let (new, mut leftovers) = (normalize(self.new), Vec::new());
        for name in self.stored["data"]
            .as_object()
            .filter(|_| self.step.id.is("", "Secret"))
            .into_iter()
            .flat_map(|it| it.keys())
        {
            let path = Path::of_fields(&["data", name]);
            if path.find(&new).is_none()
                && path.find(after).is_some()
                && path.find(after) == path.find(&self.before)
            {
                leftovers.push(self.change(&path, Cause::Ignored, after));
            }
        }
        leftovers
    }
}
