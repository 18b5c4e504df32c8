//! Turns the declared columns of a value or a key into rules, and into the places where each is looked for.

use weirhouse_types::{ColumnDefault, Declared, Field, Rules, Type, parse_columns, time_zone};

use crate::format::Reader;
use crate::options::Options;
use crate::path::{self, Step, groupings};
use crate::plan::Plan;
use crate::virtuals::{KafkaColumn, Virtual};
use crate::{ColumnOptions, Format, Layout, Path, SchemaLookup, Spec, SpecError};

/// The value or the key of a message, with its ordinary columns.
pub(crate) struct Part {
    pub reader: Reader,
    pub columns: Vec<PartColumn>,
    pub plan: Plan,
    /// Whether its messages have a schema registry's id.
    pub is_framed: bool,
}

pub(crate) struct PartColumn {
    pub field: Field,
    pub nested: bool,
    pub default: Option<ColumnDefault>,
    pub rules: Rules,
    pub places: Places,
    /// Whether a message of another shape leaves it at its default.
    pub is_lenient: bool,
}

/// Where in a document a column's value can be.
pub(crate) struct Places {
    pub own: Vec<Vec<Step>>,
    /// Other spellings, which count only if the value is at none of its own places.
    pub fallbacks: Vec<Vec<Step>>,
    pub takes_camel_case: bool,
    pub is_from_path: bool,
}

/// The rules that hold for a whole stream.
pub(crate) fn stream_rules(spec: &Spec) -> Result<Rules, SpecError> {
    let zone = spec.timezone.as_deref().map(time_zone).transpose();
    Ok(Rules {
        zone: zone.map_err(|cause| SpecError::new(&["timezone"], cause))?,
        // A number that a Protobuf enum has no name for reaches a String column as its digits.
        enums_by_name: spec.value.format == Format::Protobuf,
        ..Rules::default()
    })
}

/// Makes `n.a Array(A), n.b Array(B)`, which is how a table lists a Nested, into `n Nested(a A, b B)`.
fn regroup(columns: Vec<Declared>, spec: &Spec) -> Vec<Declared> {
    let taken: Vec<String> = columns
        .iter()
        .map(|column| column.field.name.clone())
        .collect();
    let mut grouped: Vec<Declared> = Vec::new();
    for column in columns {
        let Field { name, ty } = &column.field;
        let parts = name.split_once('.').filter(|(outer, member)| {
            !member.is_empty()
                && !taken.iter().any(|other| other == outer)
                && !spec.column.contains_key(name)
        });
        let (Some((outer, member)), Type::Array(item)) = (parts, ty) else {
            grouped.push(column);
            continue;
        };
        let at = grouped.iter().position(|group| group.field.name == outer);
        let mut members = at
            .and_then(|at| grouped[at].field.ty.nested_members())
            .unwrap_or_default()
            .to_vec();
        members.push(Field::new(member, (**item).clone()));
        let group = Declared {
            field: Field::new(outer, Type::array(Type::Tuple(members.into()))),
            nested: true,
            default: None,
        };
        match at {
            Some(at) => grouped[at] = group,
            None => grouped.push(group),
        }
    }
    grouped
}

fn declared_columns(layout: &Layout, reader: &Reader) -> Result<Vec<Declared>, SpecError> {
    if let Some(text) = &layout.columns {
        return parse_columns(text).map_err(|error| SpecError::new(&["columns"], error));
    }
    match reader.implied_columns() {
        Some(fields) => Ok(fields.into_iter().map(Declared::from).collect()),
        None => {
            let cause = "there are no `columns`, and no schema or table to take them from; add columns = \"id UInt64, …\"";
            Err(SpecError::new(&[], cause))
        }
    }
}

fn column_rules(
    declared: &Declared,
    options: &mut Options<'_>,
    stream: &Rules,
) -> Result<Rules, SpecError> {
    let mut rules = options.rules(&declared.field.name, &declared.field.ty, stream)?;
    let constant = declared
        .default
        .as_ref()
        .and_then(|default| default.constant.as_ref());
    rules.default = constant.map(|text| text.as_bytes().into());
    Ok(rules)
}

/// Where a column comes from, if that is Kafka and not the message's value.
fn kafka_source(name: &str, options: Option<&ColumnOptions>) -> Result<Option<Virtual>, SpecError> {
    let has_path = options.is_some_and(|options| options.path.is_some());
    let header = options.and_then(|options| options.header.as_deref());
    match (Virtual::named(name), header) {
        (None, Some(header)) if !has_path => Ok(Some(Virtual::Header(header.into()))),
        (_, Some(_)) => Err(SpecError::new(
            &["column", name, "header"],
            "a column from a `header` has a name of its own, and no `path`",
        )),
        // Some producers put this key into the value.
        (Some(Virtual::Headers), None) if has_path => Ok(None),
        (Some(_), None) if has_path => Err(SpecError::new(
            &["column", name, "path"],
            format!("{name:?} comes from Kafka; give the column with this `path` another name"),
        )),
        (source, None) => Ok(source),
    }
}

impl Part {
    /// Also returns the columns from Kafka that the layout declares.
    pub fn new(
        layout: &Layout,
        spec: &Spec,
        options: &mut Options<'_>,
        lookup: Option<SchemaLookup>,
    ) -> Result<(Self, Vec<KafkaColumn>), SpecError> {
        let mut reader = Reader::new(layout, spec.lenient, lookup)?;
        let declared = declared_columns(layout, &reader)?;
        options.add_column_names(declared.iter().map(|column| column.field.name.clone()));
        // The decoder keeps the number that a schema has no name for apart from text.
        let rules = Rules {
            enums_by_name: false,
            ..stream_rules(spec)?
        };
        let mut from_kafka = Vec::new();
        let mut ordinary = Vec::new();
        for column in declared {
            match kafka_source(&column.field.name, options.of(&column.field.name))? {
                Some(source) => from_kafka.push(KafkaColumn {
                    source,
                    rules: column_rules(&column, options, &rules)?,
                    field: column.field,
                    is_declared: true,
                }),
                None => ordinary.push(column),
            }
        }
        if layout.format == Format::Raw && ordinary.len() != 1 {
            let cause = format!(
                "format = \"raw\" takes one column besides the virtual ones, not {}",
                ordinary.len()
            );
            return Err(SpecError::new(&["columns"], cause));
        }
        if !is_by_position(layout) {
            ordinary = regroup(ordinary, spec);
        }
        let rules = Rules {
            decimal_comma: layout.csv.decimal_comma,
            ..rules
        };
        let mut columns = Vec::new();
        for column in ordinary {
            columns.push(PartColumn::new(column, layout, spec, options, &rules)?);
        }
        if let [only] = &mut columns[..]
            && !only.places.is_from_path
            && reader.gives_whole_message_to(&only.field, layout.columns.is_none())
        {
            only.places = Places::of_path(Vec::new());
        }
        let plan = Plan::new(&columns, &vec![true; columns.len()], spec.lenient)?;
        reader.prepare(&plan)?;
        let part = Self {
            reader,
            columns,
            plan,
            is_framed: layout.framed,
        };
        Ok((part, from_kafka))
    }

    /// `read` says which of its columns some view reads.
    pub fn read_only(&mut self, read: &[bool]) -> Result<(), SpecError> {
        self.plan = Plan::new(&self.columns, read, self.plan.is_lenient)?;
        self.reader.prepare(&self.plan)
    }
}

fn is_by_position(layout: &Layout) -> bool {
    matches!(layout.format, Format::Csv | Format::Tsv | Format::Raw)
}

impl PartColumn {
    fn new(
        declared: Declared,
        layout: &Layout,
        spec: &Spec,
        options: &mut Options<'_>,
        stream: &Rules,
    ) -> Result<Self, SpecError> {
        let rules = column_rules(&declared, options, stream)?;
        let name = &declared.field.name;
        let own = options.of(name).cloned().unwrap_or_default();
        if own.path.is_some() && is_by_position(layout) && !layout.csv.header {
            return Err(SpecError::new(
                &["column", name, "path"],
                "this format has no keys for a `path` to name",
            ));
        }
        if rules.big_endian && layout.format != Format::Raw {
            let cause =
                "\"big-endian\" is for `_key`, a `header`, and the column of format = \"raw\"";
            return Err(SpecError::new(&["column", name, "encoding"], cause));
        }
        let places = match &own.path {
            Some(path) => {
                let steps =
                    path::steps(path).map_err(|cause| SpecError::new(&["column", name], cause))?;
                let mut places = Places::of_path(steps);
                if matches!(path, Path::Dotted(_)) {
                    places.add_joined_keys();
                }
                places
            }
            None => Places::of_name(&declared.field, layout.format),
        };
        Ok(Self {
            nested: declared.nested && declared.field.ty.nested_members().is_some(),
            field: declared.field,
            default: declared.default,
            rules,
            places,
            is_lenient: own
                .required
                .map_or(spec.lenient, |is_required| !is_required),
        })
    }

    /// Whether a missing value would pass for a real zero, and the config does not accept that.
    pub fn minds_absence(&self) -> bool {
        !self.is_lenient && !self.field.ty.is_nullable() && self.default.is_none()
    }
}

impl Places {
    fn of_path(steps: Vec<Step>) -> Self {
        Self {
            own: vec![steps],
            fallbacks: Vec::new(),
            takes_camel_case: false,
            is_from_path: true,
        }
    }

    /// `a.b` takes the key of that name, or `b` inside `a`. In Protobuf so does `a_b`, as it does in ClickHouse.
    fn of_name(field: &Field, format: Format) -> Self {
        let mut places = Self {
            own: vec![vec![Step::Key(field.name.clone())]],
            fallbacks: Vec::new(),
            // A CSV header has a looser rule of its own.
            takes_camel_case: !matches!(format, Format::Csv | Format::Tsv),
            is_from_path: false,
        };
        if field.name.contains('.') {
            places.own.push(
                field
                    .name
                    .split('.')
                    .map(|key| Step::Key(key.into()))
                    .collect(),
            );
            places.add_joined_keys();
        } else if format == Format::Protobuf {
            let is_array = matches!(field.ty.bare(), Type::Array(_));
            for steps in groupings(&Vec::from_iter(field.name.split('_')), "_")
                .into_iter()
                .skip(1)
            {
                if is_array {
                    // `items_sku` is each item's `sku`, if `items` is repeated.
                    let mut through_items = steps.clone();
                    through_items.insert(steps.len() - 1, Step::Each);
                    places.fallbacks.push(through_items);
                }
                places.fallbacks.push(steps);
            }
        }
        places
    }

    /// Loggers flatten some levels of a document and not others, so `a.b.c` may be `c` inside `a.b`.
    fn add_joined_keys(&mut self) {
        let Some(steps) = self.own.last() else {
            return;
        };
        let mut keys = Vec::new();
        for step in steps {
            match step {
                Step::Key(key) => keys.push(key.as_str()),
                _ => break,
            }
        }
        if keys.len() < 2 {
            return;
        }
        for grouping in groupings(&keys, ".") {
            let spelling = [&grouping, &steps[keys.len()..]].concat();
            if !self.own.contains(&spelling) {
                self.fallbacks.push(spelling);
            }
        }
    }
}
