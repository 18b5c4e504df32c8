//! Lets only a few feeds read a backlog at once.
//!
//! However small a fetch is, it brings a whole record batch, which librdkafka holds outside the
//! budget. So hundreds of streams that start behind would hold hundreds of batches. A feed that
//! keeps up holds next to nothing, and needs no turn.
//!
//! A *turn* is permission to read a backlog. A feed needs one when it first subscribes, and after it
//! has been suspended. It keeps the turn until it has caught up, or has had `TURN_LENGTH` while another
//! waits.

use std::time::Duration;

use weirhouse_ledger::Time;

/// What a feed with a backlog is allowed in librdkafka: a few usual record batches, and their overhead.
const BYTES_FOR_EACH_TURN: usize = 8 << 20;
const FEWEST_TURNS: usize = 4;
/// How long a feed reads while others wait. What it has fetched ahead by then is thrown away.
const TURN_LENGTH: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BacklogTurn {
    /// None of its partitions is given a client.
    Waiting {
        since: Time,
    },
    Reading {
        since: Time,
    },
    /// It has reached the end of all its partitions.
    NotNeeded,
}

/// Whose turns end and begin now.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Changes<Id> {
    pub ending: Vec<Id>,
    pub beginning: Vec<Id>,
}

/// Round robin: gives free turns to the feeds that have waited longest. If there are too few, it ends
/// the oldest turns that have lasted `TURN_LENGTH`, one for each feed that would still wait.
///
/// `feeds` must leave out any that waits and could not use a turn. The number of turns grows only up to
/// what the allowance has room for, or to `FEWEST_TURNS` if that is more.
pub(super) fn change_turns<Id: Copy + Ord>(
    now: Time,
    feeds: &[(Id, BacklogTurn)],
    allowance: usize,
) -> Changes<Id> {
    let mut waiting = Vec::new();
    let mut reading = Vec::new();
    for &(id, turn) in feeds {
        match turn {
            BacklogTurn::Waiting { since } => waiting.push((since, id)),
            BacklogTurn::Reading { since } => reading.push((since, id)),
            BacklogTurn::NotNeeded => {}
        }
    }
    waiting.sort();
    reading.sort();

    let turns = (allowance / BYTES_FOR_EACH_TURN).max(FEWEST_TURNS);
    let mut free_turns = turns.saturating_sub(reading.len());
    let mut ending = Vec::new();
    for (since, id) in reading {
        if free_turns < waiting.len() && now >= since + TURN_LENGTH {
            ending.push(id);
            free_turns += 1;
        }
    }
    waiting.truncate(free_turns);
    Changes {
        ending,
        beginning: waiting.into_iter().map(|(_, id)| id).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn millis(milliseconds: u64) -> Time {
        Duration::from_millis(milliseconds)
    }

    fn reading_since(times: [u64; FEWEST_TURNS]) -> Vec<(u64, BacklogTurn)> {
        Vec::from(times.map(|time| {
            (
                time,
                BacklogTurn::Reading {
                    since: millis(time),
                },
            )
        }))
    }

    #[test]
    fn those_that_waited_longest_get_the_free_turns_and_feeds_that_keep_up_take_none() {
        let mut feeds = vec![(100, BacklogTurn::NotNeeded)];
        feeds.extend([6, 5, 4, 3, 2, 1].map(|id| (id, BacklogTurn::Waiting { since: millis(id) })));

        assert_eq!(change_turns(millis(10), &feeds, 0).beginning, [1, 2, 3, 4]);
    }

    #[test]
    fn a_turn_ends_only_when_it_has_run_out_and_another_feed_waits() {
        let mut feeds = reading_since([40, 10, 20, 30]);
        assert!(change_turns(millis(60_000), &feeds, 0).ending.is_empty());

        feeds.push((99, BacklogTurn::Waiting { since: millis(50) }));
        assert!(change_turns(millis(60), &feeds, 0).beginning.is_empty());
        let expected = Changes {
            ending: vec![10],
            beginning: vec![99],
        };
        assert_eq!(change_turns(millis(60_000), &feeds, 0), expected);
    }
}
