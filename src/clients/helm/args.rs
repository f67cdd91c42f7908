//! A Helm command line, split as Helm's flag library splits it.
//!
//! See `parseArgs` in pflag's `flag.go`.

use super::flags::{self, Arity, OwnFlag, Verb, parse_bool};
use crate::util::error::{Error, Result};

/// It has no `Debug`, because `--set` and `--password` carry secrets.
#[derive(Clone)]
pub struct Args {
    verb: Verb,
    own: Vec<OwnFlag>,
    items: Vec<Item>,
    positionals: Vec<String>,
}

#[derive(Clone)]
enum Item {
    Flag(Flag),
    /// A flag that is not in our table, and the value that it is taken to have.
    Unknown(Vec<String>),
    /// The place of the next of the positionals.
    Positional,
    Terminator,
}

#[derive(Clone)]
struct Flag {
    name: String,
    value: Option<String>,
    /// As the user wrote it.
    words: Vec<String>,
}

impl Flag {
    fn new(name: &str, value: Option<&str>) -> Self {
        let word = value.map_or_else(|| format!("--{name}"), |value| format!("--{name}={value}"));
        Self {
            name: name.to_owned(),
            value: value.map(str::to_owned),
            words: vec![word],
        }
    }

    fn as_one_word(&self) -> Vec<String> {
        Self::new(&self.name, self.value.as_deref()).words
    }
}

/// Whether Helm only pretends under `--dry-run=MODE`. `None` for a mode that it refuses.
pub fn dry_run_pretends(mode: &str) -> Option<bool> {
    match mode {
        "client" | "server" => Some(true),
        "" | "none" => Some(false),
        mode => parse_bool(mode),
    }
}

type Words = std::vec::IntoIter<String>;

impl Args {
    /// Splits the words after the verb.
    pub fn parse(verb: Verb, words: Vec<String>, own: &[OwnFlag]) -> Result<Self> {
        let mut args = Self {
            verb,
            own: own.to_vec(),
            items: Vec::new(),
            positionals: Vec::new(),
        };
        let mut words = words.into_iter();
        let mut terminated = false;
        while let Some(word) = words.next() {
            if terminated || word == "-" || !word.starts_with('-') {
                args.items.push(Item::Positional);
                args.positionals.push(word);
            } else if word == "--" {
                args.items.push(Item::Terminator);
                terminated = true;
            } else if let Some(long) = word.strip_prefix("--") {
                let (name, value) = long
                    .split_once('=')
                    .map_or((long, None), |(name, value)| (name, Some(value)));
                args.take_flag(name, value, word.clone(), &mut words)?;
            } else {
                args.take_shorts(&word[1..], &mut words)?;
            }
        }
        args.give_values_to_unknown_flags()?;
        Ok(args)
    }

    fn take_flag(
        &mut self,
        name: &str,
        attached: Option<&str>,
        word: String,
        rest: &mut Words,
    ) -> Result<()> {
        let mut flag = Flag {
            name: name.to_owned(),
            value: attached.map(str::to_owned),
            words: vec![word],
        };
        match (self.arity(name), attached) {
            (None, _) => {
                self.items.push(Item::Unknown(flag.words));
                return Ok(());
            }
            (Some(Arity::Value), None) => {
                let value = rest.next().ok_or_else(|| {
                    Error::usage(format!("{} needs a value", flag.words[0]))
                        .hint(format!("write --{name} VALUE"))
                })?;
                flag.words.push(value.clone());
                flag.value = Some(value);
            }
            (Some(Arity::Boolean), Some(value)) if parse_bool(value).is_none() => {
                return Err(Error::usage(format!("--{name} takes true or false"))
                    .hint(format!("write just --{name}")));
            }
            // Helm would refuse it too, but only after we had taken it for a real run and made our
            // own writes.
            (_, Some(mode)) if name == "dry-run" && dry_run_pretends(mode).is_none() => {
                return Err(Error::usage(format!("--dry-run cannot be {mode:?}"))
                    .hint("write just --dry-run"));
            }
            _ => {}
        }
        self.items.push(Item::Flag(flag));
        Ok(())
    }

    fn take_shorts(&mut self, mut cluster: &str, rest: &mut Words) -> Result<()> {
        while let Some(short) = cluster.chars().next() {
            let (word, tail) = (format!("-{cluster}"), &cluster[short.len_utf8()..]);
            let Some(name) = &flags::long_name(short, &self.own).map(str::to_owned) else {
                if short == '-' {
                    return Err(Error::usage("a group of short flags has a dash in it")
                        .hint("write them apart"));
                }
                self.items.push(Item::Unknown(vec![word]));
                break;
            };
            if let Some(value) = tail.strip_prefix('=').filter(|value| !value.is_empty()) {
                return self.take_flag(name, Some(value), word, rest);
            }
            if self.arity(name) == Some(Arity::Value) {
                return self.take_flag(
                    name,
                    Some(tail).filter(|tail| !tail.is_empty()),
                    word,
                    rest,
                );
            }
            self.take_flag(name, None, format!("-{short}"), rest)?;
            cluster = tail;
        }
        Ok(())
    }

    /// Whether a flag of a newer Helm takes the word after it shows in how many words the verb can
    /// use.
    fn give_values_to_unknown_flags(&mut self) -> Result<()> {
        let undecided: Vec<(usize, String)> = (self.items.windows(2).enumerate())
            .filter_map(|(index, pair)| match pair {
                [Item::Unknown(words), Item::Positional] if !words[0].contains('=') => {
                    Some((index, words[0].clone()))
                }
                _ => None,
            })
            .collect();
        let expected = match self.verb {
            Verb::Install
                if self.is_set("generate-name") || self.value("name-template").is_some() =>
            {
                1
            }
            Verb::Rollback
                if self
                    .positionals
                    .last()
                    .is_some_and(|last| last.parse::<u32>().is_err()) =>
            {
                1
            }
            Verb::Uninstall => 1,
            _ => 2,
        };
        let spare = self.positionals.len().saturating_sub(expected);
        let Some((_, first)) = undecided.first().filter(|_| spare > 0) else {
            return Ok(());
        };
        if spare < undecided.len() || self.verb == Verb::Uninstall {
            let hint = self.suggestion(first, flags::names().collect::<Vec<_>>());
            return Err(Error::usage(format!(
                "cannot tell whether the unknown flag {first} takes a value"
            ))
            .hint(hint.unwrap_or(format!(
                "check its spelling, then write {first}=VALUE or move it to the end"
            ))));
        }
        for (index, flag) in undecided.into_iter().rev() {
            let position = self.items[..index]
                .iter()
                .filter(|item| matches!(item, Item::Positional))
                .count();
            self.items[index] = Item::Unknown(vec![flag, self.positionals.remove(position)]);
            self.items.remove(index + 1);
        }
        Ok(())
    }

    fn own_flag(&self, name: &str) -> Option<&OwnFlag> {
        self.own.iter().find(|flag| flag.long == name)
    }

    fn arity(&self, name: &str) -> Option<Arity> {
        match (self.own_flag(name), flags::arity(self.verb, name)) {
            (Some(flag), _) if flag.takes_value => Some(Arity::Value),
            // A switch of ours accepts the values that Helm gives the same name, such as
            // `--color=never`.
            (Some(_), Some(Arity::Optional | Arity::Value)) => Some(Arity::Optional),
            (Some(_), _) => Some(Arity::Boolean),
            (None, helms) => helms,
        }
    }

    fn known_flags(&self) -> impl Iterator<Item = &Flag> {
        self.items.iter().filter_map(|item| {
            if let Item::Flag(flag) = item {
                Some(flag)
            } else {
                None
            }
        })
    }

    fn last(&self, name: &str) -> Option<&Flag> {
        self.known_flags().filter(|flag| flag.name == name).last()
    }

    pub fn verb(&self) -> Verb {
        self.verb
    }

    pub fn positionals(&self) -> &[String] {
        &self.positionals
    }

    /// Each known flag's long name and value, in order. A bare boolean is "true"; a bare optional
    /// value is empty.
    pub fn flags(&self) -> impl Iterator<Item = (&str, &str)> {
        self.known_flags().map(|flag| {
            let bare = || {
                if self.arity(&flag.name) == Some(Arity::Optional) {
                    ""
                } else {
                    "true"
                }
            };
            (
                flag.name.as_str(),
                flag.value.as_deref().unwrap_or_else(bare),
            )
        })
    }

    /// The names of the known flags that are not ours.
    pub fn helms_flags(&self) -> impl Iterator<Item = &str> {
        self.flags()
            .map(|(name, _)| name)
            .filter(|name| self.own_flag(name).is_none())
    }

    /// The flags that are neither ours nor in our table of Helm's, without their values.
    pub fn unknown_flags(&self) -> impl Iterator<Item = &str> {
        self.items.iter().filter_map(|item| match item {
            Item::Unknown(words) => words[0].split('=').next(),
            _ => None,
        })
    }

    /// For a command that has no Helm to hand them to. `command` is how the user types it.
    pub fn refuse_unknown_flags(&self, command: &str) -> Result<()> {
        let Some(flag) = self.unknown_flags().next() else {
            return Ok(());
        };
        let hint = self.suggestion(flag, flags::names().collect::<Vec<_>>());
        Err(Error::usage(format!("unknown flag {flag}"))
            .hint(hint.unwrap_or(format!("`{command} --help` lists the flags"))))
    }

    /// Asks whether the nearest of our flags and of `helms` was meant.
    pub(super) fn suggestion<'a>(
        &'a self,
        flag: &str,
        helms: impl IntoIterator<Item = &'a str>,
    ) -> Option<String> {
        let ours = self.own.iter().map(|flag| &*flag.long);
        flags::nearest(flag, ours.chain(helms)).map(|name| format!("did you mean --{name}?"))
    }

    /// Whether the flag is there and its last mention does not say false.
    pub fn is_set(&self, name: &str) -> bool {
        self.switch(name) == Some(true)
    }

    /// Like [`Self::is_set`], but `None` for an absent flag, so that a default can apply.
    pub fn switch(&self, name: &str) -> Option<bool> {
        self.value(name)
            .map(|value| parse_bool(value) != Some(false))
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.values(name).pop()
    }

    /// The value of every mention. Comma lists are not split.
    pub fn values(&self, name: &str) -> Vec<&str> {
        debug_assert!(
            self.arity(name).is_some(),
            "--{name} is in no table of flags"
        );
        self.flags()
            .filter(|(flag, _)| *flag == name)
            .map(|(_, value)| value)
            .collect()
    }

    /// Whether Helm would only pretend. `none`, `false` and an empty value really run.
    pub fn is_dry_run(&self) -> bool {
        self.last("dry-run").is_some_and(|flag| {
            flag.value
                .as_deref()
                .is_none_or(|mode| dry_run_pretends(mode) == Some(true))
        })
    }

    /// The first flag that means nothing without a chart: values, a version, or one of `others`.
    pub fn flag_for_a_chart(&self, others: &[&str]) -> Option<&str> {
        let needs_chart = |flag: &&str| {
            flag.starts_with("set") || ["values", "version"].contains(flag) || others.contains(flag)
        };
        self.flags().map(|(flag, _)| flag).find(needs_chart)
    }

    pub fn remove(&mut self, name: &str) {
        self.items
            .retain(|item| !matches!(item, Item::Flag(flag) if flag.name == name));
    }

    pub fn remove_unknown_flags(&mut self) {
        self.items.retain(|item| !matches!(item, Item::Unknown(_)));
    }

    /// Adds a flag after all the others, so that it wins.
    pub fn push(&mut self, name: &str, value: Option<&str>) {
        let end = self
            .items
            .iter()
            .position(|item| matches!(item, Item::Terminator))
            .unwrap_or(self.items.len());
        self.items.insert(end, Item::Flag(Flag::new(name, value)));
    }

    /// Replaces a positional, or adds it if it is the next one.
    pub fn set_positional(&mut self, index: usize, value: impl Into<String>) {
        match self.positionals.get_mut(index) {
            Some(positional) => *positional = value.into(),
            None => self.positionals.push(value.into()),
        }
    }

    /// The same flags for an upgrade of this release.
    #[must_use]
    pub fn for_upgrade(self, release: &str, chart: &str) -> Self {
        Self {
            verb: Verb::Upgrade,
            positionals: vec![release.to_owned(), chart.to_owned()],
            ..self
        }
    }

    pub fn set_positionals(&mut self, positionals: Vec<String>) {
        self.positionals = positionals;
    }

    /// What Helm gets after the verb: the user's own words, without our flags.
    pub fn words(&self) -> Vec<String> {
        let mut positionals = self.positionals.iter().cloned();
        let mut words = Vec::new();
        for item in &self.items {
            match item {
                Item::Flag(flag) if self.own_flag(&flag.name).is_some() => {}
                Item::Flag(Flag { words: written, .. }) | Item::Unknown(written) => {
                    words.extend_from_slice(written)
                }
                Item::Positional => words.extend(positionals.next()),
                Item::Terminator => words.push("--".to_owned()),
            }
        }
        words.extend(positionals);
        words
    }

    /// The known flags that `wanted` picks, ours included, as one word each.
    pub fn one_word_each(&self, wanted: impl Fn(&str) -> bool) -> Vec<String> {
        self.known_flags()
            .filter(|flag| wanted(&flag.name))
            .flat_map(Flag::as_one_word)
            .collect()
    }

    /// Those of Helm's flags that `wanted` picks, one word each, for another Helm command.
    pub(super) fn select(&self, wanted: impl Fn(&str) -> bool) -> Vec<String> {
        self.one_word_each(|name| self.own_flag(name).is_none() && wanted(name))
    }

    /// The whole command for a preview, verb included.
    ///
    /// No word in it can undo the dry run, whatever the unknown flags turn out to swallow: ours
    /// comes first, each known flag is one word, and no other word starts with `--dry-run`.
    pub fn preview_words(&self) -> Result<Vec<String>> {
        const LEFT_OUT: [&str; 7] = [
            "dry-run",
            "output",
            "hide-secret",
            "debug",
            "help",
            "dependency-update",
            "v",
        ];
        if self.positionals.iter().any(|word| word.starts_with('-')) {
            return Err(Error::usage("a release or chart name starts with a dash")
                .hint("put flags before --, and write such a chart's path as ./-name"));
        }
        let mut words = vec![
            self.verb.name().to_owned(),
            "--dry-run=server".to_owned(),
            "--output=json".to_owned(),
        ];
        words.extend_from_slice(&self.positionals);
        words.extend(self.select(|name| !LEFT_OUT.contains(&name)));
        for item in &self.items {
            if let Item::Unknown(unknown) = item {
                words.extend_from_slice(unknown);
            }
        }
        Ok(words)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const OWN: [OwnFlag; 2] = [OwnFlag::switch("yes").short('y'), OwnFlag::valued("allow")];

    fn parse(verb: Verb, line: &str) -> Result<Args> {
        Args::parse(verb, shlex::split(line).unwrap(), &OWN)
    }

    fn upgrade(line: &str) -> Args {
        parse(Verb::Upgrade, line).unwrap()
    }

    #[test]
    fn clusters_attached_values_and_the_terminator_split_as_in_helm() {
        let args = upgrade(
            "-iyn prod shop -fa.yaml -f=b.yaml --set --wait --wait --allow=replace -- --force",
        );
        assert_eq!(args.positionals(), ["shop", "--force"]);
        assert_eq!(args.values("values"), ["a.yaml", "b.yaml"]);
        assert_eq!(
            (args.value("set"), args.value("wait")),
            (Some("--wait"), Some(""))
        );
        assert!(args.is_set("install") && args.is_set("yes") && !args.is_set("force"));
        assert_eq!(
            args.words().join(" "),
            "-i -n prod shop -fa.yaml -f=b.yaml --set --wait --wait -- --force"
        );
    }

    #[test]
    fn the_last_mention_of_a_boolean_wins() {
        assert!(!upgrade("--force --force=false").is_set("force"));
        assert!(upgrade("--force=0 --force=T").is_set("force"));
        assert_eq!(
            parse(Verb::Upgrade, "--force=no").err().unwrap().message,
            "--force takes true or false"
        );
    }

    #[test]
    fn server_side_takes_a_value_except_on_install() {
        assert_eq!(upgrade("--server-side false a b").positionals(), ["a", "b"]);
        assert_eq!(
            parse(Verb::Install, "--server-side a b")
                .unwrap()
                .positionals(),
            ["a", "b"]
        );
    }

    #[test]
    fn only_some_spellings_of_dry_run_pretend() {
        for line in [
            "--dry-run",
            "--dry-run none",
            "--dry-run=server",
            "--dry-run=none --dry-run=true",
        ] {
            assert!(upgrade(line).is_dry_run(), "{line}");
        }
        for line in [
            "--dry-run=none",
            "--dry-run=",
            "--dry-run --dry-run=false",
            "--set --dry-run",
            "-- --dry-run",
        ] {
            assert!(!upgrade(line).is_dry_run(), "{line}");
        }
    }

    #[test]
    fn a_misspelt_dry_run_is_not_a_real_run() {
        for own in [&[][..], &[OwnFlag::switch("dry-run")]] {
            let error = Args::parse(Verb::Upgrade, vec!["--dry-run=sever".to_owned()], own)
                .err()
                .unwrap();
            assert_eq!(error.message, "--dry-run cannot be \"sever\"");
        }
    }

    #[test]
    fn an_unknown_flag_takes_a_word_that_the_verb_cannot_use() {
        for line in ["--new x a b", "a --new b", "a b --new x --newer=y --newest"] {
            assert_eq!(upgrade(line).positionals(), ["a", "b"]);
            assert_eq!(upgrade(line).words().join(" "), line);
        }
        assert_eq!(
            parse(Verb::Rollback, "--new x a").unwrap().positionals(),
            ["a"]
        );
        for (verb, line) in [
            (Verb::Upgrade, "--new a --newer b c"),
            (Verb::Uninstall, "--new a b"),
        ] {
            let error = parse(verb, line).err().unwrap();
            assert_eq!(
                error.message,
                "cannot tell whether the unknown flag --new takes a value"
            );
        }
    }

    #[test]
    fn a_misspelt_flag_gets_the_nearest_one() {
        let hint = |line| {
            upgrade(line)
                .refuse_unknown_flags("helm drift diff")
                .unwrap_err()
                .hint
                .unwrap()
        };
        assert_eq!(hint("--alow=x"), "did you mean --allow?");
        assert_eq!(hint("--namepsace=x"), "did you mean --namespace?");
        assert_eq!(
            hint("--kube-insecure"),
            "did you mean --kube-insecure-skip-tls-verify?"
        );
        assert_eq!(
            hint("--frobnicate"),
            "`helm drift diff --help` lists the flags"
        );
        assert_eq!(
            parse(Verb::Uninstall, "--yess a b")
                .err()
                .unwrap()
                .hint
                .unwrap(),
            "did you mean --yes?"
        );
    }

    #[test]
    fn edits_land_where_helm_reads_them() {
        let mut args = parse(Verb::Install, "-g --wait -- chart").unwrap();
        args.remove("generate-name");
        args.push("version", Some("1.0.0"));
        args.set_positionals(vec!["shop".to_owned(), "a.tgz".to_owned()]);
        assert_eq!(
            args.words().join(" "),
            "--wait --version=1.0.0 -- shop a.tgz"
        );
    }

    fn command_lines() -> impl Strategy<Value = Vec<String>> {
        let known = "shop chart -- - --dry-run --dry-run=none --dry-run=false --set --description -f -n -in -iy -o \
            --allow --yes --wait --force=false --new --new=1 -z -iz -i-dry-run=none -é";
        let word = prop_oneof![
            9 => prop::sample::select(known.split(' ').map(str::to_owned).collect::<Vec<_>>()),
            1 => "[-=inyf]{0,5}",
        ];
        prop::collection::vec(word, 0..8)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 3000, ..ProptestConfig::default() })]

        #[test]
        fn helm_reads_the_words_as_they_were_understood(words in command_lines()) {
            let Ok(mut args) = Args::parse(Verb::Upgrade, words, &OWN) else { return Ok(()) };
            args.remove_unknown_flags();
            let helms = Args::parse(Verb::Upgrade, args.words(), &[]).unwrap();
            let expected: Vec<_> = args.flags().filter(|(name, _)| !["yes", "allow"].contains(name)).collect();
            prop_assert_eq!(helms.flags().collect::<Vec<_>>(), expected);
            prop_assert_eq!(helms.positionals(), args.positionals());
        }

        #[test]
        fn no_command_line_undoes_the_dry_run_of_a_preview(words in command_lines()) {
            let Ok(words) = Args::parse(Verb::Upgrade, words, &OWN).and_then(|args| args.preview_words()) else {
                return Ok(());
            };
            prop_assert_eq!(&words[..2], ["upgrade", "--dry-run=server"]);
            prop_assert!(!words[2..].iter().any(|word| word.starts_with("--dry-run")));
        }
    }
}
