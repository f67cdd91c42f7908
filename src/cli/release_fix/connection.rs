//! The connection flags of release-fix, which it takes in kubectl's spelling and in Helm's.

use clap::{Arg, ArgAction, ArgMatches, Command};

use crate::clients::cluster::Access;
use crate::util::error::Result;

/// kubectl's name, Helm's name, the value's name and the help.
#[rustfmt::skip]
const CONNECTION_FLAGS: [(&str, Option<&str>, &str, &str); 15] = [
    ("namespace", None, "NAMESPACE", "The namespace"),
    ("context", Some("kube-context"), "CONTEXT", "The kubeconfig context"),
    ("kubeconfig", None, "FILE", "The kubeconfig file"),
    ("cluster", None, "NAME", "The kubeconfig cluster"),
    ("user", None, "NAME", "The kubeconfig user"),
    ("server", Some("kube-apiserver"), "URL", "The API server"),
    ("token", Some("kube-token"), "TOKEN", "A bearer token"),
    ("as", Some("kube-as-user"), "USER", "The user to impersonate"),
    ("as-group", Some("kube-as-group"), "GROUP", "A group to impersonate"),
    ("as-uid", None, "UID", "The UID to impersonate"),
    ("certificate-authority", Some("kube-ca-file"), "FILE", "The certificate authority"),
    ("client-certificate", None, "FILE", "The client certificate"),
    ("client-key", None, "FILE", "The client key"),
    ("tls-server-name", Some("kube-tls-server-name"), "NAME", "The name in the server's certificate"),
    ("qps", None, "NUMBER", "The most requests to send in a second"),
];
const INSECURE: &str = "insecure-skip-tls-verify";

/// Each flag that was given, with its value.
pub struct ConnectionFlags(Vec<(&'static str, String)>);

impl ConnectionFlags {
    pub fn on_top_of(&self, mut access: Access) -> Result<Access> {
        self.0
            .iter()
            .try_for_each(|(name, value)| access.set(name, value).map(drop))?;
        Ok(access)
    }
}

impl clap::Args for ConnectionFlags {
    fn augment_args(command: Command) -> Command {
        let connection = CONNECTION_FLAGS.map(|(name, alias, value, help)| {
            let short = [("namespace", 'n'), ("server", 's')]
                .into_iter()
                .find(|(long, _)| *long == name);
            let flag = Arg::new(name)
                .long(name)
                .aliases(alias)
                .short(short.map(|(_, short)| short));
            flag.value_name(value).help(help).action(ArgAction::Append)
        });
        let insecure = Arg::new(INSECURE)
            .long(INSECURE)
            .alias("kube-insecure-skip-tls-verify")
            .value_name("BOOL");
        let insecure = insecure
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true");
        command
            .next_help_heading("Connection")
            .args(connection)
            .arg(insecure.help("Don't check the server's certificate"))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for ConnectionFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let names = CONNECTION_FLAGS.iter().map(|flag| flag.0).chain([INSECURE]);
        let given = |name| {
            matches
                .get_many::<String>(name)
                .into_iter()
                .flatten()
                .map(move |value| (name, value.clone()))
        };
        Ok(Self(names.flat_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| self.0.extend(given.0))
    }
}
