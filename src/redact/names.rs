//! Tells a name that holds a secret from one that only points at a secret, or says something about
//! it.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use super::words::{self, is_among};

/// Every name of a secret has one of these in it, which is quick to rule out.
pub static STEMS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let stems = [
        "pass",
        "pwd",
        "secret",
        "token",
        "cred",
        "key",
        "dsn",
        "authorization",
    ];
    AhoCorasick::builder()
        .ascii_case_insensitive(true)
        .build(stems)
        .expect("the stems are few and short")
});

/// These count at the end of a longer word too, as in `PGPASSWORD`.
const SECRET_ENDINGS: &str =
    "password passwords passwd passphrase token tokens secret secrets credential credentials";
const SECRET_WORDS: &str = "pass pwd dsn creds";
const NOT_PASSWORDS: &str = "bypass compass surpass overpass multipass";
/// The kinds of key that are secret, unlike a map's or a label's.
const KEYS: &str = "api access private license licence encryption signing tls ssh master auth app client account shared";
/// A "secret" with one of these before it is the value, not the name of a Secret.
const OWN_SECRETS: &str = "client jwt app api shared session cookie signing hmac oauth consumer";
/// With one of these before it, it is the name of a Secret.
const NAMED_SECRETS: &str =
    "tls ssl cert certs certificate ca pull from external config env credentials password token";
/// Words after a secret's that leave it the secret.
const FORMS: &str =
    "value values string base b plain plaintext text txt pem data content hash encoded";
/// First words that make a setting of a name.
const SETTINGS: &str =
    "existing use no enable disable skip allow require automount max min num checksum";
/// Last words that make a name say where a secret is, or something about it.
const ABOUT: &str = "name names ref refs reference namespace namespaces ns path paths file files filename dir directory \
    folder location mount mounts volume volumes selector selectors keys field header headers prefix suffix env var \
    url uri endpoint host hostname port server address addr domain region project issuer audience audiences scope scopes \
    user username email role roles account group arn class store provider providers backend backends engine driver \
    source manager type types kind mode method methods format scheme strategy policy algorithm alg encryption version \
    ttl timeout expiry expiration expires lifetime lifespan duration age validity interval period seconds minutes hours \
    days ms time length len size count limit cost rounds attempts retries regex pattern level \
    enabled enable disabled required optional create stdin annotations labels label image repository registry tag \
    resources checksum digest sha sum prompt message hint placeholder description title template command cmd \
    sh py js lua sql html md tpl tmpl yaml yml json toml ini xml conf cfg properties";

/// What a value stands under.
#[derive(Clone, Copy, Default)]
pub struct Name<'a> {
    text: &'a str,
    /// A chart's value, an environment variable or a ConfigMap's key. In a field or a flag,
    /// "secret" mostly names one.
    is_variable: bool,
}

/// What a name says of its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    Unrelated,
    /// `secretName`, `tokenTTL`.
    AboutSecret,
    /// `tlsSecret`.
    SecretsName,
    /// `secret`, `secretKey`.
    SecretOrItsName,
    /// `DB_PASSWORD_PROD`, but also `PASSWORD_HASHER`.
    PerhapsSecret,
    Secret,
}

impl Meaning {
    pub fn may_be_secret(self) -> bool {
        matches!(
            self,
            Self::Secret | Self::SecretOrItsName | Self::PerhapsSecret
        )
    }
}

impl<'a> Name<'a> {
    pub fn variable(text: &'a str) -> Self {
        Self {
            text,
            is_variable: true,
        }
    }

    pub fn field(text: &'a str) -> Self {
        Self {
            text,
            is_variable: words::is_upper_snake_case(text),
        }
    }

    /// What it says of this value, which settles some doubts.
    pub fn meaning_for(self, value: &str) -> Meaning {
        match meaning(self.text) {
            meaning @ (Meaning::Unrelated | Meaning::AboutSecret) => meaning,
            _ if !words::is_literal(value) || self.is_checksum(value) => Meaning::AboutSecret,
            // As in nginx's `proxy_pass`.
            _ if self.text.ends_with("_pass") && value.contains("://") => Meaning::Unrelated,
            Meaning::SecretsName if !words::is_name(value) => Meaning::SecretOrItsName,
            Meaning::SecretOrItsName if !self.is_variable && words::is_name(value) => {
                Meaning::SecretsName
            }
            Meaning::PerhapsSecret if !self.is_variable => Meaning::AboutSecret,
            meaning => meaning,
        }
    }

    fn is_checksum(self, value: &str) -> bool {
        let is_hash = value.len() == 64 && value.bytes().all(|it| it.is_ascii_hexdigit());
        is_hash
            && (self.text.contains('/')
                || words::split(self.text)
                    .iter()
                    .any(|it| is_among(it, "hash checksum")))
    }
}

pub fn meaning(name: &str) -> Meaning {
    if !STEMS.is_match(name) {
        return Meaning::Unrelated;
    }
    // The domain of a label or an annotation says whose it is, not what it holds.
    let words = words::split(name.rsplit('/').next().unwrap_or_default());
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let Some(position) = (0..words.len()).rfind(|position| ends_in_secret(&words[..=*position]))
    else {
        return if words.last() == Some(&"authorization") {
            Meaning::Secret
        } else {
            Meaning::Unrelated
        };
    };
    let (word, previous) = (
        words[position],
        words[..position].last().copied().unwrap_or("-"),
    );
    let is_kubernetes_word = is_among(word, "secret secrets credential credentials creds");
    match &words[position + 1..] {
        _ if is_among(words[0], SETTINGS) => Meaning::AboutSecret,
        [.., last] if is_among(last, ABOUT) => Meaning::AboutSecret,
        ["key"] if word.ends_with("password") || is_among(previous, NAMED_SECRETS) => {
            Meaning::SecretsName
        }
        ["key"] => Meaning::SecretOrItsName,
        [] if is_kubernetes_word && is_among(previous, NAMED_SECRETS)
            || word.contains("pullsecret") =>
        {
            Meaning::SecretsName
        }
        [] if is_kubernetes_word && !is_among(previous, OWN_SECRETS) => Meaning::SecretOrItsName,
        rest if rest
            .iter()
            .all(|word| is_among(word, FORMS) || *word == "key") =>
        {
            Meaning::Secret
        }
        _ => Meaning::PerhapsSecret,
    }
}

/// Whether a value below a secret's name is only a detail of it, as in
/// `password: {secretName: db}`.
pub fn is_detail(name: &str) -> bool {
    words::split(name)
        .last()
        .is_some_and(|last| is_among(last, ABOUT) && !is_among(last, "url uri keys json"))
}

fn ends_in_secret(words: &[&str]) -> bool {
    let is_key = |kind: &str| is_among(kind, KEYS) || kind == "secret";
    match words {
        [.., kind, "key" | "keys"] => is_among(kind, KEYS),
        [.., word] => {
            is_among(word, SECRET_WORDS)
                || SECRET_ENDINGS
                    .split(' ')
                    .any(|ending| word.ends_with(ending))
                || word.ends_with("pass") && !is_among(word, NOT_PASSWORDS)
                || word.strip_suffix("key").is_some_and(is_key)
        }
        [] => false,
    }
}
