//! Turns declared columns and their options into rules and routes.

use weirhouse_types::{Declared, Field, Rules, Type, parse_columns, time_zone};

use crate::format::{Plan, Reader};
use crate::path::{self, Step};
use crate::route::{How, Route, Shape, Target};
use crate::{ColumnOptions, Format, Layout, SchemaLookup, Spec, SpecError, is_virtual};

/// The value or the key of a message, with its ordinary columns.
pub(crate) struct Part {
    pub reader: Reader,
    pub columns: Vec<PartColumn>,
}

pub(crate) struct PartColumn {
    pub field: Field,
    pub nested: bool,
    pub rules: Rules,
    paths: Vec<Vec<Step>>,
}

/// The rules that hold for a whole stream.
pub(crate) fn stream_rules(spec: &Spec) -> Result<Rules, SpecError> {
    let zone = spec.timezone.as_deref().map(time_zone).transpose();
    Ok(Rules {
        zone: zone.map_err(|cause| SpecError::new(&["timezone"], cause))?,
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
        };
        match at {
            Some(at) => grouped[at] = group,
            None => grouped.push(group),
        }
    }
    grouped
}

impl Part {
    /// Also returns the virtual columns that the layout declares.
    pub fn new(
        layout: &Layout,
        spec: &Spec,
        lookup: Option<SchemaLookup>,
    ) -> Result<(Self, Vec<Field>), SpecError> {
        let reader = Reader::new(layout, lookup)?;
        let declared = match (&layout.columns, reader.implied_columns()) {
            (Some(text), _) => {
                parse_columns(text).map_err(|error| SpecError::new(&["columns"], error))?
            }
            (None, Some(fields)) => fields
                .into_iter()
                .map(|field| Declared {
                    field,
                    nested: false,
                })
                .collect(),
            (None, None) => {
                let cause = "there are no `columns`, and no schema or table to take them from; add columns = \"id UInt64, …\"";
                return Err(SpecError::new(&[], cause));
            }
        };
        let (virtuals, mut ordinary): (Vec<_>, Vec<_>) = declared
            .into_iter()
            .partition(|column| is_virtual(&column.field.name));
        let by_position = matches!(layout.format, Format::Csv | Format::Tsv | Format::Raw);
        if layout.format == Format::Raw && ordinary.len() != 1 {
            let cause = format!(
                "format = \"raw\" takes one column besides the virtual ones, not {}",
                ordinary.len()
            );
            return Err(SpecError::new(&["columns"], cause));
        }
        if !by_position {
            ordinary = regroup(ordinary, spec);
        }
        let rules = Rules {
            decimal_comma: layout.csv.decimal_comma,
            ..stream_rules(spec)?
        };
        let columns = ordinary.into_iter().map(|declared| {
            let name = declared.field.name.clone();
            let options = spec.column.get(&name).cloned().unwrap_or_default();
            if options.path.is_some() && by_position && !layout.csv.header {
                return Err(SpecError::new(
                    &["column", &name, "path"],
                    "this format has no keys for a `path` to name",
                ));
            }
            PartColumn::new(declared, &options, &rules)
                .map_err(|cause| SpecError::new(&["column", &name], cause))
        });
        let part = Self {
            reader,
            columns: columns.collect::<Result<_, _>>()?,
        };
        Ok((
            part,
            virtuals.into_iter().map(|column| column.field).collect(),
        ))
    }

    /// `read` says which of its columns some view reads.
    pub fn plan(&self, read: &[bool]) -> Result<Plan, SpecError> {
        let mut route = Route::default();
        for (
            column,
            PartColumn {
                field,
                nested,
                paths,
                rules,
            },
        ) in self.columns.iter().enumerate()
        {
            for steps in paths {
                let added =
                    route.add_column(steps, column, field, read[column] || rules.base64.is_some());
                added.map_err(|cause| SpecError::new(&["column", &field.name, "path"], cause))?;
            }
            for (at, member) in field
                .ty
                .nested_members()
                .filter(|_| *nested)
                .unwrap_or_default()
                .iter()
                .enumerate()
            {
                let name = format!("{}.{}", field.name, member.name);
                route.add(
                    &[Step::Key(name.clone())],
                    Target {
                        column,
                        name,
                        how: How::Member(at, Shape::of(&member.ty)),
                    },
                );
            }
        }
        let fields: Vec<Field> = self
            .columns
            .iter()
            .map(|column| column.field.clone())
            .collect();
        let shapes = fields.iter().map(|field| Shape::of(&field.ty)).collect();
        let nested = (0..fields.len())
            .filter(|at| self.columns[*at].nested)
            .collect();
        Ok(Plan {
            fields,
            shapes,
            route,
            nested,
        })
    }
}

impl PartColumn {
    fn new(
        Declared { field, nested }: Declared,
        options: &ColumnOptions,
        rules: &Rules,
    ) -> Result<Self, String> {
        if options.scale.is_some() && options.encoding.is_none() {
            return Err(
                "`scale` says where the point is in a base64 number; add encoding = \"base64\""
                    .into(),
            );
        }
        let own_scale = if let Type::Decimal(_, scale) = field.ty.bare() {
            *scale
        } else {
            0
        };
        let base64 = options.encoding.map(|_| options.scale.unwrap_or(own_scale));
        let rules = Rules {
            epoch: options.epoch,
            date_order: options.date_order,
            round: options.round,
            base64,
            ..rules.clone()
        };
        let own_key = vec![Step::Key(field.name.clone())];
        let paths = match &options.path {
            Some(path) => vec![path::steps(path)?],
            // `a.b` takes the key of that name, or `b` inside `a`.
            None if field.name.contains('.') => {
                vec![
                    own_key,
                    field
                        .name
                        .split('.')
                        .map(|key| Step::Key(key.into()))
                        .collect(),
                ]
            }
            None => vec![own_key],
        };
        Ok(Self {
            nested: nested && field.ty.nested_members().is_some(),
            field,
            rules,
            paths,
        })
    }
}
