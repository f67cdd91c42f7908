//! Predicts `--recreate` and `--converge`, on top of what Helm alone would do.

use std::sync::Arc;

use super::predict::{NO_PERMISSION, Predictor};
use crate::findings::{BlockerReason, Source};
use crate::k8s::api::Request;
use crate::plan::helm::request;
use crate::plan::run::{addresses, quota};
use crate::plan::server::rejection::Rejection;
use crate::plan::{Intent, PredictedStep, Problem, Step, converge, remedy};

impl Predictor<'_> {
    /// Learns whether a refused object is valid by itself, and recreates it if that is asked for
    /// and is the way out.
    pub(super) async fn try_recreating(&self, step: &mut PredictedStep) -> Result<(), String> {
        let is_update = step.source == Source::Manifest
            && step.writes()
            && !step.creates()
            && !step.id.is_crd();
        let is_refusal_of_content = |it: &Problem| {
            matches!(it.reason, BlockerReason::Immutable | BlockerReason::Invalid)
                && !it.is_early
                && !addresses::is_refusal(it)
        };
        if !is_update || !step.problems.iter().any(is_refusal_of_content) {
            return Ok(());
        }

        let mut fresh = PredictedStep {
            notes: step.notes.clone(),
            ..Step {
                intent: Intent::Recreate,
                ..step.input.clone()
            }
            .into()
        };
        let Ok(sent) = request::for_step(&fresh, self.strategy) else {
            return Ok(());
        };
        let mut refusals = Vec::new();
        let Some(answer) = self.create_beside(step).await else {
            return Ok(());
        };
        // The old object holds its room and its addresses until it is deleted. Whether that frees
        // enough is settled later.
        let is_crowded_out = |it: &Problem| quota::is_refusal(it) || addresses::is_refusal(it);
        match answer {
            Ok(reply) => fresh.after = Some(Arc::new(reply.object)),
            Err(Rejection::Refused(problems))
                if !problems.iter().all(is_crowded_out)
                    && self.run_order.resolved_by(&fresh, &problems).is_none() =>
            {
                let is_news = |it: &Problem| match it.reason {
                    BlockerReason::Invalid => !step.has_problem(it.reason),
                    reason => reason == BlockerReason::Denied && self.strategy.flags.recreate,
                };
                let news: Vec<_> = problems.into_iter().filter(is_news).collect();
                step.problems.extend(news);
                return Ok(());
            }
            Err(Rejection::NoPermission(message)) => {
                refusals.extend(remedy::no_permission(message, self.strategy));
                self.merge_locally(&mut fresh, &sent, NO_PERMISSION);
            }
            Err(Rejection::Unanswered(why)) if self.strategy.flags.recreate => return Err(why),

            Err(_) => self.merge_locally(
                &mut fresh,
                &sent,
                "the server cannot try it while the old one exists",
            ),
        }
        let is_valid = fresh.problems.is_empty();
        if is_valid && step.has_problem(BlockerReason::Immutable) {
            // What else the server objected to follows from the immutable field.
            step.problems
                .retain(|problem| problem.reason != BlockerReason::Invalid || problem.is_early);
        }
        step.could_be_recreated = is_valid;
        // Conflicts are over fields of the old object, and go with it.
        let is_cured = step.problems.iter().all(|it| {
            matches!(
                it.reason,
                BlockerReason::Immutable | BlockerReason::Conflict
            )
        });
        let is_the_cure = is_valid
            && is_cured
            && step.has_problem(BlockerReason::Immutable)
            && remedy::never_recreated(step).is_none();
        if self.strategy.flags.recreate && is_the_cure {
            // Nothing is deleted unless both halves will be accepted.
            refusals.extend(self.try_clearing(&fresh).await?);
            if refusals.is_empty() {
                *step = fresh
            } else {
                step.problems.extend(refusals)
            }
        }
        Ok(())
    }

    /// Adds what `--converge` sets, once the step's problems are settled.
    pub(super) async fn converge(&self, step: &mut PredictedStep) {
        if !self.strategy.flags.converge || !step.problems.is_empty() {
            return;
        }
        let fields = converge::fields(step, self.strategy);
        let Some(wanted) = step
            .after
            .as_deref()
            .and_then(|after| converge::assigned(after, &fields))
        else {
            return;
        };

        let (Some(target), Some(live)) = (&step.input.target, &step.input.live) else {
            return;
        };
        match self
            .send(&Request::as_helm(target, converge::patch(live, &wanted)))
            .await
        {
            Ok(reply) if step.unverified_reason.is_none() => {
                step.after = Some(Arc::new(reply.object))
            }
            Err(Rejection::Refused(problems)) if step.unverified_reason.is_none() => {
                return step.notes.extend(problems.iter().map(|it| {
                    format!("--converge would be refused, and leaves it: {}", it.message)
                }));
            }
            _ => {
                step.after = Some(Arc::new(wanted));
                step.unverified_reason
                    .get_or_insert("the server could not try --converge".into());
            }
        }
        step.converged = fields;
    }
}
