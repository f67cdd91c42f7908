use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::*;
use crate::k8s::object::ObjectId;
use crate::k8s::yaml;

fn hiding(secrets: &[&str]) -> Redactor {
    let mut redactor = Redactor::default();
    redactor.extend(secrets);
    redactor
}

/// `object` masked by what it, `others` and `values` hold.
fn masked(object: &Value, old: Option<&Value>, others: &[Value], values: Value) -> Value {
    let mut secrets = Secrets::default();
    others
        .iter()
        .chain([object])
        .chain(old)
        .for_each(|object| secrets.learn_object(object, "prod", &[]));
    secrets.learn_values(&values);
    let scope = Scope::of(&ObjectId::of(object), &[], &[]);
    Mask::from(secrets)
        .object(&scope, object, old)
        .unwrap_or_else(|| object.clone())
}

fn alone(object: &Value) -> Value {
    masked(object, None, &[], Value::Null)
}

fn secret(values: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "shop-db"}, "stringData": values})
}

#[test]
fn every_quoting_of_a_secret_is_hidden() {
    let redactor = hiding(&["a\"<b\u{1b}\n", "abc"]);
    let text =
        "a\"<b\u{1b}\n, YSI8YhsK, a\\\"<b\\u001b\\n, a\\\"\\u003cb\\u001b\\n, a\\\"<b\\x1b\\n, abc";
    assert_eq!(
        redactor.scrub(text),
        "(hidden), (hidden), (hidden), (hidden), (hidden), abc"
    );
}

#[test]
fn a_secret_is_hidden_at_each_alignment_in_base64() {
    for user in ["a:", "ab:", "abc:"] {
        let scrubbed = hiding(&["hunter2-hunter3"])
            .scrub(&BASE64_STANDARD.encode(format!("{user}hunter2-hunter3@")));
        assert!(scrubbed.replace(HIDDEN, "").len() <= 10, "{scrubbed}");
    }
}

#[test]
fn lines_are_found_however_they_are_indented() {
    let redactor = hiding(&["a: 1\nb:\n  c: é\n"]);
    assert_eq!(
        redactor.scrub("é:\n    a: 1\r\n    b:\n      c: é\n    d: 2\na: 1"),
        "é:\n    (hidden)\n    d: 2\na: 1"
    );
}

#[test]
fn what_yaml_makes_of_an_unquoted_secret_is_hidden() {
    let redactor = hiding(&["&a1 rest1", "part2 #x", "12345678"]);
    assert_eq!(
        redactor.scrub("rest1 part2 1.2345678e+07"),
        "(hidden) (hidden) (hidden)"
    );
}

#[test]
fn overlapping_secrets_leave_no_remainder() {
    let mut redactor = hiding(&["abcd", "bcde"]);
    assert_eq!(redactor.scrub("é abcdefghi é"), "é (hidden)fghi é");
    redactor.add("é abcdefg");
    assert_eq!(redactor.scrub("é abcdefghi é"), "(hidden)hi é");
}

#[test]
fn an_error_keeps_no_part_of_a_secret() {
    let text = r#"function "abc" is not defined near `x{{abc}...`, or tail-77 in "a.yaml""#;
    let expected =
        r#"function "(hidden)" is not defined near `(hidden)...`, or (hidden) in "a.yaml""#;
    assert_eq!(
        hiding(&["x{{abc}} tail-77"]).scrub_with_parts(text),
        expected
    );
}

#[test]
fn values_that_hold_a_secret_are_told_from_values_that_name_one() {
    let found = secret_values(&json!({
        "db": {"adminPassword": "one", "existingSecret": "no1", "secretName": "no2", "host": "no3", "tlsSecret": "no4"},
        "secrets": {"anything": ["two", 3333], "mountPath": "no5", "create": true},
        "imagePullSecrets": ["no6"],
        "env": [{"name": "API_TOKEN", "value": "four"}, {"name": "MODE", "value": "no7"}],
    }));
    assert_eq!(found, ["3333", "four", "one", "two"]);
}

#[test]
fn a_variable_with_a_secrets_name_is_hidden() {
    let names = "DB_PASSWORD PGPASSWORD db.password apiKey APIKey AUTH_TOKEN JWT_SECRET SECRET SECRET_KEY_BASE DB_PASS \
                 AWS_SECRET_ACCESS_KEY SENTRY_DSN PASSWORD_2 DB_PASSWORD_PROD tls.key Authorization";
    for name in names.split(' ') {
        let object =
            alone(&json!({"env": [{"name": name, "value": "x-y"}], "data": {name: "x-y"}}));
        assert_eq!(
            object,
            json!({"env": [{"name": name, "value": HIDDEN}], "data": {name: HIDDEN}})
        );
    }
}

#[test]
fn what_only_points_at_a_secret_stays() {
    let object = yaml::parse(
        r#"
        metadata:
          annotations:
            checksum/secret: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
            cert-manager.io/inject-ca-from-secret: prod/shop-ca
            nginx.ingress.kubernetes.io/auth-secret: basic-auth
        data:
          {DB_PASSWORD_FILE: db, tokenPath: t, TOKEN_TTL: "3600", REFRESH_TOKEN: 24h, USE_PASSWORD: maybe, PWD: /app,
           PASSWORD: "false", API_KEY: "", MAX_TOKENS: "4096", TOKENIZER: bert, BYPASS: all, DB_SECRET: shop-db,
           existingSecret: other, TOKEN: $(OTHER), PASSWORD_HASHER: argon, url: "pg://app:$(PASSWORD)@db:5432/a@b"}
        spec:
          automountServiceAccountToken: false
          volumes: [{secret: {secretName: certs, items: [{key: password, path: p}]}}]
          secrets: [etcd-certs]
          secretKey: admin-password
          args: [--tls-key=/tls/tls.key, --secret=webhook-certs, --password-file, p, --token, --verbose, "--password=$(P)"]
          script: |
            TOKEN=$(cat /token)
            password: ${PASSWORD}
            echo "Invalid token: try again, or use --password to log in"
            token = read_token()
        "#,
    )
    .unwrap();
    assert_eq!(
        masked(&object, None, &[secret(json!({}))], Value::Null),
        object
    );
}

#[test]
fn a_secret_inside_a_text_is_hidden_by_its_name() {
    for text in [
        "--password=@",
        "run --db.password=@ --verbose",
        "-Dspring.datasource.password=@",
        "[db]\npassword = @\nhost = db",
        "db:\n  password: '@' # why",
        r#"{"user": "app", "apiKey": "@"}"#,
        "export API_TOKEN=@; run",
        "Server=db;Password=@;Port=1",
        "https://example.com/hook?token=@&a=b",
    ] {
        let object = alone(&json!({"text": text.replace('@', "x-y")}));
        assert_eq!(object["text"], text.replace('@', HIDDEN));
    }
    let object = json!({"args": ["--password", "xy", "db"], "url": "pg://a:xy@db"});
    assert_eq!(
        alone(&object),
        json!({"args": ["--password", HIDDEN, "db"], "url": "pg://a:(hidden)@db"})
    );
}

#[test]
fn a_password_that_is_an_ordinary_word_hides_only_itself() {
    let object = json!({"image": "keycloak:26", "env": [{"name": "KEYCLOAK_PASSWORD", "value": "keycloak"}],
        "limits": {"memory": "1Gi"}, "args": ["--password-file"], "name": "MEMORY_LIMIT"});
    let shown = masked(
        &object,
        None,
        &[secret(json!({"cache": "memory", "pwd": "password"}))],
        Value::Null,
    );
    assert_eq!(
        shown.to_string().replace(HIDDEN, "keycloak"),
        object.to_string()
    );
    assert_eq!(shown["env"][0]["value"], HIDDEN);
}

#[test]
fn a_field_that_could_name_a_secret_does_not_excuse_a_password() {
    let object = json!({"spec": {"secret": "correct-horse", "credentials": "cloud-account"}});
    let shown = masked(
        &object,
        None,
        &[],
        json!({"password": "correct-horse", "credentials": "cloud-account"}),
    );
    assert_eq!(
        shown,
        json!({"spec": {"secret": HIDDEN, "credentials": "cloud-account"}})
    );
}

#[test]
fn copies_are_hidden_in_keys_and_as_numbers() {
    let object = json!({"users": {"hunter2": "a", "hunter3": "b"}, "pin": 483_920});
    let shown = masked(
        &object,
        None,
        &[],
        json!({"passwords": ["hunter2", "hunter3", 483_920]}),
    );
    assert_eq!(
        shown,
        json!({"users": {"(hidden)": "a", "(hidden) 2": "b"}, "pin": HIDDEN})
    );
}

#[test]
fn a_hidden_change_is_still_a_change() {
    let old = json!({"args": ["--token=hunter1", "--password=hunter2"], "text": "hunter1 hunter2"});
    let new =
        json!({"args": ["-v", "--token=hunter1", "--password=hunter3"], "text": "hunter2 hunter1"});
    let expected = json!({"args": ["-v", "--token=(hidden)", "--password=(hidden, changed)"],
        "text": "(hidden, changed) (hidden, changed)"});
    assert_eq!(masked(&new, Some(&old), &[], Value::Null), expected);
}

#[test]
fn a_tools_copy_of_an_object_is_hidden_if_it_holds_a_secret() {
    let annotated =
        |copy: Value| json!({"metadata": {"annotations": {"last-applied": copy.to_string()}}});
    let harmless = annotated(json!({"env": [{"name": "MODE", "value": "xy"}]}));
    assert_eq!(alone(&harmless), harmless);
    let shown = alone(&annotated(
        json!({"env": [{"name": "TOKEN", "value": "xy"}]}),
    ));
    assert_eq!(shown["metadata"]["annotations"]["last-applied"], HIDDEN);
}

#[test]
fn no_text_makes_the_search_panic() {
    let pieces = [
        "password",
        "--token",
        "=",
        ": ",
        " ",
        "\n",
        "\"",
        "'",
        "é",
        "://",
        "@",
        "\\",
        "PRIVATE KEY-----",
        "END",
        "x1",
    ];
    let mut random = fastrand::Rng::with_seed(3);
    let mut text = |most| {
        (0..random.usize(..most))
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect::<String>()
    };
    for _ in 0..500 {
        let (secret, around) = (text(4) + "Zq12", [text(12), text(12)]);
        let copy = around.join(&secret);
        let shown = masked(
            &json!({"text": copy}),
            None,
            &[],
            json!({"password": secret}),
        );
        assert!(
            !shown.to_string().contains("Zq12")
                && !hiding(&[&secret]).scrub_with_parts(&copy).contains("Zq12"),
            "{copy}"
        );
    }
}
