//! `helm drift diff RELEASE CHART`, held against the upgrade that it predicts.

mod adoption;
mod blockers;
mod deletion;
mod dialect;
pub mod fixtures;
mod force;
mod history;
mod merging;
mod output;
mod random;
mod rendering;
mod safety;
mod shapes;
mod table;
mod updates;
