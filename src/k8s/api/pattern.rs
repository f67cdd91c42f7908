//! Objects as a command line names them: `deploy/web`, `configmaps`, `Service/web-*`.

use std::fmt;
use std::str::FromStr;

use regex::Regex;

use super::Catalog;
use crate::k8s::object::ObjectId;

#[derive(Debug, Clone)]
pub struct ObjectPattern {
    typed: String,
    /// In lower case.
    kind: String,
    name: Regex,
}

impl FromStr for ObjectPattern {
    type Err = &'static str;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write KIND or KIND/NAME, as in deploy/web";
        let (kind, name) = typed.split_once('/').unwrap_or((typed, "*"));
        if kind.is_empty() || name.is_empty() {
            return Err(FORM);
        }
        let parts: Vec<_> = name.split('*').map(regex::escape).collect();
        let name = Regex::new(&format!("(?s)^{}$", parts.join(".*"))).map_err(|_| FORM)?;
        Ok(Self {
            typed: typed.to_owned(),
            kind: kind.to_lowercase(),
            name,
        })
    }
}

impl fmt::Display for ObjectPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.typed)
    }
}

impl ObjectPattern {
    /// A kind may be its own name, its plural or a short name, and may be followed by its group,
    /// or by its version and group, as in kubectl.
    pub fn matches(&self, id: &ObjectId, catalog: &Catalog) -> bool {
        let (kind, qualifier) = self.kind.split_once('.').unwrap_or((&self.kind, ""));
        let group = qualifier
            .strip_prefix(&format!("{}.", id.version()))
            .unwrap_or(qualifier);
        let is_in_group =
            qualifier.is_empty() || format!("{}.", id.group()).starts_with(&format!("{group}."));
        // The cluster has no names for a kind that it does not serve yet.
        let is_kind = kind == "*"
            || [kind, kind.trim_end_matches('s')]
                .iter()
                .any(|it| it.eq_ignore_ascii_case(&id.kind))
            || catalog.other_names(id).any(|it| it == kind);
        is_kind && is_in_group && self.name.is_match(&id.name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::api::Resource;

    #[test]
    fn a_kind_is_spelt_as_kubectl_takes_it() {
        let resource = Resource::new("networking.k8s.io/v1", "Ingress", "ingresses", true);
        let mut catalog = Catalog::default();
        catalog.insert_short_names([(resource.clone(), "ing".to_owned())]);
        catalog.insert("networking.k8s.io/v1", Ok(vec![resource]));
        let id = ObjectId::of(
            &json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "web.a"}}),
        );
        let matches = |text: &str| {
            text.parse::<ObjectPattern>()
                .unwrap()
                .matches(&id, &catalog)
        };
        for text in [
            "ing",
            "INGRESS/web.a",
            "ingresses.networking.k8s.io/w*a",
            "ing.v1.networking.k8s.io",
            "ingress.networking/*",
            "*/web*",
        ] {
            assert!(matches(text), "{text}");
        }
        for text in [
            "in",
            "ing/web",
            "ing/web-a",
            "ingresses.extensions",
            "ing.v2.networking.k8s.io",
        ] {
            assert!(!matches(text), "{text}");
        }
    }
}
