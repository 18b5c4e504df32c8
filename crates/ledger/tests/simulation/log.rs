//! One partition's log.

use weirhouse_ledger::LogCheck;
use weirhouse_model::{Position, TopicPartition};

/// A message, and the row that each view makes of it.
///
/// One that takes a lost one's offset has a later epoch, so rows sort in the order of their writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Row {
    pub(crate) partition: TopicPartition,
    pub(crate) epoch: u32,
    pub(crate) offset: i64,
}

pub(crate) struct Log {
    partition: TopicPartition,
    /// Their offsets have gaps.
    rows: Vec<Row>,
    end: i64,
    epoch: u32,
    was_cut: bool,
    /// Up to here a cursor may lack an epoch. Such a cursor cannot notice a cut, which is a documented limit.
    without_epochs: i64,
}

impl Log {
    pub(crate) fn new(partition: TopicPartition) -> Self {
        Self {
            partition,
            rows: Vec::new(),
            end: 0,
            epoch: 0,
            was_cut: false,
            without_epochs: 0,
        }
    }

    pub(crate) fn end(&self) -> i64 {
        self.end
    }

    pub(crate) fn was_cut(&self) -> bool {
        self.was_cut
    }

    pub(crate) fn rows(&self, start: i64, end: i64) -> impl Iterator<Item = Row> {
        let rows = self.rows.iter().copied();
        rows.filter(move |row| (start..end).contains(&row.offset))
    }

    pub(crate) fn append_message(&mut self) {
        self.rows.push(Row {
            partition: self.partition,
            epoch: self.epoch,
            offset: self.end,
        });
        self.end += 1;
    }

    /// One offset in five holds no message, as that of a transaction marker does not.
    pub(crate) fn append_at_random(&mut self, rng: &mut fastrand::Rng) {
        if rng.u8(..5) > 0 {
            self.append_message();
        } else {
            self.end += 1;
        }
    }

    pub(crate) fn forget_epochs(&mut self) {
        self.without_epochs = self.end;
    }

    pub(crate) fn elect_leader(&mut self) {
        self.epoch += 1;
    }

    /// Loses up to this many offsets, as an unclean election does. Returns whether it lost any.
    pub(crate) fn cut(&mut self, offsets: i64) -> bool {
        let Some(first_with_epoch) = self.rows(self.without_epochs, self.end).next() else {
            return false;
        };
        let new_end = (self.end - offsets).max(first_with_epoch.offset + 1);
        if new_end == self.end {
            return false;
        }
        self.rows.retain(|row| row.offset < new_end);
        self.end = new_end;
        self.was_cut = true;
        true
    }

    pub(crate) fn check(&self, position: Position) -> LogCheck {
        let mut end_of_epoch = self.end;
        if let Some(epoch) = position.epoch
            && let Some(first_later) = self.rows.iter().find(|row| row.epoch > epoch.0)
        {
            end_of_epoch = first_later.offset;
        }
        if end_of_epoch < position.offset {
            return LogCheck::DivergesAt(end_of_epoch);
        }
        LogCheck::Intact
    }
}
