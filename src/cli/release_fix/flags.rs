//! The command line of release-fix.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, ArgGroup};

use super::connection::ConnectionFlags;
use crate::cli::flags::{OutputFlags, SessionFlags};
use crate::cli::parse::hiding;
use crate::clients::cluster::parse_duration;
use crate::clients::helm::dry_run_pretends;
use crate::config::{KubeVersion, MappingSource};
use crate::k8s::api::ObjectPattern;

/// Repair releases that are stuck or on removed APIs, or change what they own
///
/// It rewrites the removed APIs in every stored revision, after showing the changes, asking, and
/// saving a backup.
///
/// Only --move, --rename and --forget touch a live object, and only its ownership marks.
#[derive(clap::Parser)]
#[command(name = "release-fix", display_name = "release-fix", version, after_help = examples("kubectl release-fix"), mut_args = hiding(&["show-objects", "summary", "only", "skip"]))]
#[command(group = ArgGroup::new(OWNERSHIP).conflicts_with_all(NOT_WITH_OWNERSHIP))]
pub struct ReleaseFix {
    /// The release to repair. Without one, every release in the namespace
    #[arg(value_name = "RELEASE")]
    pub release: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "release")]
    pub all_namespaces: bool,
    /// Only releases whose last record has these labels, as in `helm list -l`
    #[arg(short = 'l', long, value_name = "LABELS")]
    pub selector: Option<String>,
    /// Where the records are: secret, configmap or sql. The default is HELM_DRIVER, or else the first two
    #[arg(long)]
    pub driver: Option<String>,
    /// In a namespace or -A run, also repair the releases that Flux manages
    #[arg(long)]
    pub include_managed: bool,

    /// Show the repairs and stop
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    #[arg(value_name = "MODE", value_parser = dry_run, action = ArgAction::Set, hide_default_value = true)]
    pub dry_run: bool,
    /// Don't ask
    #[arg(short, long)]
    pub yes: bool,
    /// Save the backup here, instead of in the state folder. The file must not exist
    #[arg(long, value_name = "FILE")]
    pub backup: Option<PathBuf>,
    /// Take back the repair that this backup belongs to
    #[arg(long, value_name = "FILE", conflicts_with_all = NOT_WITH_UNDO)]
    pub undo: Option<PathBuf>,

    /// Also find what this Kubernetes version, such as 1.32, no longer serves
    #[arg(long, value_name = "VERSION", help_heading = "Removed APIs")]
    pub target_version: Option<KubeVersion>,
    /// More mappings: our own form, mapkubeapis's Map.yaml or pluto's versions.yaml
    #[arg(long, value_name = "FILE", help_heading = "Removed APIs")]
    pub mapfile: Vec<PathBuf>,
    /// More mappings, from a ConfigMap, which may be NAMESPACE/NAME. The default key is map
    #[arg(long, value_name = "NAME[:KEY]", value_parser = mapping_source, help_heading = "Removed APIs")]
    pub mappings_from: Vec<MappingSource>,
    /// Drop custom resources whose CRD is gone from the records
    #[arg(long, help_heading = "Removed APIs")]
    pub drop_missing_crds: bool,

    /// Mark a pending or uninstalling last revision failed
    #[arg(long, help_heading = "Stuck operations")]
    pub unlock: bool,
    /// Refuse to unlock an operation that began more recently than this
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = parse_duration)]
    #[arg(help_heading = "Stuck operations")]
    pub older_than: Duration,

    /// Hand these objects to the release of --to. A name may have a *
    #[arg(long = "move", value_name = "KIND/NAME", value_delimiter = ',', requires = "to", group = OWNERSHIP, help_heading = "Ownership")]
    pub moved: Vec<ObjectPattern>,
    /// The release that gets the objects of --move, which may be NAMESPACE/RELEASE
    #[arg(
        long,
        value_name = "RELEASE",
        requires = "moved",
        help_heading = "Ownership"
    )]
    pub to: Option<String>,
    /// Give the release another name, and keep its history
    #[arg(long, value_name = "NAME", group = OWNERSHIP, help_heading = "Ownership")]
    pub rename: Option<String>,
    /// Delete the release's records, and leave its objects
    #[arg(long, group = OWNERSHIP, help_heading = "Ownership")]
    pub forget: bool,

    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    pub connection: ConnectionFlags,
    #[command(flatten)]
    pub session: SessionFlags,
}

const OWNERSHIP: &str = "ownership";
const NOT_WITH_OWNERSHIP: [&str; 8] = [
    "all_namespaces",
    "selector",
    "undo",
    "target_version",
    "mapfile",
    "mappings_from",
    "drop_missing_crds",
    "unlock",
];

const NOT_WITH_UNDO: [&str; 8] = [
    "release",
    "selector",
    "backup",
    "target_version",
    "mapfile",
    "mappings_from",
    "drop_missing_crds",
    "unlock",
];

pub fn examples(command: &str) -> String {
    format!(
        "Examples:
  {command} shop -n prod                        show the repair, ask, then make it
  {command} -A --dry-run                        what is broken in this cluster
  {command} -A --dry-run --target-version 1.32  what will break after the upgrade
  {command} shop --unlock                       end \"another operation is in progress\"
  {command} shop --move pvc/data --to db        hand an object to another release
  {command} --undo FILE                         take a repair back"
    )
}

/// An empty mode, as from an unset variable, is not taken for a real run.
fn dry_run(mode: &str) -> Result<bool, &'static str> {
    dry_run_pretends(mode)
        .filter(|_| !mode.is_empty())
        .ok_or("expected true, false, client, server or none")
}

fn mapping_source(text: &str) -> Result<MappingSource, &'static str> {
    let (place, key) = text
        .split_once(':')
        .unwrap_or((text, MappingSource::DEFAULT_KEY));
    let (namespace, name) = place
        .split_once('/')
        .map_or((None, place), |(namespace, name)| (Some(namespace), name));
    if [name, key].contains(&"") || namespace == Some("") {
        return Err("expected NAME, NAME:KEY or NAMESPACE/NAME:KEY");
    }
    Ok(MappingSource {
        name: name.into(),
        namespace: namespace.map(Into::into),
        key: key.into(),
        optional: false,
    })
}
