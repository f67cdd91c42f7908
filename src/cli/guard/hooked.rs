//! Plain `helm upgrade` and its kin, as the shim hands them over.

use super::{negotiate, propose_all, show};
use crate::cli::approval::Approval;
use crate::cli::planner::{Planner, Proposal, Workaround, pin_connection};
use crate::clients::helm::{Args, Helm, Verb};
use crate::consent::{self, Consent, Question};
use crate::findings::{BlockerReason, Source};
use crate::os::terminal::{self, prompt};
use crate::plan::{PredictedStep, remedy};
use crate::util::error::{Error, Exit, Result};

/// `words` are Helm's whole command line without the verb. None of them is ours.
pub async fn hooked(verb: Verb, words: Vec<String>) -> Result<Exit> {
    let mut approval = Approval::from_environment()?;
    let mut args = Args::parse(verb, words, &[])?;
    let (helm, snapshot) = match pin_connection(&mut args) {
        Ok(pinned) => pinned,
        Err(error) => return run_unplanned(error, &Helm::locate()?, &args).await,
    };
    let mut planner = match Planner::prepare_pinned(helm.clone(), snapshot.clone(), args.clone()).await {
        Ok(planner) => planner,
        // What came through a pipe is gone, and Helm would silently run without it.
        Err(error) if args.reads_a_pipe() => return Err(error),
        Err(error) => return run_unplanned(error, &helm, &args).await,
    };
    planner.is_plain_helm = true;
    loop {
        let mut proposals = match propose_all(&planner, true).await {
            Ok(proposals) => proposals,
            Err(error) => return run_unplanned(error, &planner.helm, &planner.args).await,
        };
        proposals.iter_mut().for_each(soften_blockers);
        let is_stopped = |it: &Proposal| {
            !it.plan.findings.blockers.is_empty() && !approval.passes_blockers(&it.plan.strategy.settings)
        };
        let needs_choice = prompt::possible() && proposals.iter().any(is_stopped);
        if needs_choice || proposals.iter().any(|proposal| !proposal.plan.findings.unread.is_empty()) {
            if let Err(error) = show(&planner, &proposals) {
                return run_unplanned(error, &planner.helm, &planner.args).await;
            }
            if let Some(workaround) = choose_workaround(&planner, &proposals).await? {
                planner.workarounds.push(workaround);
                continue;
            }
            if !prompt::confirm(&format!("Run helm {} all the same?", verb.name())).await? {
                terminal::say("Nothing was changed.");
                return Ok(Exit::Blocked);
            }
            approval.ignores_blockers = Some(true);
            continue;
        }
        return negotiate(&planner, proposals, &approval).await;
    }
}

/// No dry run can see what a hook will do, so a blocker that one could clear only warns.
fn soften_blockers(proposal: &mut Proposal) {
    let findings = &mut proposal.plan.findings;
    for blocker in findings.blockers.extract_if(.., |blocker| blocker.follows_hooks) {
        let (kind, name, message) = (blocker.kind, blocker.name, blocker.message);
        findings
            .notes
            .push(format!("Warning: {kind}/{name} will be refused unless a hook clears this first: {message}"));
    }
}

/// Offers each way out that could clear a blocker, until one is taken.
async fn choose_workaround(planner: &Planner, proposals: &[Proposal]) -> Result<Option<Workaround>> {
    let steps = || proposals.iter().flat_map(|proposal| &proposal.plan.steps);
    let can_be_recreated = |step: &PredictedStep| {
        step.has_problem(BlockerReason::Immutable) && step.could_be_recreated && remedy::never_recreated(step).is_none()
    };
    let brings_crds = steps().any(|step| step.id.is_crd() && step.source != Source::Hook && step.new.is_some());
    let offers = [
        (
            Workaround::FixApis,
            steps().any(|step| step.has_problem(BlockerReason::RemovedApi)),
            "repairing the stored release first",
        ),
        (
            Workaround::UpdateCrds,
            brings_crds && steps().any(|step| step.has_problem(BlockerReason::MissingCrd)),
            "applying the chart's CRDs first",
        ),
        (Workaround::Recreate, steps().any(can_be_recreated), "recreating what an immutable field blocks"),
    ];
    for (workaround, helps, deed) in offers {
        if helps
            && !planner.workarounds.contains(&workaround)
            && prompt::confirm(&format!("Plan again, {deed}?")).await?
        {
            return Ok(Some(workaround));
        }
    }
    Ok(None)
}

async fn run_unplanned(error: Error, helm: &Helm, args: &Args) -> Result<Exit> {
    match without_plan(error).await? {
        Ok(consent) => helm.run(args, &consent).await,
        Err(exit) => Ok(exit),
    }
}

/// Says why there is no plan, and asks whether to go ahead without one.
pub async fn without_plan(error: Error) -> Result<Result<Consent, Exit>> {
    terminal::fail(&error.context("this command could not be planned"));
    if !prompt::possible() {
        terminal::say("Nothing was changed. To run it without a plan, set HELM_DRIFT_HOOK=off.");
        return Ok(Err(Exit::Error));
    }
    let question = Question::Routine { text: "Run it without a plan?", answered: false };
    Ok(consent::ask(question).await?.ok_or(Exit::Declined))
}
