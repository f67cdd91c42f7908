//! A real run of Helm or kubectl, as a value that a plan can hold.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::Serialize;
use std::sync::Arc;
use tokio::process::Command;

/// A way to the cluster that a program takes in place of finding its own.
pub trait Connection: Send + Sync {
    /// Ties a Helm that is about to start to this connection.
    fn lend_to(&self, command: &mut Command);

    /// Takes over the tokens that the user has been given since.
    fn catch_up(&self);
}

#[derive(Serialize)]
pub struct Launch {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    /// Set on top of our own environment. They tie the program to the plan's cluster.
    pub variables: Vec<(OsString, OsString)>,
    /// The file that stands in for stdin, which has been read already.
    pub stdin: Option<PathBuf>,
    /// Its tokens may be spent while a question is open.
    #[serde(skip)]
    pub connection: Option<Arc<dyn Connection>>,
}

impl From<&mut Command> for Launch {
    fn from(command: &mut Command) -> Self {
        let command = command.as_std();
        Self {
            program: command.get_program().into(),
            arguments: command.get_args().map(Into::into).collect(),
            variables: command
                .get_envs()
                .filter_map(|(name, value)| Some((name.into(), value?.into())))
                .collect(),
            stdin: None,
            connection: None,
        }
    }
}
