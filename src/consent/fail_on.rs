//! Which findings stop a command because `--fail-on`, its variable or the config names them.

use crate::config::{FailOn, Settings};
use crate::findings::Findings;
use crate::util::text::some_of;

pub const VARIABLE: &str = "HELM_DRIFT_FAIL_ON";

/// What the flag says, or else the variable. `None` leaves it to the config.
#[derive(Debug, Clone, Default)]
pub struct Strictness {
    pub stated: Option<Vec<FailOn>>,
    /// Nothing else stops on a blocker or a risk, so `all` stands for those too.
    pub is_only_gate: bool,
    /// A question of its own settles each risk.
    pub asks_about_risks: bool,
}

impl Strictness {
    /// A sentence on why the plan fails, if it does.
    pub fn objection(&self, plan: &Findings, settings: &Settings) -> Option<String> {
        let named = self.stated.as_ref().unwrap_or(&settings.fail_on);
        let is_all = named.contains(&FailOn::All);
        let warnings = plan.warnings.iter().map(|it| FailOn::Warning(it.reason));
        let others = [
            (
                FailOn::Blockers,
                !plan.blockers.is_empty() && self.is_only_gate,
            ),
            (
                FailOn::Risks,
                !plan.risks.is_empty() && !self.asks_about_risks,
            ),
        ];
        let others = others
            .into_iter()
            .filter(|(_, is_found)| *is_found)
            .map(|(it, _)| it);
        let is_named = |it: &FailOn| {
            named.contains(it) || is_all && (self.is_only_gate || matches!(it, FailOn::Warning(_)))
        };
        let mut found: Vec<_> = warnings
            .chain(others)
            .filter(is_named)
            .map(|it| it.to_string())
            .collect();
        found.sort();
        found.dedup();
        let source = if self.stated.is_some() {
            format!("--fail-on or {VARIABLE}")
        } else {
            "the config's failOn".to_owned()
        };
        (!found.is_empty()).then(|| {
            format!(
                "{} has {}, which {source} names",
                plan.name,
                some_of(&found, found.len())
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{RiskReason, WarningReason};
    use crate::findings::{Risk, Subject, Warning};

    fn objects(
        stated: Option<&str>,
        configured: &str,
        is_only_gate: bool,
        has_warning: bool,
    ) -> bool {
        let warning = Warning::new(
            WarningReason::Downtime,
            Subject::release("shop"),
            "".into(),
            "".into(),
        );
        let risks = vec![Risk::new(
            RiskReason::Replace,
            Subject::release("shop"),
            "".into(),
        )];
        let plan = Findings {
            warnings: Vec::from_iter(has_warning.then_some(warning)),
            risks,
            ..Findings::default()
        };
        let settings = Settings {
            fail_on: FailOn::list(configured).unwrap(),
            ..Settings::default()
        };
        let strictness = Strictness {
            stated: stated.map(|it| FailOn::list(it).unwrap()),
            is_only_gate,
            asks_about_risks: false,
        };
        strictness.objection(&plan, &settings).is_some()
    }

    #[test]
    fn only_what_is_named_fails_and_the_flag_overrides_the_config() {
        assert!(!objects(None, "", false, true));
        assert!(objects(None, "no-effect,downtime", false, true));
        assert!(!objects(Some("no-effect"), "downtime", false, true));
        assert!(!objects(Some("none"), "all", false, true));
        assert!(objects(Some("all"), "", false, true));
    }

    #[test]
    fn all_stands_for_risks_only_where_nothing_else_stops_them() {
        assert!(!objects(Some("all"), "", false, false));
        assert!(objects(Some("all"), "", true, false));
        assert!(objects(Some("risks"), "", false, false));
    }
}
