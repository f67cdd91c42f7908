//! Follows the metadata of a kind's objects, with kube's watcher.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures::StreamExt;
use http::{Request, StatusCode};
use kube::client::Body;
use kube::core::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::Cluster;
use crate::k8s::api::{ApiError, Refusal, Resource};
use crate::k8s::object::{group_of, version_of};

/// One failure is a dropped connection. A second one this soon is an outage.
const SAME_OUTAGE: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

pub enum Sighting<Item> {
    /// All that exist, at the start and after any gap.
    Listed(Vec<Item>),
    Changed(Item),
    Gone(Item),
    /// Nothing is seen until the next list.
    Lost(ApiError),
}

impl Cluster {
    /// Tells `report` of each object that matches `selector`, as `keep` reads its metadata. It
    /// never ends, and outlasts any failure.
    pub async fn watch<Item>(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        selector: &str,
        keep: impl Fn(&Value) -> Option<Item>,
        report: impl Fn(Sighting<Item>),
    ) {
        let kind = ApiResource {
            group: group_of(&resource.api_version).into(),
            version: version_of(&resource.api_version).into(),
            api_version: resource.api_version.clone(),
            kind: resource.kind.clone(),
            plural: resource.plural.clone(),
        };
        let api: Api<PartialObjectMeta<DynamicObject>> = match namespace {
            Some(namespace) => Api::namespaced_with(self.lasting_client(), namespace, &kind),
            None => Api::all_with(self.lasting_client(), &kind),
        };
        let read = |object: PartialObjectMeta<DynamicObject>| {
            keep(&json!({"kind": resource.kind, "metadata": object.metadata}))
        };
        let mut pause = FIRST_PAUSE;
        loop {
            let mut events = pin!(watcher(
                api.clone(),
                watcher::Config::default().labels(selector)
            ));
            let (mut listed, mut failed_at, started) =
                (Vec::new(), None::<Instant>, Instant::now());
            while let Some(event) = events.next().await {
                match event.map_err(|error| api_error(&error)) {
                    Ok(Event::Init) => listed.clear(),
                    Ok(Event::InitApply(object)) => listed.extend(read(object)),
                    Ok(Event::InitDone) => report(Sighting::Listed(std::mem::take(&mut listed))),
                    Ok(Event::Apply(object)) => read(object)
                        .map(Sighting::Changed)
                        .into_iter()
                        .for_each(&report),
                    Ok(Event::Delete(object)) => read(object)
                        .map(Sighting::Gone)
                        .into_iter()
                        .for_each(&report),
                    // The watcher resumes, or lists again if its place has expired. Only a new one
                    // shows when an outage has ended.
                    Err(error) => {
                        if failed_at
                            .replace(Instant::now())
                            .is_some_and(|it| it.elapsed() < SAME_OUTAGE)
                        {
                            report(Sighting::Lost(error));
                            break;
                        }
                    }
                }
            }
            pause = if started.elapsed() > SAME_OUTAGE {
                FIRST_PAUSE
            } else {
                LONGEST_PAUSE.min(2 * pause)
            };
            tokio::time::sleep(pause).await;
        }
    }

    /// A client that gets the credentials anew for each request, so that it outlives a token.
    fn lasting_client(&self) -> Client {
        let cluster = self.clone();
        let send = move |request: Request<Body>| {
            let cluster = cluster.clone();
            async move {
                let credentials = &cluster.0.transport.credentials;
                let (session, address) = (credentials.session().await, request.uri().clone());
                let response = session.clients.for_previews.send(request).await?;
                tracing::debug!(status = response.status().as_u16(), "GET {address}");
                match response.status() {
                    StatusCode::UNAUTHORIZED => drop(credentials.renew(&session).await),
                    _ => session.was_accepted(),
                }
                Ok::<_, kube::Error>(response)
            }
        };
        Client::new(tower::service_fn(send), self.namespace())
    }
}

fn api_error(error: &watcher::Error) -> ApiError {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status))
        | WatchError(status) => ApiError::Refused(Refusal {
            code: status.code,
            reason: status.reason.clone(),
            message: status.message.clone(),
            causes: Vec::new(),
        }),
        // Its own words may quote an object that it could not parse.
        _ => ApiError::Unanswered("the connection failed".into()),
    }
}
