//! The driver behind `scripts/bench`, which gives it a throwaway cluster and a Helm with the plugin
//! installed.

mod charts;
mod fleet;
mod measure;
mod relay;
mod rows;
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use crate::rows::{Bench, Row};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Measures helm-drift against Helm and kubectl, and against itself at ten times the size.
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Options {
    /// What to measure [default: all]
    #[arg(value_name = "ROW")]
    rows: Vec<Row>,
    /// The chart for plan, drift and latency [default: a generated one]
    #[arg(long, value_parser = existing)]
    chart: Option<PathBuf>,
    /// The version of that chart which is installed first [default: the same]
    #[arg(long, requires = "chart", value_parser = existing)]
    from: Option<PathBuf>,
    /// How often each command is measured, at most
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Flags for installing and upgrading that chart
    #[arg(last = true, requires = "chart")]
    helm_flags: Vec<String>,
}

fn existing(path: &str) -> std::io::Result<PathBuf> {
    std::fs::canonicalize(path)
}

fn main() -> ExitCode {
    let options = Options::parse();
    // The script has the arguments checked before it starts a cluster.
    let Some(lab) = std::env::var_os("BENCH_LAB") else {
        return ExitCode::SUCCESS;
    };
    match Bench::new(lab.into(), options).and_then(Bench::run) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("bench: {error}");
            ExitCode::FAILURE
        }
    }
}
