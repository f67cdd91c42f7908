//! `--debug`: a log on stderr of each request and each child process. No body, header or value goes
//! into it.

use std::process::{Command, ExitStatus};
use std::time::Instant;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::util::text::inert;

/// Helm keeps `--debug` from a plugin, and sets the variable instead.
pub fn start(has_flag: bool) {
    if has_flag
        || std::env::var("HELM_DEBUG").is_ok_and(|value| ["true", "1"].contains(&value.as_str()))
    {
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_target(false);
        // Other crates' events may hold headers.
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::DEBUG);
        let _ = tracing_subscriber::registry()
            .with(lines.with_timer(tracing_subscriber::fmt::time::uptime()))
            .with(ours)
            .try_init();
    }
}

/// Logs the start of a child process. The function that it gives logs the end.
pub fn child(command: &Command) -> impl FnOnce(ExitStatus) + use<> {
    let (command, start) = (outline(command), Instant::now());
    tracing::debug!("start {command}");
    move |status| {
        tracing::debug!(
            code = status.code(),
            ms = start.elapsed().as_millis(),
            "end {command}"
        )
    }
}

/// The program, its subcommand and the names of its long flags. Any other word may be a secret.
fn outline(command: &Command) -> String {
    let words: Vec<_> = command
        .get_args()
        .map(|word| word.to_string_lossy())
        .collect();
    let is_name = |word: &str| {
        word.chars()
            .all(|character| character.is_ascii_lowercase() || character == '-')
    };
    let mut outline = vec![inert(&command.get_program().to_string_lossy()).into_owned()];
    let subcommands = [
        "apply",
        "create",
        "dependency",
        "install",
        "pull",
        "replace",
        "rollback",
        "show",
        "template",
        "uninstall",
        "upgrade",
        "version",
    ];
    outline.extend(
        words
            .first()
            .filter(|word| subcommands.contains(&word.as_ref()))
            .map(ToString::to_string),
    );
    for (place, word) in words.iter().enumerate() {
        let previous = place.checked_sub(1).map_or("", |place| &words[place]);
        let is_credential = ["password", "token", "secret"]
            .iter()
            .any(|flag| previous.ends_with(flag));
        let name = word
            .split('=')
            .next()
            .filter(|name| name.starts_with("--") && is_name(name) && !is_credential);
        outline.extend(name.map(str::to_owned));
    }
    outline.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_logged_without_any_value() {
        let outline = |line| outline(Command::new("helm").args(shlex::split(line).unwrap()));
        let line = "upgrade shop https://me:pw@charts/a.tgz --set a=pw --set=b=pw --password --pw -ppw --wait";
        assert_eq!(outline(line), "helm upgrade --set --set --password --wait");
        assert_eq!(outline("pw --token=pw"), "helm --token");
    }
}
