//! The two kinds of question, and how they are asked.

use super::Answer;
use crate::os::terminal::{self, prompt};
use crate::util::error::{Exit, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Question {
    /// A y/N question. `answered` is true when a flag such as `--yes` has answered it.
    Routine { text: String, answered: bool },
    /// Something will be lost, so `word` has to be typed. `flag` is the way to agree without a
    /// terminal.
    Risky {
        text: String,
        word: String,
        flag: String,
    },
}

impl Question {
    /// After a no, or without a terminal to ask on, the user is told that nothing was changed.
    pub async fn ask(&self) -> Result<Answer> {
        let agreed = match self {
            Self::Routine { answered: true, .. } => return Ok(Answer::Yes),
            Self::Routine { .. } if !prompt::possible() => return Ok(cannot_ask("--yes")),
            Self::Risky { flag, .. } if !prompt::possible() => return Ok(cannot_ask(flag)),
            Self::Routine { text, .. } => prompt::confirm(text).await?,
            Self::Risky { text, word, .. } => {
                prompt::line(text, &format!("Type {word} to go ahead"))
                    .await?
                    .trim()
                    == word
            }
        };
        if agreed {
            return Ok(Answer::YesAfterWaiting);
        }
        terminal::say("Declined. Nothing was changed.");
        Ok(Answer::Stop(Exit::Declined))
    }
}

fn cannot_ask(flag: &str) -> Answer {
    terminal::say(&format!(
        "Nothing was changed: there is no terminal to ask on. To go ahead, give {flag}."
    ));
    Answer::Stop(Exit::Declined)
}
