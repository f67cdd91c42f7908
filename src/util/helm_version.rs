//! Which Helm is being predicted.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

impl Version {
    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self {
            major,
            minor,
            patch,
        }
    }

    /// Reads what `helm version --short` prints. A build from source has no patch number.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let release = text
            .strip_prefix('v')
            .unwrap_or(text)
            .split(['+', '-'])
            .next()?;
        let mut numbers = release.split('.').map(|number| number.parse().ok());
        Some(Self::new(
            numbers.next()??,
            numbers.next()??,
            numbers.next().unwrap_or(Some(0))?,
        ))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_candidates_and_source_builds_are_read() {
        assert_eq!(
            Version::parse("v3.19.0+g3d8990f\n"),
            Some(Version::new(3, 19, 0))
        );
        assert_eq!(Version::parse("4.2.1-rc.1"), Some(Version::new(4, 2, 1)));
        assert_eq!(Version::parse("v3.14"), Some(Version::new(3, 14, 0)));
        assert_eq!(Version::parse("Client: v2.17.0"), None);
        assert!(Version::new(3, 9, 0) < Version::new(3, 14, 0));
    }
}
