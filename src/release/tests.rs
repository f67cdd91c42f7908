use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{HookEdit, Record, Status};

const JSON: &str = r#"{"name":"shop","info":{"last_deployed":"2026-01-02T03:04:05.123456789+01:00","deleted":"","description":"Working","status":"pending-upgrade","new":1.50},"chart":{"metadata":{"name":"web","version":"1.2.3"}},"config":{"id":9007199254740993123456,"html":"\u003c"},"manifest":"old","hooks":[{"name":"a","kind":"Job","manifest":"a","events":["test"],"last_run":{"phase":"Running"},"weight":-1,"new":true},{"name":"b","kind":"Pod","manifest":"b"}],"version":7,"namespace":"prod","apply_method":"ssa","new":[]}"#;

fn config_map(stored: &[u8]) -> Value {
    json!({"kind": "ConfigMap", "metadata": {"name": "r"}, "data": {"release": BASE64_STANDARD.encode(stored)}})
}

#[test]
fn a_record_tells_its_fields() {
    let record = Record::from_json(JSON).unwrap();
    assert_eq!(
        (record.name(), record.namespace(), record.revision()),
        ("shop", "prod", 7)
    );
    assert_eq!(
        (record.chart_name(), record.chart_version()),
        ("web", "1.2.3")
    );
    assert_eq!(
        (record.status(), record.is_server_side()),
        (Status::PendingUpgrade, true)
    );
    assert_eq!(
        record.last_deployed().unwrap().to_string(),
        "2026-01-02T02:04:05.123456789Z"
    );
    assert_eq!(record.deleted(), None);
    assert_eq!(
        record
            .running_hooks()
            .map(|hook| hook.weight)
            .collect::<Vec<_>>(),
        [-1]
    );
}

#[test]
fn an_edit_changes_no_other_byte() {
    let mut record = Record::from_json(JSON).unwrap();
    record.set_manifest("new".into());
    record.set_status(Status::Failed, "Dead");
    record.edit_hooks(vec![
        HookEdit::Rewrite {
            kind: "Job".into(),
            manifest: "c".into(),
        },
        HookEdit::Remove,
    ]);
    let expected = JSON
        .replace(r#""manifest":"old""#, r#""manifest":"new""#)
        .replace(
            r#""Working","status":"pending-upgrade""#,
            r#""Dead","status":"failed""#,
        )
        .replace(r#""manifest":"a""#, r#""manifest":"c""#)
        .replace(r#",{"name":"b","kind":"Pod","manifest":"b"}"#, "");
    assert_eq!(record.to_json(), expected);
}

#[test]
fn legacy_and_hand_wrapped_records_load() {
    assert_eq!(
        Record::from_storage(&config_map(JSON.as_bytes()))
            .unwrap()
            .to_json(),
        JSON
    );
    let wrapped = BASE64_STANDARD.encode(BASE64_STANDARD.encode(JSON) + "\n");
    let listed_secret = json!({"type": "helm.sh/release.v1", "data": {"release": wrapped}});
    assert_eq!(
        Record::from_storage(&listed_secret).unwrap().to_json(),
        JSON
    );
}

#[test]
fn damage_is_named_without_quoting_the_record() {
    let mut bomb = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    bomb.write_all(&vec![b' '; 1 << 20]).unwrap();
    let bomb = bomb.finish().unwrap();
    let objects = [
        json!({"metadata": {"name": "r"}}),
        json!({"metadata": {"name": "r"}, "data": {"release": "hunter2!"}}),
        config_map(&bomb[..20]),
        config_map(&bomb.repeat(65)),
        config_map(br#""hunter2""#),
        config_map(br#"{"name":"a","version":"hunter2"}"#),
    ];
    let messages = objects.map(|object| Record::from_storage(&object).unwrap_err().message);
    let expected = [
        "no `release` key",
        "base64",
        "gzip data is broken",
        "limit of 64 MiB",
        "not a release",
        "`version`",
    ];
    for (message, expected) in messages.iter().zip(expected) {
        assert!(
            message.starts_with("the record r is damaged") && message.contains(expected),
            "{message}"
        );
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn hooks_and_documents_are_limited() {
    let complaint = |record: Value| Record::from_json(&record.to_string()).unwrap_err().message;
    assert!(
        complaint(json!({"name": "a", "hooks": vec![json!({}); 10_001]}))
            .ends_with("limit of 10000")
    );
    let half = "\n---".repeat(50_001);
    assert!(Record::from_json(&json!({"name": "a", "manifest": half}).to_string()).is_ok());
    assert!(
        complaint(json!({"name": "a", "manifest": half, "hooks": [{"manifest": half}]}))
            .ends_with("limit of 100000")
    );
}

#[test]
fn documents_that_are_read_one_by_one_share_the_limits() {
    // Its aliases expand to 40 MiB of the 64.
    let document = format!(
        "---\n{{apiVersion: v1, kind: A, a: &a {}, b: [{}]}}\n",
        "x".repeat(1 << 18),
        "*a,".repeat(159)
    );
    assert_eq!(
        super::manifest::readable_objects(super::manifest::documents(&document.repeat(3))).count(),
        1
    );
}

#[test]
fn a_record_that_kubernetes_would_refuse_is_not_encoded() {
    let mut record = Record::from_json(JSON).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    record.set_manifest(
        std::iter::repeat_with(|| random.alphanumeric())
            .take(1_100_000)
            .collect(),
    );
    assert!(
        record
            .to_storage(&config_map(b""))
            .unwrap_err()
            .message
            .contains("over the limit of 1048576")
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_record_survives_encode_and_decode(
        manifest in "(?s).{0,200}",
        field in "x[a-z]{1,5}",
        number in "-?[1-9][0-9]{0,30}(\\.[0-9]{1,20})?",
        kind in prop::sample::select(vec!["Secret", "ConfigMap"]),
    ) {
        let json = format!(r#"{{"{field}":[{number}],"name":"a","manifest":{}}}"#, Value::from(manifest.clone()));
        let stored = Record::from_json(&json).unwrap().to_storage(&json!({"kind": kind})).unwrap();
        let record = Record::from_storage(&stored).unwrap();
        prop_assert_eq!(record.manifest(), manifest);
        prop_assert_eq!(record.to_json(), json);
    }
}
