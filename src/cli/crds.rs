//! `helm drift crds`: creates or updates the CRDs of a chart or of plain manifests, and nothing
//! else.

use super::confirm::Reviewer;
use super::flags::{ConsentFlags, ExpectFlag, OutputFlags, PlanFlags, SessionFlags};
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
    #[command(flatten)]
    consent: ConsentFlags,
    #[command(flatten)]
    expect: ExpectFlag,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    session: SessionFlags,
}

impl Crds {
    pub async fn run(self, mut args: Args) -> Result<Exit> {
        args.refuse_unknown_flags("helm drift crds")?;
        let policy = Policy {
            expected: self.expect.digests(),
            ..self.consent.policy()?
        };
        let (flags, _) = plan_flags::resolve(&PlanFlags::default(), &args, &Settings::default())?;
        let flags = Flags {
            will_write: !self.consent.dry_run,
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
        reviewer
            .run_as_result(async || planner.plan(&found).await, self.consent.dry_run)
            .await
    }
}
