//! Helm's flags, from 3.14 to 4, as far as splitting a command line needs them.
//!
//! They are defined in Helm's `pkg/cmd`. The subcommand is found as by `stripFlags` in cobra's
//! `command.go`.

use std::borrow::Cow;

/// The Helm commands that change a release.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Upgrade,
    Install,
    Rollback,
    Uninstall,
}

impl Verb {
    /// The verb that a subcommand, or one of Helm's aliases for it, stands for.
    pub fn named(subcommand: &str) -> Option<Self> {
        match subcommand {
            "upgrade" => Some(Self::Upgrade),
            "install" => Some(Self::Install),
            "rollback" => Some(Self::Rollback),
            "uninstall" | "un" | "del" | "delete" => Some(Self::Uninstall),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Upgrade => "upgrade",
            Self::Install => "install",
            Self::Rollback => "rollback",
            Self::Uninstall => "uninstall",
        }
    }
}

/// A flag of ours, which Helm never gets. It wins over a flag of Helm's with the same name.
#[derive(Debug, Clone)]
pub struct OwnFlag {
    pub long: Cow<'static, str>,
    pub short: Option<char>,
    pub takes_value: bool,
}

impl OwnFlag {
    pub const fn switch(long: &'static str) -> Self {
        Self {
            long: Cow::Borrowed(long),
            short: None,
            takes_value: false,
        }
    }

    pub const fn valued(long: &'static str) -> Self {
        Self {
            long: Cow::Borrowed(long),
            short: None,
            takes_value: true,
        }
    }

    #[must_use]
    pub const fn short(mut self, short: char) -> Self {
        self.short = Some(short);
        self
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Arity {
    Boolean,
    /// Takes a value only after `=`.
    Optional,
    Value,
}

const GLOBAL_BOOLEANS: &str = "debug kube-insecure-skip-tls-verify help \
    add-dir-header alsologtostderr logtostderr one-output skip-headers skip-log-headers";

const BOOLEANS: &str = "atomic cleanup-on-fail create-namespace dependency-update devel disable-openapi-validation \
    enable-dns force force-conflicts force-replace generate-name hide-notes hide-secret ignore-not-found \
    insecure-skip-tls-verify install keep-history no-hooks pass-credentials plain-http recreate-pods \
    render-subchart-notes replace reset-then-reuse-values reset-values reuse-values rollback-on-failure skip-crds \
    skip-schema-validation take-ownership verify wait-for-jobs";

const VALUES: &str = "namespace kubeconfig kube-context kube-apiserver kube-token kube-as-user kube-as-group \
    kube-ca-file kube-tls-server-name burst-limit qps registry-config repository-cache repository-config \
    content-cache color colour v vmodule log-dir log-file log-file-max-size log-backtrace-at stderrthreshold \
    ca-file cascade cert-file description history-max key-file keyring labels name-template output password \
    post-renderer post-renderer-args repo server-side set set-file set-json set-literal set-string timeout username \
    values version";

const SHORTS: [(char, &str); 8] = [
    ('f', "values"),
    ('g', "generate-name"),
    ('h', "help"),
    ('i', "install"),
    ('l', "labels"),
    ('n', "namespace"),
    ('o', "output"),
    ('v', "v"),
];

fn lists(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

/// How Helm reads `--name`, if it is known.
pub(super) fn arity(verb: Verb, name: &str) -> Option<Arity> {
    match name {
        "dry-run" | "wait" => Some(Arity::Optional),
        "server-side" if verb == Verb::Install => Some(Arity::Boolean),
        _ if lists(BOOLEANS, name) || lists(GLOBAL_BOOLEANS, name) => Some(Arity::Boolean),
        _ => lists(VALUES, name).then_some(Arity::Value),
    }
}

/// Every long flag in the table, whichever verb and version has it.
pub(super) fn names() -> impl Iterator<Item = &'static str> {
    ["dry-run wait", BOOLEANS, GLOBAL_BOOLEANS, VALUES]
        .into_iter()
        .flat_map(|names| names.split(' '))
}

/// The name that `flag` is likeliest to be a misspelling or the start of. Of two that are as near,
/// the first wins.
pub(super) fn nearest<'a>(flag: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let typed = flag.trim_start_matches('-').to_lowercase();
    let most_slips = typed.len().div_ceil(4);
    let distances = names.map(|name| (strsim::damerau_levenshtein(&typed, name), name));
    let near = distances.filter(|(slips, name)| *slips <= most_slips || name.starts_with(&typed));
    near.filter(|_| typed.len() > 2)
        .min_by_key(|(slips, _)| *slips)
        .map(|(_, name)| name)
}

pub(super) fn long_name(short: char, own: &[OwnFlag]) -> Option<&str> {
    let ours = own
        .iter()
        .find(|flag| flag.short == Some(short))
        .map(|flag| &*flag.long);
    ours.or_else(|| {
        SHORTS
            .iter()
            .find(|(letter, _)| *letter == short)
            .map(|(_, long)| *long)
    })
}

/// Go's `strconv.ParseBool`.
pub fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false),
        _ => None,
    }
}

/// Where the subcommand stands in a whole command line. As in Helm, a flag before it takes the next
/// word unless it is a global boolean, or one of the switches in `own`.
pub fn find_subcommand(words: &[String], own: &[OwnFlag]) -> Option<usize> {
    let is_switch = |name: &str| match own.iter().find(|flag| flag.long == name) {
        Some(flag) => !flag.takes_value,
        None => lists(GLOBAL_BOOLEANS, name),
    };
    let mut index = 0;
    loop {
        let word = words.get(index)?;
        let takes_next = match (word.strip_prefix("--"), word.strip_prefix('-')) {
            (Some(""), _) => return None,
            (Some(long), _) => !long.contains('=') && !is_switch(long),
            (None, Some(short)) => short
                .parse()
                .is_ok_and(|short| !long_name(short, own).is_some_and(is_switch)),
            (None, None) if word.is_empty() => false,
            (None, None) => return Some(index),
        };
        index += 1 + usize::from(takes_next);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_subcommand_is_found_behind_global_flags() {
        let find = |line| {
            find_subcommand(
                &shlex::split(line).unwrap(),
                &[OwnFlag::switch("yes").short('y')],
            )
        };
        assert_eq!(
            find("-n upgrade --debug --kube-context=a -nx '' list upgrade"),
            Some(6)
        );
        assert_eq!(find("--timeout 5m -y --yes upgrade a b"), Some(4));
        assert_eq!(find("-- upgrade"), None);
        assert_eq!(find("--kubeconfig"), None);
    }
}
