//! Secrets planted in every place of a release reach no output.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Helm, Output, Sandbox};

const HELMS: [Helm; 2] = [Helm::V3_19, Helm::V4_2];
const FORMATS: [&str; 4] = ["text", "json", "yaml", "markdown"];
/// Every planted secret has this in it, in one case or the other.
const MARK: &str = "zq7";

/// Each secret has one source, and is repeated under names that give nothing away. All of them
/// change with `round`.
const PLANTED: &str = r#"
{{- $round := toString .Values.round }}
{{- $all := list }}
{{- range list "own" "installhook" "upgradehook" "testhook" "variable" "key" "flag" "file" }}
{{- $all = append $all (print "zq7" . $round) }}
{{- end }}
{{- $all = concat $all (list .Values.db.password .Values.filed.apiKey .Values.defaultToken) }}
{apiVersion: v1, kind: Secret, metadata: {name: own}, data: {a: {{ print "zq7own" $round | b64enc }}}}
{{- range $name, $event := dict "installhook" "pre-install" "upgradehook" "pre-upgrade,pre-rollback,pre-delete" "testhook" "test" }}
---
{apiVersion: v1, kind: Secret, metadata: {name: {{ $name }}, annotations: {helm.sh/hook: "{{ $event }}"}},
 stringData: {a: zq7{{ $name }}{{ $round }}}}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: app, annotations: {copy: {{ first $all }}}}
data:
  # The comment has {{ first $all }} too.
  copies: round {{ $round }} has {{ join " " $all }}
  {{ .Values.db.password }}: a key
  SMTP_PASSWORD: zq7key{{ $round }}
  app.ini: "[db]\npassword = zq7file{{ $round }}\nhost = db"
---
apiVersion: v1
kind: ServiceAccount # Nothing but this comment has {{ first $all }}.
metadata: {name: for-{{ .Values.db.password }}, labels: {round: "{{ $round }}"}}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  annotations: {copies: {{ join " " $all }}}
  name: report
spec:
  schedule: 0 0 1 1 *
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: report:{{ $round }}
              args: [--token=zq7flag{{ $round }}, --token-file=/run/token]
              env:
                - {name: DB_PASSWORD, value: zq7variable{{ $round }}}
                - {name: {{ .Values.filed.apiKey | upper }}, value: "{{ $round }}"}
"#;

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

#[track_caller]
fn keeps_secrets(output: Output) -> Output {
    let encoded = BASE64_STANDARD.encode(MARK);
    assert!(
        !output.text().to_lowercase().contains(MARK) && !output.text().contains(&encoded),
        "{output}"
    );
    output
}

fn with_shims(sandbox: &Sandbox) -> Sandbox {
    sandbox.drift(&["hook", "install", "shims"]).succeeds();
    let path = format!(
        "{}:{}",
        sandbox.folder().join("shims").display(),
        sandbox.search_path().display()
    );
    sandbox.with_variable("PATH", path)
}

/// The release `shop` at its second revision, with live edits. Returns the arguments that render a
/// third.
fn planted(sandbox: &Sandbox) -> String {
    let chart = sandbox.chart(&[
        ("templates/all.yaml", PLANTED),
        ("values.yaml", "defaultToken: zq7default"),
    ]);
    let round = |round: u8| {
        let file = sandbox.write(
            format!("values-{round}.yaml"),
            &format!("filed: {{apiKey: zq7filed{round}}}"),
        );
        format!("shop {chart} -f {file} --set round={round},db.password=zq7set{round}")
    };
    for number in [1, 2] {
        sandbox
            .helm(&words(&format!(
                "upgrade --install {} --labels planted={}",
                round(number),
                sandbox.namespace
            )))
            .succeeds();
    }
    let edit = |kind, name, patch| {
        sandbox
            .api
            .patch("kubectl-edit", &sandbox.id("v1", kind, name), patch)
    };
    edit("Secret", "own", json!({"stringData": {"b": "zq7live"}}));
    edit(
        "Secret",
        "installhook",
        json!({"stringData": {"b": "zq7livehook"}}),
    );
    edit(
        "ConfigMap",
        "app",
        json!({"data": {"copies": "by hand: zq7live zq7livehook", "zq7set2": "edited"}}),
    );
    round(3)
        + if sandbox.helm == Helm::V4_2 {
            " --force-conflicts"
        } else {
            ""
        }
}

#[test]
fn no_report_has_a_secret_in_any_format() {
    for helm in HELMS {
        let sandbox = Sandbox::new(helm);
        let next = planted(&sandbox);
        let forced = if helm == Helm::V4_2 {
            " --force-conflicts"
        } else {
            ""
        };
        let commands = [
            "diff shop".to_owned(),
            format!("diff {next}"),
            format!("diff -A -l planted={}", sandbox.namespace),
            format!("upgrade {next} --no-hooks --dry-run"),
            format!("rollback shop --dry-run{forced}"),
            "uninstall shop --no-hooks --dry-run".to_owned(),
            "revert shop ConfigMap/app --dry-run".to_owned(),
            "revision shop 1".to_owned(),
        ];
        for command in &commands {
            for format in FORMATS {
                let line = format!("{command} -o {format} --show-objects");
                let output = keeps_secrets(sandbox.drift(&words(&line))).succeeds();
                assert!(
                    output.stdout.contains("hidden") || command.starts_with("uninstall"),
                    "{output}"
                );
            }
        }
        let elsewhere = Sandbox::new(helm);
        keeps_secrets(elsewhere.drift(&words(&format!("install {next} --no-hooks --yes"))))
            .succeeds()
            .says("(hidden)");

        let plan = sandbox
            .drift(&words(&commands[1]))
            .says("report:2 → report:3");
        plan.says("env[DB_PASSWORD].value")
            .says("(hidden) → (hidden, changed)")
            .says("--token=(hidden, changed)");
        let shown = sandbox
            .drift(&words(&format!("diff {next} --show-secrets")))
            .succeeds();
        shown
            .says("zq7variable2 → zq7variable3")
            .says("zq7livehook")
            .never_says("(hidden");
        for command in [
            "revert shop ConfigMap/app".to_owned(),
            format!("upgrade {next}"),
            "uninstall shop".to_owned(),
        ] {
            keeps_secrets(sandbox.drift(&words(&format!("{command} --yes")))).succeeds();
        }
    }
}

#[test]
fn neither_the_stand_in_nor_the_shim_nor_a_repair_prints_a_secret() {
    for helm in HELMS {
        let sandbox = Sandbox::new(helm);
        let next = planted(&sandbox);
        sandbox.drift(&["hook", "helm-diff"]).succeeds();
        let chart = words(&next)[1];
        let commands = [
            format!("upgrade {next} --no-hooks"),
            format!("upgrade {next} --three-way-merge"),
            format!("upgrade {next} --dry-run --no-hooks"),
            "revision shop 1".to_owned(),
            "rollback shop 1".to_owned(),
            format!("local {chart} {}", next.replacen("shop ", "", 1)),
        ];
        for command in &commands {
            for format in ["diff", "structured"] {
                let output = keeps_secrets(
                    sandbox.helm(&words(&format!("diff {command} --output {format}"))),
                )
                .succeeds();
                assert!(
                    output.stdout.contains("(hidden") || command.starts_with("local"),
                    "{output}"
                );
            }
        }

        let hooked = with_shims(&sandbox).helm(&words(&format!("upgrade {next}")));
        keeps_secrets(hooked).says("(hidden, changed)");

        // The first revision repeats what only the second has in a Secret.
        sandbox.rewrite_record("shop", 1, |record| {
            let manifest = record["manifest"]
                .as_str()
                .unwrap()
                .replace("copies: zq7own1", "copies: zq7own2");
            let manifest = manifest.replace(
                "batch/v1\nkind: CronJob\nmetadata:\n",
                "batch/v1beta1\nmetadata:\n",
            );
            record["manifest"] = manifest
                .replace("  name: report\n", "  name: report\nkind: CronJob\n")
                .into();
        });
        for format in FORMATS {
            keeps_secrets(sandbox.release_fix(&["shop", "--dry-run", "-o", format]))
                .succeeds()
                .says("batch/v1beta1");
        }
        sandbox
            .release_fix(&["shop", "--dry-run", "--show-secrets"])
            .succeeds()
            .says("zq7own2");
    }
}

#[test]
fn a_forced_kubectl_prints_no_secret() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let file = |round: u8| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"a": format!("zq7own{round}")}});
        let data =
            json!({"copy": format!("db/zq7own{round}"), "API_TOKEN": format!("zq7key{round}")});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": data});
        sandbox.write(
            "objects.yaml",
            &json!({"apiVersion": "v1", "kind": "List", "items": [secret, map]}).to_string(),
        )
    };
    sandbox.kubectl(&["apply", "-f", &file(1)]).succeeds();
    keeps_secrets(with_shims(&sandbox).kubectl(&["replace", "--force", "-f", &file(2)]))
        .exits(4)
        .says("ConfigMap/a");
}

#[test]
fn a_crd_that_repeats_a_value_does_not_print_it() {
    let crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: as.secrets.test, \
        annotations: {copy: {{ .Values.token }}}}, spec: {group: secrets.test, scope: Cluster, names: {plural: as, kind: A}, \
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}";
    for helm in HELMS {
        let sandbox = Sandbox::new(helm);
        let chart = sandbox.chart_of(crd);
        for format in FORMATS {
            let line =
                format!("crds {chart} --set token=zq7set --dry-run --show-objects -o {format}");
            let output = keeps_secrets(sandbox.drift(&words(&line))).succeeds();
            assert!(
                output.stdout.contains("(hidden)") || ["text", "markdown"].contains(&format),
                "{output}"
            );
        }
    }
}

#[test]
fn what_a_failed_revision_wrote_is_hidden_by_its_own_values() {
    let manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {url: 'db/{{ .Values.password }}'}}\n---\n\
        {apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: {{ .Values.port }}}]}}";
    for helm in HELMS {
        let sandbox = Sandbox::new(helm);
        let chart = sandbox.chart_of(manifest);
        sandbox.install(&["shop", &chart, "--set", "password=zq7first,port=80"]);
        sandbox
            .helm(&[
                "upgrade",
                "shop",
                &chart,
                "--set",
                "password=zq7failed,port=99999",
            ])
            .exits(1);
        assert_eq!(
            sandbox.api.get(&sandbox.id("v1", "ConfigMap", "a"))["data"]["url"],
            "db/zq7failed"
        );
        let upgrade = format!("diff shop {chart} --set password=zq7third,port=80");
        for command in [&upgrade, "rollback shop 1 --dry-run", "revision shop 1"] {
            keeps_secrets(sandbox.drift(&words(command)))
                .succeeds()
                .says("db/(hidden, changed)");
        }
        for command in ["diff shop", "revert shop --dry-run"] {
            keeps_secrets(sandbox.drift(&words(command)))
                .succeeds()
                .says("db/(hidden");
        }
    }
}

#[test]
fn a_copy_is_hidden_after_any_common_template_function() {
    const PIPELINES: [&str; 16] = [
        "urlquery",
        "b64enc",
        "b64enc | b64enc",
        "b64enc | urlquery",
        "b32enc",
        "quote",
        "squote",
        "toJson",
        "toRawJson",
        "toYaml",
        "toJson | quote",
        "urlquery | b64enc",
        "html",
        "js",
        "upper",
        "lower",
    ];
    let mut copies: Vec<_> = PIPELINES
        .iter()
        .map(|pipeline| format!("$password | {pipeline}"))
        .collect();
    copies.extend(
        ["a:", "ab:", "abc:"].map(|user| format!("print {user:?} $password \"@\" | b64enc")),
    );
    copies.extend(
        ["indent 4", "toYaml", "toJson", "b64enc"].map(|pipeline| format!("$lines | {pipeline}")),
    );
    let fields = copies
        .iter()
        .enumerate()
        .map(|(number, copy)| format!("  c{number}: {{{{ {copy} | toJson }}}}\n"));
    let manifest = format!(
        "{{{{ $password := `Zq7 a&b\"c'<d>=/+?\\é: Zq7` }}}}{{{{ $lines := \"zq7 one\\n  zq7 two\\n\" }}}}\n\
         apiVersion: v1\nkind: Secret\nmetadata: {{name: a}}\n\
         data: {{a: {{{{ b64enc $password }}}}, b: {{{{ b64enc $lines }}}}}}\n---\n\
         apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n  sum: {{{{ sha256sum $password }}}}\n{}",
        fields.collect::<String>()
    );
    for helm in HELMS {
        let sandbox = Sandbox::new(helm);
        let plan = sandbox.drift(&[
            "diff",
            "shop",
            &sandbox.chart_of(&manifest),
            "-i",
            "-o",
            "json",
            "--show-objects",
        ]);
        let plan = keeps_secrets(plan).succeeds().report();
        let data = &plan.object("ConfigMap/a")["after"]["data"];
        for (number, copy) in copies.iter().enumerate() {
            let shown = data[format!("c{number}")].as_str().unwrap();
            assert!(
                shown.contains("(hidden)") && shown.replace("(hidden)", "").len() <= 10,
                "{copy} gave {shown}"
            );
        }
        assert_eq!(data["sum"].as_str().unwrap().len(), 64);
    }
}

#[test]
fn no_part_of_a_value_that_yaml_misreads_is_printed() {
    let passwords = [
        "*zq7",
        "*zq7abc zq7def",
        "&a zq7def",
        "!a zq7def",
        "!!int zq7abcdefgh",
        "%zq7abc",
        "@zq7abc",
        "`zq7abc",
        "{{zq7}}",
        "[zq7abc]",
        "{zq7abc}",
        "'zq7abc'",
        "zq7abc #x",
        "zq7abc: x",
        "|zq7abc",
    ];
    for helm in HELMS {
        let sandbox = Sandbox::new(helm);
        let chart = sandbox
            .chart_of("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  a: {{ .Values.password }}\n");
        for password in passwords {
            let set = format!("password={password}");
            let output = keeps_secrets(sandbox.drift(&[
                "diff",
                "shop",
                &chart,
                "-i",
                "--set-literal",
                &set,
            ]));
            assert!(matches!(output.code, Some(0 | 1 | 3)), "{output}");
        }
        let broken = sandbox.write("broken.yaml", "password: *zq7abc\n");
        keeps_secrets(sandbox.drift(&["diff", "shop", &chart, "-i", "-f", &broken]))
            .exits(1)
            .says("quote it");
    }
}

#[test]
fn a_charts_own_error_quotes_no_secret() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: zq7stored}}";
    let check = r#"{{ $stored := (lookup "v1" "Secret" .Release.Namespace "a").data.a | b64dec }}
        {{ fail (print "weak: " .Values.password " " (urlquery .Values.token) " " $stored) }}"#;
    for helm in HELMS {
        let sandbox = Sandbox::new(helm);
        sandbox.install(&["shop", &sandbox.chart_of(secret)]);
        let chart = sandbox.chart(&[
            ("templates/check.yaml", check),
            ("values.yaml", "token: zq7/default"),
        ]);
        let text = "\u{feff}password: zq7filed\n";
        let utf16 =
            |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        for file in [
            text.into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ] {
            fs::write(sandbox.folder().join("values.yaml"), &file).unwrap();
            let failed =
                keeps_secrets(sandbox.drift(&["diff", "shop", &chart, "-f", "values.yaml"]))
                    .exits(1);
            // Helm 4 splits the file at line breaks first, which can spoil UTF-16.
            if helm == Helm::V3_19 || file == text.as_bytes() {
                failed.says("weak: (hidden) (hidden) (hidden)");
            }
        }
    }
}

#[test]
fn an_unquoted_value_is_named_by_its_key_and_the_remedy_works() {
    let object = |kind: &str, field: &str, values: Value| {
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}, field: values})
            .to_string()
    };
    for helm in HELMS {
        let sandbox = Sandbox::new(helm);
        let chart = |pin: Value, debug: Value| {
            let secret = object("Secret", "stringData", json!({"pin": pin, "user": "app"}));
            sandbox.chart_of(&format!(
                "{secret}\n---\n{}",
                object("ConfigMap", "data", json!({"debug": debug}))
            ))
        };
        let (unquoted, quoted) = (
            chart(json!(731), json!(true)),
            chart(json!("731"), json!("true")),
        );
        for _install_then_upgrade in 0..2 {
            let plan = sandbox
                .drift(&["diff", "shop", &unquoted, "-i", "-o", "json"])
                .exits(3)
                .report();
            let mut messages: Vec<_> = plan
                .blockers()
                .iter()
                .map(|it| it["message"].as_str().unwrap())
                .collect();
            messages.sort_unstable();
            let expected = ["data.debug is a boolean", "stringData.pin is a number"];
            assert_eq!(
                messages,
                expected.map(|fault| format!("{fault}, where a string is needed"))
            );
            assert!(
                plan.blockers()
                    .iter()
                    .all(|it| it["remedy"].as_str().unwrap().starts_with("Quote"))
            );
            sandbox
                .drift(&["upgrade", "shop", &quoted, "-i", "--yes"])
                .succeeds();
        }
    }
}
