//! The short forms of a view's name and fingerprint, for metadata in which the whole ones do not fit.

use weirhouse_model::ViewName;

pub(super) const ID_BYTES: usize = 4;
pub(super) const FINGERPRINT_BYTES: usize = 3;
/// Keeps a fingerprint's first bytes.
const FINGERPRINT_MASK: u64 = !(u64::MAX >> (8 * FINGERPRINT_BYTES));

/// The id by which short metadata knows a view: the CRC-32 of its name.
///
/// A stand-in name, which is a colon and an id in hexadecimal, gives that id.
pub fn view_id(name: &str) -> u32 {
    id_of_stand_in(name).unwrap_or_else(|| crc32fast::hash(name.as_bytes()))
}

/// What a view is called while only its id is known. No view's name has a colon.
pub(crate) fn stand_in(id: u32) -> ViewName {
    format!(":{id:08x}").into()
}

pub(crate) fn is_stand_in(name: &str) -> bool {
    id_of_stand_in(name).is_some()
}

fn id_of_stand_in(name: &str) -> Option<u32> {
    let digits = name.strip_prefix(':')?;
    if digits.len() != 2 * ID_BYTES {
        return None;
    }
    u32::from_str_radix(digits, 16).ok()
}

/// Whether an open block's fingerprint, which may have only its first bytes, is this whole one.
pub fn fingerprint_matches(of_block: u64, whole: u64) -> bool {
    of_block == whole || of_block == whole & FINGERPRINT_MASK
}
