//! Decides when a request may start.

use std::time::Duration;

use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::Instant;

use crate::k8s::api::ApiError;

/// As many as Helm may send in one burst, by default.
const CONCURRENCY: usize = 100;
/// After a quiet spell, this long's worth of requests may start at once.
const BURST: Duration = Duration::from_secs(1);

pub struct Throttle {
    slots: Semaphore,
    /// The gap between requests, and when the next is due.
    pace: Option<(Duration, Mutex<Instant>)>,
    silence: Mutex<Option<Silence>>,
}

/// A run of requests that the server did not answer.
struct Silence {
    length: usize,
    latest: Instant,
    cause: String,
}

impl Throttle {
    pub fn new(qps: Option<f64>) -> Self {
        let gap = qps
            .filter(|qps| *qps > 0.0)
            .map(|qps| Duration::from_secs_f64(qps.recip().min(3600.0)));
        Self {
            slots: Semaphore::new(CONCURRENCY),
            pace: gap.map(|gap| (gap, Mutex::new(Instant::now()))),
            silence: Mutex::default(),
        }
    }

    /// Waits for a free slot. When the server fell silent meanwhile, the queue fails at once
    /// instead of timing out one slot after the other.
    pub async fn admit(&self) -> Result<SemaphorePermit<'_>, ApiError> {
        let queued = Instant::now();
        let slot = self
            .slots
            .acquire()
            .await
            .map_err(|closed| ApiError::Unanswered(closed.to_string()))?;
        match &*self.silence.lock().await {
            Some(silence) if silence.length >= CONCURRENCY && silence.latest > queued => {
                Err(ApiError::Unanswered(silence.cause.clone()))
            }
            _ => Ok(slot),
        }
    }

    /// Waits as long as `--qps` asks.
    pub async fn pace(&self) {
        let Some((gap, next)) = &self.pace else {
            return;
        };
        let mut due = next.lock().await;
        tokio::time::sleep(
            due.saturating_duration_since(Instant::now() + BURST.saturating_sub(*gap)),
        )
        .await;
        *due = Instant::now().max(*due) + *gap;
    }

    pub async fn record(&self, error: Option<&ApiError>) {
        let mut silence = self.silence.lock().await;
        *silence = match error {
            Some(ApiError::Unanswered(cause)) => Some(Silence {
                length: silence.as_ref().map_or(1, |silence| silence.length + 1),
                latest: Instant::now(),
                cause: cause.clone(),
            }),
            _ => None,
        };
    }
}
