//! Warnings: Helm will succeed, and the service suffers. There is a file for each reason.
//!
//! A check looks at the [`Scene`]. What it needs of the cluster beyond the run's own objects, it
//! asks of [`Neighbours`], which notes each open question. The planner answers those and checks
//! again, so nothing is read that no check needs.

mod deprecated_api;
mod downtime;
mod empty_volume;
mod lost_address;
mod missing_reference;
mod neighbours;
mod no_effect;
mod no_endpoints;
mod pod_quota;
mod pods_refused;
mod rotated_secret;
mod scene;
mod stale_config;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use self::neighbours::{Answer, Neighbours, Question};
pub use self::scene::Scene;
use crate::config::WarningReason;
use crate::findings::{Subject, Warning};
use crate::util::text::some_of;

/// How many objects or keys a message names before it counts the rest.
const MOST_NAMED: usize = 3;

/// A warning without its reason, which the check that found it stands for.
struct Harm {
    subject: Subject,
    message: String,
    remedy: String,
    /// Helm waits for something that will not come.
    stalls: bool,
}

type Check = fn(&Scene<'_>) -> Vec<Harm>;

const CHECKS: [(WarningReason, Check); 10] = [
    (WarningReason::PodsRefused, pods_refused::check),
    (WarningReason::MissingReference, missing_reference::check),
    (WarningReason::NoEndpoints, no_endpoints::check),
    (WarningReason::EmptyVolume, empty_volume::check),
    (WarningReason::RotatedSecret, rotated_secret::check),
    (WarningReason::LostAddress, lost_address::check),
    (WarningReason::Downtime, downtime::check),
    (WarningReason::StaleConfig, stale_config::check),
    (WarningReason::NoEffect, no_effect::check),
    (WarningReason::DeprecatedApi, deprecated_api::check),
];

impl Harm {
    fn new(subject: impl Into<Subject>, message: String, remedy: impl Into<String>) -> Self {
        Self {
            subject: subject.into(),
            message,
            remedy: remedy.into(),
            stalls: false,
        }
    }
}

/// The warnings, and a sentence on what could not be checked.
pub fn find(scene: &Scene<'_>) -> (Vec<Warning>, Option<String>) {
    let (mut warnings, mut reasons, mut requests) = (Vec::new(), Vec::new(), BTreeSet::new());
    for (reason, check) in CHECKS {
        warnings.extend(check(scene).into_iter().map(|harm| Warning {
            stalls: harm.stalls,
            ..Warning::new(reason, harm.subject, harm.message, harm.remedy)
        }));
        let unanswered = scene.neighbours.take_unanswered();
        reasons.extend((!unanswered.is_empty()).then(|| reason.to_string()));
        requests.extend(unanswered);
    }
    let unchecked = (!reasons.is_empty()).then(|| {
        format!(
            "{} could not be fully checked, since this account could not {}",
            some_of(&reasons, usize::MAX - 1),
            some_of(&Vec::from_iter(requests), MOST_NAMED)
        )
    });
    (warnings, unchecked)
}
