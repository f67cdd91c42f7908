//! `keep` and `resolve`, held against the next upgrade.

use std::fs;

use serde_json::json;

use crate::guard::kit::on_both;
use crate::plan::fixtures::yaml;
use crate::support::{Helm, Sandbox};

on_both!(
    kept_edits_survive_the_next_upgrade,
    the_next_upgrade_does_what_resolve_said
);

fn kept_edits_survive_the_next_upgrade(sandbox: &Sandbox) {
    let file = sandbox.write("prod.yaml", "# Production\nreplicas: 3 # enough\nextraEnv:\n  # The region\n  - {name: REGION, value: eu}\n");
    let chart = sandbox.install_shop(&["-f", &file]);
    sandbox.edit_container(json!({"image": "shop/web:1.1", "args": ["serve", "--fast"],
        "env": [{"name": "REGION", "value": "eu"}, {"name": "DEBUG", "value": "1"}], "resources": {"limits": {"memory": "2Gi", "cpu": "1"}}}));
    sandbox
        .edit_spec(json!({"replicas": 5, "template": {"spec": {"nodeSelector": {"disk": "ssd"}}}}));
    sandbox.api.patch(
        "kubectl-annotate",
        &sandbox.web(),
        json!({"metadata": {"annotations": {"example.com/a": "b"}}}),
    );
    let expected = json!({"replicas": 5, "image": {"tag": "1.1"}, "extraArgs": ["--fast"], "nodeSelector": {"disk": "ssd"},
        "extraEnv": [{"name": "REGION", "value": "eu"}, {"name": "DEBUG", "value": "1"}],
        "resources": {"limits": {"memory": "2Gi", "cpu": "1"}}, "annotations": {"example.com/a": "b"}});
    let printed = sandbox
        .without_writes(|| sandbox.drift(&["keep", "shop", &chart]))
        .succeeds();
    let printed = printed
        .says("also change Deployment/web spec.template.metadata.labels.version")
        .never_says("Reverts");
    assert_eq!(yaml(&printed.stdout), expected);

    sandbox
        .drift(&["keep", "shop", &chart, "--write", &file])
        .succeeds();
    let written = fs::read_to_string(&file).unwrap();
    assert!(written.starts_with("# Production\nreplicas: 5 # enough\nextraEnv:\n  # The region\n  - {name: REGION, value: eu}\n  - name: DEBUG\n"), "{written}");
    let edited = sandbox.container();
    sandbox
        .helm(&["upgrade", "shop", &chart, "-f", &file])
        .succeeds();
    assert_eq!(sandbox.container(), edited);
    sandbox
        .drift(&["diff", "shop", "--detailed-exitcode"])
        .succeeds();
}

#[test]
fn a_fixed_field_is_named_and_a_secret_is_kept_only_on_request() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let chart = sandbox.install_shop(&[]);
    sandbox.edit_spec(json!({"replicas": 5, "minReadySeconds": 9}));
    sandbox.edit_container(json!({"env": [{"name": "API_TOKEN", "value": "third-hunter2"}]}));
    sandbox.api.patch(
        "kubectl-edit",
        &sandbox.id("v1", "Secret", "login"),
        json!({"stringData": {"password": "second-hunter2"}}),
    );
    let file = sandbox.write("prod.yaml", "\u{feff}# Empty\r\n");
    sandbox
        .drift(&["keep", "shop", &chart, "--write", &file])
        .exits(1)
        .says(
            "spec.minReadySeconds: no value was found that reaches it in sample/templates/web.yaml",
        )
        .says("data.password: its value would be a secret")
        .says("3 fields could not be kept")
        .never_says("hunter2");
    assert_eq!(
        fs::read_to_string(&file).unwrap(),
        "\u{feff}# Empty\r\nreplicas: 5\r\n"
    );
    sandbox
        .drift(&["keep", "shop", &chart, "-o", "json"])
        .exits(1)
        .never_says("hunter2");
    let asked = sandbox
        .drift(&["keep", "shop", &chart, "secret/login", "--show-secrets"])
        .succeeds();
    assert_eq!(asked.stdout, "password: second-hunter2\n");
}

fn the_next_upgrade_does_what_resolve_said(sandbox: &Sandbox) {
    let chart = sandbox.install_shop(&[]);
    sandbox.edit_spec(json!({"minReadySeconds": 9, "replicas": 5}));
    sandbox
        .edit_container(json!({"env": [{"name": "DEBUG", "value": "1"}], "image": "shop/web:bad"}));
    let config = sandbox.write(".helm-drift.yaml", "# Ours\nhumanManagers: [console]\n");
    sandbox.refuses(4, &["resolve", "shop", &chart]);
    let resolve = |answer: &str| {
        let mut terminal = sandbox.at_terminal(&["resolve", "shop", &chart]);
        for (field, fate) in [
            ("minReadySeconds 5 → 9", "i"),
            ("replicas 2 → 5", "k"),
            ("env[DEBUG]", "ignore"),
            ("image shop/web", "r"),
        ] {
            terminal
                .expect(field)
                .expect("[r/k/i/S]")
                .send(&format!("{fate}\r"))
                .expect("skip: ");
        }
        terminal.expect("(Enter prints them)").send("prod.yaml\r");
        terminal.expect("[y/N]").send(answer).finish()
    };
    sandbox.without_writes(|| resolve("n\r").exits(4));
    assert!(!sandbox.folder().join("prod.yaml").exists());

    let conflicts = sandbox.helm == Helm::V4_2;
    resolve("y\r")
        .succeeds()
        .says(if conflicts {
            "will still conflict"
        } else {
            "will still overwrite it"
        })
        .says("The chart does not state it");
    assert!(
        fs::read_to_string(config)
            .unwrap()
            .starts_with("# Ours\nhumanManagers: [console]\n")
    );
    let drift = sandbox.drift(&["diff", "shop", "-o", "json"]).report();
    assert_eq!(drift.causes("Deployment/web"), ["edited /spec/replicas"]);

    let upgrade = || sandbox.helm(&["upgrade", "shop", &chart, "-f", "prod.yaml"]);
    if conflicts {
        upgrade()
            .exits(1)
            .says("minReadySeconds")
            .never_says("replicas")
            .never_says("image");
        sandbox.edit_spec(json!({"minReadySeconds": 5}));
    }
    upgrade().succeeds();
    let (spec, container) = (
        sandbox.api.get(&sandbox.web())["spec"].take(),
        sandbox.container(),
    );
    assert_eq!(
        json!([
            spec["minReadySeconds"],
            spec["replicas"],
            container["image"],
            container["env"][0]["name"]
        ]),
        json!([5, 5, "shop/web:1.0", "DEBUG"])
    );
}
