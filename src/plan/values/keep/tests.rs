use serde_json::json;

use super::marks::Sort;
use super::*;

/// The first answer for the one field in which `live` differs, where `template` stands for a chart.
fn answer(values: Value, template: impl Fn(&Value) -> Value, live: Value) -> Option<Value> {
    let id = ObjectId::of(&json!({"apiVersion": "example.com/v1", "kind": "Widget"}));
    let rendered = template(&values);
    let path = compare::exactly(Shape::of(&id), &rendered, &live)
        .remove(0)
        .path;
    let edit = Edit {
        id,
        path,
        live,
        rendered,
    };
    let proposals = [Sort::Scalar, Sort::Collection, Sort::Text]
        .into_iter()
        .flat_map(|sort| {
            let marks = marks::of_sort(sort, &values, &[&edit]);
            let marked = template(&merged(&values, &marks::overlay(&marks)));
            solve::proposals(&edit, &marks, &marked, &marked.to_string())
        });
    let mut overlays = proposals
        .chain(marks::switches(&values, &edit))
        .map(|it| overlay(&values, &it));
    overlays.find(|it| edit.is_rendered_in(&template(&merged(&values, it))))
}

fn text(value: &Value) -> String {
    text_of(value).unwrap_or_default()
}

#[test]
fn an_image_is_taken_apart_and_a_digest_may_go() {
    let template = |values: &Value| {
        let tag = Some(text(&values["tag"]))
            .filter(|it| !it.is_empty())
            .unwrap_or("1.0".into());
        let digest = Some(text(&values["digest"]))
            .filter(|it| !it.is_empty())
            .map(|it| format!("@{it}"));
        json!({"image": format!("{}:{tag}{}", text(&values["repository"]), digest.unwrap_or_default())})
    };
    let values = json!({"repository": "shop/web", "tag": "", "digest": "sha256:abc"});
    assert_eq!(
        answer(values, template, json!({"image": "shop/web:1.1"})),
        Some(json!({"tag": "1.1", "digest": ""}))
    );
}

#[test]
fn a_map_that_becomes_flags_gets_the_new_flag() {
    let template = |values: &Value| {
        let extra = values["extraArgs"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, value)| format!("--{key}={}", text(value)));
        json!({"args": (["serve".to_owned()].into_iter().chain(extra).collect::<Value>())})
    };
    let found = answer(
        json!({"extraArgs": {}}),
        template,
        json!({"args": ["serve", "--level=2"]}),
    );
    assert_eq!(found, Some(json!({"extraArgs": {"level": "2"}})));
}

#[test]
fn a_line_of_a_config_file_is_changed_in_its_own_part() {
    let template = |values: &Value| json!({"file": format!("{}\n{}", text(&values["inputs"]).replace("{{ .Values.tag }}", &text(&values["tag"])), text(&values["outputs"]))});
    let values = json!({"tag": "a", "inputs": "[INPUT]\n  Tag {{ .Values.tag }}\n  Limit 5MB\n", "outputs": "[OUTPUT]\n  Limit 5MB\n  Name es\n"});
    let live =
        json!({"file": "[INPUT]\n  Tag b\n  Limit 5MB\n\n[OUTPUT]\n  Limit 5MB\n  Name loki\n"});
    assert_eq!(
        answer(values, template, live),
        Some(json!({"tag": "b", "outputs": "[OUTPUT]\n  Limit 5MB\n  Name loki\n"}))
    );
}

#[test]
fn a_switch_is_tried_and_a_fixed_field_has_no_answer() {
    let template = |values: &Value| json!({"hostNetwork": values["hostNetwork"], "port": 80});
    let values = json!({"hostNetwork": false, "port": 80});
    assert_eq!(
        answer(
            values.clone(),
            template,
            json!({"hostNetwork": true, "port": 80})
        ),
        Some(json!({"hostNetwork": true}))
    );
    assert_eq!(
        answer(values, template, json!({"hostNetwork": false, "port": 81})),
        None
    );
}
