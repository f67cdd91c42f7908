//! Runs a kubeconfig's credential plugin. kube would run it three times, and let it read a piped
//! stdin.
//!
//! See `refreshCredsLocked` in client-go's `plugin/pkg/client/auth/exec/exec.go`.

use std::io::IsTerminal;
use std::process::Stdio;

use kube::config::{Cluster, ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::k8s::yaml;
use crate::os::log;
use crate::util::error::{Error, Result};

/// The `status` of an `ExecCredential`. A field that is null or empty is absent.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Issued {
    #[serde(default, deserialize_with = "unless_empty")]
    pub token: Option<String>,
    #[serde(default, deserialize_with = "unless_empty")]
    pub client_certificate_data: Option<String>,
    #[serde(default, deserialize_with = "unless_empty")]
    pub client_key_data: Option<String>,
    pub expiration_timestamp: Option<String>,
}

fn unless_empty<'de, Source: Deserializer<'de>>(
    source: Source,
) -> Result<Option<String>, Source::Error> {
    Ok(Option::<String>::deserialize(source)?.filter(|text| !text.is_empty()))
}

pub async fn run(plugin: &ExecConfig, cluster: &Cluster) -> Result<Issued> {
    let program = plugin.command.as_deref().unwrap_or_default();
    let failed = |what: &str| {
        Error::cluster(format!(
            "the kubeconfig's credential plugin {program} {what}"
        ))
    };
    let interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never)
        && std::io::stdin().is_terminal();
    if !interactive && plugin.interactive_mode == Some(ExecInteractiveMode::Always) {
        return Err(
            failed("needs a terminal").hint("Run this on a terminal, with nothing piped in.")
        );
    }

    let mut request = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": interactive}});
    if plugin.provide_cluster_info {
        let described = ExecAuthCluster::try_from(cluster)
            .map_err(|error| Error::cluster(error.to_string()))?;
        request["spec"]["cluster"] = json!(described);
    }
    let variables = plugin
        .env
        .iter()
        .flatten()
        .filter_map(|entry| entry.get("name").zip(entry.get("value")));
    // Its arguments may hold a client secret, under any name.
    let log_end = log::child(&std::process::Command::new(program));
    let child = Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if interactive {
            Stdio::inherit()
        } else {
            Stdio::null()
        })
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| {
            failed(&format!("did not start: {error}")).hint(
                plugin
                    .install_hint
                    .as_deref()
                    .unwrap_or("Install it, or put its folder on PATH.")
                    .trim(),
            )
        })?;
    let output = child.wait_with_output().await?;
    log_end(output.status);
    if !output.status.success() {
        return Err(
            failed(&format!("failed ({})", output.status)).hint("Log in to the cluster again.")
        );
    }
    // Neither the output nor the parser's complaint is shown: both may hold the credential.
    let hint = "It has to print an ExecCredential on stdout.";
    match decode(&output.stdout) {
        Some(issued)
            if issued.client_certificate_data.is_some() != issued.client_key_data.is_some() =>
        {
            Err(failed("printed only one of a certificate and its key").hint(hint))
        }
        Some(issued) if issued.token.is_some() || issued.client_key_data.is_some() => Ok(issued),
        _ => Err(failed("printed no token or certificate").hint(hint)),
    }
}

/// client-go takes JSON or YAML, and the last of a repeated key.
fn decode(printed: &[u8]) -> Option<Issued> {
    let text = encoding_rs::UTF_8.decode(printed).0;
    let credential: Value = serde_json::from_str(&text)
        .or_else(|_| yaml::parse(&text))
        .ok()?;
    Issued::deserialize(credential.get("status")?).ok()
}
