//! The words that both the config and the flags take.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::util::error::Error;
use clap::ValueEnum;

/// What to do with the CRDs in a chart's crds/ folder.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum CrdPolicy {
    Skip,
    Create,
    Update,
}

/// Why a step may lose something, and so needs consent of its own.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum RiskReason {
    Replace,
    Recreate,
    TakeOwnership,
    DeleteData,
    CrdDataLoss,
}

impl RiskReason {
    pub const ALL: [Self; 5] = [
        Self::Replace,
        Self::Recreate,
        Self::TakeOwnership,
        Self::DeleteData,
        Self::CrdDataLoss,
    ];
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

impl FromStr for RiskReason {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self, Error> {
        Self::ALL
            .into_iter()
            .find(|risk| risk.to_string() == word)
            .ok_or_else(|| {
                Error::usage(format!(
                    "{word:?} is not a risk; choose from {}",
                    Self::ALL.map(|risk| risk.to_string()).join(", ")
                ))
            })
    }
}
