//! One host, and a Kafka that answers at once. Inserts, replays and log checks wait for the test.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use weirhouse_ledger::{
    Action, Batch, Generations, GroupOffsets, LaneId, Ledger, LogQuestion, Manifest, Metadata,
    MetadataLimit, Settings, Time, TopicOffsets, View,
};
use weirhouse_model::{
    BlockId, Commit, Committed, Failure, LeaderEpoch, Start, TopicId, TopicName, TopicPartition,
    ViewName,
};

pub(crate) const FLUSH: Duration = Duration::from_secs(15);

pub(crate) fn settings(view_names: &[&str], fingerprint: u64) -> Settings {
    let mut views = Vec::new();
    for &name in view_names {
        views.push(View {
            name: name.into(),
            fingerprint,
            paused: false,
            start: None,
        });
    }
    Settings {
        views,
        start: Start::Earliest,
        topics: Vec::new(),
        whole_topics: Default::default(),
        flush: FLUSH,
        block_messages: 1000,
        block_bytes: usize::MAX,
        block_partitions: 32,
        slow_insert: Duration::from_secs(5),
        bounded: false,
        metadata_limit: MetadataLimit::default(),
    }
}

pub(crate) struct Insert {
    block: BlockId,
    pub(crate) view: ViewName,
    pub(crate) generations: Generations,
}

/// Its fields are open, so that a scenario can look at them and change them behind the ledger's back.
pub(crate) struct Host {
    pub(crate) ledger: Ledger<()>,
    pub(crate) now: Time,
    /// A topic exists if it has a partition here.
    pub(crate) committed: BTreeMap<TopicPartition, Committed>,
    pub(crate) leaderless: BTreeSet<TopicPartition>,
    pub(crate) lanes: BTreeMap<LaneId, Arc<[ViewName]>>,
    pub(crate) lanes_started: usize,
    pub(crate) sealed: Vec<Arc<Manifest>>,
    pub(crate) replays: Vec<Arc<Manifest>>,
    pub(crate) log_checks: Vec<(LaneId, LogQuestion)>,
    pub(crate) inserts: Vec<Insert>,
}

impl Host {
    pub(crate) fn new(views: &[&str], partitions: &[TopicPartition]) -> Self {
        let mut ids = fastrand::Rng::with_seed(1);
        let mut ledger = Ledger::new(settings(views, 1), move || ids.u128(..));
        ledger.handle_assign(partitions);

        let mut committed = BTreeMap::new();
        for &partition in partitions {
            committed.insert(partition, Committed::default());
        }
        Self {
            ledger,
            now: Duration::from_secs(1),
            committed,
            leaderless: BTreeSet::new(),
            lanes: BTreeMap::new(),
            lanes_started: 0,
            sealed: Vec::new(),
            replays: Vec::new(),
            log_checks: Vec::new(),
            inserts: Vec::new(),
        }
    }

    /// Carries out actions until the ledger has no more.
    pub(crate) fn settle(&mut self) {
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

    pub(crate) fn wait(&mut self, time: Duration) {
        self.now += time;
        self.settle();
    }

    fn carry_out(&mut self, action: Action<()>) {
        match action {
            Action::LookUpGroup(topics) => self.look_up(&topics),
            Action::Locate { start, partitions } => self.locate(start, &partitions),
            Action::Commit(commits) => self.commit(commits),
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
            } => self.inserts.push(Insert {
                block,
                view,
                generations,
            }),
            Action::CheckLog { lane, question } => self.log_checks.push((lane, question)),
            Action::Discard { .. } => {}
        }
    }

    fn look_up(&mut self, topics: &[TopicName]) {
        let mut offsets = GroupOffsets::new();
        for &topic in topics {
            offsets.insert(topic, self.offsets_of(topic));
        }
        self.ledger.handle_lookup(self.now, &offsets);
    }

    fn offsets_of(&self, topic: TopicName) -> TopicOffsets {
        let mut partitions = BTreeMap::new();
        for (partition, committed) in &self.committed {
            if partition.topic == topic {
                partitions.insert(partition.index, committed.clone());
            }
        }
        if partitions.is_empty() {
            return TopicOffsets::Deleted;
        }
        let id = TopicId(1);
        TopicOffsets::Present { id, partitions }
    }

    fn locate(&mut self, start: Start, partitions: &[TopicPartition]) {
        let mut offsets = BTreeMap::new();
        for &partition in partitions {
            if !self.leaderless.contains(&partition) {
                offsets.insert(partition, 0);
            }
        }
        self.ledger
            .handle_located(self.now, start, partitions, &offsets);
    }

    fn commit(&mut self, commits: Vec<Commit>) {
        for commit in commits {
            let committed = Committed {
                offset: Some(commit.offset),
                metadata: commit.metadata.into(),
            };
            self.committed.insert(commit.partition, committed);
        }
        self.ledger.handle_clean_commit(self.now);
    }

    pub(crate) fn lane(&self, partition: TopicPartition, view: &str) -> Option<LaneId> {
        for (&lane, views) in &self.lanes {
            if lane.partition == partition && views.contains(&view.into()) {
                return Some(lane);
            }
        }
        None
    }

    /// Has the view's lane read up to offset 10, in epoch 1.
    pub(crate) fn read(&mut self, partition: TopicPartition, view: &str) {
        let lane = self.lane(partition, view).unwrap();
        let batch = Batch {
            end: 10,
            messages: 10,
            bytes: 10,
            epoch: Some(LeaderEpoch(1)),
            arrived_at: self.now,
            output: (),
        };
        self.ledger.handle_batch(lane, batch);
        self.settle();
    }

    /// Has the view's plugin fail in a way that holds it.
    pub(crate) fn fail(&mut self, partition: TopicPartition, view: &str) {
        let lane = self.lane(partition, view).unwrap();
        let failure = Failure::needs_person("broken");
        self.ledger
            .handle_lane_failure(self.now, lane, Some(&view.into()), failure);
        self.settle();
    }

    /// Acknowledges the oldest insert.
    pub(crate) fn acknowledge_insert(&mut self) {
        let insert = self.inserts.remove(0);
        self.ledger
            .handle_insert(self.now, insert.block, &insert.view, Ok(()));
        self.settle();
    }

    /// As Kafka has it.
    pub(crate) fn metadata(&self, partition: TopicPartition) -> Metadata {
        let text = &self.committed[&partition].metadata;
        let decoded = Metadata::decode(text, partition.topic, &[]);
        decoded.unwrap().unwrap()
    }

    /// Changes Kafka's copy, as another host would.
    pub(crate) fn overwrite_metadata(&mut self, partition: TopicPartition, metadata: &Metadata) {
        let text = metadata.encode(partition.topic, MetadataLimit::default());
        self.committed.get_mut(&partition).unwrap().metadata = text.into();
    }
}
