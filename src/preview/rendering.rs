//! Gets the new manifest and hooks, and learns which of their values are volatile.

use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use crate::background::in_background;
use crate::error::Result;
use crate::helm::{Args, Helm, Verb};
use crate::object::yaml::Allowance;
use crate::plan::pairing::{Hook, Rendered};
use crate::plan::{Approach, volatile};
use crate::release::{Record, manifest};

/// Two renders of the same inputs. What differs between them is volatile.
pub struct Renders {
    pub first: Record,
    second: Option<Record>,
}

impl Renders {
    /// A stored revision, which is the same every time.
    pub fn fixed(record: Record) -> Self {
        Self { first: record, second: None }
    }

    /// `history` is as for [`Helm::render`].
    pub async fn make(helm: &Helm, args: &Args, history: impl Future<Output = Vec<&Record>>) -> Result<Self> {
        // The plan reports these as a blocker, with everything else, where Helm would stop at once.
        let mut args = args.clone();
        if args.is_set("force") || args.is_set("force-replace") {
            args.remove("force-conflicts");
        }
        // It may yet turn out that there is nothing to upgrade. Where there is, this flag changes nothing.
        if args.verb() == Verb::Upgrade {
            args.push("install", None);
        }
        let history = history.shared();
        let render = || helm.render(&args, history.clone());
        let (first, mut second) = futures::try_join!(render(), render())?;
        let rendered_at = Instant::now();
        let old_text = history.clone().await.into_iter().map(whole_text).collect::<String>();
        if volatile::may_tell_time(&whole_text(&first), &old_text, Timestamp::now()) {
            tokio::time::sleep_until(rendered_at + Duration::from_secs(1)).await;
            second = render().await?;
        }
        Ok(Self { first, second: Some(second) })
    }

    pub async fn objects(&self) -> Result<Vec<Rendered>> {
        let (first, second) =
            (self.first.manifest().to_owned(), self.second.as_ref().map(|it| it.manifest().to_owned()));
        in_background(move || rendered(&first, second.as_deref(), &mut Default::default())).await
    }

    /// The hooks that the operation runs, in their order.
    pub fn hooks(&self, approach: &Approach) -> Result<Vec<Hook>> {
        let mut wanted = if approach.flags.no_hooks { Vec::new() } else { approach.events().to_vec() };
        wanted.extend(approach.flags.include_tests.then_some("test"));
        let mut hooks: Vec<_> = self.first.hooks().iter().enumerate().collect();
        let stage = |events: &[String]| wanted.iter().position(|event| events.iter().any(|it| it == event));
        hooks.retain(|(_, hook)| stage(&hook.events).is_some());
        hooks.sort_by_key(|(_, hook)| (stage(&hook.events), hook.weight, &hook.name));

        let (mut planned, mut allowances) = (Vec::new(), Default::default());
        for (index, hook) in hooks {
            let twin = self.second.as_ref().and_then(|second| second.hooks().get(index));
            let events: Vec<_> = wanted
                .iter()
                .filter(|event| hook.events.iter().any(|it| it == *event))
                .map(|it| (*it).to_owned())
                .collect();
            let replaces_earlier =
                hook.delete_policies.is_empty() || hook.delete_policies.iter().any(|it| it == "before-hook-creation");
            let objects = rendered(&hook.manifest, twin.map(|twin| twin.manifest.as_str()), &mut allowances)?;
            planned.extend(objects.into_iter().map(|rendered| Hook {
                rendered,
                events: events.clone(),
                replaces_earlier,
            }));
        }
        Ok(planned)
    }
}

fn whole_text(record: &Record) -> String {
    record.hooks().iter().fold(format!("{}\n", record.manifest()), |text, hook| text + &hook.manifest + "\n")
}

/// Each of the two renders has an allowance of its own.
fn rendered(first: &str, second: Option<&str>, allowances: &mut [Allowance; 2]) -> Result<Vec<Rendered>> {
    let parse = |text, allowance| {
        manifest::objects_within(text, allowance).map_err(|error| error.context("Helm cannot read the new manifest"))
    };
    let [of_first, of_second] = allowances;
    let objects: Vec<Value> = parse(first, of_first)?;
    let volatile = match second.filter(|second| *second != first) {
        Some(second) => volatile::paths(&objects, &parse(second, of_second)?),
        None => vec![Vec::new(); objects.len()],
    };
    Ok(objects.into_iter().zip(volatile).map(|(object, volatile)| Rendered { object, volatile }).collect())
}
