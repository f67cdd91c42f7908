//! A failure and a kill at each write of the workarounds: nothing is lost, and a rerun finishes.

use serde_json::{Value, json};

use super::kit::{Gadgets, Mishap, document, on_both};
use crate::plan::fixtures::*;
use crate::support::{Relay, Requests, Sandbox};

on_both!(
    recreating_survives_a_fault_at_any_write,
    applying_crds_survives_a_fault_at_any_write
);

fn recreating_survives_a_fault_at_any_write(sandbox: &Sandbox) {
    let frozen = object(
        "v1",
        "ConfigMap",
        "immutable: true\ndata: {a: 'v{{ .Values.a }}'}",
    );
    let (chart, relay) = (
        sandbox.chart_of(&documents(&[("one", frozen.clone()), ("two", frozen)])),
        Relay::start(sandbox),
    );
    sandbox.install(&["shop", &chart, "--set", "a=0"]);
    let values = || {
        ["one", "two"]
            .map(|name| Some(sandbox.api.find(&sandbox.config_map(name))?["data"]["a"].take()))
    };
    // Two deletions, then Helm's record, and its creation of the second object.
    let ours = (1..=3).flat_map(|turn| Mishap::ALL.map(|mishap| (turn, mishap)));
    let cases = ours
        .filter(|case| *case != (3, Mishap::Unanswered))
        .chain([(5, Mishap::Refused), (5, Mishap::Killed)]);
    for (number, (turn, mishap)) in (1..).zip(cases) {
        let (old, setting) = (values(), format!("a={number}"));
        let upgrade = [
            "upgrade",
            "shop",
            &chart,
            "--set",
            &setting,
            "--recreate",
            "--allow",
            "recreate",
            "--yes",
        ];
        match mishap.strike(&relay, Requests::writes(), turn, &upgrade) {
            Some(output) => {
                assert!(output.code != Some(0), "{output}");
                assert_eq!(values()[1], old[1], "{mishap:?} {turn}\n{output}");
                assert!(
                    turn > 3 || values()[0] == old[0],
                    "{mishap:?} {turn}\n{output}"
                );
            }
            None => assert_eq!(saved(sandbox), old, "{mishap:?} {turn}"),
        }
        if (turn, mishap) == (5, Mishap::Killed) {
            // Helm had recorded its start, and never its end.
            sandbox.drift(&upgrade).exits(3).says("--unlock");
            sandbox
                .release_fix(&["shop", "--unlock", "--older-than", "0", "--yes"])
                .succeeds();
        }
        sandbox.drift(&upgrade).succeeds();
        assert_eq!(
            values(),
            [0; 2].map(|_| Some(json!(format!("v{number}")))),
            "{mishap:?} {turn}"
        );
    }
}

/// The values in the latest backup.
fn saved(sandbox: &Sandbox) -> [Option<Value>; 2] {
    let files = std::fs::read_dir(sandbox.home().join(".local/state/helm-drift/backups"))
        .unwrap()
        .flatten();
    let latest = files
        .max_by_key(|file| file.metadata().unwrap().modified().unwrap())
        .unwrap();
    let list: Value = serde_json::from_slice(&std::fs::read(latest.path()).unwrap()).unwrap();
    [0, 1].map(|index| list["items"][index]["data"].get("a").cloned())
}

fn applying_crds_survives_a_fault_at_any_write(sandbox: &Sandbox) {
    let (relay, templated) = (Relay::start(sandbox), Gadgets::new(sandbox, "templated"));
    let names: Vec<_> = (0..7).map(|number| format!("field{number}")).collect();
    // Each version brings one new CRD, and a new field of the templated one.
    let version = |number: usize| {
        let fields: Vec<_> = names[..=number].iter().map(String::as_str).collect();
        let spec: Value = fields.iter().map(|name| (*name, "1")).collect();
        let fresh = Gadgets::new(sandbox, fields[number]);
        let templates = templated.text(&fields) + &document(&templated.object(spec.clone()));
        (
            sandbox.chart(&[
                ("crds/all.yaml", &fresh.text(&["a"])),
                ("templates/all.yaml", &templates),
            ]),
            fresh,
            spec,
        )
    };
    sandbox
        .drift(&[
            "install",
            "shop",
            &version(0).0,
            "--crds",
            "update",
            "--yes",
        ])
        .succeeds();
    let uid = sandbox.uid(&templated.id());
    let cases = (1..=2).flat_map(|turn| Mishap::ALL.map(|mishap| (turn, mishap)));
    for (number, (turn, mishap)) in (1..).zip(cases) {
        let (chart, fresh, spec) = version(number);
        let upgrade = ["upgrade", "shop", &chart, "--crds", "update", "--yes"];
        if let Some(output) = mishap.strike(&relay, Requests::writes(), turn, &upgrade) {
            output.exits(1).says("run the same command again");
        }
        assert_eq!(
            sandbox.records("shop").len(),
            number,
            "Helm ran after {mishap:?} {turn}"
        );
        sandbox.drift(&upgrade).succeeds();
        let gadget = sandbox.api.get(&templated.id());
        assert_eq!(
            (&gadget["spec"], &gadget["metadata"]["uid"]),
            (&spec, &uid),
            "{mishap:?} {turn}"
        );
        assert_eq!(fresh.fields().unwrap(), ["a"]);
    }
}
