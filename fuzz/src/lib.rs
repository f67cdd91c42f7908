//! The plugin's pure modules, included by path so that fuzzing does not have to build the Kubernetes client.

#[path = "../../src/error.rs"]
pub mod error;
pub mod helm;
#[path = "../../src/object/mod.rs"]
pub mod object;
#[path = "../../src/release/mod.rs"]
pub mod release;
#[path = "../../src/text.rs"]
pub mod text;
