//! `helm drift watch`, with its chart's own account, and scraped by a real Prometheus.

use std::fs::{self, File};
use std::process::{Child, Command};

use serde_json::{Value, json};

use crate::guard::kit::{Gadgets, document};
use crate::plan::fixtures::*;
use crate::support::{
    Helm, Kubernetes, Lab, Rights, Run, Sandbox, binary, repository, tool, wait_for, wait_until,
};

/// A server that the test started, which ends when it is dropped.
struct Server {
    child: Child,
    address: String,
    log: std::path::PathBuf,
}

impl Server {
    /// It has to print the address that it has bound after `announcement`.
    fn start(sandbox: &Sandbox, mut command: Command, announcement: &str) -> Self {
        let log = sandbox.folder().join(format!("log-{}", fastrand::u32(..)));
        let file = File::create(&log).unwrap();
        let child = command
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .spawn()
            .unwrap();
        let mut server = Self {
            child,
            address: String::new(),
            log,
        };
        server.address = wait_for("the server's address", || {
            let log = server.log();
            Some(
                log.split_once(announcement)?
                    .1
                    .split_once(['/', ' ', '\n'])?
                    .0
                    .to_owned(),
            )
        });
        server
    }

    fn watch(sandbox: &Sandbox, flags: &[&str]) -> Self {
        let arguments = [&["watch"], flags, &["--listen", "127.0.0.1:0"]].concat();
        Self::start(
            sandbox,
            sandbox.command(binary(), &arguments),
            "Serving http://",
        )
    }

    fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    fn get(&self, path: &str) -> String {
        let address = format!("http://{}{path}", self.address);
        Command::new("curl")
            .args(["-s", "--noproxy", "*", &address])
            .run()
            .stdout
    }

    /// The value of a metric for a release of that name.
    fn metric(&self, name: &str, release: &str) -> Option<u64> {
        let (metrics, start, label) = (
            self.get("/metrics"),
            format!("helm_drift_{name}{{"),
            format!("release=\"{release}\""),
        );
        let line = metrics
            .lines()
            .find(|it| it.starts_with(&start) && it.contains(&label))?;
        line.rsplit(' ').next()?.parse().ok()
    }

    #[track_caller]
    fn shows(&self, name: &str, release: &str, value: Option<u64>) {
        wait_until(&format!("{name} of {release} to be {value:?}"), || {
            self.metric(name, release) == value
        });
    }

    fn events(&self, release: &str) -> Vec<String> {
        let lines = self.log();
        let lines = lines
            .lines()
            .filter_map(|it| serde_json::from_str::<Value>(it).ok());
        lines
            .filter(|it| it["release"] == release)
            .map(|it| it["event"].as_str().unwrap().to_owned())
            .collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

fn promtool(sandbox: &Sandbox, arguments: &[&str], input: &str) {
    let program = Command::new(repository().join("scripts/promtool"))
        .run()
        .succeeds()
        .stdout;
    sandbox
        .command(program.trim(), arguments)
        .run_with_input(input)
        .succeeds();
}

fn install(sandbox: &Sandbox, release: &str, flags: &[&str]) {
    let chart = sandbox.chart_of(&named(release, &config_map("level: info")));
    sandbox.install(&[&[release, &chart], flags].concat());
}

fn edit(sandbox: &Sandbox, release: &str, level: &str) {
    sandbox.api.patch(
        "kubectl-edit",
        &sandbox.config_map(release),
        json!({"data": {"level": level}}),
    );
}

/// The sandbox with a token in a file, which this rewrites.
fn with_token(sandbox: &Sandbox, token: &str) -> Sandbox {
    let mut config: Value =
        serde_json::from_slice(&fs::read(&sandbox.kubeconfig).unwrap()).unwrap();
    config["users"][0]["user"] = json!({"tokenFile": sandbox.write("token", token)});
    sandbox.with_variable(
        "KUBECONFIG",
        sandbox.write("kubeconfig-with-token", &config.to_string()),
    )
}

#[test]
fn under_its_charts_account_an_alert_fires_and_clears() {
    let sandbox = Sandbox::new(Helm::V4_2);
    let chart = repository().join("deploy/chart");
    let (chart, scope) = (
        chart.to_str().unwrap(),
        format!("namespaces={{{}}}", sandbox.namespace),
    );
    sandbox.install(&["helm-drift", chart, "--set", &scope]);
    install(&sandbox, "shop", &[]);
    let deployment = sandbox
        .api
        .get(&sandbox.id("apps/v1", "Deployment", "helm-drift"));
    let config = sandbox.write(
        "config.yaml",
        sandbox.api.get(&sandbox.config_map("helm-drift"))["data"]["config.yaml"]
            .as_str()
            .unwrap(),
    );
    let arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
        .as_array()
        .unwrap();
    let arguments: Vec<_> = arguments[1..]
        .iter()
        .map(|it| it.as_str().unwrap())
        .chain(["--config", &config])
        .collect();
    let token = sandbox
        .kubectl(&["create", "token", "helm-drift"])
        .succeeds()
        .stdout;
    let watch = Server::watch(&with_token(&sandbox, token.trim()), &arguments);

    let rendered = sandbox.helm(&[
        "template",
        "helm-drift",
        chart,
        "--set",
        "alerts.enabled=true,alerts.for=0s",
        "-s",
        "templates/monitoring.yaml",
    ]);
    let rules = sandbox.write(
        "rules.yaml",
        &yaml(&rendered.succeeds().stdout)["spec"].to_string(),
    );
    promtool(&sandbox, &["check", "rules", &rules], "");
    let scraping = json!({"global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"}, "rule_files": [rules],
        "scrape_configs": [{"job_name": "helm-drift", "static_configs": [{"targets": [watch.address]}]}]});
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let flags = [
        "--config.file",
        &sandbox.write("prometheus.yaml", &scraping.to_string()),
        "--web.listen-address",
        &port.to_string(),
    ];
    let prometheus = Server::start(
        &sandbox,
        sandbox.command(tool("prometheus", "2.34.0").join("prometheus"), &flags),
        "listening for connections\" address=",
    );
    let firing = || {
        let answer: Value = serde_json::from_str(&prometheus.get("/api/v1/alerts")).ok()?;
        let labels = answer["data"]["alerts"]
            .as_array()?
            .iter()
            .map(|it| json!([it["labels"]["alertname"], it["labels"]["release"]]));
        Some(labels.collect::<Value>())
    };

    watch.shows("fields", "helm-drift", Some(0));
    watch.shows("fields", "shop", Some(0));
    edit(&sandbox, "shop", "hunter2");
    wait_until("the alert", || {
        firing() == Some(json!([["HelmReleaseDrifted", "shop"]]))
    });
    promtool(&sandbox, &["check", "metrics"], &watch.get("/metrics"));
    let once = sandbox
        .drift(&["diff", "-o", "prometheus"])
        .succeeds()
        .says("release=\"shop\"} 1\n")
        .stdout;
    promtool(&sandbox, &["check", "metrics"], &once);
    sandbox.drift(&["revert", "shop", "--yes"]).succeeds();
    wait_until("the alert to clear", || firing() == Some(json!([])));
    assert_eq!(watch.events("shop"), ["drift", "clean"]);
    assert!(watch.get("/healthz") == "ok\n" && !watch.log().contains("hunter2"));
}

#[test]
fn shares_add_up_and_helms_own_writes_are_no_drift() {
    let sandbox = Sandbox::new(Helm::V3_19);
    install(&sandbox, "shop", &["--labels", "team=a"]);
    install(&sandbox, "blog", &[]);
    let reader = sandbox.as_user(Rights::InNamespace(json!([{"apiGroups": [""], "resources": ["secrets", "configmaps"], "verbs": ["get", "list", "watch"]}])));
    let (one, other) = (
        Server::watch(&reader, &["-l", "team=a"]),
        Server::watch(&reader, &["-l", "team!=a"]),
    );
    one.shows("fields", "shop", Some(0));
    other.shows("fields", "blog", Some(0));
    assert_eq!(
        (one.metric("fields", "blog"), other.metric("fields", "shop")),
        (None, None)
    );

    let mark = reader.mark();
    sandbox.api.delete(&sandbox.config_map("blog"));
    other.shows("missing_objects", "blog", Some(1));
    let names: Vec<_> = reader
        .requests_since(mark)
        .iter()
        .map(|it| it["objectRef"]["name"].to_string())
        .collect();
    assert!(names.iter().all(|it| !it.contains("shop")), "{names:?}");

    // The hook keeps the upgrade pending for a while, after the ConfigMap has been written.
    let hook = as_hook("post-upgrade", "", &running_job("slow"));
    let next = sandbox.chart_of(&documents(&[
        ("shop", config_map("level: warn")),
        ("wait", hook),
    ]));
    std::thread::scope(|scope| {
        let upgrade = scope.spawn(|| sandbox.helm(&["upgrade", "shop", &next]));
        let pod = wait_for("the hook's pod", || sandbox.api.list("v1", "Pod").pop());
        wait_until("the pending status", || {
            one.get("/metrics").contains("pending-upgrade")
        });
        sandbox.helm(&["uninstall", "blog"]).succeeds();
        other.shows("release_status", "blog", None);
        install(&sandbox, "late", &[]);
        other.shows("fields", "late", Some(0));
        let id = sandbox.id("v1", "Pod", pod["metadata"]["name"].as_str().unwrap());
        sandbox.api.patch_subresource(
            "kubelet",
            &id,
            "status",
            json!({"status": {"phase": "Succeeded"}}),
        );
        upgrade.join().unwrap().succeeds();
    });
    edit(&sandbox, "shop", "debug");
    one.shows("fields", "shop", Some(1));
    assert_eq!(one.events("shop"), ["drift"]);

    let unreadable = sandbox.chart_of(&named("db", &service("ports: [{port: 80}]")));
    sandbox.install(&["db", &unreadable]);
    wait_until("an error", || {
        other.metric("check_errors_total", "db") > Some(0)
    });
    assert_eq!(other.metric("fields", "db"), None);
}

#[test]
fn it_outlasts_a_restart_a_new_token_a_lost_crd_and_a_damaged_record() {
    let lab = Lab::private(Kubernetes::V1_34);
    let sandbox = Sandbox::on(&lab, Helm::V3_19);
    let gadgets = Gadgets::new(&sandbox, "watched");
    sandbox.api.await_definition(
        &sandbox
            .api
            .create("test-setup", gadgets.definition(&["size"])),
    );
    sandbox.install(&[
        "custom",
        &sandbox.chart_of(&document(&gadgets.object(json!({"size": "1"})))),
    ]);
    install(&sandbox, "shop", &[]);
    install(&sandbox, "damaged", &[]);
    let first = sandbox.as_user(Rights::Everything);
    let watch = Server::watch(&with_token(&sandbox, &first.token), &["-A"]);
    watch.shows("missing_objects", "custom", Some(0));

    let record = sandbox.id("v1", "Secret", "sh.helm.release.v1.damaged.v1");
    sandbox.api.patch(
        "test-setup",
        &record,
        json!({"stringData": {"release": "nonsense"}}),
    );
    watch.shows("fields", "damaged", None);
    sandbox.api.delete(&gadgets.crd());
    watch.shows("missing_objects", "custom", Some(1));
    wait_until("the CRD to go", || {
        sandbox.api.find(&gadgets.crd()).is_none()
    });

    with_token(&sandbox, &sandbox.token);
    sandbox
        .kubectl(&[
            "delete",
            "serviceaccount",
            "-n",
            "test-users",
            first.user.rsplit(':').next().unwrap(),
        ])
        .succeeds();
    std::thread::scope(|scope| {
        scope.spawn(|| lab.restart_at(Kubernetes::V1_34));
        watch.shows("fields", "shop", None);
    });
    edit(&sandbox, "shop", "debug");
    let definition = sandbox.write("crd.yaml", &gadgets.text(&["size"]));
    sandbox
        .kubectl(&["create", "--validate=false", "-f", &definition])
        .succeeds();
    wait_until("the new server to serve the kind", || {
        sandbox.drift(&["revert", "custom", "--yes"]).code == Some(0)
    });
    watch.shows("fields", "shop", Some(1));
    watch.shows("missing_objects", "custom", Some(0));
    assert!(
        watch.metric("check_errors_total", "shop") > Some(0)
            && watch.metric("fields", "damaged").is_none()
    );
}
