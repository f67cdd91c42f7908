//! What only some triples have: objects that bear on each other, and a history.

use fastrand::Rng;
use serde_json::Value;

use super::quota::Quota;
use super::shapes::{hook_shapes, node_port_shape, running_set_shape};
use super::story::Story;
use crate::plan::fixtures::*;
use crate::support::{Sandbox, Verb};

/// How many node ports the Services of one triple share.
pub const NODE_PORTS: usize = 4;

#[derive(Debug, Default)]
pub struct Subplots {
    hooks: u8,
    node_port_services: usize,
    has_running_set: bool,
    pub quota: Option<Quota>,
    pub failed_revisions: u8,
    /// What follows the upgrade.
    pub sequel: Option<Verb>,
}

impl Subplots {
    pub fn draw(random: &mut Rng) -> Subplots {
        Subplots {
            hooks: random.choice([0, 0, 0, 1, 2, 3]).unwrap(),
            node_port_services: random.choice([0, 0, 0, 0, 0, 0, 2, 3]).unwrap(),
            has_running_set: random.u8(..3) == 0,
            quota: random.choice(Quota::ALL).filter(|_| random.u8(..4) == 0),
            failed_revisions: random.choice([0, 0, 0, 0, 0, 1, 1, 2]).unwrap(),
            sequel: random
                .choice([Verb::Rollback, Verb::Uninstall])
                .filter(|_| random.u8(..3) == 0),
        }
    }

    pub fn add_to(
        &self,
        stories: &mut Vec<Story>,
        sandbox: &Sandbox,
        node_ports: &[u64],
        random: &mut Rng,
    ) {
        let namespace = &sandbox.namespace;
        for index in 0..self.hooks {
            stories.push(hook(&format!("hook-{index}"), namespace, random));
        }
        stories.extend(services(
            self.node_port_services,
            namespace,
            node_ports,
            random,
        ));
        if self.has_running_set {
            stories.push(running_set(sandbox, random));
        }
        if let Some(quota) = self.quota {
            stories.retain(|story| !quota.races_with(story));
            stories.extend(quota.stories(namespace, random));
        }
    }
}

fn hook(name: &str, namespace: &str, random: &mut Rng) -> Story {
    let mut story = Story::draw(
        &random.choice(hook_shapes()).unwrap(),
        name,
        namespace,
        random,
    );
    // Now and then it was an ordinary object before.
    if let Some(old) = story.old.as_mut().filter(|_| random.u8(..8) == 0) {
        old["metadata"]
            .as_object_mut()
            .unwrap()
            .remove("annotations");
    }
    story
}

/// Each starts on a port of its own. Then two may swap, or one may move to any port, free or not.
fn services(count: usize, namespace: &str, ports: &[u64], random: &mut Rng) -> Vec<Story> {
    let draw = |index| {
        Story::draw(
            &node_port_shape(ports[index], ports),
            &format!("port-{index}"),
            namespace,
            random,
        )
    };
    let mut stories: Vec<_> = (0..count).map(draw).collect();
    let moves = match random.u8(..4) {
        0 => vec![ports[1], ports[0]],
        1 => vec![ports[3], ports[0]],
        2 => vec![*random.choice(ports).unwrap()],
        _ => vec![],
    };
    for (story, port) in stories.iter_mut().zip(moves) {
        if let Some(new) = &mut story.new {
            new["spec"]["ports"][0]["nodePort"] = port.into();
        }
    }
    stories
}

fn running_set(sandbox: &Sandbox, random: &mut Rng) -> Story {
    let (_, version) = sandbox.api.request("GET", "/version", None);
    let shape = running_set_shape(version["minor"].as_str().unwrap().parse().unwrap());
    let mut story = Story::draw(&shape, "db", &sandbox.namespace, random);
    match (random.u8(..6), &mut story.new) {
        (0..3, Some(new)) => new["spec"]["replicas"] = random.u8(..3).into(),
        (3, _) if story.old.is_some() => story.new = None,
        _ => {}
    }
    story
}

/// A chart's objects on which Helm fails: before, in the middle of, or after its writes.
pub fn failing_revision(stories: &[Story], random: &mut Rng) -> Vec<Value> {
    let failure = match random.u8(..5) {
        0 => as_hook("pre-upgrade", "", &running_job("shop/broken:1")),
        1 | 2 => service("ports: [{port: 99999}]"),
        _ => as_hook("post-upgrade", "", &running_job("shop/broken:1")),
    };
    let own = [("failure", failure), ("leftover", config_map("a: '1'"))];
    let own = own
        .iter()
        .map(|(name, manifest)| yaml(&named(name, manifest)));
    stories
        .iter()
        .filter_map(|story| story.interim(random))
        .chain(own)
        .collect()
}
