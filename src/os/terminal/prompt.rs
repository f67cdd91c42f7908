//! Questions on the terminal.

use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rustix::fs::{FileType, fstat};
use rustix::process::getpgrp;
use rustix::termios::tcgetpgrp;

use super::Stream;
use crate::os::background::in_background;
use crate::util::error::{Error, Result};
use crate::util::text::inert;

const PIPE_DELAY: Duration = Duration::from_millis(200);

static STDIN_HELD_INPUT: AtomicBool = AtomicBool::new(false);
/// What has gone to stderr since the last question, if that is a file.
static UNSEEN: Mutex<String> = Mutex::new(String::new());

/// Notes that stdin carried a file (`-f -`), so that its being a pipe says nothing about a person being there.
pub fn stdin_held_input() {
    STDIN_HELD_INPUT.store(true, Ordering::Relaxed);
}

/// Whether someone can see a question and answer it.
pub fn possible() -> bool {
    // With stderr redirected, only the foreground tells a typed command from one that was left to run by itself.
    // A terminal that does no job control has no foreground.
    let is_in_foreground = |terminal: &File| tcgetpgrp(terminal).map_or(true, |group| group == getpgrp());
    keyboard().is_some_and(|terminal| std::io::stderr().is_terminal() || is_in_foreground(&terminal))
}

/// The terminal that the user types on.
fn keyboard() -> Option<File> {
    match std::io::stdin() {
        stdin if stdin.is_terminal() => stdin.as_fd().try_clone_to_owned().ok().map(File::from),
        _ if STDIN_HELD_INPUT.load(Ordering::Relaxed) => File::options().read(true).write(true).open("/dev/tty").ok(),
        _ => None,
    }
}

/// Notes what went to stderr, so that a question can show it if that is a file.
pub(super) fn remember(text: &str) {
    let stderr = std::io::stderr();
    let is_pipe = || fstat(&stderr).is_ok_and(|it| FileType::from_raw_mode(it.st_mode) == FileType::Fifo);
    if !stderr.is_terminal() && !is_pipe() && possible() {
        UNSEEN.lock().unwrap_or_else(PoisonError::into_inner).push_str(text);
    }
}

/// Writes where the user is sure to see it, after what they have to know.
async fn show(text: &str, mut terminal: &File) -> Result<()> {
    if std::io::stderr().is_terminal() {
        return Stream::Stderr.write(text);
    }
    // Whatever reads the pipe, such as tee, gets time to put the plan on the screen first.
    tokio::time::sleep(PIPE_DELAY).await;
    let unseen = std::mem::take(&mut *UNSEEN.lock().unwrap_or_else(PoisonError::into_inner));
    Ok(terminal.write_all((unseen + text).as_bytes())?)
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
    let terminal = keyboard().ok_or_else(|| Error::new("there is no terminal to ask on"))?;
    show(&format!("{}: ", inert(question)), &terminal).await?;
    let mut keys = BufReader::new(terminal.try_clone()?);
    let read = move || {
        let mut answer = Vec::new();
        keys.read_until(b'\n', &mut answer)?;
        Ok(answer)
    };
    let answer = in_background(read).await.map_err(|error| error.context("cannot read the answer"))?;
    let Some(answer) = answer.strip_suffix(b"\n") else { return show("\n", &terminal).await.map(|()| String::new()) };
    Ok(String::from_utf8_lossy(answer).into_owned())
}
