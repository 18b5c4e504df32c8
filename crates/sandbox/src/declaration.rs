//! What a plugin says that it reads and writes, whether or not that fits a stream.

use weirhouse_types::Field;

use crate::plan::PlanError;
use crate::schema::GuestField;
use crate::wit::view;

/// A plugin's own account of its columns, for showing to a person.
pub struct Declaration {
    /// The columns that it reads, with the types in which it wants them.
    pub reads: Vec<Field>,
    /// The kinds of row that it gives, each of which goes to a table of its own.
    pub outputs: Vec<DeclaredOutput>,
}

/// One output of a [`Declaration`].
pub struct DeclaredOutput {
    /// The name by which a view's config gives it a table.
    pub name: String,
    /// The names of the stream's columns that the host copies into it.
    pub copied: Vec<String>,
    /// The columns that the plugin fills.
    pub computed: Vec<Field>,
}

impl Declaration {
    pub(crate) fn new(plan: view::Plan) -> Result<Self, PlanError> {
        let reads = parse_fields(&plan.reads)?;

        let mut outputs = Vec::new();
        for output in plan.outputs {
            outputs.push(DeclaredOutput {
                name: output.name,
                copied: output.copied,
                computed: parse_fields(&output.computed)?,
            });
        }
        Ok(Self { reads, outputs })
    }
}

fn parse_fields(schema: &[view::Field]) -> Result<Vec<Field>, PlanError> {
    let fields = GuestField::parse_schema(schema)?;
    Ok(fields.iter().map(GuestField::field).cloned().collect())
}
