//! Takes a command from its plan through the question to its writes. Every command that writes ends
//! here.

use super::output::Output;
use crate::apply::{self, Outcome, Repaired};
use crate::consent::fail_on::Strictness;
use crate::consent::policy::Policy;
use crate::consent::question::Question;
use crate::consent::{self, Answer, Decision};
use crate::findings::Operation;
use crate::os::terminal::{self, foreground, prompt};
use crate::plan::digest::Agreement;
use crate::plan::revert;
use crate::planner::writes::Write;
use crate::planner::{Basis, Plan, Preview};
use crate::report::Report;
use crate::util::error::{Error, Exit, Result};

/// How often a plan may be outdated before its first write.
const MOST_SETBACKS: usize = 10;

pub struct Ending {
    /// The last one.
    pub plan: Plan,
    pub was_approved: bool,
    pub repairs: Vec<Repaired>,
    pub exit: Exit,
}

/// The two functions are those of [`consent::obtain`].
pub async fn run(
    make_plan: impl AsyncFn() -> Result<Plan>,
    review: impl AsyncFn(&Plan, bool) -> Result<Answer>,
) -> Result<Ending> {
    run_and_follow(make_plan, review, async |_| ()).await
}

/// `follow` runs beside the writes, and is dropped when they end.
pub async fn run_and_follow(
    make_plan: impl AsyncFn() -> Result<Plan>,
    review: impl AsyncFn(&Plan, bool) -> Result<Answer>,
    follow: impl AsyncFn(&Plan),
) -> Result<Ending> {
    let (mut earlier, mut repairs, mut setbacks) = (None, Vec::new(), 0);
    loop {
        let approved = match consent::obtain(&make_plan, &review, earlier).await? {
            Decision::Approved(approved) => approved,
            Decision::Stopped(plan, exit) => {
                return Ok(Ending {
                    plan,
                    was_approved: false,
                    repairs,
                    exit,
                });
            }
        };
        if approved
            .writes
            .iter()
            .any(|write| matches!(write, Write::Run(_)))
        {
            // The run is the same without it.
            let _ = foreground::take();
        }
        let following = async {
            follow(&approved).await;
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = apply::apply(&approved, &mut repairs) => outcome?,
            never = following => never,
        };
        let exit = match outcome {
            Outcome::Ended(exit) => exit,
            Outcome::RepairFailed => Exit::Error,
            Outcome::Outdated { written: 0 } if setbacks >= MOST_SETBACKS => {
                return Err(revert::keeps_changing());
            }
            Outcome::Outdated { written } => {
                setbacks += usize::from(written == 0);
                earlier = Some(approved);
                continue;
            }
        };
        return Ok(Ending {
            plan: approved.into_plan(),
            was_approved: true,
            repairs,
            exit,
        });
    }
}

/// Shows a plan, and asks what the policy leaves open.
pub struct Reviewer<'a> {
    pub output: Output<'a>,
    pub policy: &'a Policy,
}

impl Reviewer<'_> {
    /// For a plan that starts Helm or kubectl, whose stdout it leaves alone.
    pub async fn before_program(&self, plan: &Plan, has_changed: bool) -> Result<Answer> {
        if let Basis::Unplanned(reason) = &plan.basis {
            return ask_without_plan(reason).await;
        }
        if has_changed {
            terminal::say(
                "\nSomething has changed while the question was open. This is the plan now.\n",
            );
        }
        let report = self.output.report(plan.findings(), Vec::new());
        // A forced kubectl command that deletes nothing is none of our business.
        if !report
            .releases()
            .iter()
            .all(|it| it.operation == Operation::Kubectl && it.objects.is_empty())
        {
            self.output.show_aside(&report)?;
        }
        self.ask(plan, &report).await
    }

    /// Runs a command whose own result is its plan.
    pub async fn run_as_result(
        &self,
        make_plan: impl AsyncFn() -> Result<Plan>,
        is_dry_run: bool,
    ) -> Result<Exit> {
        Ok(run(make_plan, async |plan, has_changed| {
            self.as_result(plan, has_changed, is_dry_run).await
        })
        .await?
        .exit)
    }

    async fn as_result(&self, plan: &Plan, has_changed: bool, is_dry_run: bool) -> Result<Answer> {
        let report = self.output.report(plan.findings(), Vec::new());
        let exit = if has_changed {
            terminal::say("\nSomething has changed meanwhile. This is the plan now.\n");
            self.output.show_aside(&report)?;
            if report.has_blockers() {
                Exit::Blocked
            } else {
                Exit::Done
            }
        } else {
            let strictness = Strictness {
                asks_about_risks: !is_dry_run,
                ..self.policy.strictness.clone()
            };
            self.output.finish_strictly(&report, &strictness)?
        };
        if is_dry_run || exit == Exit::Blocked || plan.writes.is_empty() {
            return Ok(Answer::Stop(exit));
        }
        if !has_changed {
            terminal::say("");
        }
        self.ask(plan, &report).await
    }

    fn moved(&self, Preview { findings, pins, .. }: &Preview) -> Vec<String> {
        let expected = &self.policy.expected;
        let saved = expected
            .saved_for(&findings.name, &findings.namespace)
            .or(expected.saved.first());
        saved
            .map(|it| it.moved(&self.output.masked(findings), pins))
            .unwrap_or_default()
    }

    async fn ask(&self, plan: &Plan, report: &Report) -> Result<Answer> {
        if plan.previews().iter().any(|preview| preview.is_forbidden) {
            terminal::say("Nothing was changed.");
            return Ok(Answer::Stop(Exit::Blocked));
        }
        let mut answer = Answer::Yes;
        let catalog = plan
            .target
            .as_ref()
            .map(|it| it.connection.discovered())
            .unwrap_or_default();
        for (findings, preview) in report.releases().iter().zip(plan.previews()) {
            if let Some(veto) = self
                .policy
                .veto(findings, &preview.settings, || self.moved(preview))
            {
                terminal::say(&veto.message);
                return Ok(Answer::Stop(veto.exit));
            }
            if self.policy.agreement(findings) == Some(Agreement::Unpinned) {
                terminal::warn(
                    "this is the plan that --expect names, but the digest is not pinned to this cluster",
                );
            }
            if findings.skipped {
                return Ok(Answer::Stop(Exit::Done));
            }
            match self
                .policy
                .question(findings, &preview.settings, &catalog, prompt::possible())
                .ask()
                .await?
            {
                Answer::Yes => {}
                Answer::YesAfterWaiting => answer = Answer::YesAfterWaiting,
                other => return Ok(other),
            }
        }
        Ok(answer)
    }
}

pub async fn ask_without_plan(reason: &Error) -> Result<Answer> {
    terminal::fail(&reason.clone().context("this command could not be planned"));
    if !prompt::possible() {
        terminal::say("Nothing was changed. To run it without a plan, set HELM_DRIFT_HOOK=off.");
        return Ok(Answer::Stop(Exit::Error));
    }
    let question = Question::Routine {
        text: "Run it without a plan?".to_owned(),
        answered: false,
    };
    Ok(question.ask().await?.without_second_look())
}
