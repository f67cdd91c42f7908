use super::*;

fn saved(anchor: Anchor) -> SavedPlan {
    let findings = Findings {
        name: "shop".into(),
        digest: Some("0123456789abcdef".into()),
        anchor: Some(anchor),
        ..Findings::default()
    };
    let mut pins = Pins::default();
    pins.inputs.values = digest::hash(b"password: hunter2");
    pins.flags
        .insert("description".into(), json!(["description=hunter2"]));
    SavedPlan::of(&findings, &pins, &Anchor::Namespace("namespace-uid".into()))
}

#[test]
fn the_file_has_no_secret_no_uid_and_no_quick_hash() {
    for anchor in [
        Anchor::Record("record-uid".into()),
        Anchor::MissingNamespace,
    ] {
        let text = to_json(&[saved(anchor)]).to_string();
        for secret in ["hunter2", "-uid", &digest::hash(b"password: hunter2")[..8]] {
            assert!(!text.contains(secret), "{text}");
        }
    }
    assert_ne!(
        saved(Anchor::Record("a".into())).values,
        saved(Anchor::Record("b".into())).values
    );
}

#[test]
fn a_file_reads_back_however_it_is_laid_out_and_a_changed_one_does_not() {
    let plans = [saved(Anchor::Record("a".into()))];
    let text = format!("{:#}", to_json(&plans));
    assert_eq!(from_json(&text.replace('\n', "\r\n")).unwrap(), plans);
    for (text, complaint) in [
        (text[..text.len() / 2].to_owned(), "breaks off"),
        (String::new(), "breaks off"),
        (text.replace("0123", "0124"), "has been changed"),
        (
            text.replace("\"version\": 1", "\"version\": 2"),
            "format version 2",
        ),
        (
            r#"{"schemaVersion": 1, "releases": []}"#.to_owned(),
            "not a saved plan",
        ),
        (to_json(&[]).to_string(), "no complete plan"),
    ] {
        let message = from_json(&text).unwrap_err().message;
        assert!(message.contains(complaint), "{message}");
    }
}
