//! Reads under faults. A passing fault changes nothing; what stays unread is said to be, and is
//! never clean or missing.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Fault, Helm, Output, Relay, Report, Requests, Rights, Sandbox};

const MANIFEST: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data: {a: '1'}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ .Release.Name }}}
";
const INDEX: &str = "/secrets?";
const RECORD: &str = "/secrets/sh.helm.release.v1.shop.v1";
const DISCOVERY: &str = "/api/v1";
const OBJECT: &str = "/configmaps/shop";

/// Two releases, `blog` and `shop`, whose ConfigMaps have both drifted.
fn drifted() -> Sandbox {
    let sandbox = Sandbox::new(Helm::V3_19);
    let chart = sandbox.chart_of(MANIFEST);
    for release in ["blog", "shop"] {
        sandbox.install(&[release, &chart]);
        sandbox.api.patch(
            "kubectl-edit",
            &sandbox.id("v1", "ConfigMap", release),
            json!({"data": {"a": "2"}}),
        );
    }
    sandbox
}

fn diff(sandbox: &Sandbox, flags: &[&str]) -> Output {
    sandbox.drift(&[&["diff", "-o", "json", "--detailed-exitcode"], flags].concat())
}

fn reads(address: &'static str) -> Requests {
    match address {
        DISCOVERY => Requests::that(|request| request.address == DISCOVERY),
        part => Requests::reads(part),
    }
}

/// All that a report says but "unchanged", sorted.
fn findings(output: &Output) -> Vec<String> {
    let report = output.json();
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut findings: Vec<_> = items(&report["unread"])
        .iter()
        .map(|it| format!("unread {}", text(&it["name"])))
        .collect();
    for json in items(&report["releases"]) {
        let release = Report { json };
        findings.extend(release.actions());
        for unread in items(&release.json["unread"]) {
            let object = format!("{}/{}", text(&unread["kind"]), text(&unread["name"]));
            assert_eq!(
                release.find(&object),
                None,
                "{object} is unread, and yet has a verdict"
            );
            findings.push(format!("unread {object}"));
        }
    }
    findings.sort();
    findings
}

#[test]
fn a_passing_fault_on_every_kind_of_read_changes_nothing() {
    let relay = Relay::start(&drifted());
    let statuses = [429, 500, 503, 504].map(Fault::Status);
    for fault in statuses
        .into_iter()
        .chain([Fault::Page(502), Fault::DropBefore, Fault::DropAfter])
    {
        relay.reset();
        for read in [INDEX, RECORD, DISCOVERY, OBJECT] {
            relay.inject(reads(read).nth(1), fault.clone());
        }
        assert_eq!(
            findings(&diff(relay.sandbox(), &[]).exits(2)),
            ["drifted ConfigMap/blog", "drifted ConfigMap/shop"]
        );
        assert_eq!(
            [INDEX, RECORD, DISCOVERY, OBJECT].map(|read| relay.count(&reads(read))),
            [2; 4]
        );
    }
}

#[test]
fn a_lasting_fault_leaves_that_one_thing_unread() {
    let relay = Relay::start(&drifted());
    // A 404 that is not the API server's own says nothing about the object.
    for (fault, attempts) in [
        (Fault::Status(503), 4),
        (Fault::DropBefore, 4),
        (Fault::Status(401), 1),
        (Fault::Page(404), 1),
    ] {
        relay.reset();
        relay.inject(reads(OBJECT), fault);
        assert_eq!(
            findings(&diff(relay.sandbox(), &[]).exits(1)),
            ["drifted ConfigMap/blog", "unread ConfigMap/shop"]
        );
        assert_eq!(relay.count(&reads(OBJECT)), attempts);
    }
    relay
        .sandbox()
        .drift(&["diff", "shop"])
        .exits(1)
        .says("ConfigMap/shop")
        .says("404")
        .never_says("missing");

    relay.reset();
    relay.inject(reads(RECORD), Fault::Status(500));
    assert_eq!(
        findings(&diff(relay.sandbox(), &[]).exits(1)),
        ["drifted ConfigMap/blog", "unread shop"]
    );

    relay.reset();
    relay.inject(reads(DISCOVERY), Fault::Status(503));
    assert_eq!(
        findings(&diff(relay.sandbox(), &["shop"]).exits(1)),
        ["unread ConfigMap/shop", "unread ServiceAccount/shop"]
    );

    relay.reset();
    relay.inject(reads(INDEX), Fault::Status(403));
    diff(relay.sandbox(), &[])
        .exits(1)
        .says("cannot list the releases")
        .says("Hint:");
}

#[test]
fn a_stalled_answer_times_out_and_is_not_waited_for_again() {
    let relay = Relay::start(&drifted());
    relay.inject(reads(OBJECT), Fault::Stall);
    relay.inject(Requests::reads("/serviceaccounts/shop"), Fault::StallBody);
    let output = diff(relay.sandbox(), &["--request-timeout", "3s"])
        .exits(1)
        .says("no answer within 3s");
    assert_eq!(
        findings(&output),
        [
            "drifted ConfigMap/blog",
            "unread ConfigMap/shop",
            "unread ServiceAccount/shop"
        ]
    );
    assert_eq!(relay.count(&reads(OBJECT)), 1);
}

#[test]
fn a_kind_that_the_user_may_not_read_is_unread() {
    let rules = json!([{"apiGroups": [""], "resources": ["secrets", "configmaps"], "verbs": ["get", "list"]}]);
    let output = diff(&drifted().as_user(Rights::InNamespace(rules)), &["shop"])
        .exits(1)
        .says("forbidden");
    assert_eq!(
        findings(&output),
        ["drifted ConfigMap/shop", "unread ServiceAccount/shop"]
    );
}

#[test]
fn a_forbidden_namespace_is_unread_and_the_others_are_reported() {
    let (open, closed) = (Sandbox::new(Helm::V3_19), Sandbox::new(Helm::V3_19));
    // The cluster has other tests' releases too.
    let release = open.namespace.clone();
    for sandbox in [&open, &closed] {
        sandbox.install(&[&release, &sandbox.chart_of(MANIFEST)]);
        sandbox.api.patch(
            "kubectl-edit",
            &sandbox.id("v1", "ConfigMap", &release),
            json!({"data": {"a": "2"}}),
        );
    }
    let (relay, selector) = (Relay::start(&open), format!("name={release}"));
    relay.inject(
        Requests::reads(&format!("/namespaces/{}/", closed.namespace)),
        Fault::Status(403),
    );
    let output = diff(relay.sandbox(), &["-A", "-l", &selector]).exits(1);
    assert_eq!(
        findings(&output),
        [
            format!("drifted ConfigMap/{release}"),
            format!("unread {release}")
        ]
    );
    assert_eq!(output.json()["unread"][0]["namespace"], closed.namespace);

    let output = relay
        .sandbox()
        .release_fix(&["-A", "-l", &selector, "--dry-run"])
        .exits(1);
    output
        .says(&format!("in {}", closed.namespace))
        .says("2 releases checked: 1 with errors.");
}

#[test]
fn retry_after_is_obeyed_ten_times_as_helm_obeys_it() {
    let relay = Relay::start(&drifted());
    for (refusals, helm_code, own_code) in [(10, 0, 2), (11, 1, 1)] {
        let throttle = || {
            relay.reset();
            relay.inject(reads("/secrets").first(refusals), Fault::Throttle(0));
        };
        for helm in [Helm::V3_19, Helm::V4_2] {
            throttle();
            relay
                .sandbox()
                .with_helm(helm)
                .helm(&["history", "shop"])
                .exits(helm_code);
        }
        throttle();
        diff(relay.sandbox(), &["shop"]).exits(own_code);
    }
}

#[test]
fn a_long_wait_is_announced_and_the_request_timeout_limits_it() {
    let relay = Relay::start(&drifted());
    relay.inject(reads(OBJECT), Fault::Throttle(3600));
    diff(relay.sandbox(), &["shop", "--request-timeout", "1m"]).exits(1);
    relay
        .sandbox()
        .at_terminal(&["diff", "shop"])
        .expect("asks for a wait of 3600 s")
        .interrupt()
        .finish();
}

/// Only lower bounds are asserted, and a slow machine cannot break those.
#[test]
fn the_client_waits_as_long_as_the_server_or_the_user_asks() {
    let relay = Relay::start(&drifted());
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    let noted = arrivals.clone();
    relay.inject(
        reads(OBJECT),
        Fault::call(move || noted.lock().unwrap().push(Instant::now())),
    );
    relay.inject(reads(OBJECT).nth(1), Fault::Throttle(1));
    diff(relay.sandbox(), &["shop"]).exits(2);
    let [first, second] = arrivals.lock().unwrap()[..] else {
        panic!("expected one retry")
    };
    assert!(second - first >= Duration::from_secs(1));

    relay.reset();
    let start = Instant::now();
    diff(relay.sandbox(), &["--qps", "3"]).exits(2);
    let beyond_the_burst = u32::try_from(relay.count(&Requests::all())).unwrap() - 3;
    assert!(start.elapsed() >= Duration::from_secs(1) * beyond_the_burst / 3);
}
