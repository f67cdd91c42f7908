//! `helm drift crds`: creates or updates the CRDs of a chart or of plain manifests, and nothing
//! else.

use super::confirm::Reviewer;
use super::expect::ExpectFlags;
use super::flags::{ConsentFlags, OutputFlags, PlanFlags, SessionFlags};
use super::output::Output;
use super::plan_flags;
use crate::clients::helm::Args;
use crate::config::{CrdPolicy, Settings};
use crate::consent::policy::Policy;
use crate::plan::Flags;
use crate::planner::Session;
use crate::planner::crds::CrdPlanner;
use crate::util::error::{Exit, Result};

pub const EPILOGUE: &str = "\
Helm's flags for a chart and its values work here too.
Exit 3 means that the server would refuse, and exit 4 that there was no consent. Nothing is written in either case.

Examples:
  helm drift crds repo/operator --version 2.1.0 --dry-run
  helm drift crds ./chart --release operator -n ops -f prod.yaml
  helm drift crds crds.yaml --allow crd-data-loss";

#[derive(clap::Args)]
pub struct Crds {
    /// A chart, a file, a folder or a URL, or - for standard input
    #[arg(value_name = "SOURCE")]
    source: String,
    /// An update also creates, and skip only compares
    #[arg(long, value_name = "POLICY", default_value = "update")]
    crds: CrdPolicy,
    /// Render the chart for this release, which gets to own the templated CRDs
    #[arg(long, value_name = "RELEASE")]
    release: Option<String>,
    /// Rewrite a CRD's objects, so that a stored version can go. That cannot be undone
    #[arg(long)]
    migrate_storage: bool,
    #[command(flatten)]
    consent: ConsentFlags,
    #[command(flatten)]
    expect: ExpectFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    session: SessionFlags,
}

impl Crds {
    pub async fn run(self, mut args: Args) -> Result<Exit> {
        args.refuse_unknown_flags("helm drift crds")?;
        let policy = Policy {
            expected: self.expect.expected(self.consent.dry_run)?,
            ..self.consent.policy()?
        };
        let (flags, _) = plan_flags::resolve(&PlanFlags::default(), &args, &Settings::default())?;
        let flags = Flags {
            will_write: !self.consent.dry_run,
            migrate_storage: self.migrate_storage,
            ..flags
        };
        let (helm, snapshot) = self.session.pin(&mut args)?;
        let session = Session::open(snapshot.access(), self.session.config.as_deref()).await?;
        let planner = CrdPlanner {
            session,
            helm,
            snapshot,
            args,
            flags,
            policy: self.crds,
            release: self.release,
        };
        let found = planner.find(&self.source).await?;
        let reviewer = Reviewer {
            output: Output::new(&self.output, &planner.session, &planner.args),
            policy: &policy,
        };
        let plan = async || {
            let plan = planner.plan(&found).await?;
            self.expect
                .save(plan.previews(), &planner.session, &reviewer.output)
                .await?;
            Ok(plan)
        };
        reviewer.run_as_result(plan, self.consent.dry_run).await
    }
}
