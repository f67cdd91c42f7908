//! Kubernetes as values: objects, patches, requests and YAML.

pub mod api;
pub mod object;
pub mod patch;
pub mod workload;
pub mod yaml;
