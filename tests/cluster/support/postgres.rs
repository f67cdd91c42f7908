//! A real PostgreSQL on loopback, for Helm's SQL driver.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use super::{Output, Run, Sandbox, tool, wait_for};

/// It offers TLS, and stops when it is dropped. The role `helm` owns the database `helm`.
pub struct Postgres {
    server: Child,
    pub port: u16,
    pub folder: TempDir,
}

/// PostgreSQL refuses to run as root, so root runs it under another id in a user namespace.
fn program(name: &str) -> Command {
    let path = tool("postgresql", "18.6").join(name);
    if !geteuid().is_root() {
        return Command::new(path);
    }
    let mut command = Command::new("unshare");
    command
        .args(["--user", "--map-user=1", "--map-group=1"])
        .arg(path);
    command
}

impl Postgres {
    pub const PASSWORD: &str = "hunter2-of-the-database";

    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let initialize =
            "-D data -U admin --auth-local trust --auth-host scram-sha-256 --no-sync --no-locale";
        program("initdb")
            .args(initialize.split(' '))
            .current_dir(&folder)
            .run()
            .succeeds();
        let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=db -addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.crt";
        Command::new("openssl")
            .args(request.split(' '))
            .current_dir(folder.path().join("data"))
            .run()
            .succeeds();
        let launch = || {
            let port = TcpListener::bind("127.0.0.1:0")
                .unwrap()
                .local_addr()
                .unwrap()
                .port();
            let mut command = program("postgres");
            command
                .args([
                    "-D",
                    "data",
                    "-F",
                    "-l",
                    "-h",
                    "127.0.0.1",
                    "-p",
                    &port.to_string(),
                    "-k",
                ])
                .arg(folder.path());
            (
                command
                    .current_dir(&folder)
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap(),
                port,
            )
        };
        let (mut server, mut port) = launch();
        wait_for("PostgreSQL", || {
            // Another test may have taken the port meanwhile.
            if server.try_wait().unwrap().is_some() {
                (server, port) = launch();
            }
            let mut ready = program("pg_isready");
            (ready
                .args(["-U", "admin", "-p", &port.to_string(), "-h"])
                .arg(folder.path())
                .run()
                .code
                == Some(0))
            .then_some(())
        });
        let postgres = Self {
            server,
            port,
            folder,
        };
        for role in ["helm", "stranger"] {
            postgres.psql(
                "postgres",
                &format!("CREATE ROLE {role} LOGIN PASSWORD '{}'", Self::PASSWORD),
            );
        }
        postgres.psql("postgres", "CREATE DATABASE helm OWNER helm");
        postgres
    }

    fn psql(&self, database: &str, statement: &str) -> Output {
        let mut command = program("psql");
        command.args([
            "-XAt",
            "-U",
            "admin",
            "-p",
            &self.port.to_string(),
            "-c",
            statement,
            "-d",
            database,
            "-h",
        ]);
        command.arg(self.folder.path()).run().succeeds()
    }

    /// The rows, as the administrator sees them.
    pub fn query(&self, statement: &str) -> String {
        self.psql("helm", statement).stdout.trim().to_owned()
    }

    pub fn url(&self, role: &str) -> String {
        format!(
            "postgres://{role}:{}@127.0.0.1:{}/helm",
            Self::PASSWORD,
            self.port
        )
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.server), Signal::INT);
        let _ = self.server.wait();
    }
}

impl Sandbox {
    pub fn with_sql_driver(&self, connection_string: &str) -> Sandbox {
        self.with_variable("HELM_DRIVER", "sql")
            .with_variable("HELM_DRIVER_SQL_CONNECTION_STRING", connection_string)
    }
}
