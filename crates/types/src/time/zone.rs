//! Looks up time zones by name.

use jiff::tz::{TimeZone, TimeZoneDatabase};

/// A name that the built-in database of time zones does not have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name:?} is not a time zone; use an IANA name such as Europe/Berlin")]
pub struct TimeZoneError {
    name: String,
}

/// Looks a zone up in the built-in database, so that the machine's own files change no result.
pub fn time_zone(name: &str) -> Result<TimeZone, TimeZoneError> {
    if name == "UTC" {
        return Ok(TimeZone::UTC);
    }
    let database = TimeZoneDatabase::bundled();
    database.get(name).map_err(|_| TimeZoneError {
        name: name.to_owned(),
    })
}
