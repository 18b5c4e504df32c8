//! The life of a sealed block: confirm, insert, retry, close.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::action::Retry;
use crate::{Action, BlockId, Failure, FailureKind, Generations, Ledger, Manifest, Time, ViewName};

/// Failures in a row after which a view's rows are freed, to be read again from Kafka.
const FAILURES_IN_MEMORY: u32 = 5;
/// How long a closed view's commit waits for the block's other views, to save requests.
const COMMIT_DELAY: Duration = Duration::from_millis(100);

pub(crate) struct Block {
    pub manifest: Arc<Manifest>,
    /// Whether every sibling is known to have held the manifest. Nothing is inserted before.
    pub confirmed: bool,
    /// Whether another host may have worked on it.
    pub shared: bool,
    pub duties: BTreeMap<ViewName, Duty>,
}

/// One view's part in a block.
pub(crate) struct Duty {
    pub fingerprint: u64,
    pub generations: Generations,
    pub step: Step,
    pub rows: Rows,
    pub retry: Option<Retry>,
    /// The other views have gone on without this one.
    pub detached: bool,
}

/// Whether the driver has the view's rows, and from where.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rows {
    None,
    Sealed,
    Replayed,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Step {
    /// Until its retry is due.
    Waiting,
    /// Until a survey shows that no sibling has finished it.
    Survey,
    /// Until a clean commit, which also shows that this host is still a member.
    Commit,
    Ready,
    Replaying,
    Inserting(Generations),
}

impl Duty {
    pub fn new(fingerprint: u64, step: Step, rows: Rows) -> Self {
        Self {
            fingerprint,
            generations: Generations::default(),
            step,
            rows,
            retry: None,
            detached: false,
        }
    }
}

impl<B> Ledger<B> {
    pub(crate) fn duty(&mut self, block: BlockId, view: &str) -> Option<&mut Duty> {
        self.blocks.get_mut(&block)?.duties.get_mut(view)
    }

    /// Writes the duty's generations into the partitions that have it open, and has them committed.
    pub(crate) fn record(&mut self, block: BlockId, view: &ViewName, by: Time) {
        let Some(Block {
            manifest, duties, ..
        }) = self.blocks.get(&block)
        else {
            return;
        };
        for range in &manifest.ranges {
            let Some(owned) = self.owned.get_mut(&range.partition) else {
                continue;
            };
            let open = owned
                .metadata
                .cursors
                .get_mut(view)
                .and_then(|cursor| cursor.open.as_mut());
            if let Some((open, duty)) = open
                .filter(|open| open.manifest.id == block)
                .zip(duties.get(view))
            {
                open.generations.merge(&duty.generations);
                owned.commit_before(by);
            }
        }
    }

    /// Starts what must come before every attempt: a survey if others may have finished it, then a commit.
    fn confirm(&mut self, block: BlockId, view: &ViewName) {
        let shared = self.blocks.get(&block).is_some_and(|block| block.shared);
        self.duty(block, view)
            .into_iter()
            .for_each(|duty| duty.step = if shared { Step::Survey } else { Step::Commit });
        if shared {
            self.survey_by(Time::ZERO)
        } else {
            self.record(block, view, Time::ZERO)
        }
    }

    /// Drops the duties that no partition of ours has open, and those of inactive views that are not under way.
    pub(crate) fn drop_needless_duties(&mut self) {
        let mut blocks = std::mem::take(&mut self.blocks);
        for (
            &id,
            Block {
                manifest, duties, ..
            },
        ) in &mut blocks
        {
            duties.retain(|view, duty| {
                let mut siblings = manifest
                    .ranges
                    .iter()
                    .filter_map(|range| self.owned.get(&range.partition));
                let keep = matches!(duty.step, Step::Inserting(_) | Step::Replaying)
                    || (siblings.any(|owned| owned.metadata.open(id, view).is_some())
                        && (duty.rows != Rows::None || self.active(view).is_some()));
                if !keep && duty.rows != Rows::None {
                    self.actions.push(Action::Discard {
                        block: id,
                        view: view.clone(),
                    });
                }
                keep
            });
        }
        blocks.retain(|_, block| !block.duties.is_empty());
        self.blocks = blocks;
    }

    pub(crate) fn advance_blocks(&mut self, now: Time) {
        self.drop_needless_duties();
        // Replays stand outside the memory budget, so each view has one at a time.
        let duties = self.blocks.values().flat_map(|block| &block.duties);
        let replays =
            duties.filter(|(_, duty)| duty.step == Step::Replaying || duty.rows == Rows::Replayed);
        let mut replaying: BTreeSet<ViewName> = replays.map(|(view, _)| view.clone()).collect();
        let mut waiting = Vec::new();
        for (&id, block) in &mut self.blocks {
            let mut views = Vec::new();
            for (view, duty) in &mut block.duties {
                match duty.step {
                    Step::Waiting => waiting.push((
                        id,
                        view.clone(),
                        duty.retry.as_ref().map_or(now, |retry| retry.at),
                    )),
                    Step::Ready if duty.rows != Rows::None => {
                        let generations = duty.generations.clone();
                        duty.step = Step::Inserting(generations.clone());
                        self.actions.push(Action::Insert {
                            block: id,
                            view: view.clone(),
                            generations,
                        });
                    }
                    Step::Ready if replaying.insert(view.clone()) => {
                        duty.step = Step::Replaying;
                        views.push((view.clone(), duty.fingerprint));
                    }
                    _ => {}
                }
            }
            if !views.is_empty() {
                let siblings = block
                    .manifest
                    .ranges
                    .iter()
                    .filter_map(|range| self.owned.get(&range.partition));
                let open = siblings.flat_map(|owned| {
                    owned
                        .metadata
                        .cursors
                        .keys()
                        .filter(|view| owned.metadata.open(id, view).is_some())
                });
                let all_views = open.cloned().collect::<BTreeSet<_>>().into_iter().collect();
                self.actions.push(Action::Replay {
                    manifest: block.manifest.clone(),
                    views,
                    all_views,
                });
            }
        }
        for (block, view, at) in waiting {
            if at <= now {
                self.confirm(block, &view)
            } else {
                self.wake_by(at.min(now + Duration::from_secs(3600)))
            }
        }
    }

    pub fn handle_replay(
        &mut self,
        now: Time,
        block: BlockId,
        view: &ViewName,
        result: Result<(), Failure>,
    ) {
        self.touch();
        let Some(duty) = self
            .duty(block, view)
            .filter(|duty| duty.step == Step::Replaying)
        else {
            return;
        };
        match result {
            Ok(()) => {
                duty.rows = Rows::Replayed;
                self.confirm(block, view);
            }
            Err(failure) => self.fail(now, block, view, failure),
        }
    }

    pub fn handle_insert(
        &mut self,
        now: Time,
        block: BlockId,
        view: &ViewName,
        result: Result<(), Failure>,
    ) {
        self.touch();
        let Some(duty) = self
            .blocks
            .get_mut(&block)
            .and_then(|block| block.duties.get_mut(view))
        else {
            return;
        };
        let Step::Inserting(sent) = duty.step.clone() else {
            return;
        };
        // A partition may have gone to another host and come back with a newer generation while this was being sent.
        for open in self
            .owned
            .values()
            .filter_map(|owned| owned.metadata.open(block, view))
        {
            duty.generations.merge(&open.generations);
        }
        match result {
            Ok(()) if sent.covers(&duty.generations) => {
                self.block_size.record_insert();
                self.close(now, block, view);
            }
            Ok(()) => self.confirm(block, view),
            Err(Failure {
                kind: FailureKind::TokenSpent { insert },
                reason,
            }) => {
                duty.generations
                    .raise(insert, sent.of(insert).saturating_add(1));
                // Each new token may repeat rows, so only the first is tried unasked.
                let again = sent.of(insert) > 0;
                let kind = if again {
                    FailureKind::NeedsPerson
                } else {
                    FailureKind::TokenSpent { insert }
                };
                let cure = if again {
                    "; mend the server's storage, then reload or restart this host"
                } else {
                    ""
                };
                self.fail(
                    now,
                    block,
                    view,
                    Failure {
                        kind,
                        reason: format!("{reason}{cure}"),
                    },
                );
                let retry = self.duty(block, view).and_then(|duty| duty.retry.as_mut());
                retry
                    .filter(|_| again)
                    .into_iter()
                    .for_each(|retry| retry.at = Time::MAX);
                self.record(block, view, Time::ZERO);
            }
            Err(failure) => self.fail(now, block, view, failure),
        }
    }

    fn fail(&mut self, now: Time, block: BlockId, view: &ViewName, failure: Failure) {
        let Some(duty) = self.duty(block, view) else {
            return;
        };
        let retry = Retry::after(duty.retry.as_ref(), failure, now);
        let may_send_again = !retry.holds() && retry.failure.kind != FailureKind::TablesChanged;
        let keep = duty.rows == Rows::Sealed && may_send_again && retry.count < FAILURES_IN_MEMORY;
        duty.step = Step::Waiting;
        duty.retry = Some(retry);
        if !keep {
            duty.detached = true;
            if std::mem::replace(&mut duty.rows, Rows::None) != Rows::None {
                self.actions.push(Action::Discard {
                    block,
                    view: view.clone(),
                });
            }
        }
    }

    /// The view has stored the block: its cursors pass it.
    pub(crate) fn close(&mut self, now: Time, id: BlockId, view: &ViewName) {
        let Some(block) = self.blocks.get(&id) else {
            return;
        };
        let others = block
            .duties
            .iter()
            .any(|(other, duty)| other != view && matches!(duty.step, Step::Inserting(_)));
        let (manifest, shared) = (block.manifest.clone(), block.shared);
        self.record(id, view, if others { now + COMMIT_DELAY } else { now });
        for range in &manifest.ranges {
            let owned = self
                .owned
                .get_mut(&range.partition)
                .filter(|owned| owned.metadata.open(id, view).is_some());
            owned
                .into_iter()
                .for_each(|owned| owned.metadata.close(range.partition, view));
        }
        if shared {
            self.survey_by(now + crate::recovery::SURVEY_INTERVAL);
        } else {
            self.closed_whole.insert((id, view.clone()));
        }
        self.duty(id, view)
            .into_iter()
            .for_each(|duty| duty.step = Step::Waiting);
        self.drop_needless_duties();
    }
}
