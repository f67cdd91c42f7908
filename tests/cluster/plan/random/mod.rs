//! Seeded random triples of old chart, live edits and new chart. Some also have hooks, Services
//! that contend for node ports, a StatefulSet with claims, a quota, failed revisions, or a rollback
//! or uninstall at the end.
//!
//! `DRIFT_TEST_TRIPLES` sets how many, and `DRIFT_TEST_SEED` the first seed. Each triple has a seed
//! of its own, so `DRIFT_TEST_SEED=N DRIFT_TEST_TRIPLES=1` repeats one. `scripts/triples` runs
//! many, on any Kubernetes.

mod quota;
mod shapes;
mod story;
mod subplots;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use serde_json::{Value, json};

use self::shapes::{Shape, shapes};
use self::story::Story;
use self::subplots::{NODE_PORTS, Subplots, failing_revision};
use super::fixtures::{serve_widgets, settle};
use super::table::Route;
use crate::support::{Helm, Output, SKIP_OPENAPI, Sandbox, Verb};

const RELEASE: &str = "shop";
const OBJECTS: usize = 5;
const WORKERS: usize = 4;

/// Seeds with a corner that few others reach. They run in every test of the first seeds, and
/// without subplots, which could make Helm fail before it gets there.
const RARE_IN_FIELDS: [u64; 5] = [304, 362, 427, 434, 808];
/// The same for corners of the subplots.
const RARE_IN_SUBPLOTS: [u64; 6] = [1180, 1330, 1342, 1369, 1915, 2607];

/// How each triple is installed and upgraded; the seed picks one in turn.
const SETUPS: [(Route, Helm, &[&str]); 12] = [
    (Route::Helm3_17, Helm::V3_17, &[]),
    (Route::Helm3_19, Helm::V3_19, &[]),
    (Route::Helm4ClientSide, Helm::V4_2, &[]),
    (Route::Helm4ServerSide, Helm::V4_2, &[]),
    (Route::Helm3_19, Helm::V4_2, &["--server-side=true"]),
    (Route::Helm3_17, Helm::V3_17, &["--force"]),
    (Route::Helm4ServerSide, Helm::V4_2, &["--force-conflicts"]),
    (
        Route::Helm4ClientSide,
        Helm::V4_2,
        &["--server-side=true", "--force-conflicts"],
    ),
    (Route::Helm3_19, Helm::V3_19, &["--force"]),
    (Route::Helm4ServerSide, Helm::V3_19, &[]),
    (Route::Helm4ClientSide, Helm::V4_2, &["--force-replace"]),
    (Route::Helm4ServerSide, Helm::V4_2, &["--server-side=false"]),
];

#[test]
fn plans_for_random_triples_are_exact() {
    let setting =
        |name, default| std::env::var(name).map_or(default, |text| text.parse().expect("a number"));
    let (first, count): (u64, u64) = (
        setting("DRIFT_TEST_SEED", 0),
        setting("DRIFT_TEST_TRIPLES", 20),
    );
    let rare = RARE_IN_FIELDS
        .into_iter()
        .chain(RARE_IN_SUBPLOTS)
        .filter(|seed| first == 0 && *seed >= count);
    let all: Vec<_> = (first..first + count).chain(rare).collect();
    let (next, refused) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let work = || {
        let sandbox = Sandbox::new(Helm::V3_19);
        serve_widgets(&sandbox);
        let (reader, shapes) = (sandbox.read_only(), shapes());
        let seeds = std::iter::from_fn(|| all.get(next.fetch_add(1, Ordering::Relaxed)).copied());
        let fails = |seed: &u64| {
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                (0..3)
                    .find_map(|attempt| check(&sandbox, &reader, &shapes, *seed, attempt))
                    .expect("the server keeps exceeding its quota")
            }));
            refused.fetch_add(matches!(outcome, Ok(false)).into(), Ordering::Relaxed);
            println!(
                "seed {seed}: {}",
                if outcome.is_ok() { "exact" } else { "WRONG" }
            );
            outcome.is_err()
        };
        seeds.filter(fails).collect::<Vec<_>>()
    };
    let wrong: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..WORKERS).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .collect()
    });
    println!(
        "{} triples, {} wrong; Helm failed as predicted in {}",
        all.len(),
        wrong.len(),
        refused.into_inner()
    );
    assert!(wrong.is_empty(), "wrong for the seeds {wrong:?}");
}

/// Fails the test if anything said about this triple is wrong. Returns whether Helm succeeded, or
/// `None` if the cluster broke its own rules.
fn check(
    sandbox: &Sandbox,
    reader: &Sandbox,
    shapes: &[Shape],
    seed: u64,
    attempt: u8,
) -> Option<bool> {
    // Subplots draw from numbers of their own, so that a change to them leaves each seed its first
    // objects.
    let (random, aside) = (&mut Rng::with_seed(seed), &mut Rng::with_seed(!seed));
    let (mut route, mut helm, flags) = SETUPS[seed as usize % SETUPS.len()];
    let mut subplots = Subplots::default();
    if !RARE_IN_FIELDS.contains(&seed) {
        subplots = Subplots::draw(aside);
        helm = if helm == Helm::V4_2 {
            aside.choice([Helm::V4_0, Helm::V4_1, helm, helm]).unwrap()
        } else {
            helm
        };
    }
    // Each setup of Helm 3.17 is Helm 3.14's in every other round.
    if helm == Helm::V3_17
        && (seed as usize / SETUPS.len()) % 2 == 1
        && !RARE_IN_FIELDS.contains(&seed)
    {
        (route, helm) = (Route::Helm3_14, Helm::V3_14);
    }
    let namespace = format!("{}-{seed}-{attempt}", sandbox.namespace);
    let [sandbox, reader] =
        &[sandbox, reader].map(|user| user.with_helm(helm).with_namespace(&namespace));
    let node_ports = sandbox.reserve_node_ports(NODE_PORTS);
    let draw = |index| {
        Story::draw(
            random.choice(shapes).unwrap(),
            &format!("object-{index}"),
            &namespace,
            random,
        )
    };
    let mut stories: Vec<_> = (0..OBJECTS).map(draw).collect();
    subplots.add_to(&mut stories, sandbox, &node_ports.numbers, aside);

    let chart = |objects: &[Value]| {
        sandbox.chart_of(
            &objects
                .iter()
                .map(|it| format!("---\n{it}\n"))
                .collect::<String>(),
        )
    };
    let chart_of = |side: fn(&Story) -> Option<Value>| {
        chart(&stories.iter().filter_map(side).collect::<Vec<_>>())
    };
    let settle_all = || {
        stories.iter().for_each(|story| settle(sandbox, &story.id));
        sandbox.await_collected_claims();
        sandbox.await_bound_claims();
    };
    route.install(sandbox, RELEASE, &chart_of(|story| story.old.clone()));
    settle_all();
    let drift = reader.drift(&["diff", RELEASE, "--detailed-exitcode", "--show-secrets"]);
    let mut failures = String::new();
    for _ in 0..subplots.failed_revisions {
        let objects = failing_revision(&stories, aside);
        let failure = sandbox
            .with_helm(route.helm())
            .helm(&["upgrade", RELEASE, &chart(&objects), SKIP_OPENAPI])
            .exits(1);
        failures += &format!("failed revision {}\n  {}", json!(objects), failure.stderr);
        settle_all();
    }
    let edits: Vec<_> = stories
        .iter()
        .map(|story| story.meddle(sandbox, random))
        .collect();
    settle_all();
    let room = aside.u64(..5);
    let limit = subplots
        .quota
        .map(|quota| (quota, quota.impose(sandbox, room)));

    let new_chart = chart_of(|story| story.new.clone());
    let take: &[&str] =
        if random.u8(..4) > 0 && helm != Helm::V3_14 && stories.iter().any(|it| it.stray.is_some())
        {
            &["--take-ownership"]
        } else {
            &[]
        };
    // Reading the OpenAPI is a third of a triple's cost, so only one upgrade in five does.
    let skip: &[&str] = if seed.is_multiple_of(5) {
        &[]
    } else {
        &[SKIP_OPENAPI]
    };
    let arguments = [&[RELEASE, &new_chart], flags, take, skip].concat();
    let (upgrade, mut wrong) = judge(sandbox, reader, Verb::Upgrade, &arguments);
    // The quota controller can overwrite admission's count with an older one, and the server then
    // admits more than the limit.
    if !wrong.is_empty() && limit.is_some_and(|(quota, limit)| quota.used(sandbox) > limit) {
        return None;
    }
    // A rollback may free and then take what a quota limits.
    if let Some(verb) = subplots
        .sequel
        .filter(|_| wrong.is_empty() && subplots.quota.is_none())
    {
        settle_all();
        let arguments: &[&str] = if verb == Verb::Rollback {
            &[RELEASE, "1"]
        } else {
            &[RELEASE]
        };
        let (sequel, problems) = judge(sandbox, reader, verb, arguments);
        wrong.extend(
            problems
                .iter()
                .map(|problem| format!("{}: {problem}", verb.word())),
        );
        failures += &sequel.stderr;
    }
    if drift.code != Some(0) {
        wrong.push(format!("drift after a fresh install:\n{}", drift.text()));
    }
    let mut report = wrong.join("\n");
    // These are explained only by the others of their subplot.
    let family = |story: &Story| {
        ["port-", "counted-"]
            .into_iter()
            .find(|family| story.id.name.starts_with(family))
    };
    let is_named = |story: &Story| {
        wrong
            .iter()
            .any(|it| it.contains(family(story).unwrap_or(&story.id.name)))
    };
    for (story, edit) in stories
        .iter()
        .zip(&edits)
        .filter(|(story, _)| is_named(story))
    {
        report += &format!(
            "\n{}\n  old  {}\n  live {edit}\n  new  {}",
            story.id,
            json!(story.old),
            json!(story.new)
        );
    }
    let setup =
        format!("{route:?} then {helm:?} {flags:?} {take:?}, {subplots:?} with room for {room}");
    assert!(
        wrong.is_empty(),
        "seed {seed}, {setup}\n{report}\n{failures}{}",
        upgrade.stderr
    );
    Some(upgrade.code == Some(0))
}

/// Plans a command with write access and without, runs it, and says what either plan got wrong.
fn judge(
    sandbox: &Sandbox,
    reader: &Sandbox,
    verb: Verb,
    arguments: &[&str],
) -> (Output, Vec<String>) {
    let (exact, unverified) = (
        sandbox.predict(verb, arguments),
        reader.predict(verb, arguments),
    );
    let helm = sandbox.helm(&[&[verb.word()], arguments].concat());
    let mut wrong = [exact.mismatches(&helm), exact.unlisted_changes()].concat();
    if helm.code == Some(0) {
        wrong.extend(exact.hook_object_mismatches());
    }
    wrong.extend(
        unverified
            .unverified_mismatches(&helm)
            .iter()
            .map(|problem| format!("read-only: {problem}")),
    );
    (helm, wrong)
}
