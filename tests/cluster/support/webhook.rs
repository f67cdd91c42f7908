//! Real admission webhooks, served on loopback for one sandbox's namespace.
//!
//! ```ignore
//! let guard = Webhook::validating(&sandbox, &["configmaps"], |review| match review.operation.as_str() {
//!     "DELETE" => Err("ask the platform team".into()),
//!     _ => Ok(()),
//! });
//! let stamp = Webhook::mutating(&sandbox, &["configmaps"], |_| json!([{"op": "add", "path": "/data/a", "value": "1"}]));
//! ```
//!
//! A webhook is called for every creation, update and deletion of those resources, in any group, by
//! anyone.

use std::io::{self, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use super::relay::read_request;
use super::report::text;
use super::{Id, Run, Sandbox, wait_until};

const PROBE_ANSWER: &str = "the probe arrived";

/// One call of a webhook.
#[derive(Clone, Debug)]
pub struct Review {
    /// `CREATE`, `UPDATE` or `DELETE`.
    pub operation: String,
    pub name: String,
    /// Null for a deletion.
    pub object: Value,
    /// Null for a creation.
    pub old_object: Value,
    pub dry_run: bool,
}

/// A JSON patch, or the reason for a denial.
type Decide = dyn Fn(&Review) -> Result<Value, String> + Send + Sync;

struct Server {
    decide: Box<Decide>,
    reviews: Mutex<Vec<Review>>,
    dead: AtomicBool,
    stopped: AtomicBool,
}

/// Is in force from when it is made until it is dropped.
pub struct Webhook {
    sandbox: Sandbox,
    configuration: Id,
    address: SocketAddr,
    server: Arc<Server>,
}

impl Webhook {
    /// An `Err` denies the request with that message.
    pub fn validating(
        sandbox: &Sandbox,
        resources: &[&str],
        validate: impl Fn(&Review) -> Result<(), String> + Send + Sync + 'static,
    ) -> Webhook {
        let decide = move |review: &Review| validate(review).map(|()| json!([]));
        Webhook::start(
            sandbox,
            ("v1", "Validating", "NoneOnDryRun"),
            resources,
            Box::new(decide),
        )
    }

    /// `mutate` returns a JSON patch, which may be empty. It is not asked about deletions.
    pub fn mutating(
        sandbox: &Sandbox,
        resources: &[&str],
        mutate: impl Fn(&Review) -> Value + Send + Sync + 'static,
    ) -> Webhook {
        let decide = move |review: &Review| {
            Ok(if review.object.is_null() {
                json!([])
            } else {
                mutate(review)
            })
        };
        Webhook::start(
            sandbox,
            ("v1", "Mutating", "NoneOnDryRun"),
            resources,
            Box::new(decide),
        )
    }

    /// Allows everything, but the server refuses dry runs because of it. Only Kubernetes 1.21 can
    /// still register one.
    pub fn with_side_effects(sandbox: &Sandbox, resources: &[&str]) -> Webhook {
        Webhook::start(
            sandbox,
            ("v1beta1", "Validating", "Some"),
            resources,
            Box::new(|_| Ok(json!([]))),
        )
    }

    /// The calls so far.
    pub fn reviews(&self) -> Vec<Review> {
        self.server.reviews.lock().unwrap().clone()
    }

    /// Stays registered and hangs up on every call from now on. It keeps its port, so that nothing
    /// else answers there.
    pub fn die(&self) {
        self.server.dead.store(true, Ordering::SeqCst);
    }

    fn start(
        sandbox: &Sandbox,
        kind: (&str, &str, &str),
        resources: &[&str],
        decide: Box<Decide>,
    ) -> Webhook {
        let (version, phase, side_effects) = kind;
        let (reviews, dead, stopped) = Default::default();
        let server = Arc::new(Server {
            decide,
            reviews,
            dead,
            stopped,
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let accepting = server.clone();
        thread::spawn(move || {
            for client in listener
                .incoming()
                .flatten()
                .take_while(|_| !accepting.stopped.load(Ordering::SeqCst))
            {
                let server = accepting.clone();
                thread::spawn(move || server.serve(client).is_ok());
            }
        });

        let name = format!("{}-{}", sandbox.namespace, address.port());
        let entry = |path: &str, resources: &[&str], side_effects: &str| {
            let client = json!({"url": format!("https://{address}/{path}"), "caBundle": BASE64_STANDARD.encode(&TLS.0)});
            let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": resources, "scope": "Namespaced",
                "operations": ["CREATE", "UPDATE", "DELETE"]});
            json!({"name": format!("{path}.tests.example.com"), "clientConfig": client, "rules": [rule],
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": sandbox.namespace}},
                "sideEffects": side_effects, "failurePolicy": "Fail", "timeoutSeconds": 30,
                "admissionReviewVersions": ["v1"]})
        };
        // The server takes up a configuration whole, so this entry shows when the other is in
        // force.
        let mut probe = entry("probe", &["podtemplates"], "None");
        probe["objectSelector"] = json!({"matchLabels": {"probe": name}});
        let configuration = json!({"apiVersion": format!("admissionregistration.k8s.io/{version}"),
            "kind": format!("{phase}WebhookConfiguration"), "metadata": {"name": name},
            "webhooks": [entry("review", resources, side_effects), probe]});
        let configuration = Id::of(&sandbox.api.create("test-setup", configuration), "");
        let webhook = Webhook {
            sandbox: sandbox.clone(),
            configuration,
            address,
            server,
        };
        wait_until("the webhook to be called", || {
            text(&webhook.probe().1["message"]).contains(PROBE_ANSWER)
        });
        webhook
    }

    /// A CRD's `conversion`, under which each version has the one field of `spec` under its own name.
    pub fn conversion(&self) -> Value {
        let client = json!({"url": format!("https://{}/convert", self.address), "caBundle": BASE64_STANDARD.encode(&TLS.0)});
        json!({"strategy": "Webhook", "webhook": {"clientConfig": client, "conversionReviewVersions": ["v1"]}})
    }

    fn probe(&self) -> (u16, Value) {
        let template = json!({"metadata": {"name": "probe", "labels": {"probe": self.configuration.name}},
            "template": {"spec": {"containers": [{"name": "probe", "image": "probe"}]}}});
        let path = format!(
            "/api/v1/namespaces/{}/podtemplates?dryRun=All",
            self.sandbox.namespace
        );
        self.sandbox
            .api
            .request("POST", &path, Some(("application/json", &template)))
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        let api = &self.sandbox.api;
        let deleted = api.attempt("DELETE", &api.path(&self.configuration), None);
        if deleted.is_ok() && !thread::panicking() {
            wait_until("the webhook to be forgotten", || self.probe().0 < 300);
        }
        self.server.stopped.store(true, Ordering::SeqCst);
        // Wakes the thread that is waiting to accept.
        let _ = TcpStream::connect(self.address);
    }
}

impl Server {
    fn serve(&self, client: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let connection = ServerConnection::new(TLS.1.clone()).map_err(io::Error::other)?;
        let mut stream = BufReader::new(StreamOwned::new(connection, client));
        while let Some(call) =
            read_request(&mut stream)?.filter(|_| !self.dead.load(Ordering::SeqCst))
        {
            let request = serde_json::from_slice::<Value>(&call.body)?["request"].take();
            let (group, kind, mut response) = match call.address.split('?').next() {
                Some("/convert") => ("apiextensions", "ConversionReview", converted(&request)),
                Some("/probe") => (
                    "admission",
                    "AdmissionReview",
                    verdict(Err(PROBE_ANSWER.into())),
                ),
                _ => (
                    "admission",
                    "AdmissionReview",
                    verdict(self.review(&request)),
                ),
            };
            response["uid"] = request["uid"].clone();
            let body = json!({"apiVersion": format!("{group}.k8s.io/v1"), "kind": kind, "response": response}).to_string();
            let head = format!(
                "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}",
                body.len()
            );
            stream
                .get_mut()
                .write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
            stream.get_mut().flush()?;
        }
        Ok(())
    }

    fn review(&self, request: &Value) -> Result<Value, String> {
        let review = Review {
            operation: text(&request["operation"]).into(),
            name: text(&request["name"]).into(),
            object: request["object"].clone(),
            old_object: request["oldObject"].clone(),
            dry_run: request["dryRun"] == true,
        };
        self.reviews.lock().unwrap().push(review.clone());
        (self.decide)(&review)
    }
}

fn verdict(decision: Result<Value, String>) -> Value {
    match decision {
        Ok(patch) if patch == json!([]) => json!({"allowed": true}),
        Ok(patch) => {
            json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())})
        }
        Err(message) => json!({"allowed": false, "status": {"message": message}}),
    }
}

fn converted(request: &Value) -> Value {
    let wanted = text(&request["desiredAPIVersion"]);
    let convert = |object: &Value| {
        let mut object = object.clone();
        let value = object["spec"]
            .as_object()
            .and_then(|it| it.values().next().cloned());
        object["spec"] = json!({wanted.rsplit('/').next().unwrap(): value});
        object["apiVersion"] = wanted.into();
        object
    };
    let objects: Vec<_> = request["objects"]
        .as_array()
        .unwrap()
        .iter()
        .map(convert)
        .collect();
    json!({"result": {"status": "Success"}, "convertedObjects": objects})
}

/// A self-signed certificate for loopback, as PEM, and the settings that serve it.
static TLS: LazyLock<(Vec<u8>, Arc<ServerConfig>)> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=webhook -addext subjectAltName=IP:127.0.0.1 \
        -keyout key.pem -out certificate.pem";
    Command::new("openssl")
        .args(request.split(' '))
        .current_dir(&folder)
        .run()
        .succeeds();
    let pem = std::fs::read(folder.path().join("certificate.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(folder.path().join("key.pem")).unwrap();
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, which a test on loopback does not need"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![CertificateDer::from_pem_slice(&pem).unwrap()], key)
        .unwrap();
    (pem, Arc::new(config))
});
