//! Works out which table each row of a slice goes to.

use std::collections::BTreeMap;

use weirhouse_clickhouse::TableName;
use weirhouse_decode::{Decoder, Layout, MemoryLimit, Spec};
use weirhouse_model::TopicPattern;
use weirhouse_types::{Column, Value, excerpt, quote_name};

use super::config::RoutingConfig;
use super::error::RoutingError;
use super::names::can_be_made;
use super::router::{Router, TableAccess};
use super::slice::RoutedSlice;
use super::template::{TableTemplate, TemplateError};
use crate::schema::RowSchema;

/// Where one of a template's placeholders gets its value.
pub(super) enum Placeholder {
    /// From the group of its name, in the first of these patterns that matches the topic.
    Group(Vec<TopicPattern>),
    /// From the view's column at this index.
    Column(usize),
    /// From the key of its name in the row's rest, which this decodes.
    Key(Box<Decoder>),
}

/// Why some rows have no table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(super) enum NoTableError {
    #[error("it has no value for {{{0}}}, which names its table; send one, or set `otherwise`")]
    NoValue(String),
    #[error("there is no table {0}; create it, or set `otherwise` or `create`")]
    Missing(TableName),
    #[error(
        "there is no table {name}, and `max_tables` allows no more than {max_tables}; raise that, or set `otherwise`"
    )]
    TooMany { name: TableName, max_tables: usize },
    #[error("{0} has another job, and takes no routed rows; set `otherwise`")]
    Reserved(TableName),
    #[error(
        "no table can be made with the name {0}, which is too long, starts with a dot or is not plain text; set `otherwise`"
    )]
    UnusableName(String),
}

impl NoTableError {
    /// What the rows call their table, if anything.
    pub(super) fn wanted_table(&self) -> &str {
        match self {
            Self::NoValue(_) => "",
            Self::Missing(name) | Self::TooMany { name, .. } | Self::Reserved(name) => &name.table,
            Self::UnusableName(excerpt) => excerpt,
        }
    }
}

/// The rows of a slice, by where they go. Each list is in order.
#[derive(Default)]
pub(super) struct Destinations {
    pub tables: BTreeMap<TableName, Vec<u32>>,
    pub without_table: BTreeMap<u32, NoTableError>,
}

/// The values of one placeholder in a slice.
enum Values {
    /// The same for every row. It is empty if there is none.
    Constant(String),
    /// One for each row.
    PerRow(Column),
}

impl Placeholder {
    /// Finds the source of each of the template's placeholders. It is a group of a topic pattern if one has that
    /// name, or else a column of the view, or else a key of the row's rest.
    pub(super) fn all_of(
        template: &TableTemplate,
        config: &RoutingConfig,
        given: &RowSchema,
        reads_rest: bool,
    ) -> Result<Vec<Self>, TemplateError> {
        // No pattern is dropped here, since the config has already refused an invalid one.
        let patterns = config.patterns.iter();
        let patterns: Vec<TopicPattern> =
            patterns.flat_map(|text| TopicPattern::new(text)).collect();

        let mut placeholders = Vec::new();
        for (position, name) in template.placeholders().enumerate() {
            let mut groups = patterns.iter().flat_map(TopicPattern::group_names);
            let column = given.fields().iter().position(|field| field.name == *name);
            if groups.any(|group| group == name) {
                placeholders.push(Self::Group(patterns.clone()));
            } else if position < template.database_placeholder_count() {
                return Err(TemplateError::DatabaseFromMessage(name.clone()));
            } else if let Some(index) = column {
                placeholders.push(Self::Column(index));
            } else if reads_rest && let Some(decoder) = decoder_of_key(name) {
                placeholders.push(Self::Key(Box::new(decoder)));
            } else {
                let fields = given.declared_fields().into_iter();
                return Err(TemplateError::UnknownPlaceholder {
                    name: name.clone(),
                    columns: fields.map(|field| field.name).collect(),
                });
            }
        }
        Ok(placeholders)
    }

    fn values(
        &self,
        name: &str,
        router: &Router,
        slice: &RoutedSlice<'_>,
    ) -> Result<Values, RoutingError> {
        match self {
            Self::Group(patterns) => {
                let topic = slice.input.batch.partition.topic.as_str();
                let mut groups = patterns.iter();
                let group = groups.find_map(|pattern| pattern.group(name, topic));
                // A file that is tried has no topic.
                if group.is_none() && router.access() == TableAccess::None {
                    return Ok(Values::Constant(name.to_owned()));
                }
                Ok(Values::Constant(group.unwrap_or_default().to_owned()))
            }
            Self::Column(index) => Ok(Values::PerRow(slice.column(*index)?.clone())),
            Self::Key(decoder) => decode_key(decoder, slice).map(Values::PerRow),
        }
    }
}

/// Its one column is NULL for a row that lacks the key.
fn decoder_of_key(name: &str) -> Option<Decoder> {
    let spec = Spec {
        value: Layout {
            columns: Some(format!("{} Nullable(String)", quote_name(name))),
            ..Layout::default()
        },
        lenient: true,
        ..Spec::default()
    };
    let mut decoder = Decoder::new(&spec, None).ok()?;
    decoder.set_fields_to_read([0]).ok()?;
    Some(decoder)
}

fn decode_key(decoder: &Decoder, slice: &RoutedSlice<'_>) -> Result<Column, RoutingError> {
    let all_rows = slice.all_rows();
    let mut objects = slice.rests_as_messages(&all_rows);
    let mut decoded = slice.decode(decoder, &objects, MemoryLimit::NONE)?;

    // A row that has the key twice has no one value for it.
    if !decoded.rejects.is_empty() {
        let rejected: Vec<usize> = decoded
            .rejects
            .iter()
            .map(|reject| reject.message)
            .collect();
        objects = RoutedSlice::with_empty_objects(&objects, &rejected);
        decoded = slice.decode(decoder, &objects, MemoryLimit::NONE)?;
    }
    let column = decoded.batch.columns.swap_remove(0);
    column.ok_or(RoutingError::Undecoded)
}

impl Values {
    /// It is empty for a NULL.
    fn text(&self, row: u32) -> Vec<u8> {
        match self {
            Self::Constant(text) => text.as_bytes().to_vec(),
            Self::PerRow(column) => match column.cells().value(row as usize) {
                Value::Null => Vec::new(),
                value => value.text().into_owned(),
            },
        }
    }
}

impl Destinations {
    pub(super) fn of_slice(router: &Router, slice: &RoutedSlice<'_>) -> Result<Self, RoutingError> {
        let names = router.place().template.placeholders();
        let mut placeholders = Vec::new();
        for (name, placeholder) in names.zip(router.placeholders()) {
            placeholders.push(placeholder.values(name, router, slice)?);
        }

        let mut destinations = Self::default();
        for (values, rows) in group_by_values(&placeholders, slice.all_rows()) {
            match table_named_by(router, &values) {
                Ok(name) => destinations.add(name, rows),
                Err(error) => {
                    let without_table = rows.into_iter().map(|row| (row, error.clone()));
                    destinations.without_table.extend(without_table);
                }
            }
        }
        Ok(destinations)
    }

    /// Several sets of values can give one name, as `a`, `bc` and `ab`, `c` do.
    pub(super) fn add(&mut self, name: TableName, rows: Vec<u32>) {
        let of_table = self.tables.entry(name).or_default();
        of_table.extend(rows);
        of_table.sort_unstable();
    }
}

fn group_by_values(placeholders: &[Values], rows: Vec<u32>) -> BTreeMap<Vec<Vec<u8>>, Vec<u32>> {
    let values_of = |row: u32| placeholders.iter().map(|values| values.text(row)).collect();
    let mut groups = BTreeMap::<Vec<Vec<u8>>, Vec<u32>>::new();
    let are_all_alike = placeholders
        .iter()
        .all(|values| matches!(values, Values::Constant(_)));
    if are_all_alike && !rows.is_empty() {
        groups.insert(values_of(0), rows);
        return groups;
    }

    for row in rows {
        groups.entry(values_of(row)).or_default().push(row);
    }
    groups
}

/// The result depends only on the view's recipe, so a replay gets the same.
fn table_named_by(router: &Router, values: &[Vec<u8>]) -> Result<TableName, NoTableError> {
    let place = router.place();
    if let Some(name) = router.only_table() {
        return Ok(name);
    }

    let mut texts = Vec::new();
    for (placeholder, value) in place.template.placeholders().zip(values) {
        if value.is_empty() {
            return Err(NoTableError::NoValue(placeholder.clone()));
        }
        texts.push(String::from_utf8_lossy(value).into_owned());
    }
    let name = place.template.fill(&texts, &place.default_database);

    let config = router.config();
    let only_tables = config.only_tables.as_ref();
    if only_tables.is_some_and(|tables| tables.contains(&name)) {
        Ok(name)
    } else if place.is_reserved(&name) || config.taken_names.contains(&name) {
        Err(NoTableError::Reserved(name))
    } else if !can_be_made(&name.table) {
        Err(NoTableError::UnusableName(excerpt(name.table.as_bytes())))
    } else if only_tables.is_none() {
        Ok(name)
    } else if config.create {
        let max_tables = config.max_tables;
        Err(NoTableError::TooMany { name, max_tables })
    } else {
        Err(NoTableError::Missing(name))
    }
}
