//! What a value looks like: an ordinary word, a name, or a pointer to where the real value is.

/// As long as "elasticsearch".
const LONGEST_WORD: usize = 13;
const SWITCH_VALUES: &str =
    "true false yes no on off none null nil enabled disabled auto always never";
const FILE_TYPES: &str = "key pem crt json txt yaml yml p12 jks";
/// How secret managers and config languages refer to a value that is kept elsewhere.
const REFERENCE_PREFIXES: [&str; 7] = [
    "vault:",
    "ref+",
    "env:",
    "file:",
    "arn:",
    "os.environ/",
    "<path:",
];

/// Whether `word` is in `list`, whose words are separated by spaces.
pub fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// The lower-case words of a name in any of the usual styles: `dbPassword`, `DB_PASSWORD`,
/// `--db.password`.
pub fn split(name: &str) -> Vec<String> {
    let bytes = name.as_bytes();
    let mut spaced = String::new();
    for (index, byte) in bytes.iter().enumerate() {
        let (previous, next) = (
            index.checked_sub(1).map(|it| bytes[it]),
            bytes.get(index + 1),
        );
        let starts_word = byte.is_ascii_uppercase()
            && (previous.is_some_and(|it| it.is_ascii_lowercase())
                || next.is_some_and(u8::is_ascii_lowercase));
        spaced.extend(starts_word.then_some(' '));
        spaced.push(if byte.is_ascii_alphabetic() {
            byte.to_ascii_lowercase().into()
        } else {
            ' '
        });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// A word as prose or a setting would have it.
pub fn is_plain_word(value: &str) -> bool {
    let is_in_one_case =
        || value.bytes().skip(1).all(|it| it.is_ascii_lowercase()) || value == value.to_uppercase();
    value.len() <= LONGEST_WORD
        && value.bytes().all(|it| it.is_ascii_alphabetic())
        && is_in_one_case()
}

pub fn is_number(value: &str) -> bool {
    !value.is_empty() && value.bytes().all(|it| it.is_ascii_digit())
}

/// Whether it could well turn up elsewhere without being a copy.
pub fn is_ordinary(value: &str) -> bool {
    is_plain_word(value) || is_number(value)
}

/// Whether a part of it mixes letters and digits more than `oauth2` or `v1beta1` do.
pub fn looks_random(value: &str) -> bool {
    value
        .split(|it: char| !it.is_ascii_alphanumeric())
        .any(|part| {
            let digits = part.bytes().filter(u8::is_ascii_digit).count();
            let is_version = part.contains("alpha") || part.contains("beta");
            digits > 0 && digits < part.len() && part.len() + digits.min(2) >= 8 && !is_version
        })
}

/// Whether its letters change case more often than those of any name in camel case.
pub fn is_jumbled(word: &str) -> bool {
    let humps = word
        .as_bytes()
        .windows(2)
        .filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    word.len() >= 8 && 5 * humps.count() >= word.len()
}

/// Whether it reads as the name of an object or of a key, perhaps after a namespace.
pub fn is_name(value: &str) -> bool {
    value
        .bytes()
        .all(|it| it.is_ascii_alphanumeric() || b"-_./".contains(&it))
        && !looks_random(value)
        && value
            .split(['-', '_', '.', '/'])
            .all(|part| part.len() <= 2 * LONGEST_WORD)
}

/// Whether it could be a secret itself, unlike a switch, a count, a duration, a path or a variable.
pub fn is_literal(value: &str) -> bool {
    let value = value.trim();
    let unit = value.trim_start_matches(|it: char| it.is_ascii_digit());
    let digits = value.len() - unit.len();
    let is_quantity = if unit.is_empty() {
        digits <= 3
    } else {
        (1..=5).contains(&digits) && is_among(unit, "ms s m h d")
    };
    let has_file_type = value
        .rsplit_once('.')
        .is_some_and(|(_, ending)| is_among(ending, FILE_TYPES));
    let is_path =
        (value.starts_with(['/', '.']) && value.contains('/') || has_file_type) && is_name(value);
    let is_switch = value.len() <= LONGEST_WORD && is_among(&value.to_lowercase(), SWITCH_VALUES);
    !(is_quantity || is_path || is_switch || is_variable(value))
}

fn is_variable(value: &str) -> bool {
    let brackets = [
        ("$(", ")"),
        ("${", "}"),
        ("{{", "}}"),
        ("$__", "}"),
        ("%{", "}"),
    ];
    value
        .strip_prefix('$')
        .is_some_and(|name| is_upper_snake_case(name) && !looks_random(name))
        || brackets
            .iter()
            .any(|(open, close)| value.starts_with(open) && value.ends_with(close))
        || REFERENCE_PREFIXES
            .iter()
            .any(|prefix| value.starts_with(prefix))
}

pub fn is_upper_snake_case(name: &str) -> bool {
    name.bytes()
        .all(|it| it.is_ascii_uppercase() || it.is_ascii_digit() || it == b'_')
}
