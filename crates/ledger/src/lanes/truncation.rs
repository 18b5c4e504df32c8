//! Notices that a partition's log has lost its tail, as after an unclean election or a power cut.
//!
//! New messages then take offsets that views have passed. They carry a higher leader epoch than
//! those that they replace, so each cursor keeps the epoch of the last message before it.
//!
//! When a lane reads on into another epoch, or finds its offset gone, the driver is asked where the
//! old epoch now ends. Until it has answered, the lane seals nothing. If the epoch ends before the
//! lane's offset, its views go back to there. If that point cannot be found, they are held by a mark
//! in their cursors, which outlasts the log's growing again and any restart.

use weirhouse_model::{Failure, LeaderEpoch, Position};

use super::partition::PartitionLanes;
use crate::action::{Action, LaneId};
use crate::agenda::Agenda;
use crate::log_check::{LogCheck, LogQuestion, Vanished};
use crate::partitions::OwnedPartition;
use crate::time::Time;

/// One lane, with all that a lost tail can change.
pub(super) struct LaneLog<'a, B> {
    pub(super) id: LaneId,
    pub(super) lanes: &'a mut PartitionLanes<B>,
    pub(super) partition: &'a mut OwnedPartition,
    pub(super) agenda: &'a mut Agenda<B>,
}

impl<B> LaneLog<'_, B> {
    /// The lane's next messages are of this epoch. If its last one was not, the log is in doubt.
    pub(super) fn follow_epoch(&mut self, now: Time, epoch: LeaderEpoch) {
        let Some(lane) = self.lanes.get_mut(self.id) else {
            return;
        };
        if lane.has_failed() {
            return;
        }

        let offset = lane.end();
        for left_epoch in lane.enter_epoch(epoch) {
            let question = LogQuestion {
                position: Position {
                    offset,
                    epoch: Some(left_epoch),
                },
                out_of_range: None,
            };
            if left_epoch < epoch {
                self.ask(question);
            } else {
                // Epochs never fall within one log, so an older leader's messages have come back.
                self.handle_answer(now, question, Ok(LogCheck::DivergesSomewhere));
            }
        }
    }

    /// Either retention has removed the lane's offset, or the log has lost its tail. The driver can tell.
    pub(super) fn handle_out_of_range(&mut self, failure: Failure) {
        let Some(lane) = self.lanes.get(self.id) else {
            return;
        };
        self.ask(LogQuestion {
            position: lane.position(),
            out_of_range: Some(failure),
        });
    }

    fn ask(&mut self, question: LogQuestion) {
        let Some(lane) = self.lanes.get_mut(self.id) else {
            return;
        };
        lane.record_question();
        self.agenda.push(Action::CheckLog {
            lane: self.id,
            question,
        });
        self.agenda.wake_now();
    }

    /// Returns what the lane's views had stored of a tail that is gone.
    pub(super) fn handle_answer(
        &mut self,
        now: Time,
        question: LogQuestion,
        answer: Result<LogCheck, Failure>,
    ) -> Vec<Vanished> {
        self.agenda.wake_now();
        let Some(lane) = self.lanes.get_mut(self.id) else {
            return Vec::new();
        };
        if let Ok(LogCheck::Intact) = answer {
            lane.record_answer();
            if let Some(failure) = question.out_of_range {
                self.lanes.fail(now, self.id, None, failure, self.agenda);
            }
            return Vec::new();
        }

        // The lane's batches may be of the lost tail, so they go.
        let lane_start = lane.start();
        let mut views = lane.views().to_vec();
        self.lanes.stop(self.id, self.agenda);
        // A view that has read into a later epoch has been past this point in the log as it is now.
        // One with no epoch compares as the earliest, and so is kept.
        views.retain(|view| self.partition.last_epoch(view) <= question.position.epoch);

        let mut vanished = Vec::new();
        for view in views {
            match &answer {
                Ok(LogCheck::Intact) => {}
                Ok(LogCheck::DivergesSomewhere) => self.partition.mark_diverged(now, &view),
                // Only what was not yet sealed is gone, and the view's next lane reads what is there now.
                Ok(LogCheck::DivergesAt(offset)) if *offset >= lane_start => {}
                Ok(LogCheck::DivergesAt(offset)) if self.partition.is_idle(&view) => {
                    if let Some(range) = self.partition.go_back(now, &view, *offset) {
                        vanished.push(Vanished { view, range });
                    }
                }
                // An open block cannot change. Once it is stored, the view's next lane finds the same.
                Ok(LogCheck::DivergesAt(_)) => {
                    let failure =
                        Failure::try_again("Kafka has lost the end of the partition's log");
                    self.lanes.record_failure(now, &view, failure);
                }
                Err(failure) => self.lanes.record_failure(now, &view, failure.clone()),
            }
        }
        vanished
    }
}
