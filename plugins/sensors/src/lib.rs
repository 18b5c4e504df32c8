//! An example of flattening: makes a row of each event in a message, and drops those of low quality.

#![forbid(unsafe_code)]

use weirhouse_sdk::prelude::*;

/// An event of lower quality is dropped. One that gives no quality is kept.
const MIN_QUALITY: f64 = 0.2;

#[derive(Input)]
struct Message<'a> {
    region: Option<&'a str>,
    batch_ts_ms: i64,
    send_ts_us: i64,
    events: List<'a, Event<'a>>,
}

#[derive(Clone, Input)]
struct Event<'a> {
    seq: u16,
    name: &'a str,
    unit: &'a str,
    value: i64,
    quality: Option<f64>,
}

#[derive(Debug, PartialEq, Output)]
#[output(copy(batch_id, sensor))]
struct Reading<'a> {
    /// The event's index in the message. The host adds these members of it, and stores no index.
    #[output(copy_item(unit, value, quality, tags))]
    events: u32,
    event_seq: u16,
    region: &'a str,
    name_upper: &'a str,
    /// Thousandths of the value, divided by one more than the event's sequence number.
    value_scaled: i64,
    batch_ts: Timestamp<3>,
    send_ts: Timestamp<6>,
}

#[view]
fn view(message: Message, readings: &mut Rows<Reading>) -> Result<(), Reject> {
    for (event, index) in message.events.iter().zip(0..) {
        let is_poor = event.quality.is_some_and(|quality| quality < MIN_QUALITY);
        if event.unit == "drop" || is_poor {
            continue;
        }

        let thousandths = event.value.checked_mul(1000).ok_or("value is too large")?;
        readings.push(Reading {
            events: index,
            event_seq: event.seq,
            region: message.region.unwrap_or_default(),
            name_upper: &event.name.to_ascii_uppercase(),
            value_scaled: thousandths / (i64::from(event.seq) + 1),
            batch_ts: Timestamp(message.batch_ts_ms),
            send_ts: Timestamp(message.send_ts_us),
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(unit: &str, quality: Option<f64>) -> Event<'_> {
        Event {
            seq: 3,
            name: "load",
            unit,
            value: 10,
            quality,
        }
    }

    #[test]
    fn dropped_and_poor_events_give_no_row() {
        let events = [
            event("drop", None),
            event("ms", Some(0.1)),
            event("ms", None),
        ];
        let message = Message {
            region: None,
            batch_ts_ms: 1,
            send_ts_us: 2,
            events: List::from(&events),
        };
        let mut readings = Rows::new();

        view(message, &mut readings).unwrap();

        let expected = Reading {
            events: 2,
            event_seq: 3,
            region: "",
            name_upper: "LOAD",
            value_scaled: 2500,
            batch_ts: Timestamp(1),
            send_ts: Timestamp(2),
        };
        assert_eq!(Vec::from_iter(readings.iter()), [expected]);
    }
}
