//! A column as its distinct values, and each row's place among them.

use foldhash::HashMap;
use weirhouse_types::{Cells, Type};

/// The longest value that fits into a [`u128`] together with its length.
const SHORT_BYTES: usize = 15;
const RECENT_BITS: u32 = 10;
/// No [`short_key`] is this, since its last byte is a length.
const NO_KEY: u128 = u128::MAX;

pub(crate) struct Dictionary<'a> {
    /// Arrow's bytes of each, in the order in which they first came. A Bool has one byte.
    pub values: Vec<&'a [u8]>,
    /// For each piece, each row's index in `values`. A NULL has that of the placeholder under it.
    pub indexes: Vec<Vec<u32>>,
}

/// Finds the values that have come so far.
struct Lookup<'a> {
    values: Vec<&'a [u8]>,
    indexes: HashMap<&'a [u8], u32>,
    /// Short values that came lately, as their [`short_key`] and their index. Each can be in only one slot, so most rows
    /// take one multiplication and one comparison.
    recent: Vec<(u128, u32)>,
}

/// The first `len` of the bytes, with `len` above them.
#[inline(always)]
fn short_key(len: usize, bytes: &[u8]) -> u128 {
    const MASKS: [u128; SHORT_BYTES + 1] = {
        let mut masks = [0; SHORT_BYTES + 1];
        let mut len = 0;
        while len <= SHORT_BYTES {
            masks[len] = (1 << (8 * len)) - 1;
            len += 1;
        }
        masks
    };
    let chunk = bytes
        .first_chunk()
        .copied()
        .unwrap_or_else(|| padded(bytes));
    u128::from_le_bytes(chunk) & MASKS[len] | (len as u128) << (8 * SHORT_BYTES)
}

#[cold]
fn padded(bytes: &[u8]) -> [u8; 16] {
    let mut chunk = [0; 16];
    chunk[..bytes.len()].copy_from_slice(bytes);
    chunk
}

/// Fibonacci hashing. Values that share a slot only make it slower.
#[inline(always)]
fn slot_of(key: u128) -> usize {
    let halves = key as u64 ^ ((key >> 64) as u64).rotate_left(29);
    (halves.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT_BITS)) as usize
}

impl<'a> Lookup<'a> {
    fn new() -> Self {
        Self {
            values: Vec::new(),
            indexes: HashMap::default(),
            recent: vec![(NO_KEY, 0); 1 << RECENT_BITS],
        }
    }

    /// The value is the first `len` of the bytes.
    #[inline(always)]
    fn index_of(&mut self, len: usize, bytes: &'a [u8]) -> u32 {
        if len > SHORT_BYTES {
            return self.find_or_add(&bytes[..len]);
        }
        let key = short_key(len, bytes);
        let slot = slot_of(key);
        if self.recent[slot].0 != key {
            self.recent[slot] = (key, self.find_or_add(&bytes[..len]));
        }
        self.recent[slot].1
    }

    #[inline(never)]
    fn find_or_add(&mut self, value: &'a [u8]) -> u32 {
        *self.indexes.entry(value).or_insert_with(|| {
            self.values.push(value);
            self.values.len() as u32 - 1
        })
    }

    fn indexes(&mut self, cells: Cells<'a>) -> Vec<u32> {
        let values = cells.values();
        let rows = 0..cells.len();
        if let Some(width) = cells.ty.width() {
            return rows
                .map(|row| self.index_of(width, &values[row * width..]))
                .collect();
        }
        if *cells.ty.bare() == Type::Bool {
            let byte = |row: usize| {
                if values[row / 8] >> (row % 8) & 1 == 1 {
                    &[1]
                } else {
                    &[0]
                }
            };
            return rows.map(|row| self.index_of(1, byte(row))).collect();
        }
        let offsets = cells.offsets();
        let spans = offsets.iter().zip(&offsets[1..]);
        spans
            .map(|(start, end)| self.index_of((end - start) as usize, &values[*start as usize..]))
            .collect()
    }
}

impl<'a> Dictionary<'a> {
    pub fn new(pieces: &[Cells<'a>]) -> Self {
        let mut lookup = Lookup::new();
        let indexes = pieces.iter().map(|cells| lookup.indexes(*cells)).collect();
        Self {
            values: lookup.values,
            indexes,
        }
    }
}

#[cfg(test)]
mod tests {
    use weirhouse_types::{Builder, Rules, Value};

    use super::*;

    #[test]
    fn values_are_the_same_only_if_all_their_bytes_are() {
        let mut texts = Vec::new();
        for len in 0..20 {
            texts.push(vec![0; len]);
            for position in 0..len {
                let mut text = vec![0; len];
                text[position] = len as u8;
                texts.push(text);
            }
        }
        let mut builder = Builder::new(&Type::String, &Rules::default());
        for text in texts.iter().chain(texts.iter().rev()) {
            builder.push(Value::Text(text)).unwrap();
        }
        let column = builder.finish();

        let dictionary = Dictionary::new(&[column.cells(), column.cells()]);

        assert_eq!(dictionary.values, texts);
        let count = texts.len() as u32;
        let there_and_back = Vec::from_iter((0..count).chain((0..count).rev()));
        assert_eq!(dictionary.indexes, [there_and_back.clone(), there_and_back]);
    }
}
