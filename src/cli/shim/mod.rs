//! `helm drift hook`: puts this program in the place of the commands that people already type.

pub mod entry;
mod helm;
mod kubectl;
mod links;
mod stand_in;
mod status;

use std::path::{Path, PathBuf};

use super::flags::FailOnFlag;
use super::output::print;
use crate::clients::helm::{Args, parse_bool};
use crate::consent::policy::{self, ALLOW_VARIABLE, IGNORE_BLOCKERS_VARIABLE, Policy};
use crate::os::programs;
use crate::util::error::{Error, Exit, Result};
use crate::util::text::shell_word;

pub const EPILOGUE: &str = "\
Variables:
  HELM_DRIFT_HOOK=off            pass everything through
  HELM_DRIFT_ALLOW=RISK,…        accept these risks without a question
  HELM_DRIFT_FAIL_ON=REASON,…    stop at these warnings, or at all
  HELM_DRIFT_IGNORE_BLOCKERS=1   go ahead even if the plan says that the command will fail

Examples:
  helm drift hook install
  helm drift hook install ~/bin
  helm drift hook status
  HELM_DRIFT_ALLOW=recreate kubectl replace --force -f job.yaml
  helm plugin uninstall diff && helm drift hook helm-diff";

#[derive(clap::Args)]
pub struct Hook {
    /// Install or uninstall the helm and kubectl shims, answer to `helm diff`, or say which of these are in place
    action: Action,
    /// Where the shims are. Without one, uninstall and status look on PATH and in the default folder
    #[arg(value_name = "FOLDER")]
    folder: Option<PathBuf>,
    /// With helm-diff: stop answering to `helm diff`
    #[arg(long)]
    undo: bool,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Action {
    Install,
    Uninstall,
    HelmDiff,
    Status,
}

impl Hook {
    pub fn run(self, args: &Args) -> Result<Exit> {
        let usage = |problem: String| {
            Err(Error::usage(problem).hint("`helm drift hook --help` shows the usage"))
        };
        args.refuse_unknown_flags("helm drift hook")?;
        if let Some(flag) = args.helms_flags().find(|flag| *flag != "debug") {
            return usage(format!("unexpected flag --{flag}"));
        }
        print(&match (self.action, self.folder, self.undo) {
            (Action::Install, None, false) => links::install(&links::default_folder()?)?,
            (Action::Install, Some(folder), false) => {
                links::install(&std::path::absolute(folder)?)?
            }
            (Action::Uninstall, folder, false) => links::uninstall(folder.as_deref())?,
            (Action::HelmDiff, None, false) => stand_in::install()?,
            (Action::HelmDiff, None, true) => stand_in::uninstall()?,
            (Action::Status, folder, false) => status::describe(folder.as_deref()),
            _ => {
                return usage(
                    "hook takes install [FOLDER], uninstall [FOLDER], status [FOLDER] or helm-diff [--undo]"
                        .to_owned(),
                );
            }
        })
    }
}

/// A shim's command line has no room for flags of ours.
fn policy_from_environment() -> Result<Policy> {
    let variable = |name| std::env::var(name).unwrap_or_default();
    Ok(Policy {
        allowed: policy::risks(&variable(ALLOW_VARIABLE))
            .map_err(|error| error.context(ALLOW_VARIABLE))?,
        ignores_blockers: parse_bool(&variable(IGNORE_BLOCKERS_VARIABLE)),
        is_shim: true,
        strictness: FailOnFlag::default().strictness()?,
        ..Policy::default()
    })
}

/// What links should point to. The path in the plugin's folder outlives a rebuild elsewhere, or an
/// update.
fn installed_program() -> Result<PathBuf> {
    let in_plugin =
        std::env::var_os("HELM_PLUGIN_DIR").map(|folder| Path::new(&folder).join("bin/helm-drift"));
    let in_plugin = in_plugin.filter(|path| path.is_file() && programs::is_ours(path));
    Ok(in_plugin.map_or_else(std::env::current_exe, std::path::absolute)?)
}

fn shown(path: &Path) -> String {
    shell_word(&path.to_string_lossy())
}

fn cannot(action: &str, path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    let attempt = format!("cannot {action} {}", shown(path));
    |error| {
        Error::from(error)
            .context(attempt)
            .hint("check that the folder is yours to write to")
    }
}
