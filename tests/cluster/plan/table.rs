//! Tables of small cases. Those with the same verdict share one release, which is installed,
//! edited, planned and then really upgraded. The oracle checks every object; the table adds what
//! the plan must say about it.

use std::collections::BTreeMap;

use serde_json::Value;

use super::fixtures::{named, serve_widgets, settle, yaml};
use crate::support::{Helm, Id, Report, Sandbox, Verb};

/// Which Helm installs a release, and which upgrades it how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Helm3_14,
    Helm3_17,
    Helm3_19,
    Helm4_0ClientSide,
    Helm4_0ServerSide,
    Helm4_1ClientSide,
    Helm4_1ServerSide,
    /// The newest Helm 4. What a case says of these two goes for the earlier ones as well.
    Helm4ClientSide,
    Helm4ServerSide,
    /// Installed by Helm 3, then upgraded by Helm 4 with `--server-side=true`.
    Migration,
}

impl Route {
    pub fn helm(self) -> Helm {
        match self {
            Route::Helm3_14 => Helm::V3_14,
            Route::Helm3_17 => Helm::V3_17,
            Route::Helm3_19 => Helm::V3_19,
            Route::Helm4_0ClientSide | Route::Helm4_0ServerSide => Helm::V4_0,
            Route::Helm4_1ClientSide | Route::Helm4_1ServerSide => Helm::V4_1,
            _ => Helm::V4_2,
        }
    }

    /// The same route under the newest Helm 4.
    fn newest(self) -> Route {
        match self {
            Route::Helm4_0ClientSide | Route::Helm4_1ClientSide => Route::Helm4ClientSide,
            Route::Helm4_0ServerSide | Route::Helm4_1ServerSide => Route::Helm4ServerSide,
            _ => self,
        }
    }

    pub fn is_server_side(self) -> bool {
        matches!(self.newest(), Route::Helm4ServerSide | Route::Migration)
    }

    pub fn install(self, sandbox: &Sandbox, release: &str, chart: &str) {
        let helm = if self == Route::Migration {
            Helm::V3_19
        } else {
            self.helm()
        };
        let flags: &[&str] = if self.newest() == Route::Helm4ClientSide {
            &["--server-side=false"]
        } else {
            &[]
        };
        sandbox
            .with_helm(helm)
            .install(&[&[release, chart], flags].concat());
    }

    pub fn upgrade_flags(self) -> &'static [&'static str] {
        if self == Route::Migration {
            &["--server-side=true"]
        } else {
            &[]
        }
    }
}

/// Defines the module `$name`, with one test for each route.
macro_rules! on_routes {
    ($name:ident, $test:expr) => {
        on_routes!($name, $test, helm_3_14 Helm3_14, helm_3_17 Helm3_17, helm_3_19 Helm3_19,
            helm_4_0_client_side Helm4_0ClientSide, helm_4_0_server_side Helm4_0ServerSide,
            helm_4_1_client_side Helm4_1ClientSide, helm_4_1_server_side Helm4_1ServerSide,
            client_side Helm4ClientSide, server_side Helm4ServerSide, migration Migration);
    };
    ($name:ident, $test:expr, $($function:ident $route:ident),+) => {
        mod $name {
            use super::*;
            $(#[test]
            fn $function() {
                ($test)(crate::plan::table::Route::$route);
            })+
        }
    };
}
pub(super) use on_routes;

/// What the plan must say about an object.
#[derive(Clone, Default)]
pub struct Outcome {
    action: &'static str,
    blocker: Option<&'static str>,
    risk: Option<&'static str>,
    changes: Vec<(&'static str, String)>,
    leaves: Vec<(String, Value)>,
}

pub fn action(action: &'static str) -> Outcome {
    Outcome {
        action,
        ..Outcome::default()
    }
}

pub fn blocked(reason: &'static str) -> Outcome {
    Outcome {
        action: "fail",
        blocker: Some(reason),
        ..Outcome::default()
    }
}

impl Outcome {
    /// A change with this cause, at or below this path.
    pub fn with(mut self, cause: &'static str, path: impl ToString) -> Self {
        self.changes.push((cause, path.to_string()));
        self
    }

    pub fn risk(self, reason: &'static str) -> Self {
        Outcome {
            risk: Some(reason),
            ..self
        }
    }

    /// The value, as YAML, that the real upgrade leaves. It shows that the case does what its name
    /// says.
    pub fn leaves(mut self, path: impl ToString, value: &str) -> Self {
        self.leaves.push((path.to_string(), yaml(value)));
        self
    }
}

enum Edit {
    Patch(String),
    Create(String),
    Delete,
}

pub struct Case {
    name: &'static str,
    old: Option<String>,
    new: Option<String>,
    edit: Option<Edit>,
    outcomes: Vec<(Vec<Route>, Option<Outcome>)>,
}

/// An object that both charts have, unchanged unless the case says [`Case::becomes`].
pub fn case(name: &'static str, manifest: String) -> Case {
    Case {
        name,
        old: Some(manifest.clone()),
        new: Some(manifest),
        edit: None,
        outcomes: vec![],
    }
}

pub fn added(name: &'static str, manifest: String) -> Case {
    Case {
        old: None,
        ..case(name, manifest)
    }
}

pub fn dropped(name: &'static str, manifest: String) -> Case {
    Case {
        new: None,
        ..case(name, manifest)
    }
}

impl Case {
    pub fn becomes(self, manifest: String) -> Self {
        Case {
            new: Some(manifest),
            ..self
        }
    }

    /// A person's patch, as YAML: a map merges, and a list is a JSON patch.
    pub fn edited(self, patch: impl ToString) -> Self {
        Case {
            edit: Some(Edit::Patch(patch.to_string())),
            ..self
        }
    }

    pub fn made_by_hand(self, manifest: String) -> Self {
        Case {
            edit: Some(Edit::Create(manifest)),
            ..self
        }
    }

    pub fn deleted_by_hand(self) -> Self {
        Case {
            edit: Some(Edit::Delete),
            ..self
        }
    }

    /// A later outcome overrides an earlier one. On a route with none, the case is left out.
    pub fn on(mut self, routes: &[Route], outcome: Outcome) -> Self {
        self.outcomes.push((routes.to_vec(), Some(outcome)));
        self
    }

    pub fn except_on(mut self, routes: &[Route]) -> Self {
        self.outcomes.push((routes.to_vec(), None));
        self
    }

    pub fn client_side(self, outcome: Outcome) -> Self {
        self.on(
            &[
                Route::Helm3_14,
                Route::Helm3_17,
                Route::Helm3_19,
                Route::Helm4ClientSide,
            ],
            outcome,
        )
    }

    pub fn server_side(self, outcome: Outcome) -> Self {
        self.on(&[Route::Helm4ServerSide, Route::Migration], outcome)
    }

    pub fn migration(self, outcome: Outcome) -> Self {
        self.on(&[Route::Migration], outcome)
    }

    pub fn always(self, outcome: Outcome) -> Self {
        self.client_side(outcome.clone()).server_side(outcome)
    }

    fn outcome(&self, route: Route) -> Option<&Outcome> {
        let applies =
            |routes: &[Route]| routes.contains(&route) || routes.contains(&route.newest());
        self.outcomes
            .iter()
            .rev()
            .find(|(routes, _)| applies(routes))?
            .1
            .as_ref()
    }

    /// `SPACE` stands for the test's namespace, and `RELEASE` for the release.
    fn fill(&self, text: &str, sandbox: &Sandbox, release: &str) -> String {
        named(self.name, text)
            .replace("SPACE", &sandbox.namespace)
            .replace("RELEASE", release)
    }

    /// The object that a manifest starts with. Only its first lines are read, as the rest may be
    /// odd on purpose.
    fn id(&self, manifest: &str, sandbox: &Sandbox) -> Id {
        let text = self.fill(manifest, sandbox, "");
        let after = |key: &str| {
            let rest = text.split_once(key)?.1;
            rest.split([',', '}', '\r', '\n']).next().map(str::trim)
        };
        let kind = text
            .lines()
            .filter_map(|line| line.split_once("kind: "))
            .map(|it| it.1.trim())
            .find(|it| *it != "List");
        let namespace = after(", namespace: ").unwrap_or(&sandbox.namespace);
        Id::new(
            after("apiVersion: ").unwrap(),
            kind.unwrap(),
            namespace,
            after("{name: ").unwrap(),
        )
    }
}

pub fn run(route: Route, flags: &[&str], cases: Vec<Case>) {
    run_in(&Sandbox::new(route.helm()), route, flags, cases);
}

pub fn run_in(sandbox: &Sandbox, route: Route, flags: &[&str], cases: Vec<Case>) {
    serve_widgets(sandbox);
    let mut releases = BTreeMap::<_, Vec<_>>::new();
    for case in &cases {
        let Some(outcome) = case.outcome(route) else {
            continue;
        };
        let release = match outcome.blocker {
            None => "accepted",
            Some("not-owned") => "refused-at-once",
            Some(_) if case.old.is_none() && case.edit.is_none() => "refused-creations",
            Some(_) => "refused-updates",
        };
        releases.entry(release).or_default().push(case);
    }
    assert!(!releases.is_empty(), "no case is for {route:?}");
    let wrong: Vec<_> = releases
        .iter()
        .flat_map(|(name, cases)| upgrade(sandbox, route, flags, name, cases))
        .collect();
    assert!(
        wrong.is_empty(),
        "{route:?} {flags:?}:\n{}",
        wrong.join("\n")
    );
}

fn upgrade(
    sandbox: &Sandbox,
    route: Route,
    flags: &[&str],
    release: &str,
    cases: &[&Case],
) -> Vec<String> {
    let chart = |side: fn(&Case) -> &Option<String>| {
        let chart = sandbox.chart(&[]);
        for (case, manifest) in cases
            .iter()
            .filter_map(|case| Some((case, side(case).as_ref()?)))
        {
            sandbox.write(
                format!("{chart}/templates/{}.yaml", case.name),
                &case.fill(manifest, sandbox, release),
            );
        }
        chart
    };
    route.install(sandbox, release, &chart(|case| &case.old));
    cases.iter().for_each(|case| edit(sandbox, release, case));
    cases
        .iter()
        .filter_map(|case| Some(case.id(case.old.as_ref()?, sandbox)))
        .for_each(|id| settle(sandbox, &id));

    let new_chart = chart(|case| &case.new);
    let arguments = [&[release, &new_chart], route.upgrade_flags(), flags].concat();
    let prediction = sandbox.predict(Verb::Upgrade, &arguments);
    let helm = sandbox.helm(&[&["upgrade"], &arguments[..]].concat());
    let mut wrong = [prediction.mismatches(&helm), prediction.unlisted_changes()].concat();
    let method = match route.is_server_side() {
        true => "server-side",
        false if flags.contains(&"--force") => "replace",
        false => "client-side",
    };
    if prediction.plan.json["method"] != method {
        wrong.push(format!(
            "the method is {method}, not {}",
            prediction.plan.json["method"]
        ));
    }
    for case in cases {
        let id = case.id(case.new.as_ref().or(case.old.as_ref()).unwrap(), sandbox);
        let unmet = unmet(case.outcome(route).unwrap(), &id, &prediction.plan, sandbox);
        wrong.extend(
            unmet
                .iter()
                .map(|problem| format!("case {}: {problem}", case.name)),
        );
    }
    if !wrong.is_empty() {
        wrong.push(format!(
            "in release {release}, where Helm said: {}",
            helm.stderr
        ));
    }
    wrong
}

fn edit(sandbox: &Sandbox, release: &str, case: &Case) {
    let id = || case.id(case.old.as_ref().unwrap(), sandbox);
    let value = |text| yaml(&case.fill(text, sandbox, release));
    match &case.edit {
        Some(Edit::Patch(patch)) => drop(sandbox.api.patch("kubectl-edit", &id(), value(patch))),
        Some(Edit::Create(manifest)) => drop(sandbox.api.create("kubectl-create", value(manifest))),
        Some(Edit::Delete) => sandbox.api.delete(&id()),
        None => {}
    }
}

fn unmet(outcome: &Outcome, id: &Id, plan: &Report, sandbox: &Sandbox) -> Vec<String> {
    let label = id.to_string();
    let is_ours = |entry: &&Value| {
        entry["apiVersion"] == id.api_version
            && entry["kind"] == id.kind
            && entry["name"] == id.name
    };
    let Some(entry) = plan.objects().iter().find(is_ours) else {
        return vec!["not in the plan".into()];
    };
    let mut unmet = Vec::new();
    if entry["action"] != outcome.action {
        unmet.push(format!(
            "expected the action {}, got {}",
            outcome.action, entry["action"]
        ));
    }
    let findings = [
        ("blocker", outcome.blocker, plan.blocker_reasons()),
        ("risk", outcome.risk, plan.risk_reasons()),
    ];
    for (finding, expected, all) in findings {
        let got: Vec<_> = all
            .iter()
            .filter_map(|line| line.strip_suffix(&format!(" {label}")))
            .collect();
        // Which risks a refused object still carries is of no consequence.
        if got != expected.as_slice() && !(finding == "risk" && outcome.blocker.is_some()) {
            unmet.push(format!("expected the {finding} {expected:?}, got {got:?}"));
        }
    }
    let changes = entry["changes"].as_array().cloned().unwrap_or_default();
    for (cause, path) in &outcome.changes {
        if !changes.iter().any(|change| {
            change["cause"] == *cause && change["path"].as_str().unwrap().starts_with(path)
        }) {
            unmet.push(format!(
                "expected the change {cause} {path}, got {:?}",
                plan.causes(&label)
            ));
        }
    }
    if outcome.action == "none" && outcome.changes.is_empty() && !changes.is_empty() {
        unmet.push(format!("expected no change, got {:?}", plan.causes(&label)));
    }
    for (path, expected) in &outcome.leaves {
        let left = sandbox
            .api
            .find(id)
            .and_then(|object| object.pointer(path).cloned())
            .unwrap_or_default();
        if left != *expected {
            unmet.push(format!(
                "the table says that Helm leaves {expected} at {path}, but it left {left}"
            ));
        }
    }
    unmet
}
