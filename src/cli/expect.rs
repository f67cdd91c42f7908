//! `--save-plan` and `--expect`: the two ends of a reviewed plan.

use std::path::{Path, PathBuf};

use super::output::Output;
use crate::config::{self, read_text};
use crate::consent::policy::Expected;
use crate::plan::saved::{self, SavedPlan};
use crate::planner::{Preview, Session};
use crate::report;
use crate::util::error::{Error, Result};

#[derive(clap::Args)]
#[command(next_help_heading = "Consent")]
pub struct ExpectFlags {
    /// Run only if the plan is still the one in this file, or still has this digest
    #[arg(long, value_name = "FILE|DIGEST")]
    expect: Vec<String>,
    /// Also write the plan to this file, for --expect. It holds no secret
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub save_plan: Option<PathBuf>,
}

impl ExpectFlags {
    /// An empty value, as from an unset variable, matches no plan.
    pub fn expected(&self, is_dry_run: bool) -> Result<Expected> {
        if self.save_plan.is_some() && !is_dry_run {
            return Err(
                Error::usage("--save-plan is for a plan that is reviewed, and not run")
                    .hint("add --dry-run, and run it later with --expect FILE"),
            );
        }
        let mut expected = Expected::default();
        for value in &self.expect {
            if !value.contains(['/', '.']) && !Path::new(value).is_file() {
                expected
                    .digests
                    .extend(value.split(',').map(|it| it.trim().to_lowercase()));
                continue;
            }
            let plans = saved::from_json(&read_text(Path::new(value))?);
            let plans = plans.map_err(|error| error.context(format!("cannot use {value}")))?;
            expected
                .digests
                .extend(plans.iter().map(|it| it.digest.clone()));
            expected.saved.extend(plans);
        }
        Ok(expected)
    }

    /// A plan of which something could not be read is not saved.
    pub async fn save(
        &self,
        previews: &[Preview],
        session: &Session,
        output: &Output<'_>,
    ) -> Result<()> {
        let is_whole = previews.iter().all(|it| it.findings.unread.is_empty());
        let Some(path) = self.save_plan.as_ref().filter(|_| is_whole) else {
            return Ok(());
        };
        let namespace = session.anchor(None).await;
        let plans = previews
            .iter()
            .map(|it| SavedPlan::of(&output.masked(&it.findings), &it.pins, &namespace));
        let text = report::json(&saved::to_json(&plans.collect::<Vec<_>>()))?;
        config::check_size(text.len(), "the saved plan")
            .map_err(|error| error.hint("give its digest to --expect instead"))?;
        std::fs::write(path, text).map_err(|error| {
            Error::from(error).context(format!("cannot save the plan in {}", path.display()))
        })
    }
}
