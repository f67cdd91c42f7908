//! Manifests must be read as Helm reads them, which is not as YAML 1.2 says.

use super::fixtures::*;
use super::table::*;
use crate::support::{Helm, Sandbox};

on_routes!(
    documents_and_scalars,
    |route| run(route, &[], cases()),
    helm_3_17 Helm3_17,
    helm_3_19 Helm3_19,
    helm_4_0 Helm4_0ServerSide,
    helm_4_1 Helm4_1ClientSide,
    client_side Helm4ClientSide,
    server_side Helm4ServerSide,
    migration Migration
);

const SCALARS: &str = "spec:
  booleans: [yes, on, y, Y, Yes, True, TRUE, no, off, n, N, NO]
  strings: [oN, tRUE, '1:30', =, 1234e567, 2001-12-14, 2001-12-14T21:59:43.10-05:00]
  time: 1:30
  integers: [0755, 0o755, 089, 0x1F, 0b101, 1e3, 1_000, 1.0, +1, 9223372036854775807]
  floats: [.5, 12e45, 9223372036854775808]
  tagged: [!!str 1, !!binary aGk=, !foo bar]
  keys: {1: a, yes: b, n: c, 0755: d, 1.50: e, 3.14159265358979: f}
  twice: {a: {b: 1}, a: {c: 2}}
  b: &b {p: 1}
  c: &c {p: 3, q: 3}
  merges: [{<<: *b, p: 2}, {p: 2, <<: *b}, {<<: [*b, *c]}]
";

fn cases() -> Vec<Case> {
    let scalars = || object(WIDGETS, "Widget", SCALARS);
    let parsed = |outcome: Outcome| {
        outcome
            .leaves("/spec/integers/0", "493")
            .leaves("/spec/booleans/0", "true")
            .leaves("/spec/merges/1/p", "1")
    };
    let text = |block: &str| {
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: NAME}}\ndata:\n  text: {block}")
    };
    let second = named("NAME-second", &config_map("a: '1'"));
    let list = "apiVersion: v1\nkind: List\nitems:\n- apiVersion: v1\n  kind: ConfigMap\n  \
        metadata: {name: NAME, annotations: {helm.sh/hook: pre-upgrade}}\n";
    let with_null = with_metadata("labels: {team: shop, blank: null}", &config_map("a: '1'"));
    let unknown_hook = with_metadata(
        "annotations: {helm.sh/hook: never-heard-of}",
        &config_map("a: '1'"),
    );
    let created = || action("create");
    vec![
        added("scalars-created", scalars()).always(parsed(created())),
        case("scalars-updated", widget("size: 1"))
            .becomes(scalars())
            .always(parsed(action("update"))),
        case("scalars-unchanged", scalars()).always(parsed(action("none"))),
        added("nulls", widget("list: [~, null, Null], tilde: ~, empty: ")).always(created()),
        added(
            "blank-documents",
            config_map("a: '1'")
                + "---\n# nothing\n---\nnull\n---\napiVersion: v1\nkind: List\nitems: []\n",
        )
        .always(created()),
        added("list", list.into()).always(created()),
        added(
            "crlf",
            text("|\n    one\n    two\n  more: x\n").replace('\n', "\r\n"),
        )
        .always(created().leaves("/data/text", "\"one\\ntwo\\n\"")),
        added(
            "inner-separator",
            text("|\n    one\n    ---\n    two\n  more: x\n"),
        )
        .always(created().leaves("/data/text", "\"one\\n---\\ntwo\\n\"")),
        added(
            "commented-separator",
            format!("{}--- # next\n{second}", config_map("a: '1'")),
        )
        .always(created()),
        added(
            "glued-separator",
            format!("{}---{second}", config_map("a: '1'")),
        )
        .always(created()),
        added("trailing-blanks", text("|+\n    one  \n\n\n")).always(created()),
        case("trailing-blanks-updated", text("zero\n"))
            .becomes(text("|+\n    one  \n\n\n"))
            .always(action("update")),
        added("null-data", config_map("a: null")).always(created().leaves("/data/a", "''")),
        added("null-label", with_null)
            .always(created().leaves("/metadata/labels/team", "shop"))
            .on(
                &[Route::Helm3_17],
                created().leaves("/metadata/labels/team", "null"),
            ),
        added(
            "beside-unknown-hook",
            format!(
                "{}---\n{}",
                config_map("a: '1'"),
                named("unhooked", &unknown_hook)
            ),
        )
        .always(created()),
        case("twice", config_map("a: '1'"))
            .becomes(format!(
                "{}---\n{}",
                config_map("a: '2'"),
                config_map("a: '3'")
            ))
            .always(action("update").leaves("/data/a", "'3'")),
        case("number-in-data", config_map("a: '1'"))
            .becomes(config_map("a: 2"))
            .always(blocked("invalid")),
        added("boolean-in-data", config_map("a: yes")).always(blocked("invalid")),
    ]
}

#[test]
fn a_manifest_that_helm_cannot_read_never_gets_a_clean_plan() {
    let unreadable = [
        widget("size: .inf"),
        widget("~: 1"),
        format!(
            "{}---\n{}",
            widget("a: &a 1"),
            named("second", &widget("a: *a"))
        ),
        format!("{}---\n{{}}\n", widget("size: 1")),
        with_metadata("labels: {number: 1}", &widget("size: 1")),
        with_metadata("annotations: {number: 1}", &widget("size: 1")),
    ];
    for helm in [Helm::V3_19, Helm::V4_2] {
        let sandbox = Sandbox::new(helm);
        serve_widgets(&sandbox);
        sandbox
            .helm(&["install", "shop", &sandbox.chart(&[])])
            .succeeds();
        for manifest in &unreadable {
            let chart = sandbox.chart_of(&named("odd", manifest));
            let plan = sandbox.drift(&["diff", "shop", &chart]);
            assert!(matches!(plan.code, Some(1 | 3)), "{manifest}\n{plan}");
            sandbox.helm(&["upgrade", "shop", &chart]).exits(1);
        }
    }
}
