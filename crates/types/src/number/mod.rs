//! Reads and prints numbers of up to 256 bits exactly. Nothing here passes through a float.
//!
//! Text is split into a [`Numeral`], which is multiplied by a power of ten to give a
//! [`ScaledInteger`], whose bytes a column stores. [`BigNumber`] goes the other way.

mod big_number;
pub(crate) mod digits;
mod magnitude;
mod numeral;
mod scaled;

pub use big_number::BigNumber;
pub(crate) use numeral::Numeral;
pub use numeral::is_numeral;
pub(crate) use scaled::{IntegerType, ScaledInteger};
