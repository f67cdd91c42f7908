//! What a JSON Web Token says of itself. Nothing is verified here: that is the API server's job.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;

fn claims(token: &str) -> Option<Value> {
    let payload = token.trim().split('.').nth(1)?;
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(payload).ok()?).ok()
}

/// Whether one issuer gave both tokens to one user.
pub fn have_one_subject(first: &str, second: &str) -> bool {
    claims(first).zip(claims(second)).is_some_and(|(first, second)| {
        first["sub"].is_string() && first["sub"] == second["sub"] && first["iss"] == second["iss"]
    })
}
