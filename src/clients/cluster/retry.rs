//! Whether a failed request is sent again, and when.

use std::time::Duration;

use super::wire::Purpose;
use crate::k8s::api::{ApiError, Refusal};

const PAUSES: [Duration; 3] = [
    Duration::from_millis(50),
    Duration::from_millis(150),
    Duration::from_millis(450),
];
/// How often `Retry-After` is obeyed, whatever its length: `maxRetries` in client-go's
/// `rest/request.go`.
const MOST_REQUESTED_WAITS: usize = 10;
/// client-go's `defaultTimeout` in `discovery/discovery_client.go`, which takes in the waits.
const DISCOVERY_WAIT_LIMIT: Duration = Duration::from_secs(32);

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
            Failure::NotSent(cause) | Failure::Dropped(cause) | Failure::TimedOut(cause) => {
                Self::Unanswered(cause)
            }
        }
    }
}

/// The retries of one request.
pub struct Retries {
    purpose: Purpose,
    pauses: std::slice::Iter<'static, Duration>,
    requested_waits: usize,
    /// How much longer the server may keep this request waiting.
    wait_limit: Duration,
}

impl Retries {
    /// `stated_timeout` is `--request-timeout`, which in client-go bounds the waits too.
    pub fn new(purpose: Purpose, stated_timeout: Option<Duration>) -> Self {
        let (pauses, wait_limit) = match purpose {
            Purpose::Discovery => (&PAUSES[..2], DISCOVERY_WAIT_LIMIT),
            _ => (&PAUSES[..], Duration::MAX),
        };
        Self {
            purpose,
            pauses: pauses.iter(),
            requested_waits: 0,
            wait_limit: stated_timeout.unwrap_or(wait_limit),
        }
    }

    /// The pause before the next attempt. `None` gives up.
    pub fn after(&mut self, failure: &Failure) -> Option<Duration> {
        if !may_repeat(self.purpose, failure) {
            return None;
        }
        match failure {
            Failure::Refused {
                retry_after: Some(pause),
                ..
            } => {
                self.requested_waits += 1;
                self.wait_limit = self.wait_limit.checked_sub(*pause)?;
                (self.requested_waits <= MOST_REQUESTED_WAITS).then_some(*pause)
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
        Failure::Refused {
            refusal,
            retry_after,
        } => match (refusal.code, purpose) {
            (429, _) => true,
            (_, Purpose::Write) => false,
            (500.., _) if retry_after.is_some() => true,
            (500, Purpose::DryRun) => !is_verdict(refusal),
            (code, _) => matches!(code, 500 | 502..=504),
        },
    }
}

/// Some 500s are the server's answer to this very request. A patch that cannot be merged has no
/// reason; nor have the passing troubles of storage, which name their source.
fn is_verdict(refusal: &Refusal) -> bool {
    let mentions = |words: &[&str]| words.iter().any(|word| refusal.message.contains(word));
    mentions(&["webhook", "failed to create typed"])
        || (refusal.reason.is_empty()
            && !mentions(&["etcd", "rpc error", "context deadline", "context canceled"]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refused(code: u16, reason: &str, message: &str, retry_after: Option<u64>) -> Failure {
        let refusal = Refusal {
            code,
            reason: reason.into(),
            message: message.into(),
            causes: Vec::new(),
        };
        Failure::Refused {
            refusal,
            retry_after: retry_after.map(Duration::from_secs),
        }
    }

    fn pauses(purpose: Purpose, failure: &Failure) -> Vec<u128> {
        let mut retries = Retries::new(purpose, None);
        std::iter::from_fn(|| retries.after(failure))
            .map(|pause| pause.as_millis())
            .collect()
    }

    #[test]
    fn a_write_is_repeated_only_when_it_cannot_have_been_applied() {
        assert!(may_repeat(
            Purpose::Write,
            &refused(429, "TooManyRequests", "", None)
        ));
        assert!(may_repeat(Purpose::Write, &Failure::NotSent(String::new())));
        assert!(!may_repeat(
            Purpose::Write,
            &Failure::Dropped(String::new())
        ));
        for code in [500, 502, 503, 504] {
            assert!(!may_repeat(
                Purpose::Write,
                &refused(code, "InternalError", "", Some(1))
            ));
            assert!(may_repeat(
                Purpose::DryRun,
                &refused(code, "InternalError", "", None)
            ));
        }
    }

    #[test]
    fn a_verdict_on_a_dry_run_is_final() {
        for (reason, message, repeated) in [
            (
                "InternalError",
                "Internal error occurred: failed calling webhook \"a\"",
                false,
            ),
            (
                "",
                "failed to create typed patch object (a/b; apps/v1, Kind=Deployment)",
                false,
            ),
            (
                "",
                "map: map[] does not contain declared merge key: name",
                false,
            ),
            ("", "etcdserver: leader changed", true),
        ] {
            assert_eq!(
                may_repeat(Purpose::DryRun, &refused(500, reason, message, None)),
                repeated,
                "{message}"
            );
        }
    }

    #[test]
    fn retries_are_brief_unless_the_server_asks_for_a_wait() {
        assert_eq!(
            pauses(Purpose::Read, &refused(503, "", "", None)),
            [50, 150, 450]
        );
        assert_eq!(
            pauses(Purpose::Read, &refused(429, "", "", Some(0))),
            [0; 10]
        );
        assert_eq!(
            pauses(Purpose::Write, &refused(429, "", "", Some(3600))),
            [3_600_000; 10]
        );
        assert_eq!(
            pauses(Purpose::DryRun, &refused(507, "", "", Some(4))),
            [4000; 10]
        );
        assert_eq!(
            pauses(Purpose::Discovery, &refused(429, "", "", Some(15))),
            [15_000; 2]
        );
    }
}
