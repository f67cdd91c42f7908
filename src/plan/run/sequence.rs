//! The order of a run's writes and deletions, and what each step meets because of the earlier ones.
//!
//! It follows `execHook` in Helm's `pkg/action/hooks.go`, and `update` in `pkg/kube/client.go`.

use std::borrow::Borrow;
use std::collections::HashMap;

use crate::findings::{BlockerReason, Operation, Source};
use crate::k8s::object::{ObjectId, Shape, compare, normalize, text_at};
use crate::plan::server::immutable;
use crate::plan::{Intent, PredictedStep, Problem, Step, Strategy, remedy};

/// A request of the run, by the place of its step. A hook can have several.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event {
    Write(usize),
    Delete(usize),
}

pub fn timeline(steps: &[impl Borrow<Step>], strategy: &Strategy) -> Vec<Event> {
    let steps: Vec<&Step> = steps.iter().map(Borrow::borrow).collect();
    let places = |wanted: &dyn Fn(&Step) -> bool| {
        (0..steps.len())
            .filter(|at| wanted(steps[*at]))
            .collect::<Vec<_>>()
    };
    let hooks = |event: &str| {
        let mut hooks = places(&|step| step.hook.events.iter().any(|it| it == event));
        hooks.sort_by_key(|at| (steps[*at].hook.weight, &steps[*at].id.name));
        let runs = hooks.iter().flat_map(|&at| {
            steps[at]
                .hook
                .delete_policy
                .before_creation
                .then_some(Event::Delete(at))
                .into_iter()
                .chain([Event::Write(at)])
        });
        // Those that have succeeded go only once the last hook of the event has.
        let spent = hooks
            .iter()
            .filter(|at| steps[**at].hook.delete_policy.on_success)
            .map(|at| Event::Delete(*at));
        runs.chain(spent).collect::<Vec<_>>()
    };
    let writes = |sources: &[Source]| {
        places(&|step| sources.contains(&step.source) && step.writes())
            .into_iter()
            .map(Event::Write)
            .collect()
    };
    let deletions =
        |wanted: &dyn Fn(&Step) -> bool| places(wanted).into_iter().map(Event::Delete).collect();
    let [first, last] = strategy.events();
    [
        deletions(&Step::is_recreated_by_us),
        writes(&[Source::Crds, Source::Flag]),
        hooks(first),
        writes(&[Source::Manifest]),
        deletions(&|step| step.intent == Intent::Delete),
        hooks(last),
    ]
    .concat()
}

/// Whether Helm sends these two writes at once, as an install does with the objects of one kind.
pub fn are_concurrent(
    steps: &[PredictedStep],
    one: usize,
    other: usize,
    strategy: &Strategy,
) -> bool {
    let (one, other) = (&steps[one], &steps[other]);
    one.id.kind == other.id.kind
        && [one, other].iter().all(|it| it.source == Source::Manifest)
        && only_creates(steps, strategy)
}

/// An install that adopts nothing creates its objects without looking for them first.
pub fn only_creates(steps: &[impl Borrow<Step>], strategy: &Strategy) -> bool {
    strategy.operation() == Operation::Install
        && !steps
            .iter()
            .map(Borrow::borrow)
            .any(|it: &Step| it.source == Source::Manifest && it.live.is_some())
}

/// What the run has done to an object so far.
#[derive(Clone, Copy)]
enum Trace {
    WrittenBy(usize),
    DeletedBy(usize),
}

/// Gives each step its turn, and holds it against the objects that the run has made or deleted by
/// then.
pub fn follow(steps: &mut [Step], strategy: &Strategy) {
    let events = timeline(steps, strategy);
    for (turn, Event::Write(at) | Event::Delete(at)) in events.iter().enumerate().rev() {
        steps[*at].turn = turn;
    }
    let (mut traces, only_creates) = (HashMap::new(), only_creates(steps, strategy));
    for event in events {
        let (Event::Write(at) | Event::Delete(at)) = event;
        let trace = if event == Event::Write(at) {
            Trace::WrittenBy(at)
        } else {
            Trace::DeletedBy(at)
        };
        if steps[at].id.name.is_empty() {
            continue;
        }
        let earlier = traces.insert(steps[at].id.without_version(), trace);
        if let Some(Trace::WrittenBy(other)) = earlier
            && steps[other].source == Source::Manifest
            && steps[at].source == Source::Hook
        {
            steps[other].foreseen.unverified_reason =
                Some("a hook of the same name has the last word".into());
        }
        if event == Event::Delete(at) {
            continue;
        }
        let problem = match steps[at].source {
            Source::Hook => meet_as_hook(steps, at, earlier, strategy),
            Source::Manifest => meet_in_manifest(steps, at, earlier, only_creates, strategy),
            Source::Crds | Source::Flag => None,
        };
        let is_gone =
            |id: &ObjectId| matches!(traces.get(&id.without_version()), Some(Trace::DeletedBy(_)));
        let step = &mut steps[at];
        for problem in problem.into_iter().chain(lost_prerequisite(step, is_gone)) {
            if !step.foreseen.problems.contains(&problem) {
                step.foreseen.problems.push(problem);
            }
        }
    }
}

fn meet_as_hook(
    steps: &mut [Step],
    at: usize,
    earlier: Option<Trace>,
    strategy: &Strategy,
) -> Option<Problem> {
    let hook = &steps[at];
    match earlier {
        None if hook.live.is_some() && !strategy.is_server_side() => {
            Some(remedy::hook_exists(hook, strategy))
        }
        None => None,
        Some(Trace::WrittenBy(_)) if !strategy.is_server_side() => {
            Some(remedy::hook_made_earlier())
        }
        // It is applied over what the run has written, which is not the object that a dry run
        // meets.
        Some(Trace::WrittenBy(other)) => {
            let (old, new) = (
                normalize(steps[other].new.as_ref()?),
                normalize(hook.new.as_ref()?),
            );
            let changed = compare::exactly(Shape::of(&hook.id), &old, &new);
            immutable::problems(&hook.id, &old, &new, changed.iter().map(|it| &it.path))
                .pop()
                .map(|problem| problem.remedy(remedy::CLEAR_HOOK_FIRST))
        }
        Some(Trace::DeletedBy(other)) => {
            if other != at && hook.live.is_some() && hook.intent == Intent::Write {
                if steps[other].turn < hook.turn {
                    (steps[at].intent, steps[at].is_cleared_by_hook) = (Intent::Recreate, true);
                } else {
                    // Its first run has met the live object, and may have failed on it.
                    steps[at].is_deleted_between_events = true;
                }
            }
            None
        }
    }
}

fn meet_in_manifest(
    steps: &mut [Step],
    at: usize,
    earlier: Option<Trace>,
    only_creates: bool,
    strategy: &Strategy,
) -> Option<Problem> {
    let source = match earlier? {
        Trace::WrittenBy(other) => steps[other].source,
        Trace::DeletedBy(other) => {
            if steps[other].source == Source::Hook && steps[at].live.is_some() {
                (steps[at].intent, steps[at].is_cleared_by_hook) = (Intent::Recreate, true);
            }
            return None;
        }
    };
    let step = &mut steps[at];
    let is_refused = match source {
        _ if step.live.is_some() => false,
        // These alone are there before Helm checks who owns what.
        Source::Crds => !strategy.flags.take_ownership,
        _ if only_creates => !strategy.is_server_side(),
        _ => step.stored.is_none() && !strategy.helm.patches_from_live,
    };
    if source == Source::Hook {
        step.foreseen.unverified_reason = Some("a hook of the same name writes it first".into());
    }
    is_refused.then(|| remedy::made_earlier(source))
}

/// What the object cannot be created without, and the run has deleted by then.
fn lost_prerequisite(step: &Step, is_gone: impl Fn(&ObjectId) -> bool) -> Option<Problem> {
    let core = |kind: &str, namespace: Option<&str>, name: &str| ObjectId {
        api_version: "v1".into(),
        kind: kind.into(),
        namespace: namespace.map(String::from),
        name: name.into(),
    };
    let namespace = step.id.namespace.as_deref()?;
    let account = text_at(step.new.as_ref()?, "/spec/serviceAccountName")
        .filter(|_| step.id.is("", "Pod") && step.creates());
    let needed = [
        Some(core("Namespace", None, namespace)),
        account.map(|name| core("ServiceAccount", Some(namespace), name)),
    ];
    let lost = needed.into_iter().flatten().find(|id| is_gone(id))?;
    let problem = Problem::new(
        BlockerReason::Denied,
        format!("it needs {lost}, which this run has deleted by then"),
    );
    Some(problem.remedy("Change the chart so that it stays until then."))
}
