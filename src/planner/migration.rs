//! Reads what decides whether `--migrate-storage` may go ahead.

use serde_json::{Value, json};

use super::Session;
use crate::findings::BlockerReason;
use crate::k8s::api::{Request, Target, Verb};
use crate::plan::crd::migration;
use crate::plan::server::rejection::{self, Rejection};
use crate::plan::{Migration, PredictedStep, Problem, Strategy, remedy};

impl Session {
    /// Counts the objects of a step's migration, and adds what stands in its way.
    pub(super) async fn check_migration(&self, step: &mut PredictedStep, strategy: &Strategy) {
        let (Some(mut planned), Some(live)) = (step.migration.clone(), step.live.clone()) else {
            return;
        };
        let problems = match self.count_objects(&live, &planned).await {
            Ok(objects) => {
                planned.objects = objects;
                [self.lossy_versions(&live, &planned).await, self.refused_writes(step, &planned, strategy).await].concat()
            }
            Err(why) => vec![
                Problem::new(BlockerReason::Invalid, format!("its objects cannot be migrated, since they cannot be listed: {why}"))
                    .remedy("Check that its conversion webhook is running, and that this account may list them in every namespace."),
            ],
        };
        step.problems.extend(problems);
        step.input.migration = Some(planned);
    }

    async fn count_objects(&self, live: &Value, planned: &Migration) -> Result<usize, String> {
        let resource = migration::probe(live, planned).ok_or("it serves no version")?;
        self.cluster
            .list_names(&resource)
            .await
            .map(|it| it.len())
            .map_err(|it| it.to_string())
    }

    async fn lossy_versions(&self, live: &Value, planned: &Migration) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (version, losses) in migration::doubts(live, planned)
            .into_iter()
            .filter(|_| planned.objects > 0)
        {
            let objects = match migration::resource_at(live, version) {
                Some(resource) => self.cluster.list(&resource, None).await.ok(),
                None => None,
            };
            problems.extend(migration::judge(
                version,
                &losses,
                objects.as_deref(),
                planned,
            ));
        }
        problems
    }

    async fn refused_writes(
        &self,
        step: &PredictedStep,
        planned: &Migration,
        strategy: &Strategy,
    ) -> Vec<Problem> {
        let status = step
            .target
            .iter()
            .map(|crd| Request::as_helm(crd, Verb::PatchStatus(json!({}))));
        for request in status.chain(migration::interim_request(step, strategy)) {
            match self
                .cluster
                .dry_run(&request)
                .await
                .map_err(|it| rejection::of(&it, &step.id))
            {
                Err(Rejection::Refused(problems)) => return problems,
                Err(Rejection::NoPermission(message)) => {
                    return Vec::from_iter(remedy::no_permission(message, strategy));
                }
                _ => {}
            }
        }
        let all = Target {
            resource: planned.resource.clone(),
            namespace: None,
            name: String::new(),
        };
        let is_forbidden =
            planned.objects > 0 && self.cluster.may("patch", &all).await == Ok(false);
        let message = format!(
            "this account may not patch the {} of every namespace",
            all.resource.plural
        );
        Vec::from_iter(remedy::no_permission(message, strategy).filter(|_| is_forbidden))
    }
}
