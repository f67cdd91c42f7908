//! `helm drift run` and `helm drift all`, which users of the other plugin named drift type, as forms of `diff`.

use crate::clients::helm::{Args, OwnFlag, Verb};
use crate::os::terminal;
use crate::util::error::{Error, Exit, Result};

const HELP: &str = "\
Aliases of `helm drift diff`, with its flags and exit codes.

Usage:
  helm drift run RELEASE --from-release   is   helm drift diff RELEASE
  helm drift run RELEASE CHART            is   helm drift diff RELEASE CHART
  helm drift all                          is   helm drift diff -A, or helm drift diff outside the namespace default

Flags:
      --from-release           compare with the stored release, not with a chart
      --is-default-namespace   with all: only the namespace default
      --detailed-exitcode      exit 2 when something differs

Examples:
  helm drift run shop --from-release -n prod
  helm drift all --detailed-exitcode
";

/// They ask for what happens anyway, or tune what does not exist here.
const NEEDLESS: [OwnFlag; 13] = [
    OwnFlag::switch("from-release"),
    OwnFlag::switch("is-default-namespace"),
    OwnFlag::switch("disable-error-on-drift").short('d'),
    OwnFlag::switch("ignore-hpa-changes"),
    OwnFlag::switch("skip-cleaning"),
    OwnFlag::switch("skip-tests"),
    OwnFlag::switch("skip-validation"),
    OwnFlag::switch("validate"),
    OwnFlag::valued("concurrency"),
    OwnFlag::valued("ignore-hooks"),
    OwnFlag::valued("limit-threads"),
    OwnFlag::valued("log-level").short('l'),
    OwnFlag::valued("temp-path"),
];

const FILTER: &str = "leave objects out with ignore rules in .helm-drift.yaml";
const UNSUPPORTED: [(&str, &str); 8] = [
    ("--consider-hooks", "hooks are shown in the plan of an upgrade: `helm drift diff RELEASE CHART`"),
    ("--custom-diff", "use -o json, and hand that to the other tool"),
    ("--kind", FILTER),
    ("--name", FILTER),
    ("--regex", FILTER),
    ("--revision", "compare two revisions with `helm drift revision`"),
    ("--skip", FILTER),
    ("--skip-release", "name the releases one by one, or ignore their objects in .helm-drift.yaml"),
];

pub async fn run(words: Vec<String>) -> Result<Exit> {
    diff(words, false).await
}

pub async fn all(words: Vec<String>) -> Result<Exit> {
    diff(words, true).await
}

async fn diff(words: Vec<String>, of_all: bool) -> Result<Exit> {
    let given = |flag: &str| words.iter().any(|word| word.split('=').next() == Some(flag));
    if let Some((flag, hint)) = UNSUPPORTED.into_iter().find(|(flag, _)| given(flag)) {
        return Err(Error::new(format!("{flag} is not supported")).hint(hint));
    }
    let wants_exit_code = given("--detailed-exitcode");
    // The other plugin ends with an error on drift, unless it is asked not to.
    let expects_failure = !(wants_exit_code || given("-d") || given("--disable-error-on-drift"));
    let args = Args::parse(Verb::Upgrade, words, &NEEDLESS)?;
    if args.is_set("help") {
        return super::print(HELP);
    }
    let namespace = super::options::stated_namespace(&args);
    let is_everywhere = of_all && !args.is_set("is-default-namespace") && namespace.is_none_or(|it| it == "default");
    let added = ["--detailed-exitcode"].into_iter().chain(is_everywhere.then_some("--all-namespaces"));
    match super::diff::run(added.map(str::to_owned).chain(args.words()).collect()).await? {
        Exit::Differences if !wants_exit_code => {
            if expects_failure {
                terminal::say("To make these differences fail a script, add --detailed-exitcode.");
            }
            Ok(Exit::Done)
        }
        exit => Ok(exit),
    }
}
