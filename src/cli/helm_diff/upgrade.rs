//! `helm diff upgrade`: between manifests, or with `--three-way-merge` between live objects and the
//! plan.

use super::compare::Entry;
use super::documents::{self, Document, Documents};
use super::options::{Format, MergeMode};
use super::{Comparison, whole_release};
use crate::cli::flags::PlanFlags;
use crate::cli::plan_flags;
use crate::clients::helm::{Helm, Workspace};
use crate::config::{KubeVersion, Settings};
use crate::consent::fail_on::Strictness;
use crate::findings::{Action, BlockerReason, Change, Findings, ObjectReport, Operation, Source};
use crate::k8s::object::normalize;
use crate::os::terminal::{self, Progress};
use crate::plan::Flags;
use crate::planner::{HelmPlanner, NO_PERMISSION, PlanRequest, Prediction, Revisions, Session};
use crate::release::Record;
use crate::release::ownership::Owner;
use crate::util::error::{Error, Exit, Result};

impl Comparison {
    pub(super) async fn upgrade(mut self) -> Result<Exit> {
        let strictness = Strictness {
            is_only_gate: true,
            ..self.flags.fail_on.strictness()?
        };
        if self.flags.uses_no_cluster() {
            let helm = Helm::locate()?;
            let _workspace = Workspace::prepare(&helm, &mut self.args).await?;
            return self.show_without_cluster(
                "",
                &helm
                    .template(&self.args, &self.flags.for_template())
                    .await?,
                &[],
            );
        }
        let HelmPlanner {
            session,
            helm,
            args,
            workspace,
            ..
        } = self.flags.session.planner(self.args).await?;
        self.args = args;
        if self.flags.allow_unreleased {
            self.args.push("install", None);
        }
        // helm-diff takes this flag under any Helm.
        if self.args.value("server-side").is_some() && helm.version().await?.major < 4 {
            self.args.remove("server-side");
        }

        let release = &self.args.positionals()[0];
        if !self.args.is_set("install") && session.history(release).await?.is_none() {
            return Err(session
                .no_such_release(release)
                .hint("add --allow-unreleased to see its first install"));
        }

        let progress = Progress::start("Planning");
        let (plan, revisions) = match self.plan(&session, &helm, &workspace, &progress).await {
            Ok((plan, revisions)) => (Ok(plan), revisions),
            Err(error) => (Err(error), None),
        };
        let Revisions { stored, rendered } = match revisions {
            Some(revisions) => revisions,
            None => self.render_alone(&session, &helm).await?,
        };
        drop(progress);
        self.warn_of_capabilities(&session).await;
        let release = match &plan {
            Ok(plan) => all_that_was_read(&session, plan),
            Err(_) => {
                whole_release(
                    &session,
                    release,
                    &Vec::from_iter(stored.iter().chain([&rendered])),
                )
                .await
            }
        };
        let entries = match &plan {
            Err(error) if self.needs_plan() => return Err(error.clone()),
            Ok(plan)
                if self.options.three_way
                    && let Some(error) = self.unconfirmed(plan) =>
            {
                return Err(error);
            }
            Ok(plan) if self.options.three_way => {
                self.live_against_plan(&session, release, plan, stored.first(), &rendered)?
            }
            _ => self.stored_against_rendered(
                &session,
                &release,
                plan.as_ref().ok(),
                &stored,
                &rendered,
            )?,
        };
        let exit = self.show(&entries)?;
        match plan.and_then(|plan| self.remark_on(&session, plan, &strictness)) {
            Err(error) if self.needs_plan() => return Err(error),

            Err(error) => terminal::warn(&format!(
                "the live objects were not checked: {}",
                error.message
            )),
            Ok(true) => return Ok(Exit::Blocked),
            Ok(false) => {}
        }
        Ok(exit)
    }

    fn needs_plan(&self) -> bool {
        self.options.three_way || self.options.format == Format::Markdown
    }

    /// With `--three-way-merge-mode server`, a missing permission is an error.
    fn unconfirmed(&self, plan: &Findings) -> Option<Error> {
        let objects = plan
            .objects
            .iter()
            .filter(|it| it.source == Source::Manifest && it.before.is_some());
        let object = objects
            .filter(|_| self.options.merge_mode == MergeMode::Server)
            .find(|it| it.unverified_because.as_deref() == Some(NO_PERMISSION))?;
        Some(
            Error::cluster(format!(
                "the server cannot merge a {}: {NO_PERMISSION}",
                object.kind
            ))
            .hint("use an account that may, or --three-way-merge-mode auto"),
        )
    }

    /// Manifests can be compared even where no plan can be made.
    async fn render_alone(&self, session: &Session, helm: &Helm) -> Result<Revisions> {
        let stored = session
            .stored(&self.args.positionals()[0], &self.args)
            .await?;
        let rendered = helm.render(&self.args, async { stored.upgraded() }).await?;
        Ok(Revisions {
            stored: stored.upgraded().into_iter().cloned().collect(),
            rendered,
        })
    }

    async fn plan(
        &self,
        session: &Session,
        helm: &Helm,
        workspace: &Workspace,
        progress: &Progress,
    ) -> Result<(Findings, Option<Revisions>)> {
        let (args, release) = (&self.args, &self.args.positionals()[0]);
        // The upgrade that follows is plain Helm's, which knows nothing of the config's
        // workarounds.
        let Settings {
            ignore,
            human_managers,
            ..
        } = session.settings(release);
        let settings = Settings {
            ignore,
            human_managers,
            ..Settings::default()
        };
        let ours = PlanFlags {
            include_tests: self.options.include_tests,
            ..PlanFlags::default()
        };
        let flags = Flags {
            is_plain_helm: true,
            merges_locally: self.options.merge_mode == MergeMode::Client,
            ..plan_flags::resolve(&ours, args, &settings)?.0
        };
        let request = PlanRequest {
            helm,
            args,
            workspace,
            release,
            flags,
            settings,
            repaired: &[],
        };
        let (Prediction { findings, .. }, revisions) = session.predict(request, progress).await?;
        // The plan renders past flags that Helm refuses. Here that refusal has to stay an error.
        let has_bad_flags = findings
            .blockers
            .iter()
            .any(|blocker| blocker.reason == BlockerReason::Flags);
        Ok((findings, revisions.filter(|_| !has_bad_flags)))
    }

    fn stored_against_rendered(
        &self,
        session: &Session,
        release: &Findings,
        plan: Option<&Findings>,
        stored: &[Record],
        rendered: &Record,
    ) -> Result<Vec<Entry>> {
        let namespace = session.cluster.namespace();
        let whole = |record: &Record| -> Result<Vec<Document>> {
            Ok([
                self.parse(record.manifest(), namespace)?,
                self.hooks(record, namespace)?,
            ]
            .concat())
        };
        let crds = plan
            .into_iter()
            .flat_map(|plan| &plan.objects)
            .filter(|object| object.source == Source::Crds);
        let crds = crds
            .filter(|crd| self.is_shown(crd))
            .filter_map(|crd| sides(crd, namespace).1);
        let new = documents::by_name(whole(rendered)?.into_iter().chain(crds).collect());
        let against = |old| self.entries(old, new.clone(), release.clone(), &session.config);
        if stored.is_empty() {
            return Ok(against(Documents::new()));
        }
        // Repeating a failed upgrade changes nothing in the manifest, yet it still has its work to
        // do.
        for record in stored {
            let entries = against(documents::by_name(whole(record)?));
            if !entries.is_empty() {
                return Ok(entries);
            }
        }
        Ok(Vec::new())
    }

    fn live_against_plan(
        &self,
        session: &Session,
        release: Findings,
        plan: &Findings,
        last: Option<&Record>,
        rendered: &Record,
    ) -> Result<Vec<Entry>> {
        let namespace = session.cluster.namespace();
        // A hook is made anew each time, so only its manifests can be compared.
        let mut old = last
            .map(|record| self.hooks(record, namespace))
            .transpose()?
            .unwrap_or_default();
        let mut new = self.hooks(rendered, namespace)?;
        let mut entries = Vec::new();
        for object in &plan.objects {
            let (live, after) = sides(object, namespace);
            if let Some(live) = live.as_ref().filter(|_| object.action == Action::Adopt) {
                let owner = Owner::of(&live.object)
                    .map(|owner| format!("{}/{}", owner.namespace, owner.release));
                entries.push(Entry::ownership(
                    live,
                    &owner.unwrap_or_default(),
                    &format!("{namespace}/{}", plan.name),
                ));
            }
            if matches!(object.source, Source::Manifest | Source::Crds) {
                // An unchanged object stands on both sides, so that the mask learns its secrets.
                new.extend(if self.is_shown(object) {
                    after
                } else {
                    live.clone()
                });
                old.extend(live);
            }
        }
        let (old, new) = (documents::by_name(old), documents::by_name(new));
        entries.extend(self.entries(old, new, release, &session.config));
        Ok(entries)
    }

    fn hooks(&self, record: &Record, namespace: &str) -> Result<Vec<Document>> {
        let hooks = record
            .hooks()
            .iter()
            .filter(|_| !self.args.is_set("no-hooks"));
        let text: String = hooks
            .map(|hook| format!("---\n# Source: {}\n{}\n", hook.path, hook.manifest))
            .collect();
        self.parse(&text, namespace)
    }

    /// Only what the upgrade would change, or try to: anything else would still be there after it.
    fn is_shown(&self, object: &ObjectReport) -> bool {
        let changes = matches!(
            object.action,
            Action::Create | Action::Delete | Action::Fail
        ) || object.changes.iter().any(Change::is_write);
        changes && (object.source != Source::Crds || self.flags.include_crds)
    }

    /// helmfile always passes the cluster's own version, which needs no comment.
    async fn warn_of_capabilities(&self, session: &Session) {
        if let Some(stated) = &self.flags.kube_version
            && stated
                .parse::<KubeVersion>()
                .ok()
                .map(|version| version.minor)
                != session.cluster.version().await.ok()
        {
            terminal::warn(
                "--kube-version is not used: the upgrade renders for the cluster's version. Add --dry-run to use it.",
            );
        }
        if !self.flags.api_versions.is_empty() {
            terminal::warn(
                "--api-versions is not used: the upgrade renders for the cluster's APIs. Add --dry-run to use it.",
            );
        }
    }
}

/// Findings with nothing yet but all that the plan knows of the release, live objects included.
fn all_that_was_read(session: &Session, plan: &Findings) -> Findings {
    let mut contents = plan.contents.clone();
    contents.add_objects(
        plan.objects
            .iter()
            .flat_map(|object| [&object.before, &object.stated])
            .flatten()
            .cloned(),
    );
    Findings {
        contents,
        ..session.findings(&plan.name, Operation::Compare)
    }
}

/// The object now, and after the upgrade. A new one is shown as the chart states it, without the
/// server's defaults.
fn sides(object: &ObjectReport, namespace: &str) -> (Option<Document>, Option<Document>) {
    let after = match object.action {
        Action::Delete => None,
        _ if object.before.is_none() => object.stated.as_deref().or(object.after.as_deref()),
        _ => object.after.as_deref().or(object.stated.as_deref()),
    };
    let document = |value| Document::of(normalize(value), namespace);
    (object.before.as_deref().map(document), after.map(document))
}
