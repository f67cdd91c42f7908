//! Gathers a plan's inputs from Helm and from the cluster, both at once.

use futures::FutureExt;
use futures::future::OptionFuture;
use serde_json::{Value, json};
use tokio::sync::SetOnce;

use super::objects::LiveReader;
use super::rendering::Exchange;
use super::values::{Outline, Rendering};
use super::{PlanRequest, Session, Stored, rendering};
use crate::clients::helm::{ChartFiles, Verb};
use crate::findings::Operation;
use crate::k8s::object::ObjectId;
use crate::os::background::in_background;
use crate::os::terminal::Progress;
use crate::plan::helm::chance::Chance;
use crate::plan::run::pairing::{self, Manifests};
use crate::plan::{Behaviour, InputHashes, ReleaseState, Strategy, digest, unchanged};
use crate::release::{Record, manifest};
use crate::util::error::Result;
use crate::util::helm_version::Version;

pub struct Inputs {
    pub stored: Stored,
    /// The record whose hooks and new manifest count. `None` where there is nothing to install or
    /// to remove.
    pub next: Option<Record>,
    pub strategy: Strategy,
    pub manifests: Manifests,
    pub reading: LiveReader,
    /// Only for a command that has a chart.
    pub rendering: Option<Rendering>,
}

/// What can be had before a second render has ended.
struct Gathered {
    next: Option<Record>,
    strategy: Strategy,
    old: Vec<Value>,
    new: Vec<Value>,
    crds: Vec<Value>,
    outline: Option<Outline>,
    reading: LiveReader,
}

impl Session {
    pub(super) async fn inputs(
        &self,
        request: &PlanRequest<'_>,
        progress: &Progress,
    ) -> Result<Inputs> {
        let (stored, exchange) = (SetOnce::new(), Exchange::default());
        let read_records = async {
            progress.set("Reading the release");
            // This is the only place that sets it.
            let _ = stored.set(self.repaired(request).await?);
            progress.set("Rendering the chart");
            Ok(())
        };
        let history = async { stored.wait().await.upgraded() };
        let render = request.has_chart().then(|| {
            rendering::twice(
                request.helm,
                request.args,
                self.cluster.namespace(),
                history,
                &exchange,
            )
        });
        let render = async { OptionFuture::from(render).await.transpose() };
        let ((), second, gathered) = futures::try_join!(
            read_records,
            render,
            self.gather(request, &stored, &exchange)
        )?;

        let Gathered {
            next,
            mut strategy,
            old,
            new,
            crds,
            outline,
            reading,
        } = gathered;
        let mut manifests = Manifests {
            stored: old,
            crds,
            ..Manifests::default()
        };
        if let Some(next) = &next {
            let changed = rendering::changed_hooks(
                request,
                stored.wait().await,
                next,
                second.as_ref(),
                &strategy,
            )
            .await?;
            manifests.hooks = rendering::hooks(next, second.as_ref(), &changed, &strategy)?;
            strategy.state.renders = [next].into_iter().chain(&second).cloned().collect();
            strategy.state.repeats_last_revision = strategy.flags.skip_unchanged
                && !strategy.state.is_repaired_first
                && stored
                    .wait()
                    .await
                    .deployed_last()
                    .is_some_and(|(entry, last)| {
                        unchanged::repeats(entry, last, &changed, &strategy)
                    });
            manifests.new = rendering::with_volatile(new, next, second.as_ref()).await?;
        }
        let rendering = outline.zip(next.clone()).map(|(outline, first)| Rendering {
            outline,
            first,
            second,
        });
        Ok(Inputs {
            rendering,
            stored: stored.into_inner().unwrap_or_default(),
            next,
            strategy,
            manifests,
            reading,
        })
    }

    /// Each part starts as soon as what it needs of the records and of the first render is there.
    async fn gather(
        &self,
        request: &PlanRequest<'_>,
        stored: &SetOnce<Stored>,
        Exchange { chance, first }: &Exchange,
    ) -> Result<Gathered> {
        let read_old = async {
            let Stored {
                baseline, history, ..
            } = stored.wait().await;
            let anchor = self.anchor(history.as_ref()).map(Ok);
            futures::try_join!(
                self.cluster.version(),
                anchor,
                self.read_old(baseline.as_ref(), self.cluster.namespace())
            )
        };

        let read_crds = async {
            let chart = request
                .has_chart()
                .then(|| request.workspace.read_chart_and_chance(chance.clone()));
            let chart_crds = OptionFuture::from(chart).await;
            // It is still unset if the chart cannot be read, which is reported later.
            let _ = chance.set(Chance::default());
            // Helm waits for the records, which these large reads would hold up.
            stored.wait().await;
            let reading = self
                .read(chart_crds.iter().flatten().flat_map(ChartFiles::objects))
                .await;
            Ok((chart_crds, reading))
        };
        let read_next = async {
            let Stored {
                operation,
                target,
                baseline,
                ..
            } = stored.wait().await;
            let next = if request.has_chart() {
                Some(first.wait().await)
            } else {
                target.as_ref().or(baseline.as_ref())
            };
            let new = OptionFuture::from(
                next.filter(|_| *operation != Operation::Uninstall)
                    .map(rendering::objects),
            );
            Ok((next.cloned(), new.await.transpose()?.unwrap_or_default()))
        };
        let (
            version,
            (server_minor, anchor, (old, mut reading)),
            (chart_crds, live_crds),
            (next, new),
        ) = futures::try_join!(request.helm.version(), read_old, read_crds, read_next)?;
        reading.absorb(live_crds);
        // Only now, since Helm says better what is wrong with a chart that cannot be read.
        let chart_crds = chart_crds.transpose()?;

        let mut strategy = self.strategy(request, stored.wait().await, version, server_minor);
        strategy.state.anchor = Some(anchor);
        strategy.state.inputs = fingerprint(request, chart_crds.as_ref(), next.as_ref());
        let hooks = next
            .as_ref()
            .map(|next| rendering::hooks(next, None, &[], &strategy))
            .transpose()?
            .unwrap_or_default();
        let namespace = pairing::flag_namespace(&strategy);
        let wanted = self.wanted(
            new.iter()
                .chain(hooks.iter().map(|hook| &hook.rendered.object))
                .chain(&namespace),
        );
        let outline = chart_crds
            .as_ref()
            .map(|it| Box::new(it.outline()) as Outline);
        let crds = chart_crds
            .zip(next.as_ref())
            .map(|(crds, rendered)| request.helm.chart_crds(request.args, crds, rendered));
        let ((), crds) = futures::join!(
            reading.extend(&self.cluster, &wanted),
            OptionFuture::from(crds)
        );
        Ok(Gathered {
            next,
            strategy,
            old,
            new,
            crds: crds.transpose()?.unwrap_or_default(),
            outline,
            reading,
        })
    }

    fn strategy(
        &self,
        request: &PlanRequest<'_>,
        stored: &Stored,
        helm: Version,
        server_minor: u32,
    ) -> Strategy {
        let followed = stored.target.as_ref().or(stored.last.as_ref());
        let state = ReleaseState {
            release: request.release.to_owned(),
            namespace: self.cluster.namespace().to_owned(),
            storage_namespace: self.cluster.storage_namespace().to_owned(),
            target_namespace: stored.target_namespace().map(String::from),
            operation: stored.operation,
            context: self.cluster.context().to_owned(),
            via_upgrade: request.args.verb() == Verb::Upgrade,
            followed_is_server_side: followed.is_some_and(Record::is_server_side),
            baseline_is_server_side: stored.baseline.as_ref().is_some_and(Record::is_server_side),
            history_is_clean: stored.history_is_clean,
            is_repaired_first: !request.repaired.is_empty(),
            server_minor,
            ..ReleaseState::default()
        };
        Strategy {
            helm: Behaviour::of(helm),
            flags: request.flags.clone(),
            state,
            settings: request.settings.clone(),
        }
    }

    /// The release's records, as `--fix-apis` will leave them.
    async fn repaired(&self, request: &PlanRequest<'_>) -> Result<Stored> {
        let mut stored = self.stored(request.release, request.args).await?;
        for record in [&mut stored.last, &mut stored.baseline, &mut stored.target]
            .into_iter()
            .flatten()
        {
            if let Some(repaired) = request
                .repaired
                .iter()
                .find(|repaired| repaired.revision() == record.revision())
            {
                record.clone_from(repaired);
            }
        }
        Ok(stored)
    }

    /// The baseline's objects, and their live versions. Those that name no namespace are in
    /// `namespace`.
    pub(super) async fn read_old(
        &self,
        baseline: Option<&Record>,
        namespace: &str,
    ) -> Result<(Vec<Value>, LiveReader)> {
        let baseline = baseline.cloned();
        let old = in_background(move || {
            manifest::objects(baseline.as_ref().map_or("", Record::manifest))
        })
        .await;
        let old = old.map_err(|error| error.context("cannot read the stored manifest"))?;
        let mut reading = LiveReader::default();
        reading
            .extend(
                &self.cluster,
                &old.iter()
                    .map(|object| (ObjectId::of(object), namespace))
                    .collect::<Vec<_>>(),
            )
            .await;
        Ok((old, reading))
    }

    async fn read(&self, objects: impl Iterator<Item = &Value>) -> LiveReader {
        let mut reading = LiveReader::default();
        reading.extend(&self.cluster, &self.wanted(objects)).await;
        reading
    }
}

/// Hashes of what `next` is made from.
fn fingerprint(
    request: &PlanRequest<'_>,
    chart: Option<&ChartFiles>,
    next: Option<&Record>,
) -> InputHashes {
    let given = next
        .map(Record::values)
        .filter(|values| values.as_object().is_some_and(|values| !values.is_empty()));
    let stored_revision = next.filter(|_| !request.has_chart()).map(Record::revision);
    // With this flag the last chart's defaults count instead of the new one's.
    let reuses = request.args.is_set("reuse-values");
    let hash = |input: Value| digest::hash(input.to_string().as_bytes());
    InputHashes {
        chart: hash(json!([chart.map(ChartFiles::fingerprint), stored_revision])),
        values: hash(json!([given, reuses])),
    }
}
