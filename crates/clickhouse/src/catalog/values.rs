//! Reads pairs of a name and a value, such as settings and macros.

use std::collections::BTreeMap;

use clickhouse::Row;
use serde::Deserialize;

use super::scope::{ByServer, Scope, Select, ServerNumber};
use crate::endpoint::Endpoint;
use crate::error::Error;
use crate::insert_settings::QuerySettings;

/// One server's values, by name.
pub(crate) type Values = BTreeMap<String, String>;

/// One value on one server.
#[derive(Row, Deserialize)]
pub(crate) struct ValueRow {
    #[serde(rename = "member")]
    pub server: ServerNumber,
    pub name: String,
    pub value: String,
}

/// Runs a query under these settings.
///
/// `select_body` is what follows the word `SELECT`, and gives the Strings `name` and `value`.
pub(crate) async fn read_value_rows(
    endpoint: &Endpoint,
    scope: &Scope,
    select_body: &str,
    settings: &QuerySettings,
) -> Result<Vec<ValueRow>, Error> {
    let select = Select {
        body: select_body,
        blank_row: None,
    };
    scope.query(endpoint, &select, settings).await
}

/// As [`read_value_rows`], with an entry for each server that answers, even if it has no values.
pub(crate) async fn read_values(
    endpoint: &Endpoint,
    scope: &Scope,
    select_body: &str,
) -> Result<ByServer<Values>, Error> {
    let select = Select {
        body: select_body,
        blank_row: Some("'', ''"),
    };
    let rows: Vec<ValueRow> = scope
        .query(endpoint, &select, &QuerySettings::new())
        .await?;

    let mut answers: ByServer<Values> = scope.empty_answers();
    for row in rows {
        let values = answers.entry(row.server).or_default();
        let is_blank = row.name.is_empty();
        if !is_blank {
            values.insert(row.name, row.value);
        }
    }
    Ok(answers)
}
