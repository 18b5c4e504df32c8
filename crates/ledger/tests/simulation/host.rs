//! A model of the driver. It does one thing at a time, so that the world can act in between.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use weirhouse_ledger::{
    Action, Batch, Generations, LaneId, Ledger, LogQuestion, Manifest, Metadata, Settings, Time,
};
use weirhouse_model::{
    BlockId, Commit, FailureKind, LeaderEpoch, Start, TopicName, TopicPartition, ViewName,
};

use crate::environment::{Environment, Sabotage, injected};
use crate::group::Membership;
use crate::insert::Insert;
use crate::log::Row;
use crate::table::Token;
use crate::violation::Violation;

#[derive(Debug)]
struct Reader {
    next_offset: i64,
    views: Arc<[ViewName]>,
}

/// A commit that timed out and is still on its way.
struct LateCommit {
    generation: u64,
    commits: Vec<Commit>,
}

pub(crate) struct Host {
    pub(crate) ledger: Ledger<Vec<Row>>,
    pub(crate) membership: Membership,
    /// It does nothing until then, as after SIGSTOP.
    pub(crate) frozen_until: Time,
    actions: VecDeque<Action<Vec<Row>>>,
    late_commit: Option<LateCommit>,
    readers: BTreeMap<LaneId, Reader>,
    /// The lanes whose offset was not in the log, and which read no more.
    out_of_range: BTreeSet<LaneId>,
    rows: BTreeMap<(BlockId, ViewName), Vec<Row>>,
    // The requests that it has yet to answer.
    locates: Vec<(Start, Vec<TopicPartition>)>,
    log_checks: Vec<(LaneId, LogQuestion)>,
    replays: Vec<(Arc<Manifest>, ViewName)>,
    inserts: Vec<Insert>,
    /// The inserts whose tokens it found spent, until Kafka has the next generation.
    spent: Vec<Insert>,
}

impl Host {
    pub(crate) fn new(settings: Settings, seed: u64) -> Self {
        let mut ids = fastrand::Rng::with_seed(seed);
        Self {
            ledger: Ledger::new(settings, move || ids.u128(..)),
            membership: Membership::default(),
            frozen_until: Time::ZERO,
            actions: VecDeque::new(),
            late_commit: None,
            readers: BTreeMap::new(),
            out_of_range: BTreeSet::new(),
            rows: BTreeMap::new(),
            locates: Vec::new(),
            log_checks: Vec::new(),
            replays: Vec::new(),
            inserts: Vec::new(),
            spent: Vec::new(),
        }
    }

    /// Only between steps may the ledger be told of anything else.
    pub(crate) fn is_between_steps(&self) -> bool {
        self.actions.is_empty()
    }

    pub(crate) fn has_inserts(&self) -> bool {
        !self.inserts.is_empty()
    }

    /// Whether it has freed all rows, read all metadata and dropped all done entries.
    pub(crate) fn keeps_nothing(&self) -> bool {
        let is_clean = |metadata: &Metadata| metadata.done.is_empty();
        let mut partitions = self.ledger.partitions();
        self.rows.is_empty() && partitions.all(|(_, metadata)| metadata.is_some_and(is_clean))
    }

    pub(crate) fn print_state(&self) {
        let partitions: Vec<_> = self.ledger.partitions().collect();
        println!(
            "{partitions:?} {:?} {:?}",
            self.ledger.stalls(),
            self.readers
        );
    }

    /// Returns its inserts, which may still reach the server.
    pub(crate) fn die(self) -> Vec<Insert> {
        self.inserts
    }

    /// Does the next thing, and returns whether there was one.
    pub(crate) fn act(&mut self, environment: &mut Environment) -> Result<bool, Violation> {
        if self.is_between_steps() {
            if environment.one_in(8) {
                let requests = environment.kafka.read_edit_requests();
                self.ledger.handle_edit_requests(requests);
            }
            self.actions.extend(self.ledger.step(environment.now));
        }
        if let Some(action) = self.actions.pop_front() {
            self.carry_out(action, environment)?;
            return Ok(true);
        }
        let has_acted = match environment.rng.u8(..3) {
            0 => self.report_out_of_range(environment) || self.read(environment),
            1 => {
                self.locate(environment) || self.check_log(environment) || self.replay(environment)
            }
            _ => self.advance_insert(environment)?,
        };
        Ok(has_acted)
    }

    fn carry_out(
        &mut self,
        action: Action<Vec<Row>>,
        environment: &mut Environment,
    ) -> Result<(), Violation> {
        match action {
            Action::LookUpGroup(topics) => self.look_up(&topics, environment)?,
            Action::Commit(commits) => self.commit(commits, environment)?,
            Action::Locate { start, partitions } => self.locates.push((start, partitions)),
            Action::CheckLog { lane, question } => self.log_checks.push((lane, question)),
            Action::Read { lane, from, views } => self.start_reader(lane, from, views, environment),
            Action::Stop(lane) => {
                let reader = self.readers.remove(&lane);
                assert!(reader.is_some(), "a lane is stopped once");
            }
            Action::Seal {
                manifest,
                views,
                batches,
            } => {
                environment.note("seal", format_args!("{manifest:?} {views:?}"));
                for view in views.iter() {
                    let key = (manifest.id, view.clone());
                    self.rows.insert(key, batches.concat());
                }
            }
            Action::Replay {
                manifest, views, ..
            } => {
                for (view, _fingerprint) in views {
                    self.replays.push((manifest.clone(), view));
                }
            }
            Action::Insert {
                block,
                view,
                generations,
            } => {
                self.check_not_paused(&view, environment)?;
                self.send_insert(block, view, &generations, environment.sabotage);
            }
            Action::Discard { block, view } => {
                let rows = self.rows.remove(&(block, view));
                assert!(rows.is_some(), "rows are freed once");
            }
        }
        Ok(())
    }

    // The group

    fn look_up(
        &mut self,
        topics: &[TopicName],
        environment: &mut Environment,
    ) -> Result<(), Violation> {
        self.land_late_commit(environment)?;
        if environment.fault(10) {
            self.ledger.handle_lookup_failure(environment.now);
        } else {
            let offsets = environment.kafka.offsets(topics);
            self.ledger.handle_lookup(environment.now, &offsets);
        }
        Ok(())
    }

    fn commit(
        &mut self,
        commits: Vec<Commit>,
        environment: &mut Environment,
    ) -> Result<(), Violation> {
        self.land_late_commit(environment)?;
        let is_clean = self.send_commit(commits, environment)?;
        if is_clean {
            self.ledger.handle_clean_commit(environment.now);
        } else {
            self.ledger.handle_commit_failure(environment.now);
        }
        Ok(())
    }

    /// A commit that timed out lands, or is lost for good, before the host's next request.
    pub(crate) fn land_late_commit(
        &mut self,
        environment: &mut Environment,
    ) -> Result<(), Violation> {
        let Some(late) = self.late_commit.take() else {
            return Ok(());
        };
        if late.generation == environment.kafka.generation && environment.rng.bool() {
            environment.note("late commit", format_args!("{}", late.commits.len()));
            for commit in &late.commits {
                environment.commit(commit)?;
            }
        }
        Ok(())
    }

    /// A commit can be refused, be late, land in part, or lose its reply. Returns whether it was clean.
    fn send_commit(
        &mut self,
        mut commits: Vec<Commit>,
        environment: &mut Environment,
    ) -> Result<bool, Violation> {
        let generation = self.membership.generation;
        if generation != environment.kafka.generation || environment.fault(15) {
            return Ok(false);
        }
        if environment.sabotage == Sabotage::NoManifest {
            remove_manifests(&mut commits, environment);
        }
        if environment.fault(15) {
            self.late_commit = Some(LateCommit {
                generation,
                commits,
            });
            return Ok(false);
        }

        let is_partial = environment.fault(10);
        if is_partial {
            commits.retain(|_| environment.rng.bool());
            environment.note("partial commit", format_args!("{}", commits.len()));
        }
        for commit in &commits {
            let metadata = environment.kafka.decode(commit.partition, &commit.metadata);
            environment.note("commit", format_args!("{} {metadata:?}", commit.partition));
            environment.commit(commit)?;
            self.require_rows_with_new_tokens(&metadata, environment);
        }
        Ok(!is_partial && !environment.fault(15))
    }

    /// Once Kafka has a spent token's successor, losing those rows is no longer excused.
    fn require_rows_with_new_tokens(
        &mut self,
        committed: &Metadata,
        environment: &mut Environment,
    ) {
        let has_new_token = |insert: &mut Insert| {
            let open = committed.open_block(insert.token.block, &insert.view);
            open.is_some_and(|open| open.generations.of(0) > insert.token.generation)
        };
        for insert in self.spent.extract_if(.., has_new_token) {
            environment.table(&insert.view).require(&insert.rows);
        }
    }

    // Reading

    fn start_reader(
        &mut self,
        lane: LaneId,
        from: i64,
        views: Arc<[ViewName]>,
        environment: &mut Environment,
    ) {
        let mut has_rejoined = false;
        for (other_lane, other) in &self.readers {
            if other_lane.partition == lane.partition {
                assert!(other.views != views, "two lanes of the same views");
                has_rejoined |= other.views.len() < views.len();
            }
        }
        if has_rejoined {
            let partition = lane.partition;
            environment.note("rejoined", format_args!("{views:?} at {partition}:{from}"));
        }

        let next_offset = from;
        self.readers.insert(lane, Reader { next_offset, views });
    }

    fn running_readers(&self) -> impl Iterator<Item = (&LaneId, &Reader)> {
        let readers = self.readers.iter();
        readers.filter(|(lane, _)| !self.out_of_range.contains(lane))
    }

    /// A lane that is past its log's end notices, though not at once.
    fn report_out_of_range(&mut self, environment: &mut Environment) -> bool {
        let logs = &environment.kafka.logs;
        let past_the_end = self
            .running_readers()
            .find(|(lane, reader)| reader.next_offset > logs[&lane.partition].end());
        let Some((&lane, _)) = past_the_end else {
            return false;
        };
        if !environment.one_in(4) {
            return false;
        }
        self.out_of_range.insert(lane);
        let failure = injected(FailureKind::OutOfRange);
        self.ledger.handle_out_of_range(lane, failure);
        true
    }

    fn limit_of(&self, lane: LaneId, environment: &Environment) -> i64 {
        let log_end = environment.kafka.logs[&lane.partition].end();
        let limit = self.ledger.limit(lane).unwrap_or(log_end);
        limit.min(log_end)
    }

    fn read(&mut self, environment: &mut Environment) -> bool {
        let mut lanes_behind = Vec::new();
        for (&lane, reader) in self.running_readers() {
            if reader.next_offset < self.limit_of(lane, environment) {
                lanes_behind.push(lane);
            }
        }
        let Some(lane) = environment.rng.choice(lanes_behind) else {
            return false;
        };
        if environment.fault(40) {
            self.fail_lane(lane, environment);
        } else {
            self.read_batch(lane, environment);
        }
        true
    }

    /// Half of the failures are one view's, and the others are the read's.
    fn fail_lane(&mut self, lane: LaneId, environment: &mut Environment) {
        let mut culprit = environment.rng.choice(self.readers[&lane].views.iter());
        if !environment.rng.bool() {
            culprit = None;
        }
        let failure = injected(FailureKind::NeedsPerson);
        self.ledger
            .handle_lane_failure(environment.now, lane, culprit, failure);
    }

    fn read_batch(&mut self, lane: LaneId, environment: &mut Environment) {
        let limit = self.limit_of(lane, environment);
        let reader = self.readers.get_mut(&lane).unwrap();
        let mut end = limit.min(reader.next_offset + environment.rng.i64(1..6));
        let log = &environment.kafka.logs[&lane.partition];
        let mut rows: Vec<Row> = log.rows(reader.next_offset, end).collect();

        // A batch ends where the epoch changes.
        if let Some(index) = rows.iter().position(|row| row.epoch != rows[0].epoch) {
            end = rows[index].offset;
            rows.truncate(index);
        }
        reader.next_offset = end;

        let mut epoch = rows.first().map(|row| LeaderEpoch(row.epoch));
        if environment.sabotage == Sabotage::NoEpochs {
            epoch = None;
        }
        let batch = Batch {
            end,
            messages: rows.len(),
            bytes: 1,
            epoch,
            arrived_at: environment.now,
            output: rows,
        };
        self.ledger.handle_batch(lane, batch);
    }

    fn locate(&mut self, environment: &mut Environment) -> bool {
        let Some((start, partitions)) = self.locates.pop() else {
            return false;
        };
        let mut offsets = BTreeMap::new();
        for &partition in &partitions {
            if !environment.fault(10) {
                offsets.insert(partition, 0);
            }
        }
        self.ledger
            .handle_located(environment.now, start, &partitions, &offsets);
        true
    }

    fn check_log(&mut self, environment: &mut Environment) -> bool {
        let Some(index) = environment.rng.choice(0..self.log_checks.len()) else {
            return false;
        };
        let (lane, question) = self.log_checks.remove(index);
        let answer = if environment.fault(10) {
            Err(injected(FailureKind::TryAgain))
        } else {
            Ok(environment.kafka.logs[&lane.partition].check(question.position))
        };

        let now = environment.now;
        for vanished in self.ledger.handle_log_check(now, lane, question, answer) {
            environment.note("stored offsets vanish", format_args!("{vanished:?}"));
        }
        true
    }

    // Inserting

    fn replay(&mut self, environment: &mut Environment) -> bool {
        let Some(index) = environment.rng.choice(0..self.replays.len()) else {
            return false;
        };
        let (manifest, view) = self.replays.remove(index);
        environment.note("replay", format_args!("{} {view}", manifest.id));

        let result = if environment.fault(10) {
            Err(injected(FailureKind::TryAgain))
        } else {
            let rows = environment.kafka.surviving_rows(&manifest);
            self.rows.insert((manifest.id, view.clone()), rows);
            Ok(())
        };
        self.ledger
            .handle_replay(environment.now, manifest.id, &view, result);
        true
    }

    /// Once Kafka has a view paused everywhere, only a host that has been thrown out may still send its rows.
    fn check_not_paused(
        &self,
        view: &ViewName,
        environment: &Environment,
    ) -> Result<(), Violation> {
        let kafka = &environment.kafka;
        if !self.membership.is_expelled && kafka.is_paused_on(kafka.logs.keys().copied(), view) {
            return Err(Violation::InsertWhilePaused(view.clone()));
        }
        Ok(())
    }

    fn send_insert(
        &mut self,
        block: BlockId,
        view: ViewName,
        generations: &Generations,
        sabotage: Sabotage,
    ) {
        let mut generation = generations.of(0);
        if sabotage == Sabotage::NoGenerations {
            generation = 0;
        }
        self.inserts.push(Insert {
            rows: self.rows[&(block, view.clone())].clone(),
            view,
            token: Token { block, generation },
            reply: None,
        });
    }

    /// Lets one insert reach the server, or its reply reach the host.
    fn advance_insert(&mut self, environment: &mut Environment) -> Result<bool, Violation> {
        let Some(index) = environment.rng.choice(0..self.inserts.len()) else {
            return Ok(false);
        };
        let Some(reply) = self.inserts[index].reply.clone() else {
            self.inserts[index].serve(environment)?;
            return Ok(true);
        };

        let insert = self.inserts.remove(index);
        let is_token_spent = reply
            .as_ref()
            .is_err_and(|failure| matches!(failure.kind, FailureKind::TokenSpent { .. }));
        self.ledger
            .handle_insert(environment.now, insert.token.block, &insert.view, reply);
        if is_token_spent {
            self.spent.push(insert);
        }
        Ok(true)
    }
}

fn remove_manifests(commits: &mut [Commit], environment: &Environment) {
    let kafka = &environment.kafka;
    for commit in commits {
        let mut metadata = kafka.decode(commit.partition, &commit.metadata);
        for cursor in metadata.cursors.values_mut() {
            cursor.open = None;
        }
        commit.metadata = metadata.encode(commit.partition.topic, kafka.limit);
    }
}
