//! Refusals that hold today, but no longer when Helm gets to the object.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::{Problem, Source, Step};
use crate::object::ObjectId;

/// What an operation brings about before it reaches its later objects.
pub struct Outlook {
    /// The objects that it creates, each with whether that happens before the manifest is written.
    arriving: Vec<(ObjectId, bool)>,
    /// Node ports that the release's Services give up. Deletions come last, and free nothing in time.
    freed_ports: HashSet<u64>,
}

impl Outlook {
    pub fn of(steps: &[Step]) -> Self {
        let created = steps.iter().filter(|step| step.creates() && step.live.is_none());
        let updated = steps.iter().filter(|step| step.writes() && step.id.is("", "Service"));
        Self {
            arriving: created.map(|step| (step.id.clone(), is_ahead_of_manifest(step))).collect(),
            freed_ports: updated.flat_map(|step| &node_ports(&step.live) - &node_ports(&step.new)).collect(),
        }
    }

    pub fn creates_namespace(&self, name: &str) -> bool {
        self.arriving.iter().any(|(id, _)| id.is("", "Namespace") && id.name == name)
    }

    /// Why these problems will have passed, if all of them will.
    pub fn excuse(&self, step: &Step, problems: &[Problem]) -> Option<String> {
        let excuses = problems
            .iter()
            .map(|problem| self.awaited(step, &problem.message).or_else(|| self.freed(step, &problem.message)));
        excuses.collect::<Option<Vec<_>>>()?.pop()
    }

    fn awaited(&self, step: &Step, message: &str) -> Option<String> {
        let lower_case = message.to_lowercase();
        let is_missed = |ObjectId { kind, name, .. }: &ObjectId| {
            lower_case.contains(&kind.to_lowercase())
                && (message.contains(&format!("\"{name}\" not found"))
                    || message.contains(&format!("name {name} was found")))
        };
        let in_time = self.arriving.iter().filter(|(_, is_ahead)| *is_ahead || !is_ahead_of_manifest(step));
        in_time.map(|(id, _)| id).find(|id| is_missed(id)).map(|id| format!("it needs {id}, which does not exist yet"))
    }

    fn freed(&self, step: &Step, message: &str) -> Option<String> {
        let replaces_itself = step.creates() && step.live.is_some();
        let own_ports = if replaces_itself { node_ports(&step.live) } else { HashSet::new() };
        let is_port = self
            .freed_ports
            .union(&own_ports)
            .any(|port| message.contains(&format!("{port}: provided port is already")));
        let address =
            |service: &Option<Arc<Value>>| service.as_ref().map(|service| service["spec"]["clusterIP"].clone());
        let is_address =
            replaces_itself && message.contains("IP is already allocated") && address(&step.live) == address(&step.new);
        (is_port || is_address).then(|| "its address is freed only during the operation".to_owned())
    }
}

fn is_ahead_of_manifest(step: &Step) -> bool {
    step.source == Source::Crds || step.events.first().is_some_and(|event| event.starts_with("pre-"))
}

fn node_ports(service: &Option<Arc<Value>>) -> HashSet<u64> {
    let ports = service.as_ref().and_then(|service| service["spec"]["ports"].as_array()).into_iter().flatten();
    ports.filter_map(|port| port["nodePort"].as_u64()).collect()
}
