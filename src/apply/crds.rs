//! Creates or updates CRDs, and waits until each is established. It never deletes one.

use serde_json::Value;

use super::writer::{ESTABLISH_TIMEOUT, Writer, refusal, wait_until};
use crate::findings::advice;
use crate::k8s::api::{Request, Verb};
use crate::os::terminal::{self, Progress};
use crate::planner::writes::CrdWrite;
use crate::util::error::{Error, Result};

const RERUN: &str = "the CRDs applied so far stay; run the same command again to finish";

pub async fn apply(writer: Writer<'_>, crds: &[CrdWrite]) -> Result<()> {
    for CrdWrite {
        target,
        request,
        exists,
    } in crds
    {
        let (Some(request), id) = (request, target.id()) else {
            continue;
        };
        let written = writer.write(&refreshed(writer, request).await?).await;
        written.map_err(|error| {
            refusal(target, &error)
                .context(format!("cannot apply {id}"))
                .hint(RERUN)
        })?;
        terminal::say(&format!(
            "{} {id}.",
            if *exists { "Updated" } else { "Created" }
        ));
    }

    let _progress = Progress::start("Waiting for the CRDs to be established");
    // A chart's crds/ may hold other kinds too.
    for target in crds
        .iter()
        .map(|crd| &crd.target)
        .filter(|target| target.id().is_crd())
    {
        if !wait_until(ESTABLISH_TIMEOUT, async || {
            Ok(writer
                .read(target)
                .await?
                .as_ref()
                .is_some_and(is_established))
        })
        .await?
        {
            let describe = advice::kubectl("describe", &target.id(), writer.cluster.context());
            return Err(Error::cluster(format!(
                "{} was not established within a minute",
                target.id()
            ))
            .hint(format!("see its conditions with `{describe}`")));
        }
    }
    Ok(())
}

/// A forced replacement names the version that it replaces, which a migration has moved on. Like
/// Helm's own, it replaces whatever is there.
async fn refreshed(writer: Writer<'_>, request: &Request) -> Result<Request> {
    let mut request = request.clone();
    if let Verb::Replace(object) = &mut request.verb
        && let Some(live) = writer.read(&request.target).await?
    {
        object["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
    }
    Ok(request)
}

fn is_established(crd: &Value) -> bool {
    let conditions = crd["status"]["conditions"].as_array().into_iter().flatten();
    conditions
        .filter(|condition| condition["type"] == "Established")
        .any(|condition| condition["status"] == "True")
}
