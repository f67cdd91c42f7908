//! `helm drift upgrade|install|rollback|uninstall`: what is asked, what is written, and what is left after a fault.

mod exactness;
mod faults;
mod inputs;
pub mod kit;
mod questions;
mod recreate;
mod stories;
