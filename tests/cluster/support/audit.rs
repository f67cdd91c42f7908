//! What a sandbox's commands asked of the API server, from its audit log.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};

use serde_json::Value;

use super::Sandbox;

/// A place in the audit log.
#[derive(Clone, Copy, Debug)]
pub struct Mark(u64);

impl Sandbox {
    pub fn mark(&self) -> Mark {
        Mark(self.audit_log().metadata().unwrap().len())
    }

    /// The audit events of this sandbox's user. They are those logged on receipt, which the server
    /// writes before it answers, so none is missing once a command has ended.
    pub fn requests_since(&self, mark: Mark) -> Vec<Value> {
        let mut log = self.audit_log();
        log.seek(SeekFrom::Start(mark.0)).unwrap();
        let user = format!("\"username\":\"{}\"", self.user);
        let lines = BufReader::new(log)
            .split(b'\n')
            .map(|line| String::from_utf8_lossy(&line.unwrap()).into_owned());
        let own = lines
            .filter(|line| line.contains(&user) && line.contains("\"stage\":\"RequestReceived\""));
        own.filter_map(|line| serde_json::from_str(&line).ok())
            .collect()
    }

    /// Attempted writes other than dry runs and permission reviews, each as `verb path`.
    pub fn writes_since(&self, mark: Mark) -> Vec<String> {
        let write = |event: Value| {
            let (verb, uri) = (event["verb"].as_str()?, event["requestURI"].as_str()?);
            let (path, query) = uri.split_once('?').unwrap_or((uri, ""));
            let harmless = matches!(verb, "get" | "list" | "watch")
                || query.split('&').any(|parameter| parameter == "dryRun=All")
                || event["objectRef"]["resource"]
                    .as_str()
                    .is_some_and(|name| name.starts_with("selfsubject"));
            (!harmless).then(|| format!("{verb} {path}"))
        };
        self.requests_since(mark)
            .into_iter()
            .filter_map(write)
            .collect()
    }

    fn audit_log(&self) -> File {
        File::open(self.lab.folder().join("audit.log")).unwrap()
    }
}
