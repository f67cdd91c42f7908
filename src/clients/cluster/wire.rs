//! Requests and answers as HTTP.

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, WARNING};
use http::{HeaderMap, Method, StatusCode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::k8s::api::{
    ApiError, Cause, PatchKind, Propagation, Refusal, Reply, Request, Resource, Target, Verb,
};

pub const JSON: &str = "application/json";
/// The reason given to a failure that came without a `Status`, such as a load balancer's error
/// page.
const NO_STATUS: &str = "NoStatus";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// What a call does, which decides whether it may be sent twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Read,
    /// A read that one broken API group must not hold up.
    Discovery,
    DryRun,
    Write,
}

pub struct Call {
    pub purpose: Purpose,
    method: Method,
    address: String,
    accept: &'static str,
    body: Option<(&'static str, Bytes)>,
}

/// Without the body.
impl std::fmt::Display for Call {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} {}", self.method, self.address)
    }
}

impl Call {
    pub fn get(purpose: Purpose, path: String) -> Self {
        Self {
            purpose,
            method: Method::GET,
            address: path,
            accept: JSON,
            body: None,
        }
    }

    /// Any purpose but [`Purpose::Write`] makes it a dry run.
    pub fn change(purpose: Purpose, request: &Request) -> Result<Self, ApiError> {
        let is_dry_run = purpose != Purpose::Write;
        let target = &request.target;
        let (method, content_type, body) = match &request.verb {
            Verb::Create(object) => (Method::POST, JSON, object),
            Verb::Replace(object) => (Method::PUT, JSON, object),
            Verb::Patch(PatchKind::Strategic, patch) => (
                Method::PATCH,
                "application/strategic-merge-patch+json",
                patch,
            ),
            Verb::Patch(PatchKind::Merge, patch) | Verb::PatchStatus(patch) => {
                (Method::PATCH, "application/merge-patch+json", patch)
            }
            Verb::Apply { object, .. } => (Method::PATCH, "application/apply-patch+yaml", object),
            Verb::Delete { propagation, uid } => (
                Method::DELETE,
                JSON,
                &delete_options(
                    *propagation,
                    uid.as_ref().map(|uid| json!({"uid": uid})),
                    is_dry_run,
                ),
            ),
            Verb::DeleteVersion(version) => (
                Method::DELETE,
                JSON,
                &delete_options(
                    Propagation::Background,
                    Some(json!({"resourceVersion": version})),
                    is_dry_run,
                ),
            ),
        };
        let address = match request.verb {
            Verb::Create(_) => home_of(target)?,
            Verb::PatchStatus(_) => object_path(target)? + "/status",
            _ => object_path(target)?,
        };
        // The server reads an apply as YAML, where these two are line breaks. Go escapes them as
        // well.
        let body = body
            .to_string()
            .replace('\u{2028}', "\\u2028")
            .replace('\u{2029}', "\\u2029");
        let mut call = Self {
            purpose,
            method,
            address,
            accept: JSON,
            body: Some((content_type, body.into())),
        };
        if is_dry_run {
            call = call.query("dryRun", "All");
        }
        if call.method != Method::DELETE {
            call = call.query("fieldManager", request.manager);
            if request.strict {
                call = call.query("fieldValidation", "Strict");
            }
        }
        if let Verb::Apply { force, .. } = request.verb {
            call = call.query("force", &force.to_string());
        }
        Ok(call)
    }

    /// Adds a parameter, unless its value is empty.
    pub fn query(mut self, key: &str, value: &str) -> Self {
        if !value.is_empty() {
            let separator = if self.address.contains('?') { '&' } else { '?' };
            self.address = format!(
                "{}{separator}{key}={}",
                self.address,
                utf8_percent_encode(value, ESCAPED)
            );
        }
        self
    }

    pub fn accept(mut self, media_types: &'static str) -> Self {
        self.accept = media_types;
        self
    }

    pub fn to_http(&self) -> Result<http::Request<kube::client::Body>, ApiError> {
        let request = http::Request::builder()
            .method(&self.method)
            .uri(&self.address)
            .header(ACCEPT, self.accept);
        match &self.body {
            Some((content_type, body)) => request
                .header(CONTENT_TYPE, *content_type)
                .body(body.clone().into()),
            None => request.body(kube::client::Body::empty()),
        }
        .map_err(|error| bad_request(error.to_string()))
    }
}

fn delete_options(
    propagation: Propagation,
    preconditions: Option<Value>,
    is_dry_run: bool,
) -> Value {
    let policy = match propagation {
        Propagation::Background => "Background",
        Propagation::Orphan => "Orphan",
    };
    let mut options =
        json!({"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": policy});
    if let Some(preconditions) = preconditions {
        options["preconditions"] = preconditions;
    }
    // When a delete has a body, the server ignores the query.
    if is_dry_run {
        options["dryRun"] = json!(["All"]);
    }
    options
}

pub fn version_path(api_version: &str) -> Result<String, ApiError> {
    Ok(match api_version.split_once('/') {
        Some((group, version)) => format!(
            "/apis/{}/{}",
            segment("API group", group)?,
            segment("version", version)?
        ),
        None => format!("/api/{}", segment("version", api_version)?),
    })
}

/// Without a namespace, the objects of every namespace.
pub fn collection_path(resource: &Resource, namespace: Option<&str>) -> Result<String, ApiError> {
    let (version, plural) = (
        version_path(&resource.api_version)?,
        segment("resource", &resource.plural)?,
    );
    Ok(match namespace.filter(|_| resource.namespaced) {
        Some(namespace) => format!(
            "{version}/namespaces/{}/{plural}",
            segment("namespace", namespace)?
        ),
        None => format!("{version}/{plural}"),
    })
}

pub fn object_path(target: &Target) -> Result<String, ApiError> {
    Ok(format!(
        "{}/{}",
        home_of(target)?,
        segment("name", &target.name)?
    ))
}

fn home_of(target: &Target) -> Result<String, ApiError> {
    collection_path(
        &target.resource,
        Some(target.namespace.as_deref().unwrap_or_default()),
    )
}

/// The server decodes a path before it splits it, so escaping cannot make a slash safe.
fn segment(what: &str, text: &str) -> Result<String, ApiError> {
    if matches!(text, "" | "." | "..") || text.contains(['/', '%']) {
        return Err(bad_request(format!(
            "invalid {what} {text:?}: it may not be empty, . or .., or contain / or %"
        )));
    }
    Ok(utf8_percent_encode(text, ESCAPED).to_string())
}

fn bad_request(message: String) -> ApiError {
    ApiError::Refused(Refusal {
        code: 400,
        reason: "BadRequest".to_owned(),
        message,
        causes: Vec::new(),
    })
}

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

#[derive(Deserialize)]
struct Status {
    kind: String,
    #[serde(default)]
    reason: String,
    message: String,
    details: Option<Details>,
}

#[derive(Deserialize)]
struct Details {
    causes: Option<Vec<Cause>>,
}

impl Answer {
    pub fn parse<'a, Shape: Deserialize<'a>>(&'a self) -> Result<Shape, ApiError> {
        serde_json::from_slice(&self.body).map_err(unreadable)
    }

    pub fn reply(&self) -> Result<Reply, ApiError> {
        let warnings = self.headers.get_all(WARNING).iter();
        let warnings =
            warnings.filter_map(|header| warning_text(&String::from_utf8_lossy(header.as_bytes())));
        let object = if self.status == StatusCode::NO_CONTENT {
            Value::Null
        } else {
            self.parse()?
        };
        Ok(Reply {
            object,
            warnings: warnings.collect(),
        })
    }

    pub fn refusal(&self) -> Refusal {
        let code = self.status.as_u16();
        if let Ok(Status {
            kind,
            reason,
            message,
            details,
        }) = self.parse()
            && kind == "Status"
        {
            let causes = details
                .and_then(|details| details.causes)
                .unwrap_or_default();
            return Refusal {
                code,
                reason,
                message,
                causes,
            };
        }
        // An API server, which marks its answers with this header, has no `Status` for a path that
        // it does not serve.
        let reason = if code == 404 && self.headers.contains_key("audit-id") {
            "NotFound"
        } else {
            NO_STATUS
        };
        let text = String::from_utf8_lossy(&self.body);
        let message = match text
            .trim()
            .lines()
            .next()
            .filter(|line| line.len() < 200 && !line.starts_with(['<', '{']))
        {
            Some(line) => format!("the server answered {}: {line}", self.status),
            None => format!("the server answered {}", self.status),
        };
        Refusal {
            code,
            reason: reason.to_owned(),
            message,
            causes: Vec::new(),
        }
    }
}

/// The parser's own message may quote the body.
pub fn unreadable(error: serde_json::Error) -> ApiError {
    ApiError::Unanswered(format!(
        "the answer is not the JSON of an API server (at column {})",
        error.column()
    ))
}

/// The text of `299 - "text"`.
fn warning_text(header: &str) -> Option<String> {
    let mut quoted = header.strip_prefix("299 ")?.split_once('"')?.1.chars();
    let mut text = String::new();
    loop {
        match quoted.next()? {
            '"' => return Some(text),
            '\\' => text.push(quoted.next()?),
            character => text.push(character),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deletion(namespace: &str, name: &str) -> Request {
        let target = Resource::new("v1", "Secret", "secrets", true).named(namespace, name);
        Request::as_helm(
            &target,
            Verb::Delete {
                propagation: Propagation::Orphan,
                uid: None,
            },
        )
    }

    #[test]
    fn a_name_cannot_reach_into_the_query() {
        let call = Call::change(Purpose::DryRun, &deletion("n#", "a?b&c é")).unwrap();
        assert_eq!(
            call.address,
            "/api/v1/namespaces/n%23/secrets/a%3Fb%26c%20%C3%A9?dryRun=All"
        );
    }

    #[test]
    fn a_name_that_would_address_something_else_is_refused() {
        for text in ["", ".", "..", "a/status", "a%2Fstatus"] {
            for request in [deletion("shop", text), deletion(text, "web")] {
                assert_eq!(
                    Call::change(Purpose::Write, &request).err().unwrap().code(),
                    Some(400),
                    "{text}"
                );
            }
        }
    }

    #[test]
    fn only_a_dry_run_of_a_delete_says_so_in_its_body() {
        let dry_run = |purpose| {
            let body = Call::change(purpose, &deletion("shop", "web"))
                .unwrap()
                .body
                .unwrap()
                .1;
            serde_json::from_slice::<Value>(&body).unwrap()["dryRun"].take()
        };
        assert_eq!(
            (dry_run(Purpose::DryRun), dry_run(Purpose::Write)),
            (json!(["All"]), Value::Null)
        );
    }

    #[test]
    fn warnings_are_unquoted() {
        assert_eq!(
            warning_text(r#"299 - "unknown field \"a\\b\"""#).unwrap(),
            r#"unknown field "a\b""#
        );
        assert_eq!(warning_text(r#"110 cache "stale""#), None);
    }
}
