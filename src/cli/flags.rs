//! The groups of flags that several commands have. A flag of one command is in that command's own
//! file.

use std::path::PathBuf;

use crate::clients::cluster::{Access, Snapshot};
use crate::clients::helm::{Args, Helm, dry_run_pretends};
use crate::config::{CrdPolicy, FailOn, KubeVersion};
use crate::consent::fail_on::{self, Strictness};
use crate::consent::policy::{self, Policy};
use crate::k8s::api::ObjectPattern;
use crate::os::terminal::Stream;
use crate::planner::{HelmPlanner, Session};
use crate::report::Format;
use crate::util::error::Result;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// The report's format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub output: Format,
    /// Exit with 2 when there are differences, or something to repair
    #[arg(long)]
    pub detailed_exitcode: bool,
    /// Print the summary alone
    #[arg(long)]
    pub summary: bool,
    /// Show the details of these objects alone, uncut. A name may have a *
    #[arg(long, value_name = "KIND[/NAME]", value_delimiter = ',')]
    pub only: Vec<ObjectPattern>,
    /// Leave the details of these objects out
    #[arg(long, value_name = "KIND[/NAME]", value_delimiter = ',')]
    pub skip: Vec<ObjectPattern>,
    /// Print the values of Secrets and masked fields
    #[arg(long)]
    pub show_secrets: bool,
    /// Add each predicted object to JSON, and cut nothing from text
    #[arg(long)]
    pub show_objects: bool,
    /// Use no colour, as with NO_COLOR
    #[arg(long)]
    no_color: bool,
    #[arg(long, alias = "colour", hide = true)]
    color: Option<String>,
}

impl OutputFlags {
    /// For a command line that is Helm's alone.
    pub fn coloured_as_helm(args: &Args) -> Self {
        Self {
            color: args
                .value("color")
                .or(args.value("colour"))
                .map(str::to_owned),
            ..Self::default()
        }
    }
    pub fn colours(&self, stream: Stream) -> bool {
        match self.color.as_deref() {
            _ if self.no_color => false,
            Some("always") => true,
            Some("never") => false,
            _ => stream.takes_colour(),
        }
    }
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = "General")]
#[command(arg = clap::arg!(--debug "Log each request and each child process on stderr, without secrets"))]
pub struct SessionFlags {
    /// The config file, instead of the nearest .helm-drift.yaml
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// How long to wait for each answer of the API server, 30s by default
    #[arg(long, value_name = "DURATION")]
    request_timeout: Option<String>,
    /// Where the release's records are, if not with its objects
    #[arg(long, value_name = "NAMESPACE")]
    pub storage_namespace: Option<String>,
}

impl SessionFlags {
    /// `access`, with these flags.
    pub fn on_top_of(&self, mut access: Access) -> Result<Access> {
        access.storage_namespace = self.storage_namespace.clone().filter(|it| !it.is_empty());
        self.request_timeout
            .iter()
            .try_for_each(|timeout| access.set("request-timeout", timeout).map(drop))?;
        Ok(access)
    }

    /// Connects as the Helm that called us would, with the connection flags that it left in the
    /// arguments.
    pub async fn open(&self, args: &Args) -> Result<Session> {
        Session::open(
            &self.on_top_of(Access::from_helm_args(args)?)?,
            self.config.as_deref(),
        )
        .await
    }

    /// Fixes the connection for the rest of the command, and gives a Helm that uses it.
    pub fn pin(&self, args: &mut Args) -> Result<(Helm, Snapshot)> {
        let helm = Helm::locate()?;
        let snapshot = Snapshot::take(self.on_top_of(Access::from_helm_args(args)?)?)?;
        Ok((snapshot.pin_helm(helm, args), snapshot))
    }

    pub async fn planner(&self, mut args: Args) -> Result<HelmPlanner> {
        let (helm, snapshot) = self.pin(&mut args)?;
        HelmPlanner::prepare(helm, snapshot, args, self.config.as_deref()).await
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Consent")]
pub struct ConsentFlags {
    /// Stop after the plan
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, action = clap::ArgAction::Set)]
    #[arg(
        default_value = "false",
        default_missing_value = "true",
        hide_default_value = true
    )]
    #[arg(value_parser = |mode: &str| dry_run_pretends(mode).ok_or("expected no mode"))]
    pub dry_run: bool,
    /// Agree to a plan without risks
    #[arg(short, long)]
    yes: bool,
    /// Accept replace, recreate, take-ownership, delete-data or crd-data-loss. For one object,
    /// write delete-data=pvc/cache
    #[arg(long, value_name = "RISKS")]
    allow: Vec<String>,
}

impl ConsentFlags {
    /// For a command whose blockers are answers to our own requests. Only a bet on Helm can pass
    /// one.
    pub fn policy(&self) -> Result<Policy> {
        let allowed =
            policy::risks(&self.allow.join(",")).map_err(|error| error.context("--allow"))?;
        Ok(Policy {
            yes: self.yes,
            allowed,
            ignores_blockers: Some(false),
            ..Policy::default()
        })
    }
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Plan")]
pub struct FailOnFlag {
    /// Exit with 3 on these warnings, or on all. The default is HELM_DRIFT_FAIL_ON
    #[arg(long, value_name = "REASONS", value_delimiter = ',')]
    fail_on: Vec<FailOn>,
}

impl FailOnFlag {
    pub fn strictness(&self) -> Result<Strictness> {
        let named = match &self.fail_on[..] {
            [] => FailOn::list(&std::env::var(fail_on::VARIABLE).unwrap_or_default())
                .map_err(|error| error.context(fail_on::VARIABLE))?,
            named => named.to_vec(),
        };
        Ok(Strictness {
            stated: Some(named).filter(|it| !it.is_empty()),
            ..Strictness::default()
        })
    }
}

#[derive(clap::Args, Clone, Copy, Default, PartialEq)]
#[command(next_help_heading = "Plan")]
pub struct PlanFlags {
    /// List test hooks too
    #[arg(long)]
    pub include_tests: bool,
    /// Delete and create again what an immutable field blocks
    #[arg(long, num_args = 0, default_missing_value = "true")]
    pub recreate: Option<bool>,
    /// With --recreate, also grow a StatefulSet's existing claims. That cannot be undone
    #[arg(long)]
    pub expand_claims: bool,
    /// What to do with the chart's CRDs before Helm runs
    #[arg(long, value_name = "POLICY")]
    pub crds: Option<CrdPolicy>,
    /// Rewrite a CRD's objects, so that a stored version can go. That cannot be undone
    #[arg(long)]
    pub migrate_storage: bool,
    /// Make no revision if the chart, the values, the hooks and the objects would all stay
    #[arg(long)]
    pub skip_unchanged: bool,
    /// Afterwards, set the fields that Helm leaves different from the chart
    #[arg(long, num_args = 0, default_missing_value = "true")]
    pub converge: Option<bool>,
    /// First repair stored revisions that name removed APIs
    #[arg(long, num_args = 0, default_missing_value = "true")]
    pub fix_apis: Option<bool>,
    /// Warn only of the APIs that this Kubernetes lacks, such as 1.37
    #[arg(long, value_name = "VERSION")]
    pub target_version: Option<KubeVersion>,
    /// Run Helm although the plan says that it will fail
    #[arg(
        long,
        num_args = 0,
        default_missing_value = "true",
        help_heading = "Consent"
    )]
    pub ignore_blockers: Option<bool>,
}

/// The namespace that the flags or Helm name, without a look at the kubeconfig.
pub fn stated_namespace(args: &Args) -> Option<String> {
    args.value("namespace")
        .map(str::to_owned)
        .or(std::env::var("HELM_NAMESPACE").ok())
}
