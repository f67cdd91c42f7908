//! The guard in front of plain `helm upgrade` and its kin.

use crate::cli::confirm::{self, Reviewer};
use crate::cli::flags::{OutputFlags, PlanFlags, SessionFlags};
use crate::cli::output::Output;
use crate::cli::{guard, plan_flags, waiting};
use crate::clients::helm::{Args, Helm, Verb};
use crate::config::CrdPolicy;
use crate::consent::Answer;
use crate::consent::policy::Policy;
use crate::findings::{Blocker, BlockerReason, Source};
use crate::os::log;
use crate::os::terminal::{self, prompt};
use crate::plan::{Flags, PredictedStep, remedy};
use crate::planner::{Basis, HelmPlanner, Plan, Preview};
use crate::util::error::{Exit, Result};
use std::cell::Cell;

/// `words` are Helm's whole command line without the verb. None of them is ours.
pub async fn guard(verb: Verb, words: Vec<String>) -> Result<Exit> {
    let policy = super::policy_from_environment()?;
    let mut args = Args::parse(verb, words, &[])?;
    log::start(args.is_set("debug"));
    let colour = OutputFlags::coloured_as_helm(&args);
    let (helm, error) = match SessionFlags::default().pin(&mut args) {
        Ok((helm, snapshot)) => {
            match HelmPlanner::prepare(helm.clone(), snapshot, args.clone(), None).await {
                Ok(planner) => return guard_planned(&planner, &policy, &colour).await,
                // What came through a pipe is gone, and Helm would silently run without it.
                Err(error) if args.reads_a_pipe() => return Err(error),
                Err(error) => (helm, error),
            }
        }
        Err(error) => (Helm::locate()?, error),
    };
    let plan = async || Ok(Plan::unplanned(error.clone(), helm.launch(&args), None));
    Ok(
        confirm::run(plan, async |_, _| confirm::ask_without_plan(&error).await)
            .await?
            .exit,
    )
}

async fn guard_planned(
    planner: &HelmPlanner,
    policy: &Policy,
    colour: &OutputFlags,
) -> Result<Exit> {
    let HelmPlanner {
        session,
        helm,
        args,
        ..
    } = planner;
    // The flags that the answers so far amount to, and why the last plan turned out to be of no use
    // once it was shown.
    let (chosen, failure) = (Cell::new(PlanFlags::default()), Cell::new(None));
    let choose = |settings: &_| {
        let (flags, note) = plan_flags::resolve(&chosen.get(), args, settings)?;
        Ok((
            Flags {
                is_plain_helm: true,
                ..flags
            },
            note,
        ))
    };
    let plan = async || {
        let planned = match failure.take() {
            Some(failure) => Err(failure),
            None => planner.plan(&choose).await.map(soften_blockers),
        };
        Ok(planned.unwrap_or_else(|error| {
            Plan::unplanned(error, helm.launch(args), Some(&session.cluster))
        }))
    };
    let output = Output::new(colour, session, args);
    let review = async |plan: &Plan, has_changed| {
        let policy = &Policy {
            ignores_blockers: chosen.get().ignore_blockers.or(policy.ignores_blockers),
            ..policy.clone()
        };
        let is_stopped =
            |it: &Preview| prompt::possible() && policy.is_blocked(&it.findings, &it.settings);
        if !plan
            .previews()
            .iter()
            .any(|preview| is_stopped(preview) || !preview.findings.unread.is_empty())
        {
            return Reviewer { output, policy }
                .before_program(plan, has_changed)
                .await;
        }
        if let Err(unread) = output.show_aside(&output.report(plan.findings(), Vec::new())) {
            failure.set(Some(unread));
        } else if let Some(flags) = choose_way_on(chosen.get(), plan, args.verb()).await? {
            chosen.set(flags);
        } else {
            terminal::say("Nothing was changed.");
            return Ok(Answer::Stop(Exit::Blocked));
        }
        Ok(Answer::PlanAgain)
    };
    let follow = async |plan: &Plan| waiting::follow(plan, session, &output).await;
    guard::conclude(
        confirm::run_and_follow(plan, review, follow).await?,
        planner,
        &output,
    )
    .await
}

/// No dry run can see what a hook will do, so a blocker that one could clear only warns.
fn soften_blockers(mut plan: Plan) -> Plan {
    let Basis::Previews(previews) = &mut plan.basis else {
        return plan;
    };
    for Preview { findings, .. } in previews {
        for Blocker {
            subject, message, ..
        } in findings
            .blockers
            .extract_if(.., |blocker| blocker.follows_hooks)
        {
            findings.notes.push(format!(
                "Warning: {subject} will be refused unless a hook clears this first: {message}"
            ));
        }
    }
    plan
}

/// Offers each workaround that could clear a blocker, and then to pass it, until one offer is
/// taken.
async fn choose_way_on(chosen: PlanFlags, plan: &Plan, verb: Verb) -> Result<Option<PlanFlags>> {
    let steps = || plan.previews().iter().flat_map(|preview| &preview.steps);
    let has = |reason| steps().any(|step| step.has_problem(reason));
    let can_be_recreated = |step: &PredictedStep| {
        step.has_problem(BlockerReason::Immutable)
            && step.could_be_recreated
            && remedy::never_recreated(step).is_none()
    };
    let brings_crds =
        steps().any(|step| step.id.is_crd() && step.source != Source::Hook && step.new.is_some());
    let workarounds = [
        (
            has(BlockerReason::RemovedApi),
            "repairing the stored release first",
            PlanFlags {
                fix_apis: Some(true),
                ..chosen
            },
        ),
        (
            brings_crds && has(BlockerReason::MissingCrd),
            "applying the chart's CRDs first",
            PlanFlags {
                crds: Some(CrdPolicy::Update),
                ..chosen
            },
        ),
        (
            steps().any(can_be_recreated),
            "recreating what an immutable field blocks",
            PlanFlags {
                recreate: Some(true),
                ..chosen
            },
        ),
    ];
    for (helps, way, flags) in workarounds {
        if helps && flags != chosen && prompt::confirm(&format!("Plan again, {way}?")).await? {
            return Ok(Some(flags));
        }
    }
    let goes_ahead = prompt::confirm(&format!("Run helm {} all the same?", verb.name())).await?;
    Ok(goes_ahead.then_some(PlanFlags {
        ignore_blockers: Some(true),
        ..chosen
    }))
}
