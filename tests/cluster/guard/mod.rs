//! `helm drift upgrade|install|rollback|uninstall`: what is asked, what is written, and what is
//! left after a fault.

mod claims;
mod digests;
mod exactness;
mod faults;
mod inputs;
mod interruptions;
pub mod kit;
mod losses;
mod questions;
mod recreate;
mod remedies;
mod saved_plans;
mod skipping;
mod stories;
mod terminal;
