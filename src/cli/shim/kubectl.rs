//! The guard in front of `kubectl replace --force` and `kubectl apply --force`.

use crate::cli::confirm::{self, Reviewer};
use crate::cli::flags::OutputFlags;
use crate::cli::output::Output;
use crate::clients::kubectl::Kubectl;
use crate::clients::kubectl::invocation::Invocation;
use crate::config::Config;
use crate::consent::policy::Policy;
use crate::consent::{Answer, Proposer};
use crate::os::{log, terminal};
use crate::planner::{self, Plan};
use crate::util::error::{Exit, Result};

pub async fn guard(invocation: Invocation, words: Vec<String>) -> Result<Exit> {
    log::start(false);
    let policy = super::policy_from_environment()?;
    let kubectl = Kubectl::prepare(&invocation).await?;
    Ok(confirm::run(&mut Forcing { kubectl, invocation, words, policy, config: Config::default() }).await?.exit)
}

struct Forcing {
    kubectl: Kubectl,
    invocation: Invocation,
    words: Vec<String>,
    policy: Policy,
    config: Config,
}

impl Proposer for Forcing {
    type Plan = Plan;

    async fn plan(&mut self) -> Result<Plan> {
        let planned = async {
            self.config = Config::load(None, terminal::warn)?;
            planner::kubectl::plan(&self.kubectl, &self.invocation, &self.words, &self.config).await
        };
        Ok(planned.await.unwrap_or_else(|error| Plan::unplanned(error, self.kubectl.launch(&self.words), None)))
    }

    async fn review(&mut self, plan: &Plan, has_changed: bool) -> Result<Answer> {
        let output = Output { flags: &OutputFlags::default(), config: &self.config, args: None };
        Reviewer { output, policy: &self.policy }.before_program(plan, has_changed).await
    }
}
