//! The two kinds of question, and how they are asked.

use super::Answer;
use crate::os::terminal::{self, prompt};
use crate::util::error::{Exit, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Question {
    /// A y/N question. `answered` is true when a flag such as `--yes` has answered it.
    Routine { text: String, answered: bool },
    /// Something will be lost, so `word` has to be typed. `flag` is the way to agree without a
    /// terminal, and `remedies` are ways on that lose nothing.
    Risky {
        text: String,
        word: String,
        remedies: Vec<String>,
        flag: String,
    },
}

impl Question {
    /// After a no, or without a terminal to ask on, the user is told that nothing was changed.
    pub async fn ask(&self) -> Result<Answer> {
        let agreed = match self {
            Self::Routine { answered: true, .. } => return Ok(Answer::Yes),
            Self::Routine { .. } if !prompt::possible() => return Ok(cannot_ask(&[], "--yes")),
            Self::Risky { remedies, flag, .. } if !prompt::possible() => {
                return Ok(cannot_ask(remedies, flag));
            }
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

fn cannot_ask(remedies: &[String], flag: &str) -> Answer {
    let way_on = format!("To go ahead, give {flag}.");
    let sentences = ["Nothing was changed: there is no terminal to ask on."].into_iter();
    let sentences = sentences
        .chain(remedies.iter().map(String::as_str))
        .chain([way_on.as_str()]);
    terminal::say(&sentences.collect::<Vec<_>>().join(if remedies.is_empty() {
        " "
    } else {
        "\n"
    }));
    Answer::Stop(Exit::Declined)
}
