//! A small blocking REST client that shares no code with the product.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex};

use http_body_util::BodyExt;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use super::report::items;
use super::{Lab, wait_for, wait_until};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .unwrap()
});

/// Names an object. The namespace is ignored for a cluster-scoped kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl Id {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Id {
        Id {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// The identity of an object, which is in `namespace` unless it names another.
    pub fn of(object: &Value, namespace: &str) -> Id {
        let text = |pointer| {
            object
                .pointer(pointer)
                .and_then(Value::as_str)
                .filter(|text| !text.is_empty())
        };
        let [api_version, kind, name] =
            ["/apiVersion", "/kind", "/metadata/name"].map(|at| text(at).unwrap_or(""));
        Id::new(
            api_version,
            kind,
            text("/metadata/namespace").unwrap_or(namespace),
            name,
        )
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.kind, self.name)
    }
}

#[derive(Clone)]
struct Resource {
    plural: String,
    namespaced: bool,
}

/// Every method but [`Api::request`] fails the test if the server refuses. Writes name their field
/// manager.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    namespace: String,
    resources: Arc<Mutex<HashMap<(String, String), Resource>>>,
}

impl Api {
    pub(super) fn new(lab: &Lab, token: &str) -> Api {
        let mut config = kube::Config::new(lab.server().parse().unwrap());
        let certificates = CertificateDer::pem_file_iter(lab.certificate_authority()).unwrap();
        config.root_cert = Some(
            certificates
                .map(|certificate| certificate.unwrap().to_vec())
                .collect(),
        );
        config.auth_info.token = Some(token.to_owned().into());
        config.default_retry = false;
        let _runtime = RUNTIME.enter();
        Api {
            client: config.try_into().unwrap(),
            namespace: "default".into(),
            resources: Arc::default(),
        }
    }

    /// The same client, creating objects that name no namespace in this one.
    pub fn in_namespace(&self, namespace: &str) -> Api {
        Api {
            namespace: namespace.into(),
            ..self.clone()
        }
    }

    /// Any request; the body is given with its content type. Returns the status and the JSON
    /// answer, or null.
    pub fn request(&self, method: &str, path: &str, body: Option<(&str, &Value)>) -> (u16, Value) {
        self.attempt(method, path, body)
            .unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }

    /// The same, to a server that may be down.
    pub(super) fn attempt(
        &self,
        method: &str,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> kube::Result<(u16, Value)> {
        let send = || async {
            let request = http::Request::builder().method(method).uri(path);
            let request = match body {
                Some((kind, value)) => request
                    .header("content-type", kind)
                    .body(value.to_string().into_bytes().into()),
                None => request.body(kube::client::Body::empty()),
            };
            let response = self.client.send(request.unwrap()).await?;
            let status = response.status().as_u16();
            let bytes = response.into_body().collect().await?.to_bytes();
            Ok((
                status,
                serde_json::from_slice(&bytes).unwrap_or(Value::Null),
            ))
        };
        // The server asks for patience while a new CRD's storage starts.
        wait_for("the server to take requests", || {
            Some(RUNTIME.block_on(send())).filter(|it| !matches!(it, Ok((429, _))))
        })
    }

    /// The events of a watch, until its connection ends. They are kept from now on, however late
    /// they are read.
    pub(super) fn watch(&self, path: &str) -> impl Iterator<Item = Value> + Send + use<> {
        let request = http::Request::get(path)
            .body(kube::client::Body::empty())
            .unwrap();
        let mut body = RUNTIME
            .block_on(self.client.send(request))
            .ok()
            .map(http::Response::into_body);
        let mut unread = Vec::new();
        std::iter::from_fn(move || {
            loop {
                if let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
                    return serde_json::from_slice(unread.drain(..=end).as_slice()).ok();
                }
                unread.extend(
                    RUNTIME
                        .block_on(body.as_mut()?.frame())?
                        .ok()?
                        .into_data()
                        .unwrap_or_default(),
                );
            }
        })
    }

    #[track_caller]
    fn write(
        &self,
        method: &str,
        path: &str,
        manager: &str,
        content_type: &str,
        body: &Value,
    ) -> Value {
        let separator = if path.contains('?') { '&' } else { '?' };
        let path = format!("{path}{separator}fieldManager={}", escape(manager));
        let (status, answer) = self.request(method, &path, Some((content_type, body)));
        assert!(
            status < 300,
            "{method} {path}: {status} {}",
            answer["message"]
        );
        answer
    }

    fn collection(&self, id: &Id) -> Option<String> {
        let base = group_path(&id.api_version);
        let key = (id.api_version.clone(), id.kind.clone());
        let known = self.resources.lock().unwrap().get(&key).cloned();
        let resource = known.or_else(|| {
            let (_, listing) = self.request("GET", &base, None);
            let mut entries = listing["resources"].as_array()?.iter();
            let entry = entries.find(|entry| {
                entry["kind"] == id.kind && !entry["name"].to_string().contains('/')
            })?;
            let found = Resource {
                plural: entry["name"].as_str()?.into(),
                namespaced: entry["namespaced"] == true,
            };
            self.resources.lock().unwrap().insert(key, found.clone());
            Some(found)
        })?;
        let is_scoped = resource.namespaced && !id.namespace.is_empty();
        let scope = if is_scoped {
            format!("/namespaces/{}", id.namespace)
        } else {
            String::new()
        };
        Some(format!("{base}{scope}/{}", resource.plural))
    }

    /// Whether discovery has this kind now.
    pub fn serves(&self, api_version: &str, kind: &str) -> bool {
        items(&self.request("GET", &group_path(api_version), None).1["resources"])
            .iter()
            .any(|it| it["kind"] == kind)
    }

    #[track_caller]
    fn served_collection(&self, id: &Id) -> String {
        wait_for(
            &format!("{} {} to be served", id.api_version, id.kind),
            || self.collection(id),
        )
    }

    /// The object's URL path, for [`Api::request`].
    #[track_caller]
    pub fn path(&self, id: &Id) -> String {
        format!("{}/{}", self.served_collection(id), escape(&id.name))
    }

    /// `None` if the object, or its kind, does not exist.
    #[track_caller]
    pub fn find(&self, id: &Id) -> Option<Value> {
        let collection = self.collection(id).filter(|_| !id.name.is_empty())?;
        match self.request("GET", &format!("{collection}/{}", escape(&id.name)), None) {
            (200, object) => Some(object),
            (404, _) => None,
            (status, answer) => panic!("GET {id}: {status} {}", answer["message"]),
        }
    }

    #[track_caller]
    pub fn get(&self, id: &Id) -> Value {
        self.find(id)
            .unwrap_or_else(|| panic!("{id} does not exist"))
    }

    /// The objects of a kind in this client's namespace.
    #[track_caller]
    pub fn list(&self, api_version: &str, kind: &str) -> Vec<Value> {
        let path = self.served_collection(&Id::new(api_version, kind, &self.namespace, ""));
        let (status, mut answer) = self.request("GET", &path, None);
        let Value::Array(mut objects) = answer["items"].take() else {
            panic!("GET {path}: {status} {}", answer["message"])
        };
        for object in &mut objects {
            (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
        }
        objects
    }

    #[track_caller]
    pub fn list_everywhere(&self, api_version: &str, kind: &str) -> Vec<Value> {
        self.in_namespace("").list(api_version, kind)
    }

    /// Creates an object. For a CRD, also waits until Helm can find its kind.
    #[track_caller]
    pub fn create(&self, manager: &str, object: Value) -> Value {
        let id = Id::of(&object, &self.namespace);
        let created = self.write(
            "POST",
            &self.served_collection(&id),
            manager,
            "application/json",
            &object,
        );
        if id.kind == "CustomResourceDefinition" {
            self.await_definition(&created);
        }
        created
    }

    /// Waits until every served version of a CRD is in discovery.
    #[track_caller]
    pub fn await_definition(&self, definition: &Value) {
        let spec = &definition["spec"];
        for version in spec["versions"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|version| version["served"] == true)
        {
            let api_version = format!(
                "{}/{}",
                spec["group"].as_str().unwrap(),
                version["name"].as_str().unwrap()
            );
            self.list(&api_version, spec["names"]["kind"].as_str().unwrap());
            wait_until("the group to be listed", || {
                self.request("GET", "/apis", None)
                    .1
                    .to_string()
                    .contains(&format!("\"{api_version}\""))
            });
        }
    }

    /// A JSON merge patch, or a JSON patch if it is an array.
    #[track_caller]
    pub fn patch(&self, manager: &str, id: &Id, patch: Value) -> Value {
        let kind = if patch.is_array() {
            "application/json-patch+json"
        } else {
            "application/merge-patch+json"
        };
        self.write("PATCH", &self.path(id), manager, kind, &patch)
    }

    /// A JSON merge patch of `status` or `scale`.
    #[track_caller]
    pub fn patch_subresource(
        &self,
        manager: &str,
        id: &Id,
        subresource: &str,
        patch: Value,
    ) -> Value {
        let path = format!("{}/{subresource}", self.path(id));
        self.write(
            "PATCH",
            &path,
            manager,
            "application/merge-patch+json",
            &patch,
        )
    }

    #[track_caller]
    pub fn strategic_patch(&self, manager: &str, id: &Id, patch: Value) -> Value {
        self.write(
            "PATCH",
            &self.path(id),
            manager,
            "application/strategic-merge-patch+json",
            &patch,
        )
    }

    /// A forced server-side apply.
    #[track_caller]
    pub fn apply(&self, manager: &str, object: Value) -> Value {
        let path = format!(
            "{}?force=true",
            self.path(&Id::of(&object, &self.namespace))
        );
        self.write(
            "PATCH",
            &path,
            manager,
            "application/apply-patch+yaml",
            &object,
        )
    }

    #[track_caller]
    pub fn replace(&self, manager: &str, object: Value) -> Value {
        self.write(
            "PUT",
            &self.path(&Id::of(&object, &self.namespace)),
            manager,
            "application/json",
            &object,
        )
    }

    /// Deletes an object and waits until it is gone.
    #[track_caller]
    pub fn delete(&self, id: &Id) {
        let (status, answer) = self.request(
            "DELETE",
            &format!("{}?propagationPolicy=Background", self.path(id)),
            None,
        );
        assert!(status < 300, "DELETE {id}: {status} {}", answer["message"]);
        wait_until(&format!("{id} to go"), || self.find(id).is_none());
    }
}

fn group_path(api_version: &str) -> String {
    format!(
        "/{}/{api_version}",
        if api_version.contains('/') {
            "apis"
        } else {
            "api"
        }
    )
}

fn escape(text: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    percent_encoding::utf8_percent_encode(text, RESERVED).to_string()
}
