//! Finds out which values a server would silently get wrong.

use clickhouse::Row;
use serde::Deserialize;
use weirhouse_types::ShortCalendar;

use crate::endpoint::Endpoint;
use crate::error::Error;
use crate::version::Version;

/// The oldest release that is known to compute one DEFAULT from another correctly.
///
/// This goes by the version, because trying it out would need a grant.
const CHAINED_DEFAULTS_FIXED_IN: Version = Version::new(26, 11);

/// Tries out whether dates past the year 2299 survive.
const PROBE_QUERY: &str = "SELECT version() AS version, timezone() AS zone, \
    toBool(toYear(toDate32OrZero('2300-06-01')) != 2300) AS has_short_date32, \
    toBool(toYear(toDateTime64OrZero('2300-06-01 00:00:00', 0)) != 2300) AS has_short_datetime64";

#[derive(Row, Deserialize)]
struct ProbeRow {
    version: String,
    zone: String,
    has_short_date32: bool,
    has_short_datetime64: bool,
}

/// The ways in which older servers store wrong values without an error. The default has none.
///
/// [`Binding::work_around`](crate::Binding::work_around) keeps rows clear of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServerBugs {
    short_calendar: ShortCalendar,
    miscomputes_chained_defaults: bool,
}

impl ServerBugs {
    pub(crate) async fn probe(endpoint: &Endpoint) -> Result<Self, Error> {
        let mut bugs = Self::default();
        for row in endpoint.query::<ProbeRow>(PROBE_QUERY).await? {
            let version = Version::parse(&row.version);
            bugs.merge(Self {
                short_calendar: ShortCalendar {
                    for_date32: row.has_short_date32,
                    for_datetime64: row.has_short_datetime64,
                    server_zone: row.zone,
                },
                miscomputes_chained_defaults: version < CHAINED_DEFAULTS_FIXED_IN,
            });
        }
        Ok(bugs)
    }

    /// Adds another server's bugs. Rows may go to any server, so they must suit them all.
    pub(crate) fn merge(&mut self, other: Self) {
        let calendar = &mut self.short_calendar;
        calendar.for_date32 |= other.short_calendar.for_date32;
        if other.short_calendar.for_datetime64 {
            calendar.for_datetime64 = true;
            calendar.server_zone = other.short_calendar.server_zone;
        }
        self.miscomputes_chained_defaults |= other.miscomputes_chained_defaults;
    }

    /// The types of which the server mangles very early and very late dates.
    pub(crate) fn short_calendar(&self) -> &ShortCalendar {
        &self.short_calendar
    }

    /// Whether it has the bug that [`crate::defaults`] describes.
    pub(crate) fn miscomputes_chained_defaults(&self) -> bool {
        self.miscomputes_chained_defaults
    }
}
