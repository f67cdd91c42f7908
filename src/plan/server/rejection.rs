//! What the refusal of a dry run means.

use crate::findings::BlockerReason;
use crate::k8s::api::{ApiError, Cause, Refusal};
use crate::k8s::object::ObjectId;
use crate::plan::Problem;

/// The server's words for a field that cannot change. It has no code for them.
const IMMUTABLE: [&str; 9] = [
    "immutable",
    "may not change",
    "may not be changed",
    "cannot change",
    "cannot be changed",
    "are forbidden",
    "can not be less than",
    "may not add or remove",
    "may not be updated",
];
const WEBHOOK: [&str; 2] = ["admission webhook", "failed calling webhook"];
/// A 500 with these words is about the object, not about the server.
const MALFORMED: [&str; 8] = [
    "$setElementOrder",
    "typed patch object",
    "typed live object",
    "merge key",
    "cannot unmarshal",
    "unrecognized type",
    "cannot restore",
    "failed to merge",
];
/// The longest refused value that is worth quoting.
const LONGEST_QUOTE: usize = 80;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Rejection {
    /// Helm would be refused too.
    Refused(Vec<Problem>),
    /// Other managers own these fields: pairs of manager and field.
    Conflicts(Vec<(String, String)>),
    /// This account may not write it, which says nothing of the account that deploys.
    NoPermission(String),
    /// The server cannot try it without doing it.
    Untestable(String),
    NoNamespace(String),
    /// The name is taken. The server checks that last, so the object is valid.
    AlreadyExists,
    /// The object changed or went away since it was read.
    Stale,
    /// The server gave no answer about the object.
    Unanswered(String),
}

pub fn of(error: &ApiError, id: &ObjectId) -> Rejection {
    let refusal = match error {
        ApiError::Refused(refusal) => refusal,
        ApiError::Unanswered(reason) => return Rejection::Unanswered(reason.clone()),
    };
    let text = refusal.message.as_str();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let refused = |reason| Rejection::Refused(vec![Problem::new(reason, text)]);
    let is_admission =
        says(&WEBHOOK) || says(&["ValidatingAdmissionPolicy"]) && says(&["denied request"]);
    match refusal.code {
        _ if says(&["does not support dry run"]) => {
            Rejection::Untestable("an admission webhook does not support dry runs".into())
        }
        _ if is_admission => refused(BlockerReason::Denied),
        403 if says(&["User \"", "user \""]) && says(&[" cannot ", "attempting to grant"]) => {
            Rejection::NoPermission(text.to_owned())
        }
        403 => refused(BlockerReason::Denied),
        404 => match text
            .strip_prefix("namespaces \"")
            .and_then(|rest| rest.strip_suffix("\" not found"))
        {
            Some(namespace) if id.namespace.is_some() => {
                Rejection::NoNamespace(namespace.to_owned())
            }
            _ if text.contains(&format!("\"{}\" not found", id.name))
                && !id.kind.ends_with("Binding") =>
            {
                Rejection::Stale
            }
            _ => refused(BlockerReason::Invalid),
        },
        409 if refusal.reason == "AlreadyExists" => Rejection::AlreadyExists,
        409 => conflicts(refusal).map_or(Rejection::Stale, Rejection::Conflicts),
        422 if !refusal.causes.is_empty() => Rejection::Refused(invalid_fields(refusal, id)),
        400 | 405 | 413 | 422 => refused(BlockerReason::Invalid),
        500 if says(&MALFORMED) => refused(BlockerReason::Invalid),
        _ => Rejection::Unanswered(text.to_owned()),
    }
}

/// One problem for all of an object's conflicts.
pub fn conflict(conflicts: &[(String, String)]) -> Option<Problem> {
    let described: Vec<_> = conflicts
        .iter()
        .map(|(manager, field)| format!("{field} belongs to {manager}"))
        .collect();
    (!described.is_empty()).then(|| Problem::new(BlockerReason::Conflict, described.join(", ")))
}

fn conflicts(refusal: &Refusal) -> Option<Vec<(String, String)>> {
    let conflicts = refusal
        .causes
        .iter()
        .filter(|cause| cause.reason == "FieldManagerConflict")
        .map(|cause| {
            let manager = cause.message.split('"').nth(1).unwrap_or("another manager");
            (
                manager.to_owned(),
                cause.field.trim_start_matches('.').to_owned(),
            )
        });
    Some(conflicts.collect::<Vec<_>>()).filter(|conflicts| !conflicts.is_empty())
}

fn invalid_fields(refusal: &Refusal, id: &ObjectId) -> Vec<Problem> {
    // "<nil>" marks the server's remark that it skipped further checks.
    let mut problems: Vec<Problem> = Vec::new();
    for cause in refusal
        .causes
        .iter()
        .filter(|cause| cause.field != "<nil>" || refusal.causes.len() == 1)
    {
        let detail = without_bulk(cause, id);
        let is_immutable = IMMUTABLE
            .iter()
            .any(|phrase| detail.to_lowercase().contains(phrase));
        let reason = if is_immutable {
            BlockerReason::Immutable
        } else {
            BlockerReason::Invalid
        };
        let problem = Problem::new(reason, format!("{}: {detail}", cause.field));
        if !problems.contains(&problem) {
            problems.push(problem);
        }
    }
    problems
}

/// A cause's message without the refused value, where that is a whole object or may be a secret.
fn without_bulk(cause: &Cause, id: &ObjectId) -> String {
    let message = cause.message.lines().next().unwrap_or_default();
    let Some(rest) = message.strip_prefix("Invalid value: ") else {
        return message.trim_start_matches("Forbidden: ").into();
    };
    // A quoted or bracketed value ends where the last such bracket or quote meets a colon.
    let end = match rest.chars().next() {
        Some('"') => closing_quote(rest),
        _ => ["}: ", "]: ", "): "]
            .iter()
            .filter_map(|end| rest.rfind(end))
            .max()
            .or(rest.find(": ").and_then(|at| at.checked_sub(1))),
    };
    match end.and_then(|end| Some((rest.get(..=end)?, rest.get(end + 3..)?))) {
        Some((value, _))
            if value.len() <= LONGEST_QUOTE && id.kind != "Secret" && !value.contains('{') =>
        {
            rest.to_owned()
        }
        Some((_, detail)) => detail.to_owned(),
        None => "invalid value".to_owned(),
    }
}

fn closing_quote(quoted: &str) -> Option<usize> {
    let mut is_escaped = false;
    let closing = quoted.char_indices().skip(1).find(|(_, character)| {
        let closes = *character == '"' && !is_escaped;
        is_escaped = *character == '\\' && !is_escaped;
        closes
    });
    closing.map(|(at, _)| at)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(kind: &str, code: u16, message: &str, causes: &[(&str, &str)]) -> Rejection {
        let cause = |(field, message): &(&str, &str)| Cause {
            field: field.to_string(),
            message: message.to_string(),
            ..Cause::default()
        };
        let refusal = Refusal {
            code,
            message: message.into(),
            causes: causes.iter().map(cause).collect(),
            ..Refusal::default()
        };
        of(
            &ApiError::Refused(refusal),
            &ObjectId::of(&json!({"kind": kind, "metadata": {"name": "web", "namespace": "a"}})),
        )
    }

    #[test]
    fn not_every_422_is_an_immutable_field() {
        let causes = [
            (
                "spec.selector",
                r#"Invalid value: {"matchLabels":{"a":"b"}}: field is immutable"#,
            ),
            (
                "spec.replicas",
                "Invalid value: -1: must be greater than or equal to 0",
            ),
            ("metadata.name", r#"Invalid value: "A": must be lower case"#),
        ];
        let expected = vec![
            Problem::new(
                BlockerReason::Immutable,
                "spec.selector: field is immutable",
            ),
            Problem::new(
                BlockerReason::Invalid,
                "spec.replicas: -1: must be greater than or equal to 0",
            ),
            Problem::new(
                BlockerReason::Invalid,
                r#"metadata.name: "A": must be lower case"#,
            ),
        ];
        assert_eq!(
            verdict("Deployment", 422, "", &causes),
            Rejection::Refused(expected)
        );
    }

    #[test]
    fn a_secrets_refused_value_is_never_quoted() {
        let found = verdict(
            "Secret",
            422,
            "",
            &[("data", r#"Invalid value: "a\": b": illegal base64"#)],
        );
        assert_eq!(
            found,
            Rejection::Refused(vec![Problem::new(
                BlockerReason::Invalid,
                "data: illegal base64"
            )])
        );
    }

    #[test]
    fn a_missing_permission_is_not_a_denial() {
        let rbac = r#"deployments.apps "web" is forbidden: User "reader" cannot patch resource "deployments""#;
        assert!(matches!(
            verdict("Deployment", 403, rbac, &[]),
            Rejection::NoPermission(_)
        ));
        assert!(matches!(
            verdict(
                "Pod",
                403,
                r#"pods "web" is forbidden: exceeded quota"#,
                &[]
            ),
            Rejection::Refused(_)
        ));
        assert!(matches!(
            verdict("Pod", 500, "etcdserver: leader changed", &[]),
            Rejection::Unanswered(_)
        ));
    }
}
