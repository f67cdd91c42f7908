//! A load balancer is deleted, renamed or changes its type, and its address goes with it.

use serde_json::Value;

use super::{Harm, Scene};
use crate::findings::Operation;
use crate::k8s::object::items;
use crate::plan::{Intent, PredictedStep};

pub(super) fn check(scene: &Scene<'_>) -> Vec<Harm> {
    let services = || {
        scene.manifest().filter(|step| {
            step.id.is("", "Service") && scene.strategy.operation() != Operation::Uninstall
        })
    };
    let harm = |step: &PredictedStep| {
        let live = step.live.as_deref().filter(|it| is_balancer(it))?;
        let created = || {
            services()
                .filter(|it| it.creates())
                .filter_map(|it| Some((it, it.remaining().filter(|it| is_balancer(it))?)))
        };
        let pinned = Some(&live["spec"]["loadBalancerIP"]).filter(|it| it.is_string());
        if created().any(|(_, new)| Some(&new["spec"]["loadBalancerIP"]) == pinned) {
            return None;
        }
        let cause = match step.remaining() {
            None => match created().find(|(it, _)| it.live.is_none()) {
                Some((successor, _)) => format!("it is deleted and {} is created", successor.id),
                None => "it is deleted".to_owned(),
            },
            Some(after) if !is_balancer(after) => format!(
                "its type becomes {}",
                after["spec"]["type"].as_str().unwrap_or("ClusterIP")
            ),
            Some(_) if step.intent == Intent::Recreate => {
                "it is deleted and created again".to_owned()
            }
            Some(_) => return None,
        };
        let mut ingress = items(&live["status"]["loadBalancer"]["ingress"]).iter();
        let address = ingress.find_map(|it| it["ip"].as_str().or(it["hostname"].as_str()));
        let address = address.map_or("its address".to_owned(), |it| format!("the address {it}"));
        Some(Harm::new(
            &step.id,
            format!("{cause}, so its load balancer goes, and {address} with it"),
            "Keep the Service's name and type, or move DNS and clients to another address first.",
        ))
    };
    services().filter_map(harm).collect()
}

fn is_balancer(service: &Value) -> bool {
    service["spec"]["type"] == "LoadBalancer"
}
