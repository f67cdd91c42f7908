//! Reading one release of the JSON report. Objects are named `Kind/name`.

use serde_json::Value;

use super::Output;

#[derive(Clone, Debug)]
pub struct Report {
    pub json: Value,
}

impl Output {
    /// The first release of a `-o json` report.
    #[track_caller]
    pub fn report(&self) -> Report {
        let json = self.json()["releases"][0].take();
        assert!(json.is_object(), "the report has no release\n{self}");
        Report { json }
    }
}

impl Report {
    pub fn objects(&self) -> &[Value] {
        items(&self.json["objects"])
    }

    pub fn blockers(&self) -> &[Value] {
        items(&self.json["blockers"])
    }

    pub fn find(&self, object: &str) -> Option<&Value> {
        self.objects().iter().find(|entry| label(entry) == object)
    }

    #[track_caller]
    pub fn object(&self, object: &str) -> &Value {
        self.find(object)
            .unwrap_or_else(|| panic!("{object} is not in the report\n{:#}", self.json))
    }

    #[track_caller]
    pub fn action(&self, object: &str) -> &str {
        self.object(object)["action"].as_str().unwrap()
    }

    /// An object's changes as `cause path`, sorted.
    #[track_caller]
    pub fn causes(&self, object: &str) -> Vec<String> {
        let changes = items(&self.object(object)["changes"]).iter();
        sorted(
            changes.map(|change| format!("{} {}", text(&change["cause"]), text(&change["path"]))),
        )
    }

    #[track_caller]
    pub fn change(&self, object: &str, path: &str) -> &Value {
        let entry = self.object(object);
        let found = items(&entry["changes"])
            .iter()
            .find(|change| change["path"] == path);
        found.unwrap_or_else(|| panic!("{object} has no change at {path}\n{:#}", entry["changes"]))
    }

    /// `action Kind/name` for each object whose action is not `none`, sorted.
    pub fn actions(&self) -> Vec<String> {
        let active = self
            .objects()
            .iter()
            .filter(|entry| entry["action"] != "none");
        sorted(active.map(|entry| format!("{} {}", text(&entry["action"]), label(entry))))
    }

    /// `reason Kind/name`, or just the reason where no object is at fault, sorted.
    pub fn blocker_reasons(&self) -> Vec<String> {
        reasons(self.blockers())
    }

    /// `reason Kind/name`, sorted.
    pub fn warning_reasons(&self) -> Vec<String> {
        reasons(items(&self.json["warnings"]))
    }

    /// `reason Kind/name`, sorted.
    pub fn risk_reasons(&self) -> Vec<String> {
        reasons(items(&self.json["risks"]))
    }
}

fn reasons(findings: &[Value]) -> Vec<String> {
    sorted(findings.iter().map(|finding| match text(&finding["kind"]) {
        "" => text(&finding["reason"]).to_owned(),
        _ => format!("{} {}", text(&finding["reason"]), label(finding)),
    }))
}

fn label(entry: &Value) -> String {
    format!("{}/{}", text(&entry["kind"]), text(&entry["name"]))
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn sorted(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    lines
}
