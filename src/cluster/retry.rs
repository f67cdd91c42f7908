//! Whether a failed request is sent again, and when.

use std::time::Duration;

use super::wire::Purpose;
use crate::api::{ApiError, Refusal};

const PAUSES: [Duration; 3] = [Duration::from_millis(50), Duration::from_millis(150), Duration::from_millis(450)];
/// How long a server may keep one request waiting with `Retry-After`.
const PATIENCE: Duration = Duration::from_secs(10);

pub enum Failure {
    Refused {
        refusal: Refusal,
        retry_after: Option<Duration>,
    },
    /// The request never left.
    NotSent(String),
    /// The connection broke, before or after the server acted.
    Dropped(String),
    /// It has had its time, so it is not repeated.
    TimedOut(String),
}

impl From<Failure> for ApiError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused { refusal, .. } => Self::Refused(refusal),
            Failure::NotSent(cause) | Failure::Dropped(cause) | Failure::TimedOut(cause) => Self::Unanswered(cause),
        }
    }
}

/// The retries of one request.
pub struct Retries {
    purpose: Purpose,
    pauses: std::slice::Iter<'static, Duration>,
    patience: Duration,
}

impl Retries {
    pub fn new(purpose: Purpose, timeout: Duration) -> Self {
        let (pauses, patience) = match purpose {
            Purpose::Discovery => (&PAUSES[..2], PATIENCE / 3),
            _ => (&PAUSES[..], PATIENCE),
        };
        Self { purpose, pauses: pauses.iter(), patience: patience.min(timeout) }
    }

    /// The pause before the next attempt. `None` gives up.
    pub fn after(&mut self, failure: &Failure) -> Option<Duration> {
        if !may_repeat(self.purpose, failure) {
            return None;
        }
        match failure {
            Failure::Refused { retry_after: Some(pause), .. } if !pause.is_zero() => {
                self.patience = self.patience.checked_sub(*pause)?;
                Some(*pause)
            }
            _ => self.pauses.next().copied(),
        }
    }
}

fn may_repeat(purpose: Purpose, failure: &Failure) -> bool {
    match failure {
        Failure::NotSent(_) => true,
        Failure::TimedOut(_) => false,
        Failure::Dropped(_) => purpose != Purpose::Write,
        Failure::Refused { refusal, .. } => match (refusal.code, purpose) {
            (429, _) => true,
            (_, Purpose::Write) => false,
            (500, Purpose::DryRun) => !is_verdict(refusal),
            (code, _) => matches!(code, 500 | 502..=504),
        },
    }
}

/// Some 500s are the server's answer to this very request. A patch that cannot be merged has no reason; nor have the
/// passing troubles of storage, which name their source.
fn is_verdict(refusal: &Refusal) -> bool {
    let mentions = |words: &[&str]| words.iter().any(|word| refusal.message.contains(word));
    mentions(&["webhook", "failed to create typed"])
        || (refusal.reason.is_empty() && !mentions(&["etcd", "rpc error", "context deadline", "context canceled"]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refused(code: u16, reason: &str, message: &str, retry_after: Option<u64>) -> Failure {
        let refusal = Refusal { code, reason: reason.into(), message: message.into(), causes: Vec::new() };
        Failure::Refused { refusal, retry_after: retry_after.map(Duration::from_secs) }
    }

    fn pauses(purpose: Purpose, failure: &Failure) -> Vec<u128> {
        let mut retries = Retries::new(purpose, Duration::from_secs(30));
        std::iter::from_fn(|| retries.after(failure)).map(|pause| pause.as_millis()).collect()
    }

    #[test]
    fn a_write_is_repeated_only_when_it_cannot_have_been_applied() {
        assert!(may_repeat(Purpose::Write, &refused(429, "TooManyRequests", "", None)));
        assert!(may_repeat(Purpose::Write, &Failure::NotSent(String::new())));
        assert!(!may_repeat(Purpose::Write, &Failure::Dropped(String::new())));
        for code in [500, 502, 503, 504] {
            assert!(!may_repeat(Purpose::Write, &refused(code, "InternalError", "", Some(1))));
            assert!(may_repeat(Purpose::DryRun, &refused(code, "InternalError", "", None)));
        }
    }

    #[test]
    fn a_verdict_on_a_dry_run_is_final() {
        for (reason, message, repeated) in [
            ("InternalError", "Internal error occurred: failed calling webhook \"a\"", false),
            ("", "failed to create typed patch object (a/b; apps/v1, Kind=Deployment)", false),
            ("", "map: map[] does not contain declared merge key: name", false),
            ("", "etcdserver: leader changed", true),
        ] {
            assert_eq!(may_repeat(Purpose::DryRun, &refused(500, reason, message, None)), repeated, "{message}");
        }
    }

    #[test]
    fn retries_are_brief_and_never_earlier_than_the_server_asks() {
        assert_eq!(pauses(Purpose::Read, &refused(503, "", "", None)), [50, 150, 450]);
        assert_eq!(pauses(Purpose::Read, &refused(429, "", "", Some(0))), [50, 150, 450]);
        assert_eq!(pauses(Purpose::Read, &refused(429, "", "", Some(4))), [4000, 4000]);
        assert!(pauses(Purpose::Read, &refused(429, "", "", Some(3600))).is_empty());
    }
}
