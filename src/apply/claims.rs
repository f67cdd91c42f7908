//! `--expand-claims`: grows a StatefulSet's claims.

use super::writer::{Writer, refusal};
use crate::os::terminal;
use crate::plan::{Expansion, claims};
use crate::util::error::Result;

pub async fn apply(writer: Writer<'_>, expansion: &Expansion) -> Result<()> {
    let (target, size) = (
        &expansion.claim,
        expansion.to.as_str().unwrap_or("its new size"),
    );
    writer.write(&claims::request(expansion)).await.map_err(|error| {
        refusal(target, &error)
            .context(format!("cannot grow {}", target.id()))
            .hint("Helm has not run, and the claims grown so far stay so; run the same command again to finish")
    })?;
    terminal::say(&format!("Asked for {} to grow to {size}.", target.id()));
    Ok(())
}
