//! One test's namespace, user, home folder and Helm.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::process::let_children_be_interrupted;
use super::{Api, Helm, Id, Lab, Output, Run, repository, tool, wait_until};

const BINARY_NAMES: [&str; 3] = [
    "helm-drift",
    "kubectl-release_fix",
    "kubectl_complete-release_fix",
];
/// Users are service accounts, which can be made at any time, kept out of the tests' own
/// namespaces.
const USERS: &str = "test-users";
const SETUP: &str = "test-setup";
/// For commands that only set a test up. Helm otherwise spends most of its time on reading the
/// server's OpenAPI, to learn that the server validates for itself.
pub const SKIP_OPENAPI: &str = "--disable-openapi-validation";

pub enum Rights {
    Everything,
    /// Get and list, of everything.
    ReadOnly,
    /// These RBAC rules in the sandbox's namespace, and nothing outside it.
    InNamespace(Value),
    /// These RBAC rules in the whole cluster.
    InCluster(Value),
}

/// Commands run in an empty folder with an environment built from nothing, so they cannot find the
/// developer's kubeconfig or Helm home. The namespace is the kubeconfig's default: no `-n` is
/// needed.
#[derive(Clone)]
pub struct Sandbox {
    pub lab: Arc<Lab>,
    /// Acts as the administrator, in this namespace. Its writes are not among
    /// [`Sandbox::writes_since`].
    pub api: Api,
    pub helm: Helm,
    pub namespace: String,
    /// The user's name, as the API server knows it.
    pub user: String,
    pub token: String,
    pub kubeconfig: PathBuf,
    root: Arc<TempDir>,
    variables: Vec<(OsString, OsString)>,
}

impl Sandbox {
    /// A sandbox on the shared control plane.
    pub fn new(helm: Helm) -> Sandbox {
        Sandbox::on(&Lab::shared(), helm)
    }

    pub fn on(lab: &Arc<Lab>, helm: Helm) -> Sandbox {
        let temporary = std::env::temp_dir().canonicalize().unwrap();
        let root = Arc::new(
            tempfile::Builder::new()
                .prefix("drift-test-")
                .tempdir_in(temporary)
                .unwrap(),
        );
        let namespace = unique("t");
        let api = lab.api().in_namespace(&namespace);
        for name in [USERS, &namespace] {
            ensure_namespace(&api, name);
        }
        let (user, token, kubeconfig) = Default::default();
        let sandbox = Sandbox {
            lab: lab.clone(),
            api,
            helm,
            namespace,
            user,
            token,
            kubeconfig,
            root,
            variables: vec![],
        };
        for folder in [
            sandbox.home(),
            sandbox.folder(),
            sandbox.temporary(),
            sandbox.plugin().join("bin"),
        ] {
            fs::create_dir_all(folder).unwrap();
        }
        for name in ["plugin.yaml", "plugin.complete"] {
            symlink(repository().join(name), sandbox.plugin().join(name)).unwrap();
        }
        for name in BINARY_NAMES {
            symlink(binary(), sandbox.plugin().join("bin").join(name)).unwrap();
        }
        sandbox.as_user(Rights::Everything)
    }

    /// The same namespace, user and files under another Helm.
    pub fn with_helm(&self, helm: Helm) -> Sandbox {
        Sandbox {
            helm,
            ..self.clone()
        }
    }

    /// The same user and files, with another default namespace, which is created if need be.
    pub fn with_namespace(&self, namespace: &str) -> Sandbox {
        ensure_namespace(&self.api, namespace);
        let kubeconfig = self.root.path().join(unique("kubeconfig-"));
        let api = self.api.in_namespace(namespace);
        let sandbox = Sandbox {
            api,
            namespace: namespace.into(),
            kubeconfig,
            ..self.clone()
        };
        sandbox.write_kubeconfig();
        sandbox
    }

    /// The same sandbox with one more environment variable for its commands.
    pub fn with_variable(&self, name: &str, value: impl AsRef<OsStr>) -> Sandbox {
        let mut sandbox = self.clone();
        sandbox.variables.push((name.into(), value.as_ref().into()));
        sandbox
    }

    pub fn read_only(&self) -> Sandbox {
        self.as_user(Rights::ReadOnly)
    }

    /// The same namespace and files for a new user, with an audit trail of its own.
    pub fn as_user(&self, rights: Rights) -> Sandbox {
        let name = unique("user-");
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": USERS}});
        let path = self
            .api
            .path(&Id::of(&self.api.create(SETUP, account), USERS))
            + "/token";
        let request = json!({"spec": {"expirationSeconds": 86400}});
        let (_, answer) = self
            .api
            .request("POST", &path, Some(("application/json", &request)));
        let sandbox = Sandbox {
            user: format!("system:serviceaccount:{USERS}:{name}"),
            token: answer["status"]["token"]
                .as_str()
                .unwrap_or_else(|| panic!("no token: {answer}"))
                .into(),
            kubeconfig: self.root.path().join(format!("kubeconfig-{name}")),
            ..self.clone()
        };
        sandbox.grant(&name, rights);
        sandbox.write_kubeconfig();
        sandbox
    }

    fn grant(&self, name: &str, rights: Rights) {
        let (kind, rules) = match rights {
            Rights::Everything => (
                "ClusterRole",
                json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]),
            ),
            Rights::ReadOnly => (
                "ClusterRole",
                json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]),
            ),
            Rights::InNamespace(rules) => ("Role", rules),
            Rights::InCluster(rules) => ("ClusterRole", rules),
        };
        // A right to nothing real, which shows when the authorizer has seen the role and its
        // binding.
        let mut rules = rules.as_array().expect("a list of rules").clone();
        rules.push(
            json!({"apiGroups": ["tests.example.com"], "resources": ["probes"], "verbs": ["get"]}),
        );
        let version = "rbac.authorization.k8s.io/v1";
        self.api
            .create(SETUP, json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "rules": rules}));
        let binding = json!({"apiVersion": version, "kind": format!("{kind}Binding"), "metadata": {"name": name},
            "roleRef": {"kind": kind, "name": name}, "subjects": [{"kind": "User", "name": self.user}]});
        self.api.create(SETUP, binding);
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
            "spec": {"user": self.user, "resourceAttributes":
                {"namespace": self.namespace, "group": "tests.example.com", "resource": "probes", "verb": "get"}}});
        wait_until("the role to take effect", || {
            self.api.create(SETUP, review.clone())["status"]["allowed"] == true
        });
    }

    fn write_kubeconfig(&self) {
        let cluster = json!({"server": self.lab.server(), "certificate-authority": self.lab.certificate_authority()});
        let config = json!({"apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": self.token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab", "namespace": self.namespace}}]});
        fs::write(&self.kubeconfig, config.to_string()).unwrap();
        fs::set_permissions(&self.kubeconfig, fs::Permissions::from_mode(0o600)).unwrap();
    }

    /// An object in this namespace.
    pub fn id(&self, api_version: &str, kind: &str, name: &str) -> Id {
        Id::new(api_version, kind, &self.namespace, name)
    }

    /// The commands' working directory.
    pub fn folder(&self) -> PathBuf {
        self.root.path().join("work")
    }

    pub fn home(&self) -> PathBuf {
        self.root.path().join("home")
    }

    /// The commands' `TMPDIR`.
    pub fn temporary(&self) -> PathBuf {
        self.root.path().join("tmp")
    }

    /// The installed plugin's folder, inside Helm's plugins folder.
    pub fn plugin(&self) -> PathBuf {
        self.home().join("helm/data/plugins/helm-drift")
    }

    /// Writes a file under the working directory and returns its whole path.
    pub fn write(&self, name: impl AsRef<Path>, content: &str) -> String {
        let path = self.folder().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.to_str().unwrap().into()
    }

    /// Writes a chart to a new folder and returns its path. Unless given, Chart.yaml says `sample`
    /// 1.0.0.
    pub fn chart(&self, files: &[(&str, &str)]) -> String {
        let folder = self.folder().join(unique("chart-"));
        for (name, content) in [(
            "Chart.yaml",
            "apiVersion: v2\nname: sample\nversion: 1.0.0\n",
        )]
        .iter()
        .chain(files)
        {
            self.write(folder.join(name), content);
        }
        folder.to_str().unwrap().into()
    }

    /// A chart with one template.
    pub fn chart_of(&self, manifest: &str) -> String {
        self.chart(&[("templates/all.yaml", manifest)])
    }

    /// The commands' `PATH`: this Helm, kubectl, the plugin's programs and the system's.
    pub fn search_path(&self) -> OsString {
        let own = [
            self.helm.folder(),
            tool("kubernetes-client", "1.34.3"),
            self.plugin().join("bin"),
        ];
        std::env::join_paths(own.into_iter().chain(["/usr/bin".into(), "/bin".into()])).unwrap()
    }

    /// Any program in the sandbox's environment, for [`Run::run`] or [`super::Terminal::start`].
    pub fn command(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Command {
        let_children_be_interrupted();
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(self.folder())
            .env_clear();
        command
            .env("PATH", self.search_path())
            .env("HOME", self.home())
            .env("TMPDIR", self.temporary());
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .env("TERM", "xterm-256color")
            .env("LANG", "C.UTF-8");
        for part in ["data", "config", "cache"] {
            command.env(
                format!("HELM_{}_HOME", part.to_uppercase()),
                self.home().join("helm").join(part),
            );
        }
        // Helm and kubectl otherwise spend much of their short lives on garbage and on idle threads.
        command
            .envs([("GOGC", "400"), ("GOMAXPROCS", "1")])
            .envs(self.variables.iter().cloned());
        command
    }

    pub fn helm(&self, arguments: &[&str]) -> Output {
        self.command("helm", arguments).run()
    }

    /// Installs a release for a test to work on, and fails the test if Helm does.
    #[track_caller]
    pub fn install(&self, arguments: &[&str]) -> Output {
        self.helm(&[&["install", SKIP_OPENAPI], arguments].concat())
            .succeeds()
    }

    /// `helm drift …`
    pub fn drift(&self, arguments: &[&str]) -> Output {
        self.helm(&[&["drift"], arguments].concat())
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Output {
        self.command("kubectl", arguments).run()
    }

    /// `kubectl release-fix …`
    pub fn release_fix(&self, arguments: &[&str]) -> Output {
        self.kubectl(&[&["release-fix"], arguments].concat())
    }
}

/// The binary under test.
pub fn binary() -> PathBuf {
    std::env::var_os("HELM_DRIFT_BINARY")
        .map_or(env!("CARGO_BIN_EXE_helm-drift").into(), PathBuf::from)
}

fn ensure_namespace(api: &Api, name: &str) {
    api.apply(
        SETUP,
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
    );
}

fn unique(prefix: &str) -> String {
    prefix
        .chars()
        .chain(std::iter::repeat_with(fastrand::lowercase).take(8))
        .collect()
}
