//! One stream's status, which its coordinator and its monitor write and the admin server reads.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use weirhouse_decode::Spec;
use weirhouse_transform::Output;

use super::unknown_keys::UnknownKeyCounts;
use super::{
    CursorStatus, DELAY_BUCKETS, FileStatus, Notice, Sample, State, StreamStatus, ViewSample,
    ViewStatus, Watermarks,
};
use crate::sink::Receipt;
use crate::{Clock, StreamConfig};

const NOTICES_KEPT: usize = 50;
const REBALANCES_KEPT: usize = 100;
/// Ten minutes of the monitor's rounds.
const SAMPLES_KEPT: usize = 300;

/// What the coordinator knows of a view now.
pub(crate) struct ViewReport {
    pub name: String,
    pub version: u64,
    pub tables: Vec<String>,
    pub state: State,
    pub trouble: Option<Notice>,
    pub cursors: Vec<CursorStatus>,
    /// Whether some partition of this host has no cursor for it yet.
    pub lacks_cursors: bool,
}

/// The live status of one stream. It outlasts the stream's restarts and reloads.
pub struct StreamTelemetry {
    clock: Clock,
    status: Mutex<StreamStatus>,
    watermarks: Mutex<Arc<Watermarks>>,
    unknown_keys: Mutex<UnknownKeyCounts>,
    buffered_bytes: Arc<AtomicUsize>,
}

/// Adds to a list that keeps only its last `most` entries.
fn remember<T>(list: &mut VecDeque<T>, most: usize, entry: T) {
    list.push_back(entry);
    if list.len() > most {
        list.pop_front();
    }
}

fn take_view(views: &mut Vec<ViewStatus>, name: &str) -> ViewStatus {
    match views.iter().position(|view| view.name == name) {
        Some(index) => views.swap_remove(index),
        None => ViewStatus {
            name: name.to_owned(),
            ..ViewStatus::default()
        },
    }
}

/// Keeps the last cursors of a host that has lost its partitions, so that their metrics do not vanish.
fn mark_lag_unknown(view: &mut ViewStatus) {
    view.lag_unknown = true;
    for cursor in &mut view.cursors {
        cursor.lag_unknown = true;
    }
}

impl StreamTelemetry {
    /// The stream counts as starting until its coordinator reports.
    pub fn new(config: &StreamConfig, clock: Clock) -> Arc<Self> {
        let status = StreamStatus {
            name: config.name.clone(),
            ..StreamStatus::default()
        };
        let telemetry = Self {
            clock,
            status: Mutex::new(status),
            watermarks: Mutex::default(),
            unknown_keys: Mutex::default(),
            buffered_bytes: Arc::default(),
        };
        telemetry.report_not_running(config, State::Waiting, "it is starting");
        Arc::new(telemetry)
    }

    fn lock(&self) -> MutexGuard<'_, StreamStatus> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn watermarks(&self) -> MutexGuard<'_, Arc<Watermarks>> {
        self.watermarks
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn unknown_keys(&self) -> MutexGuard<'_, UnknownKeyCounts> {
        self.unknown_keys
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// A copy of the status, with the lag as of now.
    pub fn status(&self) -> StreamStatus {
        let mut status = self.lock().clone();
        status.buffered_bytes = self.buffered_bytes.load(Ordering::Relaxed);
        status.unknown_keys = self.unknown_keys().keys().to_vec();
        self.measure(&mut status.views);
        status
    }

    /// As in [`StreamTelemetry::status`], without copying the history.
    pub fn views(&self) -> Vec<ViewStatus> {
        let mut views = self.lock().views.clone();
        self.measure(&mut views);
        views
    }

    fn measure(&self, views: &mut [ViewStatus]) {
        let watermarks = self.watermarks().clone();
        for view in views {
            watermarks.measure(view, self.clock.time_of_day());
        }
    }

    /// The counter of the stream's reserved memory, to be passed to `Budget::open_account`.
    pub(crate) fn buffered_bytes(&self) -> Arc<AtomicUsize> {
        self.buffered_bytes.clone()
    }

    pub(super) fn set_watermarks(&self, watermarks: Watermarks) {
        *self.watermarks() = Arc::new(watermarks);
    }

    pub(super) fn report_member_id(&self, id: String) {
        self.lock().member_id = id;
    }

    /// For a stream that has no coordinator.
    pub(crate) fn report_not_running(&self, config: &StreamConfig, state: State, reason: &str) {
        let trouble = Notice::new(self.clock.time_of_day(), reason);
        let mut status = self.lock();
        status.group.clone_from(&config.group);
        status.member_id.clear();
        status.last_poll_at = trouble.at;
        let mut before = std::mem::take(&mut status.views);
        for config in &config.views {
            let mut view = take_view(&mut before, &config.name);
            view.tables = config.table_names();
            if config.paused {
                view.state = State::Paused;
                view.trouble = None;
            } else {
                view.state = state;
                view.trouble = Some(Notice {
                    view: Some(config.name.clone()),
                    ..trouble.clone()
                });
            }
            mark_lag_unknown(&mut view);
            status.views.push(view);
        }
        status.trouble = Some(trouble);
    }

    /// `trouble` is the whole stream's. Outside its group a host knows nothing of its cursors.
    pub(crate) fn report_running(
        &self,
        flush: Duration,
        is_in_group: bool,
        trouble: Option<Notice>,
        reports: Vec<ViewReport>,
    ) {
        let mut status = self.lock();
        status.last_poll_at = self.clock.time_of_day();
        status.flush_seconds = flush.as_secs_f64();
        status.trouble = trouble;
        let mut before = std::mem::take(&mut status.views);
        for report in reports {
            let mut view = take_view(&mut before, &report.name);
            view.version = format!("{:016x}", report.version);
            view.tables = report.tables;
            view.state = report.state;
            view.trouble = report.trouble;
            if is_in_group {
                view.cursors = report.cursors;
                view.lag_unknown = report.lacks_cursors;
            } else {
                mark_lag_unknown(&mut view);
            }
            status.views.push(view);
        }
    }

    /// An error that keeps coming has one entry, with its latest time.
    pub(crate) fn record_error(&self, error: Notice) {
        let without_numbers = |notice: &Notice| {
            notice
                .reason
                .replace(|character: char| character.is_ascii_digit(), "")
        };
        let shape = without_numbers(&error);
        let errors = &mut self.lock().errors;
        errors.retain(|other| other.view != error.view || without_numbers(other) != shape);
        remember(errors, NOTICES_KEPT, error);
    }

    pub(crate) fn record_rebalance(&self) {
        let mut status = self.lock();
        status.rebalances += 1;
        remember(
            &mut status.rebalanced_at,
            REBALANCES_KEPT,
            self.clock.time_of_day(),
        );
    }

    pub(crate) fn record_commit(&self, result: &Result<(), weirhouse_kafka::Error>) {
        let now = self.clock.time_of_day();
        let mut status = self.lock();
        match result {
            Ok(()) => {
                status.commits += 1;
                status.last_commit_at = Some(now);
                status.commit_error = None;
            }
            Err(error) => {
                status.commit_failures += 1;
                status.commit_error = Some(Notice::new(now, format!("a commit failed: {error}")));
            }
        }
    }

    pub(crate) fn record_batch(&self, messages: usize, output: &Output) {
        let mut status = self.lock();
        status.messages += messages as u64;
        status.decode_seconds += output.decode_seconds;
        for step in &output.steps {
            status.step_seconds += step.cpu_time.as_secs_f64();
        }
    }

    /// Says how the stream decodes now. If that has changed, its unknown keys are forgotten.
    pub(crate) fn report_decoder(&self, spec: &Spec) {
        self.unknown_keys().set_spec(spec);
    }

    /// A key is there once for each sampled message that has it.
    pub(crate) fn record_unknown_keys(&self, keys: &[String]) {
        for key in keys {
            self.unknown_keys().count(key, self.clock.time_of_day());
        }
    }

    pub(crate) fn forget_files(&self) {
        self.lock().files.clear();
    }

    pub(crate) fn report_file(&self, file: FileStatus) {
        let files = &mut self.lock().files;
        match files.iter_mut().find(|other| other.id == file.id) {
            Some(known) => *known = file,
            None => files.push(file),
        }
    }

    pub(crate) fn record_stored_block(&self, view: &str, receipt: &Receipt, took: Duration) {
        let now = self.clock.time_of_day();
        let mut status = self.lock();
        for letter in &receipt.letters {
            // The messages that did not decode are in every view's receipt.
            let is_same = |other: &Notice| {
                other.view == letter.view
                    && other.topic == letter.topic
                    && other.partition == letter.partition
                    && other.offset == letter.offset
            };
            if !status.dead_letters.iter().any(is_same) {
                remember(&mut status.dead_letters, NOTICES_KEPT, letter.clone());
            }
        }
        let Some(view) = status.views.iter_mut().find(|other| other.name == view) else {
            return;
        };
        view.counts += receipt.counts;
        view.add_counters(&receipt.counters);
        view.counts.insert_seconds += took.as_secs_f64();
        view.last_stored_at = Some(now);
        if let Some(oldest_at) = receipt.oldest_at {
            let delay = (now - oldest_at).max(0.0);
            view.delays[DELAY_BUCKETS.partition_point(|end| *end < delay)] += 1;
            view.delay_seconds += delay;
        }
    }

    pub(super) fn record_sample(&self, views: &[ViewStatus]) {
        let view_sample = |view: &ViewStatus| ViewSample {
            name: view.name.clone(),
            lag: view.lag,
            counts: view.counts,
        };
        let mut status = self.lock();
        let sample = Sample {
            at: self.clock.time_of_day(),
            decode_seconds: status.decode_seconds,
            step_seconds: status.step_seconds,
            views: views.iter().map(view_sample).collect(),
        };
        remember(&mut status.history, SAMPLES_KEPT, sample);
    }
}
