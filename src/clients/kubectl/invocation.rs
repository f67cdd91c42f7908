//! A kubectl command line that may delete objects in order to create them again.

use crate::clients::helm::{Args, OwnFlag, Verb, find_subcommand};

/// The flags that say which cluster, and who is asking.
static CONNECTION: [OwnFlag; 19] = [
    OwnFlag::valued("as"),
    OwnFlag::valued("as-group"),
    OwnFlag::valued("as-uid"),
    OwnFlag::valued("cache-dir"),
    OwnFlag::valued("certificate-authority"),
    OwnFlag::valued("client-certificate"),
    OwnFlag::valued("client-key"),
    OwnFlag::valued("cluster"),
    OwnFlag::valued("context"),
    OwnFlag::switch("insecure-skip-tls-verify"),
    OwnFlag::valued("kubeconfig"),
    OwnFlag::valued("namespace").short('n'),
    OwnFlag::valued("password"),
    OwnFlag::valued("request-timeout"),
    OwnFlag::valued("server").short('s'),
    OwnFlag::valued("tls-server-name"),
    OwnFlag::valued("token"),
    OwnFlag::valued("user"),
    OwnFlag::valued("username"),
];

/// The flags that say which objects.
static INPUT: [OwnFlag; 4] = [
    OwnFlag::valued("filename").short('f'),
    OwnFlag::valued("kustomize").short('k'),
    OwnFlag::switch("recursive").short('R'),
    OwnFlag::valued("selector").short('l'),
];

/// The flags that shape the patch of an apply.
static PATCH: [OwnFlag; 4] = [
    OwnFlag::valued("field-manager"),
    OwnFlag::switch("openapi-patch"),
    OwnFlag::switch("overwrite"),
    OwnFlag::valued("subresource"),
];

static OTHERS: [OwnFlag; 13] = [
    OwnFlag::switch("cascade"),
    OwnFlag::switch("disable-compression"),
    OwnFlag::valued("grace-period"),
    OwnFlag::valued("kuberc"),
    OwnFlag::valued("log-flush-frequency"),
    OwnFlag::switch("match-server-version"),
    OwnFlag::valued("profile"),
    OwnFlag::valued("profile-output"),
    OwnFlag::valued("prune-allowlist"),
    OwnFlag::valued("raw"),
    OwnFlag::switch("server-side"),
    OwnFlag::valued("template"),
    OwnFlag::switch("warnings-as-errors"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Forced {
    /// Deletes every object that exists, then creates them all.
    Replace,
    /// Deletes and creates an object whose patch is refused.
    Apply,
}

pub struct Invocation {
    pub forced: Forced,
    /// An unknown field is refused, not dropped.
    pub is_strict: bool,
    /// kubectl and Helm use the same flag library, so one splitter serves both.
    args: Args,
}

impl Invocation {
    /// `None` for every other command, and for those that kubectl refuses before it reads anything.
    pub fn recognise(mut words: Vec<String>) -> Option<Self> {
        let flags = [&CONNECTION[..], &INPUT, &PATCH, &OTHERS].concat();
        let forced = match words.remove(find_subcommand(&words, &flags)?).as_str() {
            "replace" => Forced::Replace,
            "apply" => Forced::Apply,
            _ => return None,
        };
        let validation = words
            .iter()
            .rev()
            .find_map(|word| word.strip_prefix("--validate="));
        let is_strict = validation.is_none_or(|mode| ["strict", "true"].contains(&mode));
        let args = Args::parse(Verb::Upgrade, words, &flags).ok()?;
        let has_input = args.value("filename").or(args.value("kustomize")).is_some();
        let only_pretends = args.is_dry_run() || args.is_set("help");
        // kubectl allows --force neither with a server-side apply nor with --raw.
        let is_refused = args.is_set("server-side") || args.value("raw").is_some();
        (args.is_set("force") && has_input && !only_pretends && !is_refused).then_some(Self {
            forced,
            is_strict,
            args,
        })
    }

    pub fn connection(&self) -> impl Iterator<Item = (&str, &str)> {
        self.among(&CONNECTION)
    }

    pub fn files(&self) -> impl Iterator<Item = String> {
        self.args
            .values("filename")
            .into_iter()
            .flat_map(crate::clients::helm::split_paths)
    }

    /// Whether the pods and other dependents of a deleted object stay.
    pub fn orphans(&self) -> bool {
        matches!(self.args.value("cascade"), Some("orphan" | "false"))
    }

    /// Has kubectl print the objects that it would act on.
    pub fn words_to_list(&self) -> Vec<String> {
        let command = [
            "create",
            "--dry-run=client",
            "--validate=false",
            "--output=json",
        ];
        spell(&command, self.connection().chain(self.among(&INPUT)))
    }

    /// Has kubectl rehearse the patches for the objects on its stdin, and name those that are
    /// accepted.
    pub fn words_to_rehearse(&self) -> Vec<String> {
        let command = [
            "apply",
            "--dry-run=server",
            "--force=false",
            "--output=name",
            "--filename=-",
        ];
        let validation = ("validate", if self.is_strict { "strict" } else { "ignore" });
        spell(
            &command,
            self.connection()
                .chain(self.among(&PATCH))
                .chain([validation]),
        )
    }

    fn among(&self, flags: &'static [OwnFlag]) -> impl Iterator<Item = (&str, &str)> {
        self.args
            .flags()
            .filter(|(name, _)| flags.iter().any(|flag| flag.long == *name))
    }
}

fn spell<'a>(command: &[&str], flags: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<String> {
    let command = command.iter().map(|word| (*word).to_owned());
    command
        .chain(flags.map(|(name, value)| format!("--{name}={value}")))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recognise(line: &str) -> Option<Invocation> {
        Invocation::recognise(shlex::split(line).unwrap())
    }

    #[test]
    fn only_a_real_forced_replace_or_apply_is_recognised() {
        let forced = |line| recognise(line).map(|it| it.forced);
        assert_eq!(
            forced("--context apply --insecure-skip-tls-verify replace -Rf . --force"),
            Some(Forced::Replace)
        );
        assert_eq!(
            forced("apply -k . --force --dry-run=none --validate=warn --server-side=false"),
            Some(Forced::Apply)
        );
        let others = [
            "delete --force -f x",
            "apply -f x --force=false",
            "apply -f x --force-conflicts",
            "apply -f --force",
            "replace --force",
            "replace --force -f x --dry-run=server",
            "exec pod -- kubectl replace --force -f x",
        ];
        assert_eq!(others.map(forced), [None; 7]);
    }

    #[test]
    fn previews_get_the_cluster_and_the_input_but_nothing_that_writes() {
        let invocation =
            recognise("-nprod apply --force -f a,b --dry-run=none --overwrite=false -oyaml -v 9")
                .unwrap();
        let list = "create --dry-run=client --validate=false --output=json --namespace=prod --filename=a,b";
        assert_eq!(invocation.words_to_list().join(" "), list);
        assert!(
            invocation
                .words_to_rehearse()
                .join(" ")
                .ends_with("=- --namespace=prod --overwrite=false --validate=strict")
        );
    }
}
