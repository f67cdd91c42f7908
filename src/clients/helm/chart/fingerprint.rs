//! A hash of what a chart renders from. It is the same for a folder and for the archive that
//! `helm package` makes of it.

use ring::digest::{Context, SHA256};
use serde_json::json;

use crate::k8s::yaml;

#[derive(Default)]
pub struct Fingerprint {
    /// Of templates, values and names.
    sources: Vec<Vec<u8>>,
    /// Of the other files. A job may well write its report into the chart's folder, so they count
    /// only if they are read.
    attachments: Vec<Vec<u8>>,
    reads_attachments: bool,
}

impl Fingerprint {
    /// `path` is within the file's own chart, since packing renames a subchart's folder.
    pub fn add(&mut self, path: &str, is_top_chart: bool, content: &[u8]) {
        let hash = |content: &[u8]| {
            let mut hash = Context::new(&SHA256);
            [json!([path, is_top_chart]).to_string().as_bytes(), content]
                .into_iter()
                .for_each(|part| hash.update(part));
            hash.finish().as_ref().to_vec()
        };
        match path {
            // Packing writes these anew.
            "Chart.yaml" => {
                let chart = yaml::parse(&super::text(content)).unwrap_or_default();
                let fields = ["name", "version", "appVersion"].map(|name| {
                    chart[name]
                        .as_str()
                        .map_or_else(|| chart[name].to_string(), String::from)
                });
                self.sources.push(hash(fields.join("\n").as_bytes()));
            }
            "Chart.lock" | "requirements.lock" | "requirements.yaml" => {}
            _ if path == "values.yaml" || path.starts_with("templates/") => {
                self.reads_attachments |= super::text(content).contains(".Files");
                self.sources.push(hash(content));
            }
            _ => self.attachments.push(hash(content)),
        }
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.sources.extend(
            self.attachments
                .into_iter()
                .filter(|_| self.reads_attachments),
        );
        self.sources.sort_unstable();
        ring::digest::digest(&SHA256, &self.sources.concat())
            .as_ref()
            .to_vec()
    }
}
