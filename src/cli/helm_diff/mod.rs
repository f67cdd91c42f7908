//! `helm diff`: helm-diff's interface over this plugin's engine.

mod compare;
mod documents;
mod fields;
mod go_regex;
mod options;
mod output;
mod upgrade;

use std::sync::Arc;

use serde_json::Value;

use self::compare::Entry;
use self::documents::Documents;
use self::options::{FLAGS, Options};
use super::{complete, revision};
use crate::clients::helm::{Args, Helm, Verb, Workspace};
use crate::config::Config;
use crate::findings::{Findings, Operation};
use crate::os::terminal::{self, Stream};
use crate::planner::Session;
use crate::release::{Record, manifest};
use crate::report::Disclosure;
use crate::util::error::{Error, Exit, Result};

/// The helm-diff release whose interface this follows. helmfile checks the number before it passes some flags.
pub const INTERFACE_VERSION: &str = "3.15.11";

const SUBCOMMANDS: [complete::Subcommand; 6] = [
    ("upgrade", "Show what an upgrade would change"),
    ("revision", "Compare two revisions"),
    ("rollback", "Show what a rollback would change"),
    ("release", "Compare two releases of one chart"),
    ("local", "Compare two charts"),
    ("version", "Print the helm-diff version that this follows"),
];

const HELP: &str = "\
Show manifest differences. This is helm-drift, standing in for helm-diff.

Usage:
  helm diff upgrade RELEASE CHART [UPGRADE FLAGS]
  helm diff revision RELEASE REVISION [REVISION]
  helm diff rollback RELEASE REVISION
  helm diff release [NAMESPACE/]RELEASE [NAMESPACE/]RELEASE
  helm diff local CHART CHART [VALUES FLAGS]
  helm diff version

Flags:
      --three-way-merge                    compare the live objects with what they will be
      --allow-unreleased                   take a missing release for an empty one, as --install does
      --detailed-exitcode                  exit 2 when there are changes
      --output FORMAT                      diff, simple, json or structured
  -C, --context LINES                      unchanged lines around each change (default: all)
  -D, --find-renames SHARE                 pair a removed and an added object if less than this share of lines differs
      --normalize-manifests                leave differences of style out
      --strip-trailing-cr                  take CRLF for LF
      --include-tests                      compare test hooks too
      --include-crds                       show crds/ where it would be installed
      --show-secrets                       print the values of Secrets and masked fields
      --show-secrets-decoded               the same, decoded
  -q, --suppress-secrets                   show nothing of a Secret's content
      --suppress KIND                      show nothing of this kind's content
      --suppress-output-line-regex REGEX   leave matching lines out
      --dry-run[=MODE]                     client: use no cluster, and show everything as added
      --kube-version VERSION               for local and --dry-run
  -a, --api-versions API                   for local and --dry-run
      --release NAME                       for local (default: release)
      --config FILE                        instead of the nearest .helm-drift.yaml
      --color                              even without a terminal
      --no-color                           as does NO_COLOR

Examples:
  helm diff upgrade shop ./chart -f prod.yaml -C 3
  helm diff upgrade shop ./chart --three-way-merge --detailed-exitcode
  helm diff revision shop 6 7
";

/// One command's arguments, and how it shows what it finds.
struct Comparison {
    args: Args,
    options: Options,
}

pub async fn run(mut words: Vec<String>) -> Result<Exit> {
    if words.first().is_some_and(|word| word == "__complete") {
        return complete::plugin(words.split_off(1), SUBCOMMANDS.into()).await;
    }
    let is_bare = words.is_empty();
    let subcommand = take_subcommand(&mut words);
    let mut args = Args::parse(Verb::Upgrade, words, &FLAGS)?;
    if is_bare || args.is_set("help") {
        return super::print(HELP);
    }
    let variable = |name: &str| std::env::var(format!("HELM_DIFF_{name}")).ok().filter(|value| !value.is_empty());
    if variable("IGNORE_UNKNOWN_FLAGS").as_deref() == Some("true") {
        args.remove_unknown_flags();
    }
    if subcommand != "upgrade" {
        args.refuse_unknown_flags("helm diff")?;
    }
    let positionals = args.positionals().to_vec();
    let comparison = Comparison { options: Options::read(&args, variable)?, args };
    match (subcommand.as_str(), &positionals[..]) {
        ("version", _) => super::print(&format!("{INTERFACE_VERSION}\n")),
        ("upgrade", [_, _]) => comparison.upgrade().await,
        ("revision", [release, first]) => comparison.revisions(release, Some(first), None).await,
        ("revision", [release, first, second]) => {
            let mut both = [first, second];
            both.sort_by_key(|number| number.parse::<u64>().ok());
            comparison.revisions(release, Some(both[0]), Some(both[1])).await
        }
        ("rollback", [release, target]) => comparison.revisions(release, None, Some(target)).await,
        ("release", [first, second]) => comparison.releases(first, second).await,
        ("local", [first, second]) => comparison.local(first, second).await,
        _ => {
            let usage = HELP.lines().map(str::trim).find(|line| line.starts_with(&format!("helm diff {subcommand} ")));
            Err(Error::new(format!("wrong number of arguments for {subcommand}")).hint(usage.unwrap_or_default()))
        }
    }
}

/// Any flag may stand before the subcommand, and none at all means `upgrade`.
fn take_subcommand(words: &mut Vec<String>) -> String {
    let is_subcommand = |index: &usize| {
        SUBCOMMANDS.iter().any(|(name, _)| *name == words[*index])
            && Args::parse(Verb::Upgrade, words[..*index].to_vec(), &FLAGS).is_ok_and(|it| it.positionals().is_empty())
    };
    (0..words.len()).find(is_subcommand).map_or_else(|| "upgrade".to_owned(), |index| words.remove(index))
}

impl Comparison {
    /// `None` stands for the last revision.
    async fn revisions(&self, release: &str, old: Option<&str>, new: Option<&str>) -> Result<Exit> {
        let session = super::options::open(&self.args).await?;
        let (old, new) = revision::load(&session, release, old, new).await?;
        // A value may have been moved into a Secret since.
        let last = last_record(&session, release).await.ok();
        let records: Vec<_> = [&old, &new].into_iter().chain(&last).collect();
        let release = whole_release(&session, release, &records).await;
        let sides = [&old, &new].map(|record| self.parse(record.manifest(), record.namespace()));
        let [old, new] = sides.map(|side| side.map(documents::by_name));
        self.show(&self.entries(old?, new?, release, &session.config))
    }

    async fn releases(&self, first: &str, second: &str) -> Result<Exit> {
        let session = super::options::open(&self.args).await?;
        let (old, new) = futures::try_join!(last_record(&session, first), last_record(&session, second))?;
        if old.chart_name() != new.chart_name() {
            let charts = format!("{} and {}", old.chart_name(), new.chart_name());
            return Err(Error::new(format!("these releases come from different charts, {charts}"))
                .hint("name two releases of one chart"));
        }
        let sides = [&old, &new].map(|record| self.parse(record.manifest(), record.namespace()));
        let release = whole_release(&session, old.name(), &[&old, &new]).await;
        let [old, new] = sides.map(|side| side.map(documents::by_template));
        self.show(&self.entries(old?, new?, release, &session.config))
    }

    async fn local(mut self, first: &str, second: &str) -> Result<Exit> {
        let helm = Helm::locate()?;
        self.args.set_positionals(vec![self.args.value("release").unwrap_or("release").to_owned(), first.to_owned()]);
        let _first = Workspace::prepare(&helm, &mut self.args).await?;
        let mut other = self.args.clone();
        other.set_positional(1, second);
        let _second = Workspace::prepare(&helm, &mut other).await?;
        let (old, new) = futures::try_join!(helm.template(&self.args), helm.template(&other))?;
        self.show_without_cluster(&old, &new, &other.default_values())
    }

    /// `other_defaults` are those of a second chart.
    fn show_without_cluster(&self, old: &str, new: &str, other_defaults: &[Value]) -> Result<Exit> {
        let config = Config::load(self.args.value("config").map(AsRef::as_ref), terminal::warn)?;
        let namespace = super::options::stated_namespace(&self.args).unwrap_or_else(|| "default".to_owned());
        let mut release = Findings { name: self.args.positionals()[0].clone(), namespace, ..Findings::default() };
        let contents = &mut release.contents;
        contents.add_objects(objects_of(old).chain(objects_of(new)));
        self.args.default_values().iter().chain(other_defaults).for_each(|it| contents.secrets.learn_defaults(it));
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
        let known_secrets = self.args.credentials();
        Disclosure { show_secrets: self.options.show_secrets, show_objects: false, config, known_secrets }
    }

    fn entries(&self, old: Documents, new: Documents, mut release: Findings, config: &Config) -> Vec<Entry> {
        self.args.given_values().iter().for_each(|values| release.contents.secrets.learn_values(values));
        compare::entries(old, new, &self.options, release, &self.disclosure(config))
    }

    fn show(&self, entries: &[Entry]) -> Result<Exit> {
        let colour = self.options.colour.unwrap_or_else(|| Stream::Stdout.takes_colour());
        Stream::Stdout.write(&output::render(entries, &self.options, colour)?)?;
        Ok(if self.args.is_set("detailed-exitcode") && !entries.is_empty() { Exit::Differences } else { Exit::Done })
    }
}

/// Findings with nothing yet but all that these revisions hold.
async fn whole_release(session: &Session, release: &str, records: &[&Record]) -> Findings {
    Findings { contents: session.contents(records).await, ..session.findings(release, Operation::Compare) }
}

fn objects_of(manifest: &str) -> impl Iterator<Item = Arc<Value>> {
    manifest::readable_objects(manifest::documents(manifest)).map(Arc::new)
}

async fn last_record(session: &Session, reference: &str) -> Result<Record> {
    let (namespace, release) = reference.split_once('/').unwrap_or((session.cluster.namespace(), reference));
    let history = session.store.index(Some(namespace), Some(release), None).await?.pop().ok_or_else(|| {
        Error::new(format!("there is no release {release:?} in namespace {namespace}"))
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
            (take_subcommand(&mut words), words.join(" "))
        };
        assert_eq!(
            split("--install --suppress local rollback a 1"),
            ("rollback".into(), "--install --suppress local a 1".into())
        );
        assert_eq!(split("shop local"), ("upgrade".into(), "shop local".into()));
    }
}
