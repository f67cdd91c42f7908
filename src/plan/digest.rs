//! A short name for a plan, by which a reviewed plan is recognised later.
//!
//! It covers what Helm will send and the live values that it will overwrite. It leaves out volatile values, and the
//! server's defaults, so that a reviewer without write access arrives at the same digest as the deployer.

use ring::digest::{Context, SHA256};
use serde_json::{Value, json};

use super::{Findings, ObjectReport, Source, Step, essence};
use crate::parallel;

const BYTES: usize = 8;

/// `findings.objects` belong to `steps`, in order, and ignore rules have not been applied.
pub fn of(findings: &Findings, steps: &[Step]) -> String {
    let mut hash = Context::new(&SHA256);
    let mut add = |json: String| hash.update(json.as_bytes());
    add(json!([findings.name, findings.namespace, findings.operation, findings.revision, findings.method]).to_string());
    let covered = steps.iter().zip(&findings.objects).filter(|(step, _)| step.source != Source::Crds || step.writes());
    let covered: Vec<_> = covered.collect();
    parallel::map(&covered, |(step, report)| describe(step, report).to_string()).into_iter().for_each(&mut add);
    findings.risks.iter().for_each(|risk| add(json!([risk.reason, risk.kind, risk.name]).to_string()));
    hash.finish().as_ref()[..BYTES].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn describe(step: &Step, report: &ObjectReport) -> Value {
    let Some(mut new) = step.new.as_deref().map(essence::of) else {
        return json!([report.kind, report.namespace, report.name, report.action]);
    };
    // From the back, so that removing an item does not move the next one.
    for path in step.volatile.iter().rev() {
        path.remove(&mut new);
    }
    // Whether an earlier run's hook object is still there changes nothing about what runs.
    if step.source == Source::Hook {
        return json!([step.events, new]);
    }
    let overwritten = report.changes.iter().filter(|change| change.is_write() && !change.volatile);
    let overwritten: Vec<_> =
        overwritten.filter_map(|change| Some((change.path.to_string(), change.live.as_ref()?))).collect();
    json!([new, step.creates(), step.live.is_some(), step.goes_first, step.converges, overwritten])
}
