use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{emit, parse, rewrite};

fn read(scalar: &str) -> Value {
    parse(&format!("value: {scalar}\n")).unwrap()["value"].take()
}

fn complaint(text: &str) -> String {
    parse(text).unwrap_err().message
}

#[test]
fn scalars_mean_what_they_mean_to_helm() {
    let rows = [
        ("yes on y Y Yes True TRUE", json!(true)),
        ("no off n N NO", json!(false)),
        ("~ null Null ", json!(null)),
        ("0755 0o755", json!(493)),
        ("089", json!(89)),
        ("0x1F", json!(31)),
        ("0b101", json!(5)),
        ("1e3 1_000", json!(1000)),
        ("1.0 +1 1.", json!(1)),
        ("-0x10", json!(-16)),
        (".5", json!(0.5)),
        ("12e45", json!(1.2e46)),
        ("9223372036854775807", json!(i64::MAX)),
        ("9223372036854775808", json!(9_223_372_036_854_776_000.0)),
    ];
    for (spellings, expected) in rows {
        spellings
            .split(' ')
            .for_each(|spelling| assert_eq!(read(spelling), expected, "{spelling}"));
    }
    for text in
        "oN tRUE 1:30 = 1234e567 2026-01-02 2026-01-02T03:04:05Z 0x 1.2.3 +inf -nan . 1e".split(' ')
    {
        assert_eq!(read(text), text);
    }
}

#[test]
fn tags_and_quotes_decide_the_type() {
    for (scalar, expected) in [
        ("!!str 1", "1"),
        ("!!binary aGk=", "hi"),
        ("!foo 1", "1"),
        ("'yes'", "yes"),
    ] {
        assert_eq!(read(scalar), expected);
    }
    assert_eq!(read("!!int '1'"), 1);
}

#[test]
fn keys_become_strings_after_they_are_resolved() {
    let map = parse("{1: a, yes: a, n: a, 0755: a, 1.50: a, 3.14159265358979: a, 1e7: a}").unwrap();
    let keys: Vec<&String> = map.as_object().unwrap().keys().collect();
    assert_eq!(
        keys,
        ["1", "1.5", "1e+07", "3.1415927", "493", "false", "true"]
    );
}

#[test]
fn the_last_duplicate_or_merge_wins() {
    assert_eq!(
        parse("a: {p: 1}\na: {q: 2}").unwrap(),
        json!({"a": {"q": 2}})
    );
    let merged = parse(
        "b: &b {p: b}\nc: &c {p: c, q: c}\nall: [{<<: *b, p: 2}, {p: 2, <<: *b}, <<: [*b, *c]]",
    )
    .unwrap();
    assert_eq!(
        merged["all"],
        json!([{"p": 2}, {"p": "b"}, {"p": "b", "q": "c"}])
    );
}

#[test]
fn line_ends_and_trailing_blanks_are_read_as_written() {
    assert_eq!(
        parse("a: |\r\n  one\r\n  two\r\n").unwrap()["a"],
        "one\ntwo\n"
    );
    assert_eq!(parse("a: |+\n  one  \n\n\n").unwrap()["a"], "one  \n\n\n");
    assert_eq!(parse("# nothing\n").unwrap(), Value::Null);
}

#[test]
fn what_only_helms_reader_tolerates_is_read_too() {
    let rows = [
        (r##""é"# c"##, json!("é")),
        ("[a,# c\n b]# c", json!(["a", "b"])),
        ("|# c\n  b", json!("b\n")),
        (r#""it\'s \\' \'""#, json!(r"it's \' '")),
        ("[cat, -, -]", json!(["cat", "-", "-"])),
        ("{\n\t\"b\": [\n\t\t'c'\n\t]\n}", json!({"b": ["c"]})),
    ];
    for (text, expected) in rows {
        assert_eq!(read(text), expected, "{text}");
    }
    assert!(complaint("a: \"\\d\"\nb: \\'").starts_with("line 1"));
    assert!(complaint("a:\n\tb: 1").starts_with("line 2"));
    assert_eq!(
        rewritten("a: 'x'# c\nb: x\n", "{a: x, b: z}"),
        "a: 'x' # c\nb: z\n"
    );
}

#[test]
fn what_json_cannot_hold_is_refused() {
    assert_eq!(
        complaint("a: 1\nb: .inf"),
        "line 2: JSON has no infinity and no NaN"
    );
    assert_eq!(complaint("~: 1"), "line 1: a key is null");
    assert_eq!(complaint("[a]: 1"), "line 1: a key is a list or a map");
    assert_eq!(complaint("a: &a [*a]"), "line 1: an anchor contains itself");
}

#[test]
fn limits_are_named() {
    assert!(complaint(&"[".repeat(100_000)).contains("limit of 200 levels"));
    assert!(complaint(&"- ".repeat(202)).contains("limit of 200 levels"));
    let wrap = |level: usize| {
        format!(
            "a{}: &a{0} {}*a{level}{}\n",
            level + 1,
            "[".repeat(90),
            "]".repeat(90)
        )
    };
    assert!(
        complaint(&format!(
            "a0: &a0 x\n{}",
            (0..3).map(wrap).collect::<String>()
        ))
        .contains("200 levels")
    );
    let multiply = |level: usize| {
        format!(
            "a{}: &a{0} [{}]\n",
            level + 1,
            format!("*a{level},").repeat(9)
        )
    };
    let laughs = format!(
        "a0: &a0 {}\n{}",
        "x".repeat(9999),
        (0..12).map(multiply).collect::<String>()
    );
    assert!(complaint(&laughs).contains("aliases expand past the limit of 64 MiB"));
    assert!(complaint(&"- {}\n".repeat(900_000)).contains("needs more than the limit of 512 MiB"));
}

#[test]
fn emitted_yaml_is_block_style() {
    let value = json!({"data": {"on": "yes", "run": "a\n  b\n"}, "kind": "A", "list": [{"a": 1, "name": "0440"}, [], "x"]});
    insta::assert_snapshot!(emit(&value), @r#"
    kind: A
    data:
      "on": "yes"
      run: |
        a
          b
    list:
      - name: "0440"
        a: 1
      - []
      - x
    "#);
}

fn rewritten(text: &str, new: &str) -> String {
    rewrite(text, &parse(text).unwrap(), &parse(new).unwrap())
}

#[test]
fn a_rewrite_keeps_comments_quotes_and_line_ends() {
    let text =
        "# top\r\nb: 'x' # why\r\nnone:\r\na:  \"x\"\r\nrun: |\r\n  é\r\n\r\nc: {d: x, e: 1}";
    assert_eq!(
        rewritten(
            text,
            "{a: z, b: z, none: ~, run: \"é\\n\", c: {d: z, e: 1}, f: [1]}"
        ),
        "# top\r\nb: 'z' # why\r\nnone:\r\na:  \"z\"\r\nrun: |\r\n  é\r\n\r\nc: {d: z, e: 1}\r\nf:\r\n  - 1"
    );
}

#[test]
fn a_rewrite_renames_in_place_and_removes_whole_lines() {
    let text = "list:\n- gone: 1\n  kept: 1 # kept\n  old:\n    deep: |\n      text\n  # after\n  last:\n- old: 2\n  kept: {a: 1}\n";
    assert_eq!(
        rewritten(
            text,
            "list: [{kept: 1, last: 5}, {new: {a: 2}, kept: {b: 1}}]"
        ),
        "list:\n- kept: 1 # kept\n  # after\n  last: 5\n- new:\n    a: 2\n  kept: {b: 1}\n"
    );
}

#[test]
fn a_rewrite_does_not_change_the_other_users_of_an_anchor() {
    assert_eq!(
        rewritten("# Source: a\na: &v old\nb: *v\n", "{a: new, b: old}"),
        "# Source: a\na: new\nb: old\n"
    );
}

#[test]
fn a_rewrite_keeps_no_content_that_shares_a_line_with_a_comment() {
    assert_eq!(
        rewritten("# Source: a\rold: &v 1\nb: *v\n", "{b: 1}"),
        "# Source: a\nb: 1\n"
    );
}

fn any_value() -> impl Strategy<Value = Value> {
    let text = || {
        prop_oneof![
            r#"[-a0.e_:#?&*!|>'"%@,\[\]{}<~yn \t\r\n\\]{0,6}"#,
            "[ab \n]{0,8}",
            "(?s).{0,4}",
            Just("k".repeat(1100)),
        ]
    };
    let scalar = prop_oneof![
        1 => Just(Value::Null),
        1 => any::<bool>().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => any::<f64>().prop_filter("whole", |float| float.fract() != 0.0 || float.abs() > 1e19).prop_map(Value::from),
        6 => text().prop_map(Value::from),
    ];
    scalar.prop_recursive(4, 24, 4, move |inner| {
        let key = prop_oneof![3 => "[abc]", 1 => text()];
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((key, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn emitted_yaml_reads_back_the_same(value in any_value()) {
        prop_assert_eq!(parse(&emit(&value)).unwrap(), value);
    }

    #[test]
    fn a_rewrite_reads_as_its_target(old in any_value(), new in any_value()) {
        prop_assert_eq!(parse(&rewrite(&emit(&old), &old, &new)).unwrap(), new);
    }
}

#[test]
fn an_edit_keeps_every_comment_or_is_refused() {
    let text = "---\n# Shop\nweb:\n  tag: 1 # pinned\n  size: # unset\n  env:\n  # first\n  - a\nlast: {} # empty";
    let new = serde_json::json!({"web": {"tag": 2, "size": {"a": 1}, "env": ["a", "b"]}, "last": {"b": 1}});
    let expected = "---\n# Shop\nweb:\n  tag: 2 # pinned\n  size: # unset\n    a: 1\n  env:\n  # first\n  - a\n  - b\nlast: {b: 1} # empty\n";
    assert_eq!(super::edit(text, &new).unwrap(), expected);
    assert_eq!(
        super::edit("# Only this\r\n", &serde_json::json!({"a": 1})).unwrap(),
        "# Only this\r\na: 1\r\n"
    );
    assert_eq!(
        super::edit(
            "a: &same 1\nb: *same\n",
            &serde_json::json!({"a": 2, "b": 1})
        ),
        None
    );
    assert_eq!(
        super::edit("a:\n- 1\n# two\n- 2\n", &serde_json::json!({"a": [1]})),
        None
    );
}
