//! The corners of strategic merge and server-side apply, where the result is not what the chart
//! says.

use serde_json::{Value, json};

use super::fixtures::*;
use super::table::*;
use crate::support::{Helm, Sandbox, Verb};

on_routes!(oddities, |route| {
    let cases = [
        duplicates(),
        lists(),
        emptied(),
        unions(),
        secrets(),
        unknown_fields(),
    ];
    run(route, &[], cases.into_iter().flatten().collect())
});

/// `A=1 B=2` as a list of variables.
fn variables(pairs: &str) -> String {
    let items = pairs
        .split_whitespace()
        .filter_map(|pair| pair.split_once('='));
    format!(
        "[{}]",
        items
            .map(|(name, value)| format!("{{name: {name}, value: '{value}'}}"))
            .collect::<Vec<_>>()
            .join(", ")
    )
}

fn with_env(pairs: &str) -> String {
    container(&format!("env: {}", variables(pairs)))
}

fn set(path: &str, value: &str) -> String {
    format!("[{{op: add, path: {path}, value: {value}}}]")
}

#[test]
fn a_read_only_plan_takes_no_field_of_a_repeated_item_for_a_default() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let chart = sandbox.chart_of(&named("web", &with_env("A=1")));
    sandbox.install(&["shop", &chart]);
    let from_pod = json!({"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    let edit = json!([{"op": "add", "path": format!("{CONTAINER}/env/0"), "value": from_pod}]);
    let patch = ["patch", "deployment", "web", "--type=json", "-p"];
    sandbox
        .kubectl(&[&patch[..], &[&edit.to_string()]].concat())
        .succeeds();

    let arguments = ["shop", &chart, "--force"];
    let plan = sandbox.read_only().predict(Verb::Upgrade, &arguments).plan;
    sandbox
        .helm(&[&["upgrade"], &arguments[..]].concat())
        .succeeds();
    let live = sandbox
        .api
        .find(&sandbox.id("apps/v1", "Deployment", "web"));
    let variables = |object: &Value| object.pointer(&format!("{CONTAINER}/env")).cloned();
    let stated = Some(json!([{"name": "A", "value": "1"}]));
    assert_eq!(variables(&live.unwrap()), stated);
    assert_eq!(variables(&plan.object("Deployment/web")["after"]), stated);
}

fn duplicates() -> Vec<Case> {
    let env = format!("{CONTAINER}/env");
    let tcp = "{name: tcp, port: 53, protocol: TCP, targetPort: 53}";
    let both = |target: u16| {
        service(&format!(
            "ports: [{tcp}, {{name: udp, port: 53, protocol: UDP, targetPort: {target}}}]"
        ))
    };
    let only_tcp = service(&format!("ports: [{tcp}]"));
    vec![
        case("duplicate-unchanged", with_env("A=1 B=1 A=2"))
            .client_side(action("none"))
            .migration(blocked("invalid")),
        case("duplicate-added", with_env("A=1 B=1"))
            .becomes(with_env("A=1 B=1 A=2"))
            .client_side(
                action("none")
                    .with("ignored", &env)
                    .leaves(&env, &variables("A=1 B=1")),
            )
            .server_side(blocked("invalid")),
        case("duplicate-removed", with_env("A=1 B=1 A=2"))
            .becomes(with_env("A=1 B=1"))
            .client_side(action("update").leaves(&env, &variables("B=1"))),
        case("duplicate-changed", with_env("A=1 B=1 A=2"))
            .becomes(with_env("A=1 B=1 A=3"))
            .client_side(action("update").leaves(&env, &variables("A=3 A=2 B=1"))),
        case("duplicate-beside-change", with_env("A=1 B=1 A=2"))
            .becomes(with_env("A=1 B=2 A=2"))
            .client_side(action("update").leaves(&env, &variables("A=1 A=2 B=2"))),
        case("protocol-added", only_tcp.clone())
            .becomes(both(53))
            .client_side(
                action("none")
                    .with("ignored", "/spec/ports")
                    .leaves("/spec/ports/1", "null"),
            )
            .server_side(action("update").with("chart", "/spec/ports")),
        case("protocol-removed", both(53))
            .becomes(only_tcp)
            .client_side(blocked("invalid"))
            .server_side(action("update").with("chart", "/spec/ports")),
        case("protocol-changed", both(53))
            .becomes(both(5353))
            .client_side(
                action("update")
                    .with("ignored", "/spec/ports")
                    .leaves("/spec/ports/0/targetPort", "5353"),
            )
            .server_side(action("update").leaves("/spec/ports/1/targetPort", "5353")),
    ]
}

fn lists() -> Vec<Case> {
    let (env, args) = (format!("{CONTAINER}/env"), format!("{CONTAINER}/args"));
    let (tolerations, selector) = (
        "/spec/template/spec/tolerations",
        "/spec/template/spec/nodeSelector",
    );
    let insert = set(&format!("{env}/1"), "{name: X, value: '1'}");
    vec![
        case("reordered", with_env("A=1 B=1"))
            .edited(&insert)
            .becomes(with_env("B=1 A=1 C=1"))
            .always(
                action("update")
                    .with("kept", &env)
                    .leaves(&env, &variables("X=1 B=1 A=1 C=1")),
            ),
        case("inserted", with_env("A=1 B=1"))
            .edited(&insert)
            .always(action("none").with("kept", &env)),
        case("env-dropped", with_env("A=1"))
            .edited(&insert)
            .becomes(container(""))
            .client_side(action("update").with("reverted", &env).leaves(&env, "null"))
            .server_side(
                action("update")
                    .with("kept", &env)
                    .leaves(&env, &variables("X=1")),
            ),
        case("env-emptied", with_env("A=1"))
            .edited(&insert)
            .becomes(with_env(""))
            .always(
                action("update")
                    .with("kept", &env)
                    .leaves(&env, &variables("X=1")),
            ),
        case("data-dropped", config_map("a: '1'"))
            .edited("data: {x: '1'}")
            .becomes(object("v1", "ConfigMap", ""))
            .client_side(
                action("update")
                    .with("reverted", "/data")
                    .leaves("/data", "null"),
            )
            .server_side(
                action("update")
                    .with("kept", "/data/x")
                    .leaves("/data", "x: '1'"),
            ),
        case("data-emptied", config_map("a: '1'"))
            .edited("data: {x: '1'}")
            .becomes(config_map(""))
            .always(
                action("update")
                    .with("kept", "/data/x")
                    .leaves("/data", "x: '1'"),
            ),
        case("empty-args", container("args: []"))
            .edited(set(&args, "[--debug]"))
            .client_side(
                action("update")
                    .with("reverted", &args)
                    .leaves(&args, "null"),
            )
            .server_side(blocked("conflict")),
        case("empty-tolerations", deployment("", "tolerations: []", ""))
            .edited(set(tolerations, "[{operator: Exists}]"))
            .client_side(action("update").with("reverted", tolerations))
            .server_side(blocked("conflict")),
        case("empty-selector", deployment("", "nodeSelector: {}", ""))
            .edited(set(selector, "{disk: ssd}"))
            .client_side(action("none").with("kept", selector))
            .server_side(blocked("conflict")),
        case("no-merge-key", with_env("A=1"))
            .becomes(container("env: [{value: '1'}]"))
            .always(blocked("invalid")),
    ]
}

fn emptied() -> Vec<Case> {
    let context = format!("{CONTAINER}/securityContext");
    vec![
        case(
            "struct-emptied",
            container("securityContext: {runAsUser: 1}"),
        )
        .becomes(container("securityContext: {}"))
        .client_side(action("update").leaves(&context, "{}"))
        .server_side(action("update").leaves(&context, "null")),
        case("map-emptied", widget("size: 1, nested: {deep: {a: 1}}"))
            .becomes(widget("size: 1, nested: {deep: {}}"))
            .client_side(action("update").leaves("/spec/nested", "deep: {}"))
            .server_side(action("update").leaves("/spec/nested", "deep: null")),
        case(
            "open-key-dropped",
            widget("size: 1, nested: {deep: {a: 1}}"),
        )
        .edited("{spec: {nested: {deep: {b: 2}}}}")
        .becomes(widget("size: 1, nested: {other: 1}"))
        .always(action("update").leaves("/spec/nested", "other: 1")),
        case("spec-emptied", widget("nested: {deep: {a: 1}}"))
            .becomes(widget(""))
            .client_side(action("update").leaves("/spec", "{}"))
            .server_side(blocked("invalid")),
        case("typed-null", widget("parts: [{name: a, size: 1}]"))
            .becomes(widget("parts: [{name: a, size: null}]"))
            .client_side(action("update").leaves("/spec/parts/0/size", "null"))
            .server_side(blocked("invalid")),
        case(
            "defaulted-null",
            widget("parts: [{name: a, finish: gloss}]"),
        )
        .becomes(widget("parts: [{name: a, finish: null}]"))
        .always(action("update").leaves("/spec/parts/0/finish", "matte")),
        case("only-an-empty-list", widget("parts: []"))
            .always(action("none").leaves("/spec", "parts: []")),
        case("down-to-an-empty-list", widget("size: 1, parts: []"))
            .becomes(widget("parts: []"))
            .client_side(action("update").leaves("/spec", "parts: []"))
            .server_side(action("update").leaves("/spec", "null")),
    ]
}

fn unions() -> Vec<Case> {
    let volume = "/spec/template/spec/volumes/0";
    let surge = "/spec/strategy/rollingUpdate/maxSurge";
    vec![
        case("value-from", with_env("A=1"))
            .edited(set(
                &format!("{CONTAINER}/env"),
                "[{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]",
            ))
            .always(blocked("invalid")),
        case("to-recreate", container(""))
            .becomes(deployment("strategy: {type: Recreate}", "", ""))
            .client_side(
                action("update")
                    .with("chart", "/spec/strategy")
                    .leaves("/spec/strategy", "type: Recreate"),
            )
            .server_side(blocked("invalid"))
            .migration(action("update").leaves("/spec/strategy", "type: Recreate")),
        case(
            "surge",
            deployment("strategy: {type: RollingUpdate}", "", ""),
        )
        .edited(set(surge, "3"))
        .client_side(
            action("update")
                .with("reverted", surge)
                .leaves(surge, "25%"),
        )
        .server_side(
            action("none")
                .with("kept", "/spec/strategy")
                .leaves(surge, "3"),
        ),
        case(
            "volume-source",
            deployment("", "volumes: [{name: v, configMap: {name: settings}}]", ""),
        )
        .edited(set(
            "/spec/template/spec/volumes",
            "[{name: v, emptyDir: {}}]",
        ))
        .client_side(action("update").with("reverted", volume))
        .server_side(blocked("invalid")),
        case("null-replicas", deployment("replicas: null", "", ""))
            .edited("spec: {replicas: 3}")
            .client_side(
                action("update")
                    .with("reverted", "/spec/replicas")
                    .leaves("/spec/replicas", "1"),
            )
            .server_side(blocked("conflict")),
        case("replicas-dropped", deployment("replicas: 2", "", ""))
            .edited("spec: {replicas: 3}")
            .becomes(container(""))
            .client_side(
                action("update")
                    .with("reverted", "/spec/replicas")
                    .leaves("/spec/replicas", "1"),
            )
            .server_side(action("none").with("kept", "/spec/replicas")),
        case(
            "quantities",
            container("resources: {limits: {cpu: 1000m, memory: 1024Mi}}"),
        )
        .always(action("none")),
    ]
}

fn secrets() -> Vec<Case> {
    vec![
        case("null-key", config_map("a: '1', b: null"))
            .client_side(action("update").leaves("/data", "a: '1'"))
            .server_side(action("none").leaves("/data/b", "''")),
        case("string-data-unchanged", secret("stringData: {a: one}")).always(action("none")),
        case(
            "string-data-removed",
            secret("stringData: {a: one, b: two}"),
        )
        .becomes(secret("stringData: {a: one}"))
        .always(
            action("none")
                .with("ignored", "/data/b")
                .leaves("/data/b", "dHdv"),
        )
        .migration(
            action("update")
                .with("chart", "/data/b")
                .leaves("/data/b", "null"),
        ),
        case("string-data-edited", secret("stringData: {a: one}"))
            .edited("data: {a: dHdv}")
            .always(
                action("update")
                    .with("reverted", "/data/a")
                    .leaves("/data/a", "b25l"),
            ),
    ]
}

fn unknown_fields() -> Vec<Case> {
    let armour = |kind: &str| {
        container(&format!(
            "securityContext: {{appArmorProfile: {{type: {kind}}}}}"
        ))
    };
    let misplaced =
        |cpu: &str| deployment("", &format!("resources2: {{limits: {{cpu: {cpu}}}}}"), "");
    vec![
        case("unknown-added", container(""))
            .becomes(misplaced("1"))
            .client_side(action("none").with("ignored", "/spec/template/spec/resources2"))
            .server_side(blocked("invalid")),
        case("unknown-changed", misplaced("1"))
            .becomes(misplaced("2"))
            .client_side(blocked("invalid"))
            .migration(blocked("invalid")),
        added("unknown-created", misplaced("1"))
            .client_side(action("create"))
            .server_side(blocked("invalid"))
            .on(&[Route::Helm4_0ServerSide], action("create")),
        case("unknown-to-helm", armour("RuntimeDefault"))
            .becomes(armour("Unconfined"))
            .always(action("update").with("chart", format!("{CONTAINER}/securityContext")))
            .on(&[Route::Helm3_14], blocked("invalid")),
    ]
}
