//! Whether a stream may run although one of its topics, tables or files cannot be used.
//!
//! On a first run that is most likely a mistake in the config, and is best refused at once. If the view
//! or stream has run before, something has broken since, and must stop nothing else: it is held, and
//! says why.

use std::collections::BTreeSet;
use std::sync::Arc;

use weirhouse_transform::{Recipe, StepConfig, ViewConfig};

use crate::prepare::{Prepared, views_that_have_run};
use crate::{Host, StreamConfig, StreamError, StreamErrorKind};

pub(super) type Preparation = Result<Prepared, Vec<StreamError>>;

pub(super) enum Admission {
    Run(Arc<Prepared>),
    /// A server is away.
    Wait(Vec<StreamError>),
    /// It has run before, and none of it can run until its tables or files are fixed.
    Hold(Vec<StreamError>),
    Refuse(Vec<StreamError>),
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

/// An error in the config refuses the stream, and an outage has it wait. Any other error refuses
/// it unless `is_excused`, which is given the names of the views that have run before.
async fn admit(
    host: &Host,
    config: &StreamConfig,
    preparation: Preparation,
    is_excused: impl Fn(&StreamError, &BTreeSet<String>) -> bool,
) -> Admission {
    let errors = errors_of(&preparation);
    let (outages, lasting_errors): (Vec<_>, Vec<_>) =
        errors.into_iter().partition(StreamError::is_outage);
    let is_of_config = |error: &StreamError| error.kind == StreamErrorKind::Config;
    if lasting_errors.iter().any(is_of_config) {
        return Admission::Refuse([outages, lasting_errors].concat());
    }
    if !outages.is_empty() {
        return Admission::Wait(outages);
    }

    if !lasting_errors.is_empty() {
        let have_run = match views_that_have_run(host, config).await {
            Ok(views) => views,
            Err(error) if error.is_outage() => return Admission::Wait(vec![error]),
            Err(error) => return Admission::Refuse([lasting_errors, vec![error]].concat()),
        };
        if !lasting_errors
            .iter()
            .all(|error| is_excused(error, &have_run))
        {
            return Admission::Refuse(lasting_errors);
        }
    }

    match preparation {
        Ok(prepared) => Admission::Run(Arc::new(prepared)),
        Err(errors) => Admission::Hold(errors),
    }
}

/// Excuses a view's error if that view has run before, and a topic's if this or any other stream has.
/// Kafka deletes a topic's cursors with it, so the stream's own may no longer show that it has run.
pub(super) async fn admit_at_start(
    host: &Host,
    config: &StreamConfig,
    preparation: Preparation,
    another_stream_has_run: bool,
) -> Admission {
    let is_excused =
        |error: &StreamError, have_run: &BTreeSet<String>| match view_name(config, error) {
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
    let is_excused = |error: &StreamError, have_run: &BTreeSet<String>| {
        is_excused_at_reload(error, have_run, before, config)
    };
    admit(host, config, preparation, is_excused).await
}

/// `before` is `None` for a stream that the reload adds.
fn is_excused_at_reload(
    error: &StreamError,
    have_run: &BTreeSet<String>,
    before: Option<&StreamConfig>,
    after: &StreamConfig,
) -> bool {
    let Some(view) = view_name(after, error) else {
        if error.kind == StreamErrorKind::File {
            return before.is_some_and(|before| has_same_stream_steps(before, after));
        }
        return before.is_some_and(|before| !has_new_topic(before, after));
    };
    if !have_run.contains(view) {
        return false;
    }
    match error.kind {
        StreamErrorKind::MissingTable => true,
        StreamErrorKind::File => before.is_some_and(|before| has_same_steps(before, after, view)),
        _ => before.is_some_and(|before| has_same_view(before, after, view)),
    }
}

fn has_new_topic(before: &StreamConfig, after: &StreamConfig) -> bool {
    after
        .topics
        .iter()
        .any(|topic| !before.topics.contains(topic))
}

/// Whether both have the view, and it asks the same of the same tables.
fn has_same_view(before: &StreamConfig, after: &StreamConfig, name: &str) -> bool {
    match (before.view(name), after.view(name)) {
        (Some(old), Some(new)) => {
            old.tables == new.tables
                && has_same_plugins(&old.steps, &new.steps)
                && old.delivery == new.delivery
        }
        _ => false,
    }
}

fn has_same_plugins(old: &[StepConfig], new: &[StepConfig]) -> bool {
    let old_plugins = old.iter().map(|step| &step.plugin);
    old_plugins.eq(new.iter().map(|step| &step.plugin))
}

/// Whether both have the view, with the same plugins, settings and files.
fn has_same_steps(before: &StreamConfig, after: &StreamConfig, name: &str) -> bool {
    match (before.view(name), after.view(name)) {
        (Some(old), Some(new)) => has_same_stream_steps(before, after) && old.steps == new.steps,
        _ => false,
    }
}

/// Whether the views of both are given the same rows.
fn has_same_stream_steps(before: &StreamConfig, after: &StreamConfig) -> bool {
    let fingerprint =
        |config: &StreamConfig| Recipe::new(config.recipe(), &ViewConfig::default()).fingerprint();
    fingerprint(before) == fingerprint(after)
}
