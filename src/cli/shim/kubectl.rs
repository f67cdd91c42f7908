//! The guard in front of `kubectl replace --force` and `kubectl apply --force`.

use jiff::Timestamp;

use crate::cli::approval::{self, Approval, Decision};
use crate::cli::guard::without_plan;
use crate::clients::kubectl::Kubectl;
use crate::clients::kubectl::invocation::Invocation;
use crate::config::Settings;
use crate::os::terminal::{self, Stream};
use crate::planner;
use crate::report::{Format, Look};
use crate::util::error::{Exit, Result};

pub async fn guard(invocation: Invocation, words: Vec<String>) -> Result<Exit> {
    let approval = Approval::from_environment()?;
    let kubectl = Kubectl::prepare(&invocation).await?;
    // One moment for every rendering, so that two plans read the same unless they differ.
    let look = Look { colour: Stream::Stderr.takes_colour(), now: Timestamp::now() };
    let mut agreed = None;
    let consent = loop {
        let report = match planner::kubectl::plan(&kubectl, &invocation).await {
            Ok(report) => report,
            Err(error) => match without_plan(error).await? {
                Ok(consent) => break consent,
                Err(exit) => return Ok(exit),
            },
        };
        let (plan, shown) = (&report.releases()[0], report.render(Format::Text, look)?);
        match agreed.take() {
            Some((consent, earlier)) if earlier == shown => break consent,
            Some(_) => terminal::say("\nThe objects changed while the question was open. This is the plan now.\n"),
            None => {}
        }
        if !plan.objects.is_empty() {
            Stream::Stderr.write(&format!("{shown}\n"))?;
        }
        // The config speaks of releases, and this is none.
        match approval::ask(plan, &approval, &Settings::default()).await? {
            Decision::Agreed { consent, after_waiting: false } => break consent,
            Decision::Agreed { consent, after_waiting: true } => agreed = Some((consent, shown)),
            Decision::Stopped(exit) => return Ok(exit),
        }
    };
    kubectl.run(&words, &consent).await
}
