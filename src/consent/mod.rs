//! The one loop of plan, show, ask and plan again, and the [`Approved`] plan that only it gives.

pub mod policy;
pub mod question;

use std::collections::BTreeSet;
use std::ops::Deref;

use crate::util::error::{Exit, Result};

/// What a plan says that an answer depends on. An answer holds for any later plan that adds nothing to it.
pub type Fingerprint = BTreeSet<String>;

/// A plan that the user has agreed to. Every real write, and every real run of Helm or kubectl, needs one.
pub struct Approved<Plan> {
    plan: Plan,
    agreed: Fingerprint,
}

impl<Plan> Deref for Approved<Plan> {
    type Target = Plan;

    fn deref(&self) -> &Plan {
        &self.plan
    }
}

impl<Plan> Approved<Plan> {
    /// Ends the approval.
    pub fn into_plan(self) -> Plan {
        self.plan
    }
}

/// What came of showing a plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Yes,
    /// A person took their time, so the plan is made again before it runs.
    YesAfterWaiting,
    /// The user has changed what is to be planned.
    PlanAgain,
    Stop(Exit),
}

impl Answer {
    /// For a plan that a second look could not change.
    #[must_use]
    pub fn without_second_look(self) -> Self {
        if self == Self::YesAfterWaiting { Self::Yes } else { self }
    }
}

pub trait Fingerprinted {
    fn fingerprint(&self) -> Fingerprint;
}

/// A command's side of the loop.
#[allow(async_fn_in_trait, reason = "a command runs on one thread")]
pub trait Proposer {
    type Plan: Fingerprinted;

    async fn plan(&mut self) -> Result<Self::Plan>;

    /// Shows the plan, and asks. `has_changed` says that it replaces a plan that was agreed to.
    async fn review(&mut self, plan: &Self::Plan, has_changed: bool) -> Result<Answer>;
}

pub enum Decision<Plan> {
    Approved(Approved<Plan>),
    Stopped(Plan, Exit),
}

/// Asks until the user has agreed to a plan that still holds. The answer to an `earlier` plan, which was only partly
/// carried out, holds for the rest of it.
pub async fn obtain<P: Proposer>(proposer: &mut P, earlier: Option<Approved<P::Plan>>) -> Result<Decision<P::Plan>> {
    let mut agreed = earlier.map(|earlier| earlier.agreed);
    loop {
        let plan = proposer.plan().await?;
        let (fingerprint, has_changed) = (plan.fingerprint(), agreed.is_some());
        if let Some(agreed) = agreed.take().filter(|agreed| fingerprint.is_subset(agreed)) {
            return Ok(Decision::Approved(Approved { plan, agreed }));
        }
        match proposer.review(&plan, has_changed).await? {
            Answer::Yes => return Ok(Decision::Approved(Approved { plan, agreed: fingerprint })),
            Answer::YesAfterWaiting => agreed = Some(fingerprint),
            Answer::PlanAgain => {}
            Answer::Stop(exit) => return Ok(Decision::Stopped(plan, exit)),
        }
    }
}

#[cfg(test)]
mod tests {
    use Answer::{PlanAgain, Stop, Yes, YesAfterWaiting};

    use super::*;

    /// Each letter is one write.
    impl Fingerprinted for &str {
        fn fingerprint(&self) -> Fingerprint {
            self.chars().map(String::from).collect()
        }
    }

    struct Script {
        plans: Vec<&'static str>,
        answers: Vec<Answer>,
        shown: Vec<(&'static str, bool)>,
    }

    impl Proposer for Script {
        type Plan = &'static str;

        async fn plan(&mut self) -> Result<&'static str> {
            Ok(self.plans.remove(0))
        }

        async fn review(&mut self, plan: &&'static str, has_changed: bool) -> Result<Answer> {
            self.shown.push((plan, has_changed));
            Ok(self.answers.remove(0))
        }
    }

    impl Script {
        fn new(plans: &[&'static str], answers: &[Answer]) -> Self {
            Self { plans: plans.to_vec(), answers: answers.to_vec(), shown: Vec::new() }
        }

        async fn approved(&mut self, earlier: Option<Approved<&'static str>>) -> Option<Approved<&'static str>> {
            match obtain(self, earlier).await.unwrap() {
                Decision::Approved(approved) => Some(approved),
                Decision::Stopped(..) => None,
            }
        }
    }

    #[tokio::test]
    async fn a_flag_approves_the_first_plan_and_a_person_the_fresh_one() {
        assert_eq!(*Script::new(&["ab"], &[Yes]).approved(None).await.unwrap(), "ab");
        let mut script = Script::new(&["ab", "ba"], &[YesAfterWaiting]);
        assert_eq!(*script.approved(None).await.unwrap(), "ba");
        assert_eq!(script.shown, [("ab", false)]);
    }

    #[tokio::test]
    async fn a_plan_that_has_grown_is_asked_about_again() {
        let mut script = Script::new(&["a", "ab"], &[YesAfterWaiting, Stop(Exit::Declined)]);
        assert!(script.approved(None).await.is_none());
        assert_eq!(script.shown, [("a", false), ("ab", true)]);
    }

    #[tokio::test]
    async fn an_answer_does_not_outlive_a_plan_that_it_did_not_cover() {
        let mut script = Script::new(&["a", "b", "a"], &[YesAfterWaiting, PlanAgain, Stop(Exit::Declined)]);
        assert!(script.approved(None).await.is_none());
    }

    #[tokio::test]
    async fn an_answer_covers_what_is_left_of_its_plan_and_no_more() {
        let mut script = Script::new(&["abc", "c", "b", "d"], &[Yes, Stop(Exit::Declined)]);
        let mut approved = script.approved(None).await;
        for rest in ["c", "b"] {
            approved = script.approved(approved).await;
            assert_eq!(approved.as_deref(), Some(&rest));
        }
        assert!(script.approved(approved).await.is_none());
    }
}
