//! What the plan knows, and helm-diff's output has no place for.

use jiff::Timestamp;

use super::Comparison;
use super::options::Format;
use crate::cli::output::{check_complete, objects_to};
use crate::consent::fail_on::Strictness;
use crate::findings::{Findings, Source};
use crate::os::terminal::{self, Stream};
use crate::planner::Session;
use crate::report::{self, Focus, Look, Report};
use crate::util::error::Result;
use crate::util::text::count;

impl Comparison {
    /// helmfile drops stderr, so this goes to stdout unless a program parses that. True if the user
    /// has asked to fail on some of it.
    pub(super) fn remark_on(
        &self,
        session: &Session,
        plan: Findings,
        strictness: &Strictness,
    ) -> Result<bool> {
        let report = Report::new(vec![plan], Vec::new(), &self.disclosure(&session.config));
        let report = report.without_content_of(&self.options.suppressed_kinds);
        let stream = match self.options.format {
            Format::Diff | Format::Markdown => Stream::Stdout,
            Format::Simple | Format::Json | Format::Structured => Stream::Stderr,
        };
        let colour = self.options.colour.unwrap_or_else(|| stream.takes_colour());
        let look = Look {
            colour,
            now: Some(Timestamp::now()),
            width: stream.width(),
        };
        let text = match self.options.format {
            Format::Markdown => report.render(report::Format::Markdown, look, &Focus::default())?,
            _ => report.bad_news(look),
        };
        let is_wanted = |line: &&str| {
            !self
                .options
                .suppressed_lines
                .iter()
                .any(|it| it.is_match(line))
        };
        stream.write(
            &text
                .split_inclusive('\n')
                .filter(is_wanted)
                .collect::<String>(),
        )?;
        report
            .releases()
            .iter()
            .for_each(|plan| self.warn_of_limits(plan));
        if objects_to(&report, strictness, &session.config) {
            return Ok(true);
        }
        check_complete(&report).map(|()| false)
    }

    fn warn_of_limits(&self, plan: &Findings) {
        let stale = plan.objects.iter().filter(|it| it.is_stale_crd()).count();
        if stale > 0 && self.flags.include_crds {
            terminal::warn(&format!(
                "Helm will leave {} different from crds/; `helm drift diff` shows how.",
                count(stale, "CRD")
            ));
        }
        let mut existing = plan
            .objects
            .iter()
            .filter(|it| it.source == Source::Manifest && it.before.is_some());
        if self.options.three_way
            && let Some(reason) = existing.find_map(|it| it.unverified_because.as_ref())
        {
            terminal::warn(&format!(
                "some results were merged locally, not confirmed by the server: {reason}"
            ));
        }
    }
}
