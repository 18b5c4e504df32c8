//! What a configured plugin reads and writes, checked against the stream.

use std::collections::HashSet;
use std::fmt;

use weirhouse_types::{Field, IncompatibleTypesError, Strictness, Type, check_convertible};

use crate::schema::{GuestField, SchemaError};
use crate::wit::view;

pub(crate) const MAX_OUTPUTS: usize = 64;

/// Why what a plugin declared cannot be used with a stream.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    /// One of its schemas is malformed.
    #[error(transparent)]
    Schema(#[from] SchemaError),
    /// It has this many outputs, which is none or too many.
    #[error("it has {0} outputs, and may have from 1 to {MAX_OUTPUTS}")]
    OutputCount(usize),
    /// This name of an output is empty, or is used twice.
    #[error("each output needs a name of its own, and {0:?} is empty or repeated")]
    OutputName(String),
    /// The output of this name has no columns.
    #[error("the output {0:?} has no columns; compute or copy one")]
    NoColumns(String),
    /// The name of an output's column is empty, or is used twice.
    #[error(
        "each column of the output {output:?} needs a name of its own, and {column:?} is empty or repeated"
    )]
    ColumnName {
        /// The output's name.
        output: String,
        /// The offending name.
        column: String,
    },
    /// It names a column that the stream lacks.
    #[error(
        "it {usage} the column {name:?}, which the stream lacks; add it to `columns`\n  the stream has: {}",
        list_fields(available)
    )]
    UnknownColumn {
        /// What it wants of the column.
        usage: ColumnUse,
        /// The name that it gave.
        name: String,
        /// The stream's columns, without the virtual ones.
        available: Vec<Field>,
    },
    /// It reads a column as a type to which the stream's type does not convert.
    #[error("{cause}; change one side\n  the plugin reads: {wanted}\n  the stream has:   {found}")]
    TypeMismatch {
        /// The column as the plugin declared it.
        wanted: Box<Field>,
        /// The column as the stream has it.
        found: Box<Field>,
        /// Which part does not convert.
        cause: Box<IncompatibleTypesError>,
    },
    /// It copies `array[].member`, and the array's items have no such member.
    #[error(
        "it copies the member {member:?} of each item of {:?}, which has no such member; add it to `columns`\n  \
         the stream has: {array}",
        array.name
    )]
    UnknownMember {
        /// The stream's column.
        array: Box<Field>,
        /// The name that it gave.
        member: String,
    },
    /// It copies from the items of the array of this name, and does not compute which item.
    #[error(
        "it copies from the items of {0:?}, so each row needs its item's index, as the UInt32 {name:?}",
        name = index_column_name(.0)
    )]
    NoItemIndex(String),
}

/// What a plugin wants of one of the stream's columns. It prints as a verb.
#[derive(Clone, Copy, Debug)]
pub enum ColumnUse {
    /// The column enters the sandbox.
    Read,
    /// The host copies it to an output.
    Copy,
    /// The host copies a member of one of its items to an output.
    CopyMember,
}

impl fmt::Display for ColumnUse {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Read => "reads",
            Self::Copy => "copies",
            Self::CopyMember => "copies from",
        })
    }
}

/// Columns with their types, on one line.
pub fn list_fields(fields: &[Field]) -> String {
    let fields: Vec<String> = fields.iter().map(Field::to_string).collect();
    fields.join(", ")
}

/// The columns that a plugin reads from one stream, and the outputs that it makes of them.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    inputs: Vec<InputField>,
    outputs: Vec<Output>,
}

impl Plan {
    /// Checks a guest's plan against the stream's columns. It is public for the fuzzer.
    #[doc(hidden)]
    pub fn new(declared: &view::Plan, source: &[Field]) -> Result<Self, PlanError> {
        let reads = GuestField::parse_schema(&declared.reads)?;
        if !(1..=MAX_OUTPUTS).contains(&declared.outputs.len()) {
            return Err(PlanError::OutputCount(declared.outputs.len()));
        }
        let output_names = declared.outputs.iter().map(|output| output.name.as_str());
        if let Some(name) = first_empty_or_repeated(output_names) {
            return Err(PlanError::OutputName(name.into()));
        }

        let mut inputs = Vec::new();
        for read in reads {
            inputs.push(InputField::new(read, source)?);
        }
        let mut outputs = Vec::new();
        for output in &declared.outputs {
            outputs.push(Output::new(output, source)?);
        }
        Ok(Self { inputs, outputs })
    }

    /// The outputs, in the plugin's order. There is at least one, and their names differ.
    pub fn outputs(&self) -> &[Output] {
        &self.outputs
    }

    /// The columns that enter the sandbox, as the plugin sees them.
    pub fn reads(&self) -> impl Iterator<Item = &Field> {
        self.inputs.iter().map(|input| input.declared.field())
    }

    /// The index of each of the stream's columns that a call reads or copies. An index may repeat.
    pub fn needs(&self) -> impl Iterator<Item = usize> {
        let read = self.inputs.iter().map(|input| input.source_index);
        let copied = self.outputs.iter().flat_map(Output::copied_in_call);
        read.chain(copied.map(|column| column.source_index))
    }

    pub(crate) fn defer_copies(&mut self) {
        for output in &mut self.outputs {
            output.defers_copies = true;
        }
    }

    pub(crate) fn inputs(&self) -> &[InputField] {
        &self.inputs
    }
}

/// A column that enters the sandbox.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct InputField {
    /// Its index among the stream's columns.
    pub source_index: usize,
    pub declared: GuestField,
}

impl InputField {
    fn new(declared: GuestField, source: &[Field]) -> Result<Self, PlanError> {
        let wanted = declared.field();
        let source_index = find_column(source, &wanted.name, ColumnUse::Read)?;

        let found = &source[source_index];
        if let Err(cause) = check_convertible(&found.ty, &wanted.ty, Strictness::SameKind) {
            return Err(PlanError::TypeMismatch {
                wanted: Box::new(wanted.clone()),
                found: Box::new(found.clone()),
                cause: Box::new(cause),
            });
        }
        Ok(Self {
            source_index,
            declared,
        })
    }
}

/// One of the sets of rows that a plugin makes. Each goes to one table.
///
/// The guest fills its *computed* columns. The host adds the *copied* ones, from the input row that
/// the guest names as each row's origin, so that those never cross into the sandbox.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    name: String,
    fields: Vec<Field>,
    copied: Vec<CopiedColumn>,
    computed: Vec<GuestField>,
    /// Whether whole columns are left out of a call's rows, for the caller to copy if it needs them.
    defers_copies: bool,
}

impl Output {
    fn new(declared: &view::Output, source: &[Field]) -> Result<Self, PlanError> {
        let mut output = Self {
            name: declared.name.clone(),
            fields: Vec::new(),
            copied: Vec::new(),
            computed: GuestField::parse_schema(&declared.computed)?,
            defers_copies: false,
        };

        for name in &declared.copied {
            let (copied, field) = CopiedColumn::resolve(name, source, &output.computed)?;
            output.copied.push(copied);
            output.fields.push(field.clone());
        }
        for (index, computed) in output.computed.iter().enumerate() {
            if !output.holds_item_index(index) {
                output.fields.push(computed.field().clone());
            }
        }

        let column_names = output.fields.iter().map(|field| field.name.as_str());
        if let Some(column) = first_empty_or_repeated(column_names) {
            return Err(PlanError::ColumnName {
                column: column.into(),
                output: output.name,
            });
        }
        if output.fields.is_empty() {
            return Err(PlanError::NoColumns(output.name));
        }
        Ok(output)
    }

    /// The name by which a view's config gives it a table.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The copied columns and then the computed ones, without those that only hold an item's index.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// If one of [`Output::fields`] is a whole column of the stream, the index of that column.
    pub fn source_of(&self, field: usize) -> Option<usize> {
        let copied = self.copied.get(field)?;
        if copied.item.is_some() {
            return None;
        }
        Some(copied.source_index)
    }

    /// Whether its rows each stand for an item of an array.
    pub fn copies_from_items(&self) -> bool {
        self.copied.iter().any(|copied| copied.item.is_some())
    }

    pub(crate) fn copies_any(&self) -> bool {
        !self.copied.is_empty()
    }

    /// The copied columns that a call's rows have.
    pub(crate) fn copied_in_call(&self) -> impl Iterator<Item = &CopiedColumn> {
        let is_deferred = |copied: &CopiedColumn| self.defers_copies && copied.item.is_none();
        self.copied
            .iter()
            .filter(move |copied| !is_deferred(copied))
    }

    pub(crate) fn computed(&self) -> &[GuestField] {
        &self.computed
    }

    /// Whether a computed column only tells the host which item of an array to copy from.
    pub(crate) fn holds_item_index(&self, computed_index: usize) -> bool {
        let mut items = self.copied.iter().filter_map(|copied| copied.item);
        items.any(|item| item.index_column == computed_index)
    }
}

/// A column that the host adds to an output's rows from their origins.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct CopiedColumn {
    /// Its index among the stream's columns.
    pub source_index: usize,
    /// Set if the column is an array, and only one member of one of its items is copied.
    pub item: Option<ItemMember>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ItemMember {
    /// Which of the computed columns says, for each row, which item to copy from.
    pub index_column: usize,
    /// The member's index in the item.
    pub member: usize,
}

impl CopiedColumn {
    /// `name` is a column's name, or else `array[].member`. Also returns the field that the output gets.
    fn resolve<'a>(
        name: &str,
        source: &'a [Field],
        computed: &[GuestField],
    ) -> Result<(Self, &'a Field), PlanError> {
        let is_column = source.iter().any(|field| field.name == name);
        if !is_column && let Some((array, member)) = name.split_once("[].") {
            return Self::resolve_member(array, member, source, computed);
        }

        let source_index = find_column(source, name, ColumnUse::Copy)?;
        let copied = Self {
            source_index,
            item: None,
        };
        Ok((copied, &source[source_index]))
    }

    fn resolve_member<'a>(
        array_name: &str,
        member_name: &str,
        source: &'a [Field],
        computed: &[GuestField],
    ) -> Result<(Self, &'a Field), PlanError> {
        let source_index = find_column(source, array_name, ColumnUse::CopyMember)?;
        let array = &source[source_index];

        let members = array.ty.nested_members().unwrap_or_default();
        let Some(member) = members.iter().position(|field| field.name == member_name) else {
            return Err(PlanError::UnknownMember {
                array: Box::new(array.clone()),
                member: member_name.into(),
            });
        };

        let index_field = Field::new(index_column_name(array_name), Type::UInt(32));
        let is_index = |column: &GuestField| *column.field() == index_field;
        let Some(index_column) = computed.iter().position(is_index) else {
            return Err(PlanError::NoItemIndex(array_name.into()));
        };

        let item = Some(ItemMember {
            index_column,
            member,
        });
        Ok((Self { source_index, item }, &members[member]))
    }
}

fn index_column_name(array_name: &str) -> String {
    format!("{array_name}[]")
}

/// The index of one of the stream's columns. `usage` is only for the error.
fn find_column(source: &[Field], name: &str, usage: ColumnUse) -> Result<usize, PlanError> {
    if let Some(index) = source.iter().position(|field| field.name == name) {
        return Ok(index);
    }

    let not_virtual = source.iter().filter(|field| !field.name.starts_with('_'));
    Err(PlanError::UnknownColumn {
        usage,
        name: name.into(),
        available: not_virtual.cloned().collect(),
    })
}

fn first_empty_or_repeated<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut seen = HashSet::new();
    names.find(|name| name.is_empty() || !seen.insert(*name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wit::view::Kind;

    fn field(name: &str, kind: Kind) -> view::Field {
        view::Field {
            name: name.into(),
            kind,
            nullable: false,
        }
    }

    fn output(name: &str, copied: &[&str], computed: view::Schema) -> view::Output {
        view::Output {
            name: name.into(),
            copied: copied.iter().map(ToString::to_string).collect(),
            computed,
        }
    }

    fn plan(reads: view::Schema, outputs: Vec<view::Output>) -> Result<Plan, PlanError> {
        let items = "Array(Tuple(n UInt8, text String))".parse().unwrap();
        let source = [
            Field::new("id", Type::UInt(64)),
            Field::new("items", items),
            Field::new("_topic", Type::String),
        ];
        Plan::new(&view::Plan { reads, outputs }, &source)
    }

    #[test]
    fn an_output_has_its_copied_columns_first_and_no_item_index() {
        let reads = vec![field("_topic", Kind::Text)];
        let computed = vec![field("items[]", Kind::Uint(32)), field("x", Kind::Text)];
        let outputs = vec![output("out", &["id", "items[].text"], computed)];

        let plan = plan(reads, outputs).unwrap();

        let fields = list_fields(plan.outputs()[0].fields());
        assert_eq!(fields, "id UInt64, text String, x String");
        assert_eq!(plan.needs().collect::<Vec<_>>(), [2, 0, 1]);
    }

    #[test]
    fn an_unknown_column_is_reported_with_those_that_the_stream_declares() {
        let outputs = vec![output("out", &["id"], Vec::new())];

        let error = plan(vec![field("di", Kind::Text)], outputs).unwrap_err();

        assert_eq!(
            error.to_string(),
            "it reads the column \"di\", which the stream lacks; add it to `columns`\n  \
             the stream has: id UInt64, items Array(Tuple(n UInt8, text String))"
        );
    }

    #[test]
    fn a_column_cannot_be_read_as_another_kind() {
        let outputs = vec![output("out", &["id"], Vec::new())];

        let plan = plan(vec![field("items", Kind::Uuid)], outputs);

        assert!(matches!(plan, Err(PlanError::TypeMismatch { .. })));
    }

    #[test]
    fn the_number_of_outputs_is_limited() {
        let with_outputs = |count: usize| {
            let outputs = (0..count).map(|index| output(&index.to_string(), &["id"], Vec::new()));
            plan(Vec::new(), outputs.collect())
        };

        assert!(with_outputs(0).is_err());
        assert!(with_outputs(MAX_OUTPUTS).is_ok());
        assert!(with_outputs(MAX_OUTPUTS + 1).is_err());
    }

    #[test]
    fn outputs_and_their_columns_need_distinct_names() {
        let copies_id = output("out", &["id"], Vec::new());
        let repeats_id = output("out", &["id"], vec![field("id", Kind::Text)]);

        let two_outputs = plan(Vec::new(), vec![copies_id.clone(), copies_id]);
        let two_columns = plan(Vec::new(), vec![repeats_id]);

        assert!(matches!(two_outputs, Err(PlanError::OutputName(_))));
        assert!(matches!(two_columns, Err(PlanError::ColumnName { .. })));
    }

    #[test]
    fn a_plan_that_copies_from_items_needs_the_member_and_a_u32_index() {
        for (copied, index_kind, cause) in [
            ("items[].txet", Kind::Uint(32), "member \"txet\""),
            ("itmes[].text", Kind::Uint(32), "which the stream lacks"),
            ("items[].text", Kind::Uint(64), "as the UInt32"),
        ] {
            let outputs = vec![output("out", &[copied], vec![field("items[]", index_kind)])];

            let error = plan(Vec::new(), outputs).unwrap_err().to_string();

            assert!(error.contains(cause), "{error}");
        }
    }
}
