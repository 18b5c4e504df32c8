//! Avro's schema resolution: one schema that takes the writer's bytes, and gives the reader's names and defaults.
//!
//! Both schemas are parsed into one list of nodes. Each pair of a writer's record and a reader's then
//! becomes one new node. Those pairs are kept in a map and a work list, so that a record inside itself
//! ends, and a long chain of records takes no stack. A type that only one side has is resolved against
//! itself.
//!
//! What the specification calls an error fails a message only if a column takes that value.

use std::collections::HashMap;

use super::default;
use super::fields::{gives_every_value, match_fields};
use super::parse::{parse, parse_into};
use super::schema::{Node, NodeId, RecordField, Schema};
use crate::document::error::UnresolvedError;
use crate::plan::coverage::{
    MessageTypeError, NamedNode, is_same_type, missing_column_error, type_with_all_columns,
};
use crate::plan::routing::Plan;
use crate::spec::SchemaFile;
use crate::spec::compile_error::{CompileError, CompileErrorKind};

/// A container brings its own schema, so this bounds the time and the memory that one message can ask
/// for here. A step is a comparison, or [`BYTES_PER_STEP`] of memory.
const MAX_STEPS: usize = 2_000_000;
const BYTES_PER_STEP: usize = 16;
const STEPS_PER_FIELD: usize = 8;
const STEPS_PER_SYMBOL: usize = 2;

/// What the config says of the reader.
pub(super) struct ReaderSchema {
    /// With none, each message is read as it was written.
    pub files: Vec<SchemaFile>,
    /// The name of the only record that the stream reads.
    pub record: Option<String>,
    /// Whether the columns are declared, and not implied by this schema.
    pub has_declared_columns: bool,
    pub is_lenient: bool,
}

impl ReaderSchema {
    /// Whether it is only a subject's newest schema, which nobody chose, and which a writer may be ahead of.
    fn is_registered(&self) -> bool {
        self.files.first().is_some_and(SchemaFile::is_registered)
    }

    /// Whether the config leaves open which types the stream reads, so that only its columns tell.
    fn leaves_type_open(&self) -> bool {
        self.is_registered() && self.has_declared_columns && self.record.is_none()
    }
}

pub(super) fn resolve(
    writer_files: &[SchemaFile],
    config: &ReaderSchema,
    plan: &Plan,
) -> Result<Schema, CompileError> {
    let mut schema = parse(writer_files)?;
    let writer = schema.root();
    let mut reader = writer;
    if !config.files.is_empty() {
        reader = parse_into(&mut schema, &config.files)?;
    }
    if let Some(name) = &config.record
        && let Some(record) = schema.record_named(reader, name)
    {
        reader = record;
    }

    let mut resolver = Resolver {
        config,
        schema,
        node_of_pair: HashMap::new(),
        pending_records: Vec::new(),
        steps_left: MAX_STEPS,
    };
    let root = resolver.resolve_root(writer, reader, plan)?;
    while let Some((pair, node)) = resolver.pending_records.pop() {
        resolver.complete_record(pair, node)?;
    }

    let mut schema = resolver.schema;
    schema.set_root(root);
    reject_branches_that_lack_columns(&mut schema, plan);
    Ok(schema)
}

/// Where the root is a union of records, rejects those that the columns are not meant for.
fn reject_branches_that_lack_columns(schema: &mut Schema, plan: &Plan) {
    let mut branches = Vec::new();
    for node in schema.alternatives(schema.root()) {
        if let Node::Branch { name, .. } = &schema[node] {
            branches.push(NamedNode { name, node });
        }
    }
    let Some(meant) = type_with_all_columns(schema, &branches, plan) else {
        return;
    };

    let mut rejected = Vec::new();
    for branch in &branches {
        if let Some(error) = missing_column_error(schema, *branch, meant, plan) {
            rejected.push((branch.node, error));
        }
    }
    for (node, error) in rejected {
        schema[node] = Node::Rejected { error };
    }
}

/// A writer's record or enum, and the reader's that it is read as.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Pair {
    writer: NodeId,
    reader: NodeId,
}

/// How many records the writer's schema allows at one place.
#[derive(Clone, Copy, PartialEq)]
enum WriterRecords {
    AtMostOne,
    Several,
}

/// Its `resolve_` methods each return the node that reads a writer's type as a reader's.
struct Resolver<'a> {
    config: &'a ReaderSchema,
    schema: Schema,
    node_of_pair: HashMap<Pair, NodeId>,
    /// The pairs of records whose node is still a placeholder.
    pending_records: Vec<(Pair, NodeId)>,
    steps_left: usize,
}

impl Resolver<'_> {
    /// A whole message must be of the reader's type by name, since the same fields can mean something else.
    fn resolve_root(
        &mut self,
        writer: NodeId,
        reader: NodeId,
        plan: &Plan,
    ) -> Result<NodeId, CompileError> {
        let records = self.writer_records(writer);
        let mut branches = Vec::new();
        for alternative in self.schema.alternatives(writer) {
            self.spend(self.schema.alternatives(reader).len())?;
            let branch = match self.other_type_error(alternative, reader) {
                Some(_) if self.config.leaves_type_open() => {
                    self.resolve_by_columns(alternative, reader, plan)?
                }
                Some(error) if !self.config.is_lenient => self.add(Node::Rejected { error })?,
                _ => self.resolve_alternative(alternative, reader, records)?,
            };
            branches.push(branch);
        }

        match self.schema[writer] {
            Node::Union(_) => self.add(Node::Union(branches)),
            _ => Ok(branches[0]),
        }
    }

    /// Why a whole message is rejected, if it is a record of a name that the stream does not read.
    fn other_type_error(&self, writer: NodeId, reader: NodeId) -> Option<MessageTypeError> {
        let Node::Record { name, .. } = &self.schema[writer] else {
            return None;
        };
        let mut readers = self.schema.records(reader);
        if let Some(wanted) = &self.config.record {
            readers.retain(|reader| is_same_type(&reader.name.full, wanted));
            if readers.is_empty() && !is_same_type(&name.full, wanted) {
                return Some(MessageTypeError::not_read(&name.full, &[wanted]));
            }
        }
        if readers.is_empty() || readers.iter().any(|reader| reader.name.reads(name)) {
            return None;
        }

        let wanted: Vec<&str> = readers
            .iter()
            .map(|reader| reader.name.full.as_str())
            .collect();
        Some(MessageTypeError::not_read(&name.full, &wanted))
    }

    /// A stream may take the columns that several types share. A record of another name is then read
    /// as it was written, unless it lacks a column.
    fn resolve_by_columns(
        &mut self,
        writer: NodeId,
        reader: NodeId,
        plan: &Plan,
    ) -> Result<NodeId, CompileError> {
        if let Some(meant) = type_with_all_columns(&self.schema, &self.named_records(reader), plan)
            && let [written] = self.named_records(writer)[..]
            && let Some(error) = missing_column_error(&self.schema, written, meant, plan)
        {
            return self.add(Node::Rejected { error });
        }
        self.resolve_records(writer, writer)
    }

    /// For any two types, of which either may be a union.
    fn resolve_type(&mut self, writer: NodeId, reader: NodeId) -> Result<NodeId, CompileError> {
        if !matches!(self.schema[writer], Node::Union(_)) {
            return self.resolve_alternative(writer, reader, WriterRecords::AtMostOne);
        }

        let records = self.writer_records(writer);
        let mut branches = Vec::new();
        for branch in self.schema.alternatives(writer) {
            branches.push(self.resolve_alternative(branch, reader, records)?);
        }
        self.add(Node::Union(branches))
    }

    /// For one of the writer's alternatives, against the reader's type or the branch of it that fits.
    ///
    /// A scalar is given as it was written, and the column's own rules judge it.
    fn resolve_alternative(
        &mut self,
        writer: NodeId,
        reader: NodeId,
        records: WriterRecords,
    ) -> Result<NodeId, CompileError> {
        let readers = self.schema.alternatives(reader);
        self.spend(readers.len())?;

        let mut reader_nodes = readers.iter().map(|reader| &self.schema[*reader]);
        match self.schema[writer] {
            Node::Null => self.resolve_null(writer, &readers),
            Node::Record { .. } => self.resolve_record_by_name(writer, reader, records),
            Node::Enum { .. } => self.resolve_enum(writer, &readers),
            Node::Array(item) => {
                let read_as = reader_nodes.find_map(|node| match node {
                    Node::Array(item) => Some(*item),
                    _ => None,
                });
                let item = self.resolve_type(item, read_as.unwrap_or(item))?;
                self.add(Node::Array(item))
            }
            Node::Map(value) => {
                let read_as = reader_nodes.find_map(|node| match node {
                    Node::Map(value) => Some(*value),
                    _ => None,
                });
                let value = self.resolve_type(value, read_as.unwrap_or(value))?;
                self.add(Node::Map(value))
            }
            // The specification forbids a union directly in a union, so it gives no rule for one.
            Node::Union(_) => self.resolve_type(writer, writer),
            _ => Ok(writer),
        }
    }

    fn resolve_null(&mut self, writer: NodeId, readers: &[NodeId]) -> Result<NodeId, CompileError> {
        let is_null = |reader: &NodeId| matches!(self.schema[*reader], Node::Null);
        if self.config.is_lenient || self.config.is_registered() || readers.iter().any(is_null) {
            return Ok(writer);
        }

        self.add(Node::UnresolvedNull {
            error: UnresolvedError::UnexpectedNull,
        })
    }

    /// Replaces each symbol that the reader's enum lacks with its default. Without one, symbols are kept.
    fn resolve_enum(&mut self, writer: NodeId, readers: &[NodeId]) -> Result<NodeId, CompileError> {
        let Node::Enum { name, symbols, .. } = &self.schema[writer] else {
            return Ok(writer);
        };
        if self.config.is_registered() {
            return Ok(writer);
        }

        for &reader in readers {
            let Node::Enum {
                name: reader_name,
                symbols: known_symbols,
                default: Some(default),
            } = &self.schema[reader]
            else {
                continue;
            };
            if reader == writer || !reader_name.reads(name) {
                continue;
            }
            let pair = Pair { writer, reader };
            if let Some(node) = self.node_of_pair.get(&pair) {
                return Ok(*node);
            }

            let resolved = Node::Enum {
                name: name.clone(),
                symbols: replace_unknown(symbols, known_symbols, default),
                default: None,
            };
            self.spend(symbols.len() * STEPS_PER_SYMBOL)?;
            let node = self.add(resolved)?;
            self.node_of_pair.insert(pair, node);
            return Ok(node);
        }
        Ok(writer)
    }

    /// Finds which of the reader's records a writer's record is read as.
    fn resolve_record_by_name(
        &mut self,
        writer: NodeId,
        reader: NodeId,
        records: WriterRecords,
    ) -> Result<NodeId, CompileError> {
        let [written] = self.schema.records(writer)[..] else {
            return Ok(writer);
        };
        let readers = self.schema.records(reader);
        let exact = readers
            .iter()
            .find(|reader| reader.name.full == written.name.full);
        let similar = readers
            .iter()
            .find(|reader| reader.name.reads(written.name));
        let named = exact.or(similar).copied();

        match readers[..] {
            [] if records == WriterRecords::AtMostOne => self.resolve_records(writer, writer),
            [only] if named.is_some() || self.config.is_lenient => {
                self.resolve_records(writer, only.node)
            }
            [only] => {
                let error = UnresolvedError::OtherRecord {
                    written: written.name.full.clone(),
                    wanted: only.name.full.clone(),
                };
                self.resolve_renamed_record(writer, only.node, records, error)
            }
            // One of several, which keeps its name so that a path can tell them apart.
            _ => {
                let read_as = named.unwrap_or(written);
                let name = read_as.name.full.clone();
                let record = self.resolve_records(writer, read_as.node)?;
                self.add(Node::Branch { name, record })
            }
        }
    }

    /// For a record whose name is not the reader's. Its place says what it is, as long as it can be
    /// nothing else and no value has to be made up. Otherwise it is unresolved, with this `error`.
    fn resolve_renamed_record(
        &mut self,
        writer: NodeId,
        reader: NodeId,
        records: WriterRecords,
        error: UnresolvedError,
    ) -> Result<NodeId, CompileError> {
        self.spend(self.field_count(Pair { writer, reader }))?;
        if records == WriterRecords::AtMostOne
            && gives_every_value(self.schema.fields(writer), self.schema.fields(reader))
        {
            return self.resolve_records(writer, reader);
        }

        let as_written = self.resolve_records(writer, writer)?;
        self.add(Node::Unresolved {
            node: Some(as_written),
            error,
        })
    }

    /// The node for this pair of records. If it is new, [`Resolver::complete_record`] fills it in later.
    fn resolve_records(&mut self, writer: NodeId, reader: NodeId) -> Result<NodeId, CompileError> {
        let pair = Pair { writer, reader };
        if let Some(node) = self.node_of_pair.get(&pair) {
            return Ok(*node);
        }

        let placeholder = self.add(Node::Null)?;
        self.node_of_pair.insert(pair, placeholder);
        self.pending_records.push((pair, placeholder));
        Ok(placeholder)
    }

    /// Gives `node` the writer's fields in their order, and then those that only the reader has.
    fn complete_record(&mut self, pair: Pair, node: NodeId) -> Result<(), CompileError> {
        self.spend(self.field_count(pair) * STEPS_PER_FIELD)?;
        let writers = self.schema.fields(pair.writer).to_vec();
        let readers = self.schema.fields(pair.reader).to_vec();

        // A field that the reader lacks is read as it was written.
        let mut read_as: Vec<&RecordField> = writers.iter().collect();
        let mut added_fields = Vec::new();
        for (field, position) in readers.iter().zip(match_fields(&writers, &readers)) {
            if let Some(position) = position {
                read_as[position] = field;
            } else if let Some(node) = self.resolve_missing_field(field)? {
                added_fields.push(resolved_field(&field.name, node));
            }
        }

        let mut fields = Vec::new();
        for (written, read_as) in writers.iter().zip(read_as) {
            let node = self.resolve_type(written.node, read_as.node)?;
            fields.push(resolved_field(&read_as.name, node));
        }
        fields.extend(added_fields);

        if let Node::Record { name, .. } = &self.schema[pair.reader] {
            let name = name.clone();
            self.schema[node] = Node::Record { name, fields };
        }
        Ok(())
    }

    /// For a field that only the reader has. `None` if it is left out, as a missing key is in JSON.
    fn resolve_missing_field(
        &mut self,
        field: &RecordField,
    ) -> Result<Option<NodeId>, CompileError> {
        if let Some(json) = &field.default
            && let Some(bytes) = default::encode(&self.schema, field.node, json)
        {
            let node = self.resolve_type(field.node, field.node)?;
            return self.add(Node::Constant { node, bytes }).map(Some);
        }
        if self.config.is_lenient {
            return Ok(None);
        }

        let error = UnresolvedError::MissingField {
            field: field.name.clone(),
        };
        let unresolved = if self.config.is_registered() {
            Node::UnresolvedNull { error }
        } else {
            Node::Unresolved { node: None, error }
        };
        self.add(unresolved).map(Some)
    }

    fn writer_records(&self, writer: NodeId) -> WriterRecords {
        if self.schema.has_several_records(writer) {
            WriterRecords::Several
        } else {
            WriterRecords::AtMostOne
        }
    }

    fn named_records(&self, node: NodeId) -> Vec<NamedNode<'_, NodeId>> {
        let records = self.schema.records(node).into_iter();
        let named = records.map(|record| NamedNode {
            name: &record.name.full,
            node: record.node,
        });
        named.collect()
    }

    fn field_count(&self, pair: Pair) -> usize {
        self.schema.fields(pair.writer).len() + self.schema.fields(pair.reader).len()
    }

    /// Adds a node to the schema, and pays for its memory.
    fn add(&mut self, node: Node) -> Result<NodeId, CompileError> {
        let heap_bytes = match &node {
            Node::Branch { name, .. } => name.len(),
            // An error's text is a bound on the names that it holds.
            Node::Unresolved { error, .. } | Node::UnresolvedNull { error } => {
                error.to_string().len()
            }
            Node::Rejected { error } => error.to_string().len(),
            Node::Constant { bytes, .. } => bytes.len(),
            _ => 0,
        };
        self.spend((size_of::<Node>() + heap_bytes) / BYTES_PER_STEP)?;
        Ok(self.schema.add(node))
    }

    fn spend(&mut self, steps: usize) -> Result<(), CompileError> {
        if steps > self.steps_left {
            return Err(CompileErrorKind::TooLargeToResolve.into());
        }
        self.steps_left -= steps;
        Ok(())
    }
}

fn replace_unknown(symbols: &[String], known: &[String], default: &str) -> Vec<String> {
    let mut replaced = Vec::new();
    for symbol in symbols {
        if known.contains(symbol) {
            replaced.push(symbol.clone());
        } else {
            replaced.push(default.to_owned());
        }
    }
    replaced
}

fn resolved_field(name: &str, node: NodeId) -> RecordField {
    RecordField {
        name: name.into(),
        node,
        aliases: Vec::new(),
        default: None,
    }
}
