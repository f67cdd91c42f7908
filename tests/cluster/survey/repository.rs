//! Where the survey gets its charts: a Helm repository, or a git clone with a tag for each version.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use regex::Regex;
use serde_json::{Value, json};

use crate::support::{Run, Sandbox};

type Version = [u64; 3];

pub struct Repository {
    location: String,
    /// For each chart, the tag or the number of each released version.
    pub charts: BTreeMap<String, BTreeMap<Version, String>>,
}

impl Repository {
    pub fn open(location: &str, sandbox: &Sandbox) -> Self {
        let mut repository = Self {
            location: location.to_owned(),
            charts: BTreeMap::new(),
        };
        let tags: Vec<String> = if repository.is_git() {
            repository
                .git(&["tag"])
                .run()
                .succeeds()
                .stdout
                .lines()
                .map(String::from)
                .collect()
        } else {
            sandbox
                .helm(&["repo", "add", "surveyed", location])
                .succeeds();
            let found = sandbox
                .helm(&["search", "repo", "surveyed/", "--versions", "-o", "json"])
                .succeeds()
                .json();
            let tag = |it: &Value| {
                format!("{}-{}", it["name"], it["version"])
                    .replace('"', "")
                    .replace("surveyed/", "")
            };
            found.as_array().unwrap().iter().map(tag).collect()
        };
        let form = Regex::new(r"^(.+?)[-/](v?(\d+)\.(\d+)\.(\d+))$").unwrap();
        for found in tags.iter().filter_map(|it| form.captures(it)) {
            let (tag, [chart, number, major, minor, patch]) = found.extract();
            let name = if repository.is_git() { tag } else { number };
            let versions = repository.charts.entry(chart.to_owned()).or_default();
            versions.insert(
                [major, minor, patch].map(|it| it.parse().unwrap()),
                name.to_owned(),
            );
        }
        repository
    }

    fn is_git(&self) -> bool {
        !self.location.starts_with("http://") && !self.location.starts_with("https://")
    }

    fn git(&self, words: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.args(["-C", &self.location]).args(words);
        command
    }

    /// The last version of the previous major series, or else of the previous minor one, and the
    /// newest.
    pub fn pair(&self, chart: &str) -> [&str; 2] {
        let versions = self
            .charts
            .get(chart)
            .unwrap_or_else(|| panic!("the repository has no chart {chart}"));
        let (newest, its_name) = versions.last_key_value().unwrap();
        let before = |parts: usize| {
            versions
                .iter()
                .rfind(|(it, _)| it[..parts] < newest[..parts])
        };
        [
            before(1)
                .or(before(2))
                .or(versions.first_key_value())
                .unwrap()
                .1,
            its_name,
        ]
    }

    /// Puts that version into the new folder `folder/chart`, if it can be had.
    pub fn unpack(
        &self,
        chart: &str,
        version: &str,
        folder: &Path,
        sandbox: &Sandbox,
    ) -> Option<String> {
        let root = folder.join(chart);
        let path = root.to_str().unwrap().to_owned();
        if !self.is_git() {
            let words = [
                "pull",
                &format!("surveyed/{chart}"),
                "--version",
                version,
                "--untar",
                "--untardir",
                folder.to_str().unwrap(),
            ];
            return (sandbox.helm(&words).code == Some(0)).then_some(path);
        }
        let files = self
            .git(&["ls-tree", "-r", "--name-only", version])
            .run()
            .stdout;
        let homes = files
            .lines()
            .filter_map(|it| it.strip_suffix("/Chart.yaml"));
        let home = homes
            .filter(|it| it.rsplit('/').next() == Some(chart))
            .min_by_key(|it| it.len())?;
        fs::create_dir_all(&root).unwrap();
        let archive = format!("{path}.tar");
        self.git(&["archive", "-o", &archive, &format!("{version}:{home}")])
            .run()
            .succeeds();
        Command::new("tar")
            .args(["-xf", &archive, "-C", &path])
            .run()
            .succeeds();
        fs::remove_file(archive).unwrap();
        self.add_dependencies(&root, version, sandbox);
        Some(path)
    }

    /// A clone has no subcharts. Those that this repository has are added, at their locked
    /// versions, and the others are left out.
    fn add_dependencies(&self, root: &Path, tag: &str, sandbox: &Sandbox) {
        let read = |name: &str| -> Value {
            serde_yaml::from_str(&fs::read_to_string(root.join(name)).unwrap_or_default())
                .unwrap_or_default()
        };
        let (mut metadata, lock) = (read("Chart.yaml"), read("Chart.lock"));
        let Some(dependencies) = metadata["dependencies"].as_array_mut() else {
            return;
        };
        dependencies.retain_mut(|dependency| {
            let name = dependency["name"].as_str().unwrap().to_owned();
            let locked = lock["dependencies"]
                .as_array()
                .into_iter()
                .flatten()
                .find(|it| it["name"] == name);
            let tags = self
                .charts
                .get(&name)
                .into_iter()
                .flat_map(BTreeMap::values);
            let locked = locked
                .and_then(|it| it["version"].as_str())
                .and_then(|number| {
                    tags.into_iter()
                        .find(|it| it.ends_with(&format!("-{number}")))
                });
            dependency["version"] = json!(">=0.0.0-0");
            let charts = root.join("charts");
            charts.join(&name).exists()
                || self
                    .unpack(&name, locked.map_or(tag, String::as_str), &charts, sandbox)
                    .is_some()
        });
        fs::write(root.join("Chart.yaml"), metadata.to_string()).unwrap();
        let _ = fs::remove_file(root.join("Chart.lock"));
    }
}
