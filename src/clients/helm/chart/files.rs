//! Reads a chart's folder or archive: its settings, templates and CRDs, and a fingerprint of all
//! its files.

use std::fs;
use std::io::{Error, Read, Result};
use std::path::Path;

use flate2::read::GzDecoder;

use super::fingerprint::Fingerprint;
use super::ignore::IgnoreRules;
use crate::plan::helm::chance::Chance;

/// Twice what Helm unpacks for one chart.
const LARGEST_ARCHIVE_MIB: u64 = 200;
/// Ends a loop of links, or of archives.
const DEEPEST_NESTING: usize = 40;

/// The files that say which subcharts are enabled.
pub const SETTINGS: [&str; 3] = ["Chart.yaml", "requirements.yaml", "values.yaml"];

/// Paths within the chart, and contents, in the order in which Helm loads them. A packed subchart
/// appears unpacked, as a folder with the archive's name.
pub type Files = Vec<(String, Vec<u8>)>;

#[derive(Default)]
pub struct Contents {
    pub files: Files,
    pub fingerprint: Fingerprint,
    pub chance: Chance,
    /// Of all the files so far.
    size: u64,
}

pub fn read(chart: &Path) -> Result<Contents> {
    let mut contents = Contents::default();
    if chart.is_dir() {
        let rules =
            IgnoreRules::parse(&fs::read_to_string(chart.join(".helmignore")).unwrap_or_default());
        read_folder(chart, "", &rules, &mut contents)?;
    } else {
        read_archive(&mut fs::File::open(chart)?, "", &mut contents)?;
    }
    Ok(contents)
}

/// The rest of `path` inside the innermost subchart that it leads into, unless Helm skips that
/// subchart.
fn within_subchart(mut path: &str) -> Option<&str> {
    while let Some((subchart, rest)) = path
        .strip_prefix("charts/")
        .and_then(|rest| rest.split_once('/'))
    {
        if subchart.starts_with(['_', '.']) {
            return None;
        }
        path = rest;
    }
    Some(path)
}

fn read_folder(
    folder: &Path,
    prefix: &str,
    rules: &IgnoreRules,
    contents: &mut Contents,
) -> Result<()> {
    check_depth(prefix)?;
    let mut entries = folder.read_dir()?.collect::<Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let (location, path) = (
            entry.path(),
            format!("{prefix}{}", entry.file_name().display()),
        );
        if rules.ignores(&path, location.is_dir()) {
            continue;
        }
        let as_folder = format!("{path}/");
        if location.is_dir() && within_subchart(&as_folder).is_some() {
            read_folder(&location, &as_folder, rules, contents)?;
        } else if location.is_file() {
            take(path, &mut fs::File::open(location)?, contents)?;
        }
    }
    Ok(())
}

fn read_archive(packed: &mut dyn Read, prefix: &str, contents: &mut Contents) -> Result<()> {
    check_depth(prefix)?;
    let mut archive = tar::Archive::new(GzDecoder::new(packed));
    for entry in archive.entries()? {
        let mut entry = entry?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
        // The first part is the archive's one top folder.
        let parts: Vec<&str> = name
            .split('/')
            .skip(1)
            .filter(|part| !["", "."].contains(part))
            .collect();
        let path = format!("{prefix}{}", parts.join("/"));
        if entry.header().entry_type().is_file() {
            take(path, &mut entry, contents)?;
        }
    }
    Ok(())
}

fn is_packed_subchart(path: &str) -> bool {
    path.ends_with(".tgz") && within_subchart(&format!("{path}/")) == Some("")
}

fn is_wanted(path: &str, content: &[u8]) -> bool {
    let is_manifest = [".yaml", ".yml", ".json"]
        .iter()
        .any(|ending| path.to_lowercase().ends_with(ending));
    // A template can evaluate any other file with `tpl`.
    let reads_values =
        || !path.ends_with(".md") && str::from_utf8(content).is_ok_and(|it| it.contains(".Values"));
    let is_needed = |inner: &str| match inner.split_once('/') {
        Some(("crds", _)) => is_manifest,
        Some(("templates", _)) => true,
        _ => SETTINGS.contains(&inner) || reads_values(),
    };
    within_subchart(path).is_some_and(is_needed)
}

fn take(path: String, source: &mut dyn Read, contents: &mut Contents) -> Result<()> {
    if is_packed_subchart(&path) {
        return read_archive(source, &format!("{path}/"), contents);
    }
    let room = (LARGEST_ARCHIVE_MIB << 20).saturating_sub(contents.size);
    let mut content = Vec::new();
    if source.take(room).read_to_end(&mut content)? as u64 == room {
        return Err(Error::other(format!(
            "its files take more than {LARGEST_ARCHIVE_MIB} MiB"
        )));
    }
    contents.size += content.len() as u64;
    if let Some(inner) = within_subchart(&path) {
        contents
            .fingerprint
            .add(inner, inner.len() == path.len(), &content);
        contents.chance.add(inner, &content);
    }
    if is_wanted(&path, &content) {
        contents.files.push((path, content));
    }
    Ok(())
}

fn check_depth(prefix: &str) -> Result<()> {
    match prefix.matches('/').count() {
        ..=DEEPEST_NESTING => Ok(()),
        _ => Err(Error::other(format!(
            "its folders nest more than {DEEPEST_NESTING} deep"
        ))),
    }
}
