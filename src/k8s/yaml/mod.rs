//! YAML as Helm and Kubernetes read it: version 1.1 scalars, on their way to JSON.
//!
//! serde_yaml must not be used for manifests. It reads `yes` and `0440` as strings, where Helm sees
//! true and 288.

mod emit;
mod mend;
mod read;
mod rewrite;
mod scalar;
#[cfg(test)]
mod tests;

pub use emit::emit;
pub use read::{Allowance, parse, parse_within};
pub use rewrite::{edit, rewrite};
