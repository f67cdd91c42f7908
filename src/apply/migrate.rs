//! `--migrate-storage`: has a CRD store one version, writes every object again, and then strikes
//! the other versions from `status.storedVersions`. Both versions are served until the end, so a
//! run that is cut short harms nothing, and the next one starts over.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::writer::{ESTABLISH_TIMEOUT, Writer, refusal, wait_until};
use crate::k8s::api::{PatchKind, Request, Target, Verb};
use crate::k8s::object::version_of;
use crate::os::terminal::{self, Progress};
use crate::plan::crd::{migration, storage_version};
use crate::planner::writes::StorageMigration;
use crate::util::error::{Error, Result};
use crate::util::text::count;

/// Until an API server has heard of the new storage version, it writes the old one. This is how
/// long Kubernetes itself gives several servers to hear of a new CRD.
const SPREAD_TIME: Duration = Duration::from_secs(5);
const WRITES_AT_ONCE: usize = 8;
/// How often an object that a controller keeps changing is tried.
const ATTEMPTS: usize = 10;
/// Without a terminal, a line is printed after this many objects.
const REPORT_EVERY: usize = 500;

pub async fn apply(writer: Writer<'_>, migration: &StorageMigration) -> Result<()> {
    migrate(writer, migration).await.map_err(|error| {
        error
            .context(format!("cannot migrate {}", migration.crd.id()))
            .hint("no version has been dropped, and nothing is lost; run the same command again to finish")
    })
}

async fn migrate(writer: Writer<'_>, migration: &StorageMigration) -> Result<()> {
    let StorageMigration {
        crd,
        interim,
        resource,
        gone,
    } = migration;
    let version = version_of(&resource.api_version);
    if let Some(request) = interim {
        writer
            .write(request)
            .await
            .map_err(|error| refusal(crd, &error))?;
        terminal::say(&format!("{} now stores {version}.", crd.id()));
    }
    let progress = Progress::start(&format!(
        "Waiting for the {} to be stored as {version}",
        resource.plural
    ));
    let generation = storing(writer, crd, version).await?["metadata"]["generation"].take();
    tokio::time::sleep(SPREAD_TIME).await;
    let list = || writer.cluster.list_names(resource);
    wait_until(ESTABLISH_TIMEOUT, async || {
        Ok(list().await.err().is_none_or(|it| it.code() != Some(404)))
    })
    .await?;
    let unlisted = |error| writer.cluster.explain("cannot list its objects", &error);
    let objects = list().await.map_err(unlisted)?;

    let mut written = stream::iter(&objects)
        .map(|it| rewrite(writer, it, gone))
        .buffer_unordered(WRITES_AT_ONCE);
    let (mut done, mut missed) = (0, BTreeSet::new());
    while let Some(target) = written.try_next().await? {
        missed.extend(target);
        done += 1;
        let state = format!(
            "Stored {done} of {} {} as {version}",
            objects.len(),
            resource.plural
        );
        progress.set(&state);
        if done % REPORT_EVERY == 0 && done < objects.len() {
            terminal::say(&format!("{state}."));
        }
    }

    // A server that does not serve the version yet says "not found" too.
    if !missed.is_empty()
        && list()
            .await
            .map_err(unlisted)?
            .iter()
            .any(|it| missed.contains(it))
    {
        return Err(Error::cluster(
            "an object could not be found, and is there after all",
        ));
    }
    let current = storing(writer, crd, version).await?;
    if current["metadata"]["generation"] != generation {
        return Err(Error::cluster("something changed the CRD meanwhile"));
    }
    let trim = json!({"metadata": {"resourceVersion": current["metadata"]["resourceVersion"]}, "status": {"storedVersions": [version]}});
    writer
        .write(&Request::as_helm(crd, Verb::PatchStatus(trim)))
        .await
        .map_err(|error| refusal(crd, &error))?;
    terminal::say(&format!(
        "Migrated {} of {} to {version}.",
        count(objects.len(), "object"),
        crd.id()
    ));
    Ok(())
}

/// The CRD, which has to store `version`.
async fn storing(writer: Writer<'_>, crd: &Target, version: &str) -> Result<Value> {
    let stores_it = |crd: &Value| storage_version(crd) == Some(version);
    let found = writer.read(crd).await?.filter(stores_it);
    found.ok_or_else(|| Error::cluster(format!("it no longer stores {version}")))
}

/// Gives the target back if the object was not found.
async fn rewrite<'a>(
    writer: Writer<'_>,
    target: &'a Target,
    gone: &[String],
) -> Result<Option<&'a Target>> {
    let place = target.namespace.as_ref().map(|it| format!(" in {it}"));
    let failed = |error: Error| {
        error.context(format!(
            "{}{}",
            target.id(),
            place.clone().unwrap_or_default()
        ))
    };
    for _ in 0..ATTEMPTS {
        let Some(object) = writer.read(target).await? else {
            return Ok(Some(target));
        };
        let patch = migration::rewriting(&object, gone, &target.resource.api_version);
        match writer
            .write(&Request::as_helm(
                target,
                Verb::Patch(PatchKind::Merge, patch),
            ))
            .await
        {
            Ok(_) => return Ok(None),
            Err(error) if matches!(error.code(), Some(404 | 409)) => {}
            Err(error) => return Err(failed(refusal(target, &error))),
        }
    }
    Err(failed(Error::cluster("it keeps changing")))
}
