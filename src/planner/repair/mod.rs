//! Works out the repair of stored releases, and its undoing.

pub mod apis;
mod diffs;
pub mod ownership;
pub mod rules;
pub mod survey;
pub mod undo;

use std::path::{Path, PathBuf};

use super::writes::{Backup, Write};
use super::{Basis, Plan};
use crate::clients::backups::spool::Spool;
use crate::clients::cluster::Cluster;
use crate::k8s::api::context;
use crate::repair::outcome::Report;
use crate::util::text::shell_word;

pub const RELEASES_AT_ONCE: usize = 8;

pub fn plan(cluster: &Cluster, report: Report, spool: &Spool, backup: Option<Backup>) -> Plan {
    let writes = Write::repair(&report.releases, spool, backup)
        .into_iter()
        .collect();
    Plan::new(cluster, Basis::Repairs(report.into()), writes)
}

/// `invoked_as` is how the user types release-fix, and `kubeconfig` the file that they named.
pub fn backup(
    file: Option<PathBuf>,
    invoked_as: &str,
    cluster: &Cluster,
    kubeconfig: Option<&Path>,
) -> Backup {
    let mut flags = String::new();
    if let Some(kubeconfig) = kubeconfig {
        flags += &format!(
            " --kubeconfig {}",
            shell_word(&kubeconfig.to_string_lossy())
        );
    }
    if context::is_in_kubeconfig(cluster.context()) {
        let flag = if invoked_as.starts_with("helm") {
            "--kube-context"
        } else {
            "--context"
        };
        flags += &format!(" {flag} {}", shell_word(cluster.context()));
    }
    Backup {
        file,
        undo: (format!("{invoked_as} --undo "), flags),
        releases: Vec::new(),
    }
}
