//! The report for a pull-request comment or a job summary: the release and its verdict, the summary,
//! then folded details by importance.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::page::Page;
use super::summary::{Tone, Topic};
use super::{Focus, Look, Report, entries, sentences, summary};
use crate::findings::{Findings, Operation};
use crate::util::text::{count, inert};

/// A comment is read long after it was written, so it has no relative times.
const LOOK: Look = Look {
    colour: false,
    now: None,
    width: None,
};
/// With `>` encoded, nothing in a name can end the marker.
const ENCODED_IN_MARKER: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// GitHub's limit for a comment. Bytes are counted, which errs on the safe side.
const MOST_CHARACTERS: usize = 65_536;
const ROOM_FOR_NOTICE: usize = 300;

/// When room runs out, the later of these go first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    Verdict,
    BadNews,
    Summary,
    Row,
    Details,
}

struct Piece(Weight, String);

pub fn report(report: &Report, focus: &Focus) -> String {
    let mut pieces = Vec::new();
    let is_survey = report.is_survey();
    if is_survey {
        survey(report, &mut pieces);
    }
    for findings in report
        .releases
        .iter()
        .filter(|release| !is_survey || !sentences::is_clean(release))
    {
        release(findings, &mut pieces);
        details(
            findings,
            focus,
            &report.blank_page(LOOK, focus),
            &mut pieces,
        );
    }
    let marker = marker(report);
    fit(
        pieces,
        MOST_CHARACTERS.saturating_sub(ROOM_FOR_NOTICE + marker.len()),
    ) + &marker
}

/// The same in every report on one release, so that a job can find its comment and update it.
fn marker(report: &Report) -> String {
    let encoded = |name| utf8_percent_encode(name, ENCODED_IN_MARKER);
    let subject = match &report.releases[..] {
        [only] if !report.is_survey() => format!(
            "release={}/{} context={}",
            encoded(&only.namespace),
            encoded(&only.name),
            encoded(&only.context)
        ),
        [first, ..] => format!("releases context={}", encoded(&first.context)),
        [] => "releases".to_owned(),
    };
    format!("\n<!-- helm-drift {subject} -->\n")
}

fn survey(report: &Report, pieces: &mut Vec<Piece>) {
    let mut troubled: Vec<_> = report
        .releases
        .iter()
        .filter(|release| !sentences::is_clean(release))
        .collect();
    let total = count(report.releases.len() + report.unread.len(), "release");
    let verdict = match (troubled.len(), report.unread.len()) {
        (0, 0) => format!("✅ No drift in {total}."),
        (troubled, 0) => format!("⚠️ {troubled} of {total} need a look."),
        (troubled, unread) => {
            format!("❌ {unread} of {total} could not be read, and {troubled} need a look.")
        }
    };
    let heading = format!(
        "## {verdict}\n\n| {} |\n|{}\n",
        sentences::COLUMNS.join(" | "),
        "---|".repeat(sentences::COLUMNS.len())
    );
    pieces.push(Piece(Weight::Verdict, heading));
    pieces.extend(
        report
            .unread
            .iter()
            .map(|it| row(&sentences::cells_of_unread(it))),
    );
    troubled.extend(
        report
            .releases
            .iter()
            .filter(|release| sentences::is_clean(release)),
    );
    pieces.extend(troubled.iter().map(|it| row(&sentences::cells(it))));
}

fn release(release: &Findings, pieces: &mut Vec<Piece>) {
    let (sign, fallback) = if !release.is_sound() {
        ("❌", String::new())
    } else if !release.risks.is_empty() {
        (
            "⚠️",
            format!("{} to accept.", count(release.risks.len(), "risk")),
        )
    } else if !sentences::is_calm(release) {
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
    let verdict = escaped(&sentences::verdict(release).unwrap_or(fallback));
    let digest = release
        .digest
        .as_ref()
        .map(|digest| format!(" Plan digest: `{digest}`"))
        .unwrap_or_default();
    let totals = match release.operation {
        Operation::Why => String::new(),
        _ => sentences::totals(release),
    };
    let [name, heading, totals] =
        [&release.name, &sentences::heading(release), &totals].map(|it| escaped(it));
    pieces.push(Piece(
        Weight::Verdict,
        format!("\n### {name}: {sign} {verdict}\n\n{heading}\n\n{totals}{digest}\n\n"),
    ));

    let notes = Topic {
        label: "Note",
        tone: Tone::Caution,
        lines: release.notes.clone(),
    };
    for Topic { label, tone, lines } in summary::of(release, None).into_iter().chain([notes]) {
        let weight = if tone == Tone::Plain {
            Weight::Summary
        } else {
            Weight::BadNews
        };
        match &lines[..] {
            [] => {}
            [only] => pieces.push(Piece(weight, format!("- **{label}** {}\n", escaped(only)))),
            _ => {
                pieces.push(Piece(Weight::Verdict, format!("- **{label}**\n")));
                // A line that starts with a sign would start a list of its own.
                let item = |line: &String| {
                    format!(
                        "  - {}{}\n",
                        if line.trim().starts_with(['+', '-']) {
                            "\\"
                        } else {
                            ""
                        },
                        escaped(line.trim())
                    )
                };
                pieces.extend(lines.iter().map(|line| Piece(weight, item(line))));
            }
        }
    }
}

fn details(release: &Findings, focus: &Focus, blank: &Page, pieces: &mut Vec<Piece>) {
    let entries = entries::of(release, focus, blank);
    let objects: Vec<_> = entries
        .iter()
        .filter_map(|it| Some((&it.title, it.object?)))
        .collect();
    if !objects.is_empty() {
        pieces.push(Piece(
            Weight::Verdict,
            "\n| Object | What happens | Fields |\n|---|---|---|\n".to_owned(),
        ));
    }
    pieces.extend(
        objects
            .iter()
            .map(|(title, it)| row(&[*title, &sentences::fate(it), &it.changes.len().to_string()])),
    );
    for entry in entries {
        let text = fenced(
            "text",
            &Page {
                lines: entry.lines,
                ..blank.clone()
            }
            .text(),
        );
        pieces.push(Piece(
            Weight::Details,
            format!(
                "\n<details><summary>{}</summary>\n\n{text}\n</details>\n",
                html(&entry.title)
            ),
        ));
    }
}

fn row(cells: &[impl AsRef<str>]) -> Piece {
    Piece(
        Weight::Row,
        format!(
            "| {} |\n",
            cells
                .iter()
                .map(|cell| escaped(cell.as_ref()))
                .collect::<Vec<_>>()
                .join(" | ")
        ),
    )
}

/// Keeps the weightiest pieces that fit, in their order, and says what was cut.
fn fit(pieces: Vec<Piece>, mut room: usize) -> String {
    let mut by_weight: Vec<_> = (0..pieces.len()).collect();
    by_weight.sort_by_key(|index| pieces[*index].0);
    let mut is_kept = vec![false; pieces.len()];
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
        (Weight::BadNews, "warning"),
        (Weight::Summary, "summary line"),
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
