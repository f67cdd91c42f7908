//! `helm drift run` and `helm drift all`, which users of the other plugin named drift type, as
//! forms of `diff`.

use clap::{Arg, ArgAction};

use super::diff::Diff;
use super::flags::stated_namespace;
use super::parse::needless;
use crate::clients::helm::Args;
use crate::os::terminal;
use crate::util::error::{Error, Exit, Result};

pub const EXAMPLES: &str = "\
Examples:
  helm drift run shop --from-release -n prod
  helm drift run shop ./chart
  helm drift all --detailed-exitcode";

const FILTER: &str = "leave objects out with ignore rules in .helm-drift.yaml";
const UNSUPPORTED: [(&str, &str); 8] = [
    (
        "--consider-hooks",
        "hooks are shown in the plan of an upgrade: `helm drift diff RELEASE CHART`",
    ),
    (
        "--custom-diff",
        "use -o json, and hand that to the other tool",
    ),
    ("--kind", FILTER),
    ("--name", FILTER),
    ("--regex", FILTER),
    (
        "--revision",
        "compare two revisions with `helm drift revision`",
    ),
    ("--skip", FILTER),
    (
        "--skip-release",
        "name the releases one by one, or ignore their objects in .helm-drift.yaml",
    ),
];

#[derive(clap::Args)]
#[command(args = needless_flags())]
pub struct Alias {
    /// With all: only the namespace default
    #[arg(long)]
    is_default_namespace: bool,
    #[arg(short, long, hide = true)]
    disable_error_on_drift: bool,
    #[command(flatten)]
    diff: Diff,
}

/// They ask for what happens anyway, or tune what does not exist here.
fn needless_flags() -> Vec<Arg> {
    let switches = [
        "from-release",
        "ignore-hpa-changes",
        "skip-cleaning",
        "skip-tests",
        "skip-validation",
        "validate",
    ];
    let valued = |name| needless(name).action(ArgAction::Set);
    let tuning = ["concurrency", "ignore-hooks", "limit-threads", "temp-path"].map(valued);
    switches
        .map(needless)
        .into_iter()
        .chain(tuning)
        .chain([valued("log-level").short('l')])
        .collect()
}

/// Looks at the bare words, since it is not known which of these flags take a value.
pub fn refuse_unsupported(words: &[String]) -> Result<()> {
    let given = |flag: &str| {
        words
            .iter()
            .any(|word| word.split('=').next() == Some(flag))
    };
    match UNSUPPORTED.into_iter().find(|(flag, _)| given(flag)) {
        Some((flag, hint)) => Err(Error::usage(format!("{flag} is not supported")).hint(hint)),
        None => Ok(()),
    }
}

impl Alias {
    pub async fn all(mut self, args: Args) -> Result<Exit> {
        self.diff.all_namespaces |=
            !self.is_default_namespace && stated_namespace(&args).is_none_or(|it| it == "default");
        self.run(args).await
    }

    pub async fn run(mut self, args: Args) -> Result<Exit> {
        let wants_exit_code =
            std::mem::replace(&mut self.diff.guard.output.detailed_exitcode, true);
        match self.diff.run(args).await? {
            Exit::Differences if !wants_exit_code => {
                // The other plugin ends with an error on drift, unless it is asked not to.
                if !self.disable_error_on_drift {
                    terminal::say(
                        "To make these differences fail a script, add --detailed-exitcode.",
                    );
                }
                Ok(Exit::Done)
            }
            exit => Ok(exit),
        }
    }
}
