//! Control planes and tools, by way of `scripts/lab`.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use super::workloads::Workloads;
use super::{Api, Run};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Helm {
    V3_14,
    V3_17,
    V3_19,
    V4_0,
    /// From before 4.1.2, which changed how `generateName` is checked.
    V4_1_1,
    V4_1,
    V4_2,
}

impl Helm {
    pub const ALL: [Helm; 7] = [
        Helm::V3_14,
        Helm::V3_17,
        Helm::V3_19,
        Helm::V4_0,
        Helm::V4_1_1,
        Helm::V4_1,
        Helm::V4_2,
    ];

    pub fn version(self) -> &'static str {
        match self {
            Helm::V3_14 => "3.14.4",
            Helm::V3_17 => "3.17.3",
            Helm::V3_19 => "3.19.0",
            Helm::V4_0 => "4.0.0",
            Helm::V4_1_1 => "4.1.1",
            Helm::V4_1 => "4.1.3",
            Helm::V4_2 => "4.2.0",
        }
    }

    /// The folder that holds this `helm`.
    pub fn folder(self) -> PathBuf {
        tool("kubernetes-helm", self.version())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kubernetes {
    V1_21,
    V1_25,
    V1_34,
}

impl Kubernetes {
    pub fn version(self) -> &'static str {
        match self {
            Kubernetes::V1_21 => "1.21.2",
            Kubernetes::V1_25 => "1.25.3",
            Kubernetes::V1_34 => "1.34.3",
        }
    }
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn script() -> Command {
    Command::new(repository().join("scripts/lab"))
}

/// The folder with a conda-forge package's programs, installed on first use.
pub fn tool(package: &str, version: &str) -> PathBuf {
    static FOUND: LazyLock<Mutex<HashMap<String, PathBuf>>> = LazyLock::new(Mutex::default);
    let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
    let install = || {
        script()
            .args(["bin", package, version])
            .run()
            .succeeds()
            .stdout
            .trim()
            .into()
    };
    found
        .entry(format!("{package}={version}"))
        .or_insert_with(install)
        .clone()
}

/// A running control plane.
pub struct Lab {
    folder: PathBuf,
    /// `lab serve`, which stops the cluster when its stdin closes, as it does however this process
    /// ends.
    supervisor: Option<Mutex<Child>>,
    workloads: Option<Workloads>,
}

impl Lab {
    /// The control plane that all tests share.
    pub fn shared() -> Arc<Lab> {
        static SHARED: OnceLock<Option<Arc<Lab>>> = OnceLock::new();
        let start = || match std::env::var_os("DRIFT_TEST_LAB") {
            Some(folder) => Lab {
                folder: folder.into(),
                supervisor: None,
                workloads: None,
            }
            .with_workloads(),
            None => Lab::private(Kubernetes::V1_34),
        };
        SHARED
            .get_or_init(|| std::panic::catch_unwind(start).ok())
            .clone()
            .expect("the control plane did not start")
    }

    /// A control plane for one test, stopped when dropped. Starting one takes several seconds.
    pub fn private(version: Kubernetes) -> Arc<Lab> {
        let folder = tempfile::Builder::new()
            .prefix("drift-lab-")
            .tempdir()
            .unwrap()
            .keep();
        // In a process group of its own, Ctrl-C on the tests cannot interrupt its cleaning up.
        let mut serve = script();
        serve
            .arg("serve")
            .arg(&folder)
            // Collecting garbage is otherwise a good part of the servers' work.
            .env("GOGC", "300")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0);
        let supervisor = Some(Mutex::new(serve.spawn().expect("scripts/lab runs")));
        let lab = Lab {
            folder,
            supervisor,
            workloads: None,
        };
        lab.restart_at(version);
        lab.with_workloads()
    }

    fn with_workloads(mut self) -> Arc<Lab> {
        self.workloads = Some(Workloads::start(&self.api_of("controllers")));
        Arc::new(self)
    }

    /// Upgrades a private control plane: the same etcd, address and credentials under another
    /// version.
    pub fn restart_at(&self, version: Kubernetes) {
        let mut supervisor = self
            .supervisor
            .as_ref()
            .expect("only a private lab restarts")
            .lock()
            .unwrap();
        writeln!(supervisor.stdin.as_mut().unwrap(), "{}", version.version()).unwrap();
        let mut kubeconfig = String::new();
        BufReader::new(supervisor.stdout.as_mut().unwrap())
            .read_line(&mut kubeconfig)
            .unwrap();
        assert!(
            !kubeconfig.is_empty(),
            "Kubernetes {} did not start; scripts/lab said why above",
            version.version()
        );
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn server(&self) -> String {
        format!("https://127.0.0.1:{}", self.read("port").trim())
    }

    pub fn certificate_authority(&self) -> PathBuf {
        self.folder.join("certs/apiserver.crt")
    }

    /// A client for the administrator, whose requests no sandbox counts as its own.
    pub fn api(&self) -> Api {
        self.api_of("admin")
    }

    fn api_of(&self, user: &str) -> Api {
        let tokens = self.read("tokens.csv");
        let (token, _) = tokens
            .lines()
            .find_map(|line| line.split_once(&format!(",{user},")))
            .expect("a user of the lab");
        Api::new(self, token)
    }

    fn read(&self, name: &str) -> String {
        let path = self.folder.join(name);
        std::fs::read_to_string(&path)
            .unwrap_or_else(|error| panic!("no lab is up: {}: {error}", path.display()))
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if let Some(supervisor) = &mut self.supervisor {
            // Waiting closes its stdin first.
            let _ = supervisor
                .get_mut()
                .unwrap_or_else(PoisonError::into_inner)
                .wait();
        }
    }
}
