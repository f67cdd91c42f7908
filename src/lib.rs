//! See what a Helm upgrade will do before it does it, and repair stuck releases.
//!
//! The library exists for the binary; it is not a stable interface. `docs/architecture.md` shows
//! how its modules fit.

mod apply;
mod cli;
mod clients;
mod config;
mod consent;
mod drift;
mod findings;
mod health;
mod k8s;
mod os;
mod plan;
mod planner;
mod redact;
mod release;
mod repair;
mod report;
mod util;
mod watch;

pub use cli::main;

/// What the benchmark and the tests of the cluster client reach into.
#[doc(hidden)]
pub mod internal {
    pub use crate::clients::cluster::{Access, Cluster};
    pub use crate::clients::storage::Store;
    pub use crate::consent::{Answer, Decision, Fingerprint, Fingerprinted, obtain};
    pub use crate::k8s::api::{
        ApiError, Lookup, PatchKind, Propagation, Request, Resource, Target, Verb,
    };
    pub use crate::k8s::object::{ObjectId, Shape};
    pub use crate::release::{Record, manifest};
}

/// What the fuzz targets reach into.
#[doc(hidden)]
pub mod parsers {
    pub use crate::cli::go_regex;
    pub use crate::clients::backups::{records as backup, spool::Spool};
    pub use crate::clients::cluster::{Access, contexts, parse_duration};
    pub use crate::clients::helm::{
        Args, IgnoreRules, OwnFlag, Verb, find_subcommand, split_paths,
    };
    pub use crate::clients::storage::ConnectionString;
    pub use crate::config::{Config, Selector};
    pub use crate::consent::allowance::Allowance;
    pub use crate::k8s::api::ObjectPattern;
    pub use crate::k8s::object::{FieldPattern, quantity};
    pub use crate::k8s::yaml;
    pub use crate::plan::helm::chance::Chance;
    pub use crate::plan::saved;
    pub use crate::release::{HookEdit, Record, Status, manifest};
    pub use crate::repair::mapfile;
}
