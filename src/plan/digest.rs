//! A short name for a plan, by which a reviewed plan is recognised later.
//!
//! It covers the cluster, the chart and its values, the flags that change what is written, what
//! Helm will send and the live values that it will overwrite. It leaves out volatile values, and
//! the server's defaults, so that a reviewer without write access arrives at the same digest as the
//! deployer.
//!
//! Digests are published, and their input holds Secrets. So each is salted with the uid of the
//! release's record, which only those can read who can read the Secrets too, or else comes from a
//! hash that is too slow to guess with.

use std::num::NonZeroU32;

use ring::digest::{Context, SHA256};
use ring::{hmac, pbkdf2};
use serde_json::{Value, json};

use super::{Flags, Intent, PredictedStep, Strategy};
use crate::findings::{Anchor, Findings, ObjectReport, Operation, Source};
use crate::k8s::object::normalize;
use crate::util::parallel;

const BYTES: usize = 8;
/// Without a record, the last of those bytes name the cluster apart from the plan, since one of the
/// two accounts may be unable to read the namespace.
const CLUSTER_BYTES: usize = 3;
const ANY_CLUSTER: &str = "000000";
/// What OWASP asks of PBKDF2 with SHA-256 for passwords.
const SLOW_ROUNDS: NonZeroU32 = NonZeroU32::new(600_000).unwrap();

/// How a digest from `--expect` relates to a plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Agreement {
    OtherPlan,
    OtherCluster,
    /// It is the same plan, and one side could not name its cluster.
    Unpinned,
    Same,
}

/// `findings.objects` belong to `steps`, in order, and ignore rules have not been applied.
pub fn of(findings: &Findings, steps: &[PredictedStep], strategy: &Strategy) -> Option<String> {
    let anchor = strategy.state.anchor.as_ref()?;
    let mut hash = Context::new(&SHA256);
    let mut add = |json: String| hash.update(json.as_bytes());
    add(json!([
        findings.name,
        findings.namespace,
        findings.operation,
        findings.revision,
        findings.method
    ])
    .to_string());
    add(json!([strategy.state.inputs, flags(strategy)]).to_string());
    let is_covered = |step: &PredictedStep| match step.source {
        Source::Manifest => true,
        Source::Crds | Source::Hook => step.intent != Intent::Leave,
        // Not every account can read the Namespace, and its flag is covered.
        Source::Flag => false,
    };
    let covered: Vec<_> = steps
        .iter()
        .zip(&findings.objects)
        .filter(|(step, _)| is_covered(step))
        .collect();
    parallel::map(&covered, |(step, report)| {
        describe(step, report).to_string()
    })
    .into_iter()
    .for_each(&mut add);
    findings.risks.iter().for_each(|risk| {
        add(json!([risk.reason, risk.subject.kind, risk.subject.name]).to_string())
    });
    Some(sealed(hash.finish().as_ref(), anchor))
}

fn sealed(plan: &[u8], anchor: &Anchor) -> String {
    let cluster = match anchor {
        Anchor::Record(uid) => {
            return hex(
                &hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, uid.as_bytes()), plan).as_ref()
                    [..BYTES],
            );
        }
        Anchor::Namespace(uid) => hash(uid.as_bytes())[..2 * CLUSTER_BYTES].to_owned(),
        Anchor::MissingNamespace | Anchor::UnreadableNamespace => ANY_CLUSTER.to_owned(),
    };
    let mut slow = [0; BYTES - CLUSTER_BYTES];
    pbkdf2::derive(
        pbkdf2::PBKDF2_HMAC_SHA256,
        SLOW_ROUNDS,
        b"helm-drift digest",
        plan,
        &mut slow,
    );
    hex(&slow) + &cluster
}

pub fn agreement(expected: &str, findings: &Findings) -> Agreement {
    let (Some(digest), Some(anchor)) = (&findings.digest, &findings.anchor) else {
        return Agreement::OtherPlan;
    };
    let (plan, cluster) = digest.split_at(2 * (BYTES - CLUSTER_BYTES));
    match (expected.strip_prefix(plan), anchor) {
        (Some(expected), Anchor::Record(_) | Anchor::Namespace(_)) if expected == cluster => {
            Agreement::Same
        }
        (None, _) | (_, Anchor::Record(_)) => Agreement::OtherPlan,
        (Some(expected), _) if expected.len() != cluster.len() => Agreement::OtherPlan,
        (Some(ANY_CLUSTER), _) | (_, Anchor::UnreadableNamespace) => Agreement::Unpinned,
        _ => Agreement::OtherCluster,
    }
}

/// A quick hash, for the parts of a digest's input. It is never shown whole.
pub fn hash(bytes: &[u8]) -> String {
    hex(ring::digest::digest(&SHA256, bytes).as_ref())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Helm's flags that change what is written or deleted. Those that only wait, or undo a failure, do
/// not count: a review runs without them. Our workarounds show in the steps.
fn flags(strategy: &Strategy) -> Value {
    let Flags {
        no_hooks,
        take_ownership,
        orphans,
        keep_history,
        labels,
        others,
        ..
    } = &strategy.flags;
    let by_operation = match strategy.operation() {
        Operation::Install => json!([strategy.flags.create_namespace, strategy.flags.skip_crds]),
        Operation::Upgrade | Operation::Rollback => json!(strategy.flags.history_max),
        _ => Value::Null,
    };
    json!([
        strategy.forces_conflicts(),
        no_hooks,
        take_ownership,
        orphans,
        keep_history,
        labels,
        others,
        by_operation
    ])
}

fn describe(step: &PredictedStep, report: &ObjectReport) -> Value {
    let Some(mut new) = step.new.as_deref().map(normalize) else {
        return json!([report.kind, report.namespace, report.name, report.action]);
    };
    // From the back, so that removing an item does not move the next one.
    for path in step.volatile.iter().rev() {
        path.remove(&mut new);
    }
    // Whether an earlier run's hook object is still there changes nothing about what runs.
    if step.source == Source::Hook {
        return json!([step.hook.events, new]);
    }
    let overwritten = report
        .changes
        .iter()
        .filter(|change| change.is_write() && !change.volatile);
    let overwritten: Vec<_> = overwritten
        .filter_map(|change| Some((change.path.to_string(), change.live.as_ref()?)))
        .collect();
    json!([
        new,
        step.creates(),
        step.live.is_some(),
        step.is_applied_before_helm,
        !step.converged.is_empty(),
        overwritten
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_holds_on_another_cluster_only_if_one_side_could_not_name_its_own() {
        let anchors = [
            Anchor::Namespace("a".into()),
            Anchor::Namespace("b".into()),
            Anchor::MissingNamespace,
            Anchor::UnreadableNamespace,
            Anchor::Record("a".into()),
            Anchor::Record("b".into()),
        ];
        let [here, there, missing, unreadable, record, other_record] =
            anchors.map(|anchor| Findings {
                digest: Some(sealed(b"plan", &anchor)),
                anchor: Some(anchor),
                ..Findings::default()
            });
        let cases = [
            (&here, &here, Agreement::Same),
            (&here, &there, Agreement::OtherCluster),
            (&here, &missing, Agreement::OtherCluster),
            (&here, &unreadable, Agreement::Unpinned),
            (&unreadable, &here, Agreement::Unpinned),
            (&missing, &missing, Agreement::Unpinned),
            (&record, &record, Agreement::Same),
            (&record, &other_record, Agreement::OtherPlan),
            (&missing, &record, Agreement::OtherPlan),
        ];
        for (reviewed, planned, expected) in cases {
            assert_eq!(
                agreement(reviewed.digest.as_ref().unwrap(), planned),
                expected,
                "{:?} on {:?}",
                reviewed.anchor,
                planned.anchor
            );
        }
        assert_eq!(
            agreement(&here.digest.unwrap()[..10], &unreadable),
            Agreement::OtherPlan
        );
    }
}
