//! The one way to change a cluster.

use super::Cluster;
use super::wire::{Call, Purpose};
use crate::consent::Approved;
use crate::k8s::api::{ApiError, Reply, Request};

impl Cluster {
    /// Sends the request for real. After [`ApiError::Unanswered`] or a 5xx it may or may not have
    /// been applied, so it is not sent again.
    pub async fn write_approved<Plan>(
        &self,
        request: &Request,
        _: &Approved<Plan>,
    ) -> Result<Reply, ApiError> {
        self.send(&Call::change(Purpose::Write, request)?)
            .await?
            .reply()
    }
}
