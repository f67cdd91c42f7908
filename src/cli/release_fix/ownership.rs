//! `--move`, `--rename` and `--forget`.

use super::flags::ReleaseFix;
use crate::clients::cluster::Cluster;
use crate::config::Config;
use crate::os::terminal::{self, Progress};
use crate::planner::repair::ownership::{self, Draft, Request};
use crate::planner::writes::Backup;
use crate::planner::{Plan, Selection};
use crate::redact::Secrets;
use crate::util::error::{Error, Result};

impl ReleaseFix {
    pub(super) fn ownership_request(&self) -> Option<Request<'_>> {
        match (&self.to, &self.rename) {
            (Some(to), _) => Some(Request::Move {
                objects: &self.moved,
                to,
            }),
            (_, Some(name)) => Some(Request::Rename(name)),
            _ => self.forget.then_some(Request::Forget),
        }
    }

    pub(super) async fn draft(&self, cluster: &Cluster, request: &Request<'_>) -> Result<Draft> {
        let release = self.release.as_deref().ok_or_else(|| {
            Error::usage("--move, --rename and --forget need a release's name")
                .hint("Write it first, as in `release-fix shop --forget`.")
        })?;
        let _progress = Progress::start("Reading the release");
        let selection = Selection {
            release: Some(release),
            ..Selection::default()
        };
        let (store, history) = selection
            .in_any_store(cluster, self.driver.clone())
            .await?
            .remove(0);
        ownership::draft(cluster, &store, history, request).await
    }

    pub(super) async fn plan_of(
        &self,
        draft: Draft,
        cluster: &Cluster,
        backup: Option<Backup>,
    ) -> Result<Plan> {
        let mask = match self.output.show_secrets {
            true => Secrets::default().into(),
            false => draft.mask(
                &Config::load(self.session.config.as_deref(), terminal::warn)?,
                cluster.context(),
            ),
        };
        // A reviewer may well lack the right to write.
        if !self.dry_run {
            let rehearsal = draft.rehearse(cluster).await;
            rehearsal.map_err(|error| Error {
                message: mask.message(&error.message),
                ..error
            })?;
        }
        draft.into_plan(cluster, backup, &mask)
    }
}
