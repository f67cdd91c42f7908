//! Charts of one template each, whose values `size` and `version` say how much they render and make
//! it change.

use std::fs;
use std::path::Path;

use crate::Result;

pub const SERVICE: &str = include_str!("templates/service.yaml");
pub const STRING: &str = include_str!("templates/string.yaml");
pub const SECRET: &str = include_str!("templates/secret.yaml");
pub const LINES: &str = include_str!("templates/lines.yaml");
pub const CRD: &str = include_str!("templates/crd.yaml");
pub const LIST: &str = include_str!("templates/list.yaml");

pub fn write(folder: &Path, template: &str, size: usize, version: u8) -> Result<()> {
    fs::create_dir_all(folder.join("templates"))?;
    fs::write(
        folder.join("Chart.yaml"),
        format!("apiVersion: v2\nname: bench\nversion: {version}.0.0\n"),
    )?;
    fs::write(
        folder.join("values.yaml"),
        format!("size: {size}\nversion: {version}\n"),
    )?;
    Ok(fs::write(folder.join("templates/objects.yaml"), template)?)
}

/// Adds helpers that render nothing. As in published charts, they are most of the record, and
/// compress about as well.
pub fn pad(folder: &Path, lines: usize) -> Result<()> {
    const WORDS: [&str; 8] = [
        "image", "service", "ingress", "labels", "probe", "volume", "enabled", "global",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut word = || WORDS[random.usize(..WORDS.len())];
    let line = |_| {
        format!(
            "  {}: {{{{ .Values.{}.{} | toYaml | nindent 4 }}}}\n",
            word(),
            word(),
            word()
        )
    };
    let helpers = format!(
        "{{{{- define \"unused\" }}}}\n{}{{{{- end }}}}\n",
        (0..lines).map(line).collect::<String>()
    );
    Ok(fs::write(folder.join("templates/_helpers.tpl"), helpers)?)
}
