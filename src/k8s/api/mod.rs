//! What is said to an API server and what it answers, as plain values. `clients::cluster` does the
//! talking.

mod catalog;
pub mod context;
mod pattern;
mod refusal;
mod request;

pub use catalog::{Catalog, Live, Lookup, Resource, Target};
pub use pattern::ObjectPattern;
pub use refusal::{ApiError, Cause, Refusal};
pub use request::{PatchKind, Propagation, Reply, Request, Verb};
