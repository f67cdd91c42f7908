//! `scripts/survey`: upgrades every chart of a repository, hooks included, and holds the plan, the
//! drift and the warnings against the cluster.

mod repository;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use self::repository::Repository;
use crate::guard::kit::serve;
use crate::plan::fixtures::{config_map, documents, workload};
use crate::support::{Helm, Kubernetes, Lab, Report, Run, Sandbox, Verb};

const RELEASE: &str = "r";
const TIMEOUT: &str = "--timeout=90s";
/// Pods that can start do so at once, so a workload that is not ready by then never will be.
const ROLLOUT_TIME: Duration = Duration::from_secs(15);
/// The warnings that say that a workload's new pods will not start.
const OF_PODS: [&str; 2] = ["pods-refused", "missing-reference"];
const CLUSTER_WIDE: &str =
    "validatingwebhookconfigurations,mutatingwebhookconfigurations,apiservices";

#[test]
#[ignore = "scripts/survey runs it"]
fn every_chart() {
    let setting = |name: &str| std::env::var(format!("DRIFT_SURVEY_{name}")).unwrap_or_default();
    let helm = Helm::ALL
        .into_iter()
        .rfind(|it| it.version().starts_with(&setting("HELM")));
    // It deletes every CRD after each chart, so it has a cluster of its own.
    let sandbox = Sandbox::on(
        &Lab::private(Kubernetes::V1_34),
        helm.expect("a version of Helm that the tests know"),
    );
    let repository = Repository::open(&setting("REPOSITORY"), &sandbox);
    let named: Vec<_> = setting("CHARTS")
        .split_whitespace()
        .map(String::from)
        .collect();
    let charts = if named.is_empty() {
        repository.charts.keys().cloned().collect()
    } else {
        named
    };
    let mut results = Vec::new();
    for chart in &charts {
        let sandbox = sandbox.with_namespace(&format!("{}-{}", sandbox.namespace, results.len()));
        let result = catch_unwind(AssertUnwindSafe(|| trial(&sandbox, &repository, chart)));
        results.push(result.unwrap_or(json!({"chart": chart, "wrong": ["see the panic above"]})));
        println!("{}", results[results.len() - 1]);
        sandbox.kubectl(&[
            "delete",
            CLUSTER_WIDE,
            "-l",
            "app.kubernetes.io/managed-by=Helm",
        ]);
        sandbox.helm(&["uninstall", RELEASE, "--no-hooks"]);
        sandbox.kubectl(&["delete", "crd", "--all", "--timeout=20s"]);
        sandbox.kubectl(&["delete", "namespace", &sandbox.namespace, "--wait=false"]);
    }
    let judged = results.iter().filter(|it| it["wrong"].is_array()).count();
    let exact = results.iter().filter(|it| it["wrong"] == json!([])).count();
    println!(
        "{exact} of {judged} charts were right in everything; {} were skipped",
        charts.len() - judged
    );
    assert!(judged > 0 && exact == judged);
}

/// One chart's line of the result: why it was `skipped`, or what was `wrong`.
fn trial(sandbox: &Sandbox, repository: &Repository, chart: &str) -> Value {
    let versions = repository.pair(chart);
    let skipped = |why: &str| json!({"chart": chart, "versions": versions, "skipped": why});
    let unpack = |side: usize| {
        repository.unpack(
            chart,
            versions[side],
            &sandbox
                .folder()
                .join(format!("{}-{side}", sandbox.namespace)),
            sandbox,
        )
    };
    let Some((old, new)) = unpack(0).zip(unpack(1)) else {
        return skipped("it is not in the repository");
    };
    let install = sandbox.helm(&["install", RELEASE, &old, TIMEOUT]);
    if install.code != Some(0) {
        return skipped(
            install
                .stderr
                .trim()
                .lines()
                .next_back()
                .unwrap_or_default(),
        );
    }
    // A chart may refuse its own defaults, as when it has come to require a password.
    let rehearsal = sandbox.helm(&["upgrade", RELEASE, &new, "--dry-run=server"]);
    if let Some(refusal) = rehearsal
        .stderr
        .lines()
        .find(|it| it.contains("execution error at"))
    {
        return skipped(refusal);
    }
    let stuck_before = stuck_workloads(sandbox);
    let mut wrong = false_drift(sandbox, "install");
    let prediction = sandbox.predict(Verb::Upgrade, &[RELEASE, &new, TIMEOUT]);
    let upgrade = sandbox.helm(&["upgrade", RELEASE, &new, TIMEOUT]);
    wrong.extend(prediction.mismatches(&upgrade));
    if upgrade.code == Some(0) {
        wrong.extend(wrong_warnings(
            &prediction.plan,
            &stuck_before,
            &stuck_workloads(sandbox),
        ));
        wrong.extend(false_drift(sandbox, "upgrade"));
        let again = sandbox
            .drift(&["diff", RELEASE, &new, "-o", "json"])
            .report()
            .warning_reasons();
        let news = again.into_iter().filter(|it| {
            !it.starts_with("rotated-secret") && !prediction.plan.warning_reasons().contains(it)
        });
        wrong.extend(news.map(|it| format!("the same chart again warns of {it}")));
        wrong.extend(missed_drift(sandbox, &prediction.plan));
    }
    let plan = &prediction.plan;
    json!({"chart": chart, "versions": versions, "objects": plan.objects().len(), "blockers": plan.blocker_reasons(),
        "warnings": plan.json["warnings"], "wrong": wrong})
}

fn false_drift(sandbox: &Sandbox, after: &str) -> Vec<String> {
    let drift = sandbox.drift(&["diff", RELEASE, "--detailed-exitcode"]);
    Vec::from_iter(
        (drift.code != Some(0)).then(|| format!("drift after the {after}: {}", drift.text())),
    )
}

/// Labels one object by hand, which has to be all the drift that there is.
fn missed_drift(sandbox: &Sandbox, plan: &Report) -> Option<String> {
    let is_ours = |it: &&Value| {
        it["source"] == "manifest"
            && it["namespace"] == sandbox.namespace
            && it["after"].is_object()
    };
    let object = plan.objects().iter().find(is_ours)?;
    let [api_version, kind, name] =
        ["apiVersion", "kind", "name"].map(|it| object[it].as_str().unwrap());
    sandbox.api.patch(
        "kubectl-label",
        &sandbox.id(api_version, kind, name),
        json!({"metadata": {"labels": {"by-hand": "yes"}}}),
    );
    let found = sandbox
        .drift(&["diff", RELEASE, "-o", "json"])
        .report()
        .actions();
    (found != [format!("drifted {kind}/{name}")])
        .then(|| format!("after an edit of {kind}/{name}, the drift is {found:?}"))
}

/// The Deployments and StatefulSets whose rollout does not end, as `Kind/name`.
fn stuck_workloads(sandbox: &Sandbox) -> BTreeSet<String> {
    let is_stuck = |it: &Value| {
        let count = |value: &Value| value.as_u64().unwrap_or(0);
        let counts =
            ["replicas", "updatedReplicas", "readyReplicas"].map(|name| count(&it["status"][name]));
        it["status"]["observedGeneration"] != it["metadata"]["generation"]
            || counts != [count(&it["spec"]["replicas"]); 3]
    };
    let deadline = Instant::now() + ROLLOUT_TIME;
    loop {
        let workloads = ["Deployment", "StatefulSet"].into_iter().flat_map(|kind| {
            sandbox
                .api
                .list("apps/v1", kind)
                .into_iter()
                .map(move |it| (kind, it))
        });
        let stuck = workloads.filter(|(_, it)| is_stuck(it));
        let stuck: BTreeSet<_> = stuck
            .map(|(kind, it)| format!("{kind}/{}", it["metadata"]["name"].as_str().unwrap()))
            .collect();
        if stuck.is_empty() || Instant::now() > deadline {
            return stuck;
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// The other warnings are printed, for a person to judge.
fn wrong_warnings(
    plan: &Report,
    stuck_before: &BTreeSet<String>,
    stuck: &BTreeSet<String>,
) -> Vec<String> {
    let reasons = plan.warning_reasons();
    let warned = reasons
        .iter()
        .filter_map(|it| it.split_once(' '))
        .filter(|(reason, _)| OF_PODS.contains(reason));
    let is_judged = |it: &&str| it.starts_with("Deployment/") || it.starts_with("StatefulSet/");
    let warned: BTreeSet<_> = warned
        .map(|(_, object)| object)
        .filter(is_judged)
        .map(String::from)
        .collect();
    let missed = stuck
        .difference(stuck_before)
        .filter(|it| !warned.contains(*it));
    let missed = missed.map(|it| format!("{it} is stuck, without a warning"));
    missed
        .chain(
            warned
                .difference(stuck)
                .map(|it| format!("{it} is ready, despite its warning")),
        )
        .collect()
}

#[test]
fn a_git_clone_and_a_helm_repository_are_surveyed_alike() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let git = |words: &[&str]| {
        let identity = [
            "-C",
            "clone",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
        ];
        sandbox
            .command("git", &[&identity, words].concat())
            .run()
            .succeeds()
    };
    for version in ["0.9.0", "1.0.0", "1.1.0"] {
        let manifest = documents(&[
            (
                "web",
                workload("Deployment", "", "", &format!("image: 'web:{version}'")),
            ),
            ("settings", config_map("a: b")),
        ]);
        sandbox.write("clone/charts/shop/templates/all.yaml", &manifest);
        sandbox.write(
            "clone/charts/shop/Chart.yaml",
            &format!("{{apiVersion: v2, name: shop, version: {version}}}"),
        );
        sandbox
            .helm(&["package", "clone/charts/shop", "--destination", "site"])
            .succeeds();
        for words in [
            &["init", "-q"][..],
            &["add", "."],
            &["commit", "-qm", version],
            &["tag", &format!("shop-{version}")],
        ] {
            git(words);
        }
    }
    sandbox.helm(&["repo", "index", "site"]).succeeds();
    let sources = [
        (
            "git",
            sandbox.folder().join("clone").display().to_string(),
            "shop-0.9.0",
        ),
        ("helm", serve(sandbox.folder().join("site")), "0.9.0"),
    ];
    for (name, location, oldest) in sources {
        let sandbox = sandbox.with_namespace(&format!("{}-{name}", sandbox.namespace));
        let result = trial(&sandbox, &Repository::open(&location, &sandbox), "shop");
        assert_eq!(
            (&result["wrong"], &result["objects"], &result["versions"][0]),
            (&json!([]), &json!(2), &json!(oldest)),
            "{result}"
        );
    }
}

#[test]
fn a_missing_and_a_false_warning_are_both_noticed() {
    let plan = Report {
        json: json!({"warnings": [{"reason": "pods-refused", "kind": "Deployment", "name": "a"}]}),
    };
    let stuck = BTreeSet::from(["Deployment/b".to_owned()]);
    assert_eq!(
        wrong_warnings(&plan, &BTreeSet::new(), &stuck),
        [
            "Deployment/b is stuck, without a warning",
            "Deployment/a is ready, despite its warning"
        ]
    );
}
