//! The commands of `helm drift`. Their doc comments are the help.

use clap::arg;

use super::aliases::{self, Alias};
use super::complete;
use super::crds::{self, Crds};
use super::diff::{self, Diff};
use super::guard::{Guard, epilogue};
use super::keep::{self, Keep};
use super::output::print;
use super::parse::{self, Parsed, hiding, operands};
use super::release_fix::{self, ReleaseFix};
use super::resolve::{self, Resolve};
use super::revert::{self, Revert};
use super::revision::{self, Revision};
use super::shim::{self, Hook};
use super::watch::{self, Watch};
use super::why::{self, Why};
use crate::clients::cluster::Access;
use crate::clients::helm::Verb;
use crate::util::error::{Error, Exit, Result};

pub const INVOKED_AS: &str = "helm drift";
const RELEASE_FIX: &str = "helm drift release-fix";

#[derive(clap::Parser)]
#[command(
    about,
    after_help = "\
Examples:
  helm drift diff shop                        what was changed by hand, and by whom
  helm drift diff shop ./chart -f prod.yaml   what this upgrade will do
  helm drift upgrade shop ./chart             show that, ask, then upgrade

Run `helm drift help COMMAND` for a command's flags."
)]
pub enum Drift {
    /// Show drift, or what an upgrade will do
    ///
    /// Drift is what differs from the stored manifest, and who did it. Nothing is written.
    #[command(after_help = diff::EPILOGUE, mut_args = hiding(diff::GUARDS_OWN))]
    Diff(Diff),
    /// Show what `helm upgrade` will do, ask, then run it
    #[command(args = operands([arg!(<RELEASE> "The release"), arg!(<CHART> "The chart, as Helm takes it")]))]
    #[command(after_help = epilogue("  helm drift upgrade shop ./chart -f prod.yaml --wait
  helm drift upgrade shop ./chart --recreate --allow recreate
  helm drift upgrade shop ./chart --yes --expect plan.json"))]
    Upgrade(Guard),
    /// Show what `helm install` will do, ask, then run it
    #[command(args = operands([arg!([NAME] "The new release, unless Helm generates its name"), arg!(<CHART> "The chart, as Helm takes it")]))]
    #[command(allow_missing_positional = true, mut_args = hiding(&["fix-apis", "skip-unchanged"]))]
    #[command(after_help = epilogue("  helm drift install shop ./chart -n prod --create-namespace
  helm drift install shop ./chart --take-ownership --dry-run"))]
    Install(Guard),
    /// Show what `helm rollback` will do, ask, then run it
    #[command(args = operands([arg!(<RELEASE> "The release"), arg!([REVISION] "The default is the one before the last")]))]
    #[command(mut_args = hiding(&["crds", "skip-unchanged"]), after_help = epilogue("  helm drift rollback shop
  helm drift rollback shop 6 --dry-run"))]
    Rollback(Guard),
    /// Show what `helm uninstall` will do, ask, then run it
    #[command(aliases = ["un", "del", "delete"], args = operands([arg!(<RELEASE> ... "The releases")]))]
    #[command(mut_args = hiding(&["recreate", "crds", "converge", "include-tests", "target-version", "skip-unchanged", "migrate-storage", "expand-claims"]), after_help = epilogue("  helm drift uninstall shop --dry-run
  helm drift uninstall shop --allow delete-data"))]
    Uninstall(Guard),
    /// Show why a release is failed or unhealthy, and the way back
    ///
    /// It gives the recent revisions, what is not ready, and what failed revisions left. Nothing is
    /// written.
    #[command(after_help = why::EPILOGUE, mut_args = hiding(why::NOT_FOR_WHY))]
    Why(Why),
    /// Undo drift in place
    ///
    /// It restores what was edited or removed, and removes what was added by hand.
    ///
    /// Nothing is replaced, no hook runs, and the release gets no new revision.
    #[command(after_help = revert::EPILOGUE)]
    Revert(Revert),
    /// Turn live edits into values
    ///
    /// It finds by experiment which values make the chart render the edits, and proves that with a
    /// plan. The cluster is not written to.
    #[command(after_help = keep::EPILOGUE, mut_args = hiding(&["detailed-exitcode"]))]
    Keep(Keep),
    /// Revert, keep or ignore each drifted field, asking for each
    ///
    /// It then shows all that it will do, and asks once.
    #[command(after_help = resolve::EPILOGUE, mut_args = hiding(&["detailed-exitcode", "output"]))]
    Resolve(Resolve),
    /// Follow drift, and serve it as Prometheus metrics
    ///
    /// It needs only get, list and watch.
    #[command(after_help = watch::EPILOGUE)]
    Watch(Watch),
    /// Create or update CRDs, and nothing else
    ///
    /// They come from a chart or from plain manifests. No CRD is deleted.
    #[command(after_help = crds::EPILOGUE)]
    Crds(Crds),
    #[command(after_help = release_fix::examples(RELEASE_FIX))]
    ReleaseFix(Box<ReleaseFix>),
    /// Compare the manifests and hooks of two revisions
    #[command(after_help = revision::EXAMPLES)]
    Revision(Revision),
    /// Guard plain helm and kubectl, or stand in for helm-diff
    ///
    /// The shims plan helm upgrade, install, rollback and uninstall, and kubectl replace or apply
    /// with --force.
    ///
    /// Everything else runs untouched.
    #[command(after_help = shim::EPILOGUE)]
    Hook(Hook),
    /// The same as diff, but it exits with 0 on differences
    #[command(after_help = aliases::EXAMPLES, mut_args = hiding(&["skip"]), mut_args = hiding(diff::GUARDS_OWN), mut_args = hiding(&["is-default-namespace"]))]
    Run(Alias),
    /// The same as diff -A, or as diff if a namespace other than default is named
    #[command(after_help = aliases::EXAMPLES, mut_args = hiding(&["skip"]), mut_args = hiding(diff::GUARDS_OWN))]
    All(Alias),
    /// Print this plugin's version
    Version,
}

pub async fn run(mut words: Vec<String>) -> Result<Exit> {
    let root = parse::definition::<Drift>(INVOKED_AS);
    if words.first().is_some_and(|word| word == "__complete") {
        return complete::run(&root, words.split_off(1), Access::from_helm_env()).await;
    }
    let mut name = parse::take_subcommand(&root, &mut words);
    if name.as_deref() == Some("help") {
        name = parse::take_subcommand(&root, &mut words);
        words = vec!["--help".to_owned()];
    }
    let command = match name {
        Some(name) => find(&root, &name)?,
        None if words == ["--version"] => find(&root, "version")?,
        None if words
            .iter()
            .all(|word| ["-h", "--help"].contains(&word.as_str())) =>
        {
            return print(&parse::help(&root));
        }
        None => {
            return Err(Error::usage("there is no command among these flags")
                .hint("`helm drift help` lists the commands"));
        }
    };
    let (command, args) = match read(&root, command, words)? {
        Parsed::Run(command, args) => (command, args),
        Parsed::Print(text) => return print(&text),
    };
    match command {
        Drift::Diff(diff) => diff.run(args).await,
        Drift::Upgrade(guard)
        | Drift::Install(guard)
        | Drift::Rollback(guard)
        | Drift::Uninstall(guard) => guard.run(args).await,
        Drift::Why(why) => why.run(args).await,
        Drift::Revert(revert) => revert.run(args).await,
        Drift::Keep(keep) => keep.run(args).await,
        Drift::Resolve(resolve) => resolve.run(args).await,
        Drift::Watch(watch) => watch.run(args).await,
        Drift::Crds(crds) => crds.run(args).await,
        Drift::ReleaseFix(release_fix) => {
            release_fix.run(Access::from_helm_env(), RELEASE_FIX).await
        }
        Drift::Revision(revision) => revision.run(args).await,
        Drift::Hook(hook) => hook.run(&args),
        Drift::Run(alias) => alias.run(args).await,
        Drift::All(alias) => alias.all(args).await,
        Drift::Version => print(concat!(env!("CARGO_PKG_VERSION"), "\n")),
    }
}

pub(super) fn read(
    root: &clap::Command,
    command: &clap::Command,
    mut words: Vec<String>,
) -> Result<Parsed<Drift>> {
    let name = command.get_name();
    let verb = match name {
        "release-fix" => {
            return parse::plain(INVOKED_AS, command, [vec![name.to_owned()], words].concat());
        }
        "version" => {
            words.retain(|word| ["-h", "--help"].contains(&word.as_str()));
            Verb::Upgrade
        }
        "run" | "all" => aliases::refuse_unsupported(&words).map(|()| Verb::Upgrade)?,
        // These take any number of operands, as an uninstall does.
        "revert" | "hook" => Verb::Uninstall,
        name => Verb::named(name).unwrap_or(Verb::Upgrade),
    };
    parse::with_helm_flags(root, command, verb, words)
}

fn find<'a>(root: &'a clap::Command, name: &str) -> Result<&'a clap::Command> {
    root.find_subcommand(name).ok_or_else(|| {
        let names = root.get_subcommands().map(clap::Command::get_name);
        let nearest = names
            .map(|known| (strsim::damerau_levenshtein(name, known), known))
            .min();
        Error::usage(format!("unknown command \"{name}\"")).hint(match nearest {
            Some((..=2, known)) => format!("did you mean `helm drift {known}`?"),
            _ => "`helm drift help` lists the commands".to_owned(),
        })
    })
}
