//! `helm drift watch`: follows drift, and serves it as metrics.

use std::net::{SocketAddr, ToSocketAddrs};

use super::flags::SessionFlags;
use super::revert::refuse_flags_for_helm;
use crate::clients::helm::Args;
use crate::util::error::{Exit, Result};
use crate::watch::{self, Options};

pub const EPILOGUE: &str = "\
It logs a JSON line on stdout when drift appears or goes, and runs until it is stopped.

Examples:
  helm drift watch -n prod
  helm drift watch -A -l team=shop --listen :9753";

#[derive(clap::Args)]
pub struct Watch {
    /// Follow every release in the cluster
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Follow the releases in these namespaces
    #[arg(long, value_name = "NAMESPACE", value_delimiter = ',', conflicts_with = "all_namespaces", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespaces: Vec<String>,
    /// Only releases with these labels
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    /// Where to serve /metrics and /healthz. With only :PORT, on every interface
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9753", value_parser = address)]
    listen: SocketAddr,
    #[command(flatten)]
    session: SessionFlags,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let whole = if text.starts_with(':') {
        format!("0.0.0.0{text}")
    } else {
        text.to_owned()
    };
    whole
        .to_socket_addrs()
        .ok()
        .and_then(|mut found| found.next())
        .ok_or("write HOST:PORT, as in 127.0.0.1:9753")
}

impl Watch {
    pub async fn run(mut self, args: Args) -> Result<Exit> {
        refuse_flags_for_helm(&args, "helm drift watch")?;
        let selector = self.selector.unwrap_or_default().parse()?;
        let session = self.session.open(&args).await?;
        // A mistake in the connection is told at once. Later outages are waited out.
        session.cluster.version().await?;
        session.warn_of_unknown_kinds().await;
        self.namespaces.sort();
        self.namespaces.dedup();
        let namespaces = match &self.namespaces[..] {
            _ if self.all_namespaces => vec![None],
            [] => vec![Some(session.cluster.storage_namespace().to_owned())],
            named => named.iter().cloned().map(Some).collect(),
        };
        match watch::run(
            &session,
            Options {
                namespaces,
                selector,
                listen: self.listen,
            },
        )
        .await? {}
    }
}
