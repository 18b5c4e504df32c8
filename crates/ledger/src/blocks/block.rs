//! One open block, and what each event does to the inserts of its views.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use weirhouse_model::{BlockId, Failure, FailureKind, ViewName};

use super::pending_insert::{PendingInsert, Stage};
use crate::action::Action;
use crate::agenda::Agenda;
use crate::context::Context;
use crate::lookup::GroupLookup;
use crate::metadata::{Manifest, OpenBlock};
use crate::partitions::Partitions;
use crate::retry::RetryWhen;
use crate::time::Time;

/// How long a closed view's commit waits for the block's other views, to save requests.
const COMMIT_DELAY: Duration = Duration::from_millis(100);

/// Whether a view is now known to have stored a block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Stored,
    StillOpen,
}

pub(super) struct Block {
    manifest: Arc<Manifest>,
    /// Whether every sibling is known to have got the manifest. Nothing is inserted before.
    is_confirmed: bool,
    /// Whether another host may have worked on it, or may do so yet.
    is_shared: bool,
    inserts: BTreeMap<ViewName, PendingInsert>,
}

impl Block {
    /// A block that this host has just sealed. Kafka has yet to hear of it.
    pub(super) fn sealed(manifest: Arc<Manifest>, views: &[(ViewName, OpenBlock)]) -> Self {
        let mut inserts = BTreeMap::new();
        for (view, open) in views {
            inserts.insert(view.clone(), PendingInsert::sealed(open));
        }
        Self {
            manifest,
            is_confirmed: false,
            is_shared: false,
            inserts,
        }
    }

    /// A block that a lookup has found on all its siblings.
    pub(super) fn found(manifest: Arc<Manifest>) -> Self {
        Self {
            manifest,
            is_confirmed: true,
            is_shared: true,
            inserts: BTreeMap::new(),
        }
    }

    fn id(&self) -> BlockId {
        self.manifest.id
    }

    pub(super) fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub(super) fn is_confirmed(&self) -> bool {
        self.is_confirmed
    }

    pub(super) fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub(super) fn mark_shared(&mut self) {
        self.is_shared = true;
    }

    pub(super) fn inserts(&self) -> &BTreeMap<ViewName, PendingInsert> {
        &self.inserts
    }

    pub(super) fn insert_mut(&mut self, view: &str) -> Option<&mut PendingInsert> {
        self.inserts.get_mut(view)
    }

    pub(super) fn adopt(&mut self, view: &ViewName, open: &OpenBlock) {
        self.is_shared = true;
        self.inserts
            .insert(view.clone(), PendingInsert::adopted(open));
    }

    pub(super) fn views_in(&self, stage: &Stage) -> Vec<ViewName> {
        let inserts = self.inserts.iter();
        let in_stage = inserts.filter(|(_, insert)| insert.stage() == stage);
        in_stage.map(|(view, _)| view.clone()).collect()
    }

    // Before an attempt

    /// Starts what comes before every attempt: a lookup if another host may have stored the block,
    /// and then a commit.
    fn prepare_attempt<B>(&mut self, view: &str, context: &mut Context<B>) {
        let Some(insert) = self.inserts.get_mut(view) else {
            return;
        };
        if self.is_shared {
            insert.enter(Stage::AwaitingLookup);
            context.agenda.look_up_now();
        } else {
            insert.enter(Stage::AwaitingCommit);
            self.commit_generations(view, Time::ZERO, &mut context.partitions);
        }
    }

    /// Writes the view's generations into the siblings that have the block open, and has them committed.
    fn commit_generations(&self, view: &str, deadline: Time, partitions: &mut Partitions) {
        let Some(insert) = self.inserts.get(view) else {
            return;
        };
        for sibling in self.manifest.siblings() {
            if let Some(partition) = partitions.get_mut(sibling) {
                partition.commit_generations(self.id(), view, insert.generations(), deadline);
            }
        }
    }

    /// Takes in what the siblings say of a view that was waiting for a lookup.
    ///
    /// A sibling's done entry counts only if it was made under the newest tokens. Under an older
    /// one, ClickHouse may have dropped the insert as a duplicate of one that it never stored.
    pub(super) fn handle_lookup(
        &mut self,
        now: Time,
        view: &str,
        lookup: &GroupLookup,
        partitions: &mut Partitions,
    ) -> Outcome {
        let Some(insert) = self.inserts.get_mut(view) else {
            return Outcome::StillOpen;
        };
        let verdict = lookup.judge(&self.manifest, view);
        insert.merge_generations(verdict.generations());
        insert.enter(Stage::AwaitingCommit);

        if verdict.is_stored_under(insert.generations()) {
            return Outcome::Stored;
        }
        self.commit_generations(view, now, partitions);
        Outcome::StillOpen
    }

    pub(super) fn handle_clean_commit(&mut self) {
        self.is_confirmed = true;
        for insert in self.inserts.values_mut() {
            if *insert.stage() == Stage::AwaitingCommit {
                insert.enter(Stage::Ready);
            }
        }
    }

    // The attempt

    /// Inserts each ready view that has its rows, and replays the other ready ones in one read.
    ///
    /// A view in `replaying_views` must wait for its replay. Those that start one are added to it.
    pub(super) fn start_ready_views<B>(
        &mut self,
        replaying_views: &mut BTreeSet<ViewName>,
        context: &mut Context<B>,
    ) {
        let mut views_to_replay = Vec::new();
        for (view, insert) in &mut self.inserts {
            if *insert.stage() != Stage::Ready {
                continue;
            }
            if insert.has_rows() {
                let generations = insert.generations().clone();
                insert.enter(Stage::Inserting(generations.clone()));
                context.agenda.push(Action::Insert {
                    block: self.manifest.id,
                    view: view.clone(),
                    generations,
                });
            } else if !replaying_views.contains(view) {
                replaying_views.insert(view.clone());
                insert.enter(Stage::Replaying);
                views_to_replay.push((view.clone(), insert.fingerprint()));
            }
        }

        if !views_to_replay.is_empty() {
            context.agenda.push(Action::Replay {
                manifest: self.manifest.clone(),
                views: views_to_replay,
                all_views: self.views_with_it_open(&context.partitions),
            });
        }
    }

    /// Paused views and those that have left the config count too.
    fn views_with_it_open(&self, partitions: &Partitions) -> Vec<ViewName> {
        let mut views = BTreeSet::new();
        for partition in partitions.siblings(&self.manifest) {
            for view in partition.metadata().cursors.keys() {
                if partition.has_open(self.id(), view) {
                    views.insert(view.clone());
                }
            }
        }
        views.into_iter().collect()
    }

    pub(super) fn handle_replay<B>(
        &mut self,
        now: Time,
        view: &ViewName,
        result: Result<(), Failure>,
        context: &mut Context<B>,
    ) {
        let Some(insert) = self.inserts.get_mut(view) else {
            return;
        };
        if *insert.stage() != Stage::Replaying {
            return;
        }
        match result {
            Ok(()) => {
                insert.mark_replayed();
                // A replay takes time, in which this host may have lost its place in the group.
                self.prepare_attempt(view, context);
            }
            Err(failure) => self.fail(now, view, failure, &mut context.agenda),
        }
    }

    pub(super) fn handle_insert<B>(
        &mut self,
        now: Time,
        view: &ViewName,
        result: Result<(), Failure>,
        context: &mut Context<B>,
    ) -> Outcome {
        let Some(insert) = self.inserts.get_mut(view) else {
            return Outcome::StillOpen;
        };
        let Stage::Inserting(sent) = insert.stage().clone() else {
            return Outcome::StillOpen;
        };
        // While this was being sent, a partition may have gone to another host and come back with
        // a newer generation.
        for partition in context.partitions.owned() {
            if let Some(open) = partition.metadata().open_block(self.manifest.id, view) {
                insert.merge_generations(&open.generations);
            }
        }

        match result {
            Ok(()) if sent.covers(insert.generations()) => return Outcome::Stored,
            // It went under a token that is known to be spent, so its success proves nothing.
            Ok(()) => self.prepare_attempt(view, context),
            Err(failure) => match failure.kind {
                FailureKind::TokenSpent { insert: key } => {
                    let spent_generation = sent.of(key);
                    insert.rotate_token(key, spent_generation);
                    self.fail_with_spent_token(now, view, failure, spent_generation, context);
                }
                _ => self.fail(now, view, failure, &mut context.agenda),
            },
        }
        Outcome::StillOpen
    }

    // After an attempt

    fn fail<B>(&mut self, now: Time, view: &ViewName, failure: Failure, agenda: &mut Agenda<B>) {
        let Some(insert) = self.inserts.get_mut(view) else {
            return;
        };
        let had_rows = insert.has_rows();
        insert.fail(now, failure);
        if had_rows && !insert.has_rows() {
            agenda.push(Action::Discard {
                block: self.id(),
                view: view.clone(),
            });
        }
    }

    /// Each new deduplication token can store the rows once more. So only the first new one is tried automatically,
    /// and after that the view is held until a reload.
    fn fail_with_spent_token<B>(
        &mut self,
        now: Time,
        view: &ViewName,
        failure: Failure,
        spent_generation: u8,
        context: &mut Context<B>,
    ) {
        if spent_generation == 0 {
            self.fail(now, view, failure, &mut context.agenda);
        } else {
            let hold = Failure::needs_person(format!(
                "{failure}; fix the server's storage, then reload or restart this host"
            ));
            self.fail(now, view, hold, &mut context.agenda);
            if let Some(insert) = self.inserts.get_mut(view) {
                insert.reschedule_retry(RetryWhen::AfterReload);
            }
        }
        // Until Kafka has the new generation, a crash would leave the next host with the spent token.
        self.commit_generations(view, Time::ZERO, &mut context.partitions);
    }

    pub(super) fn start_due_retries<B>(&mut self, now: Time, context: &mut Context<B>) {
        let mut due_views = Vec::new();
        for (view, insert) in &self.inserts {
            if *insert.stage() == Stage::BackingOff
                && let Some(retry) = insert.retry()
            {
                if retry.is_due(now) {
                    due_views.push(view.clone());
                } else if let Some(time) = retry.due_at() {
                    context.agenda.wake_by(time);
                }
            }
        }
        for view in due_views {
            self.prepare_attempt(&view, context);
        }
    }

    pub(super) fn retry_now(&mut self) {
        for insert in self.inserts.values_mut() {
            insert.reschedule_retry(RetryWhen::At(Time::ZERO));
        }
    }

    /// Moves the cursors of a view that has stored the block past it, on each sibling of this host.
    pub(super) fn close(&mut self, now: Time, view: &ViewName, partitions: &mut Partitions) {
        if let Some(insert) = self.inserts.get_mut(view) {
            insert.enter(Stage::Stored);
        }
        let mut deadline = now;
        if self.inserts.values().any(PendingInsert::is_inserting) {
            deadline += COMMIT_DELAY;
        }

        // The done entries must name the tokens under which the block was stored.
        self.commit_generations(view, deadline, partitions);
        for sibling in self.manifest.siblings() {
            if let Some(partition) = partitions.get_mut(sibling) {
                partition.close_block(self.id(), view, deadline);
            }
        }
    }

    /// Forgets the inserts that are no longer this host's to make, and frees their rows.
    ///
    /// One stays while the driver owes an answer for it. Otherwise some sibling of this host must
    /// have the block open and not paused, and the view must be active or have its rows at hand.
    pub(super) fn drop_needless_inserts<B>(&mut self, context: &mut Context<B>) {
        let id = self.id();
        let mut needless_views = Vec::new();
        for (view, insert) in &self.inserts {
            let mut siblings = context.partitions.siblings(&self.manifest);
            let is_open_here = siblings
                .any(|partition| partition.has_open(id, view) && !partition.is_paused(view));
            let can_go_on = insert.has_rows() || context.settings.active_view(view).is_some();
            let is_needed = insert.is_under_way() || (is_open_here && can_go_on);
            if is_needed {
                continue;
            }

            if insert.has_rows() {
                context.agenda.push(Action::Discard {
                    block: id,
                    view: view.clone(),
                });
            }
            needless_views.push(view.clone());
        }
        for view in needless_views {
            self.inserts.remove(&view);
        }
    }
}
