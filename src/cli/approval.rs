//! Whether a plan that has been shown may be carried out.

use std::collections::BTreeSet;

use crate::clients::helm::{Args, parse_bool};
use crate::config::{RiskReason, Settings};
use crate::consent::{self, Consent, Question};
use crate::findings::{Cause, Findings, Operation};
use crate::os::terminal::{self, prompt};
use crate::plan::digest::{self, Agreement};
use crate::util::error::{Exit, Result};
use crate::util::text::count;

const ALLOW_VARIABLE: &str = "HELM_DRIFT_ALLOW";
const IGNORE_BLOCKERS_VARIABLE: &str = "HELM_DRIFT_IGNORE_BLOCKERS";

/// What the user has agreed to in advance.
#[derive(Debug, Clone, Default)]
pub struct Approval {
    pub yes: bool,
    pub allowed: BTreeSet<RiskReason>,
    /// `None` leaves it to the config.
    pub ignores_blockers: Option<bool>,
    /// The digests that may run; any, if there are none.
    pub expected: Vec<String>,
    /// The user typed plain `helm` or `kubectl`: a routine plan needs no answer, and variables stand in for flags.
    pub is_hooked: bool,
}

pub enum Decision {
    /// `after_waiting` says that a person was asked, so that time has passed since the plan was made.
    Agreed {
        consent: Consent,
        after_waiting: bool,
    },
    Stopped(Exit),
}

impl Approval {
    pub fn from_args(args: &Args) -> Result<Self> {
        Ok(Self {
            yes: args.is_set("yes"),
            allowed: risks(&args.values("allow").join(",")).map_err(|error| error.context("--allow"))?,
            ignores_blockers: args.switch("ignore-blockers"),
            // An empty value, as from an unset variable, matches no plan.
            expected: args
                .values("expect")
                .iter()
                .flat_map(|digests| digests.split(','))
                .map(|it| it.trim().to_lowercase())
                .collect(),
            is_hooked: false,
        })
    }

    pub fn from_environment() -> Result<Self> {
        let variable = |name| std::env::var(name).unwrap_or_default();
        Ok(Self {
            allowed: risks(&variable(ALLOW_VARIABLE)).map_err(|error| error.context(ALLOW_VARIABLE))?,
            ignores_blockers: parse_bool(&variable(IGNORE_BLOCKERS_VARIABLE)),
            is_hooked: true,
            ..Self::default()
        })
    }

    pub fn passes_blockers(&self, settings: &Settings) -> bool {
        self.ignores_blockers.unwrap_or(settings.ignore_blockers)
    }
}

fn risks(list: &str) -> Result<BTreeSet<RiskReason>> {
    list.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::parse).collect()
}

pub async fn ask(plan: &Findings, approval: &Approval, settings: &Settings) -> Result<Decision> {
    if !plan.blockers.is_empty() && !approval.passes_blockers(settings) {
        let way = if approval.is_hooked {
            format!("set {IGNORE_BLOCKERS_VARIABLE}=1")
        } else {
            "give --ignore-blockers".to_owned()
        };
        terminal::say(&format!("Nothing was changed. If you know the plan to be wrong, {way}."));
        return Ok(Decision::Stopped(Exit::Blocked));
    }
    let refusal = match approval.expected.iter().map(|expected| digest::agreement(expected, plan)).max() {
        None | Some(Agreement::Same) => None,
        Some(Agreement::Unpinned) => {
            terminal::warn("this is the plan that --expect names, but the digest is not pinned to this cluster");
            None
        }
        Some(Agreement::OtherCluster) => Some("the plan that --expect names was made for another cluster."),
        Some(Agreement::OtherPlan) => Some(
            "this is not the plan that --expect names. The cluster, the chart, the values, a flag, a live object or the version of helm-drift is another.",
        ),
    };
    if let Some(refusal) = refusal {
        terminal::say(&format!("Nothing was changed: {refusal} Review it again, and give its digest."));
        return Ok(Decision::Stopped(Exit::Declined));
    }

    let risks: BTreeSet<_> = plan.risks.iter().map(|risk| risk.reason).collect();
    let is_open = |risk: &&RiskReason| !approval.allowed.contains(risk) && !settings.allow.contains(risk);
    let open: Vec<_> = risks.iter().filter(is_open).map(ToString::to_string).collect();
    let Findings { name, namespace, context, operation, .. } = plan;
    let place = if *operation == Operation::Crds { String::new() } else { format!(" in namespace {namespace}") };
    let text = format!("{} {name}{place} (context {context})?", operation.title());
    let flag = if approval.is_hooked {
        format!("{ALLOW_VARIABLE}={}", open.join(","))
    } else {
        format!("--allow {}", open.join(","))
    };
    let reverted = plan.changes(Cause::Reverted).count();
    // `--allow` answers any plan whose risks it covers, so that a command which was cut short can be run again. The
    // config's standing permission is no answer.
    let answered = match approval.is_hooked {
        true => reverted == 0 || !prompt::possible(),
        false => approval.yes || !approval.allowed.is_empty() && risks.is_subset(&approval.allowed),
    };
    let text = if approval.is_hooked && reverted > 0 {
        format!("This undoes {}. {text}", count(reverted, "live edit"))
    } else {
        text
    };
    let question = match &open[..] {
        [] => Question::Routine { text: &text, answered },
        _ => Question::Risky {
            text: &format!("{text} This accepts {}.", open.join(", ")),
            word: &plan.name,
            flag: &flag,
        },
    };
    let after_waiting = !open.is_empty() || !answered;
    Ok(consent::ask(question)
        .await?
        .map_or(Decision::Stopped(Exit::Declined), |consent| Decision::Agreed { consent, after_waiting }))
}
