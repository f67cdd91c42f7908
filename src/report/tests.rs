use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::config::{Config, RiskReason, WarningReason};
use crate::findings::{Action, Blocker, BlockerReason, ObjectReport, Risk, Source, Warning};
use crate::k8s::object::ObjectId;
use crate::plan::fixtures::{edited, helm_3, installed, object, plan};

const FORMATS: [Format; 4] = [Format::Text, Format::Json, Format::Yaml, Format::Markdown];

fn render(findings: Findings, format: Format, config: &str, show_objects: bool) -> String {
    let config = Config::parse(config, "config".as_ref()).unwrap();
    let disclosure = Disclosure {
        show_secrets: false,
        show_objects,
        config: &config,
        known_secrets: Vec::new(),
        given_values: Vec::new(),
    };
    let look = Look {
        colour: false,
        now: "2026-01-02T05:10:00Z".parse().ok(),
        width: None,
    };
    Report::new(vec![findings], Vec::new(), &disclosure)
        .render(format, look, &Focus::default())
        .unwrap()
}

fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

fn shop() -> Findings {
    let chart = |image: &str, size: &str| {
        [
            format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{replicas: 3, template: {{spec: {{containers: [{{name: web, image: '{image}'}}]}}}}}}}}"),
            "{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: web-tls}, spec: {duration: 2160h}}".into(),
            format!("{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: db}}, spec: {{volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {{resources: {{requests: {{storage: {size}}}}}}}}}]}}}}"),
        ]
        .map(|text| object(&text))
    };
    let stored = chart("shop/web:1.4.0", "8Gi");
    let [web, tls, db] = stored.each_ref().map(installed);
    let web = edited(
        &web,
        "kubectl-edit",
        json!({"spec": {"replicas": 5}}),
        json!({"f:spec": {"f:replicas": {}}}),
    );
    let oncall = json!({"metadata": {"annotations": {"example.com/oncall": "payments"}}});
    let web = edited(
        &web,
        "kubectl-annotate",
        oncall,
        json!({"f:metadata": {"f:annotations": {"f:example.com/oncall": {}}}}),
    );
    let tls = edited(
        &tls,
        "kubectl-edit",
        json!({"spec": {"duration": "720h"}}),
        json!({"f:spec": {"f:duration": {}}}),
    );
    plan(
        &helm_3(),
        &stored,
        &[web, tls, db],
        &chart("shop/web:1.5.0", "20Gi"),
    )
}

#[test]
fn a_plan_as_text() {
    insta::assert_snapshot!(render(shop(), Format::Text, "", false));
}

#[test]
fn a_plan_as_markdown() {
    insta::assert_snapshot!(render(shop(), Format::Markdown, "", false));
}

#[test]
fn chart_text_stays_text_in_every_format() {
    let hostile = "```\n</details><script>\x1b[2J\u{9b}\u{202e}\n# @team [x](http://a) |";
    let new = config_map("a|`<b>\x1b", json!({hostile: hostile}));
    for format in FORMATS {
        let mut findings = plan(&helm_3(), &[], &[], std::slice::from_ref(&new));
        findings.blockers.push(Blocker::of_release(
            BlockerReason::Denied,
            "shop",
            hostile.into(),
            String::new(),
        ));
        let output = render(findings, format, "", true);
        assert!(
            !output.chars().any(|it| it != '\n' && steers_terminal(it)),
            "{output}"
        );
        if format == Format::Markdown {
            let outside: String = output.split("\n````").step_by(2).collect();
            assert!(
                !["<script", "<b>", "@team", "[x]", "\n#  "]
                    .iter()
                    .any(|markup| outside.contains(markup)),
                "{outside}"
            );
            assert_eq!(outside.matches("</details>").count(), 1, "{outside}");
        }
    }
}

#[test]
fn markdown_fits_a_comment_and_says_what_was_cut() {
    let new: Vec<_> = (0..400)
        .map(|number| {
            config_map(
                &format!("c{number}"),
                json!({"text": "a line\n".repeat(40)}),
            )
        })
        .collect();
    let output = render(plan(&helm_3(), &[], &[], &new), Format::Markdown, "", false);
    assert!(output.chars().count() <= 65_536 && output.starts_with("### "));
    assert!(
        output.contains("| ConfigMap/c399 |") && output.contains("folded sections"),
        "{output}"
    );
    assert_eq!(
        output.matches("<details>").count(),
        output.matches("</details>").count()
    );
}

#[test]
fn a_large_plan_fits_a_few_screens_and_keeps_what_matters() {
    let chart = |version: &str| -> Vec<_> {
        let text = |number| {
            (0..60)
                .map(|line| format!("{version}{number}-{line}\n"))
                .collect::<String>()
        };
        let web = format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{template: {{spec: {{containers: [{{name: web, image: 'web:{version}'}}]}}}}}}}}"
        );
        (0..200)
            .map(|it| config_map(&format!("c{it}"), json!({"text": text(it)})))
            .chain([object(&web)])
            .collect()
    };
    let mut stored = chart("a");
    stored.push(config_map("legacy", json!({"key": "its whole text"})));
    let live: Vec<_> = stored.iter().map(installed).collect();
    let findings = plan(&helm_3(), &stored, &live, &chart("b"));
    let text = render(findings.clone(), Format::Text, "", false);
    let lines: Vec<_> = text.lines().filter(|it| !it.is_empty()).collect();
    assert!(
        text.lines().count() <= 300 && text.contains("--only ConfigMap/c0 shows all"),
        "{text}"
    );
    assert_eq!(
        lines[1..3],
        [
            "- ConfigMap/legacy  delete (holds key)",
            "~ Deployment/web  update, restarts its pods"
        ]
    );
    assert!(text.contains("Restarts  Deployment/web   a → b\nDeletes   ConfigMap/legacy\nAlso      200 ConfigMaps change"), "{text}");
    let markdown = render(findings, Format::Markdown, "", false);
    assert!(
        markdown.len() <= 65_536 && markdown.contains("web:a → web:b"),
        "{markdown}"
    );
    assert!(markdown.ends_with("<!-- helm-drift release=prod/shop context=eu-1 -->\n"));
}

#[test]
fn a_variable_a_repeated_change_and_a_new_right_each_take_a_line() {
    let chart = |tag: &str, variables: &str, verbs: &str| -> Vec<_> {
        let workload = |name| {
            format!(
                "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}}}, spec: {{template: {{spec: {{containers: [{{name: {name}, image: 'shop:{tag}', env: [{{name: A, value: a}}, {}]}}]}}}}}}}}",
                if name == "a" { variables } else { "" }
            )
        };
        let role = format!(
            "{{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{name: r}}, rules: [{{apiGroups: [''], resources: [pods, secrets], verbs: [{verbs}]}}]}}"
        );
        ["a", "b", "c"]
            .map(workload)
            .iter()
            .chain([&role])
            .map(|it| object(it))
            .collect()
    };
    let stored = chart("1", "", "get");
    let live: Vec<_> = stored.iter().map(installed).collect();
    let new = chart(
        "2",
        "{name: URL, valueFrom: {configMapKeyRef: {name: a-config-map-with-a-long-name, key: url}}}",
        "get, list",
    );
    insta::assert_snapshot!(render(
        plan(&helm_3(), &stored, &live, &new),
        Format::Text,
        "",
        false
    ));
}

#[test]
fn a_version_is_masked_by_its_own_kind_and_name() {
    let old = config_map("old", json!({}));
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "data": {"key": "Zq12"}});
    for new in [secret, config_map("new", json!({"key": "Zq12"}))] {
        let mut pair = ObjectReport::new(&ObjectId::of(&old), Source::Manifest, Action::Update);
        (pair.before, pair.after) = (Some(old.clone().into()), Some(new.into()));
        let findings = Findings {
            objects: vec![pair],
            ..Findings::default()
        };
        let output = render(
            findings,
            Format::Json,
            "mask: [{paths: [/data], target: {name: new}}]",
            true,
        );
        assert!(
            output.contains(r#""key": "(hidden)""#) && !output.contains("Zq"),
            "{output}"
        );
    }
}

#[test]
fn every_remark_and_name_is_masked() {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"a": "zq12345"}});
    let mut findings = plan(&helm_3(), &[], &[], &[config_map("for-zq12345", json!({}))]);
    findings.contents.add_objects([secret.into()]);
    let (id, text) = (findings.objects[0].id(), || "about zq12345".to_owned());
    findings
        .blockers
        .push(Blocker::new(BlockerReason::Denied, &id, text(), text()));
    findings
        .risks
        .push(Risk::new(RiskReason::DeleteData, &id, text()));
    findings.unread.push(Unread::new(&id, text()));
    findings
        .warnings
        .push(Warning::new(WarningReason::Leftover, &id, text(), text()));
    (findings.notes, findings.changed_before_failure) = (vec![text()], vec![id.to_string()]);
    (
        findings.objects[0].notes,
        findings.objects[0].unverified_because,
    ) = (vec![text()], Some(text()));
    for format in FORMATS {
        let output = render(findings.clone(), format, "", true);
        assert!(
            output.contains("for-(hidden)") && !output.contains("zq"),
            "{output}"
        );
    }
}

#[test]
fn the_published_schema_is_that_of_the_types() {
    let settings = schemars::generate::SchemaSettings::default().for_serialize();
    let generated = json(&settings.into_generator().into_root_schema_for::<Report>()).unwrap();
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/schemas/report.json");
    if std::env::var_os("UPDATE_SCHEMAS").is_some() {
        std::fs::write(file, &generated).unwrap();
    }
    assert!(
        std::fs::read_to_string(file).unwrap() == generated,
        "run this test with UPDATE_SCHEMAS=1"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
    #[test]
    fn no_planted_secret_reaches_any_output(
        [stored, live, new] in prop::array::uniform3("Zq[A-Z0-9]{8}( {2}[\"\\\\\n]Qz[0-9]{6})?"),
        fate in 0..3,
        show_objects: bool,
    ) {
        let chart = |value: &str| vec![
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": value}}),
            config_map("url", json!({"url": format!("postgres://app:{value}@db")})),
            json!({"apiVersion": "example.com/v1", "kind": "Database", "metadata": {"name": "d"}, "spec": {"keys": [format!("{value}-own")]}}),
        ];
        let mut objects: Vec<_> = chart(&live).iter().map(installed).collect();
        objects[0]["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] = chart(&live)[0].to_string().into();
        let mut findings = match fate {
            0 => plan(&helm_3(), &[], &[], &chart(&new)),
            1 => plan(&helm_3(), &chart(&stored), &objects, &chart(&new)),
            _ => plan(&helm_3(), &chart(&new), &objects, &[]),
        };
        findings.blockers.push(Blocker::of_release(BlockerReason::Denied, "shop", format!("{new} is too weak"), String::new()));
        for format in FORMATS {
            let output = render(findings.clone(), format, "mask: [{paths: [/spec/keys], target: {kind: Database}}]", show_objects);
            let encoded = [&stored, &live, &new].map(|secret| STANDARD.encode(secret));
            prop_assert!(!output.contains("Zq") && !output.contains("Qz") && !encoded.iter().any(|it| output.contains(it)), "{}", output);
        }
    }
}
