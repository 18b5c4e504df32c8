//! Sorts a block's rows by the table's key, which spares the server its own sort and a copy of every column.
//!
//! The server sorts each block with a stable sort, unless it is sorted already. Ours is stable too, and takes two keys
//! for equal exactly when the server does. So the part that it writes is the same either way.

use std::ops::Range;

use weirhouse_types::{Cells, Type};

use super::dictionary::Dictionary;

/// About what sorting by this column takes for each row, besides the block itself.
pub(crate) fn scratch_bytes_for_row(key: &Type) -> usize {
    match key {
        // Each row may have an entry of its own in a dictionary.
        Type::String | Type::FixedString(_) => 128,
        _ => 40,
    }
}

/// Whether a key can have a column of this type. A float cannot, since equal floats may have different bytes.
pub(crate) fn is_sortable(ty: &Type) -> bool {
    let is_ordered = matches!(
        ty.bare(),
        Type::Int(..=64)
            | Type::UInt(..=64)
            | Type::Enum(..)
            | Type::Ipv4
            | Type::String
            | Type::FixedString(_)
    );
    (is_ordered || ty.bare().is_on_calendar()) && !ty.is_nullable()
}

/// The rows, counted through all pieces, in the order of their keys. `keys` has each key column's pieces.
///
/// It goes a column at a time. The rows that the columns so far leave equal lie together in a group, in the order in
/// which they came, and the next column sorts each group on its own.
pub(crate) fn sorted_rows(keys: &[Vec<Cells<'_>>], rows: usize) -> Vec<u32> {
    let mut order = Vec::from_iter(0..rows as u32);
    let mut groups = Vec::from_iter(std::iter::once(0..rows));
    for (index, pieces) in keys.iter().enumerate() {
        if groups.is_empty() {
            break;
        }
        let ranks = ranks(pieces, rows);
        for group in &groups {
            sort_by_rank(&mut order[group.clone()], &ranks);
        }
        if index + 1 < keys.len() {
            groups = equal_groups(&order, &groups, &ranks);
        }
    }
    order
}

/// Splits each sorted group where the rank changes, and leaves out the rows that then stand alone.
fn equal_groups(order: &[u32], groups: &[Range<usize>], ranks: &[u64]) -> Vec<Range<usize>> {
    let mut smaller_groups = Vec::new();
    for group in groups {
        let mut start = group.start;
        for equal in
            order[group.clone()].chunk_by(|row, next| ranks[*row as usize] == ranks[*next as usize])
        {
            if equal.len() > 1 {
                smaller_groups.push(start..start + equal.len());
            }
            start += equal.len();
        }
    }
    smaller_groups
}

fn sort_by_rank(rows: &mut [u32], ranks: &[u64]) {
    let rank = |row: &u32| ranks[*row as usize];
    if rows.is_sorted_by_key(rank) {
        return;
    }
    let least = rows.iter().map(rank).min().unwrap_or(0);
    let span = rows.iter().map(rank).max().unwrap_or(0) - least;
    if span >= rows.len() as u64 {
        rows.sort_by_key(rank);
        return;
    }
    // There are fewer ranks than rows, so counting them is quicker than comparing.
    let mut next_place = vec![0u32; span as usize + 1];
    for row in rows.iter() {
        next_place[(rank(row) - least) as usize] += 1;
    }
    let mut rows_before = 0;
    for place in &mut next_place {
        let rows_of_rank = *place;
        *place = rows_before;
        rows_before += rows_of_rank;
    }
    for row in Vec::from(&*rows) {
        let place = &mut next_place[(rank(&row) - least) as usize];
        rows[*place as usize] = row;
        *place += 1;
    }
}

/// A number for each row, in the order of the rows' values.
fn ranks(pieces: &[Cells<'_>], rows: usize) -> Vec<u64> {
    let mut ranks = Vec::with_capacity(rows);
    let is_text =
        |cells: &Cells<'_>| matches!(cells.ty.bare(), Type::String | Type::FixedString(_));
    if !pieces.first().is_some_and(is_text) {
        for cells in pieces {
            add_ranks_of_numbers(*cells, &mut ranks);
        }
        return ranks;
    }
    let dictionary = Dictionary::new(pieces);
    let mut by_text = Vec::from_iter(0..dictionary.values.len());
    by_text.sort_unstable_by_key(|index| dictionary.values[*index]);
    let mut rank_of_value = vec![0; by_text.len()];
    for (index, rank) in by_text.into_iter().zip(0..) {
        rank_of_value[index] = rank;
    }
    for indexes in &dictionary.indexes {
        ranks.extend(indexes.iter().map(|index| rank_of_value[*index as usize]));
    }
    ranks
}

fn add_ranks_of_numbers(cells: Cells<'_>, ranks: &mut Vec<u64>) {
    fn add<const WIDTH: usize>(values: &[u8], is_signed: bool, ranks: &mut Vec<u64>) {
        // With its sign bit flipped, a signed number sorts as an unsigned one.
        let sign_bit = u64::from(is_signed) << (8 * WIDTH - 1);
        ranks.extend(values.as_chunks::<WIDTH>().0.iter().map(|bytes| {
            let mut word = [0; 8];
            word[..WIDTH].copy_from_slice(bytes);
            u64::from_le_bytes(word) ^ sign_bit
        }));
    }
    let is_signed = !matches!(cells.ty.bare(), Type::UInt(_) | Type::Ipv4);
    match cells.ty.width() {
        Some(1) => add::<1>(cells.values(), is_signed, ranks),
        Some(2) => add::<2>(cells.values(), is_signed, ranks),
        Some(4) => add::<4>(cells.values(), is_signed, ranks),
        _ => add::<8>(cells.values(), is_signed, ranks),
    }
}

#[cfg(test)]
mod tests {
    use weirhouse_types::{Builder, Column, Rules, Value};

    use super::*;

    fn pieces(ty: &str, values: &[Value<'_>]) -> Vec<Column> {
        let piece = |values: &[Value<'_>]| {
            let mut builder = Builder::new(&ty.parse().unwrap(), &Rules::default());
            for value in values {
                builder.push(*value).unwrap();
            }
            builder.finish()
        };
        values.chunks(7).map(piece).collect()
    }

    #[test]
    fn rows_come_as_from_one_stable_sort_by_the_whole_key() {
        let texts: [&[u8]; 6] = [
            b"",
            b"\0",
            b"a",
            b"ab",
            b"\xff",
            b"a text of over sixteen bytes",
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let spread = 1 << rng.u32(0..7);
            let rows = Vec::from_iter((0..rng.usize(1..200)).map(|_| {
                let large = rng.choice([0, 1, u64::MAX, 1 << 63]).unwrap();
                (rng.choice(texts).unwrap(), rng.i64(-spread..spread), large)
            }));
            let columns = [
                pieces(
                    "LowCardinality(String)",
                    &Vec::from_iter(rows.iter().map(|row| Value::Text(row.0))),
                ),
                pieces(
                    rng.choice(["Int8", "Int16", "Int32", "Int64"]).unwrap(),
                    &Vec::from_iter(rows.iter().map(|row| Value::Int(row.1))),
                ),
                pieces(
                    "UInt64",
                    &Vec::from_iter(rows.iter().map(|row| Value::UInt(row.2))),
                ),
            ];
            let keys = Vec::from_iter(
                columns
                    .iter()
                    .map(|pieces| Vec::from_iter(pieces.iter().map(Column::cells))),
            );

            let mut expected = Vec::from_iter(0..rows.len() as u32);
            expected.sort_by_key(|row| rows[*row as usize]);
            assert_eq!(sorted_rows(&keys, rows.len()), expected);
        }
    }
}
