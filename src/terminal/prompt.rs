//! Questions on the terminal.

use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};

use super::Stream;
use crate::background::in_background;
use crate::error::Result;
use crate::text::inert;

static STDIN_HELD_INPUT: AtomicBool = AtomicBool::new(false);

/// Notes that stdin carried a file (`-f -`), so that its being a pipe says nothing about a person being there.
pub fn stdin_held_input() {
    STDIN_HELD_INPUT.store(true, Ordering::Relaxed);
}

/// Whether someone can see a question and answer it.
pub fn possible() -> bool {
    let has_keyboard =
        std::io::stdin().is_terminal() || (STDIN_HELD_INPUT.load(Ordering::Relaxed) && File::open("/dev/tty").is_ok());
    has_keyboard && std::io::stderr().is_terminal()
}

/// Asks y/N. Anything but a yes is a no.
pub async fn confirm(question: &str) -> Result<bool> {
    let answer = line(&format!("{question} [y/N]")).await?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Reads one line. The end of input gives an empty one.
///
/// The terminal edits the line itself. Its modes are never changed, so no signal can leave it unusable.
pub async fn line(question: &str) -> Result<String> {
    Stream::Stderr.write(&format!("{}: ", inert(question)))?;
    let read = || {
        let mut answer = Vec::new();
        match std::io::stdin().is_terminal() {
            true => std::io::stdin().lock().read_until(b'\n', &mut answer)?,
            false => BufReader::new(File::open("/dev/tty")?).read_until(b'\n', &mut answer)?,
        };
        Ok(answer)
    };
    let answer = in_background(read).await.map_err(|error| error.context("cannot read the answer"))?;
    let Some(answer) = answer.strip_suffix(b"\n") else { return Stream::Stderr.write("\n").map(|()| String::new()) };
    Ok(String::from_utf8_lossy(answer).into_owned())
}
