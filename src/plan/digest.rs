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

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use ring::digest::SHA256;
use ring::{hmac, pbkdf2};
use serde_json::{Value, json};

use super::{InputHashes, Intent, PredictedStep, Strategy};
use crate::findings::{Anchor, Findings, ObjectReport, Operation, Pin, Source};
use crate::k8s::object::normalize;
use crate::release::Record;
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

/// The parts of a digest that concern the whole release. They are not sealed yet.
#[derive(Debug, Clone, Default)]
pub struct Pins {
    pub inputs: InputHashes,
    pub flags: BTreeMap<String, Value>,
    /// Our own flags, which count through what they do to the steps.
    pub workarounds: BTreeMap<String, Value>,
    /// See [`super::ReleaseState::renders`].
    pub renders: Vec<Record>,
}

impl Pins {
    pub fn of(strategy: &Strategy) -> Self {
        let Strategy {
            flags: ours, state, ..
        } = strategy;
        let workarounds = [
            ("recreate", json!(ours.recreate)),
            ("converge", json!(ours.converge)),
            ("fix-apis", json!(ours.fix_apis)),
            ("crds", json!(ours.crds)),
            ("migrate-storage", json!(ours.migrate_storage)),
            ("expand-claims", json!(ours.expand_claims)),
        ];
        Self {
            inputs: state.inputs.clone(),
            flags: flags(strategy),
            workarounds: given(workarounds),
            renders: state.renders.clone(),
        }
    }
}

/// Gives the findings their digest, and each object its share of it. `findings.objects` belong to
/// `steps`, in order, and ignore rules have not been applied.
pub fn add(findings: &mut Findings, steps: &[PredictedStep], strategy: &Strategy) {
    let state = &strategy.state;
    let Some(anchor) = &state.anchor else { return };
    let pairs: Vec<_> = steps.iter().zip(&findings.objects).collect();
    let pins = parallel::map(&pairs, |(step, report)| pin(step, report));
    let risks = findings
        .risks
        .iter()
        .map(|it| json!([it.reason, it.subject.kind, it.subject.name]));
    let plan = json!([
        [
            &findings.name,
            &findings.namespace,
            &state.inputs.chart,
            &state.inputs.values
        ],
        findings.operation,
        findings.revision,
        findings.method,
        state.is_repaired_first,
        flags(strategy),
        pins.iter().flatten().collect::<Vec<_>>(),
        risks.collect::<Vec<_>>()
    ]);
    findings.digest = Some(sealed(hash(plan.to_string().as_bytes()).as_bytes(), anchor));
    findings
        .objects
        .iter_mut()
        .zip(pins)
        .for_each(|(object, pin)| object.pin = pin);
}

/// A hash that nobody can test a guess against who lacks `key`.
pub fn keyed_hash(key: &str, input: &[u8]) -> String {
    hex(&hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), input).as_ref()[..BYTES])
}

/// A hash that is too slow to guess with.
pub fn slow_hash(salt: &str, input: &[u8]) -> String {
    let mut slow = [0; BYTES];
    pbkdf2::derive(
        pbkdf2::PBKDF2_HMAC_SHA256,
        SLOW_ROUNDS,
        salt.as_bytes(),
        input,
        &mut slow,
    );
    hex(&slow)
}

fn sealed(plan: &[u8], anchor: &Anchor) -> String {
    let cluster = match anchor {
        Anchor::Record(uid) => return keyed_hash(uid, plan),
        Anchor::Namespace(uid) => hash(uid.as_bytes())[..2 * CLUSTER_BYTES].to_owned(),
        Anchor::MissingNamespace | Anchor::UnreadableNamespace => ANY_CLUSTER.to_owned(),
    };
    slow_hash("helm-drift digest", plan)[..2 * (BYTES - CLUSTER_BYTES)].to_owned() + &cluster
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
fn flags(strategy: &Strategy) -> BTreeMap<String, Value> {
    let (flags, operation) = (&strategy.flags, strategy.operation());
    let installs = operation == Operation::Install;
    let prunes = matches!(operation, Operation::Upgrade | Operation::Rollback);
    let mut named = given([
        ("force-conflicts", json!(strategy.forces_conflicts())),
        ("no-hooks", json!(flags.no_hooks)),
        ("take-ownership", json!(flags.take_ownership)),
        ("cascade=orphan", json!(flags.orphans)),
        ("keep-history", json!(flags.keep_history)),
        (
            "create-namespace",
            json!(installs && flags.create_namespace),
        ),
        ("skip-crds", json!(installs && flags.skip_crds)),
        ("history-max", json!(prunes.then_some(flags.history_max))),
        (
            "labels",
            json!(Some(&flags.labels).filter(|it| !it.is_empty())),
        ),
    ]);
    for flag in &flags.others {
        let name = flag
            .split('=')
            .next()
            .unwrap_or_default()
            .trim_start_matches('-');
        let values = named.entry(name.to_owned()).or_insert(json!([]));
        values
            .as_array_mut()
            .into_iter()
            .for_each(|it| it.push(json!(flag)));
    }
    named
}

fn given(flags: impl IntoIterator<Item = (&'static str, Value)>) -> BTreeMap<String, Value> {
    let given = flags
        .into_iter()
        .filter(|(_, value)| !value.is_null() && *value != false);
    given
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

fn pin(step: &PredictedStep, report: &ObjectReport) -> Option<Pin> {
    let word = match (step.source, step.intent) {
        // Not every account can read the Namespace, and its flag is covered.
        (Source::Flag, _) | (Source::Crds | Source::Hook, Intent::Leave) => return None,
        // Whether an earlier run's hook object is still there changes nothing about what runs.
        (Source::Hook, _) => "run",
        (_, Intent::Leave) => "pass over",
        (_, Intent::Keep) => "leave behind",
        (_, Intent::Delete) => "delete",
        _ if step.live.is_none() => "create",
        (_, Intent::Recreate) => "recreate",
        _ if !step.converged.is_empty() => "converge",
        _ => "apply",
    };
    let mut new = step.new.as_deref().map(normalize).unwrap_or_default();
    // From the back, so that removing an item does not move the next one.
    for path in step.volatile.iter().rev() {
        path.remove(&mut new);
    }
    let name = step
        .new
        .is_none()
        .then_some((&report.kind, &report.namespace, &report.name));
    let overwritten: Vec<_> = report.overwritten_values().collect();
    // The whole object goes, and which of its defaults come back only the server can say.
    let overwritten = match step.live.as_deref().filter(|_| step.is_recreated_by_us()) {
        Some(live) => normalize(live),
        None => json!(overwritten),
    };
    let claims: Vec<_> = step
        .expansions
        .iter()
        .map(|it| (&it.claim.name, &it.from))
        .collect();
    let hash_of = |part: Value| hash(part.to_string().as_bytes());
    Some(Pin {
        step: word,
        sent: hash(
            (new.to_string()
                + &json!([name, step.hook.events, step.is_applied_before_helm]).to_string())
                .as_bytes(),
        ),
        overwritten: hash_of(json!([
            overwritten,
            claims,
            step.migration.as_ref().map(|it| &it.dropped)
        ])),
    })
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
