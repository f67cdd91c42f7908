//! Drift as Prometheus metrics. They hold names and counts, and never a value.

use jiff::Timestamp;
use prometheus::{IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder};

use crate::findings::{Action, Findings};
use crate::release::Status;
use crate::util::error::{Error, Result};

const LABELS: [&str; 2] = ["namespace", "release"];

/// A release's namespace and name.
pub type Labels<'a> = [&'a str; 2];

/// Clones share their series.
#[derive(Clone)]
pub struct Metrics {
    registry: Registry,
    fields: IntGaugeVec,
    missing_objects: IntGaugeVec,
    status: IntGaugeVec,
    last_check: IntGaugeVec,
    errors: IntCounterVec,
}

/// How far a release has drifted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Extent {
    pub fields: usize,
    pub missing_objects: usize,
}

impl Extent {
    pub fn of(drift: &Findings) -> Self {
        let with = |action| drift.objects.iter().filter(move |it| it.action == action);
        // An object that is being deleted has drifted, with no field to show for it.
        Self {
            fields: with(Action::Drifted)
                .map(|it| it.changes.len().max(1))
                .sum(),
            missing_objects: with(Action::Missing).count(),
        }
    }
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let registry = Registry::new();
        let gauge = |name: &str, help: &str, labels: &[&str]| {
            let gauge = IntGaugeVec::new(Opts::new(name, help), labels)?;
            registry.register(Box::new(gauge.clone())).map(|()| gauge)
        };
        let build = || {
            let errors = IntCounterVec::new(
                Opts::new(
                    "helm_drift_check_errors_total",
                    "How often the release could not be checked or followed in full.",
                ),
                &LABELS,
            )?;
            registry.register(Box::new(errors.clone()))?;
            Ok(Self {
                fields: gauge(
                    "helm_drift_fields",
                    "Fields that differ from the release's stored manifest.",
                    &LABELS,
                )?,
                missing_objects: gauge(
                    "helm_drift_missing_objects",
                    "Objects of the release that are not in the cluster.",
                    &LABELS,
                )?,
                status: gauge(
                    "helm_drift_release_status",
                    "1 for the status of the release's last revision.",
                    &["namespace", "release", "status"],
                )?,
                last_check: gauge(
                    "helm_drift_last_check_timestamp_seconds",
                    "When the release was last checked in full.",
                    &LABELS,
                )?,
                errors,
                registry: registry.clone(),
            })
        };
        build().map_err(failure)
    }

    /// `old` is the status that was set before.
    pub fn set_status(
        &self,
        [namespace, release]: Labels<'_>,
        old: Option<Status>,
        new: Option<Status>,
    ) {
        new.iter().for_each(|it| {
            self.status
                .with_label_values(&[namespace, release, it.name()])
                .set(1)
        });
        if let Some(old) = old.filter(|old| Some(*old) != new) {
            let _ = self
                .status
                .remove_label_values(&[namespace, release, old.name()]);
        }
    }

    pub fn record_check(&self, labels: Labels<'_>, extent: Extent, now: Timestamp) {
        self.set_extent(labels, extent, true);
        self.last_check
            .with_label_values(&labels)
            .set(now.as_second());
        // A counter has to be there before its first error for `increase` to see that.
        self.errors.with_label_values(&labels);
    }

    /// `extent` is what is known all the same.
    pub fn record_error(&self, labels: Labels<'_>, extent: Extent) {
        self.set_extent(labels, extent, false);
        self.errors.with_label_values(&labels).inc();
    }

    /// For a namespace whose releases cannot even be listed.
    pub fn record_listing_error(&self, namespace: &str) {
        self.errors.with_label_values(&[namespace, ""]).inc();
    }

    /// Only a complete check can say that there is none.
    fn set_extent(&self, labels: Labels<'_>, extent: Extent, is_complete: bool) {
        for (gauge, number) in [
            (&self.fields, extent.fields),
            (&self.missing_objects, extent.missing_objects),
        ] {
            if is_complete || number > 0 {
                gauge.with_label_values(&labels).set(number as i64);
            } else {
                let _ = gauge.remove_label_values(&labels);
            }
        }
    }

    pub fn forget(&self, labels: Labels<'_>, status: Option<Status>) {
        self.set_extent(labels, Extent::default(), false);
        self.set_status(labels, status, None);
        let _ = (
            self.last_check.remove_label_values(&labels),
            self.errors.remove_label_values(&labels),
        );
    }

    pub fn text(&self) -> Result<String> {
        TextEncoder::new()
            .encode_to_string(&self.registry.gather())
            .map_err(failure)
    }
}

fn failure(error: prometheus::Error) -> Error {
    Error::system(format!("cannot write the metrics: {error}"))
}
