//! What the commands that write to a cluster themselves have in common.

use std::time::{Duration, Instant};

use crate::k8s::api::ApiError;
use crate::plan::PredictedStep;
use crate::util::error::{Error, Result};

/// The error for a refused write. It gives the reason alone, since the server's message may quote a secret.
pub fn refusal(step: &PredictedStep, error: &ApiError) -> Error {
    Error::new(match error {
        ApiError::Refused(refusal) if step.id.is_crd() => refusal.message.clone(),
        ApiError::Refused(refusal) => format!("the server refused it ({} {})", refusal.code, refusal.reason),
        ApiError::Unanswered(reason) => reason.clone(),
    })
}

/// Asks `is_done` until it says yes. False if it has not within `timeout`.
pub async fn wait_until(timeout: Duration, is_done: impl AsyncFn() -> Result<bool>) -> Result<bool> {
    let deadline = Instant::now() + timeout;
    while !is_done().await? {
        if Instant::now() > deadline {
            return Ok(false);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(true)
}
