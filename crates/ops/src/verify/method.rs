//! Decides how a table can be compared with what a view gives.

use weirhouse_clickhouse::{Binding, Comparison, MergeRule, TableName};
use weirhouse_runtime::{StreamConfig, StreamError};

use super::{TableReport, Verifier};

/// How the rows of some messages are found in a table.
#[derive(Clone, Debug)]
pub(crate) enum Method {
    /// By `_partition` and `_offset`, which shows every difference.
    ByOffset,
    /// By their values, which shows only what is missing.
    ByHash(Obstacle),
    /// Not at all.
    None(Obstacle),
}

/// Why a table's rows cannot be told apart by the message that they came from.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Obstacle {
    #[error("its engine, {0}, does not keep each row as it was inserted")]
    Engine(String),

    #[error(
        "the view adds the rows of several messages up, so they depend on how those were cut into blocks"
    )]
    Aggregate,

    #[error(
        "the view does not fill integer columns _partition and _offset in it; add those, to have them from now on"
    )]
    NoOffsets,

    #[error("the stream can read several topics, and the view does not fill a column _topic in it")]
    NoTopics,

    #[error("the view {0:?} also writes to it")]
    OtherWriter(String),
}

impl Method {
    /// `binding` is one of those by which the view writes to the table.
    pub(super) fn choose(
        verifier: &Verifier<'_>,
        comparison: &Comparison,
        binding: &Binding,
    ) -> Result<Self, StreamError> {
        if let MergeRule::Other(engine) = comparison.merge_rule() {
            return Ok(Self::None(Obstacle::Engine(engine.clone())));
        }
        if is_aggregate(verifier, comparison, binding)? {
            return Ok(Self::None(Obstacle::Aggregate));
        }
        if let Some(view) = other_writer(verifier, comparison) {
            return Ok(Self::ByHash(Obstacle::OtherWriter(view)));
        }
        if !comparison.has_offsets() {
            return Ok(Self::ByHash(Obstacle::NoOffsets));
        }

        let stream = &verifier.prepared.given;
        let has_one_topic = stream.topics.len() == 1 && stream.patterns.is_empty();
        if !has_one_topic && !comparison.has_topics() {
            return Ok(Self::ByHash(Obstacle::NoTopics));
        }
        Ok(Self::ByOffset)
    }

    /// As the report's JSON spells it.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::ByOffset => TableReport::BY_OFFSETS,
            Self::ByHash(_) => TableReport::BY_HASHES,
            Self::None(_) => TableReport::NO_METHOD,
        }
    }
}

fn is_aggregate(
    verifier: &Verifier<'_>,
    comparison: &Comparison,
    binding: &Binding,
) -> Result<bool, StreamError> {
    let last_step = verifier.view.last_step.as_ref();
    if last_step.is_some_and(|step| step.transform().is_aggregate()) {
        return Ok(true);
    }
    let connections = verifier.connections;
    Ok(connections.block_on(comparison.combines_rows(connections.clickhouse(), binding))?)
}

/// A view of the config whose rows in the table could pass for this view's.
fn other_writer(verifier: &Verifier<'_>, comparison: &Comparison) -> Option<String> {
    let own_stream = &verifier.prepared.config;
    let own_names = verifier.view.config.table_names();
    let database = verifier.connections.clickhouse().database();
    let is_same_table = |name: &String| {
        own_names.contains(name)
            || TableName::candidates(name, database).contains(&comparison.table().name)
    };

    for stream in verifier.streams {
        if comparison.has_topics() && !shares_a_topic(stream, own_stream) {
            continue;
        }
        for view in &stream.views {
            let is_own = stream.name == own_stream.name && *view.name == *verifier.view.name;
            if !is_own && view.table_names().iter().any(is_same_table) {
                return Some(view.name.clone());
            }
        }
    }
    None
}

/// `prepared` has the topics that its patterns match.
fn shares_a_topic(stream: &StreamConfig, prepared: &StreamConfig) -> bool {
    prepared.topics.iter().any(|topic| stream.reads(*topic))
}
