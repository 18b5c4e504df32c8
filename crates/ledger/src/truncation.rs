//! Notices that a partition's log has lost its tail, as after an unclean election or a power cut.
//!
//! New messages then take offsets that views have passed. They carry a higher leader epoch than those that they
//! replace, so each cursor keeps the epoch of the last message before it. When a lane reads on into another epoch, or
//! finds its offset gone, the driver is asked where the old epoch now ends. Until it has answered, the lane seals
//! nothing. If the epoch ends before the lane's offset, its views go back to there. If that point cannot be found,
//! they are held by a mark in their cursors, which outlasts the log's growing again and any restart.

use crate::action::Retry;
use crate::lanes::LaneKind;
use crate::{Action, Failure, LaneId, LeaderEpoch, Ledger, Position, Range, Time, ViewName};

/// What the driver is asked about a lane's partition.
#[derive(Clone, Debug)]
pub struct LogQuestion {
    /// Where the lane was, with the epoch of the last message that it had read.
    pub position: Position,
    /// Kafka's refusal, if it said that the offset is not in the log.
    pub out_of_range: Option<Failure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogCheck {
    /// What was read before the position is still the log's.
    Intact,
    /// From this offset on, the log has other messages than those that were read, or none.
    DivergesAt(i64),
    /// It has lost messages, and nothing shows from where.
    DivergesSomewhere,
}

/// Offsets whose rows a view has stored, and which Kafka no longer has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vanished {
    pub view: ViewName,
    pub range: Range,
}

pub(crate) const DIVERGED: &str = "Kafka has lost messages that the view had passed, or the topic was recreated, and \
    nothing shows where the new messages begin. Stop the hosts, and run `weirhouse view rewind` to read from a place \
    that you choose, or `weirhouse view skip` to go on without them";

impl<B> Ledger<B> {
    /// Asks whether the log still leads up to a lane's end, if its next messages are of another epoch.
    pub(crate) fn follow_epoch(&mut self, now: Time, id: LaneId, epoch: LeaderEpoch) {
        let Some(lane) = self
            .lane_mut(id)
            .filter(|lane| lane.kind != LaneKind::Failed)
        else {
            return;
        };
        let earlier = std::mem::replace(&mut lane.epochs, [epoch].into());
        let offset = lane.end();
        for earlier_epoch in earlier
            .into_iter()
            .filter(|earlier_epoch| *earlier_epoch != epoch)
        {
            let position = Position {
                offset,
                epoch: Some(earlier_epoch),
            };
            let question = LogQuestion {
                position,
                out_of_range: None,
            };
            if earlier_epoch < epoch {
                self.ask_about_log(id, question);
            } else {
                // Epochs never fall within one log, so an older leader's messages have come back.
                self.handle_log_check(now, id, question, Ok(LogCheck::DivergesSomewhere));
            }
        }
    }

    /// Kafka says that the offset which a lane needs next is not in the log. The lane reads no more.
    pub fn handle_out_of_range(&mut self, id: LaneId, failure: Failure) {
        let Some(lane) = self.lane_mut(id) else {
            return;
        };
        let position = Position {
            offset: lane.end(),
            epoch: lane.epochs.first().copied(),
        };
        self.ask_about_log(
            id,
            LogQuestion {
                position,
                out_of_range: Some(failure),
            },
        );
    }

    fn ask_about_log(&mut self, id: LaneId, question: LogQuestion) {
        if let Some(lane) = self.lane_mut(id) {
            lane.open_questions += 1;
            self.actions.push(Action::CheckLog { lane: id, question });
            self.touch();
        }
    }

    /// Returns what the views had stored of a tail that is gone. They read on from its start.
    pub fn handle_log_check(
        &mut self,
        now: Time,
        id: LaneId,
        question: LogQuestion,
        result: Result<LogCheck, Failure>,
    ) -> Vec<Vanished> {
        self.touch();
        if let Ok(LogCheck::Intact) = result {
            if let Some(lane) = self.lane_mut(id) {
                lane.open_questions -= 1;
            }
            if let Some(failure) = question.out_of_range {
                self.handle_lane_failure(now, id, None, failure);
            }
            return Vec::new();
        }
        let Some(owned) = self.owned.get_mut(&id.partition) else {
            return Vec::new();
        };
        let Some(index) = owned.lanes.iter().position(|lane| lane.id == id) else {
            return Vec::new();
        };
        let lane = owned.lanes.remove(index);
        // A view that has read into a later epoch has been past this point already, in the log as it is now.
        let mut views = lane.views.to_vec();
        views.retain(|view| owned.epoch_of(id.partition, view) <= question.position.epoch);
        let sealed = lane.sealed;
        owned.drop_lane(lane, &mut self.actions);

        let mut vanished = Vec::new();
        for view in views {
            let Some(cursor) = owned.metadata.cursors.get_mut(&view) else {
                continue;
            };
            let failure = match &result {
                Ok(LogCheck::DivergesSomewhere) => {
                    cursor.has_diverged = true;
                    owned.commit_before(now);
                    continue;
                }
                // Only what was not yet sealed is gone.
                Ok(LogCheck::DivergesAt(start)) if *start >= sealed => continue,
                Ok(LogCheck::DivergesAt(start)) if cursor.open.is_none() => {
                    let range = Range {
                        partition: id.partition,
                        start: *start,
                        end: cursor.offset,
                    };
                    cursor.offset = *start;
                    cursor.began = cursor.began.min(*start);
                    owned.commit_before(now);
                    vanished.push(Vanished { view, range });
                    continue;
                }
                // Its next lane finds the same, once the block has been stored.
                Ok(_) => Failure::try_again("Kafka has lost the end of the partition's log"),
                Err(failure) => failure.clone(),
            };
            let retry = Retry::after(owned.retries.get(&view), failure, now);
            owned.retries.insert(view, retry);
        }
        vanished
    }
}
