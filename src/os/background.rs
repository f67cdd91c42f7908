//! Work that would hold up the requests under way.

use crate::util::error::{Error, Result};

/// Starts `work` at once, on another thread.
pub fn in_background<T, Work>(work: Work) -> impl Future<Output = Result<T>> + use<T, Work>
where
    T: Send + 'static,
    Work: FnOnce() -> Result<T> + Send + 'static,
{
    let running = tokio::task::spawn_blocking(work);
    async {
        running
            .await
            .map_err(|error| Error::system(error.to_string()))?
    }
}
