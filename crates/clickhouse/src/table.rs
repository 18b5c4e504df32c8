//! A table's name and columns.

use std::fmt;

use clickhouse::Row;
use serde::Deserialize;
use weirhouse_types::{Type, TypeError, quote_name, quote_text};

use crate::check::catalog::{Place, read_columns};
use crate::sql::words;
use crate::{Endpoint, Error, Server};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

impl TableName {
    /// What a name in the config can mean: a table of the default database, or `database.table`.
    pub fn meanings(text: &str, default_database: &str) -> Vec<Self> {
        let name = |database: &str, table: &str| Self {
            database: database.into(),
            table: table.into(),
        };
        let split = text
            .split_once('.')
            .filter(|(database, table)| !database.is_empty() && !table.is_empty());
        [name(default_database, text)]
            .into_iter()
            .chain(split.map(|(database, table)| name(database, table)))
            .collect()
    }

    /// What a name in the config means for a table that does not exist yet.
    pub fn to_create(text: &str, default_database: &str) -> Self {
        let mut meanings = Self::meanings(text, default_database);
        meanings.swap_remove(meanings.len() - 1)
    }

    /// A condition on a system table, whose column for the table's name is `column`.
    pub fn condition(&self, column: &str) -> String {
        format!(
            "database = {} AND {column} = {}",
            quote_text(&self.database),
            quote_text(&self.table)
        )
    }
}

/// As SQL.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}.{}",
            quote_name(&self.database),
            quote_name(&self.table)
        )
    }
}

#[derive(Clone, Debug)]
pub struct Table {
    pub name: TableName,
    pub columns: Vec<TableColumn>,
}

#[derive(Clone, Debug)]
pub struct TableColumn {
    pub name: String,
    /// An unsupported type is an error only if a view writes to the column.
    pub ty: Result<Type, TypeError>,
    pub type_text: String,
    /// DEFAULT, MATERIALIZED, ALIAS, EPHEMERAL, or empty.
    pub default_kind: String,
    pub expression: String,
    pub(crate) in_partition_key: bool,
}

impl TableColumn {
    /// A column with no default, outside the partition key.
    pub fn new(name: &str, type_text: &str) -> Self {
        Self {
            name: name.to_owned(),
            ty: type_text.parse(),
            type_text: type_text.to_owned(),
            default_kind: String::new(),
            expression: String::new(),
            in_partition_key: false,
        }
    }

    pub fn takes_values(&self) -> bool {
        !matches!(self.default_kind.as_str(), "MATERIALIZED" | "ALIAS")
    }

    /// Whether the server is known to compute the same for each row, whatever the rows' order in their block.
    ///
    /// A few functions do not, such as `rowNumberInBlock` and `generateUUIDv7`, so only the usual ones are trusted.
    pub(crate) fn ignores_row_order(&self) -> bool {
        let is_trusted = |function: &str| {
            let converts = function
                .strip_prefix("to")
                .is_some_and(|rest| rest.starts_with(char::is_uppercase));
            converts || ["now", "now64", "today", "CAST", "_CAST"].contains(&function)
        };
        let mut words = words(&self.expression).into_iter();
        self.default_kind == "ALIAS"
            || words.all(|(word, is_called)| !is_called || is_trusted(&word))
    }

    /// The type to send. Where the server can put the column's DEFAULT for a NULL, it is Nullable.
    pub fn sent_type(&self) -> Result<Type, TypeError> {
        let defaults = !self.expression.is_empty() && self.takes_values();
        self.ty.clone().map(|ty| {
            if defaults && ty.can_be_nullable() {
                ty.nullable()
            } else {
                ty
            }
        })
    }
}

/// The columns of system.columns that a [`ColumnRow`] has after `member`.
pub(crate) const COLUMN_FIELDS: &str =
    "position, name, type AS type_text, default_kind, default_expression, is_in_partition_key";

#[derive(Row, Deserialize)]
pub(crate) struct ColumnRow {
    pub member: u32,
    pub position: u64,
    name: String,
    type_text: String,
    default_kind: String,
    default_expression: String,
    is_in_partition_key: u8,
}

impl From<ColumnRow> for TableColumn {
    fn from(row: ColumnRow) -> Self {
        Self {
            default_kind: row.default_kind,
            expression: row.default_expression,
            in_partition_key: row.is_in_partition_key != 0,
            ..Self::new(&row.name, &row.type_text)
        }
    }
}

async fn find_table(endpoint: &Endpoint, text: &str, database: &str) -> Result<Table, Error> {
    for name in TableName::meanings(text, database) {
        let members = read_columns(endpoint, &Place::Url, &name).await?;
        let columns: Vec<TableColumn> = members.into_values().flatten().collect();
        if !columns.is_empty() {
            return Ok(Table { name, columns });
        }
    }
    Err(Error::no_table(format!(
        "there is no table {text:?} in the database {database:?} on {}, or this user cannot see it; `weirhouse ddl` prints one",
        endpoint.name()
    )))
}

impl Server {
    /// Reads a table that the config names, from the first server that has it.
    pub async fn table(&self, text: &str) -> Result<Table, Error> {
        self.ask(|endpoint| find_table(endpoint, text, self.database()))
            .await
    }
}
