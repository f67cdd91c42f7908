//! The real kubectl, and the input that it reads more than once.

pub mod invocation;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Output;

use serde_json::Value;
use tokio::process::Command;

use self::invocation::Invocation;
use super::cluster::{Access, Cluster, Snapshot};
use super::helm::{Workspace, is_stdin, reads_once};
use crate::os::launch::Launch;
use crate::os::{child, programs};
use crate::util::error::{Error, Result};
use std::sync::Arc;

pub struct Kubectl {
    program: PathBuf,
    /// The copy of stdin, if the command reads it.
    stdin: Option<String>,
    /// Pipes that the command names, and their copies.
    copies: Vec<(String, String)>,
    /// The connection of the plan and of every run. One that cannot be read is for the plan to
    /// report.
    snapshot: Result<Snapshot>,
    _workspace: Workspace,
}

impl Kubectl {
    pub async fn prepare(invocation: &Invocation) -> Result<Self> {
        let program = programs::find_real(OsStr::new("kubectl"))
            .ok_or_else(|| programs::only_the_shim("kubectl"))?;
        let mut access = Access::default();
        let flags = invocation
            .connection()
            .try_for_each(|(flag, value)| access.set(flag, value).map(drop));
        let snapshot = flags.and_then(|()| Snapshot::take(access));
        let (mut workspace, mut stdin, mut copies) = (Workspace::default(), None, Vec::new());
        for file in invocation.files().filter(|file| reads_once(file)) {
            if !is_stdin(&file) {
                copies.push((file.clone(), workspace.spool(file).await?));
            } else if stdin.is_none() {
                stdin = Some(workspace.spool(file).await?);
            }
        }
        Ok(Self {
            program,
            stdin,
            copies,
            snapshot,
            _workspace: workspace,
        })
    }

    /// The cluster that kubectl will reach.
    pub async fn connect(&self) -> Result<Cluster> {
        let snapshot = self.snapshot.as_ref().map_err(Error::clone)?;
        snapshot.catch_up();
        Cluster::connect(snapshot.access()).await
    }

    /// The objects that the command names, as kubectl reads them: from folders, URLs and
    /// kustomizations too.
    pub async fn list(&self, invocation: &Invocation) -> Result<Vec<Value>> {
        let input = self
            .stdin
            .as_ref()
            .map(std::fs::read)
            .transpose()?
            .unwrap_or_default();
        let output = child::capture(&mut self.command(&invocation.words_to_list()), &input).await?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        if !output.status.success() && !lacks_only_kinds(&stderr) {
            return Err(Error::program(unreadable_input(&stderr)));
        }
        let objects = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
        objects
            .collect::<Result<_, _>>()
            .map_err(|_| Error::program("kubectl did not list the objects as JSON"))
    }

    /// A dry run of `kubectl apply`, without the force.
    pub async fn rehearse(&self, invocation: &Invocation, objects: &[&Value]) -> Result<Output> {
        let input: String = objects.iter().map(|object| object.to_string()).collect();
        Ok(child::capture(
            &mut self.command(&invocation.words_to_rehearse()),
            input.as_bytes(),
        )
        .await?)
    }

    /// The real run of the command, for a plan to hold.
    pub fn launch(&self, words: &[String]) -> Launch {
        Launch {
            stdin: self.stdin.clone().map(PathBuf::from),
            connection: self
                .snapshot
                .clone()
                .ok()
                .map(|snapshot| Arc::new(snapshot) as _),
            ..Launch::from(&mut self.command(words))
        }
    }

    fn command(&self, words: &[String]) -> Command {
        let mut command = Command::new(&self.program);
        let mut words: Vec<_> = words
            .iter()
            .map(|word| with_copies(word, &self.copies))
            .collect();
        if let Ok(snapshot) = &self.snapshot {
            let end_of_flags = words
                .iter()
                .position(|word| word == "--")
                .unwrap_or(words.len());
            words.splice(end_of_flags..end_of_flags, snapshot.kubectl_flags());
            command.envs(snapshot.variable());
        }
        command.args(words).env(programs::HOOK_VARIABLE, "off");
        command
    }
}

/// `word` with each pipe replaced by its copy, whether it stands alone, after its flag or in a
/// list.
fn with_copies(word: &str, copies: &[(String, String)]) -> String {
    let flags = ["--filename=", "-f=", "-f", "-Rf=", "-Rf"];
    let flag = flags
        .into_iter()
        .find(|flag| word.starts_with(flag))
        .unwrap_or_default();
    let copy_of = |path| {
        copies
            .iter()
            .find(|(pipe, _)| pipe == path)
            .map_or(path, |(_, copy)| copy.as_str())
    };
    flag.to_owned()
        + &word[flag.len()..]
            .split(',')
            .map(copy_of)
            .collect::<Vec<_>>()
            .join(",")
}

/// An object of a kind that is not served has nothing to lose, and the command may well be about to
/// add its CRD.
fn lacks_only_kinds(stderr: &str) -> bool {
    let is_lack = |line: &str| line.contains("resource mapping not found for name");
    let is_remark =
        |line: &str| line.starts_with("ensure CRDs are installed") || line.starts_with("Warning: ");
    stderr.lines().any(is_lack) && stderr.lines().all(|line| is_lack(line) || is_remark(line))
}

/// kubectl's complaint, cut off where it starts to quote the input, which may be a Secret.
fn unreadable_input(stderr: &str) -> String {
    let line = stderr
        .lines()
        .find(|line| line.to_lowercase().starts_with("error"))
        .or(stderr.lines().last());
    let line = line
        .unwrap_or("it gives no reason")
        .trim_start_matches("error: ");
    format!(
        "kubectl cannot list the objects: {}",
        line.split(['{', '`']).next().unwrap_or_default()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_are_replaced_by_their_copies() {
        let copies = [("/dev/fd/6".to_owned(), "copy".to_owned())];
        let words = [
            "/dev/fd/6",
            "-f/dev/fd/6",
            "--filename=a,/dev/fd/6",
            "/dev/fd/63",
        ];
        assert_eq!(
            words.map(|word| with_copies(word, &copies)),
            ["copy", "-fcopy", "--filename=a,copy", "/dev/fd/63"]
        );
    }

    #[test]
    fn a_complaint_never_quotes_the_input() {
        let stderr = "error: unable to decode \"STDIN\": Object 'Kind' is missing in '{\"password\":\"hunter2\"}'\n";
        assert!(unreadable_input(stderr).ends_with("Object 'Kind' is missing in '"));
    }
}
