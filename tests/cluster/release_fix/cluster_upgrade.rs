//! Releases that were installed on Kubernetes 1.21, as its control plane is upgraded around them.

use helm_drift::internal::manifest;
use serde_json::{Value, json};

use super::columns;
use crate::support::{Helm, Id, Kubernetes, Lab, Sandbox};

const OLD: &str = include_str!("../../fixtures/release-fix/old-apis.yaml");
const NEW: &str = include_str!("../../fixtures/release-fix/new-apis.yaml");

#[test]
fn releases_from_1_21_work_again_on_1_25_and_1_34() {
    let lab = Lab::private(Kubernetes::V1_21);
    let helm_3 = Sandbox::on(&lab, Helm::V3_19).with_variable("HELM_DRIVER", "configmap");
    let helm_4 = Sandbox::on(&lab, Helm::V4_2);
    let with_both = |step: fn(&Sandbox)| {
        std::thread::scope(|scope| {
            scope.spawn(|| step(&helm_3));
            step(&helm_4);
        });
    };
    with_both(install);
    the_removals_are_foreseen(&helm_3);
    conversions_match_the_servers(&helm_3);
    lab.restart_at(Kubernetes::V1_25);
    with_both(repair_and_use);
    // Revision 1 is broken anew here, by the removal of flow control's v1beta1.
    lab.restart_at(Kubernetes::V1_34);
    with_both(repair_and_use);
    with_both(|sandbox| {
        sandbox.helm(&["uninstall", "shop"]).succeeds();
        assert_eq!(
            sandbox
                .api
                .find(&sandbox.id("networking.k8s.io/v1", "Ingress", "web")),
            None
        );
        assert_eq!(sandbox.records("shop"), [json!(null); 0]);
    });
}

fn loose(sandbox: &Sandbox) -> Id {
    sandbox.id(
        &format!("{}.example.com/v1", sandbox.namespace),
        "Loose",
        "data",
    )
}

fn install(sandbox: &Sandbox) {
    let chart = sandbox.chart_of(OLD);
    for edition in ["edition=first", "edition=second"] {
        sandbox
            .helm(&["upgrade", "--install", "shop", &chart, "--set", edition])
            .succeeds();
    }
    let name = format!("loose.{}.example.com", sandbox.namespace);
    sandbox.api.await_definition(&sandbox.api.get(&sandbox.id(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &name,
    )));
    let spec = json!({"size": 2, "undeclared": {"deep": true}});
    let object = json!({"apiVersion": loose(sandbox).api_version, "kind": "Loose", "metadata": {"name": "data"}, "spec": spec});
    sandbox.api.create("kubectl-create", object);
}

fn the_removals_are_foreseen(sandbox: &Sandbox) {
    let fleet = sandbox.release_fix(&["-A", "--target-version", "1.25", "--dry-run"]);
    assert!(
        fleet.stdout.starts_with("NAMESPACE")
            && fleet.stdout.lines().nth(1).unwrap().contains("to repair"),
        "{fleet}"
    );
    let chart = sandbox.chart_of(OLD);
    let warnings = |flags: &[&str]| {
        let plan = sandbox.drift(&[&["diff", "shop", &chart, "-o", "json"], flags].concat());
        plan.succeeds().report().warning_reasons()
    };
    assert!(warnings(&[]).contains(&"deprecated-api Ingress/web".to_owned()));
    assert_eq!(warnings(&["--target-version", "1.21"]), [""; 0]);
}

/// 1.21 serves both versions of most kinds. Putting a converted object in the place of the live one must change nothing.
fn conversions_match_the_servers(sandbox: &Sandbox) {
    let original = sandbox.records("shop");
    sandbox
        .release_fix(&["shop", "--detailed-exitcode"])
        .succeeds()
        .says("nothing to repair");
    let report = sandbox
        .release_fix(&["shop", "--target-version", "1.25", "--yes", "-o", "json"])
        .succeeds()
        .json();
    let objects = columns(&report["releases"][0]["objects"], &["kind", "reason"]);
    assert!(
        objects
            .as_array()
            .unwrap()
            .contains(&json!(["PodSecurityPolicy", "after-upgrade"])),
        "{objects}"
    );

    let mut compared = Vec::new();
    for mut object in
        manifest::objects(sandbox.records("shop")[1]["manifest"].as_str().unwrap()).unwrap()
    {
        let id = Id::of(&object, &sandbox.namespace);
        if id.api_version.ends_with("v1beta1") {
            continue;
        }
        let live = sandbox.api.get(&id);
        object["metadata"] = live["metadata"].clone();
        let path = format!("{}?dryRun=All", sandbox.api.path(&id));
        let (code, answer) = sandbox
            .api
            .request("PUT", &path, Some(("application/json", &object)));
        assert_eq!(code, 200, "{id}: {answer}");
        // The server has no conversion for a schema that isn't structural; it only has to accept
        // ours.
        if !id.name.starts_with("loose.") {
            assert_eq!(body(answer), body(live), "{id}");
            compared.push(id.kind);
        }
    }
    compared.sort();
    assert_eq!(
        compared.join(" "),
        "ConfigMap CronJob CustomResourceDefinition EndpointSlice HorizontalPodAutoscaler Ingress PodDisruptionBudget \
         ValidatingWebhookConfiguration"
    );
    sandbox
        .release_fix(&["--undo", report["backup"].as_str().unwrap(), "--yes"])
        .succeeds();
    assert_eq!(sandbox.records("shop"), original);
}

fn body(mut object: Value) -> Value {
    object
        .as_object_mut()
        .unwrap()
        .retain(|field, _| field != "metadata" && field != "status");
    object
}

fn repair_and_use(sandbox: &Sandbox) {
    let ingress = sandbox.id("networking.k8s.io/v1", "Ingress", "web");
    let lasting = [
        ingress.clone(),
        sandbox.id("policy/v1", "PodDisruptionBudget", "web"),
        loose(sandbox),
    ];
    let live = || {
        lasting
            .each_ref()
            .map(|id| sandbox.api.get(id))
            .map(|it| json!([it["metadata"]["uid"], it["spec"]]))
    };
    let (before, chart) = (live(), sandbox.chart_of(NEW));
    // The server has forgotten who owned the fields of a removed version, so Helm 4 has to take
    // them back.
    let force: &[&str] = if sandbox.helm == Helm::V4_2 {
        &["--force-conflicts"]
    } else {
        &[]
    };
    let upgrade = [&["upgrade", "shop", &chart], force].concat();
    sandbox.helm(&upgrade).exits(1).says("no matches for kind");

    let mark = sandbox.mark();
    sandbox.release_fix(&["shop", "--yes"]).succeeds();
    assert!(
        sandbox
            .writes_since(mark)
            .iter()
            .all(|write| write.contains("sh.helm.release.v1.shop"))
    );
    let mark = sandbox.mark();
    sandbox
        .release_fix(&["shop", "--yes", "--detailed-exitcode"])
        .succeeds();
    assert_eq!(sandbox.writes_since(mark), [""; 0]);

    sandbox.helm(&upgrade).succeeds();
    if sandbox.helm == Helm::V3_19 {
        assert_eq!(
            sandbox.api.get(&ingress)["spec"]["defaultBackend"],
            Value::Null,
            "the chart dropped it"
        );
    }
    sandbox
        .helm(&[&["rollback", "shop", "1"], force].concat())
        .succeeds();
    assert_eq!(live(), before);
    let settings = sandbox.api.get(&sandbox.id("v1", "ConfigMap", "settings"));
    assert_eq!(
        settings["data"],
        json!({"edition": "first", "example": "apiVersion: extensions/v1beta1\nkind: Ingress\n"})
    );
    let level = sandbox
        .kubectl(&[
            "get",
            "prioritylevelconfiguration",
            &sandbox.namespace,
            "-o",
            "json",
        ])
        .succeeds()
        .json();
    let limited = &level["spec"]["limited"];
    assert!(
        limited["assuredConcurrencyShares"] == 7 || limited["nominalConcurrencyShares"] == 7,
        "{limited}"
    );
}
