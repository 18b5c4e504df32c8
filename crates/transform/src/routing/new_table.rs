//! The columns that rows call for, and the table that `create` makes of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use weirhouse_clickhouse::{Merging, NewTable, PLACE_COLUMNS, TableDesign, TableName};
use weirhouse_decode::{IS_DELETED_COLUMN, RowShape, VERSION_COLUMN, json_members};
use weirhouse_types::{Epoch, Field, Type, ValueError};

use super::inference::{Kind, MICROSECOND_DIGITS, NANOSECOND_DIGITS, SeenKey, SeenKeys, time_type};
use super::names::check_new_name;
use super::needs::TableNeed;
use super::route::{REST_COLUMN, RouteError, WANTED_TABLE_COLUMN};
use super::router::Router;

/// What some rows of one table have for which there may be no column yet.
pub(super) struct NewKeys<'a> {
    router: &'a Router,
    seen: SeenKeys,
    /// The rows' shapes, in order. Consecutive rows of one shape have one entry.
    shapes: Vec<&'a Arc<RowShape>>,
}

impl<'a> NewKeys<'a> {
    pub(super) fn new(router: &'a Router) -> Self {
        Self {
            router,
            seen: SeenKeys::default(),
            shapes: Vec::new(),
        }
    }

    /// Notes the keys of a row's rest that could name a column.
    pub(super) fn add_row(
        &mut self,
        rest: &[u8],
        shape: Option<&'a Arc<RowShape>>,
    ) -> Result<(), ValueError> {
        for member in json_members(rest)? {
            if check_new_name(&member.key, std::iter::empty()).is_ok() {
                self.add_key(&member.key, Kind::of_json(member.value), shape);
            }
        }
        self.add_shape(shape);
        Ok(())
    }

    /// A key with no value calls for a column only if a schema gives its type.
    pub(super) fn add_key(&mut self, key: &str, kind: Kind, shape: Option<&'a Arc<RowShape>>) {
        if kind != Kind::Unknown || type_in_shape(shape, key).is_some() {
            self.seen.add(key, kind, self.router.config().max_columns);
            self.add_shape(shape);
        }
    }

    fn add_shape(&mut self, shape: Option<&'a Arc<RowShape>>) {
        if let Some(shape) = shape
            && self
                .shapes
                .last()
                .is_none_or(|last| !Arc::ptr_eq(last, shape))
        {
            self.shapes.push(shape);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.seen.keys().is_empty()
    }

    /// The need of a table that lacks these keys. The rows that it has already have no value for them, so each
    /// column is Nullable where it can be.
    pub(super) fn into_need_of_columns(self, name: TableName) -> TableNeed {
        let mut fields = Vec::new();
        for key in self.seen.keys() {
            let ty = self.type_in_schema(&key.name);
            let ty = ty.unwrap_or_else(|| self.type_of_values(key));
            fields.push(Field::new(&key.name, allowing_null(ty)));
        }
        TableNeed {
            fields,
            are_missing: true,
            ..TableNeed::of_table(name)
        }
    }

    /// The need of a table that may have to be made.
    ///
    /// Where no schema says otherwise, a column is Nullable unless it is in the primary key of change events.
    pub(super) fn into_need_of_table(self, name: TableName) -> TableNeed {
        let primary_key = self.shapes.last().map(|shape| shape.key.clone());
        let primary_key = primary_key.unwrap_or_default();

        let mut fields = Vec::new();
        for key in self.seen.keys() {
            let mut ty = self.type_of_values(key);
            if let Some(of_schema) = self.type_in_schema(&key.name) {
                ty = of_schema;
            } else if !primary_key.contains(&key.name) {
                ty = allowing_null(ty);
            }
            fields.push(Field::new(&key.name, ty));
        }
        TableNeed {
            fields,
            key: primary_key,
            ..TableNeed::of_table(name)
        }
    }

    /// The key's type in the latest schema that has it.
    fn type_in_schema(&self, key: &str) -> Option<Type> {
        let mut latest_first = self.shapes.iter().rev();
        let ty = latest_first.find_map(|shape| type_in_shape(Some(shape), key))?;
        Some(unless_taken_for_nested(key, ty.clone()))
    }

    /// The stream's `epoch` for a key says that its numbers are times.
    fn type_of_values(&self, key: &SeenKey) -> Type {
        let options = self.router.spec().column.get(&key.name);
        match options.and_then(|options| options.epoch) {
            Some(Epoch::Nanoseconds) => time_type(NANOSECOND_DIGITS),
            Some(_) => time_type(MICROSECOND_DIGITS),
            None => unless_taken_for_nested(&key.name, key.kind.to_type()),
        }
    }
}

pub(super) fn type_in_shape<'a>(shape: Option<&'a Arc<RowShape>>, key: &str) -> Option<&'a Type> {
    let field = shape?.fields.iter().find(|field| field.name == key)?;
    Some(&field.ty)
}

/// ClickHouse takes the arrays `a.b` and `a.c` for one Nested, whose members must have the same length. So such a
/// value is kept as its JSON.
fn unless_taken_for_nested(name: &str, ty: Type) -> Type {
    if name.contains('.') && matches!(ty, Type::Array(_)) {
        return Type::String;
    }
    ty
}

fn allowing_null(ty: Type) -> Type {
    if ty.can_be_nullable() {
        ty.nullable()
    } else {
        ty
    }
}

fn is_time(ty: &Type) -> bool {
    matches!(ty, Type::DateTime(_) | Type::DateTime64(..))
}

/// The first time, if all are Nullable. A few rows do not show that it is always there, and a NULL must not become
/// 1970. The table is still best sorted by it.
fn only_nullable_time(fields: &[Field]) -> Option<&Field> {
    if fields.iter().any(|field| is_time(&field.ty)) {
        return None;
    }
    fields.iter().find(|field| is_time(field.ty.bare()))
}

impl TableNeed {
    /// The columns of the table that `create` makes, besides those that say where in Kafka a row is.
    ///
    /// The primary key comes first, and then the view's columns, so that `max_columns` cuts off only other keys.
    pub(super) fn fields_of_new_table(&self, router: &Router) -> Vec<Field> {
        let mut fields = router.declared_fields();
        if router.is_otherwise(&self.name) {
            fields.push(Field::new(WANTED_TABLE_COLUMN, Type::String));
            if router.reads_rest() && router.collector().is_none() {
                fields.push(Field::new(REST_COLUMN, Type::String));
            }
            return fields;
        }

        let max_fields = router
            .config()
            .max_columns
            .saturating_sub(PLACE_COLUMNS.len());
        let mut candidates = self.fields.clone();
        candidates.sort_by_key(|field| !self.key.contains(&field.name));
        for field in candidates {
            let names = fields.iter().map(|other| other.name.as_str());
            let has_room = fields.len() < max_fields || self.key.contains(&field.name);
            if has_room && check_new_name(&field.name, names).is_ok() {
                fields.push(field);
            }
        }
        // An envelope's columns are of less interest than the row's.
        fields.sort_by_key(|field| field.name.starts_with('_'));
        fields
    }

    /// The table that `create` makes. `may_differ_on_retry` names the view's columns that come from files.
    ///
    /// Another host may make it at the same moment, with other columns. So its shard goes only by columns that both
    /// would have.
    pub fn new_table(
        &self,
        router: &Router,
        may_differ_on_retry: BTreeSet<String>,
    ) -> Result<NewTable, RouteError> {
        let fields = self.fields_of_new_table(router);
        let mut design = TableDesign::new(self.name.clone(), may_differ_on_retry);
        for field in &fields {
            design.add_field(field);
        }
        design.add_place_columns();

        let has_versions = fields.iter().any(|field| field.name == VERSION_COLUMN);
        if self.key.is_empty() || !has_versions || router.is_otherwise(&self.name) {
            let mut table = match only_nullable_time(&fields) {
                Some(time) => design.into_keyed(Merging::None, std::slice::from_ref(time)),
                None => design.into_log(),
            };
            table.shard_by_place();
            return Ok(table);
        }
        match mirror_table(&fields, &self.key) {
            Some((merging, key)) => Ok(design.into_keyed(merging, &key)),
            None => Err(RouteError::NoKeyColumn {
                table: self.name.clone(),
                key: self.key.clone(),
            }),
        }
    }
}

/// The engine and the key of a table that keeps the last change of each row, if these fields have what that takes.
pub fn mirror_table(fields: &[Field], key_names: &[String]) -> Option<(Merging, Vec<Field>)> {
    let find = |name: &str| fields.iter().find(|field| field.name == name).cloned();
    let key: Option<Vec<Field>> = key_names.iter().map(|name| find(name)).collect();
    let columns = vec![find(VERSION_COLUMN)?.name, find(IS_DELETED_COLUMN)?.name];
    if key_names.is_empty() {
        return None;
    }
    Some((Merging::Replacing { columns }, key?))
}
