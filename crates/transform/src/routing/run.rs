//! Converts one slice's rows for the tables that they go to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weirhouse_clickhouse::TableName;
use weirhouse_decode::{Decoded, Decoder, MemoryLimit, RowShape, VERSION_COLUMN};
use weirhouse_sandbox::{Piece, Rows};
use weirhouse_types::{Builder, Column, Reject, Rules, TakeError, Type, Value, ValueError};

use super::destinations::{Destinations, NoTableError};
use super::error::RoutingError;
use super::leftovers::Leftovers;
use super::misfit::reason_with_cure;
use super::needs::TableNeed;
use super::new_table::NewKeys;
use super::route::{ColumnOrigin, Route, TableFacts};
use super::router::{Router, TableAccess};
use super::slice::{EMPTY_OBJECT, RoutedSlice};
use crate::convert::{self, Converted};

/// What a routed view made of a slice.
pub(crate) struct Routed {
    /// It has a table for each of `routes`.
    pub converted: Converted,
    pub routes: Vec<Arc<Route>>,
    /// As [`Output::unknown_keys`](crate::Output::unknown_keys).
    pub unknown_keys: Vec<String>,
}

/// `room` is the bytes that the tables' rows may take.
pub(crate) fn route_rows(
    router: &Router,
    slice: &RoutedSlice<'_>,
    room: usize,
) -> Result<Routed, RoutingError> {
    loop {
        match SliceRouting::new(router, slice, room).run() {
            // A table needs to be made once, and then altered at most once for each of its columns.
            Err(RoutingError::Needs(needs)) if router.access() == TableAccess::None => {
                for need in needs {
                    need.meet_in_memory(router, None, TableFacts::default())?;
                }
            }
            other => return other,
        }
    }
}

/// One attempt at a slice. It goes on after a table with a need, so that all needs are found at once.
struct SliceRouting<'a> {
    router: &'a Router,
    slice: &'a RoutedSlice<'a>,
    room: usize,
    /// One for each of `routes`.
    outputs: Vec<Rows>,
    routes: Vec<Arc<Route>>,
    /// By the slice's rows.
    rejects: Vec<Reject>,
    needs: Vec<TableNeed>,
    unknown_keys: Vec<String>,
}

impl<'a> SliceRouting<'a> {
    fn new(router: &'a Router, slice: &'a RoutedSlice<'a>, room: usize) -> Self {
        Self {
            router,
            slice,
            room,
            outputs: Vec::new(),
            routes: Vec::new(),
            rejects: Vec::new(),
            needs: Vec::new(),
            unknown_keys: Vec::new(),
        }
    }

    fn run(mut self) -> Result<Routed, RoutingError> {
        let mut destinations = Destinations::of_slice(self.router, self.slice)?;
        match &self.router.place().otherwise {
            Some(otherwise) if !destinations.without_table.is_empty() => {
                let rows = destinations.without_table.keys().copied().collect();
                destinations.add(otherwise.clone(), rows);
            }
            _ => {
                for (row, error) in &destinations.without_table {
                    self.reject(*row, error.to_string());
                }
            }
        }

        for (name, rows) in destinations.tables {
            match self.router.route(&name) {
                Some(route) => self.convert(route, rows, &destinations.without_table)?,
                None => self.needs.push(self.need_of_table(name, &rows)?),
            }
        }
        if !self.needs.is_empty() {
            return Err(RoutingError::Needs(self.needs));
        }

        let piece = Piece {
            outputs: self.outputs,
            rejects: Vec::new(),
        };
        Ok(Routed {
            converted: convert::without_rejected(piece, self.rejects)?,
            routes: self.routes,
            unknown_keys: self.unknown_keys,
        })
    }

    fn reject(&mut self, row: u32, reason: String) {
        self.rejects.push(Reject { row, reason });
    }

    fn need_of_table(&self, name: TableName, rows: &[u32]) -> Result<TableNeed, ValueError> {
        let mut keys = NewKeys::new(self.router);
        for &row in rows {
            let mut rest = EMPTY_OBJECT;
            if self.router.reads_rest() {
                rest = self.slice.rest(row);
            }
            keys.add_row(rest, self.slice.shape(row))?;
        }
        Ok(keys.into_need_of_table(name))
    }

    /// Adds the output for one table, unless it has a need.
    fn convert(
        &mut self,
        route: Arc<Route>,
        mut rows: Vec<u32>,
        without_table: &BTreeMap<u32, NoTableError>,
    ) -> Result<(), RoutingError> {
        self.check_key(&route, &rows)?;

        let mut own_columns = Vec::new();
        if let Some(decoder) = &route.plan.decoder
            && self.has_work_for(decoder, &rows)
        {
            let decoded = self.decode_own_columns(decoder, &route, &mut rows)?;
            let mut leftovers = Leftovers {
                router: self.router,
                slice: self.slice,
                route: &route,
                rejects: &mut self.rejects,
                unknown_keys: &mut self.unknown_keys,
            };
            let objects = decoded.rest.as_ref().ok_or(RoutingError::Undecoded)?;
            if let Some(need) = leftovers.judge(&rows, objects)? {
                self.needs.push(need);
            }
            own_columns = decoded.batch.columns;
        }
        if !self.needs.is_empty() {
            return Ok(());
        }

        let mut columns = Vec::new();
        for origin in &route.plan.origins {
            columns.push(match *origin {
                ColumnOrigin::Given(index) => take_rows(self.slice.column(index)?, &rows)?,
                ColumnOrigin::Own(index) => {
                    own_columns[index].take().ok_or(RoutingError::Undecoded)?
                }
                ColumnOrigin::WantedTable => wanted_tables(&rows, without_table)?,
            });
        }

        let mut rejects = Vec::new();
        let source = |index: usize| columns.get(index);
        let converted = convert::convert(route.target(), source, &mut self.room, &mut rejects)?;
        for reject in rejects {
            let reason = format!("{}: {}", route.table_name(), reject.reason);
            self.reject(rows[reject.row as usize], reason);
        }

        self.outputs.push(Rows {
            len: rows.len(),
            columns: converted,
            origins: Some(rows),
        });
        self.routes.push(route);
        Ok(())
    }

    /// A table that replaces rows by any other key than the source's would lose some, or keep stale ones.
    fn check_key(&self, route: &Route, rows: &[u32]) -> Result<(), RoutingError> {
        let Some(table_key) = &route.facts.replacing_key else {
            return Ok(());
        };
        // A step that drops the version gives rows that are no longer change events.
        let mut given = self.router.given().fields().iter();
        if !given.any(|field| field.name == VERSION_COLUMN) {
            return Ok(());
        }
        let mut shapes: Vec<&Arc<RowShape>> = rows
            .iter()
            .filter_map(|row| self.slice.shape(*row))
            .collect();
        shapes.dedup_by(|first, second| Arc::ptr_eq(first, second));

        for shape in shapes {
            let source_key = BTreeSet::from_iter(&shape.key);
            if !source_key.is_empty() && !source_key.into_iter().eq(table_key) {
                return Err(RoutingError::OtherKey {
                    table: route.table_name().clone(),
                    key: shape.key.clone(),
                });
            }
        }
        Ok(())
    }

    /// Whether a table's decoder has any column to fill, or any key to look at.
    fn has_work_for(&self, decoder: &Decoder, rows: &[u32]) -> bool {
        let has_columns = decoder.declared().next().is_some();
        has_columns || rows.iter().any(|row| self.slice.rest(*row) != EMPTY_OBJECT)
    }

    /// Takes out of `rows` those that do not decode. The result has a row for each that is left.
    fn decode_own_columns(
        &mut self,
        decoder: &Decoder,
        route: &Route,
        rows: &mut Vec<u32>,
    ) -> Result<Decoded, RoutingError> {
        let limit = MemoryLimit {
            bytes: self.room,
            is_final: false,
        };
        let decoded = self
            .slice
            .decode(decoder, &self.slice.rests_as_messages(rows), limit)?;
        let columns = decoded.batch.columns.iter().flatten();
        let bytes: usize = columns
            .map(|column| column.cells().bytes_of(0..column.len()))
            .sum();
        self.room = self.room.saturating_sub(bytes);

        for reject in &decoded.rejects {
            let row = rows[reject.message];
            self.reject(row, reason_with_cure(reject, route, self.slice.shape(row)));
        }
        let kept = decoded.message_of_row.iter();
        *rows = kept.map(|index| rows[*index as usize]).collect();
        Ok(decoded)
    }
}

fn take_rows(column: &Column, rows: &[u32]) -> Result<Column, TakeError> {
    if rows.len() == column.len() {
        return Ok(column.clone());
    }
    column.take_rows(rows)
}

fn wanted_tables(
    rows: &[u32],
    without_table: &BTreeMap<u32, NoTableError>,
) -> Result<Column, ValueError> {
    let mut builder = Builder::new(&Type::String, &Rules::default());
    for row in rows {
        let name = without_table
            .get(row)
            .map_or("", NoTableError::wanted_table);
        builder.push(Value::Text(name.as_bytes()))?;
    }
    Ok(builder.finish())
}
