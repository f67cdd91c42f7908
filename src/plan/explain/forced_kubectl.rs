//! What a forced kubectl command does to each object, and what that loses. Values in, values out.
//!
//! See `forceReplace` in kubectl's `pkg/cmd/replace/replace.go`, and `deleteAndCreate` in
//! `pkg/cmd/apply/patcher.go`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::risks;
use crate::config::RiskReason;
use crate::drift::live_edits::{self, Edit, LAST_APPLIED};
use crate::findings::{
    Action, Blocker, BlockerReason, Cause, Change, Findings, ObjectReport, Risk, Source,
};
use crate::k8s::api::ApiError;
use crate::k8s::object::{ObjectId, Shape, annotation, text_at};
use crate::plan::Problem;
use crate::plan::server::rejection::{self, Rejection};

/// The field managers of the commands that write an object from its file.
const FILE_MANAGERS: [&str; 3] = [
    "kubectl-client-side-apply",
    "kubectl-create",
    "kubectl-replace",
];

/// What the server said to the patch of `kubectl apply`.
#[derive(Debug, PartialEq, Eq)]
pub enum Patch {
    /// kubectl will fall back on deleting the object, for this reason.
    Refused(String),
    /// kubectl will report this error, and leave the object alone.
    Fails,
    Unanswered,
}

impl Patch {
    /// Reads the error of a rehearsal. That quotes values, so only the names of fields are taken
    /// from it.
    pub fn from_error(stderr: &str) -> Self {
        static FIELD: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)(?:is invalid: |^\* )([\w.\[\]/-]+): (?:Invalid|Forbidden|Required|Unsupported|Duplicate)")
                .expect("the pattern is valid")
        });
        let starts = |prefix| stderr.lines().any(|line| line.starts_with(prefix));
        if stderr
            .lines()
            .any(|line| line.starts_with("The ") && line.contains(" is invalid"))
        {
            let fields: Vec<&str> = FIELD
                .captures_iter(stderr)
                .map(|found| found.extract::<1>().1[0])
                .filter(|field| *field != "patch")
                .collect();
            let subject = if fields.is_empty() {
                "the patch".into()
            } else {
                format!("to change {}", fields.join(", "))
            };
            Self::Refused(format!(
                "the server refuses {subject}, so --force deletes the object"
            ))
        } else if starts("Error from server (Conflict)") {
            Self::Refused(
                "the patch conflicts with the live object, so --force deletes the object"
                    .to_owned(),
            )
        } else if starts("Error from server (Forbidden)")
            || starts("Error from server (BadRequest)")
        {
            Self::Fails
        } else {
            Self::Unanswered
        }
    }
}

/// An object that is deleted and created again.
pub struct Recreation<'a> {
    pub id: ObjectId,
    pub new: &'a Value,
    pub live: &'a Value,
    pub why: Option<String>,
    /// How a dry run of creating it ended. Since it exists, even a valid one is refused.
    pub trial: Option<ApiError>,
    /// A CRD's objects, or why they cannot be listed.
    pub instances: Option<Result<Vec<Value>, String>>,
    /// The holders of data that Kubernetes deletes along with it.
    pub collected: Vec<ObjectId>,
    /// Its dependents stay.
    pub orphans: bool,
}

impl Recreation<'_> {
    pub fn add_to(self, findings: &mut Findings, people: &[String]) {
        let mut report = ObjectReport::new(&self.id, Source::Manifest, Action::Recreate);
        (report.before, report.stated) = (
            Some(self.live.clone().into()),
            Some(self.new.clone().into()),
        );
        report.notes.extend(self.why.clone());
        report.changes = self.changes(people);
        match self.obstacle() {
            Ok(None) => {}
            Ok(Some(problem)) => {
                report.action = Action::Fail;
                findings.blockers.push(self.blocker(problem));
            }
            Err(unverified_reason) => {
                (report.verified, report.unverified_because) = (false, Some(unverified_reason))
            }
        }
        findings.risks.push(Risk::new(
            RiskReason::Recreate,
            &self.id,
            self.losses().join("; "),
        ));
        let data = risks::deletion(&self.id, self.live, self.instances.as_ref());
        let data = data.or_else(|| risks::collection(&self.collected, !self.orphans));
        findings
            .risks
            .extend(data.map(|lost| Risk::new(RiskReason::DeleteData, &self.id, lost)));
        findings.objects.push(report);
    }

    fn changes(&self, people: &[String]) -> Vec<Change> {
        let applied: Value = annotation(self.live, LAST_APPLIED)
            .and_then(|text| text.parse().ok())
            .unwrap_or_default();
        let edits =
            live_edits::between(Shape::of(&self.id), self.new, self.live, people).into_iter();
        let changes = edits.filter_map(
            |Edit {
                 change,
                 is_addition,
                 is_routine,
                 ..
             }| {
                let Change {
                    path,
                    stored: after,
                    live,
                    manager,
                    time,
                    ..
                } = change;
                let is_from_file = manager
                    .as_deref()
                    .is_some_and(|manager| FILE_MANAGERS.contains(&manager));
                // The manager that creates an object owns the server's defaults too, and those come
                // back.
                let is_default =
                    is_from_file && path.find(&applied).is_none() && !path.is_under(&["data"]);
                if (is_addition && (is_routine || is_default))
                    || path.last_field() == Some(LAST_APPLIED)
                {
                    return None;
                }
                Some(match manager.filter(|_| !is_from_file) {
                    None => Change {
                        live,
                        after,
                        ..Change::new(path, Cause::Chart)
                    },
                    manager => Change {
                        live,
                        after,
                        manager,
                        time,
                        ..Change::new(path, Cause::Reverted)
                    },
                })
            },
        );
        changes.collect()
    }

    /// Why it could not be created again, or as the error, why that is not known.
    fn obstacle(&self) -> Result<Option<Problem>, String> {
        match self
            .trial
            .as_ref()
            .map(|error| rejection::of(error, &self.id))
        {
            None | Some(Rejection::AlreadyExists) => Ok(None),
            Some(Rejection::Refused(problems))
                if problems
                    .iter()
                    .any(|it| it.message.contains("exceeded quota")) =>
            {
                Err("a quota has no room for it until it is deleted".to_owned())
            }
            Some(Rejection::Refused(problems)) => {
                Ok(problems.into_iter().find(|it| !self.is_in_its_own_way(it)))
            }
            Some(Rejection::NoPermission(reason)) => {
                Ok(Some(Problem::new(BlockerReason::Denied, reason)))
            }
            Some(Rejection::Untestable(reason) | Rejection::Unanswered(reason)) => Err(reason),
            Some(_) => Err("it changed while it was being read".to_owned()),
        }
    }

    /// A Service's own ports and address are free again once it is deleted.
    fn is_in_its_own_way(&self, problem: &Problem) -> bool {
        let spec = &self.live["spec"];
        let ports = spec["ports"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|port| &port["nodePort"]);
        let mut held = ports
            .chain([&spec["healthCheckNodePort"], &spec["clusterIP"]])
            .filter(|it| !it.is_null());
        problem.message.contains("already allocated")
            && held.any(|value| {
                problem
                    .message
                    .contains(&format!(" {}:", value.to_string().trim_matches('"')))
            })
    }

    fn blocker(&self, problem: Problem) -> Blocker {
        let message = format!(
            "kubectl would delete it and could not create it again: {}",
            problem.message
        );
        Blocker::new(
            problem.reason,
            &self.id,
            message,
            "Correct that first; the object is still there.".into(),
        )
    }

    fn losses(&self) -> Vec<String> {
        let mut losses = vec!["is deleted and created again".to_owned()];
        for part in ["annotations", "labels"] {
            let names = self.live["metadata"][part]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, _)| name.as_str());
            let is_regained = |name: &&str| {
                name.contains("kubernetes.io/") || self.new["metadata"][part].get(name).is_some()
            };
            let lost: Vec<&str> = names.filter(|name| !is_regained(name)).collect();
            // A Job's labels are copied from its pod template.
            let is_generated = part == "labels" && self.id.is("batch", "Job");
            losses.extend(
                (!lost.is_empty() && !is_generated)
                    .then(|| format!("loses the {part} {}", lost.join(", "))),
            );
        }
        let finalizers = self.live["metadata"]["finalizers"]
            .as_array()
            .into_iter()
            .flatten();
        let finalizers: Vec<&str> = finalizers.filter_map(Value::as_str).collect();
        losses.extend(
            (!finalizers.is_empty())
                .then(|| format!("the finalizers {} run first", finalizers.join(", "))),
        );
        losses.extend(self.side_effect());
        losses
    }

    fn side_effect(&self) -> Option<String> {
        let effect = match (self.id.group(), self.id.kind.as_str()) {
            ("", "Pod") => "its containers stop, and what they wrote outside a claim is lost",
            ("", "ServiceAccount") => "the tokens issued for it stop working",
            ("", "Service") => {
                let address =
                    text_at(self.live, "/spec/clusterIP").filter(|address| *address != "None")?;
                let is_pinned = self.new["spec"]["clusterIP"] == address;
                return (!is_pinned).then(|| format!("loses its cluster address {address}"));
            }
            ("apps" | "batch", _) | ("", "ReplicationController") if self.orphans => {
                "its pods stay"
            }
            ("batch", "Job") => "its pods and their logs go, and the Job runs again",
            ("batch", "CronJob") => "its Jobs and their pods go",
            ("apps", _) | ("", "ReplicationController") => "all its pods go away at once",
            _ => return None,
        };
        Some(effect.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::api::{self, Refusal};

    #[test]
    fn only_an_invalid_or_conflicting_patch_leads_to_deletion() {
        let stderr = "Warning: x\nThe Job \"j\" is invalid: \n* spec.template: Invalid value: \"hunter2\": immutable\n\
            * spec.selector: Required value\n";
        let reason = "the server refuses to change spec.template, spec.selector, so --force deletes the object";
        assert_eq!(Patch::from_error(stderr), Patch::Refused(reason.to_owned()));
        assert_eq!(
            Patch::from_error("Error from server (Forbidden): no"),
            Patch::Fails
        );
        assert_eq!(
            Patch::from_error("Unable to connect to the server"),
            Patch::Unanswered
        );
    }

    #[test]
    fn a_service_may_ask_for_its_own_node_port_but_not_for_anothers() {
        let live = json!({"apiVersion": "v1", "kind": "Service",
            "metadata": {"name": "web", "annotations": {"oncall": "ann"}, "finalizers": ["example.com/drain"]},
            "spec": {"clusterIP": "10.0.0.7", "ports": [{"nodePort": 30111}]}});
        let findings = |port: u16| {
            let message = format!("Invalid value: {port}: provided port is already allocated");
            let causes = vec![api::Cause {
                field: "spec.ports[0].nodePort".into(),
                message,
                ..Default::default()
            }];
            let trial = Some(ApiError::Refused(Refusal {
                code: 422,
                causes,
                ..Refusal::default()
            }));
            let (id, new, mut findings) = (ObjectId::of(&live), &json!({}), Findings::default());
            Recreation {
                id,
                new,
                live: &live,
                why: None,
                trial,
                instances: None,
                collected: Vec::new(),
                orphans: false,
            }
            .add_to(&mut findings, &[]);
            findings
        };
        assert_eq!(
            (
                findings(30111).blockers.len(),
                findings(30112).blockers.len()
            ),
            (0, 1)
        );
        assert_eq!(
            findings(30111).risks[0].message,
            "is deleted and created again; loses the annotations oncall; the finalizers example.com/drain run first; \
             loses its cluster address 10.0.0.7"
        );
    }
}
