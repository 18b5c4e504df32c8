//! The columns of the rows that go into a step or a view.

use weirhouse_decode::{Decoder, is_virtual};
use weirhouse_sandbox::Output;
use weirhouse_types::Field;

/// The contract puts this first among the virtual columns, so that a plugin can tell where they begin.
const FIRST_VIRTUAL_COLUMN: &str = "_topic";

/// The columns that a decoder or a step gives. A column goes by its index in `fields`.
pub struct RowSchema {
    fields: Vec<Field>,
    declared: Vec<usize>,
}

/// Where one of a step's columns gets its values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ColumnSource {
    /// From the column at this index in what the plugin's calls give.
    Call(usize),
    /// From the column at this index in the step's input. It does not enter the sandbox.
    Input(usize),
}

struct StepColumn<'a> {
    field: &'a Field,
    source: ColumnSource,
    is_declared: bool,
}

/// The groups of a step's columns, in the order in which they are listed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum ColumnGroup {
    /// Named by the step's output.
    Declared,
    /// [`FIRST_VIRTUAL_COLUMN`], whether or not the output names it.
    FirstVirtual,
    OtherVirtual,
}

impl StepColumn<'_> {
    fn group(&self) -> ColumnGroup {
        if self.field.name == FIRST_VIRTUAL_COLUMN {
            ColumnGroup::FirstVirtual
        } else if self.is_declared {
            ColumnGroup::Declared
        } else {
            ColumnGroup::OtherVirtual
        }
    }
}

impl RowSchema {
    pub(crate) fn of_decoder(decoder: &Decoder) -> Self {
        Self {
            fields: decoder.fields().to_vec(),
            declared: decoder.declared().collect(),
        }
    }

    /// The columns after a step that reads these: those of its `output`, and then the virtual ones that
    /// it has left out. Also returns the source of each.
    pub(crate) fn after_step(&self, output: &Output) -> (Self, Vec<ColumnSource>) {
        let mut columns = output_columns(output);
        for (index, field) in self.fields.iter().enumerate() {
            let is_in_output = output.fields().iter().any(|other| other.name == field.name);
            if is_virtual(&field.name) && !is_in_output {
                columns.push(StepColumn {
                    field,
                    source: ColumnSource::Input(index),
                    is_declared: false,
                });
            }
        }
        columns.sort_by_key(StepColumn::group);

        let declared = (0..columns.len()).filter(|index| columns[*index].is_declared);
        let schema = Self {
            fields: columns.iter().map(|column| column.field.clone()).collect(),
            declared: declared.collect(),
        };
        (schema, columns.iter().map(|column| column.source).collect())
    }

    /// Every column that can be read, the virtual ones too.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The columns that the config, the schema or the step's output names.
    pub fn declared(&self) -> &[usize] {
        &self.declared
    }

    /// The fields of [`RowSchema::declared`].
    pub fn declared_fields(&self) -> Vec<Field> {
        let declared = self.declared.iter();
        declared.map(|index| self.fields[*index].clone()).collect()
    }
}

fn output_columns(output: &Output) -> Vec<StepColumn<'_>> {
    let mut columns = Vec::new();
    let mut next_in_call = 0;
    for (index, field) in output.fields().iter().enumerate() {
        let source = match output.source_of(index) {
            Some(input) => ColumnSource::Input(input),
            None => ColumnSource::Call(next_in_call),
        };
        if source == ColumnSource::Call(next_in_call) {
            next_in_call += 1;
        }
        columns.push(StepColumn {
            field,
            source,
            is_declared: true,
        });
    }
    columns
}

#[cfg(test)]
mod tests {
    use weirhouse_sandbox::Plan;
    use weirhouse_sandbox::wit::view;
    use weirhouse_types::Type;

    use super::*;

    fn after_step(input: &RowSchema, copied: &[&str]) -> (RowSchema, Vec<ColumnSource>) {
        let computed = view::Field {
            name: "new".into(),
            kind: view::Kind::Text,
            nullable: false,
        };
        let output = view::Output {
            name: "out".into(),
            computed: vec![computed],
            copied: copied.iter().map(ToString::to_string).collect(),
        };
        let declared = view::Plan {
            reads: Vec::new(),
            outputs: vec![output],
        };
        let plan = Plan::new(&declared, input.fields()).unwrap();
        input.after_step(&plan.outputs()[0])
    }

    fn stream() -> RowSchema {
        let fields = ["a", "b", "_topic", "_offset"].map(|name| Field::new(name, Type::String));
        RowSchema {
            fields: fields.into(),
            declared: vec![0, 1],
        }
    }

    fn names(schema: &RowSchema) -> Vec<&str> {
        schema.fields().iter().map(|field| &*field.name).collect()
    }

    #[test]
    fn a_step_gives_its_output_and_the_virtual_columns() {
        use ColumnSource::{Call, Input};

        let (schema, sources) = after_step(&stream(), &["b"]);

        assert_eq!(names(&schema), ["b", "new", "_topic", "_offset"]);
        assert_eq!(schema.declared(), [0, 1]);
        assert_eq!(sources, [Input(1), Call(0), Input(2), Input(3)]);
    }

    #[test]
    fn the_virtual_columns_begin_with_the_topic_whichever_a_step_keeps_or_drops() {
        let (keeps_both, _) = after_step(&stream(), &["_topic", "_offset"]);
        let (drops_both, _) = after_step(&keeps_both, &[]);

        assert_eq!(names(&keeps_both), ["_offset", "new", "_topic"]);
        assert_eq!(keeps_both.declared(), [0, 1, 2]);
        assert_eq!(names(&drops_both), ["new", "_topic", "_offset"]);
    }
}
