//! Masks findings, shows them as the flags ask, and gives the exit code for them.

use jiff::Timestamp;

use super::flags::OutputFlags;
use crate::clients::cluster::Cluster;
use crate::clients::helm::Args;
use crate::config::Config;
use crate::consent::fail_on::Strictness;
use crate::findings::{Findings, Unread};
use crate::os::terminal::{self, Stream};
use crate::planner::Session;
use crate::report::{Disclosure, Focus, Format, Look, Report};
use crate::util::error::{Error, Exit, Result};
use crate::util::text::count;

#[derive(Clone, Copy)]
pub struct Output<'a> {
    pub flags: &'a OutputFlags,
    pub config: &'a Config,
    /// Helm's command line, for the secrets in it.
    pub args: Option<&'a Args>,
    /// For the names by which it knows kinds.
    pub cluster: Option<&'a Cluster>,
}

impl<'a> Output<'a> {
    pub fn new(flags: &'a OutputFlags, session: &'a Session, args: &'a Args) -> Self {
        Self {
            flags,
            config: &session.config,
            args: Some(args),
            cluster: Some(&session.cluster),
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

    /// The findings without any secret, whatever the flags say.
    pub fn masked(&self, findings: &Findings) -> Findings {
        let disclosure = Self::disclosure(&OutputFlags::default(), self.config, self.args);
        Report::new(vec![findings.clone()], Vec::new(), &disclosure).releases()[0].clone()
    }

    pub fn show(&self, report: &Report, format: Format, stream: Stream) -> Result<()> {
        let look = Look {
            colour: self.flags.colours(stream),
            now: Some(Timestamp::now()),
            width: stream.width(),
        };
        let focus = Focus {
            is_summary_only: self.flags.summary,
            only: self.flags.only.clone(),
            skip: self.flags.skip.clone(),
            catalog: self.cluster.map(Cluster::discovered).unwrap_or_default(),
        };
        let objects = || report.releases().iter().flat_map(|it| &it.objects);
        for pattern in focus
            .only
            .iter()
            .filter(|it| !objects().any(|object| focus.matches(it, object)))
        {
            terminal::warn(&format!("--only {pattern} matches no object"));
        }
        stream.write(&report.render(format, look, &focus)?)
    }

    /// Like [`Self::finish`], for a report whose warnings may fail the command.
    pub fn finish_strictly(&self, report: &Report, strictness: &Strictness) -> Result<Exit> {
        let exit = self.finish(report)?;
        Ok(if objects_to(report, strictness, self.config) {
            Exit::Blocked
        } else {
            exit
        })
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

/// Whether the report has something that the user has asked to fail on. If so, it says what.
pub fn objects_to(report: &Report, strictness: &Strictness, config: &Config) -> bool {
    let objections = report.releases().iter().filter_map(|it| {
        strictness.objection(it, &config.settings(&it.namespace, &it.name, &it.context))
    });
    objections
        .map(|it| terminal::say(&format!("Failed: {it}.")))
        .count()
        > 0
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
