//! Masks findings, shows them as the flags ask, and gives the exit code for them.

use jiff::Timestamp;

use super::flags::OutputFlags;
use crate::clients::helm::Args;
use crate::config::Config;
use crate::findings::{Findings, Unread};
use crate::os::terminal::{self, Stream};
use crate::report::{Disclosure, Format, Look, Report};
use crate::util::error::{Error, Exit, Result};
use crate::util::text::count;

#[derive(Clone, Copy)]
pub struct Output<'a> {
    pub flags: &'a OutputFlags,
    pub config: &'a Config,
    /// Helm's command line, for the secrets in it.
    pub args: Option<&'a Args>,
}

impl<'a> Output<'a> {
    pub fn new(flags: &'a OutputFlags, config: &'a Config, args: &'a Args) -> Self {
        Self {
            flags,
            config,
            args: Some(args),
        }
    }

    pub fn disclosure(
        flags: &OutputFlags,
        config: &'a Config,
        args: Option<&Args>,
    ) -> Disclosure<'a> {
        Disclosure {
            show_secrets: flags.show_secrets,
            show_objects: flags.show_objects,
            config,
            known_secrets: args.map(Args::credentials).unwrap_or_default(),
            given_values: args.map(Args::given_values).unwrap_or_default(),
        }
    }

    pub fn report(&self, releases: Vec<Findings>, unread: Vec<Unread>) -> Report {
        Report::new(
            releases,
            unread,
            &Self::disclosure(self.flags, self.config, self.args),
        )
    }

    pub fn show(&self, report: &Report, format: Format, stream: Stream) -> Result<()> {
        stream.write(&report.render(
            format,
            Look {
                colour: self.flags.colours(stream),
                now: Timestamp::now(),
            },
        )?)
    }

    /// Prints the report as a command's result, and gives the exit code for it.
    pub fn finish(&self, report: &Report) -> Result<Exit> {
        self.show(report, self.flags.output, Stream::Stdout)?;
        check_complete(report)?;
        Ok(if report.has_blockers() {
            Exit::Blocked
        } else if report.has_differences() && self.flags.detailed_exitcode {
            Exit::Differences
        } else {
            Exit::Done
        })
    }

    /// Shows a plan beside a command's own result, which has stdout.
    pub fn show_aside(&self, report: &Report) -> Result<()> {
        self.show(report, Format::Text, Stream::Stderr)?;
        terminal::say("");
        check_complete(report)
    }
}

/// Fails for a report that has unread parts.
pub fn check_complete(report: &Report) -> Result<()> {
    let Some(first) = report.unread().next() else {
        return Ok(());
    };
    let total = count(report.unread().count(), "item");
    Err(Error::cluster(format!("{total} could not be read, such as {}: {}", first.subject, first.message))
        .hint("nothing is known of them; check the connection and this account's permissions, then try again"))
}

/// Ends a command by printing `text`, such as its help.
pub fn print(text: &str) -> Result<Exit> {
    Stream::Stdout.write(text).map(|()| Exit::Done)
}
