//! Avro's schema resolution: one schema that takes the writer's bytes, and gives the reader's names and defaults.
//!
//! Each pair of a writer's node and a reader's becomes one new node. Pairs are kept in a map and a work list, so that a
//! record inside itself ends, and a long chain of records takes no stack. A node that only one side has is resolved
//! against itself. What the specification calls an error fails a message only if a column takes that value.

use std::collections::HashMap;

use super::default;
use super::schema::{Logical, Name, Node, RecordField, Schema};
use crate::SchemaFile;
use crate::outline::{lacks_columns_of, other_type, type_with_all_columns, unqualified};
use crate::plan::Plan;
use crate::registry::CompileError;

const MAX_PAIRS: usize = 1_000_000;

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

struct Resolver<'a> {
    config: &'a ReaderSchema,
    schema: Schema,
    /// The node that is made for each pair of a writer's node and a reader's.
    made: HashMap<(usize, usize), usize>,
    unresolved_pairs: Vec<(usize, usize)>,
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
        schema,
        made: HashMap::new(),
        unresolved_pairs: Vec::new(),
        config: reader,
    };
    let root = resolver.root(writer_root, reader_root, plan);
    resolver.finish_pairs()?;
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
    fn add(&mut self, node: Node) -> usize {
        self.schema.nodes.push(node);
        self.schema.nodes.len() - 1
    }

    /// The node for this pair, which is filled in later.
    fn pair(&mut self, writer: usize, reader: usize) -> usize {
        if let Some(known) = self.made.get(&(writer, reader)) {
            return *known;
        }
        let node = self.add(Node::Null);
        self.made.insert((writer, reader), node);
        self.unresolved_pairs.push((writer, reader));
        node
    }

    fn finish_pairs(&mut self) -> Result<(), CompileError> {
        while let Some((writer, reader)) = self.unresolved_pairs.pop() {
            if self.schema.nodes.len() > MAX_PAIRS {
                return Err(CompileError(format!(
                    "it gives over {MAX_PAIRS} types when resolved"
                )));
            }
            let node = self.any(writer, reader);
            let index = self.made[&(writer, reader)];
            self.schema.nodes[index] = node;
        }
        Ok(())
    }

    /// A whole message must be of the reader's type by name, since the same fields can mean something else.
    fn root(&mut self, writer: usize, reader: usize, plan: &Plan) -> usize {
        let config = self.config;
        let is_type_open =
            config.is_registered() && config.has_declared_columns && config.record.is_none();
        let is_one_of_several = self.schema.records(writer).len() > 1;
        let mut branches = Vec::new();
        for alternative in self.schema.alternatives(writer) {
            let node = match self.other_type(alternative, reader) {
                Some(_) if is_type_open => self.unless_it_lacks_columns(alternative, reader, plan),
                Some(reason) if !config.is_lenient => Node::Refused(reason),
                _ => self.alternative(alternative, reader, is_one_of_several),
            };
            branches.push(self.add(node));
        }
        match self.schema.nodes[writer] {
            Node::Union(_) => self.add(Node::Union(branches)),
            _ => branches[0],
        }
    }

    /// A stream may take the columns that several types share. Such a record is read as it was written.
    fn unless_it_lacks_columns(&mut self, writer: usize, reader: usize, plan: &Plan) -> Node {
        let named = |node: usize| {
            let records = self.schema.records(node).into_iter();
            Vec::from_iter(records.map(|(name, record)| (name.full.as_str(), record)))
        };
        if let Some(meant) = type_with_all_columns(&self.schema, &named(reader), plan)
            && let [written] = named(writer)[..]
            && let Some(reason) = lacks_columns_of(&self.schema, written, meant, plan)
        {
            return Node::Refused(reason);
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

    fn any(&mut self, writer: usize, reader: usize) -> Node {
        let Node::Union(branches) = self.schema.nodes[writer].clone() else {
            return self.alternative(writer, reader, false);
        };
        let is_one_of_several = self.schema.records(writer).len() > 1;
        let mut resolved = Vec::new();
        for branch in branches {
            let node = self.alternative(branch, reader, is_one_of_several);
            resolved.push(self.add(node));
        }
        Node::Union(resolved)
    }

    /// Resolves a writer's type against the reader's, or against that branch of the reader's union which fits it.
    ///
    /// Where none fits, the value is given as it was written, and the column's own rules judge it.
    fn alternative(&mut self, writer: usize, reader: usize, is_one_of_several: bool) -> Node {
        let options = self.schema.alternatives(reader);
        let nodes = &self.schema.nodes;
        let mut readers = options.iter().map(|option| &nodes[*option]);
        match nodes[writer].clone() {
            Node::Null if !self.config.is_lenient && !readers.any(|node| matches!(node, Node::Null)) => {
                Node::UnresolvedNull("it is null, and the reader's schema has no null here; make the column Nullable".into())
            }
            Node::Record { name, .. } => self.record_alternative(writer, &name, reader, is_one_of_several),
            Node::Enum { name, symbols, .. } => self.enumeration(name, symbols, &options),
            Node::Array(item) => {
                let read_as = readers.find_map(|node| match node {
                    Node::Array(item) => Some(*item),
                    _ => None,
                });
                Node::Array(self.pair(item, read_as.unwrap_or(item)))
            }
            Node::Map(item) => {
                let read_as = readers.find_map(|node| match node {
                    Node::Map(item) => Some(*item),
                    _ => None,
                });
                Node::Map(self.pair(item, read_as.unwrap_or(item)))
            }
            // The specification forbids a union directly in a union.
            Node::Union(_) => self.any(writer, writer),
            scalar => with_readers_meaning(scalar, &Vec::from_iter(readers)),
        }
    }

    fn enumeration(&self, name: Name, mut symbols: Vec<String>, options: &[usize]) -> Node {
        for option in options {
            let Node::Enum {
                name: read_as,
                symbols: known,
                default: Some(default),
            } = &self.schema.nodes[*option]
            else {
                continue;
            };
            if !self.config.is_registered() && read_as.reads(&name) {
                for symbol in symbols.iter_mut().filter(|symbol| !known.contains(symbol)) {
                    symbol.clone_from(default);
                }
                break;
            }
        }
        Node::Enum {
            name,
            symbols,
            default: None,
        }
    }

    fn record_alternative(
        &mut self,
        writer: usize,
        name: &Name,
        reader: usize,
        is_one_of_several: bool,
    ) -> Node {
        let readers = self.schema.records(reader);
        let exact = readers.iter().find(|(reader, _)| reader.full == name.full);
        let named = exact.or(readers.iter().find(|(reader, _)| reader.reads(name)));
        if readers.len() > 1 || (readers.is_empty() && is_one_of_several) {
            let (name, read_as) = named.map_or((name, writer), |(name, record)| (*name, *record));
            let name = name.full.clone();
            let record = self.record(writer, read_as);
            return Node::Branch {
                name,
                record: self.add(record),
            };
        }
        let Some(&(reader_name, only)) = readers.first() else {
            return self.record(writer, writer);
        };
        // Its place says what it is, as long as it can be nothing else and no field has to be made up.
        let is_renamed = !is_one_of_several && self.has_every_field(writer, only);
        if named.is_some() || is_renamed || self.config.is_lenient {
            return self.record(writer, only);
        }
        let reason = format!(
            "it is a {}, where the reader's schema has a {}; add an alias if that is its new name",
            name.full, reader_name.full
        );
        let as_written = self.record(writer, writer);
        Node::Unresolved {
            node: Some(self.add(as_written)),
            reason,
        }
    }

    fn fields(&self, record: usize) -> &[RecordField] {
        match &self.schema.nodes[record] {
            Node::Record { fields, .. } => fields,
            _ => &[],
        }
    }

    fn has_every_field(&self, writer: usize, reader: usize) -> bool {
        !match_fields(self.fields(writer), self.fields(reader)).contains(&None)
    }

    /// The writer's fields in their order, and then those that only the reader has.
    fn record(&mut self, writer: usize, reader: usize) -> Node {
        let written = self.fields(writer).to_vec();
        let wanted = self.fields(reader).to_vec();
        let places = match_fields(&written, &wanted);
        let mut read_as: Vec<&RecordField> = written.iter().collect();
        let mut added = Vec::new();
        for (field, place) in wanted.iter().zip(places) {
            match place {
                Some(place) => read_as[place] = field,
                None => added.extend(self.missing_field(field)),
            }
        }
        let mut fields = Vec::new();
        for (own, read_as) in written.iter().zip(read_as) {
            fields.push(resolved_field(
                &read_as.name,
                self.pair(own.node, read_as.node),
            ));
        }
        fields.extend(added);
        match &self.schema.nodes[reader] {
            Node::Record { name, .. } => Node::Record {
                name: name.clone(),
                fields,
            },
            other => other.clone(),
        }
    }

    fn missing_field(&mut self, field: &RecordField) -> Option<RecordField> {
        let default = field.default.as_ref();
        let reason = format!(
            "the writer's schema has no field {:?}, and the reader's has no valid default for it; \
             add one, or set lenient = true",
            field.name
        );
        let node = match default.and_then(|json| default::encode(&self.schema, field.node, json)) {
            Some(bytes) => Node::Constant {
                node: self.pair(field.node, field.node),
                bytes,
            },
            None if self.config.is_lenient => return None,
            None if self.config.is_registered() => Node::UnresolvedNull(reason),
            None => Node::Unresolved { node: None, reason },
        };
        Some(resolved_field(&field.name, self.add(node)))
    }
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

/// A plain number, or plain bytes, take the logical type that the reader has since given them.
fn with_readers_meaning(writer: Node, readers: &[&Node]) -> Node {
    let is_same_kind =
        |reader: &&&Node| std::mem::discriminant(**reader) == std::mem::discriminant(&writer);
    let of_same_kind = readers.iter().filter(is_same_kind);
    for reader in of_same_kind.chain(readers) {
        match (&writer, reader) {
            (Node::Int(Logical::None), Node::Int(_))
            | (Node::Int(Logical::None) | Node::Long(Logical::None), Node::Long(_))
            | (Node::Bytes(Logical::None), Node::Bytes(_)) => return (*reader).clone(),
            _ => {}
        }
    }
    writer
}
