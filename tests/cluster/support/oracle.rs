//! Holds a plan against what Helm then really does. It shares no code with the product.
//!
//! [`Sandbox::exact`] does it all. To run something other than plain Helm in the middle, or to check two plans
//! against one run, use [`Sandbox::predict`] and [`Prediction::mismatches`].

use std::collections::BTreeMap;

use serde_json::Value;

use super::compare::{differences, is_newly_allocated, is_respelled, settled};
use super::records::manifest_ids;
use super::{Id, Output, Report, Sandbox};

const WOULD_FAIL: i32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Upgrade,
    Install,
    Rollback,
    Uninstall,
}

impl Verb {
    pub fn word(self) -> &'static str {
        match self {
            Verb::Upgrade => "upgrade",
            Verb::Install => "install",
            Verb::Rollback => "rollback",
            Verb::Uninstall => "uninstall",
        }
    }
}

/// A plan, and the cluster as it was when the plan was made.
pub struct Prediction {
    pub plan: Report,
    sandbox: Sandbox,
    verb: Verb,
    /// Whether a failure is rolled back, so that nothing can be said of the objects.
    atomic: bool,
    records: Vec<Value>,
    before: BTreeMap<Id, Option<Value>>,
}

impl Sandbox {
    /// Plans `helm VERB ARGUMENTS`, runs it, and fails the test unless the plan was exact. Returns the plan.
    #[track_caller]
    pub fn exact(&self, verb: Verb, arguments: &[&str]) -> Report {
        let prediction = self.predict(verb, arguments);
        let helm = self.helm(&[&[verb.word()], arguments].concat());
        let wrong = prediction.mismatches(&helm);
        assert!(
            wrong.is_empty(),
            "the plan was wrong under Helm {}:\n{}\n{helm}",
            self.helm.version(),
            wrong.join("\n")
        );
        prediction.plan
    }

    /// Asks for the plan, and fails the test if there is none or if asking wrote anything.
    #[track_caller]
    pub fn predict(&self, verb: Verb, arguments: &[&str]) -> Prediction {
        let (command, stop): (_, &[&str]) = match verb {
            Verb::Upgrade => ("diff", &[]),
            _ => (verb.word(), &["--dry-run"]),
        };
        self.await_bound_claims();
        let mark = self.mark();
        let asked =
            self.drift(&[&[command], arguments, stop, &["-o", "json", "--show-objects", "--show-secrets"]].concat());
        assert_eq!(self.writes_since(mark), [""; 0], "planning wrote to the cluster\n{asked}");
        assert!(matches!(asked.code, Some(0 | WOULD_FAIL)), "no plan\n{asked}");
        let plan = asked.report();
        assert_eq!(
            asked.code == Some(WOULD_FAIL),
            !plan.blockers().is_empty(),
            "exit code and blockers differ\n{asked}"
        );

        let records = self.records(plan.json["name"].as_str().unwrap());
        let planned = plan.objects().iter().map(|entry| id_of(entry, &self.namespace));
        let ids = planned.chain(records.iter().flat_map(manifest_ids));
        let before = ids.map(|id| (id.clone(), self.api.find(&id))).collect();
        let atomic = arguments.iter().any(|word| matches!(*word, "--atomic" | "--rollback-on-failure"));
        Prediction { plan, sandbox: self.clone(), verb, atomic, records, before }
    }
}

/// How much of the plan Helm has carried out.
#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Nothing,
    /// It stopped part of the way, so each object is either as planned or untouched.
    Stopped,
    /// It carries on past a failed update, but then deletes nothing.
    AllButDeletions,
    Everything,
}

impl Prediction {
    /// What the plan got wrong, given the output of the real command that has just run.
    pub fn mismatches(&self, helm: &Output) -> Vec<String> {
        let (failed, blockers) = (helm.code != Some(0), self.plan.blockers());
        if failed && blockers.is_empty() {
            return vec![format!("no blocker, but Helm failed: {}", helm.stderr.trim())];
        }
        self.false_statements(helm, true)
    }

    /// The same for a plan made without dry runs, which may miss a blocker but must be right in what it states.
    pub fn unverified_mismatches(&self, helm: &Output) -> Vec<String> {
        self.false_statements(helm, false)
    }

    /// Fields that really changed and that no entry of `changes` mentions. People read those, not `after`.
    pub fn unlisted_changes(&self) -> Vec<String> {
        let mut unlisted = Vec::new();
        for entry in self.plan.objects().iter().filter(|entry| entry["source"] == "manifest") {
            let id = id_of(entry, &self.sandbox.namespace);
            let (Some(old), Some(new)) = (&self.before[&id], self.sandbox.api.find(&id)) else { continue };
            let listed: Vec<_> = entry["changes"].as_array().into_iter().flatten().collect();
            let is_listed = |path: &str| listed.iter().any(|change| overlap(change["path"].as_str().unwrap(), path));
            let changed = differences(&settled(old, false), &settled(&new, false), false).into_iter();
            unlisted.extend(
                changed.filter(|it| !is_listed(&it.path)).map(|it| format!("{id}: {} changed unannounced", it.path)),
            );
        }
        unlisted
    }

    fn false_statements(&self, helm: &Output, knows_all_blockers: bool) -> Vec<String> {
        let failed = helm.code != Some(0);
        if !failed && !self.plan.blockers().is_empty() {
            return vec![format!("Helm succeeded despite the blockers {}", self.plan.json["blockers"])];
        }
        if failed && self.atomic {
            return vec![];
        }
        let records = self.sandbox.records(self.plan.json["name"].as_str().unwrap());
        let progress = match failed {
            false => Progress::Everything,
            true if records == self.records => Progress::Nothing,
            true if knows_all_blockers && self.only_updates_fail() => Progress::AllButDeletions,
            true => Progress::Stopped,
        };
        let mut wrong = if failed { vec![] } else { self.omissions(&records) };
        for entry in self.plan.objects().iter().filter(|entry| entry["source"] == "manifest") {
            let id = id_of(entry, &self.sandbox.namespace);
            let (old, new) = (self.before[&id].as_ref(), self.sandbox.api.find(&id));
            let untouched = same(old, new.as_ref());
            let must_be_untouched = progress == Progress::Nothing
                || entry["action"] == "fail"
                || (progress == Progress::AllButDeletions && entry["action"] == "delete");
            let problems = match (must_be_untouched, untouched) {
                (true, false) => vec![format!("planned {}, and it changed although Helm refused", entry["action"])],
                (true, true) => vec![],
                (false, true) if progress == Progress::Stopped => vec![],
                (false, _) => outcome_mismatches(entry, old, new.as_ref()),
            };
            wrong.extend(problems.iter().map(|problem| format!("{id}: {problem}")));
        }
        if progress == Progress::AllButDeletions {
            // Helm names each object that the server refused; one that it could not patch gets no name.
            let refused = self.plan.blockers().iter().filter(|blocker| blocker["reason"] != "invalid");
            let unnamed = refused.filter(|blocker| !helm.stderr.contains(blocker["name"].as_str().unwrap_or_default()));
            wrong.extend(unnamed.map(|blocker| format!("Helm did not meet the blocker {blocker}")));
        }
        wrong
    }

    fn only_updates_fail(&self) -> bool {
        let updates = |blocker: &Value| {
            self.plan.objects().iter().any(|entry| {
                (&entry["kind"], &entry["name"]) == (&blocker["kind"], &blocker["name"])
                    && entry["source"] == "manifest"
                    && self.before[&id_of(entry, &self.sandbox.namespace)].is_some()
            })
        };
        let upgrades = matches!(self.verb, Verb::Upgrade | Verb::Rollback) && !self.records.is_empty();
        upgrades && self.plan.blockers().iter().all(updates)
    }

    /// Objects that belong to the release before or after, or that changed, and that the plan does not list.
    fn omissions(&self, records: &[Value]) -> Vec<String> {
        let deployed = [self.records.last(), records.last()].into_iter().flatten();
        let members = deployed.filter(|record| record["info"]["status"] == "deployed").flat_map(manifest_ids);
        let listed = |id: &Id| self.plan.objects().iter().any(|it| it["kind"] == id.kind && it["name"] == id.name);
        let changed = self
            .before
            .iter()
            .filter(|(id, old)| !listed(id) && !same(old.as_ref(), self.sandbox.api.find(id).as_ref()));
        let missing = members.filter(|id| !listed(id)).chain(changed.map(|(id, _)| id.clone()));
        missing.map(|id| format!("{id}: not in the plan")).collect()
    }
}

fn id_of(entry: &Value, release_namespace: &str) -> Id {
    let text = |key: &str| entry[key].as_str().filter(|text| !text.is_empty());
    let [api_version, kind, name] = ["apiVersion", "kind", "name"].map(|key| text(key).unwrap_or_default());
    Id::new(api_version, kind, text("namespace").unwrap_or(release_namespace), name)
}

/// Whether one pointer lies within the other. List positions shift, so any index matches any other.
fn overlap(one: &str, other: &str) -> bool {
    let is_index = |step: &str| step.parse::<usize>().is_ok();
    one.split('/').zip(other.split('/')).all(|(ours, theirs)| ours == theirs || (is_index(ours) && is_index(theirs)))
}

fn same(old: Option<&Value>, new: Option<&Value>) -> bool {
    let essence = |object: &Value| (object["metadata"]["uid"].clone(), settled(object, false));
    old.map(essence) == new.map(essence)
}

/// Compares one entry's action and predicted object with what became of it.
fn outcome_mismatches(entry: &Value, old: Option<&Value>, new: Option<&Value>) -> Vec<String> {
    let action = entry["action"].as_str().unwrap_or_default();
    let new = new.filter(|object| object["metadata"].get("deletionTimestamp").is_none());
    let possible: &[&str] = match (old, new) {
        (Some(_), None) => &["delete"],
        (None, None) => &["delete", "keep", "none"],
        (None, Some(_)) => &["create"],
        (Some(old), Some(new)) if old["metadata"]["uid"] != new["metadata"]["uid"] => &["recreate"],
        _ if same(old, new) => &["none", "keep", "replace", "adopt"],
        _ => &["update", "replace", "adopt"],
    };
    if !possible.contains(&action) {
        let changed = old.zip(new).map(|(old, new)| differences(&settled(old, false), &settled(new, false), false));
        let paths: Vec<_> = changed.into_iter().flatten().map(|difference| difference.path).collect();
        return vec![format!("planned {action} {}, but it was one of {possible:?}, at {paths:?}", entry["changes"])];
    }
    let Some(new) = new.filter(|_| action != "keep") else { return vec![] };
    let created = matches!(action, "create" | "recreate");
    let changes = entry["changes"].as_array().into_iter().flatten();
    let volatile: Vec<_> = changes.filter(|it| it["volatile"] == true).filter_map(|it| it["path"].as_str()).collect();
    let is_volatile =
        |path: &str| volatile.iter().any(|at| !at.is_empty() && format!("{path}/").starts_with(&format!("{at}/")));
    differences(&settled(&entry["after"], created), &settled(new, created), entry["verified"] != true)
        .into_iter()
        .filter(|difference| !is_volatile(&difference.path) && !is_newly_allocated(difference, old))
        .filter(|difference| entry["verified"] == true || !is_respelled(difference))
        .map(|it| format!("{}: planned {:.200}, got {:.200}", it.path, it.planned.to_string(), it.actual.to_string()))
        .collect()
}
