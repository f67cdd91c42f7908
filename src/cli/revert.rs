//! `helm drift revert`: undoes drift in place.

use std::cell::RefCell;
use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::approval::{self, Approval, Decision};
use super::options::{self, SHARED, SHARED_HELP};
use super::output;
use crate::apply::writing::{refusal, wait_until};
use crate::clients::cluster::Cluster;
use crate::clients::helm::{Args, Helm, OwnFlag, Verb};
use crate::consent::Consent;
use crate::findings::Action;
use crate::k8s::api::{ApiError, Target};
use crate::k8s::object::ObjectId;
use crate::os::terminal::{self, Progress};
use crate::plan::{PredictedStep, revert};
use crate::planner::{Plan, RevertRequest, Session};
use crate::util::error::{Error, Exit, Result};
use crate::util::text::{count, shell_word};

const OWN: [OwnFlag; 2] = [OwnFlag::valued("allow"), OwnFlag::switch("dry-run")];
/// How often an object that a controller keeps changing is tried.
const ATTEMPTS: usize = 10;
/// How long a CRD that has just come back may take to serve its kind.
const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(60);
const RERUN: &str = "what was reverted so far stays; run the same command again to finish";

pub fn help() -> String {
    format!(
        "Undo drift in place: restore what was edited or removed, and remove what was added by hand.
Nothing is replaced, no hook runs, and the release gets no new revision.

Usage:
  helm drift revert RELEASE [KIND/NAME...]

Flags:
      --dry-run              stop after the plan
  -y, --yes                  agree to a plan without risks
      --allow RISKS          accept take-ownership, delete-data or crd-data-loss
{SHARED_HELP}
Exit 3 means that the server would refuse, and exit 4 that there was no consent. Nothing is written in either case.

Examples:
  helm drift revert shop -n prod
  helm drift revert shop Deployment/web ConfigMap/settings --yes
"
    )
}

pub async fn run(words: Vec<String>) -> Result<Exit> {
    let args = Args::parse(Verb::Uninstall, words, &[&SHARED[..], &OWN].concat())?;
    if args.is_set("help") {
        return super::print(&help());
    }
    check_usage(&args)?;
    // The config's `ignoreBlockers` is a bet on Helm. Here the blockers are answers to our own requests.
    let approval = Approval { ignores_blockers: Some(false), ..Approval::from_args(&args)? };
    let command = Revert { helm: Helm::locate()?, session: options::open(&args).await?, args: &args };
    let plan = command.plan().await?;
    let report = output::report(&command.session, &args, vec![plan.findings.clone()], Vec::new());
    let exit = output::finish(&report, &args)?;
    if args.is_dry_run() || matches!(exit, Exit::Error | Exit::Blocked) || writes(&plan).is_empty() {
        return Ok(exit);
    }
    command.negotiate(plan, &approval).await
}

fn check_usage(args: &Args) -> Result<()> {
    const HINT: &str = "`helm drift revert --help` shows the usage";
    args.refuse_unknown_flags("helm drift revert")?;
    let is_ours = |flag: &str| SHARED.iter().chain(&OWN).any(|own| own.long == flag);
    let is_general = |flag: &str| {
        flag.starts_with("kube")
            || ["output", "namespace", "qps", "burst-limit", "debug", "color", "colour"].contains(&flag)
    };
    if let Some((flag, _)) = args.flags().find(|(flag, _)| !is_ours(flag) && !is_general(flag)) {
        return Err(Error::new(format!("--{flag} is for Helm, which a revert does not run")).hint(HINT));
    }
    let Some((_, objects)) = args.positionals().split_first() else {
        return Err(Error::new("name a release").hint(HINT));
    };
    match objects.iter().find(|word| !word.contains('/')) {
        Some(word) => {
            Err(Error::new(format!("{word:?} names no object")).hint("write KIND/NAME, as in Deployment/web"))
        }
        None => output::format(args).map(drop),
    }
}

struct Revert<'a> {
    helm: Helm,
    session: Session,
    args: &'a Args,
}

impl Revert<'_> {
    async fn plan(&self) -> Result<Plan> {
        let progress = Progress::start("Reading the release");
        let (release, names) = (&self.args.positionals()[0], &self.args.positionals()[1..]);
        let matched = RefCell::new(HashSet::new());
        let is_chosen = |id: &ObjectId| {
            let its: Vec<_> = names.iter().filter(|name| is_name_of(name, id)).collect();
            matched.borrow_mut().extend(its.iter().copied());
            names.is_empty() || !its.is_empty()
        };
        for _ in 0..ATTEMPTS {
            let history = super::diff::select(&self.session, self.args).await?.remove(0);
            let will_write = !self.args.is_dry_run();
            let order = RevertRequest { helm: &self.helm, history: &history, is_chosen: &is_chosen, will_write };
            let Some(plan) = self.session.plan_revert(&order, &progress).await? else { continue };
            return match names.iter().find(|name| !matched.borrow().contains(name)) {
                Some(name) => Err(Error::new(format!("release {release} has no {name}"))
                    .hint(format!("`helm drift diff {}` names what has drifted", shell_word(release)))),
                None => Ok(plan),
            };
        }
        Err(keeps_changing())
    }

    /// Writes only what has been agreed to. When anything else comes up, it shows the new plan and asks again.
    async fn negotiate(&self, mut plan: Plan, approval: &Approval) -> Result<Exit> {
        let mut setbacks = 0;
        loop {
            terminal::say("");
            let (consent, mut is_outdated) =
                match approval::ask(&plan.findings, approval, &plan.strategy.settings).await? {
                    Decision::Agreed { consent, after_waiting } => (consent, after_waiting),
                    Decision::Stopped(exit) => return Ok(exit),
                };
            let agreed = writes(&plan);
            loop {
                if is_outdated {
                    plan = self.plan().await?;
                    if !plan.findings.is_sound() || !writes(&plan).is_subset(&agreed) {
                        break;
                    }
                }
                match carry_out(&self.session.cluster, &plan, &consent).await? {
                    Outcome::Finished => return Ok(Exit::Done),
                    Outcome::Outdated { written: 0 } if setbacks >= ATTEMPTS => return Err(keeps_changing()),
                    Outcome::Outdated { written } => setbacks += usize::from(written == 0),
                }
                is_outdated = true;
            }
            let report = output::report(&self.session, self.args, vec![plan.findings.clone()], Vec::new());
            if !output::show_again(&report, self.args)? {
                return Ok(Exit::Blocked);
            }
        }
    }
}

/// `Deployment/web`, in any letter case and with or without the API group, as kubectl prints it.
fn is_name_of(name: &str, id: &ObjectId) -> bool {
    name.split_once('/').is_some_and(|(kind, name)| {
        name == id.name
            && [id.kind.clone(), format!("{}.{}", id.kind, id.group())].iter().any(|it| it.eq_ignore_ascii_case(kind))
    })
}

fn keeps_changing() -> Error {
    Error::new("the release's objects keep changing").hint("wait until they have settled, or name the others")
}

/// One text for each write of the plan, which stays the same while only a status changes.
fn writes(plan: &Plan) -> HashSet<String> {
    let objects = plan.steps.iter().zip(&plan.findings.objects);
    let reverts = objects.filter(|(_, report)| report.action != Action::None).map(|(step, report)| {
        let changes: Vec<_> = report.changes.iter().map(|it| (it.path.to_string(), &it.live, &it.stored)).collect();
        let risks = plan.findings.risks.iter().filter(|it| report.is(&it.kind, it.namespace.as_deref(), &it.name));
        let uid = step.live.as_deref().map(|live| &live["metadata"]["uid"]);
        json!([plan.findings.revision, step.id.to_string(), step.id.namespace, uid, changes, risks.collect::<Vec<_>>()])
    });
    let unfinished = plan.steps.iter().filter(|step| {
        let parts = step.target.as_ref().zip(step.live.as_deref()).zip(step.new.as_deref());
        parts.is_some_and(|((target, live), stated)| revert::handover(target, live, stated).is_some())
    });
    reverts
        .chain(unfinished.map(|step| json!([step.id.to_string(), step.id.namespace])))
        .map(|it| it.to_string())
        .collect()
}

enum Outcome {
    Finished,
    /// An object is no longer what the plan saw. `written` objects were reverted before it.
    Outdated {
        written: usize,
    },
}

async fn carry_out(cluster: &Cluster, plan: &Plan, consent: &Consent) -> Result<Outcome> {
    let mut written = 0;
    for (step, report) in plan.steps.iter().zip(&plan.findings.objects) {
        let Some(target) = step.address() else { continue };
        let failed = |error: Error| error.context(format!("cannot revert {}", step.id)).hint(RERUN);
        let mut live = step.live.as_deref().cloned();
        if let Some(request) = revert::request(step, &target, &plan.strategy).filter(|_| report.action != Action::None)
        {
            if step.target.is_none() {
                wait_until(ESTABLISH_TIMEOUT, async || {
                    Ok(cluster.dry_run(&request).await.err().and_then(|it| it.code()) != Some(404))
                })
                .await?;
            }
            match cluster.write(&request, consent).await {
                Ok(reply) => live = Some(reply.object),
                Err(error) if is_outdated(&error, step) => return Ok(Outcome::Outdated { written }),
                Err(error) => return Err(failed(refusal(step, &error))),
            }
            written += 1;
            terminal::say(&match step.live {
                Some(_) => format!("Reverted {} of {}.", count(report.changes.len(), "field"), step.id),
                None => format!("Created {}.", step.id),
            });
        }
        hand_over(cluster, step, &target, live, consent).await.map_err(failed)?;
    }
    Ok(Outcome::Finished)
}

fn is_outdated(error: &ApiError, step: &PredictedStep) -> bool {
    error.code() == Some(409) || error.code() == Some(404) && step.live.is_some()
}

/// Makes Helm the owner of what a revert wrote, so that its next apply meets no conflict.
async fn hand_over(
    cluster: &Cluster,
    step: &PredictedStep,
    target: &Target,
    mut live: Option<Value>,
    consent: &Consent,
) -> Result<()> {
    for _ in 0..ATTEMPTS {
        let request =
            live.as_ref().zip(step.new.as_deref()).and_then(|(live, new)| revert::handover(target, live, new));
        let Some(request) = request else { return Ok(()) };
        match cluster.write(&request, consent).await {
            Ok(_) => return Ok(()),
            Err(error) if is_outdated(&error, step) => {
                live = cluster.get(target).await.map_err(|error| cluster.explain("cannot read it", &error))?;
            }
            Err(error) => return Err(refusal(step, &error).context("cannot hand its fields to Helm")),
        }
    }
    Err(Error::new("it keeps changing, so its fields could not be handed to Helm"))
}
