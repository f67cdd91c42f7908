//! The flags that the planning commands share.

use std::collections::BTreeMap;
use std::path::Path;

use crate::clients::cluster::Access;
use crate::clients::helm::{Args, OwnFlag, Verb, parse_bool, split_paths};
use crate::config::Settings;
use crate::plan::Flags;
use crate::planner::Session;
use crate::util::error::{Error, Result};

const DEFAULT_HISTORY_MAX: usize = 10;

/// Ours in every command that reports. `-o` is split off as Helm's, since a real run hands it on.
pub const SHARED: [OwnFlag; 7] = [
    OwnFlag::switch("detailed-exitcode"),
    OwnFlag::switch("show-secrets"),
    OwnFlag::switch("show-objects"),
    OwnFlag::switch("no-color"),
    OwnFlag::switch("yes").short('y'),
    OwnFlag::valued("config"),
    OwnFlag::valued("request-timeout"),
];

/// Ours wherever a Helm command is planned. A diff takes them all, so that it can stand in any guarded command line.
pub const PLANNING: [OwnFlag; 8] = [
    OwnFlag::switch("include-tests"),
    OwnFlag::switch("recreate"),
    OwnFlag::switch("converge"),
    OwnFlag::switch("fix-apis"),
    OwnFlag::switch("ignore-blockers"),
    OwnFlag::valued("crds"),
    OwnFlag::valued("allow"),
    OwnFlag::valued("expect"),
];

pub const SHARED_HELP: &str = "  -o, --output FORMAT        text, json, yaml or markdown
      --detailed-exitcode    exit 2 when there are differences
      --show-secrets         print the values of Secrets and masked fields
      --show-objects         add each predicted object to JSON, and cut nothing from text
      --config FILE          instead of the nearest .helm-drift.yaml
      --no-color             as does NO_COLOR
      --request-timeout TIME for each request to the API server (default 30s)
";

pub const WORKAROUNDS_HELP: &str = "      --recreate             delete and create again what an immutable field blocks
      --crds POLICY          skip, create or update the chart's CRDs before Helm runs
      --converge             set the fields that Helm would leave different from the chart
      --fix-apis             first repair stored revisions that name removed APIs
";

/// Connects as the Helm that called us would, with the connection flags that it left in the arguments.
pub async fn open(args: &Args) -> Result<Session> {
    let mut access = Access::from_helm_env();
    // Helm's --ca-file, --username and the like are for the chart's repository.
    let is_for_cluster =
        |flag: &str| flag.starts_with("kube") || ["namespace", "qps", "request-timeout"].contains(&flag);
    for (flag, value) in args.flags().filter(|(flag, _)| is_for_cluster(flag)) {
        access.set(flag, value)?;
    }
    Session::open(&access, args.value("config").map(Path::new)).await
}

/// The namespace that the flags or Helm name, without a look at the kubeconfig.
pub fn stated_namespace(args: &Args) -> Option<String> {
    args.value("namespace").map(str::to_owned).or(std::env::var("HELM_NAMESPACE").ok())
}

/// The flags that bear on a plan, and a note for the settings that came from the config.
pub fn plan_flags(args: &Args, settings: &Settings) -> Result<(Flags, Option<String>)> {
    let can_force = args.verb() != Verb::Uninstall;
    let server_side = args.value("server-side").filter(|value| *value != "auto").map(|value| {
        parse_bool(value)
            .ok_or_else(|| Error::new(format!("--server-side cannot be {value:?}")).hint("use true, false or auto"))
    });
    let flags = Flags {
        force: args.is_set("force-replace")
            || args.switch("force").or(args.switch("force-replace")).unwrap_or(settings.force && can_force),
        force_conflicts: args.is_set("force-conflicts"),
        server_side: server_side.transpose()?,
        take_ownership: args.is_set("take-ownership"),
        no_hooks: args.is_set("no-hooks"),
        skip_crds: args.is_set("skip-crds"),
        skip_validation: args.is_set("disable-openapi-validation"),
        create_namespace: args.is_set("create-namespace"),
        rolls_back: args.is_set("atomic") || args.is_set("rollback-on-failure"),
        orphans: args.value("cascade") == Some("orphan"),
        keep_history: args.is_set("keep-history"),
        history_max: history_max(args),
        labels: labels(args),
        others: other_writing_flags(args),
        include_tests: args.is_set("include-tests"),
        recreate: args.switch("recreate").unwrap_or(settings.recreate),
        converge: args.switch("converge").unwrap_or(settings.converge),
        crds: args.value("crds").map(str::parse).transpose()?.or(settings.crds.filter(|_| !args.is_set("skip-crds"))),
        will_write: false,
        is_plain_helm: false,
    };
    let note = note_on_config(args, &flags, settings);
    Ok((flags, note))
}

/// Helm refuses what is not a number, and takes a negative one for no limit.
fn history_max(args: &Args) -> usize {
    let variable = std::env::var("HELM_MAX_HISTORY").ok();
    let stated = [args.value("history-max"), variable.as_deref()].into_iter().find_map(|it| it?.parse::<i64>().ok());
    stated.map_or(DEFAULT_HISTORY_MAX, |most| most.try_into().unwrap_or(0))
}

fn labels(args: &Args) -> BTreeMap<String, String> {
    let pairs = args.values("labels").into_iter().flat_map(split_paths);
    pairs.filter_map(|pair| pair.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()))).collect()
}

/// A flag that only a newer Helm knows may change anything, so it is among them.
fn other_writing_flags(args: &Args) -> Vec<String> {
    let switches = ["cleanup-on-fail", "recreate-pods"].into_iter().filter(|flag| args.is_set(flag)).map(String::from);
    let valued = args.flags().filter(|(flag, _)| ["description", "post-renderer-args"].contains(flag));
    let valued = valued.map(|(flag, value)| format!("{flag}={value}"));
    switches.chain(valued).chain(args.unknown_flags().map(String::from)).collect()
}

fn note_on_config(args: &Args, flags: &Flags, settings: &Settings) -> Option<String> {
    let given = |name| args.value(name).is_some();
    let configured = [
        (flags.force && !given("force") && !given("force-replace")).then(|| "force".to_owned()),
        (flags.recreate && !given("recreate")).then(|| "recreate".to_owned()),
        (flags.converge && !given("converge")).then(|| "converge".to_owned()),
        (settings.fix_apis && !given("fix-apis")).then(|| "fixApis".to_owned()),
        (settings.ignore_blockers && !given("ignore-blockers")).then(|| "ignoreBlockers".to_owned()),
        flags.crds.filter(|_| !given("crds")).map(|policy| format!("crds {policy}")),
        (!settings.allow.is_empty())
            .then(|| format!("allow {}", settings.allow.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "))),
    ];
    let configured: Vec<_> = configured.into_iter().flatten().collect();
    let source = settings.source.as_ref().filter(|_| !configured.is_empty());
    source.map(|file| format!("Set by {}: {}.", file.display(), configured.join(", ")))
}

/// The first flag that means nothing without a chart: values, or one of `others`.
pub fn flag_for_a_chart<'a>(args: &'a Args, others: &[&str]) -> Option<&'a str> {
    let needs_chart =
        |flag: &&str| flag.starts_with("set") || ["values", "version"].contains(flag) || others.contains(flag);
    args.flags().map(|(flag, _)| flag).find(needs_chart)
}
