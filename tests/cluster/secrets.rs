//! Secrets planted in every place of a release reach no output.
