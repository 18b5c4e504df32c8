//! A model of Kafka's logs and of its eager consumer groups.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use weirhouse_kafka::{Error, GroupEvent, Retention, Topic, Waker};
use weirhouse_model::{
    Commit, Committed, LeaderEpoch, Position, Start, TopicId, TopicName, TopicPartition,
};
use weirhouse_runtime::group::{Cluster, Kafka, Member, Topics};

use crate::world::Faults;

#[derive(Default)]
pub(crate) struct State {
    /// Each message is its number.
    pub logs: BTreeMap<TopicPartition, Vec<u64>>,
    pub leaderless: BTreeSet<TopicPartition>,
    /// It answers nothing.
    pub is_frozen: bool,
    /// Groups assign nothing.
    pub refuses_members: bool,
    /// It keeps only this much of a commit's metadata, and says nothing.
    pub metadata_kept: Option<usize>,
    groups: BTreeMap<String, Group>,
    members_made: u64,
}

#[derive(Default)]
struct Group {
    committed: BTreeMap<TopicPartition, Committed>,
    members: BTreeMap<u64, MemberState>,
}

struct MemberState {
    topics: Vec<TopicName>,
    partitions: Vec<TopicPartition>,
    is_revoking: bool,
    events: VecDeque<GroupEvent>,
    waker: Waker,
}

#[derive(Clone)]
pub(crate) struct ModelKafka {
    state: Arc<Mutex<State>>,
    faults: Faults,
}

#[derive(Clone)]
struct Connection {
    kafka: ModelKafka,
    group: String,
    member: Option<u64>,
}

struct ModelMember(Connection);

impl MemberState {
    fn tell(&mut self, event: GroupEvent) {
        self.events.push_back(event);
        (self.waker)();
    }
}

impl State {
    /// There is one broker.
    fn leader_of(&self, partition: &TopicPartition) -> Option<i32> {
        if self.leaderless.contains(partition) {
            return None;
        }
        Some(1)
    }

    /// Takes every member's partitions, and spreads them anew once all have been given back.
    fn rebalance(&mut self, group: &str) {
        let group = self.groups.entry(group.into()).or_default();
        for member in group.members.values_mut() {
            if !member.partitions.is_empty() && !member.is_revoking {
                member.is_revoking = true;
                member.tell(GroupEvent::Revoking {
                    partitions: member.partitions.clone(),
                    lost: false,
                });
            }
        }
        if self.refuses_members || group.members.values().any(|member| member.is_revoking) {
            return;
        }
        let count = group.members.len();
        for (number, member) in group.members.values_mut().enumerate() {
            let subscribed = self
                .logs
                .keys()
                .filter(|partition| member.topics.contains(&partition.topic));
            member.partitions = subscribed.skip(number).step_by(count).copied().collect();
            member.tell(GroupEvent::Assigned(member.partitions.clone()));
        }
    }
}

impl ModelKafka {
    pub(crate) fn new(faults: Faults) -> Self {
        Self {
            state: Arc::default(),
            faults,
        }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    async fn round_trip(&self) -> Result<(), Error> {
        if self.state().is_frozen {
            tokio::time::sleep(Duration::from_secs(5)).await;
            return Err(Error::timed_out());
        }
        self.faults.delay(20).await;
        if self.faults.strikes("a request to Kafka fails", 30) {
            Err(Error::timed_out())
        } else {
            Ok(())
        }
    }
}

#[async_trait]
impl Kafka for ModelKafka {
    async fn connect(&self, group: Option<&str>) -> Result<Arc<dyn Cluster>, Error> {
        Ok(Arc::new(Connection {
            kafka: self.clone(),
            group: group.unwrap_or_default().into(),
            member: None,
        }))
    }

    async fn join(
        &self,
        group: &str,
        topics: &[TopicName],
        waker: Waker,
    ) -> Result<Box<dyn Member>, Error> {
        let mut state = self.state();
        state.members_made += 1;
        let id = state.members_made;
        let member = MemberState {
            topics: topics.to_vec(),
            partitions: Vec::new(),
            is_revoking: false,
            events: VecDeque::new(),
            waker,
        };
        state
            .groups
            .entry(group.into())
            .or_default()
            .members
            .insert(id, member);
        state.rebalance(group);
        Ok(Box::new(ModelMember(Connection {
            kafka: self.clone(),
            group: group.into(),
            member: Some(id),
        })))
    }

    async fn committed_by(
        &self,
        group: &str,
    ) -> Result<BTreeMap<TopicPartition, Committed>, Error> {
        self.round_trip().await?;
        let state = self.state();
        let group = state.groups.get(group);
        Ok(group
            .map(|group| group.committed.clone())
            .unwrap_or_default())
    }
}

impl Connection {
    fn with_group<T>(&self, visit: impl FnOnce(&mut Group) -> T) -> T {
        visit(
            self.kafka
                .state()
                .groups
                .entry(self.group.clone())
                .or_default(),
        )
    }

    fn with_member<T>(&self, visit: impl FnOnce(&mut MemberState) -> T) -> Option<T> {
        self.with_group(|group| group.members.get_mut(&self.member?).map(visit))
    }
}

#[async_trait]
impl Member for ModelMember {
    fn cluster(&self) -> Arc<dyn Cluster> {
        Arc::new(self.0.clone())
    }

    fn subscribe(&mut self, _topics: &[TopicName]) -> Result<(), Error> {
        unreachable!("no simulated stream has a pattern")
    }

    fn poll(&mut self) -> Option<GroupEvent> {
        self.0.with_member(|member| member.events.pop_front())?
    }

    fn release(&mut self) {
        self.0.with_member(|member| {
            member.is_revoking = false;
            member.partitions.clear();
        });
        self.0.kafka.state().rebalance(&self.0.group);
    }

    async fn leave(self: Box<Self>) {}
}

/// It leaves its group in the same way when its host crashes.
impl Drop for ModelMember {
    fn drop(&mut self) {
        self.0
            .with_group(|group| group.members.retain(|id, _| Some(*id) != self.0.member));
        self.0.kafka.state().rebalance(&self.0.group);
    }
}

#[async_trait]
impl Cluster for Connection {
    async fn topic_names(&self) -> Result<Vec<String>, Error> {
        unreachable!("no simulated stream has a pattern")
    }

    async fn describe_topics(&self, topics: Vec<TopicName>) -> Result<Topics, Error> {
        self.kafka.round_trip().await?;
        let state = self.kafka.state();
        let describe = |name: TopicName| {
            let partitions = state
                .logs
                .keys()
                .filter(|partition| partition.topic == name);
            let leaders: Vec<_> = partitions
                .map(|partition| state.leader_of(partition))
                .collect();
            if leaders.is_empty() {
                Err(Error::missing_topic(name.as_str()))
            } else {
                Ok(Topic {
                    id: TopicId(1),
                    leaders,
                })
            }
        };
        Ok(topics
            .into_iter()
            .map(|name| (name, describe(name)))
            .collect())
    }

    async fn offsets(
        &self,
        partitions: Vec<TopicPartition>,
        start: Start,
    ) -> Result<BTreeMap<TopicPartition, i64>, Error> {
        self.kafka.round_trip().await?;
        let state = self.kafka.state();
        if partitions
            .iter()
            .any(|partition| state.leaderless.contains(partition))
        {
            return Err(Error::timed_out());
        }
        let offset = |partition| {
            if start == Start::Earliest {
                0
            } else {
                state.logs[&partition].len() as i64
            }
        };
        Ok(partitions
            .into_iter()
            .map(|partition| (partition, offset(partition)))
            .collect())
    }

    async fn log_end(&self, partition: TopicPartition) -> Result<Position, Error> {
        let offset = self.offsets(vec![partition], Start::Latest).await?[&partition];
        Ok(Position {
            offset,
            epoch: Some(LeaderEpoch(0)),
        })
    }

    async fn committed(
        &self,
        partitions: Vec<TopicPartition>,
    ) -> Result<BTreeMap<TopicPartition, Committed>, Error> {
        self.kafka.round_trip().await?;
        Ok(self.with_group(|group| {
            let committed =
                |partition| group.committed.get(&partition).cloned().unwrap_or_default();
            partitions
                .into_iter()
                .map(|partition| (partition, committed(partition)))
                .collect()
        }))
    }

    async fn commit(&self, mut commits: Vec<Commit>) -> Result<(), Error> {
        self.kafka.round_trip().await?;
        let owned = self
            .with_member(|member| member.partitions.clone())
            .ok_or_else(Error::timed_out)?;
        assert!(
            commits
                .iter()
                .all(|commit| owned.contains(&commit.partition)),
            "a commit for a partition that was given back"
        );
        let is_partial = self.kafka.faults.strikes("a commit lands in part", 30);
        if is_partial {
            commits.truncate(commits.len() / 2);
        }
        let kept = self.kafka.state().metadata_kept.unwrap_or(usize::MAX);
        self.with_group(|group| {
            for mut commit in commits {
                commit.metadata.truncate(kept);
                group.committed.insert(
                    commit.partition,
                    Committed {
                        offset: Some(commit.offset),
                        metadata: commit.metadata.into(),
                    },
                );
            }
        });
        self.kafka.round_trip().await?;
        if is_partial {
            Err(Error::timed_out())
        } else {
            Ok(())
        }
    }

    async fn retention(&self, _: TopicName) -> Result<Retention, Error> {
        Ok(Retention::default())
    }

    async fn is_member_without_assignment(&self) -> bool {
        false
    }

    async fn member_id(&self) -> String {
        self.member.map(|id| id.to_string()).unwrap_or_default()
    }
}
