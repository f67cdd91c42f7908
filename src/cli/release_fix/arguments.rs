//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, CommandFactory, FromArgMatches, Parser};

use crate::clients::cluster::{Access, parse_duration};
use crate::config::{KubeVersion, MappingSource};
use crate::report::Format;
use crate::util::error::{Error, Result};

const ABOUT: &str = "Make stuck Helm releases upgrade, roll back and uninstall again.

Rewrites the removed APIs in every stored revision, after showing the changes, asking,
and saving a backup. Only Helm's records are written, never a live object.";

#[derive(Parser)]
#[command(name = "release-fix", about = ABOUT, version, args_override_self = true)]
pub struct Arguments {
    /// The release to repair. Without one, every release in the namespace
    pub release: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "release")]
    pub all_namespaces: bool,
    /// Only releases whose last record has these labels, as in `helm list -l`
    #[arg(short = 'l', long, value_name = "LABELS")]
    pub selector: Option<String>,
    /// Where the records are: secret or configmap. The default is HELM_DRIVER, or else both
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

    /// The report's format
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT", help_heading = "Output")]
    pub output: Format,
    /// Exit with 2 when there is something to repair
    #[arg(long, help_heading = "Output")]
    pub detailed_exitcode: bool,
    /// Don't hide secret values in the diff
    #[arg(long, help_heading = "Output")]
    pub show_secrets: bool,
    /// Don't use colour
    #[arg(long, help_heading = "Output")]
    pub no_color: bool,
    /// The config file, instead of the nearest .helm-drift.yaml
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

const NOT_WITH_UNDO: [&str; 8] =
    ["release", "selector", "backup", "target_version", "mapfile", "mappings_from", "drop_missing_crds", "unlock"];

/// kubectl's name, Helm's name, the value's name and the help.
#[rustfmt::skip]
const CONNECTION_FLAGS: [(&str, Option<&str>, &str, &str); 16] = [
    ("namespace", None, "NAME", "The namespace"),
    ("context", Some("kube-context"), "NAME", "The kubeconfig context"),
    ("kubeconfig", None, "FILE", "The kubeconfig file"),
    ("cluster", None, "NAME", "The kubeconfig cluster"),
    ("user", None, "NAME", "The kubeconfig user"),
    ("server", Some("kube-apiserver"), "URL", "The API server"),
    ("token", Some("kube-token"), "TOKEN", "A bearer token"),
    ("as", Some("kube-as-user"), "USER", "The user to impersonate"),
    ("as-group", Some("kube-as-group"), "GROUP", "A group to impersonate"),
    ("as-uid", None, "UID", "The UID to impersonate"),
    ("certificate-authority", Some("kube-ca-file"), "FILE", "The certificate authority"),
    ("client-certificate", None, "FILE", "The client certificate"),
    ("client-key", None, "FILE", "The client key"),
    ("tls-server-name", Some("kube-tls-server-name"), "NAME", "The name in the server's certificate"),
    ("request-timeout", None, "DURATION", "How long to wait for each answer"),
    ("qps", None, "NUMBER", "The most requests to send in a second"),
];
const INSECURE: &str = "insecure-skip-tls-verify";

const EXAMPLES: &str = "Examples:
  kubectl release-fix shop -n prod                        show the repair, ask, then make it
  kubectl release-fix -A --dry-run                        what is broken in this cluster
  kubectl release-fix -A --dry-run --target-version 1.32  what will break after the upgrade
  kubectl release-fix shop --unlock                       end \"another operation is in progress\"
  kubectl release-fix --undo FILE                         take a repair back";

fn command() -> clap::Command {
    let connection = CONNECTION_FLAGS.map(|(name, alias, value, help)| {
        let short = [("namespace", 'n'), ("server", 's')].into_iter().find(|(long, _)| *long == name);
        let flag = Arg::new(name).long(name).aliases(alias).short(short.map(|(_, short)| short));
        flag.value_name(value).help(help).action(ArgAction::Append)
    });
    let insecure = Arg::new(INSECURE).long(INSECURE).alias("kube-insecure-skip-tls-verify").value_name("BOOL");
    let insecure = insecure.num_args(0..=1).require_equals(true).default_missing_value("true");
    Arguments::command()
        .next_help_heading("Connection")
        .args(connection)
        .arg(insecure.help("Don't check the server's certificate"))
}

pub enum Parsed {
    Run(Box<Arguments>),
    /// The help or the version.
    Print(String),
}

/// The connection flags go into `access`.
pub fn parse(words: Vec<String>, access: &mut Access, invoked_as: &str) -> Result<Parsed> {
    let command = command().bin_name(invoked_as).no_binary_name(true);
    let command = command.after_help(EXAMPLES.replace("kubectl release-fix", invoked_as));
    let usage_error = |error: clap::Error| {
        let text = error.to_string();
        let complaint = text.split("\nUsage:").next().and_then(|text| text.split("\nFor more").next());
        Error::new(complaint.unwrap_or_default().trim_start_matches("error: ").trim_end().replace("\n\n", "\n"))
            .hint(format!("`{invoked_as} --help` lists the flags."))
    };
    match command.try_get_matches_from(words) {
        Ok(matches) => {
            read_connection(&matches, access)?;
            Ok(Parsed::Run(Box::new(Arguments::from_arg_matches(&matches).map_err(usage_error)?)))
        }
        Err(error) if error.use_stderr() => Err(usage_error(error)),
        Err(help) => Ok(Parsed::Print(help.to_string())),
    }
}

fn read_connection(matches: &ArgMatches, access: &mut Access) -> Result<()> {
    for name in CONNECTION_FLAGS.iter().map(|flag| flag.0).chain([INSECURE]) {
        for value in matches.get_many::<String>(name).into_iter().flatten() {
            access.set(name, value)?;
        }
    }
    Ok(())
}

/// Takes kubectl's and Helm's words for it too.
fn dry_run(mode: &str) -> Result<bool, &'static str> {
    match mode {
        "true" | "client" | "server" => Ok(true),
        "false" | "none" => Ok(false),
        _ => Err("expected true, false, client, server or none"),
    }
}

fn mapping_source(text: &str) -> Result<MappingSource, &'static str> {
    let (place, key) = text.split_once(':').unwrap_or((text, MappingSource::DEFAULT_KEY));
    let (namespace, name) = place.split_once('/').map_or((None, place), |(namespace, name)| (Some(namespace), name));
    if [name, key].contains(&"") || namespace == Some("") {
        return Err("expected NAME, NAME:KEY or NAMESPACE/NAME:KEY");
    }
    Ok(MappingSource { name: name.into(), namespace: namespace.map(Into::into), key: key.into(), optional: false })
}
