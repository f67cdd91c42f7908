//! Carries out an agreed plan: our ways out, then Helm, then a look at what became of it.

use crate::apply::crds;
use crate::apply::recreate::Recreation;
use crate::apply::writing::refusal;
use crate::cli::planner::{Planner, Proposal};
use crate::clients::cluster::Cluster;
use crate::clients::helm::Args;
use crate::consent::Consent;
use crate::findings::{Findings, Operation};
use crate::k8s::api::Request;
use crate::os::terminal;
use crate::plan::{PredictedStep, converge, surprises};
use crate::planner::Plan;
use crate::util::error::{Error, Exit, Result};

/// How often `--converge` tries an object that a controller keeps changing.
const CONVERGE_ATTEMPTS: usize = 5;

pub async fn carry_out(planner: &Planner, proposals: Vec<Proposal>, consent: &Consent) -> Result<Exit> {
    let cluster = &planner.session.cluster;
    let args = helm_args(&planner.args, proposals.first().map(|proposal| &proposal.plan));
    let writes_first = |step: &PredictedStep| step.is_applied_before_helm || step.is_recreated_by_us();
    if proposals.iter().any(|it| it.repair.is_some() || it.plan.steps.iter().any(writes_first)) {
        planner.helm.check_flags(&args).await?;
    }
    let mut plans = Vec::new();
    for Proposal { plan, repair } in proposals {
        if let Some(repair) = repair {
            repair.carry_out(cluster, consent).await?;
        }
        crds::apply(cluster, &plan, consent).await?;
        plans.push(plan);
    }

    let exit = Recreation::of(cluster, &plans).around(planner.helm.run(&args, consent), consent).await?;
    if exit.code() != 0 {
        return Ok(exit);
    }

    for plan in &plans {
        for step in plan.steps.iter().filter(|step| !step.converged.is_empty()) {
            converge(cluster, step, consent).await?;
        }
        report_surprises(planner, plan).await;
    }
    Ok(exit)
}

/// The user's arguments, and what the config and `--crds` add to them.
fn helm_args(given: &Args, plan: Option<&Plan>) -> Args {
    let mut args = given.clone();
    let Some(Plan { strategy, .. }) = plan else { return args };
    if strategy.flags.force && !args.is_set("force") && !args.is_set("force-replace") {
        args.push(strategy.force_flag(), None);
    }
    if strategy.flags.crds.is_some() && strategy.operation() == Operation::Install {
        args.push("skip-crds", None);
    }
    args
}

async fn converge(cluster: &Cluster, step: &PredictedStep, consent: &Consent) -> Result<()> {
    let Some(target) = &step.target else { return Ok(()) };
    let failed = |error: Error| {
        error
            .context(format!("Helm has finished, but --converge could not set {}", step.id))
            .hint("run the same command again")
    };
    for _ in 0..CONVERGE_ATTEMPTS {
        let live = cluster.get(target).await.map_err(|error| failed(cluster.explain("cannot read it", &error)))?;
        let Some((live, wanted)) =
            live.as_ref().and_then(|live| Some((live, converge::assigned(live, &step.converged)?)))
        else {
            return Ok(());
        };
        match cluster.write(&Request::as_helm(target, converge::patch(live, &wanted)), consent).await {
            Ok(_) => {
                terminal::say(&format!("Converged {}.", step.id));
                return Ok(());
            }
            Err(error) if error.code() == Some(409) => {}
            Err(error) => return Err(failed(refusal(step, &error))),
        }
    }
    Err(failed(Error::new("it keeps changing")))
}

async fn report_surprises(planner: &Planner, plan: &Plan) {
    let cluster = &planner.session.cluster;
    let checked: Vec<_> = plan
        .steps
        .iter()
        .filter(|step| surprises::is_checkable(step))
        .filter_map(|step| Some((step, step.address()?)))
        .collect();
    let targets: Vec<_> = checked.iter().map(|(_, target)| target.clone()).collect();
    let surprises = checked.iter().zip(cluster.fetch_all(&targets).await).filter_map(|((step, _), fetched)| {
        let surprise = match fetched {
            Ok(actual) => surprises::surprise(step, actual.as_ref())?,
            Err(error) => format!("could not be read: {error}"),
        };
        Some(format!("\n  {} {surprise}", step.id))
    });
    let notes: Vec<_> = surprises.collect();
    if notes.is_empty() {
        return terminal::say("The cluster matches the plan.");
    }
    // The key of a map or a list can be a secret, so these go through the mask too.
    let report = planner.report(vec![Findings { notes, ..plan.findings.clone() }]);
    terminal::warn(&format!("the cluster differs from the plan:{}", report.releases()[0].notes.concat()));
}
