//! The argument splitter, without the code that starts Helm.

#[path = "../../src/clients/helm/args.rs"]
mod args;
#[path = "../../src/clients/helm/flags.rs"]
mod flags;

pub use args::Args;
pub use flags::{OwnFlag, Verb, find_subcommand};

/// [`Args::preview_words`] is visible only in this module.
pub fn preview_words(args: &Args) -> Option<Vec<String>> {
    args.preview_words().ok()
}
