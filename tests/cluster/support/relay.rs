//! A relay on loopback, in front of the real API server, that injects faults.
//!
//! ```ignore
//! let relay = Relay::start(&sandbox);
//! relay.inject(Requests::reads("/configmaps/settings").first(2), Fault::Status(503));
//! relay.inject(Requests::writes().nth(3), Fault::DropAfter);
//! relay.sandbox().drift(&["diff", "shop"]).succeeds();
//! assert_eq!(relay.count(&Requests::reads("/configmaps/settings")), 3);
//! ```
//!
//! Clients speak plain HTTP to it, and so send no credentials. It acts as the sandbox's user.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use http_body_util::BodyExt;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::json;
use tokio::runtime::{Builder, Runtime};

use super::Sandbox;

#[derive(Clone)]
pub enum Fault {
    /// Answers with a `Status` of this code, without forwarding.
    Status(u16),
    /// Answers 429 with `Retry-After` in seconds.
    Throttle(u64),
    /// Answers with this code and an HTML page, as a load balancer would.
    Page(u16),
    /// Closes the connection without forwarding.
    DropBefore,
    /// Lets the server act, then closes the connection without answering.
    DropAfter,
    /// Never answers.
    Stall,
    /// Sends the headers of the answer, and never its body.
    StallBody,
    /// Waits, then goes on to the next rule or the server.
    Delay(Duration),
    /// Runs this, then goes on to the next rule or the server. See [`Fault::call`].
    Call(Arc<dyn Fn() + Send + Sync>),
}

impl Fault {
    /// To kill a process before a write is applied, inject this and then [`Fault::DropBefore`] on
    /// the same requests.
    pub fn call(callback: impl Fn() + Send + Sync + 'static) -> Fault {
        Fault::Call(Arc::new(callback))
    }
}

/// A request that reached the relay.
#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    /// The path and the query.
    pub address: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.as_str())
    }

    fn is_dry_run(&self) -> bool {
        self.address
            .split(['?', '&'])
            .skip(1)
            .any(|parameter| parameter == "dryRun=All")
    }
}

/// Which requests a fault is for.
#[derive(Clone)]
pub struct Requests {
    test: Arc<dyn Fn(&Seen) -> bool + Send + Sync>,
    turns: RangeInclusive<usize>,
}

impl Requests {
    pub fn that(test: impl Fn(&Seen) -> bool + Send + Sync + 'static) -> Requests {
        Requests {
            test: Arc::new(test),
            turns: 1..=usize::MAX,
        }
    }

    pub fn all() -> Requests {
        Requests::that(|_| true)
    }

    /// Those with this method whose path or query contains `part`.
    pub fn with(method: &str, part: &str) -> Requests {
        let (method, part) = (method.to_owned(), part.to_owned());
        Requests::that(move |request| request.method == method && request.address.contains(&part))
    }

    pub fn reads(part: &str) -> Requests {
        Requests::with("GET", part)
    }

    pub fn dry_runs() -> Requests {
        Requests::that(Seen::is_dry_run)
    }

    /// Real writes.
    pub fn writes() -> Requests {
        Requests::that(|request| request.method != "GET" && !request.is_dry_run())
    }

    /// Only this one, counting from 1 since the fault was injected.
    pub fn nth(self, turn: usize) -> Requests {
        Requests {
            turns: turn..=turn,
            ..self
        }
    }

    pub fn first(self, turns: usize) -> Requests {
        Requests {
            turns: 1..=turns,
            ..self
        }
    }

    /// This one and all that follow.
    pub fn starting_at(self, turn: usize) -> Requests {
        Requests {
            turns: turn..=usize::MAX,
            ..self
        }
    }
}

struct Rule {
    requests: Requests,
    fault: Fault,
    matched: usize,
}

struct Shared {
    upstream: kube::Client,
    runtime: Runtime,
    rules: Mutex<Vec<Rule>>,
    seen: Mutex<Vec<Seen>>,
    stopped: AtomicBool,
}

/// Stops listening when dropped.
pub struct Relay {
    pub kubeconfig: PathBuf,
    address: SocketAddr,
    sandbox: Sandbox,
    shared: Arc<Shared>,
}

impl Relay {
    pub fn start(sandbox: &Sandbox) -> Relay {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let mut config = kube::Config::new(sandbox.lab.server().parse().unwrap());
        let certificates =
            CertificateDer::pem_file_iter(sandbox.lab.certificate_authority()).unwrap();
        config.root_cert = Some(
            certificates
                .map(|certificate| certificate.unwrap().to_vec())
                .collect(),
        );
        config.auth_info.token = Some(sandbox.token.clone().into());
        (config.default_retry, config.disable_compression) = (false, true);
        let upstream = runtime.block_on(async { config.try_into().unwrap() });
        let (rules, seen, stopped) = Default::default();
        let shared = Arc::new(Shared {
            upstream,
            runtime,
            rules,
            seen,
            stopped,
        });

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let accepting = shared.clone();
        thread::spawn(move || {
            for client in listener
                .incoming()
                .flatten()
                .take_while(|_| !accepting.stopped.load(Ordering::SeqCst))
            {
                let shared = accepting.clone();
                // A client may leave at any moment; that is what some tests are about.
                thread::spawn(move || shared.serve(client).is_ok());
            }
        });

        let kubeconfig = sandbox.home().join(format!("relay-{}", address.port()));
        let config = json!({"apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": format!("http://{address}")}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "namespace": sandbox.namespace}}]});
        // A copy has the original's private mode, without which Helm 3.14 warns.
        std::fs::copy(&sandbox.kubeconfig, &kubeconfig).unwrap();
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        let mut sandbox = sandbox.clone();
        sandbox.kubeconfig.clone_from(&kubeconfig);
        Relay {
            kubeconfig,
            address,
            sandbox,
            shared,
        }
    }

    /// The sandbox whose commands go through the relay. Its `api` does not.
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// Rules apply in the order in which they were injected.
    pub fn inject(&self, requests: Requests, fault: Fault) {
        self.shared.rules.lock().unwrap().push(Rule {
            requests,
            fault,
            matched: 0,
        });
    }

    /// Forgets the faults and the requests seen.
    pub fn reset(&self) {
        self.shared.rules.lock().unwrap().clear();
        self.shared.seen.lock().unwrap().clear();
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.shared.seen.lock().unwrap().clone()
    }

    pub fn count(&self, requests: &Requests) -> usize {
        self.seen()
            .iter()
            .filter(|request| (requests.test)(request))
            .count()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::SeqCst);
        // Wakes the thread that is waiting to accept.
        let _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    fn serve(&self, client: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let mut input = BufReader::new(&client);
        'requests: while let Some(request) = read_request(&mut input)? {
            for fault in self.faults_for(&request) {
                match fault {
                    Fault::Delay(pause) => thread::sleep(pause),
                    Fault::Call(callback) => callback(),
                    Fault::DropBefore => return Ok(()),
                    Fault::DropAfter => return self.forward(&request, &mut io::sink()),
                    Fault::Stall => return io::copy(&mut input, &mut io::sink()).map(drop),
                    Fault::StallBody => {
                        (&client).write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\n{")?;
                        return io::copy(&mut input, &mut io::sink()).map(drop);
                    }
                    Fault::Status(code) => {
                        answer(
                            &client,
                            code,
                            "content-type: application/json",
                            &status(code),
                        )?;
                        continue 'requests;
                    }
                    Fault::Throttle(seconds) => {
                        let headers =
                            format!("content-type: application/json\r\nretry-after: {seconds}");
                        answer(&client, 429, &headers, &status(429))?;
                        continue 'requests;
                    }
                    Fault::Page(code) => {
                        answer(
                            &client,
                            code,
                            "content-type: text/html",
                            "<html>Injected fault</html>",
                        )?;
                        continue 'requests;
                    }
                }
            }
            self.forward(&request, &mut &client)?;
        }
        Ok(())
    }

    fn faults_for(&self, request: &Seen) -> Vec<Fault> {
        self.seen.lock().unwrap().push(request.clone());
        let due = |rule: &mut Rule| {
            rule.matched += 1;
            rule.requests
                .turns
                .contains(&rule.matched)
                .then(|| rule.fault.clone())
        };
        self.rules
            .lock()
            .unwrap()
            .iter_mut()
            .filter(|rule| (rule.requests.test)(request))
            .filter_map(due)
            .collect()
    }

    /// Passes the answer on as it comes, so that Helm's watches work too.
    fn forward(&self, request: &Seen, client: &mut impl Write) -> io::Result<()> {
        let is_end_to_end = |name: &str| {
            !matches!(
                name,
                "host" | "connection" | "content-length" | "transfer-encoding" | "accept-encoding"
            )
        };
        let mut upstream = http::Request::builder()
            .method(request.method.as_str())
            .uri(&request.address);
        for (name, value) in request
            .headers
            .iter()
            .filter(|(name, _)| is_end_to_end(name))
        {
            upstream = upstream.header(name, value);
        }
        let sent = self
            .upstream
            .send(upstream.body(request.body.clone().into()).unwrap());
        let (head, mut body) = self
            .runtime
            .block_on(sent)
            .map_err(io::Error::other)?
            .into_parts();
        let mut text = format!("HTTP/1.1 {}\r\ntransfer-encoding: chunked\r\n", head.status);
        for (name, value) in head
            .headers
            .iter()
            .filter(|(name, _)| is_end_to_end(name.as_str()))
        {
            text += &format!("{name}: {}\r\n", String::from_utf8_lossy(value.as_bytes()));
        }
        client.write_all((text + "\r\n").as_bytes())?;
        // These have no body, so a client would take the last chunk for the start of its next
        // answer.
        if matches!(head.status.as_u16(), 204 | 304) {
            return Ok(());
        }
        while let Some(frame) = self.runtime.block_on(body.frame()) {
            if let Some(data) = frame
                .map_err(io::Error::other)?
                .data_ref()
                .filter(|data| !data.is_empty())
            {
                client.write_all(
                    &[format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat(),
                )?;
            }
        }
        client.write_all(b"0\r\n\r\n")
    }
}

/// `None` once the client has closed the connection.
pub(super) fn read_request(input: &mut impl BufRead) -> io::Result<Option<Seen>> {
    let mut line = || input.by_ref().lines().next().transpose();
    let Some(first) = line()? else {
        return Ok(None);
    };
    let mut words = first.split(' ').map(str::to_owned);
    let (method, address) = (
        words.next().unwrap_or_default(),
        words.next().unwrap_or_default(),
    );
    let mut request = Seen {
        method,
        address,
        headers: Vec::new(),
        body: Vec::new(),
    };
    while let Some((name, value)) = line()?.as_deref().and_then(|line| line.split_once(':')) {
        request
            .headers
            .push((name.to_lowercase(), value.trim().to_owned()));
    }
    assert_eq!(
        request.header("transfer-encoding"),
        None,
        "the relay needs a request's length"
    );
    request.body = vec![
        0;
        request
            .header("content-length")
            .map_or(0, |length| length.parse().unwrap())
    ];
    input.read_exact(&mut request.body)?;
    Ok(Some(request))
}

fn answer(mut client: &TcpStream, code: u16, headers: &str, body: &str) -> io::Result<()> {
    let length = body.len();
    client.write_all(
        format!("HTTP/1.1 {code} Fault\r\n{headers}\r\ncontent-length: {length}\r\n\r\n{body}")
            .as_bytes(),
    )
}

fn status(code: u16) -> String {
    let reason = match code {
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "InternalError",
    };
    let message = format!("injected fault: {reason}");
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message})
        .to_string()
}

#[test]
fn nothing_follows_an_answer_that_has_no_body() {
    let relay = Relay::start(&Sandbox::new(super::Helm::V3_19));
    let discover = |tag: &str| {
        let accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
        let mut client = TcpStream::connect(relay.address).unwrap();
        write!(
            client,
            "GET /api HTTP/1.1\r\naccept: {accept}\r\nif-none-match: {tag}\r\n\r\n"
        )
        .unwrap();
        client.shutdown(std::net::Shutdown::Write).unwrap();
        io::read_to_string(client).unwrap()
    };
    let first = discover("\"none\"");
    let second = discover(
        first
            .lines()
            .find_map(|line| line.strip_prefix("etag: "))
            .unwrap(),
    );
    assert!(second.starts_with("HTTP/1.1 304"), "{second}");
    assert_eq!(second.split_once("\r\n\r\n").unwrap().1, "");
}
