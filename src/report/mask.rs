//! Takes the secrets out of findings. Key names stay.

use std::sync::Arc;

use serde_json::Value;

use crate::config::{Config, Rule};
use crate::findings::{
    Action, Cause, Change, Contents, Diagnosis, Findings, Kept, ObjectReport, Operation,
    ValueChange,
};
use crate::redact::{Mask, Scope, Secrets};
use crate::util::parallel;
use crate::util::text::inert;

const LONGEST_MESSAGE: usize = 800;
/// Fewer objects are masked sooner than threads start.
const WORTH_THREADS: usize = 16;

/// What the user has asked to see.
pub struct Disclosure<'a> {
    pub show_secrets: bool,
    pub show_objects: bool,
    pub config: &'a Config,
    /// Secrets that are not the release's, such as credentials on the command line.
    pub known_secrets: Vec<String>,
    /// The values on the command line and in its files.
    pub given_values: Vec<Value>,
}

impl<'a> Disclosure<'a> {
    pub fn of_nothing(config: &'a Config) -> Self {
        Self {
            show_secrets: false,
            show_objects: false,
            config,
            known_secrets: Vec::new(),
            given_values: Vec::new(),
        }
    }
}

pub fn release(findings: &mut Findings, disclosure: &Disclosure<'_>) {
    let mut contents = std::mem::take(&mut findings.contents);
    disclosure
        .given_values
        .iter()
        .for_each(|values| contents.secrets.learn_values(values));
    let rules = disclosure
        .config
        .settings(&findings.namespace, &findings.name, &findings.context)
        .mask;
    let mask = (!disclosure.show_secrets)
        .then(|| learn(findings, contents, &rules, &disclosure.known_secrets));
    for object in &mut findings.objects {
        object.after.take_if(|_| !disclosure.show_objects);
        // These were kept only to be learnt from.
        if findings.operation == Operation::Drift && object.action == Action::None {
            (object.before, object.stated) = (None, None);
        }
    }
    if let Some(mask) = mask.map(Mask::from) {
        let masked = |object: &ObjectReport| masked_object(object, &mask, &rules);
        findings.objects = match findings.objects.len() {
            ..WORTH_THREADS => findings.objects.iter().map(masked).collect(),
            _ => parallel::map(&findings.objects, masked),
        };
        hide_in_remarks(findings, &mask);
        let revisions = findings
            .diagnosis
            .iter_mut()
            .flat_map(|it| &mut it.revisions);
        let values = revisions
            .flat_map(|it| &mut it.values)
            .chain(&mut findings.values);
        values.for_each(|change| hide_in_value(change, &mask));
        for text in findings.diagnosis.iter_mut().flat_map(foreign_texts) {
            *text = mask.message(text);
        }
    }
    // Only now, since a secret that had been cut or rewrapped would not be found.
    let of_blockers = findings.blockers.iter_mut().map(|it| &mut it.message);
    let of_warnings = findings.warnings.iter_mut().map(|it| &mut it.message);
    for message in of_blockers
        .chain(of_warnings)
        .chain(findings.diagnosis.iter_mut().flat_map(foreign_texts))
    {
        *message = shortened(message);
    }
}

fn shortened(message: &str) -> String {
    let one_line = message.split_whitespace().collect::<Vec<_>>().join(" ");
    console::truncate_str(&inert(&one_line), LONGEST_MESSAGE, "…").into_owned()
}

fn learn(findings: &Findings, contents: Contents, rules: &[Rule], known: &[String]) -> Secrets {
    let Contents {
        objects,
        mut secrets,
    } = contents;
    known.iter().for_each(|value| secrets.learn(value));
    secrets.note_release(&findings.name, &findings.namespace);
    let subjects = findings
        .blockers
        .iter()
        .map(|it| &it.subject.name)
        .chain(findings.risks.iter().map(|it| &it.subject.name));
    let subjects = subjects.chain(findings.warnings.iter().map(|it| &it.subject.name));
    subjects
        .chain(findings.unread.iter().map(|it| &it.subject.name))
        .for_each(|name| secrets.note_name(name));
    objects
        .iter()
        .for_each(|object| secrets.learn_object(object, &findings.namespace, rules));
    for object in &findings.objects {
        let (versions, scope) = (versions(object), scope(object, rules));
        secrets.note_name(&object.name);
        versions
            .iter()
            .for_each(|version| secrets.learn_version(&scope, version));
        for Change {
            path,
            stored,
            live,
            after,
            chart,
            ..
        } in &object.changes
        {
            for part in [stored, live, after, chart].into_iter().flatten() {
                secrets.learn_part(&scope, path, part);
            }
        }
    }
    secrets
}

fn versions(object: &ObjectReport) -> Vec<&Value> {
    [&object.before, &object.after, &object.stated]
        .into_iter()
        .filter_map(Option::as_deref)
        .collect()
}

fn scope<'a>(object: &ObjectReport, rules: &'a [Rule]) -> Scope<'a> {
    Scope::of(&object.id(), &versions(object), rules)
}

/// Whole objects are shared, and are copied only if they have to change.
fn masked_object(object: &ObjectReport, mask: &Mask, rules: &[Rule]) -> ObjectReport {
    let scope = scope(object, rules);
    let whole = |version: &Option<Arc<Value>>, old| {
        version.as_ref().map(|version| {
            mask.object(&scope, version, old)
                .map_or_else(|| version.clone(), Arc::new)
        })
    };
    let old = object.before.as_deref();
    ObjectReport {
        name: mask.name(&object.name),
        unverified_because: object
            .unverified_because
            .as_deref()
            .map(|why| mask.wording(why)),
        notes: object.notes.iter().map(|note| mask.message(note)).collect(),
        crd_changes: object
            .crd_changes
            .iter()
            .map(|it| mask.wording(it))
            .collect(),
        changes: object
            .changes
            .iter()
            .map(|change| masked_change(change, object, mask, &scope))
            .collect(),
        before: whole(&object.before, None),
        after: whole(&object.after, old),
        stated: whole(&object.stated, old),
        ..object.clone()
    }
}

fn masked_change(change: &Change, object: &ObjectReport, mask: &Mask, scope: &Scope<'_>) -> Change {
    let Change {
        path,
        cause,
        stored,
        live,
        after,
        chart,
        ..
    } = change;
    let part = |part: &Option<Value>, version: &Option<Arc<Value>>, old: &Option<Value>| {
        let version = version.as_deref().unwrap_or(&Value::Null);
        part.as_ref().map(|part| {
            mask.part(scope, version, path, part, old.as_ref())
                .unwrap_or_else(|| part.clone())
        })
    };
    let old = if *cause == Cause::Edited {
        stored
    } else {
        live
    };
    Change {
        path: mask.path(scope, path),
        stored: part(stored, &object.before, old),
        live: part(live, &object.before, old),
        after: part(after, &object.stated, old),
        chart: part(
            chart,
            &object.stated,
            if old.is_some() { old } else { after },
        ),
        manager: change.manager.clone(),
        time: change.time.clone(),
        ..*change
    }
}

/// What Helm, Kubernetes or the chart wrote.
fn foreign_texts(diagnosis: &mut Diagnosis) -> impl Iterator<Item = &mut String> {
    let of_objects = diagnosis.unhealthy.iter_mut().flat_map(|it| {
        let of_pods = it
            .pods
            .iter_mut()
            .flat_map(|it| [&mut it.name, &mut it.message]);
        of_pods.chain([&mut it.subject.name, &mut it.message])
    });
    of_objects.chain(diagnosis.revisions.iter_mut().map(|it| &mut it.description))
}

fn hide_in_value(change: &mut ValueChange, mask: &Mask) {
    let ValueChange {
        path,
        keys,
        before,
        after,
    } = change;
    *after = after
        .as_ref()
        .map(|it| mask.given_value(keys, it, before.as_ref()));
    *before = before.as_ref().map(|it| mask.given_value(keys, it, None));
    (*path, *keys) = (mask.wording(path), Vec::new());
}

fn hide_in_remarks(findings: &mut Findings, mask: &Mask) {
    let blockers = findings
        .blockers
        .iter_mut()
        .map(|it| (&mut it.subject.name, &mut it.message, Some(&mut it.remedy)));
    let warnings = findings
        .warnings
        .iter_mut()
        .map(|it| (&mut it.subject.name, &mut it.message, Some(&mut it.remedy)));
    let risks = findings
        .risks
        .iter_mut()
        .map(|it| (&mut it.subject.name, &mut it.message, it.remedy.as_mut()));
    let unread = findings
        .unread
        .iter_mut()
        .map(|it| (&mut it.subject.name, &mut it.message, None));
    for (name, message, remedy) in blockers.chain(warnings).chain(risks).chain(unread) {
        (*name, *message) = (mask.name(name), mask.message(message));
        remedy
            .into_iter()
            .for_each(|remedy| *remedy = mask.wording(remedy));
    }
    findings
        .notes
        .iter_mut()
        .for_each(|note| *note = mask.message(note));
    if let Some(Kept {
        fields,
        side_effects,
        ..
    }) = &mut findings.kept
    {
        let of_fields = fields.iter_mut().flat_map(|it| {
            it.keys
                .iter_mut()
                .chain([&mut it.field, &mut it.subject.name])
        });
        of_fields
            .chain(side_effects)
            .for_each(|text| *text = mask.wording(text));
    }
    findings
        .changed_before_failure
        .iter_mut()
        .for_each(|object| *object = mask.name(object));
}
