//! The plan and the real run get the same chart, values and name, however those arrive.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, channel};
use std::{fs, thread};

use crate::support::{Helm, Run, Sandbox};

const SETTINGS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}}, data: {{ toJson .Values }}}";

/// Serves a folder on loopback. The receiver gets the name of each file that is asked for.
fn serve(folder: PathBuf) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (sender, requests)) = (listener.local_addr().unwrap(), channel());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|it| !it.is_empty())
                .collect();
            let name = head[0].split(' ').nth(1).unwrap().trim_start_matches('/');
            let file = fs::read(folder.join(name));
            sender.send(name.to_owned()).unwrap();
            let (status, body) = file.map_or((404, Vec::new()), |body| (200, body));
            write!(
                stream,
                "HTTP/1.1 {status} -\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                body.len()
            )
            .unwrap();
            stream.write_all(&body).unwrap();
        }
    });
    (format!("http://{address}"), requests)
}

#[test]
fn a_remote_chart_and_piped_values_are_read_once() {
    for (helm, credentials) in [
        (Helm::V3_14, ""),
        (Helm::V4_2, "--username ann --password hunter2"),
    ] {
        let sandbox = Sandbox::new(helm);
        sandbox
            .helm(&[
                "package",
                &sandbox.chart_of(SETTINGS),
                "--destination",
                "repository",
            ])
            .succeeds();
        sandbox.helm(&["repo", "index", "repository"]).succeeds();
        let (url, requests) = serve(sandbox.folder().join("repository"));
        let script = format!(
            "helm drift install --name-template 'n-{{{{ randAlpha 8 | lower }}}}' sample --repo {url} {credentials} \
             --version 1.x --yes -f -,<(echo 'b: two') --set-file c=<(printf three)"
        );
        let installed = sandbox
            .command("bash", &["-c", &script])
            .run_with_input("a: one")
            .succeeds();

        let settings = sandbox
            .api
            .list("v1", "ConfigMap")
            .into_iter()
            .find(|it| it["data"]["a"] == "one")
            .unwrap();
        assert_eq!(
            (&settings["data"]["b"], &settings["data"]["c"]),
            (&"two".into(), &"three".into())
        );
        assert!(
            installed
                .stderr
                .contains(settings["metadata"]["name"].as_str().unwrap()),
            "{installed}"
        );
        assert_eq!(
            requests
                .try_iter()
                .filter(|name| name.ends_with(".tgz"))
                .count(),
            1
        );
        assert_eq!(fs::read_dir(sandbox.temporary()).unwrap().count(), 0);
    }
}

#[test]
fn crds_come_from_the_subcharts_that_helm_enables() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let chart = |path: &str, name: &str, dependencies: &str| {
        let metadata = format!(
            "{{apiVersion: v2, name: {name}, version: 1.0.0, dependencies: [{dependencies}]}}"
        );
        sandbox.write(format!("{path}/Chart.yaml"), &metadata);
        let crd = format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: {name}.inputs.test}}, \
             spec: {{group: inputs.test, scope: Cluster, names: {{plural: {name}, kind: K{name}}}, versions: \
             [{{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object}}}}}}]}}}}"
        );
        sandbox.write(format!("{path}/crds/{name}.yaml"), &crd);
    };
    chart(
        "inner",
        "inner",
        "{name: nested, version: 1.0.0, condition: nested.wanted}",
    );
    chart("inner/charts/nested", "nested", "");
    chart("tagged", "tagged", "");
    let dependencies = "{name: tagged, alias: other, version: 1.0.0, repository: 'file://../tagged', tags: [extra]},\
        {name: inner, version: 1.x, repository: 'file://../inner', condition: inner.wanted}";
    chart("top", "top", dependencies);
    sandbox.write("top/.helmignore", "top.yaml");

    for (values, expected) in [
        ("inner.wanted=false", &["tagged"][..]),
        ("tags.extra=false", &["inner", "nested"]),
        ("inner.nested.wanted=false", &["tagged", "inner"]),
    ] {
        let words = [
            "diff",
            "shop",
            "top",
            "--install",
            "--dependency-update",
            "--set",
            values,
            "-o",
            "json",
        ];
        let plan = sandbox.drift(&words).succeeds().json();
        let names = plan["releases"][0]["objects"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["name"].as_str().unwrap());
        let names: Vec<_> = names
            .map(|name| name.trim_end_matches(".inputs.test"))
            .collect();
        assert_eq!(names, expected, "{values}");
        let helms = sandbox
            .helm(&["template", "top", "--include-crds", "--set", values])
            .succeeds()
            .stdout;
        assert_eq!(helms.matches("# Source").count(), expected.len(), "{helms}");
    }
}

#[test]
fn helms_warnings_are_said_once_and_its_errors_keep_no_secret() {
    let sandbox = Sandbox::new(Helm::V4_2).with_variable("HELM_DEBUG", "true");
    let check = "{{ if .Values.check }}{{ fail (print .Values.password .Values.check) }}{{ end }}";
    let metadata = "{apiVersion: v2, name: old, version: 1.0.0, deprecated: true}";
    let chart = sandbox.chart(&[("Chart.yaml", metadata), ("templates/check.yaml", check)]);
    sandbox.install(&["shop", &chart, "--set", "password=hunter2"]);
    // Not through Helm 4, whose own debug log repeats a plugin's command line.
    let drift = |words: &[&str]| sandbox.command("helm-drift", words).run();
    let planned = drift(&["diff", "shop", &chart])
        .succeeds()
        .never_says("hunter");
    assert_eq!(planned.stderr.matches("deprecated").count(), 1, "{planned}");
    let failed = drift(&[
        "diff",
        "shop",
        &chart,
        "--reuse-values",
        "--set",
        "check=hunter3",
    ])
    .exits(1);
    failed
        .says("check.yaml")
        .says("(hidden)(hidden)")
        .never_says("hunter");
}

#[test]
fn a_flag_that_helm_does_not_know_is_a_usage_error_with_the_nearest_one() {
    for helm in [Helm::V3_19, Helm::V4_2] {
        let sandbox = Sandbox::new(helm);
        let chart = sandbox.chart_of(SETTINGS);
        sandbox.install(&["shop", &chart]);
        let mark = sandbox.mark();
        for (line, flag, nearest) in [
            ("diff shop CHART", "--recreat", "--recreate"),
            (
                "upgrade shop CHART --yes",
                "--reuse-value",
                "--reuse-values",
            ),
            (
                "install other CHART --yes",
                "--create-namespaces",
                "--create-namespace",
            ),
            ("rollback shop 1 --dry-run", "--no-hook", "--no-hooks"),
            ("uninstall shop --yes", "--keep-histroy", "--keep-history"),
            ("diff shop", "--detailed-exit-code", "--detailed-exitcode"),
            ("revert shop", "--dryrun", "--dry-run"),
            ("revision shop 1", "--show-secret", "--show-secrets"),
            ("crds CHART", "--relase=shop", "--release"),
        ] {
            let line = format!("{} {flag}", line.replace("CHART", &chart));
            let refused = sandbox
                .drift(&line.split(' ').collect::<Vec<_>>())
                .exits(1)
                .never_says("render");
            let flag = flag.split('=').next().unwrap();
            refused
                .says(&format!("unknown flag {flag}\n"))
                .says(&format!("did you mean {nearest}?"));
        }
        // Another verb has this flag, so only Helm can tell that this one lacks it.
        let refused = sandbox
            .drift(&["diff", "shop", &chart, "--keep-history"])
            .exits(1);
        refused
            .says("unknown flag --keep-history")
            .says("helm upgrade --help")
            .never_says("render");
        sandbox
            .drift(&["release-fix", "shop", "--unlok"])
            .exits(1)
            .says("--unlock");
        assert_eq!(sandbox.writes_since(mark), [""; 0]);
    }
}
