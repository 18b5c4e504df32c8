//! What a configured plugin reads and writes, checked against the stream.

use std::collections::HashSet;

use weirhouse_types::{Field, Strictness, convertible};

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
    /// The copied columns, then the computed ones.
    pub fields: Vec<Field>,
    /// The places of the copied columns in the source.
    pub copied: Vec<usize>,
    pub(crate) computed: Vec<Wire>,
}

fn repeated<'a>(mut names: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let mut seen = HashSet::new();
    names.find(|name| name.is_empty() || !seen.insert(*name))
}

impl Plan {
    #[doc(hidden)]
    pub fn new(plan: &view::Plan, source: &[Field]) -> Result<Self, String> {
        let place = |name: &str, verb: &str| {
            source.iter().position(|field| field.name == name).ok_or_else(|| {
                let ordinary = source.iter().filter(|field| !field.name.starts_with('_')).map(ToString::to_string);
                let has = ordinary.collect::<Vec<_>>().join(", ");
                format!("it {verb} the column {name:?}, which the stream lacks; add it to `columns`\n  the stream has: {has}")
            })
        };
        let reads = Wire::parse(&plan.reads)?.into_iter().map(|wire| {
            let (wanted, at) = (&wire.field, place(&wire.field.name, "reads")?);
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
        let outputs = plan.outputs.iter().map(|view::Output { name, computed, copied }| {
            let copied = copied.iter().map(|name| place(name, "copies")).collect::<Result<Vec<_>, _>>()?;
            let computed = Wire::parse(computed)?;
            let fields = copied.iter().map(|at| &source[*at]).chain(computed.iter().map(|wire| &wire.field));
            let fields: Vec<Field> = fields.cloned().collect();
            match repeated(fields.iter().map(|field| &field.name)) {
                Some(column) => Err(format!(
                    "each column of the output {name:?} needs a name of its own, and {column:?} is not one"
                )),
                None if fields.is_empty() => Err(format!("the output {name:?} has no columns; compute or copy one")),
                None => Ok(Output { name: name.clone(), fields, copied, computed }),
            }
        });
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
                .flat_map(|output| output.copied.iter().copied()),
        )
    }
}
