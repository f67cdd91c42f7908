//! `--recreate`: saves and deletes the objects that Helm will create again, and puts them back if it does not.

use std::io::Write;
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::{Value, json};

use super::writing::{refusal, wait_until};
use crate::clients::backups::state;
use crate::clients::cluster::Cluster;
use crate::consent::Consent;
use crate::findings::advice;
use crate::k8s::api::{PatchKind, Request, Target, Verb};
use crate::k8s::object::{is_being_deleted, normalize};
use crate::os::interrupt::Deferral;
use crate::os::terminal::{self, Progress};
use crate::plan::PredictedStep;
use crate::plan::helm::request;
use crate::planner::Plan;
use crate::util::error::{Error, Exit, Result};
use crate::util::text::shell_word;

/// How long finalizers may hold a deleted object.
const DELETE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long putting an object back is tried, through a finalizer, a quota that lags or a server that stumbles.
const RESTORE_TIMEOUT: Duration = Duration::from_secs(10);
const RESTORE_EVERY: Duration = Duration::from_millis(250);

pub struct Recreation<'a> {
    cluster: &'a Cluster,
    objects: Vec<OldObject<'a>>,
}

struct OldObject<'a> {
    step: &'a PredictedStep,
    target: &'a Target,
    live: &'a Value,
}

/// Whether a rollback on failure would meet a recreated object. That blocker is a rule, so no flag passes it.
pub fn would_trap_a_rollback(plan: &Plan) -> bool {
    plan.strategy.flags.rolls_back && plan.steps.iter().any(|step| step.is_recreated_by_us())
}

impl<'a> Recreation<'a> {
    pub fn of(cluster: &'a Cluster, plans: &'a [Plan]) -> Self {
        let steps = plans.iter().flat_map(|plan| &plan.steps).filter(|step| step.is_recreated_by_us());
        let objects = steps
            .filter_map(|step| Some(OldObject { step, target: step.target.as_ref()?, live: step.live.as_deref()? }));
        Self { cluster, objects: objects.collect() }
    }

    /// Deletes the objects and runs `helm`. Unless that succeeds, each one that has no successor is put back, whatever
    /// signals come meanwhile.
    pub async fn around(&self, helm: impl Future<Output = Result<Exit>>, consent: &Consent) -> Result<Exit> {
        if self.objects.is_empty() {
            return helm.await;
        }
        let command = self.save(&self.objects.iter().collect::<Vec<_>>())?;
        terminal::say(&format!(
            "Saved the old objects. Should this be cut short, `{command}` puts back those that are missing."
        ));
        let deferral = Deferral::begin();
        let outcome = match (self.delete(&deferral, consent).await, deferral.interruption()) {
            (Err(error), _) => Err(error),
            (Ok(()), Some(exit)) => Ok(exit),
            (Ok(()), None) => helm.await,
        };
        if !outcome.as_ref().is_ok_and(|exit| exit.code() == 0) {
            self.put_back(&command, consent).await;
        }
        outcome
    }

    /// Writes the objects to disk, as a plain List, and returns the command that creates them.
    fn save(&self, objects: &[&OldObject<'_>]) -> Result<String> {
        let items: Vec<_> = objects.iter().map(|object| creatable(object.live)).collect();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        let path = state::new_backup_path("recreated.json")?;
        let written =
            state::create_private(&path).and_then(|mut file| writeln!(file, "{list:#}").and_then(|()| file.sync_all()));
        written.map_err(|error| {
            Error::from(error).context(format!("cannot save the old objects in {}", path.display()))
        })?;
        let file = shell_word(&path.to_string_lossy());
        Ok(format!("kubectl create -f {file}{}", advice::whereabouts(None, self.cluster.context())))
    }

    /// Stops early at a signal, but never in the middle of a request, whose outcome would then be unknown.
    async fn delete(&self, deferral: &Deferral, consent: &Consent) -> Result<()> {
        let is_interrupted = || deferral.interruption().is_some();
        for OldObject { step, target, .. } in self.objects.iter().take_while(|_| !is_interrupted()) {
            match self.cluster.write(&Request::as_helm(target, request::clearing(step)), consent).await {
                Err(error) if error.code() != Some(404) => {
                    return Err(refusal(step, &error)
                        .context(format!("cannot delete {}", step.id))
                        .hint("run the same command again"));
                }
                _ => terminal::say(&format!("Deleted {}, for Helm to create again.", step.id)),
            }
        }
        let _progress = Progress::start("Waiting for the old objects to go");
        for object in &self.objects {
            if !wait_until(DELETE_TIMEOUT, async || Ok(is_interrupted() || self.read(object).await?.is_none())).await? {
                let hint = "a finalizer holds it; once it has gone, run the same command again";
                return Err(Error::new(format!("{} is still there after two minutes", object.step.id)).hint(hint));
            }
        }
        Ok(())
    }

    /// All at once, so that one which is held does not keep the others away. `for_all` is the command that creates all.
    async fn put_back(&self, for_all: &str, consent: &Consent) {
        let outcomes = join_all(self.objects.iter().map(|object| self.restore(object, consent))).await;
        let mut left = Vec::new();
        for (object, error) in self.objects.iter().zip(outcomes).filter_map(|(it, outcome)| Some((it, outcome.err()?)))
        {
            terminal::fail(&Error::new(error.message).context(format!("cannot put the old {} back", object.step.id)));
            left.push(object);
        }
        if !left.is_empty() {
            let command = self.save(&left).unwrap_or_else(|_| for_all.to_owned());
            terminal::say(&format!("Once that has passed, `{command}` puts back the rest."));
        }
    }

    /// Creates the old object again, unless it is still there or has a successor.
    async fn restore(&self, object: &OldObject<'_>, consent: &Consent) -> Result<()> {
        let (deadline, mut was_sent) = (Instant::now() + RESTORE_TIMEOUT, false);
        loop {
            let error = match self.read(object).await {
                Ok(Some(found)) if is_being_deleted(&found) => {
                    Error::new("it is being deleted, and a finalizer holds it")
                }
                // A create whose answer was lost may have been carried out.
                Ok(Some(_)) if was_sent => break,
                Ok(Some(_)) => return Ok(()),
                Ok(None) => match self.write(object, Verb::Create(creatable(object.live)), consent).await {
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
        terminal::say(&format!("Put the old {} back.", object.step.id));
        // A create credits every field to its sender, which a later server-side apply would conflict with.
        let managers = json!({"metadata": {"managedFields": object.live["metadata"]["managedFields"]}});
        if let Err(error) = self.write(object, Verb::Patch(PatchKind::Merge, managers), consent).await {
            terminal::warn(&format!("the field managers of {} were not restored: {error}", object.step.id));
        }
        Ok(())
    }

    async fn write(&self, object: &OldObject<'_>, verb: Verb, consent: &Consent) -> Result<()> {
        let written = self.cluster.write(&Request::as_helm(object.target, verb), consent).await;
        written.map(drop).map_err(|error| refusal(object.step, &error))
    }

    async fn read(&self, object: &OldObject<'_>) -> Result<Option<Value>> {
        let read = self.cluster.get(object.target).await;
        read.map_err(|error| self.cluster.explain(&format!("cannot read {}", object.step.id), &error))
    }
}

/// The object without what ties it to its old uid.
fn creatable(live: &Value) -> Value {
    let mut object = normalize(live);
    if object["kind"] == "Job" && object["spec"]["manualSelector"] != true {
        for pointer in ["/spec", "/spec/template/metadata/labels", "/metadata/labels"] {
            if let Some(Value::Object(fields)) = object.pointer_mut(pointer) {
                fields
                    .retain(|name, _| !(name.ends_with("controller-uid") || pointer == "/spec" && name == "selector"));
            }
        }
    }
    object
}
