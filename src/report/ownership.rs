//! A change of ownership as text and as Markdown.

use super::markdown::fenced;
use super::sentences::grouped;
use crate::repair::ownership::{Action, Ownership, What};
use crate::util::text::{count, inert, revisions, some_of};

const MOST_NAMED: usize = 8;

/// What would be written, in that order, and what to mind.
pub fn findings(ownership: &Ownership, context: &str) -> String {
    let heading = format!(
        "{} in {} (context {context})",
        title(ownership),
        ownership.namespace
    );
    let writes = ownership
        .writes
        .iter()
        .map(|it| line(&it.what, &ownership.namespace));
    let writes = grouped(writes).into_iter().map(|((lead, rest), numbers)| {
        let mut numbers: Vec<_> = numbers.into_iter().flatten().collect();
        numbers.sort_unstable();
        match &numbers[..] {
            [] => format!("{lead}  {rest}"),
            numbers => format!("{lead}, {}  {rest}", revisions(numbers)),
        }
    });
    let warnings = ownership.warnings.iter().map(|it| format!("! {it}"));
    let totals = match ownership.writes.len() {
        0 => "There is nothing left to do.".to_owned(),
        _ => format!("This writes {}. No object is deleted.", tally(ownership)),
    };
    let parts: [Vec<String>; 4] = [
        vec![heading],
        writes.collect(),
        warnings.collect(),
        vec![totals],
    ];
    let parts = parts.iter().filter(|it| !it.is_empty());
    let text = |lines: &Vec<String>| {
        lines
            .iter()
            .map(|it| format!("{}\n", inert(it)))
            .collect::<String>()
    };
    parts.map(text).collect::<Vec<_>>().join("\n")
}

/// The words of the heading and of the question.
pub fn title(
    Ownership {
        action,
        release,
        to,
        ..
    }: &Ownership,
) -> String {
    let to = to.as_deref().unwrap_or_default();
    match action {
        Action::Move => format!("Move objects from {release} to {to}"),
        Action::Rename => format!("Rename {release} to {to}"),
        Action::Forget => format!("Forget {release}"),
        Action::Undo => format!("Restore {release}"),
    }
}

/// What was written.
pub fn results(ownership: &Ownership) -> String {
    let written = ownership.writes.iter().filter(|it| it.written).count();
    match &ownership.error {
        Some(error) => format!(
            "✗ Write {} of {} failed: {}\n",
            written + 1,
            ownership.writes.len(),
            inert(error)
        ),
        None if written == 0 => String::new(),
        None => format!("Wrote {}.\n", tally(ownership)),
    }
}

pub fn markdown(ownership: &Ownership, context: &str) -> String {
    fenced(
        "diff",
        &(findings(ownership, context) + &results(ownership)),
    )
}

fn tally(ownership: &Ownership) -> String {
    let marks = ownership
        .writes
        .iter()
        .filter(|it| matches!(it.what, What::Mark { .. }))
        .count();
    format!(
        "{} and the ownership marks of {}",
        count(ownership.writes.len() - marks, "record"),
        count(marks, "object")
    )
}

/// The two halves of a write's line, and its revision, which goes between them.
fn line(what: &What, home: &str) -> ((String, String), Option<u64>) {
    let owner = |it: &Option<String>| {
        let name = it.as_deref().unwrap_or("no release");
        name.strip_prefix(&format!("{home}/"))
            .unwrap_or(name)
            .to_owned()
    };
    match what {
        What::Mark {
            kind,
            namespace,
            name,
            from,
            to,
        } => {
            let elsewhere = namespace
                .iter()
                .filter(|it| *it != home)
                .map(|it| format!(" in {it}"));
            let lead = format!("~ {kind}/{name}{}", elsewhere.collect::<String>());
            (
                (lead, format!("owner: {} → {}", owner(from), owner(to))),
                None,
            )
        }
        What::CreateRecord { release, revision } => (
            (format!("+ Release {release}"), "create".into()),
            Some(*revision),
        ),
        What::DeleteRecord { release, revision } => (
            (format!("- Release {release}"), "delete".into()),
            Some(*revision),
        ),
        What::EditRecord {
            release,
            revision,
            gains,
            loses,
        } => {
            let parts = [("lists", gains), ("no longer lists", loses)]
                .into_iter()
                .filter(|(_, it)| !it.is_empty());
            let parts: Vec<_> = parts
                .map(|(verb, it)| format!("{verb} {}", some_of(it, MOST_NAMED)))
                .collect();
            (
                (format!("~ Release {release}"), parts.join(", and ")),
                Some(*revision),
            )
        }
    }
}
