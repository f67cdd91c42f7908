//! Lines up the stored, new and live version of each object, and finds what Helm refuses before it
//! writes.
//!
//! See `performUpgrade` in Helm's `pkg/action/upgrade.go`, and `existingResourceConflict` in
//! `pkg/action/validate.go`.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::sequence;
use crate::config::CrdPolicy;
use crate::drift::leftover::Abandoned;
use crate::findings::{BlockerReason, Operation, Source};
use crate::k8s::api::{Live, Target};
use crate::k8s::object::{ObjectId, Path, Shape, annotation, normalize, text_at};
use crate::plan::helm::behaviour::Matching;
use crate::plan::server::local;
use crate::plan::{DeletePolicy, HookRun, Intent, Problem, Step, Strategy, crd, remedy};
use crate::release::ownership::{self, Owner, RESOURCE_POLICY};

/// From this version on, Helm leaves unknown fields to the server.
const FIRST_VALIDATING_SERVER: u32 = 25;

/// An object as a chart rendered it.
#[derive(Debug, Clone, Default)]
pub struct Rendered {
    pub object: Value,
    pub volatile: Vec<Path>,
}

#[derive(Debug, Clone)]
pub struct Hook {
    pub rendered: Rendered,
    pub run: HookRun,
}

#[derive(Debug, Default)]
pub struct Manifests {
    pub stored: Vec<Value>,
    pub new: Vec<Rendered>,
    /// In the order in which they run.
    pub hooks: Vec<Hook>,
    pub crds: Vec<Value>,
}

impl Manifests {
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        let rendered = self
            .new
            .iter()
            .chain(self.hooks.iter().map(|hook| &hook.rendered));
        self.stored
            .iter()
            .chain(rendered.map(|it| &it.object))
            .chain(&self.crds)
    }
}

/// The steps in the order in which they happen: `crds/`, the namespace, hooks, the manifest,
/// deletions, hooks.
pub fn steps(manifests: Manifests, live: &Live, strategy: &Strategy) -> Vec<Step> {
    let pairing = Pairing { live, strategy };
    let stored = manifests
        .stored
        .into_iter()
        .map(|object| pairing.begin(object, Source::Manifest, Intent::Delete));
    let mut stored: Vec<Step> = without_repeats(stored.collect(), |_, _| ());
    let written = pairing.manifest(manifests.new, &stored);
    pairing.retire(&mut stored, &written);

    let hooks = manifests.hooks.into_iter().map(|hook| pairing.hook(hook));
    let (before, after): (Vec<_>, Vec<_>) =
        hooks.partition(|hook| hook.hook.events[0] == strategy.events()[0]);
    let crds = manifests
        .crds
        .into_iter()
        .map(|object| pairing.shipped_crd(object));
    let namespace =
        flag_namespace(strategy).map(|object| pairing.begin(object, Source::Flag, Intent::Write));
    let mut steps: Vec<_> = crds
        .chain(namespace)
        .chain(before)
        .chain(written)
        .chain(stored)
        .chain(after)
        .collect();
    fold_aliases(&mut steps);
    crd::keep_moved(&mut steps, strategy);
    crd::link(&mut steps, strategy);
    check_names(&mut steps, strategy);
    sequence::follow(&mut steps, strategy);
    steps
}

/// The Namespace that `--create-namespace` has Helm send, whether or not it exists.
pub fn flag_namespace(strategy: &Strategy) -> Option<Value> {
    let name = &strategy.state.namespace;
    let metadata = json!({"name": name, "labels": {"name": name}});
    strategy
        .creates_namespace()
        .then(|| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
}

/// Helm can create an object that has no name, but can neither look for one, nor apply or delete
/// it.
fn check_names(steps: &mut [Step], strategy: &Strategy) {
    let only_creates = sequence::only_creates(steps, strategy);
    for step in steps.iter_mut().filter(|step| step.writes()) {
        let generates = step
            .new
            .as_deref()
            .and_then(|new| text_at(new, "/metadata/generateName"))
            .is_some_and(|it| !it.is_empty());
        let is_checked =
            step.source == Source::Manifest && strategy.operation() != Operation::Rollback;
        let is_only_created = generates
            && !strategy.is_server_side()
            && match step.source {
                Source::Hook => step.hook.delete_policy == DeletePolicy::default(),
                _ => only_creates && strategy.helm.knows_generate_name,
            };
        let problem = match step.id.name.is_empty() {
            true if is_only_created => continue,
            true => Problem {
                is_early: is_checked && !(generates && strategy.helm.knows_generate_name),
                ..remedy::nameless(generates)
            },
            false
                if generates
                    && is_checked
                    && strategy.helm.knows_generate_name
                    && step
                        .stored
                        .as_deref()
                        .is_none_or(|stored| stored["apiVersion"] != step.id.api_version) =>
            {
                remedy::doubly_named()
            }
            false => continue,
        };
        step.foreseen.problems.push(problem);
    }
}

struct Pairing<'a> {
    live: &'a Live,
    strategy: &'a Strategy,
}

impl Pairing<'_> {
    fn begin(&self, mut object: Value, source: Source, intent: Intent) -> Step {
        let (stated, namespace) = (ObjectId::of(&object), self.strategy.default_namespace());
        let target = self.live.catalog.target(&stated, namespace);
        let unserved = || ObjectId {
            namespace: stated.namespace.clone().or(Some(namespace.to_owned())),
            ..stated.clone()
        };
        let id = target.as_ref().map_or_else(unserved, Target::id);
        ownership::place(&mut object, &id);
        let live = target
            .as_ref()
            .and_then(|target| self.live.objects.get(target))
            .cloned();
        let object = Some(Arc::new(object));
        let (stored, new) = if intent == Intent::Delete {
            (object, None)
        } else {
            (None, object)
        };
        Step {
            live,
            stored,
            new,
            ..Step::new(id, target, source, intent)
        }
    }

    fn is_same(&self, old: &Step, new: &Step) -> bool {
        // A version that is no longer served blocks Helm, but the plan still shows what lies behind
        // it.
        let is_moved = old.target.is_none() && old.id.group() == "extensions";
        match self.strategy.helm.matching {
            Matching::GroupAndVersion if old.target.is_some() => {
                old.id.api_version == new.id.api_version
            }
            Matching::Nothing => true,
            _ => old.id.group() == new.id.group() || is_moved,
        }
    }

    fn manifest(&self, rendered: Vec<Rendered>, stored: &[Step]) -> Vec<Step> {
        let by_name = index_by_name(stored);
        let steps = rendered.into_iter().map(|Rendered { object, volatile }| {
            let mut step = Step {
                volatile,
                ..self.begin(object, Source::Manifest, Intent::Write)
            };
            self.check_form(&mut step);
            if let Some(new) = &mut step.new {
                self.strategy.owner().mark(Arc::make_mut(new), |_, _| {
                    self.strategy.helm.null_drops_metadata_map
                });
            }
            let namesakes = by_name.get(&step.id.to_string()).into_iter().flatten();
            let namesakes: Vec<_> = namesakes
                .filter(|old| old.target.is_none() || old.id.namespace == step.id.namespace)
                .collect();
            if step.target.is_none() {
                step.live = namesakes
                    .iter()
                    .find_map(|old| at_new_version(old, &step.id));
            }
            let old = namesakes.iter().find(|old| self.is_same(old, &step));
            if let Some(old) = old {
                step.stored.clone_from(&old.stored);
                step.foreseen.problems.extend(
                    old.target
                        .is_none()
                        .then(|| remedy::stale_record(&old.id, self.strategy)),
                );
            }
            let is_in_old_manifest = namesakes
                .iter()
                .any(|old| old.id.api_version == step.id.api_version);
            self.claim(&mut step, is_in_old_manifest);
            step
        });
        without_repeats(steps.collect(), |first, last| self.repeated(first, last))
    }

    /// The faults that Helm finds when it parses the manifest.
    fn check_form(&self, step: &mut Step) {
        let Some(new) = &step.new else { return };
        let (state, is_rendered) = (
            &self.strategy.state,
            self.strategy.operation() != Operation::Rollback,
        );
        let validates = is_rendered
            && state.server_minor < FIRST_VALIDATING_SERVER
            && !self.strategy.flags.skip_validation;
        let unknown = validates
            .then(|| local::unknown_field(step.shape(state.server_minor), new))
            .flatten();
        let faults = [
            ownership::unreadable_entry(new)
                .map(|entry| format!("{entry} is not a string; quote it")),
            unknown.map(|path| format!("unknown field {path}")),
        ];
        step.foreseen.problems.extend(
            faults
                .into_iter()
                .flatten()
                .map(|fault| Problem::early(BlockerReason::Invalid, fault)),
        );
    }

    /// Decides whether an existing object may be written, and what Helm patches it from.
    fn claim(&self, step: &mut Step, is_in_old_manifest: bool) {
        step.original.clone_from(&step.stored);
        let Some(live) = step.live.as_deref().filter(|_| !is_in_old_manifest) else {
            return;
        };
        if step.stored.is_none() {
            step.intent = Intent::Adopt;
        }
        if self.strategy.operation() == Operation::Rollback {
            if step.original.is_none() && !self.strategy.helm.patches_from_live {
                step.foreseen
                    .problems
                    .push(remedy::left_behind(&step.id, self.strategy));
            }
            step.original = step.original.take().or_else(|| step.live.clone());
            return;
        }
        if !self.strategy.flags.take_ownership && !self.strategy.owner().owns(live) {
            step.foreseen.problems.push(remedy::not_owned(
                self.strategy.owner().rival(live),
                self.strategy,
            ));
        }
        if self.strategy.helm.cannot_adopt_and_migrate
            && self.strategy.migrates()
            && step.stored.is_none()
        {
            step.foreseen.problems.push(remedy::cannot_adopt());
        }
        step.original = step.original.take().or_else(|| step.new.clone());
    }

    /// The manifest has the object twice, and Helm sends both.
    fn repeated(&self, first: &Step, last: &mut Step) {
        let is_second_create = self.strategy.operation() == Operation::Install
            || !self.strategy.helm.patches_from_live;
        if last.live.is_none() && !self.strategy.is_server_side() && is_second_create {
            last.foreseen.problems.push(Problem::new(
                BlockerReason::Invalid,
                "the chart renders this object twice",
            ));
        } else if first.new != last.new {
            last.foreseen.unverified_reason = Some(
                "the chart renders this object twice, differently; only the last is predicted"
                    .into(),
            );
        }
    }

    /// Keeps in `stored` the objects that the new manifest lacks, and decides whether each is
    /// deleted or kept.
    fn retire(&self, stored: &mut Vec<Step>, written: &[Step]) {
        let by_name = index_by_name(written);
        stored.retain_mut(|old| {
            let namesakes = by_name.get(&old.id.to_string()).into_iter().flatten();
            let mut successors = namesakes
                .filter(|new| old.target.is_none() || new.id.namespace == old.id.namespace);
            if let Some(successor) = successors.find(|new| self.is_same(old, new)) {
                let uid = |step: &Step| {
                    step.live
                        .as_deref()
                        .map(|live| live["metadata"]["uid"].clone())
                };
                old.intent = Intent::Keep;
                old.foreseen.notes.push(format!(
                    "this Helm mistakes it for its namesake in {}",
                    successor.id.api_version
                ));
                return old.live.is_some() && uid(old) != uid(successor);
            }
            self.decide_fate(old);
            true
        });
    }

    fn decide_fate(&self, step: &mut Step) {
        let policy = |object: &Option<Arc<Value>>| {
            object
                .as_ref()
                .and_then(|it| annotation(it, RESOURCE_POLICY))
                .map(String::from)
        };
        let (stated, live) = (policy(&step.stored), policy(&step.live));
        // Uninstall reads the manifest and keeps on any value; the others read the cluster and keep
        // on "keep" alone.
        let uninstalls = self.strategy.operation() == Operation::Uninstall;
        let is_kept = if uninstalls {
            stated.is_some()
        } else {
            live.as_deref() == Some("keep")
        };
        if step.target.is_none() && !is_kept {
            step.foreseen
                .problems
                .push(remedy::stale_record(&step.id, self.strategy));
        } else if step.live.is_none() {
            step.intent = Intent::Leave;
        } else if is_kept {
            step.intent = Intent::Keep;
        } else if uninstalls
            && self.strategy.helm.uninstall_checks_ownership
            && !step
                .live
                .as_deref()
                .is_some_and(|it| self.strategy.owner().owns(it))
        {
            step.intent = Intent::Keep;
            step.foreseen
                .notes
                .push("it is not marked as this release's, so this Helm leaves it".into());
        } else if stated.or(live).is_some() {
            let rule = if uninstalls {
                "in the stored manifest"
            } else {
                "on the live object, spelt exactly \"keep\""
            };
            step.foreseen.notes.push(format!(
                "its {RESOURCE_POLICY} does not save it: here Helm honours that only {rule}"
            ));
        }
    }

    fn hook(&self, hook: Hook) -> Step {
        let mut step = self.begin(hook.rendered.object, Source::Hook, Intent::Write);
        (step.volatile, step.hook) = (hook.rendered.volatile, hook.run);
        // Helm never deletes a hook that is a CRD.
        if step.id.is_crd() {
            step.hook.delete_policy = DeletePolicy::default();
        }

        if step.hook.events == ["test"] {
            step.intent = Intent::Leave;
        } else if step.live.is_some() && step.hook.delete_policy.before_creation {
            step.intent = Intent::Recreate;
        }

        step
    }

    fn shipped_crd(&self, object: Value) -> Step {
        let mut step = self.begin(object, Source::Crds, Intent::Leave);
        let helm_installs =
            self.strategy.operation() == Operation::Install && !self.strategy.flags.skip_crds;
        let (creates, updates) = match self.strategy.flags.crds {
            None => (
                helm_installs,
                helm_installs && self.strategy.is_server_side(),
            ),
            Some(CrdPolicy::Skip) => (false, false),
            Some(CrdPolicy::Create) => (true, false),
            Some(CrdPolicy::Update) => (true, true),
        };
        let is_written = if step.live.is_some() {
            updates
        } else {
            creates
        };
        if is_written {
            (step.intent, step.is_applied_before_helm) =
                (Intent::Write, self.strategy.flags.crds.is_some());
        }
        if let (true, Some(new), Some(live)) =
            (step.is_applied_before_helm, &mut step.new, &step.live)
        {
            keep_marks(Arc::make_mut(new), live);
        }
        step
    }
}

/// We apply as Helm, which prunes what Helm wrote before. A CRD that came from a template has to
/// keep its owner, and the policy that saves it and all its objects from deletion.
fn keep_marks(new: &mut Value, live: &Value) {
    if let Some(owner) = Owner::of(live) {
        owner.mark(new, |_, _| false);
    }
    if let Some(policy) = annotation(live, RESOURCE_POLICY) {
        Path::of_fields(&["metadata", "annotations", RESOURCE_POLICY]).set(new, policy.into());
    }
}

/// The live object of `old`, as it will read once its CRD serves the version of `id`.
fn at_new_version(old: &Step, id: &ObjectId) -> Option<Arc<Value>> {
    let is_custom = old.id.group() == id.group() && !Shape::of(&old.id).is_builtin();
    let mut live = old.live.clone().filter(|_| is_custom)?;
    Arc::make_mut(&mut live)["apiVersion"] = id.api_version.as_str().into();
    Some(live)
}

fn index_by_name(steps: &[Step]) -> HashMap<String, Vec<&Step>> {
    let mut index: HashMap<_, Vec<_>> = HashMap::new();
    for step in steps {
        index.entry(step.id.to_string()).or_default().push(step);
    }
    index
}

/// Keeps the last of the steps for each object, and tells `merge` of each one that it replaces.
fn without_repeats(steps: Vec<Step>, merge: impl Fn(&Step, &mut Step)) -> Vec<Step> {
    let (mut kept, mut places): (Vec<Step>, HashMap<ObjectId, usize>) = Default::default();
    for mut step in steps {
        match places.get(&step.id).filter(|_| !step.id.name.is_empty()) {
            Some(&place) => {
                merge(&kept[place], &mut step);
                kept[place] = step;
            }
            None => {
                places.insert(step.id.clone(), kept.len());
                kept.push(step);
            }
        }
    }
    kept
}

/// One object under two API versions, which Helm takes for two objects: it writes the new one, then
/// deletes the old.
fn fold_aliases(steps: &mut Vec<Step>) {
    let uid = |step: &Step| {
        step.live
            .as_deref()
            .and_then(|live| text_at(live, "/metadata/uid"))
            .map(String::from)
    };
    let written = steps
        .iter()
        .filter(|step| step.source == Source::Manifest && step.writes());
    let versions: HashMap<_, _> = written
        .filter_map(|step| Some((uid(step)?, step.id.api_version.clone())))
        .collect();
    let mut to_delete = Vec::new();
    for step in steps
        .iter_mut()
        .filter(|step| step.intent == Intent::Delete)
    {
        if let Some((uid, version)) = uid(step).and_then(|uid| versions.get_key_value(&uid)) {
            step.foreseen.notes.push(format!(
                "the chart still has it as {version}, but this Helm takes that for another object"
            ));
            to_delete.push(uid.clone());
        }
    }
    let is_to_be_deleted = |step: &Step| uid(step).is_some_and(|uid| to_delete.contains(&uid));
    steps.retain(|step| {
        !(step.source == Source::Manifest
            && step.writes()
            && step.foreseen.problems.is_empty()
            && is_to_be_deleted(step))
    });
}

/// Gives each step the versions of its object that these revisions have.
pub fn attach_abandoned(steps: &mut [Step], abandoned: &[Abandoned]) {
    for object in abandoned.iter().flat_map(|it| &it.objects) {
        let id = ObjectId::of(object);
        let is_its = |step: &&mut Step| step.id.name == id.name && step.id.is(id.group(), &id.kind);
        steps
            .iter_mut()
            .filter(is_its)
            .for_each(|step| step.abandoned.push(Arc::new(normalize(object))));
    }
}
