use serde_json::Value;

use super::*;
use crate::plan::Strategy;
use crate::plan::explain::conclude;
use crate::plan::fixtures::{helm_3, installed, object, predicted};

/// Each warning of an upgrade, where the cluster has nothing else and answers `pods` for any pod.
fn warnings(strategy: &Strategy, old: &[Value], new: &[Value], pods: Answer) -> Vec<String> {
    let live: Vec<_> = old.iter().map(installed).collect();
    let steps = predicted(strategy, old, &live, new, Vec::new(), &[]);
    let (findings, mut neighbours) = (
        conclude(Default::default(), &steps, strategy),
        Neighbours::default(),
    );
    loop {
        let (warnings, _) = find(&Scene::new(
            &steps,
            &findings.objects,
            strategy,
            None,
            &neighbours,
        ));
        let questions = neighbours.take_open_questions();
        if questions.is_empty() {
            return warnings
                .iter()
                .map(|it| format!("{} {}: {}", it.reason, it.subject, it.message))
                .collect();
        }
        neighbours.learn(questions.into_iter().map(|it| match it {
            Question::TryPod { .. } => (it, pods.clone()),
            _ => (it, Answer::Objects(Vec::new())),
        }));
    }
}

fn web(pod: &str) -> Value {
    object(&format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{template: {{spec: {{{pod}}}}}}}}}"
    ))
}

#[test]
fn an_api_is_deprecated_unless_the_target_version_still_has_it() {
    let job = [object(
        "{apiVersion: batch/v1beta1, kind: CronJob, metadata: {name: nightly}}",
    )];
    let for_target = |target: Option<&str>| {
        let mut strategy = helm_3();
        strategy.flags.target_version = target.map(|it| it.parse().unwrap());
        warnings(&strategy, &job, &job, Answer::Unknown)
    };
    assert_eq!(
        for_target(None),
        ["deprecated-api CronJob/nightly: Kubernetes 1.25 removes batch/v1beta1"]
    );
    assert_eq!(
        (
            for_target(Some("1.24")).len(),
            for_target(Some("1.25")).len()
        ),
        (0, 1)
    );
}

#[test]
fn a_refusal_is_discarded_if_the_run_changes_its_cause() {
    let limits = |cpu: u8| {
        object(&format!(
            "{{apiVersion: v1, kind: LimitRange, metadata: {{name: l}}, spec: {{limits: [{{max: {{cpu: {cpu}}}}}]}}}}"
        ))
    };
    let with_limit = |cpu| {
        let refusal = Answer::Refused(
            "pods \"web-x\" is forbidden: maximum cpu usage per Container is 1".into(),
        );
        warnings(&helm_3(), &[limits(1)], &[limits(cpu), web("")], refusal)
    };
    assert_eq!(
        with_limit(1),
        [
            "pods-refused Deployment/web: its new pods will be refused: maximum cpu usage per Container is 1"
        ]
    );
    assert_eq!(with_limit(2), [""; 0]);
}

#[test]
fn a_secret_is_not_missing_if_an_operator_may_make_it() {
    let user = web("containers: [{name: web, envFrom: [{secretRef: {name: web-login}}]}]");
    let beside = |resource: &str| {
        warnings(
            &helm_3(),
            &[],
            &[user.clone(), object(resource)],
            Answer::Unknown,
        )
        .len()
    };
    assert_eq!(
        beside(
            "{apiVersion: external-secrets.io/v1, kind: ExternalSecret, metadata: {name: vault}, spec: {target: {name: web-login}}}"
        ),
        0
    );
    assert_eq!(
        beside(
            "{apiVersion: external-secrets.io/v1, kind: ExternalSecret, metadata: {name: vault}, spec: {target: {name: other}}}"
        ),
        1
    );
    assert_eq!(
        beside(
            "{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: web}}"
        ),
        1
    );
}

#[test]
fn a_template_of_any_shape_is_checked_without_a_panic() {
    for pod in [
        "containers: 1, volumes: x",
        "containers: [1, {resources: [], env: [2]}], volumes: [3], serviceAccountName: []",
    ] {
        assert_eq!(
            warnings(&helm_3(), &[web("")], &[web(pod)], Answer::Unknown),
            [""; 0]
        );
    }
}
