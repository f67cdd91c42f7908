//! What talks to the outside: the API server, Helm, kubectl and the files of backups.

pub mod backups;
pub mod cluster;
pub mod helm;
pub mod kubectl;
pub mod storage;
