//! A model of the driver, which does one thing at a time so that the world can act in between.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use weirhouse_ledger::*;
use weirhouse_model::*;

use crate::model::Row;
use crate::world::{Sabotage, World};

pub struct Host {
    pub ledger: Ledger<Vec<Row>>,
    pub owned: BTreeSet<TopicPartition>,
    /// The group generation that its commits carry.
    pub generation: u64,
    /// Frozen until then, as by SIGSTOP.
    pub frozen_until: Time,
    pub expelled: bool,
    /// Partitions that it has been asked to give up, and its deadline.
    pub leaving: Option<(Vec<TopicPartition>, Time)>,
    pub actions: VecDeque<Action<Vec<Row>>>,
    /// A commit that timed out and is still on its way.
    pub late: Option<(u64, Vec<Commit>)>,
    pub lanes: BTreeMap<LaneId, (i64, Arc<[ViewName]>)>,
    pub rows: BTreeMap<(BlockId, ViewName), Vec<Row>>,
    locates: Vec<(Start, Vec<TopicPartition>)>,
    log_checks: Vec<(LaneId, LogQuestion)>,
    /// The lanes whose offset was not in the log, and which read no more.
    out_of_range: BTreeSet<LaneId>,
    replays: Vec<(Arc<Manifest>, ViewName)>,
    pub inserts: Vec<Insert>,
    /// Tokens that it found spent, until Kafka has the next generation.
    spent: Vec<(BlockId, ViewName, u8, Vec<Row>)>,
}

pub struct Insert {
    block: BlockId,
    view: ViewName,
    generation: u8,
    rows: Vec<Row>,
    /// Set once the server has dealt with it.
    reply: Option<Result<(), Failure>>,
}

fn failure(kind: FailureKind) -> Failure {
    Failure {
        kind,
        reason: "injected".into(),
    }
}

impl Host {
    pub fn new(settings: Settings, seed: u64) -> Self {
        let mut ids = fastrand::Rng::with_seed(seed);
        let (owned, actions, lanes, rows, replays, inserts, spent) = Default::default();
        let ledger = Ledger::new(settings, move || ids.u128(..));
        let (generation, frozen_until, expelled, leaving, late) = Default::default();
        Self {
            ledger,
            owned,
            generation,
            frozen_until,
            expelled,
            leaving,
            actions,
            late,
            lanes,
            rows,
            locates: Vec::new(),
            log_checks: Vec::new(),
            out_of_range: BTreeSet::new(),
            replays,
            inserts,
            spent,
        }
    }

    /// Does the next thing, and returns whether there was one.
    pub fn act(&mut self, world: &mut World) -> Result<bool, String> {
        if self.actions.is_empty() {
            self.actions.extend(self.ledger.step(world.now));
        }
        if let Some(action) = self.actions.pop_front() {
            return self.carry_out(action, world).map(|()| true);
        }
        Ok(match world.rng.u8(..3) {
            0 => self.read(world),
            1 => self.locate(world) || self.check_log(world) || self.replay(world),
            _ => self.insert(world)?,
        })
    }

    fn carry_out(&mut self, action: Action<Vec<Row>>, world: &mut World) -> Result<(), String> {
        match action {
            Action::Survey(topics) => {
                self.land_late_commit(world)?;
                let answered = !world.fault(10);
                let offsets = world.kafka.offsets(&topics);
                self.ledger
                    .handle_survey(world.now, answered.then_some(&offsets));
            }
            Action::Locate { start, partitions } => self.locates.push((start, partitions)),
            Action::CheckLog { lane, question } => self.log_checks.push((lane, question)),
            Action::Commit(commits) => {
                self.land_late_commit(world)?;
                let clean = self.commit(commits, world)?;
                self.ledger.handle_commit(world.now, clean);
            }
            Action::Read { lane, from, views } => {
                let mut same_partition = self
                    .lanes
                    .iter()
                    .filter(|(other, _)| other.partition == lane.partition);
                assert!(
                    same_partition.clone().all(|(_, other)| other.1 != views),
                    "two lanes of the same views"
                );
                if same_partition.any(|(_, other)| other.1.len() < views.len()) {
                    world.note(
                        "rejoined",
                        format_args!("{views:?} at {}:{from}", lane.partition),
                    );
                }
                self.lanes.insert(lane, (from, views));
            }
            Action::Stop(lane) => drop(self.lanes.remove(&lane).expect("a lane is stopped once")),
            Action::Seal {
                manifest,
                views,
                batches,
            } => {
                world.note("seal", format_args!("{manifest:?} {views:?}"));
                self.rows.extend(
                    views
                        .iter()
                        .map(|view| ((manifest.id, view.clone()), batches.concat())),
                );
            }
            Action::Replay {
                manifest, views, ..
            } => {
                self.replays
                    .extend(views.into_iter().map(|(view, _)| (manifest.clone(), view)));
            }
            Action::Insert {
                block,
                view,
                generations,
            } => {
                let rows = self.rows[&(block, view.clone())].clone();
                let generation = if world.sabotage == Sabotage::NoGenerations {
                    0
                } else {
                    generations.of(0)
                };
                self.inserts.push(Insert {
                    block,
                    view,
                    generation,
                    rows,
                    reply: None,
                });
            }
            Action::Discard { block, view } => drop(
                self.rows
                    .remove(&(block, view))
                    .expect("rows are freed once"),
            ),
        }
        Ok(())
    }

    pub fn land_late_commit(&mut self, world: &mut World) -> Result<(), String> {
        if let Some((_, commits)) = self
            .late
            .take()
            .filter(|late| late.0 == world.kafka.generation && world.rng.bool())
        {
            world.note("late commit", format_args!("{}", commits.len()));
            commits
                .iter()
                .try_for_each(|commit| world.kafka.commit(commit, &world.tables))?;
        }
        Ok(())
    }

    fn commit(&mut self, mut commits: Vec<Commit>, world: &mut World) -> Result<bool, String> {
        if self.generation != world.kafka.generation || world.fault(15) {
            return Ok(false);
        }
        for commit in commits
            .iter_mut()
            .filter(|_| world.sabotage == Sabotage::NoManifest)
        {
            let mut metadata = world.kafka.decode(commit.partition, &commit.metadata);
            metadata
                .cursors
                .values_mut()
                .for_each(|cursor| cursor.open = None);
            commit.metadata = metadata.encode(commit.partition.topic, world.kafka.limit);
        }
        if world.fault(15) {
            self.late = Some((self.generation, commits));
            return Ok(false);
        }
        let partial = world.fault(10);
        if partial {
            commits.retain(|_| world.rng.bool());
            world.note("partial commit", format_args!("{}", commits.len()));
        }
        for commit in &commits {
            let metadata = world.kafka.decode(commit.partition, &commit.metadata);
            world.note("commit", format_args!("{} {metadata:?}", commit.partition));
            world.kafka.commit(commit, &world.tables)?;
            self.spent.retain(|(block, view, generation, rows)| {
                let open = metadata
                    .cursors
                    .get(view)
                    .and_then(|cursor| cursor.open.as_ref());
                let recorded = open.is_some_and(|open| {
                    open.manifest.id == *block && open.generations.of(0) > *generation
                });
                if recorded {
                    world.tables.get_mut(view).unwrap().must_arrive.extend(rows);
                }
                !recorded
            });
        }
        Ok(!partial && !world.fault(15))
    }

    fn locate(&mut self, world: &mut World) -> bool {
        let Some((start, partitions)) = self.locates.pop() else {
            return false;
        };
        let mut offsets = BTreeMap::new();
        for partition in &partitions {
            if !world.fault(10) {
                offsets.insert(*partition, 0);
            }
        }
        self.ledger
            .handle_located(world.now, start, &partitions, &offsets);
        true
    }

    fn check_log(&mut self, world: &mut World) -> bool {
        let Some(index) = world.rng.choice(0..self.log_checks.len()) else {
            return false;
        };
        let (lane, question) = self.log_checks.remove(index);
        let mut result = Ok(world.kafka.logs[&lane.partition].check(question.position));
        if world.fault(10) {
            result = Err(failure(FailureKind::TryAgain));
        }
        for vanished in self
            .ledger
            .handle_log_check(world.now, lane, question, result)
        {
            world.note("stored offsets vanish", format_args!("{vanished:?}"));
        }
        true
    }

    fn read(&mut self, world: &mut World) -> bool {
        let mut reading = self
            .lanes
            .iter()
            .filter(|(lane, _)| !self.out_of_range.contains(lane));
        if let Some((&lane, _)) =
            reading.find(|(lane, (next, _))| *next > world.kafka.logs[&lane.partition].end)
            && world.rng.u8(..4) == 0
        {
            self.out_of_range.insert(lane);
            self.ledger
                .handle_out_of_range(lane, failure(FailureKind::OutOfRange));
            return true;
        }
        let limit = |lane: &LaneId| {
            self.ledger
                .limit(*lane)
                .unwrap_or(i64::MAX)
                .min(world.kafka.logs[&lane.partition].end)
        };
        let behind: Vec<_> = self
            .lanes
            .iter()
            .filter(|(lane, state)| state.0 < limit(lane) && !self.out_of_range.contains(lane))
            .map(|(lane, _)| (*lane, limit(lane)))
            .collect();
        let Some((lane, limit)) = world.rng.choice(behind) else {
            return false;
        };
        let (next, views) = self.lanes.get_mut(&lane).unwrap();
        if world.fault(40) {
            let view = world.rng.choice(views.iter()).filter(|_| world.rng.bool());
            self.ledger.handle_lane_failure(
                world.now,
                lane,
                view,
                failure(FailureKind::NeedsPerson),
            );
            return true;
        }
        let mut end = limit.min(*next + world.rng.i64(1..6));
        let mut output: Vec<Row> = world.kafka.rows(lane.partition, *next, end).collect();
        if let Some(index) = output.iter().position(|row| row.epoch != output[0].epoch) {
            end = output[index].offset;
            output.truncate(index);
        }
        *next = end;
        let mut epoch = output.first().map(|row| LeaderEpoch(row.epoch));
        if world.sabotage == Sabotage::NoEpochs {
            epoch = None;
        }
        self.ledger.handle_batch(
            lane,
            Batch {
                end,
                messages: output.len(),
                bytes: 1,
                epoch,
                since: world.now,
                output,
            },
        );
        true
    }

    fn replay(&mut self, world: &mut World) -> bool {
        let Some(at) = world.rng.choice(0..self.replays.len()) else {
            return false;
        };
        let (manifest, view) = self.replays.remove(at);
        world.note("replay", format_args!("{} {view}", manifest.id));
        let result = if world.fault(10) {
            Err(failure(FailureKind::TryAgain))
        } else {
            Ok(())
        };
        if result.is_ok() {
            self.rows.insert(
                (manifest.id, view.clone()),
                world.kafka.surviving_rows(&manifest),
            );
        }
        self.ledger
            .handle_replay(world.now, manifest.id, &view, result);
        true
    }

    fn insert(&mut self, world: &mut World) -> Result<bool, String> {
        let Some(at) = world.rng.choice(0..self.inserts.len()) else {
            return Ok(false);
        };
        let insert = &mut self.inserts[at];
        if insert.reply.is_none() {
            insert.serve(world)?;
            return Ok(true);
        }
        let Insert {
            block,
            view,
            generation,
            rows,
            reply,
        } = self.inserts.remove(at);
        if matches!(
            reply,
            Some(Err(Failure {
                kind: FailureKind::TokenSpent { .. },
                ..
            }))
        ) {
            self.spent.push((block, view.clone(), generation, rows));
        }
        self.ledger
            .handle_insert(world.now, block, &view, reply.unwrap());
        Ok(true)
    }
}

impl Insert {
    /// The server's side. It can happen after the host that sent it has died.
    pub fn serve(&mut self, world: &mut World) -> Result<(), String> {
        match world.sick.get(&self.view) {
            _ if self.reply.is_some() => return Ok(()),
            Some((until, slow)) if *until > world.now => {
                self.reply = (!slow).then(|| Err(failure(FailureKind::NeedsPerson)));
                return Ok(());
            }
            _ => {}
        }
        let token = (self.block, self.generation);
        let parts = if world.fault(8) {
            world.rng.i64(0..=2)
        } else {
            3
        };
        self.reply = Some(if parts == 3 {
            Ok(())
        } else {
            Err(failure(FailureKind::TryAgain))
        });
        for part in 0..parts.min(2) {
            let spend = world.storage_errors && world.fault(15);
            let table = world.tables.get_mut(&self.view).unwrap();
            if spend && table.spend(token, part, &self.rows) {
                table.at_risk.extend(&self.rows);
                table.must_arrive.retain(|row| !self.rows.contains(row));
                world.note("spent token", format_args!("{token:?} {}", self.view));
                self.reply = Some(Err(failure(FailureKind::TokenSpent { insert: 0 })));
                break;
            }
            let new = table.insert(
                (world.sabotage != Sabotage::NoToken).then_some(token),
                part,
                &self.rows,
            );
            let event = if new.map_err(|violation| format!("{}: {violation}", self.view))? {
                "inserted"
            } else {
                "deduplicated"
            };
            world.note(
                event,
                format_args!("{token:?} {} {:?}", self.view, self.rows),
            );
        }
        Ok(())
    }
}
