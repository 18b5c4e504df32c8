//! Formats times, durations and places in Kafka for people to read.

use weirhouse_runtime::telemetry::Notice;

const MINUTE: f64 = 60.0;
const HOUR: f64 = 60.0 * MINUTE;

/// Seconds from the Unix epoch as a time in UTC, such as `2026-01-05T00:00:00Z`.
pub fn format_time(seconds: f64) -> String {
    let timestamp = jiff::Timestamp::from_second(seconds as i64).unwrap_or_default();
    timestamp.to_string()
}

/// Seconds in the unit that suits them, such as `2.5 s`, `40 min` or `3.2 h`.
pub fn format_duration(seconds: f64) -> String {
    if seconds < 10.0 {
        format!("{seconds:.1} s")
    } else if seconds < 2.0 * MINUTE {
        format!("{seconds:.0} s")
    } else if seconds < 2.0 * HOUR {
        format!("{:.0} min", seconds / MINUTE)
    } else {
        format!("{:.1} h", seconds / HOUR)
    }
}

/// Where an error happened, as words that follow a view's state: ` on events partition 3, offset 17`.
///
/// It is empty if the error is of no one partition.
pub fn format_place(notice: &Notice) -> String {
    let (Some(topic), Some(partition)) = (&notice.topic, notice.partition) else {
        return String::new();
    };
    match notice.offset {
        Some(offset) => format!(" on {topic} partition {partition}, offset {offset}"),
        None => format!(" on {topic} partition {partition}"),
    }
}
