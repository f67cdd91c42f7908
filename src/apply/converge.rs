//! `--converge`: after Helm, sets the fields that it has left different from the chart.

use super::writer::{Writer, refusal};
use crate::k8s::api::Request;
use crate::os::terminal;
use crate::plan::converge;
use crate::planner::writes::Convergence;
use crate::util::error::{Error, Result};

/// How often an object that a controller keeps changing is tried.
const ATTEMPTS: usize = 5;

pub async fn apply(writer: Writer<'_>, Convergence { target, fields }: &Convergence) -> Result<()> {
    let failed = |error: Error| {
        error
            .context(format!(
                "Helm has finished, but --converge could not set {}",
                target.id()
            ))
            .hint("run the same command again")
    };
    for _ in 0..ATTEMPTS {
        let Some(live) = writer.read(target).await.map_err(failed)? else {
            return Ok(());
        };
        let Some(wanted) = converge::assigned(&live, fields) else {
            return Ok(());
        };
        match writer
            .write(&Request::as_helm(target, converge::patch(&live, &wanted)))
            .await
        {
            Ok(_) => {
                terminal::say(&format!("Converged {}.", target.id()));
                return Ok(());
            }
            Err(error) if error.code() == Some(409) => {}
            Err(error) => return Err(failed(refusal(target, &error))),
        }
    }
    Err(failed(Error::cluster("it keeps changing")))
}
