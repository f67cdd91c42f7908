//! `helm diff`: helm-diff's interface over this plugin's engine.

mod compare;
mod documents;
mod fields;
pub mod go_regex;
mod options;
mod output;
mod remarks;
mod upgrade;

use std::sync::Arc;

use serde_json::Value;

use self::compare::Entry;
use self::documents::Documents;
use self::options::{FOR_CHARTS, FOR_UPGRADE, Flags, Format, Options};
use super::complete;
use super::flags::{OutputFlags, stated_namespace};
use super::output::{Output, print};
use super::parse::{self, Parsed, hiding, operands};
use crate::clients::cluster::Access;
use crate::clients::helm::{Args, Helm, Verb, Workspace};
use crate::config::Config;
use crate::findings::{Findings, Operation};
use crate::os::terminal::{self, Stream};
use crate::planner::{Session, revisions};
use crate::release::{Record, manifest};
use crate::report::Disclosure;
use crate::util::error::{Error, Exit, Result};
use clap::arg;

/// The helm-diff release whose interface this follows. helmfile checks the number before it passes
/// some flags.
pub const INTERFACE_VERSION: &str = "3.15.13";

pub const INVOKED_AS: &str = "helm diff";

/// Show manifest differences. This is helm-drift, standing in for helm-diff
#[derive(clap::Parser)]
#[command(after_help = "Run `helm diff COMMAND --help` for a command's flags.")]
pub enum HelmDiff {
    /// Show what an upgrade would change
    #[command(args = operands([arg!(<RELEASE> "The release"), arg!(<CHART> "The chart, as Helm takes it")]))]
    #[command(mut_args = hiding(&["release"]), after_help = "Any other flag goes to Helm.

Examples:
  helm diff upgrade shop ./chart -f prod.yaml -C 3
  helm diff upgrade shop ./chart --three-way-merge --detailed-exitcode")]
    Upgrade {
        #[command(flatten)]
        flags: Flags,
    },
    /// Compare two revisions
    #[command(mut_args = for_records(), after_help = "Example:\n  helm diff revision shop 6 7")]
    Revision {
        /// The release
        release: String,
        /// One revision
        #[arg(value_name = "REVISION")]
        first: String,
        /// The other. The default is the last one
        #[arg(value_name = "REVISION")]
        second: Option<String>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Show what a rollback would change
    #[command(mut_args = for_records(), after_help = "Example:\n  helm diff rollback shop 6")]
    Rollback {
        /// The release
        release: String,
        /// The revision to return to
        revision: String,
        #[command(flatten)]
        flags: Flags,
    },
    /// Compare two releases of one chart
    #[command(mut_args = for_records(), after_help = "Example:\n  helm diff release staging/shop prod/shop")]
    Release {
        /// A release, which may be NAMESPACE/RELEASE
        #[arg(value_name = "RELEASE")]
        first: String,
        /// The other
        #[arg(value_name = "RELEASE")]
        second: String,
        #[command(flatten)]
        flags: Flags,
    },
    /// Compare two charts
    #[command(mut_args = hiding(FOR_UPGRADE), after_help = "Example:\n  helm diff local ./old ./new -f prod.yaml")]
    Local {
        /// A chart
        #[arg(value_name = "CHART")]
        first: String,
        /// The other
        #[arg(value_name = "CHART")]
        second: String,
        #[command(flatten)]
        flags: Flags,
    },
    /// Print the helm-diff version that this follows
    #[command(arg = arg!([IGNORED] ...), mut_args = |flag| flag.hide(true))]
    Version {
        #[command(flatten)]
        _flags: Flags,
    },
}

/// Hides what a comparison of stored records has no use for.
fn for_records() -> impl Fn(clap::Arg) -> clap::Arg {
    |flag| {
        [FOR_UPGRADE, FOR_CHARTS, &["release"]]
            .into_iter()
            .fold(flag, |flag, names| hiding(names)(flag))
    }
}

/// One command's arguments, and how it shows what it finds.
struct Comparison {
    args: Args,
    flags: Flags,
    options: Options,
}

pub async fn run(mut words: Vec<String>) -> Result<Exit> {
    let root = parse::definition::<HelmDiff>(INVOKED_AS);
    if words.first().is_some_and(|word| word == "__complete") {
        return complete::run(&root, words.split_off(1), Access::from_helm_env()).await;
    }
    let (command, mut args) = match read(&root, words)? {
        Parsed::Run(command, args) => (command, args),
        Parsed::Print(text) => return print(&text),
    };
    let variable = |name: &str| {
        std::env::var(format!("HELM_DIFF_{name}"))
            .ok()
            .filter(|value| !value.is_empty())
    };
    if variable("IGNORE_UNKNOWN_FLAGS").as_deref() == Some("true") {
        args.remove_unknown_flags();
    }
    if !matches!(command, HelmDiff::Upgrade { .. }) {
        args.refuse_unknown_flags(INVOKED_AS)?;
    }
    let is_upgrade = matches!(command, HelmDiff::Upgrade { .. });
    let comparison = |mut flags: Flags| -> Result<Comparison> {
        flags.session.storage_namespace = flags
            .session
            .storage_namespace
            .or(variable("STORAGE_NAMESPACE"));
        let mut options = Options::read(&flags, variable)?;
        options.three_way |= args.is_set("take-ownership");
        if options.format == Format::Markdown && (!is_upgrade || flags.uses_no_cluster()) {
            return Err(Error::usage(
                "--output markdown shows the plan of an upgrade against a cluster",
            )
            .hint("use --output diff, simple, json or structured"));
        }
        Ok(Comparison {
            args,
            flags,
            options,
        })
    };
    match command {
        HelmDiff::Version { .. } => print(&format!("{INTERFACE_VERSION}\n")),
        HelmDiff::Upgrade { flags } => comparison(flags)?.upgrade().await,
        HelmDiff::Revision {
            release,
            first,
            second,
            flags,
        } => {
            let mut both: Vec<_> = [&first]
                .into_iter()
                .chain(&second)
                .map(String::as_str)
                .collect();
            both.sort_by_key(|number| number.parse::<u64>().ok());
            comparison(flags)?
                .revisions(&release, Some(both[0]), both.get(1).copied())
                .await
        }
        HelmDiff::Rollback {
            release,
            revision,
            flags,
        } => {
            comparison(flags)?
                .revisions(&release, None, Some(&revision))
                .await
        }
        HelmDiff::Release {
            first,
            second,
            flags,
        } => comparison(flags)?.releases(&first, &second).await,
        HelmDiff::Local {
            first,
            second,
            flags,
        } => comparison(flags)?.local(&first, &second).await,
    }
}

fn read(root: &clap::Command, mut words: Vec<String>) -> Result<Parsed<HelmDiff>> {
    let is_bare = words
        .iter()
        .all(|word| ["-h", "--help"].contains(&word.as_str()));
    match root
        .find_subcommand(take_subcommand(root, &mut words))
        .filter(|_| !is_bare)
    {
        Some(command) => parse::with_helm_flags(root, command, Verb::Upgrade, words),
        None => Ok(Parsed::Print(parse::help(root))),
    }
}

/// Any flag may stand before the subcommand, and none at all means `upgrade`.
fn take_subcommand(root: &clap::Command, words: &mut Vec<String>) -> String {
    let is_subcommand = |index: &usize| {
        root.find_subcommand(&words[*index]).is_some_and(|command| {
            let before = Args::parse(
                Verb::Upgrade,
                words[..*index].to_vec(),
                &parse::own_flags(command),
            );
            before.is_ok_and(|it| it.positionals().is_empty())
        })
    };
    (0..words.len())
        .find(is_subcommand)
        .map_or_else(|| "upgrade".to_owned(), |index| words.remove(index))
}

impl Comparison {
    /// `None` stands for the last revision.
    async fn revisions(&self, release: &str, old: Option<&str>, new: Option<&str>) -> Result<Exit> {
        let session = self.flags.session.open(&self.args).await?;
        let (old, new) = revisions::load(&session, release, old, new).await?;
        // A value may have been moved into a Secret since.
        let last = last_record(&session, release).await.ok();
        let records: Vec<_> = [&old, &new].into_iter().chain(&last).collect();
        let release = whole_release(&session, release, &records).await;
        let sides = [&old, &new].map(|record| self.parse(record.manifest(), record.namespace()));
        let [old, new] = sides.map(|side| side.map(documents::by_name));
        self.show(&self.entries(old?, new?, release, &session.config))
    }

    async fn releases(&self, first: &str, second: &str) -> Result<Exit> {
        let session = self.flags.session.open(&self.args).await?;
        let (old, new) =
            futures::try_join!(last_record(&session, first), last_record(&session, second))?;
        if old.chart_name() != new.chart_name() {
            let charts = format!("{} and {}", old.chart_name(), new.chart_name());
            return Err(Error::usage(format!(
                "these releases come from different charts, {charts}"
            ))
            .hint("name two releases of one chart"));
        }
        let sides = [&old, &new].map(|record| self.parse(record.manifest(), record.namespace()));
        let release = whole_release(&session, old.name(), &[&old, &new]).await;
        let [old, new] = sides.map(|side| side.map(documents::by_template));
        self.show(&self.entries(old?, new?, release, &session.config))
    }

    async fn local(mut self, first: &str, second: &str) -> Result<Exit> {
        let helm = Helm::locate()?;
        self.args
            .set_positionals(vec![self.flags.release_name.clone(), first.to_owned()]);
        let _first = Workspace::prepare(&helm, &mut self.args).await?;
        let mut other = self.args.clone();
        other.set_positional(1, second);
        let _second = Workspace::prepare(&helm, &mut other).await?;
        let extra = self.flags.for_template();
        let (old, new) = futures::try_join!(
            helm.template(&self.args, &extra),
            helm.template(&other, &extra)
        )?;
        self.show_without_cluster(&old, &new, &other.default_values())
    }

    /// `other_defaults` are those of a second chart.
    fn show_without_cluster(&self, old: &str, new: &str, other_defaults: &[Value]) -> Result<Exit> {
        let config = Config::load(self.flags.session.config.as_deref(), terminal::warn)?;
        let namespace = stated_namespace(&self.args).unwrap_or_else(|| "default".to_owned());
        let mut release = Findings {
            name: self.args.positionals()[0].clone(),
            namespace,
            ..Findings::default()
        };
        let contents = &mut release.contents;
        contents.add_objects(objects_of(old).chain(objects_of(new)));
        self.args
            .default_values()
            .iter()
            .chain(other_defaults)
            .for_each(|it| contents.secrets.learn_defaults(it));
        let [old, new] = [old, new].map(|manifest| -> Result<Documents> {
            let mut documents = self.parse(manifest, &release.namespace)?;
            documents.retain(|document| !(self.args.is_set("no-hooks") && document.is_hook()));
            Ok(documents::by_name(documents))
        });
        self.show(&self.entries(old?, new?, release, &config))
    }

    fn parse(&self, manifest: &str, namespace: &str) -> Result<Vec<documents::Document>> {
        documents::parse(manifest, namespace, &self.options)
    }

    fn disclosure<'a>(&self, config: &'a Config) -> Disclosure<'a> {
        let disclosure = Output::disclosure(&OutputFlags::default(), config, Some(&self.args));
        Disclosure {
            show_secrets: self.options.show_secrets,
            ..disclosure
        }
    }

    fn entries(
        &self,
        old: Documents,
        new: Documents,
        release: Findings,
        config: &Config,
    ) -> Vec<Entry> {
        compare::entries(old, new, &self.options, release, &self.disclosure(config))
    }

    fn show(&self, entries: &[Entry]) -> Result<Exit> {
        let colour = self
            .options
            .colour
            .unwrap_or_else(|| Stream::Stdout.takes_colour());
        Stream::Stdout.write(&output::render(entries, &self.options, colour)?)?;
        Ok(if self.flags.detailed_exitcode && !entries.is_empty() {
            Exit::Differences
        } else {
            Exit::Done
        })
    }
}

/// Findings with nothing yet but all that these revisions hold.
async fn whole_release(session: &Session, release: &str, records: &[&Record]) -> Findings {
    Findings {
        contents: session.contents(records).await,
        ..session.findings(release, Operation::Compare)
    }
}

fn objects_of(manifest: &str) -> impl Iterator<Item = Arc<Value>> {
    manifest::readable_objects(manifest::documents(manifest)).map(Arc::new)
}

async fn last_record(session: &Session, reference: &str) -> Result<Record> {
    let (namespace, release) = reference
        .split_once('/')
        .unwrap_or((session.cluster.storage_namespace(), reference));
    let history = session.store.index(Some(namespace), Some(release), None).await?.pop().ok_or_else(|| {
        Error::usage(format!("there is no release {release:?} in namespace {namespace}"))
            .hint("`helm list -A` shows the releases; write one in another namespace as NAMESPACE/RELEASE")
    })?;
    session.store.load(history.last()).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_subcommand_may_follow_any_flag_or_be_absent() {
        let split = |line| {
            let mut words = shlex::split(line).unwrap();
            (
                take_subcommand(&parse::definition::<HelmDiff>(INVOKED_AS), &mut words),
                words.join(" "),
            )
        };
        assert_eq!(
            split("--install --suppress local rollback a 1"),
            ("rollback".into(), "--install --suppress local a 1".into())
        );
        assert_eq!(split("shop local"), ("upgrade".into(), "shop local".into()));
    }
}
