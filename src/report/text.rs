//! The report for a terminal.

use console::Style;

use super::page::{Page, column_width, padded};
use super::summary::{Tone, Topic};
use super::{Focus, Look, Report, entries, sentences, summary};
use crate::findings::{Findings, Operation};
use crate::util::text::inert;

const LABEL_WIDTH: usize = 10;

pub fn report(report: &Report, look: Look, focus: &Focus) -> String {
    let mut page = report.blank_page(look, focus);
    let is_survey = report.is_survey();
    if is_survey {
        page.table(report);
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

impl Page {
    fn table(&mut self, report: &Report) {
        let heading = ["NAMESPACE", "RELEASE", "REVISION", "STATE", "OBJECTS"].map(String::from);
        let read = report.releases.iter().map(|it| {
            [
                it.namespace.clone(),
                it.name.clone(),
                it.revision.to_string(),
                sentences::state(it),
                sentences::totals(it),
            ]
        });
        let unread = report.unread.iter().map(|it| {
            [
                it.subject.namespace.clone().unwrap_or_default(),
                it.subject.name.clone(),
                "?".into(),
                "unread".into(),
                it.message.clone(),
            ]
        });
        let rows: Vec<_> = [heading]
            .into_iter()
            .chain(read)
            .chain(unread)
            .map(|row| row.map(|cell| inert(&cell).into_owned()))
            .collect();
        if rows.len() == 1 {
            return self.say(Style::new(), "There are no releases.");
        }
        let widths: Vec<_> = (0..4)
            .map(|column| column_width(rows.iter().map(|row| &row[column])))
            .collect();
        for row in rows {
            let style = match row[3].as_str() {
                "STATE" => Style::new().bold(),
                "clean" => Style::new(),
                "drifted" | "leftovers" => Style::new().yellow(),
                _ => Style::new().red(),
            };
            let cells: String = widths
                .iter()
                .zip(&row)
                .map(|(width, cell)| format!("{}   ", padded(cell, *width)))
                .collect();
            self.lines
                .push(self.paint(style, &format!("{cells}{}", row[4].trim_end_matches('.'))));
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
