//! Finds a column's distinct values, and each row's index among them.

use foldhash::HashMap;
use weirhouse_types::{Cells, Type};

use super::value::bit_at;

/// The longest value that fits into a [`u128`] together with its length.
const MAX_SHORT_BYTES: usize = 15;
/// The cache has two to this power slots.
const CACHE_BITS: u32 = 10;
/// No [`short_key`] is this, since its last byte is a length.
const NO_KEY: u128 = u128::MAX;

/// A column as its distinct values, and an index for each row.
pub(super) struct Dictionary<'a> {
    /// Arrow's bytes of each, in the order in which they first came. A Bool has one byte.
    pub values: Vec<&'a [u8]>,
    /// For each piece, each row's index in `values`. A NULL has that of the placeholder under it.
    pub indexes: Vec<Vec<u32>>,
}

impl<'a> Dictionary<'a> {
    pub(super) fn new(pieces: &[Cells<'a>]) -> Self {
        let mut interner = Interner::new();
        let mut indexes = Vec::with_capacity(pieces.len());
        for &cells in pieces {
            indexes.push(interner.intern_rows(cells));
        }
        Self {
            values: interner.values,
            indexes,
        }
    }
}

/// Numbers values in the order in which they first come.
struct Interner<'a> {
    values: Vec<&'a [u8]>,
    index_of_value: HashMap<&'a [u8], u32>,
    /// A direct-mapped cache of short values in front of the map, with which most rows take one
    /// multiplication and one comparison.
    cache: Vec<CacheEntry>,
}

#[derive(Clone, Copy)]
struct CacheEntry {
    short_key: u128,
    index: u32,
}

impl<'a> Interner<'a> {
    fn new() -> Self {
        let empty = CacheEntry {
            short_key: NO_KEY,
            index: 0,
        };
        Self {
            values: Vec::new(),
            index_of_value: HashMap::default(),
            cache: vec![empty; 1 << CACHE_BITS],
        }
    }

    fn intern_rows(&mut self, cells: Cells<'a>) -> Vec<u32> {
        let values = cells.values();
        let rows = 0..cells.len();
        if let Some(width) = cells.ty().width() {
            return rows
                .map(|row| self.intern(width, &values[row * width..]))
                .collect();
        }
        if *cells.ty().bare() == Type::Bool {
            const FALSE_AND_TRUE: &[u8] = &[0, 1];
            return rows
                .map(|row| self.intern(1, &FALSE_AND_TRUE[usize::from(bit_at(values, row))..]))
                .collect();
        }

        let offsets = cells.offsets();
        std::iter::zip(offsets, &offsets[1..])
            .map(|(&start, &end)| self.intern((end - start) as usize, &values[start as usize..]))
            .collect()
    }

    /// The value is the first `len` of the bytes. Those after it let a short one be read in one load.
    #[inline(always)]
    fn intern(&mut self, len: usize, bytes: &'a [u8]) -> u32 {
        if len > MAX_SHORT_BYTES {
            return self.find_or_add(&bytes[..len]);
        }
        let short_key = short_key(len, bytes);
        let slot = cache_slot(short_key);
        if self.cache[slot].short_key != short_key {
            let index = self.find_or_add(&bytes[..len]);
            self.cache[slot] = CacheEntry { short_key, index };
        }
        self.cache[slot].index
    }

    #[inline(never)]
    fn find_or_add(&mut self, value: &'a [u8]) -> u32 {
        *self.index_of_value.entry(value).or_insert_with(|| {
            self.values.push(value);
            self.values.len() as u32 - 1
        })
    }
}

/// A number that only this value has: the first `len` of the bytes, and `len` in the top byte.
#[inline(always)]
fn short_key(len: usize, bytes: &[u8]) -> u128 {
    /// For each length, ones in that many of the low bytes.
    const MASKS: [u128; MAX_SHORT_BYTES + 1] = {
        let mut masks = [0; MAX_SHORT_BYTES + 1];
        let mut len = 0;
        while len <= MAX_SHORT_BYTES {
            masks[len] = (1 << (8 * len)) - 1;
            len += 1;
        }
        masks
    };

    let chunk = match bytes.first_chunk() {
        Some(chunk) => *chunk,
        None => zero_padded(bytes),
    };
    let value = u128::from_le_bytes(chunk) & MASKS[len];
    value | ((len as u128) << (8 * MAX_SHORT_BYTES))
}

#[cold]
fn zero_padded(bytes: &[u8]) -> [u8; 16] {
    let mut chunk = [0; 16];
    chunk[..bytes.len()].copy_from_slice(bytes);
    chunk
}

/// Fibonacci hashing. Values that share a slot only make it slower.
#[inline(always)]
fn cache_slot(short_key: u128) -> usize {
    /// Two to the power 64, divided by the golden ratio.
    const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    let low = short_key as u64;
    let high = (short_key >> 64) as u64;
    // The rotation keeps equal halves from cancelling out.
    let folded = low ^ high.rotate_left(29);
    (folded.wrapping_mul(MULTIPLIER) >> (u64::BITS - CACHE_BITS)) as usize
}

#[cfg(test)]
mod tests {
    use weirhouse_types::{Builder, Rules, Value};

    use super::*;

    /// Texts of every short length and a few more, which differ from each other in only one byte.
    fn similar_texts() -> Vec<Vec<u8>> {
        let mut texts = Vec::new();
        for len in 0..20 {
            texts.push(vec![0; len]);
            for position in 0..len {
                let mut text = vec![0; len];
                text[position] = len as u8;
                texts.push(text);
            }
        }
        texts
    }

    #[test]
    fn values_are_the_same_only_if_all_their_bytes_are() {
        let texts = similar_texts();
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
