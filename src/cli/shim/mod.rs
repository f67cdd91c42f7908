//! `helm drift hook`: puts this program in the place of the commands that people already type.

pub mod entry;
mod kubectl;
mod links;
mod stand_in;

use std::path::{Path, PathBuf};

use crate::clients::helm::{Args, OwnFlag, Verb};
use crate::os::programs;
use crate::util::error::{Error, Exit, Result};
use crate::util::text::shell_word;

const HELP: &str = "\
Put the guard in front of plain helm and kubectl, or stand in for helm-diff.

Usage:
  helm drift hook install [DIR]      put helm and kubectl shims in DIR
  helm drift hook uninstall [DIR]    remove them from DIR, or from PATH and the default folder
  helm drift hook helm-diff          answer to `helm diff` too

Flags:
      --undo   with helm-diff: stop answering to `helm diff`

Through the shims, helm upgrade, install, rollback and uninstall, kubectl replace --force and
kubectl apply --force are planned first. Everything else runs untouched.

Variables:
  HELM_DRIFT_HOOK=off            pass everything through
  HELM_DRIFT_ALLOW=RISK,…        accept these risks without a question
  HELM_DRIFT_IGNORE_BLOCKERS=1   go ahead even if the plan says that the command will fail

Examples:
  helm drift hook install
  helm drift hook install ~/bin
  HELM_DRIFT_ALLOW=recreate kubectl replace --force -f job.yaml
  helm plugin uninstall diff && helm drift hook helm-diff
";

pub const SUBCOMMANDS: [(&str, &str); 3] = [
    ("install", "Put the shims in a folder"),
    ("uninstall", "Remove the shims"),
    ("helm-diff", "Answer to `helm diff`"),
];

pub async fn run(words: Vec<String>) -> Result<Exit> {
    let args = Args::parse(Verb::Uninstall, words, &[OwnFlag::switch("undo")])?;
    let usage = |problem: String| Error::new(problem).hint("`helm drift hook --help` shows how it is used");
    let positionals: Vec<&str> = args.positionals().iter().map(String::as_str).collect();
    if args.is_set("help") {
        return super::print(HELP);
    }
    let is_expected = |name: &str| name == "undo" && positionals == ["helm-diff"];
    args.refuse_unknown_flags("helm drift hook")?;
    if let Some((flag, _)) = args.flags().find(|(name, _)| !is_expected(name)) {
        return Err(usage(format!("unexpected flag --{flag}")));
    }
    super::print(&match positionals[..] {
        ["install"] => links::install(&links::default_folder()?)?,
        ["install", folder] => links::install(&std::path::absolute(folder)?)?,
        ["uninstall"] => links::uninstall(None)?,
        ["uninstall", folder] => links::uninstall(Some(Path::new(folder)))?,
        ["helm-diff"] if args.is_set("undo") => stand_in::uninstall()?,
        ["helm-diff"] => stand_in::install()?,
        _ => return Err(usage("hook takes install [DIR], uninstall [DIR] or helm-diff".to_owned())),
    })
}

/// What links should point to. The path in the plugin's folder outlives a rebuild elsewhere, or an update.
fn installed_program() -> Result<PathBuf> {
    let in_plugin = std::env::var_os("HELM_PLUGIN_DIR").map(|folder| Path::new(&folder).join("bin/helm-drift"));
    let in_plugin = in_plugin.filter(|path| path.is_file() && programs::is_ours(path));
    Ok(in_plugin.map_or_else(std::env::current_exe, std::path::absolute)?)
}

fn shown(path: &Path) -> String {
    shell_word(&path.to_string_lossy())
}

fn cannot(action: &str, path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    let attempt = format!("cannot {action} {}", shown(path));
    |error| Error::from(error).context(attempt).hint("check that the folder is yours to write to")
}
