//! The user's own Helm. It is started here only to read and to render; `apply` starts the real run.

mod args;
mod chart;
mod download;
mod flags;
mod messages;
mod render;
mod unknown_flag;
mod values;
mod workspace;

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Output;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::process::Command;
use tokio::sync::OnceCell;

pub use args::{Args, dry_run_pretends};
pub use chart::{ChartFiles, IgnoreRules};
pub use flags::{OwnFlag, Verb, find_subcommand, parse_bool};
pub use values::{is_stdin, reads_once, split_paths};
pub use workspace::{Workspace, private_folder};

use crate::os::launch::{Connection, Launch};
use crate::os::{child, programs, terminal};
use crate::redact::Redactor;
use crate::util::error::{Error, Result};
use crate::util::helm_version::Version;

const GET_HELM: &str = "install Helm 3.14 or later, or set HELM_BIN to its path";
/// Collecting garbage takes a fifth of a render, so it waits until there is much of it.
const GO_MEMORY: [(&str, &str); 2] = [("GOGC", "off"), ("GOMEMLIMIT", "256MiB")];

#[derive(Clone)]
pub struct Helm {
    program: PathBuf,
    connection: Option<Arc<dyn Connection>>,
    version: Arc<OnceCell<Version>>,
    /// A chart is rendered more than once, and each time Helm has the same things to say.
    warnings_given: Arc<Mutex<HashSet<String>>>,
    /// What it says is about an experiment of ours, and none of the user's business.
    is_silent: bool,
}

impl Helm {
    /// The Helm that started this plugin, or else the one on PATH.
    pub fn locate() -> Result<Self> {
        // The shim stands for the next Helm on PATH, whatever HELM_BIN says.
        let named = std::env::var_os("HELM_BIN")
            .filter(|name| !name.is_empty() && programs::own_name() != "helm");
        let program = programs::find_real(named.as_deref().unwrap_or(OsStr::new("helm")))
            .ok_or_else(|| {
                let problem = match named {
                    Some(name) => format!(
                        "cannot find Helm: HELM_BIN names {}, which is not a program",
                        name.display()
                    ),
                    None => "cannot find helm on PATH".to_owned(),
                };
                Error::program(problem).hint(GET_HELM)
            })?;
        Ok(Self {
            program,
            connection: None,
            version: Arc::default(),
            warnings_given: Arc::default(),
            is_silent: false,
        })
    }

    #[must_use]
    pub fn with_connection(self, connection: impl Connection + 'static) -> Self {
        Self {
            connection: Some(Arc::new(connection)),
            ..self
        }
    }

    #[must_use]
    pub fn silent(&self) -> Self {
        Self {
            is_silent: true,
            ..self.clone()
        }
    }

    pub async fn version(&self) -> Result<Version> {
        let ask = || async {
            let printed = self
                .ask(
                    ["version", "--short"],
                    "cannot tell Helm's version",
                    Vec::new,
                )
                .await?;
            printed.lines().find_map(Version::parse).ok_or_else(|| {
                Error::program(format!(
                    "{} does not print a version of Helm 3 or later",
                    self.program.display()
                ))
                .hint(GET_HELM)
            })
        };
        self.version.get_or_try_init(ask).await.copied()
    }

    /// The real run of the command, for a plan to hold.
    pub fn launch(&self, args: &Args) -> Launch {
        let mut command = self.command();
        command.arg(args.verb().name()).args(args.words());
        Launch {
            connection: self.connection.clone(),
            ..Launch::from(&mut command)
        }
    }

    /// Fails if Helm would refuse the command line. It parses flags before it looks at `--help`.
    pub async fn check_flags(&self, args: &Args) -> Result<()> {
        let words = [args.verb().name().to_owned(), "--help".to_owned()]
            .into_iter()
            .chain(args.words());
        let output = self.capture(self.command().args(words), &[]).await?;
        self.check_for_unknown_flag(args, &output).await?;
        self.conclude(&output, "Helm refuses the command line", || args.secrets())
    }

    /// What Helm's shell completion offers for the word after `args`.
    pub async fn complete(&self, args: &Args, partial: &str) -> Result<String> {
        let mut command = self.command();
        command
            .args(["__complete", args.verb().name()])
            .args(args.words())
            .arg(partial);
        Ok(String::from_utf8_lossy(&self.capture(&mut command, &[]).await?.stdout).into_owned())
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.env(programs::HOOK_VARIABLE, "off");
        self.connection
            .iter()
            .for_each(|connection| connection.lend_to(&mut command));
        command
    }

    /// Runs a command that changes no release, and returns what it printed. `secrets` are kept out
    /// of its messages.
    async fn ask(
        &self,
        words: impl IntoIterator<Item = impl Into<OsString>>,
        failure: &str,
        secrets: impl FnOnce() -> Vec<String>,
    ) -> Result<String> {
        let output = self
            .capture(self.command().args(words.into_iter().map(Into::into)), &[])
            .await?;
        self.conclude(&output, failure, secrets)?;
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    async fn capture(&self, command: &mut Command, input: &[u8]) -> Result<Output> {
        self.capture_with(command, async { input }).await
    }

    async fn capture_with(
        &self,
        command: &mut Command,
        input: impl Future<Output: AsRef<[u8]>>,
    ) -> Result<Output> {
        if GO_MEMORY
            .iter()
            .all(|(name, _)| std::env::var_os(name).is_none())
        {
            command.envs(GO_MEMORY);
        }
        // Helm's debug log prints values and manifests.
        child::capture_with(command.env("HELM_DEBUG", "false"), input)
            .await
            .map_err(|error| self.cannot_start(&error))
    }

    /// Passes Helm's warnings on, and turns its failure into an error.
    fn conclude(
        &self,
        output: &Output,
        failure: &str,
        secrets: impl FnOnce() -> Vec<String>,
    ) -> Result<()> {
        if output.status.success() && output.stderr.is_empty() {
            return Ok(());
        }
        let mut redactor = Redactor::default();
        redactor.extend(secrets());
        redactor.extend(std::env::var("HELM_KUBETOKEN"));
        let stderr = String::from_utf8_lossy(&output.stderr);
        let (warnings, error) = messages::split(&stderr, output.status.success());
        let mut given = self
            .warnings_given
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        for warning in redactor
            .scrub(warnings)
            .lines()
            .filter_map(messages::warning)
        {
            if !self.is_silent && given.insert(warning.clone()) {
                terminal::say(&warning);
            }
        }
        match error.trim() {
            _ if output.status.success() => Ok(()),
            "" => Err(Error::program(format!(
                "{failure}: Helm ended without a message ({})",
                output.status
            ))),
            error => Err(messages::explain(error, &redactor).context(failure)),
        }
    }

    fn cannot_start(&self, error: &std::io::Error) -> Error {
        Error::program(format!("cannot start {}: {error}", self.program.display()))
            .hint("check that `helm version` works")
    }
}
