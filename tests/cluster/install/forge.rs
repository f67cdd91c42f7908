//! A web server on loopback that hosts a git repository and its releases, laid out as on GitHub.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread;

use super::{checkout, git};
use crate::support::{Run, Sandbox};

#[derive(Clone, Copy, Default)]
pub enum Downloads {
    #[default]
    Work,
    Fail,
    BreakOff,
}

#[derive(Default)]
struct State {
    downloads: Downloads,
    requests: Vec<String>,
}

pub struct Forge {
    pub address: String,
    /// The repository's working copy, in which a test commits.
    pub source: String,
    sandbox: Sandbox,
    files: PathBuf,
    state: Arc<Mutex<State>>,
}

impl Forge {
    pub fn start(sandbox: &Sandbox) -> Forge {
        let (source, files) = (checkout(sandbox, "source"), sandbox.folder().join("www"));
        fs::create_dir_all(files.join("acme")).unwrap();
        symlink(format!("{source}/.git"), files.join("acme/drift.git")).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let forge = Forge {
            address: format!("http://{}", listener.local_addr().unwrap()),
            source,
            sandbox: sandbox.clone(),
            files: files.clone(),
            state: Arc::default(),
        };
        let state = forge.state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // A client may hang up as soon as it has seen the status.
                let _ = answer(stream, &files, &state);
            }
        });
        forge
    }

    pub fn git_url(&self) -> String {
        format!("{}/acme/drift.git", self.address)
    }

    /// Makes the commits so far visible to a clone.
    pub fn push(&self) {
        git(&self.sandbox, &self.source, &["update-server-info"]);
    }

    /// Tags a version and publishes its archive, whose program prints `release VERSION`.
    pub fn release(&self, version: &str) -> PathBuf {
        for (file, key) in [
            ("plugin.yaml", "version: "),
            ("Cargo.toml", "version = "),
            ("Cargo.lock", "\"helm-drift\"\nversion = "),
        ] {
            let path = Path::new(&self.source).join(file);
            let number = regex::Regex::new(&format!("({key}\"?)[^\"\n]+")).unwrap();
            let text = fs::read_to_string(&path).unwrap();
            fs::write(&path, &*number.replace(&text, format!("${{1}}{version}"))).unwrap();
        }
        let tag = format!("v{version}");
        git(&self.sandbox, &self.source, &["commit", "-qam", &tag]);
        git(&self.sandbox, &self.source, &["tag", "-am", &tag, &tag]);
        self.push();
        self.package(&tag, &format!("#!/bin/sh\necho release {version}\n"))
    }

    /// Publishes an archive of the working copy, with this program in it.
    pub fn package(&self, tag: &str, program: &str) -> PathBuf {
        let out = self.files.join("acme/drift/assets").join(tag);
        let made = self
            .sandbox
            .with_variable("HELM_DRIFT_BINARY", self.sandbox.write("program", program))
            .command(
                format!("{}/scripts/package", self.source),
                &["--out", out.to_str().unwrap()],
            )
            .run()
            .succeeds();
        made.stdout.lines().next().unwrap().into()
    }

    pub fn let_downloads(&self, downloads: Downloads) {
        self.state.lock().unwrap().downloads = downloads;
    }

    /// The request lines since the last call, without git's.
    pub fn take_requests(&self) -> Vec<String> {
        let mut requests = std::mem::take(&mut self.state.lock().unwrap().requests);
        requests.retain(|line| !line.contains("/drift.git"));
        requests
    }
}

fn answer(mut stream: TcpStream, files: &Path, state: &Mutex<State>) -> std::io::Result<()> {
    let head: Vec<_> = BufReader::new(&stream)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let mut words = head.first().map_or("", String::as_str).split([' ', '?']);
    let (method, path) = (words.next().unwrap_or(""), words.next().unwrap_or(""));
    let downloads = {
        let mut state = state.lock().unwrap();
        state.requests.push(format!("{method} {path}"));
        state.downloads
    };
    let mut send = |status: &str, length: usize, body: &[u8]| {
        write!(
            stream,
            "HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
        )?;
        stream.write_all(if method == "HEAD" { &[] } else { body })
    };
    if method == "CONNECT" {
        return send("502 Bad Gateway", 0, &[]);
    }
    if path.contains("/releases/download/") {
        let asset = path.replace("/releases/download/", "/assets/");
        return send(&format!("302 Found\r\nLocation: {asset}"), 0, &[]);
    }
    let Ok(body) = fs::read(files.join(path.trim_start_matches('/'))) else {
        return send("404 Not Found", 0, &[]);
    };
    match (downloads, path.contains("/assets/")) {
        (Downloads::Fail, true) => send("503 Service Unavailable", 0, &[]),
        (Downloads::BreakOff, true) => send("200 OK", body.len(), &body[..body.len() / 2]),
        _ => send("200 OK", body.len(), &body),
    }
}
