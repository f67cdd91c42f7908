//! `kubectl release-fix`: find what is wrong with stored releases, show it, ask, back up, and
//! write.

mod connection;
mod flags;
mod ownership;

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

pub use self::flags::{ReleaseFix, examples};
use super::confirm;
use crate::apply::Repaired;
use crate::clients::backups::records;
use crate::clients::backups::spool::Spool;
use crate::clients::cluster::{Access, Cluster};
use crate::config::Config;
use crate::consent::Answer;
use crate::consent::question::Question;
use crate::os::terminal::{self, Progress, Stream, prompt};
use crate::planner::repair::survey::{Options, Survey};
use crate::planner::repair::{self, RELEASES_AT_ONCE, rules, undo};
use crate::planner::writes::Backup;
use crate::planner::{Basis, Plan, Selection};
use crate::repair::outcome::{Release, Report};
use crate::report::{self, Format, repair as render};
use crate::util::error::{Error, Exit, Result};
use crate::util::text::count;

impl ReleaseFix {
    /// `invoked_as` is how the user types the command, such as "kubectl release-fix".
    pub async fn run(self, access: Access, invoked_as: &str) -> Result<Exit> {
        if self.output.output == Format::Prometheus {
            return Err(report::no_metrics());
        }
        let access = self.session.on_top_of(self.connection.on_top_of(access)?)?;
        let cluster = Cluster::connect(&access).await?;
        let backup = || {
            repair::backup(
                self.backup.clone(),
                invoked_as,
                &cluster,
                access.kubeconfig.as_deref(),
            )
        };
        let plan = async || self.plan(&cluster, self.undo.is_none().then(backup)).await;
        let mut ending =
            confirm::run(plan, async |plan, _| self.review(plan, &cluster).await).await?;
        let Basis::Repairs(report) = &mut ending.plan.basis else {
            return Ok(ending.exit);
        };
        if let Some(repaired) = ending.repairs.pop() {
            let shown: Vec<usize> = report
                .releases
                .iter()
                .map(|release| release.errors.len())
                .collect();
            record(report, repaired);
            if self.output.output == Format::Text {
                Stream::Stdout.write(&render::results(report, &shown))?;
            }
        }
        print_for_programs(report, self.output.output)?;
        Ok(if ending.exit == Exit::Declined {
            Exit::Declined
        } else {
            exit(report, self.output.detailed_exitcode)
        })
    }

    async fn plan(&self, cluster: &Cluster, backup: Option<Backup>) -> Result<Plan> {
        let spool = Spool::default();
        let releases = match (&self.undo, self.ownership_request()) {
            (Some(path), _) => match records::open(path, &spool)? {
                (header, slots) if header.releases.is_empty() => {
                    undo::survey(cluster, &spool, &header, &slots).await?
                }
                (header, slots) => {
                    let draft = repair::ownership::undo(cluster, &spool, &header, &slots).await?;
                    return self.plan_of(draft, cluster, None).await;
                }
            },
            (None, Some(request)) => {
                return self
                    .plan_of(self.draft(cluster, &request).await?, cluster, backup)
                    .await;
            }
            (None, None) => survey_releases(self, cluster, &spool).await?,
        };
        let (is_undo, target_version) = (
            self.undo.is_some(),
            self.target_version.map(|version| version.to_string()),
        );
        let report = Report {
            is_undo,
            target_version,
            ..Report::new(cluster.context(), releases)
        };
        Ok(repair::plan(cluster, report, &spool, backup))
    }

    async fn review(&self, plan: &Plan, cluster: &Cluster) -> Result<Answer> {
        let Basis::Repairs(report) = &plan.basis else {
            return Ok(Answer::Stop(Exit::Error));
        };
        let will_write = !plan.writes.is_empty() && !self.dry_run;
        if self.output.output == Format::Text {
            Stream::Stdout.write(&render::findings(report))?;
        } else if will_write && !self.yes && prompt::possible() {
            Stream::Stderr.write(&render::findings(report))?;
        }
        if !will_write {
            return Ok(Answer::Stop(Exit::Done));
        }
        self.backup.as_deref().map_or(Ok(()), records::check_free)?;
        if let Some(ownership) = &report.ownership {
            let text = format!("{}?", report::ownership::title(ownership));
            return Question::Routine {
                text,
                answered: self.yes,
            }
            .ask()
            .await;
        }
        let verb = if report.is_undo { "Restore" } else { "Rewrite" };
        let records = count(
            report
                .releases
                .iter()
                .map(|release| release.records.len())
                .sum(),
            "record",
        );
        let text = format!(
            "{verb} {records}{}?",
            reach(self, cluster.storage_namespace())
        );
        // The server refuses the write of a record that has changed meanwhile.
        Ok(Question::Routine {
            text,
            answered: self.yes,
        }
        .ask()
        .await?
        .without_second_look())
    }
}

/// Notes in the report what was written.
fn record(report: &mut Report, repaired: Repaired) {
    (report.backup, report.undo) = repaired
        .backup
        .map(|(path, undo)| (path.display().to_string(), undo))
        .unzip();
    if let Some((ownership, (written, failure))) =
        report.ownership.as_mut().zip(repaired.releases.first())
    {
        ownership
            .writes
            .iter_mut()
            .take(*written)
            .for_each(|it| it.written = true);
        ownership.error = failure
            .as_ref()
            .map(|it| format!("{it}. {}", it.hint.as_deref().unwrap_or_default()));
    }
    for (release, (written, failure)) in report.releases.iter_mut().zip(repaired.releases) {
        release
            .records
            .iter_mut()
            .take(written)
            .for_each(|record| record.written = true);
        if let Some(error) = failure {
            release.fail(
                release.records.get(written).map(|record| record.revision),
                error,
            );
        }
    }
}

/// Says so when no release is named, since Helm may have swallowed the name that the user typed.
fn reach(flags: &ReleaseFix, namespace: &str) -> String {
    let labels = if flags.selector.is_some() {
        " of the releases with those labels"
    } else {
        ""
    };
    match flags {
        ReleaseFix {
            release: Some(_), ..
        }
        | ReleaseFix { undo: Some(_), .. } => String::new(),
        ReleaseFix {
            all_namespaces: true,
            ..
        } => format!("{labels} in the whole cluster"),
        _ => format!("{labels} in the whole namespace {namespace}"),
    }
}

async fn survey_releases(
    flags: &ReleaseFix,
    cluster: &Cluster,
    spool: &Spool,
) -> Result<Vec<Release>> {
    let config = Config::load(flags.session.config.as_deref(), terminal::warn)?;
    let mappings = rules::read_files(&flags.mapfile)?;
    let target = match flags.target_version {
        Some(version) if version.major != 1 => {
            return Err(Error::usage(format!("there is no Kubernetes {version}"))
                .hint("Give a version such as 1.32."));
        }
        version => version.map(|version| version.minor),
    };
    let progress = Progress::start("Listing the releases");
    let gathered = rules::gather(cluster, &config, mappings, &flags.mappings_from);
    let (release, selector) = (flags.release.as_deref(), flags.selector.as_deref());
    let selection = Selection {
        release,
        all_namespaces: flags.all_namespaces,
        selector,
    };
    let (histories, mut rules) = tokio::try_join!(
        selection.in_any_store(cluster, flags.driver.clone()),
        gathered
    )?;
    (rules.target, rules.drop_missing) = (target, flags.drop_missing_crds);
    let options = Options {
        unlock_after: flags.unlock.then_some(flags.older_than),
        skip_managed: flags.release.is_none() && !flags.include_managed,
        show_secrets: flags.output.show_secrets,
        colour: flags.output.output == Format::Text && flags.output.colours(Stream::Stdout),
    };
    let survey = Arc::new(Survey {
        cluster: cluster.clone(),
        config,
        rules,
        spool: spool.clone(),
        options,
    });
    let surveys = histories
        .iter()
        .enumerate()
        .map(|(index, (store, history))| {
            progress.set(&format!(
                "Checking release {} of {}",
                index + 1,
                histories.len()
            ));
            survey.release(store, history)
        });
    stream::iter(surveys)
        .buffered(RELEASES_AT_ONCE)
        .try_collect()
        .await
}

/// These formats are printed once, at the end, so that they say what was written.
fn print_for_programs(report: &Report, format: Format) -> Result<()> {
    let text = match format {
        Format::Text => return Ok(()),
        Format::Markdown => render::markdown(report),
        Format::Yaml => report::yaml(report)?,
        Format::Json => report::json(report)?,
        Format::Prometheus => return Err(report::no_metrics()),
    };
    Stream::Stdout.write(&text)
}

fn exit(report: &Report, is_detailed: bool) -> Exit {
    let ownership = report.ownership.as_ref();
    if report.releases.iter().any(Release::has_failed)
        || ownership.is_some_and(|it| it.error.is_some())
    {
        Exit::Error
    } else if is_detailed
        && (ownership.is_some_and(|it| !it.writes.is_empty())
            || report
                .releases
                .iter()
                .any(|release| release.needs_repair() && !release.skipped))
    {
        Exit::Differences
    } else {
        Exit::Done
    }
}
