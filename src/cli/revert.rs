//! `helm drift revert`: undoes drift in place.

use std::cell::Cell;

use super::confirm::Reviewer;
use super::flags::{ConsentFlags, FailOnFlag, OutputFlags, SessionFlags};
use super::output::Output;
use crate::clients::helm::{Args, Helm};
use crate::consent::policy::Policy;
use crate::planner::{RevertRequest, Scope};
use crate::util::error::{Error, Exit, Result};

pub const EPILOGUE: &str = "\
Exit 3 means that the server would refuse, and exit 4 that there was no consent. Nothing is written in either case.

Examples:
  helm drift revert shop -n prod
  helm drift revert shop Deployment/web ConfigMap/settings --yes
  helm drift revert shop 'deploy/web:containers[web].env[DEBUG]'";

#[derive(clap::Args)]
pub struct Revert {
    /// The release
    #[arg(value_name = "RELEASE")]
    release: String,
    /// Only these objects or fields
    #[arg(value_name = "KIND/NAME[:FIELD]", value_parser = object_name)]
    objects: Vec<String>,
    /// Also delete the objects that failed revisions left
    #[arg(long)]
    prune: bool,
    /// Also give Helm the fields that a person's tool owns at the chart's own value
    #[arg(long)]
    hand_back: bool,
    #[command(flatten)]
    fail_on: FailOnFlag,
    #[command(flatten)]
    consent: ConsentFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    session: SessionFlags,
}

pub fn object_name(word: &str) -> Result<String, &'static str> {
    word.contains('/')
        .then(|| word.to_owned())
        .ok_or("it names no object; write it as in Deployment/web")
}

impl Revert {
    pub async fn run(self, args: Args) -> Result<Exit> {
        refuse_flags_for_helm(&args, "helm drift revert")?;
        let (policy, helm, session) = (
            Policy {
                strictness: self.fail_on.strictness()?,
                ..self.consent.policy()?
            },
            Helm::locate()?,
            self.session.open(&args).await?,
        );
        let will_write = !self.consent.dry_run;
        let request = RevertRequest {
            helm: &helm,
            release: &self.release,
            scope: Scope::Named {
                words: &self.objects,
                was_checked: Cell::new(false),
            },
            prunes: self.prune,
            hands_back: self.hand_back,
            will_write,
        };
        let reviewer = Reviewer {
            output: Output::new(&self.output, &session, &args),
            policy: &policy,
        };
        reviewer
            .run_as_result(
                async || session.plan_revert(&request).await,
                self.consent.dry_run,
            )
            .await
    }
}

pub fn refuse_flags_for_helm(args: &Args, command: &str) -> Result<()> {
    const GENERAL: [&str; 8] = [
        "dry-run",
        "output",
        "namespace",
        "qps",
        "burst-limit",
        "debug",
        "color",
        "colour",
    ];
    args.refuse_unknown_flags(command)?;
    match args
        .helms_flags()
        .find(|flag| !flag.starts_with("kube") && !GENERAL.contains(flag))
    {
        Some(flag) => Err(Error::usage(format!(
            "--{flag} is for Helm, which `{command}` does not run"
        ))
        .hint(format!("`{command} --help` shows the usage"))),
        None => Ok(()),
    }
}
