//! The report for a terminal.

use console::Style;

use super::page::{Page, padded};
use super::summary::{Tone, Topic};
use super::{Focus, Look, Report, entries, sentences, summary};
use crate::findings::{Findings, Operation};
use crate::release::Status;

const LABEL_WIDTH: usize = 10;

pub fn report(report: &Report, look: Look, focus: &Focus) -> String {
    let mut page = report.blank_page(look, focus);
    let is_survey = report.is_survey();
    if is_survey {
        page.releases(report);
    }
    for release in report
        .releases
        .iter()
        .filter(|release| !is_survey || !sentences::is_clean(release))
    {
        page.release(release, focus);
    }
    page.text()
}

pub fn bad_news(report: &Report, look: Look) -> String {
    let mut page = Page::new(look, false);
    for release in &report.releases {
        let mut topics = summary::of(release, look.now);
        topics.retain(|it| ["Blockers", "Risks", "Warnings", "Reverts"].contains(&it.label));
        if !topics.is_empty() {
            page.lines.push(String::new());
            page.say(
                Style::new().bold(),
                &format!("helm-drift: {}", sentences::heading(release)),
            );
            page.topics(&topics);
        }
        if let Some(verdict) = sentences::verdict(release).filter(|_| !release.blockers.is_empty())
        {
            page.gap();
            page.say(Style::new().red().bold(), &verdict);
        }
    }
    if page.lines.is_empty() {
        String::new()
    } else {
        page.text()
    }
}

impl Page {
    fn releases(&mut self, report: &Report) {
        let read = report.releases.iter().map(|it| {
            let style = match it.is_sound() && it.status.is_none_or(|it| it == Status::Deployed) {
                true if it.has_differences() || !it.warnings.is_empty() => Style::new().yellow(),
                true => Style::new(),
                false => Style::new().red(),
            };
            (style, sentences::cells(it))
        });
        let unread = report
            .unread
            .iter()
            .map(|it| (Style::new().red(), sentences::cells_of_unread(it)));
        match read.chain(unread).collect::<Vec<_>>() {
            rows if rows.is_empty() => self.say(Style::new(), "There are no releases."),
            rows => self.table(sentences::COLUMNS, rows),
        }
    }

    /// The details, then the summary, since that is what stays on the screen.
    fn release(&mut self, release: &Findings, focus: &Focus) {
        let (blank, heading) = (
            Page::new(self.look, self.is_unabridged),
            sentences::heading(release),
        );
        let mut details = blank.clone();
        details.details(release, focus, &blank);
        // The details of drift are all that there is to say of it.
        let is_brief = release.operation == Operation::Drift
            && !focus.is_summary_only
            && focus.only.is_empty()
            && focus.skip.is_empty();
        let mut topics = summary::of(release, self.look.now);
        topics.retain(|it| !is_brief || !["Drifted", "Missing"].contains(&it.label));
        self.gap();
        self.say(Style::new().bold(), &heading);
        if !details.lines.is_empty() {
            self.gap();
            self.lines.extend(details.lines);
            self.gap();
            if !is_brief {
                self.say(Style::new().bold(), &heading);
            }
        }
        release
            .notes
            .iter()
            .for_each(|note| self.say(Style::new().yellow(), note));
        self.topics(&topics);
        self.conclusion(release);
    }

    fn details(&mut self, release: &Findings, focus: &Focus, blank: &Page) {
        let mut entries = entries::of(release, focus, blank);
        entries.retain(|_| release.operation != Operation::Why);
        let missing = (!self.is_unabridged)
            .then(|| entries::fit(&mut entries, entries::MOST_LINES))
            .flatten();
        let mut last_was_one_line = false;
        for entry in entries {
            // Objects that take one line each stand together.
            let is_one_line = entry.lines.len() == 1;
            if !(std::mem::replace(&mut last_was_one_line, is_one_line) && is_one_line) {
                self.gap();
            }
            self.lines.extend(entry.lines);
        }
        if let Some(missing) = missing {
            self.gap();
            self.say(Style::new().dim(), &missing);
        }
    }

    fn topics(&mut self, topics: &[Topic]) {
        if !topics.is_empty() {
            self.gap();
        }
        for Topic { label, tone, lines } in topics {
            let style = match tone {
                Tone::Failure => Style::new().red(),
                Tone::Loss => Style::new().magenta(),
                Tone::Caution => Style::new().yellow(),
                Tone::Plain => Style::new(),
            };
            let mut lead = padded(&self.paint(style.bold(), label), LABEL_WIDTH);
            for line in lines {
                self.prose(
                    &std::mem::replace(&mut lead, " ".repeat(LABEL_WIDTH)),
                    Style::new(),
                    line,
                );
            }
        }
    }

    fn conclusion(&mut self, release: &Findings) {
        self.gap();
        if release.operation != Operation::Why {
            self.say(Style::new(), &sentences::totals(release));
        }
        if let Some(verdict) = sentences::verdict(release) {
            let style = match release.is_sound() {
                true if sentences::is_calm(release) => Style::new().green(),
                true => Style::new().yellow(),
                false => Style::new().red().bold(),
            };
            self.say(style, &verdict);
        }
        if let Some(digest) = release.digest.as_ref().filter(|_| release.is_sound()) {
            self.say(Style::new().dim(), &format!("Plan digest: {digest}"));
        }
    }
}
