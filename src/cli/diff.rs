//! `helm drift diff`: drift, or the plan of an upgrade.

use super::options::{self, PLANNING, SHARED, SHARED_HELP, WORKAROUNDS_HELP};
use super::output;
use super::planner::Planner;
use crate::clients::cluster::Cluster;
use crate::clients::helm::{Args, OwnFlag, Verb};
use crate::k8s::api::Resource;
use crate::os::terminal::{self, Progress};
use crate::planner::Session;
use crate::release::{History, Status};
use crate::util::error::{Error, Exit, Result};

const SELECTING: [OwnFlag; 2] = [OwnFlag::switch("all-namespaces").short('A'), OwnFlag::valued("selector")];

fn help() -> String {
    format!(
        "Show drift, or what an upgrade will do. Nothing is written.

Usage:
  helm drift diff [RELEASE | -A]                 what differs from the stored manifest, and who did it
  helm drift diff RELEASE CHART [UPGRADE FLAGS]  the plan of `helm upgrade` with the same arguments

Flags:
  -A, --all-namespaces       every release in the cluster
  -l, --selector SELECTOR    only releases with these labels
      --include-tests        list test hooks too
{WORKAROUNDS_HELP}{SHARED_HELP}
Any other flag goes to Helm. Exit 3 means that Helm would fail.

Examples:
  helm drift diff shop -n prod
  helm drift diff -A --detailed-exitcode
  helm drift diff shop ./chart -f prod.yaml --set image.tag=1.5.0
  helm drift diff shop repo/shop --version 1.5.0 -o markdown
"
    )
}

pub async fn run(words: Vec<String>) -> Result<Exit> {
    let args = Args::parse(Verb::Upgrade, words, &[&SHARED[..], &PLANNING, &SELECTING].concat())?;
    if args.is_set("help") {
        return super::print(&help());
    }
    output::format(&args)?;
    match args.positionals().len() {
        1.. if args.is_set("all-namespaces") => {
            Err(Error::new("-A takes no release").hint("name a release with its -n, or give -A alone"))
        }
        0 | 1 => drift(&args).await,
        _ => plan(args).await,
    }
}

async fn drift(args: &Args) -> Result<Exit> {
    args.refuse_unknown_flags("helm drift diff")?;
    if let Some(flag) = options::flag_for_a_chart(args, &["repo", "install"]) {
        return Err(Error::new(format!("--{flag} needs a chart"))
            .hint("to plan an upgrade, run `helm drift diff RELEASE CHART`"));
    }
    let session = options::open(args).await?;
    let progress = Progress::start("Listing releases");
    let survey = session.drift(&select(&session, args).await?, &progress).await?;
    drop(progress);
    output::finish(&output::report(&session, args, survey.releases, survey.unread), args)
}

/// The releases that the command line names, without uninstalled ones.
pub async fn select(session: &Session, args: &Args) -> Result<Vec<History>> {
    let name = args.positionals().first().map(String::as_str);
    let namespace = (!args.is_set("all-namespaces")).then(|| session.cluster.namespace());
    // Without a chart, -l means what it does in `helm list`.
    let selector = args.value("selector").or(args.value("labels"));
    let mut histories = session.store.index(namespace, name, selector).await?;
    histories.retain(|history| history.last().status != Status::Uninstalled);
    if histories.is_empty() && namespace.is_some() {
        warn_of_missing_namespace(&session.cluster).await;
    }

    match name {
        Some(name) if histories.is_empty() => Err(session.no_such_release(name)),
        _ => Ok(histories),
    }
}

/// A misspelt namespace has no releases, and would pass for one in good order.
pub async fn warn_of_missing_namespace(cluster: &Cluster) {
    if cluster.get(&Resource::namespaces().named("", cluster.namespace())).await == Ok(None) {
        terminal::warn(&format!("namespace {} does not exist (context {})", cluster.namespace(), cluster.context()));
    }
}

async fn plan(args: Args) -> Result<Exit> {
    let planner = Planner::prepare(args).await?;
    let proposal = planner.propose(&planner.args.positionals()[0], false).await?;
    let report = planner.report(vec![proposal.plan.findings]);
    let exit = output::finish(&report, &planner.args);
    // The process is about to end, and freeing a chart's CRDs node by node would hold that up.
    std::mem::forget((report, proposal.plan.steps));
    exit
}
