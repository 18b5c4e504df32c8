//! Whether a row that a ReplacingMergeTree lacks has been replaced, or is missing.

use weirhouse_clickhouse::{HashedRow, Survivor};

/// What a table's rows of the same key show of one that is absent. The better explanation is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Absence {
    /// The table has nothing of its key that could have replaced it.
    Missing,
    /// It has a row of the same version, and nothing shows which of the two was inserted last.
    MaybeReplaced,
    /// It has a row of a higher version, or a later one of the same.
    Replaced,
}

/// `survivors` are the table's rows of this row's key.
pub(super) fn explain_absence(row: &HashedRow, survivors: &[Survivor]) -> Absence {
    let explanations = survivors.iter().map(|survivor| explain_by(row, survivor));
    explanations.max().unwrap_or(Absence::Missing)
}

fn explain_by(row: &HashedRow, survivor: &Survivor) -> Absence {
    // Only within a partition do rows reach a table in the order of their offsets.
    let has_known_order = row.offset >= 0 && row.partition == survivor.partition;
    if survivor.version > row.version {
        Absence::Replaced
    } else if survivor.version < row.version {
        Absence::Missing
    } else if !has_known_order {
        Absence::MaybeReplaced
    } else if survivor.offset >= row.offset {
        Absence::Replaced
    } else {
        Absence::Missing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of a row at offset 10 of partition 0, in version 5.
    fn absence_beside(partition: i32, offset: i64, version: u128) -> Absence {
        let row = HashedRow {
            offset: 10,
            version: 5,
            ..HashedRow::default()
        };
        explain_absence(
            &row,
            &[Survivor {
                partition,
                offset,
                version,
            }],
        )
    }

    #[test]
    fn the_version_counts_before_the_offset() {
        assert_eq!(absence_beside(0, 3, 6), Absence::Replaced);
        assert_eq!(absence_beside(0, 30, 4), Absence::Missing);
    }

    #[test]
    fn of_equal_versions_only_a_later_row_replaces() {
        assert_eq!(absence_beside(0, 11, 5), Absence::Replaced);
        assert_eq!(absence_beside(0, 9, 5), Absence::Missing);
        assert_eq!(absence_beside(1, 11, 5), Absence::MaybeReplaced);
    }

    #[test]
    fn a_row_whose_key_the_table_lacks_is_missing() {
        assert_eq!(
            explain_absence(&HashedRow::default(), &[]),
            Absence::Missing
        );
    }
}
