//! Sends a call: in turn, within its time, and again where that is safe.

use std::error::Error as StdError;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use http::StatusCode;
use http::header::RETRY_AFTER;
use kube::client::Body;

use super::Access;
use super::credentials::{Credentials, Session};
use super::retry::{Failure, Retries};
use super::throttle::Throttle;
use super::wire::{Answer, Call, Purpose};
use crate::k8s::api::ApiError;
use crate::os::terminal;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// An aggregated API whose backend hangs would otherwise hold up every command for the whole
/// time-out.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(8);
/// In silence, a wait this long would look like a hang.
const LONG_WAIT: Duration = Duration::from_secs(5);

pub struct Transport {
    pub credentials: Credentials,
    throttle: Throttle,
    timeout: Option<Duration>,
    has_answered: AtomicBool,
    has_announced_wait: AtomicBool,
}

impl Transport {
    pub fn new(credentials: Credentials, access: &Access) -> Self {
        Self {
            credentials,
            throttle: Throttle::new(access.qps),
            timeout: access.request_timeout.map(|timeout| {
                if timeout.is_zero() {
                    Duration::MAX
                } else {
                    timeout
                }
            }),
            has_answered: AtomicBool::new(false),
            has_announced_wait: AtomicBool::new(false),
        }
    }

    /// Only a success is `Ok`.
    pub async fn send(&self, call: &Call) -> Result<Answer, ApiError> {
        // The slot is held through the pauses, so that a struggling server gets fewer requests.
        let _slot = self.throttle.admit().await?;
        let outcome = self.persist(call).await;
        self.throttle.record(outcome.as_ref().err()).await;
        outcome
    }

    async fn persist(&self, call: &Call) -> Result<Answer, ApiError> {
        let default = if call.purpose == Purpose::Discovery {
            DISCOVERY_TIMEOUT
        } else {
            DEFAULT_TIMEOUT
        };
        let timeout = self.timeout.unwrap_or(default);
        let mut retries = Retries::new(call.purpose, self.timeout);
        let mut renewed = false;
        loop {
            self.throttle.pace().await;
            let session = self.credentials.session().await;
            let exchange = self.exchange(&session, call.purpose, call.to_http()?);
            let start = Instant::now();
            let outcome = tokio::time::timeout(timeout, exchange).await;
            let outcome = outcome.unwrap_or_else(|_| {
                Err(Failure::TimedOut(format!("no answer within {timeout:?}")))
            });
            let status = match &outcome {
                Ok(answer) => Some(answer.status.as_u16()),
                Err(Failure::Refused { refusal, .. }) => Some(refusal.code),
                Err(_) => None,
            };
            tracing::debug!(status, ms = start.elapsed().as_millis(), "{call}");
            let failure = match outcome {
                Ok(answer) => return Ok(answer),
                Err(failure) => failure,
            };

            let is_unauthorized =
                matches!(&failure, Failure::Refused { refusal, .. } if refusal.code == 401);
            if is_unauthorized && !renewed && self.credentials.renew(&session).await.is_some() {
                renewed = true;
                continue;
            }
            match retries.after(&failure) {
                Some(pause) => self.wait(pause).await,
                None => return Err(failure.into()),
            }
        }
    }

    async fn wait(&self, pause: Duration) {
        if pause >= LONG_WAIT && !self.has_announced_wait.swap(true, Ordering::Relaxed) {
            let seconds = pause.as_secs();
            terminal::say(&format!(
                "The API server is busy, and asks for a wait of {seconds} s. --request-timeout limits it."
            ));
        }
        tokio::time::sleep(pause).await;
    }

    async fn exchange(
        &self,
        session: &Session,
        purpose: Purpose,
        request: http::Request<Body>,
    ) -> Result<Answer, Failure> {
        let client = if purpose == Purpose::Write {
            &session.clients.for_writes
        } else {
            &session.clients.for_previews
        };
        let (head, body) = client
            .send(request)
            .await
            .map_err(|error| self.classify(&error))?
            .into_parts();
        self.has_answered.store(true, Ordering::Relaxed);
        let body = body
            .collect_bytes()
            .await
            .map_err(|error| self.classify(&error))?;
        let answer = Answer {
            status: head.status,
            headers: head.headers,
            body,
        };
        if answer.status != StatusCode::UNAUTHORIZED {
            session.was_accepted();
        }
        if answer.status.is_success() {
            return Ok(answer);
        }
        let seconds = answer
            .headers
            .get(RETRY_AFTER)
            .and_then(|header| header.to_str().ok()?.parse().ok());
        Err(Failure::Refused {
            refusal: answer.refusal(),
            retry_after: seconds.map(Duration::from_secs),
        })
    }

    fn classify(&self, error: &(dyn StdError + 'static)) -> Failure {
        let causes = || std::iter::successors(Some(error), |error| (*error).source());
        let root = causes().last().unwrap_or(error).to_string();
        if !causes()
            .filter_map(|cause| cause.downcast_ref())
            .any(hyper_util::client::legacy::Error::is_connect)
        {
            return Failure::Dropped(format!("the connection broke: {root}"));
        }
        let is_timeout = |error: &std::io::Error| error.kind() == std::io::ErrorKind::TimedOut;
        if !causes()
            .filter_map(|cause| cause.downcast_ref())
            .any(is_timeout)
        {
            return Failure::NotSent(format!("cannot connect: {root}"));
        }
        let cause = "cannot connect: timed out".to_owned();
        // A server that has answered before is slow rather than out of reach.
        if self.has_answered.load(Ordering::Relaxed) {
            Failure::NotSent(cause)
        } else {
            Failure::TimedOut(cause)
        }
    }
}
