use std::process::ExitCode;

use helm_drift::cluster::Access;
use helm_drift::error::{Error, Exit, Result};
use helm_drift::{commands, interrupt, programs, terminal};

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
        "kubectl-release_fix" => {
            interrupt::run(commands::release_fix::run(words()?, Access::default(), "kubectl release-fix"))
        }
        _ => interrupt::run(commands::run(words()?)),
    }
}

fn words() -> Result<Vec<String>> {
    let words = std::env::args_os().enumerate().skip(1).map(|(position, word)| {
        word.into_string().map_err(|_| {
            Error::new(format!("argument {position} is not valid UTF-8")).hint("rename the file, or retype the value")
        })
    });
    words.collect()
}
