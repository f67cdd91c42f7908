//! The words that both the config and the flags take.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::util::error::Error;

/// What to do with the CRDs in a chart's crds/ folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CrdPolicy {
    Skip,
    Create,
    Update,
}

/// Why a step may lose something, and so needs consent of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RiskReason {
    Replace,
    Recreate,
    TakeOwnership,
    DeleteData,
    CrdDataLoss,
}

impl CrdPolicy {
    pub const ALL: [Self; 3] = [Self::Skip, Self::Create, Self::Update];
}

impl RiskReason {
    pub const ALL: [Self; 5] =
        [Self::Replace, Self::Recreate, Self::TakeOwnership, Self::DeleteData, Self::CrdDataLoss];
}

impl fmt::Display for CrdPolicy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl fmt::Display for RiskReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl FromStr for CrdPolicy {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self, Error> {
        choose(word, "CRD policy", &Self::ALL)
    }
}

impl FromStr for RiskReason {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self, Error> {
        choose(word, "risk", &Self::ALL)
    }
}

fn choose<Choice: Copy + fmt::Display>(word: &str, what: &str, choices: &[Choice]) -> Result<Choice, Error> {
    choices.iter().copied().find(|choice| choice.to_string() == word).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(Choice::to_string).collect();
        Error::new(format!("{word:?} is not a {what}; choose from {}", words.join(", ")))
    })
}
