//! Holds a plan against what Helm then really does. It shares no code with the product.
//!
//! It judges the verdict, each object, the hooks that ran, and whether whatever was lost had a
//! `delete-data` risk.
//!
//! [`Sandbox::exact`] does it all. To run something other than plain Helm in the middle, or to
//! check two plans against one run, use [`Sandbox::predict`] and [`Prediction::mismatches`].

mod hooks;
mod losses;
mod objects;

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use self::losses::Holders;
use super::records::{Purged, document_ids, hook_ids, manifest_ids};
use super::report::{items, text};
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
    /// The last record, if an uninstall may delete it.
    purged: Option<Purged>,
    before: BTreeMap<Id, Option<Value>>,
    holders: Holders,
}

impl Sandbox {
    /// Plans `helm VERB ARGUMENTS`, runs it, and fails the test unless the plan was exact. Returns
    /// the plan.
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
        let sandbox = self.in_namespace_of(arguments);
        sandbox.await_bound_claims();
        let mark = self.mark();
        let asked = self.drift(
            &[
                &[command],
                arguments,
                stop,
                &["-o", "json", "--show-objects", "--show-secrets"],
            ]
            .concat(),
        );
        assert_eq!(
            self.writes_since(mark),
            [""; 0],
            "planning wrote to the cluster\n{asked}"
        );
        assert!(
            matches!(asked.code, Some(0 | WOULD_FAIL)),
            "no plan\n{asked}"
        );
        let plan = asked.report();
        assert_eq!(
            asked.code == Some(WOULD_FAIL),
            !plan.blockers().is_empty(),
            "exit code and blockers differ\n{asked}"
        );

        let records = sandbox.records(text(&plan.json["name"]));
        let purged = records
            .last()
            .filter(|_| verb == Verb::Uninstall)
            .map(|last| sandbox.follow_to_purge(last));
        let mut ids: Vec<_> = plan
            .objects()
            .iter()
            .map(|entry| id_of(entry, &sandbox.namespace))
            .collect();
        for record in &records {
            ids.extend(manifest_ids(record));
            ids.extend(
                items(&record["hooks"])
                    .iter()
                    .flat_map(|hook| hook_ids(record, hook)),
            );
        }
        ids.extend(
            arguments
                .iter()
                .flat_map(|word| shipped_crds(&self.folder().join(word), &sandbox.namespace)),
        );
        ids.sort();
        ids.dedup();
        let before: BTreeMap<_, _> = ids
            .into_iter()
            .map(|id| (id.clone(), self.api.find(&id)))
            .collect();
        let holders = Holders::find(
            &self.api,
            &sandbox.namespace,
            &before.values().flatten().collect::<Vec<_>>(),
        );
        let atomic = arguments
            .iter()
            .any(|word| matches!(*word, "--atomic" | "--rollback-on-failure"));
        Prediction {
            plan,
            sandbox,
            verb,
            atomic,
            records,
            purged,
            before,
            holders,
        }
    }

    fn in_namespace_of(&self, arguments: &[&str]) -> Sandbox {
        let mut sandbox = self.clone();
        if let Some(pair) = arguments
            .windows(2)
            .rfind(|pair| matches!(pair[0], "-n" | "--namespace"))
        {
            (sandbox.namespace, sandbox.api) = (pair[1].into(), self.api.in_namespace(pair[1]));
        }
        sandbox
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
            return vec![format!(
                "no blocker, but Helm failed: {}",
                helm.stderr.trim()
            )];
        }
        self.false_statements(helm, true)
    }

    /// The same for a plan made without dry runs, which may miss a blocker but must be right in
    /// what it states.
    pub fn unverified_mismatches(&self, helm: &Output) -> Vec<String> {
        self.false_statements(helm, false)
    }

    fn false_statements(&self, helm: &Output, knows_all_blockers: bool) -> Vec<String> {
        let failed = helm.code != Some(0);
        if !failed && !self.plan.blockers().is_empty() {
            return vec![format!(
                "Helm succeeded despite the blockers {}",
                self.plan.json["blockers"]
            )];
        }
        let mut wrong = self
            .holders
            .lost_without_risk(&self.sandbox.api, &self.plan);
        if failed && self.atomic {
            return wrong;
        }
        let records = self.current_records();
        let progress = match failed {
            false => Progress::Everything,
            true if records == self.records => Progress::Nothing,
            true if knows_all_blockers && self.only_updates_fail(&records) => {
                Progress::AllButDeletions
            }
            true => Progress::Stopped,
        };
        if !failed {
            wrong.extend(self.omissions(&records));
        }
        wrong.extend(self.object_mismatches(progress));
        wrong.extend(self.hook_mismatches(helm, progress, knows_all_blockers));
        if progress == Progress::AllButDeletions {
            // Helm names each object that the server refused. One that it could not patch gets no
            // name, and nor does one that Helm 4.0.0 could not adopt.
            let is_deployed = |record: &&Value| record["info"]["status"] == "deployed";
            let current = self.records.iter().rfind(is_deployed);
            let is_adopted = |blocker: &Value| {
                let mut old = current.into_iter().flat_map(manifest_ids);
                !old.any(|id| blocker["kind"] == id.kind && blocker["name"] == id.name)
            };
            let cannot_adopt = helm.stderr.contains("managedFields must be nil");
            let refused = self
                .plan
                .blockers()
                .iter()
                .filter(|blocker| blocker["reason"] != "invalid")
                .filter(|blocker| !(cannot_adopt && is_adopted(blocker)));
            let unnamed = refused.filter(|blocker| {
                !helm
                    .stderr
                    .contains(blocker["name"].as_str().unwrap_or_default())
            });
            wrong.extend(unnamed.map(|blocker| format!("Helm did not meet the blocker {blocker}")));
        }
        wrong
    }

    /// Whether each blocker is on an object that exists and that the new revision has too.
    fn only_updates_fail(&self, records: &[Value]) -> bool {
        let members = records.last().map(manifest_ids).unwrap_or_default();
        let updates = |blocker: &Value| {
            // A rollback stops at an object that the last revision lacks.
            blocker["reason"] != "not-owned"
                && self.plan.objects().iter().any(|entry| {
                    (&entry["kind"], &entry["name"]) == (&blocker["kind"], &blocker["name"])
                        && entry["source"] == "manifest"
                        && self.before[&self.id_of(entry)].is_some()
                        && members
                            .iter()
                            .any(|id| entry["kind"] == id.kind && entry["name"] == id.name)
                })
        };
        matches!(self.operation(), Verb::Upgrade | Verb::Rollback)
            && self.plan.blockers().iter().all(updates)
    }

    /// What Helm does, since `upgrade --install` may install.
    fn operation(&self) -> Verb {
        let is_new = self
            .records
            .last()
            .is_none_or(|record| record["info"]["status"] == "uninstalled");
        if self.verb == Verb::Upgrade && is_new {
            Verb::Install
        } else {
            self.verb
        }
    }

    fn current_records(&self) -> Vec<Value> {
        self.sandbox.records(text(&self.plan.json["name"]))
    }

    /// The last record as the run left it, or as it was just before the run deleted it.
    fn final_record(&self) -> Option<Value> {
        self.current_records()
            .pop()
            .or_else(|| Some(self.purged.as_ref()?.record()))
    }

    /// Whether the plan has this object from that source too, as when a member of the release
    /// becomes a hook.
    fn has_namesake(&self, entry: &Value, source: &str) -> bool {
        self.plan
            .objects()
            .iter()
            .any(|other| other["source"] == source && self.id_of(other) == self.id_of(entry))
    }

    fn id_of(&self, entry: &Value) -> Id {
        id_of(entry, &self.sandbox.namespace)
    }
}

fn id_of(entry: &Value, release_namespace: &str) -> Id {
    let [api_version, kind, namespace, name] =
        ["apiVersion", "kind", "namespace", "name"].map(|key| text(&entry[key]));
    Id::new(
        api_version,
        kind,
        if namespace.is_empty() {
            release_namespace
        } else {
            namespace
        },
        name,
    )
}

/// The objects in `crds/` of a chart's folder and of its unpacked subcharts.
fn shipped_crds(chart: &Path, namespace: &str) -> Vec<Id> {
    let within = |folder: &str| {
        chart
            .join(folder)
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    };
    let files = within("crds").filter_map(|file| std::fs::read_to_string(file).ok());
    let own = files.flat_map(|manifest| document_ids(&manifest, namespace));
    own.chain(within("charts").flat_map(|subchart| shipped_crds(&subchart, namespace)))
        .collect()
}
