//! Why commit metadata cannot be read.

/// Metadata that is Weirhouse's, and that this host cannot read. Its partition is held.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MetadataError {
    /// It is of this version, which is later than any that this host knows.
    #[error("a newer Weirhouse wrote its commit metadata (version {0}); upgrade this host")]
    Newer(u32),
    /// It is cut short, or contradicts itself.
    #[error(
        "its commit metadata is damaged; stop the group, and reset that partition's offset with Kafka's tools"
    )]
    Damaged,
}

pub(super) type Result<T> = std::result::Result<T, MetadataError>;
