//! Asks kubectl and the cluster what a forced command would delete.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::garbage::collected_with;
use super::writes::{Run, Write};
use super::{Basis, Plan, Preview};
use crate::clients::cluster::Cluster;
use crate::clients::kubectl::Kubectl;
use crate::clients::kubectl::invocation::{Forced, Invocation};
use crate::config::Config;
use crate::findings::{Findings, Operation, advice};
use crate::k8s::api::{Request, Resource, Target, Verb};
use crate::k8s::object::ObjectId;
use crate::os::terminal::Progress;
use crate::plan::explain::forced_kubectl::{Patch, Recreation};
use crate::plan::run::garbage::Removal;
use crate::util::error::{Error, Result};

const KUBECTLS_AT_ONCE: usize = 4;

/// An object that the command names and that is in the cluster.
struct Existing<'a> {
    target: Target,
    new: &'a Value,
    live: Value,
}

/// Its findings list only the objects that would be deleted. `words` are kubectl's whole command
/// line.
pub async fn plan(
    kubectl: &Kubectl,
    invocation: &Invocation,
    words: &[String],
    config: &Config,
) -> Result<Plan> {
    let _progress = Progress::start("Planning");
    // One after the other, or both would try to refresh an expired token.
    let cluster = kubectl.connect().await?;
    let objects = kubectl.list(invocation).await?;
    let existing = existing(&cluster, &objects).await?;
    let (name, to_delete) = match invocation.forced {
        Forced::Replace => (
            "kubectl replace --force",
            existing.iter().map(|object| (object, None)).collect(),
        ),
        Forced::Apply => (
            "kubectl apply --force",
            refused(kubectl, invocation, &existing).await?,
        ),
    };
    let namespaces: BTreeSet<&str> = to_delete
        .iter()
        .filter_map(|(object, _)| object.target.namespace.as_deref())
        .collect();
    let mut findings = Findings {
        name: name.to_owned(),
        namespace: if namespaces.is_empty() {
            cluster.namespace().to_owned()
        } else {
            Vec::from_iter(namespaces).join(", ")
        },
        context: cluster.context().to_owned(),
        operation: Operation::Kubectl,
        ..Findings::default()
    };
    let named = objects
        .iter()
        .chain(existing.iter().map(|object| &object.live));
    findings.contents.add_objects(named.cloned().map(Arc::new));
    let people = config.settings("", "", cluster.context()).human_managers;
    let removals = to_delete.iter().map(|(it, _)| Removal {
        live: &it.live,
        cascades: !invocation.orphans(),
        after: Some(it.new),
    });
    let (collected, note) = collected_with(&cluster, &removals.collect::<Vec<_>>()).await;
    findings.notes.extend(note);
    let recreations = join_all(
        to_delete
            .into_iter()
            .map(|(object, why)| try_out(&cluster, invocation, object, why)),
    )
    .await;
    for (recreation, collected) in recreations.into_iter().zip(collected) {
        Recreation {
            collected,
            ..recreation
        }
        .add_to(&mut findings, &people);
    }

    // The config's settings speak of releases, and this is none.
    let basis = Basis::Previews(vec![Preview {
        findings,
        ..Preview::default()
    }]);
    Ok(Plan::new(
        &cluster,
        basis,
        vec![Write::Run(Run::plain(kubectl.launch(words)))],
    ))
}

async fn existing<'a>(cluster: &Cluster, objects: &'a [Value]) -> Result<Vec<Existing<'a>>> {
    let named: Vec<_> = objects
        .iter()
        .map(|object| (ObjectId::of(object), object))
        .filter(|(id, _)| !id.name.is_empty())
        .collect();
    let catalog = cluster
        .discover(
            named
                .iter()
                .map(|(id, _)| id.api_version.as_str())
                .collect::<BTreeSet<_>>(),
        )
        .await;
    let unknown = |id: &ObjectId| {
        Error::cluster(format!(
            "cannot look up {id}: the cluster does not answer for {}",
            id.api_version
        ))
    };
    let targets = named.iter().map(|(id, _)| {
        catalog
            .target(id, cluster.namespace())
            .ok_or_else(|| unknown(id))
    });
    let targets = targets.collect::<Result<Vec<_>>>()?;
    let mut existing = Vec::new();
    for ((fetched, target), (id, new)) in cluster
        .fetch_all(&targets)
        .await
        .into_iter()
        .zip(targets)
        .zip(named)
    {
        let live =
            fetched.map_err(|error| cluster.explain(&format!("cannot read {id}"), &error))?;
        existing.extend(live.map(|live| Existing { target, new, live }));
    }
    Ok(existing)
}

/// The objects whose patch is refused, and why. kubectl computes the patches, so they are the ones
/// that it will send.
async fn refused<'a>(
    kubectl: &Kubectl,
    invocation: &Invocation,
    existing: &'a [Existing<'a>],
) -> Result<Vec<(&'a Existing<'a>, Option<String>)>> {
    if existing.is_empty() {
        return Ok(Vec::new());
    }
    let together = kubectl
        .rehearse(
            invocation,
            &existing.iter().map(|object| object.new).collect::<Vec<_>>(),
        )
        .await?;
    // kubectl's names leave the namespace out, so one that is printed too few times clears none of
    // its bearers.
    let mut unanswered = HashMap::<String, isize>::new();
    existing.iter().for_each(|object| {
        *unanswered
            .entry(advice::qualified_name(&object.target.id()))
            .or_default() += 1
    });
    String::from_utf8_lossy(&together.stdout)
        .lines()
        .for_each(|name| *unanswered.entry(name.to_owned()).or_default() -= 1);

    let suspects = existing
        .iter()
        .filter(|object| unanswered[&advice::qualified_name(&object.target.id())] > 0);
    let verdicts = stream::iter(suspects).map(async |object| {
        let alone = kubectl.rehearse(invocation, &[object.new]).await?;
        match (!alone.status.success())
            .then(|| Patch::from_error(&String::from_utf8_lossy(&alone.stderr)))
        {
            Some(Patch::Refused(why)) => Ok(Some((object, Some(why)))),
            None | Some(Patch::Fails) => Ok(None),
            Some(Patch::Unanswered) => Err(Error::cluster(format!(
                "the dry run of {} got no clear answer",
                object.target.id()
            ))
            .hint("run the command with --dry-run=server in place of --force to see why")),
        }
    });
    Ok(verdicts
        .buffered(KUBECTLS_AT_ONCE)
        .try_collect::<Vec<_>>()
        .await?
        .into_iter()
        .flatten()
        .collect())
}

async fn try_out<'a>(
    cluster: &Cluster,
    invocation: &Invocation,
    object: &'a Existing<'a>,
    why: Option<String>,
) -> Recreation<'a> {
    let Existing { target, new, live } = object;
    let mut fresh = (*new).clone();
    // kubectl clears this too, which is what lets the output of `kubectl get` be created again.
    if let Some(metadata) = fresh["metadata"].as_object_mut() {
        metadata.remove("resourceVersion");
    }
    let request = Request {
        target: target.clone(),
        verb: Verb::Create(fresh),
        manager: "kubectl",
        strict: invocation.is_strict,
    };
    let instances = match target
        .id()
        .is_crd()
        .then(|| Resource::of_crd(live))
        .flatten()
    {
        Some(resource) => Some(
            cluster
                .list_metadata(&resource, None)
                .await
                .map_err(|error| error.to_string()),
        ),
        None => None,
    };
    let trial = cluster.dry_run(&request).await.err();
    Recreation {
        id: target.id(),
        new,
        live,
        why,
        trial,
        instances,
        collected: Vec::new(),
        orphans: invocation.orphans(),
    }
}
