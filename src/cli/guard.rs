//! `helm drift upgrade|install|rollback|uninstall`: plan, ask, run Helm, and look at what became of
//! it.

use super::confirm::{self, Ending, Reviewer};
use super::expect::ExpectFlags;
use super::flags::{ConsentFlags, FailOnFlag, OutputFlags, PlanFlags, SessionFlags};
use super::output::Output;
use super::{plan_flags, waiting};
use crate::apply::Repaired;
use crate::clients::helm::{Args, Verb};
use crate::consent::Answer;
use crate::consent::policy::{Expected, Policy};
use crate::findings::Findings;
use crate::os::interrupt;
use crate::os::terminal::{self, Stream};
use crate::planner::{HelmPlanner, Plan, Preview};
use crate::report::Format;
use crate::util::error::{Exit, Result};

#[derive(clap::Args)]
pub struct Guard {
    #[command(flatten)]
    plan: PlanFlags,
    #[command(flatten)]
    pub fail_on: FailOnFlag,
    #[command(flatten)]
    consent: ConsentFlags,
    #[command(flatten)]
    pub expect: ExpectFlags,
    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    pub session: SessionFlags,
}

/// What follows the flags in the help of each guarded verb.
pub fn epilogue(examples: &str) -> String {
    format!(
        "Any other flag goes to Helm, and so does -o unless there is a --dry-run.\n\
         Exit 3 means that Helm would fail, and exit 4 that there was no consent. Nothing is written in either case.\n\n\
         Examples:\n{examples}"
    )
}

impl Guard {
    pub async fn run(self, args: Args) -> Result<Exit> {
        let policy = Policy {
            expected: self.expect.expected(self.consent.dry_run)?,
            ignores_blockers: self.plan.ignore_blockers,
            strictness: self.fail_on.strictness()?,
            ..self.consent.policy()?
        };
        if self.consent.dry_run {
            return self.preview(args).await;
        }
        let planner = self.session.planner(args).await?;
        if are_all_uninstalled(&planner, &policy.expected).await? {
            terminal::say(
                "This plan was already applied: the release is uninstalled. Nothing was changed.",
            );
            return Ok(Exit::Done);
        }
        let reviewer = Reviewer {
            output: Output::new(&self.output, &planner.session, &planner.args),
            policy: &policy,
        };
        let plan = async || {
            planner
                .plan(&|settings| plan_flags::resolve(&self.plan, &planner.args, settings))
                .await
        };
        let review = async |plan: &Plan, has_changed| {
            for preview in plan.previews() {
                if let Some(saved) = policy
                    .expected
                    .saved_for(&preview.findings.name, &preview.findings.namespace)
                    && let Some(revision) = planner.session.applied_as(saved, preview).await?
                {
                    terminal::say(&format!(
                        "This plan was already applied as revision {revision}. Nothing was changed."
                    ));
                    return Ok(Answer::Stop(Exit::Done));
                }
            }
            reviewer.before_program(plan, has_changed).await
        };
        let follow =
            async |plan: &Plan| waiting::follow(plan, &planner.session, &reviewer.output).await;
        let ending = confirm::run_and_follow(plan, review, follow).await?;
        conclude(ending, &planner, &reviewer.output).await
    }

    /// Prints the plan as the command's result.
    pub async fn preview(&self, args: Args) -> Result<Exit> {
        let strictness = self.fail_on.strictness()?;
        let planner = self.session.planner(args).await?;
        let predictions = planner
            .preview(&|settings| plan_flags::resolve(&self.plan, &planner.args, settings))
            .await?;
        planner.session.warn_of_unknown_kinds().await;
        let mut previews: Vec<Preview> = predictions.into_iter().map(Preview::from).collect();
        let output = Output::new(&self.output, &planner.session, &planner.args);
        self.expect
            .save(&previews, &planner.session, &output)
            .await?;
        let findings = previews
            .iter_mut()
            .map(|it| std::mem::take(&mut it.findings))
            .collect();
        let report = output.report(findings, Vec::new());
        let exit = output.finish_strictly(&report, &strictness);
        // The process is about to end, and freeing a chart's CRDs node by node would hold that up.
        std::mem::forget((report, previews));
        exit
    }
}

/// Whether this is the retry of an uninstall, for which no plan can be made any more.
async fn are_all_uninstalled(planner: &HelmPlanner, expected: &Expected) -> Result<bool> {
    let HelmPlanner { session, args, .. } = planner;
    for release in args.positionals() {
        let saved = expected.saved_for(release, session.cluster.storage_namespace());
        match saved.filter(|_| args.verb() == Verb::Uninstall) {
            Some(saved) if session.is_uninstalled(saved).await? => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}

/// Says how the cluster differs from the plan once Helm has succeeded, or why it has failed.
pub async fn conclude(ending: Ending, planner: &HelmPlanner, output: &Output<'_>) -> Result<Exit> {
    if let Some(error) = ending.repairs.iter().find_map(Repaired::failure) {
        return Err(error.clone().context("cannot repair the release"));
    }
    for preview in ending
        .plan
        .previews()
        .iter()
        .filter(|_| ending.was_approved && ending.exit.code() == 0)
    {
        let notes = planner.surprises(preview).await;
        if notes.is_empty() {
            terminal::say("The cluster matches the plan.");
            continue;
        }
        // The key of a map or a list can be a secret, so these go through the mask too.
        let report = output.report(
            vec![Findings {
                notes,
                ..preview.findings.clone()
            }],
            Vec::new(),
        );
        terminal::warn(&format!(
            "the cluster differs from the plan:\n  {}",
            report.releases()[0].notes.join("\n  ")
        ));
    }
    if ending.was_approved && ending.exit.code() != 0 && !interrupt::has_come() {
        // The run may have changed a CRD.
        planner.session.cluster.forget_discovery();
        for preview in ending.plan.previews() {
            // Helm's own error stands, and a release that it never recorded has nothing to add.
            if let Ok(mut findings) = planner.session.diagnose(&preview.findings.name).await {
                findings
                    .contents
                    .secrets
                    .absorb(preview.findings.contents.secrets.clone());
                terminal::say("");
                output.show(
                    &output.report(vec![findings], Vec::new()),
                    Format::Text,
                    Stream::Stderr,
                )?;
            }
        }
    }
    Ok(ending.exit)
}
