//! Which question a plan needs, given what the flags, the variables and the config agree to in
//! advance.

use std::collections::BTreeSet;

use super::allowance::{self, Allowance};
use super::fail_on::Strictness;
use super::question::Question;
use crate::config::Settings;
use crate::findings::{Cause, Findings, Operation, Risk};
use crate::k8s::api::Catalog;
use crate::plan::digest::{self, Agreement};
use crate::plan::saved::SavedPlan;
use crate::util::error::{Exit, Result};
use crate::util::text::{count, inert, some_of};

pub const ALLOW_VARIABLE: &str = "HELM_DRIFT_ALLOW";
pub const IGNORE_BLOCKERS_VARIABLE: &str = "HELM_DRIFT_IGNORE_BLOCKERS";

/// What the user has agreed to in advance.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    pub yes: bool,
    pub allowed: Vec<Allowance>,
    /// `None` leaves it to the config.
    pub ignores_blockers: Option<bool>,
    pub strictness: Strictness,
    pub expected: Expected,
    /// The user typed plain `helm` or `kubectl`: a routine plan needs no answer, and variables
    /// stand in for flags.
    pub is_shim: bool,
}

/// Why a plan is not even asked about.
#[derive(Debug, PartialEq, Eq)]
pub struct Veto {
    pub message: String,
    pub exit: Exit,
}

/// What `--expect` names.
#[derive(Debug, Clone, Default)]
pub struct Expected {
    /// The digests that may run; any, if there are none.
    pub digests: Vec<String>,
    /// The files that some of those come from.
    pub saved: Vec<SavedPlan>,
}

impl Expected {
    pub fn saved_for(&self, release: &str, namespace: &str) -> Option<&SavedPlan> {
        self.saved
            .iter()
            .find(|it| it.name == release && it.namespace == namespace)
    }
}

/// Reads `--allow`, or its variable.
pub fn risks(list: &str) -> Result<Vec<Allowance>> {
    list.split(',')
        .map(str::trim)
        .filter(|it| !it.is_empty())
        .map(str::parse)
        .collect()
}

impl Policy {
    pub fn is_blocked(&self, plan: &Findings, settings: &Settings) -> bool {
        !plan.blockers.is_empty() && !self.ignores_blockers.unwrap_or(settings.ignore_blockers)
    }

    /// How the nearest of the expected digests relates to the plan.
    pub fn agreement(&self, plan: &Findings) -> Option<Agreement> {
        self.expected
            .digests
            .iter()
            .map(|expected| digest::agreement(expected, plan))
            .max()
    }

    /// `moved` says how the plan differs from a saved one.
    pub fn veto(
        &self,
        plan: &Findings,
        settings: &Settings,
        moved: impl FnOnce() -> Vec<String>,
    ) -> Option<Veto> {
        if self.is_blocked(plan, settings) {
            let way = if self.is_shim {
                format!("set {IGNORE_BLOCKERS_VARIABLE}=1")
            } else {
                "give --ignore-blockers".to_owned()
            };
            let message = format!("Nothing was changed. If you know the plan to be wrong, {way}.");
            return Some(Veto {
                message,
                exit: Exit::Blocked,
            });
        }
        let strictness = Strictness {
            asks_about_risks: true,
            ..self.strictness.clone()
        };
        if let Some(objection) = strictness.objection(plan, settings) {
            return Some(Veto {
                message: format!("Nothing was changed: {objection}."),
                exit: Exit::Blocked,
            });
        }
        let reason = match self.agreement(plan)? {
            Agreement::Same | Agreement::Unpinned => return None,
            Agreement::OtherCluster => "the plan that --expect names was made for another cluster.",
            Agreement::OtherPlan if !self.expected.saved.is_empty() => {
                let lines: String = moved()
                    .iter()
                    .map(|it| format!("  - {}\n", inert(it)))
                    .collect();
                return Some(Veto {
                    message: format!(
                        "Nothing was changed: this is no longer the saved plan.\n{lines}Review it again, and save the new plan."
                    ),
                    exit: Exit::Declined,
                });
            }
            Agreement::OtherPlan => {
                "this is not the plan that --expect names. The cluster, the chart, the values, a flag, a live object \
                 or the version of helm-drift is another."
            }
        };
        let message =
            format!("Nothing was changed: {reason} Review it again, and give its digest.");
        Some(Veto {
            message,
            exit: Exit::Declined,
        })
    }

    /// `can_ask` says that a person is at the terminal.
    pub fn question(
        &self,
        plan: &Findings,
        settings: &Settings,
        catalog: &Catalog,
        can_ask: bool,
    ) -> Question {
        let Findings {
            name,
            namespace,
            context,
            operation,
            ..
        } = plan;
        let place = if *operation == Operation::Crds {
            String::new()
        } else {
            format!(" in namespace {namespace}")
        };
        let mut text = format!("{} {name}{place} (context {context})?", operation.title());
        let reverted = plan.changes(Cause::Reverted).count();
        if self.is_shim && reverted > 0 {
            text = format!("This undoes {}. {text}", count(reverted, "live edit"));
        }

        let mut warnings: Vec<_> = plan
            .warnings
            .iter()
            .map(|it| it.reason.to_string())
            .collect();
        warnings.sort();
        warnings.dedup();
        if !warnings.is_empty() {
            text = format!(
                "The plan warns of {}. {text}",
                some_of(&warnings, warnings.len())
            );
        }

        let is_allowed = |risk: &Risk| self.allowed.iter().any(|it| it.covers(risk, plan, catalog));
        let is_open = |risk: &&Risk| !is_allowed(risk) && !settings.allow.contains(&risk.reason);
        let open: Vec<_> = plan.risks.iter().filter(is_open).collect();
        if !open.is_empty() {
            let flag = if self.is_shim {
                format!("{ALLOW_VARIABLE}=")
            } else {
                "--allow ".to_owned()
            };
            let reasons: BTreeSet<_> = open.iter().map(|it| it.reason).collect();
            let reasons: Vec<_> = reasons.iter().map(ToString::to_string).collect();
            let remedies: BTreeSet<_> = open.iter().filter_map(|it| it.remedy.clone()).collect();
            return Question::Risky {
                text: format!("{text} This accepts {}.", reasons.join(", ")),
                word: name.clone(),
                remedies: Vec::from_iter(remedies),
                flag: flag + &allowance::narrowest(&open, plan, catalog),
            };
        }
        // `--allow` answers any plan whose risks it covers, so that a command which was cut short
        // can be run again. The config's standing permission is no answer.
        let answered = match self.is_shim {
            true => reverted == 0 || !can_ask,
            false => self.yes || !self.allowed.is_empty() && plan.risks.iter().all(is_allowed),
        };
        Question::Routine { text, answered }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::RiskReason;
    use crate::findings::{Blocker, BlockerReason, Subject};

    fn reasons(list: &str) -> impl Iterator<Item = RiskReason> {
        list.split_terminator(',').map(|it| it.parse().unwrap())
    }

    fn plan_with(list: &str) -> Findings {
        let risk = |reason| Risk::new(reason, Subject::release("shop"), "".into());
        Findings {
            name: "shop".into(),
            risks: reasons(list).map(risk).collect(),
            ..Findings::default()
        }
    }

    /// The flag that a risky question names, or whether a routine one is answered.
    fn asked(policy: &Policy, list: &str, configured: &str) -> Result<bool, String> {
        let settings = Settings {
            allow: reasons(configured).collect(),
            ..Settings::default()
        };
        match policy.question(&plan_with(list), &settings, &Catalog::default(), true) {
            Question::Routine { answered, .. } => Ok(answered),
            Question::Risky { flag, .. } => Err(flag),
        }
    }

    #[test]
    fn yes_answers_no_risk_and_allow_only_its_own() {
        let yes = Policy {
            yes: true,
            ..Policy::default()
        };
        assert_eq!(asked(&yes, "", ""), Ok(true));
        assert_eq!(
            asked(&yes, "replace", ""),
            Err("--allow replace=release/shop".into())
        );
        let allow = Policy {
            allowed: risks("replace").unwrap(),
            ..Policy::default()
        };
        assert_eq!(
            [asked(&allow, "", ""), asked(&allow, "replace", "")],
            [Ok(true), Ok(true)]
        );
        assert_eq!(
            asked(&allow, "replace,delete-data", ""),
            Err("--allow delete-data=release/shop".into())
        );
    }

    #[test]
    fn an_allowance_for_one_object_covers_no_other() {
        let allowing = |list| Policy {
            allowed: risks(list).unwrap(),
            ..Policy::default()
        };
        assert_eq!(
            asked(&allowing("replace=release/sh*"), "replace", ""),
            Ok(true)
        );
        for other in [
            "replace=release/cart",
            "replace=pvc",
            "recreate=release/shop",
        ] {
            assert!(asked(&allowing(other), "replace", "").is_err(), "{other}");
        }
        assert!(risks("replace=").is_err() && risks("replace=pvc/").is_err());
    }

    #[test]
    fn the_config_lowers_a_question_but_never_answers_it() {
        assert_eq!(asked(&Policy::default(), "replace", "replace"), Ok(false));
        let allow = Policy {
            allowed: risks("recreate").unwrap(),
            ..Policy::default()
        };
        assert_eq!(asked(&allow, "replace,recreate", "replace"), Ok(false));
    }

    #[test]
    fn a_shim_asks_only_about_harm_and_names_its_variable() {
        let shim = Policy {
            is_shim: true,
            ..Policy::default()
        };
        assert_eq!(asked(&shim, "", ""), Ok(true));
        assert_eq!(
            asked(&shim, "recreate", ""),
            Err("HELM_DRIFT_ALLOW=recreate=release/shop".into())
        );
    }

    #[test]
    fn a_blocker_or_another_digest_stops_before_any_question() {
        let blocker = Blocker::of_release(BlockerReason::Pending, "shop", "".into(), "".into());
        let blocked = Findings {
            blockers: vec![blocker],
            ..plan_with("")
        };
        let exit = |policy: Policy, ignore_blockers| {
            policy
                .veto(
                    &blocked,
                    &Settings {
                        ignore_blockers,
                        ..Settings::default()
                    },
                    Vec::new,
                )
                .map(|veto| veto.exit)
        };
        assert_eq!(
            exit(
                Policy {
                    yes: true,
                    ..Policy::default()
                },
                false
            ),
            Some(Exit::Blocked)
        );
        assert_eq!(exit(Policy::default(), true), None);
        assert_eq!(
            exit(
                Policy {
                    ignores_blockers: Some(false),
                    ..Policy::default()
                },
                true
            ),
            Some(Exit::Blocked)
        );
        assert_eq!(
            exit(
                Policy {
                    expected: Expected {
                        digests: vec!["".into()],
                        saved: Vec::new()
                    },
                    ..Policy::default()
                },
                true
            ),
            Some(Exit::Declined)
        );
    }
}
