//! Warns of ignore rules for a kind that the cluster does not know, which would match nothing.

use super::Session;
use crate::config::Rule;
use crate::k8s::api::Catalog;
use crate::os::terminal;

impl Session {
    /// Call it after the release has been read, since the kinds seen by then need no request.
    pub async fn warn_of_unknown_kinds(&self) {
        let is_unknown = |rule: &&Rule, catalog: &Catalog| {
            !catalog.resources().any(|it| rule.target.has_kind(&it.kind))
        };
        let (seen, rules) = (self.cluster.discovered(), self.config.ignore_rules());
        let doubtful: Vec<_> = rules
            .filter(|rule| rule.target.kind().is_some() && is_unknown(rule, &seen))
            .collect();
        if doubtful.is_empty() {
            return;
        }
        let Ok(groups) = self.cluster.preferred_versions().await else {
            return;
        };
        let all = self
            .cluster
            .discover(groups.values().flatten().map(String::as_str))
            .await;
        for kind in doubtful
            .iter()
            .filter(|it| is_unknown(it, &all))
            .filter_map(|it| it.target.kind())
        {
            let nearest = all
                .resources()
                .map(|it| {
                    (
                        strsim::damerau_levenshtein(&it.kind.to_lowercase(), &kind.to_lowercase()),
                        &it.kind,
                    )
                })
                .min();
            let hint = nearest
                .filter(|(distance, _)| *distance <= 2)
                .map(|(_, it)| format!(". Did you mean {it}?"));
            let doubt = if all.unavailable().next().is_some() {
                ", as far as its APIs answer"
            } else {
                ""
            };
            terminal::warn(&format!(
                "an ignore rule is for the kind {kind}, which this cluster does not know{doubt}{}",
                hint.unwrap_or_default()
            ));
        }
    }
}
