use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::*;

fn job(name: &str, image: &str, arguments: &str) -> String {
    format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name} }}, spec: {{image: {image} , args: [\"{arguments}\"]}}}}"
    )
}

fn record(revision: u64, manifest: &str, template: &str) -> Record {
    let name = manifest
        .split("name: ")
        .nth(1)
        .unwrap()
        .split(' ')
        .next()
        .unwrap();
    let hooks = [
        json!({"name": name, "kind": "Job", "path": "shop/templates/job.yaml", "manifest": manifest}),
    ];
    let chart = json!({"templates": [{"name": "templates/job.yaml", "data": BASE64_STANDARD.encode(template)}]});
    Record::from_json(
        &json!({"name": "shop", "version": revision, "hooks": hooks, "chart": chart}).to_string(),
    )
    .unwrap()
}

fn paths(old: &Record, new: &Record, evidence: Evidence<'_>) -> Vec<String> {
    let changes = between(old, new, evidence, |_| true)
        .unwrap()
        .into_iter()
        .flat_map(|hook| hook.changes);
    changes.map(|change| change.path.pointer()).collect()
}

#[test]
fn renders_tell_a_revision_and_a_volatile_word_from_the_rest_of_a_value() {
    let render = |revision: u64, tag: &str, verb: &str, random: &str, time: &str| {
        record(
            revision,
            &job(
                &format!("migrate-{revision}"),
                &format!("shop:{tag}-r{revision}"),
                &format!("{verb} --id {random} --at {time}"),
            ),
            "",
        )
    };
    let old = render(1, "1", "up", "Xy1", "2026-01-02T03:04:05Z");
    let changes = |tag, verb| {
        let [new, second, marked] = [
            (2, "Ab2", "07"),
            (2, "Cd3", "08"),
            (MARKED_REVISION, "Ef4", "09"),
        ]
        .map(|(revision, random, second)| {
            render(
                revision,
                tag,
                verb,
                random,
                &format!("2026-11-12T13:14:{second}Z"),
            )
        });
        paths(
            &old,
            &new,
            Evidence::Renders(Renders {
                second: Some(&second),
                marked: Some(&marked),
            }),
        )
    };
    assert_eq!(changes("1", "up"), [""; 0]);
    assert_eq!(changes("2", "up"), ["/spec/image"]);
    assert_eq!(changes("1", "drop-all"), ["/spec/args/0"]);
}

#[test]
fn templates_tell_the_same_where_nothing_can_be_rendered() {
    let version = |revision: u64, tag: &str, verb: &str, random: &str| {
        let text = |revision: &str, random: &str| {
            job(
                &format!("migrate-{revision}"),
                &format!("shop:{tag}"),
                &format!("{verb} --run {revision} --id {random}"),
            )
        };
        record(
            revision,
            &text(&revision.to_string(), random),
            &text("{{ .Release.Revision }}", "{{ randAlphaNum 3 }}"),
        )
    };
    let changes = |tag, verb| {
        paths(
            &version(1, "1", "up", "Xy1"),
            &version(2, tag, verb, "Ab2"),
            Evidence::Templates,
        )
    };
    assert_eq!(changes("1", "up"), [""; 0]);
    assert_eq!(changes("2", "up"), ["/spec/image"]);
    assert_eq!(changes("1", "drop-all"), ["/spec/args/0"]);
}
