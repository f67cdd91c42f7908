//! `helm drift crds`: creates or updates the CRDs of a chart or of plain manifests, and nothing else.

mod find;
mod manifests;

use std::path::Path;

use futures::future::join_all;
use serde_json::Value;

use self::find::{Found, crds_of};
use super::approval::{self, Approval, Decision};
use super::options::{self, SHARED, SHARED_HELP};
use super::output;
use super::planner::pin_connection;
use crate::apply::crds::apply;
use crate::clients::helm::{Args, Helm, OwnFlag, Verb};
use crate::config::CrdPolicy;
use crate::findings::{Action, BlockerReason, Findings, Operation};
use crate::k8s::api::Resource;
use crate::k8s::object::ObjectId;
use crate::os::terminal::{self, Progress};
use crate::plan::run::pairing::{Manifests, Rendered};
use crate::plan::{Behaviour, Flags, ReleaseState, Strategy};
use crate::planner::{Plan, Session, Stored};
use crate::release::Record;
use crate::release::ownership::Owner;
use crate::report::Report;
use crate::util::error::{Error, Exit, Result};

const OWN: [OwnFlag; 4] =
    [OwnFlag::valued("crds"), OwnFlag::valued("release"), OwnFlag::valued("allow"), OwnFlag::valued("expect")];

pub fn help() -> String {
    format!(
        "Create or update the CRDs of a chart or of plain manifests. No CRD is deleted, and nothing else is written.

Usage:
  helm drift crds CHART [VALUES AND CHART FLAGS]
  helm drift crds FILE | FOLDER | URL | -

Flags:
      --crds POLICY          update (the default; it also creates), create, or skip to only compare
      --release NAME         render the chart for this release, which gets to own the templated CRDs
      --dry-run              stop after the plan
  -y, --yes                  agree to a plan without risks
      --allow RISKS          accept crd-data-loss or take-ownership
      --expect DIGEST        run only if the plan still has this digest
{SHARED_HELP}
Exit 3 means that the server would refuse, and exit 4 that there was no consent. Nothing is written in either case.

Examples:
  helm drift crds repo/operator --version 2.1.0 --dry-run
  helm drift crds ./chart --release operator -n ops -f prod.yaml
  helm drift crds crds.yaml --allow crd-data-loss
"
    )
}

pub async fn run(words: Vec<String>) -> Result<Exit> {
    let mut args = Args::parse(Verb::Upgrade, words, &[&SHARED[..], &OWN].concat())?;
    if args.is_set("help") {
        return super::print(&help());
    }
    let [source] = args.positionals() else {
        let hint = "a release goes in --release; `helm drift crds --help` shows the usage";
        return Err(Error::new("name one chart, file or URL, or - for standard input").hint(hint));
    };
    args.refuse_unknown_flags("helm drift crds")?;
    output::format(&args)?;
    let policy = args.value("crds").map_or(Ok(CrdPolicy::Update), str::parse)?;
    // A step with a blocker is not sent, so there is nothing to be gained by passing it.
    let approval = Approval { ignores_blockers: Some(false), ..Approval::from_args(&args)? };
    let source = source.clone();
    let (helm, snapshot) = pin_connection(&mut args)?;
    let session = Session::open(snapshot.access(), args.value("config").map(Path::new)).await?;
    let command = Command { helm, session, args: &args, policy };
    let found = command.find(&source).await?;

    let mut plan = command.plan(&found).await?;
    let exit = output::finish(&command.report(&plan), &args)?;
    if args.is_dry_run() || matches!(exit, Exit::Error | Exit::Blocked) {
        return Ok(exit);
    }
    loop {
        if plan.findings.objects.iter().all(|object| object.action == Action::None) {
            return Ok(exit);
        }
        terminal::say("");
        let (consent, was_asked) =
            match approval::ask(&command.report(&plan).releases()[0], &approval, &plan.strategy.settings).await? {
                Decision::Agreed { consent, after_waiting } => (consent, after_waiting),
                Decision::Stopped(exit) => return Ok(exit),
            };
        let agreed = substance(&plan);
        if was_asked {
            snapshot.catch_up();
            plan = command.plan(&found).await?;
        }
        if substance(&plan) == agreed {
            return apply(&command.session.cluster, &plan, &consent).await.map(|()| Exit::Done);
        }
        if !output::show_again(&command.report(&plan), &args)? {
            return Ok(Exit::Blocked);
        }
    }
}

/// What has to be the same for an answer to hold.
fn substance(plan: &Plan) -> Value {
    let Findings { digest, blockers, risks, unread, .. } = &plan.findings;
    serde_json::json!([digest, blockers, risks, unread])
}

struct Command<'a> {
    helm: Helm,
    session: Session,
    args: &'a Args,
    policy: CrdPolicy,
}

impl Command<'_> {
    /// The named release's records, as an `upgrade --install` would read them.
    async fn stored(&self) -> Result<Stored> {
        let Some(release) = self.args.value("release") else { return Ok(Stored::default()) };
        let mut args = self.args.clone();
        args.push("install", None);
        self.session.stored(release, &args).await
    }

    async fn plan(&self, found: &Found) -> Result<Plan> {
        let _progress = Progress::start("Asking the API server");
        let (cluster, release) = (&self.session.cluster, self.args.value("release"));
        let (version, server_minor, mut stored) =
            futures::try_join!(self.helm.version(), cluster.version(), self.stored())?;
        let settings = self.session.settings(release.unwrap_or_default());
        let (given, _) = options::plan_flags(self.args, &settings)?;
        let flags = Flags {
            crds: Some(self.policy),
            will_write: !self.args.is_dry_run(),
            server_side: given.server_side,
            force_conflicts: given.force_conflicts,
            take_ownership: given.take_ownership,
            ..Flags::default()
        };
        let state = ReleaseState {
            release: found.name.clone(),
            namespace: cluster.namespace().to_owned(),
            context: cluster.context().to_owned(),
            operation: Operation::Crds,
            // Helm 4 installs a new release server-side.
            followed_is_server_side: stored.last.as_ref().map_or(release.is_some(), Record::is_server_side),
            baseline_is_server_side: stored.baseline.as_ref().is_some_and(Record::is_server_side),
            history_is_clean: stored.history_is_clean,
            server_minor,
            anchor: Some(self.session.anchor(stored.history.as_ref()).await),
            ..ReleaseState::default()
        };
        stored.blockers.retain(|blocker| blocker.reason == BlockerReason::Pending && !found.templated.is_empty());
        let mut findings = Findings {
            blockers: stored.blockers,
            notes: found.notes.clone(),
            contents: found.contents.clone(),
            ..self.session.findings(&found.name, Operation::Crds)
        };
        let manifests = self.manifests(found, stored.baseline.as_ref(), &mut findings).await?;
        let strategy = Strategy { helm: Behaviour::of(version), flags, state, settings };
        let mut plan = self.session.plan_manifests(findings, manifests, strategy).await;
        // Nothing is written once there is a blocker.
        plan.findings.changed_before_failure.clear();
        Ok(plan)
    }

    async fn manifests(&self, found: &Found, baseline: Option<&Record>, findings: &mut Findings) -> Result<Manifests> {
        let name = |crd: &Value| ObjectId::of(crd).name;
        let all = || found.plain.iter().chain(&found.templated);
        let reads = all().map(async |crd| self.session.cluster.get(&Resource::crds().named("", &name(crd))).await);
        let mut manifests = Manifests::default();
        // The plan reads each CRD again, and reports one that it cannot.
        for (place, (crd, live)) in all().zip(join_all(reads).await).enumerate() {
            let (crd, live) = (crd.clone(), live.ok().flatten());
            let is_written = self.policy == CrdPolicy::Update || self.policy == CrdPolicy::Create && live.is_none();
            if place >= found.plain.len() && is_written {
                manifests.new.push(Rendered { object: crd, ..Rendered::default() });
                continue;
            }
            if let Some(owner) = live.as_ref().and_then(Owner::of).filter(|_| is_written) {
                let id = ObjectId::of(&crd);
                findings.notes.push(format!("{id} belongs to {owner}, whose next upgrade puts its own version back."));
            }
            manifests.crds.retain(|earlier| name(earlier) != name(&crd));
            manifests.crds.push(crd);
        }
        // A CRD that only the old manifest has would be planned for deletion.
        manifests.stored = baseline.map(crds_of).transpose()?.unwrap_or_default();
        manifests.stored.retain(|old| manifests.new.iter().any(|new| name(&new.object) == name(old)));
        Ok(manifests)
    }

    fn report(&self, plan: &Plan) -> Report {
        output::report(&self.session, self.args, vec![plan.findings.clone()], Vec::new())
    }
}
