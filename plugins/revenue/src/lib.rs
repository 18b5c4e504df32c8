//! An example of aggregating: sums a batch's purchases by minute and country.
//!
//! Each batch gives partial sums, which a SummingMergeTree adds up.

use std::borrow::Cow;
use std::collections::BTreeMap;

use weirhouse_sdk::prelude::*;

const SECONDS_PER_MINUTE: u32 = 60;

#[derive(Clone, Input)]
struct Click<'a> {
    timestamp: Timestamp,
    event_type: &'a [u8],
    /// A JSON object.
    payload: &'a str,
}

#[derive(Debug, PartialEq, Output)]
struct Revenue<'a> {
    minute: Timestamp<0>,
    country: &'a str,
    orders: u64,
    cents: u64,
}

/// What a purchase's payload says.
struct Purchase<'a> {
    country: Cow<'a, str>,
    cents: u32,
}

impl<'a> Purchase<'a> {
    fn parse(payload: &'a str) -> Result<Self, Reject> {
        let [country, cents] = json::pick(payload, ["country", "cents"])?;
        Ok(Self {
            country: country.text()?,
            cents: cents.parse()?,
        })
    }
}

#[derive(Default)]
struct Total {
    orders: u64,
    cents: u64,
}

#[view]
fn view(clicks: Batch<Click>, revenue: &mut Rows<Revenue>) -> Result<(), Error> {
    let mut totals: BTreeMap<_, Total> = BTreeMap::new();
    for (row, click) in clicks.iter().enumerate() {
        if click.event_type != b"purchase" {
            continue;
        }
        match Purchase::parse(click.payload) {
            Ok(purchase) => {
                let minute = click.timestamp.bucket(SECONDS_PER_MINUTE);
                let total = totals.entry((minute, purchase.country)).or_default();
                total.orders += 1;
                total.cents += u64::from(purchase.cents);
            }
            Err(Reject(reason)) => clicks.reject(row, format!("payload: {reason}")),
        }
    }

    for ((minute, country), total) in totals {
        revenue.push_summary(Revenue {
            minute,
            country: &country,
            orders: total.orders,
            cents: total.cents,
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn click<'a>(millis: i64, event_type: &'a str, payload: &'a str) -> Click<'a> {
        Click {
            timestamp: Timestamp(millis),
            event_type: event_type.as_bytes(),
            payload,
        }
    }

    #[test]
    fn purchases_in_one_minute_are_summed_and_a_bad_one_is_rejected() {
        let paid = r#"{"country":"DE","cents":250}"#;
        let rows = [
            click(61_000, "purchase", paid),
            click(62_000, "click", paid),
            click(0, "purchase", "?"),
            click(119_999, "purchase", paid),
        ];
        let clicks = Batch::new(&rows);
        let mut revenue = Rows::new();

        view(clicks.clone(), &mut revenue).unwrap();

        let expected = Revenue {
            minute: Timestamp(60),
            country: "DE",
            orders: 2,
            cents: 500,
        };
        let rejected = Vec::from_iter(clicks.rejects().iter().map(|reject| reject.row));
        assert_eq!(Vec::from_iter(revenue.iter()), [expected]);
        assert_eq!(rejected, [2]);
    }
}
