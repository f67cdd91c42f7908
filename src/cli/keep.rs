//! `helm drift keep`: turns live edits into values.

use std::path::PathBuf;

use serde_json::json;

use super::flags::{OutputFlags, PlanFlags, SessionFlags};
use super::output::{Output, check_complete};
use super::{confirm, plan_flags, revert};
use crate::clients::helm::Args;
use crate::consent::Answer;
use crate::k8s::yaml;
use crate::os::terminal::{self, Stream};
use crate::plan::values::keep;
use crate::planner::writes::Write;
use crate::planner::{Basis, KeepRequest, Plan, YamlFile};
use crate::report::Format;
use crate::util::error::{Error, Exit, Result};
use crate::util::text::count;

pub const EPILOGUE: &str = "\
The values go to stdout, and the plan of an upgrade with them to stderr. Exit 1 means that some field could not be kept.
Flags such as --version and -f go to Helm. Without any values, those of the release count.

Examples:
  helm drift keep shop ./chart > hotfix.yaml
  helm drift keep shop repo/shop --version 1.4.0 deploy/web:spec.replicas --write prod.yaml";

#[derive(clap::Args)]
pub struct Keep {
    /// The release
    #[arg(value_name = "RELEASE")]
    release: String,
    /// Its chart, as Helm takes it
    #[arg(value_name = "CHART")]
    chart: String,
    /// Only these objects or fields
    #[arg(value_name = "KIND/NAME[:FIELD]", value_parser = revert::object_name)]
    objects: Vec<String>,
    /// Add the values to this file, keeping its comments and its order
    #[arg(long, value_name = "FILE")]
    write: Option<PathBuf>,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    session: SessionFlags,
}

impl Keep {
    pub async fn run(self, args: Args) -> Result<Exit> {
        let file = self.write.as_deref().map(YamlFile::read).transpose()?;
        let is_dry_run = args.is_dry_run();
        let planner = self
            .session
            .planner(args.for_upgrade(&self.release, &self.chart))
            .await?;
        let (session, output) = (
            &planner.session,
            Output::new(&self.output, &planner.session, &planner.args),
        );
        let drift = session.chosen_drift(&self.release, &self.objects).await?;
        check_complete(&output.report(vec![drift.clone()], Vec::new()))?;

        let file_values = file.as_ref().map_or(json!({}), |it| it.content.clone());
        let request = KeepRequest {
            drift: &drift,
            file_values,
            show_secrets: self.output.show_secrets,
        };
        let (flags, _) = plan_flags::resolve(
            &PlanFlags::default(),
            &planner.args,
            &session.settings(&self.release),
        )?;
        let (kept, plan) = planner
            .keep(&request, drift.has_differences().then_some(flags))
            .await?;
        let mut findings = plan.map_or(drift, |it| it.findings);
        findings.kept = Some(kept.clone());
        let report = output.report(vec![findings], Vec::new());
        match self.output.output {
            Format::Text => output.show_aside(&report)?,
            format => output.show(&report, format, Stream::Stdout)?,
        }

        match file.filter(|_| !is_dry_run) {
            Some(file) => {
                let edit = file.edit(&keep::merged(&file.content, &kept.values))?;
                let plan = async || {
                    Ok(Plan::new(
                        &session.cluster,
                        Basis::Previews(Vec::new()),
                        Vec::from_iter(edit.clone().map(Write::File)),
                    ))
                };
                // The flag is the consent, and no cluster is written to.
                confirm::run(plan, async |_, _| Ok(Answer::Yes)).await?;
            }
            None if self.output.output == Format::Text => {
                Stream::Stdout.write(&yaml::emit(&kept.values))?
            }
            None => {}
        }
        match kept
            .fields
            .iter()
            .filter(|it| it.not_kept_because.is_some())
            .count()
        {
            0 if kept.fields.is_empty() => terminal::say("There is no live edit to keep."),
            0 => {}
            lost => {
                let error = Error::input(format!("{} could not be kept", count(lost, "field")));
                return Err(error.hint(
                    "the summary says why; revert it, ignore it, or change the chart's template",
                ));
            }
        }
        Ok(Exit::Done)
    }
}
