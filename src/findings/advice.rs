//! The commands that a remedy or a warning tells the user to run.

use super::Findings;
use crate::k8s::api::context::is_in_kubeconfig;
use crate::k8s::object::ObjectId;
use crate::release::ownership::Owner;
use crate::util::text::shell_word;

/// A command of ours for this release, as in `helm drift revert shop -n prod`. `rest` follows the
/// name.
pub fn drift(verb: &str, findings: &Findings, rest: &str) -> String {
    let whereabouts = whereabouts(Some(&findings.namespace), &findings.context).replacen(
        " --context ",
        " --kube-context ",
        1,
    );
    format!(
        "helm drift {verb} {} {}{whereabouts}",
        shell_word(&findings.name),
        shell_word(rest)
    )
}

/// The command that repairs this release's records.
pub fn release_fix(release: &str, namespace: &str, context: &str) -> String {
    format!(
        "kubectl release-fix {}{}",
        shell_word(release),
        whereabouts(Some(namespace), context)
    )
}

/// The command that moves these objects from one release to another.
pub fn hand_over(objects: &[&ObjectId], from: Owner<'_>, to: Owner<'_>, context: &str) -> String {
    let moves = objects
        .iter()
        .map(|id| format!(" --move {}", shell_word(&qualified_name(id))));
    let successor = match to.namespace == from.namespace {
        true => to.release.to_owned(),
        false => format!("{}/{}", to.namespace, to.release),
    };
    format!(
        "{}{} --to {}",
        release_fix(from.release, from.namespace, context),
        moves.collect::<String>(),
        shell_word(&successor)
    )
}

/// `kubectl VERB` for one object.
pub fn kubectl(verb: &str, id: &ObjectId, context: &str) -> String {
    format!(
        "kubectl {verb} {}{}",
        shell_word(&qualified_name(id)),
        whereabouts(id.namespace.as_deref(), context)
    )
}

/// `deployment.apps/web`, since several groups can have a kind of one name.
pub fn qualified_name(id: &ObjectId) -> String {
    format!(
        "{}/{}",
        format!("{}.{}", id.kind.to_lowercase(), id.group()).trim_end_matches('.'),
        id.name
    )
}

/// A pasted command has to reach the cluster that the plan is about, which may not be the current
/// one.
pub fn whereabouts(namespace: Option<&str>, context: &str) -> String {
    let context = Some(context).filter(|context| is_in_kubeconfig(context));
    let flags = [("-n", namespace), ("--context", context)].into_iter();
    flags
        .filter_map(|(flag, value)| Some(format!(" {flag} {}", shell_word(value?))))
        .collect()
}
