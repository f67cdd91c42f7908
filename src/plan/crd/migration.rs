//! `--migrate-storage`: in which version a CRD's objects are stored anew, and whether the
//! conversion to it can be trusted.
//!
//! See `ValidateCustomResourceDefinitionStoredVersions` in apiextensions-apiserver's
//! `pkg/apis/apiextensions/validation/validation.go`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::schema::{self, Loss};
use super::{has_webhook, storage_version, version, versions};
use crate::findings::{BlockerReason, Source};
use crate::k8s::api::{PatchKind, Request, Resource, Verb};
use crate::k8s::object::{items, version_of};
use crate::plan::{Migration, Problem, Step, Strategy, remedy};
use crate::util::text::{count, some_of};

const MOST_NAMED: usize = 5;
const WITH_ITS_OPERATOR: &str =
    "First upgrade to a version of the chart that serves both versions and converts between them.";

/// Gives a step that drops a stored version its migration, or else the problem.
pub fn prepare(step: &mut Step, live: &Value, new: &Value, strategy: &Strategy) {
    let dropped: Vec<_> = stored_versions(live)
        .filter(|it| version(new, it).is_none())
        .map(String::from)
        .collect();
    // A v1beta1 CRD may name its only version in `spec.version`. The server judges that one.
    if dropped.is_empty() || versions(new).next().is_none() {
        return;
    }
    let fact = format!(
        "it drops {}, in which objects may still be stored (status.storedVersions)",
        some_of(&dropped, MOST_NAMED)
    );
    let planned = match strategy.flags.migrate_storage {
        true => plan(live, new, dropped).map_err(|why| {
            (
                format!("{fact}, and they cannot be migrated: {why}"),
                WITH_ITS_OPERATOR.to_owned(),
            )
        }),
        false => {
            let adding = remedy::add_our("--migrate-storage", strategy);
            Err((
                fact,
                format!("{adding}, which first stores them all in a version that stays."),
            ))
        }
    };
    match planned {
        Ok(migration) => step.migration = Some(migration),
        Err((message, remedy)) => step
            .foreseen
            .problems
            .push(Problem::new(BlockerReason::Invalid, message).remedy(remedy)),
    }
}

fn stored_versions(crd: &Value) -> impl Iterator<Item = &str> {
    items(&crd["status"]["storedVersions"])
        .iter()
        .filter_map(Value::as_str)
}

/// The version that is stored today is the safest, if it stays.
fn plan(live: &Value, new: &Value, dropped: Vec<String>) -> Result<Migration, String> {
    let name = storage_version(live)
        .filter(|it| version(new, it).is_some())
        .or(storage_version(new));
    let name = name.ok_or("the new CRD names no storage version")?;
    let is_served = version(live, name).is_some_and(|it| it["served"] == true);
    // The chart's own webhook runs only after Helm has.
    if has_webhook(live) && !is_served || has_webhook(new) && !has_webhook(live) {
        return Err(format!(
            "the conversion to {name} needs a webhook, and none that is known to do it is running yet"
        ));
    }
    let added = version(new, name).filter(|_| version(live, name).is_none());
    let interim = versions(live).chain(added).cloned().map(|mut it| {
        let is_chosen = it["name"] == name;
        (it["storage"], it["served"]) =
            (is_chosen.into(), (is_chosen || it["served"] == true).into());
        it
    });
    let interim = Some(interim.collect::<Value>()).filter(|it| *it != live["spec"]["versions"]);
    let resource = resource_at(live, name).ok_or("the CRD serves no version")?;
    let gone = versions(live)
        .filter_map(|it| it["name"].as_str())
        .filter(|it| version(new, it).is_none());
    Ok(Migration {
        dropped,
        gone: gone.map(String::from).collect(),
        resource,
        interim_versions: interim,
        objects: 0,
    })
}

pub fn resource_at(crd: &Value, version: &str) -> Option<Resource> {
    let api_version = format!("{}/{version}", crd["spec"]["group"].as_str()?);
    Some(Resource {
        api_version,
        ..Resource::of_crd(crd)?
    })
}

/// The version at which the objects can be counted. With a webhook, listing them there also shows
/// that it converts them all.
pub fn probe(live: &Value, migration: &Migration) -> Option<Resource> {
    if has_webhook(live) {
        Some(migration.resource.clone())
    } else {
        Resource::of_crd(live)
    }
}

/// Without a webhook an object is only relabelled. These are the stored versions whose objects
/// could lose something by that.
pub fn doubts<'a>(live: &'a Value, migration: &Migration) -> Vec<(&'a str, BTreeSet<Loss>)> {
    let versions = migration
        .interim_versions
        .as_ref()
        .unwrap_or(&live["spec"]["versions"]);
    let chosen = items(versions)
        .iter()
        .find(|it| it["storage"] == true)
        .filter(|_| !has_webhook(live));
    let losses = |name| Some((name, schema::losses_between(version(live, name)?, chosen?)));
    stored_versions(live)
        .filter_map(losses)
        .filter(|(_, losses)| !losses.is_empty())
        .collect()
}

/// `objects` are listed at the version `from`, if they can be.
pub fn judge(
    from: &str,
    losses: &BTreeSet<Loss>,
    objects: Option<&[Value]>,
    migration: &Migration,
) -> Option<Problem> {
    let harm =
        |loss: &Loss| match objects.map(|all| all.iter().filter(|it| loss.affects(it)).count()) {
            Some(0) => None,
            Some(affected) => Some(format!("{loss} ({} affected)", count(affected, "object"))),
            None => Some(format!("{loss} (its objects could not be read at {from})")),
        };
    let harms: Vec<_> = losses.iter().filter_map(harm).collect();
    let message = format!(
        "its objects cannot be migrated: nothing converts {from} to {}, which {}",
        version_of(&migration.resource.api_version),
        some_of(&harms, MOST_NAMED)
    );
    let remedy =
        format!("{WITH_ITS_OPERATOR} Or change the affected objects so that they fit both.");
    (!harms.is_empty()).then(|| Problem::new(BlockerReason::Invalid, message).remedy(remedy))
}

/// The request that has the CRD serve both versions, and store the chosen one.
pub fn interim_request(step: &Step, strategy: &Strategy) -> Option<Request> {
    let (versions, live) = (
        step.migration.as_ref()?.interim_versions.clone()?,
        step.live.as_deref()?,
    );
    let verb = match step
        .stored
        .as_deref()
        .filter(|_| step.source == Source::Manifest && strategy.state.baseline_is_server_side)
    {
        // A patch would take the versions from Helm's field manager, which would then conflict.
        Some(stored) => {
            let mut object = stored.clone();
            strategy.owner().mark(&mut object, |_, _| false);
            object["spec"]["versions"] = versions;

            Verb::Apply {
                object,
                force: true,
            }
        }
        None => Verb::Patch(
            PatchKind::Merge,
            json!({"metadata": {"uid": live["metadata"]["uid"]}, "spec": {"versions": versions}}),
        ),
    };
    Some(Request::as_helm(step.target.as_ref()?, verb))
}

/// The patch that has the server encode an object anew. It changes no field.
///
/// A server-side apply fails for good on an object whose `managedFields` name a version that the
/// CRD no longer has, so those entries get the version that stays.
pub fn rewriting(object: &Value, gone: &[String], api_version: &str) -> Value {
    let is_stale = |entry: &Value| {
        entry["apiVersion"]
            .as_str()
            .is_some_and(|it| gone.iter().any(|gone| gone == version_of(it)))
    };
    let metadata = &object["metadata"];
    let mut entries = items(&metadata["managedFields"]).to_vec();
    if !entries.iter().any(is_stale) {
        return json!({});
    }
    entries
        .iter_mut()
        .filter(|it| is_stale(it))
        .for_each(|it| it["apiVersion"] = api_version.into());
    json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "managedFields": entries}})
}

/// Whether the server's only objection is one that the migration removes.
pub fn resolves(step: &Step, problems: &[Problem]) -> bool {
    step.migration.is_some()
        && problems
            .iter()
            .all(|it| it.message.starts_with("status.storedVersions"))
}

pub fn note(migration: &Migration) -> String {
    format!(
        "--migrate-storage first stores its {} as {}, so that {} can go. That cannot be undone",
        count(migration.objects, "object"),
        version_of(&migration.resource.api_version),
        some_of(&migration.dropped, MOST_NAMED)
    )
}
