//! The report as text and as Markdown.

use std::collections::BTreeSet;

use console::Style;
use jiff::Timestamp;

use super::markdown::fenced;
use super::page::Page;
use super::{Look, ownership};
use crate::release::Status;
use crate::repair::Obstacle;
use crate::repair::outcome::{Object, Problem, Release, Report, Stuck};
use crate::util::text::{ago, count, inert, revisions, some_of};

/// What was found, and what would be written.
pub fn findings(report: &Report) -> String {
    if let Some(it) = &report.ownership {
        return ownership::findings(it, &report.context);
    }
    let mut text = table(report).map(|it| it + "\n").unwrap_or_default();
    for release in report
        .releases
        .iter()
        .filter(|release| is_worth_showing(release))
    {
        text += &format!(
            "{}\n\n{}\n",
            inert(&heading(report, release)),
            body(report, release)
        );
    }
    text + &inert(&totals(report)) + "\n"
}

/// What was written. `shown` is the number of errors that each release had beforehand.
pub fn results(report: &Report, shown: &[usize]) -> String {
    if let Some(it) = &report.ownership {
        return ownership::results(it);
    }
    let mut lines = Vec::new();
    for (release, shown) in report.releases.iter().zip(shown) {
        for problem in &release.errors[*shown..] {
            lines.push(format!("{} in {}:", release.name, release.namespace));
            lines.extend(problem_lines(problem));
        }
    }
    lines.push(written(report));
    lines
        .iter()
        .map(|line| format!("{}\n", inert(line)))
        .collect()
}

/// Whatever comes from a chart or a cluster stands inside a fence, where it can only be text.
pub fn markdown(report: &Report) -> String {
    let mut text = String::from("### release-fix\n\n");
    text.extend(table(report).map(|it| fenced("text", &it) + "\n"));
    for release in report
        .releases
        .iter()
        .filter(|release| is_worth_showing(release))
    {
        // A diff block colours by the first column, which is where the lines of a diff go.
        let body = body(report, release).replace(&format!("\n{DIFF_MARGIN}"), "\n");
        text += &fenced(
            "diff",
            &format!("{}\n\n{body}", inert(&heading(report, release))),
        );
        text.push('\n');
    }
    text += &match &report.ownership {
        Some(it) => ownership::markdown(it, &report.context),
        None => format!("{}\n", totals(report)),
    };
    if report
        .releases
        .iter()
        .flat_map(|release| &release.records)
        .any(|record| record.written)
    {
        text += &format!("\n{}\n", written(report));
    }
    if let Some(undo) = &report.undo {
        text += &format!("\nTo undo:\n\n{}", fenced("sh", &format!("{undo}\n")));
    }
    text
}

/// Before a cluster's upgrade, a line for each release.
fn table(report: &Report) -> Option<String> {
    if report.target_version.is_none() || report.releases.is_empty() {
        return None;
    }
    let row = |release: &Release| {
        let waits = release
            .objects
            .iter()
            .any(|it| it.reason == Some(Obstacle::AfterUpgrade));
        let states = [
            (release.has_failed(), "needs a hand"),
            (release.skipped, "left to Flux"),
            (!release.records.is_empty(), "to repair"),
            (waits, "to repair after the upgrade"),
            (release.stuck.is_some(), "locked"),
        ];
        let state = states
            .into_iter()
            .find(|(applies, _)| *applies)
            .map_or("ready", |(_, state)| state);
        let apis: BTreeSet<_> = release
            .objects
            .iter()
            .map(|it| format!("{} {}", it.api_version, it.kind))
            .collect();
        (
            Style::new(),
            [
                release.namespace.clone(),
                release.name.clone(),
                state.to_owned(),
                some_of(&Vec::from_iter(apis), 3),
            ],
        )
    };
    let mut page = Page::new(
        Look {
            colour: false,
            now: None,
            width: None,
        },
        false,
    );
    page.table(
        ["Namespace", "Release", "State", "Removed APIs"],
        report.releases.iter().map(row).collect(),
    );
    Some(page.text())
}

const DIFF_MARGIN: &str = "      ";

fn is_worth_showing(release: &Release) -> bool {
    release.needs_repair() || !release.errors.is_empty() || !release.warnings.is_empty()
}

fn heading(report: &Report, release: &Release) -> String {
    let context = if report.context.is_empty() {
        String::new()
    } else {
        format!(" (context {})", report.context)
    };
    format!("Release {} in {}{context}", release.name, release.namespace)
}

fn body(report: &Report, release: &Release) -> String {
    let mut text = String::new();
    let say = |text: &mut String, line: &str| *text += &format!("{}\n", inert(line));
    for object in &release.objects {
        say(&mut text, &object_line(object));
        object
            .notes
            .iter()
            .for_each(|note| say(&mut text, &format!("    {note}")));
        for diff in object
            .diffs
            .iter()
            .map(|index| &release.diffs[*index])
            .filter(|_| !release.skipped)
        {
            if diff.revisions != object.revisions {
                say(
                    &mut text,
                    &format!("    In {}:", revisions(&diff.revisions)),
                );
            }
            // These are inert already, and may be coloured.
            text.extend(
                diff.lines
                    .iter()
                    .map(|line| format!("{DIFF_MARGIN}{line}\n")),
            );
        }
        if !object.diffs.is_empty() && !release.skipped {
            text.push('\n');
        }
    }
    let mut lines = release.stuck.as_ref().map(stuck_lines).unwrap_or_default();
    for record in release.records.iter().filter(|_| report.is_undo) {
        let parts: Vec<&str> = record.parts.iter().map(|part| part.name()).collect();
        lines.push(format!(
            "~ Revision {}  restore its {}",
            record.revision,
            parts.join(", ")
        ));
    }
    if let Some(owner) = release
        .managed_by
        .as_ref()
        .filter(|_| release.needs_repair())
    {
        lines.push(format!(
            "! Flux manages this release (HelmRelease {owner}), and upgrades it once its last record changes."
        ));
        lines.extend(
            release
                .skipped
                .then(|| "    Left out. Name the release, or give --include-managed.".to_owned()),
        );
    }
    lines.extend(
        release
            .warnings
            .iter()
            .map(|warning| format!("! {warning}")),
    );
    lines.extend(release.errors.iter().flat_map(problem_lines));
    lines.iter().for_each(|line| say(&mut text, line));
    format!("{}\n", text.trim_end_matches('\n'))
}

fn object_line(object: &Object) -> String {
    let mark = match (&object.to, object.reason) {
        (Some(_), _) => '~',
        (None, None) => '-',
        (None, Some(Obstacle::AfterUpgrade)) => '!',
        (None, Some(_)) => '✗',
    };
    let removed = object
        .removed_in
        .as_ref()
        .map(|version| format!("removed in {version}; "))
        .unwrap_or_default();
    format!(
        "{mark} {}  ({removed}{})",
        object.summary(),
        revisions(&object.revisions)
    )
}

fn stuck_lines(stuck: &Stuck) -> Vec<String> {
    let since = stuck.since.as_ref().and_then(|since| since.parse().ok());
    let since = since
        .map(|since| format!(", begun {}", ago(since, Timestamp::now())))
        .unwrap_or_default();
    let Stuck {
        revision, status, ..
    } = stuck;
    if !stuck.unlock {
        let advice = (!stuck.is_requested)
            .then(|| "    If that operation is dead, --unlock marks it failed.".to_owned());
        let state = format!("! Revision {revision} is {status}{since}, which stops upgrades.");
        return [state].into_iter().chain(advice).collect();
    }
    let mut lines = vec![
        format!("~ Revision {revision}  {status} → failed{since}"),
        "    Age does not prove that the operation is dead, and this does not stop one that is running.".to_owned(),
    ];
    if !stuck.leftovers.is_empty() {
        lines.push(match stuck.deployed_revision {
            Some(deployed) if *status != Status::Uninstalling => {
                format!("    It left these behind. Revision {deployed} lacks them, so no upgrade will remove them:")
            }
            _ => "    It left these in the cluster:".to_owned(),
        });
    }
    lines.extend(stuck.leftovers.iter().map(|object| {
        let place = object
            .namespace
            .as_ref()
            .map(|namespace| format!(" in {namespace}"))
            .unwrap_or_default();
        let doubt = if object.verified {
            ""
        } else {
            " (could not be read, so it may not exist)"
        };
        format!("     {}/{}{place}{doubt}", object.kind, object.name)
    }));
    lines
}

fn problem_lines(problem: &Problem) -> Vec<String> {
    let place = problem
        .revision
        .map(|revision| format!("Revision {revision}: "))
        .unwrap_or_default();
    let remedy = problem.remedy.iter().map(|remedy| format!("    {remedy}"));
    [format!("✗ {place}{}", problem.message)]
        .into_iter()
        .chain(remedy)
        .collect()
}

fn totals(report: &Report) -> String {
    let releases = |test: fn(&Release) -> bool| {
        report
            .releases
            .iter()
            .filter(|release| test(release))
            .count()
    };
    let records: usize = report
        .releases
        .iter()
        .map(|release| release.records.len())
        .sum();
    let verb = if report.is_undo { "restore" } else { "repair" };
    let ahead = report
        .target_version
        .as_ref()
        .map(|version| format!(" for Kubernetes {version}"))
        .unwrap_or_default();
    let checked = format!("{} checked{ahead}", count(report.releases.len(), "release"));
    let waits = |release: &Release| {
        release
            .objects
            .iter()
            .any(|object| object.reason == Some(Obstacle::AfterUpgrade))
    };
    let tallies = [
        (
            releases(|release| !release.records.is_empty()),
            format!("to {verb} ({})", count(records, "record")),
        ),
        (releases(waits), "to repair after the upgrade".to_owned()),
        (
            releases(|release| release.stuck.as_ref().is_some_and(|stuck| !stuck.unlock)),
            "still locked".to_owned(),
        ),
        (
            releases(|release| release.skipped),
            "left to Flux".to_owned(),
        ),
        (releases(Release::has_failed), "with errors".to_owned()),
    ];
    let tallies = tallies
        .iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, what)| format!("{number} {what}"));
    match tallies.collect::<Vec<_>>().join(", ") {
        tallies if tallies.is_empty() => format!("{checked}: nothing to {verb}."),
        tallies => format!("{checked}: {tallies}."),
    }
}

fn written(report: &Report) -> String {
    let records = report.releases.iter().flat_map(|release| &release.records);
    let (planned, written) = (
        records.clone().count(),
        records.filter(|record| record.written).count(),
    );
    let verb = if report.is_undo {
        "Restored"
    } else {
        "Repaired"
    };
    let share = if written == planned {
        String::new()
    } else {
        format!("{written} of ")
    };
    format!("{verb} {share}{}.", count(planned, "record"))
}
