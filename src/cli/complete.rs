//! Shell completion for every front end, from its clap definition.
//!
//! Helm and kubectl share cobra's protocol: the words so far come as arguments, the unfinished one
//! last, and each candidate is a line with its description after a tab.

use std::time::Duration;

use std::fmt::Display;

use clap::{Arg, Command};

use super::output::print;
use super::parse;
use crate::clients::cluster::{self, Access};
use crate::clients::helm::{Args, Helm, Verb};
use crate::config::{FailOn, RiskReason};
use crate::k8s::api::Resource;
use crate::k8s::object::ObjectId;
use crate::planner::Session;
use crate::release::manifest;
use crate::util::error::{Exit, Result};
use crate::util::text::steers_terminal;

/// A shell is frozen while it waits.
const COMPLETION_TIMEOUT: Duration = Duration::from_secs(3);
const OFFER_FILES: &str = ":0\n";
const OFFER_NO_FILES: &str = ":4\n";

/// A word and its description.
type Candidate = (String, String);

pub async fn run(root: &Command, mut words: Vec<String>, access: Access) -> Result<Exit> {
    let partial = words.pop().unwrap_or_default();
    let command = match root.has_subcommands() {
        true => {
            parse::take_subcommand(root, &mut words).and_then(|name| root.find_subcommand(name))
        }
        false => Some(root),
    };
    let Some(command) = command else {
        let describe = |it: &Command| {
            (
                it.get_name().to_owned(),
                it.get_about().map(ToString::to_string).unwrap_or_default(),
            )
        };
        return print(&offer(root.get_subcommands().map(describe), &partial));
    };
    // Completion has no way to report a failure, so it offers nothing instead.
    let offered = tokio::time::timeout(
        COMPLETION_TIMEOUT,
        complete(command, words, &partial, access),
    )
    .await;
    print(offered.ok().flatten().as_deref().unwrap_or(OFFER_NO_FILES))
}

async fn complete(
    command: &Command,
    mut words: Vec<String>,
    partial: &str,
    mut access: Access,
) -> Option<String> {
    let takes_chart = command
        .get_positionals()
        .any(|operand| ["CHART", "SOURCE"].contains(&value_name(operand)));
    let verb = Verb::named(command.get_name()).or(takes_chart.then_some(Verb::Upgrade));
    let split = |words: &[String]| {
        Args::parse(
            verb.unwrap_or(Verb::Upgrade),
            words.to_vec(),
            &parse::own_flags(command),
        )
    };
    // The unfinished word is a flag's value if it has the flag before an `=`, or if the words
    // before it lack a value.
    let (flag, partial) = match partial.split_once('=').filter(|_| partial.starts_with('-')) {
        Some((flag, value)) => (Some(flag.to_owned()), value),
        None => (
            split(&words).is_err().then(|| words.pop()).flatten(),
            partial,
        ),
    };
    let args = split(&words).ok()?;
    // Only release-fix has kubectl's names for these flags. Elsewhere --context and the like mean
    // something else.
    let access = match command.get_name() {
        "release-fix" => args
            .flags()
            .try_for_each(|(flag, value)| access.set(flag, value).map(drop))
            .ok()
            .map(|()| access)?,
        _ => Access::from_helm_args(&args).ok()?,
    };
    let line = Line { args, access };
    if let Some(flag) = flag {
        let named = split(&[flag, String::new()]).ok()?;
        return match named.flags().last()?.0 {
            "namespace" => line.values("NAMESPACE", partial).await,
            "kube-context" => line.values("CONTEXT", partial).await,
            name => match parse::find_flag(command, name) {
                Some(flag) => line.values_of(flag, partial).await,
                None => Some(OFFER_FILES.to_owned()),
            },
        };
    }
    let from_helm = async || {
        Helm::locate()
            .ok()?
            .complete(&line.args, partial)
            .await
            .ok()
    };
    if partial.starts_with('-') {
        let helms = if verb.is_some() {
            from_helm().await.unwrap_or_default()
        } else {
            String::new()
        };
        let helms = helms
            .lines()
            .filter_map(|line| line.split_once('\t'))
            .map(|(flag, about)| (flag.into(), about.into()));
        let describe =
            |it: &Arg| Some((format!("--{}", it.get_long()?), it.get_help()?.to_string()));
        let ours = command
            .get_arguments()
            .filter(|flag| !flag.is_hide_set())
            .filter_map(describe);
        let mut all: Vec<Candidate> = ours.chain(helms).collect();
        all.sort_by(|left, right| left.0.cmp(&right.0));
        all.dedup_by(|later, earlier| later.0 == earlier.0);
        return Some(offer(all, partial));
    }
    let operands: Vec<_> = command.get_positionals().collect();
    let repeated = operands
        .last()
        .filter(|last| matches!(last.get_action(), clap::ArgAction::Append));
    match operands.get(line.args.positionals().len()).or(repeated)? {
        chart if value_name(chart) == "CHART" && value_name(operands[0]) != "CHART" => {
            from_helm().await
        }
        operand => line.values_of(operand, partial).await,
    }
}

/// What has been typed so far.
struct Line {
    args: Args,
    access: Access,
}

impl Line {
    async fn values_of(&self, argument: &Arg, partial: &str) -> Option<String> {
        match &argument.get_possible_values()[..] {
            [] => self.values(value_name(argument), partial).await,
            choices => Some(offer(
                choices.iter().map(|choice| plain(choice.get_name())),
                partial,
            )),
        }
    }

    /// The name of a value in the help says what it is.
    async fn values(&self, name: &str, partial: &str) -> Option<String> {
        let access = &self.access;
        let session = async || Session::open(access, None).await.ok();
        let history = async |session: &Session| {
            session
                .history(self.args.positionals().first()?)
                .await
                .ok()?
        };
        let candidates: Vec<Candidate> = match name {
            "FILE" | "FOLDER" | "SOURCE" | "CHART" => return Some(OFFER_FILES.to_owned()),
            "CONTEXT" => cluster::contexts(access)
                .ok()?
                .into_iter()
                .map(plain)
                .collect(),
            "RISKS" => next_in_list(partial, RiskReason::ALL),
            "REASONS" => next_in_list(partial, FailOn::choices()),
            "NAMESPACE" => {
                let namespaces = session()
                    .await?
                    .cluster
                    .list_metadata(&Resource::namespaces(), None)
                    .await
                    .ok()?;
                namespaces
                    .iter()
                    .filter_map(|it| it["metadata"]["name"].as_str())
                    .map(plain)
                    .collect()
            }
            "RELEASE" => {
                let Session { store, cluster, .. } = session().await?;
                store
                    .index(Some(cluster.storage_namespace()), None, None)
                    .await
                    .ok()?
                    .into_iter()
                    .map(|it| plain(it.name))
                    .collect()
            }
            "REVISION" => {
                let entries = history(&session().await?).await?.entries;
                entries
                    .iter()
                    .map(|entry| (entry.revision.to_string(), entry.status.to_string()))
                    .collect()
            }
            "KIND/NAME[:FIELD]" | "KIND[/NAME]" => {
                let session = session().await?;
                let history = history(&session).await?;
                let record = session
                    .store
                    .load(history.deployed().unwrap_or(history.last()))
                    .await
                    .ok()?;
                let ids = manifest::objects(record.manifest())
                    .ok()?
                    .into_iter()
                    .map(|object| ObjectId::of(&object));
                ids.map(|id| plain(format!("{}/{}", id.kind, id.name)))
                    .collect()
            }
            _ => Vec::new(),
        };
        Some(offer(candidates, partial))
    }
}

/// `partial` with each choice in place of what follows its last comma.
fn next_in_list(partial: &str, choices: impl IntoIterator<Item: Display>) -> Vec<Candidate> {
    let earlier = &partial[..partial.rfind(',').map_or(0, |comma| comma + 1)];
    choices
        .into_iter()
        .map(|choice| plain(format!("{earlier}{choice}")))
        .collect()
}

fn value_name(argument: &Arg) -> &str {
    argument
        .get_value_names()
        .and_then(|names| names.first())
        .map_or(argument.get_id().as_str(), |name| name.as_str())
}

fn plain(word: impl Into<String>) -> Candidate {
    (word.into(), String::new())
}

fn offer(candidates: impl IntoIterator<Item = Candidate>, partial: &str) -> String {
    let fitting = candidates
        .into_iter()
        .filter(|(word, _)| word.starts_with(partial) && !word.contains(steers_terminal));
    fitting
        .map(|(word, about)| format!("{word}\t{about}").trim_end().to_owned() + "\n")
        .collect::<String>()
        + OFFER_NO_FILES
}
