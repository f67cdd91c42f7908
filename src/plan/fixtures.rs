//! Plans made without a cluster, for the tests of pure code.

use serde_json::{Value, json};

use super::explain::conclude;
use super::helm::request;
use super::run::pairing::{self, Hook, Manifests, Rendered};
use super::run::quota::Ledger;
use super::run::{addresses, sequence};
use super::server::local;
use super::{Behaviour, Flags, PredictedStep, ReleaseState, Strategy};
use crate::config::Settings;
use crate::drift;
use crate::findings::{Anchor, Findings, Operation};
use crate::k8s::api::{Live, Resource};
use crate::k8s::object::{ObjectId, secret};
use crate::k8s::yaml;
use crate::release::ownership::Owner;
use crate::util::helm_version::Version;

pub fn object(text: &str) -> Value {
    yaml::parse(text).unwrap()
}

pub fn strategy(version: Version) -> Strategy {
    let state = ReleaseState {
        release: "shop".into(),
        namespace: "prod".into(),
        operation: Operation::Upgrade,
        history_is_clean: true,
        server_minor: 34,
        anchor: Some(Anchor::Record("uid".into())),
        ..ReleaseState::default()
    };
    Strategy {
        helm: Behaviour::of(version),
        flags: Flags::default(),
        state,
        settings: Settings::default(),
    }
}

pub fn helm_3() -> Strategy {
    strategy(Version::new(3, 19, 0))
}

/// The object as an install leaves it.
pub fn installed(stored: &Value) -> Value {
    let id = ObjectId {
        namespace: Some("prod".into()),
        ..ObjectId::of(stored)
    };
    let mut live = drift::as_sent(
        stored,
        &id,
        Owner {
            release: "shop",
            namespace: "prod",
        },
        None,
    );
    secret::fold_string_data(&mut live);
    live["metadata"]["uid"] = format!("{}/{id}", id.group()).into();
    live["metadata"]["managedFields"] = json!([]);
    live
}

/// `live` after a merge patch by `manager`, who then owns `fields`.
pub fn edited(live: &Value, manager: &str, patch: Value, fields: Value) -> Value {
    let mut live = crate::k8s::patch::json::apply(live, &patch);
    let entry = json!({"manager": manager, "operation": "Update", "time": "2026-01-02T03:04:05Z", "fieldsV1": fields});
    live["metadata"]["managedFields"]
        .as_array_mut()
        .unwrap()
        .push(entry);
    live
}

/// Plans by local merges, on a cluster that serves every kind named.
pub fn plan(strategy: &Strategy, stored: &[Value], live: &[Value], new: &[Value]) -> Findings {
    plan_with(strategy, stored, live, new, Vec::new(), &[])
}

/// The same, with hooks and with the namespace's quotas.
pub fn plan_with(
    strategy: &Strategy,
    stored: &[Value],
    live: &[Value],
    new: &[Value],
    hooks: Vec<Hook>,
    quotas: &[Value],
) -> Findings {
    let steps = predicted(strategy, stored, live, new, hooks, quotas);
    let heading = Findings {
        name: "shop".into(),
        namespace: "prod".into(),
        context: "eu-1".into(),
        operation: strategy.operation(),
        revision: 7,
        next_revision: Some(8),
        chart_version: Some("1.4.0".into()),
        next_chart_version: Some("1.5.0".into()),
        ..Findings::default()
    };
    conclude(heading, &steps, strategy)
}

pub fn predicted(
    strategy: &Strategy,
    stored: &[Value],
    live: &[Value],
    new: &[Value],
    hooks: Vec<Hook>,
    quotas: &[Value],
) -> Vec<PredictedStep> {
    let of_hooks: Vec<_> = hooks
        .iter()
        .map(|hook| hook.rendered.object.clone())
        .collect();
    let ids: Vec<_> = [stored, live, new, &of_hooks]
        .concat()
        .iter()
        .map(ObjectId::of)
        .collect();
    let mut cluster = Live::default();
    for id in &ids {
        let kinds = ids
            .iter()
            .filter(|other| other.api_version == id.api_version);
        cluster.catalog.insert(
            &id.api_version,
            Ok(kinds
                .map(|it| {
                    Resource::new(
                        &it.api_version,
                        &it.kind,
                        &format!("{}s", it.kind.to_lowercase()),
                        true,
                    )
                })
                .collect()),
        );
    }
    cluster.objects.extend(live.iter().map(|it| {
        (
            cluster.catalog.target(&ObjectId::of(it), "prod").unwrap(),
            it.clone().into(),
        )
    }));
    let new = new
        .iter()
        .map(|object| Rendered {
            object: object.clone(),
            volatile: Vec::new(),
        })
        .collect();
    let steps = pairing::steps(
        Manifests {
            stored: stored.to_vec(),
            new,
            hooks,
            ..Manifests::default()
        },
        &cluster,
        strategy,
    );
    let mut steps: Vec<_> = steps.into_iter().map(PredictedStep::from).collect();
    for step in &mut steps {
        let sent = request::for_step(step, strategy).unwrap();
        step.after = local::after(step, &sent, 34);
        let problems = step
            .after
            .as_deref()
            .map(|after| local::problems(step, &sent, after, 34));
        step.problems.extend(problems.unwrap_or_default());
    }
    addresses::settle(&mut steps, strategy);
    let timeline = sequence::timeline(&steps, strategy);
    Ledger::new(quotas).settle(&mut steps, &timeline, strategy);
    steps
}
