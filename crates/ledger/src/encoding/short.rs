//! The short forms of a view's name and fingerprint, for metadata in which the whole ones do not fit.

use crate::ViewName;

pub(super) const ID_BYTES: usize = 4;
pub(super) const FINGERPRINT_BYTES: usize = 3;
const FINGERPRINT_MASK: u64 = !(u64::MAX >> (8 * FINGERPRINT_BYTES));

/// The CRC-32 of a name, or the id that a stand-in holds.
pub fn view_id(name: &str) -> u32 {
    id_of_stand_in(name).unwrap_or_else(|| crc32fast::hash(name.as_bytes()))
}

/// What a view is called while only its id is known. No view's name has a colon.
pub(super) fn stand_in(id: u32) -> ViewName {
    format!(":{id:08x}").into()
}

pub(super) fn id_of_stand_in(name: &str) -> Option<u32> {
    let digits = name
        .strip_prefix(':')
        .filter(|digits| digits.len() == 2 * ID_BYTES)?;
    u32::from_str_radix(digits, 16).ok()
}

/// Whether an open block's fingerprint, which may have only its first bytes, is this whole one.
pub fn fingerprint_matches(of_block: u64, whole: u64) -> bool {
    of_block == whole || of_block == whole & FINGERPRINT_MASK
}
