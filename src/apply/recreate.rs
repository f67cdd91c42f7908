//! `--recreate`: saves and deletes the objects that Helm will create again, and puts them back if
//! it does not.

use std::io::Write;
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::{Value, json};

use super::writer::{Writer, refusal, wait_until};
use crate::clients::backups::state;
use crate::findings::advice;
use crate::k8s::api::{PatchKind, Request, Verb};
use crate::k8s::object::{is_being_deleted, normalize};
use crate::os::interrupt::Deferral;
use crate::os::terminal::{self, Progress};
use crate::planner::writes::Recreation;
use crate::util::error::{Error, Exit, Result};
use crate::util::text::shell_word;

/// How long finalizers may hold a deleted object.
const DELETE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long putting an object back is tried, through a finalizer, a quota that lags or a server
/// that stumbles.
const RESTORE_TIMEOUT: Duration = Duration::from_secs(10);
const RESTORE_EVERY: Duration = Duration::from_millis(250);

/// Deletes the objects and runs `helm`. Unless that succeeds, each one that has no successor is put
/// back, whatever signals come meanwhile.
pub async fn around(
    writer: Writer<'_>,
    objects: &[Recreation],
    helm: impl Future<Output = Result<Exit>>,
) -> Result<Exit> {
    let command = save(writer, &objects.iter().collect::<Vec<_>>())?;
    terminal::say(&format!(
        "Saved the old objects. Should this be cut short, `{command}` puts back those that are missing."
    ));
    let deferral = Deferral::begin();
    let outcome = match (
        delete(writer, objects, &deferral).await,
        deferral.interruption(),
    ) {
        (Err(error), _) => Err(error),
        (Ok(()), Some(exit)) => Ok(exit),
        (Ok(()), None) => helm.await,
    };
    if !outcome.as_ref().is_ok_and(|exit| exit.code() == 0) {
        put_back(writer, objects, &command).await;
    }
    outcome
}

/// Writes the objects to disk, as a plain List, and returns the command that creates them.
fn save(writer: Writer<'_>, objects: &[&Recreation]) -> Result<String> {
    let items: Vec<_> = objects
        .iter()
        .map(|object| creatable(&object.live))
        .collect();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    let path = state::new_backup_path("recreated.json")?;
    let written = state::create_private(&path)
        .and_then(|mut file| writeln!(file, "{list:#}").and_then(|()| file.sync_all()));
    written.map_err(|error| {
        Error::from(error).context(format!("cannot save the old objects in {}", path.display()))
    })?;
    let file = shell_word(&path.to_string_lossy());
    Ok(format!(
        "kubectl create -f {file}{}",
        advice::whereabouts(None, writer.cluster.context())
    ))
}

/// Stops early at a signal, but never in the middle of a request, whose outcome would then be
/// unknown.
async fn delete(writer: Writer<'_>, objects: &[Recreation], deferral: &Deferral) -> Result<()> {
    let is_interrupted = || deferral.interruption().is_some();
    for Recreation {
        target, deletion, ..
    } in objects.iter().take_while(|_| !is_interrupted())
    {
        match writer
            .write(&Request::as_helm(target, deletion.clone()))
            .await
        {
            Err(error) if error.code() != Some(404) => {
                return Err(refusal(target, &error)
                    .context(format!("cannot delete {}", target.id()))
                    .hint("run the same command again"));
            }
            _ => terminal::say(&format!(
                "Deleted {}, for Helm to create again.",
                target.id()
            )),
        }
    }
    let _progress = Progress::start("Waiting for the old objects to go");
    for object in objects {
        if !wait_until(DELETE_TIMEOUT, async || {
            Ok(is_interrupted() || writer.read(&object.target).await?.is_none())
        })
        .await?
        {
            let hint = "a finalizer holds it; once it has gone, run the same command again";
            return Err(Error::cluster(format!(
                "{} is still there after two minutes",
                object.target.id()
            ))
            .hint(hint));
        }
    }
    Ok(())
}

/// All at once, so that one which is held does not keep the others away. `for_all` is the command
/// that creates all.
async fn put_back(writer: Writer<'_>, objects: &[Recreation], for_all: &str) {
    let outcomes = join_all(objects.iter().map(|object| restore(writer, object))).await;
    let mut left = Vec::new();
    for (object, error) in objects
        .iter()
        .zip(outcomes)
        .filter_map(|(it, outcome)| Some((it, outcome.err()?)))
    {
        terminal::fail(
            &Error::cluster(error.message)
                .context(format!("cannot put the old {} back", object.target.id())),
        );
        left.push(object);
    }
    if !left.is_empty() {
        let command = save(writer, &left).unwrap_or_else(|_| for_all.to_owned());
        terminal::say(&format!(
            "Once that has passed, `{command}` puts back the rest."
        ));
    }
}

/// Creates the old object again, unless it is still there or has a successor.
async fn restore(writer: Writer<'_>, object: &Recreation) -> Result<()> {
    let (deadline, mut was_sent) = (Instant::now() + RESTORE_TIMEOUT, false);
    loop {
        let error = match writer.read(&object.target).await {
            Ok(Some(found)) if is_being_deleted(&found) => {
                Error::cluster("it is being deleted, and a finalizer holds it")
            }
            // A create whose answer was lost may have been carried out.
            Ok(Some(_)) if was_sent => break,
            Ok(Some(_)) => return Ok(()),
            Ok(None) => match write(writer, object, Verb::Create(creatable(&object.live))).await {
                Ok(()) => break,
                Err(error) => {
                    was_sent = true;
                    error
                }
            },
            Err(error) => error,
        };
        if Instant::now() > deadline {
            return Err(error);
        }
        tokio::time::sleep(RESTORE_EVERY).await;
    }
    terminal::say(&format!("Put the old {} back.", object.target.id()));
    // A create credits every field to its sender, which a later server-side apply would conflict
    // with.
    let managers = json!({"metadata": {"managedFields": object.live["metadata"]["managedFields"]}});
    if let Err(error) = write(writer, object, Verb::Patch(PatchKind::Merge, managers)).await {
        terminal::warn(&format!(
            "the field managers of {} were not restored: {error}",
            object.target.id()
        ));
    }
    Ok(())
}

async fn write(writer: Writer<'_>, object: &Recreation, verb: Verb) -> Result<()> {
    let written = writer.write(&Request::as_helm(&object.target, verb)).await;
    written
        .map(drop)
        .map_err(|error| refusal(&object.target, &error))
}

/// The object without what ties it to its old uid.
fn creatable(live: &Value) -> Value {
    let mut object = normalize(live);
    if object["kind"] == "Job" && object["spec"]["manualSelector"] != true {
        for pointer in [
            "/spec",
            "/spec/template/metadata/labels",
            "/metadata/labels",
        ] {
            if let Some(Value::Object(fields)) = object.pointer_mut(pointer) {
                fields.retain(|name, _| {
                    !(name.ends_with("controller-uid") || pointer == "/spec" && name == "selector")
                });
            }
        }
    }
    object
}
