use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::k8s::object::{ObjectId, Shape};

/// A pod whose env is written as "A=1 B".
fn pod(env: &str) -> Value {
    let entry = |word: &str| match word.split_once('=') {
        Some((name, value)) => json!({"name": name, "value": value}),
        None => json!({"name": word}),
    };
    let env: Vec<_> = env.split_whitespace().map(entry).collect();
    json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "app", "env": env}]}})
}

fn shape(object: &Value) -> Shape<'static> {
    Shape::compiled(&ObjectId::of(object), 34).unwrap()
}

fn upgraded(stored: &Value, live: &Value, new: &Value) -> Value {
    apply(
        shape(new),
        live,
        &three_way(shape(new), stored, new, live).unwrap().body,
    )
}

#[test]
fn env_lists_end_as_under_real_helm() {
    for (stored, live, new, expected) in [
        ("A=1 B", "A=1 B", "A=1 B A=2", "A=1 B"),
        ("A=1 B A=2", "A=1 B A=2", "A=1 B", "B"),
        ("A=1 B A=2", "A=1 B A=2", "A=1 B A=3", "A=3 A=2 B"),
        ("A=1 B A=2", "A=1 B A=2", "A=1 B=5 A=2", "A=1 A=2 B=5"),
        ("A B", "A X B", "B A C", "X B A C"),
        ("A B", "A X B", "A B", "A X B"),
        ("A=1", "A=2 X", "", "X"),
    ] {
        assert_eq!(
            upgraded(&pod(stored), &pod(live), &pod(new)),
            pod(expected),
            "{stored} / {live} / {new}"
        );
    }
}

#[test]
fn an_unchanged_object_needs_no_patch() {
    let object = pod("A=1 B A=2");
    assert_eq!(
        three_way(shape(&object), &object, &object, &object)
            .unwrap()
            .body,
        json!({})
    );
}

#[test]
fn a_stated_strategy_type_resets_the_rest_of_the_strategy() {
    let deployment = |strategy| json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"strategy": strategy}});
    let chart = deployment(json!({"type": "RollingUpdate"}));
    let live = deployment(json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 3}}));
    assert_eq!(upgraded(&chart, &live, &chart), chart);
}

#[test]
fn helm_cannot_patch_what_its_types_do_not_describe() {
    let with = |spec| json!({"apiVersion": "v1", "kind": "Pod", "spec": spec});
    let (old, new) = (
        with(json!({"typo": {"a": 1}})),
        with(json!({"typo": {"a": 2}})),
    );
    assert!(
        three_way(shape(&old), &old, &new, &with(json!({})))
            .unwrap_err()
            .contains("typo")
    );
    let keyless = with(json!({"containers": [{"image": "x"}]}));
    assert!(
        three_way(shape(&old), &pod(""), &keyless, &pod(""))
            .unwrap_err()
            .contains("merge key")
    );
}

#[test]
fn repeats_in_a_long_list_are_flagged() {
    let (old, new) = (
        pod("A B C D E F G H I J K L A"),
        pod("A B C D E F G H I J K L A M"),
    );
    assert_eq!(
        three_way(shape(&old), &old, &new, &old)
            .unwrap()
            .unpredictable_list
            .as_deref(),
        Some("env")
    );
}

fn env() -> impl Strategy<Value = Value> {
    let entries = prop::collection::btree_map("[A-F]", "(=[0-2])?", 0..6);
    let words = entries.prop_map(|entries| {
        entries
            .into_iter()
            .map(|(name, value)| name + &value)
            .collect::<Vec<_>>()
    });
    words.prop_shuffle().prop_map(|words| pod(&words.join(" ")))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
    #[test]
    fn without_live_edits_a_patch_applied_gives_its_target(old in env(), new in env()) {
        prop_assert_eq!(upgraded(&old, &old, &new), new);
    }
}
