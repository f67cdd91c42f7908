//! Answers what the checks for warnings ask of the cluster.

use futures::future::join_all;

use super::{Prediction, Session};
use crate::k8s::api::{Request, Resource, Verb};
use crate::plan::Flags;
use crate::plan::server::rejection::{self, Rejection};
use crate::plan::warn::{self, Answer, Neighbours, Question, Scene};
use crate::release::Record;

impl Session {
    /// `revisions` are the one that Helm starts from and the one that it will record.
    pub(super) async fn add_warnings(
        &self,
        prediction: &mut Prediction,
        revisions: Option<[&Record; 2]>,
    ) {
        let Prediction {
            findings,
            steps,
            strategy,
        } = prediction;
        let mut neighbours = Neighbours::default();
        // It ends, because the questions follow from the steps and from finitely many answers.
        loop {
            let scene = Scene::new(steps, &findings.objects, strategy, revisions, &neighbours);
            let (warnings, unchecked) = warn::find(&scene);
            let questions = neighbours.take_open_questions();
            if questions.is_empty() {
                findings.warnings.splice(..0, warnings);
                findings.unchecked = unchecked;
                return;
            }
            let answers =
                join_all(questions.iter().map(|it| self.answer(it, &strategy.flags))).await;
            neighbours.learn(questions.into_iter().zip(answers));
        }
    }

    async fn answer(&self, question: &Question, flags: &Flags) -> Answer {
        let objects = match question {
            Question::Get(target) => self.cluster.get(target).await.map(Vec::from_iter),
            Question::List {
                resource,
                namespace,
                selector,
            } => {
                self.cluster
                    .list_labelled(resource, namespace, selector)
                    .await
            }
            Question::TryPod { .. } if flags.merges_locally => return Answer::Unknown,
            Question::TryPod { namespace, pod } => {
                let target = Resource::pods().named(namespace, "");
                let request = Request::as_helm(&target, Verb::Create(pod.clone()));
                return match self
                    .cluster
                    .dry_run(&request)
                    .await
                    .map_err(|error| rejection::of(&error, &target.id()))
                {
                    Ok(reply) => Answer::Objects(vec![reply.object]),
                    Err(Rejection::Refused(problems)) => Answer::Refused(
                        problems
                            .into_iter()
                            .map(|it| it.message)
                            .collect::<Vec<_>>()
                            .join("; "),
                    ),
                    // A namespace that is yet to come has no policy of its own.
                    Err(Rejection::NoNamespace(_)) => Answer::Objects(Vec::new()),
                    Err(_) => Answer::Unknown,
                };
            }
        };
        objects.map_or(Answer::Unknown, Answer::Objects)
    }
}
