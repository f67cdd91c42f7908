//! release_fix
