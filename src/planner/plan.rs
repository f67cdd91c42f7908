//! The one value that every writing command shows, asks about and carries out.

use serde::Serialize;
use serde_json::{Value, json};

use super::writes::{Run, Write};
use crate::clients::cluster::Cluster;
use crate::config::Settings;
use crate::consent::{Fingerprint, Fingerprinted};
use crate::findings::{Action, Anchor, Findings, ObjectReport};
use crate::os::launch::Launch;
use crate::plan::{Flags, PredictedStep, digest};
use crate::repair::outcome;
use crate::util::error::Error;

/// It holds plain secrets, so only a `Report` of its findings is ever shown.
#[derive(Serialize)]
pub struct Plan {
    /// `None` only without a plan, when the program is left to find its own cluster.
    pub target: Option<TargetCluster>,
    pub basis: Basis,
    /// All that `apply` will do, in order.
    pub writes: Vec<Write>,
}

/// Where the writes go.
#[derive(Serialize)]
pub struct TargetCluster {
    pub server: String,
    pub context: String,
    pub namespace: String,
    /// What tells this cluster from another at the same address.
    pub identity: Option<Anchor>,
    /// The connection that the plan was made over, which pins the user too.
    #[serde(skip)]
    pub connection: Cluster,
}

/// What the user is shown in order to decide.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    /// One for each release, or one for a command that concerns none.
    Previews(Vec<Preview>),
    Repairs(Box<outcome::Report>),
    /// A shim could make no plan, for this reason, and offers to run the command as it is.
    Unplanned(Error),
}

#[derive(Default, Serialize)]
pub struct Preview {
    pub findings: Findings,
    /// Its blocker is a rule of ours, which no flag passes.
    pub is_forbidden: bool,
    /// What the findings were drawn from.
    #[serde(skip)]
    pub steps: Vec<PredictedStep>,
    #[serde(skip)]
    pub settings: Settings,
    #[serde(skip)]
    pub flags: Flags,
    #[serde(skip)]
    pub pins: digest::Pins,
}

impl Plan {
    pub fn new(cluster: &Cluster, basis: Basis, writes: Vec<Write>) -> Self {
        let mut plan = Self {
            target: None,
            basis,
            writes,
        };
        plan.target = Some(TargetCluster {
            server: cluster.server().to_owned(),
            context: cluster.context().to_owned(),
            namespace: cluster.namespace().to_owned(),
            identity: plan
                .previews()
                .first()
                .and_then(|preview| preview.findings.anchor.clone()),
            connection: cluster.clone(),
        });
        plan
    }

    /// `cluster` is the one that `launch` is tied to, if it came so far.
    pub fn unplanned(reason: Error, launch: Launch, cluster: Option<&Cluster>) -> Self {
        let (basis, writes) = (
            Basis::Unplanned(reason),
            vec![Write::Run(Run::plain(launch))],
        );
        match cluster {
            Some(cluster) => Self::new(cluster, basis, writes),
            None => Self {
                target: None,
                basis,
                writes,
            },
        }
    }

    pub fn previews(&self) -> &[Preview] {
        match &self.basis {
            Basis::Previews(previews) => previews,
            Basis::Repairs(_) | Basis::Unplanned(_) => &[],
        }
    }

    pub fn findings(&self) -> Vec<Findings> {
        self.previews()
            .iter()
            .map(|preview| preview.findings.clone())
            .collect()
    }
}

impl Fingerprinted for Plan {
    /// It leaves out what moves without anyone's doing, such as a status or a resource version.
    fn fingerprint(&self) -> Fingerprint {
        let heading = json!([self.target, matches!(self.basis, Basis::Unplanned(_))]);
        let facts = self
            .previews()
            .iter()
            .flat_map(Preview::facts)
            .chain(self.writes.iter().flat_map(Write::facts));
        facts
            .chain([heading])
            .map(|fact| digest::hash(fact.to_string().as_bytes()))
            .collect()
    }
}

impl Preview {
    fn facts(&self) -> Vec<Value> {
        let Findings {
            name,
            revision,
            digest,
            risks,
            blockers,
            warnings,
            unread,
            objects,
            ..
        } = &self.findings;
        let mut facts = vec![json!([revision, digest, self.findings.skipped])];
        // A risk's message names the objects that it would cost.
        facts.extend(risks.iter().map(|risk| json!(risk)));
        facts.extend(blockers.iter().map(|it| json!([it.reason, it.subject])));
        facts.extend(unread.iter().map(|it| json!(["unread", it.subject])));
        facts.extend(warnings.iter().map(|it| json!([it.reason, it.subject])));
        // The shim shows some refusals as notes.
        let refused = self.steps.iter().filter(|step| !step.problems.is_empty());
        facts
            .extend(refused.map(|step| json!(["refused", step.id.to_string(), step.id.namespace])));
        // A digest stands for the objects, and knows which of their values are volatile.
        let written = objects
            .iter()
            .filter(|object| digest.is_none() && object.action != Action::None);
        facts.extend(written.map(object_fact));
        facts.into_iter().map(|fact| json!([name, fact])).collect()
    }
}

fn object_fact(object: &ObjectReport) -> Value {
    let uid = object
        .before
        .as_deref()
        .map(|live| &live["metadata"]["uid"]);
    let overwritten: Vec<_> = object
        .changes
        .iter()
        .map(|change| (&change.path, &change.live))
        .collect();
    json!([
        object.kind,
        object.namespace,
        object.name,
        object.action,
        uid,
        object.stated,
        overwritten
    ])
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::config::RiskReason;
    use crate::findings::{Risk, Source, Subject};
    use crate::k8s::object::ObjectId;

    fn plan(findings: Findings) -> Plan {
        let basis = Basis::Previews(vec![Preview {
            findings,
            ..Preview::default()
        }]);
        Plan {
            target: None,
            basis,
            writes: Vec::new(),
        }
    }

    fn updating(objects: &[(&str, &str, u32)]) -> Fingerprint {
        let objects = objects.iter().map(|(name, uid, version)| {
            let metadata = json!({"name": name, "uid": uid, "resourceVersion": version});
            let live = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
            let report = ObjectReport::new(&ObjectId::of(&live), Source::Manifest, Action::Update);
            ObjectReport {
                before: Some(Arc::new(live)),
                ..report
            }
        });
        plan(Findings {
            objects: objects.collect(),
            ..Findings::default()
        })
        .fingerprint()
    }

    #[test]
    fn an_answer_holds_for_fewer_objects_but_not_for_others() {
        let agreed = updating(&[("a", "1", 1), ("b", "2", 1)]);
        assert!(updating(&[("b", "2", 7)]).is_subset(&agreed));
        assert!(!updating(&[("b", "3", 1)]).is_subset(&agreed));
        assert!(!updating(&[("c", "2", 1)]).is_subset(&agreed));
    }

    #[test]
    fn an_answer_does_not_hold_for_another_digest_or_a_larger_loss() {
        let losing = |digest: &str, message: &str| {
            let risk = Risk::new(
                RiskReason::DeleteData,
                Subject::release("shop"),
                message.into(),
            );
            plan(Findings {
                digest: Some(digest.into()),
                risks: vec![risk],
                ..Findings::default()
            })
            .fingerprint()
        };
        assert!(losing("1", "one claim").is_subset(&losing("1", "one claim")));
        assert!(!losing("2", "one claim").is_subset(&losing("1", "one claim")));
        assert!(!losing("1", "two claims").is_subset(&losing("1", "one claim")));
    }

    #[test]
    fn without_a_plan_there_is_only_the_command() {
        let launch = Launch::from(tokio::process::Command::new("helm").arg("uninstall"));
        let plan = json!(Plan::unplanned(Error::cluster("no answer"), launch, None));
        assert_eq!(plan["basis"]["unplanned"]["message"], "no answer");
        assert_eq!(plan["writes"].as_array().unwrap().len(), 1);
        assert_eq!(plan["writes"][0]["run"]["recreations"], json!([]));
    }
}
