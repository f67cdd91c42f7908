//! What the chart renders: lookups, values, random output, hooks and `crds/`.

use serde_json::json;

use super::fixtures::*;
use crate::support::{Helm, Run, Sandbox, Verb};

const HELMS: [Helm; 2] = [Helm::V3_19, Helm::V4_2];
const NOTHING: [&str; 0] = [];

#[test]
fn a_looked_up_password_stays_and_a_random_one_is_marked() {
    let stable = "{{ $old := lookup \"v1\" \"Secret\" .Release.Namespace \"stable\" }}\n"
        .to_owned()
        + &secret(
            "data: {password: '{{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlpha 16 | b64enc }}{{ end }}'}",
        );
    let rotating =
        secret("stringData: {password: '{{ randAlpha 16 }}', user: '{{ .Values.user }}'}");
    let facts = config_map(
        "kubernetes: '{{ .Capabilities.KubeVersion.Minor }}', policies: '{{ .Capabilities.APIVersions.Has \"policy/v1beta1\" }}'",
    );
    for helm in HELMS {
        let sandbox = Sandbox::new(helm);
        let chart = sandbox.chart_of(&documents(&[
            ("stable", stable.clone()),
            ("rotating", rotating.clone()),
            ("facts", facts.clone()),
        ]));
        sandbox.install(&["shop", &chart, "--set", "user=ada"]);
        let plan = sandbox.exact(Verb::Upgrade, &["shop", &chart, "--set", "user=grace"]);
        assert_eq!(plan.actions(), ["update Secret/rotating"]);
        assert_eq!(
            plan.change("Secret/rotating", "/data/password")["volatile"],
            true
        );
        assert_ne!(
            plan.change("Secret/rotating", "/data/user")["volatile"],
            true
        );
    }
}

#[test]
fn values_are_reused_as_helm_reuses_them() {
    let template = named(
        "settings",
        &config_map(
            "a: '{{ .Values.a }}', b: '{{ .Values.b }}', big: '{{ .Values.big }}', revision: '{{ .Release.Revision }}'",
        ),
    );
    for helm in HELMS {
        let sandbox = Sandbox::new(helm);
        let chart = |default: &str| {
            sandbox.chart(&[
                ("templates/all.yaml", &template),
                ("values.yaml", &format!("{{a: {default}, b: {default}}}")),
            ])
        };
        sandbox.install(&["shop", &chart("one"), "--set", "a=mine,big=12345678"]);
        let steps: [(&str, &[&str], [&str; 3]); 4] = [
            ("two", &[], ["mine", "two", "1.2345678e+07"]),
            (
                "three",
                &["--reuse-values"],
                ["mine", "two", "1.2345678e+07"],
            ),
            (
                "four",
                &["--reset-then-reuse-values", "--set", "big=1"],
                ["mine", "four", "1"],
            ),
            ("five", &["--set", "b=set"], ["five", "set", ""]),
        ];
        for (default, flags, expected) in steps {
            let plan = sandbox.exact(Verb::Upgrade, &[&["shop", &chart(default)], flags].concat());
            let data = &plan.object("ConfigMap/settings")["after"]["data"];
            assert_eq!(
                [&data["a"], &data["b"], &data["big"]],
                expected,
                "{helm:?} {flags:?}"
            );
        }
    }
}

#[test]
fn values_from_a_pipe_reach_every_render() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let chart = sandbox.chart_of(&named(
        "settings",
        &config_map("a: '{{ .Values.a }}', b: '{{ .Values.b }}'"),
    ));
    sandbox.install(&["shop", &chart]);
    let script = "helm drift diff shop \"$0\" -f - -f <(echo 'b: two') -o json";
    let plan = sandbox
        .command("bash", &["-c", script, &chart])
        .run_with_input("a: one")
        .succeeds()
        .report();
    for (path, value) in [("/data/a", "one"), ("/data/b", "two")] {
        let change = plan.change("ConfigMap/settings", path);
        assert!(
            change["after"] == value && change["volatile"] != true,
            "{change}"
        );
    }
}

#[test]
fn only_hooks_that_will_run_are_listed() {
    let hook = |event: &str| {
        with_metadata(
            &format!("annotations: {{helm.sh/hook: '{event}'}}"),
            &config_map("a: '{{ .Values.a }}'"),
        )
    };
    let events = [
        "pre-install",
        "pre-upgrade",
        "post-install,post-upgrade",
        "pre-delete",
        "test",
    ];
    let names = ["installing", "before", "after", "deleting", "testing"];
    let manifest = documents(&names.into_iter().zip(events.map(hook)).collect::<Vec<_>>());
    for helm in HELMS {
        let sandbox = Sandbox::new(helm);
        let chart = sandbox.chart_of(&manifest);
        sandbox.install(&["shop", &chart]);
        let hooks = |flags: &[&str]| {
            let plan = sandbox
                .predict(
                    Verb::Upgrade,
                    &[&["shop", &chart, "--set", "a=2"], flags].concat(),
                )
                .plan;
            assert!(
                plan.objects().iter().all(|entry| entry["source"] == "hook")
                    && plan.blockers().is_empty(),
                "{:#}",
                plan.json
            );
            let mut names: Vec<_> = plan
                .objects()
                .iter()
                .map(|entry| entry["name"].as_str().unwrap().to_owned())
                .collect();
            names.sort();
            names
        };
        assert_eq!(hooks(&[]), ["after", "before"]);
        assert_eq!(hooks(&["--include-tests"]), ["after", "before", "testing"]);
        assert_eq!(hooks(&["--no-hooks"]), NOTHING);
        sandbox.exact(Verb::Upgrade, &["shop", &chart, "--set", "a=2"]);
    }
}

#[test]
fn a_hook_that_the_server_refuses_is_a_blocker() {
    for helm in HELMS {
        let sandbox = Sandbox::new(helm);
        sandbox
            .helm(&["install", "shop", &sandbox.chart(&[])])
            .succeeds();
        let hook = with_metadata(
            "annotations: {helm.sh/hook: pre-upgrade}",
            &service("ports: [{port: 99999}]"),
        );
        let chart = sandbox.chart_of(&documents(&[("hook", hook), ("settings", config_map(""))]));
        assert_eq!(
            sandbox
                .exact(Verb::Upgrade, &["shop", &chart])
                .blocker_reasons(),
            ["invalid Service/hook"]
        );
    }
}

#[test]
fn a_crd_that_helm_will_leave_behind_the_chart_is_shown() {
    for helm in HELMS {
        let sandbox = Sandbox::new(helm);
        let group = format!("{}.example.com", sandbox.namespace);
        let (mut gears, cogs, off) = (
            definition(&group, "Gear"),
            definition(&group, "Cog"),
            definition(&group, "Off"),
        );
        let chart = |gears: &str| {
            let metadata = "{apiVersion: v2, name: sample, version: 1.0.0, dependencies: \
                [{name: used, version: 1.0.0}, {name: unused, version: 1.0.0, condition: unused.enabled}]}";
            sandbox.chart(&[
                ("Chart.yaml", metadata),
                ("values.yaml", "unused: {enabled: false}"),
                ("crds/cogs.yaml", &cogs.to_string()),
                (
                    "charts/used/Chart.yaml",
                    "{apiVersion: v2, name: used, version: 1.0.0}",
                ),
                ("charts/used/crds/gears.yaml", gears),
                (
                    "charts/unused/Chart.yaml",
                    "{apiVersion: v2, name: unused, version: 1.0.0}",
                ),
                ("charts/unused/crds/off.yaml", &off.to_string()),
            ])
        };
        sandbox.install(&["shop", &chart(&gears.to_string())]);
        let properties = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
        gears.pointer_mut(properties).unwrap()["teeth"] = json!({"type": "integer"});
        let plan = sandbox.exact(Verb::Upgrade, &["shop", &chart(&gears.to_string())]);

        let label = |plural: &str| format!("CustomResourceDefinition/{plural}.{group}");
        assert_eq!(
            (
                plan.object(&label("gears"))["source"].as_str(),
                plan.action(&label("gears"))
            ),
            (Some("crds"), "none")
        );
        assert_eq!(
            plan.causes(&label("gears")),
            [format!("ignored {properties}/teeth")]
        );
        assert_eq!(plan.causes(&label("cogs")), NOTHING);
        assert!(plan.find(&label("offs")).is_none());
        let live = sandbox.api.get(&crate::support::Id::of(&gears, ""));
        assert_eq!(live.pointer(&format!("{properties}/teeth")), None);
    }
}

#[test]
fn a_label_that_changes_on_a_huge_release_is_said_once() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let page = with_metadata(
        "labels: {helm.sh/chart: 'sample-{{ .Values.version }}'}",
        &config_map("text: '{{ repeat 10000 \"lorem ipsum\" }}'"),
    );
    let chart = sandbox.chart_of(&format!(
        "{{{{ range $page := until 40 }}}}{{{{ with $ }}}}\n---\n{}{{{{ end }}}}{{{{ end }}}}",
        named("page-{{ $page }}", &page)
    ));
    sandbox.install(&["shop", &chart, "--set", "version=one"]);
    let text = sandbox
        .drift(&["diff", "shop", &chart, "--set", "version=two"])
        .succeeds()
        .never_says("lorem");
    assert_eq!(text.stdout.matches("sample-two").count(), 1, "{text}");
    assert_eq!(
        sandbox
            .exact(Verb::Upgrade, &["shop", &chart, "--set", "version=two"])
            .actions()
            .len(),
        40
    );
}
