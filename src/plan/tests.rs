use serde_json::{Value, json};

use super::fixtures::{edited, helm_3, installed, object, plan, plan_with, strategy};
use super::run::pairing::{Hook, Rendered};
use super::{DeletePolicy, HookRun};
use crate::config::Config;
use crate::drift::{self, Detail, Scope};
use crate::findings::{Action, Findings, Operation, word};
use crate::k8s::object::ObjectId;
use crate::release::ownership::Owner;
use crate::util::helm_version::Version;

fn deployment(spec: Value) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
}

fn drift(stored: &Value, live: &Value, config: &str) -> Vec<String> {
    let settings = Config::parse(config, "config".as_ref())
        .unwrap()
        .settings("prod", "shop", "eu-1");
    let (id, owner) = (
        ObjectId::of(live),
        Owner {
            release: "shop",
            namespace: "prod",
        },
    );
    let scope = Scope {
        owner,
        settings: &settings,
        server_minor: 34,
        history_is_clean: true,
    };
    let report = drift::of_object(
        &id,
        &drift::as_sent(stored, &id, owner, Some(live)),
        Some(live),
        scope,
        Detail::default(),
    );
    report
        .changes
        .iter()
        .map(|change| format!("{} {}", word(change.cause), change.path))
        .collect()
}

fn actions(findings: &Findings) -> Vec<(&str, Action)> {
    findings
        .objects
        .iter()
        .map(|object| (object.api_version.as_str(), object.action))
        .collect()
}

#[test]
fn an_addition_is_drift_only_from_a_persons_tool() {
    let stored = deployment(json!({}));
    let added_by = |manager| {
        edited(
            &installed(&stored),
            manager,
            json!({"spec": {"paused": true}}),
            json!({"f:spec": {"f:paused": {}}}),
        )
    };
    assert_eq!(drift(&stored, &added_by("k9s"), ""), ["added spec.paused"]);
    assert_eq!(drift(&stored, &added_by("our-cli"), ""), [""; 0]);
    assert_eq!(
        drift(&stored, &added_by("our-cli"), "humanManagers: [our-cli]"),
        ["added spec.paused"]
    );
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
    assert_eq!(
        drift(&stored, &changed_by("an-operator"), ""),
        ["edited spec.minReadySeconds"]
    );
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
    let widget = |version: &str| {
        object(&format!(
            "{{apiVersion: {version}, kind: Widget, metadata: {{name: w}}}}"
        ))
    };
    let (old, next, moved) = (
        widget("a.example/v1"),
        widget("a.example/v2"),
        widget("b.example/v1"),
    );
    let run = |version, live: &[&Value], new: &Value| {
        let live: Vec<_> = live.iter().map(|it| installed(it)).collect();
        plan(
            &strategy(version),
            std::slice::from_ref(&old),
            &live,
            std::slice::from_ref(new),
        )
    };
    let orphaned = [
        ("b.example/v1", Action::Create),
        ("a.example/v1", Action::Keep),
    ];
    assert_eq!(
        actions(&run(Version::new(3, 14, 4), &[&old], &moved)),
        orphaned
    );
    assert_eq!(
        actions(&run(Version::new(3, 19, 0), &[&old], &moved))[1].1,
        Action::Delete
    );
    assert_eq!(
        actions(&run(Version::new(4, 2, 0), &[&old, &next], &next)),
        [("a.example/v2", Action::None)]
    );
    assert_eq!(
        actions(&run(Version::new(4, 0, 0), &[&old, &next], &next)),
        [("a.example/v1", Action::Delete)]
    );
}

#[test]
fn the_digest_follows_what_is_overwritten_and_nothing_else() {
    let stored = [deployment(json!({"replicas": 1}))];
    let digest = |patch, field: &str| {
        let live = edited(
            &installed(&stored[0]),
            "kubectl-edit",
            patch,
            json!({"f:spec": {field: {}}}),
        );
        plan(&helm_3(), &stored, &[live], &stored).digest
    };
    let untouched = digest(json!({}), "f:none");
    assert_eq!(
        digest(json!({"spec": {"paused": true}}), "f:paused"),
        untouched
    );
    let scaled =
        [2, 3].map(|replicas| digest(json!({"spec": {"replicas": replicas}}), "f:replicas"));
    assert!(scaled[0] != untouched && scaled[0] != scaled[1]);
}

fn named(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn service(name: &str, node_port: u16) -> Value {
    named(
        "v1",
        "Service",
        name,
        json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": node_port}]}),
    )
}

fn hook(object: &Value, events: &[&str], before_creation: bool, on_success: bool) -> Hook {
    let events = events.iter().map(|event| (*event).to_owned()).collect();
    let run = HookRun {
        events,
        delete_policy: DeletePolicy {
            before_creation,
            on_success,
        },
        ..HookRun::default()
    };
    Hook {
        rendered: Rendered {
            object: object.clone(),
            volatile: Vec::new(),
        },
        run,
    }
}

fn blocked(findings: &Findings) -> Vec<&str> {
    findings
        .blockers
        .iter()
        .map(|blocker| blocker.subject.name.as_str())
        .collect()
}

fn risks(findings: &Findings) -> Vec<String> {
    findings
        .risks
        .iter()
        .map(|risk| format!("{} {}", risk.reason, risk.subject.name))
        .collect()
}

#[test]
fn a_node_port_can_pass_only_to_a_later_service() {
    let stored = [service("a", 30001), service("b", 30002)];
    let upgrade = |a, b| {
        plan(
            &helm_3(),
            &stored,
            &stored.each_ref().map(installed),
            &[service("a", a), service("b", b)],
        )
    };
    assert_eq!(blocked(&upgrade(30003, 30001)), [""; 0]);
    assert_eq!(blocked(&upgrade(30002, 30003)), ["a"]);
    assert_eq!(blocked(&upgrade(30002, 30001)), ["a", "b"]);
    assert_eq!(blocked(&upgrade(30003, 30003)), ["b"]);
}

#[test]
fn a_spent_hook_frees_its_room_in_a_quota_and_a_deletion_comes_too_late() {
    let quota = json!({"metadata": {"name": "room", "namespace": "prod"}, "status": {"hard": {"services": "2"}, "used": {"services": "1"}}});
    let stored = [service("old", 30001)];
    let upgrade = |new: &[Value], hooks| {
        plan_with(
            &helm_3(),
            &stored,
            &[installed(&stored[0])],
            new,
            hooks,
            std::slice::from_ref(&quota),
        )
    };
    let (new, probe) = (
        [service("a", 30002), service("b", 30003)],
        service("probe", 30004),
    );
    assert_eq!(blocked(&upgrade(&new, Vec::new())), ["b"]);
    assert_eq!(
        blocked(&upgrade(
            &new[..1],
            vec![hook(&probe, &["pre-upgrade"], true, true)]
        )),
        [""; 0]
    );
    assert_eq!(
        blocked(&upgrade(
            &new[..1],
            vec![hook(&probe, &["pre-upgrade"], true, false)]
        )),
        ["a"]
    );
    assert_eq!(
        blocked(&upgrade(
            &new[..1],
            vec![hook(&probe, &["post-upgrade"], true, false)]
        )),
        [""; 0]
    );
}

#[test]
fn a_hook_on_two_events_meets_itself_unless_it_is_deleted_in_between() {
    let job = named("batch/v1", "Job", "twice", json!({}));
    let run = |before, on_success| {
        plan_with(
            &helm_3(),
            &[],
            &[],
            &[],
            vec![hook(
                &job,
                &["pre-upgrade", "post-upgrade"],
                before,
                on_success,
            )],
            &[],
        )
    };
    assert_eq!(
        [run(false, false), run(true, false), run(false, true)].map(|it| it.blockers.len()),
        [1, 0, 0]
    );
}

#[test]
fn a_claim_is_at_risk_wherever_it_is_deleted() {
    let claim = [named("v1", "PersistentVolumeClaim", "data", json!({}))];
    let live = [installed(&claim[0])];
    assert_eq!(
        risks(&plan(&helm_3(), &claim, &live, &[])),
        ["delete-data data"]
    );
    assert_eq!(risks(&plan(&helm_3(), &claim, &live, &claim)), [""; 0]);
    let mut helm_4 = strategy(Version::new(4, 2, 0));
    helm_4.flags.server_side = Some(true);
    let as_hook = |on_success| {
        risks(&plan_with(
            &helm_4,
            &[],
            &live,
            &[],
            vec![hook(&claim[0], &["pre-upgrade"], false, on_success)],
            &[],
        ))
    };
    assert_eq!(
        [as_hook(true), as_hook(false)],
        [vec!["delete-data data"], vec![]]
    );
}

#[test]
fn a_refused_object_keeps_its_risks_unless_helm_never_gets_to_it() {
    let selecting = |app: &str| deployment(json!({"selector": {"matchLabels": {"app": app}}}));
    let mut live = installed(&selecting("a"));
    live["metadata"]["annotations"]["meta.helm.sh/release-name"] = "other".into();
    let mut forced = helm_3();
    (forced.flags.force, forced.flags.take_ownership) = (true, true);
    let findings = plan(&forced, &[], std::slice::from_ref(&live), &[selecting("b")]);
    assert_eq!(
        (blocked(&findings), risks(&findings)),
        (
            vec!["web"],
            vec!["replace web".into(), "take-ownership web".into()]
        )
    );
    assert_eq!(
        risks(&plan(&helm_3(), &[], &[live], &[selecting("b")])),
        [""; 0]
    );
}

#[test]
fn only_the_newest_helm_leaves_anothers_object_on_uninstall() {
    let stored = [deployment(json!({}))];
    let mut live = installed(&stored[0]);
    live["metadata"]["annotations"]["meta.helm.sh/release-name"] = "other".into();
    let uninstall = |minor| {
        let mut strategy = strategy(Version::new(4, minor, 0));
        strategy.state.operation = Operation::Uninstall;
        let findings = plan(&strategy, &stored, std::slice::from_ref(&live), &[]);
        (findings.objects[0].action, findings.risks.len())
    };
    assert_eq!(
        [uninstall(2), uninstall(3)],
        [(Action::Delete, 1), (Action::Keep, 0)]
    );
}
