//! `--recreate`: saves and deletes the objects that Helm will create again, and puts them back if it does not.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use crate::api::{PatchKind, Propagation, Request, Target, Verb};
use crate::cluster::Cluster;
use crate::commands::state;
use crate::commands::writing::{refusal, wait_until};
use crate::consent::Consent;
use crate::error::{Error, Result};
use crate::object::{is_being_deleted, text_at};
use crate::plan::{Intent, Source, Step, essence, remedy};
use crate::preview::Plan;
use crate::terminal::{self, Progress};
use crate::text::shell_word;

/// How long finalizers may hold a deleted object.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Recreation<'a> {
    cluster: &'a Cluster,
    objects: Vec<Doomed<'a>>,
    file: PathBuf,
}

struct Doomed<'a> {
    step: &'a Step,
    target: &'a Target,
    live: &'a Value,
}

/// Whether a rollback on failure would meet a recreated object. That blocker is a rule, so no flag passes it.
pub fn would_trap_a_rollback(plan: &Plan) -> bool {
    plan.approach.flags.rolls_back && plan.steps.iter().any(is_recreated)
}

/// Helm itself deletes and creates a hook.
fn is_recreated(step: &Step) -> bool {
    step.source == Source::Manifest && step.intent == Intent::Recreate
}

impl<'a> Recreation<'a> {
    /// Returns once the old objects are on disk, as a plain List that kubectl can create.
    pub fn save(cluster: &'a Cluster, plans: &'a [Plan]) -> Result<Self> {
        let steps = plans.iter().flat_map(|plan| &plan.steps).filter(|step| is_recreated(step));
        let objects: Vec<_> = steps
            .filter_map(|step| Some(Doomed { step, target: step.target.as_ref()?, live: step.live.as_deref()? }))
            .collect();
        if objects.is_empty() {
            return Ok(Self { cluster, objects, file: PathBuf::new() });
        }
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects.iter().map(|it| creatable(it.live)).collect::<Vec<_>>()});
        let file = state::new_backup_path("recreated.json")?;
        let written =
            state::create_private(&file).and_then(|mut file| writeln!(file, "{list:#}").and_then(|()| file.sync_all()));
        written.map_err(|error| {
            Error::from(error).context(format!("cannot save the old objects in {}", file.display()))
        })?;
        let recreation = Self { cluster, objects, file };
        terminal::say(&format!(
            "Saved the old objects. Should this be cut short, `{}` puts them back.",
            recreation.restoring_command()
        ));
        Ok(recreation)
    }

    fn restoring_command(&self) -> String {
        let file = shell_word(&self.file.to_string_lossy());
        format!("kubectl create -f {file}{}", remedy::whereabouts(None, self.cluster.context()))
    }

    pub async fn delete(&self, consent: &Consent) -> Result<()> {
        for Doomed { step, target, live } in &self.objects {
            let propagation =
                if step.id.is("apps", "StatefulSet") { Propagation::Orphan } else { Propagation::Background };
            let verb = Verb::Delete { propagation, uid: text_at(live, "/metadata/uid").map(Into::into) };
            match self.cluster.write(&Request::as_helm(target, verb), consent).await {
                Err(error) if error.code() != Some(404) => {
                    return Err(refusal(step, &error)
                        .context(format!("cannot delete {}", step.id))
                        .hint("run the same command again"));
                }
                _ => terminal::say(&format!("Deleted {}, for Helm to create again.", step.id)),
            }
        }
        let _progress = Progress::start("Waiting for the old objects to go");
        for doomed in &self.objects {
            if !wait_until(PATIENCE, async || Ok(self.read(doomed).await?.is_none())).await? {
                let hint = "a finalizer holds it; once it has gone, run the same command again";
                return Err(Error::new(format!("{} is still there after two minutes", doomed.step.id)).hint(hint));
            }
        }
        Ok(())
    }

    /// Creates each old object that has no successor. A failure is told, with the way to do it by hand.
    pub async fn put_back(&self, consent: &Consent) {
        for doomed in &self.objects {
            match self.restore(doomed, consent).await {
                Ok(true) => terminal::say(&format!("Put the old {} back.", doomed.step.id)),
                Ok(false) => {}
                Err(error) => {
                    let error = error.context(format!("cannot put the old {} back", doomed.step.id));
                    terminal::fail(&error.hint(format!("run `{}`", self.restoring_command())));
                }
            }
        }
    }

    async fn restore(&self, doomed: &Doomed<'_>, consent: &Consent) -> Result<bool> {
        let is_going = |object: Value| is_being_deleted(&object);
        if !wait_until(Duration::from_secs(10), async || Ok(!self.read(doomed).await?.is_some_and(is_going))).await? {
            return Err(Error::new("it is still being deleted"));
        }
        if self.read(doomed).await?.is_some() {
            return Ok(false);
        }
        // A create credits every field to its sender, which a later server-side apply would conflict with.
        let managers = json!({"metadata": {"managedFields": doomed.live["metadata"]["managedFields"]}});
        for verb in [Verb::Create(creatable(doomed.live)), Verb::Patch(PatchKind::Merge, managers)] {
            self.cluster
                .write(&Request::as_helm(doomed.target, verb), consent)
                .await
                .map_err(|error| refusal(doomed.step, &error))?;
        }
        Ok(true)
    }

    async fn read(&self, doomed: &Doomed<'_>) -> Result<Option<Value>> {
        self.cluster
            .get(doomed.target)
            .await
            .map_err(|error| self.cluster.explain(&format!("cannot read {}", doomed.step.id), &error))
    }
}

/// The object without what ties it to its old uid.
fn creatable(live: &Value) -> Value {
    let mut object = essence::of(live);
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
