//! Kubernetes quantities, compared by value.
//!
//! See `ParseQuantity` in apimachinery's `pkg/api/resource/quantity.go`.

use serde_json::Value;

/// The quantity in billionths, rounded up as the server does. `None` if it is not one, or is
/// absurdly large.
pub fn nanos(value: &Value) -> Option<i128> {
    let text = match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Number(number) => number.to_string(),
        _ => return None,
    };
    let (sign, text) = text
        .strip_prefix('-')
        .map_or((1, text.trim_start_matches('+')), |rest| (-1, rest));
    let (number, suffix) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    );
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;

    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]
        .into_iter()
        .zip(1..)
        .find(|(name, _)| *name == suffix);
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]
        .into_iter()
        .zip(-3..)
        .find(|(name, _)| *name == suffix);
    let (factor, exponent): (u128, i32) = match (binary, decimal) {
        (Some((_, power)), _) => (1024_u128.pow(power), 0),
        (_, Some((_, power))) => (1, power * 3),
        _ => (1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
    };
    let shift = exponent
        .checked_add(9)?
        .checked_sub(i32::try_from(fraction.len()).ok()?)?;
    let (scaled, power) = (
        digits.checked_mul(factor)?,
        10_u128.checked_pow(shift.unsigned_abs())?,
    );
    let nanos = if shift >= 0 {
        scaled.checked_mul(power)?
    } else {
        scaled.div_ceil(power)
    };
    Some(sign * i128::try_from(nanos).ok()?)
}

pub fn equal(left: &Value, right: &Value) -> bool {
    nanos(left).is_some_and(|left| Some(left) == nanos(right))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn spellings_of_one_value_are_equal() {
        for (left, right) in [
            ("1000m", json!(1)),
            ("1024Mi", json!("1Gi")),
            ("1000M", json!("1G")),
            ("500m", json!(0.5)),
            ("1e3", json!("1k")),
            ("1.5Gi", json!("1536Mi")),
        ] {
            assert!(equal(&json!(left), &right), "{left} {right}");
        }
    }

    #[test]
    fn different_values_and_other_text_are_not() {
        for (left, right) in [
            ("1G", "1Gi"),
            ("1m", "1M"),
            ("-1", "1"),
            ("a", "a"),
            ("", ""),
            ("1e999", "1e999"),
        ] {
            assert!(!equal(&json!(left), &json!(right)), "{left} {right}");
        }
    }
}
