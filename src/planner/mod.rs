//! Reads, renders and makes dry runs, and gives a [`Plan`]. Nothing here holds an approval, so
//! nothing can write.

mod claims;
mod command;
mod contents;
pub mod crds;
mod drift;
mod experiments;
mod files;
mod flux;
mod garbage;
mod inputs;
mod keep;
pub mod kubectl;
mod migration;
mod objects;
mod plan;
mod predict;
mod recording;
mod records;
mod rendering;
pub mod repair;
pub mod resolve;
mod revert;
pub mod revisions;
mod rules;
mod saved;
mod selection;
mod upgrade;
mod values;
mod warnings;
mod why;
mod workarounds;
pub mod writes;

use std::path::Path;

pub use command::HelmPlanner;
pub use files::YamlFile;
pub use keep::KeepRequest;
pub use plan::{Basis, Plan, Preview};
pub use predict::NO_PERMISSION;
pub use records::Stored;
pub use revert::{RevertRequest, Scope};
pub use selection::Selection;
pub use upgrade::{PlanRequest, Prediction, Revisions};

use crate::clients::cluster::{Access, Cluster};
use crate::clients::storage::Store;
use crate::config::{Config, Settings};
use crate::findings::{Findings, Operation};
use crate::os::terminal;
use crate::util::error::Result;

/// The cluster, its release records and the config, as one command sees them.
pub struct Session {
    pub cluster: Cluster,
    pub store: Store,
    pub config: Config,
}

impl Session {
    pub async fn open(access: &Access, config: Option<&Path>) -> Result<Self> {
        let config = Config::load(config, terminal::warn)?;
        let cluster = Cluster::connect(access).await?;
        let store = Store::new(&cluster, std::env::var("HELM_DRIVER").ok().as_deref())?;
        Ok(Self {
            cluster,
            store,
            config,
        })
    }

    /// Findings about a release in the session's namespace, so far without any.
    pub fn findings(&self, release: &str, operation: Operation) -> Findings {
        let (namespace, context) = (
            self.cluster.storage_namespace().to_owned(),
            self.cluster.context().to_owned(),
        );
        Findings {
            name: release.to_owned(),
            namespace,
            context,
            operation,
            ..Findings::default()
        }
    }

    /// The settings for a release in the session's namespace.
    pub fn settings(&self, release: &str) -> Settings {
        self.config.settings(
            self.cluster.storage_namespace(),
            release,
            self.cluster.context(),
        )
    }
}
