//! What the checks have asked of the cluster, and what it answered.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use crate::k8s::api::{Resource, Target};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Question {
    Get(Target),
    List {
        resource: Resource,
        namespace: String,
        selector: String,
    },
    /// A dry run of this pod's creation.
    TryPod {
        namespace: String,
        pod: Value,
    },
}

#[derive(Debug, Clone)]
pub enum Answer {
    /// The object if it exists, the list, or the admitted pod.
    Objects(Vec<Value>),
    /// Why admission refuses the pod.
    Refused(String),
    /// The account may not ask, or the server cannot say.
    Unknown,
}

#[derive(Default)]
pub struct Neighbours {
    answers: HashMap<Question, Answer>,
    open: RefCell<HashSet<Question>>,
    /// The requests that a check has had to do without, as in `list pods`.
    unanswered: RefCell<BTreeSet<String>>,
}

impl Neighbours {
    pub fn take_open_questions(&mut self) -> Vec<Question> {
        self.open.take().into_iter().collect()
    }

    pub fn learn(&mut self, answers: impl IntoIterator<Item = (Question, Answer)>) {
        self.answers.extend(answers);
    }

    pub(super) fn take_unanswered(&self) -> BTreeSet<String> {
        self.unanswered.take()
    }

    /// `None` while nothing is known, and then a check says nothing.
    pub(super) fn ask(&self, question: Question) -> Option<&Answer> {
        match self.answers.get(&question) {
            None => {
                self.open.borrow_mut().insert(question);
            }
            Some(Answer::Unknown) => {
                self.unanswered.borrow_mut().insert(match question {
                    Question::Get(target) => format!("get {}", target.resource.plural),
                    Question::List { resource, .. } => format!("list {}", resource.plural),
                    Question::TryPod { .. } => "create pods in a dry run".to_owned(),
                });
            }
            known => return known,
        }
        None
    }

    /// `Some(None)` for an object that is known not to exist.
    pub(super) fn get(&self, target: Target) -> Option<Option<&Value>> {
        self.objects(Question::Get(target)).map(<[Value]>::first)
    }

    pub(super) fn list(
        &self,
        resource: Resource,
        namespace: &str,
        selector: &str,
    ) -> Option<&[Value]> {
        self.objects(Question::List {
            resource,
            namespace: namespace.to_owned(),
            selector: selector.to_owned(),
        })
    }

    fn objects(&self, question: Question) -> Option<&[Value]> {
        match self.ask(question)? {
            Answer::Objects(objects) => Some(objects),
            Answer::Refused(_) | Answer::Unknown => None,
        }
    }
}
