//! Turns Helm's refusal of a flag into a usage error.

use std::process::Output;

use super::{Args, Helm};
use crate::util::error::{Error, Result};

impl Helm {
    /// Fails if `output` is Helm's complaint of an unknown flag, and suggests the nearest of ours
    /// and of this Helm's.
    pub(super) async fn check_for_unknown_flag(&self, args: &Args, output: &Output) -> Result<()> {
        let Some(flag) = refused_flag(&String::from_utf8_lossy(&output.stderr)) else {
            return Ok(());
        };
        let verb = args.verb().name();
        // Its help has the flags of this very version and verb, which our table does not tell
        // apart.
        let help = self
            .ask([verb, "--help"], "Helm gives no help", Vec::new)
            .await
            .unwrap_or_default();
        let hint = args.suggestion(&flag, listed_flags(&help));
        Err(Error::usage(format!(
            "Helm refuses the command line: unknown flag {flag}"
        ))
        .hint(hint.unwrap_or(format!(
            "`helm {verb} --help` and `helm drift {verb} --help` list the flags"
        ))))
    }
}

/// The flag alone, since the rest of a group of short flags may be a value.
fn refused_flag(stderr: &str) -> Option<String> {
    let error = stderr
        .lines()
        .find_map(|line| line.strip_prefix("Error: "))?;
    let short = || {
        Some(format!(
            "-{}",
            error
                .strip_prefix("unknown shorthand flag: '")?
                .chars()
                .next()?
        ))
    };
    error
        .strip_prefix("unknown flag: ")
        .map(str::to_owned)
        .or_else(short)
}

fn listed_flags(help: &str) -> impl Iterator<Item = &str> {
    let lines = help.lines().skip_while(|line| *line != "Flags:");
    lines.filter_map(|line| {
        line.split_whitespace()
            .take(2)
            .find_map(|word| word.strip_prefix("--"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_flags_name_is_taken_from_helms_error() {
        assert_eq!(
            refused_flag("WARNING: old\nError: unknown flag: --recreat\n").unwrap(),
            "--recreat"
        );
        assert_eq!(
            refused_flag("Error: unknown shorthand flag: 'p' in -phunter2\n").unwrap(),
            "-p"
        );
        assert_eq!(
            refused_flag("Error: execution error at (a.yaml:1:3): unknown flag: --x\n"),
            None
        );
    }
}
