use serde_json::{Value, json};

use super::fixtures::{edited, helm_3, installed, object, plan, strategy};
use crate::config::Config;
use crate::drift::{self, Detail, Scope};
use crate::findings::{Action, Findings, word};
use crate::k8s::object::ObjectId;
use crate::release::ownership::Owner;
use crate::util::helm_version::Version;

fn deployment(spec: Value) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
}

fn drift(stored: &Value, live: &Value, config: &str) -> Vec<String> {
    let settings = Config::parse(config, "config".as_ref()).unwrap().settings("prod", "shop", "eu-1");
    let (id, owner) = (ObjectId::of(live), Owner { release: "shop", namespace: "prod" });
    let scope = Scope { owner, settings: &settings, server_minor: 34, history_is_clean: true };
    let report =
        drift::of_object(&id, &drift::as_sent(stored, &id, owner, Some(live)), Some(live), scope, Detail::default());
    report.changes.iter().map(|change| format!("{} {}", word(change.cause), change.path)).collect()
}

fn actions(findings: &Findings) -> Vec<(&str, Action)> {
    findings.objects.iter().map(|object| (object.api_version.as_str(), object.action)).collect()
}

#[test]
fn an_addition_is_drift_only_from_a_persons_tool() {
    let stored = deployment(json!({}));
    let added_by = |manager| {
        edited(&installed(&stored), manager, json!({"spec": {"paused": true}}), json!({"f:spec": {"f:paused": {}}}))
    };
    assert_eq!(drift(&stored, &added_by("k9s"), ""), ["added spec.paused"]);
    assert_eq!(drift(&stored, &added_by("our-cli"), ""), [""; 0]);
    assert_eq!(drift(&stored, &added_by("our-cli"), "humanManagers: [our-cli]"), ["added spec.paused"]);
}

#[test]
fn what_admission_made_of_helms_own_write_is_not_drift() {
    let stored = deployment(json!({"minReadySeconds": 1}));
    let changed_by = |manager| {
        edited(
            &installed(&stored),
            manager,
            json!({"spec": {"minReadySeconds": 5}}),
            json!({"f:spec": {"f:minReadySeconds": {}}}),
        )
    };
    assert_eq!(drift(&stored, &changed_by("helm"), ""), [""; 0]);
    assert_eq!(drift(&stored, &changed_by("an-operator"), ""), ["edited spec.minReadySeconds"]);
}

#[test]
fn a_rule_hides_a_map_that_holds_only_what_it_names() {
    let stored = deployment(json!({"template": {"metadata": {}}}));
    let fields = json!({"f:spec": {"f:template": {"f:metadata": {"f:annotations": {}}}}});
    let with = |annotations| {
        let patch = json!({"spec": {"template": {"metadata": {"annotations": annotations}}}});
        edited(&installed(&stored), "kubectl-edit", patch, fields.clone())
    };
    let rule = "ignore: [{paths: [/spec/template/metadata/annotations/a]}]";
    assert_eq!(drift(&stored, &with(json!({"a": "1"})), rule), [""; 0]);
    assert_eq!(drift(&stored, &with(json!({"b": "1"})), rule).len(), 1);
}

#[test]
fn a_change_of_api_version_ends_as_each_helm_ends_it() {
    let widget = |version: &str| object(&format!("{{apiVersion: {version}, kind: Widget, metadata: {{name: w}}}}"));
    let (old, next, moved) = (widget("a.example/v1"), widget("a.example/v2"), widget("b.example/v1"));
    let run = |version, live: &[&Value], new: &Value| {
        let live: Vec<_> = live.iter().map(|it| installed(it)).collect();
        plan(&strategy(version), std::slice::from_ref(&old), &live, std::slice::from_ref(new))
    };
    let orphaned = [("b.example/v1", Action::Create), ("a.example/v1", Action::Keep)];
    assert_eq!(actions(&run(Version::new(3, 14, 4), &[&old], &moved)), orphaned);
    assert_eq!(actions(&run(Version::new(3, 19, 0), &[&old], &moved))[1].1, Action::Delete);
    assert_eq!(actions(&run(Version::new(4, 2, 0), &[&old, &next], &next)), [("a.example/v2", Action::None)]);
    assert_eq!(actions(&run(Version::new(4, 0, 0), &[&old, &next], &next)), [("a.example/v1", Action::Delete)]);
}

#[test]
fn the_digest_follows_what_is_overwritten_and_nothing_else() {
    let stored = [deployment(json!({"replicas": 1}))];
    let digest = |patch, field: &str| {
        let live = edited(&installed(&stored[0]), "kubectl-edit", patch, json!({"f:spec": {field: {}}}));
        plan(&helm_3(), &stored, &[live], &stored).digest
    };
    let untouched = digest(json!({}), "f:none");
    assert_eq!(digest(json!({"spec": {"paused": true}}), "f:paused"), untouched);
    let scaled = [2, 3].map(|replicas| digest(json!({"spec": {"replicas": replicas}}), "f:replicas"));
    assert!(scaled[0] != untouched && scaled[0] != scaled[1]);
}
