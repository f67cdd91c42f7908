//! The guard in front of `kubectl replace --force` and `kubectl apply --force`.

mod invocation;
mod prediction;
mod preview;
mod program;

use jiff::Timestamp;

pub use self::invocation::Invocation;
use self::program::Kubectl;
use crate::commands::approval::{self, Approval, Decision};
use crate::commands::guard::without_plan;
use crate::config::Settings;
use crate::error::{Exit, Result};
use crate::report::{Format, Look};
use crate::terminal::{self, Stream};

pub async fn guard(invocation: Invocation, words: Vec<String>) -> Result<Exit> {
    let approval = Approval::from_environment()?;
    let kubectl = Kubectl::prepare(&invocation).await?;
    // One moment for every rendering, so that two plans read the same unless they differ.
    let look = Look { colour: Stream::Stderr.takes_colour(), now: Timestamp::now() };
    let mut agreed = None;
    let consent = loop {
        let report = match preview::plan(&kubectl, &invocation).await {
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
