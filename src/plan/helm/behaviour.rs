//! Where Helm's versions differ. Nothing else in `plan` looks at a version number.
//!
//! The differences lie in Helm's `pkg/kube/client.go` and `pkg/action`. The libraries are those of
//! its `go.mod`.

use crate::util::helm_version::Version;

/// The oldest supported Helm, and the newest minor versions whose source or behaviour was checked.
const OLDEST: Version = Version::new(3, 14, 0);
const NEWEST_MINOR_OF_3: u32 = 22;
const NEWEST_MINOR_OF_4: u32 = 3;

/// From each Helm version on, the minor version of the Kubernetes packages that it is compiled
/// with.
const LIBRARIES: [(Version, u32); 13] = [
    (Version::new(3, 0, 0), 29),
    (Version::new(3, 15, 0), 30),
    (Version::new(3, 16, 0), 31),
    (Version::new(3, 17, 0), 32),
    (Version::new(3, 18, 0), 33),
    (Version::new(3, 19, 0), 34),
    (Version::new(3, 20, 0), 35),
    (Version::new(3, 21, 2), 36),
    (Version::new(3, 22, 0), 37),
    (Version::new(4, 0, 0), 34),
    (Version::new(4, 1, 0), 35),
    (Version::new(4, 2, 0), 36),
    (Version::new(4, 3, 0), 37),
];

/// What a stored object must share with a new one, besides kind, namespace and name, to be the same
/// object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Matching {
    Nothing,
    Group,
    GroupAndVersion,
}

#[derive(Debug, Clone, Copy)]
pub struct Behaviour {
    pub version: Version,
    /// The Kubernetes minor version whose types it computes patches from.
    pub library: u32,
    pub matching: Matching,
    pub has_server_side_apply: bool,
    pub has_take_ownership: bool,
    /// `upgrade --install` hands neither `--server-side` nor `--force-conflicts` on to an install.
    pub upgrade_drops_apply_flags: bool,
    /// `upgrade --install` installs over a release that was uninstalled with its history kept.
    pub upgrade_reinstalls: bool,
    /// An upgrade or a rollback creates with a plain POST, even where it applies server-side.
    pub updates_create_client_side: bool,
    /// Moving the field manager of an adopted object spoils the apply that follows.
    pub cannot_adopt_and_migrate: bool,
    /// It lets an object with only a `generateName` past its ownership check, and refuses one with
    /// a name too.
    pub knows_generate_name: bool,
    /// An uninstall leaves the objects that are not marked as the release's.
    pub uninstall_checks_ownership: bool,
    /// `install --take-ownership` patches a custom resource against the live object.
    pub adopts_custom_resources_on_install: bool,
    /// One null label or annotation drops the whole map, instead of becoming "".
    pub null_drops_metadata_map: bool,
    /// An object that exists, but is not in the old manifest, is patched from its live state
    /// instead of failing.
    pub patches_from_live: bool,
    pub fails_on_refused_delete: bool,
    /// A JSON merge patch passes its numbers through a float.
    pub rounds_patch_numbers: bool,
}

impl Behaviour {
    pub fn of(version: Version) -> Self {
        let from = |major, minor, patch| version >= Version::new(major, minor, patch);
        let matching = if !from(3, 17, 1) {
            Matching::Nothing
        } else if from(4, 0, 0) && !from(4, 1, 1) {
            Matching::GroupAndVersion
        } else {
            Matching::Group
        };
        Self {
            version,
            library: LIBRARIES
                .iter()
                .rev()
                .find(|(first, _)| version >= *first)
                .map_or(29, |(_, minor)| *minor),
            matching,
            has_server_side_apply: from(4, 0, 0),
            has_take_ownership: from(3, 17, 0),
            upgrade_drops_apply_flags: from(4, 0, 0) && !from(4, 0, 5),
            upgrade_reinstalls: from(3, 14, 4),
            cannot_adopt_and_migrate: from(4, 0, 0) && !from(4, 0, 1),
            updates_create_client_side: from(4, 0, 0) && !from(4, 0, 1),
            knows_generate_name: from(4, 1, 2),
            uninstall_checks_ownership: from(4, 3, 0),
            adopts_custom_resources_on_install: from(3, 18, 0),
            null_drops_metadata_map: !from(3, 18, 0),
            patches_from_live: from(4, 2, 0)
                || from(4, 0, 5) && !from(4, 1, 0)
                || from(3, 22, 0) && !from(4, 0, 0),
            fails_on_refused_delete: from(4, 0, 0),
            rounds_patch_numbers: !from(4, 0, 0),
        }
    }

    /// A warning for a Helm that the table may not describe.
    pub fn caveat(&self) -> Option<String> {
        let relation = match (self.version.major, self.version.minor) {
            _ if self.version < OLDEST => "older",
            (3, ..=NEWEST_MINOR_OF_3) | (4, ..=NEWEST_MINOR_OF_4) => return None,
            _ => "newer",
        };
        Some(format!(
            "Helm {} is {relation} than any that helm-drift knows, and may act otherwise.",
            self.version
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(major: u32, minor: u32, patch: u32) -> Behaviour {
        Behaviour::of(Version::new(major, minor, patch))
    }

    #[test]
    fn helm_4_began_with_an_older_library_than_late_helm_3() {
        assert_eq!(
            [
                of(3, 14, 4),
                of(3, 21, 1),
                of(3, 21, 2),
                of(4, 0, 0),
                of(4, 2, 0)
            ]
            .map(|it| it.library),
            [29, 35, 36, 34, 36]
        );
    }

    #[test]
    fn only_unknown_versions_get_a_caveat() {
        let warned = [
            of(3, 13, 0),
            of(3, 14, 0),
            of(3, 23, 0),
            of(4, 3, 9),
            of(4, 4, 0),
        ]
        .map(|it| it.caveat().is_some());
        assert_eq!(warned, [true, false, true, false, true]);
    }
}
