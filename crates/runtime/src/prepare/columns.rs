//! The columns of a stream that declares none: those of its tables.

use weirhouse_clickhouse::Table;
use weirhouse_decode::{Format, is_virtual};
use weirhouse_types::{Field, parse_columns, quote_name};

use crate::{Host, StreamConfig, StreamError};

/// Fills in the columns that the config leaves to the tables of its views without a plugin.
///
/// A table that cannot be used adds none, and its error is returned in the list.
pub async fn infer_columns(
    host: &Host,
    config: &mut StreamConfig,
) -> Result<Vec<StreamError>, StreamError> {
    let layout = &config.decode.value;
    if layout.columns.is_some() || !layout.schema.is_empty() {
        return Ok(Vec::new());
    }
    let key_columns = config
        .decode
        .key
        .as_ref()
        .and_then(|key| key.columns.as_deref());
    let key_columns = key_columns
        .and_then(|columns| parse_columns(columns).ok())
        .unwrap_or_default();
    let mut fields: Vec<Field> = Vec::new();
    let mut unusable = Vec::new();
    for (index, view) in config.views.iter().enumerate() {
        if view.plugin.is_some() {
            continue;
        }
        for name in view.tables.values() {
            let table = host
                .services
                .sink
                .table(name)
                .await
                .map_err(StreamError::from);
            match table.and_then(|table| fields_of(&table, layout.format)) {
                Ok(of_table) => {
                    for field in of_table {
                        let is_of_key = key_columns
                            .iter()
                            .any(|column| column.field.name == field.name);
                        if !is_of_key && fields.iter().all(|known| known.name != field.name) {
                            fields.push(field);
                        }
                    }
                }
                Err(error) if error.is_of_table() => {
                    unusable.push(error.in_view(index, &view.name))
                }
                Err(error) => return Err(error.in_view(index, &view.name)),
            }
        }
    }
    let columns: Vec<String> = fields
        .iter()
        .map(|field| format!("{} {}", quote_name(&field.name), field.ty))
        .collect();
    config.decode.value.columns = (!columns.is_empty()).then(|| columns.join(", "));
    Ok(unusable)
}

pub(super) fn fields_of(table: &Table, format: Format) -> Result<Vec<Field>, StreamError> {
    let mut fields = Vec::new();
    for column in &table.columns {
        if !column.takes_values() || is_virtual(&column.name) {
            continue;
        }
        let unsupported = |error| {
            StreamError::table(format!(
                "the column {:?}: {error}. Declare `columns` without it",
                column.name
            ))
        };
        let sent_type = column.sent_type().map_err(unsupported)?;
        // A raw message fills one column, and the table computes the others.
        let has_default = column.ty.as_ref().is_ok_and(|ty| *ty != sent_type);
        if !(format == Format::Raw && has_default) {
            fields.push(Field::new(&column.name, sent_type));
        }
    }
    Ok(fields)
}
