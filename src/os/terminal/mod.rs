//! The terminal: reports on stdout; progress, prompts and errors on stderr.

pub mod foreground;
mod progress;
pub mod prompt;

use std::io::{ErrorKind, IsTerminal, Write};

pub use progress::Progress;

use crate::util::error::{self, Error, Result};
use crate::util::text::inert_lines;
use rustix::fs::{FileType, fstat};
use std::os::fd::AsFd;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    /// Whether this stream gets colour when no flag says otherwise.
    pub fn takes_colour(self) -> bool {
        let is_terminal = match self {
            Self::Stdout => std::io::stdout().is_terminal(),
            Self::Stderr => std::io::stderr().is_terminal(),
        };
        let opted_out = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        is_terminal && !opted_out && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
    }

    /// The terminal's columns, if this stream is one.
    pub fn width(self) -> Option<usize> {
        let terminal = match self {
            Self::Stdout => console::Term::stdout(),
            Self::Stderr => console::Term::stderr(),
        };
        terminal.size_checked().map(|(_, columns)| columns.into())
    }

    /// Writes rendered output as it is. A reader that has left, as `head` does, is no error.
    pub fn write(self, rendered: &str) -> Result<()> {
        let written = match self {
            Self::Stdout => std::io::stdout()
                .write_all(rendered.as_bytes())
                .and_then(|()| std::io::stdout().flush()),
            Self::Stderr => {
                prompt::remember(rendered);
                std::io::stderr().write_all(rendered.as_bytes())
            }
        };
        match written {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                Err(Error::from(error).context("cannot write the output"))
            }
            _ => Ok(()),
        }
    }
}

/// Tells the user something on stderr.
pub fn say(message: &str) {
    // With stderr gone there is nowhere left to complain.
    let _ = Stream::Stderr.write(&format!("{}\n", inert_lines(message)));
}

pub fn warn(message: &str) {
    say(&format!("Warning: {message}"));
}

pub fn fail(error: &Error) {
    tracing::debug!(kind = ?error.kind, "failed");
    say(&format!("Error: {}", error.message));
    let general = (error.kind == error::ErrorKind::Usage).then_some("--help shows the usage");
    if let Some(hint) = error.hint.as_deref().or(general) {
        say(&format!("Hint: {hint}"));
    }
}

fn is_pipe(stream: impl AsFd) -> bool {
    fstat(stream).is_ok_and(|it| FileType::from_raw_mode(it.st_mode) == FileType::Fifo)
}
