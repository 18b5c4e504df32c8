//! What a configured plugin reads and writes, checked against the stream.

use std::collections::HashSet;

use weirhouse_types::{Field, Strictness, Type, convertible};

use crate::schema::Wire;
use crate::wit::view;

const MAX_OUTPUTS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// Each with its source column's place.
    pub(crate) reads: Vec<(usize, Wire)>,
    pub outputs: Vec<Output>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub name: String,
    /// The copied columns, then the computed ones, less those that only hold an item's index.
    pub fields: Vec<Field>,
    pub(crate) copied: Vec<CopiedColumn>,
    pub(crate) computed: Vec<Wire>,
}

/// What the host adds to an output's rows from their origins.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct CopiedColumn {
    /// Its place in the source.
    pub column: usize,
    /// Set if it is not the whole column, but one member of one of its items.
    pub item: Option<ItemMember>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ItemMember {
    /// The place among the computed columns of the one that holds the item's index.
    pub index_column: usize,
    pub member: usize,
}

/// The place of a column that the plugin reads or copies, as `verb` says.
fn place(source: &[Field], name: &str, verb: &str) -> Result<usize, String> {
    source.iter().position(|field| field.name == name).ok_or_else(|| {
        let ordinary = source.iter().filter(|field| !field.name.starts_with('_'));
        let has = Vec::from_iter(ordinary.map(ToString::to_string)).join(", ");
        format!("it {verb} the column {name:?}, which the stream lacks; add it to `columns`\n  the stream has: {has}")
    })
}

impl CopiedColumn {
    /// `name` is a column's, or `array[].member`. Also gives the field that the output gets.
    fn parse<'a>(
        name: &str,
        source: &'a [Field],
        computed: &[Wire],
    ) -> Result<(Self, &'a Field), String> {
        let is_column = source.iter().any(|field| field.name == name);
        let Some((array, member_name)) = name.split_once("[].").filter(|_| !is_column) else {
            let column = place(source, name, "copies")?;
            return Ok((Self { column, item: None }, &source[column]));
        };
        let column = place(source, array, "copies from")?;
        let members = source[column].ty.nested_members().unwrap_or_default();
        let Some(member) = members.iter().position(|member| member.name == member_name) else {
            return Err(format!(
                "it copies the member {member_name:?} of each item of {array:?}, which has none such; add it to `columns`\n  \
                 the stream has: {}",
                source[column]
            ));
        };
        let index_field = Field::new(format!("{array}[]"), Type::UInt(32));
        let Some(index_column) = computed.iter().position(|wire| wire.field == index_field) else {
            return Err(format!(
                "it copies from the items of {array:?}, so each row needs its item's index, as the UInt32 {:?}",
                index_field.name
            ));
        };
        let item = Some(ItemMember {
            index_column,
            member,
        });
        Ok((Self { column, item }, &members[member]))
    }
}

impl Output {
    fn new(declared: &view::Output, source: &[Field]) -> Result<Self, String> {
        let name = &declared.name;
        let mut output = Self {
            name: name.clone(),
            fields: Vec::new(),
            copied: Vec::new(),
            computed: Wire::parse(&declared.computed)?,
        };
        for copied_name in &declared.copied {
            let (copied, field) = CopiedColumn::parse(copied_name, source, &output.computed)?;
            output.copied.push(copied);
            output.fields.push(field.clone());
        }
        for index in 0..output.computed.len() {
            if !output.holds_item_index(index) {
                output.fields.push(output.computed[index].field.clone());
            }
        }
        if let Some(column) = repeated(output.fields.iter().map(|field| &field.name)) {
            return Err(format!(
                "each column of the output {name:?} needs a name of its own, and {column:?} is not one"
            ));
        }
        if output.fields.is_empty() {
            return Err(format!(
                "the output {name:?} has no columns; compute or copy one"
            ));
        }
        Ok(output)
    }

    pub(crate) fn holds_item_index(&self, computed_column: usize) -> bool {
        let mut items = self.copied.iter().filter_map(|copied| copied.item);
        items.any(|item| item.index_column == computed_column)
    }
}

fn repeated<'a>(mut names: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let mut seen = HashSet::new();
    names.find(|name| name.is_empty() || !seen.insert(*name))
}

impl Plan {
    #[doc(hidden)]
    pub fn new(plan: &view::Plan, source: &[Field]) -> Result<Self, String> {
        let reads = Wire::parse(&plan.reads)?.into_iter().map(|wire| {
            let wanted = &wire.field;
            let at = place(source, &wanted.name, "reads")?;
            convertible(&source[at].ty, &wanted.ty, Strictness::SameKind).map_err(|cause| {
                format!("{cause}; change one side\n  the plugin reads: {wanted}\n  the stream has:   {}", source[at])
            })?;
            Ok((at, wire))
        });
        if !(1..=MAX_OUTPUTS).contains(&plan.outputs.len()) {
            return Err(format!(
                "it has {} outputs, and may have from 1 to {MAX_OUTPUTS}",
                plan.outputs.len()
            ));
        }
        if let Some(name) = repeated(plan.outputs.iter().map(|output| &output.name)) {
            return Err(format!(
                "each output needs a name of its own, and {name:?} is not one"
            ));
        }
        let outputs = plan
            .outputs
            .iter()
            .map(|output| Output::new(output, source));
        Ok(Self {
            reads: reads.collect::<Result<_, String>>()?,
            outputs: outputs.collect::<Result<_, String>>()?,
        })
    }

    /// The columns that enter the sandbox, as the plugin sees them.
    pub fn reads(&self) -> impl Iterator<Item = &Field> {
        self.reads.iter().map(|(_, wire)| &wire.field)
    }

    /// The places of all source columns that it reads or copies.
    pub fn needs(&self) -> impl Iterator<Item = usize> {
        self.reads.iter().map(|read| read.0).chain(
            self.outputs
                .iter()
                .flat_map(|output| output.copied.iter().map(|copied| copied.column)),
        )
    }
}
