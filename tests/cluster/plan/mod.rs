//! `helm drift diff RELEASE CHART`, held against the upgrade that it predicts.

mod admission;
mod adoption;
mod blockers;
mod deletion;
mod dialect;
mod feature_gates;
pub mod fixtures;
mod force;
mod helm_versions;
mod history;
mod merging;
mod output;
mod random;
mod rendering;
mod safety;
mod table;
mod updates;
