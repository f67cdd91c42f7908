//! The only code that changes a cluster, or starts a Helm or a kubectl that does. It has a file for
//! each kind of write.

mod claims;
mod converge;
mod crds;
mod file;
mod migrate;
mod ownership;
mod prune;
mod recreate;
mod repair;
mod revert;
mod run;
mod writer;

pub use repair::Repaired;

use self::writer::Writer;
use crate::consent::Approved;
use crate::planner::Plan;
use crate::planner::writes::Write;
use crate::util::error::{Exit, Result};

/// How far a plan was carried out.
pub enum Outcome {
    /// With the code of Helm or kubectl, if it ran.
    Ended(Exit),
    /// A record could not be rewritten, so nothing after the repair was done.
    RepairFailed,
    /// An object is no longer what the plan saw. `written` writes came before it.
    Outdated { written: usize },
}

/// Makes the plan's writes, in order, until one fails. What each repair did goes to `repairs`.
pub async fn apply(plan: &Approved<Plan>, repairs: &mut Vec<Repaired>) -> Result<Outcome> {
    let writer = || Writer::of(plan);
    for (written, write) in plan.writes.iter().enumerate() {
        match write {
            Write::Repair(write) => {
                repairs.push(repair::apply(writer()?, write).await?);
                if repairs.iter().any(|repaired| repaired.failure().is_some()) {
                    return Ok(Outcome::RepairFailed);
                }
            }
            Write::Ownership(write) => {
                repairs.push(ownership::apply(writer()?, write).await?);
            }
            Write::Migrate(write) => migrate::apply(writer()?, write).await?,
            Write::Expand(write) => claims::apply(writer()?, write).await?,
            Write::Crds(crds) => crds::apply(writer()?, crds).await?,
            Write::Run(write) => {
                let running = run::apply(&write.launch, plan);
                let exit = match &write.recreations[..] {
                    [] => running.await?,
                    objects => recreate::around(writer()?, objects, running).await?,
                };
                if exit.code() != 0 {
                    return Ok(Outcome::Ended(exit));
                }
            }
            Write::Converge(write) => converge::apply(writer()?, write).await?,
            Write::File(edit) => file::apply(edit)?,
            Write::Prune(request) => {
                if prune::apply(writer()?, request).await?.is_break() {
                    return Ok(Outcome::Outdated { written });
                }
            }
            Write::Revert(write) => {
                if revert::apply(writer()?, write).await?.is_break() {
                    return Ok(Outcome::Outdated { written });
                }
            }
        }
    }
    Ok(Outcome::Ended(Exit::Done))
}
