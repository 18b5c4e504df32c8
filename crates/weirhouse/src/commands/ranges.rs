//! The options by which an operator names partitions, places in them, and ranges.

use std::str::FromStr;

use anyhow::{Result, bail};
use jiff::{SpanRelativeTo, Timestamp};
use weirhouse_model::{Range, Start, TopicName};
use weirhouse_ops::selection::{PartitionChoice, Position, RangeChoice};
use weirhouse_runtime::StreamConfig;

use crate::config::StartPoint;

#[derive(Debug, thiserror::Error)]
pub(super) enum PlaceError {
    #[error(
        r#"expected "earliest", "latest", a time such as "2026-01-05T00:00:00Z", an age such as "24h", or an offset"#
    )]
    Position,
    #[error(r#"expected a time such as "2026-01-05T00:00:00Z", or an age such as "24h""#)]
    Time,
    #[error(
        "expected a topic, a partition, the first offset and the one after the last, as in clicks/0:1200..1500"
    )]
    Range,
    #[error("expected an offset, or the first and the one after the last, as in 1200..1500")]
    Offsets,
}

#[derive(clap::Args)]
pub(super) struct PartitionOptions {
    /// Only this topic [default: all of the stream's]
    #[arg(long)]
    topic: Option<String>,

    /// Only the partition with this number. Give it once for each [default: all]
    #[arg(long = "partition", value_name = "PARTITION")]
    partitions: Vec<i32>,
}

#[derive(clap::Args)]
pub(super) struct RangeOptions {
    /// Where the range begins: earliest, a time such as 2026-01-05T00:00:00Z, an age such as 24h, or an offset
    #[arg(long, value_name = "POSITION", value_parser = parse_position)]
    from: Option<Position>,

    /// Where it ends, without the message that is there [default: the view's cursors, which it never passes]
    #[arg(long, value_name = "POSITION", value_parser = parse_position)]
    to: Option<Position>,

    #[command(flatten)]
    partitions: PartitionOptions,

    /// The offsets of one partition, as `verify` prints them: clicks/0:1200..1500. Give it once for each partition
    #[arg(long = "range", value_name = "RANGE", value_parser = parse_range)]
    #[arg(conflicts_with_all = ["from", "to", "topic", "partitions"])]
    ranges: Vec<Range>,
}

impl PartitionOptions {
    /// It fails if the stream does not read the topic.
    pub(super) fn to_choice(&self, stream: &StreamConfig) -> Result<PartitionChoice> {
        let topic = self.topic.as_deref().map(TopicName::new);
        if topic.is_some_and(|topic| !stream.reads(topic)) {
            let mut names: Vec<&str> = stream.topics.iter().map(|topic| topic.as_str()).collect();
            names.extend(stream.patterns.iter().map(|pattern| pattern.as_str()));
            bail!("choose a --topic: {}", names.join(", "));
        }
        Ok(PartitionChoice {
            topic,
            indexes: self.partitions.clone(),
        })
    }

    pub(super) fn topic(&self) -> Option<&str> {
        self.topic.as_deref()
    }
}

impl RangeOptions {
    pub(super) fn has_start(&self) -> bool {
        self.from.is_some() || !self.ranges.is_empty()
    }

    pub(super) fn to_choice(&self, stream: &StreamConfig) -> Result<RangeChoice> {
        if !self.ranges.is_empty() {
            return Ok(RangeChoice::Exact(self.ranges.clone()));
        }
        let is_backwards = match (self.from, self.to) {
            (Some(Position::Offset(from)), Some(Position::Offset(to))) => from >= to,
            (Some(Position::At(Start::Time(from))), Some(Position::At(Start::Time(to)))) => {
                from >= to
            }
            _ => false,
        };
        if is_backwards {
            bail!("--from must be before --to");
        }
        Ok(RangeChoice::Between {
            from: self.from,
            to: self.to,
            partitions: self.partitions.to_choice(stream)?,
        })
    }
}

pub(super) fn parse_position(text: &str) -> Result<Position, PlaceError> {
    if let Some(offset) = parse_offset(text) {
        return Ok(Position::Offset(offset));
    }
    if let Ok(StartPoint(start)) = text.parse() {
        return Ok(Position::At(start));
    }
    let time = time_of_age(text).ok_or(PlaceError::Position)?;
    Ok(Position::At(Start::Time(time.as_millisecond())))
}

/// In milliseconds from the Unix epoch.
pub(super) fn parse_time(text: &str) -> Result<i64, PlaceError> {
    match parse_position(text) {
        Ok(Position::At(Start::Time(millis))) => Ok(millis),
        _ => Err(PlaceError::Time),
    }
}

/// The time so long ago, whether it is written `24h`, `-24h` or `24h ago`.
fn time_of_age(text: &str) -> Option<Timestamp> {
    let span: jiff::Span = text.parse().ok()?;
    let age = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    Timestamp::now().checked_sub(age.unsigned_abs()).ok()
}

fn parse_offset(text: &str) -> Option<i64> {
    i64::from_str(text).ok().filter(|offset| *offset >= 0)
}

/// One offset, or a range of them that is not empty.
pub(super) fn parse_offsets(text: &str) -> Result<std::ops::Range<u64>, PlaceError> {
    let offset_of = |text| {
        parse_offset(text)
            .map(i64::unsigned_abs)
            .ok_or(PlaceError::Offsets)
    };
    let offsets = match text.split_once("..") {
        Some((start, end)) => offset_of(start)?..offset_of(end)?,
        None => offset_of(text)?..offset_of(text)? + 1,
    };
    if offsets.is_empty() {
        return Err(PlaceError::Offsets);
    }
    Ok(offsets)
}

/// The form in which a [`Range`] prints.
fn parse_range(text: &str) -> Result<Range, PlaceError> {
    let (partition, offsets) = text.rsplit_once(':').ok_or(PlaceError::Range)?;
    let (topic, index) = partition.rsplit_once('/').ok_or(PlaceError::Range)?;
    let index = index.parse().map_err(|_| PlaceError::Range)?;
    let offsets = parse_offsets(offsets).map_err(|_| PlaceError::Range)?;
    Ok(Range {
        partition: TopicName::new(topic).partition(index),
        start: offsets.start as i64,
        end: offsets.end.try_into().map_err(|_| PlaceError::Range)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_read_as_it_prints() {
        let text = "db.orders/3:1200..1500";

        assert_eq!(parse_range(text).unwrap().to_string(), text);
    }

    #[test]
    fn a_range_that_is_empty_or_lacks_a_part_is_refused() {
        for text in [
            "t/0:5..5",
            "t/0:9..5",
            "t:1..5",
            "t/0",
            "t/x:1..5",
            "t/0:-1..5",
            "t/0:9223372036854775807",
        ] {
            assert!(parse_range(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_number_is_an_offset_and_a_date_is_its_midnight() {
        let midnight = Position::At(Start::Time(86_400_000));

        assert_eq!(parse_position("2026").unwrap(), Position::Offset(2026));
        assert_eq!(parse_position("1970-01-02").unwrap(), midnight);
        assert!(parse_position("-5").is_err());
    }

    #[test]
    fn an_age_is_in_the_past_however_it_is_written() {
        let millis_of_day = 24 * 3_600_000;
        for text in ["24h", "-24h", "24h ago", "1d"] {
            let earliest = Timestamp::now().as_millisecond() - millis_of_day;

            let time = parse_time(text).unwrap();

            let latest = Timestamp::now().as_millisecond() - millis_of_day;
            assert!((earliest..=latest).contains(&time), "{text}");
        }
    }
}
