//! Any stored bytes are decoded or refused. A record that is decoded survives an edit and being
//! stored again.
#![no_main]

use base64::prelude::{BASE64_STANDARD, Engine};
use helm_drift::parsers::{HookEdit, Record, Status};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = Record::from_storage(
        &json!({"kind": "Secret", "data": {"release": String::from_utf8_lossy(bytes)}}),
    );
    // Helm reads a record that is not compressed too, so this reaches both the gzip and the JSON
    // layer.
    let stored = json!({"kind": "ConfigMap", "data": {"release": BASE64_STANDARD.encode(bytes)}});
    let Ok(original) = Record::from_storage(&stored) else {
        return;
    };
    let _ = (
        original.chart_version(),
        original.last_deployed(),
        original.deleted(),
        original.description(),
    );
    assert!(original.running_hooks().count() <= original.hooks().len());

    let mut edited = original.clone();
    edited.set_manifest(String::from_utf8_lossy(bytes).into_owned());
    edited.set_status(Status::Failed, "unlocked");
    let edits = [
        HookEdit::Remove,
        HookEdit::Rewrite {
            kind: "Job".into(),
            manifest: "{}".into(),
        },
        HookEdit::Keep,
    ];
    edited.edit_hooks(
        edits
            .into_iter()
            .cycle()
            .take(original.hooks().len())
            .collect(),
    );

    let mut read = Record::from_storage(&edited.to_storage(&stored).unwrap()).unwrap();
    assert_eq!(read.to_json(), edited.to_json());
    assert_eq!(
        (read.manifest(), read.hooks(), read.status()),
        (edited.manifest(), edited.hooks(), Status::Failed)
    );
    assert_eq!(
        read.raw("chart").map(ToString::to_string),
        original.raw("chart").map(ToString::to_string)
    );
    read.restore_hooks(&original);
    assert_eq!(
        Record::from_json(&read.to_json()).unwrap().hooks(),
        original.hooks()
    );
});
