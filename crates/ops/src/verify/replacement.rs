//! Whether a row that a ReplacingMergeTree lacks has been replaced, or is missing.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};

use weirhouse_clickhouse::Survivor;
use weirhouse_model::TopicPartition;

use super::table::GivenRow;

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

/// The rows that one message gives for one key.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Siblings {
    partition: TopicPartition,
    offset: i64,
    key: u64,
}

impl Siblings {
    fn of(row: &GivenRow) -> Self {
        Self {
            partition: row.origin.partition,
            offset: row.origin.start,
            key: row.hashed.key,
        }
    }
}

/// One for each of the `given` rows that is `absent`. `survivors` has the table's rows of their keys.
pub(super) fn explain_absences(
    given: &[GivenRow],
    absent: &[GivenRow],
    survivors: &HashMap<u64, Vec<Survivor>>,
) -> Vec<Absence> {
    let mut stored_counts = BTreeMap::<Siblings, i64>::new();
    for row in absent {
        *stored_counts.entry(Siblings::of(row)).or_default() -= 1;
    }
    for row in given {
        if let Some(count) = stored_counts.get_mut(&Siblings::of(row)) {
            *count += 1;
        }
    }

    let mut absences = Vec::new();
    for row in absent {
        let has_stored_sibling = stored_counts[&Siblings::of(row)] > 0;
        let of_key = survivors.get(&row.hashed.key).into_iter().flatten();
        let explanations = of_key.map(|survivor| explain_by(survivor, row, has_stored_sibling));
        absences.push(explanations.max().unwrap_or(Absence::Missing));
    }
    absences
}

fn explain_by(survivor: &Survivor, row: &GivenRow, has_stored_sibling: bool) -> Absence {
    // Only within a partition do rows reach a table in the order of their offsets.
    let topic = row.origin.partition.topic.as_str();
    let is_same_topic = survivor.topic.as_ref().is_none_or(|other| other == topic);
    let has_known_order =
        row.hashed.offset >= 0 && is_same_topic && row.hashed.partition == survivor.partition;

    // A survivor from the row's own message is the row itself with other values, unless it is a sibling.
    if has_known_order && survivor.offset == row.hashed.offset && !has_stored_sibling {
        return Absence::Missing;
    }
    match survivor.version.cmp(&row.hashed.version) {
        Ordering::Greater => Absence::Replaced,
        Ordering::Less => Absence::Missing,
        Ordering::Equal if !has_known_order => Absence::MaybeReplaced,
        Ordering::Equal if survivor.offset >= row.hashed.offset => Absence::Replaced,
        Ordering::Equal => Absence::Missing,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verify::table::tests::given_row;

    /// A row at offset 10 of partition 0, in version 5.
    fn row(hash: u64) -> GivenRow {
        let mut row = given_row(10, hash);
        row.hashed.version = 5;
        row
    }

    fn survivor(partition: i32, offset: i64, version: u128) -> Survivor {
        Survivor {
            topic: None,
            partition,
            offset,
            version,
        }
    }

    /// Of the first of the given rows, which alone is absent.
    fn absence_among(given: &[GivenRow], survivor: Survivor) -> Absence {
        explain_absences(given, &given[..1], &HashMap::from([(0, vec![survivor])]))[0]
    }

    fn absence_beside(survivor: Survivor) -> Absence {
        absence_among(&[row(1)], survivor)
    }

    #[test]
    fn the_version_counts_before_the_offset() {
        assert_eq!(absence_beside(survivor(0, 3, 6)), Absence::Replaced);
        assert_eq!(absence_beside(survivor(0, 30, 4)), Absence::Missing);
    }

    #[test]
    fn of_equal_versions_only_a_later_row_of_the_same_partition_is_known_to_replace() {
        let of_other_topic = Survivor {
            topic: Some("other".into()),
            ..survivor(0, 9, 5)
        };

        assert_eq!(absence_beside(survivor(0, 11, 5)), Absence::Replaced);
        assert_eq!(absence_beside(survivor(0, 9, 5)), Absence::Missing);
        assert_eq!(absence_beside(survivor(1, 11, 5)), Absence::MaybeReplaced);
        assert_eq!(absence_beside(of_other_topic), Absence::MaybeReplaced);
    }

    #[test]
    fn a_row_is_replaced_by_its_sibling_and_never_by_itself() {
        assert_eq!(
            absence_among(&[row(1), row(2)], survivor(0, 10, 5)),
            Absence::Replaced
        );
        assert_eq!(absence_beside(survivor(0, 10, 5)), Absence::Missing);
        assert_eq!(absence_beside(survivor(0, 10, 6)), Absence::Missing);
    }

    #[test]
    fn a_row_whose_key_the_table_lacks_is_missing() {
        assert_eq!(
            explain_absences(&[row(1)], &[row(1)], &HashMap::new()),
            [Absence::Missing]
        );
    }
}
