//! Combines Helm's flags, ours and the config into the flags that bear on a plan.

use std::collections::BTreeMap;

use super::flags::PlanFlags;
use crate::clients::helm::{Args, Verb, parse_bool, split_paths};
use crate::config::Settings;
use crate::plan::Flags;
use crate::util::error::{Error, Result};

const DEFAULT_HISTORY_MAX: usize = 10;

/// The flags that bear on a plan, and a note for the settings that came from the config.
pub fn resolve(
    ours: &PlanFlags,
    args: &Args,
    settings: &Settings,
) -> Result<(Flags, Option<String>)> {
    let can_force = args.verb() != Verb::Uninstall;
    let rolls_back = args.is_set("atomic") || args.is_set("rollback-on-failure");
    let flags = Flags {
        force: args.is_set("force-replace")
            || args
                .switch("force")
                .or(args.switch("force-replace"))
                .unwrap_or(settings.force && can_force),
        force_conflicts: args.is_set("force-conflicts"),
        server_side: server_side(args)?,
        take_ownership: args.is_set("take-ownership"),
        no_hooks: args.is_set("no-hooks"),
        skip_crds: args.is_set("skip-crds"),
        skip_validation: args.is_set("disable-openapi-validation"),
        create_namespace: args.is_set("create-namespace"),
        rolls_back,
        waits: rolls_back || args.is_set("wait") && args.value("wait") != Some("hookOnly"),
        waits_for_jobs: args.is_set("wait-for-jobs"),
        target_version: ours.target_version,
        orphans: args.value("cascade") == Some("orphan"),
        keep_history: args.is_set("keep-history"),
        history_max: history_max(args),
        labels: labels(args),
        others: other_writing_flags(args),
        include_tests: ours.include_tests,
        recreate: ours.recreate.unwrap_or(settings.recreate),
        converge: ours.converge.unwrap_or(settings.converge),
        fix_apis: ours.fix_apis.unwrap_or(settings.fix_apis),
        crds: ours
            .crds
            .or(settings.crds.filter(|_| !args.is_set("skip-crds"))),
        migrate_storage: ours.migrate_storage,
        expand_claims: ours.expand_claims,
        skip_unchanged: ours.skip_unchanged,
        will_write: false,
        is_plain_helm: false,
        merges_locally: false,
    };
    if flags.expand_claims && !flags.recreate {
        return Err(Error::usage("--expand-claims needs --recreate, without which a StatefulSet's claim template cannot change").hint("add --recreate"));
    }
    let note = note_on_config(ours, args, &flags, settings);
    Ok((flags, note))
}

/// `None` is Helm's `auto`.
fn server_side(args: &Args) -> Result<Option<bool>> {
    let server_side = args
        .value("server-side")
        .filter(|value| *value != "auto")
        .map(|value| {
            parse_bool(value).ok_or_else(|| {
                Error::usage(format!("--server-side cannot be {value:?}"))
                    .hint("use true, false or auto")
            })
        });
    server_side.transpose()
}

/// Helm refuses what is not a number, and takes a negative one for no limit.
fn history_max(args: &Args) -> usize {
    let variable = std::env::var("HELM_MAX_HISTORY").ok();
    let stated = [args.value("history-max"), variable.as_deref()]
        .into_iter()
        .find_map(|it| it?.parse::<i64>().ok());
    stated.map_or(DEFAULT_HISTORY_MAX, |most| most.try_into().unwrap_or(0))
}

fn labels(args: &Args) -> BTreeMap<String, String> {
    let pairs = args.values("labels").into_iter().flat_map(split_paths);
    pairs
        .filter_map(|pair| {
            pair.split_once('=')
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
        })
        .collect()
}

/// A flag that only a newer Helm knows may change anything, so it is among them.
fn other_writing_flags(args: &Args) -> Vec<String> {
    let switches = ["cleanup-on-fail", "recreate-pods"]
        .into_iter()
        .filter(|flag| args.is_set(flag))
        .map(String::from);
    let valued = args
        .flags()
        .filter(|(flag, _)| ["description", "post-renderer-args"].contains(flag));
    let valued = valued.map(|(flag, value)| format!("{flag}={value}"));
    switches
        .chain(valued)
        .chain(args.unknown_flags().map(String::from))
        .collect()
}

fn note_on_config(
    ours: &PlanFlags,
    args: &Args,
    flags: &Flags,
    settings: &Settings,
) -> Option<String> {
    let given = |name| args.value(name).is_some();
    let configured = [
        (flags.force && !given("force") && !given("force-replace")).then(|| "force".to_owned()),
        (flags.recreate && ours.recreate.is_none()).then(|| "recreate".to_owned()),
        (flags.converge && ours.converge.is_none()).then(|| "converge".to_owned()),
        (settings.fix_apis && ours.fix_apis.is_none()).then(|| "fixApis".to_owned()),
        (settings.ignore_blockers && ours.ignore_blockers.is_none())
            .then(|| "ignoreBlockers".to_owned()),
        flags
            .crds
            .filter(|_| ours.crds.is_none())
            .map(|policy| format!("crds {policy}")),
        (!settings.allow.is_empty()).then(|| {
            format!(
                "allow {}",
                settings
                    .allow
                    .iter()
                    .map(ToString::to_string)
                    .collect::<Vec<_>>()
                    .join(" ")
            )
        }),
    ];
    let configured: Vec<_> = configured.into_iter().flatten().collect();
    let source = settings.source.as_ref().filter(|_| !configured.is_empty());
    source.map(|file| format!("Set by {}: {}.", file.display(), configured.join(", ")))
}
