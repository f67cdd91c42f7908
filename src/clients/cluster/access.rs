//! The connection flags of Helm and kubectl.
//!
//! See `AddFlags` in Helm's `pkg/cli/environment.go`.

use std::path::PathBuf;
use std::time::Duration;

use crate::clients::helm::{Args, parse_bool};
use crate::util::error::{Error, Result};

/// What the user said about how to reach the cluster. Whatever is unset comes from the kubeconfig.
// No `Debug`: it holds a token.
#[derive(Default, Clone)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub cluster: Option<String>,
    pub user: Option<String>,
    pub namespace: Option<String>,
    /// Where the release records are, if not with the objects.
    pub storage_namespace: Option<String>,
    pub server: Option<String>,
    pub token: Option<String>,
    pub as_user: Option<String>,
    pub as_uid: Option<String>,
    pub tls_server_name: Option<String>,
    pub as_groups: Vec<String>,
    pub ca_file: Option<PathBuf>,
    pub client_certificate: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    pub insecure: bool,
    /// Zero means no limit, as in kubectl.
    pub request_timeout: Option<Duration>,
    pub qps: Option<f64>,
}

const HELM_VARIABLES: [(&str, &str); 9] = [
    ("HELM_NAMESPACE", "namespace"),
    ("HELM_KUBECONTEXT", "kube-context"),
    ("HELM_KUBEAPISERVER", "kube-apiserver"),
    ("HELM_KUBETOKEN", "kube-token"),
    ("HELM_KUBEASUSER", "kube-as-user"),
    ("HELM_KUBECAFILE", "kube-ca-file"),
    ("HELM_KUBETLS_SERVER_NAME", "kube-tls-server-name"),
    (
        "HELM_KUBEINSECURE_SKIP_TLS_VERIFY",
        "kube-insecure-skip-tls-verify",
    ),
    ("HELM_QPS", "qps"),
];

impl Access {
    /// The flags that Helm took from the command line and handed on as variables.
    pub fn from_helm_env() -> Self {
        Self::from_helm_variables(environment)
    }

    /// As above, with the connection flags that are still in the arguments on top.
    pub fn from_helm_args(args: &Args) -> Result<Self> {
        let mut access = Self::from_helm_env();
        // Helm's --ca-file, --username and the like are for the chart's repository.
        let is_for_cluster =
            |flag: &str| flag.starts_with("kube") || ["namespace", "qps"].contains(&flag);
        for (flag, value) in args.flags().filter(|(flag, _)| is_for_cluster(flag)) {
            access.set(flag, value)?;
        }
        Ok(access)
    }

    fn from_helm_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let mut access = Self::default();
        for (name, flag) in HELM_VARIABLES {
            if let Some(value) = variable(name) {
                // Helm, too, passes over a variable that it cannot parse.
                let _ = access.set(flag, &value);
            }
        }
        variable("HELM_KUBEASGROUPS")
            .unwrap_or_default()
            .split(',')
            .for_each(|group| access.add_group(group));
        access
    }

    /// Takes a long flag, without its dashes, in Helm's or kubectl's spelling. False when it is no
    /// connection flag.
    pub fn set(&mut self, flag: &str, value: &str) -> Result<bool> {
        let text = Some(value.to_owned()).filter(|value| !value.is_empty());
        let invalid = |expected| Error::usage(format!("--{flag} takes {expected}, not {value:?}"));
        match flag {
            "kubeconfig" => self.kubeconfig = text.map(PathBuf::from),
            "namespace" => self.namespace = text,
            "kube-context" | "context" => self.context = text,
            "cluster" => self.cluster = text,
            "user" => self.user = text,
            "kube-apiserver" | "server" => self.server = text,
            "kube-token" | "token" => self.token = text,
            "kube-as-user" | "as" => self.as_user = text,
            "kube-as-group" | "as-group" => self.add_group(value),
            "as-uid" => self.as_uid = text,
            "kube-ca-file" | "certificate-authority" => self.ca_file = text.map(PathBuf::from),
            "client-certificate" => self.client_certificate = text.map(PathBuf::from),
            "client-key" => self.client_key = text.map(PathBuf::from),
            "kube-tls-server-name" | "tls-server-name" => self.tls_server_name = text,
            "kube-insecure-skip-tls-verify" | "insecure-skip-tls-verify" => {
                self.insecure = parse_bool(value).ok_or_else(|| invalid("true or false"))?;
            }
            "qps" => {
                let qps: f64 = value
                    .parse()
                    .map_err(|_| invalid("a number of requests a second"))?;
                self.qps = (qps > 0.0).then_some(qps);
            }
            "request-timeout" => {
                let timeout = value
                    .parse()
                    .map(Duration::from_secs)
                    .or_else(|_| parse_duration(value));
                self.request_timeout =
                    Some(timeout.map_err(|error| error.context("--request-timeout"))?);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// The flags that name a certificate or a key.
    pub(super) fn files(&mut self) -> [&mut Option<PathBuf>; 3] {
        [
            &mut self.ca_file,
            &mut self.client_certificate,
            &mut self.client_key,
        ]
    }

    /// Helm hands every group on twice.
    fn add_group(&mut self, group: &str) {
        if !group.is_empty() && !self.as_groups.iter().any(|known| known == group) {
            self.as_groups.push(group.to_owned());
        }
    }
}

/// A variable that is set and not empty.
pub(super) fn environment(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Reads a duration as Go writes it: `300ms`, `1.5h`, `2m30s`, `0`.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let duration = text
        .parse::<kube::core::Duration>()
        .ok()
        .filter(|duration| !duration.is_negative());
    // kube, unlike Go, takes nothing at all for zero, and has no upper limit.
    let duration = duration.map(Duration::from).filter(|it| {
        text.contains(|it: char| it.is_ascii_digit()) && it.as_nanos() <= i64::MAX as u128
    });
    duration.ok_or_else(|| {
        Error::usage(format!("{text:?} is not a duration")).hint("Write it like 30s, 5m or 1h30m.")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_in_go() {
        for (text, milliseconds) in [
            ("0", 0),
            ("300ms", 300),
            ("1.5h", 5_400_000),
            ("2m30s", 150_000),
            ("+.5s", 500),
        ] {
            assert_eq!(
                parse_duration(text),
                Ok(Duration::from_millis(milliseconds)),
                "{text}"
            );
        }
        for text in [
            "",
            "5",
            "s",
            "-1s",
            "1d",
            "1m5",
            "1..2s",
            "1 s",
            "9999999999h",
        ] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn helm_variables_arrive_with_defaults_and_doubled_groups() {
        let access = Access::from_helm_variables(|name| match name {
            "HELM_KUBEASGROUPS" => Some("a,b,a,b".into()),
            "HELM_QPS" => Some("0.00".into()),
            "HELM_KUBEINSECURE_SKIP_TLS_VERIFY" => Some("maybe".into()),
            "HELM_KUBECONTEXT" => Some("eu-1".into()),
            _ => None,
        });
        assert_eq!(access.as_groups, ["a", "b"]);
        assert_eq!(
            (access.qps, access.insecure, access.context.as_deref()),
            (None, false, Some("eu-1"))
        );
    }

    #[test]
    fn flags_are_taken_refused_or_left_to_the_caller() {
        let mut access = Access::default();
        assert_eq!(access.set("request-timeout", "7"), Ok(true));
        assert_eq!(access.request_timeout, Some(Duration::from_secs(7)));
        assert_eq!(access.set("values", "a.yaml"), Ok(false));
        assert_eq!(
            access.set("qps", "fast").unwrap_err().message,
            "--qps takes a number of requests a second, not \"fast\""
        );
    }
}
