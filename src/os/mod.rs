//! The machine that we run on: other programs, signals, threads and the terminal.

pub mod background;
pub mod child;
pub mod interrupt;
pub mod launch;
pub mod log;
pub mod programs;
pub mod terminal;
