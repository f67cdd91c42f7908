//! Finds the CRDs in a chart, a file, a folder, a URL or standard input.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::{CrdPlanner, manifests};
use crate::clients::helm::{Workspace, private_folder};
use crate::findings::Contents;
use crate::k8s::object::ObjectId;
use crate::k8s::yaml::Allowance;
use crate::os::terminal::Progress;
use crate::release::{Record, manifest};
use crate::util::error::{Error, Result};
use crate::util::text::count;

/// What `helm template` calls a release that has no name.
const NAMELESS: &str = "release-name";

/// The CRDs of a source.
#[derive(Default)]
pub struct Found {
    pub name: String,
    /// Those that belong to no release.
    pub plain: Vec<Value>,
    /// Those that the named release's templates render.
    pub templated: Vec<Value>,
    pub notes: Vec<String>,
    /// The rest of the source, for the secrets in it.
    pub contents: Contents,
}

impl CrdPlanner {
    pub async fn find(&self, source: &str) -> Result<Found> {
        let _progress = (source != "-").then(|| Progress::start("Finding the CRDs"));
        let downloads = private_folder()?;
        let mut path = Path::new(source).to_owned();
        let is_url = source.contains("://") && !source.starts_with("oci://");
        if is_url {
            path = self
                .helm
                .download(source, &self.args, downloads.path())
                .await?;
        }
        // A URL's other parts may hold a password or a token.
        let name = path
            .file_name()
            .map_or(source.into(), |name| name.to_string_lossy().into_owned());
        let found = match manifests::read(&path, self.args.value("repo").is_some()).await {
            Ok(Some(objects)) => self.of_manifests(
                if source == "-" {
                    "stdin".to_owned()
                } else {
                    name
                },
                objects,
            )?,
            Ok(None) => self.of_chart(&path.to_string_lossy()).await?,
            Err(error) => return Err(error.context(format!("cannot read {name}"))),
        };
        if found.plain.is_empty() && found.templated.is_empty() {
            let hint =
                "a chart may need a value that enables its CRDs, such as --set crds.enabled=true";
            return Err(Error::input(format!("{} has no CRDs", found.name)).hint(hint));
        }
        Ok(found)
    }

    fn of_manifests(&self, name: String, objects: Vec<Value>) -> Result<Found> {
        if let Some(flag) = self
            .args
            .flag_for_a_chart(&[])
            .or(self.release.as_ref().map(|_| "release"))
        {
            return Err(Error::input(format!(
                "--{flag} needs a chart, and {name} is plain manifests"
            ))
            .hint("drop the flag, or name the chart's folder or archive"));
        }
        let (plain, others): (Vec<_>, Vec<_>) = objects.into_iter().partition(is_crd);
        let note = (!others.is_empty()).then(|| {
            format!(
                "Left out: {} of other kinds.",
                count(others.len(), "object")
            )
        });
        let contents = Contents {
            objects: others.into_iter().map(Arc::new).collect(),
            ..Contents::default()
        };
        Ok(Found {
            name,
            plain,
            notes: note.into_iter().collect(),
            contents,
            ..Found::default()
        })
    }

    async fn of_chart(&self, chart: &str) -> Result<Found> {
        let release = self.release.as_deref();
        let mut args = self.args.clone();
        args.set_positionals(vec![
            release.unwrap_or(NAMELESS).to_owned(),
            chart.to_owned(),
        ]);
        args.push("install", None);
        let workspace = Workspace::prepare(&self.helm, &mut args).await?;
        let (shipped, stored) = (workspace.read_chart(), self.stored().await?);
        let rendered = self.helm.render(&args, async { stored.upgraded() }).await?;

        let mut plain = self
            .helm
            .chart_crds(&args, shipped.await?, &rendered)
            .await?;
        // Helm marks no hook as a release's.
        plain.extend(hook_crds_of(&rendered)?);
        plain.retain(is_crd);
        let mut found = Found {
            plain,
            templated: crds_of(&rendered)?,
            ..Found::default()
        };
        let records: Vec<_> = stored.upgraded().into_iter().chain([&rendered]).collect();
        found.contents = self.session.contents(&records).await;
        found.name = release.unwrap_or(rendered.chart_name()).to_owned();
        if release.is_none() && !found.templated.is_empty() {
            found.notes.push(format!(
                "The templates render {}. Helm installs over those only if it owns them: name their release with --release.",
                count(found.templated.len(), "CRD")
            ));
            found.plain.append(&mut found.templated);
        }
        Ok(found)
    }
}

fn is_crd(object: &Value) -> bool {
    ObjectId::of(object).is_crd()
}

pub fn crds_of(record: &Record) -> Result<Vec<Value>> {
    Ok(manifest::objects(record.manifest())?
        .into_iter()
        .filter(is_crd)
        .collect())
}

fn hook_crds_of(record: &Record) -> Result<Vec<Value>> {
    let (mut crds, mut allowance) = (Vec::new(), Allowance::default());
    for hook in record.hooks() {
        crds.extend(
            manifest::objects_within(&hook.manifest, &mut allowance)?
                .into_iter()
                .filter(is_crd),
        );
    }
    Ok(crds)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn crds_are_found_in_hooks_that_share_the_limits() {
        let find = |manifests: &[&str]| {
            let hooks: Vec<_> = manifests
                .iter()
                .map(|manifest| json!({"manifest": manifest}))
                .collect();
            hook_crds_of(
                &Record::from_json(&json!({"name": "shop", "hooks": hooks}).to_string()).unwrap(),
            )
        };
        let crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition}";
        // Its aliases expand to 40 MiB of the 64.
        let large = format!(
            "apiVersion: v1\nkind: A\na: &a {}\nb: [{}]\n",
            "x".repeat(1 << 20),
            ["*a"; 40].join(",")
        );
        assert_eq!(find(&[&large, crd]).unwrap().len(), 1);
        assert!(find(&[&large, &large]).is_err_and(|error| error.to_string().contains("64 MiB")));
    }
}
