//! Shell completion for every front end, in the protocol that Helm and kubectl share: the words so far come as
//! arguments, the unfinished one last, and each candidate is a line with its description after a tab.

use std::time::Duration;

use crate::clients::cluster::Access;
use crate::clients::helm::{Args, Helm, OwnFlag, Verb, find_subcommand};
use crate::os::{child, programs};
use crate::planner::Session;
use crate::util::error::{Exit, Result};
use crate::util::text::steers_terminal;

/// A shell is frozen while it waits.
const COMPLETION_TIMEOUT: Duration = Duration::from_secs(3);
const OFFER_FILES: &str = ":0\n";
const OFFER_NO_FILES: &str = ":4\n";

/// A subcommand's name and summary.
pub type Subcommand = (&'static str, &'static str);

/// Completes `helm drift …` or `helm diff …`.
pub async fn plugin(mut words: Vec<String>, subcommands: Vec<Subcommand>) -> Result<Exit> {
    let partial = words.pop().unwrap_or_default();
    match find_subcommand(&words, &super::LEADING_SWITCHES).map(|index| words.remove(index)) {
        Some(name) if name != "help" => finish(after_subcommand(&name, words, &partial)).await,
        _ => super::print(&offer(subcommands, &partial)),
    }
}

/// Completes `kubectl release-fix …`.
pub async fn release_fix(mut words: Vec<String>) -> Result<Exit> {
    let partial = words.pop().unwrap_or_default();
    finish(after_subcommand("release-fix", words, &partial)).await
}

/// Completion has no way to report a failure, so it offers nothing instead.
async fn finish(candidates: impl Future<Output = Option<String>>) -> Result<Exit> {
    let candidates = tokio::time::timeout(COMPLETION_TIMEOUT, candidates).await.ok().flatten();
    super::print(candidates.as_deref().unwrap_or(OFFER_NO_FILES))
}

async fn after_subcommand(name: &str, words: Vec<String>, partial: &str) -> Option<String> {
    let flags = documented_flags(help_of(name).await?);
    let own: Vec<OwnFlag> = flags.iter().map(|(flag, _)| *flag).collect();
    // The Helm command whose flags and arguments this one takes.
    let verb = match name {
        "diff" | "run" => Some(Verb::Upgrade),
        "revision" => Some(Verb::Rollback),
        _ => Verb::named(name),
    };
    let Ok(args) = Args::parse(verb.unwrap_or(Verb::Upgrade), words, &own) else {
        // The last word is a flag that waits for its value.
        return Some(OFFER_FILES.to_owned());
    };
    let from_helm = || async { Helm::locate().ok()?.complete(&args, partial).await.ok() };
    Some(match (name, args.positionals()) {
        _ if partial.starts_with('-') && partial.contains('=') => OFFER_FILES.to_owned(),
        _ if partial.starts_with('-') => {
            let helms = if verb.is_some() && name != "revision" { from_helm().await? } else { String::new() };
            let helms = helms.lines().filter_map(|line| line.split_once('\t'));
            let mut all: Vec<_> = flags.iter().map(|(flag, about)| (format!("--{}", flag.long), *about)).collect();
            all.extend(helms.map(|(flag, about)| (flag.to_owned(), about)));
            all.sort_by(|left, right| left.0.cmp(&right.0));
            all.dedup_by(|later, earlier| later.0 == earlier.0);
            offer(all, partial)
        }
        ("hook", []) => offer(super::shim::SUBCOMMANDS, partial),
        ("hook" | "crds" | "local", _) => OFFER_FILES.to_owned(),
        ("install" | "version" | "all", []) => OFFER_NO_FILES.to_owned(),
        (_, []) | ("release", [_]) => offer(releases(name, &args).await?.into_iter().map(|name| (name, "")), partial),
        _ if verb.is_some() => from_helm().await?,
        _ => OFFER_NO_FILES.to_owned(),
    })
}

/// Each command's help is the one list of its flags, so completion cannot fall behind it.
async fn help_of(subcommand: &str) -> Option<&'static str> {
    let front_end = match programs::own_name().as_str() {
        "helm-diff" => "helm-diff",
        _ => "helm-drift",
    };
    let mut command = tokio::process::Command::new(std::env::current_exe().ok()?);
    command.arg0(front_end).args([subcommand, "-h"]);
    let output = child::capture(&mut command, &[]).await.ok().filter(|output| output.status.success())?;
    // The process ends as soon as it has answered.
    Some(String::from_utf8(output.stdout).ok()?.leak())
}

/// Reads lines such as `  -o, --output FORMAT   text or json`.
fn documented_flags(help: &'static str) -> Vec<(OwnFlag, &'static str)> {
    let flag_in = |line: &'static str| {
        let (usage, about) = line.trim().split_once("  ").unwrap_or((line.trim(), ""));
        let (short, usage) = usage.split_once(", --").unwrap_or(("", usage.strip_prefix("--").unwrap_or_default()));
        let long = usage.split([' ', '=', '[', ',']).next().filter(|long| !long.is_empty())?;
        let short = if short.is_empty() { None } else { Some(short.strip_prefix('-')?.parse().ok()?) };
        Some((OwnFlag { long, short, takes_value: usage[long.len()..].starts_with(' ') }, about.trim()))
    };
    help.lines().filter(|line| line.starts_with(' ')).filter_map(flag_in).collect()
}

async fn releases(subcommand: &str, args: &Args) -> Option<Vec<String>> {
    let session = if subcommand == "release-fix" {
        let mut access = Access::from_helm_env();
        args.flags().try_for_each(|(flag, value)| access.set(flag, value).map(drop)).ok()?;
        Session::open(&access, None).await.ok()?
    } else {
        super::options::open(args).await.ok()?
    };
    let histories = session.store.index(Some(session.cluster.namespace()), None, None).await.ok()?;
    Some(histories.into_iter().map(|history| history.name).collect())
}

fn offer<'a>(candidates: impl IntoIterator<Item = (impl AsRef<str>, &'a str)>, partial: &str) -> String {
    let fits = |word: &str| word.starts_with(partial) && !word.contains(steers_terminal);
    let lines = candidates.into_iter().filter(|(word, _)| fits(word.as_ref()));
    let lines = lines.map(|(word, about)| format!("{}\t{about}", word.as_ref()).trim_end().to_owned() + "\n");
    lines.collect::<String>() + OFFER_NO_FILES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_read_from_a_help_text() {
        let help =
            "Usage: x, --not\n  -o, --output <FORMAT>  text\n      --yes\n      --dry-run[=MODE]  pretend\n  x --no";
        let flags = documented_flags(help).into_iter().map(|(it, about)| (it.long, it.short, it.takes_value, about));
        let expected =
            [("output", Some('o'), true, "text"), ("yes", None, false, ""), ("dry-run", None, false, "pretend")];
        assert_eq!(flags.collect::<Vec<_>>(), expected);
    }
}
