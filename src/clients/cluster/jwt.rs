//! What a JSON Web Token says of itself. Nothing is verified here: that is the API server's job.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde_json::Value;

fn claims(token: &str) -> Option<Value> {
    let payload = token.trim().split('.').nth(1)?;
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(payload).ok()?).ok()
}

/// `None` for what is not a JWT. To client-go, one that states no expiry has expired.
pub fn expiry(token: &str) -> Option<Timestamp> {
    let stated = &claims(token)?["exp"];
    let seconds = stated
        .as_f64()
        .or_else(|| stated.as_str()?.parse().ok())
        .unwrap_or_default();
    Some(Timestamp::from_second(seconds.max(0.0) as i64).unwrap_or(Timestamp::MAX))
}

/// Whether one issuer gave both tokens to one user.
pub fn have_one_subject(first: &str, second: &str) -> bool {
    claims(first)
        .zip(claims(second))
        .is_some_and(|(first, second)| {
            first["sub"].is_string()
                && first["sub"] == second["sub"]
                && first["iss"] == second["iss"]
        })
}
