//! Questions on the terminal.

use std::fs::File;
use std::io::{ErrorKind, IsTerminal};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use console::Term;
use dialoguer::Input;
use rustix::process::{Signal, getpgrp, kill_current_process_group};
use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr};

use super::is_pipe;
use crate::os::background::in_background;
use crate::util::error::{Error, Result};
use crate::util::text::inert;

const ROOM_FOR_ANSWER: usize = 24;

const PIPE_DELAY: Duration = Duration::from_millis(200);

/// The terminal of the open question, and its modes before that.
static SAVED_MODES: Mutex<Option<(File, Termios)>> = Mutex::new(None);
static STDIN_HELD_INPUT: AtomicBool = AtomicBool::new(false);
/// What has gone to stderr since the last question, if that is a file.
static UNSEEN: Mutex<String> = Mutex::new(String::new());

/// Notes that stdin carried a file (`-f -`), so that its being a pipe says nothing about a person
/// being there.
pub fn stdin_held_input() {
    STDIN_HELD_INPUT.store(true, Ordering::Relaxed);
}

/// Whether someone can see a question and answer it.
pub fn possible() -> bool {
    // With stderr redirected, only the foreground tells a typed command from one that was left to
    // run by itself.
    keyboard()
        .is_some_and(|terminal| std::io::stderr().is_terminal() || is_in_foreground(&terminal))
}

/// A terminal that does no job control has no background.
fn is_in_foreground(terminal: &File) -> bool {
    tcgetpgrp(terminal).map_or(true, |group| group == getpgrp())
}

/// The terminal that the user types on.
fn keyboard() -> Option<File> {
    match std::io::stdin() {
        stdin if stdin.is_terminal() => stdin.as_fd().try_clone_to_owned().ok().map(File::from),
        _ if STDIN_HELD_INPUT.load(Ordering::Relaxed) => {
            File::options().read(true).write(true).open("/dev/tty").ok()
        }
        _ => None,
    }
}

/// Notes what went to stderr, so that a question can show it if that is a file.
pub(super) fn remember(text: &str) {
    let stderr = std::io::stderr();
    if !stderr.is_terminal() && !is_pipe(&stderr) && possible() {
        UNSEEN
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push_str(text);
    }
}

/// Asks y/N. Anything but a yes is a no.
///
/// It takes a line, not a key, so that the Enter after a `y` cannot answer the next question.
pub async fn confirm(question: &str) -> Result<bool> {
    let answer = line(question, "[y/N]").await?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Reads one line. `instruction` says what to type.
pub async fn line(question: &str, instruction: &str) -> Result<String> {
    let keyboard = keyboard().ok_or_else(|| Error::system("there is no terminal to ask on"))?;
    let screen = screen(&keyboard).await?;
    let (question, instruction) = (
        inert(question).into_owned(),
        inert(instruction).into_owned(),
    );
    let whole = format!("{question} {instruction}");
    // dialoguer redraws its prompt, which works only on one line.
    let (prompt, afterwards) =
        if whole.chars().count() + ROOM_FOR_ANSWER < usize::from(screen.size().1) {
            (whole, question.trim_end_matches(['?', '.']).to_owned())
        } else {
            screen.write_line(&question)?;
            (instruction, "Answer".to_owned())
        };
    let key_mode = KeyMode::begin(keyboard)?;
    let ask = move || {
        let input = Input::<String>::new()
            .with_prompt(prompt)
            .with_post_completion_text(afterwards);
        match input
            .allow_empty(true)
            .interact_on(&screen)
            .map_err(std::io::Error::from)
        {
            // While keys are read, Ctrl-C is a key. This does what the terminal would have done.
            Err(error) if error.kind() == ErrorKind::Interrupted => {
                restore_modes();
                screen.write_line("")?;
                let _ = kill_current_process_group(Signal::INT);
                Ok(None)
            }
            answer => Ok(Some(answer?)),
        }
    };
    match in_background(ask)
        .await
        .map_err(|error| error.context("cannot read the answer"))?
    {
        Some(answer) => {
            key_mode.end();
            Ok(answer)
        }
        None => std::future::pending().await,
    }
}

/// Where the user is sure to see a question, after all that they have to know.
async fn screen(keyboard: &File) -> Result<Term> {
    if std::io::stderr().is_terminal() {
        return Ok(Term::stderr());
    }
    // Whatever reads the pipe, such as tee, gets time to put the plan on the screen first.
    tokio::time::sleep(PIPE_DELAY).await;
    let screen = Term::read_write_pair(keyboard.try_clone()?, keyboard.try_clone()?);
    screen.write_str(&std::mem::take(
        &mut *UNSEEN.lock().unwrap_or_else(PoisonError::into_inner),
    ))?;
    Ok(screen)
}

/// Keeps the terminal reading single keys until it is dropped, as it is when a signal ends the
/// command. dialoguer alone would switch the modes back and forth for each key.
struct KeyMode;

impl KeyMode {
    fn begin(terminal: File) -> std::io::Result<Self> {
        let modes = tcgetattr(&terminal)?;
        let mut for_keys = modes.clone();
        for_keys.local_modes -= LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG;
        tcsetattr(&terminal, OptionalActions::Now, &for_keys)?;
        *SAVED_MODES.lock().unwrap_or_else(PoisonError::into_inner) = Some((terminal, modes));
        Ok(Self)
    }

    /// For a question that was answered, whose thread no longer touches the terminal.
    fn end(self) {
        drop(self);
        SAVED_MODES
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
    }
}

impl Drop for KeyMode {
    fn drop(&mut self) {
        restore_modes();
    }
}

/// Undoes what an unanswered question did to the terminal. Call it once more before the process
/// ends, since the thread that reads the keys outlives a signal.
pub fn restore_modes() {
    let saved = SAVED_MODES.lock().unwrap_or_else(PoisonError::into_inner);
    // A shell that has taken the terminal back has set modes of its own.
    if let Some((terminal, modes)) = saved.as_ref().filter(|it| is_in_foreground(&it.0)) {
        let _ = tcsetattr(terminal, OptionalActions::Now, modes);
    }
}
