//! Avro: one bare datum, one behind a registry's header or its schema's fingerprint, or a container file.
//!
//! A datum can be read only with the *writer's* schema, which a message brings or names. The stream's
//! own schema is the *reader's*, which gives the names and the defaults. `parse` reads each, `resolve`
//! merges the two into one, and `datum` reads by that: with a `direct_plan`, or else through `read`.

mod binary;
mod columns;
mod container;
mod datum;
mod default;
mod direct_plan;
mod direct_read;
mod error;
mod fields;
mod logical;
mod parse;
mod read;
mod resolve;
mod schema;
mod single_object;
pub(super) mod written;

use std::sync::{Arc, Mutex, PoisonError};

use weirhouse_types::{Field, ValueError};

use self::container::Container;
use self::datum::DatumReader;
use self::error::{AvroError, EncodingError, invalid};
use self::resolve::ReaderSchema;
use self::schema::Schema;
use super::error::MessageError;
use super::registry::cache::SchemaCache;
use super::registry::header::PartMetadata;
use super::registry::lookup::SchemaLookup;
use crate::fill::rows::Rows;
use crate::plan::coverage::ensure_columns_are_covered;
use crate::plan::routing::Plan;
use crate::reject::Outcome;
use crate::spec::error::{SpecError, SpecErrorKind};
use crate::spec::{Format, Layout, SchemaFile};

pub(crate) struct Avro {
    reader: ReaderSchema,
    /// The reader's schema as it is written, if the stream has one. It implies the columns.
    parsed: Option<Schema>,
    /// For the messages that bring no schema, and so were written with the reader's.
    unframed: Option<Unframed>,
    registry: Option<SchemaCache<DatumReader>>,
    last_container: Mutex<Option<ContainerSchema>>,
}

struct Unframed {
    datum_reader: DatumReader,
    /// What a datum of this schema follows in the single-object encoding.
    single_object_header: Vec<u8>,
}

struct ContainerSchema {
    text: Vec<u8>,
    datum_reader: Arc<DatumReader>,
}

impl Avro {
    pub(super) fn new(
        layout: &Layout,
        is_lenient: bool,
        lookup: Option<SchemaLookup>,
    ) -> Result<Self, SpecError> {
        let parsed = parse_reader_schema(layout)?;
        let files = match parsed {
            Some(_) => layout.schema.clone(),
            None => Vec::new(),
        };
        Ok(Self {
            reader: ReaderSchema {
                files,
                record: layout.message.clone(),
                has_declared_columns: layout.columns.is_some(),
                is_lenient,
            },
            parsed,
            unframed: None,
            registry: lookup.map(|lookup| SchemaCache::new(Format::Avro, lookup)),
            last_container: Mutex::default(),
        })
    }

    pub(super) fn implied_columns(&self) -> Option<Vec<Field>> {
        self.parsed.as_ref().map(columns::implied)
    }

    pub(super) fn gives_whole_message_to(&self, lone_column: &Field) -> bool {
        let Some(schema) = &self.parsed else {
            return false;
        };
        if self.reader.has_declared_columns {
            columns::is_meant_for_whole_message(schema, lone_column)
        } else {
            !columns::are_fields_of_record(schema)
        }
    }

    pub(super) fn prepare(&mut self, plan: &Plan) -> Result<(), SpecError> {
        self.last_container = Mutex::default();
        if let Some(registry) = &mut self.registry {
            registry.clear();
        }
        let (Some(schema), Some(main_file)) = (&self.parsed, self.reader.files.first()) else {
            return Ok(());
        };

        // With a registry, another version of the schema may have what this one lacks.
        if self.registry.is_none() && !main_file.is_registered() {
            ensure_columns_are_covered(schema, schema.root(), plan)?;
        }

        let datum_reader = DatumReader::new(&self.reader.files, &self.reader, plan)
            .map_err(SpecError::in_schema)?;
        let json = parse::to_json(main_file).map_err(SpecError::in_schema)?;
        self.unframed = Some(Unframed {
            datum_reader,
            single_object_header: single_object::header(&json),
        });
        Ok(())
    }

    pub(super) fn decode(
        &self,
        bytes: &[u8],
        metadata: &PartMetadata<'_>,
        rows: &mut Rows<'_>,
    ) -> Result<(), MessageError> {
        // With the id in a Kafka header, the bytes are a datum whatever they start with.
        if metadata.schema_header.is_none() {
            if let Some(container) = Container::open(bytes)? {
                let reader = self.container_reader(container.schema_text(), rows.plan())?;
                return Ok(container.decode(&reader, rows)?);
            }
            if let Some(unframed) = &self.unframed
                && let Some(datum) = bytes.strip_prefix(&unframed.single_object_header[..])
            {
                return Ok(unframed.datum_reader.read_one(datum, rows)?);
            }
        }

        if let Some(registry) = &self.registry {
            let framed = metadata.unframe(bytes)?;
            let reader = registry.get_or_compile(framed.id, metadata, |files| {
                DatumReader::new(files, &self.reader, rows.plan())
            })?;
            return Ok(reader.read_registered(framed.body, rows)?);
        }

        let Some(unframed) = &self.unframed else {
            return Err(ValueError::bad_message(AvroError::NoSchema).into());
        };
        Ok(unframed.datum_reader.read_one(bytes, rows)?)
    }

    /// Only the last schema is kept, since messages supply them, and could fill any cache.
    fn container_reader(&self, text: &[u8], plan: &Plan) -> Outcome<Arc<DatumReader>> {
        let mut last = self
            .last_container
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(last) = &*last
            && last.text == text
        {
            return Ok(last.datum_reader.clone());
        }

        let file = SchemaFile {
            name: "its schema".into(),
            text: String::from_utf8_lossy(text).into(),
        };
        let datum_reader = DatumReader::new(&[file], &self.reader, plan)
            .map_err(|error| invalid(EncodingError::Schema(error)))?;
        let datum_reader = Arc::new(datum_reader);
        *last = Some(ContainerSchema {
            text: text.to_vec(),
            datum_reader: datum_reader.clone(),
        });
        Ok(datum_reader)
    }
}

/// The stream's own schema, with the record that `message` names as its root. `None` if it has none to use.
fn parse_reader_schema(layout: &Layout) -> Result<Option<Schema>, SpecError> {
    let Some(main_file) = layout.schema.first() else {
        return Ok(None);
    };
    let mut schema = parse::parse(&layout.schema).map_err(SpecError::in_schema)?;
    let Some(name) = &layout.message else {
        return Ok(Some(schema));
    };

    match schema.record_named(schema.root(), name) {
        Some(record) => {
            schema.set_root(record);
            Ok(Some(schema))
        }
        // In a topic of several types, the subject's newest schema can be of any of them.
        None if main_file.is_registered() => Ok(None),
        None => Err(SpecError::new(&["message"], SpecErrorKind::NoSuchRecord)),
    }
}
