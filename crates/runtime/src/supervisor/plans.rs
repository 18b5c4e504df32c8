//! Turns a config into a plan for each of its streams, at the start and at a reload.

use std::sync::Arc;

use futures_util::future::join_all;

use super::admission::{
    Admission, admit_at_reload, admit_at_start, errors_of, views_that_have_run,
};
use super::backoff::Backoff;
use super::stream::{Plan, join_causes};
use super::{ConfigSource, LoadedConfig};
use crate::prepare::Losses;
use crate::telemetry::{HostTelemetry, State, StreamTelemetry};
use crate::{Host, StreamConfig, StreamErrorKind};

/// A config that may run. The plans are in the order of its streams.
pub(super) struct Accepted {
    pub config: LoadedConfig,
    pub plans: Vec<Plan>,
}

/// Why a config may not run, with its place in the file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RefusedConfig(pub String);

fn plan_for(
    config: &LoadedConfig,
    index: usize,
    admission: Admission,
) -> Result<Plan, RefusedConfig> {
    match admission {
        Admission::Run(prepared) => Ok(Plan::Prepared(prepared)),
        Admission::Wait(_) | Admission::Hold(_) => {
            Ok(Plan::Unprepared(Arc::new(config.streams[index].clone())))
        }
        Admission::Refuse(errors) => Err(RefusedConfig((config.explain)(index, &errors))),
    }
}

async fn any_stream_has_run(host: &Host, streams: &[StreamConfig]) -> bool {
    for stream in streams {
        if views_that_have_run(host, stream)
            .await
            .is_ok_and(|views| !views.is_empty())
        {
            return true;
        }
    }
    false
}

/// Every stream is tried once before any starts, so that a mistake in the config changes nothing.
/// One that only waits for a server goes on trying by itself.
pub(super) async fn at_start(
    host: &Arc<Host>,
    config: LoadedConfig,
    telemetry: &[Arc<StreamTelemetry>],
) -> Result<Accepted, RefusedConfig> {
    let prepare = async |(stream, telemetry): (&StreamConfig, &Arc<StreamTelemetry>)| {
        let preparation = host.prepare(stream.clone(), Losses::Hold).await;
        if let Err(errors) = &preparation
            && errors.iter().all(|error| error.is_outage())
        {
            let reason = join_causes(errors);
            tracing::warn!(
                stream = stream.name,
                reason,
                "cannot start yet, and will try again"
            );
            telemetry.report_not_running(
                stream,
                State::Waiting,
                &format!("it cannot start yet: {reason}"),
            );
        }
        preparation
    };
    let mut attempts = Vec::new();
    for stream in config.streams.iter().zip(telemetry) {
        attempts.push(prepare(stream));
    }
    let preparations = join_all(attempts).await;
    let lacks_a_topic = preparations
        .iter()
        .flat_map(errors_of)
        .any(|error| error.kind == StreamErrorKind::Topic);
    let some_stream_has_run = lacks_a_topic && any_stream_has_run(host, &config.streams).await;
    let mut plans = Vec::new();
    for (index, preparation) in preparations.into_iter().enumerate() {
        let admission = admit_at_start(
            host,
            &config.streams[index],
            preparation,
            some_stream_has_run,
        )
        .await;
        plans.push(plan_for(&config, index, admission)?);
    }
    Ok(Accepted { config, plans })
}

/// All of the new config is accepted, or none of it. During an outage it waits, and reads the file again each time.
pub(super) async fn at_reload(
    host: Arc<Host>,
    source: Arc<dyn ConfigSource>,
    running: Vec<StreamConfig>,
    telemetry: Arc<HostTelemetry>,
) -> Result<Accepted, RefusedConfig> {
    let mut backoff = Backoff::default();
    loop {
        let source = source.clone();
        let config = host.call_blocking(move || source.load()).await?;
        let mut attempts = Vec::new();
        for stream in &config.streams {
            let before = running.iter().find(|before| before.name == stream.name);
            let host = &host;
            attempts.push(async move {
                let preparation = host.prepare(stream.clone(), Losses::Accept).await;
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
