//! The front ends: a clap struct and a file for each command, and what they share.

mod aliases;
mod complete;
mod confirm;
mod crds;
mod diff;
mod drift;
mod expect;
mod flags;
mod guard;
mod helm_diff;
mod keep;
mod output;
mod parse;
mod plan_flags;
mod release_fix;
mod resolve;
mod revert;
mod revision;
mod shim;
#[cfg(test)]
mod tests;
mod waiting;
mod watch;
mod why;

pub use helm_diff::go_regex;

use std::process::ExitCode;

use self::parse::Parsed;
use self::release_fix::ReleaseFix;
use crate::clients::cluster::Access;
use crate::os::programs::{self, own_words};
use crate::os::{interrupt, terminal};
use crate::util::error::{Exit, Result};

const KUBECTL_RELEASE_FIX: &str = "kubectl release-fix";

pub fn main() -> ExitCode {
    let exit = run_front_end().unwrap_or_else(|error| {
        terminal::fail(&error);
        Exit::Error
    });
    terminal::prompt::restore_modes();
    terminal::foreground::give_back();
    ExitCode::from(exit.code())
}

/// One binary serves every front end, and tells them apart by the name that it runs under.
fn run_front_end() -> Result<Exit> {
    let release_fix = || parse::definition::<ReleaseFix>(KUBECTL_RELEASE_FIX);
    match programs::own_name().as_str() {
        "helm" => shim::entry::helm(),
        "kubectl" => shim::entry::kubectl(),
        "helm-diff" => interrupt::run(helm_diff::run(own_words()?)),
        "kubectl-release_fix" => {
            match parse::plain::<ReleaseFix>(KUBECTL_RELEASE_FIX, &release_fix(), own_words()?)? {
                Parsed::Run(command, _) => {
                    interrupt::run(command.run(Access::default(), KUBECTL_RELEASE_FIX))
                }
                Parsed::Print(text) => output::print(&text),
            }
        }
        "kubectl_complete-release_fix" => interrupt::run(complete::run(
            &release_fix(),
            own_words()?,
            Access::default(),
        )),
        _ => interrupt::run(drift::run(own_words()?)),
    }
}
