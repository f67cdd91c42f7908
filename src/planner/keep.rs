//! Turns live edits into values, by experiment.

use std::collections::VecDeque;

use futures::future::join_all;
use serde_json::{Value, json};

use super::experiments::{Laboratory, Outcome};
use super::{HelmPlanner, PlanRequest, Prediction};
use crate::findings::{Action, Findings, Kept, KeptField};
use crate::k8s::object::{ObjectId, Shape, compare};
use crate::k8s::patch::json;
use crate::os::terminal::Progress;
use crate::plan::values::keep::marks::{self, Mark, Sort};
use crate::plan::values::keep::{self, Edit, Proposal, solve};
use crate::plan::{Flags, values};
use crate::release::manifest;
use crate::report::{Disclosure, Report};
use crate::util::error::Result;

/// After this many, marks that break the chart are no longer tracked down.
const MOST_MARKED_RENDERS: usize = 20;
const MOST_PROPOSALS: usize = 4;

pub struct KeepRequest<'a> {
    /// The release's drift, with only the changes to keep.
    pub drift: &'a Findings,
    /// The file that the answer will be written into, whose values count too.
    pub file_values: Value,
    pub show_secrets: bool,
}

/// One edit's way through the search.
struct Case {
    edit: Edit,
    /// Its place in the drift's objects and changes.
    place: (usize, usize),
    untried: VecDeque<Proposal>,
    answer: Option<Proposal>,
}

struct Search<'a> {
    laboratory: &'a Laboratory<'a>,
    given: Value,
    /// With the chart's defaults.
    effective: Value,
}

impl HelmPlanner {
    /// The values, and with `flags` the plan of an upgrade that has them.
    pub async fn keep(
        &self,
        request: &KeepRequest<'_>,
        flags: Option<Flags>,
    ) -> Result<(Kept, Option<Prediction>)> {
        let (release, progress) = (
            request.drift.name.as_str(),
            Progress::start("Rendering the chart"),
        );
        let stored = self.session.stored(release, &self.args).await?;
        let laboratory = Laboratory::new(self, &stored, &progress)?;
        let (mut base, chart) =
            futures::try_join!(laboratory.as_given(), self.workspace.read_chart())?;
        let own = Some(base.record.values())
            .filter(Value::is_object)
            .unwrap_or(json!({}));
        let given = keep::merged(&own, &request.file_values);
        if given != own {
            base = laboratory.render(&given, false).await?;
        }
        let search = Search {
            laboratory: &laboratory,
            effective: json::apply(&chart.outline()().declared(), &given),
            given,
        };

        let mut cases = cases(request.drift, &base);
        for sorts in [&[Sort::Scalar, Sort::Collection][..], &[Sort::Text]] {
            search.propose(&mut cases, sorts).await;
            search.try_proposals(&mut cases).await;
        }
        let mut kept = self.report(request, &search, &mut cases, &base);
        let values = keep::merged(&search.given, &kept.values);
        if values != search.given {
            let (result, again) = futures::try_join!(
                laboratory.render(&values, false),
                laboratory.render(&search.given, false)
            )?;
            kept.side_effects = side_effects(&base, &again, &result, &cases);
        }
        let Some(flags) = flags else {
            return Ok((kept, None));
        };
        let (args, settings) = (
            laboratory.args_with(&values)?,
            self.session.settings(release),
        );
        let plan = PlanRequest {
            helm: &self.helm,
            args: &args,
            workspace: &self.workspace,
            release,
            flags,
            settings,
            repaired: &[],
        };
        Ok((kept, Some(self.session.predict(plan, &progress).await?.0)))
    }

    /// Takes out the answers that would write a secret which was not asked for.
    fn report(
        &self,
        request: &KeepRequest<'_>,
        search: &Search<'_>,
        cases: &mut [Case],
        base: &Outcome,
    ) -> Kept {
        let disclosure = Disclosure {
            show_secrets: request.show_secrets,
            given_values: vec![search.given.clone()],
            ..Disclosure::of_nothing(&self.session.config)
        };
        let mut fields = Vec::new();
        for case in cases.iter_mut() {
            let overlay = keep::overlay(&search.effective, case.answer.iter().flatten());
            let plain = Findings {
                values: values::changes(&Value::Null, &overlay),
                ..request.drift.clone()
            };
            let report = Report::new(vec![plain.clone()], Vec::new(), &disclosure);
            let is_secret = case
                .answer
                .take_if(|_| hides_something(&plain, &report.releases()[0], case.place))
                .is_some();
            let why_not = match &case.answer {
                Some(_) => None,
                None if is_secret => {
                    Some("its value would be a secret; --show-secrets allows that".to_owned())
                }
                None => Some(unreached(&case.edit.id, base)),
            };
            let (subject, field) = ((&case.edit.id).into(), case.edit.path.to_string());
            fields.push(KeptField {
                subject,
                field,
                keys: keep::keys_of(&overlay),
                not_kept_because: why_not,
            });
        }
        let missing = request
            .drift
            .objects
            .iter()
            .filter(|it| it.action == Action::Missing);
        fields.extend(missing.map(|it| KeptField {
            subject: (&it.id()).into(),
            field: String::new(),
            keys: Vec::new(),
            not_kept_because: Some("it is missing, and only fields can be kept".into()),
        }));
        let answers = cases.iter().filter_map(|it| it.answer.as_ref()).flatten();
        Kept {
            values: keep::overlay(&search.effective, answers),
            fields,
            side_effects: Vec::new(),
        }
    }
}

fn cases(drift: &Findings, base: &Outcome) -> Vec<Case> {
    let mut cases = Vec::new();
    for (at, object) in drift.objects.iter().enumerate() {
        let Some(live) = object.before.as_deref() else {
            continue;
        };
        for (number, change) in object.changes.iter().enumerate() {
            let (id, path) = (object.id(), change.path.clone());
            let edit = Edit {
                rendered: base.object(&id).cloned().unwrap_or_default(),
                live: keep::readable(live),
                id,
                path,
            };
            let answer =
                (!edit.rendered.is_null() && edit.is_rendered_in(&edit.rendered)).then(Vec::new);
            cases.push(Case {
                edit,
                place: (at, number),
                untried: VecDeque::new(),
                answer,
            });
        }
    }
    cases
}

impl Search<'_> {
    async fn propose(&self, cases: &mut [Case], sorts: &[Sort]) {
        let is_open = |case: &Case| case.answer.is_none() && !case.edit.rendered.is_null();
        let edits: Vec<_> = cases
            .iter()
            .filter(|it| is_open(it))
            .map(|it| &it.edit)
            .collect();
        let marks: Vec<_> = sorts
            .iter()
            .map(|sort| marks::of_sort(*sort, &self.effective, &edits))
            .collect();
        let renders = join_all(marks.iter().map(|it| self.render_marked(it, &edits))).await;
        for case in cases.iter_mut().filter(|it| is_open(it)) {
            let marked = renders.iter().flatten().flat_map(|(marks, outcome)| {
                let object = outcome.object(&case.edit.id).unwrap_or(&Value::Null);
                solve::proposals(&case.edit, marks, object, outcome.record.manifest())
            });
            let switches = sorts
                .contains(&Sort::Text)
                .then(|| marks::switches(&self.effective, &case.edit));
            case.untried = marked
                .chain(switches.unwrap_or_default())
                .take(MOST_PROPOSALS)
                .collect();
        }
    }

    /// Where the chart refuses the marks, or they rename what an edit is in, each half of them is
    /// tried alone.
    async fn render_marked<'m>(
        &self,
        marks: &'m [Mark],
        edits: &[&Edit],
    ) -> Vec<(&'m [Mark], Outcome)> {
        if marks.is_empty() || self.laboratory.renders() >= MOST_MARKED_RENDERS {
            return Vec::new();
        }
        match self
            .laboratory
            .render(&keep::merged(&self.given, &marks::overlay(marks)), true)
            .await
        {
            Ok(outcome)
                if marks.len() == 1
                    || edits.iter().all(|it| {
                        outcome
                            .object(&it.id)
                            .is_some_and(|object| it.has_its_place_in(object))
                    }) =>
            {
                vec![(marks, outcome)]
            }
            _ if marks.len() == 1 => Vec::new(),
            _ => {
                let halves = marks
                    .chunks(marks.len().div_ceil(2))
                    .map(|half| Box::pin(self.render_marked(half, edits)));
                join_all(halves).await.into_iter().flatten().collect()
            }
        }
    }

    /// Tries the next proposal of every open case at once, on top of the answers so far. One that
    /// undoes another answer is no answer.
    async fn try_proposals(&self, cases: &mut [Case]) {
        let mut at_once = cases.len();
        loop {
            let open = cases
                .iter()
                .enumerate()
                .filter(|(_, it)| it.answer.is_none() && !it.untried.is_empty());
            let open: Vec<_> = open.map(|(at, _)| at).take(at_once).collect();
            if open.is_empty() {
                return;
            }
            let answered = cases.iter().filter(|it| it.answer.is_some());
            let assignments = answered
                .clone()
                .filter_map(|it| it.answer.as_ref())
                .chain(open.iter().map(|at| &cases[*at].untried[0]));
            let values = keep::merged(
                &self.given,
                &keep::overlay(&self.effective, assignments.flatten()),
            );
            let outcome = self.laboratory.render(&values, false).await.ok();
            let holds = |case: &Case| {
                outcome
                    .as_ref()
                    .and_then(|it| it.object(&case.edit.id))
                    .is_some_and(|it| case.edit.is_rendered_in(it))
            };
            let is_sound = answered.clone().all(holds) && outcome.is_some();
            if !is_sound && open.len() > 1 {
                at_once = open.len() / 2;
                continue;
            }
            for at in open {
                let proposal = cases[at].untried.pop_front();
                cases[at].answer = proposal.filter(|_| is_sound && holds(&cases[at]));
            }
        }
    }
}

/// Whether the mask hides a part of the edit, or of the values besides what the edit shows anyway.
fn hides_something(plain: &Findings, masked: &Findings, (object, change): (usize, usize)) -> bool {
    let [edit, masked_edit] = [plain, masked].map(|it| &it.objects[object].changes[change]);
    let shown = json!(edit.live).to_string();
    let hides_more = plain
        .values
        .iter()
        .zip(&masked.values)
        .any(|(plain, masked)| {
            let [plain, masked] =
                [plain, masked].map(|it| it.after.as_ref().unwrap_or(&Value::Null));
            let hidden = compare::exactly(Shape::of(&ObjectId::of(&Value::Null)), plain, masked);
            hidden
                .iter()
                .filter_map(|it| it.left)
                .any(|it| !shown.contains(it.to_string().trim_matches('"')))
        });
    edit.live != masked_edit.live || edit.path.pointer() != masked_edit.path.pointer() || hides_more
}

fn unreached(id: &ObjectId, base: &Outcome) -> String {
    let documents = manifest::documents(base.record.manifest());
    let has_it = |document: &manifest::Document<'_>| {
        document.text.contains(&id.name)
            && manifest::readable_objects([*document])
                .any(|it| it["kind"] == id.kind && it["metadata"]["name"] == id.name)
    };
    match documents.into_iter().find(has_it) {
        Some(document) => format!(
            "no value was found that reaches it in {}",
            document.source().unwrap_or("its template")
        ),
        None => "this chart does not render the object".to_owned(),
    }
}

/// Where `result` differs from `base`, apart from the edits, and from what `again` shows to be
/// volatile.
fn side_effects(base: &Outcome, again: &Outcome, result: &Outcome, cases: &[Case]) -> Vec<String> {
    let come = result
        .objects
        .keys()
        .filter(|id| !base.objects.contains_key(id))
        .map(|id| format!("{id} (created)"));
    let changed = base.objects.iter().flat_map(|(id, old)| {
        let Some(new) = result.objects.get(id) else {
            return vec![format!("{id} (deleted)")];
        };
        let paths = |other| {
            compare::exactly(Shape::of(id), old, other)
                .into_iter()
                .map(|it| it.path)
        };
        let kept = cases
            .iter()
            .filter(|it| it.answer.is_some() && it.edit.id.to_string() == id.to_string())
            .map(|it| it.edit.path.clone());
        let expected: Vec<_> = again
            .objects
            .get(id)
            .into_iter()
            .flat_map(paths)
            .chain(kept)
            .collect();
        paths(new)
            .filter(|path| !expected.iter().any(|it| it.overlaps(path)))
            .map(|path| format!("{id} {path}"))
            .collect()
    });
    changed.chain(come).collect()
}
