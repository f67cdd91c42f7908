//! Chooses the server and the user by client-go's rules, which differ from kube's own.

use std::path::{Path, PathBuf};

use http::Uri;
use kube::config::{AuthInfo, Cluster, Context, Kubeconfig, KubeconfigError};
use secrecy::ExposeSecret;

use super::access::{Access, environment};
use crate::api::context::IN_CLUSTER;
use crate::error::{Error, Result};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The kubeconfig entries in use, with the flags applied.
pub struct Choice {
    pub context: String,
    pub namespace: String,
    pub server: Uri,
    pub cluster: Cluster,
    pub user: AuthInfo,
}

impl Choice {
    /// Without any password that the address holds.
    pub fn server_for_display(&self) -> String {
        let authority = self.server.authority().and_then(|authority| authority.as_str().rsplit('@').next());
        let path = self.server.path().trim_end_matches('/');
        format!("{}://{}{path}", self.server.scheme_str().unwrap_or_default(), authority.unwrap_or_default())
    }
}

/// Merges the kubeconfig files. The first to state something wins, and only `--kubeconfig` has to exist.
pub fn read(access: &Access) -> Result<Kubeconfig> {
    if let Some(path) = &access.kubeconfig {
        return read_file(path);
    }
    let paths: Vec<PathBuf> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    let mut merged = Kubeconfig::default();
    for path in paths.iter().filter(|path| path.try_exists().unwrap_or(true)) {
        let file = read_file(path)?;
        merged.current_context = merged.current_context.or(file.current_context);
        merged.contexts.extend(file.contexts);
        merged.clusters.extend(file.clusters);
        merged.auth_infos.extend(file.auth_infos);
    }
    Ok(merged)
}

fn read_file(path: &Path) -> Result<Kubeconfig> {
    let mut file = Kubeconfig::read_from(std::path::absolute(path)?).map_err(|error| {
        let cause = match error {
            KubeconfigError::ReadConfig(error, _) => error.to_string(),
            // The parser's own message quotes the lines nearby, which may hold a token.
            KubeconfigError::Parse(error) => match error.location() {
                Some(location) => format!("line {} is not valid", location.line()),
                None => "it is not valid".to_owned(),
            },
            other => other.to_string(),
        };
        Error::new(format!("cannot read the kubeconfig {}: {cause}", path.display()))
            .hint("Correct it, or name another with --kubeconfig.")
    })?;
    file.current_context.take_if(|name| name.is_empty());
    Ok(file)
}

pub fn choose(kubeconfig: &Kubeconfig, access: &Access) -> Result<Choice> {
    let mut context_name = access.context.clone().or_else(|| kubeconfig.current_context.clone());
    let contexts = kubeconfig.contexts.iter().map(|named| (&named.name, &named.context));
    let context: Context = find("context", context_name.as_ref(), true, contexts)?;
    let clusters = kubeconfig.clusters.iter().map(|named| (&named.name, &named.cluster));
    let cluster_name = access.cluster.as_ref().or(Some(&context.cluster)).filter(|name| !name.is_empty());
    let mut cluster = find("cluster", cluster_name, access.cluster.is_some() || access.server.is_none(), clusters)?;
    let users = kubeconfig.auth_infos.iter().map(|named| (&named.name, &named.auth_info));
    let mut user = find("user", access.user.as_ref().or(context.user.as_ref()), access.user.is_some(), users)?;
    drop_empty_settings(&mut cluster, &mut user);

    let mut namespace = access.namespace.clone().or(context.namespace).filter(|name| !name.is_empty());
    if let Some(pod) = Pod::detect() {
        namespace = namespace.or(pod.namespace);
        if context_name.is_none() && cluster.server.is_none() && access.server.is_none() {
            context_name = Some(IN_CLUSTER.to_owned());
            cluster.server = Some(pod.server);
            cluster.certificate_authority = Some(format!("{SERVICE_ACCOUNT}/ca.crt"));
            user.token_file = Some(format!("{SERVICE_ACCOUNT}/token"));
        }
    }
    let is_another_cluster = access.cluster.as_ref().is_some_and(|name| *name != context.cluster);
    let is_another_server = access.server.is_some() && access.server != cluster.server;
    override_cluster(&mut cluster, access);
    override_user(&mut user, access);
    let mut choice = Choice {
        context: context_name.unwrap_or_default(),
        namespace: namespace.unwrap_or_else(|| "default".to_owned()),
        server: server_address(&cluster)?,
        cluster,
        user,
    };
    // Consent that the config gives for a context must not follow its name to another server.
    if is_another_cluster || is_another_server {
        choice.context = choice.server_for_display();
    }
    Ok(choice)
}

fn find<'a, Entry: Clone + Default + 'a>(
    what: &str,
    name: Option<&String>,
    required: bool,
    entries: impl Iterator<Item = (&'a String, &'a Option<Entry>)> + Clone,
) -> Result<Entry> {
    let Some(name) = name else { return Ok(Entry::default()) };
    match entries.clone().find(|(candidate, _)| *candidate == name) {
        Some((_, entry)) => Ok(entry.clone().unwrap_or_default()),
        None if !required => Ok(Entry::default()),
        None => {
            let nearest = entries.map(|(name, _)| name).min_by_key(|known| strsim::levenshtein(known, name));
            Err(Error::new(format!("the kubeconfig has no {what} {name:?}")).hint(match nearest {
                Some(nearest) => format!("The nearest is {nearest:?}. `kubectl config get-{what}s` lists them all."),
                None => "Point KUBECONFIG or --kubeconfig at the file that has it.".to_owned(),
            }))
        }
    }
}

/// To client-go an empty setting is an absent one.
fn drop_empty_settings(cluster: &mut Cluster, user: &mut AuthInfo) {
    let texts = [
        &mut cluster.server,
        &mut cluster.certificate_authority_data,
        &mut cluster.proxy_url,
        &mut cluster.tls_server_name,
        &mut user.client_certificate_data,
        &mut user.username,
        &mut user.impersonate,
        &mut user.impersonate_uid,
    ];
    for text in texts {
        text.take_if(|text| text.is_empty());
    }
    // kube has resolved an empty path to the kubeconfig's folder.
    for path in
        [&mut cluster.certificate_authority, &mut user.client_certificate, &mut user.client_key, &mut user.token_file]
    {
        path.take_if(|path| path.ends_with('/'));
    }
    for secret in [&mut user.token, &mut user.client_key_data] {
        secret.take_if(|secret| secret.expose_secret().is_empty());
    }
}

fn override_cluster(cluster: &mut Cluster, access: &Access) {
    if access.insecure || access.ca_file.is_some() {
        cluster.insecure_skip_tls_verify = Some(access.insecure);
        cluster.certificate_authority = access.ca_file.as_ref().map(|path| path.display().to_string());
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
        Error::new("no cluster is configured")
            .hint("Set KUBECONFIG, give --kubeconfig, or choose a context with `kubectl config use-context`.")
    })?;
    let address = if server.contains("://") { server.parse() } else { format!("http://{server}").parse::<Uri>() };
    address.ok().filter(|address| matches!(address.scheme_str(), Some("http" | "https"))).ok_or_else(|| {
        Error::new(format!("{server:?} is not the address of an API server")).hint("Write it like https://host:6443.")
    })
}

/// What a process inside a cluster is told about that cluster.
struct Pod {
    server: String,
    namespace: Option<String>,
}

impl Pod {
    fn detect() -> Option<Self> {
        let (host, port) = (environment("KUBERNETES_SERVICE_HOST")?, environment("KUBERNETES_SERVICE_PORT")?);
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        let mounted = || std::fs::read_to_string(format!("{SERVICE_ACCOUNT}/namespace")).ok();
        Path::new(SERVICE_ACCOUNT).join("token").is_file().then(|| Self {
            server: format!("https://{host}:{port}"),
            namespace: environment("POD_NAMESPACE").or_else(mounted).map(|name| name.trim().to_owned()),
        })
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
        flags.iter().for_each(|(flag, value)| assert_eq!(access.set(flag, value), Ok(true)));
        choose(&Kubeconfig::from_yaml(KUBECONFIG).unwrap(), &access)
    }

    #[test]
    fn the_current_context_gives_server_and_namespace() {
        let choice = chosen(&[]).unwrap();
        assert_eq!(choice.server_for_display(), "https://one.test/k8s");
        assert_eq!((choice.context.as_str(), choice.namespace.as_str()), ("one", "shop"));
        assert_eq!(choice.user.impersonate, None);
    }

    #[test]
    fn another_server_does_not_go_by_the_contexts_name() {
        assert_eq!(chosen(&[("server", "https://two.test")]).unwrap().context, "https://two.test");
        assert_eq!(chosen(&[("cluster", "one")]).unwrap().context, "one");
    }

    #[test]
    fn a_flag_displaces_the_settings_that_would_contradict_it() {
        let flags =
            [("server", "https://two.test"), ("insecure-skip-tls-verify", "true"), ("token", "t"), ("as-group", "new")];
        let Choice { cluster, user, .. } = chosen(&flags).unwrap();
        assert_eq!((cluster.tls_server_name, cluster.certificate_authority_data, user.token_file), (None, None, None));
        assert_eq!(user.impersonate_groups.unwrap(), ["new"]);
    }

    #[test]
    fn a_name_that_is_not_there_never_falls_back_to_another() {
        for (flag, value, message) in [
            ("context", "one-", "the kubeconfig has no context \"one-\""),
            ("context", "dangling", "the kubeconfig has no cluster \"gone\""),
            ("user", "two", "the kubeconfig has no user \"two\""),
        ] {
            assert_eq!(chosen(&[(flag, value)]).err().unwrap().message, message);
        }
    }

    #[test]
    fn a_broken_kubeconfig_is_not_quoted() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "users:\n- name: a\n  user: hunter2\n").unwrap();
        let message = read_file(file.path()).unwrap_err().message;
        assert!(message.ends_with("line 3 is not valid") && !message.contains("hunter2"), "{message}");
    }
}
