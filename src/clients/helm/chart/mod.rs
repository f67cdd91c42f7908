//! What a rendered record does not hold of a chart: its subcharts, and the objects in `crds/`.
//!
//! See `CRDObjects` in Helm's `pkg/chart/v2/chart.go`, and `ProcessDependencies` in
//! `util/dependencies.go` beside it.

mod files;
mod fingerprint;
mod ignore;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use self::files::{Files, SETTINGS};
pub use self::ignore::IgnoreRules;
use super::render::{ChartSettings, as_yaml_safe_json, field};
use super::{Args, Helm, private_folder};
use crate::k8s::object::{ObjectId, items};
use crate::k8s::yaml::{self, Allowance};
use crate::plan::helm::chance::Chance;
use crate::plan::values::unused::ChartOutline;
use crate::redact::secret_values;
use crate::release::{Record, manifest};
use crate::util::error::{Error, Result};

/// Starts the one line of the file that stands for a chart's CRDs when Helm is asked which charts
/// are enabled.
const MARKER: &str = "crdsOfChart: ";

/// A chart and all its subcharts, enabled or not.
pub struct ChartFiles {
    chart: Arc<Chart>,
    /// By [`Chart::number`]. A file that does not parse matters only if its chart is enabled.
    objects: Vec<Result<Vec<Value>>>,
    fingerprint: Vec<u8>,
}

struct Chart {
    number: usize,
    metadata: Value,
    settings: Files,
    templates: String,
    has_own_crds: bool,
    subcharts: Vec<Chart>,
}

impl ChartFiles {
    /// Reads a chart's folder or archive. This blocks. `on_chance` is called early, before the CRDs
    /// are parsed.
    pub fn read(location: &Path, on_chance: impl FnOnce(Chance)) -> Result<Self> {
        let contents = files::read(location).map_err(|error| {
            Error::from(error)
                .context("cannot read the chart")
                .hint("check that `helm lint` accepts it")
        })?;
        on_chance(contents.chance);
        let mut objects = Vec::new();
        let chart = Chart::assemble(contents.files, &mut objects, &mut Allowance::default());
        Ok(Self {
            chart: Arc::new(chart),
            objects,
            fingerprint: contents.fingerprint.finish(),
        })
    }

    /// A hash of the whole chart, subcharts included, which its files were read for too.
    pub fn fingerprint(&self) -> &[u8] {
        &self.fingerprint
    }

    /// A function that parses the values of each chart, for a thread of its own.
    pub fn outline(&self) -> impl FnOnce() -> ChartOutline + Send + use<> {
        let chart = self.chart.clone();
        move || chart.outline()
    }

    /// Those of every subchart, since only rendering tells which are enabled.
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.objects.iter().flatten().flatten()
    }
}

impl Helm {
    /// The objects that an install of `rendered` takes from `crds/`, in Helm's order, each once.
    pub async fn chart_crds(
        &self,
        args: &Args,
        mut crds: ChartFiles,
        rendered: &Record,
    ) -> Result<Vec<Value>> {
        let mut enabled = Vec::new();
        let stored = || field::<ChartSettings>(rendered, "chart");
        let has_choice = crds.chart.subcharts.iter().any(Chart::has_crds);
        let left_enabled = if has_choice {
            stored().metadata["dependencies"].take()
        } else {
            Value::Null
        };
        if crds
            .chart
            .list_enabled(Some(&left_enabled), &mut enabled)
            .is_none()
        {
            let defaults = args.is_set("reuse-values").then(|| stored().values);
            enabled = self
                .ask_which_are_enabled(&crds.chart, defaults, field(rendered, "config"))
                .await?;
        }
        let mut objects = Vec::new();
        for number in enabled {
            if let Some(found) = crds.objects.get_mut(number) {
                objects.extend(std::mem::replace(found, Ok(Vec::new()))?);
            }
        }
        let mut seen = HashSet::new();
        objects.retain(|object| seen.insert(ObjectId::of(object)));
        Ok(objects)
    }

    /// Renders a copy of the chart that has no templates, which is quick and needs no cluster.
    async fn ask_which_are_enabled(
        &self,
        chart: &Chart,
        defaults: Option<Value>,
        config: Value,
    ) -> Result<Vec<usize>> {
        let folder = private_folder()?;
        chart.write_outline(folder.path())?;
        if let Some(defaults) = defaults {
            fs::write(
                folder.path().join("values.yaml"),
                as_yaml_safe_json(&defaults),
            )?;
        }
        let mut command = self.command();
        command
            .args(["template", "outline", "--include-crds", "--values=-"])
            .arg(folder.path());
        let output = self
            .capture(&mut command, as_yaml_safe_json(&config).as_bytes())
            .await?;
        self.conclude(&output, "cannot tell which subcharts are enabled", || {
            secret_values(&config)
        })?;
        let printed = String::from_utf8_lossy(&output.stdout);
        Ok(printed
            .lines()
            .filter_map(|line| line.strip_prefix(MARKER)?.parse().ok())
            .collect())
    }
}

impl Chart {
    fn assemble(
        files: Files,
        objects: &mut Vec<Result<Vec<Value>>>,
        allowance: &mut Allowance,
    ) -> Self {
        let (mut settings, mut crds, mut subcharts) =
            (Files::new(), Files::new(), BTreeMap::<String, Files>::new());
        let mut templates = String::new();
        for (path, content) in files {
            match path
                .strip_prefix("charts/")
                .and_then(|rest| rest.split_once('/'))
            {
                Some((name, inner)) => subcharts
                    .entry(name.to_owned())
                    .or_default()
                    .push((inner.to_owned(), content)),
                None if SETTINGS.contains(&path.as_str()) => settings.push((path, content)),
                None if path.starts_with("crds/") => crds.push((path, content)),
                None => templates.extend([&*text(&content), "\n"]),
            }
        }
        let parsed = |name| parsed(&settings, name);
        let mut metadata = parsed("Chart.yaml").unwrap_or_else(|| json!({}));
        if let Some(mut requirements) =
            parsed("requirements.yaml").filter(|file| file["dependencies"].is_array())
        {
            metadata["dependencies"] = requirements["dependencies"].take();
        }
        let number = objects.len();
        let name = metadata["name"].as_str().unwrap_or_default();
        objects.push(
            crds.iter()
                .try_fold(Vec::new(), |mut all, (path, content)| {
                    let found = manifest::objects_within(&text(content), allowance);
                    all.extend(found.map_err(|error| error.context(format!("{name}/{path}")))?);
                    Ok(all)
                }),
        );
        let subcharts = subcharts
            .into_values()
            .map(|files| Self::assemble(files, objects, allowance))
            .collect();
        Self {
            number,
            metadata,
            settings,
            templates,
            has_own_crds: !crds.is_empty(),
            subcharts,
        }
    }

    fn outline(&self) -> ChartOutline {
        ChartOutline {
            metadata: self.metadata.clone(),
            defaults: parsed(&self.settings, "values.yaml").unwrap_or_default(),
            templates: self.templates.clone(),
            subcharts: self.subcharts.iter().map(Self::outline).collect(),
        }
    }

    fn has_crds(&self) -> bool {
        self.has_own_crds || self.subcharts.iter().any(Self::has_crds)
    }

    /// Lists the enabled charts, or gives up where only Helm can tell. `left_enabled` is the
    /// dependencies that rendering left in the record, which has them for the top chart alone.
    fn list_enabled(&self, left_enabled: Option<&Value>, enabled: &mut Vec<usize>) -> Option<()> {
        enabled.push(self.number);
        let declared = items(&self.metadata["dependencies"]);
        let with_crds = || self.subcharts.iter().filter(|subchart| subchart.has_crds());
        for subchart in
            with_crds().filter(|subchart| !declared.iter().any(|entry| subchart.is_named_by(entry)))
        {
            subchart.list_enabled(None, enabled)?;
        }
        for entry in declared {
            let Some(subchart) = with_crds().find(|subchart| subchart.is_named_by(entry)) else {
                continue;
            };
            let alias = entry
                .get("alias")
                .filter(|alias| alias.as_str().is_some_and(|alias| !alias.is_empty()));
            // Helm pairs an entry with a subchart by version range, and an alias applies only if
            // they pair.
            if self
                .subcharts
                .iter()
                .filter(|other| other.is_named_by(entry))
                .count()
                > 1
                || (alias.is_some() && entry["version"] != subchart.metadata["version"])
            {
                return None;
            }
            let is_enabled = match left_enabled {
                Some(left) => items(left)
                    .iter()
                    .any(|left| &left["name"] == alias.unwrap_or(&entry["name"])),
                None if entry["condition"].is_null() && entry["tags"].is_null() => true,
                None => return None,
            };
            if is_enabled {
                subchart.list_enabled(None, enabled)?;
            }
        }
        Some(())
    }

    fn is_named_by(&self, dependency: &Value) -> bool {
        self.metadata["name"] == dependency["name"]
    }

    fn write_outline(&self, folder: &Path) -> std::io::Result<()> {
        fs::create_dir_all(folder.join("crds"))?;
        fs::write(
            folder.join("crds/marker.yaml"),
            format!("{MARKER}{}\n", self.number),
        )?;
        for (name, content) in &self.settings {
            fs::write(folder.join(name), content)?;
        }
        // Without a cluster, Helm would hold this against a version of its own.
        let mut metadata = self.metadata.clone();
        metadata["kubeVersion"] = Value::Null;
        fs::write(folder.join("Chart.yaml"), as_yaml_safe_json(&metadata))?;
        self.subcharts.iter().try_for_each(|chart| {
            chart.write_outline(&folder.join(format!("charts/{}", chart.number)))
        })
    }
}

/// Helm reports a file here that does not parse, when it renders.
fn parsed(settings: &Files, name: &str) -> Option<Value> {
    let (_, content) = settings.iter().find(|(path, _)| path == name)?;
    yaml::parse(&text(content)).ok().filter(Value::is_object)
}

fn text(content: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(
        content
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(content),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_crd_files_of_a_chart_and_its_subcharts_share_the_limits() {
        // Its aliases expand to 40 MiB of the 64.
        let file = format!(
            "apiVersion: v1\nkind: A\na: &a {}\nb: [{}]\n",
            "x".repeat(1 << 20),
            ["*a"; 40].join(",")
        );
        let files = ["crds/a.yaml", "charts/sub/crds/a.yaml"]
            .map(|path| (path.to_owned(), file.clone().into_bytes()));
        let mut objects = Vec::new();
        Chart::assemble(files.into(), &mut objects, &mut Allowance::default());
        assert_eq!(objects[0].as_ref().map(Vec::len).ok(), Some(1));
        assert!(
            objects[1]
                .as_ref()
                .is_err_and(|error| error.to_string().contains("64 MiB"))
        );
    }
}
