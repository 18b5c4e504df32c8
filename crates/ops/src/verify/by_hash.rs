//! Looks for each row that the messages give among all of a table's, where nothing says which message a row is from.

use std::collections::HashMap;

use super::table::{Findings, GivenRow};

/// `copies` says how often the table has each hash. More of them than are given show nothing, since they may be from
/// other messages.
pub(super) fn compare(given: &[GivenRow], mut copies: HashMap<u64, u64>) -> Findings {
    let mut findings = Findings::default();
    for row in given {
        match copies.get_mut(&row.hashed.hash) {
            Some(unpaired) if *unpaired > 0 => {
                *unpaired -= 1;
                findings.rows_stored += 1;
            }
            _ => findings.absent.push(*row),
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verify::table::tests::given_row;

    #[test]
    fn one_stored_row_stands_for_only_one_of_two_equal_ones() {
        let given = [given_row(1, 7), given_row(2, 7), given_row(3, 8)];

        let findings = compare(&given, HashMap::from([(7, 1), (8, 5)]));

        assert_eq!(findings.rows_stored, 2);
        assert_eq!(findings.absent, [given[1]]);
    }
}
