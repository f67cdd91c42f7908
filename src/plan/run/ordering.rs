//! Dry-run errors to discard, because an earlier step of the same run creates what is missing.

use std::borrow::Borrow;
use std::ops::Range;

use super::sequence::{self, Event};
use crate::findings::Source;
use crate::k8s::object::ObjectId;
use crate::plan::{Problem, Step, Strategy};

/// What an operation brings about before it reaches its later objects.
pub struct RunOrder {
    /// The objects that it creates, each with the turns during which it exists.
    arriving: Vec<(ObjectId, Range<usize>)>,
    may_change_admission: bool,
}

impl RunOrder {
    pub fn of(steps: &[impl Borrow<Step>], strategy: &Strategy) -> Self {
        let steps: Vec<&Step> = steps.iter().map(Borrow::borrow).collect();
        let mut arriving: Vec<(ObjectId, Range<usize>)> = Vec::new();
        for (turn, event) in sequence::timeline(&steps, strategy).into_iter().enumerate() {
            match event {
                Event::Write(at) if steps[at].live.is_none() => {
                    arriving.push((steps[at].id.clone(), turn..usize::MAX))
                }
                Event::Delete(at) if steps[at].source == Source::Hook => {
                    let same = arriving.iter_mut().filter(|(id, _)| *id == steps[at].id);
                    same.for_each(|(_, turns)| turns.end = turns.end.min(turn));
                }
                _ => {}
            }
        }
        let may_change_admission = steps.iter().any(|step| {
            step.hook
                .events
                .iter()
                .any(|event| event == strategy.events()[0])
                || step.id.group() == "admissionregistration.k8s.io"
        });
        Self {
            arriving,
            may_change_admission,
        }
    }

    /// Whether a hook runs first, or the release has a webhook or a policy of its own.
    pub fn may_change_admission(&self) -> bool {
        self.may_change_admission
    }

    /// Whether the run has made this namespace when it gets to the step.
    pub fn has_namespace(&self, step: &Step, name: &str) -> bool {
        self.arrived(step)
            .any(|id| id.is("", "Namespace") && id.name == name)
    }

    /// Why these problems will have passed, if all of them will.
    pub fn resolved_by(&self, step: &Step, problems: &[Problem]) -> Option<String> {
        problems
            .iter()
            .map(|problem| self.awaited(step, &problem.message))
            .collect::<Option<Vec<_>>>()?
            .pop()
    }

    fn arrived(&self, step: &Step) -> impl Iterator<Item = &ObjectId> {
        self.arriving
            .iter()
            .filter(move |(_, turns)| turns.contains(&step.turn))
            .map(|(id, _)| id)
    }

    fn awaited(&self, step: &Step, message: &str) -> Option<String> {
        let lower_case = message.to_lowercase();
        let is_missed = |ObjectId { kind, name, .. }: &ObjectId| {
            lower_case.contains(&kind.to_lowercase())
                && (message.contains(&format!("\"{name}\" not found"))
                    || message.contains(&format!("name {name} was found")))
        };
        self.arrived(step)
            .find(|id| is_missed(id))
            .map(|id| format!("it needs {id}, which does not exist yet"))
    }
}
