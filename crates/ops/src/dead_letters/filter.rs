//! Which dead letters an operator means.

use std::ops::Range;

use weirhouse_clickhouse::sql::text_list;
use weirhouse_types::quote_text;

/// A letter must meet every condition that is set. The default takes all.
#[derive(Clone, Default, PartialEq)]
pub struct LetterFilter {
    /// It failed at this time or later, in milliseconds from the Unix epoch.
    pub since: Option<i64>,
    /// It failed before this time.
    pub until: Option<i64>,
    /// Its reason has this text, in any letter case.
    pub reason: Option<String>,
    /// It failed at this stage.
    pub stage: Option<String>,
    /// Its message is of this topic.
    pub topic: Option<String>,
    /// Its message is in one of these partitions, unless this is empty.
    pub partitions: Vec<u32>,
    /// Its message has one of these offsets.
    pub offsets: Option<Range<u64>>,
}

impl LetterFilter {
    /// Whether it takes every letter.
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// SQL that selects the letters.
    pub(super) fn condition(&self) -> String {
        let mut conditions = vec!["1".to_owned()];
        if let Some(millis) = self.since {
            conditions.push(format!("toUnixTimestamp64Milli(failed_at) >= {millis}"));
        }
        if let Some(millis) = self.until {
            conditions.push(format!("toUnixTimestamp64Milli(failed_at) < {millis}"));
        }
        if let Some(text) = &self.reason {
            conditions.push(format!(
                "positionCaseInsensitiveUTF8(reason, {}) > 0",
                quote_text(text)
            ));
        }
        if let Some(stage) = &self.stage {
            conditions.push(format!("stage = {}", quote_text(stage)));
        }
        if let Some(topic) = &self.topic {
            conditions.push(format!("topic = {}", quote_text(topic)));
        }
        if !self.partitions.is_empty() {
            conditions.push(format!("has({:?}, partition)", self.partitions));
        }
        if let Some(Range { start, end }) = &self.offsets {
            conditions.push(format!("offset >= {start} AND offset < {end}"));
        }
        format!("({})", conditions.join(" AND "))
    }
}

/// The letters of some streams that a view misses, or any view does, and that meet a filter.
pub struct LetterChoice<'a> {
    /// The streams' names.
    pub streams: &'a [&'a str],
    /// `None` stands for any view.
    pub view: Option<&'a str>,
    /// What else they must meet.
    pub filter: LetterFilter,
}

impl LetterChoice<'_> {
    /// SQL that selects the letters.
    pub(super) fn condition(&self) -> String {
        let is_missed = match self.view {
            Some(view) => format!("has(missed_by, {})", quote_text(view)),
            None => "notEmpty(missed_by)".to_owned(),
        };
        let streams = text_list(self.streams);
        format!(
            "stream IN ({streams}) AND {is_missed} AND {}",
            self.filter.condition()
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_stays_text() {
        let filter = LetterFilter {
            reason: Some("') OR ('%".into()),
            ..LetterFilter::default()
        };

        assert_eq!(
            filter.condition(),
            r"(1 AND positionCaseInsensitiveUTF8(reason, '\') OR (\'%') > 0)"
        );
    }
}
