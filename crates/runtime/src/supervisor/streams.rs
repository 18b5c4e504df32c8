//! The streams that a host runs, and the changes that a reload makes to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::task::{Id, JoinSet};

use super::stream::{Plan, StreamHandle, StreamTask};
use crate::telemetry::StreamTelemetry;
use crate::{Ending, Host, RunOptions, StreamConfig};

/// A stream of the config.
struct Wanted {
    plan: Plan,
    telemetry: Arc<StreamTelemetry>,
    /// It has a task, or has had one that ended. Only a reload gives it another.
    has_started: bool,
}

struct Running {
    config: StreamConfig,
    handle: StreamHandle,
    /// A reload has removed it, or changed its topics or its group.
    is_retiring: bool,
}

pub(super) struct Ended {
    pub name: String,
    pub ending: Ending,
    pub was_retiring: bool,
}

pub(super) struct Streams {
    host: Arc<Host>,
    options: RunOptions,
    wanted: Vec<Wanted>,
    running: BTreeMap<Id, Running>,
    tasks: JoinSet<Ending>,
}

impl Streams {
    /// Nothing runs until it is given plans.
    pub(super) fn new(host: Arc<Host>, options: RunOptions, configs: &[StreamConfig]) -> Self {
        let wanted = configs.iter().map(|config| Wanted {
            plan: Plan::Unprepared(Arc::new(config.clone())),
            telemetry: StreamTelemetry::new(config, host.clock()),
            has_started: false,
        });
        Self {
            wanted: wanted.collect(),
            host,
            options,
            running: BTreeMap::new(),
            tasks: JoinSet::new(),
        }
    }

    pub(super) fn configs(&self) -> Vec<StreamConfig> {
        self.wanted
            .iter()
            .map(|stream| stream.plan.config().clone())
            .collect()
    }

    pub(super) fn telemetry(&self) -> Vec<Arc<StreamTelemetry>> {
        self.wanted
            .iter()
            .map(|stream| stream.telemetry.clone())
            .collect()
    }

    pub(super) fn any_is_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// Reloads the streams that stay, stops those that go, and starts the others.
    pub(super) fn apply(&mut self, plans: Vec<Plan>) {
        self.host.set_stream_count(plans.len());
        let before = std::mem::take(&mut self.wanted).into_iter();
        let mut telemetry: BTreeMap<_, _> = before
            .map(|stream| (stream.plan.config().name.clone(), stream.telemetry))
            .collect();
        for plan in plans {
            let config = plan.config();
            let telemetry = telemetry
                .remove(&config.name)
                .unwrap_or_else(|| StreamTelemetry::new(config, self.host.clock()));
            self.wanted.push(Wanted {
                plan,
                telemetry,
                has_started: false,
            });
        }

        for running in self.running.values_mut() {
            if running.is_retiring {
                continue;
            }
            let stays = |wanted: &&mut Wanted| {
                let config = wanted.plan.config();
                config.name == running.config.name && config.has_same_membership(&running.config)
            };
            if let Some(wanted) = self.wanted.iter_mut().find(stays) {
                running.handle.reload(wanted.plan.clone());
                wanted.has_started = true;
            } else {
                tracing::info!(
                    stream = running.config.name,
                    "stopping a stream that has left the config, or has other topics"
                );
                running.handle.stop();
                running.is_retiring = true;
            }
        }
        self.start_waiting_streams();
    }

    /// A stream waits for the one that it replaces, since two members with one `group.instance.id`
    /// fence each other.
    fn start_waiting_streams(&mut self) {
        for wanted in self.wanted.iter_mut().filter(|wanted| !wanted.has_started) {
            let config = wanted.plan.config();
            let replaces = |old: &Running| {
                old.is_retiring
                    && (old.config.name == config.name || old.config.group == config.group)
            };
            if self.running.values().any(replaces) {
                continue;
            }
            let (task, handle) = StreamTask::new(
                self.host.clone(),
                wanted.plan.clone(),
                self.options.clone(),
                wanted.telemetry.clone(),
            );
            let id = self.tasks.spawn(task.run()).id();
            let running = Running {
                config: config.clone(),
                handle,
                is_retiring: false,
            };
            self.running.insert(id, running);
            wanted.has_started = true;
        }
    }

    pub(super) fn stop_all(&mut self) {
        for wanted in &mut self.wanted {
            wanted.has_started = true;
        }
        for running in self.running.values() {
            running.handle.stop();
        }
    }

    /// `None` if no stream is running. Cancelling it loses nothing.
    pub(super) async fn next_ended(&mut self) -> Option<Ended> {
        let (id, ending) = match self.tasks.join_next_with_id().await? {
            Ok(ended) => ended,
            Err(panic) => (
                panic.id(),
                Ending::Unfinished("an internal error; please report it".into()),
            ),
        };
        let running = self.running.remove(&id)?;
        self.start_waiting_streams();
        Some(Ended {
            name: running.config.name,
            ending,
            was_retiring: running.is_retiring,
        })
    }
}
