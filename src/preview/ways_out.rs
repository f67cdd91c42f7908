//! Predicts `--recreate` and `--converge`, on top of what Helm alone would do.

use std::sync::Arc;

use super::predict::Predictor;
use crate::api::{Request, Target};
use crate::plan::verdict::Verdict;
use crate::plan::{BlockerReason, Intent, Problem, Source, Step, converge, remedy, request};

impl Predictor<'_> {
    pub(super) async fn try_ways_out(&self, step: &mut Step) {
        let is_update = step.source == Source::Manifest && step.writes() && !step.creates();
        let is_refusal_of_content =
            |it: &Problem| matches!(it.reason, BlockerReason::Immutable | BlockerReason::Invalid) && !it.is_early;
        if is_update && step.problems.iter().any(is_refusal_of_content) {
            self.try_recreating(step).await;
        }
        if self.approach.flags.converge && step.problems.is_empty() {
            self.converge(step).await;
        }
    }

    /// Learns whether the new object is valid by itself, and recreates it if that is asked for and is the way out.
    async fn try_recreating(&self, step: &mut Step) {
        let Some(target) = step.target.clone().filter(|_| !step.id.is_crd()) else { return };
        let trial_name =
            format!("{}-dry-run", target.name.chars().take(40).collect::<String>().trim_end_matches(['-', '.']));
        let mut fresh = Step { intent: Intent::Recreate, problems: Vec::new(), doubt: None, ..step.clone() };
        let Ok(sent) = request::for_step(&fresh, self.approach) else { return };
        match self.create_at(step, &Target { name: trial_name.clone(), ..target.clone() }).await {
            Ok(reply) => {
                fresh.after = serde_json::from_str(&reply.object.to_string().replace(&trial_name, &target.name)).ok()
            }
            Err(Verdict::Refused(problems)) if self.outlook.excuse(&fresh, &problems).is_none() => {
                let invalid: Vec<_> = problems
                    .into_iter()
                    .filter(|it| it.reason == BlockerReason::Invalid && !step.has_problem(it.reason))
                    .collect();
                return step.problems.extend(invalid);
            }
            Err(_) => self.merge_locally(&mut fresh, &sent, "the server cannot try it while the old one exists"),
        }
        let is_valid = fresh.problems.is_empty();
        if is_valid && step.has_problem(BlockerReason::Immutable) {
            // What else the server objected to follows from the immutable field.
            step.problems.retain(|problem| problem.reason != BlockerReason::Invalid || problem.is_early);
        }
        step.could_be_recreated = is_valid;
        // Conflicts are over fields of the old object, and go with it.
        let is_cured =
            step.problems.iter().all(|it| matches!(it.reason, BlockerReason::Immutable | BlockerReason::Conflict));
        let is_way_out = is_valid
            && is_cured
            && step.has_problem(BlockerReason::Immutable)
            && remedy::never_recreated(step).is_none();
        if self.approach.flags.recreate && is_way_out {
            *step = fresh;
        }
    }

    async fn converge(&self, step: &mut Step) {
        let Some(wanted) = step.after.as_deref().and_then(|after| converge::converged(step, self.approach, after))
        else {
            return;
        };
        let (Some(target), Some(live)) = (&step.target, &step.live) else { return };
        match self.send(&Request::as_helm(target, converge::patch(live, &wanted))).await {
            Ok(reply) if step.doubt.is_none() => step.after = Some(Arc::new(reply.object)),
            Err(Verdict::Refused(problems)) if step.doubt.is_none() => {
                return step.notes.extend(
                    problems.iter().map(|it| format!("--converge would be refused, and leaves it: {}", it.message)),
                );
            }
            _ => {
                step.after = Some(Arc::new(wanted));
                step.doubt.get_or_insert("the server could not try --converge".into());
            }
        }
        step.converges = true;
    }
}
