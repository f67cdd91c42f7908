//! The cluster client's own promises, for those that no command shows: which requests it sends, and
//! how many.

use std::path::Path;

use helm_drift::internal::{Access, Cluster, Store};
use helm_drift::internal::{Answer, Decision, Fingerprint, Fingerprinted, obtain};
use helm_drift::internal::{
    ApiError, Lookup, PatchKind, Propagation, Request, Resource, Target, Verb,
};
use serde_json::{Value, json};

use crate::support::{Fault, Helm, Relay, Requests, Rights, Sandbox};

/// The harness blocks, so it is used outside the runtime.
struct Client {
    runtime: tokio::runtime::Runtime,
    cluster: Cluster,
}

impl Client {
    fn of(kubeconfig: &Path) -> Client {
        Client::with(&Access {
            kubeconfig: Some(kubeconfig.to_owned()),
            ..Access::default()
        })
    }

    fn with(access: &Access) -> Client {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        Client {
            cluster: runtime.block_on(Cluster::connect(access)).unwrap(),
            runtime,
        }
    }

    fn run<Output>(&self, work: impl AsyncFnOnce(&Cluster) -> Output) -> Output {
        self.runtime.block_on(work(&self.cluster))
    }
}

fn config_maps() -> Resource {
    Resource::new("v1", "ConfigMap", "configmaps", true)
}

fn config_map(name: &str, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": labels}, "data": {"a": "1"}})
}

fn deletion(target: &Target) -> Request {
    Request::as_helm(
        target,
        Verb::Delete {
            propagation: Propagation::Background,
            uid: None,
        },
    )
}

#[test]
fn no_dry_run_changes_anything_whatever_the_name() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let roles = Resource::new("rbac.authorization.k8s.io/v1", "Role", "roles", true);
    let role = |name: &str| json!({"apiVersion": roles.api_version, "kind": "Role", "metadata": {"name": name, "labels": {"a": "1"}}});
    let name = "a?dryRun=&b #é";
    let before = sandbox.api.create("test", role(name));
    let target = roles.named(&sandbox.namespace, name);
    let patch = json!({"metadata": {"annotations": {"a": "x \u{2028} y"}}});
    let mut changed = role(name);
    changed["metadata"]["annotations"] = patch["metadata"]["annotations"].clone();

    Client::of(&sandbox.kubeconfig).run(async |cluster| {
        for verb in [
            Verb::Replace(changed.clone()),
            Verb::Patch(PatchKind::Strategic, patch.clone()),
            Verb::Patch(PatchKind::Merge, patch.clone()),
            Verb::Apply {
                object: changed,
                force: true,
            },
        ] {
            let reply = cluster
                .dry_run(&Request::as_helm(&target, verb))
                .await
                .unwrap();
            assert_eq!(
                reply.object["metadata"]["annotations"],
                patch["metadata"]["annotations"]
            );
            assert!(
                reply.object["metadata"]["managedFields"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .any(|it| it["manager"] == "helm")
            );
        }
        cluster.dry_run(&deletion(&target)).await.unwrap();
        assert_eq!(
            cluster
                .dry_run(&deletion(&roles.named(&sandbox.namespace, "")))
                .await
                .unwrap_err()
                .code(),
            Some(400)
        );

        let mut misspelt = role("new");
        misspelt["rulez"] = json!([]);
        let create = Request::as_helm(
            &roles.named(&sandbox.namespace, "new"),
            Verb::Create(misspelt),
        );
        assert_eq!(
            cluster.dry_run(&create).await.unwrap().warnings,
            ["unknown field \"rulez\""]
        );
        assert_eq!(
            cluster
                .dry_run(&create.strict(true))
                .await
                .unwrap_err()
                .code(),
            Some(400)
        );
    });
    assert_eq!(sandbox.api.list(&roles.api_version, "Role"), [before]);
}

/// The client sends no write without an approved plan.
struct EmptyPlan;

impl Fingerprinted for EmptyPlan {
    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::new()
    }
}

#[test]
fn a_write_is_never_applied_twice() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let relay = Relay::start(&sandbox);
    let client = Client::of(&relay.kubeconfig);
    let create = |name: &str, fault| {
        relay.reset();
        relay.inject(Requests::writes().nth(1), fault);
        let target = config_maps().named(&sandbox.namespace, name);
        let outcome = client.run(async |cluster| {
            let Ok(Decision::Approved(consent)) =
                obtain(&async || Ok(EmptyPlan), &async |_, _| Ok(Answer::Yes), None).await
            else {
                panic!("not approved")
            };
            cluster
                .write_approved(
                    &Request::as_helm(&target, Verb::Create(config_map(name, json!({})))),
                    &consent,
                )
                .await
        });
        let exists = sandbox
            .api
            .find(&sandbox.id("v1", "ConfigMap", name))
            .is_some();
        (
            outcome.map(drop).map_err(|error| error.code()),
            relay.count(&Requests::writes()),
            exists,
        )
    };
    assert_eq!(create("throttled", Fault::Status(429)), (Ok(()), 2, true));
    assert_eq!(
        create("failed", Fault::Status(503)),
        (Err(Some(503)), 1, false)
    );
    assert_eq!(
        create("unconfirmed", Fault::DropAfter),
        (Err(None), 1, true)
    );
}

#[test]
fn a_dry_run_is_repeated_after_a_fault_but_not_after_a_verdict() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let relay = Relay::start(&sandbox);
    relay.inject(Requests::dry_runs().nth(1), Fault::Status(500));
    relay.inject(Requests::dry_runs().nth(2), Fault::DropAfter);
    let mut object = config_map("a", json!({}));
    object["data"] = json!(["not a map"]);
    let apply = Request::as_helm(
        &config_maps().named(&sandbox.namespace, "a"),
        Verb::Apply {
            object,
            force: false,
        },
    );
    let error = Client::of(&relay.kubeconfig)
        .run(async |cluster| cluster.dry_run(&apply).await)
        .unwrap_err();
    assert!(
        error
            .to_string()
            .contains("failed to create typed patch object"),
        "{error}"
    );
    assert_eq!(
        (error.code(), relay.count(&Requests::dry_runs())),
        (Some(500), 3)
    );
}

#[test]
fn many_objects_are_read_with_few_requests_and_a_long_list_survives_an_expired_token() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let managed = json!({"app.kubernetes.io/managed-by": "Helm"});
    let mut objects: Vec<_> = (0..510)
        .map(|number| {
            sandbox.api.create(
                "test",
                config_map(&format!("c{number:03}"), managed.clone()),
            )
        })
        .collect();
    objects.push(
        sandbox
            .api
            .create("test", config_map("unlabelled", json!({}))),
    );
    let relay = Relay::start(&sandbox);
    let client = Client::of(&relay.kubeconfig);
    let fetch = |wanted: &[Value]| {
        let names = wanted
            .iter()
            .map(|object| object["metadata"]["name"].as_str().unwrap());
        let targets: Vec<_> = names
            .chain(["absent"])
            .map(|name| config_maps().named(&sandbox.namespace, name))
            .collect();
        let expected: Vec<Result<_, ApiError>> = wanted
            .iter()
            .cloned()
            .map(Some)
            .chain([None])
            .map(Ok)
            .collect();
        assert!(client.run(async |cluster| cluster.fetch_all(&targets).await) == expected);
        let requests = (
            relay.count(&Requests::reads("configmaps?")),
            relay.count(&Requests::reads("configmaps/")),
        );
        relay.reset();
        requests
    };
    objects.reverse();
    assert_eq!(fetch(&objects), (2, 2));
    // These are at the far end of the collection, which is not worth paging through.
    assert_eq!(fetch(&objects[..10]), (1, 11));
    relay.inject(Requests::reads("configmaps?"), Fault::Status(403));
    assert_eq!(fetch(&objects[500..]), (1, 12));

    relay.inject(Requests::reads("continue=").nth(1), Fault::Status(410));
    let all = client
        .run(async |cluster| {
            cluster
                .list_metadata(&config_maps(), Some(&sandbox.namespace))
                .await
        })
        .unwrap();
    let seeded = all
        .iter()
        .filter(|it| it["metadata"]["name"] != "kube-root-ca.crt")
        .count();
    assert_eq!((seeded, relay.count(&Requests::all())), (511, 4));
    assert_eq!(
        (&all[0]["metadata"]["name"], &all[0]["data"]),
        (&json!("c000"), &Value::Null)
    );
}

#[test]
fn objects_that_are_spread_over_namespaces_are_read_with_one_list_where_that_is_allowed() {
    let sandbox = Sandbox::new(Helm::V3_19);
    // No other test has this kind, so the list of the whole cluster holds only these.
    let templates = Resource::new("v1", "PodTemplate", "podtemplates", true);
    let (mut targets, mut expected) = (Vec::new(), Vec::new());
    for number in 0..35 {
        let (namespace, name) = (
            format!("{}-{}", sandbox.namespace, number / 7),
            format!("t{}", number % 7),
        );
        if number % 7 == 0 {
            sandbox.api.create(
                "test",
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
            );
        }
        let metadata = json!({"name": name, "namespace": namespace, "labels": {"app.kubernetes.io/managed-by": "Helm"}});
        let template = json!({"spec": {"containers": [{"name": "a", "image": "a"}]}});
        let object = json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata, "template": template});
        expected.push(Ok(Some(sandbox.api.create("test", object))));
        targets.push(templates.named(&namespace, &name));
    }
    let relay = Relay::start(&sandbox);
    let fetch = || {
        assert!(
            Client::of(&relay.kubeconfig).run(async |cluster| cluster.fetch_all(&targets).await)
                == expected
        );
        relay.count(&Requests::all())
    };
    assert_eq!(fetch(), 1);
    relay.reset();
    relay.inject(Requests::reads("/api/v1/podtemplates?"), Fault::Status(403));
    assert_eq!(fetch(), 1 + 35);
}

#[test]
fn discovery_asks_once_and_tells_unserved_from_unavailable() {
    let relay = Relay::start(&Sandbox::new(Helm::V3_19));
    relay.inject(Requests::reads("/apis/batch/v1"), Fault::Status(503));
    Client::of(&relay.kubeconfig).run(async |cluster| {
        let versions = [
            "apps/v1",
            "batch/v1",
            "extensions/v1beta1",
            "apps/v1/deployments",
            "",
        ];
        let (catalog, _) =
            futures::join!(cluster.discover(versions), cluster.discover(["apps/v1"]));
        let deployments = Resource::new("apps/v1", "Deployment", "deployments", true);
        assert_eq!(
            catalog.lookup("apps/v1", "Deployment"),
            Lookup::Served(&deployments)
        );
        assert_eq!(catalog.lookup("apps/v1", "Scale"), Lookup::NotServed);
        assert_eq!(
            catalog.lookup("extensions/v1beta1", "Ingress"),
            Lookup::NotServed
        );
        assert_eq!(catalog.unavailable().collect::<Vec<_>>(), ["batch/v1"]);

        assert_eq!(cluster.version().await, Ok(34));
        assert_eq!(
            cluster.preferred_versions().await.unwrap()["autoscaling"],
            ["autoscaling/v2", "autoscaling/v1"]
        );
        let groups = cluster
            .discover_groups(&["", "apps", "absent.example.com"])
            .await
            .unwrap();
        assert_eq!(
            groups.lookup("v1", "ConfigMap"),
            Lookup::Served(&config_maps())
        );
    });
    assert_eq!(relay.count(&Requests::reads("/apis/apps")), 1);
}

#[test]
fn permissions_are_asked_of_the_server() {
    let rules = json!([{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["patch", "create"], "resourceNames": ["web"]}]);
    let sandbox = Sandbox::new(Helm::V3_19).as_user(Rights::InNamespace(rules));
    let deployments = Resource::new("apps/v1", "Deployment", "deployments", true);
    Client::of(&sandbox.kubeconfig).run(async |cluster| {
        for (verb, name, allowed) in [
            ("patch", "web", true),
            ("patch", "db", false),
            ("create", "web", false),
        ] {
            assert_eq!(
                cluster
                    .may(verb, &deployments.named(&sandbox.namespace, name))
                    .await,
                Ok(allowed),
                "{verb} {name}"
            );
        }
    });
}

#[test]
fn records_are_indexed_by_their_labels_and_loaded_singly() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let chart = sandbox.chart(&[]);
    for driver in ["secret", "configmaps"] {
        let relay = Relay::start(&sandbox.with_variable("HELM_DRIVER", driver));
        for labels in ["team=old", "team=new"] {
            relay
                .sandbox()
                .helm(&["upgrade", "--install", driver, &chart, "--labels", labels])
                .succeeds();
        }
        relay.reset();
        Client::of(&relay.kubeconfig).run(async |cluster| {
            let store = Store::new(cluster, Some(driver)).unwrap();
            let index = async |name, selector| {
                store
                    .index(Some(&sandbox.namespace), name, selector)
                    .await
                    .unwrap()
            };
            let found = index(Some(driver), Some("team=new")).await;
            assert_eq!((found.len(), found[0].entries.len()), (1, 2));
            let record = store.load(found[0].last()).await.unwrap();
            assert_eq!((record.name(), record.revision()), (driver, 2));
            assert_eq!(relay.count(&Requests::all()), 2);
            assert_eq!(index(None, Some("team=old")).await, []);
            assert_eq!(index(Some(&format!("{driver},version=1")), None).await, []);
            assert!(
                Store::new(cluster, Some("memory"))
                    .err()
                    .unwrap()
                    .message
                    .contains("\"memory\"")
            );
        });
    }
}

#[test]
fn a_server_that_falls_silent_does_not_time_out_a_long_queue_one_by_one() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let relay = Relay::start(&sandbox);
    relay.inject(Requests::all(), Fault::Stall);
    let secrets = Resource::new("v1", "Secret", "secrets", true);
    let targets: Vec<_> = (0..500)
        .map(|number| secrets.named(&sandbox.namespace, &format!("s{number}")))
        .collect();
    let mut access = Access {
        kubeconfig: Some(relay.kubeconfig.clone()),
        ..Access::default()
    };
    access.set("request-timeout", "300ms").unwrap();
    let fetched = Client::with(&access).run(async |cluster| cluster.fetch_all(&targets).await);
    assert_eq!(
        fetched,
        vec![Err(ApiError::Unanswered("no answer within 300ms".into())); 500]
    );
    // Two rounds of the 100 requests that may be under way at once.
    assert!(relay.count(&Requests::all()) <= 200);
}
