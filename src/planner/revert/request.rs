//! What a revert is asked to do: which fields, which leftovers, and what to hand back.

use std::cell::Cell;

use serde_json::Value;

use crate::clients::helm::Helm;
use crate::drift::choice::Choice;
use crate::drift::server_side;
use crate::findings::{Findings, ObjectReport, Source};
use crate::k8s::api::Catalog;
use crate::k8s::object::{ObjectId, annotation};
use crate::plan::{Intent, Step, Strategy};
use crate::release::ownership::RESOURCE_POLICY;
use crate::util::error::Result;

/// Which of a release's objects to revert, and how.
pub struct RevertRequest<'a> {
    pub helm: &'a Helm,
    pub release: &'a str,
    pub scope: Scope<'a>,
    /// Delete the objects that failed revisions left.
    pub prunes: bool,
    /// Give Helm every field that a person's tool owns at the chart's value.
    pub hands_back: bool,
    /// This account is about to carry the plan out.
    pub will_write: bool,
}

pub enum Scope<'a> {
    /// Each word is `KIND/NAME[:FIELD]`, and none stands for all. A field that an earlier plan of the
    /// same command found may be gone by now.
    Named {
        words: &'a [String],
        was_checked: Cell<bool>,
    },
    /// By `resolve`, which says itself what becomes of the other fields.
    Decided(Choice),
}

impl RevertRequest<'_> {
    pub(super) fn choice(
        &self,
        stored: &[Value],
        drift: &Findings,
        catalog: &Catalog,
    ) -> Result<Choice> {
        let (words, was_checked) = match &self.scope {
            Scope::Decided(choice) => return Ok(choice.clone()),
            Scope::Named { words, was_checked } => (words, was_checked.replace(true)),
        };
        let leftovers = drift
            .objects
            .iter()
            .filter(|it| it.is_leftover && self.prunes);
        let ids: Vec<_> = stored
            .iter()
            .map(ObjectId::of)
            .chain(leftovers.map(ObjectReport::id))
            .collect();
        if was_checked {
            let each = words
                .chunks(1)
                .map(|word| Choice::read(word, self.release, &ids, catalog));
            return Ok(Choice::any_of(each.flatten(), words.is_empty()));
        }
        let choice = Choice::read(words, self.release, &ids, catalog)?;
        choice.check_fields(self.release, stored, &drift.objects)?;
        Ok(choice)
    }

    /// A deletion for each chosen object that a failed revision left, whose warning then goes.
    pub(super) fn leftovers(
        &self,
        findings: &mut Findings,
        choice: &Choice,
        catalog: &Catalog,
    ) -> Vec<(Step, ObjectReport)> {
        let mut steps = Vec::new();
        let is_chosen =
            |it: &&ObjectReport| self.prunes && it.is_leftover && choice.has_all_of(&it.id());
        for report in findings.objects.iter().filter(is_chosen) {
            let (id, live) = (report.id(), report.before.clone());
            if live
                .as_deref()
                .is_some_and(|it| annotation(it, RESOURCE_POLICY) == Some("keep"))
            {
                findings.notes.push(format!(
                    "{id} has the resource policy keep, and is not pruned."
                ));
                continue;
            }
            findings.warnings.retain(|it| !report.is(&it.subject));
            let step = Step::new(
                id.clone(),
                catalog.target(&id, ""),
                Source::Manifest,
                Intent::Delete,
            );
            steps.push((
                Step {
                    stored: live.clone(),
                    live,
                    ..step
                },
                report.clone(),
            ));
        }
        steps
    }

    /// Picks the fields that go back to Helm with their values unchanged, and names the others.
    pub(super) fn hand_back(
        &self,
        step: &mut Step,
        findings: &mut Findings,
        choice: &Choice,
        strategy: &Strategy,
    ) {
        let (Some(stated), Some(live), Scope::Named { .. }) = (&step.new, &step.live, &self.scope)
        else {
            return;
        };
        let held = server_side::held_by_people(stated, live, &strategy.settings.human_managers)
            .into_iter();
        let is_wanted = |path: &_| {
            self.hands_back && choice.has_all_of(&step.id) || choice.names_field(&step.id, path)
        };
        let (wanted, others): (Vec<_>, Vec<_>) =
            held.partition(|(path, _)| is_wanted(path) && strategy.owner().owns(live));
        if strategy.state.baseline_is_server_side {
            findings
                .notes
                .extend(server_side::note_on_held(findings, &step.id, &others));
        }
        step.handed_back = wanted;
    }
}
