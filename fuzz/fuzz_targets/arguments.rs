//! Any command line is split or refused. Helm gets the same command without our flags, and a
//! preview stays a dry run.
#![no_main]

use helm_drift::parsers::{Args, OwnFlag, Verb, find_subcommand};

const OWN: [OwnFlag; 2] = [OwnFlag::switch("yes").short('y'), OwnFlag::valued("allow")];

libfuzzer_sys::fuzz_target!(|line: &str| {
    let words: Vec<String> = line.split(' ').map(str::to_owned).collect();
    assert!(find_subcommand(&words, &OWN).is_none_or(|place| place < words.len()));
    for verb in [
        Verb::Upgrade,
        Verb::Install,
        Verb::Rollback,
        Verb::Uninstall,
    ] {
        let Ok(args) = Args::parse(verb, words.clone(), &OWN) else {
            continue;
        };
        if args.unknown_flags().next().is_none() {
            let passed_on =
                Args::parse(verb, args.words(), &[]).expect("what Helm gets can be split again");
            let helms: Vec<_> = args
                .flags()
                .filter(|(flag, _)| OWN.iter().all(|own| own.long != *flag))
                .collect();
            assert_eq!(passed_on.flags().collect::<Vec<_>>(), helms);
            assert_eq!(passed_on.positionals(), args.positionals());
        }
        // These two have no preview by Helm.
        if matches!(verb, Verb::Rollback | Verb::Uninstall) {
            continue;
        }
        let Ok(preview) = args.preview_words() else {
            continue;
        };
        let mentions = preview
            .iter()
            .filter(|word| *word == "--dry-run" || word.starts_with("--dry-run="));
        assert_eq!(
            (preview[1].as_str(), mentions.count()),
            ("--dry-run=server", 1),
            "{preview:?}"
        );
    }
});
