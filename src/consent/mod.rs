//! The one loop of plan, show, ask and plan again, and the [`Approved`] plan that only it gives.

pub mod allowance;
pub mod fail_on;
pub mod policy;
pub mod question;

use std::collections::BTreeSet;
use std::ops::Deref;

use crate::util::error::{Exit, Result};

/// What a plan says that an answer depends on. An answer holds for any later plan that adds nothing
/// to it.
pub type Fingerprint = BTreeSet<String>;

/// A plan that the user has agreed to. Every real write, and every real run of Helm or kubectl,
/// needs one.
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
        if self == Self::YesAfterWaiting {
            Self::Yes
        } else {
            self
        }
    }
}

pub trait Fingerprinted {
    fn fingerprint(&self) -> Fingerprint;
}

pub enum Decision<Plan> {
    Approved(Approved<Plan>),
    Stopped(Plan, Exit),
}

/// Asks until the user has agreed to a plan that still holds.
///
/// `review` shows a plan and asks. It is told whether the plan replaces one that was agreed to. The
/// answer to an `earlier` plan, which was only partly carried out, holds for the rest of it.
pub async fn obtain<Plan: Fingerprinted>(
    make_plan: &impl AsyncFn() -> Result<Plan>,
    review: &impl AsyncFn(&Plan, bool) -> Result<Answer>,
    earlier: Option<Approved<Plan>>,
) -> Result<Decision<Plan>> {
    let mut agreed = earlier.map(|earlier| earlier.agreed);
    loop {
        let plan = make_plan().await?;
        let (fingerprint, has_changed) = (plan.fingerprint(), agreed.is_some());
        if let Some(agreed) = agreed.take().filter(|agreed| fingerprint.is_subset(agreed)) {
            return Ok(Decision::Approved(Approved { plan, agreed }));
        }
        match review(&plan, has_changed).await? {
            Answer::Yes => {
                return Ok(Decision::Approved(Approved {
                    plan,
                    agreed: fingerprint,
                }));
            }
            Answer::YesAfterWaiting => agreed = Some(fingerprint),
            Answer::PlanAgain => {}
            Answer::Stop(exit) => return Ok(Decision::Stopped(plan, exit)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use Answer::{PlanAgain, Stop, Yes, YesAfterWaiting};

    use super::*;

    /// Each letter is one write.
    impl Fingerprinted for &str {
        fn fingerprint(&self) -> Fingerprint {
            self.chars().map(String::from).collect()
        }
    }

    struct Script {
        plans: RefCell<Vec<&'static str>>,
        answers: RefCell<Vec<Answer>>,
        shown: RefCell<Vec<(&'static str, bool)>>,
    }

    impl Script {
        fn new(plans: &[&'static str], answers: &[Answer]) -> Self {
            Self {
                plans: plans.to_vec().into(),
                answers: answers.to_vec().into(),
                shown: RefCell::default(),
            }
        }

        async fn approved(
            &self,
            earlier: Option<Approved<&'static str>>,
        ) -> Option<Approved<&'static str>> {
            let review = async |plan: &&'static str, has_changed| {
                self.shown.borrow_mut().push((*plan, has_changed));
                Ok(self.answers.borrow_mut().remove(0))
            };
            match obtain(
                &async || Ok(self.plans.borrow_mut().remove(0)),
                &review,
                earlier,
            )
            .await
            .unwrap()
            {
                Decision::Approved(approved) => Some(approved),
                Decision::Stopped(..) => None,
            }
        }
    }

    #[tokio::test]
    async fn a_flag_approves_the_first_plan_and_a_person_the_fresh_one() {
        assert_eq!(
            *Script::new(&["ab"], &[Yes]).approved(None).await.unwrap(),
            "ab"
        );
        let script = Script::new(&["ab", "ba"], &[YesAfterWaiting]);
        assert_eq!(*script.approved(None).await.unwrap(), "ba");
        assert_eq!(script.shown.take(), [("ab", false)]);
    }

    #[tokio::test]
    async fn a_plan_that_has_grown_is_asked_about_again() {
        let script = Script::new(&["a", "ab"], &[YesAfterWaiting, Stop(Exit::Declined)]);
        assert!(script.approved(None).await.is_none());
        assert_eq!(script.shown.take(), [("a", false), ("ab", true)]);
    }

    #[tokio::test]
    async fn an_answer_does_not_outlive_a_plan_that_it_did_not_cover() {
        let script = Script::new(
            &["a", "b", "a"],
            &[YesAfterWaiting, PlanAgain, Stop(Exit::Declined)],
        );
        assert!(script.approved(None).await.is_none());
    }

    #[tokio::test]
    async fn an_answer_covers_what_is_left_of_its_plan_and_no_more() {
        let script = Script::new(&["abc", "c", "b", "d"], &[Yes, Stop(Exit::Declined)]);
        let mut approved = script.approved(None).await;
        for rest in ["c", "b"] {
            approved = script.approved(approved).await;
            assert_eq!(approved.as_deref(), Some(&rest));
        }
        assert!(script.approved(approved).await.is_none());
    }
}
