//! Asks the server what it would do. Nothing here changes the cluster.

use serde_json::json;

use super::Cluster;
use super::wire::{Call, Purpose};
use crate::k8s::api::{ApiError, Reply, Request, Resource, Target, Verb};
use crate::k8s::object::group_of;

impl Cluster {
    /// Sends the request with `dryRun=All`.
    pub async fn dry_run(&self, request: &Request) -> Result<Reply, ApiError> {
        self.send(&Call::change(Purpose::DryRun, request)?)
            .await?
            .reply()
    }

    /// Whether the user is authorized for `verb` (`patch`, `delete`, …) on the object.
    pub async fn may(&self, verb: &str, target: &Target) -> Result<bool, ApiError> {
        let resource = &target.resource;
        // The server authorizes by the path, in which a create has no name and a Namespace is its
        // own namespace.
        let name = (!matches!(verb, "create" | "list")).then_some(&target.name);
        let is_namespace = resource.api_version == "v1" && resource.kind == "Namespace";
        let reviews = Resource::new(
            "authorization.k8s.io/v1",
            "SelfSubjectAccessReview",
            "selfsubjectaccessreviews",
            false,
        );
        let review = json!({
            "apiVersion": reviews.api_version,
            "kind": reviews.kind,
            "spec": {"resourceAttributes": {
                "verb": verb,
                "group": group_of(&resource.api_version),
                "resource": resource.plural,
                "namespace": if is_namespace { name } else { target.namespace.as_ref() },
                "name": name,
            }},
        });
        let reply = self
            .dry_run(&Request::as_helm(
                &reviews.named("", ""),
                Verb::Create(review),
            ))
            .await?;
        Ok(reply.object["status"]["allowed"] == true)
    }
}
