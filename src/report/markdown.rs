//! The report for a pull-request comment or a job summary: the verdict, a table, then folded
//! details.

use jiff::Timestamp;

use super::page::Page;
use super::{Look, Report, summary};
use crate::findings::{Findings, word};
use crate::util::text::{count, inert};

/// GitHub's limit for a comment. Bytes are counted, which errs on the safe side.
const MOST_CHARACTERS: usize = 65_536;
const ROOM_FOR_NOTICE: usize = 300;

/// When room runs out, the later of these go first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    Verdict,
    Warning,
    Row,
    Details,
}

struct Piece(Weight, String);

pub fn report(report: &Report, now: Timestamp) -> String {
    let mut pieces = Vec::new();
    let is_survey = report.is_survey();
    if is_survey {
        survey(report, &mut pieces);
    }
    for findings in report
        .releases
        .iter()
        .filter(|release| !is_survey || !summary::is_clean(release))
    {
        release(
            findings,
            Look { colour: false, now },
            report.shows_objects,
            &mut pieces,
        );
    }
    fit(pieces)
}

fn survey(report: &Report, pieces: &mut Vec<Piece>) {
    let mut troubled: Vec<_> = report
        .releases
        .iter()
        .filter(|release| !summary::is_clean(release))
        .collect();
    let total = count(report.releases.len() + report.unread.len(), "release");
    let verdict = match (troubled.len(), report.unread.len()) {
        (0, 0) => format!("✅ No drift in {total}."),
        (troubled, 0) => format!("⚠️ {troubled} of {total} need a look."),
        (troubled, unread) => {
            format!("❌ {unread} of {total} could not be read, and {troubled} need a look.")
        }
    };
    pieces.push(Piece(
        Weight::Verdict,
        format!("## {verdict}\n\n| Namespace | Release | State | Objects |\n|---|---|---|---|\n"),
    ));
    for unread in &report.unread {
        pieces.push(row(&[
            unread.subject.namespace.as_deref().unwrap_or_default(),
            &unread.subject.name,
            "unread",
            &unread.message,
        ]));
    }
    troubled.extend(
        report
            .releases
            .iter()
            .filter(|release| summary::is_clean(release)),
    );
    pieces.extend(troubled.iter().map(|it| {
        row(&[
            &it.namespace,
            &it.name,
            &summary::state(it),
            &summary::totals(it),
        ])
    }));
}

fn release(release: &Findings, look: Look, is_unabridged: bool, pieces: &mut Vec<Piece>) {
    let (sign, fallback) = if !release.is_sound() {
        ("❌", String::new())
    } else if !release.risks.is_empty() {
        (
            "⚠️",
            format!("{} to accept.", count(release.risks.len(), "risk")),
        )
    } else if !summary::is_calm(release) {
        (
            "⚠️",
            if release.warnings.is_empty() {
                "There are differences.".to_owned()
            } else {
                format!("{} to read.", count(release.warnings.len(), "warning"))
            },
        )
    } else if release.has_differences() {
        ("📝", "There are differences.".to_owned())
    } else {
        ("✅", "Nothing to report.".to_owned())
    };
    let verdict = escaped(&summary::verdict(release).unwrap_or(fallback));
    let digest = release
        .digest
        .as_ref()
        .map(|digest| format!(" Plan digest: `{digest}`"))
        .unwrap_or_default();
    let (heading, totals) = (
        escaped(&summary::heading(release)),
        escaped(&summary::totals(release)),
    );
    pieces.push(Piece(
        Weight::Verdict,
        format!("\n### {sign} {verdict}\n\n{heading}\n\n{totals}{digest}\n\n"),
    ));

    let blockers = release.blockers.iter().map(|it| {
        (
            word(it.reason),
            format!("{}: {}. {}", it.subject, it.message, it.remedy),
        )
    });
    let risks = summary::risks(release)
        .into_iter()
        .map(|(reason, text)| (format!("risk: {reason}"), text));
    let unread = release.unread.iter().map(|it| {
        (
            "unread".to_owned(),
            format!("{}: {}", it.subject, it.message),
        )
    });
    let unverified = summary::unverified(release)
        .into_iter()
        .map(|doubt| ("not verified".to_owned(), doubt));
    let notes = release
        .notes
        .iter()
        .map(|note| ("note".to_owned(), note.clone()));
    let hooks = summary::hooks(release)
        .into_iter()
        .map(|(event, names)| (format!("{event} hooks"), names.join(", ")));
    let warnings = summary::warnings(release)
        .into_iter()
        .map(|(reason, text)| (format!("warning: {reason}"), text));
    let warnings = blockers
        .chain(risks)
        .chain(warnings)
        .chain(unread)
        .chain(unverified)
        .chain(notes)
        .chain(hooks);
    pieces.extend(warnings.map(|(label, text)| {
        Piece(
            Weight::Warning,
            format!("- **{}** {}\n", escaped(&label), escaped(&text)),
        )
    }));

    let objects: Vec<_> = release
        .objects
        .iter()
        .filter(|object| summary::is_listed(object))
        .collect();
    if !objects.is_empty() {
        pieces.push(Piece(
            Weight::Verdict,
            "\n| Object | What happens | Fields |\n|---|---|---|\n".to_owned(),
        ));
    }
    pieces.extend(objects.iter().map(|it| {
        row(&[
            &summary::title(it, release),
            &summary::fate(it),
            &it.changes.len().to_string(),
        ])
    }));
    for object in objects {
        let mut page = Page::new(look, is_unabridged);
        page.object(object, &object.changes.iter().collect::<Vec<_>>(), release);
        let title = html(&summary::title(object, release));
        pieces.push(Piece(
            Weight::Details,
            format!(
                "\n<details><summary>{title}</summary>\n\n{}\n</details>\n",
                fenced("text", &page.text())
            ),
        ));
    }
}

fn row(cells: &[&str]) -> Piece {
    Piece(
        Weight::Row,
        format!(
            "| {} |\n",
            cells
                .iter()
                .map(|cell| escaped(cell))
                .collect::<Vec<_>>()
                .join(" | ")
        ),
    )
}

/// Keeps the weightiest pieces that fit, in their order, and says what was cut.
fn fit(pieces: Vec<Piece>) -> String {
    let mut by_weight: Vec<_> = (0..pieces.len()).collect();
    by_weight.sort_by_key(|index| pieces[*index].0);
    let (mut room, mut is_kept) = (MOST_CHARACTERS - ROOM_FOR_NOTICE, vec![false; pieces.len()]);
    for index in by_weight {
        if let Some(left) = room.checked_sub(pieces[index].1.len()) {
            (room, is_kept[index]) = (left, true);
        }
    }
    let cut = |weight| {
        pieces
            .iter()
            .zip(&is_kept)
            .filter(|(piece, is_kept)| piece.0 == weight && !**is_kept)
            .count()
    };
    let nouns = [
        (Weight::Verdict, "heading"),
        (Weight::Warning, "warning"),
        (Weight::Row, "table row"),
        (Weight::Details, "folded section"),
    ];
    let cuts: Vec<_> = nouns
        .into_iter()
        .filter(|(weight, _)| cut(*weight) > 0)
        .map(|(weight, noun)| count(cut(weight), noun))
        .collect();
    let kept: String = pieces
        .iter()
        .zip(&is_kept)
        .filter(|(_, is_kept)| **is_kept)
        .map(|(piece, _)| piece.1.as_str())
        .collect();
    let notice = (!cuts.is_empty()).then(|| {
        format!(
            "\n**Cut to fit a comment:** {}. The text and JSON reports have everything.\n",
            cuts.join(", ")
        )
    });
    kept.trim_start().to_owned() + &notice.unwrap_or_default()
}

/// Text that Markdown shows as it is: no markup, link, mention or reference.
fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for character in inert(text).chars() {
        match character {
            '<' | '>' | '&' => escaped.push_str(&html(&character.to_string())),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '!' => {
                escaped.extend(['\\', character])
            }
            // GitHub finds these in the rendered text, so only an invisible break stops it.
            '@' | '#' => escaped.extend([character, '\u{200b}']),
            _ => escaped.push(character),
        }
    }
    escaped
        .replace("://", ":\u{200b}//")
        .replace("www.", "www\u{200b}.")
}

fn html(text: &str) -> String {
    inert(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('@', "@\u{200b}")
}

/// In a fence that is longer than any run of backticks inside.
pub fn fenced(language: &str, text: &str) -> String {
    let longest = text
        .split(|character| character != '`')
        .map(str::len)
        .max()
        .unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{text}{fence}\n")
}
