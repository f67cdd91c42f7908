//! Puts what the user decided of each drifted field into one plan: reverts, values and rules.

use serde_json::{Value, json};

use super::revert::Scope;
use super::writes::Write;
use super::{Basis, Plan, RevertRequest, Session, YamlFile};
use crate::clients::helm::Helm;
use crate::config::Config;
use crate::drift::choice::{Choice, Chosen};
use crate::findings::{Action, Change, Findings, Kept, Method, Operation};
use crate::k8s::object::{FieldPattern, ObjectId, Shape, items};
use crate::plan::values::{self, keep};
use crate::util::error::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Revert,
    Keep,
    Ignore,
    Skip,
}

pub struct Decision {
    pub id: ObjectId,
    /// `None` for an object that is missing.
    pub change: Option<Change>,
    /// The field as the report spelt it, and so without a secret.
    pub spelt: String,
    pub fate: Fate,
}

pub struct Resolution<'a> {
    pub decisions: Vec<Decision>,
    pub kept: Option<Kept>,
    /// `None` if the kept values are only printed.
    pub values: Option<YamlFile<'a>>,
    pub config: YamlFile<'a>,
}

impl Resolution<'_> {
    fn with(&self, fate: Fate) -> impl Iterator<Item = &Decision> {
        self.decisions.iter().filter(move |it| it.fate == fate)
    }

    fn choice(&self, fate: Fate) -> Choice {
        let chosen = |it: &Decision| Chosen {
            id: it.id.clone(),
            field: it
                .change
                .as_ref()
                .map(|it| FieldPattern::Exact(it.path.clone())),
            word: String::new(),
        };
        Choice::Some(self.with(fate).map(chosen).collect())
    }

    /// `drift` with only the changes to keep.
    pub fn to_keep(&self, drift: &Findings) -> Findings {
        let (mut drift, choice) = (drift.clone(), self.choice(Fate::Keep));
        for object in &mut drift.objects {
            object.changes = choice.narrow(&object.id(), &object.changes);
            object.action = if object.changes.is_empty() {
                Action::None
            } else {
                object.action
            };
        }
        drift
    }

    /// The config with a rule for each ignored field, among the release's own settings.
    fn rules_added(&self, drift: &Findings) -> Value {
        let key = format!("{}/{}", drift.namespace, drift.name);
        let rule = |it: &Decision| json!({"paths": [it.spelt], "target": {"kind": it.id.kind, "name": it.id.name.replace('.', r"\.")}});
        let new: Vec<_> = self.with(Fate::Ignore).map(rule).collect();
        if new.is_empty() {
            return self.config.content.clone();
        }
        let rules = [
            items(&self.config.content["releases"][&key]["ignore"]),
            &new,
        ]
        .concat();
        keep::merged(
            &self.config.content,
            &json!({"releases": {key: {"ignore": rules}}}),
        )
    }
}

impl Session {
    pub async fn plan_resolution(
        &self,
        helm: &Helm,
        drift: &Findings,
        resolution: &Resolution<'_>,
        will_write: bool,
    ) -> Result<Plan> {
        let scope = Scope::Decided(resolution.choice(Fate::Revert));
        let request = RevertRequest {
            helm,
            release: &drift.name,
            scope,
            prunes: false,
            hands_back: false,
            will_write,
        };
        let mut plan = self.plan_revert(&request).await?;
        let mut notes = Vec::new();
        let kept = resolution
            .kept
            .as_ref()
            .map_or(json!({}), |it| it.values.clone());
        if let Some(file) = &resolution.values
            && let Some(edit) = file.edit(&keep::merged(&file.content, &kept))?
        {
            notes.push(format!(
                "The kept values go into {}. Give that file to the next upgrade.",
                edit.path.display()
            ));
            plan.writes.push(Write::File(edit));
        }
        if let Some(edit) = resolution.config.edit(&resolution.rules_added(drift))? {
            Config::parse(&edit.new, &edit.path)?;
            notes.push(format!("The ignore rules go into {}.", edit.path.display()));
            plan.writes.push(Write::File(edit));
        }
        for (fate, verb) in [(Fate::Ignore, "ignored"), (Fate::Skip, "skipped")] {
            notes.extend(resolution.with(fate).map(|it| {
                format!(
                    "{} is {verb}. {}",
                    format!("{} {}", it.id, it.spelt).trim(),
                    next_upgrade(it, drift.method)
                )
            }));
        }
        if let Basis::Previews(previews) = &mut plan.basis
            && let Some(preview) = previews.first_mut()
        {
            let findings = &mut preview.findings;
            (findings.operation, findings.values) =
                (Operation::Resolve, values::changes(&Value::Null, &kept));
            findings.kept.clone_from(&resolution.kept);
            findings.notes.extend(notes);
        }
        Ok(plan)
    }
}

/// What Helm, which reads no ignore rule, does with an edit that stays.
fn next_upgrade(decision: &Decision, method: Method) -> &'static str {
    let Some(change) = &decision.change else {
        return "The chart has it, so an upgrade will still create it again.";
    };
    match (&change.stored, &change.live) {
        (None, _)
            if change.path.last_field().is_none() && !Shape::of(&decision.id).is_builtin() =>
        {
            "The chart does not state it, but an upgrade may overwrite the list that it is in."
        }
        (None, _) => "The chart does not state it, so an upgrade leaves it.",
        (_, Some(_)) if method == Method::ServerSide => {
            "The chart states it, so an upgrade will still conflict with it."
        }
        _ if method == Method::ClientSide && !Shape::of(&decision.id).is_builtin() => {
            "The chart states it, so an upgrade may still overwrite it: Helm 3 does once the chart changes it."
        }
        _ => "The chart states it, so an upgrade will still overwrite it.",
    }
}
