//! Aggregate: sums a batch's purchases by minute and country. A SummingMergeTree adds up the batches.

use std::borrow::Cow;
use std::collections::BTreeMap;

use weirhouse_sdk::prelude::*;

#[derive(Clone, Input)]
struct Click<'a> {
    timestamp: Timestamp,
    event_type: &'a [u8],
    payload: &'a str,
}

#[derive(Debug, PartialEq, Output)]
struct Revenue<'a> {
    minute: Timestamp<0>,
    country: &'a str,
    orders: u64,
    cents: u64,
}

fn purchase(payload: &str) -> Result<(Cow<'_, str>, u32), String> {
    let [country, cents] = json::pick(payload, ["country", "cents"])?;
    Ok((country.text()?, cents.parse()?))
}

#[view]
fn view(clicks: Batch<Click>, revenue: &mut Rows<Revenue>) -> Result<(), Error> {
    let mut sums = BTreeMap::<_, (u64, u64)>::new();
    for (row, click) in clicks
        .iter()
        .enumerate()
        .filter(|(_, click)| click.event_type == b"purchase")
    {
        match purchase(click.payload) {
            Ok((country, cents)) => {
                let sum = sums
                    .entry((click.timestamp.bucket(60), country))
                    .or_default();
                *sum = (sum.0 + 1, sum.1 + u64::from(cents));
            }
            Err(error) => clicks.reject(row, format!("payload: {error}")),
        }
    }
    for ((minute, country), (orders, cents)) in sums {
        revenue.push_summary(Revenue {
            minute,
            country: &country,
            orders,
            cents,
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn purchases_in_one_minute_are_summed() {
        let click = |millis, event_type, payload| Click {
            timestamp: Timestamp(millis),
            event_type,
            payload,
        };
        let paid = r#"{"country":"DE","cents":250}"#;
        let rows = [
            click(61_000, &b"purchase"[..], paid),
            click(62_000, b"click", paid),
            click(0, b"purchase", "?"),
            click(119_999, b"purchase", paid),
        ];
        let (clicks, mut revenue) = (Batch::new(&rows), Rows::new());
        view(clicks.clone(), &mut revenue).unwrap();
        assert_eq!(
            revenue.iter().collect::<Vec<_>>(),
            [Revenue {
                minute: Timestamp(60),
                country: "DE",
                orders: 2,
                cents: 500
            }]
        );
        assert_eq!(
            clicks
                .rejects()
                .iter()
                .map(|reject| reject.row)
                .collect::<Vec<_>>(),
            [2]
        );
    }
}
