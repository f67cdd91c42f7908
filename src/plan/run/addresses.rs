//! The node ports and cluster addresses that a run's Services give up and take, in order.
//!
//! A dry run sees the cluster as it is now: a port that an earlier step frees looks taken, and one
//! that it takes, free.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::sequence::{self, Event};
use crate::findings::BlockerReason;
use crate::k8s::object::{Shape, compare, normalize};
use crate::plan::server::immutable;
use crate::plan::{PredictedStep, Problem, Strategy};

const REMEDY: &str = "Give it another one. To move one between Services, free it in one upgrade and take it in the next.";

/// Corrects the steps' problems, which are the server's answers to their dry runs.
pub fn settle(steps: &mut [PredictedStep], strategy: &Strategy) {
    let is_service = |step: &PredictedStep| step.id.is("", "Service");
    let services = steps
        .iter()
        .enumerate()
        .filter(|(_, step)| is_service(step));
    let held = services.flat_map(|(at, step)| {
        of(step.live.as_deref())
            .into_iter()
            .map(move |address| (address, at))
    });
    let mut holders: HashMap<Address, usize> = held.collect();
    let held_at_first: BTreeSet<_> = holders.keys().cloned().collect();
    for event in sequence::timeline(steps, strategy) {
        let (Event::Write(at) | Event::Delete(at)) = event;
        if !is_service(&steps[at]) {
            continue;
        }
        let id = steps[at].id.clone();
        let wanted = if event == Event::Write(at) {
            wanted_by(&steps[at])
        } else {
            BTreeSet::new()
        };
        let mut taken = wanted
            .iter()
            .filter_map(|address| Some((address, *holders.get(address)?)));
        if let Some((address, holder)) = taken.find(|(_, holder)| steps[*holder].id != id) {
            let message = format!("{} has {address} when Helm gets to it", steps[holder].id);
            let is_a_race = sequence::are_concurrent(steps, at, holder, strategy);
            steps[at]
                .problems
                .retain(|problem| !is_refusal(problem) && problem.message != message);
            steps[at].problems.push(Problem {
                is_a_race,
                ..Problem::new(BlockerReason::Invalid, message).remedy(REMEDY)
            });
            continue;
        }
        let step = &mut steps[at];
        discard_refusal(step, &(&wanted & &held_at_first));
        // A deletion ahead of a write does not wait for the verdict on that write.
        if step.problems.is_empty() || event == Event::Delete(at) && step.writes() {
            let kept = if event == Event::Write(at) {
                of(step.after.as_deref())
            } else {
                BTreeSet::new()
            };
            holders.retain(|address, holder| steps[*holder].id != id || kept.contains(address));
            holders.extend(wanted.into_iter().map(|address| (address, at)));
        }
    }
}

/// Whether the server refuses a port or an address because a Service has it.
pub fn is_refusal(problem: &Problem) -> bool {
    problem.message.contains("already allocated")
}

/// Discards the refusal of an address that is `freed` by then.
fn discard_refusal(step: &mut PredictedStep, freed: &BTreeSet<Address>) {
    let names = |problem: &Problem, address: &Address| {
        let mentions = |text: &str| {
            problem
                .message
                .split([' ', ':', '"'])
                .any(|word| word == text)
        };
        match address {
            Address::NodePort(port) => mentions(&port.to_string()),
            Address::ClusterIp(ip) => mentions(ip) || problem.message.contains("clusterIP"),
        }
    };

    let is_stale = |problem: &mut Problem| {
        is_refusal(problem) && freed.iter().any(|address| names(problem, address))
    };
    if step.problems.extract_if(.., is_stale).count() == 0 {
        return;
    }
    step.unverified_reason = Some("its address is freed only during the operation".to_owned());
    // The server allocates before it validates, so it has not looked at the rest.
    if let (Some(live), Some(after), false) = (&step.live, &step.after, step.creates()) {
        let (live, after) = (normalize(live), normalize(after));
        let changed = compare::exactly(Shape::of(&step.id), &live, &after);
        step.problems.extend(immutable::problems(
            &step.id,
            &live,
            &after,
            changed.iter().map(|it| &it.path),
        ));
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Address {
    NodePort(u64),
    ClusterIp(String),
}

impl std::fmt::Display for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NodePort(port) => write!(formatter, "node port {port}"),
            Self::ClusterIp(ip) => write!(formatter, "the address {ip}"),
        }
    }
}

/// A Service of a type without node ports takes none: the server drops them, or refuses it.
fn wanted_by(step: &PredictedStep) -> BTreeSet<Address> {
    let has_node_ports = step.after.as_deref().is_none_or(|after| {
        matches!(
            after["spec"]["type"].as_str(),
            Some("NodePort" | "LoadBalancer")
        )
    });
    let mut wanted = of(step.new.as_deref());
    wanted.retain(|address| has_node_ports || !matches!(address, Address::NodePort(_)));
    wanted
}

/// What a Service holds or asks for.
fn of(service: Option<&Value>) -> BTreeSet<Address> {
    let spec = service.map_or(&Value::Null, |service| &service["spec"]);
    let ports = spec["ports"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|port| &port["nodePort"]);
    let ports = ports
        .chain([&spec["healthCheckNodePort"]])
        .filter_map(Value::as_u64)
        .filter(|port| *port != 0);
    let address = spec["clusterIP"]
        .as_str()
        .filter(|address| !["", "None"].contains(address));
    ports
        .map(Address::NodePort)
        .chain(address.map(|ip| Address::ClusterIp(ip.to_owned())))
        .collect()
}
