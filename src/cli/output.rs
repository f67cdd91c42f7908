//! Shows a report as the flags ask, and gives the exit code for it.

use jiff::Timestamp;

use crate::clients::helm::Args;
use crate::findings::{Findings, Unread};
use crate::os::terminal::{self, Stream};
use crate::planner::Session;
use crate::report::{Disclosure, Format, Look, Report};
use crate::util::error::{Error, Exit, Result};
use crate::util::text::count;

pub fn format(args: &Args) -> Result<Format> {
    args.value("output").map_or(Ok(Format::Text), str::parse)
}

pub fn report(session: &Session, args: &Args, mut releases: Vec<Findings>, unread: Vec<Unread>) -> Report {
    for values in args.given_values() {
        releases.iter_mut().for_each(|release| release.contents.secrets.learn_values(&values));
    }
    let (show_secrets, show_objects) = (args.is_set("show-secrets"), args.is_set("show-objects"));
    let disclosure =
        Disclosure { show_secrets, show_objects, config: &session.config, known_secrets: args.credentials() };
    Report::new(releases, unread, &disclosure)
}

pub fn show(report: &Report, format: Format, stream: Stream, args: &Args) -> Result<()> {
    let colour = match args.value("color").or(args.value("colour")) {
        _ if args.is_set("no-color") => false,
        Some("always") => true,
        Some("never") => false,
        _ => stream.takes_colour(),
    };
    stream.write(&report.render(format, Look { colour, now: Timestamp::now() })?)
}

/// Prints the report as a command's result, and gives the exit code for it.
pub fn finish(report: &Report, args: &Args) -> Result<Exit> {
    show(report, format(args)?, Stream::Stdout, args)?;
    Ok(match incomplete(report) {
        Some(error) => {
            terminal::fail(&error);
            Exit::Error
        }
        None if report.has_blockers() => Exit::Blocked,
        None if report.has_differences() && args.is_set("detailed-exitcode") => Exit::Differences,
        None => Exit::Done,
    })
}

/// The error for a report that has unread parts.
pub fn incomplete(report: &Report) -> Option<Error> {
    let first = report.unread().next()?;
    let total = count(report.unread().count(), "item");
    let error =
        Error::new(format!("{total} could not be read, such as {}/{}: {}", first.kind, first.name, first.message));
    Some(error.hint("nothing is known of them; check the connection and this account's permissions, then try again"))
}

/// Shows the plan that has replaced the agreed one, in a command that runs no Helm. False if it cannot be carried out.
pub fn show_again(report: &Report, args: &Args) -> Result<bool> {
    terminal::say("\nSomething has changed meanwhile. This is the plan now.\n");
    show(report, Format::Text, Stream::Stderr, args)?;
    incomplete(report).map_or(Ok(!report.has_blockers()), Err)
}
