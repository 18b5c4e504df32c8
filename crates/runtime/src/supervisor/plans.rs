//! Turns a config into a plan for each of its streams, at the start and at a reload.

use std::sync::Arc;

use futures_util::future::join_all;

use super::admission::{Admission, Preparation, admit_at_reload, admit_at_start, errors_of};
use super::backoff::Backoff;
use super::stream::{Plan, join_causes};
use super::{ConfigSource, LoadedConfig};
use crate::prepare::{LossPolicy, prepare_stream, views_that_have_run};
use crate::telemetry::{HostTelemetry, State, StreamTelemetry};
use crate::{Host, StreamConfig, StreamErrorKind};

/// A config that may run. The plans are in the order of its streams.
pub(super) struct Accepted {
    pub config: LoadedConfig,
    pub plans: Vec<Plan>,
}

/// Why a config may not run, as a finished message that points into the file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RefusedConfigError(pub String);

fn plan_for(
    config: &LoadedConfig,
    index: usize,
    admission: Admission,
) -> Result<Plan, RefusedConfigError> {
    match admission {
        Admission::Run(prepared) => Ok(Plan::Prepared(prepared)),
        Admission::Wait(_) | Admission::Hold(_) => {
            Ok(Plan::Unprepared(Arc::new(config.streams[index].clone())))
        }
        Admission::Refuse(errors) => Err(RefusedConfigError((config.explain)(index, &errors))),
    }
}

async fn any_stream_has_run(host: &Host, streams: &[StreamConfig]) -> bool {
    for stream in streams {
        let views = views_that_have_run(host, stream).await;
        if views.is_ok_and(|views| !views.is_empty()) {
            return true;
        }
    }
    false
}

/// Prepares a stream once, and reports it if only an outage is in the way.
async fn prepare_at_start(
    host: &Arc<Host>,
    stream: &StreamConfig,
    telemetry: &StreamTelemetry,
) -> Preparation {
    let preparation = prepare_stream(host, stream.clone(), LossPolicy::Hold).await;
    if let Err(errors) = &preparation
        && errors.iter().all(|error| error.is_outage())
    {
        let reason = join_causes(errors);
        tracing::warn!(
            stream = stream.name,
            reason,
            "cannot start yet, and will try again"
        );
        let reason = format!("it cannot start yet: {reason}");
        telemetry.report_not_running(stream, State::Waiting, &reason);
    }
    preparation
}

/// Every stream is tried once before any starts, so that a mistake in the config changes nothing.
/// One that only waits for a server goes on trying by itself.
pub(super) async fn at_start(
    host: &Arc<Host>,
    config: LoadedConfig,
    telemetry: &[Arc<StreamTelemetry>],
) -> Result<Accepted, RefusedConfigError> {
    let mut attempts = Vec::new();
    for (stream, telemetry) in config.streams.iter().zip(telemetry) {
        attempts.push(prepare_at_start(host, stream, telemetry));
    }
    let preparations = join_all(attempts).await;

    let lacks_a_topic = preparations
        .iter()
        .flat_map(errors_of)
        .any(|error| error.kind == StreamErrorKind::Topic);
    let some_stream_has_run = lacks_a_topic && any_stream_has_run(host, &config.streams).await;

    let mut plans = Vec::new();
    for (index, preparation) in preparations.into_iter().enumerate() {
        let stream = &config.streams[index];
        let admission = admit_at_start(host, stream, preparation, some_stream_has_run).await;
        plans.push(plan_for(&config, index, admission)?);
    }
    Ok(Accepted { config, plans })
}

/// All of the new config is accepted, or none of it. During an outage it waits, and reads the file
/// again each time.
pub(super) async fn at_reload(
    host: Arc<Host>,
    source: Arc<dyn ConfigSource>,
    running: Vec<StreamConfig>,
    telemetry: Arc<HostTelemetry>,
) -> Result<Accepted, RefusedConfigError> {
    let mut backoff = Backoff::default();
    loop {
        let source = source.clone();
        let config = host.call_blocking(move || source.load()).await?;
        let mut attempts = Vec::new();
        for stream in &config.streams {
            let before = running.iter().find(|before| before.name == stream.name);
            let host = &host;
            attempts.push(async move {
                let preparation = prepare_stream(host, stream.clone(), LossPolicy::Accept).await;
                admit_at_reload(host, stream, preparation, before).await
            });
        }

        let mut outage = None;
        let mut plans = Vec::new();
        for (index, admission) in join_all(attempts).await.into_iter().enumerate() {
            if let Admission::Wait(errors) = &admission {
                outage = Some(join_causes(errors));
            }
            plans.push(plan_for(&config, index, admission)?);
        }

        let Some(reason) = outage else {
            return Ok(Accepted { config, plans });
        };
        tracing::warn!(
            reason,
            "cannot check the new config yet, and will try again"
        );
        telemetry.record_reload_waiting(&reason);
        host.clock().sleep(backoff.next_pause()).await;
    }
}
