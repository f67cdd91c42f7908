//! Where a live object departs from what a manifest states, and whose doing that is.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::findings::{Cause, Change};
use crate::k8s::object::compare::{self, Difference};
use crate::k8s::object::{Path, Shape, default_values, key_field, normalize, secret};
use crate::k8s::patch::{Manager, Managers};

/// How the field managers of people's tools begin, in lower case.
const PEOPLES_TOOLS: [&str; 16] = [
    "kubectl",
    "k9s",
    "lens",
    "openlens",
    "freelens",
    "node-fetch",
    "dashboard",
    "kubernetes-dashboard",
    "headlamp",
    "mozilla",
    "curl",
    "wget",
    "httpie",
    "postman",
    "python-urllib",
    "python-requests",
];
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Annotations that kubectl adds beside a change. They are not drift themselves.
const TRACE_ANNOTATIONS: [&str; 3] = [
    "kubectl.kubernetes.io/restartedAt",
    LAST_APPLIED,
    "kubernetes.io/change-cause",
];
/// The lists whose order changes what a pod does.
const ORDERED_LISTS: [&str; 2] = ["env", "initContainers"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Author {
    Person,
    Controller,
    /// Helm wrote the field, and it is not what this manifest states: admission changed it on the
    /// way in, or it came from another revision or release.
    Helm,
    /// The server keeps no record of who removed a field.
    Unknown,
}

#[derive(Debug, Clone)]
pub struct Edit {
    /// With `stored` for the stated value, and a cause of `edited`, `removed` or `added`.
    pub change: Change,
    pub author: Author,
    /// It is how Kubernetes is meant to work: an autoscaler's replicas, a controller's addition, a
    /// restart.
    pub is_routine: bool,
    /// It is an addition, possibly in place of an empty value.
    pub is_addition: bool,
    pub is_reorder: bool,
    /// It lies in a list with a repeated merge key, where Helm's own patches go astray.
    pub is_ambiguous: bool,
}

/// The departures of `live` from `stated`. `people` extends the list of people's tools.
pub fn between(shape: Shape<'_>, stated: &Value, live: &Value, people: &[String]) -> Vec<Edit> {
    let (stated, held) = (normalize(stated), normalize(live));
    let mut finder = Finder {
        shape,
        stated: &stated,
        managers: Managers::of(live),
        people,
        edits: Vec::new(),
        repeats_a_key: HashMap::new(),
    };
    for difference in compare::by_meaning(shape, &stated, &held) {
        match difference.right {
            // A custom resource that is read at another version than it was written at says so
            // here.
            _ if difference.path.is_under(&["apiVersion"]) => {}
            Some(value) if difference.is_unstated() => {
                finder.addition(&difference.path, difference.shape, value)
            }
            _ => finder.departure(&difference),
        }
    }
    finder.edits
}

/// `people` extends the list of people's tools.
pub fn is_persons_tool(manager: &str, people: &[String]) -> bool {
    let name = manager.to_lowercase();
    let mut tools = PEOPLES_TOOLS
        .into_iter()
        .chain(people.iter().map(String::as_str));
    name == "oc" || tools.any(|tool| name.starts_with(&tool.to_lowercase()))
}

struct Finder<'a> {
    shape: Shape<'a>,
    stated: &'a Value,
    managers: Managers<'a>,
    people: &'a [String],
    edits: Vec<Edit>,
    /// For each list of `stated` that has been looked at, by its address.
    repeats_a_key: HashMap<*const Value, bool>,
}

impl Finder<'_> {
    fn author(&self, manager: &Manager<'_>) -> Author {
        if is_persons_tool(manager.name, self.people) {
            Author::Person
        } else if ["helm", "helm-controller"].contains(&manager.name)
            || manager.name.starts_with("terraform-provider-helm")
        {
            Author::Helm
        } else {
            Author::Controller
        }
    }

    /// A field that the manifest states is different, or gone.
    fn departure(&mut self, difference: &Difference<'_>) {
        let path = &difference.path;
        let is_ambiguous = self.crosses_repeated_key(path);
        if difference.is_reorder
            && (is_ambiguous
                || !path
                    .last_field()
                    .is_some_and(|name| ORDERED_LISTS.contains(&name)))
        {
            return;
        }
        let owners = match difference.right {
            // An order has no owner.
            Some(_) if difference.is_reorder => Vec::new(),
            Some(_) => self.managers.owners(path),
            None => self.managers.owners_of_absent(path, self.stated),
        };
        let owner = owners
            .iter()
            .find(|owner| self.author(owner) != Author::Helm)
            .or(owners.first());
        let cause = if difference.right.is_some() {
            Cause::Edited
        } else {
            Cause::Removed
        };
        let mut edit = self.edit(path, cause, difference.right, owner);
        edit.is_routine = edit.author == Author::Controller
            && owner.is_some_and(|owner| is_scaling(path, owner))
            || is_injected_authority(difference, edit.author);
        self.edits.push(Edit {
            is_reorder: difference.is_reorder,
            is_ambiguous,
            ..edit
        });
    }

    /// Something is there that the manifest does not state. It is split up until each part has one
    /// author.
    fn addition(&mut self, path: &Path, shape: Shape<'_>, value: &Value) {
        let mut writers: Vec<_> = self.managers.contributors(path).collect();
        if writers.is_empty() {
            writers = self.managers.owners(path);
        }
        let is_foreign = |writer: &Manager<'_>| self.author(writer) != Author::Helm;
        let is_default = path
            .last_field()
            .is_some_and(|name| default_values::is_default(shape, name, value));
        // Scaling an object whose replicas nobody owned leaves no record of who did it.
        if writers.is_empty()
            && shape.is_builtin()
            && path.pointer() == "/spec/replicas"
            && *value != 1
        {
            self.edits.push(Edit {
                is_addition: true,
                ..self.edit(path, Cause::Added, Some(value), None)
            });
            return;
        }
        let Some(writer) = writers
            .iter()
            .find(|writer| is_foreign(writer))
            .filter(|_| !is_default)
        else {
            return;
        };

        let children = compare::children(shape, value);
        let has_trace = TRACE_ANNOTATIONS
            .iter()
            .any(|name| value.get(name).or(value["annotations"].get(name)).is_some());
        let is_stated = path
            .find(self.stated)
            .is_some_and(|stated| !stated.is_null());
        if !children.is_empty()
            && (is_stated || has_trace || writers.iter().any(|other| other.name != writer.name))
        {
            for (step, shape, child) in children {
                self.addition(&path.child(step), shape, child);
            }
        } else if writers.iter().all(is_foreign) {
            let cause = if is_stated {
                Cause::Edited
            } else {
                Cause::Added
            };
            let edit = self.edit(path, cause, Some(value), Some(writer));
            let is_trace = path
                .last_field()
                .is_some_and(|name| TRACE_ANNOTATIONS.contains(&name));
            self.edits.push(Edit {
                is_addition: true,
                is_routine: is_trace || edit.author != Author::Person,
                ..edit
            });
        }
    }

    fn edit(
        &self,
        path: &Path,
        cause: Cause,
        live: Option<&Value>,
        manager: Option<&Manager<'_>>,
    ) -> Edit {
        let change = Change {
            stored: path
                .find(self.stated)
                .filter(|value| !value.is_null())
                .cloned(),
            live: live.cloned(),
            manager: manager.map(|manager| manager.name.to_owned()),
            time: manager.and_then(|manager| manager.time).map(Into::into),
            ..Change::new(path.clone(), cause)
        };
        let author = manager.map_or(Author::Unknown, |manager| self.author(manager));
        Edit {
            change,
            author,
            is_routine: false,
            is_addition: false,
            is_reorder: false,
            is_ambiguous: false,
        }
    }
}

impl Edit {
    /// Whether the server made it out of what Helm sent. That is the only explanation left for a
    /// field that Helm owns, when no other revision or release can have written it.
    pub fn is_admission(&self, helm_is_trusted: bool) -> bool {
        // Before Kubernetes 1.22, scaling left the field's owner as it was.
        let may_be_scaling = self.change.path.pointer() == "/spec/replicas";
        let was_never_stored = self.change.cause == Cause::Removed;
        self.author == Author::Helm
            && !self.is_ambiguous
            && !may_be_scaling
            && (helm_is_trusted || was_never_stored)
    }
}

/// Whether a `caBundle` was filled in: over a placeholder, by anyone, or over the chart's
/// certificate by a controller.
fn is_injected_authority(difference: &Difference<'_>, author: Author) -> bool {
    let is_certificate = |bundle: Option<&Value>| {
        bundle
            .and_then(Value::as_str)
            .and_then(secret::decode)
            .is_some_and(|text| text.contains("BEGIN CERTIFICATE"))
    };
    difference.path.last_field() == Some("caBundle")
        && difference.right.is_some()
        && (author == Author::Controller || !is_certificate(difference.left))
}

fn is_scaling(path: &Path, manager: &Manager<'_>) -> bool {
    let is_autoscaler = ["keda", "autoscal", "kube-controller-manager"]
        .iter()
        .any(|word| manager.name.contains(word));
    manager.subresource == Some("scale") || is_autoscaler && path.pointer() == "/spec/replicas"
}

impl Finder<'_> {
    fn crosses_repeated_key(&mut self, path: &Path) -> bool {
        let (mut shape, stated) = (self.shape, self.stated);
        let mut value = Some(stated);
        path.steps().iter().any(|step| {
            value = value.and_then(|value| step.find(value));
            shape = shape.step(step);
            let (Some(key), Some(Value::Array(items))) = (shape.patch_rule().merge_key, value)
            else {
                return false;
            };
            *self.repeats_a_key.entry(items.as_ptr()).or_insert_with(|| {
                items
                    .iter()
                    .map(|item| key_field(item, key))
                    .collect::<HashSet<_>>()
                    .len()
                    < items.len()
            })
        })
    }
}
