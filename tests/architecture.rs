//! The tree's rules, read from the source: imports point down, none goes in a circle, and only
//! `apply` writes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

/// From the top. Everything below `os` is pure: values in, values out.
const LAYERS: [&str; 18] = [
    "cli", "watch", "apply", "planner", "clients", "consent", "os", "report", "plan", "drift",
    "health", "findings", "repair", "redact", "release", "config", "k8s", "util",
];

type Module = Vec<String>;

/// Each module's code, without its comments and its tests.
fn sources() -> BTreeMap<Module, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut pending, mut found) = (vec![root.clone()], BTreeMap::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if let Some(name) = path
            .strip_prefix(&root)
            .unwrap()
            .to_str()
            .unwrap()
            .strip_suffix(".rs")
        {
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text
                .split("#[cfg(test)]\nmod tests {")
                .next()
                .unwrap()
                .lines();
            let code: Vec<_> = code
                .filter(|line| !line.trim_start().starts_with("//"))
                .collect();
            found.insert(
                name.trim_end_matches("/mod")
                    .split('/')
                    .map(String::from)
                    .collect::<Module>(),
                code.join("\n"),
            );
        }
    }
    found.retain(|module, _| {
        !["lib", "main", "tests", "fixtures"].contains(&module.last().unwrap().as_str())
    });
    found
}

/// The paths that `code` names through `crate` or `super`, from the crate's root.
fn imports(module: &[String], code: &str) -> Vec<Module> {
    let path = Regex::new(r"\b((?:crate|super)(?:::\w+)*)(?:::\{([^;]*)\};)?").unwrap();
    let paths = path.captures_iter(code).flat_map(|found| {
        let leaves = found
            .get(2)
            .map_or("", |it| it.as_str())
            .split(',')
            .map(str::trim);
        leaves
            .map(|leaf| format!("{}::{leaf}", &found[1]))
            .collect::<Vec<_>>()
    });
    let absolute = |path: String| {
        let mut absolute = module.to_vec();
        for part in path.split("::").filter(|part| !["", "self"].contains(part)) {
            match part {
                "crate" => absolute.clear(),
                "super" => drop(absolute.pop()),
                name => absolute.push(name.to_owned()),
            }
        }
        absolute
    };
    paths.map(absolute).collect()
}

fn upward_imports(sources: &BTreeMap<Module, String>) -> Vec<String> {
    let depth = |name: &String| {
        LAYERS
            .iter()
            .position(|layer| layer == name)
            .unwrap_or_else(|| panic!("{name} is in no layer"))
    };
    let all = sources.iter().flat_map(|(module, code)| {
        imports(module, code)
            .into_iter()
            .map(move |it| (module, it))
    });
    let upward = all.filter(|(module, import)| {
        import
            .first()
            .is_some_and(|layer| depth(layer) < depth(&module[0]))
    });
    upward
        .map(|(module, import)| format!("{} uses {}", module.join("::"), import.join("::")))
        .collect()
}

/// The modules that lie on a circle of imports among the children of one parent.
fn circles(sources: &BTreeMap<Module, String>) -> BTreeSet<String> {
    let mut edges = BTreeSet::new();
    for (module, code) in sources {
        for import in imports(module, code) {
            let shared = module
                .iter()
                .zip(&import)
                .take_while(|(ours, theirs)| ours == theirs)
                .count();
            if let Some((from, to)) = module
                .get(..=shared)
                .zip(import.get(..=shared))
                .filter(|(_, to)| sources.contains_key(*to))
            {
                edges.insert((from.join("::"), to.join("::")));
            }
        }
    }
    // What remains when loose ends are cut off, again and again, is the circles.
    loop {
        let before = edges.clone();
        edges.retain(|(from, to)| {
            before.iter().any(|it| it.0 == *to) && before.iter().any(|it| it.1 == *from)
        });
        if edges == before {
            return edges
                .into_iter()
                .map(|(from, to)| format!("{from} uses {to}"))
                .collect();
        }
    }
}

#[test]
fn imports_point_down() {
    assert_eq!(upward_imports(&sources()), [""; 0]);
}

#[test]
fn no_import_goes_in_a_circle() {
    assert_eq!(circles(&sources()), BTreeSet::new());
}

#[test]
fn only_apply_writes_or_starts_a_program_that_does() {
    let callers = |call: &str| {
        let calling = sources()
            .into_iter()
            .filter(|(_, code)| code.contains(call));
        calling
            .map(|(module, _)| module.join("::"))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        callers("change(Purpose::Write"),
        ["clients::cluster::write"]
    );
    assert_eq!(callers(".write_approved("), ["apply::writer"]);
    assert_eq!(callers("interrupt::hand_over("), ["apply::run"]);
    assert_eq!(callers("consent::obtain("), ["cli::confirm"]);
    assert_eq!(callers("apply::apply("), ["cli::confirm"]);
}

#[test]
fn both_rules_notice_a_breach() {
    let module = |name: &str, code: &str| {
        (
            name.split("::").map(String::from).collect(),
            code.to_owned(),
        )
    };
    let sources = BTreeMap::from([
        module("plan::a", "use super::{Step, b};"),
        module(
            "plan::b",
            "fn f() { crate::plan::a::g(); crate::clients::h() }",
        ),
        module("plan::c", "use super::a;"),
    ]);
    assert_eq!(upward_imports(&sources), ["plan::b uses clients::h"]);
    assert_eq!(
        circles(&sources),
        ["plan::a uses plan::b", "plan::b uses plan::a"]
            .map(String::from)
            .into()
    );
}
