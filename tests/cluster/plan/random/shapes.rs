//! Random objects. A shape is a base manifest and the fields that vary in it.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::plan::fixtures::*;

#[derive(Clone)]
enum Choice {
    /// One of these values.
    OneOf(Vec<Value>),
    /// A list with some of these items in any order, each in one of its variants.
    Items(Vec<Vec<Value>>),
}

#[derive(Clone)]
struct Field {
    path: String,
    choice: Choice,
}

fn one_of(path: impl ToString, values: &str) -> Field {
    Field {
        path: path.to_string(),
        choice: Choice::OneOf(serde_json::from_value(yaml(values)).unwrap()),
    }
}

fn items(path: impl ToString, variants: &[&str]) -> Field {
    let pool = variants
        .iter()
        .map(|list| serde_json::from_value(yaml(list)).unwrap());
    Field {
        path: path.to_string(),
        choice: Choice::Items(pool.collect()),
    }
}

impl Field {
    fn draw(&self, random: &mut Rng) -> Value {
        match &self.choice {
            Choice::OneOf(values) => random.choice(values).unwrap().clone(),
            Choice::Items(pool) => {
                let mut list: Vec<_> = pool
                    .iter()
                    .map(|variants| random.choice(variants).unwrap().clone())
                    .collect();
                random.shuffle(&mut list);
                list.truncate(random.usize(..=list.len()));
                list.into()
            }
        }
    }
}

#[derive(Clone)]
pub struct Shape {
    base: String,
    fields: Vec<Field>,
    /// Fields that vary only after the install, which some of their values would fail.
    later: Vec<Field>,
}

impl Shape {
    /// An object that every Helm can install.
    pub fn draw(&self, name: &str, random: &mut Rng) -> Value {
        let mut object = yaml(&named(name, &self.base));
        for field in &self.fields {
            if random.bool() {
                set(&mut object, &field.path, field.draw(random));
            }
        }
        object
    }

    /// Changes one field, as a chart's author or a person at a terminal might. The result may be
    /// invalid.
    pub fn mutate(&self, object: &mut Value, random: &mut Rng) {
        let field = random
            .choice(self.fields.iter().chain(&self.later).collect::<Vec<_>>())
            .unwrap();
        let value = field.draw(random);
        match (
            random.u8(..8),
            object.pointer_mut(&field.path),
            &field.choice,
        ) {
            (0..4, Some(Value::Array(list)), Choice::Items(_)) => {
                // One more item, which now and then repeats a key.
                if let Some(item) = value.get(0).filter(|item| !list.contains(item)) {
                    list.insert(random.usize(..=list.len()), item.clone());
                }
            }
            (6.., Some(_), _) => remove(object, &field.path, random.bool()),
            _ => set(object, &field.path, value),
        }
    }
}

fn split(path: &str) -> (&str, String) {
    let (parent, key) = path.rsplit_once('/').unwrap();
    (parent, key.replace("~1", "/"))
}

fn set(object: &mut Value, path: &str, value: Value) {
    let (parent, key) = split(path);
    if object.pointer(parent).is_none() {
        set(object, parent, json!({}));
    }
    match object.pointer_mut(parent).unwrap() {
        Value::Array(list) => {
            list.truncate(key.parse().unwrap());
            list.push(value);
        }
        map => map[key] = value,
    }
}

fn remove(object: &mut Value, path: &str, with_empty_parent: bool) {
    let (parent, key) = split(path);
    match object.pointer_mut(parent).unwrap() {
        Value::Array(list) => drop(list.remove(key.parse().unwrap())),
        map => drop(map.as_object_mut().unwrap().remove(&key)),
    }
    if with_empty_parent && object.pointer(parent) == Some(&json!({})) {
        remove(object, parent, true);
    }
}

fn pod_fields() -> Vec<Field> {
    let pod = "/spec/template/spec";
    vec![
        one_of("/spec/template/metadata/annotations/checksum", "[a, b]"),
        one_of(
            format!("{pod}/containers/1"),
            "[{name: proxy, image: 'proxy:1'}, {name: logs, image: 'logs:1', args: [-v]}]",
        ),
        one_of(
            format!("{pod}/nodeSelector"),
            "[{}, {disk: ssd}, {disk: hdd, zone: a}]",
        ),
        one_of(
            format!("{pod}/terminationGracePeriodSeconds"),
            "[0, 30, 60]",
        ),
        one_of(format!("{pod}/hostIPC"), "[true, false]"),
        items(
            format!("{pod}/tolerations"),
            &["[{key: a, operator: Exists}]", "[{key: b, value: x}]"],
        ),
        items(
            format!("{pod}/imagePullSecrets"),
            &["[{name: one}]", "[{name: two}]"],
        ),
        items(
            format!("{pod}/volumes"),
            &[
                "[{name: cache, emptyDir: {}}, {name: cache, emptyDir: {sizeLimit: 1024Mi}}]",
                "[{name: settings, configMap: {name: a}}, {name: settings, secret: {secretName: a}}]",
            ],
        ),
        one_of(
            format!("{CONTAINER}/image"),
            "['shop/web:1', 'shop/web:2', 'shop/web:latest']",
        ),
        one_of(format!("{CONTAINER}/args"), "[[], [-a], [-a, -b]]"),
        one_of(
            format!("{CONTAINER}/resources/limits/cpu"),
            "[1000m, 1, '2', 0.5]",
        ),
        one_of(
            format!("{CONTAINER}/resources/limits/memory"),
            "[1024Mi, 1Gi, 1000M]",
        ),
        one_of(
            format!("{CONTAINER}/readinessProbe"),
            "[{httpGet: {port: 80}}, {httpGet: {port: 80}, periodSeconds: 5}, {tcpSocket: {port: 80}}]",
        ),
        items(
            format!("{CONTAINER}/env"),
            &[
                "[{name: A, value: '1'}, {name: A, value: '2'}]",
                "[{name: B, value: ''}, {name: B, value: '1'}, {name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]",
                "[{name: C, value: '1'}]",
                "[{name: D, value: '1'}, {name: D}]",
            ],
        ),
        items(
            format!("{CONTAINER}/ports"),
            &[
                "[{containerPort: 80}, {containerPort: 80, name: http}]",
                "[{containerPort: 53, protocol: TCP}]",
                "[{containerPort: 53, protocol: UDP}]",
            ],
        ),
    ]
}

fn workloads() -> Vec<(String, Vec<Field>)> {
    let deployment_fields = vec![
        one_of("/spec/replicas", "[0, 1, 3]"),
        one_of(
            "/spec/strategy",
            "[{type: Recreate}, {type: RollingUpdate}, {rollingUpdate: {maxSurge: 2}}]",
        ),
    ];
    let stateful_set_fields = vec![
        one_of("/spec/podManagementPolicy", "[OrderedReady, Parallel]"),
        one_of(
            "/spec/updateStrategy",
            "[{type: OnDelete}, {type: RollingUpdate}, {rollingUpdate: {partition: 1}}]",
        ),
        one_of(
            "/spec/volumeClaimTemplates/0/spec/resources/requests/storage",
            "[1Gi, 1024Mi, 2Gi]",
        ),
    ];
    vec![
        (container(""), [pod_fields(), deployment_fields].concat()),
        (
            stateful_set("1Gi", ""),
            [pod_fields(), stateful_set_fields].concat(),
        ),
    ]
}

pub fn shapes() -> Vec<Shape> {
    let rbac = |kind, rest| object("rbac.authorization.k8s.io/v1", kind, rest);
    let others = vec![
        (
            service("ports: [{name: http, port: 80}]"),
            vec![
                one_of("/spec/type", "[ClusterIP, ClusterIP, NodePort]"),
                one_of("/spec/selector/app", "[a, b]"),
                one_of("/spec/sessionAffinity", "[None, ClientIP]"),
                one_of("/spec/ports/0/targetPort", "[80, 8080, http]"),
                one_of(
                    "/spec/ports/1",
                    "[{name: tls, port: 443}, {name: quic, port: 80, protocol: UDP}]",
                ),
            ],
        ),
        (
            object("v1", "ConfigMap", ""),
            vec![
                one_of("/data/a", "['1', '2', '']"),
                one_of("/data/b.conf", "[\"one\\ntwo\\n\", 'yes', '0755']"),
                one_of("/binaryData/c", "[AAE=, AAI=]"),
                one_of("/immutable", "[false, false, false, true]"),
            ],
        ),
        (
            secret(""),
            vec![
                one_of("/data/a", "[b25l, dHdv]"),
                one_of("/stringData/a", "[one, three]"),
                one_of("/stringData/b", "[one, two]"),
                one_of("/type", "[Opaque, Opaque, example.com/token]"),
            ],
        ),
        (
            rbac("Role", ""),
            vec![items(
                "/rules",
                &[
                    "[{apiGroups: [''], resources: [pods], verbs: [get]}, {apiGroups: [''], resources: [pods], verbs: [get, list]}]",
                    "[{apiGroups: [apps], resources: [deployments], verbs: [list]}]",
                ],
            )],
        ),
        (
            rbac(
                "RoleBinding",
                "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: a}",
            ),
            vec![
                one_of("/roleRef/name", "[a, a, b]"),
                items(
                    "/subjects",
                    &[
                        "[{kind: User, name: ada}]",
                        "[{kind: ServiceAccount, name: web}]",
                    ],
                ),
            ],
        ),
        (
            widget(""),
            vec![
                one_of("/spec/size", "[0, 1, 2.5, large]"),
                one_of("/spec/nested/deep", "[{}, {a: 1}, {a: 2, b: false}]"),
                one_of("/spec/tags", "[[], [a], [b, a]]"),
                items(
                    "/spec/parts",
                    &[
                        "[{name: a}, {name: a, size: 1}]",
                        "[{name: b, finish: gloss}, {name: b, size: 2}]",
                    ],
                ),
            ],
        ),
    ];
    let metadata = [
        one_of("/metadata/labels/team", "[a, b]"),
        one_of("/metadata/annotations/example.com~1note", "[a, b, '']"),
    ];
    let shape = |(base, fields): (String, Vec<Field>)| Shape {
        base,
        fields: [&fields[..], &metadata].concat(),
        later: vec![],
    };
    workloads().into_iter().chain(others).map(shape).collect()
}

pub fn hook_shapes() -> Vec<Shape> {
    let annotation =
        |name: &str, values: &str| one_of(format!("/metadata/annotations/helm.sh~1{name}"), values);
    let common = [
        annotation(
            "hook",
            "[post-upgrade, 'pre-upgrade,post-upgrade', 'post-install,post-upgrade', pre-install, pre-upgrade, \
              'pre-install,pre-upgrade,pre-rollback', 'pre-upgrade,pre-delete', 'post-install,post-rollback,post-delete', test]",
        ),
        annotation("hook-weight", "['-5', '0', '5']"),
        annotation(
            "hook-delete-policy",
            "[before-hook-creation, hook-succeeded, hook-failed, 'before-hook-creation,hook-succeeded', \
              'hook-succeeded,hook-failed']",
        ),
    ];
    let kinds = [
        (config_map("a: '1'"), one_of("/data/a", "['1', '2']")),
        (secret(""), one_of("/stringData/a", "[one, two]")),
        (
            running_job("shop/migrate:1"),
            one_of(format!("{CONTAINER}/args"), "[[up], [drop-all]]"),
        ),
        (
            running_job("shop/migrate:1"),
            one_of(
                format!("{CONTAINER}/env"),
                "[[{name: A, value: a}], [{name: B}]]",
            ),
        ),
        (
            service("ports: [{port: 80}]"),
            one_of("/spec/ports/0/targetPort", "[80, 8080]"),
        ),
        (claim(), one_of("/metadata/labels/team", "[a, b]")),
    ];
    let shape = |(base, field): (String, Field)| Shape {
        base: as_hook("pre-install,pre-upgrade", "", &base),
        fields: [&common[..], &[field]].concat(),
        later: vec![],
    };
    kinds.into_iter().map(shape).collect()
}

/// A Service that starts on its own node port, and may later ask for any of the others.
pub fn node_port_shape(own: u64, all: &[u64]) -> Shape {
    Shape {
        base: service(&format!(
            "type: NodePort, ports: [{{name: http, port: 80, nodePort: {own}}}]"
        )),
        fields: vec![
            one_of("/spec/type", "[NodePort, LoadBalancer]"),
            one_of("/spec/selector/app", "[a, b]"),
        ],
        later: vec![one_of("/spec/ports/0/nodePort", &format!("{all:?}"))],
    }
}

/// A StatefulSet with pods and claims.
pub fn running_set_shape(server_minor: u32) -> Shape {
    let policy = "/spec/persistentVolumeClaimRetentionPolicy";
    let mut shape = Shape {
        base: stateful_set("1Gi", "").replace("replicas: 0", "replicas: 2"),
        fields: vec![
            one_of("/spec/replicas", "[1, 2, 3]"),
            one_of(policy, "[{whenScaled: Delete, whenDeleted: Delete}]"),
            one_of(format!("{policy}/whenScaled"), "[Delete, Delete, Retain]"),
            one_of(format!("{policy}/whenDeleted"), "[Delete, Delete, Retain]"),
            // Not the image: an older server takes a set that has lost it, whose pods never come.
            one_of(format!("{CONTAINER}/workingDir"), "[/one, /two]"),
        ],
        later: vec![],
    };
    // An older server has no such field, and would refuse the install.
    let with_ordinals = if server_minor < 26 {
        &mut shape.later
    } else {
        &mut shape.fields
    };
    with_ordinals.push(one_of("/spec/ordinals/start", "[0, 0, 1]"));
    shape
}
