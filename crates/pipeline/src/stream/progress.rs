//! What the stream says of its progress, and when `--until-caught-up` is met.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use weirhouse_kafka::Position;
use weirhouse_ledger::{Metadata, Time, ViewName};

use super::{Ending, Stream};

const REPORT_EVERY: Duration = Duration::from_millis(200);
const VERIFY_EVERY: Duration = Duration::from_secs(5);
const SUMMARY_EVERY: Duration = Duration::from_secs(60);
/// How long a warning that keeps coming is left out of the log.
const REPEAT_AFTER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Log {
    pub messages: usize,
    pub rows: usize,
    report_at: Time,
    verify_at: Time,
    summary_at: Time,
    warned: BTreeMap<&'static str, Instant>,
    /// The views in trouble: whether each is held, and when that was last said.
    troubled: BTreeMap<ViewName, (bool, Time)>,
}

impl Log {
    /// Logs a failed request to Kafka, unless one of its kind just was.
    pub fn kafka<T>(&mut self, what: &'static str, result: Result<T, weirhouse_kafka::Error>) -> Option<T> {
        let repeated = self.warned.get(what).is_some_and(|at| at.elapsed() < REPEAT_AFTER);
        match &result {
            Err(error) if repeated => tracing::debug!(%error, "{what}"),
            Err(error) => {
                self.warned.insert(what, Instant::now());
                tracing::warn!(%error, "{what}");
            }
            Ok(_) => {}
        }
        result.ok()
    }

    pub fn finish(&mut self) {
        if self.messages + self.rows > 0 {
            tracing::info!(
                messages = std::mem::take(&mut self.messages),
                rows = std::mem::take(&mut self.rows),
                "progress"
            );
        }
    }
}

/// The offsets that each topic's partitions ended at when the stream began.
#[derive(Default)]
pub(super) struct Goal {
    ends: Vec<BTreeMap<i32, i64>>,
    check_at: Time,
}

impl Stream {
    pub(super) fn report(&mut self) {
        let now = self.now();
        if now < self.progress.report_at {
            return;
        }
        self.progress.report_at = now + REPORT_EVERY;
        if now >= self.progress.summary_at {
            self.progress.summary_at = now + SUMMARY_EVERY;
            self.progress.finish();
        }
        if now >= self.progress.verify_at && self.stop_by.is_none() {
            (0..self.topics.len()).for_each(|topic| _ = self.verify_topic(topic));
            self.progress.verify_at = self.now() + VERIFY_EVERY;
        }
        let troubles = self
            .topics
            .iter()
            .flat_map(|topic| topic.ledger.troubles().into_iter().map(|trouble| (&topic.name, trouble)));
        let mut troubles: Vec<_> = troubles.collect();
        troubles.sort_by_key(|(_, trouble)| (trouble.view.clone(), !trouble.held));
        troubles.dedup_by_key(|(_, trouble)| trouble.view.clone());
        let mut before = std::mem::take(&mut self.progress.troubled);
        for (topic, trouble) in troubles {
            let said =
                before.remove(&trouble.view).filter(|(held, at)| *held == trouble.held && now < *at + REPEAT_AFTER);
            let (view, partition, offset, reason) =
                (&*trouble.view, trouble.partition, trouble.offset, &trouble.reason);
            match said {
                None if trouble.held => tracing::error!(view, topic, partition, offset, reason, "the view is held"),
                None => {
                    tracing::warn!(view, topic, partition, offset, reason, "the view is waiting, and will try again")
                }
                Some(_) => {}
            }
            self.progress.troubled.insert(trouble.view, said.unwrap_or((trouble.held, now)));
        }
        before.keys().for_each(|view| tracing::info!(view = &**view, "the view is no longer held or waiting here"));
    }

    /// Says from which offsets each view's present version applies.
    pub(super) fn log_versions(&self) {
        for (topic, view) in
            self.topics.iter().flat_map(|topic| self.program.views.iter().map(move |view| (topic, view)))
        {
            let offsets = topic.ledger.partitions().filter_map(|(partition, metadata)| {
                let cursor = metadata?.cursors.get(&view.name)?;
                let open = cursor.open.as_ref().and_then(|open| open.manifest.range(partition));
                Some(format!("{partition}:{}", open.map_or(cursor.offset, |range| range.end)))
            });
            let (from, version) = (offsets.collect::<Vec<_>>().join(" "), format!("{:016x}", view.fingerprint));
            tracing::info!(
                view = &*view.name,
                version,
                paused = view.config.paused,
                topic = topic.name,
                from,
                "reloaded"
            );
        }
    }

    /// Whether every lane has read all that the goal asks for, so that there is nothing to wait for.
    pub(super) fn has_read_to_goal(&self) -> bool {
        let Some(Goal { ends, .. }) = self.goal.as_ref().filter(|goal| goal.ends.len() == self.topics.len()) else {
            return false;
        };
        let mut feeds = self.readers.values().flat_map(|feeds| &feeds.feeds);
        feeds.all(|((topic, partition), feed)| ends[*topic].get(partition).is_none_or(|end| feed.next >= *end))
    }

    /// Ends the stream once the group, whichever hosts do it, has committed the goal for every view that can go on.
    pub(super) fn check_goal(&mut self) -> Option<Ending> {
        let now = self.now();
        while let Some(topic) = self.topics.get(self.goal.as_ref()?.ends.len()) {
            let ends = self.member.cluster().offsets(
                &topic.name,
                &(0..topic.known.partitions).collect::<Vec<_>>(),
                Position::Latest,
            );
            let ends = self.progress.kafka("cannot find where a topic ends", ends)?;
            self.goal.as_mut()?.ends.push(ends);
        }
        if now < self.goal.as_ref()?.check_at || !self.has_read_to_goal() {
            return None;
        }
        self.goal.as_mut()?.check_at = now + Duration::from_millis(50);
        let (troubles, mut held): (Vec<_>, _) =
            (self.topics.iter().flat_map(|topic| topic.ledger.troubles()).collect(), None);
        for topic in 0..self.topics.len() {
            let stored = self.committed(topic)?;
            for (partition, end) in &self.goal.as_ref()?.ends[topic] {
                let metadata = Metadata::decode(&stored.get(partition)?.metadata).ok().flatten().unwrap_or_default();
                for view in self.program.views.iter().filter(|view| !view.config.paused) {
                    if metadata.cursors.get(&view.name).is_none_or(|cursor| cursor.offset < *end) {
                        held = Some(troubles.iter().find(|trouble| trouble.held && trouble.view == view.name)?);
                    }
                }
            }
        }
        Some(held.map_or(Ending::Done, |held| {
            Ending::Unfinished(format!(
                "the view {:?} is held on partition {}: {}",
                held.view, held.partition, held.reason
            ))
        }))
    }
}
