//! How the user's values change, and the values that are dropped or have no effect.

use serde_json::json;

use crate::guard::kit::on_both;
use crate::plan::fixtures::*;
use crate::support::{Helm, Sandbox};

on_both!(a_value_is_unused_only_if_a_render_shows_it);

fn a_value_is_unused_only_if_a_render_shows_it(sandbox: &Sandbox) {
    let data = |entries: &str| object("v1", "ConfigMap", &format!("data:\n{entries}"));
    let chart = |replicas: &str| {
        let own = data(&format!(
            "  replicas: '{{{{ .Values.{replicas} }}}}'\n  retention: {{{{ .Values.store.retention }}}}\n  random: x{{{{ randAlpha 8 }}}}\n  \
             labels: '{{{{ toJson .Values.labels }}}}'\n  built: '{{{{ get .Values.store (print \"comp\" \"uted\") }}}}'"
        ));
        let inner = data("  size: '{{ .Values.size }}'\n  region: '{{ .Values.global.region }}'");
        sandbox.chart(&[
            ("Chart.yaml", "{apiVersion: v2, name: sample, version: 1.0.0, dependencies: [{name: inner, version: 1.0.0, alias: cache}]}"),
            ("values.yaml", &format!("{{{replicas}: 1, store: {{retention: 1d}}, labels: {{}}, ingress: {{enabled: false, host: a}}}}")),
            ("templates/all.yaml", &named("own", &own)),
            ("charts/inner/Chart.yaml", "{apiVersion: v2, name: inner, version: 1.0.0}"),
            ("charts/inner/values.yaml", "size: 1"),
            ("charts/inner/templates/all.yaml", &named("inner", &inner)),
        ])
    };
    let file = sandbox.write("prod.yaml", "shared: &name web\nlabels: {app: *name}\nreplicas: 3\nstore: {computed: x}\ningress: {class: b}\ncache: {size: 2}\nglobal: {region: eu}\n");
    let old = chart("replicas");
    sandbox.install(&["shop", &old, "-f", &file]);
    sandbox.plan_of(&old, &["-f", &file]).is_quiet();

    let slips = "store.retension=9d,cache.sise=3,global.regoin=us,inner.size=4";
    let plan = sandbox.plan_of(&chart("replicaCount"), &["-f", &file, "--set", slips]);
    assert_eq!(plan.warning_reasons(), ["unused-values Release/shop"; 5]);
    for (unused, meant) in [
        ("store.retension", "store.retention"),
        ("cache.sise", "cache.size"),
        ("global.regoin", "global.region"),
        ("inner", "cache"),
        ("replicas", "replicaCount"),
    ] {
        let warnings = plan.warning("Release/shop");
        let is_it = |line: &str| {
            line.contains(&format!("value {unused} has no effect"))
                && line.contains(&format!("mean {meant}?"))
        };
        assert!(warnings.lines().any(is_it), "{unused}: {warnings}");
    }
}

#[test]
fn values_are_shown_as_they_change_and_missed_when_they_are_dropped() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let chart = sandbox.chart(&[
        ("values.yaml", "{size: 1, tag: a, host: none, config: {}, db: {}, spare: {}}"),
        ("templates/all.yaml", &documents(&[
            ("plain", config_map("all: '{{ .Values.size }} {{ .Values.tag }} {{ .Values.host }}'")),
            ("private", secret("stringData: {config: '{{ toJson .Values.config }}', db: '{{ .Values.db.password }}'}")),
        ])),
    ]);
    let values = "{size: 3, tag: b, host: shop.example.com, config: {hook: 'https://example.com/hunter/two'}, db: {password: postgres}, spare: {id: qXvRtZwLpKmN}}";
    let file = sandbox.write("prod.yaml", values);
    sandbox.install(&["shop", &chart, "-f", &file]);

    let forgetful = sandbox.plan_of(&chart, &["--set", "tag=c"]);
    assert_eq!(forgetful.warning_reasons(), ["dropped-values Release/shop"]);
    assert_eq!(
        forgetful.json["values"],
        json!([
            {"path": "config.hook", "before": "(hidden)"},
            {"path": "db.password", "before": "(hidden)"},
            {"path": "host", "before": "shop.example.com"},
            {"path": "size", "before": 3},
            {"path": "spare.id", "before": "(hidden)"},
            {"path": "tag", "before": "b", "after": "c"},
        ])
    );
    for meant in [&["--reuse-values"][..], &["--reset-values"], &["-f", &file]] {
        sandbox
            .plan_of(&chart, &[meant, &["--set", "tag=c"]].concat())
            .is_quiet();
    }

    sandbox
        .helm(&[
            "upgrade",
            "shop",
            &chart,
            "-f",
            &file,
            "--set",
            "tag=c,config.hook=hunter-three",
        ])
        .succeeds();
    for format in ["text", "markdown", "json"] {
        sandbox
            .drift(&["revision", "shop", "1", "-o", format])
            .succeeds()
            .says("config.hook")
            .says("(hidden, changed)")
            .never_says("hunter");
    }
    sandbox
        .drift(&["revision", "shop", "1", "--show-secrets"])
        .succeeds()
        .says("~ tag b → c")
        .says("hunter-three");
}
