//! Starts the real Helm or kubectl, on the user's own streams.

use std::fs::File;

use tokio::process::Command;

use crate::consent::Approved;
use crate::os::interrupt;
use crate::os::launch::Launch;
use crate::planner::Plan;
use crate::util::error::{Error, Exit, Result};

pub async fn apply(launch: &Launch, _: &Approved<Plan>) -> Result<Exit> {
    launch
        .connection
        .iter()
        .for_each(|connection| connection.catch_up());
    let mut command = Command::new(&launch.program);
    command
        .args(&launch.arguments)
        .envs(launch.variables.clone());
    if let Some(copy) = &launch.stdin {
        command.stdin(File::open(copy)?);
    }
    let cannot_start =
        |error| Error::from(error).context(format!("cannot start {}", launch.program.display()));
    interrupt::hand_over(&mut command)
        .await
        .map_err(cannot_start)
}
