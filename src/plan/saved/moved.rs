//! Says how a plan differs from the one that was saved.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{SavedObject, SavedPlan, Seal};
use crate::findings::Findings;
use crate::plan::digest::Pins;
use crate::util::text::some_of;

const MOST_NAMED: usize = 5;

impl SavedPlan {
    /// A sentence for each difference, and at least one. `masked` is as for [`Self::of`].
    pub fn moved(&self, masked: &Findings, pins: &Pins) -> Vec<String> {
        let now = Self::sealed(
            masked,
            pins,
            &Seal::of(masked.anchor.as_ref(), &self.digest),
        );
        if let Some(line) = self.other_ground(&now) {
            return vec![line];
        }
        let mut lines = self.moved_inputs(&now);
        // What follows from another chart or other values is no news.
        let has_same_inputs = (&self.chart, &self.values) == (&now.chart, &now.values);
        lines.extend(self.moved_objects(&now, has_same_inputs));
        let new_risks = now.risks.iter().filter(|it| !self.risks.contains(it));
        lines.extend(new_risks.map(|it| format!("The risk {it} is new.")));
        let old_risks = self.risks.iter().filter(|it| !now.risks.contains(it));
        lines.extend(old_risks.map(|it| format!("The risk {it} is gone.")));
        if self.made_by != now.made_by {
            lines.push(format!(
                "It was saved by helm-drift {}, and this is {}.",
                self.made_by, now.made_by
            ));
        }
        if lines.is_empty() {
            lines.push("The chart renders something else from the same values, or a hidden live value has changed.".into());
        }
        lines
    }

    /// A difference after which nothing else can be compared.
    fn other_ground(&self, now: &Self) -> Option<String> {
        let what = |it: &Self| format!("the {} of {} in {}", it.operation, it.name, it.namespace);
        let state = |it: &Self| match it.revision {
            0 => format!("no revision (context {})", it.context),
            revision => format!("revision {revision} (context {})", it.context),
        };
        Some(
            if (&self.name, &self.namespace) != (&now.name, &now.namespace) {
                format!(
                    "It was saved for {}, and this is {}.",
                    what(self),
                    what(now)
                )
            } else if self.revision != now.revision {
                format!(
                    "The release was at {}, and is now at {}.",
                    state(self),
                    state(now)
                )
            } else if self.operation != now.operation {
                format!(
                    "It was saved for {}, and this is {}.",
                    what(self),
                    what(now)
                )
            } else if self.record != now.record {
                format!(
                    "It was saved in context {}. This is another cluster, or the release has been installed anew.",
                    self.context
                )
            } else {
                return None;
            },
        )
    }

    fn moved_inputs(&self, now: &Self) -> Vec<String> {
        let mut lines = Vec::new();
        match (&self.chart_version, &now.chart_version) {
            _ if self.chart == now.chart => {}
            _ if self.operation == "rollback" => {
                lines.push("It returns to another revision.".into())
            }
            (Some(old), Some(new)) if old != new => {
                lines.push(format!("The chart was {old}, and is now {new}."))
            }
            _ => lines.push(
                "The chart's templates or defaults have changed, under the same version.".into(),
            ),
        }
        if self.values != now.values {
            let said = |it: Option<&String>| it.map_or("left as it is".to_owned(), String::clone);
            let values = differences(&self.value_changes, &now.value_changes);
            let values = values.map(|(path, old, new)| {
                format!(
                    "The value {path} was {}, and is now {}.",
                    said(old),
                    said(new)
                )
            });
            let values: Vec<_> = values.collect();
            let hidden = values
                .is_empty()
                .then(|| "A hidden or long value, or --reuse-values, has changed.".to_owned());
            lines.extend(values.into_iter().chain(hidden));
        }
        lines.extend(
            differences(&self.flags, &now.flags).map(|(flag, old, new)| match (old, new) {
                (None, _) => format!("--{flag} is given now, and was not then."),
                (_, None) => format!("--{flag} was given then, and is not now."),
                (Some(Value::Array(_)), _) => format!("--{flag} has another value."),
                (Some(old), Some(new)) => format!("--{flag} was {old}, and is now {new}."),
            }),
        );
        if self.method != now.method {
            lines.push(format!(
                "Helm's method was {}, and is now {}.",
                self.method, now.method
            ));
        }
        lines
    }

    fn moved_objects(&self, now: &Self, has_same_inputs: bool) -> Vec<String> {
        let [old, new] = [self, now].map(|plan| {
            plan.objects
                .iter()
                .map(|it| (it.object.clone(), it))
                .collect()
        });
        let (mut lines, mut rendered) = (Vec::new(), Vec::new());
        for (name, old, new) in differences::<&SavedObject>(&old, &new) {
            match (old, new) {
                (Some(old), Some(new)) if old.step != new.step => {
                    lines.push(format!(
                        "The step for {name} was to {} it, and is now to {} it.",
                        old.step, new.step
                    ));
                }
                (Some(old), Some(new))
                    if old.sent != new.sent || old.sent.is_none() && !has_same_inputs =>
                {
                    rendered.push(name.clone())
                }
                (Some(old), Some(new)) => lines.extend(moved_fields(old, new)),
                (Some(old), None) => {
                    lines.push(format!("The step to {} {name} is gone.", old.step))
                }
                (None, new) => {
                    lines.extend(new.map(|it| format!("The step to {} {name} is new.", it.step)))
                }
            }
        }
        if !rendered.is_empty() {
            lines.push(format!(
                "Helm would send something else for {}.",
                some_of(&rendered, MOST_NAMED)
            ));
        }
        lines
    }
}

fn moved_fields(old: &SavedObject, new: &SavedObject) -> Vec<String> {
    let name = &old.object;
    let lines =
        differences(&old.overwrites, &new.overwrites).map(|(field, old, new)| match (old, new) {
            (Some(old), Some(new)) => {
                format!("In the cluster, {name} {field} was {old}, and is now {new}.")
            }
            (None, Some(new)) => format!(
                "In the cluster, {name} {field} has become {new}, which would be overwritten."
            ),
            _ => format!(
                "In the cluster, {name} {field} has changed, and would no longer be overwritten."
            ),
        });
    match lines.collect::<Vec<_>>() {
        lines if lines.is_empty() => vec![format!(
            "In the cluster, a hidden, ignored or long value of {name} has changed."
        )],
        lines => lines,
    }
}

/// The keys at which two maps differ, with both sides.
fn differences<'a, Item: PartialEq>(
    old: &'a BTreeMap<String, Item>,
    new: &'a BTreeMap<String, Item>,
) -> impl Iterator<Item = (&'a String, Option<&'a Item>, Option<&'a Item>)> {
    let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let sides = keys
        .into_iter()
        .map(|key| (key, old.get(key), new.get(key)));
    sides.filter(|(_, old, new)| old != new)
}
