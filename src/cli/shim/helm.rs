//! The guard in front of plain `helm upgrade` and its kin.

use crate::cli::confirm::{self, Reviewer};
use crate::cli::flags::{OutputFlags, PlanFlags, SessionFlags};
use crate::cli::output::Output;
use crate::cli::{guard, plan_flags};
use crate::clients::helm::{Args, Helm, Verb};
use crate::config::{Config, CrdPolicy};
use crate::consent::policy::Policy;
use crate::consent::{Answer, Proposer};
use crate::findings::{BlockerReason, Source};
use crate::os::log;
use crate::os::terminal::{self, prompt};
use crate::plan::{Flags, PredictedStep, remedy};
use crate::planner::{Basis, HelmPlanner, Plan, Preview};
use crate::util::error::{Error, Exit, Result};

/// `words` are Helm's whole command line without the verb. None of them is ours.
pub async fn guard(verb: Verb, words: Vec<String>) -> Result<Exit> {
    let policy = super::policy_from_environment()?;
    let mut args = Args::parse(verb, words, &[])?;
    log::start(args.is_set("debug"));
    let (helm, planner) = match SessionFlags::default().pin(&mut args) {
        Ok((helm, snapshot)) => match HelmPlanner::prepare(helm.clone(), snapshot, args.clone(), None).await {
            // What came through a pipe is gone, and Helm would silently run without it.
            Err(error) if args.reads_a_pipe() => return Err(error),
            planner => (helm, planner),
        },
        Err(error) => (Helm::locate()?, Err(error)),
    };
    let colour = OutputFlags::coloured_as_helm(&args);
    let mut shim = Shim { helm, args, planner, policy, colour, workarounds: PlanFlags::default(), failure: None };
    let ending = confirm::run(&mut shim).await?;
    match &shim.planner {
        Ok(planner) => guard::conclude(ending, planner, &shim.output(&planner.session.config)).await,
        Err(_) => Ok(ending.exit),
    }
}

struct Shim {
    /// These two run the command if there is no planner.
    helm: Helm,
    args: Args,
    planner: Result<HelmPlanner>,
    policy: Policy,
    colour: OutputFlags,
    /// Chosen at a question, on top of the config.
    workarounds: PlanFlags,
    /// Why the last plan, once it was shown, turned out to be of no use.
    failure: Option<Error>,
}

impl Proposer for Shim {
    type Plan = Plan;

    async fn plan(&mut self) -> Result<Plan> {
        let planner = match &self.planner {
            Ok(planner) => planner,
            Err(error) => return Ok(Plan::unplanned(error.clone(), self.helm.launch(&self.args), None)),
        };
        let choose = |settings: &_| {
            let (flags, note) = plan_flags::resolve(&self.workarounds, &planner.args, settings)?;
            Ok((Flags { is_plain_helm: true, ..flags }, note))
        };
        let planned = match self.failure.take() {
            Some(failure) => Err(failure),
            None => planner.plan(&choose).await,
        };
        let unplanned =
            |error| Plan::unplanned(error, planner.helm.launch(&planner.args), Some(&planner.session.cluster));
        let mut plan = planned.unwrap_or_else(unplanned);
        if let Basis::Previews(previews) = &mut plan.basis {
            previews.iter_mut().for_each(soften_blockers);
        }
        Ok(plan)
    }

    async fn review(&mut self, plan: &Plan, has_changed: bool) -> Result<Answer> {
        let fallback = Config::default();
        let output = self.output(self.planner.as_ref().map_or(&fallback, |planner| &planner.session.config));
        let is_stopped = |it: &Preview| prompt::possible() && self.policy.is_blocked(&it.findings, &it.settings);
        if !plan.previews().iter().any(|preview| is_stopped(preview) || !preview.findings.unread.is_empty()) {
            return Reviewer { output, policy: &self.policy }.before_program(plan, has_changed).await;
        }
        self.failure = output.show_aside(&output.report(plan.findings(), Vec::new())).err();
        if self.failure.is_some() || choose_workaround(&mut self.workarounds, plan).await? {
            return Ok(Answer::PlanAgain);
        }
        if !prompt::confirm(&format!("Run helm {} all the same?", self.args.verb().name())).await? {
            terminal::say("Nothing was changed.");
            return Ok(Answer::Stop(Exit::Blocked));
        }
        self.policy.ignores_blockers = Some(true);
        Ok(Answer::PlanAgain)
    }
}

impl Shim {
    fn output<'a>(&'a self, config: &'a Config) -> Output<'a> {
        Output::new(&self.colour, config, self.planner.as_ref().map_or(&self.args, |planner| &planner.args))
    }
}

/// No dry run can see what a hook will do, so a blocker that one could clear only warns.
fn soften_blockers(Preview { findings, .. }: &mut Preview) {
    for blocker in findings.blockers.extract_if(.., |blocker| blocker.follows_hooks) {
        let (kind, name, message) = (blocker.kind, blocker.name, blocker.message);
        findings
            .notes
            .push(format!("Warning: {kind}/{name} will be refused unless a hook clears this first: {message}"));
    }
}

/// Offers each workaround that could clear a blocker. True once one is taken.
async fn choose_workaround(chosen: &mut PlanFlags, plan: &Plan) -> Result<bool> {
    let steps = || plan.previews().iter().flat_map(|preview| &preview.steps);
    let has = |reason| steps().any(|step| step.has_problem(reason));
    let can_be_recreated = |step: &PredictedStep| {
        step.has_problem(BlockerReason::Immutable) && step.could_be_recreated && remedy::never_recreated(step).is_none()
    };
    let brings_crds = steps().any(|step| step.id.is_crd() && step.source != Source::Hook && step.new.is_some());
    let offer =
        async |helps: bool, way: &str| Ok::<_, Error>(helps && prompt::confirm(&format!("Plan again, {way}?")).await?);
    if offer(chosen.fix_apis.is_none() && has(BlockerReason::RemovedApi), "repairing the stored release first").await? {
        chosen.fix_apis = Some(true);
    } else if offer(
        chosen.crds.is_none() && brings_crds && has(BlockerReason::MissingCrd),
        "applying the chart's CRDs first",
    )
    .await?
    {
        chosen.crds = Some(CrdPolicy::Update);
    } else if offer(
        chosen.recreate.is_none() && steps().any(can_be_recreated),
        "recreating what an immutable field blocks",
    )
    .await?
    {
        chosen.recreate = Some(true);
    } else {
        return Ok(false);
    }
    Ok(true)
}
