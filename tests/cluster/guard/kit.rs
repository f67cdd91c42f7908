//! What the tests of the commands that write have in common.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::plan::fixtures::{definition, with_metadata};
use crate::support::{Fault, Id, Output, Relay, Requests, Run, Sandbox, Terminal, wait_until};

/// Makes each of these functions of a sandbox two tests, one for each major version of Helm.
macro_rules! on_both {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            use crate::support::{Helm, Sandbox};
            #[test]
            fn helm_3() {
                super::$name(&Sandbox::new(Helm::V3_19));
            }
            #[test]
            fn helm_4() {
                super::$name(&Sandbox::new(Helm::V4_2));
            }
        }
    )+};
}
pub(crate) use on_both;

impl Sandbox {
    /// `helm drift …` on a terminal.
    pub fn at_terminal(&self, arguments: &[&str]) -> Terminal {
        Terminal::start(self.command("helm", &[&["drift"], arguments].concat()))
    }

    /// `helm drift …`, answering one question.
    #[track_caller]
    pub fn answering(&self, arguments: &[&str], question: &str, answer: &str) -> Output {
        self.at_terminal(arguments)
            .expect(question)
            .send(answer)
            .send("\r")
            .finish()
    }

    /// Fails the test if `action` writes anything as this sandbox's user.
    #[track_caller]
    pub fn without_writes<T>(&self, action: impl FnOnce() -> T) -> T {
        let mark = self.mark();
        let result = action();
        assert_eq!(self.writes_since(mark), [""; 0]);
        result
    }

    /// `helm drift …`, which has to end with `code` and write nothing.
    #[track_caller]
    pub fn refuses(&self, code: i32, arguments: &[&str]) -> Output {
        self.without_writes(|| self.drift(arguments).exits(code))
    }

    /// Runs, in a shell, the last command in backticks that `output` gives and that starts with
    /// `start`.
    #[track_caller]
    pub fn follow(&self, output: &Output, start: &str) -> Output {
        let text = output.text();
        let command = text
            .split('`')
            .skip(1)
            .step_by(2)
            .filter(|quoted| quoted.starts_with(start))
            .last();
        self.command(
            "sh",
            &[
                "-c",
                command.unwrap_or_else(|| panic!("no command {start:?}\n{output}")),
            ],
        )
        .run()
    }

    /// The same sandbox with the shims first on its PATH.
    pub fn hooked(&self) -> Sandbox {
        self.drift(&["hook", "install", "shims"]).succeeds();
        let folders = [self.folder().join("shims")]
            .into_iter()
            .chain(std::env::split_paths(&self.search_path()).collect::<Vec<_>>());
        self.with_variable("PATH", std::env::join_paths(folders).unwrap())
    }

    pub fn config_map(&self, name: &str) -> Id {
        self.id("v1", "ConfigMap", name)
    }

    #[track_caller]
    pub fn uid(&self, id: &Id) -> Value {
        self.api.get(id)["metadata"]["uid"].take()
    }
}

/// A kind of one test's own, whose CRD it may change and delete.
pub struct Gadgets {
    sandbox: Sandbox,
    pub group: String,
}

impl Gadgets {
    pub fn new(sandbox: &Sandbox, label: &str) -> Self {
        Self {
            sandbox: sandbox.clone(),
            group: format!("{label}.{}.example.com", sandbox.namespace),
        }
    }

    /// The CRD in which `spec` has these string fields.
    pub fn definition(&self, fields: &[&str]) -> Value {
        let mut crd = definition(&self.group, "Gadget");
        let properties: Value = fields
            .iter()
            .map(|name| (*name, json!({"type": "string"})))
            .collect();
        let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}});
        crd["spec"]["versions"] = json!([{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}]);
        crd
    }

    pub fn text(&self, fields: &[&str]) -> String {
        document(&self.definition(fields))
    }

    pub fn object(&self, spec: Value) -> Value {
        json!({"apiVersion": format!("{}/v1", self.group), "kind": "Gadget", "metadata": {"name": "main"}, "spec": spec})
    }

    pub fn id(&self) -> Id {
        self.sandbox
            .id(&format!("{}/v1", self.group), "Gadget", "main")
    }

    pub fn crd(&self) -> Id {
        self.sandbox.id(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            &format!("gadgets.{}", self.group),
        )
    }

    /// The fields that the cluster's CRD has in `spec`; `None` without a CRD.
    pub fn fields(&self) -> Option<Vec<String>> {
        let crd = self.sandbox.api.find(&self.crd())?;
        let spec = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        Some(spec["properties"].as_object()?.keys().cloned().collect())
    }
}

/// YAML, since a template cannot hold JSON's double braces.
pub fn document(object: &Value) -> String {
    format!("---\n{}", serde_yaml::to_string(object).unwrap())
}

/// What can befall one write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    Refused,
    /// The server acts, and its answer is lost.
    Unanswered,
    /// The command and its children are killed, after the write before this one.
    Killed,
}

impl Mishap {
    pub const ALL: [Mishap; 3] = [Mishap::Refused, Mishap::Unanswered, Mishap::Killed];

    /// Runs `helm drift …`, and has this befall the `turn`th of the writes that `requests` picks. A
    /// kill has no output.
    #[track_caller]
    pub fn strike(
        self,
        relay: &Relay,
        requests: Requests,
        turn: usize,
        arguments: &[&str],
    ) -> Option<Output> {
        relay.reset();
        let fault = match self {
            Mishap::Refused => Fault::Status(500),
            Mishap::Unanswered => Fault::DropAfter,
            Mishap::Killed => Fault::Stall,
        };
        relay.inject(requests.clone().nth(turn), fault);
        if self != Mishap::Killed {
            let output = relay.sandbox().drift(arguments);
            assert!(
                relay.count(&requests) >= turn,
                "there was no write {turn}\n{output}"
            );
            return Some(output);
        }
        let _job = relay.sandbox().at_terminal(arguments);
        wait_until(&format!("write {turn}"), || relay.count(&requests) >= turn);
        None
    }
}

/// Serves a folder's files on loopback until the tests end, and returns the address.
pub fn serve(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty());
            let head: Vec<_> = head.collect();
            let name = head
                .first()
                .and_then(|line| line.split(['/', ' ', '?']).nth(2))
                .unwrap_or_default();
            let (status, body) = std::fs::read(folder.join(name))
                .map_or(("404 Not Found", vec![]), |it| ("200 OK", it));
            let head = format!(
                "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                body.len()
            );
            let _ = stream.write_all(&[head.into_bytes(), body].concat());
        }
    });
    address
}

/// `manifest` as a hook. An empty `policy` leaves Helm's default.
pub fn hook(events: &str, policy: &str, manifest: &str) -> String {
    let policy = if policy.is_empty() {
        String::new()
    } else {
        format!(", helm.sh/hook-delete-policy: '{policy}'")
    };
    with_metadata(
        &format!("annotations: {{helm.sh/hook: '{events}'{policy}}}"),
        manifest,
    )
}
