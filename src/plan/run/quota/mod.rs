//! The room that a run's steps take and free in a namespace's quotas, in order.
//!
//! A dry run holds one object against the quota as it is now. Helm meets it after the run's earlier
//! steps.

pub mod usage;

use std::collections::HashMap;

use serde_json::Value;

use self::usage::Amounts;
use super::sequence::{self, Event};
use crate::findings::{BlockerReason, Source};
use crate::k8s::object::{ObjectId, quantity};
use crate::plan::{PredictedStep, Problem, Strategy};

const REMEDY: &str = "Raise the quota, or remove what the namespace no longer needs.";

/// Whether the server refuses the object for lack of room.
pub fn is_refusal(problem: &Problem) -> bool {
    is_exceeded(&problem.message)
}

/// Whether the server's message says so.
pub fn is_exceeded(message: &str) -> bool {
    message.contains("exceeded quota: ")
}

/// A scope picks pods by what they are, which is left to the server.
pub fn has_scopes(quota: &Value) -> bool {
    !quota["spec"]["scopes"].is_null() || !quota["spec"]["scopeSelector"].is_null()
}

/// A namespace's quotas, and what the run has done to them so far.
#[derive(Default)]
struct Account<'a> {
    quotas: Vec<&'a Value>,
    /// The change in what is used.
    balance: Amounts,
    /// The limits of the quotas that the run has written, by name. One that it has deleted has
    /// none.
    rewritten: HashMap<String, Amounts>,
    /// The last step that took room.
    last_taker: Option<usize>,
}

pub struct Ledger<'a> {
    accounts: HashMap<String, Account<'a>>,
    /// What each object that the run has touched now counts for.
    charges: HashMap<ObjectId, Amounts>,
}

impl<'a> Ledger<'a> {
    /// `quotas` are the live ones. Without them, the server's refusals can still be corrected.
    pub fn new(quotas: &'a [Value]) -> Self {
        let mut accounts: HashMap<String, Account<'a>> = HashMap::new();
        for quota in quotas.iter().filter(|it| !has_scopes(it)) {
            accounts
                .entry(ObjectId::of(quota).namespace.unwrap_or_default())
                .or_default()
                .quotas
                .push(quota);
        }
        Self {
            accounts,
            charges: HashMap::new(),
        }
    }

    /// Books these events, and corrects the problems of their steps, which are the server's answers
    /// to their dry runs.
    pub fn settle(&mut self, steps: &mut [PredictedStep], events: &[Event], strategy: &Strategy) {
        let refusals: Vec<Vec<_>> = steps
            .iter_mut()
            .map(|it| it.problems.extract_if(.., |it| is_refusal(it)).collect())
            .collect();
        self.accounts
            .values_mut()
            .for_each(|account| account.last_taker = None);
        for &event in events {
            let (Event::Write(at) | Event::Delete(at)) = event;
            let step = &steps[at];
            let Some((target, namespace)) = step.target.as_ref().zip(step.id.namespace.clone())
            else {
                continue;
            };
            let usage = |object: Option<&Value>| {
                object
                    .map(|it| usage::of(&target.resource, it))
                    .unwrap_or_default()
            };
            let written = step
                .after
                .as_deref()
                .or(step.new.as_deref())
                .filter(|_| event == Event::Write(at));
            let identity = step.id.without_version();
            let charge = self
                .charges
                .get(&identity)
                .cloned()
                .unwrap_or_else(|| usage(step.live.as_deref()));
            let mut request = usage(written);
            usage::add(&mut request, &charge, -1);
            // A hook's pod has ended when Helm goes on.
            let is_brief =
                step.source == Source::Hook && step.id.is("", "Pod") && written.is_some();
            let lasting = if is_brief {
                usage::count(&target.resource)
            } else {
                usage(written)
            };
            let limits = step
                .id
                .is("", "ResourceQuota")
                .then(|| usage::amounts(&written.unwrap_or(&Value::Null)["spec"]["hard"]));

            let account = self.accounts.entry(namespace).or_default();
            if event == Event::Write(at) {
                let is_a_race = account
                    .last_taker
                    .is_some_and(|other| sequence::are_concurrent(steps, at, other, strategy));
                account.judge(&mut steps[at], &request, &refusals[at], is_a_race);
            }
            let step = &steps[at];
            // A deletion ahead of a write does not wait for the verdict on that write.
            if step.problems.is_empty() || event == Event::Delete(at) && step.writes() {
                usage::add(&mut account.balance, &lasting, 1);
                usage::add(&mut account.balance, &charge, -1);
                account.last_taker = Some(at);
                account
                    .rewritten
                    .extend(limits.map(|limits| (step.id.name.clone(), limits)));
                if !step.id.name.is_empty() {
                    self.charges.insert(identity, lasting);
                }
            }
        }
    }
}

impl Account<'_> {
    fn judge(
        &self,
        step: &mut PredictedStep,
        request: &Amounts,
        refusals: &[Problem],
        is_a_race: bool,
    ) {
        let standing = refusals
            .iter()
            .find(|refusal| !self.has_room_by_now(&refusal.message));
        let problem = standing.cloned().or_else(|| {
            let problem = Problem::new(
                BlockerReason::Denied,
                self.quotas.iter().find_map(|it| self.excess(it, request))?,
            );
            Some(Problem {
                is_a_race,
                ..problem
            })
        });
        match problem {
            Some(problem)
                if step
                    .problems
                    .iter()
                    .all(|known| known.message != problem.message) =>
            {
                step.problems.push(problem.remedy(REMEDY))
            }
            Some(_) => {}
            // Kubernetes updates a quota moments after such a step, and Helm does not wait for
            // that.
            None if !refusals.is_empty() => {
                step.unverified_reason =
                    Some("a quota has room for it only once an earlier step has made some".into())
            }
            None if self.may_exceed_new_limits(request) => {
                step.unverified_reason = Some("it may not fit the quota that this run sets".into())
            }
            None => {}
        }
    }

    /// The limit that counts, given the live one. The run's own lower limit may or may not be in
    /// force yet.
    fn limit(&self, quota: &str, resource: &str, live: i128) -> i128 {
        self.rewritten.get(quota).map_or(live, |limits| {
            limits.get(resource).map_or(i128::MAX, |new| live.max(*new))
        })
    }

    fn total(&self, resource: &str, used: &Amounts, request: i128) -> i128 {
        [used, &self.balance]
            .iter()
            .filter_map(|it| it.get(resource))
            .fold(request, |sum, it| sum.saturating_add(*it))
    }

    /// In words, how the request exceeds a live quota.
    fn excess(&self, quota: &Value, request: &Amounts) -> Option<String> {
        let (name, used) = (
            ObjectId::of(quota).name,
            usage::amounts(&quota["status"]["used"]),
        );
        let (resource, _) =
            usage::amounts(&quota["status"]["hard"])
                .into_iter()
                .find(|(resource, hard)| {
                    request.get(resource).is_some_and(|it| {
                        *it > 0
                            && self.total(resource, &used, *it) > self.limit(&name, resource, *hard)
                    })
                })?;
        let hard = quota["status"]["hard"][&resource]
            .as_str()
            .unwrap_or_default();
        let company = if self.balance.get(&resource).is_some_and(|it| *it > 0) {
            "after what this run writes before it, "
        } else {
            ""
        };
        Some(format!(
            "{company}it exceeds the quota {name}, which limits {resource} to {hard}"
        ))
    }

    fn may_exceed_new_limits(&self, request: &Amounts) -> bool {
        self.rewritten.iter().any(|(name, limits)| {
            let live = self
                .quotas
                .iter()
                .find(|quota| quota["metadata"]["name"] == **name);
            let used = live
                .map(|quota| usage::amounts(&quota["status"]["used"]))
                .unwrap_or_default();
            limits.iter().any(|(resource, hard)| {
                request
                    .get(resource)
                    .is_some_and(|it| *it > 0 && self.total(resource, &used, *it) > *hard)
            })
        })
    }

    /// Reads `exceeded quota: NAME, requested: a=1,b=2, used: a=1,b=1, limited: a=1,b=2`.
    fn has_room_by_now(&self, refusal: &str) -> bool {
        let parts: Vec<_> = refusal
            .rsplit("exceeded quota: ")
            .next()
            .unwrap_or_default()
            .split(", ")
            .collect();
        let amounts = |part: &str| -> Amounts {
            let pairs = part
                .rsplit(' ')
                .next()
                .unwrap_or_default()
                .split(',')
                .filter_map(|pair| pair.split_once('='));
            pairs
                .filter_map(|(name, amount)| {
                    Some((name.to_owned(), quantity::nanos(&amount.into())?))
                })
                .collect()
        };
        let [name, requested, used, limited] = parts[..] else {
            return false;
        };
        let (requested, used, limited) = (amounts(requested), amounts(used), amounts(limited));
        !requested.is_empty()
            && requested.iter().all(|(resource, request)| {
                limited.get(resource).is_some_and(|hard| {
                    self.total(resource, &used, *request) <= self.limit(name, resource, *hard)
                })
            })
    }
}
