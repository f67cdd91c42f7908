//! What Helm will do, and what has drifted. Values in, values out; `preview` fetches them.
//!
//! A plan is made in four moves: [`pairing`] lines up the stored, new and live version of each object as a
//! [`Step`]; [`request`] builds what Helm would send for it; the server's answer ([`verdict`]) or a [`local`]
//! merge gives its outcome; and [`conclude`] turns the steps into [`Findings`].

pub mod check;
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
#[cfg(test)]
mod tests;

pub use helm::approach::{Approach, Flags, Situation};
pub use helm::behaviour::Behaviour;

pub use step::{DeletePolicy, Intent, Problem, Step};
