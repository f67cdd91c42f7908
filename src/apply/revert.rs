//! Undoes one object's drift.

use std::ops::ControlFlow;

use serde_json::Value;

use super::writer::{ESTABLISH_TIMEOUT, Writer, refusal, wait_until};
use crate::k8s::api::ApiError;
use crate::os::terminal;
use crate::plan::revert;
use crate::planner::writes::Reversion;
use crate::util::error::{Error, Result};
use crate::util::text::count;

/// How often the handover of an object that a controller keeps changing is tried.
const ATTEMPTS: usize = 10;
const RERUN: &str = "what was reverted so far stays; run the same command again to finish";

/// Breaks, with nothing written, if the object is no longer what the plan saw.
pub async fn apply(writer: Writer<'_>, write: &Reversion) -> Result<ControlFlow<()>> {
    let id = write.target.id();
    let failed = |error: Error| error.context(format!("cannot revert {id}")).hint(RERUN);
    let mut live = write.live.as_deref().cloned();
    if let Some(request) = &write.request {
        if write.awaits_crd {
            let is_served = async || {
                Ok(writer
                    .cluster
                    .dry_run(request)
                    .await
                    .err()
                    .and_then(|it| it.code())
                    != Some(404))
            };
            wait_until(ESTABLISH_TIMEOUT, is_served).await?;
        }
        match writer.write(request).await {
            Ok(reply) => live = Some(reply.object),
            Err(error) if is_outdated(&error, write) => return Ok(ControlFlow::Break(())),
            Err(error) => return Err(failed(refusal(&write.target, &error))),
        }
        terminal::say(&match write.live {
            Some(_) => format!("Reverted {} of {id}.", count(write.changed_fields, "field")),
            None => format!("Created {id}."),
        });
    }
    give_fields_to_helm(writer, write, live)
        .await
        .map(ControlFlow::Continue)
        .map_err(failed)
}

fn is_outdated(error: &ApiError, write: &Reversion) -> bool {
    error.code() == Some(409) || error.code() == Some(404) && write.live.is_some()
}

/// Makes Helm the owner of what a revert wrote, so that its next apply meets no conflict.
async fn give_fields_to_helm(
    writer: Writer<'_>,
    write: &Reversion,
    mut live: Option<Value>,
) -> Result<()> {
    let Reversion {
        target, handover, ..
    } = write;
    for _ in 0..ATTEMPTS {
        let Some(request) = live.and_then(|live| revert::handover(target, &live, handover)) else {
            return Ok(());
        };
        match writer.write(&request).await {
            Ok(_) if handover.fields.is_empty() => return Ok(()),
            Ok(_) => {
                terminal::say(&format!(
                    "Handed {} of {} back to Helm.",
                    count(handover.fields.len(), "field"),
                    target.id()
                ));
                return Ok(());
            }
            Err(error) if is_outdated(&error, write) => live = writer.read(target).await?,
            Err(error) => {
                return Err(refusal(target, &error).context("cannot hand its fields to Helm"));
            }
        }
    }
    Err(Error::cluster(
        "it keeps changing, so its fields could not be handed to Helm",
    ))
}
