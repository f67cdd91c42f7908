use std::fmt::Write;

use super::drift::{self, Drift};
use super::helm_diff::{self, HelmDiff};
use super::parse::{self, Parsed};
use crate::clients::helm::Args;
use crate::util::error::Result;

fn read(line: &str) -> Result<(Drift, Args)> {
    let (root, mut words) = (
        parse::definition::<Drift>(drift::INVOKED_AS),
        shlex::split(line).unwrap(),
    );
    let command = root
        .find_subcommand(parse::take_subcommand(&root, &mut words).unwrap())
        .unwrap();
    match drift::read(&root, command, words)? {
        Parsed::Run(command, args) => Ok((command, args)),
        Parsed::Print(text) => panic!("{text}"),
    }
}

fn for_helm(line: &str) -> String {
    read(line).unwrap().1.words().join(" ")
}

fn complaint(line: &str) -> String {
    let error = read(line).err().unwrap();
    format!("{} | {}", error.message, error.hint.unwrap())
}

#[test]
fn helm_gets_its_own_flags_and_unknown_ones_as_they_were_typed() {
    let line = "--yes upgrade shop --recreate=false chart -iyf a.yaml --allow replace --novel x -o json --color never";
    assert_eq!(
        for_helm(line),
        "shop chart -i -f a.yaml --novel x -o json --color never"
    );
    assert_eq!(
        for_helm("install chart -g --crds update --dry-run=none"),
        "chart -g --dry-run=none"
    );
    assert_eq!(for_helm("del a b -y -- -c"), "a b -- -c");
}

#[test]
fn a_switch_takes_a_value_as_helms_do_and_the_last_one_wins() {
    let detailed = |flags: &str| match read(&format!("diff shop {flags}")).unwrap().0 {
        Drift::Diff(diff) => diff.guard.output.detailed_exitcode,
        _ => panic!(),
    };
    assert!(
        detailed("--detailed-exitcode") && detailed("--detailed-exitcode=0 --detailed-exitcode=T")
    );
    assert!(!detailed("") && !detailed("--detailed-exitcode --detailed-exitcode=false"));
}

#[test]
fn a_flag_that_the_help_leaves_out_is_still_accepted() {
    for line in [
        "diff shop chart --yes --allow replace --expect 1 --ignore-blockers --dry-run",
        "uninstall shop --recreate --crds skip --converge --include-tests",
        "revision shop 1 -y",
        "all -d -l debug --skip-tests --concurrency 4",
        "version --short",
    ] {
        assert!(read(line).is_ok(), "{line}");
    }
}

#[test]
fn a_usage_error_names_its_cause_and_the_next_step() {
    assert!(
        complaint("upgrade shop")
            .ends_with("<CHART> | `helm drift upgrade --help` shows the usage")
    );
    assert!(complaint("diff -o xml").contains("[possible values: text, json, yaml, markdown]"));
    assert!(complaint("revert shop web").contains("write it as in Deployment/web"));
    assert_eq!(
        complaint("revert --dryrun"),
        "unknown flag --dryrun | did you mean --dry-run?"
    );
}

#[test]
fn the_reference_is_that_of_the_definitions() {
    let mut reference = "# Commands and flags\n\n\
        This page is generated from the help of each command. `kubectl release-fix` has the flags of\n\
        `helm drift release-fix`.\n"
        .to_owned();
    for root in [
        parse::definition::<Drift>(drift::INVOKED_AS),
        parse::definition::<HelmDiff>(helm_diff::INVOKED_AS),
    ] {
        for (level, command) in [("##", &root)]
            .into_iter()
            .chain(root.get_subcommands().map(|it| ("###", it)))
        {
            let help: Vec<_> = parse::help(command)
                .trim_end()
                .lines()
                .map(|line| line.trim_end().to_owned())
                .collect();
            write!(
                reference,
                "\n{level} {}\n\n```text\n{}\n```\n",
                parse::invoked_as(command),
                help.join("\n")
            )
            .unwrap();
        }
    }
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference.md");
    if std::env::var_os("UPDATE_SCHEMAS").is_some() {
        std::fs::write(file, &reference).unwrap();
    }
    assert!(
        std::fs::read_to_string(file).unwrap() == reference,
        "run this test with UPDATE_SCHEMAS=1"
    );
}
