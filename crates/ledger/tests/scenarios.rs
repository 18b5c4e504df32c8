//! Written scenarios: exact orders of events that a random simulation reaches too rarely to rely on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use weirhouse_ledger::*;
use weirhouse_model::*;

const FLUSH: Duration = Duration::from_secs(15);

/// One host, and a Kafka that answers at once.
struct Host {
    ledger: Ledger<()>,
    now: Time,
    topics: BTreeMap<TopicName, TopicId>,
    stored: BTreeMap<TopicPartition, Committed>,
    leaderless: BTreeSet<TopicPartition>,
    lanes: BTreeMap<LaneId, Arc<[ViewName]>>,
    lanes_started: usize,
    sealed: Vec<Arc<Manifest>>,
    replays: Vec<Arc<Manifest>>,
    log_checks: Vec<(LaneId, LogQuestion)>,
    inserts: Vec<(BlockId, ViewName, Generations)>,
}

fn partition(topic: &str, index: i32) -> TopicPartition {
    TopicName::new(topic).partition(index)
}

fn settings(views: &[&str], fingerprint: u64) -> Settings {
    let view = |name: &&str| View {
        name: (*name).into(),
        fingerprint,
        paused: false,
        start: None,
    };
    Settings {
        views: views.iter().map(view).collect(),
        start: Start::Earliest,
        flush: FLUSH,
        block_messages: 1000,
        block_bytes: usize::MAX,
        block_partitions: 32,
        slow_insert: Duration::from_secs(5),
        bounded: false,
        metadata_limit: MetadataLimit::default(),
    }
}

impl Host {
    fn new(views: &[&str], partitions: &[TopicPartition]) -> Self {
        let mut ids = fastrand::Rng::with_seed(1);
        let mut ledger = Ledger::new(settings(views, 1), move || ids.u128(..));
        ledger.handle_assign(partitions);
        ledger.handle_retry_now();
        Self {
            ledger,
            now: Duration::from_secs(1),
            topics: partitions
                .iter()
                .map(|partition| (partition.topic, TopicId(1)))
                .collect(),
            stored: partitions
                .iter()
                .map(|partition| (*partition, Committed::default()))
                .collect(),
            leaderless: BTreeSet::new(),
            lanes: BTreeMap::new(),
            lanes_started: 0,
            sealed: Vec::new(),
            replays: Vec::new(),
            log_checks: Vec::new(),
            inserts: Vec::new(),
        }
    }

    fn offsets(&self, topic: TopicName) -> TopicOffsets {
        let Some(id) = self.topics.get(&topic) else {
            return TopicOffsets::Deleted;
        };
        let stored = self
            .stored
            .iter()
            .filter(|(partition, _)| partition.topic == topic);
        let partitions = stored.map(|(partition, committed)| (partition.index, committed.clone()));
        TopicOffsets::Present {
            id: *id,
            partitions: partitions.collect(),
        }
    }

    /// Carries out actions until the ledger has no more.
    fn settle(&mut self) {
        loop {
            let actions = self.ledger.step(self.now);
            if actions.is_empty() {
                return;
            }
            for action in actions {
                self.carry_out(action);
            }
        }
    }

    fn carry_out(&mut self, action: Action<()>) {
        match action {
            Action::Survey(topics) => {
                let offsets = topics
                    .into_iter()
                    .map(|topic| (topic, self.offsets(topic)))
                    .collect();
                self.ledger.handle_survey(self.now, Some(&offsets));
            }
            Action::Locate { start, partitions } => {
                let answered = partitions
                    .iter()
                    .filter(|partition| !self.leaderless.contains(partition));
                let offsets = answered.map(|partition| (*partition, 0)).collect();
                self.ledger
                    .handle_located(self.now, start, &partitions, &offsets);
            }
            Action::Commit(commits) => {
                for commit in commits {
                    let committed = Committed {
                        offset: Some(commit.offset),
                        metadata: commit.metadata.into(),
                    };
                    self.stored.insert(commit.partition, committed);
                }
                self.ledger.handle_commit(self.now, true);
            }
            Action::Read { lane, views, .. } => {
                self.lanes.insert(lane, views);
                self.lanes_started += 1;
            }
            Action::Stop(lane) => assert!(self.lanes.remove(&lane).is_some()),
            Action::Seal { manifest, .. } => self.sealed.push(manifest),
            Action::Replay { manifest, .. } => self.replays.push(manifest),
            Action::Insert {
                block,
                view,
                generations,
            } => self.inserts.push((block, view, generations)),
            Action::CheckLog { lane, question } => self.log_checks.push((lane, question)),
            Action::Discard { .. } => {}
        }
    }

    fn pass(&mut self, time: Duration) {
        self.now += time;
        self.settle();
    }

    fn lane(&self, partition: TopicPartition, view: &str) -> Option<LaneId> {
        let mut lanes = self.lanes.iter();
        let found =
            lanes.find(|(lane, views)| lane.partition == partition && views.contains(&view.into()));
        found.map(|(lane, _)| *lane)
    }

    /// The view's lane has read up to offset 10.
    fn read(&mut self, partition: TopicPartition, view: &str) {
        let batch = Batch {
            end: 10,
            messages: 10,
            bytes: 10,
            epoch: Some(LeaderEpoch(1)),
            since: self.now,
            output: (),
        };
        self.ledger
            .handle_batch(self.lane(partition, view).unwrap(), batch);
        self.settle();
    }

    fn fail(&mut self, partition: TopicPartition, view: &str) {
        let lane = self.lane(partition, view).unwrap();
        self.ledger.handle_lane_failure(
            self.now,
            lane,
            Some(&view.into()),
            Failure::needs_person("broken"),
        );
        self.settle();
    }

    fn acknowledge_insert(&mut self) {
        let (block, view, _) = self.inserts.remove(0);
        self.ledger.handle_insert(self.now, block, &view, Ok(()));
        self.settle();
    }

    fn metadata(&self, partition: TopicPartition) -> Metadata {
        Metadata::decode(&self.stored[&partition].metadata, partition.topic, &[])
            .unwrap()
            .unwrap()
    }
}

#[test]
fn a_late_reply_does_not_close_a_block_whose_token_another_host_has_replaced() {
    let partition = partition("t", 0);
    let mut host = Host::new(&["v"], &[partition]);
    host.settle();
    host.read(partition, "v");
    host.pass(FLUSH);
    assert_eq!(host.inserts[0].2.of(0), 0);

    // While that insert is in flight, another host finds the token spent and commits the next generation.
    host.ledger.handle_revoke(&[partition]);
    host.settle();
    let mut metadata = host.metadata(partition);
    let open = metadata
        .cursors
        .get_mut("v")
        .unwrap()
        .open
        .as_mut()
        .unwrap();
    open.generations.raise(0, 1);
    host.stored.get_mut(&partition).unwrap().metadata = metadata
        .encode(partition.topic, MetadataLimit::default())
        .into();
    // The partition comes back while the view is paused, so no survey has told the insert of the new generation.
    let mut paused = settings(&["v"], 1);
    paused.views[0].paused = true;
    host.ledger.handle_settings(paused);
    host.ledger.handle_assign(&[partition]);
    host.settle();

    // The server dropped the first insert as a duplicate, so its success proves nothing.
    host.acknowledge_insert();
    assert_eq!(host.metadata(partition).cursors["v"].offset, 0);
    assert_eq!(host.inserts[0].2.of(0), 1);
    host.acknowledge_insert();
    assert_eq!(host.metadata(partition).cursors["v"].offset, 10);
}

#[test]
fn the_probes_of_a_held_view_leave_the_healthy_views_lane_alone() {
    let partition = partition("t", 0);
    let mut host = Host::new(&["bad", "good"], &[partition]);
    host.settle();
    host.fail(partition, "bad");
    host.read(partition, "good");
    let healthy_lane = host.lane(partition, "good");
    for _ in 0..FLUSH.as_secs() {
        host.pass(Duration::from_secs(1));
        if host.lane(partition, "bad").is_some() {
            host.fail(partition, "bad");
        }
    }
    assert!(host.lanes_started >= 5, "the held view was probed");
    assert_eq!(host.lane(partition, "good"), healthy_lane);
    assert_eq!(&*host.inserts[0].1, "good");
}

#[test]
fn reloads_that_come_faster_than_the_flush_interval_do_not_put_a_block_off() {
    let partition = partition("t", 0);
    let mut host = Host::new(&["v"], &[partition]);
    host.settle();
    for fingerprint in 0..FLUSH.as_secs() {
        assert!(host.sealed.is_empty());
        host.ledger
            .handle_settings(settings(&["v"], fingerprint + 2));
        host.settle();
        host.read(partition, "v");
        host.pass(Duration::from_secs(1));
    }
    assert_eq!(host.sealed.len(), 1);
}

#[test]
fn what_a_lane_read_before_it_failed_is_stored() {
    let partition = partition("t", 0);
    let mut host = Host::new(&["v"], &[partition]);
    host.settle();
    host.read(partition, "v");
    host.fail(partition, "v");
    host.acknowledge_insert();
    assert_eq!(host.metadata(partition).cursors["v"].offset, 10);
}

#[test]
fn a_partition_without_a_leader_holds_back_no_other() {
    let partitions = [partition("t", 0), partition("t", 1)];
    let mut host = Host::new(&["v"], &partitions);
    host.leaderless.insert(partitions[0]);
    host.settle();
    assert!(host.lane(partitions[0], "v").is_none() && host.lane(partitions[1], "v").is_some());
    assert_eq!(host.ledger.troubles()[0].partition, partitions[0]);

    host.leaderless.clear();
    host.pass(Duration::from_secs(1));
    assert!(host.lane(partitions[0], "v").is_some() && host.ledger.troubles().is_empty());
}

#[test]
fn an_open_block_keeps_its_token_when_one_of_its_topics_is_deleted() {
    let kept = partition("kept", 0);
    let deleted = partition("deleted", 0);
    let mut crashed = Host::new(&["v"], &[kept, deleted]);
    crashed.settle();
    crashed.read(kept, "v");
    crashed.read(deleted, "v");
    crashed.pass(FLUSH);
    assert_eq!(crashed.sealed[0].ranges.len(), 2);

    // The insert may have landed, so reading `kept` again under a new block's id could store it twice.
    let mut next = Host::new(&["v"], &[kept]);
    next.stored.insert(kept, crashed.stored[&kept].clone());
    next.settle();
    assert_eq!(next.replays, crashed.sealed);
}

#[test]
fn a_log_that_has_diverged_at_an_unknown_point_holds_its_views_on_the_next_host_too() {
    let partition = partition("t", 0);
    let mut host = Host::new(&["v"], &[partition]);
    host.settle();
    host.read(partition, "v");
    host.pass(FLUSH);
    host.acknowledge_insert();

    host.ledger.handle_out_of_range(
        host.lane(partition, "v").unwrap(),
        Failure::needs_person("gone"),
    );
    host.settle();
    let (lane, question) = host.log_checks.remove(0);
    assert_eq!(
        question.position,
        Position {
            offset: 10,
            epoch: Some(LeaderEpoch(1))
        }
    );
    host.ledger
        .handle_log_check(host.now, lane, question, Ok(LogCheck::DivergesSomewhere));
    host.settle();

    let mut next = Host::new(&["v"], &[partition]);
    next.stored = host.stored;
    next.ledger.handle_retry_now();
    next.pass(FLUSH);
    assert!(next.lanes.is_empty() && next.ledger.troubles()[0].held);
}

#[test]
fn an_idle_partition_is_committed_again_so_that_its_offset_does_not_expire() {
    let partition = partition("t", 0);
    let mut host = Host::new(&["v"], &[partition]);
    host.settle();
    host.stored.insert(partition, Committed::default());
    host.pass(Duration::from_secs(30));
    assert_eq!(host.stored[&partition].offset, Some(0));
}

#[test]
fn a_partition_that_has_never_had_an_offset_is_not_taken_for_an_expired_one() {
    let partitions = [partition("t", 0), partition("t", 1)];
    let mut first = Host::new(&["v"], &partitions);
    first.leaderless.insert(partitions[1]);
    first.pass(FLUSH);

    let mut second = Host::new(&["v"], &partitions);
    second.stored = first.stored;
    second.settle();
    assert_eq!(second.lanes.len(), 2);

    let mut third = Host::new(&["v"], &partitions);
    third
        .stored
        .insert(partitions[0], second.stored[&partitions[0]].clone());
    third.settle();
    assert_eq!(third.lanes.len(), 1);
    assert!(third.ledger.troubles()[0].reason.contains("expired"));
}
