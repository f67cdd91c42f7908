use serde_json::json;

use super::unused::{ChartOutline, suspects};
use super::*;

fn is_dropped(old: Value, new: Value) -> bool {
    dropped("shop", &old, &changes(&old, &new), || json!({"same": 1})).is_some()
}

#[test]
fn values_are_dropped_when_most_are_gone_for_good() {
    assert!(is_dropped(
        json!({"a": 1, "b": {"c": 2, "d": [3]}}),
        json!({"a": 2})
    ));
    assert!(!is_dropped(json!({"a": 1, "b": 2}), json!({"a": 2})));
    assert!(!is_dropped(
        json!({"tag": "x"}),
        json!({"image": {"tag": "x"}})
    ));
    assert!(!is_dropped(json!({"same": 1}), json!({"other": 2})));
    assert!(is_dropped(json!({"metrics": true}), json!({"debug": true})));
    assert!(!is_dropped(Value::Null, json!({"a": 1})));
}

#[test]
fn a_dot_in_a_key_is_escaped_as_for_set() {
    let found = changes(&json!({}), &json!({"grafana.ini": {"a": 1}}));
    assert_eq!(found[0].path, r"grafana\.ini.a");
}

/// The remedy for each suspect, by its key.
fn suspected(defaults: Value, templates: &str, given: Value, earlier: Value) -> Vec<String> {
    let chart = ChartOutline {
        defaults,
        templates: templates.into(),
        ..ChartOutline::default()
    };
    let found = suspects(&chart, &given, &earlier);
    found
        .iter()
        .map(|it| format!("{}: {}", it.keys.join("."), it.warning("shop").remedy))
        .collect()
}

#[test]
fn a_key_that_a_template_may_read_is_no_suspect() {
    for templates in [
        "{{ if .Values.on }}{{ .Values.store.size }}{{ end }}",
        "{{ with .Values.store }}{{ .size }}{{ end }}",
        r#"{{ dig "store" "size" 1 .Values.AsMap }}"#,
        "{{ if .Values.on }}{{ toYaml .Values.store }}{{ end }}",
    ] {
        let found = suspected(
            json!({"store": {"class": "a"}}),
            templates,
            json!({"store": {"size": 2}}),
            json!({}),
        );
        assert_eq!(found, [""; 0], "{templates}");
    }
}

#[test]
fn under_a_switch_that_is_off_only_the_switch_can_be_misspelt() {
    let given = json!({"ingress": {"enable": true, "hots": "a"}});
    let found = suspected(
        json!({"ingress": {"enabled": false, "host": ""}}),
        "",
        given,
        json!({}),
    );
    assert_eq!(found, ["ingress.enable: Did you mean ingress.enabled?"]);
}

#[test]
fn a_key_that_has_moved_or_been_renamed_is_followed() {
    let (old, new) = (
        json!({"image": {"tag": 1}, "size": "8Gi"}),
        json!({"web": {"image": {"tag": 1}}, "capacity": "8Gi"}),
    );
    let found = suspected(
        new,
        "{{ .Values.web.image.tag }}",
        json!({"image": {"tag": 2}, "size": "9Gi"}),
        old,
    );
    assert_eq!(
        found,
        [
            "image: Did you mean web.image?",
            "size: Did you mean capacity?"
        ]
    );
}
