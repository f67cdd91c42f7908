//! Whole files, from their bytes to their settings or their error.

use super::*;

/// Every key of version 1. Later releases must read it as this one does.
const VERSION_1: &str = r#"version: 1
ignore:
  - paths: [/spec/replicas]
    target: {group: apps, version: v1, kind: Deployment, name: "web.*", namespace: prod,
             labelSelector: tier=web, annotationSelector: "!pinned"}
  - managers: [my-operator]
mask: [{paths: [/spec/password]}]
humanManagers: [café-console]
force: false
recreate: true
converge: yes
fixApis: false
crds: create
ignoreBlockers: false
mappings:
  - from: {apiVersion: example.com/v1beta1, kind: Widget}
    to: {apiVersion: example.com/v1}
    removedIn: 1.30
mappingsFrom: [{name: api-mappings, namespace: ops, optional: true}]
releases:
  logging/fluent-bit:
    ignore: [{paths: [""]}]
    mask: [{paths: [/data]}]
    humanManagers: [deploy-script]
    force: true
    recreate: false
    converge: false
    fixApis: true
    crds: update
    ignoreBlockers: true
    allow: [replace, crd-data-loss]
    contexts: [staging]
  prod/shop: {force: true}
"#;

fn parse(text: &str) -> Result<Config> {
    Config::parse(text, Path::new("f.yaml"))
}

fn load(bytes: &[u8]) -> Result<Config> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    parse(&read_text(file.path())?)
}

fn switches(settings: &Settings) -> [bool; 5] {
    [
        settings.force,
        settings.recreate,
        settings.converge,
        settings.fix_apis,
        settings.ignore_blockers,
    ]
}

#[test]
fn a_release_overrides_the_defaults_only_in_its_contexts() {
    let config = parse(VERSION_1).unwrap();
    let there = config.settings("logging", "fluent-bit", "staging");
    assert_eq!(
        (switches(&there), there.crds),
        ([true, false, false, true, true], Some(CrdPolicy::Update))
    );
    assert_eq!(there.allow, [RiskReason::Replace, RiskReason::CrdDataLoss]);
    assert_eq!(there.source.as_deref(), Some(Path::new("f.yaml")));

    for general in [
        config.settings("logging", "fluent-bit", "prod"),
        config.settings("prod", "fluent-bit", "staging"),
    ] {
        assert_eq!(
            (switches(&general), general.crds),
            ([false, true, true, false, false], Some(CrdPolicy::Create))
        );
        assert_eq!(general.allow, []);
    }
    assert!(config.settings("prod", "shop", "any").force);
    assert!(
        !parse("releases:\n  a/b:\n    force: true\n    contexts:\n")
            .unwrap()
            .settings("a", "b", "any")
            .force
    );
}

#[test]
fn the_lists_of_a_release_add_to_the_top_level_ones_in_every_context() {
    let settings = parse(VERSION_1)
        .unwrap()
        .settings("logging", "fluent-bit", "prod");
    assert_eq!((settings.ignore.len(), settings.mask.len()), (3, 2));
    assert_eq!(settings.human_managers, ["café-console", "deploy-script"]);
}

#[test]
fn versions_are_read_as_they_were_typed() {
    let config = parse(VERSION_1).unwrap();
    assert_eq!(
        config.mappings[0].removed_in,
        Some(KubeVersion {
            major: 1,
            minor: 30
        })
    );
    assert!(config.mappings_from[0].optional);
    for text in ["1.25", "v1.25", "v1.25.0", "'1.25'", "v1.25.3-eks-1"] {
        assert_eq!(
            parse_yaml::<KubeVersion>(text, "f").unwrap().to_string(),
            "1.25",
            "{text}"
        );
    }
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let windows = format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"));
    let variants = [
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        format!("# ours\n---\n{VERSION_1}").into_bytes(),
        format!("---\n---\n{VERSION_1}---\n").into_bytes(),
        VERSION_1.trim_end().into(),
    ];
    let clean = format!("{:?}", parse(VERSION_1).unwrap());
    for (number, bytes) in variants.iter().enumerate() {
        assert_eq!(
            format!("{:?}", load(bytes).unwrap()),
            clean,
            "variant {number}"
        );
    }
    let nothing = format!("{:?}", parse("{}").unwrap());
    for empty in [
        "",
        "\u{feff}",
        "---\n",
        "# nothing yet\n",
        "null",
        "ignore:\nmask:\nreleases:\nforce:\n",
    ] {
        assert_eq!(
            format!("{:?}", load(empty.as_bytes()).unwrap()),
            nothing,
            "{empty:?}"
        );
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let complaints = [
        "force: true\nignroe: []",
        "releases:\n  a/b:\n    fixAPIs: true",
        "ignore:\n- paths: [/a]\n  target: {knid: Pod}",
        "mappings:\n- from: {apiVersion: a/v1}\n  removedin: 1.25",
        "\ncrds: updtae",
        "\nforce: maybe",
        "\nversion: 2",
        "ignore:\n- paths: [/a]\n- target: {kind: Pod}",
        "ignore:\n- paths:\n  - spec/replicas",
        "ignore:\n- paths: [/spec/]",
        "ignore:\n- paths: [/a~b]",
        "ignore:\n- paths: /spec",
        "ignore:\n- paths: [/a]\n  target: {name: '*'}",
        "ignore:\n- paths: [/a]\n  target: {labelSelector: 'a: b'}",
        "mask:\n- managers: [m]",
        "\nallow: [replace]",
        "releases:\n  a/b: {allow: [replace]}",
        "releases:\n  a/*: {}",
        "releases:\n  a/b: {}\n  a/b: {force: true}",
        "mappings:\n- to: {apiVersion: a/v1}",
        "mappings:\n- {from: {apiVersion: a/v1}, removedIn: 25}",
        "force: true\n---\nforce: false",
        "ignore:\n\t- paths: [/a]",
    ]
    .map(|text| {
        let error = parse(text).expect_err(text);
        error
            .hint
            .iter()
            .fold(error.message, |message, hint| format!("{message} | {hint}"))
    });
    insta::assert_snapshot!(complaints.join("\n"), @r#"
    f.yaml, line 2: unknown key "ignroe" | The nearest valid key is "ignore".
    f.yaml, line 3: releases.a/b: unknown key "fixAPIs" | The nearest valid key is "fixApis".
    f.yaml, line 3: ignore[0].target: unknown key "knid" | The nearest valid key is "kind".
    f.yaml, line 3: mappings[0]: unknown key "removedin" | The nearest valid key is "removedIn".
    f.yaml, line 2: crds: unknown value "updtae" | The nearest valid value is "update".
    f.yaml, line 2: force: "maybe" is neither true nor false
    f.yaml, line 2: version: this helm-drift reads version 1 of the format, not "2"
    f.yaml, line 3: ignore[1]: a rule needs paths or managers; for whole objects, write paths: [""]
    f.yaml, line 3: ignore[0].paths[0]: "spec/replicas" names no field: write it like /spec/replicas, or like containers[web].env[DEBUG]
    f.yaml, line 2: ignore[0].paths[0]: "/spec/" is not a JSON pointer to a field: it has an empty step; drop the extra /
    f.yaml, line 2: ignore[0].paths[0]: "/a~b" is not a JSON pointer to a field: within a key, write ~ as ~0 and / as ~1
    f.yaml, line 2: ignore[0].paths: invalid type: string "/spec", expected a sequence
    f.yaml, line 3: ignore[0].target.name: "*" is not a regular expression (repetition operator missing expression); any text is .*
    f.yaml, line 3: ignore[0].target.labelSelector: "a: b" is not a selector such as "tier=web,env in (prod,test),!canary"
    f.yaml, line 2: mask[0]: a mask takes paths, not managers
    f.yaml, line 2: allow: allow and contexts count only for a named release; write releases: {NAMESPACE/NAME: {allow: [RISK], contexts: [CONTEXT]}}
    f.yaml, line 2: releases.a/b: allow counts only in the contexts listed beside it; add contexts: [NAME]
    f.yaml, line 2: releases: "a/*" does not name a release; write namespace/name, in lower case and without wildcards
    f.yaml, line 3: the key "a/b" is given twice
    f.yaml, line 2: mappings[0]: missing key `from`
    f.yaml, line 2: mappings[0].removedIn: "25" is not a Kubernetes version such as 1.25
    f.yaml, line 3: a second document starts here, and there may be only one
    f.yaml, line 2: tabs disallowed within this context (block indentation)
    "#);
    assert!(
        load(b"force: true\n# caf\xe9\n")
            .unwrap_err()
            .message
            .ends_with("line 2: this is not UTF-8")
    );
}

#[test]
fn a_file_past_a_limit_is_refused_by_that_limit() {
    let doubling: String = (1..40)
        .map(|level| format!("k{level}: &k{level} [*k{0}, *k{0}]\n", level - 1))
        .collect();
    for (text, limit) in [
        (
            format!("k0: &k0 x\n{doubling}"),
            "aliases expand beyond the limit of 4 MiB",
        ),
        (
            "ignore: &own [*own]".to_owned(),
            "aliases expand beyond the limit of 4 MiB",
        ),
        (
            format!("ignore: {}{}", "[".repeat(40), "]".repeat(40)),
            "nested deeper than the limit of 32 levels",
        ),
        (
            format!("ignore: {}", "[".repeat(9999)),
            "nested deeper than the limit of 32 levels",
        ),
        ("#".repeat(5 << 20), "larger than the limit of 4 MiB"),
    ] {
        let message = load(text.as_bytes()).unwrap_err().message;
        assert!(message.ends_with(limit), "{message}");
    }
    let shared = parse("ignore: &rules [{paths: [/a]}]\nmask: *rules").unwrap();
    let rule = &shared.settings("a", "b", "c").mask[0];
    assert!(rule.covers("/a") && !rule.covers("/b"));
}

#[test]
fn merge_keys_work_and_errors_keep_their_line() {
    let text = "releases:\n  a/base: &base\n    converge: true\n    recreate: true\n  a/b:\n    <<: *base\n    recreate: false\nmappings:\n- from: {apiVersion: 'a/v1'}\n  removedIn: 1.30\n";
    let config = parse(text).unwrap();
    let settings = config.settings("a", "b", "c");
    assert!(settings.converge && !settings.recreate);
    assert_eq!(config.mappings[0].removed_in.unwrap().minor, 30);
    let error = parse(&format!("{text}ignroe: []\n")).unwrap_err();
    assert!(
        error.message.contains("line 11: unknown key"),
        "{}",
        error.message
    );
}

#[test]
fn a_rule_counts_until_its_last_day_and_takes_a_plural() {
    let rules = |until: &str| {
        let text = format!(
            "ignore: [{{paths: ['env[A]'], target: {{kind: networkpolicies}}, reason: why, until: {until}}}]"
        );
        parse(&text).unwrap().settings("a", "b", "c").ignore
    };
    assert!(rules("2001-01-01").is_empty());
    let rule = &rules("2999-01-01")[0];
    assert!(rule.target.has_kind("NetworkPolicy") && !rule.target.has_kind("Network"));
    assert!(!rule.has_expired("2999-01-01T23:59:00Z".parse().unwrap()));
    assert!(rule.has_expired("2999-01-02T00:00:00Z".parse().unwrap()));
    assert!(
        parse("mask: [{paths: ['env[A]']}]").is_err()
            && parse("mask: [{paths: [/a], until: 2999-01-01}]").is_err()
    );
}

#[test]
fn flags_take_the_same_words_as_the_file() {
    assert_eq!("take-ownership".parse(), Ok(RiskReason::TakeOwnership));
    let error = "all".parse::<RiskReason>().unwrap_err();
    assert!(
        error
            .message
            .starts_with("\"all\" is not a risk; choose from replace, recreate")
    );
    for policy in <CrdPolicy as clap::ValueEnum>::value_variants() {
        assert_eq!(
            clap::ValueEnum::from_str(&policy.to_string(), false),
            Ok(*policy)
        );
    }
}

#[test]
fn every_example_in_the_manual_is_valid() {
    let examples: Vec<_> = include_str!("../../docs/config.md")
        .split("```yaml\n")
        .skip(1)
        .collect();
    assert!(!examples.is_empty());
    for example in examples {
        parse(example.split("```").next().unwrap()).unwrap();
    }
}

#[test]
fn the_published_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/schemas/config.json");
    let schema = serde_json::to_string_pretty(&schemars::schema_for!(File)).unwrap() + "\n";
    if std::env::var_os("UPDATE_SCHEMAS").is_some() {
        std::fs::write(path, &schema).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == schema,
        "run the tests with UPDATE_SCHEMAS=1"
    );
}
