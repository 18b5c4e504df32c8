//! Sorts a block's rows by the table's key, which spares the server its own sort and a copy of
//! every column.
//!
//! The server sorts each block with a stable sort, unless it is sorted already. Ours is stable too,
//! and takes two keys for equal exactly when the server does. So the part that the server writes is
//! the same either way.

use std::ops::Range;

use weirhouse_types::{Cells, Type};

use super::dictionary::Dictionary;
use super::low_cardinality::LowCardinalityColumn;

/// About what sorting by one column takes for each row: its rank, its position and its run.
const SCRATCH_BYTES_PER_ROW: usize = 40;
/// The same for a column of texts, in which each row may have a dictionary entry of its own.
const TEXT_SCRATCH_BYTES_PER_ROW: usize = 128;

/// Whether a key can have a column of this type. It cannot have a float, since equal floats may
/// differ in their bytes.
pub(crate) fn is_sortable(ty: &Type) -> bool {
    let bare = ty.bare();
    let is_integer = matches!(
        bare,
        Type::Int(..=64) | Type::UInt(..=64) | Type::Enum(..) | Type::Ipv4
    );
    (is_integer || is_text(bare) || bare.is_on_calendar()) && !ty.is_nullable()
}

fn is_text(ty: &Type) -> bool {
    matches!(ty, Type::String | Type::FixedString(_))
}

/// About what sorting takes for each row, besides the block itself. `None` for an empty key.
pub(crate) fn sort_bytes_per_row<'a>(key: impl Iterator<Item = &'a Type>) -> Option<usize> {
    // The columns are ranked one at a time, but dictionaries are kept until they are written.
    let mut most_scratch = None;
    let mut kept = 0;
    for ty in key {
        let scratch = if is_text(ty) {
            TEXT_SCRATCH_BYTES_PER_ROW
        } else {
            SCRATCH_BYTES_PER_ROW
        };
        most_scratch = most_scratch.max(Some(scratch));
        if matches!(ty, Type::LowCardinality(_)) {
            kept += size_of::<u32>();
        }
    }
    Some(most_scratch? + kept)
}

/// What came of sorting a block.
pub(super) struct Sorted {
    /// The rows, counted through all pieces, in the order of their keys.
    pub rows: Vec<u32>,
    /// For each key column that had to be ranked, its [`Ranked::dictionary`].
    pub dictionaries: Vec<Option<LowCardinalityColumn>>,
}

/// Sorts by one column at a time. `key` has the pieces of each column.
///
/// The rows that the columns so far leave tied lie together, in the order in which they came. The
/// next column sorts each such tie on its own, and none is looked at once no ties are left.
pub(super) fn sort_rows(key: &[Vec<Cells<'_>>], row_count: usize) -> Sorted {
    let mut rows: Vec<u32> = (0..row_count as u32).collect();
    let mut dictionaries = Vec::new();
    let all_rows = 0..row_count;
    let mut ties = vec![all_rows];

    for (index, pieces) in key.iter().enumerate() {
        if ties.is_empty() {
            break;
        }
        let Ranked { ranks, dictionary } = rank(pieces, row_count);
        dictionaries.push(dictionary);
        for tie in &ties {
            sort_by_rank(&mut rows[tie.clone()], &ranks);
        }

        let is_last_column = index + 1 == key.len();
        if !is_last_column {
            ties = remaining_ties(&rows, &ties, &ranks);
        }
    }
    Sorted { rows, dictionaries }
}

/// Splits each sorted tie where the rank changes, and leaves out the rows that then stand alone.
fn remaining_ties(rows: &[u32], ties: &[Range<usize>], ranks: &[u64]) -> Vec<Range<usize>> {
    let have_same_rank = |row: &u32, next: &u32| ranks[*row as usize] == ranks[*next as usize];
    let mut remaining = Vec::new();
    for tie in ties {
        let mut start = tie.start;
        for equal_rows in rows[tie.clone()].chunk_by(have_same_rank) {
            let end = start + equal_rows.len();
            if equal_rows.len() > 1 {
                remaining.push(start..end);
            }
            start = end;
        }
    }
    remaining
}

/// A stable sort.
fn sort_by_rank(rows: &mut [u32], ranks: &[u64]) {
    let rank_of = |row: &u32| ranks[*row as usize];
    if rows.is_sorted_by_key(rank_of) {
        return;
    }

    let lowest = rows.iter().map(rank_of).min().unwrap_or(0);
    let highest = rows.iter().map(rank_of).max().unwrap_or(0);
    let spread = highest - lowest;
    // With no more ranks than rows, counting is quicker than comparing.
    if spread < rows.len() as u64 {
        counting_sort(rows, spread as usize + 1, |row| {
            (rank_of(&row) - lowest) as usize
        });
    } else {
        rows.sort_by_key(rank_of);
    }
}

fn counting_sort(rows: &mut [u32], bucket_count: usize, bucket_of: impl Fn(u32) -> usize) {
    // Each bucket's entry is first its number of rows, and then where its next row goes.
    let mut positions = vec![0_u32; bucket_count];
    for &row in rows.iter() {
        positions[bucket_of(row)] += 1;
    }
    let mut rows_before = 0;
    for position in &mut positions {
        let rows_in_bucket = *position;
        *position = rows_before;
        rows_before += rows_in_bucket;
    }

    let unsorted = rows.to_vec();
    for row in unsorted {
        let position = &mut positions[bucket_of(row)];
        rows[*position as usize] = row;
        *position += 1;
    }
}

/// One column of the key, as numbers.
struct Ranked {
    /// A number for each row. They compare as the rows' values do.
    ranks: Vec<u64>,
    /// Texts are ranked through a dictionary. A LowCardinality column is written from that too.
    dictionary: Option<LowCardinalityColumn>,
}

fn rank(pieces: &[Cells<'_>], row_count: usize) -> Ranked {
    let mut ranks = Vec::with_capacity(row_count);
    let mut kept_dictionary = None;
    match pieces.first().map(|cells| cells.ty()) {
        Some(ty) if is_text(ty.bare()) => {
            let dictionary = Dictionary::new(pieces);
            rank_texts(&dictionary, &mut ranks);
            if let Type::LowCardinality(inner) = ty {
                let column = LowCardinalityColumn::from_dictionary(inner, pieces, dictionary);
                kept_dictionary = Some(column);
            }
        }
        _ => {
            for &cells in pieces {
                rank_numbers(cells, &mut ranks);
            }
        }
    }
    Ranked {
        ranks,
        dictionary: kept_dictionary,
    }
}

fn rank_texts(dictionary: &Dictionary<'_>, ranks: &mut Vec<u64>) {
    let mut sorted_indexes: Vec<usize> = (0..dictionary.values.len()).collect();
    sorted_indexes.sort_unstable_by_key(|&index| dictionary.values[index]);

    let mut rank_of_index = vec![0; sorted_indexes.len()];
    for (rank, index) in sorted_indexes.into_iter().enumerate() {
        rank_of_index[index] = rank as u64;
    }

    for indexes in &dictionary.indexes {
        ranks.extend(indexes.iter().map(|&index| rank_of_index[index as usize]));
    }
}

fn rank_numbers(cells: Cells<'_>, ranks: &mut Vec<u64>) {
    match cells.ty().width() {
        Some(1) => rank_numbers_of_width::<1>(cells, ranks),
        Some(2) => rank_numbers_of_width::<2>(cells, ranks),
        Some(4) => rank_numbers_of_width::<4>(cells, ranks),
        _ => rank_numbers_of_width::<8>(cells, ranks),
    }
}

fn rank_numbers_of_width<const WIDTH: usize>(cells: Cells<'_>, ranks: &mut Vec<u64>) {
    // With its sign bit flipped, a signed number sorts as an unsigned one.
    let is_signed = !matches!(cells.ty().bare(), Type::UInt(_) | Type::Ipv4);
    let sign_bit = u64::from(is_signed) << (8 * WIDTH - 1);

    let (numbers, _) = cells.values().as_chunks::<WIDTH>();
    ranks.extend(numbers.iter().map(|bytes| {
        let mut widened = [0; 8];
        widened[..WIDTH].copy_from_slice(bytes);
        u64::from_le_bytes(widened) ^ sign_bit
    }));
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use weirhouse_types::{Builder, Column, Rules, Value};

    use super::*;

    const TEXTS: [&[u8]; 6] = [
        b"",
        b"\0",
        b"a",
        b"ab",
        b"\xff",
        b"a text of over sixteen bytes",
    ];

    /// Its derived order is the one that is expected.
    #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
    struct Key {
        text: &'static [u8],
        signed: i64,
        unsigned: u64,
    }

    fn random_keys(rng: &mut Rng) -> Vec<Key> {
        let spread = 1 << rng.u32(0..7);
        let mut keys = Vec::new();
        for _ in 0..rng.usize(1..200) {
            keys.push(Key {
                unsigned: rng.choice([0, 1, u64::MAX, 1 << 63]).unwrap(),
                text: rng.choice(TEXTS).unwrap(),
                signed: rng.i64(-spread..spread),
            });
        }
        keys
    }

    /// One part of the keys, as a column in pieces of seven rows.
    fn pieces(ty: &str, keys: &[Key], part: fn(&Key) -> Value<'static>) -> Vec<Column> {
        let mut pieces = Vec::new();
        for keys in keys.chunks(7) {
            let mut builder = Builder::new(&ty.parse().unwrap(), &Rules::default());
            for key in keys {
                builder.push(part(key)).unwrap();
            }
            pieces.push(builder.finish());
        }
        pieces
    }

    fn cells(pieces: &[Column]) -> Vec<Cells<'_>> {
        pieces.iter().map(Column::cells).collect()
    }

    #[test]
    fn rows_come_as_from_one_stable_sort_by_the_whole_key() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..300 {
            let keys = random_keys(&mut rng);
            let signed_type = rng.choice(["Int8", "Int16", "Int32", "Int64"]).unwrap();
            let texts = pieces("LowCardinality(String)", &keys, |key| Value::Text(key.text));
            let signed = pieces(signed_type, &keys, |key| Value::Int(key.signed));
            let unsigned = pieces("UInt64", &keys, |key| Value::UInt(key.unsigned));

            let sorted = sort_rows(
                &[cells(&texts), cells(&signed), cells(&unsigned)],
                keys.len(),
            );

            let mut expected: Vec<u32> = (0..keys.len() as u32).collect();
            expected.sort_by_key(|&row| keys[row as usize]);
            assert_eq!(sorted.rows, expected);
        }
    }
}
