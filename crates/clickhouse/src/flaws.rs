//! The values that older servers get wrong without a word.

use clickhouse::Row;
use serde::Deserialize;
use weirhouse_types::ShortCalendar;

use crate::sql::version_numbers;
use crate::{Endpoint, Error};

/// The oldest version that is known to compute a DEFAULT from another rightly. Trying it would need a grant.
const CHAINS_DEFAULTS_SINCE: [u32; 2] = [26, 11];

/// The default is a server with none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Flaws {
    pub(crate) short_calendar: ShortCalendar,
    /// See [`crate::defaults`].
    pub(crate) miscomputes_chained_defaults: bool,
}

#[derive(Row, Deserialize)]
struct FlawsRow {
    version: String,
    zone: String,
    has_short_date32: bool,
    has_short_datetime64: bool,
}

impl Flaws {
    pub(crate) async fn read(endpoint: &Endpoint) -> Result<Self, Error> {
        let sql = "SELECT version() AS version, timezone() AS zone, \
            toBool(toYear(toDate32OrZero('2300-06-01')) != 2300) AS has_short_date32, \
            toBool(toYear(toDateTime64OrZero('2300-06-01 00:00:00', 0)) != 2300) AS has_short_datetime64";
        let mut flaws = Self::default();
        for row in endpoint.query::<FlawsRow>(sql).await? {
            flaws.add(Self {
                short_calendar: ShortCalendar {
                    for_date32: row.has_short_date32,
                    for_datetime64: row.has_short_datetime64,
                    server_zone: row.zone,
                },
                miscomputes_chained_defaults: version_numbers(&row.version)
                    < CHAINS_DEFAULTS_SINCE.to_vec(),
            });
        }
        Ok(flaws)
    }

    /// Rows may go to any server, so they must suit all.
    pub(crate) fn add(&mut self, other: Self) {
        let calendar = &mut self.short_calendar;
        calendar.for_date32 |= other.short_calendar.for_date32;
        if other.short_calendar.for_datetime64 {
            calendar.for_datetime64 = true;
            calendar.server_zone = other.short_calendar.server_zone;
        }
        self.miscomputes_chained_defaults |= other.miscomputes_chained_defaults;
    }
}
