//! A quota that the new chart nearly or just exceeds.
//!
//! What Helm frees returns to a quota only when a controller gets to it, so a run that frees and
//! then takes may go either way. These triples therefore free nothing of the limited kind before
//! their last creation.

use fastrand::Rng;
use serde_json::{Value, json};

use super::story::Story;
use crate::plan::fixtures::*;
use crate::support::{Sandbox, wait_until};

#[derive(Clone, Copy, Debug)]
pub enum Quota {
    ConfigMaps,
    /// Helm's record is one too.
    Secrets,
    Services,
    NodePorts,
    Claims,
    Storage,
}

impl Quota {
    pub const ALL: [Quota; 6] = [
        Quota::ConfigMaps,
        Quota::Secrets,
        Quota::Services,
        Quota::NodePorts,
        Quota::Claims,
        Quota::Storage,
    ];

    fn resource(self) -> &'static str {
        match self {
            Quota::ConfigMaps => "count/configmaps",
            Quota::Secrets => "secrets",
            Quota::Services => "services",
            Quota::NodePorts => "services.nodeports",
            Quota::Claims => "persistentvolumeclaims",
            Quota::Storage => "requests.storage",
        }
    }

    fn kind(self) -> &'static str {
        match self {
            Quota::ConfigMaps => "ConfigMap",
            Quota::Secrets => "Secret",
            Quota::Services | Quota::NodePorts => "Service",
            Quota::Claims | Quota::Storage => "PersistentVolumeClaim",
        }
    }

    /// Whether a controller might count, or make, what this quota limits while Helm is at work on
    /// this object.
    pub fn races_with(self, story: &Story) -> bool {
        match self.kind() {
            "PersistentVolumeClaim" if story.has_pods() => true,
            "Service" => story.id.kind == "Service",
            kind => story.id.kind == kind && story.is_ever_a_hook(),
        }
    }

    /// An object that takes one or two of the resource, where that can differ.
    fn consumer(self, size: u8) -> String {
        let ports = ["{name: http, port: 80}", "{name: tls, port: 443}"][..size.into()].join(", ");
        match self {
            Quota::ConfigMaps => config_map(""),
            Quota::Secrets => secret(""),
            Quota::Services => service(&format!("ports: [{ports}]")),
            Quota::NodePorts => service(&format!("type: NodePort, ports: [{ports}]")),
            Quota::Claims | Quota::Storage => claim().replace("1Gi", &format!("{size}Gi")),
        }
    }

    pub fn stories(self, namespace: &str, random: &mut Rng) -> Vec<Story> {
        let story = |index: u8| {
            let name = format!("counted-{index}");
            let consumer = self.consumer(random.u8(1..=2));
            let (old, new) = match random.u8(..8) {
                0 => (Some(consumer), None),
                1 => (None, Some(as_hook("pre-upgrade", "", &consumer))),
                2 | 3 if self.kind() == "Service" => {
                    (Some(self.consumer(1)), Some(self.consumer(2)))
                }
                _ => (None, Some(consumer)),
            };
            let [old, new] =
                [old, new].map(|side| side.map(|manifest| yaml(&named(&name, &manifest))));
            Story::unedited(namespace, old, new)
        };
        (0..3).map(story).collect()
    }

    fn usage(self, object: &Value) -> u64 {
        let spec = &object["spec"];
        match self {
            Quota::NodePorts if spec["type"] == "ClusterIP" => 0,
            Quota::NodePorts => spec["ports"].as_array().unwrap().len() as u64,
            Quota::Storage => spec["resources"]["requests"]["storage"]
                .as_str()
                .unwrap()
                .replace("Gi", "")
                .parse()
                .unwrap(),
            _ => 1,
        }
    }

    fn amount(self, number: u64) -> String {
        if matches!(self, Quota::Storage) && number > 0 {
            format!("{number}Gi")
        } else {
            number.to_string()
        }
    }

    pub fn used(self, sandbox: &Sandbox) -> u64 {
        let objects = sandbox.api.list("v1", self.kind());
        objects.iter().map(|object| self.usage(object)).sum()
    }

    /// Limits the namespace to what it uses now and this much more, and returns that limit.
    pub fn impose(self, sandbox: &Sandbox, room: u64) -> u64 {
        let authority = sandbox.id("v1", "ConfigMap", "kube-root-ca.crt");
        wait_until("the namespace's own ConfigMap", || {
            sandbox.api.find(&authority).is_some()
        });
        let objects = || sandbox.api.list("v1", self.kind());
        wait_until("deletions to end", || {
            objects()
                .iter()
                .all(|it| it["metadata"]["deletionTimestamp"].is_null())
        });
        let used = self.used(sandbox);
        let (id, hard) = (
            sandbox.id("v1", "ResourceQuota", "limit"),
            self.amount(used + room),
        );
        // The controller counts from a cache, and counts again only when the limits change. So a
        // second limit, which nothing meets, changes until the count is right, and then shows when
        // admission has it.
        let mut round = 0;
        wait_until("the quota to be counted", || {
            round += 1;
            let limits = json!({self.resource(): hard, "count/limitranges": round.to_string()});
            let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": id.name}, "spec": {"hard": limits}});
            sandbox.api.apply("test-setup", quota);
            wait_until("the quota's status", || {
                sandbox.api.get(&id)["status"]["hard"] == limits
            });
            sandbox.api.get(&id)["status"]["used"][self.resource()] == self.amount(used)
        });
        sandbox.api.patch(
            "test-setup",
            &id,
            json!({"spec": {"hard": {"count/limitranges": "0"}}}),
        );
        let path = format!(
            "/api/v1/namespaces/{}/limitranges?dryRun=All",
            sandbox.namespace
        );
        let probe = json!({"metadata": {"name": "probe"}, "spec": {"limits": []}});
        wait_until("the quota to be enforced", || {
            let (_, answer) =
                sandbox
                    .api
                    .request("POST", &path, Some(("application/json", &probe)));
            answer["message"]
                .as_str()
                .is_some_and(|message| message.contains("exceeded quota"))
        });
        used + room
    }
}
