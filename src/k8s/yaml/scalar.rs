//! What a scalar's text means.
//!
//! See `resolve` in go-yaml's `resolve.go`, version 2.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

#[derive(Debug, Clone, PartialEq)]
pub enum Scalar {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
}

impl Scalar {
    /// `tag` is the part after `!!`; any other tag is given as an empty one, and makes a string.
    pub fn resolve(text: String, is_plain: bool, tag: Option<&str>) -> Result<Self, &'static str> {
        match tag {
            None if is_plain => Ok(non_text(&text).unwrap_or(Self::Text(text))),
            Some("binary") => {
                let bytes = STANDARD
                    .decode(text.replace(['\r', '\n'], ""))
                    .map_err(|_| "!!binary needs base64")?;
                Ok(Self::Text(String::from_utf8_lossy(&bytes).into_owned()))
            }
            Some(tag @ ("null" | "bool" | "int" | "float")) => match (tag, non_text(&text)) {
                ("null", Some(value @ Self::Null))
                | ("bool", Some(value @ Self::Bool(_)))
                | ("int" | "float", Some(value @ Self::Integer(_)))
                | ("float", Some(value @ Self::Float(_))) => Ok(value),
                _ => Err("the value does not fit its tag"),
            },
            _ => Ok(Self::Text(text)),
        }
    }

    pub fn into_value(self) -> Result<Value, &'static str> {
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(value) => value.into(),
            Self::Integer(value) => value.into(),
            Self::Float(value) if !value.is_finite() => {
                return Err("JSON has no infinity and no NaN");
            }
            // On the way through JSON text a whole number loses its point, and is then read as an
            // integer.
            Self::Float(value) => value
                .to_string()
                .parse::<i64>()
                .map_or_else(|_| value.into(), Value::from),
            Self::Text(text) => text.into(),
        })
    }

    pub fn into_key(self) -> Result<String, &'static str> {
        Ok(match self {
            Self::Null => return Err("a key is null"),
            Self::Bool(value) => value.to_string(),
            Self::Integer(value) => value.to_string(),
            Self::Float(value) => float_key(value as f32),
            Self::Text(text) => text,
        })
    }
}

/// What an unquoted scalar is, unless it is a string.
pub fn non_text(text: &str) -> Option<Scalar> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Scalar::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Scalar::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Scalar::Bool(false)
        }
        ".nan" | ".NaN" | ".NAN" => Scalar::Float(f64::NAN),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Scalar::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Scalar::Float(f64::NEG_INFINITY),
        _ if text.starts_with('.') && underscores_separate_digits(text) => {
            float(&text.replace('_', ""))?
        }
        _ if text
            .starts_with(|first: char| first.is_ascii_digit() || matches!(first, '+' | '-')) =>
        {
            let digits = text.replace('_', "");
            integer(&digits).or_else(|| float(&digits))?
        }
        _ => return None,
    })
}

fn underscores_separate_digits(text: &str) -> bool {
    let is_digit = |index: usize| text.as_bytes().get(index).is_some_and(u8::is_ascii_digit);
    text.match_indices('_')
        .all(|(index, _)| index > 0 && is_digit(index - 1) && is_digit(index + 1))
}

fn integer(text: &str) -> Option<Scalar> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    let value = if text.starts_with('-') {
        -i128::from(magnitude)
    } else {
        i128::from(magnitude)
    };
    match i64::try_from(value) {
        Ok(value) => Some(Scalar::Integer(value)),
        Err(_) => (unsigned == text).then_some(Scalar::Float(magnitude as f64)),
    }
}

/// A number too large for a float, like the commit `1234e567`, stays a string.
fn float(text: &str) -> Option<Scalar> {
    text.parse()
        .ok()
        .filter(|value: &f64| value.is_finite())
        .map(Scalar::Float)
}

/// Go's shortest `%g`, at single precision.
fn float_key(value: f32) -> String {
    let scientific = format!("{value:e}");
    match scientific
        .split_once('e')
        .and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)))
    {
        Some((_, -4..6)) => value.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None if value.is_nan() => ".nan".to_owned(),
        None => scientific.replace("inf", ".inf"),
    }
}
