//! Reads plain manifests, and tells them from a chart.

use std::fs;
use std::io::{IsTerminal, Read};
use std::path::Path;

use serde_json::Value;

use crate::os::background::in_background;
use crate::os::terminal::prompt;
use crate::release::manifest;
use crate::util::error::{Error, Result};

const GZIP: [u8; 2] = [0x1f, 0x8b];

/// The objects on standard input, in a file, or in a folder's files. `None` for anything that may
/// be a chart.
pub async fn read(path: &Path, has_repository: bool) -> Result<Option<Vec<Value>>> {
    let path = path.to_owned();
    let read = move || {
        let is_manifest = |path: &Path| {
            path.extension()
                .is_some_and(|it| ["yaml", "yml", "json"].iter().any(|known| it == *known))
        };
        let mut contents = Vec::new();
        if path == Path::new("-") {
            if !std::io::stdin().is_terminal() {
                prompt::stdin_held_input();
            }
            std::io::stdin().read_to_end(&mut contents)?;
        } else if has_repository
            || path.join("Chart.yaml").exists()
            || !path.exists() && !is_manifest(&path)
        {
            return Ok(None);
        } else if path.is_dir() {
            let mut files = fs::read_dir(&path)?
                .map(|entry| Ok(entry?.path()))
                .collect::<Result<Vec<_>>>()?;
            files.sort();
            let parsed = files.iter().filter(|file| is_manifest(file)).map(|file| {
                fs::read(file)
                    .map_err(Error::from)
                    .and_then(|it| parse(&it))
                    .map_err(|it| it.context(file.display()))
            });
            return Ok(Some(parsed.collect::<Result<Vec<_>>>()?.concat()));
        } else {
            contents = fs::read(&path)?;
            if contents.starts_with(&GZIP) {
                return Ok(None);
            }
        }
        parse(&contents).map(Some)
    };
    in_background(read).await
}

fn parse(contents: &[u8]) -> Result<Vec<Value>> {
    let text = str::from_utf8(contents)
        .map_err(|_| Error::input("it is not UTF-8 text").hint("give YAML or JSON"))?;
    manifest::objects(text.trim_start_matches('\u{feff}'))
}
