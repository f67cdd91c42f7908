//! Writes a plan's CRDs: for this command, and under `--crds` before Helm runs.

use std::time::Duration;

use serde_json::Value;

use super::writing::{refusal, wait_until};
use crate::clients::cluster::Cluster;
use crate::consent::Consent;
use crate::findings::advice;
use crate::k8s::api::{Request, Verb};
use crate::k8s::object::normalize;
use crate::os::terminal::{self, Progress};
use crate::plan::PredictedStep;
use crate::plan::helm::request;
use crate::planner::Plan;
use crate::util::error::{Error, Result};

const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(60);
const RERUN: &str = "the CRDs applied so far stay; run the same command again to finish";

/// Sends the requests that the plan tried, and waits until each CRD is established. It never deletes one.
pub async fn apply(cluster: &Cluster, plan: &Plan, consent: &Consent) -> Result<()> {
    let steps: Vec<_> =
        plan.steps.iter().filter(|step| step.is_applied_before_helm && step.problems.is_empty()).collect();
    let changes = |step: &&&PredictedStep| step.live.as_deref().map(normalize) != step.after.as_deref().map(normalize);
    for step in steps.iter().filter(changes) {
        let Some(request) = request_for(step, plan) else { continue };
        let written = cluster.write(&request, consent).await;
        written.map_err(|error| refusal(step, &error).context(format!("cannot apply {}", step.id)).hint(RERUN))?;
        terminal::say(&format!("{} {}.", if step.live.is_some() { "Updated" } else { "Created" }, step.id));
    }

    let _progress = Progress::start("Waiting for the CRDs to be established");
    for (step, target) in
        steps.iter().filter(|step| step.id.is_crd()).filter_map(|step| Some((step, step.target.as_ref()?)))
    {
        let is_ready = async || {
            let crd = cluster
                .get(target)
                .await
                .map_err(|error| cluster.explain(&format!("cannot read {}", step.id), &error))?;
            Ok(crd.as_ref().is_some_and(is_established))
        };
        if !wait_until(ESTABLISH_TIMEOUT, is_ready).await? {
            let hint =
                format!("see its conditions with `{}`", advice::kubectl("describe", &step.id, cluster.context()));
            return Err(Error::new(format!("{} was not established within a minute", step.id)).hint(hint));
        }
    }
    Ok(())
}

fn request_for(step: &PredictedStep, plan: &Plan) -> Option<Request> {
    let sent = request::for_step(step, &plan.strategy).ok()?;
    let mut request = sent.request(step)?;
    // Helm would fold its old field manager in first. The plan found no conflict with anyone else.
    if let Verb::Apply { force, .. } = &mut request.verb {
        *force |= sent.migrates;
    }
    Some(request)
}

fn is_established(crd: &Value) -> bool {
    let conditions = crd["status"]["conditions"].as_array().into_iter().flatten();
    conditions.filter(|condition| condition["type"] == "Established").any(|condition| condition["status"] == "True")
}
