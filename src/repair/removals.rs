//! The APIs that Kubernetes has removed, or has scheduled for removal.

use crate::k8s::object::group_of;

/// One step: the successor may have been removed since.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Removal {
    /// The minor version of the first Kubernetes without it: 22 for 1.22.
    pub removed_in: u32,
    /// `None` when the kind itself is gone.
    pub successor: Option<&'static str>,
}

const WORKLOADS: &str = "Deployment StatefulSet DaemonSet ReplicaSet ControllerRevision";
const ROLES: &str = "Role ClusterRole RoleBinding ClusterRoleBinding";
const WEBHOOKS: &str = "MutatingWebhookConfiguration ValidatingWebhookConfiguration";
const REVIEWS: &str =
    "SubjectAccessReview LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview";
const FLOW_CONTROL: &str = "FlowSchema PriorityLevelConfiguration";
const POLICIES: &str = "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding";
const MUTATING_POLICIES: &str = "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding";
const DEVICES: &str = "DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice";

/// The version that removed it, the `apiVersion`, its kinds, and the next `apiVersion`, if any.
///
/// The version is `APILifecycleRemoved` in `k8s.io/api`, or else the release whose `register.go`
/// lost the kind. Claims before `resource.k8s.io/v1alpha3` have no successor, since nothing of
/// their spec carries over.
#[rustfmt::skip]
const REMOVALS: &[(u32, &str, &str, &str)] = &[
    (16, "extensions/v1beta1", "Deployment DaemonSet ReplicaSet", "apps/v1"),
    (16, "extensions/v1beta1", "NetworkPolicy", "networking.k8s.io/v1"),
    (16, "extensions/v1beta1", "PodSecurityPolicy", "policy/v1beta1"),
    (16, "apps/v1beta1", WORKLOADS, "apps/v1"),
    (16, "apps/v1beta2", WORKLOADS, "apps/v1"),
    (19, "auditregistration.k8s.io/v1alpha1", "AuditSink", ""),
    (20, "settings.k8s.io/v1alpha1", "PodPreset", ""),
    (21, "batch/v2alpha1", "CronJob", "batch/v1beta1"),
    (21, "flowcontrol.apiserver.k8s.io/v1alpha1", FLOW_CONTROL, "flowcontrol.apiserver.k8s.io/v1beta1"),
    (21, "discovery.k8s.io/v1alpha1", "EndpointSlice", "discovery.k8s.io/v1beta1"),
    (22, "extensions/v1beta1", "Ingress", "networking.k8s.io/v1beta1"),
    (22, "networking.k8s.io/v1beta1", "Ingress IngressClass", "networking.k8s.io/v1"),
    (22, "admissionregistration.k8s.io/v1beta1", WEBHOOKS, "admissionregistration.k8s.io/v1"),
    (22, "apiextensions.k8s.io/v1beta1", "CustomResourceDefinition", "apiextensions.k8s.io/v1"),
    (22, "apiregistration.k8s.io/v1beta1", "APIService", "apiregistration.k8s.io/v1"),
    (22, "authentication.k8s.io/v1beta1", "TokenReview", "authentication.k8s.io/v1"),
    (22, "authorization.k8s.io/v1beta1", REVIEWS, "authorization.k8s.io/v1"),
    (22, "certificates.k8s.io/v1beta1", "CertificateSigningRequest", "certificates.k8s.io/v1"),
    (22, "coordination.k8s.io/v1beta1", "Lease", "coordination.k8s.io/v1"),
    (22, "rbac.authorization.k8s.io/v1alpha1", ROLES, "rbac.authorization.k8s.io/v1"),
    (22, "rbac.authorization.k8s.io/v1beta1", ROLES, "rbac.authorization.k8s.io/v1"),
    (22, "scheduling.k8s.io/v1alpha1", "PriorityClass", "scheduling.k8s.io/v1"),
    (22, "scheduling.k8s.io/v1beta1", "PriorityClass", "scheduling.k8s.io/v1"),
    (22, "storage.k8s.io/v1beta1", "CSIDriver CSINode StorageClass VolumeAttachment", "storage.k8s.io/v1"),
    (24, "storage.k8s.io/v1alpha1", "VolumeAttachment", "storage.k8s.io/v1"),
    (24, "storage.k8s.io/v1alpha1", "CSIStorageCapacity", "storage.k8s.io/v1beta1"),
    (25, "autoscaling/v2beta1", "HorizontalPodAutoscaler", "autoscaling/v2beta2"),
    (25, "batch/v1beta1", "CronJob", "batch/v1"),
    (25, "discovery.k8s.io/v1beta1", "EndpointSlice", "discovery.k8s.io/v1"),
    (25, "events.k8s.io/v1beta1", "Event", "events.k8s.io/v1"),
    (25, "node.k8s.io/v1beta1", "RuntimeClass", "node.k8s.io/v1"),
    (25, "policy/v1beta1", "PodDisruptionBudget", "policy/v1"),
    (25, "policy/v1beta1", "PodSecurityPolicy", ""),
    (26, "autoscaling/v2beta2", "HorizontalPodAutoscaler", "autoscaling/v2"),
    (26, "flowcontrol.apiserver.k8s.io/v1beta1", FLOW_CONTROL, "flowcontrol.apiserver.k8s.io/v1beta2"),
    (27, "storage.k8s.io/v1beta1", "CSIStorageCapacity", "storage.k8s.io/v1"),
    (27, "resource.k8s.io/v1alpha1", "PodScheduling ResourceClaim ResourceClaimTemplate ResourceClass", ""),
    (29, "flowcontrol.apiserver.k8s.io/v1beta2", FLOW_CONTROL, "flowcontrol.apiserver.k8s.io/v1beta3"),
    (29, "networking.k8s.io/v1alpha1", "ClusterCIDR", ""),
    (31, "resource.k8s.io/v1alpha2", "ResourceClass ResourceClaimParameters ResourceClassParameters", ""),
    (31, "resource.k8s.io/v1alpha2", "PodSchedulingContext ResourceClaim ResourceClaimTemplate ResourceSlice", ""),
    (32, "flowcontrol.apiserver.k8s.io/v1beta3", FLOW_CONTROL, "flowcontrol.apiserver.k8s.io/v1"),
    (32, "admissionregistration.k8s.io/v1alpha1", POLICIES, "admissionregistration.k8s.io/v1beta1"),
    (32, "authentication.k8s.io/v1alpha1", "SelfSubjectReview", "authentication.k8s.io/v1beta1"),
    (32, "coordination.k8s.io/v1alpha1", "LeaseCandidate", "coordination.k8s.io/v1alpha2"),
    (32, "resource.k8s.io/v1alpha3", "PodSchedulingContext", ""),
    (33, "authentication.k8s.io/v1beta1", "SelfSubjectReview", "authentication.k8s.io/v1"),
    (33, "networking.k8s.io/v1alpha1", "IPAddress ServiceCIDR", "networking.k8s.io/v1beta1"),
    (34, "admissionregistration.k8s.io/v1beta1", POLICIES, "admissionregistration.k8s.io/v1"),
    (34, "resource.k8s.io/v1alpha3", DEVICES, "resource.k8s.io/v1beta1"),
    (35, "storage.k8s.io/v1alpha1", "VolumeAttributesClass", "storage.k8s.io/v1beta1"),
    (35, "certificates.k8s.io/v1alpha1", "PodCertificateRequest", "certificates.k8s.io/v1beta1"),
    (35, "storagemigration.k8s.io/v1alpha1", "StorageVersionMigration", "storagemigration.k8s.io/v1beta1"),
    (37, "networking.k8s.io/v1beta1", "IPAddress ServiceCIDR", "networking.k8s.io/v1"),
    (37, "storage.k8s.io/v1beta1", "VolumeAttributesClass", "storage.k8s.io/v1"),
    (37, "certificates.k8s.io/v1alpha1", "ClusterTrustBundle", "certificates.k8s.io/v1beta1"),
    (38, "resource.k8s.io/v1beta1", DEVICES, "resource.k8s.io/v1beta2"),
    (38, "admissionregistration.k8s.io/v1alpha1", MUTATING_POLICIES, "admissionregistration.k8s.io/v1beta1"),
    (38, "coordination.k8s.io/v1alpha2", "LeaseCandidate", "coordination.k8s.io/v1beta1"),
    (39, "resource.k8s.io/v1beta2", DEVICES, "resource.k8s.io/v1"),
    (39, "coordination.k8s.io/v1beta1", "LeaseCandidate", ""),
    (39, "resource.k8s.io/v1alpha3", "DeviceTaintRule", "resource.k8s.io/v1beta2"),
    (40, "admissionregistration.k8s.io/v1beta1", MUTATING_POLICIES, "admissionregistration.k8s.io/v1"),
    (40, "certificates.k8s.io/v1beta1", "ClusterTrustBundle PodCertificateRequest", "certificates.k8s.io/v1"),
    (40, "storagemigration.k8s.io/v1beta1", "StorageVersionMigration", "storagemigration.k8s.io/v1"),
    (42, "resource.k8s.io/v1beta2", "DeviceTaintRule", "resource.k8s.io/v1"),
];

pub fn step(api_version: &str, kind: &str) -> Option<Removal> {
    let row = REMOVALS
        .iter()
        .find(|row| row.1 == api_version && row.2.split(' ').any(|known| known == kind))?;
    Some(Removal {
        removed_in: row.0,
        successor: Some(row.3).filter(|successor| !successor.is_empty()),
    })
}

/// When Kubernetes removed this API, and the version that has taken its place in the end.
pub fn removal(api_version: &str, kind: &str) -> Option<Removal> {
    let first = step(api_version, kind)?;
    let later = first.successor.and_then(|next| removal(next, kind));
    Some(later.map_or(first, |later| Removal {
        successor: later.successor,
        ..first
    }))
}

/// Whether Kubernetes itself defines the group, so that no CRD can be behind it.
pub fn is_built_in(group: &str) -> bool {
    !group.contains('.') || REMOVALS.iter().any(|row| group_of(row.1) == group)
}
