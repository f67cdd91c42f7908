//! Fetches a file with Helm's own downloader, which has the user's proxy, credentials and
//! downloader plugins.

use std::path::{Path, PathBuf};

use super::{Args, Helm};
use crate::util::error::{Error, Result};

const FAILURE: &str = "cannot download the file";

impl Helm {
    /// Saves what is at `url` in `folder`, which must be empty, and returns the file.
    pub async fn download(&self, url: &str, args: &Args, folder: &Path) -> Result<PathBuf> {
        let flags = args.select(|flag| {
            [
                "username",
                "password",
                "ca-file",
                "cert-file",
                "key-file",
                "insecure-skip-tls-verify",
            ]
            .contains(&flag)
        });
        let mut command = self.command();
        command
            .args(["pull", "--destination"])
            .arg(folder)
            .args(flags)
            .args(["--", url]);
        self.conclude(&self.capture(&mut command, &[]).await?, FAILURE, || {
            args.likely_secrets()
        })?;
        let saved = folder.read_dir()?.next().transpose()?;
        saved.map(|file| file.path()).ok_or_else(|| {
            Error::program("Helm saved nothing")
                .context(FAILURE)
                .hint("check the URL")
        })
    }
}
