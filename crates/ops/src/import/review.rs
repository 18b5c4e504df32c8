//! Checks a stream before the switch, as `check` will after it.
//!
//! Until the switch, tables lack their deduplication windows, and a Null table is still a Kafka table. So the stream
//! is checked as if it accepted duplicates, and then for whatever rules out exactly-once and is not the switch's to fix.

use std::slice;

use clickhouse::Row;
use serde::Deserialize;
use weirhouse_clickhouse::{Binding, Hazard, TableName};
use weirhouse_kafka::Cluster;
use weirhouse_runtime::prepare::LossPolicy;
use weirhouse_runtime::{StreamConfig, StreamError};
use weirhouse_transform::Delivery;

use super::Import;
use super::catalog::{query_if_allowed, system_table};
use super::engine::read_table;
use crate::connections::Connections;
use crate::limits::check_broker_limits;

#[derive(Debug, thiserror::Error)]
enum ReviewError {
    /// `finding` is what the table's own check says.
    #[error("view {view:?}: {finding}; or accept duplicates with delivery = \"at-least-once\"")]
    CannotDeduplicate { view: String, finding: String },

    #[error(
        "view {view:?}: its rows reach the Kafka table {table}, which cannot deduplicate; \
         accept duplicates with delivery = \"at-least-once\""
    )]
    ProducesToKafka { view: String, table: TableName },

    #[error(
        "the Kafka table {table} is in the group {group:?} too, and would keep Weirhouse out of it; \
         do not switch, and import again with that table"
    )]
    OtherTableInGroup { group: String, table: TableName },

    #[error(
        "the group {group:?} has the member {client_id:?} at {address}, which switch.sql does not stop here, and \
         which would keep Weirhouse out of it; if that is the same table on another server, run switch.sql there \
         too, or import with --cluster"
    )]
    OtherMemberInGroup {
        group: String,
        client_id: String,
        address: String,
    },
}

/// A row of `system.kafka_consumers`.
#[derive(Row, Deserialize)]
struct ConsumerRow {
    database: String,
    table: String,
    consumer_id: String,
}

pub(super) fn review_stream(
    import: &Import,
    connections: &Connections,
    stream: &StreamConfig,
) -> Vec<StreamError> {
    let mut accepting_duplicates = stream.clone();
    for view in &mut accepting_duplicates.views {
        view.delivery = Delivery::AtLeastOnce;
    }
    let prepared = match connections.check(&accepting_duplicates, LossPolicy::Accept) {
        Ok(prepared) => prepared,
        Err(errors) => return errors,
    };

    let mut errors = Vec::new();
    for (index, (config, view)) in stream.views.iter().zip(&prepared.program.views).enumerate() {
        if config.delivery != Delivery::ExactlyOnce {
            continue;
        }
        for target in &view.targets {
            match lasting_hazards(import, connections, &config.name, &target.binding) {
                Ok(hazards) => {
                    for hazard in hazards {
                        errors.push(StreamError {
                            view: Some(index),
                            ..StreamError::config(&["table"], hazard)
                        });
                    }
                }
                Err(error) => errors.push(error.into()),
            }
        }
    }

    let conflicts = check_broker_limits(connections, slice::from_ref(stream));
    errors.extend(conflicts.into_iter().map(|conflict| conflict.error));
    match other_members(import, connections, &stream.group) {
        Ok(members) => {
            for member in members {
                errors.push(StreamError::config(&[], member));
            }
        }
        Err(error) => errors.push(error),
    }
    errors
}

/// What would still rule out exactly-once after the switch.
fn lasting_hazards(
    import: &Import,
    connections: &Connections,
    view: &str,
    binding: &Binding,
) -> Result<Vec<ReviewError>, weirhouse_clickhouse::Error> {
    let table = read_table(connections, binding.table())?;
    let filled_columns = binding.always_filled_columns(&table);
    let report = connections.block_on(
        connections
            .clickhouse()
            .check_target(&table.name, &filled_columns),
    )?;

    let mut hazards = Vec::new();
    let is_exactly_once = true;
    for finding in report.findings() {
        if finding.hazard.refuses(is_exactly_once) && finding.hazard != Hazard::RepeatsUntilSwitch {
            hazards.push(ReviewError::CannotDeduplicate {
                view: view.to_owned(),
                finding: finding.text.clone(),
            });
        }
    }
    // The table's check takes any Kafka table for one that the switch replaces.
    for engine in &import.catalog.engines {
        if report.materialized_views().contains_key(&engine.name) && !import.is_moved(&engine.name)
        {
            hazards.push(ReviewError::ProducesToKafka {
                view: view.to_owned(),
                table: engine.name.clone(),
            });
        }
    }
    Ok(hazards)
}

/// The group's members that the switch does not stop.
///
/// This finds what the tables' definitions cannot show: other servers, other programs, and hidden groups.
fn other_members(
    import: &Import,
    connections: &Connections,
    group: &str,
) -> Result<Vec<ReviewError>, StreamError> {
    let cluster = Cluster::connect(&connections.config().kafka, Some(group))?;
    // This user may lack the ACL for that, which a host does not need.
    let members = cluster.describe_group().unwrap_or_default().members;

    let sql = format!(
        "SELECT database, table, consumer_id FROM {}",
        system_table(connections, "kafka_consumers")
    );
    let consumers: Vec<ConsumerRow> = query_if_allowed(connections, &sql)?;
    let table_of = |consumer: &ConsumerRow| TableName::new(&consumer.database, &consumer.table);
    let own_consumers: Vec<&ConsumerRow> = consumers
        .iter()
        .filter(|consumer| import.is_moved(&table_of(consumer)))
        .collect();
    // A consumer has no id while it joins, and could then be any member.
    let are_all_known = !own_consumers.is_empty()
        && own_consumers
            .iter()
            .all(|consumer| !consumer.consumer_id.is_empty());

    let mut others = Vec::new();
    for member in members {
        let consumer = consumers
            .iter()
            .find(|consumer| consumer.consumer_id == member.id);
        match consumer.map(table_of) {
            Some(table) if !import.is_moved(&table) => {
                others.push(ReviewError::OtherTableInGroup {
                    group: group.to_owned(),
                    table,
                })
            }
            None if are_all_known => others.push(ReviewError::OtherMemberInGroup {
                group: group.to_owned(),
                client_id: member.client_id,
                address: member.host,
            }),
            _ => {}
        }
    }
    Ok(others)
}
