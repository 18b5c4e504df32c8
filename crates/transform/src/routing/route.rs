//! How a routed view's rows go into one table.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use weirhouse_clickhouse::{Binding, BindingError, ListedTable, Table, TableName};
use weirhouse_decode::{Decoder, Layout, Limits, Spec, SpecError, UnknownKeys, is_virtual};
use weirhouse_types::{Field, Type, quote_name};

use super::names::{NoNewColumnError, check_new_name, is_member_of};
use super::router::Router;
use crate::deletes::{UnmarkedDeletesError, check_marks_deletes};
use crate::view::{Target, is_taken_by};

/// The column of `otherwise` that gets the name which a row gave its table.
pub(super) const WANTED_TABLE_COLUMN: &str = "_wanted_table";
/// The column of `otherwise` that collects the keys which no other column takes, unless `unknown_keys` names one.
pub(super) const REST_COLUMN: &str = "_rest";

/// Where one of the columns that a route converts comes from.
#[derive(Clone, Copy)]
pub(super) enum ColumnOrigin {
    /// The view's column at this index.
    Given(usize),
    /// The column at this index of the route's decoder.
    Own(usize),
    WantedTable,
}

/// Why a routed view cannot write to a table.
#[derive(Debug, thiserror::Error)]
pub enum RouteError {
    /// One of the view's columns does not fit the table's.
    #[error(transparent)]
    Binding(#[from] BindingError),
    /// The stream's column options do not fit the table's own columns.
    #[error("the columns of {table}: {cause}")]
    Decoder {
        /// The table that has them.
        table: TableName,
        /// What is wrong with them.
        cause: Box<SpecError>,
    },
    /// It is for change events, and cannot tell a delete.
    #[error(transparent)]
    Deletes(#[from] UnmarkedDeletesError),
    /// No column of the table could get a value.
    #[error("{0} has none of the view's columns; names must match exactly")]
    NoSharedColumn(TableName),
    /// A table for change events cannot be made.
    #[error(
        "{table} cannot be made, since no column can be found or made for its key ({}); create it yourself",
        .key.join(", ")
    )]
    NoKeyColumn {
        /// The table that was to be made.
        table: TableName,
        /// The source's primary key.
        key: Vec<String>,
    },
}

/// What is known of a table besides its columns.
#[derive(Clone, Default)]
pub struct TableFacts {
    /// As [`ListedTable::definition`], from before its columns were read.
    pub definition: u64,
    /// The columns by which it replaces rows, if it does. It is empty for a key with expressions.
    pub replacing_key: Option<BTreeSet<String>>,
    /// The columns that it is sorted or partitioned by, whose types cannot be changed.
    pub key_columns: BTreeSet<String>,
    /// What each statement begins with that it takes to alter a column.
    pub alter_prefixes: Vec<String>,
}

/// A table's columns, each matched with its source.
pub struct RoutePlan {
    pub(super) table: Table,
    /// Decodes the table's own columns from a row's rest. `None` if the view has no rest.
    pub(super) decoder: Option<Decoder>,
    /// In the order in which the binding takes them.
    pub(super) origins: Vec<ColumnOrigin>,
    /// Whether the decoder puts the keys that no column takes into one of the table's.
    pub(super) collects: bool,
    binding: Binding,
}

/// A table that has been checked, with the way in which rows go into it. It never changes: a changed table gets
/// another.
pub struct Route {
    pub(super) plan: RoutePlan,
    pub(super) facts: TableFacts,
    target: Target,
    /// Orders routes by age: a later route has a higher serial.
    serial: u64,
    is_stale: AtomicBool,
}

impl RoutePlan {
    /// The view's columns come first. Any other that the table has is its own.
    pub fn new(router: &Router, table: Table) -> Result<Self, RouteError> {
        check_marks_deletes(router.spec(), router.given(), &table)?;

        let collector = collector_of(router, &table);
        let mut fields = Vec::new();
        let mut origins = Vec::new();

        let given = router.given().fields();
        for (index, field) in given.iter().enumerate() {
            if is_taken_by(&table, field, given) && collector != Some(&field.name) {
                fields.push(field.clone());
                origins.push(ColumnOrigin::Given(index));
            }
        }
        if router.is_otherwise(&table.name) && table.takes(WANTED_TABLE_COLUMN) {
            fields.push(Field::new(WANTED_TABLE_COLUMN, Type::String));
            origins.push(ColumnOrigin::WantedTable);
        }

        let mut decoder = None;
        if router.reads_rest() {
            let own_decoder = decoder_of_own_columns(router, &table, &fields, collector)?;
            for index in own_decoder.declared() {
                fields.push(own_decoder.fields()[index].clone());
                origins.push(ColumnOrigin::Own(index));
            }
            decoder = Some(own_decoder);
        }
        if fields.is_empty() {
            return Err(RouteError::NoSharedColumn(table.name));
        }

        let binding = Binding::new(&table, fields.iter().enumerate(), router.rules())?;
        Ok(Self {
            table,
            decoder,
            origins,
            collects: collector.is_some(),
            binding,
        })
    }

    /// The table as it was read.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// A copy of its binding, from which the caller makes a [`Target`] by checking the table on the server.
    pub fn binding(&self) -> Binding {
        self.binding.clone()
    }

    /// Completes the route. `target` must have been made from [`RoutePlan::binding`].
    pub fn into_route(self, target: Target, facts: TableFacts) -> Route {
        static ROUTES_MADE: AtomicU64 = AtomicU64::new(0);

        Route {
            plan: self,
            facts,
            target,
            serial: ROUTES_MADE.fetch_add(1, Ordering::Relaxed),
            is_stale: AtomicBool::new(false),
        }
    }

    /// For a table that exists only in memory, or that no row is sent to.
    pub fn into_unchecked_route(self, facts: TableFacts) -> Route {
        let target = Target::without_table(self.binding());
        self.into_route(target, facts)
    }
}

fn collector_of<'a>(router: &'a Router, table: &Table) -> Option<&'a str> {
    let mut candidates = Vec::from_iter(router.collector());
    if router.reads_rest() && router.is_otherwise(&table.name) {
        candidates.push(REST_COLUMN);
    }
    candidates.into_iter().find(|name| table.takes(name))
}

/// `filled` are the fields that the table gets from elsewhere. A column of a type that cannot be sent is left out.
fn decoder_of_own_columns(
    router: &Router,
    table: &Table,
    filled: &[Field],
    collector: Option<&str>,
) -> Result<Decoder, RouteError> {
    let mut names = Vec::new();
    let mut definitions = Vec::new();
    for column in &table.columns {
        let is_filled = filled.iter().any(|field| fills(field, &column.name));
        if column.takes_values()
            && !is_filled
            && !is_virtual(&column.name)
            && let Ok(sent_type) = column.sent_type()
        {
            names.push(column.name.as_str());
            definitions.push(format!("{} {sent_type}", quote_name(&column.name)));
        }
    }

    let stream_spec = router.spec();
    let mut spec = Spec {
        value: Layout::default(),
        column: stream_spec.column.clone(),
        timezone: stream_spec.timezone.clone(),
        // The stream's decoder has applied its limits to the whole message.
        limits: Limits {
            message_bytes: usize::MAX,
            message_rows: 1,
        },
        lenient: stream_spec.lenient,
        keeps_rest: true,
        is_partial: router.takes_any_keys(&table.name),
        ..Spec::default()
    };
    spec.column.retain(|option, _| {
        let mut names = names.iter();
        names.any(|name| option == name || is_member_of(option, name))
    });
    if !definitions.is_empty() {
        spec.value.columns = Some(definitions.join(", "));
    }
    if let Some(column) = collector {
        spec.unknown_keys = UnknownKeys::Collect(column.to_owned());
    }

    let to_route_error = |cause| RouteError::Decoder {
        table: table.name.clone(),
        cause: Box::new(cause),
    };
    let mut decoder = Decoder::new(&spec, None).map_err(to_route_error)?;
    let declared: Vec<usize> = decoder.declared().collect();
    decoder
        .set_fields_to_read(declared)
        .map_err(to_route_error)?;
    Ok(decoder)
}

/// Whether a field fills this column, which may be one member of it as a Nested.
fn fills(field: &Field, column: &str) -> bool {
    let is_nested = field.ty.nested_members().is_some();
    field.name == column || (is_nested && is_member_of(column, &field.name))
}

impl Route {
    /// The table that it leads to.
    pub fn table_name(&self) -> &TableName {
        &self.plan.table.name
    }

    /// Converts, encodes and verifies its inserts.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// How many of the columns that it converts are not decoded from the rest.
    pub(super) fn count_given_columns(&self) -> usize {
        let origins = self.plan.origins.iter();
        origins
            .filter(|origin| !matches!(origin, ColumnOrigin::Own(_)))
            .count()
    }

    pub(super) fn is_newer_than(&self, other: &Self) -> bool {
        self.serial > other.serial
    }

    /// Has the table read again before any more rows are converted for it.
    pub fn mark_stale(&self) {
        self.is_stale.store(true, Ordering::Relaxed);
    }

    /// Marks the route as stale if its table has changed. `listed` is the table's entry in a new listing, and is
    /// `None` if the table is gone.
    pub fn compare_with(&self, listed: Option<&ListedTable>) {
        if listed.is_none_or(|table| table.definition != self.facts.definition) {
            self.mark_stale();
        }
    }

    pub(super) fn is_stale(&self) -> bool {
        self.is_stale.load(Ordering::Relaxed)
    }

    /// Fails unless `evolve` could add a column for this key.
    pub(super) fn check_new_column(
        &self,
        key: &str,
        max_columns: usize,
    ) -> Result<(), NoNewColumnError> {
        let columns = &self.plan.table.columns;
        check_new_name(key, columns.iter().map(|column| column.name.as_str()))?;
        if columns.len() >= max_columns {
            return Err(NoNewColumnError::TooMany(max_columns));
        }
        Ok(())
    }

    /// Whether the server computes a column of this name, so that a message's value for it is not wanted.
    pub(super) fn computes(&self, key: &str) -> bool {
        self.plan.table.has(key) && !self.plan.table.takes(key)
    }
}

impl Router {
    /// Whether a rest that fills none of a table's own columns is still a row of it.
    fn takes_any_keys(&self, name: &TableName) -> bool {
        self.evolves(name) || self.is_otherwise(name) || self.has_declared_columns()
    }
}
