//! Compares the rows that each message gives with those that the table has under its offset.

use std::collections::BTreeMap;

use weirhouse_clickhouse::HashedRow;
use weirhouse_model::{Range, TopicName, TopicPartition};

use super::report::{DifferenceKind, Mismatch};
use super::table::{Findings, GivenRow, Window};

/// The rows of one message, on both sides.
#[derive(Default)]
struct MessageRows {
    given: Vec<GivenRow>,
    /// Their hashes.
    stored: Vec<u64>,
}

/// `stored` has the table's rows from the window's ranges.
pub(super) fn compare(
    given: &[GivenRow],
    stored: &[(TopicName, HashedRow)],
    window: &Window,
) -> Findings {
    let mut messages = BTreeMap::<(TopicPartition, i64), MessageRows>::new();
    for row in given {
        let message = messages.entry((row.origin.partition, row.origin.start));
        message.or_default().given.push(*row);
    }
    for (topic, row) in stored {
        let message = messages.entry((topic.partition(row.partition), row.offset));
        message.or_default().stored.push(row.hash);
    }

    let mut findings = Findings::default();
    for ((partition, offset), rows) in messages {
        if !window.has_message(partition, offset) {
            findings.rows_without_message += rows.stored.len() as u64;
            continue;
        }
        findings.rows_stored += rows.stored.len() as u64;
        findings.most_rows_of_message = findings.most_rows_of_message.max(rows.given.len() as u64);
        compare_message(partition, offset, rows, &mut findings);
    }
    findings
}

/// Pairs equal rows off. Of the table's that are left, one that equals a given row is repeated. Each other one is
/// taken for a changed form of a given row that is left, and is unexpected if there is none.
fn compare_message(
    partition: TopicPartition,
    offset: i64,
    rows: MessageRows,
    findings: &mut Findings,
) {
    let mut unpaired_copies = BTreeMap::<u64, u64>::new();
    for hash in rows.stored {
        *unpaired_copies.entry(hash).or_default() += 1;
    }
    let mut absent = Vec::new();
    for row in &rows.given {
        match unpaired_copies.get_mut(&row.hashed.hash) {
            Some(copies) if *copies > 0 => *copies -= 1,
            _ => absent.push(*row),
        }
    }

    let mut repeated = 0;
    for row in &rows.given {
        repeated += unpaired_copies.remove(&row.hashed.hash).unwrap_or(0);
    }
    let strange: u64 = unpaired_copies.values().sum();
    if absent.is_empty() && !rows.given.is_empty() {
        findings.extra_rows += strange;
    }
    let changed = strange.min(absent.len() as u64);
    findings.absent.extend(&absent[changed as usize..]);

    let origin = Some(Range::single(partition, offset));
    for (kind, rows) in [
        (DifferenceKind::Repeated, repeated),
        (DifferenceKind::Changed, changed),
        (DifferenceKind::Unexpected, strange - changed),
    ] {
        if rows > 0 {
            findings.mismatches.push(Mismatch { kind, origin, rows });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verify::table::tests::{given_row, partition};

    /// Compares the hashes that the message at offset 5 gives with those that the table has at `stored_offset`.
    fn findings_of(given: &[u64], stored_offset: i64, stored: &[u64]) -> Findings {
        let mut window = Window::default();
        window.add(Range::single(partition(), 5), [5]);
        let given: Vec<GivenRow> = given.iter().map(|hash| given_row(5, *hash)).collect();
        let stored_row = |hash: &u64| (partition().topic, given_row(stored_offset, *hash).hashed);
        compare(
            &given,
            &Vec::from_iter(stored.iter().map(stored_row)),
            &window,
        )
    }

    /// Each kind of mismatch with its rows, and then how many rows are absent.
    fn outcome(given: &[u64], stored: &[u64]) -> (Vec<(DifferenceKind, u64)>, usize) {
        let findings = findings_of(given, 5, stored);
        let mismatches = findings.mismatches.iter();
        let kinds = mismatches.map(|mismatch| (mismatch.kind, mismatch.rows));
        (kinds.collect(), findings.absent.len())
    }

    #[test]
    fn the_same_rows_in_any_order_agree() {
        assert_eq!(outcome(&[1, 2, 2], &[2, 1, 2]), (vec![], 0));
    }

    #[test]
    fn equal_rows_of_one_message_are_counted() {
        assert_eq!(outcome(&[1, 1], &[1]), (vec![], 1));
        assert_eq!(
            outcome(&[1, 1], &[1, 1, 1]),
            (vec![(DifferenceKind::Repeated, 1)], 0)
        );
    }

    #[test]
    fn another_row_is_changed_only_while_a_given_one_is_left_for_it() {
        let changed = (DifferenceKind::Changed, 1);
        let unexpected = (DifferenceKind::Unexpected, 1);

        assert_eq!(outcome(&[1, 2], &[9]), (vec![changed], 1));
        assert_eq!(outcome(&[1], &[8, 9]), (vec![changed, unexpected], 0));
        assert_eq!(outcome(&[], &[9]), (vec![unexpected], 0));
    }

    #[test]
    fn a_row_whose_message_is_gone_is_no_mismatch() {
        let findings = findings_of(&[], 4, &[9]);

        assert!(findings.mismatches.is_empty());
        assert_eq!(findings.rows_without_message, 1);
    }
}
