//! The installed plugin against real Helm and a real API server. `support` explains the harness.

mod builtin_types;
mod chart_inputs;
mod client;
mod command_line;
mod connect;
mod crds;
mod drift;
mod faults;
mod guard;
mod harness;
mod helm_diff;
mod install;
mod leftovers;
mod plan;
mod release_fix;
mod revert;
mod secrets;
mod sequence;
mod settle;
mod shims;
mod signals;
pub mod support;
mod unshown;
mod warnings;
mod watch;
