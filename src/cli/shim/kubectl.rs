//! The guard in front of `kubectl replace --force` and `kubectl apply --force`.

use crate::cli::confirm::{self, Reviewer};
use crate::cli::flags::OutputFlags;
use crate::cli::output::Output;
use crate::clients::kubectl::Kubectl;
use crate::clients::kubectl::invocation::Invocation;
use crate::config::Config;
use crate::os::{log, terminal};
use crate::planner::{self, Plan};
use crate::util::error::{Exit, Result};

pub async fn guard(invocation: Invocation, words: Vec<String>) -> Result<Exit> {
    log::start(false);
    let policy = super::policy_from_environment()?;
    let kubectl = Kubectl::prepare(&invocation).await?;
    let loaded = Config::load(None, terminal::warn);
    let (flags, config) = (OutputFlags::default(), loaded.clone().unwrap_or_default());
    let plan = async || {
        let planned =
            async { planner::kubectl::plan(&kubectl, &invocation, &words, &loaded.clone()?).await };
        Ok(planned
            .await
            .unwrap_or_else(|error| Plan::unplanned(error, kubectl.launch(&words), None)))
    };
    let reviewer = Reviewer {
        output: Output {
            flags: &flags,
            config: &config,
            args: None,
            cluster: None,
        },
        policy: &policy,
    };
    Ok(confirm::run(plan, async |plan, has_changed| {
        reviewer.before_program(plan, has_changed).await
    })
    .await?
    .exit)
}
