//! Avro: one bare datum, one behind a registry's header or its schema's fingerprint, or a container file.

mod container;
mod default;
mod direct;
mod read;
mod resolve;
mod schema;
mod single_object;
mod types;

use std::sync::{Arc, Mutex, PoisonError};

use container::Container;
use direct::DirectPlan;
use read::{binary, invalid, sized};
use resolve::{ReaderSchema, resolve};
use schema::{Node, Schema};
use weirhouse_types::{Field, Refusal, Type};

use crate::format::Rows;
use crate::outline::{Inside, Outline, ensure_columns_are_named};
use crate::plan::Plan;
use crate::registry::{CompileError, Compiled, Stop};
use crate::source::Outcome;
use crate::tape::Tape;
use crate::{Format, Layout, SchemaFile, SchemaLookup, SpecError};

pub(crate) struct Avro {
    reader: ReaderSchema,
    /// The reader's schema as it is written, which gives the columns.
    written: Option<Schema>,
    /// The same, for reading the messages that bring no schema.
    own: Option<OwnSchema>,
    registry: Option<Compiled<Resolved>>,
    /// The schema of the last container, with its text.
    last_container: Mutex<Option<(Vec<u8>, Arc<Resolved>)>>,
}

struct OwnSchema {
    resolved: Resolved,
    single_object_header: Vec<u8>,
}

/// A writer's schema, made ready for the stream's columns.
struct Resolved {
    schema: Schema,
    direct: Option<DirectPlan>,
}

impl Resolved {
    fn new(
        writer: &[SchemaFile],
        reader: &ReaderSchema,
        plan: &Plan,
    ) -> Result<Self, CompileError> {
        let schema = resolve(writer, reader, plan)?;
        Ok(Self {
            direct: DirectPlan::new(&schema, &plan.route),
            schema,
        })
    }
}

fn in_schema(error: CompileError) -> SpecError {
    SpecError::new(&["schema"], error)
}

impl Avro {
    pub fn new(
        layout: &Layout,
        is_lenient: bool,
        lookup: Option<SchemaLookup>,
    ) -> Result<Self, SpecError> {
        let mut reader = ReaderSchema {
            files: layout.schema.clone(),
            record: layout.message.clone(),
            has_declared_columns: layout.columns.is_some(),
            is_lenient,
        };
        let mut written = None;
        if let Some(main) = layout.schema.first() {
            let mut schema = Schema::parse(&layout.schema).map_err(in_schema)?;
            let named = reader
                .record
                .as_deref()
                .map(|name| schema.record_named(schema.root, name));
            match named {
                // In a topic of several types, the subject's newest schema can be of any of them.
                Some(None) if main.is_registered() => reader.files.clear(),
                Some(None) => {
                    return Err(SpecError::new(
                        &["message"],
                        "`message` names no record at the top of the schema",
                    ));
                }
                _ => {
                    schema.root = named.flatten().unwrap_or(schema.root);
                    written = Some(schema);
                }
            }
        }
        Ok(Self {
            reader,
            written,
            own: None,
            registry: lookup.map(|lookup| Compiled::new(Format::Avro, lookup)),
            last_container: Mutex::default(),
        })
    }

    pub fn columns(&self) -> Option<Vec<Field>> {
        self.written.as_ref().map(Schema::columns)
    }

    /// A map or a union of records is an object, like a record, but a lone column can be meant for all of it.
    pub fn gives_whole_message_to(&self, column: &Field, is_implied: bool) -> bool {
        let Some(schema) = &self.written else {
            return false;
        };
        if is_implied {
            return !schema.has_columns_of_record();
        }
        let holds_objects = matches!(
            column.ty.bare(),
            Type::Map(_) | Type::Json(_) | Type::Dynamic(_)
        );
        if let Node::Map(value) = schema.nodes[schema.root] {
            return holds_objects && matches!(schema.inside(value), Inside::Nothing);
        }
        let Inside::Fields(fields) = schema.inside(schema.root) else {
            return false;
        };
        let first_key = column.name.split('.').next().unwrap_or_default();
        schema.records(schema.root).len() > 1
            && (holds_objects || *column.ty.bare() == Type::String)
            && !fields
                .iter()
                .any(|(name, _)| name.eq_ignore_ascii_case(first_key))
    }

    pub fn prepare(&mut self, plan: &Plan) -> Result<(), SpecError> {
        self.last_container = Mutex::default();
        if let Some(registry) = &mut self.registry {
            registry.clear();
        }
        let (Some(written), Some(main)) = (&self.written, self.reader.files.first()) else {
            return Ok(());
        };
        if self.registry.is_none() && !main.is_registered() {
            ensure_columns_are_named(written, written.root, plan)?;
        }
        self.own = Some(OwnSchema {
            resolved: Resolved::new(&self.reader.files, &self.reader, plan).map_err(in_schema)?,
            single_object_header: single_object::header(
                &schema::parse_json(main).map_err(in_schema)?,
            ),
        });
        Ok(())
    }

    pub fn decode(&self, bytes: &[u8], rows: &mut Rows<'_>) -> Result<(), Stop> {
        // With the id in a header, the bytes are a datum whatever they start with.
        if rows.envelope.schema_header.is_none() {
            if let Some(container) = Container::open(bytes)? {
                let schema = self.container_schema(container.schema_text, rows.plan)?;
                return Ok(container.decode(&schema, rows)?);
            }
            if let Some(own) = &self.own
                && let Some(body) = bytes.strip_prefix(&own.single_object_header[..])
            {
                return Ok(datum(&own.resolved, body, rows)?);
            }
        }
        if let Some(registry) = &self.registry {
            let framed = rows.envelope.unframe(bytes)?;
            let schema = registry.get(framed.id, &rows.envelope, |files| {
                Resolved::new(files, &self.reader, rows.plan)
            })?;
            return Ok(self.registered_datum(&schema, framed.body, rows)?);
        }
        let Some(own) = &self.own else {
            return Err(
                Refusal::new("it is not an Avro container; set `schema` or `registry`").into(),
            );
        };
        Ok(datum(&own.resolved, bytes, rows)?)
    }

    /// Where the whole schema is `bytes`, Confluent's serializers write no length before them.
    fn registered_datum(&self, resolved: &Resolved, bytes: &[u8], rows: &mut Rows<'_>) -> Outcome {
        let Node::Bytes(logical) = resolved.schema.nodes[resolved.schema.root] else {
            return datum(resolved, bytes, rows);
        };
        let mut after_value = bytes;
        let has_length = sized(&mut after_value).is_ok() && after_value.is_empty();
        if self.reader.is_lenient && has_length {
            return datum(resolved, bytes, rows);
        }
        let mut tape = Tape::for_message(bytes.len(), rows.budget.allowance());
        tape.clear();
        binary(bytes, logical, &mut tape)?;
        rows.fill(&mut tape)
    }

    fn container_schema(&self, text: &[u8], plan: &Plan) -> Outcome<Arc<Resolved>> {
        let mut last = self
            .last_container
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some((_, schema)) = last.as_ref().filter(|(known, _)| known == text) {
            return Ok(schema.clone());
        }
        let file = SchemaFile {
            name: "its schema".into(),
            text: String::from_utf8_lossy(text).into(),
        };
        let schema = Resolved::new(&[file], &self.reader, plan)
            .map_err(|cause| invalid(&cause.to_string()))?;
        let schema = Arc::new(schema);
        *last = Some((text.to_vec(), schema.clone()));
        Ok(schema)
    }
}

fn datum(resolved: &Resolved, bytes: &[u8], rows: &mut Rows<'_>) -> Outcome {
    let mut tape = Tape::for_message(bytes.len(), rows.budget.allowance());
    read_rows(resolved, bytes, 1, &mut tape, rows)
}

#[inline]
fn ensure_end(rest: &[u8]) -> Outcome {
    match rest.len() {
        0 => Ok(()),
        left => Err(invalid(&format!("{left} bytes are left over"))),
    }
}

fn read_rows<'a>(
    resolved: &'a Resolved,
    mut bytes: &'a [u8],
    count: u64,
    tape: &mut Tape<'a>,
    rows: &mut Rows<'_>,
) -> Outcome {
    let schema = &resolved.schema;
    for rows_left in (0..count).rev() {
        if let Some(direct) = &resolved.direct {
            let mut rest = bytes;
            if rows.add_directly(tape, |tape, builders, _| {
                direct.read(schema, &mut rest, tape, builders)
            })? {
                bytes = rest;
                continue;
            }
        }
        tape.clear();
        schema.read(schema.root, &mut bytes, tape, 0)?;
        // Bytes of another schema also give bad values, and this is the better reason.
        if rows_left == 0 {
            ensure_end(bytes)?;
        }
        rows.fill(tape)?;
    }
    ensure_end(bytes)
}
