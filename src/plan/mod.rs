//! What Helm will do, and what has drifted. Values in, values out; `preview` fetches them.
//!
//! A plan is made in four moves: [`pairing`] lines up the stored, new and live version of each object as a
//! [`Step`]; [`request`] builds what Helm would send for it; the server's answer ([`verdict`]) or a [`local`]
//! merge gives its outcome; and [`conclude`] turns the steps into [`Findings`].

pub mod addresses;
mod approach;
mod behaviour;
mod changes;
pub mod check;
mod conclusion;
mod contents;
pub mod converge;
pub mod crd;
mod crd_schema;
mod defaulting;
mod defaults;
pub mod digest;
pub mod drift;
pub mod edits;
pub mod essence;
mod findings;
pub mod garbage;
pub mod hook_changes;
mod immutable;
pub mod leftover;
pub mod local;
pub mod not_taken;
pub mod outlook;
pub mod ownership;
pub mod pairing;
pub mod quota;
pub mod remedy;
pub mod request;
pub mod revert;
pub mod risks;
pub mod sequence;
mod step;
pub mod unquoted;
pub mod verdict;
pub mod volatile;

pub use approach::{Approach, Flags, Situation};
pub use behaviour::Behaviour;
pub use conclusion::conclude;
pub use contents::Contents;
pub use findings::{
    Action, Blocker, BlockerReason, Cause, Change, Findings, Method, ObjectReport, Operation, Risk, Source, Unread,
    Warning, WarningReason, word,
};
pub use step::{DeletePolicy, Intent, Problem, Step};

#[cfg(test)]
pub mod fixtures;
#[cfg(test)]
mod tests;
