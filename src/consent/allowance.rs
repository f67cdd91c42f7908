//! One item of `--allow`: a risk, for every object or for some.

use std::str::FromStr;

use crate::config::RiskReason;
use crate::findings::{Findings, Risk};
use crate::k8s::api::{Catalog, ObjectPattern};
use crate::k8s::object::ObjectId;
use crate::util::error::{Error, Result};
use crate::util::text::shell_word;

/// `--force` replaces every object, and past this many their names would tell nobody anything.
const MOST_REPLACED: usize = 4;

#[derive(Debug, Clone)]
pub struct Allowance {
    reason: RiskReason,
    objects: Option<ObjectPattern>,
}

impl FromStr for Allowance {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (reason, objects) = text
            .split_once('=')
            .map_or((text, None), |(it, rest)| (it, Some(rest)));
        let invalid = |form| Error::usage(format!("{text:?} names no object; after the =, {form}"));
        Ok(Self {
            reason: reason.parse()?,
            objects: objects.map(str::parse).transpose().map_err(invalid)?,
        })
    }
}

impl Allowance {
    pub fn covers(&self, risk: &Risk, plan: &Findings, catalog: &Catalog) -> bool {
        self.reason == risk.reason
            && self
                .objects
                .as_ref()
                .is_none_or(|it| it.matches(&object_of(risk, plan), catalog))
    }
}

/// The shell word that allows these risks, and as few others as it can.
pub fn narrowest(risks: &[&Risk], plan: &Findings, catalog: &Catalog) -> String {
    let replaced = risks
        .iter()
        .filter(|it| it.reason == RiskReason::Replace)
        .count();
    let item = |risk: &&Risk| {
        if risk.reason == RiskReason::Replace && replaced > MOST_REPLACED {
            return (risk.reason, risk.reason.to_string());
        }
        let id = object_of(risk, plan);
        let kind = id.kind.to_lowercase();
        let names = [kind.as_str()].into_iter().chain(catalog.other_names(&id));
        let shortest = names.min_by_key(|it| it.len()).unwrap_or_default();
        (
            risk.reason,
            format!("{}={shortest}/{}", risk.reason, id.name.replace(',', "*")),
        )
    };
    let mut items: Vec<_> = risks.iter().map(item).collect();
    items.sort();
    items.dedup();
    let list = items
        .into_iter()
        .map(|(_, item)| item)
        .collect::<Vec<_>>()
        .join(",");
    // No shell makes anything of these characters here, though `shell_word` would quote them.
    match list
        .chars()
        .all(|it| it.is_ascii_alphanumeric() || "=,/.-".contains(it))
    {
        true => list,
        false => shell_word(&list),
    }
}

/// A risk does not name its object's group.
fn object_of(risk: &Risk, plan: &Findings) -> ObjectId {
    let found = plan.objects.iter().find(|it| it.is(&risk.subject));
    ObjectId {
        api_version: found.map(|it| it.api_version.clone()).unwrap_or_default(),
        kind: risk.subject.kind.clone(),
        namespace: risk.subject.namespace.clone(),
        name: risk.subject.name.clone(),
    }
}
