//! Any word is read or refused, as the value of each flag and variable that has a syntax.
#![no_main]

use helm_drift::parsers::{
    Allowance, Args, ConnectionString, FieldPattern, ObjectPattern, Selector, Verb, go_regex,
    parse_duration, quantity, split_paths,
};

libfuzzer_sys::fuzz_target!(|word: &str| {
    if let Ok(pattern) = word.parse::<ObjectPattern>() {
        assert_eq!(pattern.to_string(), word);
    }
    if let Ok(field) = word.parse::<FieldPattern>() {
        field.covers_pointer("/spec/containers/0/image");
    }
    if let Ok(selector) = word.parse::<Selector>() {
        selector.matches(|_| Some("web"));
    }
    if quantity::nanos(&word.into()).is_some() {
        assert!(quantity::equal(&word.into(), &format!(" {word}").into()));
    }
    let _ = (
        word.parse::<Allowance>(),
        parse_duration(word),
        split_paths(word),
        go_regex::compile(word),
    );
    let _ = ConnectionString::read(|name| name.ends_with("_STRING").then(|| word.to_owned()));
    for flag in ["--set", "--set-json", "--set-literal"] {
        let args = Args::parse(Verb::Upgrade, vec![format!("{flag}={word}")], &[]).unwrap();
        let _ = (args.given_values(), args.secrets());
    }
});
