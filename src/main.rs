use std::process::ExitCode;

use helm_drift::cluster::Access;
use helm_drift::commands::hook::shim;
use helm_drift::commands::{self, complete, helm_diff, release_fix};
use helm_drift::error::{Exit, Result};
use helm_drift::programs::{self, own_words};
use helm_drift::{interrupt, terminal};

fn main() -> ExitCode {
    let exit = run_front_end().unwrap_or_else(|error| {
        terminal::fail(&error);
        Exit::Error
    });
    ExitCode::from(exit.code())
}

/// One binary serves every front end, and tells them apart by the name that it runs under.
fn run_front_end() -> Result<Exit> {
    match programs::own_name().as_str() {
        "helm" => shim::helm(),
        "kubectl" => shim::kubectl(),
        "helm-diff" => interrupt::run(helm_diff::run(own_words()?)),
        "kubectl-release_fix" => {
            interrupt::run(release_fix::run(own_words()?, Access::default(), "kubectl release-fix"))
        }
        "kubectl_complete-release_fix" => interrupt::run(complete::release_fix(own_words()?)),
        _ => interrupt::run(commands::run(own_words()?)),
    }
}
