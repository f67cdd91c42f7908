//! Finds the claims that `--expand-claims` grows, and asks the server whether each may.

use futures::future::join_all;
use serde_json::Value;

use super::Session;
use super::predict::{NO_PERMISSION, Predictor};
use crate::findings::{Source, Unread};
use crate::k8s::api::Resource;
use crate::k8s::object::text_at;
use crate::plan::server::rejection::Rejection;
use crate::plan::{Expansion, PredictedStep, Problem, claims, remedy};

impl Session {
    /// Fills in each StatefulSet's `expansions`. The result is what could not be found out.
    pub(super) async fn attach_expansions(
        &self,
        steps: &mut [PredictedStep],
        predictor: &Predictor<'_>,
    ) -> Vec<Unread> {
        // A claim that the chart states is Helm's to size.
        let stated = steps
            .iter()
            .filter(|it| it.source == Source::Manifest && it.id.is("", "PersistentVolumeClaim"));
        let stated: Vec<_> = stated.filter_map(|it| it.target.clone()).collect();
        let attach = async |step: &mut PredictedStep| {
            let all = self
                .cluster
                .list(&Resource::claims(), step.id.namespace.as_deref())
                .await;
            let all = all.map_err(|error| {
                Unread::new(&step.id, format!("its claims cannot be listed: {error}"))
            })?;
            step.expansions = claims::too_small(step, &all);
            step.expansions.retain(|it| !stated.contains(&it.claim));
            let trials = step
                .expansions
                .iter_mut()
                .map(|it| self.try_expanding(it, &all, predictor));
            for trial in join_all(trials).await {
                step.problems.extend(trial?);
            }
            step.problems.truncate(1);
            Ok(())
        };
        let attached = join_all(
            steps
                .iter_mut()
                .filter(|it| claims::has_templates(it))
                .map(attach),
        )
        .await;
        attached.into_iter().filter_map(Result::err).collect()
    }

    async fn try_expanding(
        &self,
        expansion: &mut Expansion,
        all: &[Value],
        predictor: &Predictor<'_>,
    ) -> Result<Option<Problem>, Unread> {
        match predictor.send(&claims::request(expansion)).await {
            Ok(_) => {}
            Err(Rejection::Refused(problems)) => {
                expansion.refusal = problems.into_iter().next().map(|it| it.message)
            }
            Err(Rejection::NoPermission(message)) => {
                expansion.unverified_reason = Some(NO_PERMISSION.into());
                let claim = all.iter().find(|it| it["metadata"]["uid"] == expansion.uid);
                expansion.refusal = self.known_obstacle(claim.unwrap_or(&Value::Null)).await;
                return Ok(remedy::no_permission(message, predictor.strategy));
            }
            Err(Rejection::Untestable(why)) => expansion.unverified_reason = Some(why),
            Err(_) => {
                return Err(Unread::new(
                    &expansion.claim.id(),
                    "the dry run of its expansion got no answer",
                ));
            }
        }
        Ok(None)
    }

    /// What the server would object to, for an account that may only read.
    async fn known_obstacle(&self, claim: &Value) -> Option<String> {
        let (Some("Bound"), Some(name)) = (
            text_at(claim, "/status/phase"),
            text_at(claim, "/spec/storageClassName"),
        ) else {
            return Some("it is not bound through a storage class".into());
        };
        let classes = Resource::new("storage.k8s.io/v1", "StorageClass", "storageclasses", false);
        let class = self.cluster.get(&classes.named("", name)).await.ok()?;
        class
            .is_none_or(|it| it["allowVolumeExpansion"] != true)
            .then(|| format!("the storage class {name} does not allow that"))
    }
}
