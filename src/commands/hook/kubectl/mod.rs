//! The guard in front of `kubectl replace --force` and `kubectl apply --force`.

mod invocation;
mod prediction;
mod preview;
mod program;

use jiff::Timestamp;

pub use self::invocation::Invocation;
use self::program::Kubectl;
use crate::config::RiskReason;
use crate::consent::{self, Consent, Question};
use crate::error::{Error, Exit, Result};
use crate::helm::parse_bool;
use crate::plan::Findings;
use crate::report::{Format, Look};
use crate::terminal::{self, Stream, prompt};
use crate::text::count;

pub async fn guard(invocation: Invocation, words: Vec<String>) -> Result<Exit> {
    let kubectl = Kubectl::prepare(&invocation).await?;
    let decision = match preview::plan(&kubectl, &invocation).await {
        Ok(report) => {
            let plan = &report.releases()[0];
            if !plan.risks.is_empty() {
                let look = Look { colour: Stream::Stderr.takes_colour(), now: Timestamp::now() };
                Stream::Stderr.write(&report.render(Format::Text, look)?)?;
            }
            decide(plan).await?
        }
        Err(error) => decide_without_plan(error).await?,
    };
    match decision {
        Ok(consent) => kubectl.run(&words, &consent).await,
        Err(exit) => Ok(exit),
    }
}

async fn decide(plan: &Findings) -> Result<Result<Consent, Exit>> {
    let variable = |name| std::env::var(name).unwrap_or_default();
    if !plan.blockers.is_empty() && parse_bool(&variable("HELM_DRIFT_IGNORE_BLOCKERS")) != Some(true) {
        terminal::say("Nothing was changed. To go ahead all the same, set HELM_DRIFT_IGNORE_BLOCKERS=1.");
        return Ok(Err(Exit::Blocked));
    }
    let allowed = variable("HELM_DRIFT_ALLOW");
    let allowed = allowed.split(',').map(str::trim).filter(|word| !word.is_empty()).map(str::parse);
    let allowed: Vec<RiskReason> = allowed.collect::<Result<_>>().map_err(|error| error.context("HELM_DRIFT_ALLOW"))?;
    let mut risks: Vec<RiskReason> = plan.risks.iter().map(|risk| risk.reason).collect();
    risks.sort();
    risks.dedup();
    let doomed: Vec<_> = plan.risks.iter().filter(|risk| risk.reason == RiskReason::Recreate).collect();
    let text = format!("Delete {} in {} (context {})?", count(doomed.len(), "object"), plan.namespace, plan.context);
    let flag = format!("HELM_DRIFT_ALLOW={}", risks.iter().map(ToString::to_string).collect::<Vec<_>>().join(","));
    let question = match &doomed[..] {
        _ if risks.iter().all(|risk| allowed.contains(risk)) => Question::Routine { text: &text, answered: true },
        [only] => Question::Risky { text: &text, word: &only.name, flag: &flag },
        _ => Question::Risky { text: &text, word: "delete", flag: &flag },
    };
    Ok(consent::ask(question).await?.ok_or(Exit::Declined))
}

async fn decide_without_plan(error: Error) -> Result<Result<Consent, Exit>> {
    terminal::fail(&error.context("this command could not be planned"));
    if !prompt::possible() {
        terminal::say("Nothing was changed. To run it without a plan, set HELM_DRIFT_HOOK=off.");
        return Ok(Err(Exit::Error));
    }
    let question = Question::Routine { text: "Run it without a plan?", answered: false };
    Ok(consent::ask(question).await?.ok_or(Exit::Declined))
}
