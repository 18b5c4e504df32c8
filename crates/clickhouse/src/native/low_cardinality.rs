//! A LowCardinality column in Native: its distinct values once, and then each row's index among
//! them. That spares the server a hash for each row.

use weirhouse_types::{Cells, Type};

use super::dictionary::Dictionary;
use super::frames::Frames;
use super::runs::Runs;
use super::value::{native_width, write_scalar, write_u64};

/// The only version of the encoding.
pub(super) const VERSION: u64 = 1;
/// Flags which say that the block brings its own keys, and uses none of an earlier block's.
const HAS_ADDITIONAL_KEYS: u64 = 1 << 9;
const NEED_UPDATE_DICTIONARY: u64 = 1 << 10;
/// In a Nullable dictionary, the index that stands for NULL.
const NULL_INDEX: u32 = 0;

/// The type of the rows' indexes, with the code by which the block names it.
#[derive(Clone, Copy)]
enum IndexType {
    UInt8 = 0,
    UInt16 = 1,
    UInt32 = 2,
}

impl IndexType {
    fn for_key_count(key_count: usize) -> Self {
        match key_count {
            0..=0xff => Self::UInt8,
            0x100..=0xffff => Self::UInt16,
            _ => Self::UInt32,
        }
    }

    fn bytes(self) -> usize {
        1 << self as u32
    }
}

/// A column that is ready to be written in any order. It no longer needs its pieces.
pub(super) struct LowCardinalityColumn {
    /// The distinct values, encoded as a column of the inner type.
    keys: Vec<u8>,
    key_count: usize,
    /// For each piece, each row's index among the keys.
    indexes: Vec<Vec<u32>>,
}

impl LowCardinalityColumn {
    /// `inner` is the type inside `LowCardinality(…)`.
    pub(super) fn new(inner: &Type, pieces: &[Cells<'_>]) -> Self {
        Self::from_dictionary(inner, pieces, Dictionary::new(pieces))
    }

    /// As [`Self::new`], for pieces whose dictionary has been made already.
    pub(super) fn from_dictionary(
        inner: &Type,
        pieces: &[Cells<'_>],
        dictionary: Dictionary<'_>,
    ) -> Self {
        let key_type = inner.bare();
        let width = native_width(key_type);
        let mut column = Self {
            keys: Vec::new(),
            key_count: dictionary.values.len(),
            indexes: dictionary.indexes,
        };

        if inner.is_nullable() {
            column.add_null_key(width, pieces);
        }
        for value in dictionary.values {
            write_scalar(key_type, width, value, &mut column.keys);
        }
        column
    }

    /// Puts a placeholder for NULL before all other keys: a zero, or an empty String.
    fn add_null_key(&mut self, width: Option<usize>, pieces: &[Cells<'_>]) {
        self.keys.resize(width.unwrap_or(1), 0);
        self.key_count += 1;
        for (indexes, cells) in self.indexes.iter_mut().zip(pieces) {
            for (row, index) in indexes.iter_mut().enumerate() {
                *index = if cells.is_null(row) {
                    NULL_INDEX
                } else {
                    *index + 1
                };
            }
        }
    }

    pub(super) fn write(self, runs: &Runs, frames: &mut Frames) {
        let index_type = IndexType::for_key_count(self.key_count);
        let flags = HAS_ADDITIONAL_KEYS | NEED_UPDATE_DICTIONARY | index_type as u64;

        let out = frames.room_for(3 * size_of::<u64>() + self.keys.len());
        write_u64(flags, out);
        write_u64(self.key_count as u64, out);
        out.extend(self.keys);
        write_u64(runs.row_count() as u64, out);

        for run in runs.as_slice() {
            let indexes = self.indexes[run.piece()][run.rows()].iter().copied();
            let out = frames.room_for(indexes.len() * index_type.bytes());
            match index_type {
                IndexType::UInt8 => out.extend(indexes.map(|index| index as u8)),
                IndexType::UInt16 => {
                    out.extend(indexes.flat_map(|index| (index as u16).to_le_bytes()));
                }
                IndexType::UInt32 => out.extend(indexes.flat_map(u32::to_le_bytes)),
            }
        }
    }
}
