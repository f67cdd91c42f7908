//! Fields that a server knows and drops, as a plan without dry runs predicts them.

use serde_json::Value;

use super::fixtures::*;
use crate::support::{Helm, Id, Kubernetes, Lab, SKIP_OPENAPI, Sandbox, Verb};

/// An object, and for each place in it the gated fields that the upgrade adds there.
fn additions() -> Vec<(String, Vec<(String, &'static str)>)> {
    let in_pod = |path: &str| format!("/spec/template/spec{path}");
    let term = "{topologyKey: zone, labelSelector: {}}";
    let pod = format!(
        "initContainers: [{{name: side, image: 'shop/side:1'}}], volumes: [{{name: v, emptyDir: {{}}}}], \
         securityContext: {{runAsUser: 1}}, \
         affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}, \
         topologySpreadConstraints: [{{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {{}}}}]"
    );
    let container = "livenessProbe: {tcpSocket: {port: 80}}, resources: {limits: {cpu: 1}}, \
        lifecycle: {postStart: {exec: {command: [a]}}}, volumeMounts: [{name: v, mountPath: /v, readOnly: true}]";
    let spec = |fields| vec![("/spec".to_owned(), fields)];
    vec![
        (
            deployment("", &pod, container),
            vec![
                (
                    in_pod(""),
                    "os: {name: linux}, hostUsers: true, schedulingGates: [{name: a}], hostnameOverride: a, \
                    resources: {limits: {cpu: '2'}}, resourceClaims: [{name: gpu, resourceClaimName: gpu}]",
                ),
                (
                    in_pod("/securityContext"),
                    "supplementalGroupsPolicy: Strict, seLinuxChangePolicy: Recursive",
                ),
                (in_pod("/initContainers/0"), "restartPolicy: Always"),
                (
                    in_pod("/containers/0"),
                    "resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]",
                ),
                (in_pod("/containers/0/resources"), "claims: [{name: gpu}]"),
                (in_pod("/containers/0/lifecycle"), "stopSignal: SIGINT"),
                (
                    in_pod("/containers/0/livenessProbe"),
                    "terminationGracePeriodSeconds: 5",
                ),
                (
                    in_pod("/containers/0/volumeMounts/0"),
                    "recursiveReadOnly: IfPossible",
                ),
                (
                    in_pod(
                        "/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution/0",
                    ),
                    "namespaceSelector: {matchLabels: {a: b}}, matchLabelKeys: [a], mismatchLabelKeys: [b]",
                ),
                (
                    in_pod("/topologySpreadConstraints/0"),
                    "minDomains: 2, nodeAffinityPolicy: Ignore, nodeTaintsPolicy: Honor, matchLabelKeys: [a]",
                ),
            ],
        ),
        (
            workload(
                "StatefulSet",
                "replicas: 0, serviceName: db, updateStrategy: {rollingUpdate: {partition: 1}}",
                "",
                "",
            ),
            vec![
                (
                    "/spec".into(),
                    "ordinals: {start: 1}, \
                    persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}",
                ),
                (
                    "/spec/updateStrategy/rollingUpdate".into(),
                    "maxUnavailable: 2",
                ),
            ],
        ),
        (
            object(
                "batch/v1",
                "CronJob",
                "spec: {schedule: '0 0 1 1 *', suspend: true, jobTemplate: {spec: {completions: 2, \
                template: {spec: {restartPolicy: Never, containers: [{name: main, image: 'shop/job:1'}]}}}}}",
            ),
            vec![
                ("/spec".into(), "timeZone: Etc/UTC"),
                (
                    "/spec/jobTemplate/spec".into(),
                    "completionMode: Indexed, backoffLimitPerIndex: 1, maxFailedIndexes: 1, \
                    podReplacementPolicy: Failed, managedBy: example.com/queue, successPolicy: {rules: [{succeededCount: 1}]}, \
                    podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: In, values: [1]}}]}",
                ),
            ],
        ),
        (
            service("ports: [{port: 80}]"),
            spec("internalTrafficPolicy: Local, trafficDistribution: PreferClose"),
        ),
        (
            object(
                "policy/v1",
                "PodDisruptionBudget",
                "spec: {minAvailable: 1}",
            ),
            spec("unhealthyPodEvictionPolicy: AlwaysAllow"),
        ),
        (
            object(
                "networking.k8s.io/v1",
                "NetworkPolicy",
                "spec: {podSelector: {}, ingress: [{ports: [{port: 80}]}]}",
            ),
            vec![("/spec/ingress/0/ports/0".into(), "endPort: 90")],
        ),
    ]
}

/// The fields that the server dropped. The plan must have dropped these and no others.
fn dropped_by(sandbox: &Sandbox) -> Vec<String> {
    let (mut old, mut new, mut added) = (Vec::new(), Vec::new(), Vec::new());
    for (manifest, places) in additions() {
        let mut object = yaml(&named("gated", &manifest));
        old.push(object.clone());
        for (place, fields) in places {
            for (name, value) in yaml(&format!("{{{fields}}}")).as_object().unwrap() {
                object.pointer_mut(&place).unwrap()[name] = value.clone();
                added.push((
                    Id::of(&object, &sandbox.namespace),
                    format!("{place}/{name}"),
                ));
            }
        }
        new.push(object);
    }
    let chart = |objects: Vec<Value>| {
        sandbox.chart_of(
            &objects
                .iter()
                .map(|it| format!("---\n{it}\n"))
                .collect::<String>(),
        )
    };
    sandbox.install(&["shop", &chart(old)]);
    let arguments = ["shop", &chart(new), SKIP_OPENAPI];
    let plan = sandbox.read_only().predict(Verb::Upgrade, &arguments).plan;
    sandbox
        .helm(&[&["upgrade"], &arguments[..]].concat())
        .succeeds();

    let lacking = |object_of: &dyn Fn(&Id) -> Value| {
        let lacks = |(id, path): &&(Id, String)| object_of(id).pointer(path).is_none();
        added
            .iter()
            .filter(lacks)
            .map(|(id, path)| format!("{id}{path}"))
            .collect::<Vec<_>>()
    };
    let dropped = lacking(&|id| sandbox.api.find(id).unwrap());
    assert_eq!(
        lacking(&|id| plan.object(&id.to_string())["after"].clone()),
        dropped
    );
    dropped
}

#[test]
fn a_read_only_plan_drops_what_the_server_has_not_enabled() {
    let dropped = dropped_by(&Sandbox::new(Helm::V3_19));
    assert!(
        dropped.iter().any(|it| it.ends_with("/maxUnavailable")),
        "{dropped:?}"
    );
}

#[test]
fn kubernetes_1_25_drops_a_retention_policy_for_claims() {
    let dropped = dropped_by(&Sandbox::on(&Lab::private(Kubernetes::V1_25), Helm::V3_19));
    assert!(
        dropped.contains(&"StatefulSet/gated/spec/persistentVolumeClaimRetentionPolicy".into()),
        "{dropped:?}"
    );
}
