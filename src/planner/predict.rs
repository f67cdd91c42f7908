//! Finds each step's outcome by sending Helm's request as a dry run, or else by merging locally.

use std::borrow::Borrow;
use std::sync::Arc;

use serde_json::Value;

use crate::clients::cluster::Cluster;
use crate::findings::{BlockerReason, Operation, Source, Unread};
use crate::k8s::api::{Reply, Request, Target, Verb};
use crate::k8s::object::secret;
use crate::k8s::patch::apply;
use crate::plan::crd::migration;
use crate::plan::explain::not_taken;
use crate::plan::helm::request::{self, HelmRequest};
use crate::plan::run::ordering::RunOrder;
use crate::plan::server::rejection::{self, Rejection};
use crate::plan::server::{local, unquoted};
use crate::plan::{Intent, PredictedStep, Problem, Step, Strategy, remedy};
use crate::release::ownership;

/// How often an object that keeps changing is read again.
const ATTEMPTS: usize = 4;
pub const NO_PERMISSION: &str = "this account may not write it, so the server cannot try it";

pub struct Predictor<'a> {
    cluster: &'a Cluster,
    pub(super) strategy: &'a Strategy,
    pub(super) run_order: RunOrder,
}

pub(super) type Answer = Result<Reply, Rejection>;

impl<'a> Predictor<'a> {
    pub fn new(cluster: &'a Cluster, strategy: &'a Strategy, steps: &[impl Borrow<Step>]) -> Self {
        Self {
            cluster,
            strategy,
            run_order: RunOrder::of(steps, strategy),
        }
    }

    /// The error is for a step of which the server gave no answer.
    pub async fn predict(&self, step: Step) -> Result<PredictedStep, Unread> {
        let mut step = PredictedStep::from(step);
        match self.try_step(&mut step).await {
            Ok(()) => Ok(step),
            Err(why) => Err(unanswered(&step, &why)),
        }
    }

    async fn try_step(&self, step: &mut PredictedStep) -> Result<(), String> {
        for attempt in 1..=ATTEMPTS {
            let sent = match request::for_step(step, self.strategy) {
                Ok(sent) => sent,
                Err(problem) => {
                    step.problems.push(problem);
                    return Ok(());
                }
            };
            step.unverified_reason = step
                .unverified_reason
                .take()
                .or(sent.unverified_reason.clone());
            let Some(request) = sent
                .request(step)
                .filter(|request| !request.target.name.is_empty())
            else {
                self.without_request(step, &sent);
                break;
            };
            let known_problems = step.problems.len();
            let answer = self.ask(step, &sent, &request).await;
            if step.source == Source::Flag {
                return self.accept_for_namespace(step, &sent, answer).await;
            }
            if attempt < ATTEMPTS && is_outdated(step, &answer) {
                step.problems.truncate(known_problems);
                step.input.live = self
                    .cluster
                    .get(&request.target)
                    .await
                    .map_err(|error| error.to_string())?
                    .map(Arc::new);
                if step.live.is_none() && step.intent == Intent::Delete {
                    step.input.intent = Intent::Leave;
                }
                continue;
            }
            self.accept(step, &sent, answer).await?;
            break;
        }
        if step.source == Source::Hook
            && step.intent == Intent::Recreate
            && !step.is_cleared_by_hook
        {
            let refusals = self.try_clearing(step).await?;
            step.problems.extend(refusals);
        }
        if step.is_deleted_between_events && step.problems.is_empty() {
            self.create_anew(step);
        }
        if not_taken::needs_defaults(step, self.strategy) {
            step.fresh = self
                .create_beside(step)
                .await
                .and_then(Result::ok)
                .map(|reply| Arc::new(reply.object));
        }
        self.try_recreating(step).await
    }

    /// The hook's second run makes an object that has nothing of the live one.
    fn create_anew(&self, step: &mut PredictedStep) {
        let fresh = Step {
            intent: Intent::Recreate,
            ..step.input.clone()
        };
        if let Ok(sent) = request::for_step(&fresh, self.strategy) {
            step.after = local::after(&fresh, &sent, self.strategy.state.server_minor);
            step.unverified_reason = Some("Helm deletes it between its two events".into());
        }
    }

    pub(super) async fn send(&self, request: &Request) -> Answer {
        if self.strategy.flags.merges_locally {
            return Err(Rejection::Untestable("no dry run was wanted".into()));
        }
        self.cluster
            .dry_run(request)
            .await
            .map_err(|error| rejection::of(&error, &request.target.id()))
    }

    /// Why the old object cannot be deleted to make way for the new one.
    pub(super) async fn try_clearing(&self, step: &Step) -> Result<Vec<Problem>, String> {
        let Some(target) = &step.target else {
            return Ok(Vec::new());
        };
        Ok(
            match self
                .send(&Request::as_helm(target, request::clearing(step)))
                .await
            {
                Err(Rejection::Refused(problems)) => problems,
                Err(Rejection::NoPermission(message)) => {
                    remedy::no_permission(message, self.strategy)
                        .into_iter()
                        .collect()
                }
                Err(Rejection::Unanswered(why)) => return Err(why),
                _ => Vec::new(),
            },
        )
    }

    fn without_request(&self, step: &mut PredictedStep, sent: &HelmRequest) {
        match (&sent.verb, step.source, step.intent) {
            (None, Source::Hook, _) => {
                (step.after, step.unverified_reason) =
                    (step.new.clone(), Some("only `helm test` runs it".into()))
            }
            (None, ..) => step.after = step.live.clone(),
            _ if step.awaits_crd && step.live.is_some() => {
                self.merge_locally(step, sent, "its version is not served yet")
            }
            _ if step.awaits_crd => self.merge_locally(step, sent, "its CRD does not exist yet"),
            _ if step.target.is_some() => {
                self.merge_locally(step, sent, "the server will choose its name")
            }
            _ => self.merge_locally(step, sent, "the cluster does not serve its kind"),
        }
    }

    pub(super) fn merge_locally(&self, step: &mut PredictedStep, sent: &HelmRequest, why: &str) {
        let minor = self.strategy.state.server_minor;
        step.after = local::after(step, sent, minor);
        step.unverified_reason = Some(why.to_owned());
        if let Some(after) = &step.after {
            let mut found = local::problems(step, sent, after, minor);
            found.retain(|problem| !step.has_problem(problem.reason));
            step.problems.extend(found);
        }
    }

    /// The server's answer to Helm's request. Conflicts go to the step, and the answer is then that
    /// of a forced apply.
    async fn ask(&self, step: &mut PredictedStep, sent: &HelmRequest, request: &Request) -> Answer {
        if step.intent == Intent::Recreate {
            // A create is validated before the server finds that the name is taken.
            return self
                .send(&Request {
                    verb: Verb::Create(step.new.as_deref().cloned().unwrap_or_default()),
                    ..request.clone()
                })
                .await;
        }
        let mut answer = self.send(request).await;
        let Verb::Apply { object, .. } = &request.verb else {
            return answer;
        };
        if let Err(Rejection::Conflicts(mut conflicts)) = answer {
            conflicts.retain(|(manager, _)| !(sent.migrates && manager == "helm"));
            step.problems.extend(rejection::conflict(&conflicts));
            answer = self
                .send(&Request {
                    verb: Verb::Apply {
                        object: object.clone(),
                        force: true,
                    },
                    ..request.clone()
                })
                .await;
        }
        let Some(live) = step.input.live.as_deref().filter(|_| sent.migrates) else {
            return answer;
        };

        // A dry run cannot migrate the field manager first, so what that prunes is removed here,
        // and the server is asked for the defaults and the verdict on the result.
        let shape = step.shape(self.strategy.state.server_minor);
        let mut migrated = match answer {
            Ok(reply) => apply::migrated(shape, live, &reply.object),
            Err(Rejection::Refused(problems))
                if problems.iter().all(|it| it.reason != BlockerReason::Denied) =>
            {
                if local::is_unappliable(shape, object) {
                    return Err(Rejection::Refused(problems));
                }
                apply::locally(shape, live, object, true)
            }
            Err(verdict) => return Err(verdict),
        };
        if apply::depends_on_patch_release(
            shape,
            object,
            &migrated,
            self.strategy.state.server_minor,
        ) {
            step.unverified_reason = Some(
                "whether a map that Helm empties stays depends on the server's patch release"
                    .into(),
            );
        } else if let Some(refusal) = local::refused_null(shape, &migrated) {
            return Err(Rejection::Refused(vec![refusal]));
        }
        if let Some(values) = object
            .get("stringData")
            .filter(|_| secret::is_secret(object))
        {
            migrated["stringData"] = values.clone();
        }
        self.send(&Request {
            verb: request::replacement(migrated, live),
            ..request.clone()
        })
        .await
    }

    async fn accept(
        &self,
        step: &mut PredictedStep,
        sent: &HelmRequest,
        answer: Answer,
    ) -> Result<(), String> {
        const OLD_SCHEMA: &str = "its CRD changes first, and the server knows only the old schema";
        match answer {
            Ok(_) if step.intent == Intent::Delete => {}
            Ok(_) if step.awaits_crd => self.merge_locally(step, sent, OLD_SCHEMA),
            Ok(Reply { object, warnings }) => {
                step.after = Some(Arc::new(object));
                step.notes.extend(
                    warnings
                        .into_iter()
                        .map(|warning| format!("the server warns: {warning}")),
                );
            }
            Err(Rejection::Refused(problems)) if migration::resolves(step, &problems) => self
                .merge_locally(
                    step,
                    sent,
                    "the server takes it only once its objects are migrated",
                ),
            Err(Rejection::Refused(problems)) if step.intent == Intent::Delete => {
                self.refuse_deletion(step, problems)
            }
            Err(Rejection::Refused(problems)) => {
                match self.run_order.resolved_by(step, &problems) {
                    Some(why) => self.merge_locally(step, sent, &why),
                    None if step.awaits_crd
                        && problems
                            .iter()
                            .all(|it| it.reason == BlockerReason::Invalid) =>
                    {
                        self.merge_locally(step, sent, OLD_SCHEMA);
                    }
                    None => self.refuse(step, sent, problems),
                }
            }
            Err(Rejection::NoPermission(message)) => {
                self.merge_locally(step, sent, NO_PERMISSION);
                step.problems
                    .extend(remedy::no_permission(message, self.strategy));
            }
            Err(Rejection::NoNamespace(namespace)) => {
                self.without_namespace(step, sent, &namespace).await
            }
            Err(Rejection::AlreadyExists) => self.merge_locally(
                step,
                sent,
                "the server finds it valid, but cannot create it while the old one exists",
            ),
            Err(Rejection::Untestable(why)) => self.merge_locally(step, sent, &why),
            Err(Rejection::Stale | Rejection::Conflicts(_)) => {
                self.merge_locally(step, sent, "it keeps changing")
            }
            Err(Rejection::Unanswered(why)) => return Err(why),
        }
        Ok(())
    }

    /// Helm sends the Namespace of `--create-namespace` without looking for it first, and passes
    /// over its existing.
    async fn accept_for_namespace(
        &self,
        step: &mut PredictedStep,
        sent: &HelmRequest,
        answer: Answer,
    ) -> Result<(), String> {
        match answer {
            Err(Rejection::AlreadyExists) => {
                (step.input.intent, step.after) = (Intent::Leave, step.live.clone())
            }
            Err(Rejection::NoPermission(message)) => {
                self.merge_locally(step, sent, NO_PERMISSION);
                step.problems.push(Problem {
                    is_early: true,
                    ..remedy::may_not_create_namespace(message, step)
                });
            }
            answer => self.accept(step, sent, answer).await?,
        }
        if step.live.is_some() && !self.strategy.is_server_side() {
            step.after = step.live.clone();
        }
        Ok(())
    }

    /// The verdict is the server's; what the object was meant to become is merged locally, to show
    /// the cause.
    fn refuse(&self, step: &mut PredictedStep, sent: &HelmRequest, mut problems: Vec<Problem>) {
        step.after = local::after(step, sent, self.strategy.state.server_minor);
        // Of a StatefulSet the server says only which fields may change, not which one did.
        if let Some(after) = step
            .after
            .as_deref()
            .filter(|_| step.id.is("apps", "StatefulSet"))
        {
            let mut named = local::problems(step, sent, after, self.strategy.state.server_minor);
            named.retain(|problem| problem.reason == BlockerReason::Immutable);
            if !named.is_empty()
                && problems
                    .iter()
                    .any(|problem| problem.reason == BlockerReason::Immutable)
            {
                problems.retain(|problem| problem.reason != BlockerReason::Immutable);
                problems.extend(named);
            }
        }
        if let Some(new) = &step.input.new {
            unquoted::name_keys(new, &mut problems);
        }
        // For a CRD, the plan has already said the same with the migration that it needs.
        problems.retain(|problem| !(step.id.is_crd() && step.has_problem(problem.reason)));
        step.problems.extend(problems);
    }

    fn refuse_deletion(&self, step: &mut PredictedStep, problems: Vec<Problem>) {
        if self.strategy.helm.fails_on_refused_delete
            || matches!(
                self.strategy.operation(),
                Operation::Uninstall | Operation::Revert
            )
        {
            step.problems.extend(problems);
        } else {
            step.notes.extend(problems.iter().map(|problem| {
                format!(
                    "its deletion is refused, which Helm ignores: {}",
                    problem.message
                )
            }));
            (step.input.intent, step.after) = (Intent::Keep, step.live.clone());
            step.may_yet_be_deleted = self.run_order.may_change_admission();
        }
    }

    async fn without_namespace(
        &self,
        step: &mut PredictedStep,
        sent: &HelmRequest,
        namespace: &str,
    ) {
        let is_made_in_time = match namespace == self.strategy.state.namespace {
            true => self.strategy.creates_namespace(),
            false => self.run_order.has_namespace(step, namespace),
        };
        self.merge_locally(step, sent, "its namespace does not exist yet");
        step.problems
            .extend((!is_made_in_time).then(|| remedy::no_namespace(namespace, self.strategy)));

        // Validation does not depend on the namespace, so the object is tried in one that exists.
        let Some(target) = step
            .target
            .as_ref()
            .map(|target| target.resource.named("default", &target.name))
        else {
            return;
        };
        if let Err(Rejection::Refused(mut problems)) = self.create_at(step, &target).await {
            problems.retain(|it| {
                it.reason == BlockerReason::Invalid
                    && !step.has_problem(it.reason)
                    && !it.message.contains("not found")
            });
            step.problems.extend(problems);
        }
    }

    /// Tries the step's new object as a fresh one beside the live one. The reply has the object's
    /// own name again.
    pub(super) async fn create_beside(&self, step: &Step) -> Option<Answer> {
        let target = step.target.as_ref()?;
        let trial_name = format!(
            "{}-dry-run",
            target
                .name
                .chars()
                .take(40)
                .collect::<String>()
                .trim_end_matches(['-', '.'])
        );
        let answer = self
            .create_at(
                step,
                &Target {
                    name: trial_name.clone(),
                    ..target.clone()
                },
            )
            .await;
        Some(answer.map(|reply| {
            let renamed =
                serde_json::from_str(&reply.object.to_string().replace(&trial_name, &target.name));
            Reply {
                object: renamed.unwrap_or(reply.object),
                ..reply
            }
        }))
    }

    /// Tries the step's new object as a fresh one, under another name or in another namespace.
    async fn create_at(&self, step: &Step, target: &Target) -> Answer {
        let mut object = step.new.as_deref().cloned().unwrap_or_default();
        object["metadata"]["name"] = target.name.as_str().into();
        ownership::place(&mut object, &target.id());
        self.send(
            &Request::as_helm(target, Verb::Create(object)).strict(self.strategy.is_server_side()),
        )
        .await
    }
}

/// Whether the object changed between its reading and its dry run, which would show as a change of
/// Helm's.
fn is_outdated(step: &Step, answer: &Answer) -> bool {
    let version = |object: &Value| {
        object["metadata"]["resourceVersion"]
            .as_str()
            .map(String::from)
    };
    match answer {
        Ok(reply) if step.writes() && !step.creates() => {
            version(&reply.object) != step.live.as_deref().and_then(version)
        }
        Err(Rejection::AlreadyExists) => step.live.is_none(),
        Err(verdict) => *verdict == Rejection::Stale,
        Ok(_) => false,
    }
}

pub fn unanswered(step: &Step, why: &str) -> Unread {
    Unread::new(&step.id, format!("its dry run got no answer: {why}"))
}
