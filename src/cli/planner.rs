//! Turns a Helm command line into plans, for the commands that show one or carry one out.

use std::path::Path;

use super::release_fix::{self, Prepared};
use super::{options, output};
use crate::clients::cluster::{Access, Snapshot};
use crate::clients::helm::{Args, Helm, Verb, Workspace};
use crate::config::CrdPolicy;
use crate::findings::Findings;
use crate::os::terminal::Progress;
use crate::plan::Flags;
use crate::planner::{Plan, PlanRequest, Session};
use crate::release::Record;
use crate::report::Report;
use crate::util::error::Result;

pub struct Planner {
    pub session: Session,
    pub helm: Helm,
    /// With the chart and any piped values pinned, so that every plan and the real run get the same.
    pub args: Args,
    workspace: Workspace,
    snapshot: Snapshot,
    /// Chosen at a question, on top of the flags and the config.
    pub workarounds: Vec<Workaround>,
    /// The command came through the shim.
    pub is_plain_helm: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Workaround {
    FixApis,
    UpdateCrds,
    Recreate,
}

pub struct Proposal {
    pub plan: Plan,
    /// What `--fix-apis` writes first.
    pub repair: Option<Prepared>,
}

impl Proposal {
    /// Whether consent to this one holds for `other` too.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let outline = |Self { plan, .. }: &Self| {
            let refused: Vec<_> =
                plan.steps.iter().filter(|step| !step.problems.is_empty()).map(|step| step.id.clone()).collect();
            let of_release: Vec<_> =
                plan.findings.blockers.iter().filter(|it| it.kind == "Release").map(|it| it.reason).collect();
            // A risk's words name the objects that it would cost.
            let risks: Vec<_> = plan.findings.risks.iter().map(|risk| risk.message.clone()).collect();
            (plan.findings.digest.clone(), risks, refused, of_release, plan.findings.unread.len())
        };

        outline(self) == outline(other)
    }
}

/// Fixes the connection for the rest of the command. The Helm that comes back uses it while the snapshot is kept.
pub fn pin_connection(args: &mut Args) -> Result<(Helm, Snapshot)> {
    let helm = Helm::locate()?;
    let snapshot = Snapshot::take(Access::from_helm_args(args)?)?;
    Ok((snapshot.pin_helm(helm, args), snapshot))
}

impl Planner {
    pub async fn prepare(mut args: Args) -> Result<Self> {
        let (helm, snapshot) = pin_connection(&mut args)?;
        Self::prepare_pinned(helm, snapshot, args).await
    }

    /// For what [`pin_connection`] gave.
    pub async fn prepare_pinned(helm: Helm, snapshot: Snapshot, mut args: Args) -> Result<Self> {
        let session = Session::open(snapshot.access(), args.value("config").map(Path::new)).await?;
        let _progress = Progress::start("Fetching the chart");
        let workspace = Workspace::prepare(&helm, &mut args).await?;
        // No render would find a flag that these verbs lack.
        if matches!(args.verb(), Verb::Rollback | Verb::Uninstall) && !args.is_dry_run() {
            helm.check_flags(&args).await?;
        }
        Ok(Self { session, helm, args, workspace, snapshot, workarounds: Vec::new(), is_plain_helm: false })
    }

    /// `will_write` says that this account is about to carry the plan out.
    pub async fn propose(&self, release: &str, will_write: bool) -> Result<Proposal> {
        self.snapshot.renew_credentials(&self.session.cluster).await;
        let settings = self.session.settings(release);
        let (flags, configured) = options::plan_flags(&self.args, &settings)?;
        let progress = Progress::start("Planning");
        let flags = Flags {
            will_write,
            is_plain_helm: self.is_plain_helm,
            recreate: flags.recreate || self.workarounds.contains(&Workaround::Recreate),
            crds: self.workarounds.contains(&Workaround::UpdateCrds).then_some(CrdPolicy::Update).or(flags.crds),
            ..flags
        };
        let fixes_apis = self.args.switch("fix-apis").unwrap_or(settings.fix_apis)
            || self.workarounds.contains(&Workaround::FixApis);
        let (repair, repaired) = if fixes_apis { self.prepare_repair(release).await? } else { (None, Vec::new()) };
        let request = PlanRequest {
            helm: &self.helm,
            args: &self.args,
            workspace: &self.workspace,
            release,
            flags,
            settings,
            repaired: &repaired,
        };
        let (mut plan, _) = self.session.plan(request, &progress).await?;
        plan.findings.notes.extend(configured);
        if let Some(repair) = &repair {
            let notes = repair
                .descriptions()
                .into_iter()
                .map(|change| format!("--fix-apis first repairs the stored release: {change}"));
            plan.findings
                .notes
                .extend(notes.chain(repair.problems().into_iter().map(|problem| format!("--fix-apis: {problem}"))));
        }
        Ok(Proposal { plan, repair })
    }

    /// The repair, and the revisions as it will leave them.
    async fn prepare_repair(&self, release: &str) -> Result<(Option<Prepared>, Vec<Record>)> {
        let Session { cluster, store, config } = &self.session;
        let Some(history) = self.session.history(release).await? else { return Ok((None, Vec::new())) };
        let repair = release_fix::prepare(cluster, store, &history, config).await?;
        let records = history
            .entries
            .iter()
            .filter_map(|entry| repair.record(entry.revision).transpose())
            .collect::<Result<_>>()?;
        Ok((Some(repair), records))
    }

    pub fn report(&self, findings: Vec<Findings>) -> Report {
        output::report(&self.session, &self.args, findings, Vec::new())
    }
}
