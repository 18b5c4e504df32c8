//! Makes the version of a view that left a block open, so that it can finish that block.

use std::sync::Arc;

use weirhouse_ledger::fingerprint_matches;
use weirhouse_transform::{Replay, View};

use super::error::VersionError;
use super::loss_policy::LossPolicy;
use super::offline::Offline;
use super::prepared::{Prepared, ViewVersion};
use super::tables::bind_view;
use crate::{Host, StreamConfig, StreamError};

/// The view as of a fingerprint. Its tables are read again, since they may have changed.
///
/// `unfinished` says, for an error's message, what that version left open.
pub async fn view_version(
    host: &Arc<Host>,
    current: &Prepared,
    name: &str,
    fingerprint: u64,
    unfinished: &str,
) -> Result<ViewVersion, StreamError> {
    let missing = || StreamError::outage(VersionError::NotInConfig(name.to_owned()));
    let mut view = current.program.view(name).ok_or_else(missing)?.clone();
    let mut program = current.program.clone();
    let mut registry = current.registry.clone();

    let is_current = fingerprint_matches(fingerprint, view.fingerprint);
    if !is_current && view.config.replay == Replay::Original {
        let older = load_version(host, &current.config, &view, fingerprint, unfinished).await?;
        program = older.program;
        registry = older.registry;
        view = program.view(name).ok_or_else(missing)?.clone();
    }

    let bound = bind_view(
        host,
        &current.given,
        &view,
        &program.decoder,
        LossPolicy::Hold,
    )
    .await?;
    Ok(ViewVersion {
        program: program.with_views(vec![Arc::new(bound.view)]),
        registry,
    })
}

/// Makes an earlier version of the view from its recipe in `state_dir`.
async fn load_version(
    host: &Arc<Host>,
    stream: &StreamConfig,
    view: &View,
    fingerprint: u64,
    unfinished: &str,
) -> Result<Offline, StreamError> {
    let not_found = VersionError::NotInStateDir {
        fingerprint,
        unfinished: unfinished.to_owned(),
        folder: host.recipes().folder().to_owned(),
    };

    let shared_host = host.clone();
    let stream = stream.clone();
    let view = view.config.clone();
    host.call_blocking(move || {
        let (decode, view) = shared_host
            .recipes()
            .load(fingerprint, &view)
            .ok_or_else(|| StreamError::config(&[], not_found))?;
        let config = StreamConfig {
            decode,
            views: vec![view],
            ..stream
        };
        Offline::of_completed(config, shared_host.sandbox())
    })
    .await
}
