//! The way from an approved plan to its own cluster, and to no other.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::clients::backups::spool::Change;
use crate::clients::cluster::Cluster;
use crate::clients::storage::{Driver, Store};
use crate::consent::Approved;
use crate::k8s::api::{ApiError, Reply, Request, Target};
use crate::planner::Plan;
use crate::util::error::{Error, Result};

/// How long a new CRD may take to serve its kind.
pub const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(60);

pub const RERUN: &str = "Run the command again: it does what is left.";

#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub cluster: &'a Cluster,
    plan: &'a Approved<Plan>,
}

impl<'a> Writer<'a> {
    pub fn of(plan: &'a Approved<Plan>) -> Result<Self> {
        let target = plan
            .target
            .as_ref()
            .ok_or_else(|| Error::cluster("the plan names no cluster to write to"))?;
        Ok(Self {
            cluster: &target.connection,
            plan,
        })
    }

    pub async fn write(&self, request: &Request) -> Result<Reply, ApiError> {
        self.cluster.write_approved(request, self.plan).await
    }

    /// Fails if anything has changed the record since it was read.
    pub async fn write_record(&self, change: &Change) -> Result<()> {
        let is_written = match Store::holding(self.cluster, change.subject())?.driver {
            Driver::Objects(resource) => {
                self.write_unless_changed(&change.request(&resource))
                    .await?
            }
            Driver::Sql(database) => database
                .write_approved(&change.before, &change.after, self.plan)
                .await
                .map_err(|error| error.hint(RERUN))?,
        };
        is_written.then_some(()).ok_or_else(|| {
            Error::cluster("not written: the record has changed since it was read").hint(RERUN)
        })
    }

    /// False if the object is no longer what the request takes it for.
    async fn write_unless_changed(&self, request: &Request) -> Result<bool> {
        let Err(error) = self.write(request).await else {
            return Ok(true);
        };
        match error.code() {
            Some(404 | 409) => Ok(false),
            None | Some(500..) => Err(self
                .cluster
                .explain("the write may or may not have happened", &error)
                .hint(RERUN)),
            Some(_) => Err(self.cluster.explain("not written", &error)),
        }
    }

    pub async fn read(&self, target: &Target) -> Result<Option<Value>> {
        let read = self.cluster.get(target).await;
        read.map_err(|error| {
            self.cluster
                .explain(&format!("cannot read {}", target.id()), &error)
        })
    }
}

/// The error for a refused write. It gives the reason alone, since the server's message may quote a
/// secret.
pub fn refusal(target: &Target, error: &ApiError) -> Error {
    Error::cluster(match error {
        ApiError::Refused(refusal) if target.id().is_crd() => refusal.message.clone(),
        ApiError::Refused(refusal) => format!(
            "the server refused it ({} {})",
            refusal.code, refusal.reason
        ),
        ApiError::Unanswered(reason) => reason.clone(),
    })
}

/// Asks `is_done` until it says yes. False if it has not within `timeout`.
pub async fn wait_until(
    timeout: Duration,
    is_done: impl AsyncFn() -> Result<bool>,
) -> Result<bool> {
    let deadline = Instant::now() + timeout;
    while !is_done().await? {
        if Instant::now() > deadline {
            return Ok(false);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(true)
}
