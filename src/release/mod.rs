//! Helm's stored releases: the record codec, manifests and revisions.

mod codec;
mod edit;
mod history;
pub mod manifest;
pub mod ownership;
mod raw;
mod record;
mod status;
#[cfg(test)]
mod tests;

pub use edit::HookEdit;
pub use history::{Entry, History, SQL_ROW, SYSTEM_LABELS, record_name};
pub use record::{Hook, Record};
pub use status::Status;
