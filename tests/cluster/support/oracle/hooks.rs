//! Whether the hooks that a plan lists are the ones that ran, as the release's record tells.

use serde_json::Value;

use super::objects::content_mismatches;
use super::{Prediction, Progress, Verb};
use crate::support::records::hook_ids;
use crate::support::report::{items, text};
use crate::support::{Id, Output};

/// One object of a hook that Helm started.
struct Execution {
    id: Id,
    /// Those of the hook's events that belong to the operation.
    events: Vec<String>,
    failed: bool,
    deleted_on_success: bool,
}

impl Verb {
    fn events(self) -> [String; 2] {
        let word = if self == Verb::Uninstall {
            "delete"
        } else {
            self.word()
        };
        ["pre", "post"].map(|time| format!("{time}-{word}"))
    }
}

impl Prediction {
    /// After a run that succeeded, where a hook's object is not as planned. The chart must render
    /// alike each time.
    pub fn hook_object_mismatches(&self) -> Vec<String> {
        let mut wrong = Vec::new();
        for execution in self.executions() {
            let Some(entry) = self.planned_hooks().find(|entry| execution.is_of(entry)) else {
                continue;
            };
            let (id, old) = (&execution.id, self.before[&self.id_of(entry)].as_ref());
            if old.is_none() != (entry["action"] == "create")
                && !self.has_namesake(entry, "manifest")
            {
                wrong.push(format!(
                    "hook {id}: planned {}, and it existed: {}",
                    entry["action"],
                    old.is_some()
                ));
            }
            if let Some(new) = self
                .sandbox
                .api
                .find(id)
                .filter(|_| !execution.deleted_on_success)
            {
                wrong.extend(
                    content_mismatches(entry, old, &new)
                        .iter()
                        .map(|it| format!("hook {id}: {it}")),
                );
            }
        }
        wrong
    }

    pub(super) fn hook_mismatches(
        &self,
        helm: &Output,
        progress: Progress,
        knows_all_blockers: bool,
    ) -> Vec<String> {
        let (mut executions, mut wrong) = (self.executions(), Vec::new());
        for entry in self.planned_hooks() {
            let (id, events) = (self.id_of(entry), events_of(entry));
            let Some(index) = executions
                .iter()
                .position(|execution| execution.is_of(entry))
            else {
                let comes_first = events.contains(&self.operation().events()[0].as_str());
                if progress == Progress::Everything
                    || (progress == Progress::AllButDeletions && comes_first)
                {
                    wrong.push(format!(
                        "hook {id}: planned for {events:?}, but it did not run"
                    ));
                }
                continue;
            };
            let execution = executions.remove(index);
            if execution.events != events {
                wrong.push(format!(
                    "hook {id}: planned for {events:?}, but it is for {:?}",
                    execution.events
                ));
            }
            // Helm words it so when the server refuses the object, and otherwise when its pod
            // fails.
            let was_refused = execution.failed && helm.stderr.contains("warning: Hook");
            if was_refused && knows_all_blockers && entry["action"] != "fail" {
                wrong.push(format!(
                    "hook {id}: planned {}, but the server refused it",
                    entry["action"]
                ));
            }
        }
        wrong.extend(
            executions
                .iter()
                .map(|execution| format!("hook {}: ran, and is not in the plan", execution.id)),
        );
        wrong
    }

    fn planned_hooks(&self) -> impl Iterator<Item = &Value> {
        self.plan
            .objects()
            .iter()
            .filter(|entry| entry["source"] == "hook" && !events_of(entry).is_empty())
    }

    /// A rollback copies `last_run` from its target and an uninstall keeps it, so only a new one
    /// counts.
    fn executions(&self) -> Vec<Execution> {
        let Some(record) = self.final_record() else {
            return vec![];
        };
        let earlier: Vec<_> = self
            .records
            .iter()
            .flat_map(|record| items(&record["hooks"]))
            .collect();
        let is_new = |run: &Value| {
            !text(&run["phase"]).is_empty() && earlier.iter().all(|it| it["last_run"] != *run)
        };
        let mut executions = Vec::new();
        for hook in items(&record["hooks"])
            .iter()
            .filter(|hook| is_new(&hook["last_run"]))
        {
            let has = |list: &str, word: &str| items(&hook[list]).iter().any(|it| it == word);
            executions.extend(hook_ids(&record, hook).into_iter().map(|id| {
                Execution {
                    id,
                    events: self
                        .operation()
                        .events()
                        .into_iter()
                        .filter(|event| has("events", event))
                        .collect(),
                    failed: hook["last_run"]["phase"] == "Failed",
                    deleted_on_success: has("delete_policies", "hook-succeeded"),
                }
            }));
        }
        executions
    }
}

impl Execution {
    fn is_of(&self, entry: &Value) -> bool {
        let is_renamed =
            |change: &Value| change["path"] == "/metadata/name" && change["volatile"] == true;
        let has_any_name =
            self.id.name.is_empty() || items(&entry["changes"]).iter().any(is_renamed);
        entry["kind"] == self.id.kind && (entry["name"] == self.id.name || has_any_name)
    }
}

/// `--include-tests` lists hooks that only `helm test` runs.
fn events_of(entry: &Value) -> Vec<&str> {
    items(&entry["events"])
        .iter()
        .map(text)
        .filter(|event| *event != "test")
        .collect()
}
