//! Seeded random triples of old chart, live edits and new chart.
//!
//! `DRIFT_TEST_TRIPLES` sets how many, and `DRIFT_TEST_SEED` the first seed. Each triple has a seed of its own,
//! so `DRIFT_TEST_SEED=N DRIFT_TEST_TRIPLES=1` repeats one.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use serde_json::{Value, json};

use super::fixtures::{serve_widgets, settle};
use super::shapes::{Shape, shapes};
use super::table::Route;
use crate::support::{Helm, Id, Sandbox, Verb, settled};

const OBJECTS: usize = 5;
const WORKERS: usize = 2;

/// Seeds with a corner that few others reach. They run in every test of the first seeds.
const RARE: [u64; 5] = [304, 362, 427, 434, 808];

/// How each triple is installed and upgraded; the seed picks one in turn.
const SETUPS: [(Route, Helm, &[&str]); 12] = [
    (Route::Helm3_17, Helm::V3_17, &[]),
    (Route::Helm3_19, Helm::V3_19, &[]),
    (Route::Helm4ClientSide, Helm::V4_2, &[]),
    (Route::Helm4ServerSide, Helm::V4_2, &[]),
    (Route::Helm3_19, Helm::V4_2, &["--server-side=true"]),
    (Route::Helm3_17, Helm::V3_17, &["--force"]),
    (Route::Helm4ServerSide, Helm::V4_2, &["--force-conflicts"]),
    (Route::Helm4ClientSide, Helm::V4_2, &["--server-side=true", "--force-conflicts"]),
    (Route::Helm3_19, Helm::V3_19, &["--force"]),
    (Route::Helm4ServerSide, Helm::V3_19, &[]),
    (Route::Helm4ClientSide, Helm::V4_2, &["--force-replace"]),
    (Route::Helm4ServerSide, Helm::V4_2, &["--server-side=false"]),
];

#[test]
fn plans_for_random_triples_are_exact() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect("a number"));
    let (first, count): (u64, u64) = (setting("DRIFT_TEST_SEED", 0), setting("DRIFT_TEST_TRIPLES", 36));
    let rare = RARE.into_iter().filter(|seed| first == 0 && *seed >= count);
    let all: Vec<_> = (first..first + count).chain(rare).collect();
    let (next, refused) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let work = || {
        let sandbox = Sandbox::new(Helm::V3_19);
        serve_widgets(&sandbox);
        let (reader, shapes) = (sandbox.read_only(), shapes());
        let seeds = std::iter::from_fn(|| all.get(next.fetch_add(1, Ordering::Relaxed)).copied());
        let fails = |seed: &u64| {
            let outcome = catch_unwind(AssertUnwindSafe(|| check(&sandbox, &reader, &shapes, *seed)));
            refused.fetch_add(matches!(outcome, Ok(false)).into(), Ordering::Relaxed);
            println!("seed {seed}: {}", if outcome.is_ok() { "exact" } else { "WRONG" });
            outcome.is_err()
        };
        seeds.filter(fails).collect::<Vec<_>>()
    };
    let wrong: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..WORKERS).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    println!("{} triples, {} wrong; Helm failed as predicted in {}", all.len(), wrong.len(), refused.into_inner());
    assert!(wrong.is_empty(), "wrong for the seeds {wrong:?}");
}

/// One object's part in a triple.
struct Story<'a> {
    shape: &'a Shape,
    id: Id,
    old: Option<Value>,
    new: Option<Value>,
    /// Made by hand before the upgrade brings it.
    stray: Option<Value>,
}

fn story<'a>(shape: &'a Shape, name: &str, namespace: &str, random: &mut Rng) -> Story<'a> {
    let mut old = shape.draw(name, random);
    if random.u8(..10) == 0 {
        old["metadata"]["annotations"]["helm.sh/resource-policy"] = "keep".into();
    }
    let mut new = old.clone();
    (0..random.u8(..3)).for_each(|_| shape.mutate(&mut new, random));
    let id = Id::of(&old, namespace);
    let (old, new, stray) = match random.u8(..16) {
        0 => (None, Some(new), None),
        1 => (None, Some(new), Some(old)),
        2 | 3 => (Some(old), None, None),
        _ => (Some(old), Some(new), None),
    };
    Story { shape, id, old, new, stray }
}

/// Does to the live object what a person might, and says what that was.
fn meddle(sandbox: &Sandbox, story: &Story, random: &mut Rng) -> Value {
    if let Some(stray) = &story.stray {
        sandbox.api.create("kubectl-create", stray.clone());
        return json!({"created": stray});
    }
    let Some(live) = sandbox.api.find(&story.id) else { return Value::Null };
    let mut edited = live.clone();
    match random.u8(..16) {
        0 => {
            sandbox.api.delete(&story.id);
            return "deleted".into();
        }
        1..6 => return Value::Null,
        _ => (0..random.u8(1..3)).for_each(|_| story.shape.mutate(&mut edited, random)),
    }
    let path = format!("{}?fieldManager=kubectl-edit", sandbox.api.path(&story.id));
    match sandbox.api.request("PUT", &path, Some(("application/json", &edited))) {
        (200, answer) => json!({"edited": settled(&answer, false)}),
        (400 | 422, _) => Value::Null,
        // A controller wrote the status meanwhile.
        (409, _) => meddle(sandbox, story, random),
        (status, answer) => panic!("editing {}: {status} {answer}", story.id),
    }
}

/// Fails the test if anything said about this triple is wrong. Returns whether Helm succeeded.
fn check(sandbox: &Sandbox, reader: &Sandbox, shapes: &[Shape], seed: u64) -> bool {
    let random = &mut Rng::with_seed(seed);
    let (route, helm, flags) = SETUPS[seed as usize % SETUPS.len()];
    let (sandbox, reader) = (&sandbox.with_helm(helm), reader.with_helm(helm));
    let release = format!("seed-{seed}");
    let stories: Vec<_> = (0..OBJECTS)
        .map(|index| story(random.choice(shapes).unwrap(), &format!("{release}-{index}"), &sandbox.namespace, random))
        .collect();
    let chart =
        |objects: Vec<&Value>| sandbox.chart_of(&objects.iter().map(|it| format!("---\n{it}\n")).collect::<String>());
    let settle_all = || stories.iter().for_each(|story| settle(sandbox, &story.id));

    route.install(sandbox, &release, &chart(stories.iter().filter_map(|story| story.old.as_ref()).collect()));
    settle_all();
    let drift = reader.drift(&["diff", &release, "--detailed-exitcode", "--show-secrets"]);
    let edits: Vec<_> = stories.iter().map(|story| meddle(sandbox, story, random)).collect();
    settle_all();

    let new_chart = chart(stories.iter().filter_map(|story| story.new.as_ref()).collect());
    let take: &[&str] =
        if random.u8(..4) > 0 && stories.iter().any(|it| it.stray.is_some()) { &["--take-ownership"] } else { &[] };
    let arguments = [&[release.as_str(), &new_chart], flags, take].concat();
    let (exact, unverified) = (sandbox.predict(Verb::Upgrade, &arguments), reader.predict(Verb::Upgrade, &arguments));
    let upgrade = sandbox.helm(&[&["upgrade"], &arguments[..]].concat());

    let mut wrong = [exact.mismatches(&upgrade), exact.unlisted_changes()].concat();
    wrong.extend(unverified.unverified_mismatches(&upgrade).iter().map(|problem| format!("read-only: {problem}")));
    if drift.code != Some(0) {
        wrong.push(format!("drift after a fresh install:\n{}", drift.text()));
    }
    let mut report = wrong.join("\n");
    for (story, edit) in
        stories.iter().zip(&edits).filter(|(story, _)| wrong.iter().any(|it| it.contains(&story.id.name)))
    {
        report += &format!("\n{}\n  old  {}\n  live {edit}\n  new  {}", story.id, json!(story.old), json!(story.new));
    }
    assert!(wrong.is_empty(), "seed {seed}, {route:?} then {helm:?} {flags:?} {take:?}\n{report}\n{}", upgrade.stderr);
    upgrade.code == Some(0)
}
