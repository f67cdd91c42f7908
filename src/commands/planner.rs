//! Turns a Helm command line into plans, for the commands that show one or carry one out.

use super::options;
use crate::error::Result;
use crate::helm::{Args, Helm, Workspace};
use crate::plan::{Findings, Flags};
use crate::preview::{Order, Plan, Session};
use crate::report::Report;
use crate::terminal::Progress;

pub struct Planner {
    pub session: Session,
    pub helm: Helm,
    /// With the chart and any piped values pinned, so that every plan and the real run get the same.
    pub args: Args,
    workspace: Workspace,
}

pub struct Proposal {
    pub plan: Plan,
}

impl Planner {
    pub async fn prepare(mut args: Args) -> Result<Self> {
        let helm = Helm::locate()?;
        let session = options::open(&args).await?;
        let _progress = Progress::start("Fetching the chart");
        let workspace = Workspace::prepare(&helm, &mut args).await?;
        Ok(Self { session, helm, args, workspace })
    }

    /// `will_write` says that this account is about to carry the plan out.
    pub async fn propose(&self, release: &str, will_write: bool) -> Result<Proposal> {
        let settings = self.session.settings(release);
        let (flags, configured) = options::plan_flags(&self.args, &settings)?;
        let progress = Progress::start("Planning");
        let flags = Flags { will_write, ..flags };
        let order = Order {
            helm: &self.helm,
            args: &self.args,
            workspace: &self.workspace,
            release,
            flags,
            settings,
            repaired: &[],
        };
        let mut plan = self.session.plan(order, &progress).await?;
        plan.findings.notes.extend(configured);
        Ok(Proposal { plan })
    }

    pub fn report(&self, findings: Vec<Findings>) -> Report {
        options::report(&self.session, &self.args, findings, Vec::new())
    }
}
