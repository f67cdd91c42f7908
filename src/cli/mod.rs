//! The commands, and the dispatch of `helm drift SUBCOMMAND`.

mod aliases;
mod approval;
pub mod complete;
mod crds;
mod diff;
mod guard;
pub mod helm_diff;
mod options;
mod output;
mod planner;
pub mod release_fix;
mod revert;
mod revision;
pub mod shim;

use std::fmt::Write;

use futures::future::LocalBoxFuture;

use crate::clients::cluster::Access;
use crate::clients::helm::{OwnFlag, Verb, find_subcommand};
use crate::os::interrupt;
use crate::os::programs::{self, own_words};
use crate::os::terminal::{self, Stream};
use crate::util::error::{Error, Exit, Result};
use std::process::ExitCode;

struct Command {
    /// The name, then its aliases.
    names: &'static [&'static str],
    summary: &'static str,
    /// Gets the command line without the name.
    run: fn(Vec<String>) -> LocalBoxFuture<'static, Result<Exit>>,
}

/// In the order of the help text.
const COMMANDS: &[Command] = &[
    Command {
        names: &["diff"],
        summary: "Show drift, or what an upgrade will do",
        run: |words| Box::pin(diff::run(words)),
    },
    Command {
        names: &["upgrade"],
        summary: "Plan, ask, then run helm upgrade",
        run: |words| Box::pin(guard::run(Verb::Upgrade, words)),
    },
    Command {
        names: &["install"],
        summary: "The same for helm install",
        run: |words| Box::pin(guard::run(Verb::Install, words)),
    },
    Command {
        names: &["rollback"],
        summary: "The same for helm rollback",
        run: |words| Box::pin(guard::run(Verb::Rollback, words)),
    },
    Command {
        names: &["uninstall", "un", "del", "delete"],
        summary: "The same for helm uninstall",
        run: |words| Box::pin(guard::run(Verb::Uninstall, words)),
    },
    Command { names: &["revert"], summary: "Undo drift in place", run: |words| Box::pin(revert::run(words)) },
    Command {
        names: &["crds"],
        summary: "Create or update CRDs, and nothing else",
        run: |words| Box::pin(crds::run(words)),
    },
    Command {
        names: &["release-fix"],
        summary: "Repair releases that are stuck or on removed APIs",
        run: |words| Box::pin(release_fix::run(words, Access::from_helm_env(), "helm drift release-fix")),
    },
    Command { names: &["revision"], summary: "Compare two revisions", run: |words| Box::pin(revision::run(words)) },
    Command {
        names: &["hook"],
        summary: "Guard plain helm and kubectl, or stand in for helm-diff",
        run: |words| Box::pin(shim::run(words)),
    },
    Command { names: &["run"], summary: "Alias of diff RELEASE", run: |words| Box::pin(aliases::run(words)) },
    Command { names: &["all"], summary: "Alias of diff -A", run: |words| Box::pin(aliases::all(words)) },
    Command { names: &["version"], summary: "Print this plugin's version", run: |_| Box::pin(print_version()) },
];

/// Our switches that may stand before the subcommand without taking it for their value.
const LEADING_SWITCHES: [OwnFlag; 7] = [
    OwnFlag::switch("yes").short('y'),
    OwnFlag::switch("all-namespaces").short('A'),
    OwnFlag::switch("detailed-exitcode"),
    OwnFlag::switch("show-secrets"),
    OwnFlag::switch("show-objects"),
    OwnFlag::switch("no-color"),
    OwnFlag::switch("dry-run"),
];

const EXAMPLES: &str = "
Examples:
  helm drift diff shop                        what was changed by hand, and by whom
  helm drift diff shop ./chart -f prod.yaml   what this upgrade will do
  helm drift upgrade shop ./chart             show that, ask, then upgrade

Run `helm drift help COMMAND` for a command's flags.
";

pub fn main() -> ExitCode {
    let exit = run_front_end().unwrap_or_else(|error| {
        terminal::fail(&error);
        Exit::Error
    });
    ExitCode::from(exit.code())
}

/// One binary serves every front end, and tells them apart by the name that it runs under.
fn run_front_end() -> Result<Exit> {
    match programs::own_name().as_str() {
        "helm" => shim::entry::helm(),
        "kubectl" => shim::entry::kubectl(),
        "helm-diff" => interrupt::run(helm_diff::run(own_words()?)),
        "kubectl-release_fix" => {
            interrupt::run(release_fix::run(own_words()?, Access::default(), "kubectl release-fix"))
        }
        "kubectl_complete-release_fix" => interrupt::run(complete::release_fix(own_words()?)),
        _ => interrupt::run(run(own_words()?)),
    }
}

async fn run(mut words: Vec<String>) -> Result<Exit> {
    if words.first().is_some_and(|word| word == "__complete") {
        let subcommands = COMMANDS.iter().map(|command| (command.names[0], command.summary));
        return complete::plugin(words.split_off(1), subcommands.collect()).await;
    }
    let mut name = take_subcommand(&mut words);
    if name.as_deref() == Some("help") {
        name = take_subcommand(&mut words);
        words = vec!["--help".to_owned()];
    }
    match name {
        Some(name) => (find(&name)?.run)(words).await,
        None if words == ["--version"] => print_version().await,
        None if words.iter().all(|word| ["-h", "--help"].contains(&word.as_str())) => print(&help()),
        None => Err(Error::new("there is no command among these flags").hint("`helm drift help` lists the commands")),
    }
}

fn take_subcommand(words: &mut Vec<String>) -> Option<String> {
    find_subcommand(words, &LEADING_SWITCHES).map(|index| words.remove(index))
}

fn find(name: &str) -> Result<&'static Command> {
    COMMANDS.iter().find(|command| command.names.contains(&name)).ok_or_else(|| {
        let names = COMMANDS.iter().map(|command| command.names[0]);
        let nearest = names.map(|known| (strsim::damerau_levenshtein(name, known), known)).min();
        Error::new(format!("unknown command \"{name}\"")).hint(match nearest {
            Some((..=2, known)) => format!("did you mean `helm drift {known}`?"),
            _ => "`helm drift help` lists the commands".to_owned(),
        })
    })
}

fn help() -> String {
    let mut help = format!("{}.\n\nUsage: helm drift COMMAND [FLAGS]\n\nCommands:\n", env!("CARGO_PKG_DESCRIPTION"));
    for command in COMMANDS {
        let _ = writeln!(help, "  {:<13}{}", command.names[0], command.summary);
    }
    help + EXAMPLES
}

async fn print_version() -> Result<Exit> {
    print(concat!(env!("CARGO_PKG_VERSION"), "\n"))
}

/// Ends a command by printing `text`, such as its help.
pub fn print(text: &str) -> Result<Exit> {
    Stream::Stdout.write(text).map(|()| Exit::Done)
}
