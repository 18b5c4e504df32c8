//! Times and places, for people.

use weirhouse_runtime::telemetry::Notice;

/// Seconds from the Unix epoch, in UTC.
pub fn time(seconds: f64) -> String {
    jiff::Timestamp::from_second(seconds as i64)
        .unwrap_or_default()
        .to_string()
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..10.0 => format!("{seconds:.1} s"),
        ..120.0 => format!("{seconds:.0} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

/// Where a trouble is, to follow its view's state. Empty if it is on no one partition.
pub fn place(notice: &Notice) -> String {
    let Some((topic, partition)) = notice.topic.as_ref().zip(notice.partition) else {
        return String::new();
    };
    match notice.offset {
        Some(offset) => format!(" on {topic} partition {partition}, offset {offset}"),
        None => format!(" on {topic} partition {partition}"),
    }
}
