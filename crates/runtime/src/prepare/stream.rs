//! Checks a whole stream: its config, its files, its plugins, its topics and its tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use weirhouse_decode::UnknownKeys;
use weirhouse_ledger::{MetadataLimit, view_id};
use weirhouse_model::ViewName;
use weirhouse_transform::{Program, Source, View};

use super::columns::infer_columns;
use super::error::ViewListError;
use super::loss_policy::LossPolicy;
use super::offline::{Components, with_schemas};
use super::prepared::Prepared;
use super::tables::bind_view;
use super::topics::{NO_MATCHING_TOPIC, describe_topics, present_topics, topics_to_read_whole};
use crate::files::LoadedFiles;
use crate::routing::fill_table_lists;
use crate::{Host, StreamConfig, StreamError, StreamErrorKind};

/// Checks a stream, and binds its views to their tables. It changes nothing in Kafka or
/// ClickHouse.
///
/// `given` is the stream as the config file has it. A missing topic or an unusable table is no
/// error here: the result lists them in `topics` and `holds`, and the caller decides.
pub async fn prepare_stream(
    host: &Arc<Host>,
    given: StreamConfig,
    loss_policy: LossPolicy,
) -> Result<Prepared, Vec<StreamError>> {
    let files = LoadedFiles::load(host, &given).await;
    let with_newest = prepare_with_files(host, given.clone(), files.clone(), loss_policy).await;

    let errors = file_errors(&with_newest);
    if errors.is_empty() {
        return with_newest;
    }

    // A running stream would have refused a bad version of a file, and a restart must do no worse.
    let mut with_older = files.clone();
    let mut has_older = false;
    for error in &errors {
        let view = error.view.map(|index| &given.views[index]);
        for id in given.files_of(view) {
            has_older |= with_older.fall_back(host, &given, id, error).await;
        }
    }
    if has_older {
        let with_kept = prepare_with_files(host, given, with_older, loss_policy).await;
        let has_run_further = with_kept.is_ok() && with_newest.is_err();
        if has_run_further || file_errors(&with_kept).len() < errors.len() {
            return with_kept;
        }
    }
    with_newest
}

/// Checks a running stream again, with the versions of its files that it has.
pub(crate) async fn prepare_again(
    host: &Arc<Host>,
    prepared: &Prepared,
) -> Result<Prepared, Vec<StreamError>> {
    let files = prepared.files.clone();
    let mut again =
        prepare_with_files(host, prepared.given.clone(), files, LossPolicy::Hold).await?;
    again.keep_new_topics_whole(prepared);
    for (view, before) in again.program.views.iter().zip(&prepared.program.views) {
        if let Some(router) = &view.router
            && let Some(earlier) = &before.router
        {
            router.keep_routes_of(earlier);
        }
    }
    Ok(again)
}

fn file_errors(preparation: &Result<Prepared, Vec<StreamError>>) -> Vec<StreamError> {
    let mut errors = match preparation {
        Ok(prepared) => prepared.holds.values().cloned().collect(),
        Err(errors) => errors.clone(),
    };
    errors.retain(|error| error.kind == StreamErrorKind::File);
    errors
}

async fn prepare_with_files(
    host: &Arc<Host>,
    given: StreamConfig,
    files: LoadedFiles,
    loss_policy: LossPolicy,
) -> Result<Prepared, Vec<StreamError>> {
    let _permit = host.preparations().acquire().await;
    check_views_fit(&given, host.config().metadata_limit).map_err(|error| vec![error])?;
    let with_topics = StreamConfig {
        topics: present_topics(host, &given)
            .await
            .map_err(|error| vec![error])?,
        ..given.clone()
    };
    let (config, components) = make_components(host, with_topics, files.clone()).await?;
    let Components {
        decoder,
        chain,
        views,
        holds: file_holds,
        registry,
    } = components;
    let source = Source {
        decoder: &decoder,
        chain: &chain,
    };

    let mut errors = Vec::new();
    let mut topics = BTreeMap::new();
    match describe_topics(host, &config).await {
        Ok(described) => topics = described,
        Err(error) => errors.push(error),
    }

    // This takes `given`, since it must tell declared columns from those that `config` has inferred.
    let BoundViews {
        views,
        mut holds,
        mut warnings,
    } = match bind_views(host, &given, views, source, loss_policy).await {
        Ok(bound) => bound,
        Err(error) => {
            errors.push(error);
            return Err(errors);
        }
    };

    if config.topics.is_empty() {
        warnings.push(format!("stream {:?}: {NO_MATCHING_TOPIC}", config.name));
    }
    holds.extend(file_holds);
    for (_, file) in files.loaded() {
        if let Some(reason) = &file.stale_because {
            warnings.push(format!(
                "{reason}\n  the file's last good version, from `state_dir`, is used meanwhile"
            ));
        }
    }

    match host.find_dead_letters().await {
        Ok(Some(table)) => warnings.extend_from_slice(table.warnings()),
        Ok(None) => {}
        Err(error) => errors.push(error),
    }
    if !errors.is_empty() {
        errors.extend(topics.into_values().filter_map(Result::err));
        errors.extend(holds.into_values());
        return Err(errors);
    }

    let whole_topics = topics_to_read_whole(host, &config)
        .await
        .map_err(|error| vec![error])?;
    let program = Program::narrowed(&config.name, decoder, chain, views)
        .map_err(|error| vec![error.into()])?;
    if holds.is_empty()
        && let Some(warning) = unread_collector(&config, &program)
    {
        warnings.push(warning);
    }
    Ok(Prepared {
        given,
        config,
        program,
        registry,
        topics,
        whole_topics,
        holds,
        warnings,
        files,
    })
}

/// A warning if the column that is to collect unknown keys reaches no table, as when "reject" is misspelt.
fn unread_collector(config: &StreamConfig, program: &Program) -> Option<String> {
    let UnknownKeys::Collect(column) = &config.decode.unknown_keys else {
        return None;
    };
    let mut fields = program.decoder.fields().iter();
    let index = fields.position(|field| field.name == *column)?;
    if program.decoder.reads(index) {
        return None;
    }
    Some(format!(
        "stream {:?}: no view stores the column {column:?} that `unknown_keys` names, so those keys are skipped; add it to a table",
        config.name
    ))
}

/// A stream's views, after their tables have been checked.
#[derive(Default)]
struct BoundViews {
    /// All of them. One that is held has no targets.
    views: Vec<View>,
    holds: BTreeMap<ViewName, StreamError>,
    warnings: Vec<String>,
}

/// A table that cannot be used holds its view. Any other error would only be repeated for each
/// view, and so ends the attempt.
async fn bind_views(
    host: &Host,
    given: &StreamConfig,
    views: Vec<View>,
    source: Source<'_>,
    loss_policy: LossPolicy,
) -> Result<BoundViews, StreamError> {
    let mut bound = BoundViews::default();
    for (index, view) in views.into_iter().enumerate() {
        match bind_view(host, given, &view, source, loss_policy).await {
            Ok(bound_view) => {
                for warning in &bound_view.warnings {
                    bound
                        .warnings
                        .push(format!("view {:?}: {warning}", view.name));
                }
                bound.views.push(bound_view.view);
            }
            Err(error) if error.is_of_table() => {
                let hold = error.in_view(index, &view.name);
                bound.holds.insert(view.name.clone(), hold);
                bound.views.push(view);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(bound)
}

/// Completes the config, and starts its plugins.
async fn make_components(
    host: &Arc<Host>,
    given: StreamConfig,
    files: LoadedFiles,
) -> Result<(StreamConfig, Components), Vec<StreamError>> {
    let completed = host.call_blocking(move || with_schemas(given)).await;
    let mut config = completed.map_err(|error| vec![error])?;
    let inferred = infer_columns(host, &mut config).await;
    let table_errors = inferred.map_err(|error| vec![error])?;
    let listed = fill_table_lists(host, &mut config).await;
    listed.map_err(|error| vec![error])?;

    let shared_host = host.clone();
    let config_copy = config.clone();
    let start_plugins = move || Components::new(&config_copy, &files, shared_host.sandbox());
    match host.call_blocking(start_plugins).await {
        // Binding the views meets those tables' errors again, and holds their views.
        Ok(components) => Ok((config, components)),
        Err(error) if table_errors.is_empty() => Err(vec![error]),
        // The stream lacks the columns of these tables, which is the more likely cause.
        Err(_) => Err(table_errors),
    }
}

/// Commit metadata must have room for every view's cursor, and be able to tell the views apart.
fn check_views_fit(config: &StreamConfig, limit: MetadataLimit) -> Result<(), StreamError> {
    let most_views = limit.most_views();
    if config.views.len() > most_views {
        let cause = ViewListError::TooMany {
            most_views,
            limit_bytes: limit.0,
        };
        let first_excess_view = most_views.to_string();
        return Err(StreamError::config(&["view", &first_excess_view], cause));
    }

    let mut names = BTreeMap::new();
    for (index, view) in config.views.iter().enumerate() {
        if let Some(other) = names.insert(view_id(&view.name), &view.name) {
            let cause = ViewListError::SameChecksum {
                other: other.as_str().into(),
            };
            return Err(StreamError::config(&["view", &index.to_string()], cause));
        }
    }
    Ok(())
}
