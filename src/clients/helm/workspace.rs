//! Pins down a command's inputs, so that every preview and the real run see the same ones.

use std::fs::{self, File, Permissions};
use std::io::{IsTerminal, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::values::{assignments, is_stdin, quote_path, reads_once, split_paths};
use super::{Args, ChartFiles, Helm, Verb};
use crate::os::background::in_background;
use crate::os::terminal::prompt;
use crate::plan::helm::chance::Chance;
use crate::util::error::{Error, Result};
use std::sync::Arc;
use tokio::sync::SetOnce;

/// The flags that say where repositories are and how to reach them.
const REPOSITORY_FLAGS: [&str; 5] = [
    "registry-config",
    "repository-cache",
    "repository-config",
    "content-cache",
    "keyring",
];
const DOWNLOAD_FLAGS: [&str; 8] = [
    "username",
    "password",
    "ca-file",
    "cert-file",
    "key-file",
    "insecure-skip-tls-verify",
    "pass-credentials",
    "plain-http",
];
/// The flags that have done their work once the chart is a local archive.
const CHOICE_FLAGS: [&str; 4] = ["repo", "version", "devel", "verify"];

/// Holds the files that the rewritten arguments name. Keep it until Helm has run.
#[derive(Default)]
pub struct Workspace {
    folder: Option<TempDir>,
    spooled: usize,
    /// The chart's folder or archive. It is empty for a rollback or an uninstall.
    chart: PathBuf,
}

impl Workspace {
    /// Copies inputs that can be read only once, settles a generated release name, downloads a
    /// remote chart, fetches missing dependencies if asked to, and rewrites `args` to match. An
    /// upgrade or install then has exactly two positionals, the release and the chart. A flag that
    /// neither we nor Helm know is an error.
    pub async fn prepare(helm: &Helm, args: &mut Args) -> Result<Self> {
        let mut workspace = Self::default();
        if args.unknown_flags().next().is_some() {
            helm.check_flags(args).await?;
        }
        if matches!(args.verb(), Verb::Rollback | Verb::Uninstall) {
            return Ok(workspace);
        }
        workspace.settle_name(helm, args).await?;
        let [_, chart] = args.positionals() else {
            let verb = args.verb().name();
            return Err(Error::input(format!("{verb} takes a release and a chart"))
                .hint(format!("write them as in `helm {verb} shop ./chart`")));
        };
        let chart = chart.trim().to_owned();
        workspace.spool_values(args).await?;
        workspace.chart = workspace.resolve_chart(helm, args, &chart).await?;
        if args.is_set("dependency-update") && workspace.chart.is_dir() {
            fetch_missing_dependencies(helm, args, &chart).await?;
        }
        Ok(workspace)
    }

    /// Starts reading the chart's files at once, on a thread of its own.
    pub fn read_chart(&self) -> impl Future<Output = Result<ChartFiles>> + use<> {
        self.read_chart_and_chance(Arc::default())
    }

    /// Like [`Self::read_chart`]. It sets `chance` early, unless the chart cannot be read.
    pub fn read_chart_and_chance(
        &self,
        chance: Arc<SetOnce<Chance>>,
    ) -> impl Future<Output = Result<ChartFiles>> + use<> {
        let chart = self.chart.clone();
        in_background(move || ChartFiles::read(&chart, |it| drop(chance.set(it))))
    }

    fn path_for(&mut self, name: &str) -> Result<String> {
        let folder = match &mut self.folder {
            Some(folder) => folder,
            none => none.insert(private_folder()?),
        };
        utf8(folder.path().join(name))
    }

    async fn settle_name(&mut self, helm: &Helm, args: &mut Args) -> Result<()> {
        let (Verb::Install, [chart]) = (args.verb(), args.positionals()) else {
            return Ok(());
        };
        let name = match args
            .value("name-template")
            .filter(|template| !template.is_empty())
        {
            Some(template) => self.name_from_template(helm, template).await?,
            None if args.is_set("generate-name") => {
                generated_name(chart, jiff::Timestamp::now().as_second())
            }
            None => return Ok(()),
        };
        args.set_positionals(vec![name, chart.clone()]);
        args.remove("name-template");
        args.remove("generate-name");
        Ok(())
    }

    /// Has Helm evaluate the template, on a chart that prints nothing but the release's name.
    async fn name_from_template(&mut self, helm: &Helm, template: &str) -> Result<String> {
        let chart = self.path_for("name")?;
        fs::create_dir_all(format!("{chart}/templates"))?;
        fs::write(
            format!("{chart}/Chart.yaml"),
            "{apiVersion: v2, name: name, version: 1.0.0}",
        )?;
        fs::write(
            format!("{chart}/templates/name.yaml"),
            "name: {{ .Release.Name }}",
        )?;
        let words = ["template", &chart, &format!("--name-template={template}")];
        let printed = helm
            .ask(words, "cannot evaluate --name-template", Vec::new)
            .await?;
        let name = printed.lines().find_map(|line| line.strip_prefix("name: "));
        name.map(str::to_owned)
            .ok_or_else(|| Error::input("--name-template gives no name").hint("name the release"))
    }

    async fn spool_values(&mut self, args: &mut Args) -> Result<()> {
        let paths: Vec<String> = args
            .values("values")
            .into_iter()
            .flat_map(split_paths)
            .collect();
        if paths.iter().any(|path| reads_once(path)) {
            args.remove("values");
            for path in paths {
                let path = if reads_once(&path) {
                    self.spool(path).await?
                } else {
                    path
                };
                args.push("values", Some(&quote_path(&path)));
            }
        }
        let lists: Vec<String> = args
            .values("set-file")
            .into_iter()
            .map(str::to_owned)
            .collect();
        if lists
            .iter()
            .flat_map(|list| assignments(list))
            .any(|file| reads_once(&file.value))
        {
            args.remove("set-file");
            for list in lists {
                let (mut rewritten, mut copied) = (String::new(), 0);
                for file in assignments(&list)
                    .into_iter()
                    .filter(|file| reads_once(&file.value))
                {
                    rewritten += &list[copied..file.span.start];
                    rewritten += &self
                        .spool(file.value)
                        .await?
                        .replace('\\', r"\\")
                        .replace(',', r"\,");
                    copied = file.span.end;
                }
                args.push("set-file", Some(&(rewritten + &list[copied..])));
            }
        }
        Ok(())
    }

    /// Copies an input that can be read only once, and returns the copy's path.
    pub async fn spool(&mut self, source: String) -> Result<String> {
        self.spooled += 1;
        let copy = self.path_for(&format!("input-{}", self.spooled))?;
        let mut target = File::create(&copy)?;
        let failure = format!("cannot read {source}");
        let is_stdin = is_stdin(&source);
        if is_stdin && !std::io::stdin().is_terminal() {
            prompt::stdin_held_input();
        }
        let copying = in_background(move || match is_stdin {
            true => Ok(std::io::copy(&mut std::io::stdin(), &mut target)?),
            false => Ok(std::io::copy(&mut File::open(source)?, &mut target)?),
        });
        copying.await.map_err(|error| error.context(failure))?;
        Ok(copy)
    }

    async fn resolve_chart(
        &mut self,
        helm: &Helm,
        args: &mut Args,
        chart: &str,
    ) -> Result<PathBuf> {
        let has_repository = args.value("repo").is_some_and(|url| !url.is_empty());
        // With --repo, Helm 3 still prefers a local path, and Helm 4 does not look for one.
        if Path::new(chart).exists() && (!has_repository || helm.version().await?.major < 4) {
            return Ok(chart.into());
        }
        if !has_repository && (chart.starts_with(['/', '.']) || !chart.contains('/')) {
            return Err(Error::input(format!("there is no chart at {chart}"))
                .hint("give a chart's folder or archive, REPOSITORY/NAME or a URL"));
        }
        let downloads = self.path_for("chart")?;
        fs::create_dir(&downloads)?;
        let mut command = helm.command();
        let mut flags = args.select(|flag| {
            [&REPOSITORY_FLAGS[..], &DOWNLOAD_FLAGS, &CHOICE_FLAGS]
                .concat()
                .contains(&flag)
        });
        if has_repository && args.value("password").is_some() {
            // `pull` would send the password to whichever host the repository's index names. `show`
            // finds the chart as an upgrade does, and leaves it in the cache. The added
            // repositories have no index in that cache.
            flags.retain(|flag| {
                !flag.starts_with("--repository-") && !flag.starts_with("--content-cache=")
            });
            command.args([
                "show",
                "chart",
                "--repository-config",
                &self.path_for("no-repositories")?,
            ]);
            command
                .env("HELM_REPOSITORY_CACHE", &downloads)
                .env("HELM_CONTENT_CACHE", &downloads);
        } else {
            command.args(["pull", "--destination", &downloads]);
        }
        let output = helm
            .capture(command.args(flags).args(["--", chart]), &[])
            .await?;
        helm.conclude(&output, "cannot download the chart", || {
            args.likely_secrets()
        })?;
        let archive = find_archive(Path::new(&downloads)).ok_or_else(|| {
            Error::input("what Helm downloaded is not a chart archive")
                .hint("check the chart's name or URL")
        })?;
        CHOICE_FLAGS.into_iter().for_each(|flag| args.remove(flag));
        args.set_positional(1, utf8(archive.clone())?);
        Ok(archive)
    }
}

/// A temporary folder that only this user can enter, removed when it is dropped.
pub fn private_folder() -> Result<TempDir> {
    tempfile::Builder::new()
        .prefix("helm-drift-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir()
        .map_err(|error| {
            Error::from(error)
                .context("cannot make a temporary folder")
                .hint("set TMPDIR to a folder that you can write to")
        })
}

fn utf8(path: PathBuf) -> Result<String> {
    let unusable = |_| {
        Error::input("the temporary folder's path is not UTF-8")
            .hint("set TMPDIR to another folder")
    };
    path.into_os_string().into_string().map_err(unusable)
}

fn find_archive(path: &Path) -> Option<PathBuf> {
    if path.is_dir() {
        return path
            .read_dir()
            .ok()?
            .flatten()
            .find_map(|entry| find_archive(&entry.path()));
    }
    let mut magic = [0; 2];
    File::open(path).ok()?.read_exact(&mut magic).ok()?;
    (magic == [0x1f, 0x8b]).then(|| path.to_owned())
}

/// The name that `--generate-name` gives.
fn generated_name(chart: &str, now: i64) -> String {
    let base = chart
        .trim_end_matches('/')
        .rsplit('/')
        .next()
        .filter(|base| !["", "."].contains(base));
    format!(
        "{}-{now}",
        base.and_then(|base| base.split('.').next())
            .unwrap_or("chart")
    )
}

/// What `--dependency-update` does, once, since two renders doing it at the same time would spoil
/// the chart's folder.
async fn fetch_missing_dependencies(helm: &Helm, args: &Args, chart: &str) -> Result<()> {
    let failure = "cannot update the chart's dependencies";
    let listed = helm
        .ask(["dependency", "list", "--", chart], failure, Vec::new)
        .await?;
    if listed
        .lines()
        .any(|line| line.trim_end().ends_with("\tmissing"))
    {
        let mut words = vec!["dependency".to_owned(), "update".to_owned()];
        words.extend(args.select(|flag| REPOSITORY_FLAGS.contains(&flag)));
        words.extend(["--".to_owned(), chart.to_owned()]);
        helm.ask(words, failure, || args.likely_secrets()).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generated_name_is_the_charts_base_name_and_the_time() {
        let names = ["repo/shop", "./charts/shop/", "shop-1.2.tgz", "."]
            .map(|chart| generated_name(chart, 7));
        assert_eq!(names, ["shop-7", "shop-7", "shop-1-7", "chart-7"]);
    }
}
