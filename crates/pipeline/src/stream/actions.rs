//! Carries out what the ledgers decide.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::{Duration, Instant};

use weirhouse_kafka::Reader;
use weirhouse_ledger::{
    Action, BlockId, Commit, FailureKind, Generations, LaneId, Manifest, Stored, ViewName,
};
use weirhouse_sandbox::Patience;

use super::feeds::Feeds;
use super::{Event, Stream};
use crate::batch::{Failed, Output, Work};
use crate::block::{InsertError, Receipt};
use crate::jobs::{position, stored};
use crate::pool::{STACK_BYTES, guarded};
use crate::status::Notice;
use crate::{Problem, replay};

/// Past this age, other inserts may have pushed a block's token out of a table's window.
const OLD_MANIFEST: Duration = Duration::from_secs(1800);

fn ranges(manifest: &Manifest) -> String {
    manifest
        .ranges
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(" ")
}

impl Stream {
    pub(super) fn step_ledgers(&mut self) {
        let mut acted = false;
        for topic in 0..self.topics.len() {
            loop {
                let now = self.now();
                let actions = self.topics[topic].ledger.step(now);
                if actions.is_empty() {
                    break;
                }
                acted = true;
                actions
                    .into_iter()
                    .for_each(|action| self.carry_out(topic, action));
            }
        }
        if acted {
            let limit =
                |topic: usize, lane| self.topics[topic].ledger.limit(lane).unwrap_or(i64::MAX);
            let failures: Vec<_> = self
                .readers
                .values_mut()
                .flat_map(|feeds| feeds.set_limits(limit))
                .collect();
            failures
                .into_iter()
                .for_each(|failure| self.fail_lane(failure));
        }
    }

    fn work(&self, topic: usize, views: &[ViewName]) -> Arc<Work> {
        let views = views
            .iter()
            .filter_map(|name| self.program.view(name).cloned())
            .collect();
        let (host, program, topic) = (
            self.host.clone(),
            self.program.clone(),
            self.topics[topic].name.clone(),
        );
        Arc::new(Work {
            host,
            program,
            views,
            topic,
            patience: Patience::UntilBroken,
        })
    }

    fn carry_out(&mut self, topic: usize, action: Action<Option<Output>>) {
        match action {
            Action::Survey => {
                let stored = self
                    .verify_topic(topic)
                    .then(|| self.committed(topic))
                    .flatten();
                let now = self.now();
                self.topics[topic]
                    .ledger
                    .handle_survey(now, stored.as_ref());
            }
            Action::Locate { start, partitions } => {
                let offsets = self.member.cluster().offsets(
                    &self.topics[topic].name,
                    &partitions,
                    position(start),
                );
                let (offsets, now) = (
                    self.progress.kafka("cannot find where to start", offsets),
                    self.now(),
                );
                self.topics[topic]
                    .ledger
                    .handle_located(now, start, offsets.as_ref());
            }
            Action::Commit(commits) => {
                let clean = (!self.topics[topic].unverified || self.verify_topic(topic))
                    && self.commit(topic, &commits);
                let now = self.now();
                self.topics[topic].ledger.handle_commit(now, clean);
            }
            Action::Read { lane, from, views } => self.start_lane(topic, lane, from, &views),
            Action::Stop(lane) => {
                let place = (topic, lane.partition);
                let feeds = self.readers.values_mut().find(|feeds| {
                    feeds
                        .feeds
                        .get(&place)
                        .is_some_and(|feed| feed.lane == lane)
                });
                feeds.into_iter().for_each(|feeds| feeds.remove(place));
            }
            Action::Seal {
                manifest,
                views,
                batches,
            } => {
                tracing::debug!(block = %manifest.id, topic = self.topics[topic].name, ranges = ranges(&manifest), ?views, "sealed");
                self.topics[topic].unverified = true;
                let payloads = self.work(topic, &views).encode(
                    &manifest,
                    views,
                    batches.into_iter().flatten().collect(),
                );
                self.payloads.extend(
                    payloads
                        .into_iter()
                        .map(|(view, payload)| ((topic, manifest.id, view), payload)),
                );
            }
            Action::Replay {
                manifest,
                views,
                all_views,
            } => self.replay(topic, manifest, views, all_views.into()),
            Action::Insert {
                block,
                view,
                generations,
            } => self.insert(topic, block, view, generations),
            Action::Discard { block, view } => drop(self.payloads.remove(&(topic, block, view))),
        }
    }

    pub(super) fn committed(&mut self, topic: usize) -> Option<BTreeMap<i32, Stored>> {
        let topic = &self.topics[topic];
        let committed = self
            .member
            .cluster()
            .committed(&topic.name, topic.known.partitions);
        self.progress
            .kafka("cannot read the group's offsets", committed)
            .map(stored)
    }

    fn commit(&mut self, topic: usize, commits: &[Commit]) -> bool {
        let commits: Vec<_> = commits
            .iter()
            .map(|commit| (commit.partition, commit.offset, commit.metadata.as_str()))
            .collect();
        let result = self
            .member
            .cluster()
            .commit(&self.topics[topic].name, &commits);
        let (mut status, at) = (self.board.edit(), crate::status::now());
        status.commit_error = result.as_ref().err().map(|error| Notice {
            at,
            reason: format!("a commit failed: {error}"),
            ..Notice::default()
        });
        match result {
            Ok(()) => (status.commits, status.last_commit_at) = (status.commits + 1, Some(at)),
            Err(_) => status.commit_failures += 1,
        }
        drop(status);
        self.progress
            .kafka("a commit failed, and will be sent again", result)
            .is_some()
    }

    fn start_lane(&mut self, topic: usize, lane: LaneId, from: i64, views: &Arc<[ViewName]>) {
        self.meter_lane((topic, lane.partition), from, views);
        let (now, work) = (self.now(), self.work(topic, views));
        tracing::debug!(
            topic = work.topic,
            partition = lane.partition,
            from,
            ?views,
            "reading"
        );
        let feeds = match self.readers.entry(views.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let partitions = self.topics.iter().map(|topic| topic.assigned.len()).sum();
                match Reader::new(
                    &self.host.config.kafka,
                    &self.program.config.topics,
                    partitions,
                    self.waker.clone(),
                ) {
                    Ok(reader) => entry.insert(Feeds::new(
                        reader,
                        views.clone(),
                        self.events.0.clone(),
                        now,
                    )),
                    Err(error) => {
                        return self.fail_lane((
                            topic,
                            lane,
                            Failed {
                                view: None,
                                failure: Problem::from(error).into(),
                            },
                        ));
                    }
                }
            }
        };
        self.feeds_made += 1;
        feeds.add((topic, lane.partition), self.feeds_made, lane, from, work);
    }

    fn replay(
        &mut self,
        topic: usize,
        manifest: Arc<Manifest>,
        views: Vec<(ViewName, u64)>,
        all_views: Arc<[ViewName]>,
    ) {
        let (block, name) = (manifest.id, self.topics[topic].name.clone());
        let names: Vec<ViewName> = views.iter().map(|view| view.0.clone()).collect();
        tracing::info!(%block, topic = name, ranges = ranges(&manifest), views = ?names, "reading an open block again");
        if self
            .now()
            .saturating_sub(Duration::from_secs(manifest.sealed_at))
            > OLD_MANIFEST
        {
            tracing::warn!(%block, "the block is over 30 minutes old; if it was stored and has left the deduplication window, it repeats");
        }
        let request = replay::Request {
            host: self.host.clone(),
            program: self.program.clone(),
            topic: name,
            manifest,
            views,
            all_views,
        };
        let (events, span, waiting) = (
            self.events.0.clone(),
            tracing::Span::current(),
            names.clone(),
        );
        let spawned = std::thread::Builder::new()
            .name("replay".into())
            .stack_size(STACK_BYTES)
            .spawn(move || {
                let results = span.in_scope(|| guarded(|| request.run()));
                let results = results.unwrap_or_else(|problem| {
                    waiting
                        .into_iter()
                        .map(|view| (view, Err(problem.clone().into())))
                        .collect()
                });
                results.into_iter().for_each(|(view, result)| {
                    drop(events.send(Event::Replayed {
                        topic,
                        block,
                        view,
                        result,
                    }))
                });
            });
        for (view, error) in names
            .into_iter()
            .filter_map(|view| Some((view, spawned.as_ref().err()?)))
        {
            let _ = self.events.0.send(Event::Replayed {
                topic,
                block,
                view,
                result: Err(Problem::outage(error).into()),
            });
        }
    }

    fn insert(&self, topic: usize, block: BlockId, view: ViewName, generations: Generations) {
        let Some(payload) = self.payloads.get(&(topic, block, view.clone())).cloned() else {
            return;
        };
        let (host, events, began) = (self.host.clone(), self.events.0.clone(), Instant::now());
        self.host.runtime.spawn(async move {
            let result = payload.send(&host, &generations).await;
            drop(payload);
            let _ = events.send(Event::Inserted {
                topic,
                block,
                view,
                began,
                result,
            });
        });
    }

    pub(super) fn inserted(
        &mut self,
        topic: usize,
        block: BlockId,
        view: &ViewName,
        began: Instant,
        result: Result<Receipt, InsertError>,
    ) {
        let (now, key) = (self.now(), (block, view.clone()));
        let ranges = self
            .payloads
            .get(&(topic, block, view.clone()))
            .map(|payload| ranges(&payload.manifest))
            .unwrap_or_default();
        result
            .iter()
            .for_each(|receipt| self.meter_insert(view, receipt, began.elapsed()));
        let state = &mut self.topics[topic];
        match &result {
            Ok(receipt) => {
                let rows = receipt.counts.rows_out;
                tracing::debug!(%block, view = &**view, rows, "inserted");
                self.progress.rows += rows;
                if let Some(began) = self.cut_short.remove(&key) {
                    let (host, view, topic) =
                        (self.host.clone(), view.to_string(), state.name.clone());
                    self.host.runtime.spawn(async move {
                        if host.server.uptime().await.is_ok_and(|uptime| uptime <= began.elapsed()) {
                            tracing::warn!(view, topic, ranges, "ClickHouse restarted under an insert into a table that is not replicated; check that these rows are there");
                        }
                    });
                }
            }
            Err(error) => {
                if matches!(error.failure.kind, FailureKind::TokenSpent { .. }) {
                    let (view, reason) = (&**view, &error.failure.reason);
                    tracing::warn!(
                        view,
                        topic = state.name,
                        ranges,
                        reason,
                        "a storage error may have spent the token; these rows get a new one, and may be stored twice"
                    );
                }
                if error.out_of_memory {
                    state.ledger.handle_too_large();
                }
                if error.cut_short {
                    self.cut_short.entry(key).or_insert(began);
                }
            }
        }
        state.ledger.handle_insert(
            now,
            block,
            view,
            result.map(drop).map_err(|error| error.failure),
        );
    }
}
