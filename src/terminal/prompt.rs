//! Questions on the terminal.

use std::fs::File;
use std::io::{ErrorKind, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};

use dialoguer::Input;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};

use crate::background::in_background;
use crate::error::{Error, Result};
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

/// Reads one line. Ctrl-C and the end of input give an empty one.
pub async fn line(question: &str) -> Result<String> {
    let question = inert(question).into_owned();
    let _modes = SavedModes::take();
    let ask = move || Input::<String>::new().with_prompt(question).allow_empty(true).report(true).interact_text();
    match in_background(|| Ok(ask())).await? {
        Ok(answer) => Ok(answer),
        Err(dialoguer::Error::IO(error))
            if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::UnexpectedEof) =>
        {
            Ok(String::new())
        }
        Err(error) => Err(Error::new(format!("cannot read the answer: {error}"))),
    }
}

/// Puts the terminal's modes back even when a signal ends the command in the middle of a question.
struct SavedModes(File, Termios);

impl SavedModes {
    fn take() -> Option<Self> {
        let terminal = File::open("/dev/tty").ok()?;
        let modes = tcgetattr(&terminal).ok()?;
        Some(Self(terminal, modes))
    }
}

impl Drop for SavedModes {
    fn drop(&mut self) {
        let _ = tcsetattr(&self.0, OptionalActions::Now, &self.1);
    }
}
