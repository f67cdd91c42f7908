//! Gets the new manifest and hooks, and learns which of their values are volatile.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{Either, select};
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::SetOnce;
use tokio::time::Instant;

use super::{PlanRequest, Stored};
use crate::clients::helm::{Args, Helm, Verb};
use crate::k8s::yaml::Allowance;
use crate::os::background::in_background;
use crate::plan::explain::hook_changes::{self, ChangedHook, Evidence, MARKED_REVISION, Renders};
use crate::plan::helm::chance::Chance;
use crate::plan::helm::volatile;
use crate::plan::run::pairing::{Hook, Rendered};
use crate::plan::{DeletePolicy, HookRun, Strategy};
use crate::release::{self, Record, manifest};
use crate::util::error::Result;

/// What the two renders share with the rest of the plan.
#[derive(Default)]
pub struct Exchange {
    /// Set once the chart has been read.
    pub chance: Arc<SetOnce<Chance>>,
    /// The render that ends first, which is set without waiting for the other.
    pub first: SetOnce<Record>,
}

/// Renders the same inputs twice, and returns the later render. Where nothing is left to chance,
/// the first stands for both. `history` is as for [`Helm::render`].
pub async fn twice(
    helm: &Helm,
    args: &Args,
    namespace: &str,
    history: impl Future<Output = Vec<&Record>>,
    exchange: &Exchange,
) -> Result<Record> {
    let history = history.shared();
    // Helm renders for the namespace that the record names, and its memory driver looks for the
    // record only there.
    let elsewhere = async {
        match history
            .clone()
            .await
            .last()
            .map(|record| record.namespace())
        {
            Some(named) if !named.is_empty() && named != namespace => named,
            _ => std::future::pending().await,
        }
    };
    tokio::select! {
        biased;
        named = elsewhere => twice_with(helm, &preview_args(args, Some(named)), history.clone(), exchange).await,
        second = async { twice_with(helm, &preview_args(args, None), history.clone(), exchange).await } => second,
    }
}

pub fn preview_args(args: &Args, namespace: Option<&str>) -> Args {
    // The plan reports these as a blocker, with everything else, where Helm would stop at once.
    let mut args = args.clone();
    if args.is_set("force") || args.is_set("force-replace") {
        args.remove("force-conflicts");
    }
    // It may yet turn out that there is nothing to upgrade. Where there is, this flag changes
    // nothing.
    if args.verb() == Verb::Upgrade {
        args.push("install", None);
    }
    if namespace.is_some() {
        args.push("namespace", namespace);
    }
    args
}

async fn twice_with(
    helm: &Helm,
    args: &Args,
    history: impl Future<Output = Vec<&Record>> + Clone,
    Exchange { chance, first }: &Exchange,
) -> Result<Record> {
    let render = || helm.render(args, history.clone());
    let again = async {
        let chance = chance.wait().await;
        // With these two, code comes into play that is not in the chart.
        let is_foreign = args.value("post-renderer").is_some() || args.is_set("reuse-values");
        if !is_foreign && !chance.is_anywhere {
            let first = first.wait().await;
            if !chance.touches(first) {
                return Ok(first.clone());
            }
        }
        render().await
    };
    let (one, other) = (pin!(render()), pin!(again));
    let (sooner, later) = match select(one, other).await {
        Either::Left((sooner, later)) => (sooner, later.left_future()),
        Either::Right((sooner, later)) => (sooner, later.right_future()),
    };
    let (sooner, rendered_at) = (sooner?, Instant::now());
    // This is the only place that sets it.
    let _ = first.set(sooner.clone());

    let stored: Vec<Record> = history.clone().await.into_iter().cloned().collect();
    let tells_time = in_background(move || {
        Ok(volatile::may_tell_time(
            sooner.texts(),
            stored.iter().flat_map(Record::texts),
            Timestamp::now(),
        ))
    });
    match futures::try_join!(later, tells_time)? {
        (second, false) => Ok(second),
        (_, true) => {
            tokio::time::sleep_until(rendered_at + Duration::from_secs(1)).await;
            render().await
        }
    }
}

/// Renders the command with some more `KEY=TEXT`, which override all of its own values.
pub async fn with_values(
    request: &PlanRequest<'_>,
    stored: &Stored,
    assignments: &[String],
) -> Result<Record> {
    let mut args = preview_args(request.args, stored.target_namespace());
    assignments
        .iter()
        .for_each(|it| args.push("set-literal", Some(it)));
    request
        .helm
        .silent()
        .render(&args, async { stored.upgraded() })
        .await
}

/// Whether `other` differs from `first`, hooks included, only where `second` does too.
pub async fn is_alike(first: &Record, second: Option<&Record>, other: &Record) -> bool {
    if first.texts().eq(other.texts()) {
        return true;
    }
    let records = [first, second.unwrap_or(first), other].map(Record::clone);
    let compare = move || {
        let [first, second, other] =
            records.map(|it| manifest::objects(&it.texts().collect::<Vec<_>>().join("\n---\n")));
        let (first, second, other) = (first?, second?, other?);
        let mut differences = volatile::paths(&first, &other)
            .into_iter()
            .zip(volatile::paths(&first, &second));
        Ok(first.len() == other.len()
            && differences.all(|(paths, volatile)| {
                paths
                    .iter()
                    .all(|path| volatile.iter().any(|it| path.is_within(it)))
            }))
    };
    in_background(compare).await.unwrap_or(false)
}

/// The objects of a record's manifest.
pub fn objects(record: &Record) -> impl Future<Output = Result<Vec<Value>>> + use<> {
    let record = record.clone();
    in_background(move || parse(record.manifest(), &mut Allowance::default()))
}

/// The `objects` of `first`, each with the places where another render differs.
pub async fn with_volatile(
    objects: Vec<Value>,
    first: &Record,
    second: Option<&Record>,
) -> Result<Vec<Rendered>> {
    let twins = match second.filter(|second| second.manifest() != first.manifest()) {
        Some(second) => Some(self::objects(second).await?),
        None => None,
    };
    Ok(compared(objects, twins))
}

/// The events whose hooks are in the plan.
fn events(strategy: &Strategy) -> Vec<&'static str> {
    let mut events = if strategy.flags.no_hooks {
        Vec::new()
    } else {
        strategy.events().to_vec()
    };
    events.extend(strategy.flags.include_tests.then_some("test"));
    events
}

/// How the hooks that will run differ from those of the revision that Helm starts from.
pub async fn changed_hooks(
    request: &PlanRequest<'_>,
    stored: &Stored,
    next: &Record,
    second: Option<&Record>,
    strategy: &Strategy,
) -> Result<Vec<ChangedHook>> {
    let Some(baseline) = stored
        .baseline
        .as_ref()
        .filter(|_| !strategy.flags.no_hooks)
    else {
        return Ok(Vec::new());
    };
    let runs = |hook: &release::Hook| {
        strategy
            .events()
            .iter()
            .any(|event| hook.events.iter().any(|it| it == event))
    };
    let compare = |evidence| {
        hook_changes::between(baseline, next, evidence, runs)
            .map_err(|error| error.context("cannot compare the hooks"))
    };
    if !request.has_chart() {
        return compare(Evidence::Templates);
    }
    let changed = compare(Evidence::Renders(Renders {
        second,
        marked: None,
    }))?;
    if !changed
        .iter()
        .flat_map(|hook| &hook.changes)
        .any(|change| hook_changes::may_be_revision(change, next.revision()))
    {
        return Ok(changed);
    }
    let history: Vec<_> = (stored.upgraded().into_iter().zip(1..))
        .map(|(record, back)| record.with_revision(MARKED_REVISION - back))
        .collect();
    let args = preview_args(request.args, stored.target_namespace());
    // A chart may refuse such a revision. Its hooks' changes then all count.
    let marked = request
        .helm
        .render(&args, async { history.iter().collect() })
        .await
        .ok();
    hook_changes::between(
        baseline,
        next,
        Evidence::Renders(Renders {
            second,
            marked: marked.as_ref(),
        }),
        runs,
    )
}

/// The hooks that the operation runs, in their order.
pub fn hooks(
    first: &Record,
    second: Option<&Record>,
    changed: &[ChangedHook],
    strategy: &Strategy,
) -> Result<Vec<Hook>> {
    let wanted = events(strategy);

    let mut hooks: Vec<_> = first.hooks().iter().enumerate().collect();
    let stage = |events: &[String]| {
        wanted
            .iter()
            .position(|event| events.iter().any(|it| it == event))
    };
    hooks.retain(|(_, hook)| stage(&hook.events).is_some());
    hooks.sort_by_key(|(_, hook)| (stage(&hook.events), hook.weight, &hook.name));

    let (mut planned, mut of_first, mut of_second) =
        (Vec::new(), Allowance::default(), Allowance::default());
    for (index, hook) in hooks {
        let events: Vec<_> = wanted
            .iter()
            .filter(|event| hook.events.iter().any(|it| it == *event))
            .map(|it| (*it).to_owned())
            .collect();
        let has_policy = |name| hook.delete_policies.iter().any(|policy| policy == name);
        let delete_policy = DeletePolicy {
            before_creation: hook.delete_policies.is_empty() || has_policy("before-hook-creation"),
            on_success: has_policy("hook-succeeded"),
        };

        let objects = parse(&hook.manifest, &mut of_first)?;
        let twin = second
            .and_then(|second| second.hooks().get(index))
            .filter(|twin| twin.manifest != hook.manifest);
        let twins = twin
            .map(|twin| parse(&twin.manifest, &mut of_second))
            .transpose()?;
        let changes = changed
            .iter()
            .find(|it| it.index == Some(index))
            .map(|it| it.changes.clone())
            .unwrap_or_default();
        let hook = |rendered| Hook {
            rendered,
            run: HookRun {
                events: events.clone(),
                delete_policy,
                weight: hook.weight,
                changes: changes.clone(),
            },
        };
        planned.extend(compared(objects, twins).into_iter().map(hook));
    }
    Ok(planned)
}

fn parse(text: &str, allowance: &mut Allowance) -> Result<Vec<Value>> {
    manifest::objects_within(text, allowance)
        .map_err(|error| error.context("Helm cannot read the new manifest"))
}

fn compared(objects: Vec<Value>, twins: Option<Vec<Value>>) -> Vec<Rendered> {
    let volatile = twins.map_or_else(
        || vec![Vec::new(); objects.len()],
        |twins| volatile::paths(&objects, &twins),
    );
    objects
        .into_iter()
        .zip(volatile)
        .map(|(object, volatile)| Rendered { object, volatile })
        .collect()
}
