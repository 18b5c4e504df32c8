//! The column that `unknown_keys` names, which collects the keys that no other column takes.

use weirhouse_types::{Builder, DeclaredColumn, Field, Rules, Type};

use super::kafka_columns::is_virtual;
use crate::document::json::JsonReader;
use crate::fill::value::fill_value;
use crate::plan::nesting::nesting_of;
use crate::plan::options::OptionsResolver;
use crate::plan::route::Nesting;
use crate::reject::Outcome;
use crate::spec::error::{SpecError, SpecErrorKind};

/// No route leads to this column. So a key that has the column's name is unknown too, and is collected like any other.
pub(super) struct Collector {
    field: Field,
    rules: Rules,
    nesting: Nesting,
}

impl Collector {
    /// Takes the column of this name out of `declared`. If it is not there, it is a Map of Strings.
    pub(super) fn take(
        name: &str,
        declared: &mut Vec<DeclaredColumn>,
        resolver: &mut OptionsResolver<'_>,
        rules: &Rules,
    ) -> Result<Self, SpecError> {
        let options = resolver.options_of(name);
        let has_other_source =
            options.is_some_and(|options| options.path.is_some() || options.header.is_some());
        if name.is_empty() || is_virtual(name) || has_other_source {
            let kind = SpecErrorKind::CollectorName {
                column: name.into(),
            };
            return Err(SpecError::new(&["unknown_keys"], kind));
        }

        let position = declared.iter().position(|column| column.field.name == name);
        let column = match position {
            Some(position) => declared.remove(position),
            None => Field::new(name, Type::map(Type::String, Type::String)).into(),
        };
        if !holds_objects(&column.field.ty) {
            let kind = SpecErrorKind::CollectorType {
                column: name.into(),
                declared: column.field.ty,
            };
            return Err(SpecError::new(&["unknown_keys"], kind));
        }

        Ok(Self {
            rules: resolver.rules_of(&column, rules)?,
            nesting: nesting_of(&column.field.ty, false),
            field: column.field,
        })
    }

    pub(super) fn field(&self) -> &Field {
        &self.field
    }

    pub(super) fn new_builder(&self) -> Builder {
        Builder::new(&self.field.ty, &self.rules)
    }

    /// Adds a row, whose rest is this JSON object.
    pub(super) fn push(&self, object: &[u8], builder: &mut Builder) -> Outcome {
        fill_value(&mut JsonReader::new(object), &self.nesting, builder)
            .map_err(|error| error.within(&self.field.name))
    }
}

fn holds_objects(ty: &Type) -> bool {
    match ty.bare() {
        Type::String | Type::Json(_) => true,
        Type::Map(entry) => *entry.children()[0].bare() == Type::String,
        _ => false,
    }
}
