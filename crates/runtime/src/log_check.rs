//! Finds out whether a partition's log still leads up to a position, and if not, where it diverges.
//!
//! librdkafka asks a broker where an epoch ends only for its own use, and gives the answer only as
//! an error's text. Each message carries its epoch, though, so the same point is found by reading a
//! few.
//!
//! A log diverges when it is truncated, as by an unclean leader election, and other messages take the
//! lost offsets. An *epoch* is Kafka's leader epoch, which rises with each new leader.

use weirhouse_ledger::{LogCheck, LogQuestion};
use weirhouse_model::{Failure, LeaderEpoch, Position, Range, Start, TopicPartition};

use crate::fetcher::first_message;
use crate::group::Cluster;
use crate::{Host, StreamError};

/// What the messages before a position say of one epoch.
#[derive(Debug, Default, PartialEq, Eq)]
struct Boundary {
    /// The offset of the first message of a later epoch.
    first_later: Option<i64>,
    /// Whether the log still has a message of that epoch or an earlier one.
    has_earlier: bool,
}

/// Searches the offsets from `low` up to `high` for the first message of an epoch after `epoch`.
///
/// `first_message` gives the first message in a range, which may have none. Epochs never fall along
/// a log. The invariant is that every message before `low` is of `epoch` or earlier, and every one
/// from `high` on is later. The usual answer is that the very last message is not later, so it
/// steps back from `high` by doubling distances, and bisects only once it has found such a message.
async fn find_boundary<Found: Future<Output = Result<Option<Position>, Failure>>>(
    mut low: i64,
    mut high: i64,
    epoch: LeaderEpoch,
    first_message: impl Fn(i64, i64) -> Found,
) -> Result<Boundary, Failure> {
    let mut boundary = Boundary::default();
    let mut distance = 1i64;
    while low < high {
        let from = if boundary.has_earlier {
            low + (high - low) / 2
        } else {
            low.max(high - distance)
        };
        distance = distance.saturating_mul(2);
        match first_message(from, high).await? {
            Some(message) if message.epoch <= Some(epoch) => {
                boundary.has_earlier = true;
                low = message.offset + 1;
            }
            Some(message) => {
                boundary.first_later = Some(message.offset);
                high = from;
            }
            None => high = from,
        }
    }
    Ok(boundary)
}

/// Decides from the search whether the log diverges. A message before the position with a later epoch
/// than the position's has replaced one that was read. A log that ends before the position has lost its
/// tail. The offset is given only where retention cannot have hidden an earlier one.
///
/// `end` has the log's end and its leader's present epoch.
fn judge(question: &LogQuestion, earliest: i64, end: Position, boundary: &Boundary) -> LogCheck {
    let position = question.position;
    let has_new_leader = position.epoch.is_some() && end.epoch > position.epoch;
    // Retention may have removed the first of the new messages.
    let is_seen_whole = boundary.has_earlier || earliest == 0;
    match boundary.first_later {
        Some(offset) if is_seen_whole => LogCheck::DivergesAt(offset),
        Some(_) => LogCheck::DivergesSomewhere,
        None if end.offset < position.offset && has_new_leader && is_seen_whole => {
            LogCheck::DivergesAt(end.offset)
        }
        None if end.offset < position.offset => LogCheck::DivergesSomewhere,
        // It was too short a moment ago, and has grown again with messages that look like the old ones.
        None if question.out_of_range.is_some() && !has_new_leader => LogCheck::DivergesSomewhere,
        None => LogCheck::Intact,
    }
}

/// Checks that the messages which were read before the question's position are still in the log. It
/// reads no message if the leader is unchanged, the log is long enough, and no fetch was out of range.
pub(crate) async fn check_log(
    host: &Host,
    cluster: &dyn Cluster,
    partition: TopicPartition,
    question: &LogQuestion,
) -> Result<LogCheck, Failure> {
    let _permit = host.log_checks().acquire().await;
    let position = question.position;
    let end = cluster
        .log_end(partition)
        .await
        .map_err(StreamError::from)?;
    let has_same_leader = position.epoch.is_some() && end.epoch == position.epoch;
    if has_same_leader && end.offset >= position.offset && question.out_of_range.is_none() {
        return Ok(LogCheck::Intact);
    }

    let earliest = cluster
        .offsets(vec![partition], Start::Earliest)
        .await
        .map_err(StreamError::from)?[&partition];
    if position.offset < earliest {
        // That is retention's doing, and reading the partition says so.
        return Ok(LogCheck::Intact);
    }

    let mut boundary = Boundary::default();
    if let Some(epoch) = position.epoch {
        let read = |start, end| {
            let range = Range {
                partition,
                start,
                end,
            };
            first_message(host, range)
        };
        let searched = find_boundary(earliest, end.offset.min(position.offset), epoch, read).await;
        boundary = searched.map_err(|failure| {
            Failure::try_again(format!("cannot check the partition's log: {failure}"))
        })?;
    }
    Ok(judge(question, earliest, end, &boundary))
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn position(offset: i64, epoch: u32) -> Position {
        Position {
            offset,
            epoch: Some(LeaderEpoch(epoch)),
        }
    }

    #[test]
    fn the_first_message_of_a_later_epoch_is_found_among_gaps_in_few_reads() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let end = random.i64(0..1000);
            let new_epoch_at = random.i64(0..=end);
            let one_in = random.u8(1..20);
            let mut log = Vec::new();
            for offset in 0..end {
                if random.u8(..one_in) == 0 {
                    log.push(position(offset, u32::from(offset >= new_epoch_at)));
                }
            }
            let reads = std::cell::Cell::new(0);
            let read = |start, end| {
                reads.set(reads.get() + 1);
                let first = log
                    .iter()
                    .find(|message| (start..end).contains(&message.offset));
                std::future::ready(Ok(first.copied()))
            };

            let found = find_boundary(0, end, LeaderEpoch(0), read)
                .now_or_never()
                .unwrap()
                .unwrap();

            let expected = Boundary {
                first_later: log
                    .iter()
                    .map(|message| message.offset)
                    .find(|offset| *offset >= new_epoch_at),
                has_earlier: log
                    .first()
                    .is_some_and(|message| message.offset < new_epoch_at),
            };
            assert_eq!(found, expected);
            assert!(reads.get() <= 21);
        }
    }

    #[test]
    fn a_short_log_is_read_on_from_its_end_only_under_a_new_leader() {
        let question = LogQuestion {
            position: position(100, 3),
            out_of_range: Some(Failure::needs_person("")),
        };
        let unchanged = Boundary {
            first_later: None,
            has_earlier: true,
        };

        assert_eq!(
            judge(&question, 0, position(50, 4), &unchanged),
            LogCheck::DivergesAt(50)
        );
        assert_eq!(
            judge(&question, 0, position(50, 3), &unchanged),
            LogCheck::DivergesSomewhere
        );
        assert_eq!(
            judge(&question, 0, position(150, 3), &unchanged),
            LogCheck::DivergesSomewhere
        );
    }

    #[test]
    fn the_point_is_unknown_if_retention_has_removed_all_of_the_old_epoch() {
        let question = LogQuestion {
            position: position(100, 3),
            out_of_range: None,
        };
        let all_new = Boundary {
            first_later: Some(70),
            has_earlier: false,
        };

        assert_eq!(
            judge(&question, 70, position(150, 4), &all_new),
            LogCheck::DivergesSomewhere
        );
    }
}
