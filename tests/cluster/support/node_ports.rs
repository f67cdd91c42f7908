//! Node ports for charts to pin. They are one range for the whole cluster, which the tests share.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use serde_json::Value;

use super::report::items;
use super::{Api, Id, Sandbox, wait_for};

/// The server picks from these only once all others are taken.
const STATIC_BAND: Range<u64> = 30000..30086;

static RESERVED: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

/// When dropped, deletes the namespace's Services that have node ports, and frees the ports for
/// other tests.
pub struct NodePorts {
    pub numbers: Vec<u64>,
    api: Api,
}

impl Sandbox {
    pub fn reserve_node_ports(&self, count: usize) -> NodePorts {
        let numbers = wait_for("free node ports", || {
            let mut reserved = RESERVED.lock().unwrap_or_else(PoisonError::into_inner);
            let taken: BTreeSet<_> = self
                .api
                .list_everywhere("v1", "Service")
                .iter()
                .flat_map(node_ports)
                .collect();
            let free = STATIC_BAND
                .rev()
                .filter(|port| !taken.contains(port) && !reserved.contains(port));
            let numbers = Some(free.take(count).collect::<Vec<_>>())
                .filter(|numbers| numbers.len() == count)?;
            reserved.extend(&numbers);
            Some(numbers)
        });
        NodePorts {
            numbers,
            api: self.api.clone(),
        }
    }
}

impl Drop for NodePorts {
    fn drop(&mut self) {
        for service in self
            .api
            .list("v1", "Service")
            .iter()
            .filter(|service| node_ports(service).next().is_some())
        {
            self.api
                .request("DELETE", &self.api.path(&Id::of(service, "")), None);
        }
        RESERVED
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .retain(|port| !self.numbers.contains(port));
    }
}

fn node_ports(service: &Value) -> impl Iterator<Item = u64> {
    items(&service["spec"]["ports"])
        .iter()
        .filter_map(|port| port["nodePort"].as_u64())
}
