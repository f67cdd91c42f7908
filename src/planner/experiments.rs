//! Renders the chart with values of our own, with the user's Helm.

use std::cell::Cell;
use std::collections::BTreeMap;

use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::Semaphore;

use super::{HelmPlanner, Stored, rendering};
use crate::clients::helm::{Args, private_folder};
use crate::k8s::object::ObjectId;
use crate::k8s::yaml;
use crate::os::terminal::Progress;
use crate::plan::values::keep;
use crate::release::Record;
use crate::util::error::Result;
use crate::util::helm_version::Version;
use crate::util::parallel;

const SKIPS_SCHEMAS_SINCE: Version = Version::new(3, 16, 0);

pub struct Laboratory<'a> {
    planner: &'a HelmPlanner,
    stored: &'a Stored,
    progress: &'a Progress,
    folder: TempDir,
    turns: Semaphore,
    renders: Cell<usize>,
}

/// One render, with its objects made readable.
pub struct Outcome {
    pub record: Record,
    pub objects: BTreeMap<ObjectId, Value>,
}

impl<'a> Laboratory<'a> {
    pub fn new(
        planner: &'a HelmPlanner,
        stored: &'a Stored,
        progress: &'a Progress,
    ) -> Result<Self> {
        Ok(Self {
            planner,
            stored,
            progress,
            folder: private_folder()?,
            turns: Semaphore::new(parallel::threads()),
            renders: Cell::new(0),
        })
    }

    pub fn renders(&self) -> usize {
        self.renders.get()
    }

    /// The user's own command.
    pub async fn as_given(&self) -> Result<Outcome> {
        let args = rendering::preview_args(&self.planner.args, self.stored.target_namespace());
        Outcome::of(
            self.planner
                .helm
                .render(&args, async { self.stored.upgraded() })
                .await?,
        )
        .await
    }

    /// The command with these values in place of its own. They are there as long as `self` is.
    pub fn args_with(&self, values: &Value) -> Result<Args> {
        let number = self.renders.replace(self.renders.get() + 1);
        let file = self.folder.path().join(format!("values-{number}.yaml"));
        std::fs::write(&file, yaml::emit(values))?;
        Ok(self.planner.args.with_values_from(&file))
    }

    /// With `has_marks`, Helm does not validate the values or the objects.
    pub async fn render(&self, values: &Value, has_marks: bool) -> Result<Outcome> {
        let _turn = self.turns.acquire().await;
        let mut args =
            rendering::preview_args(&self.args_with(values)?, self.stored.target_namespace());
        self.progress
            .set(&format!("Trying values, render {}", self.renders()));
        args.push("disable-openapi-validation", None);
        if has_marks && self.planner.helm.version().await? >= SKIPS_SCHEMAS_SINCE {
            args.push("skip-schema-validation", None);
        }
        Outcome::of(
            self.planner
                .helm
                .silent()
                .render(&args, async { self.stored.upgraded() })
                .await?,
        )
        .await
    }
}

impl Outcome {
    async fn of(record: Record) -> Result<Self> {
        let objects = rendering::objects(&record).await?;
        let objects = objects
            .iter()
            .map(|it| (ObjectId::of(it), keep::readable(it)))
            .collect();
        Ok(Self { record, objects })
    }

    /// A manifest may leave the namespace to Helm.
    pub fn object(&self, id: &ObjectId) -> Option<&Value> {
        self.objects.get(id).or_else(|| {
            self.objects.get(&ObjectId {
                namespace: None,
                ..id.clone()
            })
        })
    }
}
