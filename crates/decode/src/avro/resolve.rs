//! Avro's schema resolution: one schema that takes the writer's bytes, and gives the reader's names and defaults.
//!
//! Each pair of a writer's record and a reader's becomes one new node. Those pairs are kept in a map and a work list, so
//! that a record inside itself ends, and a long chain of records takes no stack. A type that only one side has is
//! resolved against itself. What the specification calls an error fails a message only if a column takes that value.

use std::collections::HashMap;

use super::default;
use super::schema::{Name, Node, RecordField, Schema};
use crate::SchemaFile;
use crate::outline::{lacks_columns_of, other_type, type_with_all_columns, unqualified};
use crate::plan::Plan;
use crate::registry::CompileError;

/// A container brings its own schema, so this bounds the time and the memory that one message can ask for here.
/// A step is a comparison, or about 16 bytes.
const MAX_STEPS: usize = 2_000_000;
const STEPS_FOR_FIELD: usize = 8;

/// What the config says of the reader.
pub(super) struct ReaderSchema {
    /// With none, each message is read as it was written.
    pub files: Vec<SchemaFile>,
    /// The name of the only record that the stream reads.
    pub record: Option<String>,
    pub has_declared_columns: bool,
    pub is_lenient: bool,
}

impl ReaderSchema {
    /// Whether it is only a subject's newest schema, which nobody chose, and which a writer may be ahead of.
    fn is_registered(&self) -> bool {
        self.files.first().is_some_and(SchemaFile::is_registered)
    }
}

type Resolved = Result<usize, CompileError>;

struct Resolver<'a> {
    config: &'a ReaderSchema,
    schema: Schema,
    /// The node that is made for each pair of a writer's record or enum and a reader's.
    made: HashMap<(usize, usize), usize>,
    unresolved_records: Vec<(usize, usize)>,
    steps_left: usize,
}

pub(super) fn resolve(
    writer: &[SchemaFile],
    reader: &ReaderSchema,
    plan: &Plan,
) -> Result<Schema, CompileError> {
    let mut schema = Schema::parse(writer)?;
    let writer_root = schema.root;
    let mut reader_root = writer_root;
    if !reader.files.is_empty() {
        reader_root = schema.add_files(&reader.files)?;
    }
    if let Some(name) = &reader.record {
        reader_root = schema
            .record_named(reader_root, name)
            .unwrap_or(reader_root);
    }
    let mut resolver = Resolver {
        config: reader,
        schema,
        made: HashMap::new(),
        unresolved_records: Vec::new(),
        steps_left: MAX_STEPS,
    };
    let root = resolver.root(writer_root, reader_root, plan)?;
    while let Some((writer, reader)) = resolver.unresolved_records.pop() {
        resolver.fill_record(writer, reader)?;
    }
    let mut schema = resolver.schema;
    schema.root = root;
    refuse_other_branches(&mut schema, plan);
    Ok(schema)
}

/// Where the root is a union of records, refuses those that the columns are not for.
fn refuse_other_branches(schema: &mut Schema, plan: &Plan) {
    let mut types = Vec::new();
    for branch in schema.alternatives(schema.root) {
        if let Node::Branch { name, .. } = &schema.nodes[branch] {
            types.push((name.as_str(), branch));
        }
    }
    let Some(meant) = type_with_all_columns(schema, &types, plan) else {
        return;
    };
    let mut refusals = Vec::new();
    for &(name, branch) in &types {
        if let Some(reason) = lacks_columns_of(schema, (name, branch), meant, plan) {
            refusals.push((branch, reason));
        }
    }
    for (branch, reason) in refusals {
        schema.nodes[branch] = Node::Refused(reason);
    }
}

impl Resolver<'_> {
    fn spend(&mut self, steps: usize) -> Result<(), CompileError> {
        let left = self.steps_left.checked_sub(steps);
        self.steps_left = left.ok_or(CompileError(
            "it has too many fields and branches to resolve".into(),
        ))?;
        Ok(())
    }

    fn add(&mut self, node: Node) -> Resolved {
        let bytes = match &node {
            Node::Branch { name: text, .. }
            | Node::Unresolved { reason: text, .. }
            | Node::UnresolvedNull(text)
            | Node::Refused(text) => text.len(),
            Node::Constant { bytes, .. } => bytes.len(),
            _ => 0,
        };
        self.spend((size_of::<Node>() + bytes) / 16)?;
        self.schema.nodes.push(node);
        Ok(self.schema.nodes.len() - 1)
    }

    /// A whole message must be of the reader's type by name, since the same fields can mean something else.
    fn root(&mut self, writer: usize, reader: usize, plan: &Plan) -> Resolved {
        let config = self.config;
        let is_type_open =
            config.is_registered() && config.has_declared_columns && config.record.is_none();
        let is_one_of_several = self.schema.records(writer).len() > 1;
        let mut branches = Vec::new();
        for alternative in self.schema.alternatives(writer) {
            self.spend(self.schema.alternatives(reader).len())?;
            branches.push(match self.other_type(alternative, reader) {
                Some(_) if is_type_open => {
                    self.unless_it_lacks_columns(alternative, reader, plan)?
                }
                Some(reason) if !config.is_lenient => self.add(Node::Refused(reason))?,
                _ => self.alternative(alternative, reader, is_one_of_several)?,
            });
        }
        match self.schema.nodes[writer] {
            Node::Union(_) => self.add(Node::Union(branches)),
            _ => Ok(branches[0]),
        }
    }

    /// A stream may take the columns that several types share. Such a record is read as it was written.
    fn unless_it_lacks_columns(&mut self, writer: usize, reader: usize, plan: &Plan) -> Resolved {
        let named = |node: usize| {
            let records = self.schema.records(node).into_iter();
            Vec::from_iter(records.map(|(name, record)| (name.full.as_str(), record)))
        };
        if let Some(meant) = type_with_all_columns(&self.schema, &named(reader), plan)
            && let [written] = named(writer)[..]
            && let Some(reason) = lacks_columns_of(&self.schema, written, meant, plan)
        {
            return self.add(Node::Refused(reason));
        }
        self.record(writer, writer)
    }

    fn other_type(&self, writer: usize, reader: usize) -> Option<String> {
        let Node::Record { name, .. } = &self.schema.nodes[writer] else {
            return None;
        };
        let mut readers = self.schema.records(reader);
        if let Some(wanted) = &self.config.record {
            readers.retain(|(reader, _)| unqualified(&reader.full) == unqualified(wanted));
            if readers.is_empty() && unqualified(&name.full) != unqualified(wanted) {
                return Some(other_type(&name.full, wanted));
            }
        }
        if readers.is_empty() || readers.iter().any(|(reader, _)| reader.reads(name)) {
            return None;
        }
        let names = Vec::from_iter(readers.iter().map(|(reader, _)| reader.full.as_str()));
        Some(other_type(&name.full, &names.join(" or ")))
    }

    fn any(&mut self, writer: usize, reader: usize) -> Resolved {
        let Node::Union(branches) = &self.schema.nodes[writer] else {
            return self.alternative(writer, reader, false);
        };
        let is_one_of_several = self.schema.records(writer).len() > 1;
        let mut resolved = Vec::new();
        for branch in branches.clone() {
            resolved.push(self.alternative(branch, reader, is_one_of_several)?);
        }
        self.add(Node::Union(resolved))
    }

    /// Resolves a writer's type against the reader's, or against that branch of the reader's union which fits it.
    ///
    /// A scalar is given as it was written, and the column's own rules judge it.
    fn alternative(&mut self, writer: usize, reader: usize, is_one_of_several: bool) -> Resolved {
        let options = self.schema.alternatives(reader);
        self.spend(options.len())?;
        let nodes = &self.schema.nodes;
        let mut readers = options.iter().map(|option| &nodes[*option]);
        let takes_any_null = self.config.is_lenient || self.config.is_registered();
        match nodes[writer] {
            Node::Null if !takes_any_null && !readers.any(|node| matches!(node, Node::Null)) => {
                let reason = "it is null, and the reader's schema has no null here; make the column Nullable";
                self.add(Node::UnresolvedNull(reason.into()))
            }
            Node::Record { .. } => self.record_alternative(writer, reader, is_one_of_several),
            Node::Enum { .. } => self.enumeration(writer, &options),
            Node::Array(item) => {
                let read_as = readers.find_map(|node| match node {
                    Node::Array(item) => Some(*item),
                    _ => None,
                });
                let item = self.any(item, read_as.unwrap_or(item))?;
                self.add(Node::Array(item))
            }
            Node::Map(item) => {
                let read_as = readers.find_map(|node| match node {
                    Node::Map(item) => Some(*item),
                    _ => None,
                });
                let item = self.any(item, read_as.unwrap_or(item))?;
                self.add(Node::Map(item))
            }
            // The specification forbids a union directly in a union.
            Node::Union(_) => self.any(writer, writer),
            _ => Ok(writer),
        }
    }

    /// Gives the reader's default for each symbol that it lacks.
    fn enumeration(&mut self, writer: usize, options: &[usize]) -> Resolved {
        let Node::Enum { name, symbols, .. } = &self.schema.nodes[writer] else {
            return Ok(writer);
        };
        for &reader in options {
            let Node::Enum {
                name: read_as,
                symbols: known,
                default: Some(default),
            } = &self.schema.nodes[reader]
            else {
                continue;
            };
            if reader == writer || self.config.is_registered() || !read_as.reads(name) {
                continue;
            }
            if let Some(made) = self.made.get(&(writer, reader)) {
                return Ok(*made);
            }
            let or_default = |symbol: &String| {
                if known.contains(symbol) {
                    symbol.clone()
                } else {
                    default.clone()
                }
            };
            let node = Node::Enum {
                name: name.clone(),
                symbols: symbols.iter().map(or_default).collect(),
                default: None,
            };
            self.spend(symbols.len() * 2)?;
            let made = self.add(node)?;
            self.made.insert((writer, reader), made);
            return Ok(made);
        }
        Ok(writer)
    }

    fn record_alternative(
        &mut self,
        writer: usize,
        reader: usize,
        is_one_of_several: bool,
    ) -> Resolved {
        let [(name, _)] = self.schema.records(writer)[..] else {
            return Ok(writer);
        };
        let readers = self.schema.records(reader);
        let exact = readers.iter().find(|(reader, _)| reader.full == name.full);
        let named = exact
            .or(readers.iter().find(|(reader, _)| reader.reads(name)))
            .copied();
        if readers.len() > 1 || (readers.is_empty() && is_one_of_several) {
            let (name, read_as) = named.unwrap_or((name, writer));
            let name = name.full.clone();
            let record = self.record(writer, read_as)?;
            return self.add(Node::Branch { name, record });
        }
        let Some(&(reader_name, only)) = readers.first() else {
            return self.record(writer, writer);
        };
        if named.is_some() || self.config.is_lenient {
            return self.record(writer, only);
        }
        let reason = another_record(name, reader_name);
        self.spend(self.fields(writer).len() + self.fields(only).len())?;
        // Its place says what it is, as long as it can be nothing else and no value has to be made up.
        if !is_one_of_several && self.gives_every_value(writer, only) {
            return self.record(writer, only);
        }
        let node = Some(self.record(writer, writer)?);
        self.add(Node::Unresolved { node, reason })
    }

    fn fields(&self, record: usize) -> &[RecordField] {
        match &self.schema.nodes[record] {
            Node::Record { fields, .. } => fields,
            _ => &[],
        }
    }

    /// Whether the writer has some of the reader's fields, and all that do not default to null.
    fn gives_every_value(&self, writer: usize, reader: usize) -> bool {
        let wanted = self.fields(reader);
        let places = match_fields(self.fields(writer), wanted);
        let is_optional = |field: &RecordField| {
            field
                .default
                .as_ref()
                .is_some_and(|default| default.is_null())
        };
        places.iter().any(Option::is_some)
            && wanted
                .iter()
                .zip(&places)
                .all(|(field, place)| place.is_some() || is_optional(field))
    }

    /// The node for this pair of records, which is filled in later.
    fn record(&mut self, writer: usize, reader: usize) -> Resolved {
        if let Some(made) = self.made.get(&(writer, reader)) {
            return Ok(*made);
        }
        let made = self.add(Node::Null)?;
        self.made.insert((writer, reader), made);
        self.unresolved_records.push((writer, reader));
        Ok(made)
    }

    /// Gives it the writer's fields in their order, and then those that only the reader has.
    fn fill_record(&mut self, writer: usize, reader: usize) -> Result<(), CompileError> {
        self.spend((self.fields(writer).len() + self.fields(reader).len()) * STEPS_FOR_FIELD)?;
        let written = self.fields(writer).to_vec();
        let wanted = self.fields(reader).to_vec();
        let places = match_fields(&written, &wanted);
        let mut read_as: Vec<&RecordField> = written.iter().collect();
        let mut added = Vec::new();
        for (field, place) in wanted.iter().zip(places) {
            match place {
                Some(place) => read_as[place] = field,
                None => added.extend(self.missing_field(field)?),
            }
        }
        let mut fields = Vec::new();
        for (own, read_as) in written.iter().zip(read_as) {
            fields.push(resolved_field(
                &read_as.name,
                self.any(own.node, read_as.node)?,
            ));
        }
        fields.extend(added);
        if let Node::Record { name, .. } = &self.schema.nodes[reader] {
            let name = name.clone();
            self.schema.nodes[self.made[&(writer, reader)]] = Node::Record { name, fields };
        }
        Ok(())
    }

    fn missing_field(&mut self, field: &RecordField) -> Result<Option<RecordField>, CompileError> {
        let default = field.default.as_ref();
        let reason = format!(
            "the writer's schema has no field {:?}, and the reader's has no valid default for it; \
             add one, or set lenient = true",
            field.name
        );
        let node = match default.and_then(|json| default::encode(&self.schema, field.node, json)) {
            Some(bytes) => Node::Constant {
                node: self.any(field.node, field.node)?,
                bytes,
            },
            None if self.config.is_lenient => return Ok(None),
            None if self.config.is_registered() => Node::UnresolvedNull(reason),
            None => Node::Unresolved { node: None, reason },
        };
        Ok(Some(resolved_field(&field.name, self.add(node)?)))
    }
}

fn another_record(written: &Name, wanted: &Name) -> String {
    format!(
        "it is a {}, where the reader's schema has a {}; add an alias if that is its new name",
        written.full, wanted.full
    )
}

fn resolved_field(name: &str, node: usize) -> RecordField {
    RecordField {
        name: name.into(),
        node,
        aliases: Vec::new(),
        default: None,
    }
}

/// For each of the reader's fields, its place among the writer's. An alias never takes a field from one of that name.
fn match_fields(written: &[RecordField], wanted: &[RecordField]) -> Vec<Option<usize>> {
    let mut untaken: HashMap<&str, usize> = written
        .iter()
        .map(|field| field.name.as_str())
        .zip(0..)
        .collect();
    let mut places = Vec::from_iter(
        wanted
            .iter()
            .map(|field| untaken.remove(field.name.as_str())),
    );
    for (field, place) in wanted.iter().zip(&mut places) {
        if place.is_none() {
            *place = field
                .aliases
                .iter()
                .find_map(|alias| untaken.remove(alias.as_str()));
        }
    }
    places
}
