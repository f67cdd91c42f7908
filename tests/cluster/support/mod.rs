//! The test harness. A test starts with a [`Sandbox`]:
//!
//! ```ignore
//! let sandbox = Sandbox::new(Helm::V3_19);
//! let chart = sandbox.chart(&[("templates/all.yaml", MANIFEST)]);
//! sandbox.install(&["shop", &chart]);
//! sandbox.api.patch("kubectl-edit", &sandbox.id("v1", "ConfigMap", "settings"), json!({"data": {"a": "2"}}));
//! let mark = sandbox.mark();
//! let drift = sandbox.drift(&["diff", "shop", "-o", "json"]).succeeds().report();
//! assert_eq!(drift.causes("ConfigMap/settings"), ["edited /data/a"]);
//! assert_eq!(sandbox.writes_since(mark), [""; 0]);
//! let plan = sandbox.exact(Verb::Upgrade, &["shop", &chart]); // plans, runs Helm and compares
//! assert_eq!(plan.actions(), ["update ConfigMap/settings"]);
//! ```
//!
//! All tests share one control plane, started on first use. `DRIFT_TEST_LAB=DIR` reuses one from
//! `scripts/lab up DIR`. `HELM_DRIFT_BINARY` names another binary to test, such as a release build.
//!
//! Pods start and claims are bound, though nothing really runs; `workloads` says how to make a pod
//! fail or hang.
//!
//! Namespaces are fresh, but cluster-scoped names are shared: put [`Sandbox::namespace`] in them. A
//! test that reads every namespace, or needs another Kubernetes version, starts its own with
//! [`Lab::private`].

mod api;
mod audit;
mod compare;
mod lab;
mod node_ports;
mod oracle;
mod postgres;
mod process;
mod pty;
mod records;
mod relay;
mod report;
mod sandbox;
mod webhook;
mod workloads;

pub use api::{Api, Id};
pub use audit::Mark;
pub use compare::settled;
pub use lab::{Helm, Kubernetes, Lab, repository, tool};
pub use node_ports::NodePorts;
pub use oracle::{Prediction, Verb};
pub use postgres::Postgres;
pub use process::{Output, Run, wait_for, wait_until};
pub use pty::Terminal;
pub use relay::{Fault, Relay, Requests, Seen};
pub use report::Report;
pub use sandbox::{Rights, SKIP_OPENAPI, Sandbox, binary};
pub use webhook::{Review, Webhook};
