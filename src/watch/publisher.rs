//! Puts what is known of each release into the metrics, and logs a JSON line when that changes.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::tracker::Key;
use crate::findings::Action;
use crate::os::terminal::Stream;
use crate::release::Status;
use crate::report::Report;
use crate::report::metrics::{Extent, Metrics};
use crate::util::error::Result;
use crate::util::text::{escaped_in_json, steers_terminal};

/// The result of one release's check.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Verdict {
    extent: Extent,
    /// Those that have drifted or are missing, as `Kind/name`.
    objects: Vec<String>,
    /// Why it is incomplete.
    pub failure: Option<String>,
}

pub struct Publisher {
    pub metrics: Metrics,
    pub is_healthy: Arc<AtomicBool>,
    statuses: HashMap<Key, Status>,
    verdicts: HashMap<Key, Verdict>,
}

impl Verdict {
    pub fn failed(why: &str) -> Self {
        Self {
            failure: Some(why.to_owned()),
            ..Self::default()
        }
    }

    pub fn of(report: &Report, (namespace, name): &Key) -> Self {
        let Some(drift) = report
            .releases()
            .iter()
            .find(|it| it.namespace == *namespace && it.name == *name)
        else {
            // The reason may quote the record, from which nothing could be learnt to mask it.
            return Self::failed("its record cannot be read; `helm drift diff` says why");
        };
        let drifted = drift
            .objects
            .iter()
            .filter(|it| matches!(it.action, Action::Drifted | Action::Missing));
        Self {
            extent: Extent::of(drift),
            objects: drifted.map(|it| it.id().to_string()).collect(),
            failure: drift
                .unread
                .first()
                .map(|it| format!("{}: {}", it.subject, it.message)),
        }
    }
}

impl Publisher {
    pub fn new() -> Result<Self> {
        Ok(Self {
            metrics: Metrics::new()?,
            is_healthy: Arc::default(),
            statuses: HashMap::new(),
            verdicts: HashMap::new(),
        })
    }

    pub fn set_healthy(&self, is_healthy: bool) {
        self.is_healthy.store(is_healthy, Ordering::Relaxed);
    }

    /// Without a status, the release is gone.
    pub fn set_status(&mut self, key: &Key, status: Option<Status>) {
        let labels = [key.0.as_str(), &key.1];
        match status {
            Some(new) => {
                self.metrics
                    .set_status(labels, self.statuses.insert(key.clone(), new), status)
            }
            None => {
                self.metrics.forget(labels, self.statuses.remove(key));
                if self
                    .verdicts
                    .remove(key)
                    .is_some_and(|it| it != Verdict::default())
                {
                    log(json!({"event": "gone", "namespace": key.0, "release": key.1}));
                }
            }
        }
    }

    /// A release that is clean from the start is not logged.
    pub fn publish(&mut self, key: &Key, verdict: Verdict) {
        let labels = [key.0.as_str(), &key.1];
        match verdict.failure {
            Some(_) => self.metrics.record_error(labels, verdict.extent),
            None => self
                .metrics
                .record_check(labels, verdict.extent, Timestamp::now()),
        }
        let gist = |it: &Verdict| (it.extent, it.objects.clone(), it.failure.is_some());
        if gist(
            &self
                .verdicts
                .insert(key.clone(), verdict.clone())
                .unwrap_or_default(),
        ) == gist(&verdict)
        {
            return;
        }
        let Verdict {
            extent,
            objects,
            failure,
        } = verdict;
        let mut line = json!({"namespace": key.0, "release": key.1, "fields": extent.fields, "missingObjects": extent.missing_objects, "objects": objects});
        line["event"] = if failure.is_some() {
            "error"
        } else if objects.is_empty() {
            "clean"
        } else {
            "drift"
        }
        .into();
        failure
            .into_iter()
            .for_each(|it| line["message"] = it.into());
        log(line);
    }

    /// What had drifted is taken to have stayed so.
    pub fn lose_sight(&mut self, key: &Key, why: &str) {
        let last = self.verdicts.get(key).cloned().unwrap_or_default();
        self.publish(
            key,
            Verdict {
                failure: Some(why.to_owned()),
                ..last
            },
        );
    }

    pub fn fail_listing(&self, namespace: &str, why: &str) {
        self.metrics.record_listing_error(namespace);
        log(json!({"event": "error", "namespace": namespace, "release": "", "message": why}));
    }
}

fn log(mut line: Value) {
    line["time"] = Timestamp::now()
        .strftime("%Y-%m-%dT%H:%M:%SZ")
        .to_string()
        .into();
    // The metrics go on without a log.
    let _ = Stream::Stdout.write(&(escaped_in_json(&line.to_string(), steers_terminal) + "\n"));
}
