//! The release of ClickHouse that a server runs.

/// A release such as 25.8. Later releases compare as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version {
    year: u32,
    month: u32,
}

impl Version {
    pub(crate) const fn new(year: u32, month: u32) -> Self {
        Self { year, month }
    }

    /// Reads what `version()` gives. Anything else counts as older than every release.
    pub(crate) fn parse(text: &str) -> Self {
        let mut numbers = text.split('.').map(|part| part.parse().unwrap_or(0));
        let year = numbers.next().unwrap_or(0);
        let month = numbers.next().unwrap_or(0);
        Self { year, month }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_numbers() {
        assert!(Version::parse("25.10.1.3") > Version::new(25, 8));
        assert!(Version::parse("25.8.2.29") == Version::new(25, 8));
        assert!(Version::parse("") < Version::new(25, 8));
    }
}
