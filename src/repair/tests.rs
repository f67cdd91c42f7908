use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::undo::{Part, undo};
use super::{Action, ApiType, Mask, Obstacle, Rules, mapfile, removal, repair, unlock};
use crate::config::{Config, Rule};
use crate::k8s::api::Resource;
use crate::k8s::object::{ObjectId, group_of};
use crate::redact::Secrets;
use crate::release::{Record, Status, manifest};

const MODERN: &str = "v1 ConfigMap Secret, apps/v1 Deployment DaemonSet, networking.k8s.io/v1 Ingress, batch/v1 CronJob, \
                      rbac.authorization.k8s.io/v1 ClusterRole, autoscaling/v1 HorizontalPodAutoscaler";

/// `served` is a list such as "v1 Secret Service, apps/v1 Deployment". A version without kinds does
/// not answer.
fn rules(served: &str) -> Rules {
    let mut rules = Rules::default();
    for entry in served.split(", ") {
        let mut words = entry.split(' ');
        let version = words.next().unwrap();
        let kinds: Vec<Resource> = words
            .map(|kind| Resource::new(version, kind, "", true))
            .collect();
        rules.catalog.insert(
            version,
            if kinds.is_empty() {
                Err("503".into())
            } else {
                Ok(kinds)
            },
        );
        rules
            .versions
            .entry(group_of(version).into())
            .or_default()
            .push(version.into());
    }
    rules
}

fn masked_diffs(record: &Record, masks: &[Rule]) -> String {
    let mut secrets = Secrets::default();
    secrets.learn_record(record, masks);
    let mask = Mask {
        rules: masks,
        namespace: record.namespace(),
        secrets: &secrets.into(),
    };
    repair(record, &rules(MODERN))
        .edits
        .iter()
        .flat_map(|edit| mask.texts([&edit.before, &edit.after]))
        .collect()
}

fn of(text: &str) -> ApiType {
    let (api_version, kind) = text.split_once(' ').unwrap();
    ApiType {
        api_version: api_version.into(),
        kind: kind.into(),
    }
}

fn action(rules: &Rules, text: &str) -> Option<Action> {
    rules.decide(&of(text)).map(|decision| decision.action)
}

fn to(text: &str) -> Option<Action> {
    Some(Action::Convert(of(text)))
}

fn left(obstacle: Obstacle) -> Option<Action> {
    Some(Action::Leave(obstacle))
}

fn record(manifest: &str, hooks: &[&str]) -> Record {
    let hook = |(index, manifest)| json!({"name": format!("hook{index}"), "manifest": manifest});
    let hooks: Vec<Value> = hooks.iter().enumerate().map(hook).collect();
    let info = json!({"status": "pending-upgrade", "description": "Preparing"});
    let json =
        json!({"name": "a", "namespace": "b", "manifest": manifest, "hooks": hooks, "info": info});
    Record::from_json(&json.to_string()).unwrap()
}

fn repaired(manifest: &str) -> String {
    repair(&record(manifest, &[]), &rules(MODERN))
        .record
        .unwrap()
        .manifest()
        .to_owned()
}

#[test]
fn chains_end_at_the_newest_served_version() {
    let flow = |version: &str| format!("flowcontrol.apiserver.k8s.io/{version} FlowSchema");
    let served = rules(&format!("{}, {}", flow("v1beta2"), flow("v1beta3")));
    assert_eq!(action(&served, &flow("v1beta1")), to(&flow("v1beta3")));
    assert_eq!(action(&served, &flow("v1beta2")), None);
    let policy = "extensions/v1beta1 PodSecurityPolicy";
    assert_eq!(
        action(&rules("policy/v1beta1 PodSecurityPolicy"), policy),
        to("policy/v1beta1 PodSecurityPolicy")
    );
    assert_eq!(action(&rules(MODERN), policy), Some(Action::Drop));
    let ingress = removal("extensions/v1beta1", "Ingress").unwrap();
    assert_eq!(
        (ingress.removed_in, ingress.successor),
        (22, Some("networking.k8s.io/v1"))
    );
}

#[test]
fn alphas_and_the_betas_of_later_versions_are_known() {
    let mut rules = rules(
        "admissionregistration.k8s.io/v1beta1 MutatingAdmissionPolicy, admissionregistration.k8s.io/v1 \
         MutatingAdmissionPolicy, networking.k8s.io/v1 ServiceCIDR, storagemigration.k8s.io/v1beta1 StorageVersionMigration",
    );
    assert_eq!(
        action(&rules, "networking.k8s.io/v1alpha1 ServiceCIDR"),
        to("networking.k8s.io/v1 ServiceCIDR")
    );
    assert_eq!(
        action(&rules, "networking.k8s.io/v1alpha1 ClusterCIDR"),
        Some(Action::Drop)
    );
    assert_eq!(
        action(&rules, "resource.k8s.io/v1alpha2 ResourceClaimTemplate"),
        Some(Action::Drop)
    );
    let migration = "{apiVersion: storagemigration.k8s.io/v1alpha1, kind: StorageVersionMigration, \
                     spec: {resource: {group: apps, version: v1, resource: deployments}}}";
    let repaired = repair(&record(migration, &[]), &rules).record.unwrap();
    let spec = json!({"resource": {"group": "apps", "resource": "deployments"}});
    assert_eq!(
        manifest::objects(repaired.manifest()).unwrap()[0]["spec"],
        spec
    );

    let policy = "admissionregistration.k8s.io/v1beta1 MutatingAdmissionPolicy";
    rules.target = Some(39);
    assert_eq!(action(&rules, policy), None);
    rules.target = Some(40);
    assert_eq!(
        action(&rules, policy),
        to("admissionregistration.k8s.io/v1 MutatingAdmissionPolicy")
    );
}

#[test]
fn discovery_has_the_last_word() {
    let autoscaler = "autoscaling/v2beta1 HorizontalPodAutoscaler";
    assert_eq!(
        action(&rules(MODERN), autoscaler),
        left(Obstacle::NoSuccessor)
    );
    assert_eq!(
        action(&rules("autoscaling/v2"), autoscaler),
        left(Obstacle::Unavailable)
    );
    let mut down = rules("metrics.example.com/v1, metrics.example.com/v2 Other");
    down.drop_missing = true;
    assert_eq!(
        action(&down, "metrics.example.com/v1 Usage"),
        left(Obstacle::Unavailable)
    );
    assert_eq!(
        action(&down, "metrics.example.com/v0 Usage"),
        left(Obstacle::Unavailable)
    );
}

#[test]
fn a_custom_resource_moves_to_the_served_version_and_is_dropped_only_on_request() {
    let mut rules = rules("example.com/v2 Widget, example.com/v1 Widget");
    assert_eq!(
        action(&rules, "example.com/v1alpha1 Widget"),
        to("example.com/v2 Widget")
    );
    assert_eq!(
        action(&rules, "example.com/v1 Gadget"),
        left(Obstacle::MissingCrd)
    );
    rules.drop_missing = true;
    assert_eq!(action(&rules, "example.com/v1 Gadget"), Some(Action::Drop));
    assert_eq!(action(&rules, "batch/v9 Job"), left(Obstacle::NoSuccessor));
}

#[test]
fn looking_ahead_repairs_only_what_will_last() {
    let mut rules = rules(
        "autoscaling/v2beta1 HorizontalPodAutoscaler, autoscaling/v2beta2 HorizontalPodAutoscaler, \
         policy/v1beta1 PodSecurityPolicy",
    );
    let autoscaler = "autoscaling/v2beta1 HorizontalPodAutoscaler";
    let expected = [
        None,
        to("autoscaling/v2beta2 HorizontalPodAutoscaler"),
        left(Obstacle::AfterUpgrade),
    ];
    for (target, expected) in (24..).zip(expected) {
        rules.target = Some(target);
        assert_eq!(action(&rules, autoscaler), expected);
    }
    assert_eq!(
        action(&rules, "policy/v1beta1 PodSecurityPolicy"),
        left(Obstacle::AfterUpgrade)
    );
}

#[test]
fn a_mapping_applies_only_once_its_source_is_gone() {
    let file = "mappings:\n- {from: {apiVersion: old.io/v1, kind: route}, to: {apiVersion: new.io/v1, kind: ROUTE}}\n\
                - {from: {apiVersion: a.io/v1}, to: {apiVersion: b.io/v1}}\n\
                - {from: {apiVersion: b.io/v1}, to: {apiVersion: a.io/v1}}";
    let with_file = |served| Rules {
        mappings: mapfile::parse(file, "file").unwrap(),
        ..rules(served)
    };
    assert_eq!(
        action(
            &with_file("old.io/v1 Route, new.io/v1 Route"),
            "old.io/v1 Route"
        ),
        None
    );
    assert_eq!(
        action(&with_file("new.io/v1 Route"), "old.io/v1 Route"),
        to("new.io/v1 Route")
    );
    assert_eq!(
        action(&with_file(MODERN), "old.io/v1 Route"),
        left(Obstacle::MissingCrd)
    );
    assert_eq!(
        action(&with_file(MODERN), "a.io/v1 Loop"),
        left(Obstacle::MissingCrd)
    );
}

#[test]
fn the_three_mapping_formats_agree() {
    let ours = "mappings:\n- from: {apiVersion: a.io/v1, kind: A}\n  to: {apiVersion: a.io/v2, kind: A}\n  removedIn: 1.30\n\
                - from: {apiVersion: a.io/v1, kind: B}\n";
    let mapkubeapis = r#"mappings:
  - deprecatedAPI: "kind: A\r\napiVersion: \"a.io/v1\"\r\n"
    newAPI: "apiVersion: a.io/v2\nkind: A"
    deprecatedInVersion: v1.20
    removedInVersion: 1.30
  - {deprecatedAPI: "apiVersion: a.io/v1\nkind: B\n", newAPI: "", removedInVersion: ""}
"#;
    let pluto = "deprecated-versions:\n\
                 - {version: a.io/v1, kind: A, replacement-api: a.io/v2, removed-in: v1.30.0, component: k8s}\n\
                 - {version: a.io/v1, kind: B, replacement-api: '', removed-in: v1.6.0, component: other}\n\
                 - {version: a.io/v1, kind: OnlyDeprecated, replacement-api: '', removed-in: ''}\n\
                 - {version: batch/v1beta1, kind: CronJob, replacement-api: '', removed-in: v1.25.0}\n\
                 target-versions: {k8s: v1.25.0}";
    let mut expected = mapfile::parse(ours, "ours").unwrap();
    assert_eq!(expected[0].removed_in.unwrap().minor, 30);
    let saved_on_windows = format!("\u{feff}---\r\n{}", mapkubeapis.replace('\n', "\r\n"));
    assert_eq!(
        mapfile::parse(&saved_on_windows, "Map.yaml").unwrap(),
        expected
    );
    expected[0].to.as_mut().unwrap().kind = None;
    assert_eq!(mapfile::parse(pluto, "versions.yaml").unwrap(), expected);
}

#[test]
fn a_wrong_mapping_file_is_refused_with_its_line() {
    let complaint = |text: &str| mapfile::parse(text, "file").unwrap_err().message;
    let misspelt =
        complaint("mappings:\n- deprecatedAPI: 'apiVersion: a'\n  newApi: 'apiVersion: b'\n");
    assert!(
        misspelt.starts_with("file, line 3") && misspelt.contains("newApi"),
        "{misspelt}"
    );
    assert!(complaint("mappings:\n- deprecatedAPI: a.io/v1\n").contains("line 2"));
    assert_eq!(complaint("mapping: []"), "file holds no mappings");
    assert!(complaint(&"#".repeat(5 << 20)).contains("limit"));
    assert!(
        complaint(&format!("mappings: {}{}", "[".repeat(99), "]".repeat(99))).contains("limit")
    );
}

#[test]
fn objects_are_found_however_they_are_written() {
    for (stored, old, new) in [
        (
            "apiVersion: \"extensions/v1beta1\"\nkind: \"Ingress\"\n",
            "extensions/v1beta1",
            "networking.k8s.io/v1",
        ),
        (
            "kind: ClusterRole\nmetadata: {}\napiVersion: rbac.authorization.k8s.io/v1beta1",
            "v1beta1",
            "v1",
        ),
        (
            "apiVersion: apps/v1beta2 # for old clusters\nkind: DaemonSet\n",
            "v1beta2",
            "v1",
        ),
        (
            "---\r\n# Source: a\r\napiVersion: apps/v1beta1\r\nkind: Deployment\r\n",
            "v1beta1",
            "v1",
        ),
        (
            "{\"apiVersion\":\"batch/v1beta1\",\"kind\":\"CronJob\"}\n",
            "v1beta1",
            "v1",
        ),
        (
            "apiVersion: v1\nkind: List\nitems:\n- items:\n  - {apiVersion: batch/v1beta1, kind: CronJob}\n",
            "v1beta1",
            "v1",
        ),
    ] {
        assert_eq!(repaired(stored), stored.replace(old, new));
    }
}

#[test]
fn strings_and_other_documents_stay_as_they_are() {
    let other = "---\napiVersion:   v1\nkind: ConfigMap\ndata:\n  a: |\n    apiVersion: batch/v1beta1\n    kind: CronJob\n\n";
    let policy = "---\n# Source: psp\napiVersion: policy/v1beta1\nkind: PodSecurityPolicy\n";
    assert_eq!(
        repaired(&format!("{other}{policy}---\n[broken\n{other}")),
        format!("{other}---\n[broken\n{other}")
    );
    assert!(
        repair(&record(other, &[other]), &rules(MODERN))
            .record
            .is_none()
    );
}

#[test]
fn items_of_a_typed_list_get_a_type_of_their_own() {
    let list = "apiVersion: batch/v1beta1\nkind: CronJobList\nitems:\n- metadata: {name: a}\n";
    assert_eq!(
        manifest::objects(&repaired(list)).unwrap()[0]["apiVersion"],
        "batch/v1"
    );
}

#[test]
fn a_diff_hides_secrets_and_masked_values_wherever_they_move() {
    let manifest = "apiVersion: v1\nkind: List\nitems:\n\
        - {apiVersion: v1, kind: Secret, stringData: {a: pin, b: hunter2}} # was hunter1\n\
        - {apiVersion: extensions/v1beta1, kind: Ingress, spec: {backend: {serviceName: covert}}}\n\
        ---\napiVersion: batch/v1beta1\nkind: CronJob\nurl: db://hunter2@host\n";
    let config = Config::parse("mask: [{paths: [/spec/backend]}]", "config".as_ref()).unwrap();
    let (record, masks) = (record(manifest, &[]), config.settings("b", "a", "").mask);
    let shown = masked_diffs(&record, &masks);
    assert!(
        shown.contains("defaultBackend") && shown.contains("db://(hidden)@host"),
        "{shown}"
    );
    assert!(
        !["pin", "hunter", "covert"]
            .iter()
            .any(|secret| shown.contains(secret)),
        "{shown}"
    );
}

#[test]
fn a_diff_hides_what_a_plan_hides() {
    let secret = "{apiVersion: v1, kind: Secret, stringData: {key: \"covert one\\ncovert two\"}}";
    let job = "apiVersion: batch/v1beta1\nkind: CronJob\nmetadata:\n  annotations:\n   ";
    let stale = "{apiVersion: batch/v1beta1, kind: CronJob}";
    let manifests = [
        format!("{secret}\n---\n{job} key: |-\n      covert one\n      covert two\n"),
        format!("{job} kapp.k14s.io/original: covert\n"),
        format!(
            "{{apiVersion: v1, kind: List, items: [{stale}, {{apiVersion: v1, kind: Secret, stringdata: covert}}]}}"
        ),
        "{apiVersion: batch/v1beta1, kind: CronJobList, items: [{spec: {schedule: covert}}]}"
            .to_owned(),
    ];
    let config = Config::parse(
        "mask: [{paths: [/spec/schedule], target: {kind: CronJob}}]",
        "config".as_ref(),
    )
    .unwrap();
    for manifest in manifests {
        let (record, masks) = (record(&manifest, &[]), config.settings("b", "a", "").mask);
        let shown = masked_diffs(&record, &masks);
        assert!(
            shown.contains("batch/v1\n") && shown.contains("(hidden)") && !shown.contains("covert"),
            "{shown}"
        );
    }
}

#[test]
fn leftovers_are_what_the_deployed_revision_lacks() {
    let map = |name: &str| {
        format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}\n")
    };
    let (dead, deployed) = (
        record(&(map("old") + &map("new")), &[]),
        record(&map("old, namespace: b"), &[]),
    );
    let names = |ids: Vec<ObjectId>| ids.into_iter().map(|id| id.name).collect::<Vec<_>>();
    assert_eq!(
        names(unlock::possible_leftovers(&dead, Some(&deployed))),
        ["new"]
    );
    assert_eq!(
        names(unlock::possible_leftovers(&dead, None)),
        ["old", "new"]
    );
}

#[test]
fn undo_restores_each_part_that_has_not_changed_again() {
    let (job, policy) = (
        "{apiVersion: batch/v1beta1, kind: CronJob}",
        "{apiVersion: policy/v1beta1, kind: PodSecurityPolicy}",
    );
    let original = record(job, &[policy, job]);
    let mut fixed = repair(&original, &rules(MODERN)).record.unwrap();
    assert_eq!(fixed.hooks().len(), 1);
    unlock::mark_failed(&mut fixed, Status::PendingUpgrade);
    let store = |record: &Record| {
        record
            .to_storage(
                &json!({"metadata": {"uid": "1", "labels": {"status": record.status().name()}}}),
            )
            .unwrap()
    };
    let (before, after) = (store(&original), store(&fixed));
    assert_eq!(
        undo(&before, &after, &after).unwrap().object.as_ref(),
        Some(&before)
    );
    assert_eq!(undo(&before, &after, &before).unwrap().object, None);

    let ran = fixed.to_json().replace(
        r#""name":"hook1""#,
        r#""name":"hook1","last_run":{"phase":"Running"}"#,
    );
    let mut later = Record::from_json(&ran).unwrap();
    later.set_status(Status::Superseded, "Replaced");
    let undone = undo(&before, &after, &store(&later)).unwrap();
    assert_eq!(
        (undone.restored, undone.refused),
        (vec![Part::Manifest, Part::Hooks], vec![Part::Status])
    );
    let restored = Record::from_storage(&undone.object.unwrap()).unwrap();
    assert_eq!(
        (restored.manifest(), restored.hooks()),
        (job, original.hooks())
    );
    assert_eq!(
        (restored.status(), restored.running_hooks().count()),
        (Status::Superseded, 1)
    );

    let mut reinstalled = after.clone();
    reinstalled["metadata"]["uid"] = "2".into();
    assert!(undo(&before, &after, &reinstalled).is_err());
}

fn any_document() -> impl Strategy<Value = String> {
    let types = [
        "extensions/v1beta1 Ingress",
        "apps/v1beta1 Deployment",
        "policy/v1beta1 PodSecurityPolicy",
        "v1 Secret",
    ];
    let bodies = [
        "",
        "spec:\n  backend: # default\n    serviceName: a\n    servicePort: 80\n",
        "spec:\n  rules:\n  - http:\n      paths:\n      - backend: &b {serviceName: a, servicePort: http}\n      - backend: *b\n",
        "spec:\n  template:\n    metadata:\n      labels:\n        yes: 'no'\n    text: |+\n      kept\n\n",
    ];
    let choices = (
        prop::sample::select(types.to_vec()),
        prop::sample::select(bodies.to_vec()),
        any::<[bool; 3]>(),
    );
    choices.prop_map(|(api_type, body, [is_body_first, is_in_list, has_crlf])| {
        let ApiType { api_version, kind } = of(api_type);
        let header = format!("apiVersion: {api_version}\nkind: {kind}\n");
        let mut text = if is_body_first {
            format!("{body}{header}")
        } else {
            header + body
        };
        if is_in_list {
            text = format!(
                "apiVersion: v1\nkind: List\nitems:\n- {}\n",
                text.replace('\n', "\n  ")
            );
        }
        format!("---\n{text}").replace('\n', if has_crlf { "\r\n" } else { "\n" })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_repair_is_complete_and_idempotent(documents in prop::collection::vec(any_document(), 1..5)) {
        let (rules, original) = (rules(MODERN), record(&documents.concat(), &[&documents[0]]));
        let once = repair(&original, &rules).record.unwrap_or(original);
        let objects = manifest::objects(once.manifest()).unwrap();
        prop_assert_eq!(objects.len(), documents.iter().filter(|text| !text.contains("PodSecurityPolicy")).count());
        prop_assert!(objects.iter().all(|object| rules.catalog.target(&ObjectId::of(object), "b").is_some()));
        let twice = repair(&once, &rules);
        prop_assert!(twice.record.is_none() && twice.edits.is_empty() && twice.unreadable.is_empty());
    }
}
