//! Gathers a plan's inputs from Helm and from the cluster, both at once.

use futures::future::OptionFuture;
use serde_json::Value;
use tokio::sync::SetOnce;

use super::objects::Reading;
use super::rendering::Renders;
use super::{Order, Session, Stored};
use crate::background::in_background;
use crate::error::Result;
use crate::helm::{ChartCrds, Verb};
use crate::release::{Record, manifest};
use crate::terminal::Progress;

pub struct Inputs {
    pub stored: Stored,
    /// The objects of the baseline revision.
    pub old: Vec<Value>,
    /// `None` where there is nothing to install or to remove.
    pub renders: Option<Renders>,
    /// `None` for a command without a chart.
    pub chart_crds: Option<ChartCrds>,
    /// The live objects whose names are known without rendering.
    pub reading: Reading,
    pub server_minor: u32,
}

impl Session {
    pub(super) async fn inputs(&self, order: &Order<'_>, progress: &Progress) -> Result<Inputs> {
        let has_chart = matches!(order.args.verb(), Verb::Upgrade | Verb::Install);
        let known = SetOnce::new();
        let read_release = async {
            progress.set("Reading the release");
            // This is the only place that sets it.
            let _ = known.set(self.repaired(order).await?);
            progress.set("Rendering the chart");
            futures::try_join!(self.cluster.version(), self.read_old(known.wait().await.baseline.as_ref()))
        };
        let read_crds = async {
            let chart_crds = OptionFuture::from(has_chart.then(|| order.workspace.read_crds())).await;
            let reading = self.read(chart_crds.iter().flatten().flat_map(ChartCrds::objects)).await;
            Ok((chart_crds, reading))
        };
        let render = async {
            if has_chart {
                return Renders::make(order.helm, order.args, async { known.wait().await.upgraded() }).await.map(Some);
            }
            let Stored { target, baseline, .. } = known.wait().await;
            Ok(target.as_ref().or(baseline.as_ref()).cloned().map(Renders::fixed))
        };
        let ((server_minor, (old, mut reading)), (chart_crds, live_crds), renders) =
            futures::try_join!(read_release, read_crds, render)?;
        reading.absorb(live_crds);
        // Only now, since Helm says better what is wrong with a chart that cannot be read.
        let chart_crds = chart_crds.transpose()?;
        Ok(Inputs { stored: known.into_inner().unwrap_or_default(), old, renders, chart_crds, reading, server_minor })
    }

    /// The release's records, as `--fix-apis` will leave them.
    async fn repaired(&self, order: &Order<'_>) -> Result<Stored> {
        let mut stored = self.stored(order.release, order.args).await?;
        for record in [&mut stored.last, &mut stored.baseline, &mut stored.target].into_iter().flatten() {
            if let Some(repaired) = order.repaired.iter().find(|repaired| repaired.revision() == record.revision()) {
                record.clone_from(repaired);
            }
        }
        Ok(stored)
    }

    /// The baseline's objects, and their live versions.
    pub(super) async fn read_old(&self, baseline: Option<&Record>) -> Result<(Vec<Value>, Reading)> {
        let text = baseline.map_or(String::new(), |record| record.manifest().to_owned());
        let old = in_background(move || manifest::objects(&text)).await;
        let old = old.map_err(|error| error.context("cannot read the stored manifest"))?;
        let reading = self.read(old.iter()).await;
        Ok((old, reading))
    }

    async fn read(&self, objects: impl Iterator<Item = &Value>) -> Reading {
        let mut reading = Reading::default();
        reading.extend(&self.cluster, &self.wanted(objects)).await;
        reading
    }
}
