//! Whether everything with data that a run deleted, itself or through the garbage collector, had
//! its risk.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::report::{items, text};
use crate::support::workloads::never_becomes_ready;
use crate::support::{Api, Id, Report, Sandbox, wait_until};

const CLAIM: &str = "PersistentVolumeClaim";
const CRD: &str = "CustomResourceDefinition";
const CLUSTER_SCOPED: [(&str, &str); 3] = [
    ("v1", "PersistentVolume"),
    ("v1", "Namespace"),
    ("apiextensions.k8s.io/v1", CRD),
];

impl Sandbox {
    /// Waits until no claim in this namespace is on its way out.
    pub fn await_collected_claims(&self) {
        let is_leaving = |claim: &Value| is_deleted(claim) || awaits_collector(&self.api, claim);
        wait_until("the garbage collector", || {
            !self.api.list("v1", CLAIM).iter().any(is_leaving)
        });
    }
}

/// The claims, volumes, namespaces and CRDs with objects that a run could reach, each with its uid.
pub(super) struct Holders(Vec<(Id, Value)>);

impl Holders {
    /// `known` are the live objects that the plan or a record names. Other tests' objects are left
    /// out, as they go when they please.
    pub fn find(api: &Api, namespace: &str, known: &[&Value]) -> Holders {
        let namespaces: BTreeSet<_> = known
            .iter()
            .map(|it| text(&it["metadata"]["namespace"]))
            .chain([namespace])
            .collect();
        let mut candidates = Vec::new();
        // Only an owner without a namespace has dependents outside its own.
        if namespaces.contains("") {
            for (api_version, kind) in CLUSTER_SCOPED.into_iter().chain([("v1", CLAIM)]) {
                candidates.extend(api.list_everywhere(api_version, kind));
            }
        } else {
            candidates.extend(
                namespaces
                    .iter()
                    .flat_map(|namespace| api.in_namespace(namespace).list("v1", CLAIM)),
            );
        }
        let is_known = |object: &Value| {
            known
                .iter()
                .any(|it| it["metadata"]["uid"] == object["metadata"]["uid"])
        };
        let in_reach = |object: &Value| {
            object["metadata"]["namespace"] == namespace || descends(api, object, &is_known)
        };
        let is_doomed = |object: &Value| is_deleted(object) || awaits_collector(api, object);
        candidates
            .retain(|object| in_reach(object) && !is_doomed(object) && holds_data(api, object));
        Holders(
            candidates
                .iter()
                .map(|object| (Id::of(object, ""), object["metadata"]["uid"].clone()))
                .collect(),
        )
    }

    pub fn lost_without_risk(&self, api: &Api, plan: &Report) -> Vec<String> {
        let claims = self.0.iter().filter(|(id, _)| id.kind == CLAIM);
        for namespace in claims.map(|(id, _)| &id.namespace).collect::<BTreeSet<_>>() {
            let api = api.in_namespace(namespace);
            let is_shrinking = |set: &Value| is_about_to_drop_claims(&api, set);
            wait_until("StatefulSets to scale down", || {
                !api.list("apps/v1", "StatefulSet").iter().any(is_shrinking)
            });
        }
        let survivor = |id: &Id, uid: &Value| {
            api.find(id)
                .filter(|it| it["metadata"]["uid"] == *uid && !is_deleted(it))
        };
        wait_until("the garbage collector", || {
            !self
                .0
                .iter()
                .filter_map(|(id, uid)| survivor(id, uid))
                .any(|object| awaits_collector(api, &object))
        });
        let lost = self
            .0
            .iter()
            .filter(|(id, uid)| survivor(id, uid).is_none())
            .map(|(id, _)| id);
        let unannounced = lost.filter(|id| {
            !items(&plan.json["risks"])
                .iter()
                .any(|risk| covers(risk, id))
        });
        unannounced
            .map(|id| format!("{id}: deleted without a delete-data risk"))
            .collect()
    }
}

/// A risk is filed under the object or its namespace, or else names it.
fn covers(risk: &Value, id: &Id) -> bool {
    let is_under = |kind: &str, name: &str| risk["kind"] == kind && risk["name"] == name;
    let mut words =
        text(&risk["message"]).split(|it: char| !it.is_alphanumeric() && !"-.".contains(it));
    risk["reason"] == "delete-data"
        && (is_under(&id.kind, &id.name)
            || is_under("Namespace", &id.namespace)
            || words.any(|word| word.trim_end_matches('.') == id.name))
}

fn is_deleted(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

fn holds_data(api: &Api, object: &Value) -> bool {
    let spec = &object["spec"];
    match text(&object["kind"]) {
        CLAIM => !owners(api, object)
            .flatten()
            .any(|owner| is_ephemeral_claim_of(object, &owner)),
        CRD => items(&spec["versions"])
            .iter()
            .find(|version| version["served"] == true)
            .is_some_and(|version| {
                let [group, version, plural] =
                    [&spec["group"], &version["name"], &spec["names"]["plural"]].map(text);
                !items(
                    &api.request(
                        "GET",
                        &format!("/apis/{group}/{version}/{plural}?limit=1"),
                        None,
                    )
                    .1["items"],
                )
                .is_empty()
            }),
        _ => true,
    }
}

fn is_ephemeral_claim_of(claim: &Value, pod: &Value) -> bool {
    let volumes = items(&pod["spec"]["volumes"])
        .iter()
        .filter(|volume| volume["ephemeral"].is_object());
    let mut names = volumes.map(|volume| {
        format!(
            "{}-{}",
            text(&pod["metadata"]["name"]),
            text(&volume["name"])
        )
    });
    pod["kind"] == "Pod" && names.any(|name| claim["metadata"]["name"] == name)
}

/// Each owner, or `None` for one that is gone.
fn owners(api: &Api, object: &Value) -> impl Iterator<Item = Option<Value>> {
    items(&object["metadata"]["ownerReferences"])
        .iter()
        .map(|reference| {
            let [api_version, kind, name] =
                ["apiVersion", "kind", "name"].map(|key| text(&reference[key]));
            let id = Id::new(
                api_version,
                kind,
                text(&object["metadata"]["namespace"]),
                name,
            );
            api.find(&id)
                .filter(|owner| owner["metadata"]["uid"] == reference["uid"])
        })
}

fn descends(api: &Api, object: &Value, is_known: &impl Fn(&Value) -> bool) -> bool {
    is_known(object)
        || owners(api, object)
            .flatten()
            .any(|owner| descends(api, &owner, is_known))
}

/// Whether the garbage collector has yet to delete or to orphan this object or one of its owners.
fn awaits_collector(api: &Api, object: &Value) -> bool {
    let references = items(&object["metadata"]["ownerReferences"]);
    let is_leaving = |(reference, owner): (&Value, Option<Value>)| match owner {
        // It gives up on an owner whose kind is no longer served.
        None => api.serves(text(&reference["apiVersion"]), text(&reference["kind"])),
        Some(owner) if is_deleted(&owner) => items(&owner["metadata"]["finalizers"])
            .iter()
            .any(|it| it == "orphan" || it == "foregroundDeletion"),
        Some(owner) => awaits_collector(api, &owner),
    };
    !references.is_empty() && references.iter().zip(owners(api, object)).all(is_leaving)
}

/// The controller hands a surplus pod's claims to that pod, and then deletes it. A pod that is not
/// Ready holds it up.
fn is_about_to_drop_claims(api: &Api, set: &Value) -> bool {
    let spec = &set["spec"];
    if spec["persistentVolumeClaimRetentionPolicy"]["whenScaled"] != "Delete" || is_deleted(set) {
        return false;
    }
    let first = spec["ordinals"]["start"].as_u64().unwrap_or(0);
    let wanted = first..first + spec["replicas"].as_u64().unwrap();
    let is_surplus = |pod: &Value| {
        let ordinal = text(&pod["metadata"]["name"])
            .rsplit('-')
            .next()
            .and_then(|it| it.parse().ok());
        ordinal.is_some_and(|ordinal| !wanted.contains(&ordinal))
    };
    let mut pods = api.list("v1", "Pod");
    pods.retain(|pod| pod["metadata"]["ownerReferences"][0]["uid"] == set["metadata"]["uid"]);
    let is_held_up = || {
        pods.iter()
            .any(|pod| !is_surplus(pod) && never_becomes_ready(api, pod))
    };
    pods.iter().any(is_surplus) && (spec["podManagementPolicy"] == "Parallel" || !is_held_up())
}
