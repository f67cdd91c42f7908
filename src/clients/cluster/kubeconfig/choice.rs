//! Chooses the server and the user by the rules of client-go's `tools/clientcmd/client_config.go`.

use std::path::Path;

use http::Uri;
use kube::config::{AuthInfo, Cluster};

use super::entries::{self, Fields};
use super::{Entries, Kubeconfig, TokenHome};
use crate::clients::cluster::access::{Access, environment};
use crate::k8s::api::context::IN_CLUSTER;
use crate::util::error::{Error, Result};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The kubeconfig entries in use, with the flags applied.
pub struct Choice {
    pub context: String,
    pub namespace: String,
    pub server: Uri,
    pub cluster: Cluster,
    pub user: AuthInfo,
    /// Where the user is defined, for an auth provider to save its tokens.
    pub token_home: Option<TokenHome>,
}

impl Choice {
    /// Without any password that the address holds.
    pub fn server_for_display(&self) -> String {
        let authority = self
            .server
            .authority()
            .and_then(|authority| authority.as_str().rsplit('@').next());
        let path = self.server.path().trim_end_matches('/');
        format!(
            "{}://{}{path}",
            self.server.scheme_str().unwrap_or_default(),
            authority.unwrap_or_default()
        )
    }
}

/// What the flags and the context name.
#[derive(Default)]
pub struct Names {
    context: Option<String>,
    pub cluster: Option<String>,
    pub user: Option<String>,
    namespace: Option<String>,
    /// A flag names a cluster that is not the context's.
    is_another_cluster: bool,
}

impl Names {
    pub fn of(kubeconfig: &Kubeconfig, access: &Access) -> Result<Self> {
        let name = access
            .context
            .clone()
            .or_else(|| kubeconfig.current_context.clone());
        let context = find(
            "context",
            name.as_ref(),
            true,
            &kubeconfig.contexts,
            entries::context,
        )?;
        Ok(Self {
            context: name,
            is_another_cluster: access.cluster.is_some() && access.cluster != context.cluster,
            cluster: access.cluster.clone().or(context.cluster),
            user: access.user.clone().or(context.user),
            namespace: access.namespace.clone().or(context.namespace),
        })
    }
}

pub fn choose(kubeconfig: &Kubeconfig, access: &Access) -> Result<Choice> {
    choose_in(Pod::detect(), kubeconfig, access)
}

fn choose_in(pod: Option<Pod>, kubeconfig: &Kubeconfig, access: &Access) -> Result<Choice> {
    let names = Names::of(kubeconfig, access)?;
    let needs_cluster = access.cluster.is_some() || (access.server.is_none() && pod.is_none());
    let mut cluster = find(
        "cluster",
        names.cluster.as_ref(),
        needs_cluster,
        &kubeconfig.clusters,
        entries::cluster,
    )?;
    let mut user = find(
        "user",
        names.user.as_ref(),
        access.user.is_some(),
        &kubeconfig.users,
        entries::user,
    )?;
    let is_another_server = access.server.is_some() && access.server != cluster.server;
    override_cluster(&mut cluster, access);
    override_user(&mut user, access);

    let namespace = names.namespace.or_else(|| pod.as_ref()?.namespace.clone());
    let mut context = names.context.unwrap_or_default();
    if let Some(pod) = pod.filter(|_| cluster.server.is_none()) {
        (cluster, user) = pod.service_account(&user, access)?;
        IN_CLUSTER.clone_into(&mut context);
    }
    cluster.server = cluster.server.or_else(|| environment("KUBERNETES_MASTER"));
    let mut choice = Choice {
        context,
        namespace: namespace.unwrap_or_else(|| "default".to_owned()),
        server: server_address(&cluster)?,
        token_home: names
            .user
            .and_then(|name| Some(TokenHome::of(&name, kubeconfig.users.get(&name)?))),
        cluster,
        user,
    };
    // Consent that the config gives for a context must not follow its name to another server.
    if names.is_another_cluster || is_another_server {
        choice.context = choice.server_for_display();
    }
    Ok(choice)
}

fn find<Decoded: Default>(
    what: &str,
    name: Option<&String>,
    required: bool,
    entries: &Entries,
    decode: fn(Fields) -> Result<Decoded>,
) -> Result<Decoded> {
    let Some(name) = name else {
        return Ok(Decoded::default());
    };
    match entries.get(name) {
        Some(entry) => Fields::of(what, &entry.settings)
            .and_then(decode)
            .map_err(|error| {
                error
                    .context(format!("cannot use the kubeconfig's {what} {name:?}"))
                    .hint("Correct it, or use another context.")
            }),
        None if !required => Ok(Decoded::default()),
        None => {
            let nearest = entries
                .keys()
                .min_by_key(|known| strsim::levenshtein(known, name));
            Err(Error::input(format!("the kubeconfig has no {what} {name:?}")).hint(match nearest {
                Some(nearest) => format!("The nearest is {nearest:?}. `kubectl config get-{what}s` lists them all."),
                None => "Point KUBECONFIG or --kubeconfig at the file that has it.".to_owned(),
            }))
        }
    }
}

fn override_cluster(cluster: &mut Cluster, access: &Access) {
    if access.insecure || access.ca_file.is_some() {
        cluster.insecure_skip_tls_verify = Some(access.insecure);
        cluster.certificate_authority = access
            .ca_file
            .as_ref()
            .map(|path| path.display().to_string());
        cluster.certificate_authority_data = None;
    }
    // The kubeconfig's name for the certificate belongs to the kubeconfig's server.
    if access.server.is_some() || access.tls_server_name.is_some() {
        cluster.tls_server_name.clone_from(&access.tls_server_name);
    }
    cluster.server = access.server.clone().or(cluster.server.take());
}

fn override_user(user: &mut AuthInfo, access: &Access) {
    if let Some(token) = &access.token {
        user.token = Some(token.as_str().into());
        user.token_file = None;
    }
    if let Some(path) = &access.client_certificate {
        user.client_certificate = Some(path.display().to_string());
        user.client_certificate_data = None;
    }
    if let Some(path) = &access.client_key {
        user.client_key = Some(path.display().to_string());
        user.client_key_data = None;
    }
    user.impersonate = access.as_user.clone().or(user.impersonate.take());
    user.impersonate_uid = access.as_uid.clone().or(user.impersonate_uid.take());
    if !access.as_groups.is_empty() {
        user.impersonate_groups = Some(access.as_groups.clone());
    }
}

fn server_address(cluster: &Cluster) -> Result<Uri> {
    let server = cluster.server.as_deref().ok_or_else(|| {
        Error::input("no cluster is configured")
            .hint("Set KUBECONFIG, give --kubeconfig, or choose a context with `kubectl config use-context`.")
    })?;
    let address = if server.contains("://") {
        server.parse()
    } else {
        format!("http://{server}").parse::<Uri>()
    };
    address
        .ok()
        .filter(|address| matches!(address.scheme_str(), Some("http" | "https")))
        .ok_or_else(|| {
            Error::input(format!("{server:?} is not the address of an API server"))
                .hint("Write it like https://host:6443.")
        })
}

/// What a process inside a cluster is told about that cluster.
struct Pod {
    server: String,
    namespace: Option<String>,
}

impl Pod {
    fn detect() -> Option<Self> {
        let (host, port) = (
            environment("KUBERNETES_SERVICE_HOST")?,
            environment("KUBERNETES_SERVICE_PORT")?,
        );
        let host = if host.contains(':') {
            format!("[{host}]")
        } else {
            host
        };
        let mounted = || std::fs::read_to_string(format!("{SERVICE_ACCOUNT}/namespace")).ok();
        Path::new(SERVICE_ACCOUNT)
            .join("token")
            .is_file()
            .then(|| Self {
                server: format!("https://{host}:{port}"),
                namespace: (environment("POD_NAMESPACE").or_else(mounted))
                    .map(|name| name.trim().to_owned())
                    .filter(|name| !name.is_empty()),
            })
    }

    /// client-go's `inClusterClientConfig`, which heeds the flags for a token and an authority, and
    /// no others.
    fn service_account(self, stated: &AuthInfo, access: &Access) -> Result<(Cluster, AuthInfo)> {
        // Going on as the service account itself would use rights that the user asked to do
        // without.
        if stated.impersonate.is_some() {
            return Err(Error::input("Helm and kubectl cannot impersonate with a pod's service account alone")
                .hint("Give a kubeconfig that names the server and the token file, or leave the impersonation out."));
        }
        let authority = access
            .ca_file
            .as_ref()
            .map(|path| path.display().to_string());
        let cluster = Cluster {
            server: Some(self.server),
            certificate_authority: authority.or_else(|| Some(format!("{SERVICE_ACCOUNT}/ca.crt"))),
            ..Cluster::default()
        };
        let user = AuthInfo {
            token: access.token.as_deref().map(Into::into),
            token_file: access
                .token
                .is_none()
                .then(|| format!("{SERVICE_ACCOUNT}/token")),
            ..AuthInfo::default()
        };
        Ok((cluster, user))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KUBECONFIG: &str = r#"
current-context: one
contexts:
  - {name: one, context: {cluster: one, user: one, namespace: shop}}
  - {name: dangling, context: {cluster: gone}}
clusters:
  - name: one
    cluster: {server: "https://me:hunter2@one.test/k8s/", tls-server-name: inner, certificate-authority-data: Cg==}
users: [{name: one, user: {tokenFile: /token, as: "", as-groups: [old]}}]
"#;

    fn chosen(flags: &[(&str, &str)]) -> Result<Choice> {
        let mut access = Access::default();
        flags
            .iter()
            .for_each(|(flag, value)| assert_eq!(access.set(flag, value), Ok(true)));
        choose_in(None, &Kubeconfig::from_yaml(KUBECONFIG).unwrap(), &access)
    }

    #[test]
    fn the_current_context_gives_server_and_namespace() {
        let choice = chosen(&[]).unwrap();
        assert_eq!(choice.server_for_display(), "https://one.test/k8s");
        assert_eq!(
            (choice.context.as_str(), choice.namespace.as_str()),
            ("one", "shop")
        );
        assert_eq!(choice.user.impersonate, None);
    }

    #[test]
    fn another_server_does_not_go_by_the_contexts_name() {
        assert_eq!(
            chosen(&[("server", "https://two.test")]).unwrap().context,
            "https://two.test"
        );
        assert_eq!(chosen(&[("cluster", "one")]).unwrap().context, "one");
    }

    #[test]
    fn a_flag_displaces_the_settings_that_would_contradict_it() {
        let flags = [
            ("server", "https://two.test"),
            ("insecure-skip-tls-verify", "true"),
            ("token", "t"),
            ("as-group", "new"),
        ];
        let Choice { cluster, user, .. } = chosen(&flags).unwrap();
        assert_eq!(
            (
                cluster.tls_server_name,
                cluster.certificate_authority_data,
                user.token_file
            ),
            (None, None, None)
        );
        assert_eq!(user.impersonate_groups.unwrap(), ["new"]);
    }

    #[test]
    fn a_name_that_is_not_there_never_falls_back_to_another() {
        for (flag, value, message) in [
            ("context", "one-", "the kubeconfig has no context \"one-\""),
            (
                "context",
                "dangling",
                "the kubeconfig has no cluster \"gone\"",
            ),
            ("user", "two", "the kubeconfig has no user \"two\""),
        ] {
            assert_eq!(chosen(&[(flag, value)]).err().unwrap().message, message);
        }
    }
}
