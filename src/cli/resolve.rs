//! `helm drift resolve`: asks what is to become of each drifted field, and then does it all.

use std::path::PathBuf;

use serde_json::json;

use super::confirm::Reviewer;
use super::flags::{ConsentFlags, OutputFlags, SessionFlags};
use super::output::Output;
use super::revert;
use crate::clients::helm::{Args, Helm};
use crate::findings::{Action, Change, Findings, ObjectReport};
use crate::k8s::yaml;
use crate::os::terminal::{self, Stream, prompt};
use crate::planner::resolve::{Decision, Fate, Resolution};
use crate::planner::{HelmPlanner, KeepRequest, Session, YamlFile};
use crate::report;
use crate::util::error::{Error, Exit, Result};

pub const EPILOGUE: &str = "\
It needs a terminal. In a script, use revert, keep and ignore rules.

Examples:
  helm drift resolve shop -n prod
  helm drift resolve shop ./chart --write prod.yaml";

#[derive(clap::Args)]
pub struct Resolve {
    /// The release
    #[arg(value_name = "RELEASE")]
    release: String,
    /// Its chart, without which no edit can be kept
    #[arg(value_name = "CHART")]
    chart: Option<String>,
    /// The values file to add kept edits to. Without it, you are asked
    #[arg(long, value_name = "FILE")]
    write: Option<PathBuf>,
    #[command(flatten)]
    consent: ConsentFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    session: SessionFlags,
}

impl Resolve {
    pub async fn run(self, args: Args) -> Result<Exit> {
        if !prompt::possible() {
            terminal::say(
                "Nothing was changed: resolve asks about each field, and there is no terminal. Use revert, keep and ignore rules.",
            );
            return Ok(Exit::Declined);
        }
        match &self.chart {
            Some(chart) => {
                let planner = self
                    .session
                    .planner(args.for_upgrade(&self.release, chart))
                    .await?;
                self.resolve(&planner.session, Some(&planner), &planner.args)
                    .await
            }
            None => {
                revert::refuse_flags_for_helm(&args, "helm drift resolve")?;
                self.resolve(&self.session.open(&args).await?, None, &args)
                    .await
            }
        }
    }

    async fn resolve(
        &self,
        session: &Session,
        planner: Option<&HelmPlanner>,
        args: &Args,
    ) -> Result<Exit> {
        let (output, policy, helm) = (
            Output::new(&self.output, session, args),
            self.consent.policy()?,
            Helm::locate()?,
        );
        // Both are looked at before any question, so that no answer is wasted.
        let config = YamlFile::read(session.config.path())?;
        self.write.as_deref().map(YamlFile::read).transpose()?;
        let drift = session.chosen_drift(&self.release, &[]).await?;
        let report = output.report(vec![drift.clone()], Vec::new());
        output.show_aside(&report)?;
        let decisions = decide(&drift, &report.releases()[0], planner.is_some()).await?;
        if decisions.iter().all(|it| it.fate == Fate::Skip) {
            terminal::say("Nothing was changed.");
            return Ok(Exit::Done);
        }

        let planner = planner.filter(|_| decisions.iter().any(|it| it.fate == Fate::Keep));
        let mut path = self.write.clone().filter(|_| planner.is_some());
        if planner.is_some() && path.is_none() {
            let typed = prompt::line(
                "Which values file gets the kept edits?",
                "(Enter prints them)",
            )
            .await?;
            path = Some(typed.trim())
                .filter(|it| !it.is_empty())
                .map(PathBuf::from);
        }
        let values = path.as_deref().map(YamlFile::read).transpose()?;
        let mut resolution = Resolution {
            decisions,
            kept: None,
            values,
            config,
        };
        if let Some(planner) = planner {
            let file_values = resolution
                .values
                .as_ref()
                .map_or(json!({}), |it| it.content.clone());
            let request = KeepRequest {
                drift: &resolution.to_keep(&drift),
                file_values,
                show_secrets: self.output.show_secrets,
            };
            resolution.kept = Some(planner.keep(&request, None).await?.0);
        }
        terminal::say("");
        let plan = async || {
            session
                .plan_resolution(&helm, &drift, &resolution, !self.consent.dry_run)
                .await
        };
        let exit = Reviewer {
            output,
            policy: &policy,
        }
        .run_as_result(plan, self.consent.dry_run)
        .await?;
        if let Some(kept) = resolution
            .kept
            .filter(|_| path.is_none() && exit == Exit::Done)
        {
            terminal::say("Add these to the release's values:");
            Stream::Stdout.write(&yaml::emit(&kept.values))?;
        }
        Ok(exit)
    }
}

/// `masked` is `drift` as it may be shown.
async fn decide(drift: &Findings, masked: &Findings, can_keep: bool) -> Result<Vec<Decision>> {
    let mut decisions = Vec::new();
    for (object, shown) in drift.objects.iter().zip(&masked.objects) {
        let whole = (object.action == Action::Missing).then_some(None);
        for change in object
            .changes
            .iter()
            .zip(&shown.changes)
            .map(Some)
            .chain(whole)
        {
            let fate = ask(
                shown,
                change.map(|it| it.1),
                masked,
                can_keep && change.is_some(),
            )
            .await?;
            let spelt = change.map(|it| it.1.path.to_string()).unwrap_or_default();
            decisions.push(Decision {
                id: object.id(),
                change: change.map(|it| it.0.clone()),
                spelt,
                fate,
            });
        }
    }
    Ok(decisions)
}

async fn ask(
    object: &ObjectReport,
    change: Option<&Change>,
    release: &Findings,
    can_keep: bool,
) -> Result<Fate> {
    /// A terminal that has gone away answers with empty lines, which skip.
    const MOST_TRIES: usize = 5;
    let fates = [
        ("revert", Fate::Revert),
        ("keep", Fate::Keep),
        ("ignore", Fate::Ignore),
        ("skip", Fate::Skip),
    ];
    let fates: Vec<_> = fates
        .into_iter()
        .filter(|(_, fate)| can_keep || *fate != Fate::Keep)
        .collect();
    terminal::say(&match change {
        Some(change) => report::field(object, change, release, Some(jiff::Timestamp::now())),
        None => format!("{} is missing from the cluster", object.id()),
    });
    let (question, keys) = if can_keep {
        ("Revert, keep, ignore or skip?", "[r/k/i/S]")
    } else {
        ("Revert, ignore or skip?", "[r/i/S]")
    };
    for _ in 0..MOST_TRIES {
        let answer = prompt::line(question, keys).await?.trim().to_lowercase();
        // An empty answer begins every word, and takes the last.
        if let Some((_, fate)) = fates.iter().rfind(|(word, _)| word.starts_with(&answer)) {
            return Ok(*fate);
        }
        if "keep".starts_with(&answer) {
            terminal::say("Only a field can be kept, and only if the command names the chart.");
        }
    }
    Err(Error::usage("that is none of the answers")
        .hint("nothing was changed; run the command again"))
}
