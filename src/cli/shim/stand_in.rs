//! Installs this program as the Helm plugin `diff`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{cannot, installed_program, shown};
use crate::cli::helm_diff::INTERFACE_VERSION;
use crate::k8s::yaml;
use crate::os::programs;
use crate::util::error::{Error, Result};

/// The folder that helm-diff itself installs into. With it taken, Helm refuses to add a second
/// plugin named `diff`, which would disable every plugin.
const FOLDER: &str = "helm-diff";
const PROGRAM: &str = "bin/helm-diff";

/// What answers to `helm diff`.
pub enum DiffPlugin {
    StandIn { program: PathBuf, version: String },
    Other { folder: PathBuf },
}

pub fn diff_plugin() -> Result<Option<DiffPlugin>> {
    let plugin = plugins_named_diff(&plugin_roots()?).into_iter().next();
    Ok(plugin.map(|folder| {
        if !is_stand_in(&folder) {
            return DiffPlugin::Other { folder };
        }
        let manifest = manifest(&folder).unwrap_or_default();
        DiffPlugin::StandIn {
            program: folder.join(PROGRAM),
            version: manifest["version"].as_str().unwrap_or("unknown").to_owned(),
        }
    }))
}

pub fn install() -> Result<String> {
    let roots = plugin_roots()?;
    let installed = plugins_named_diff(&roots);
    if let Some(real) = installed.iter().find(|plugin| !is_stand_in(plugin)) {
        return Err(Error::system(format!(
            "the plugin diff is already installed, in {}",
            shown(real)
        ))
        .hint("run `helm plugin uninstall diff`, then this command again"));
    }
    let folder = installed
        .into_iter()
        .next()
        .unwrap_or_else(|| roots[0].join(FOLDER));
    if folder.symlink_metadata().is_ok() && !is_stand_in(&folder) {
        return Err(Error::system(format!("{} is in the way", shown(&folder)))
            .hint("move it, then try again"));
    }
    write(&folder, &installed_program()?).map_err(cannot("write", &folder))?;
    Ok(
        "`helm diff` now runs helm-drift. To undo that, run `helm drift hook helm-diff --undo`.\n"
            .to_owned(),
    )
}

pub fn uninstall() -> Result<String> {
    let Some(folder) = plugins_named_diff(&plugin_roots()?)
        .into_iter()
        .find(|plugin| is_stand_in(plugin))
    else {
        return Ok(
            "helm-drift is not standing in for helm-diff. Nothing was changed.\n".to_owned(),
        );
    };
    fs::remove_dir_all(&folder).map_err(cannot("remove", &folder))?;
    Ok("`helm diff` no longer runs helm-drift.\n".to_owned())
}

/// A real folder, because helmfile skips a linked one when it looks for the plugin's version.
fn write(folder: &Path, program: &Path) -> std::io::Result<()> {
    fs::create_dir_all(folder.join("bin"))?;
    if is_stand_in(folder) {
        fs::remove_file(folder.join(PROGRAM))?;
    }
    symlink(program, folder.join(PROGRAM))?;
    let completer = folder.join("plugin.complete");
    fs::write(
        &completer,
        include_str!("../../../plugin.complete").replace("bin/helm-drift", PROGRAM),
    )?;
    fs::set_permissions(completer, Permissions::from_mode(0o755))?;
    let manifest = format!(
        "name: diff\nversion: {INTERFACE_VERSION}\nusage: preview an upgrade as a diff\n\
         description: helm-drift, standing in for helm-diff\ncommand: $HELM_PLUGIN_DIR/{PROGRAM}\n"
    );
    // Half a manifest would disable every plugin.
    fs::write(folder.join("plugin.new"), manifest)?;
    fs::rename(folder.join("plugin.new"), folder.join("plugin.yaml"))
}

fn plugin_roots() -> Result<Vec<PathBuf>> {
    let list = std::env::var_os("HELM_PLUGINS")
        .filter(|list| !list.is_empty())
        .ok_or_else(|| {
            Error::system("only Helm knows where its plugins are")
                .hint("run this as `helm drift hook helm-diff`")
        })?;
    Ok(std::env::split_paths(&list).collect())
}

fn plugins_named_diff(roots: &[PathBuf]) -> Vec<PathBuf> {
    let plugins = roots
        .iter()
        .flat_map(|root| root.read_dir().into_iter().flatten().flatten());
    plugins
        .map(|entry| entry.path())
        .filter(|plugin| manifest(plugin).is_some_and(|it| it["name"] == "diff"))
        .collect()
}

fn manifest(plugin: &Path) -> Option<Value> {
    yaml::parse(&fs::read_to_string(plugin.join("plugin.yaml")).ok()?).ok()
}

fn is_stand_in(plugin: &Path) -> bool {
    programs::is_ours(&plugin.join(PROGRAM))
}
