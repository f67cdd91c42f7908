//! The program behind `scripts/builtin-types`, which gives it the table and an API server's OpenAPI
//! document.

mod merge;
mod openapi;
mod table;

use std::fs;
use std::io::{self, Write};
use std::process::ExitCode;

use crate::merge::Review;
use crate::table::Table;

type Result<T> = std::result::Result<T, String>;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os()
        .skip(1)
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    let outcome = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["write", table, minor, document] => write(table, minor, document),
        ["check", table, minor, document] => check(table, minor, document),
        _ => Err(
            "expected write|check TABLE MINOR OPENAPI; run scripts/builtin-types instead".into(),
        ),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            eprintln!("builtin-types: {cause}");
            ExitCode::FAILURE
        }
    }
}

fn write(path: &str, minor: &str, document: &str) -> Result<()> {
    let before = read(path)?;
    let (after, review) = merged(&before, minor, document)?;
    if after == before {
        say(&format!(
            "{path} already has all that Kubernetes 1.{minor} publishes.\n"
        ));
    } else {
        fs::write(path, after)
            .map_err(|cause| format!("cannot write {path}: {cause}; check its permissions"))?;
        say(&format!(
            "Merged Kubernetes 1.{minor} into {path}. Review it with `git diff --word-diff`.\n"
        ));
    }
    say(&review.to_string());
    Ok(())
}

fn check(path: &str, minor: &str, document: &str) -> Result<()> {
    let before = read(path)?;
    let (after, review) = merged(&before, minor, document)?;
    say(&review.to_string());
    if after != before {
        return Err(format!(
            "Kubernetes 1.{minor} would change {path}; run this without --check, and review the diff"
        ));
    }
    if !review.patched_differently.is_empty() {
        return Err(format!(
            "Kubernetes 1.{minor} contradicts {path}; check the fields above against k8s.io/api"
        ));
    }
    say(&format!(
        "{path} has all that Kubernetes 1.{minor} publishes.\n"
    ));
    Ok(())
}

fn merged(table: &str, minor: &str, path: &str) -> Result<(String, Review)> {
    let minor = minor
        .parse()
        .map_err(|_| format!("1.{minor} is no Kubernetes version; name one such as 1.34.3"))?;
    let mut table = Table::parse(table)?;
    let published = serde_json::from_str(&read(path)?)
        .map_err(|cause| {
            format!("it is not JSON ({cause}); give what an API server answers at /openapi/v2")
        })
        .and_then(|document| openapi::read(&document, minor))
        .map_err(|cause| format!("cannot use {path}: {cause}"))?;
    let review = merge::merge(&mut table, &published, minor)?;
    Ok((table.to_string(), review))
}

fn read(path: &str) -> Result<String> {
    fs::read_to_string(path).map_err(|cause| format!("cannot read {path}: {cause}; check the path"))
}

/// Unlike `print!`, does not panic when a pager or `head` has stopped reading.
fn say(text: &str) {
    io::stdout().write_all(text.as_bytes()).ok();
}
