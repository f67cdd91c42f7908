//! What Helm will do, and what has drifted. Values in, values out; `preview` fetches them.
//!
//! A plan is made in four moves: [`pairing`] lines up the stored, new and live version of each object as a
//! [`Step`]; [`request`] builds what Helm would send for it; the server's answer ([`verdict`]) or a [`local`]
//! merge gives its outcome; and [`conclude`] turns the steps into [`Findings`].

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
pub mod server;
mod step;
pub mod surprises;
#[cfg(test)]
mod tests;

pub use helm::behaviour::Behaviour;
pub use helm::strategy::{Flags, ReleaseState, Strategy};

pub use step::{DeletePolicy, Foreseen, HookRun, Intent, PredictedStep, Problem, Step};
