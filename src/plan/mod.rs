//! What Helm will do. Values in, values out; `planner` fetches them.
//!
//! [`run::pairing`] lines up the stored, new and live version of each object as a [`Step`].
//! [`helm`] says what Helm sends for it, and [`server`] what comes of that, which gives a
//! [`PredictedStep`]. [`run`] corrects the steps for each other, and [`explain`] turns them into
//! findings. [`warn`] and [`values`] say what that means for the service.

pub mod claims;
pub mod converge;
pub mod crd;
pub mod digest;
pub mod explain;
#[cfg(test)]
pub mod fixtures;
pub mod helm;
pub mod remedy;
pub mod revert;
pub mod run;
pub mod saved;
pub mod server;
mod step;
pub mod surprises;
#[cfg(test)]
mod tests;
pub mod unchanged;
pub mod values;
pub mod warn;

pub use helm::behaviour::Behaviour;
pub use helm::strategy::{Flags, InputHashes, ReleaseState, Strategy};

pub use step::{
    DeletePolicy, Expansion, Foreseen, HookRun, Intent, Migration, PredictedStep, Problem, Step,
};
