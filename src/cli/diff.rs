//! `helm drift diff`: drift, or the plan of an upgrade.

use super::guard::Guard;
use super::output::Output;

use crate::clients::helm::{Args, parse_bool};
use crate::os::terminal::Progress;
use crate::planner::Selection;
use crate::util::error::{Error, Exit, Result};

/// It takes all of the guard's flags, so that `diff` can stand in for `upgrade` in any command
/// line.
pub const GUARDS_OWN: &[&str] = &["dry-run", "yes", "allow", "expect", "ignore-blockers"];

pub const EPILOGUE: &str = "\
With a chart, any other flag goes to Helm. Exit 3 means that Helm would fail.

Examples:
  helm drift diff shop -n prod
  helm drift diff -A --detailed-exitcode
  helm drift diff -A --server-side=true
  helm drift diff -A -o prometheus
  helm drift diff shop ./chart -f prod.yaml --set image.tag=1.5.0
  helm drift diff shop repo/shop --version 1.5.0 -o markdown --save-plan plan.json";

#[derive(clap::Args)]
pub struct Diff {
    /// Without one, every release in the namespace
    #[arg(value_name = "RELEASE")]
    release: Option<String>,
    /// With one, the plan of `helm upgrade` with the same arguments
    #[arg(value_name = "CHART")]
    chart: Option<String>,
    /// Show the drift of every release in the cluster
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only releases with these labels. Without a chart, -l is short for it
    #[arg(long, value_name = "LABELS")]
    selector: Option<String>,
    // Helm's long name for -l.
    #[arg(long, hide = true)]
    labels: Option<String>,
    #[command(flatten)]
    pub guard: Guard,
}

impl Diff {
    pub async fn run(self, args: Args) -> Result<Exit> {
        if self.all_namespaces && self.release.is_some() {
            return Err(Error::usage("-A takes no release")
                .hint("name a release with its -n, or give -A alone"));
        }
        match self.chart {
            Some(_) => self.guard.preview(args).await,
            None => self.drift(&args).await,
        }
    }

    async fn drift(&self, args: &Args) -> Result<Exit> {
        args.refuse_unknown_flags("helm drift diff")?;
        if let Some(flag) = args.flag_for_a_chart(&["repo", "install"]).or(self
            .guard
            .expect
            .save_plan
            .as_ref()
            .map(|_| "save-plan"))
        {
            return Err(Error::usage(format!("--{flag} needs a chart"))
                .hint("to plan an upgrade, run `helm drift diff RELEASE CHART`"));
        }
        let strictness = self.guard.fail_on.strictness()?;
        let session = self.guard.session.open(args).await?;
        let selector = self.selector.as_deref().or(self.labels.as_deref());
        let selection = Selection {
            release: self.release.as_deref(),
            all_namespaces: self.all_namespaces,
            selector,
        };
        let progress = Progress::start("Listing releases");
        let survey = session
            .survey(
                &selection.installed(&session).await?,
                args.value("server-side").and_then(parse_bool) == Some(true),
                &progress,
            )
            .await?;
        drop(progress);
        session.warn_of_unknown_kinds().await;
        let output = Output::new(&self.guard.output, &session, args);
        output.finish_strictly(&output.report(survey.releases, survey.unread), &strictness)
    }
}
