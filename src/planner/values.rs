//! Finds out by experiment which of the given values have no effect.

use futures::future::join_all;
use serde_json::Value;

use super::{PlanRequest, Stored, rendering};
use crate::findings::{Operation, ValueChange, Warning};
use crate::os::background::in_background;
use crate::plan::values;
use crate::plan::values::unused::{self, ChartOutline, Suspect};
use crate::release::Record;

/// Each suspect takes a render of its own, once they have been found not all to be idle.
const MOST_TRIED_SINGLY: usize = 6;

pub type Outline = Box<dyn FnOnce() -> ChartOutline + Send>;

/// The chart, and two renders of it from the same inputs.
pub struct Rendering {
    pub outline: Outline,
    pub first: Record,
    pub second: Option<Record>,
}

/// How the user's values change between the revision that Helm starts from and `next`.
pub fn changes(stored: &Stored, next: Option<&Record>) -> Vec<ValueChange> {
    let Some(next) = next.filter(|_| stored.operation != Operation::Uninstall) else {
        return Vec::new();
    };
    values::changes(
        &stored
            .baseline
            .as_ref()
            .map(Record::values)
            .unwrap_or_default(),
        &next.values(),
    )
}

/// The warnings about the values of an upgrade or an install.
pub async fn warnings(
    request: &PlanRequest<'_>,
    stored: &Stored,
    changes: &[ValueChange],
    rendering: Rendering,
) -> Vec<Warning> {
    let Rendering {
        outline,
        first,
        second,
    } = rendering;
    let given = first.values();
    if changes.is_empty() && given.as_object().is_none_or(|it| it.is_empty()) {
        return Vec::new();
    }
    let (baseline, changes, release) = (
        stored.baseline.clone(),
        changes.to_vec(),
        request.release.to_owned(),
    );
    let found = in_background(move || {
        let (chart, of_baseline) = (outline(), |read: fn(&Record) -> Value| {
            baseline.as_ref().map(read).unwrap_or_default()
        });
        let dropped = values::dropped(&release, &of_baseline(Record::values), &changes, || {
            chart.declared()
        });
        Ok((
            dropped,
            unused::suspects(&chart, &given, &of_baseline(Record::default_values)),
        ))
    });
    let Ok((dropped, mut suspects)) = found.await else {
        return Vec::new();
    };
    let anchored = request.args.keys_with_anchors();
    suspects.retain(|it| !it.keys.last().is_some_and(|key| anchored.contains(key)));

    let are_idle = async |suspects: &[Suspect]| {
        let altered: Vec<_> = suspects.iter().map(Suspect::altered).collect();
        let Ok(probe) = rendering::with_values(request, stored, &altered).await else {
            return false;
        };
        rendering::is_alike(&first, second.as_ref(), &probe).await
    };
    if !suspects.is_empty() && !are_idle(&suspects).await {
        suspects.truncate(if suspects.len() == 1 {
            0
        } else {
            MOST_TRIED_SINGLY
        });
        let mut verdicts = join_all(suspects.chunks(1).map(&are_idle))
            .await
            .into_iter();
        suspects.retain(|_| verdicts.next() == Some(true));
    }
    let dropped = dropped.filter(|_| !request.args.is_set("reset-values"));
    dropped
        .into_iter()
        .chain(suspects.iter().map(|it| it.warning(request.release)))
        .collect()
}
