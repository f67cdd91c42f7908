//! What the commands that write to a cluster themselves have in common.

use std::time::{Duration, Instant};

use crate::k8s::api::{ApiError, Resource, Target};
use crate::plan::{Step, crd};
use crate::util::error::{Error, Result};

/// Where the object is, also if its CRD came with it.
pub fn address(step: &Step) -> Option<Target> {
    step.target.clone().or_else(|| {
        let resource = Resource { api_version: step.id.api_version.clone(), ..crd::resource(step.crd.as_ref()?)? };
        Some(resource.named(step.id.namespace.as_deref().unwrap_or_default(), &step.id.name))
    })
}

/// The error for a refused write. It gives the reason alone, since the server's message may quote a secret.
pub fn refusal(step: &Step, error: &ApiError) -> Error {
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
