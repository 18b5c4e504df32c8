//! Reads system.databases.

use clickhouse::Row;
use serde::Deserialize;
use weirhouse_types::quote_text;

use crate::endpoints::Endpoints;
use crate::error::Error;

#[derive(Row, Deserialize)]
struct DatabaseRow {
    engine: String,
}

/// Whether the database has the engine Replicated. One that does not exist has not.
pub(crate) async fn is_replicated_database(
    endpoints: &Endpoints,
    database: &str,
) -> Result<bool, Error> {
    let database = quote_text(database);
    let sql = format!("SELECT engine FROM system.databases WHERE name = {database}");
    let rows: Vec<DatabaseRow> = endpoints.query(&sql).await?;
    Ok(rows.iter().any(|row| row.engine == "Replicated"))
}
