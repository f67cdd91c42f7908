//! `kubectl release-fix`: find what is wrong with stored releases, show it, ask, back up, and write.

mod arguments;
mod prepared;

use std::path::Path;
use std::sync::Arc;

use super::diff::warn_of_missing_namespace;
use crate::apply::repair as write;
use crate::clients::backups::records as backup;
use crate::clients::backups::spool::Spool;
use crate::clients::cluster::{Access, Cluster};
use crate::clients::storage::Store;
use crate::config::Config;
use crate::consent::{self, Question};
use crate::k8s::api::{Resource, Target, context};
use crate::os::terminal::{self, Progress, Stream, prompt};
use crate::planner::repair::survey::{Options, Survey};
use crate::planner::repair::{RELEASES_AT_ONCE, rules, undo};
use crate::release::History;
use crate::repair::outcome::{Release, Report};
use crate::report::{self, Format, repair as render};
use crate::util::error::{Error, Exit, Result};
use crate::util::text::{count, shell_word};
use arguments::{Arguments, Parsed};
use futures::{StreamExt, TryStreamExt, stream};
pub use prepared::{Prepared, prepare};

/// `invoked_as` is how the user types the command, such as "kubectl release-fix".
pub async fn run(words: Vec<String>, mut access: Access, invoked_as: &str) -> Result<Exit> {
    let arguments = match arguments::parse(words, &mut access, invoked_as)? {
        Parsed::Run(arguments) => arguments,
        Parsed::Print(text) => return super::print(&text),
    };
    let cluster = Cluster::connect(&access).await?;
    let spool = Spool::default();
    let releases = match &arguments.undo {
        Some(path) => undo::survey(&cluster, &spool, path).await?,
        None => survey_releases(&arguments, &cluster, &spool).await?,
    };
    let mut report = Report::new(cluster.context(), releases);
    report.is_undo = arguments.undo.is_some();
    report.target_version = arguments.target_version.map(|version| version.to_string());

    let slots = write::slots(&report.releases);
    let will_write = !slots.is_empty() && !arguments.dry_run;
    if arguments.output == Format::Text {
        Stream::Stdout.write(&render::findings(&report))?;
    } else if will_write && !arguments.yes && prompt::possible() {
        Stream::Stderr.write(&render::findings(&report))?;
    }
    let mut is_declined = false;
    if will_write {
        arguments.backup.as_deref().map_or(Ok(()), backup::check_free)?;
        let verb = if report.is_undo { "Restore" } else { "Rewrite" };
        let text = format!("{verb} {}{}?", count(slots.len(), "record"), reach(&arguments, cluster.namespace()));
        match consent::ask(Question::Routine { text: &text, answered: arguments.yes }).await? {
            None => is_declined = true,
            Some(consent) => {
                // An undo needs no backup of its own: the file holds both sides.
                if !report.is_undo {
                    let path = backup::save(arguments.backup.as_deref(), &cluster, &spool, &slots)?;
                    let undo = undo_command(invoked_as, &path, &cluster, access.kubeconfig.as_deref());
                    terminal::say(&format!("Saved a backup. To undo the repair: {undo}"));
                    (report.backup, report.undo) = (Some(path.display().to_string()), Some(undo));
                }
                let shown: Vec<usize> = report.releases.iter().map(|release| release.errors.len()).collect();
                let progress = Progress::start("Writing the records");
                write::all(&cluster, &spool, &mut report.releases, &consent).await;
                drop(progress);
                if arguments.output == Format::Text {
                    Stream::Stdout.write(&render::results(&report, &shown))?;
                }
            }
        }
    }
    print_for_programs(&report, arguments.output)?;
    Ok(if is_declined { Exit::Declined } else { exit(&report, arguments.detailed_exitcode) })
}

/// Says so when no release is named, since Helm may have swallowed the name that the user typed.
fn reach(arguments: &Arguments, namespace: &str) -> String {
    let labels = if arguments.selector.is_some() { " of the releases with those labels" } else { "" };
    match arguments {
        Arguments { release: Some(_), .. } | Arguments { undo: Some(_), .. } => String::new(),
        Arguments { all_namespaces: true, .. } => format!("{labels} in the whole cluster"),
        _ => format!("{labels} in the whole namespace {namespace}"),
    }
}

async fn survey_releases(arguments: &Arguments, cluster: &Cluster, spool: &Spool) -> Result<Vec<Release>> {
    let config = Config::load(arguments.config.as_deref(), terminal::warn)?;
    let mappings = rules::read_files(&arguments.mapfile)?;
    let target = match arguments.target_version {
        Some(version) if version.major != 1 => {
            return Err(Error::new(format!("there is no Kubernetes {version}")).hint("Give a version such as 1.32."));
        }
        version => version.map(|version| version.minor),
    };
    let progress = Progress::start("Listing the releases");
    let gathered = rules::gather(cluster, &config, mappings, &arguments.mappings_from);
    let (histories, mut rules) = tokio::try_join!(find_releases(arguments, cluster), gathered)?;
    (rules.target, rules.drop_missing) = (target, arguments.drop_missing_crds);
    let options = Options {
        unlock_after: arguments.unlock.then_some(arguments.older_than),
        skip_managed: arguments.release.is_none() && !arguments.include_managed,
        show_secrets: arguments.show_secrets,
        colour: arguments.output == Format::Text && !arguments.no_color && Stream::Stdout.takes_colour(),
    };
    let survey = Arc::new(Survey { cluster: cluster.clone(), config, rules, spool: spool.clone(), options });
    let surveys = histories.iter().enumerate().map(|(index, (store, history))| {
        progress.set(&format!("Checking release {} of {}", index + 1, histories.len()));
        survey.release(store, history)
    });
    stream::iter(surveys).buffered(RELEASES_AT_ONCE).try_collect().await
}

async fn find_releases(arguments: &Arguments, cluster: &Cluster) -> Result<Vec<(Store, History)>> {
    let namespace = (!arguments.all_namespaces).then(|| cluster.namespace());
    let index = async |driver: Option<&str>| -> Result<Vec<(Store, History)>> {
        let store = Store::new(cluster, driver)?;
        let histories = store.index(namespace, arguments.release.as_deref(), arguments.selector.as_deref()).await?;
        Ok(histories.into_iter().map(|history| (store.clone(), history)).collect())
    };
    let driver = arguments.driver.clone().or_else(|| std::env::var("HELM_DRIVER").ok());
    let driver = driver.filter(|driver| !driver.is_empty());
    let mut found = index(driver.as_deref()).await?;
    // Whoever runs kubectl may not know how a release was stored. Helm's default needs no right to ConfigMaps, though.
    if driver.is_none() && (found.is_empty() || arguments.release.is_none()) {
        match index(Some("configmap")).await {
            Ok(more) => found.extend(more),
            Err(error) => {
                let resource = Resource::config_maps();
                let all = Target { resource, namespace: namespace.map(str::to_owned), name: String::new() };
                if cluster.may("list", &all).await != Ok(false) {
                    return Err(error.hint("If no release is stored in a ConfigMap, give --driver secret."));
                }
                terminal::warn("you may not list ConfigMaps, so releases stored in them were not checked");
            }
        }
    }
    if found.is_empty() && namespace.is_some() {
        warn_of_missing_namespace(cluster).await;
    }
    match &arguments.release {
        Some(name) if found.is_empty() => {
            let labels = if arguments.selector.is_some() { " with those labels" } else { "" };
            Err(Error::new(format!("there is no release {name:?}{labels} in namespace {}", cluster.namespace()))
                .hint("Give its namespace with -n, or check every release with -A --dry-run."))
        }
        _ => Ok(found),
    }
}

fn undo_command(invoked_as: &str, backup: &Path, cluster: &Cluster, kubeconfig: Option<&Path>) -> String {
    let mut command = format!("{invoked_as} --undo {}", shell_word(&backup.to_string_lossy()));
    if let Some(kubeconfig) = kubeconfig {
        command += &format!(" --kubeconfig {}", shell_word(&kubeconfig.to_string_lossy()));
    }
    if context::is_in_kubeconfig(cluster.context()) {
        let flag = if invoked_as.starts_with("helm") { "--kube-context" } else { "--context" };
        command += &format!(" {flag} {}", shell_word(cluster.context()));
    }
    command
}

/// These formats are printed once, at the end, so that they say what was written.
fn print_for_programs(report: &Report, format: Format) -> Result<()> {
    let text = match format {
        Format::Text => return Ok(()),
        Format::Markdown => render::markdown(report),
        Format::Yaml => report::yaml(report)?,
        Format::Json => report::json(report)?,
    };
    Stream::Stdout.write(&text)
}

fn exit(report: &Report, is_detailed: bool) -> Exit {
    if report.releases.iter().any(Release::has_failed) {
        Exit::Error
    } else if is_detailed && report.releases.iter().any(|release| release.needs_repair() && !release.skipped) {
        Exit::Differences
    } else {
        Exit::Done
    }
}
