//! The value that every real write, and every real run of Helm, asks for.

use crate::os::terminal::{self, prompt};
use crate::util::error::Result;

/// Proof that the user agreed. Only this module makes one.
#[derive(Debug)]
pub struct Consent(());

/// What has to be agreed to.
#[derive(Debug, Clone, Copy)]
pub enum Question<'a> {
    /// A y/N question. `answered` is true when a flag such as `--yes` has answered it.
    Routine { text: &'a str, answered: bool },
    /// Something will be lost, so `word` has to be typed. `flag` is the way to agree without a terminal.
    Risky { text: &'a str, word: &'a str, flag: &'a str },
}

/// Asks. `None` means declined, or that there is no terminal to ask on; the user has been told which.
pub async fn ask(question: Question<'_>) -> Result<Option<Consent>> {
    let agreed = match question {
        Question::Routine { answered: true, .. } => true,
        Question::Routine { .. } if !prompt::possible() => return Ok(cannot_ask("--yes")),
        Question::Risky { flag, .. } if !prompt::possible() => return Ok(cannot_ask(flag)),
        Question::Routine { text, .. } => prompt::confirm(text).await?,
        Question::Risky { text, word, .. } => {
            prompt::line(&format!("{text} Type {word} to go ahead")).await?.trim() == word
        }
    };
    if !agreed {
        terminal::say("Declined. Nothing was changed.");
    }
    Ok(agreed.then_some(Consent(())))
}

fn cannot_ask(flag: &str) -> Option<Consent> {
    terminal::say(&format!("Nothing was changed: there is no terminal to ask on. To go ahead, give {flag}."));
    None
}
