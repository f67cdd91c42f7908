//! `--skip-unchanged`: whether an upgrade would do nothing but count up the revision and run its
//! hooks. No ignore rule has a say in that.

use super::explain::hook_changes::ChangedHook;
use super::{Intent, PredictedStep, Strategy};
use crate::findings::Source;

use crate::release::{Entry, Hook, Record};

/// Whether the new record would say what `last` says. `changed` are those of the hooks that run.
pub fn repeats(entry: &Entry, last: &Record, changed: &[ChangedHook], strategy: &Strategy) -> bool {
    let [next, second] = &strategy.state.renders[..] else {
        return false;
    };
    let is_compared = |hook: &Hook| {
        !strategy.flags.no_hooks
            && hook
                .events
                .iter()
                .any(|it| strategy.events().contains(&it.as_str()))
    };
    // A hook that differs from one render to the next can never be the same as last time.
    let stays = |(hook, twin): (&Hook, &Hook)| {
        last.hooks().contains(hook) || is_compared(hook) || hook != twin
    };
    let hooks_stay = last.hooks().len() == next.hooks().len()
        && next.hooks().iter().zip(second.hooks()).all(stays)
        && changed
            .iter()
            .flat_map(|it| &it.changes)
            .all(|it| it.volatile);
    let labels_stay = strategy
        .flags
        .labels
        .iter()
        .all(|(name, value)| entry.labels.get(name).map_or("null", String::as_str) == value);
    let given = |record: &Record| record.values().as_object().cloned().unwrap_or_default();
    hooks_stay
        && labels_stay
        && last.is_server_side() == strategy.is_server_side()
        && last.manifest() == next.manifest()
        && given(last) == given(next)
        && last.chart_content() == next.chart_content()
}

pub fn is_skipped(steps: &[PredictedStep], strategy: &Strategy) -> bool {
    let stays = |step: &PredictedStep| {
        step.problems.is_empty()
            && step.expansions.is_empty()
            && (step.source == Source::Hook
                || step.intent != Intent::Recreate && !step.changes_object())
    };
    strategy.state.repeats_last_revision && steps.iter().all(stays)
}
