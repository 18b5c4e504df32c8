//! Reads dates and times from text and from numbers.
//!
//! Each spelling of a date gives a [`ClockReading`](reading::ClockReading), which a zone then makes
//! an instant. *Ticks* are a count of 10^-`digits` seconds, as DateTime64 and Time64 store them.

pub(crate) mod calendar;
mod cursor;
pub(crate) mod date_text;
pub(crate) mod epoch;
pub(crate) mod fast_iso;
mod free_form;
pub(crate) mod reading;
pub(crate) mod time_of_day;
mod time_text;
pub(crate) mod units;
mod zone;

pub use zone::{TimeZoneError, time_zone};
