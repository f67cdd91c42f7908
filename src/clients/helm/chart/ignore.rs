//! `.helmignore`, read as `Rules.Ignore` in Helm's `pkg/ignore/rules.go` reads it.

use regex::Regex;

pub struct IgnoreRules(Vec<Rule>);

struct Rule {
    pattern: Regex,
    negated: bool,
    folders_only: bool,
    whole_path: bool,
}

impl IgnoreRules {
    /// A malformed pattern is skipped here; Helm reports it when it loads the chart.
    pub fn parse(text: &str) -> Self {
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        Self(
            lines
                .filter(|line| !line.is_empty() && !line.starts_with('#'))
                .filter_map(Rule::parse)
                .collect(),
        )
    }

    /// `path` is relative to the chart's folder.
    pub fn ignores(&self, path: &str, is_folder: bool) -> bool {
        let base_name = path.rsplit('/').next().unwrap_or(path);
        // In Helm, `!pattern` brings nothing back: it ignores everything else.
        self.0.iter().any(|rule| {
            let subject = if rule.whole_path { path } else { base_name };
            ((is_folder || !rule.folders_only) && rule.pattern.is_match(subject)) != rule.negated
        })
    }
}

impl Rule {
    fn parse(line: &str) -> Option<Self> {
        let positive = line.strip_prefix('!').unwrap_or(line);
        let glob = positive.strip_suffix('/').unwrap_or(positive);
        Some(Self {
            pattern: glob_to_regex(glob.strip_prefix('/').unwrap_or(glob))?,
            negated: line.starts_with('!'),
            folders_only: positive.ends_with('/'),
            whole_path: glob.contains('/'),
        })
    }
}

fn glob_to_regex(glob: &str) -> Option<Regex> {
    let literal = |character: char| regex::escape(character.encode_utf8(&mut [0; 4]));
    let (mut pattern, mut in_class) = (String::new(), false);
    let mut characters = glob.chars().peekable();
    while let Some(character) = characters.next() {
        match (character, in_class) {
            ('\\', _) => pattern += &literal(characters.next()?),
            ('*', false) => pattern += "[^/]*",
            ('?', false) => pattern += "[^/]",
            ('[', false) => {
                pattern.push('[');
                pattern.extend(characters.next_if_eq(&'^'));
                in_class = true;
            }
            (']' | '-', true) => {
                pattern.push(character);
                in_class = character == '-';
            }
            _ => pattern += &literal(character),
        }
    }
    Regex::new(&format!("^{pattern}$")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_base_names_unless_they_have_a_slash() {
        let rules = IgnoreRules::parse("\u{feff}# crds\n*.ba[j-k]\r\n/crds/old?.yaml\ndraft/\n");
        assert!(rules.ignores("charts/a/crds/x.bak", false));
        assert!(rules.ignores("crds/old1.yaml", false));
        assert!(rules.ignores("crds/draft", true));
        assert!(!rules.ignores("crds/draft", false));
        assert!(!rules.ignores("charts/a/crds/old1.yaml", false));
        assert!(!rules.ignores("crds", true));
    }

    #[test]
    fn a_negation_ignores_everything_else() {
        let rules = IgnoreRules::parse("!*.yaml");
        assert!(rules.ignores("crds", true) && !rules.ignores("Chart.yaml", false));
    }
}
