//! Deletes an object that a failed revision left.

use std::ops::ControlFlow;

use super::writer::{Writer, refusal};
use crate::k8s::api::Request;
use crate::os::terminal;
use crate::util::error::Result;

/// Breaks, with nothing deleted, if the object is gone or is another by now.
pub async fn apply(writer: Writer<'_>, request: &Request) -> Result<ControlFlow<()>> {
    let id = request.target.id();
    match writer.write(request).await {
        Ok(_) => terminal::say(&format!("Deleted {id}.")),
        Err(error) if matches!(error.code(), Some(404 | 409)) => return Ok(ControlFlow::Break(())),
        Err(error) => {
            let error = refusal(&request.target, &error).context(format!("cannot delete {id}"));
            return Err(
                error.hint("what was done so far stays; run the same command again to finish")
            );
        }
    }
    Ok(ControlFlow::Continue(()))
}
