//! A running stream's status, and the thread that asks Kafka for its lag so that the stream's own never waits for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use weirhouse_kafka::{Cluster, Settings};

use super::lag::{Marks, place};
use super::{Notice, Sample, StreamStatus, ViewSample, now, remember};
use crate::StreamConfig;

const EVERY: Duration = Duration::from_secs(2);
/// Ten minutes.
const SAMPLES: usize = 300;
/// Seconds between two warnings about one view's retention, and between two readings of a topic's.
const RETENTION_EVERY: f64 = 300.0;
const NOTICES: usize = 50;

#[derive(Default)]
pub struct Board {
    status: Mutex<StreamStatus>,
    marks: Mutex<Arc<Marks>>,
}

impl Board {
    /// The monitor runs until the board is dropped.
    pub(crate) fn start(kafka: &Settings, stream: &StreamConfig) -> anyhow::Result<Arc<Self>> {
        let board = Arc::new(Self::default());
        let (name, group) = (stream.name.clone(), stream.group.clone());
        *board.edit() = StreamStatus {
            name,
            group,
            last_poll_at: now(),
            ..StreamStatus::default()
        };
        let (weak, kafka, topics) = (Arc::downgrade(&board), kafka.clone(), stream.topics.clone());
        let cluster = Cluster::connect(&kafka, &stream.group)?;
        std::thread::Builder::new()
            .name("monitor".into())
            .spawn(move || monitor(&weak, &cluster, &kafka, &topics))?;
        Ok(board)
    }

    pub(crate) fn edit(&self) -> MutexGuard<'_, StreamStatus> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn marks(&self) -> MutexGuard<'_, Arc<Marks>> {
        self.marks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An error that keeps coming has one entry, with its latest time.
    pub(crate) fn note_error(&self, error: Notice) {
        let errors = &mut self.edit().errors;
        let shape = |notice: &Notice| {
            (
                notice.view.clone(),
                notice
                    .reason
                    .replace(|char: char| char.is_ascii_digit(), ""),
            )
        };
        errors.retain(|other| shape(other) != shape(&error));
        remember(errors, NOTICES, error);
    }

    pub(crate) fn note_dead_letter(&self, letter: Notice) {
        let letters = &mut self.edit().dead_letters;
        let place = |notice: &Notice| {
            (
                notice.view.clone(),
                notice.topic.clone(),
                notice.partition,
                notice.offset,
            )
        };
        if letters.iter().all(|other| place(other) != place(&letter)) {
            remember(letters, NOTICES, letter);
        }
    }

    pub fn status(&self) -> StreamStatus {
        let (mut status, marks) = (self.edit().clone(), self.marks().clone());
        status
            .views
            .iter_mut()
            .for_each(|view| marks.measure(view, now()));
        status
    }
}

fn monitor(board: &Weak<Board>, cluster: &Cluster, kafka: &Settings, topics: &[String]) {
    let (mut marks, mut behind, mut warned, mut read_at) =
        (Marks::default(), BTreeSet::new(), BTreeMap::new(), now());
    while let Some(board) = board.upgrade() {
        let mut views = board.edit().views.clone();
        if now() > read_at + RETENTION_EVERY {
            read_at = now();
            marks.forget_retention();
        }
        let read = marks.read_bounds(cluster, &views).and_then(|()| {
            // The stream knows the age of what it has read. Kafka is asked only where a cursor stands still.
            let unread = views
                .iter()
                .flat_map(|view| &view.cursors)
                .filter(|cursor| cursor.oldest_at.is_none());
            let unread: BTreeSet<_> = unread.map(place).collect();
            views.iter_mut().for_each(|view| marks.measure(view, now()));
            let cursors = views
                .iter()
                .flat_map(|view| &view.cursors)
                .filter(|cursor| cursor.lag > 0);
            let before = std::mem::replace(
                &mut behind,
                &cursors.map(place).collect::<BTreeSet<_>>() & &unread,
            );
            marks.read_times(kafka, topics, &before & &behind)
        });
        if let Some(error) = read.err().or(cluster.take_error()) {
            board.note_error(Notice {
                at: now(),
                reason: error.to_string(),
                ..Notice::default()
            });
        }
        *board.marks() = Arc::new(marks.clone());
        let mut status = board.edit();
        let mut samples = Vec::new();
        for mut view in status.views.iter().cloned() {
            marks.measure(&mut view, now());
            let near = view
                .cursors
                .iter()
                .find_map(|cursor| Some((cursor, cursor.retention.as_ref()?)));
            if let Some((cursor, reason)) = near.filter(|_| {
                warned
                    .get(&view.name)
                    .is_none_or(|at| now() > at + RETENTION_EVERY)
            }) {
                let (stream, topic, partition) = (&status.name, &cursor.topic, cursor.partition);
                tracing::warn!(
                    stream,
                    view = view.name,
                    topic,
                    partition,
                    reason,
                    "retention is overtaking the view; let it go on, or raise the topic's retention"
                );
                warned.insert(view.name.clone(), now());
            }
            samples.push(ViewSample {
                name: view.name,
                lag: view.lag,
                counts: view.counts,
            });
        }
        let sample = Sample {
            at: now(),
            decode_seconds: status.decode_seconds,
            views: samples,
        };
        remember(&mut status.history, SAMPLES, sample);
        drop(status);
        drop(board);
        std::thread::sleep(EVERY);
    }
}
