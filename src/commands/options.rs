//! The flags that the planning commands share, and showing a report by them.

use std::path::Path;

use jiff::Timestamp;

use crate::cluster::Access;
use crate::config::Settings;
use crate::error::{Error, Exit, Result};
use crate::helm::{Args, OwnFlag, Verb, parse_bool};
use crate::plan::{Findings, Flags, Unread};
use crate::preview::Session;
use crate::report::{Disclosure, Format, Look, Report};
use crate::terminal::{self, Stream};
use crate::text::count;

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

pub const WAYS_OUT_HELP: &str = "      --recreate             delete and create again what an immutable field blocks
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
        include_tests: args.is_set("include-tests"),
        recreate: args.switch("recreate").unwrap_or(settings.recreate),
        converge: args.switch("converge").unwrap_or(settings.converge),
        crds: args.value("crds").map(str::parse).transpose()?.or(settings.crds.filter(|_| !args.is_set("skip-crds"))),
        will_write: false,
    };
    let note = note_on_config(args, &flags, settings);
    Ok((flags, note))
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

pub fn format(args: &Args) -> Result<Format> {
    args.value("output").map_or(Ok(Format::Text), str::parse)
}

pub fn report(session: &Session, args: &Args, releases: Vec<Findings>, unread: Vec<Unread>) -> Report {
    let (show_secrets, show_objects) = (args.is_set("show-secrets"), args.is_set("show-objects"));
    let disclosure =
        Disclosure { show_secrets, show_objects, config: &session.config, known_secrets: args.likely_secrets() };
    Report::new(releases, unread, &disclosure)
}

pub fn show(report: &Report, format: Format, stream: Stream, args: &Args) -> Result<()> {
    let colour = match args.value("color").or(args.value("colour")) {
        _ if args.is_set("no-color") => false,
        Some("always") => true,
        Some("never") => false,
        _ => stream.takes_colour(),
    };
    stream.write(&report.render(format, Look { colour, now: Timestamp::now() })?)
}

/// Prints the report as a command's result, and gives the exit code for it.
pub fn finish(report: &Report, args: &Args) -> Result<Exit> {
    show(report, format(args)?, Stream::Stdout, args)?;
    Ok(match incomplete(report) {
        Some(error) => {
            terminal::fail(&error);
            Exit::Error
        }
        None if report.has_blockers() => Exit::Blocked,
        None if report.has_differences() && args.is_set("detailed-exitcode") => Exit::Differences,
        None => Exit::Done,
    })
}

/// The error for a report that has unread parts.
pub fn incomplete(report: &Report) -> Option<Error> {
    let first = report.unread().next()?;
    let total = count(report.unread().count(), "item");
    let error =
        Error::new(format!("{total} could not be read, such as {}/{}: {}", first.kind, first.name, first.message));
    Some(error.hint("nothing is known of them; check the connection and this account's permissions, then try again"))
}
