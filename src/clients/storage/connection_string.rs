//! How Helm's SQL driver reaches PostgreSQL. It follows `NewConnector` in lib/pq, whose defaults,
//! variables and TLS modes tokio-postgres's own parser does not have.
//!
//! The string holds a password, so no error quotes it.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use openssl::ssl::{SslConnector, SslFiletype, SslMethod, SslVerifyMode};
use openssl::x509::store::X509StoreBuilder;
use percent_encoding::percent_decode_str;
use postgres_openssl::MakeTlsConnector;
use regex::Regex;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;

use crate::util::error::{Error, Result};

pub const VARIABLE: &str = "HELM_DRIVER_SQL_CONNECTION_STRING";

/// The settings of the connection itself, with their variables. Any other goes to the server.
const OWN: [(&str, &str); 15] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslsni", "PGSSLSNI"),
    ("binary_parameters", ""),
    ("fallback_application_name", ""),
];

// No `Debug`: it holds a password.
pub struct ConnectionString {
    settings: BTreeMap<String, String>,
    home: PathBuf,
}

impl ConnectionString {
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let text = variable(VARIABLE).unwrap_or_default();
        let is_url = ["postgres://", "postgresql://"]
            .iter()
            .any(|it| text.starts_with(it));
        let stated = if is_url {
            from_url(&text)
        } else {
            from_words(&text)
        };
        let stated = stated.ok_or_else(|| {
            Error::usage(format!("{VARIABLE} cannot be read"))
                .hint("write it as postgres://USER:PASSWORD@HOST/DATABASE, or as host=HOST user=USER dbname=DATABASE")
        })?;
        let defaults = [
            ("host", "localhost"),
            ("port", "5432"),
            ("sslmode", "require"),
        ];
        let defaults = defaults.map(|(key, value)| (key.to_owned(), value.to_owned()));
        let variables = [("user", "USER")].iter().chain(&OWN);
        let variables =
            variables.filter_map(|(key, name)| Some(((*key).to_owned(), variable(name)?)));
        let all = defaults.into_iter().chain(variables).chain(stated);
        Ok(Self {
            settings: all.filter(|(_, value)| !value.is_empty()).collect(),
            home: variable("HOME").unwrap_or_default().into(),
        })
    }

    fn get(&self, key: &str) -> &str {
        self.settings.get(key).map_or("", String::as_str)
    }

    /// For messages.
    pub fn address(&self) -> String {
        format!("{}:{}", self.get("host"), self.get("port"))
    }

    pub fn config(&self) -> Result<Config> {
        let invalid = |key: &str| Error::usage(format!("the {key} of {VARIABLE} is not valid"));
        let mut config = Config::new();
        config
            .host(self.get("host"))
            .port(self.get("port").parse().map_err(|_| invalid("port"))?);
        config.ssl_mode(match self.get("sslmode") {
            _ if self.get("host").starts_with('/') => SslMode::Disable,
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => {
                return Err(
                    invalid("sslmode").hint("use disable, require, verify-ca or verify-full")
                );
            }
        });
        if let Some(user) = self.settings.get("user") {
            config.user(user);
        }
        if let Some(database) = self.settings.get("dbname") {
            config.dbname(database);
        }
        if let Some(password) = self
            .settings
            .get("password")
            .cloned()
            .or_else(|| self.saved_password())
        {
            config.password(password);
        }
        if let Ok(seconds @ 1..) = self.get("connect_timeout").parse() {
            config.connect_timeout(Duration::from_secs(seconds));
        }
        let options = self.server_options();
        if !options.is_empty() {
            config.options(options);
        }
        Ok(config)
    }

    /// Such as `search_path`, which decides whose tables are read.
    fn server_options(&self) -> String {
        let others = self
            .settings
            .iter()
            .filter(|(key, _)| OWN.iter().all(|(own, _)| own != key));
        let others = others.map(|(key, value)| {
            format!(
                "-c {key}={}",
                value.replace('\\', "\\\\").replace(' ', "\\ ")
            )
        });
        let options = self
            .settings
            .get("options")
            .cloned()
            .into_iter()
            .chain(others);
        options.collect::<Vec<_>>().join(" ")
    }

    /// From `~/.pgpass`, which counts only if nobody else can read it.
    fn saved_password(&self) -> Option<String> {
        let file = self.file("passfile", ".pgpass")?;
        if file.metadata().ok()?.permissions().mode() & 0o077 != 0 {
            return None;
        }
        let host = Some(self.get("host")).filter(|it| !it.starts_with('/'));
        let ours = [
            host.unwrap_or("localhost"),
            self.get("port"),
            self.get("dbname"),
            self.get("user"),
        ];
        password_in(&std::fs::read_to_string(file).ok()?, ours)
    }

    /// The file that a setting names, or else the usual one if it exists.
    fn file(&self, key: &str, in_home: &str) -> Option<PathBuf> {
        let usual = || Some(self.home.join(in_home)).filter(|it| it.is_file());
        self.settings.get(key).map(PathBuf::from).or_else(usual)
    }

    pub fn tls(&self) -> Result<MakeTlsConnector> {
        let unusable = |error| {
            Error::input(format!(
                "the certificates of {VARIABLE} cannot be used: {error}"
            ))
        };
        let mut builder = SslConnector::builder(SslMethod::tls_client()).map_err(unusable)?;
        let (mode, authority) = (self.get("sslmode"), Path::new(self.get("sslrootcert")));
        // `require` checks the authority too, if there is one to check against.
        if !mode.starts_with("verify-") && !authority.is_file() {
            builder.set_verify(SslVerifyMode::NONE);
        } else if !["", "system"].contains(&self.get("sslrootcert")) {
            builder.set_cert_store(X509StoreBuilder::new().map_err(unusable)?.build());
            builder.set_ca_file(authority).map_err(unusable)?;
        }
        let certificate = self.file("sslcert", ".postgresql/postgresql.crt");
        if let Some((certificate, key)) =
            certificate.zip(self.file("sslkey", ".postgresql/postgresql.key"))
        {
            builder
                .set_certificate_chain_file(certificate)
                .map_err(unusable)?;
            builder
                .set_private_key_file(key, SslFiletype::PEM)
                .map_err(unusable)?;
        }
        let (mut connector, checks_name) = (
            MakeTlsConnector::new(builder.build()),
            mode == "verify-full",
        );
        connector.set_callback(move |connection, _| {
            connection.set_verify_hostname(checks_name);
            Ok(())
        });
        Ok(connector)
    }
}

fn from_url(text: &str) -> Option<Vec<(String, String)>> {
    const URL: &str = r"^\w+://(?:(?<user>[^:/?]*)(?::(?<password>[^/?]*))?@)?(?<host>\[[^\]]*\]|[^:/?]*)(?::(?<port>\d*))?(?:/(?<dbname>[^?]*))?(?:\?(?<query>.*))?$";
    let parts = Regex::new(URL).ok()?.captures(text)?;
    let part = |key: &str| {
        let value = percent_decode_str(parts.name(key)?.as_str()).decode_utf8_lossy();
        let value = if key == "host" {
            value.trim_matches(['[', ']'])
        } else {
            &value
        };
        Some((key.to_owned(), value.to_owned()))
    };
    let query = form_urlencoded::parse(parts.name("query").map_or("", |it| it.as_str()).as_bytes());
    let keys = ["user", "password", "host", "port", "dbname"].into_iter();
    Some(keys.filter_map(part).chain(query.into_owned()).collect())
}

fn from_words(text: &str) -> Option<Vec<(String, String)>> {
    let word =
        Regex::new(r"\s*(\w+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|((?:[^\s'\\]|\\.)(?:[^\s\\]|\\.)*|$))")
            .ok()?;
    let pairs = word.captures_iter(text).map(|found| {
        let (_, [key, value]) = found.extract();
        (key.to_owned(), unescaped(value))
    });
    word.replace_all(text, "")
        .trim()
        .is_empty()
        .then(|| pairs.collect())
}

/// `ours` are the host, the port, the database and the user.
fn password_in(file: &str, ours: [&str; 4]) -> Option<String> {
    let line = Regex::new(&format!("^{}(.*)$", r"((?:[^:\\]|\\.)*):".repeat(4))).ok()?;
    file.lines()
        .filter_map(|it| line.captures(it))
        .find_map(|found| {
            let (_, [fields @ .., password]) = found.extract::<5>();
            let fits = |(field, ours): (&&str, &str)| *field == "*" || unescaped(field) == ours;
            fields
                .iter()
                .zip(ours)
                .all(fits)
                .then(|| unescaped(password))
        })
}

fn unescaped(text: &str) -> String {
    let parts = text.split("\\\\").map(|part| part.replace('\\', ""));
    parts.collect::<Vec<_>>().join("\\")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<ConnectionString> {
        let variables = [(VARIABLE, text), ("PGHOST", "other"), ("PGUSER", "ann")];
        ConnectionString::read(|name| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned()))
    }

    #[test]
    fn a_url_and_words_say_the_same_and_beat_the_variables() {
        let url = read("postgresql://bo:a%20b'c@[::1]:6432/helm?search_path=x%20y").unwrap();
        let words =
            read(r"user = bo password='a b\'c' host=::1 port=6432 dbname=helm search_path=x\ y ")
                .unwrap();
        assert!(url.settings == words.settings);
        assert_eq!(
            (url.get("password"), url.address().as_str()),
            ("a b'c", "::1:6432")
        );
        assert_eq!(url.server_options(), r"-c search_path=x\ y");
    }

    #[test]
    fn the_variables_fill_the_gaps_and_tls_is_required() {
        for text in ["", "postgres:///helm"] {
            let found = read(text).unwrap();
            assert_eq!(
                (found.address().as_str(), found.get("user")),
                ("other:5432", "ann")
            );
            assert_eq!(found.config().unwrap().get_ssl_mode(), SslMode::Require);
        }
    }

    #[test]
    fn no_error_quotes_the_string() {
        for text in [
            "hunter2",
            "password='hunter2",
            "postgres://a:hunter2/x@db/helm",
            "port=hunter2",
            "sslmode=hunter2",
        ] {
            let error = read(text).and_then(|it| it.config()).unwrap_err();
            assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
        }
    }

    #[test]
    fn the_first_line_of_the_password_file_that_fits_counts() {
        let file = "# a comment\ndb:5432:helm:bo:one\n*:*:*:ann:t\\:o\n*:*:*:*:three\n";
        assert_eq!(
            password_in(file, ["db", "5432", "helm", "ann"]).unwrap(),
            "t:o"
        );
    }
}
