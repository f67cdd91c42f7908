//! The plugin's pure modules, included by path so that fuzzing does not have to build the
//! Kubernetes client.

pub mod helm;
#[path = "../../src/k8s/mod.rs"]
pub mod k8s;
#[path = "../../src/release/mod.rs"]
pub mod release;
#[path = "../../src/util/mod.rs"]
pub mod util;
