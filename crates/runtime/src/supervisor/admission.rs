//! Whether a stream may run although a topic or a table is at fault.
//!
//! On a first run such a fault is most likely a mistake in the config, and is best refused at once.
//! For what has run before it is something that happened since, and must stop nothing else: it is
//! held, and says why.

use std::collections::BTreeSet;
use std::sync::Arc;

use weirhouse_ledger::{Metadata, TopicOffsets};

use crate::group::read_group_offsets;
use crate::prepare::Prepared;
use crate::{Host, StreamConfig, StreamError, StreamErrorKind};

pub(super) type Preparation = Result<Prepared, Vec<StreamError>>;

pub(super) enum Admission {
    Run(Arc<Prepared>),
    /// A server is away.
    Wait(Vec<StreamError>),
    /// It has run before, and none of it can run until its tables are fixed.
    Hold(Vec<StreamError>),
    Refuse(Vec<StreamError>),
}

/// The views that have run before: those that this host remembers, and those with a cursor in the
/// group.
pub(crate) async fn views_that_have_run(
    host: &Host,
    config: &StreamConfig,
) -> Result<BTreeSet<String>, StreamError> {
    let mut views = BTreeSet::from_iter(host.history.views(&config.name));
    if config.views.iter().all(|view| views.contains(&view.name)) {
        return Ok(views);
    }
    let cluster = host.services.kafka.connect(Some(&config.group)).await?;
    for (topic, offsets) in read_group_offsets(&*cluster, config.topics.clone()).await? {
        let TopicOffsets::Present { partitions, .. } = offsets else {
            continue;
        };
        // Even on a recreated topic, or after a reset of offsets, where such cursors no longer count.
        for committed in partitions.values() {
            if let Ok(Some(metadata)) =
                Metadata::decode(&committed.metadata, topic, &config.view_names())
            {
                views.extend(metadata.cursors.keys().map(ToString::to_string));
            }
        }
    }
    Ok(views)
}

pub(super) fn errors_of(preparation: &Preparation) -> Vec<StreamError> {
    match preparation {
        Ok(prepared) => prepared.errors(),
        Err(errors) => errors.clone(),
    }
}

fn view_name<'a>(config: &'a StreamConfig, error: &StreamError) -> Option<&'a str> {
    Some(&config.views.get(error.view?)?.name)
}

async fn admit(
    host: &Host,
    config: &StreamConfig,
    preparation: Preparation,
    is_excused: impl Fn(&StreamError, &BTreeSet<String>) -> bool,
) -> Admission {
    let errors = errors_of(&preparation);
    let (outages, faults): (Vec<_>, Vec<_>) = errors.into_iter().partition(StreamError::is_outage);
    if faults
        .iter()
        .any(|fault| fault.kind == StreamErrorKind::Config)
    {
        return Admission::Refuse([outages, faults].concat());
    }
    if !outages.is_empty() {
        return Admission::Wait(outages);
    }
    if !faults.is_empty() {
        let have_run = match views_that_have_run(host, config).await {
            Ok(views) => views,
            Err(error) if error.is_outage() => return Admission::Wait(vec![error]),
            Err(error) => return Admission::Refuse([faults, vec![error]].concat()),
        };
        if !faults.iter().all(|fault| is_excused(fault, &have_run)) {
            return Admission::Refuse(faults);
        }
    }
    match preparation {
        Ok(prepared) => Admission::Run(Arc::new(prepared)),
        Err(errors) => Admission::Hold(errors),
    }
}

/// Kafka deletes a topic's cursors with it, so any stream that has run is taken to show that this
/// is no first start.
pub(super) async fn admit_at_start(
    host: &Host,
    config: &StreamConfig,
    preparation: Preparation,
    another_stream_has_run: bool,
) -> Admission {
    let is_excused =
        |fault: &StreamError, have_run: &BTreeSet<String>| match view_name(config, fault) {
            Some(view) => have_run.contains(view),
            None => another_stream_has_run || !have_run.is_empty(),
        };
    admit(host, config, preparation, is_excused).await
}

/// A reload may leave a fault that was there, so that one held view does not block every change. It
/// may bring in none, except that a view which has run may name a table that has yet to be made.
pub(super) async fn admit_at_reload(
    host: &Host,
    config: &StreamConfig,
    preparation: Preparation,
    before: Option<&StreamConfig>,
) -> Admission {
    let is_excused = |fault: &StreamError, have_run: &BTreeSet<String>| {
        let Some(name) = view_name(config, fault) else {
            let Some(before) = before else {
                return false;
            };
            let has_no_new_topic = config
                .topics
                .iter()
                .all(|topic| before.topics.contains(topic));
            return has_no_new_topic;
        };
        let views = before
            .and_then(|before| before.view(name))
            .zip(config.view(name));
        let is_unchanged = views.is_some_and(|(old, new)| {
            old.tables == new.tables && old.plugin == new.plugin && old.delivery == new.delivery
        });
        have_run.contains(name) && (is_unchanged || fault.kind == StreamErrorKind::MissingTable)
    };
    admit(host, config, preparation, is_excused).await
}
