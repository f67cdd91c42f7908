//! What happens when this program runs as `helm` or `kubectl`.
//!
//! Most commands are none of its business, and they pay for every step taken here: no runtime
//! starts, and no file is read, before the real program takes over.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::{helm, kubectl};
use crate::clients::helm::{Args, Verb, find_subcommand};
use crate::clients::kubectl::invocation::Invocation;
use crate::os::{interrupt, programs, terminal};
use crate::util::error::{Error, Exit, Result};

pub fn helm() -> Result<Exit> {
    match words_unless_off().and_then(guarded_helm_command) {
        Some((verb, index)) => {
            let mut words = programs::own_words()?;
            words.remove(index);
            interrupt::run(helm::guard(verb, words))
        }
        None => pass_through("helm"),
    }
}

pub fn kubectl() -> Result<Exit> {
    match words_unless_off().and_then(Invocation::recognise) {
        Some(invocation) => interrupt::run(kubectl::guard(invocation, programs::own_words()?)),
        None => pass_through("kubectl"),
    }
}

/// Good enough to tell what kind of command this is; the bytes that are not UTF-8 are not passed on
/// from here.
fn words_unless_off() -> Option<Vec<String>> {
    (!programs::hook_is_off()).then(|| {
        std::env::args_os()
            .skip(1)
            .map(|word| word.to_string_lossy().into_owned())
            .collect()
    })
}

/// The verb and its place, if this command line would change a release.
fn guarded_helm_command(mut words: Vec<String>) -> Option<(Verb, usize)> {
    let index = find_subcommand(&words, &[])?;
    let verb = Verb::named(&words.remove(index))?;
    // What cannot be split cannot be called harmless. The guard says why.
    let is_harmless = Args::parse(verb, words, &[]).is_ok_and(|args| {
        args.is_dry_run() || args.is_set("help") || args.positionals().is_empty()
    });
    (!is_harmless).then_some((verb, index))
}

/// Becomes the real program. The name stays as it was typed, so that a Helm plugin's own calls meet
/// the shim too.
fn pass_through(name: &str) -> Result<Exit> {
    let Some(program) = programs::find_real(OsStr::new(name)) else {
        terminal::fail(&programs::only_the_shim(name));
        return Ok(Exit::Passed(127));
    };
    let mut words = std::env::args_os();
    let error = Command::new(&program)
        .arg0(words.next().unwrap_or_default())
        .args(words)
        .exec();
    Err(Error::from(error).context(format!("cannot start {}", program.display())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_commands_that_change_a_release_are_guarded() {
        let verb = |line| guarded_helm_command(shlex::split(line).unwrap()).map(|(verb, _)| verb);
        assert_eq!(
            verb("-n prod --debug upgrade -i shop ."),
            Some(Verb::Upgrade)
        );
        assert_eq!(verb("install shop . --dry-run=none"), Some(Verb::Install));
        assert_eq!(verb("rollback shop --set --help"), Some(Verb::Rollback));
        assert_eq!(verb("un --unknown a b"), Some(Verb::Uninstall));
        let harmless = [
            "",
            "upgrade",
            "upgrade a b --dry-run",
            "install a -h",
            "plugin install x",
            "-n delete list",
        ];
        assert_eq!(harmless.map(verb), [None; 6]);
    }
}
