//! `helm drift upgrade|install|rollback|uninstall`, and the same commands through the shim: plan, ask, run Helm.

mod execution;
mod hooked;

pub use hooked::{hooked, without_plan};

use super::approval::{self, Approval, Decision};
use super::options::{PLANNING, SHARED, SHARED_HELP, WORKAROUNDS_HELP};
use super::output;
use super::planner::{Planner, Proposal};
use crate::apply::recreate;
use crate::clients::helm::{Args, Verb};
use crate::os::terminal::{self, Stream};
use crate::report::{Format, Report};
use crate::util::error::{Error, Exit, Result};

pub fn help(verb: Verb) -> String {
    let (usage, examples) = match verb {
        Verb::Upgrade => (
            "RELEASE CHART",
            "upgrade shop ./chart -f prod.yaml --wait\n  helm drift upgrade shop ./chart --recreate --allow recreate\n  helm drift upgrade shop ./chart --yes --expect 5f3c0a9e41d27b68",
        ),
        Verb::Install => (
            "RELEASE CHART",
            "install shop ./chart -n prod --create-namespace\n  helm drift install shop ./chart --take-ownership --dry-run",
        ),
        Verb::Rollback => ("RELEASE [REVISION]", "rollback shop\n  helm drift rollback shop 6 --dry-run"),
        Verb::Uninstall => ("RELEASE...", "uninstall shop --dry-run\n  helm drift uninstall shop --allow delete-data"),
    };
    let verb = verb.name();
    format!(
        "Show what `helm {verb}` will do, ask, then run it with the same arguments.

Usage:
  helm drift {verb} {usage} [HELM FLAGS]

Flags:
      --dry-run              stop after the plan; -o is then ours, and otherwise Helm's
  -y, --yes                  agree to a plan without risks
      --allow RISKS          accept replace, recreate, take-ownership, delete-data or crd-data-loss
      --expect DIGEST        run only if the plan still has this digest
      --ignore-blockers      run Helm although the plan says that it will fail
{WORKAROUNDS_HELP}{SHARED_HELP}
Exit 3 means that Helm would fail, and exit 4 that there was no consent. Nothing is written in either case.

Examples:
  helm drift {examples}
"
    )
}

pub async fn run(verb: Verb, words: Vec<String>) -> Result<Exit> {
    let args = Args::parse(verb, words, &[&SHARED[..], &PLANNING].concat())?;
    if args.is_set("help") {
        return super::print(&help(verb));
    }
    let approval = Approval::from_args(&args)?;
    let planner = Planner::prepare(args).await?;
    if planner.args.is_dry_run() {
        let findings = propose_all(&planner, false).await?.into_iter().map(|proposal| proposal.plan.findings);
        return output::finish(&planner.report(findings.collect()), &planner.args);
    }
    let proposals = propose_all(&planner, true).await?;
    negotiate(&planner, proposals, &approval).await
}

async fn propose_all(planner: &Planner, will_write: bool) -> Result<Vec<Proposal>> {
    let (verb, positionals) = (planner.args.verb(), planner.args.positionals());
    let releases = match (verb, positionals.len()) {
        (Verb::Uninstall, 1..) => positionals,
        (_, 1 | 2) => &positionals[..1],
        _ => {
            return Err(
                Error::new("name one release").hint(format!("`helm drift {} --help` shows the usage", verb.name()))
            );
        }
    };
    let mut proposals = Vec::new();
    for release in releases {
        proposals.push(planner.propose(release, will_write).await?);
    }
    Ok(proposals)
}

/// Shows the plans on stderr, since stdout is Helm's. The error is for a plan with unread parts.
fn show(planner: &Planner, proposals: &[Proposal]) -> Result<Report> {
    let report = planner.report(proposals.iter().map(|proposal| proposal.plan.findings.clone()).collect());
    output::show(&report, Format::Text, Stream::Stderr, &planner.args)?;
    terminal::say("");
    output::incomplete(&report).map_or(Ok(report), Err)
}

/// Asks until the user has agreed to a plan that still holds, and carries it out.
async fn negotiate(planner: &Planner, mut proposals: Vec<Proposal>, approval: &Approval) -> Result<Exit> {
    loop {
        let report = show(planner, &proposals)?;
        if proposals.iter().any(|proposal| recreate::would_trap_a_rollback(&proposal.plan)) {
            terminal::say("Nothing was changed.");
            return Ok(Exit::Blocked);
        }
        let (mut consent, mut was_asked) = (None, false);
        for (findings, proposal) in report.releases().iter().zip(&proposals) {
            match approval::ask(findings, approval, &proposal.plan.strategy.settings).await? {
                Decision::Agreed { consent: given, after_waiting } => {
                    (consent, was_asked) = (Some(given), was_asked || after_waiting)
                }
                Decision::Stopped(exit) => return Ok(exit),
            }
        }
        if was_asked {
            let agreed = std::mem::replace(&mut proposals, propose_all(planner, true).await?);
            if !agreed.iter().zip(&proposals).all(|(agreed, fresh)| agreed.is_same_as(fresh)) {
                terminal::say(
                    "\nThe release or its objects changed while the question was open. This is the plan now.\n",
                );
                continue;
            }
        }
        return match consent {
            Some(consent) => execution::carry_out(planner, proposals, &consent).await,
            None => Ok(Exit::Done),
        };
    }
}
