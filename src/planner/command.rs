//! Turns a Helm command line into a plan: our workarounds, then Helm itself.

use std::path::Path;

use super::repair::apis::ApiRepair;
use super::writes::{Recreation, Run, Write};
use super::{Basis, Plan, PlanRequest, Prediction, Preview, Session};
use crate::clients::cluster::Snapshot;
use crate::clients::helm::{Args, Helm, Verb, Workspace};
use crate::config::Settings;
use crate::findings::Operation;
use crate::os::terminal::Progress;
use crate::plan::{Flags, Strategy, claims, surprises};
use crate::util::error::{Error, Result};

/// Gives a release's flags for its settings, and a note on those that came from the config.
pub type ChooseFlags<'a> = &'a dyn Fn(&Settings) -> Result<(Flags, Option<String>)>;

pub struct HelmPlanner {
    pub session: Session,
    pub helm: Helm,
    /// With the chart and any piped values pinned, so that every plan and the real run get the
    /// same.
    pub args: Args,
    pub workspace: Workspace,
    snapshot: Snapshot,
}

impl HelmPlanner {
    /// `helm` and `args` are tied to `snapshot`.
    pub async fn prepare(
        helm: Helm,
        snapshot: Snapshot,
        mut args: Args,
        config: Option<&Path>,
    ) -> Result<Self> {
        let session = Session::open(snapshot.access(), config).await?;
        let _progress = Progress::start("Fetching the chart");
        let workspace = Workspace::prepare(&helm, &mut args).await?;
        // No render would find a flag that these verbs lack.
        if matches!(args.verb(), Verb::Rollback | Verb::Uninstall) && !args.is_dry_run() {
            helm.check_flags(&args).await?;
        }
        Ok(Self {
            session,
            helm,
            args,
            workspace,
            snapshot,
        })
    }

    /// What the command would do to each release that it names, for an account that may only read.
    pub async fn preview(&self, choose: ChooseFlags<'_>) -> Result<Vec<Prediction>> {
        let mut predictions = Vec::new();
        for release in self.releases() {
            predictions.push(self.predict(release, choose, false).await?.0);
        }
        Ok(predictions)
    }

    pub async fn plan(&self, choose: ChooseFlags<'_>) -> Result<Plan> {
        if self.session.cluster.keeps_records_apart() {
            return Err(Error::usage("Helm cannot run with --storage-namespace: it keeps a release's records in the namespace of -n")
        .hint("add --dry-run to see the plan, and make the change through the tool that manages the release, such as Flux"));
        }
        let (mut predictions, mut writes) = (Vec::new(), Vec::new());
        for release in self.releases() {
            let (prediction, repair) = self.predict(release, choose, true).await?;
            writes.extend(repair.and_then(|repair| repair.write(&self.session.cluster)));
            writes.extend(Write::crds(&prediction.steps, &prediction.strategy));
            writes.extend(
                prediction
                    .steps
                    .iter()
                    .flat_map(claims::growing)
                    .cloned()
                    .map(Write::Expand),
            );
            predictions.push(prediction);
        }
        let steps = || predictions.iter().flat_map(|prediction| &prediction.steps);
        let args = self.helm_args(predictions.first().map(|prediction| &prediction.strategy));
        let recreations: Vec<_> = steps().filter_map(Recreation::of).collect();
        // Otherwise Helm could refuse its command line after our own writes.
        if !writes.is_empty() || !recreations.is_empty() {
            self.helm.check_flags(&args).await?;
        }
        writes.push(Write::Run(Run {
            launch: self.helm.launch(&args),
            recreations,
        }));
        writes.extend(
            predictions
                .iter()
                .filter_map(|it| Write::crds_after_helm(&it.steps, &it.strategy)),
        );
        writes.extend(steps().filter_map(Write::converge));
        if predictions.iter().any(|it| it.findings.skipped) {
            writes.clear();
        }
        let previews = predictions.into_iter().map(Preview::from).collect();
        Ok(Plan::new(
            &self.session.cluster,
            Basis::Previews(previews),
            writes,
        ))
    }

    /// After the run, a line for each object that is not as the plan said.
    pub async fn surprises(&self, preview: &Preview) -> Vec<String> {
        let checkable = preview
            .steps
            .iter()
            .filter(|step| surprises::is_checkable(step));
        let (steps, targets): (Vec<_>, Vec<_>) = checkable
            .filter_map(|step| Some((step, step.address()?)))
            .unzip();
        let fetched = self.session.cluster.fetch_all(&targets).await;
        let lines = steps
            .into_iter()
            .zip(fetched)
            .filter_map(|(step, fetched)| {
                let surprise = match fetched {
                    Ok(actual) => surprises::surprise(step, actual.as_ref())?,
                    Err(error) => format!("could not be read: {error}"),
                };
                Some(format!("{} {surprise}", step.id))
            });
        lines.collect()
    }

    fn releases(&self) -> impl Iterator<Item = &String> {
        self.args
            .positionals()
            .iter()
            .take(if self.args.verb() == Verb::Uninstall {
                usize::MAX
            } else {
                1
            })
    }

    async fn predict(
        &self,
        release: &str,
        choose: ChooseFlags<'_>,
        will_write: bool,
    ) -> Result<(Prediction, Option<ApiRepair>)> {
        self.snapshot.renew_credentials(&self.session.cluster).await;
        let settings = self.session.settings(release);
        let (flags, configured) = choose(&settings)?;
        let progress = Progress::start("Planning");
        let repair = if flags.fix_apis {
            ApiRepair::prepare(&self.session, release).await?
        } else {
            None
        };
        let repaired = repair
            .as_ref()
            .map(ApiRepair::records)
            .transpose()?
            .unwrap_or_default();
        let (helm, args, workspace, flags) = (
            &self.helm,
            &self.args,
            &self.workspace,
            Flags {
                will_write,
                ..flags
            },
        );
        let request = PlanRequest {
            helm,
            args,
            workspace,
            release,
            flags,
            settings,
            repaired: &repaired,
        };
        let (mut prediction, _) = self.session.predict(request, &progress).await?;
        prediction.findings.notes.extend(
            configured
                .into_iter()
                .chain(repair.iter().flat_map(ApiRepair::notes)),
        );
        Ok((prediction, repair))
    }

    /// The user's arguments, and what the config and `--crds` add to them.
    fn helm_args(&self, strategy: Option<&Strategy>) -> Args {
        let mut args = self.args.clone();
        let Some(strategy) = strategy else {
            return args;
        };
        if strategy.flags.force && !args.is_set("force") && !args.is_set("force-replace") {
            args.push(strategy.force_flag(), None);
        }
        if strategy.flags.crds.is_some() && strategy.operation() == Operation::Install {
            args.push("skip-crds", None);
        }
        args
    }
}
