//! While Helm waits, says which workloads and hooks are not ready, and why.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::output::Output;
use crate::findings::{Diagnosis, Findings, Source};
use crate::health;
use crate::os::terminal;
use crate::plan::PredictedStep;
use crate::planner::{Plan, Preview, Session};
use crate::report::sentences;

const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Prints a line whenever something changes, until it is dropped. Helm writes to the same terminal,
/// so nothing is redrawn.
pub async fn follow(plan: &Plan, session: &Session, output: &Output<'_>) {
    let (mut seen, mut said) = (BTreeMap::new(), BTreeMap::<String, String>::new());
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        for preview in plan.previews() {
            let Some(live) = awaited_objects(preview, session).await else {
                continue;
            };
            let (unhealthy, _) = session.unhealthy(&live).await;
            if seen
                .insert(&preview.findings.name, unhealthy.clone())
                .unwrap_or_default()
                == unhealthy
            {
                continue;
            }
            // Events and pods can quote a secret.
            let diagnosis = Some(Diagnosis {
                unhealthy,
                ..Diagnosis::default()
            });
            let report = output.report(
                vec![Findings {
                    diagnosis,
                    ..preview.findings.clone()
                }],
                Vec::new(),
            );
            let unhealthy = report
                .releases()
                .iter()
                .filter_map(|it| it.diagnosis.as_ref())
                .flat_map(|it| &it.unhealthy);
            let lines: BTreeMap<_, _> = unhealthy
                .map(|it| (it.subject.to_string(), sentences::waiting(it)))
                .collect();
            for subject in said.keys().filter(|it| !lines.contains_key(*it)) {
                terminal::say(&format!("No longer waiting for {subject}."));
            }
            lines
                .iter()
                .filter(|(subject, line)| said.get(*subject) != Some(line))
                .for_each(|(_, line)| terminal::say(line));
            said = lines;
        }
    }
}

/// The live objects that Helm waits for. `None` if one of them cannot be read just now.
async fn awaited_objects(preview: &Preview, session: &Session) -> Option<Vec<Arc<Value>>> {
    let is_awaited = |step: &&PredictedStep| {
        let is_hooks_pod =
            step.source == Source::Hook && ["Job", "Pod"].contains(&step.id.kind.as_str());
        let is_in_manifest = step.source == Source::Manifest
            && preview.flags.waits
            && (step.id.kind != "Job" || preview.flags.waits_for_jobs);
        step.writes()
            && health::is_awaited(&step.id)
            && !step.id.name.is_empty()
            && (is_hooks_pod || is_in_manifest)
    };
    let (steps, targets): (Vec<_>, Vec<_>) = preview
        .steps
        .iter()
        .filter(is_awaited)
        .filter_map(|it| Some((it, it.address()?)))
        .unzip();
    let fetched = session
        .cluster
        .fetch_all(&targets)
        .await
        .into_iter()
        .collect::<Result<Vec<_>, _>>()
        .ok()?;
    // Until Helm gets to a hook, what is there is that of an earlier run.
    let is_earlier = |step: &PredictedStep, live: &Value| {
        step.creates()
            && step
                .live
                .as_deref()
                .is_some_and(|it| it["metadata"]["uid"] == live["metadata"]["uid"])
    };
    let current = steps
        .into_iter()
        .zip(fetched)
        .filter_map(|(step, live)| live.filter(|it| !is_earlier(step, it)));
    Some(current.map(Arc::new).collect())
}
