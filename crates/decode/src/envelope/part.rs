//! Finds the schema of a message's key or value, and gives its content as JSON, whatever its format.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use weirhouse_types::{MemoryQuota, ValueError};

use super::cache::BoundedCache;
use super::error::EnvelopeError;
use super::object::{NULL, Object, is_object};
use super::schema::{self, StructType, ValueType};
use super::spelling::BytesAs;
use crate::document::bytes::strip_bom;
use crate::document::json::error::JsonError;
use crate::formats::error::MessageError;
use crate::formats::registry::header::{HEADER_BYTES, PartMetadata};
use crate::formats::registry::lookup::SchemaLookup;
use crate::formats::written::{
    AvroWriter, ProtobufWriter, SchemaCache, WriterSchema, container_schema,
};
use crate::reject::Outcome;
use crate::spec::compile_error::CompileError;
use crate::spec::error::SpecError;
use crate::spec::{Format, Layout, SchemaFile};

/// The most in a schema that a message brings. That of a table of 1,600 columns has under half as much.
const MAX_EMBEDDED_SCHEMA_BYTES: usize = 1 << 20;

/// Whose rules give the types of an Avro schema.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TypeRules {
    Connect,
    /// Those for a stream that has no envelope.
    Format,
}

/// The type of a whole key or value.
pub(super) struct PartSchema {
    /// No other schema of this process has it.
    serial: u64,
    root: ValueType,
}

impl PartSchema {
    fn new(root: ValueType) -> Arc<Self> {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1);
        let serial = NEXT_SERIAL.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self { serial, root })
    }

    pub(super) fn serial(&self) -> u64 {
        self.serial
    }

    /// Its fields, if it is a record.
    pub(super) fn record(&self) -> Option<&StructType> {
        self.root.as_struct()
    }
}

/// The content of a key or a value.
pub(super) struct Document<'a> {
    /// It has no white space around it. Its grammar is not yet known to be sound.
    pub json: Cow<'a, [u8]>,
    pub schema: Option<Arc<PartSchema>>,
    pub bytes_as: BytesAs,
    /// Whether it is JSON that came with neither a wrapper nor a registry's header.
    pub is_bare: bool,
}

impl Document<'_> {
    pub(super) fn is_null(&self) -> bool {
        *self.json == *NULL
    }

    pub(super) fn record_type(&self) -> Option<&StructType> {
        self.schema.as_ref()?.record()
    }
}

/// The schema that the last message brought. The next one is likely to repeat it.
#[derive(Default)]
pub(super) struct RecentSchema(Option<Arc<EmbeddedSchema>>);

struct EmbeddedSchema {
    text: Box<[u8]>,
    schema: Arc<PartSchema>,
}

/// A schema from a registry or from the config, which in Protobuf has several types.
struct CompiledSchema {
    /// JSON needs none to be read.
    writer: Option<WriterSchema>,
    /// One for each of its types. A type that only its format describes is worked out when it is first needed.
    types: Vec<OnceLock<Arc<PartSchema>>>,
}

impl CompiledSchema {
    fn new(format: Format, rules: TypeRules, files: &[SchemaFile]) -> Result<Self, CompileError> {
        let writer = match format {
            Format::Avro if rules == TypeRules::Connect => {
                let mut avro = AvroWriter::new(files)?;
                avro.forget_logical_types();
                let root = schema::avro::parse(files)?;
                return Ok(Self::of_one_type(Some(WriterSchema::Avro(avro)), root));
            }
            Format::Avro => WriterSchema::Avro(AvroWriter::new(files)?),
            Format::Protobuf => WriterSchema::Protobuf(ProtobufWriter::new(files)?),
            _ => {
                let text = files.first().map_or("", SchemaFile::text_without_bom);
                return Ok(Self::of_one_type(None, schema::json_schema::parse(text)));
            }
        };
        Ok(Self {
            types: vec![OnceLock::new(); writer.type_count()],
            writer: Some(writer),
        })
    }

    fn of_one_type(writer: Option<WriterSchema>, root: ValueType) -> Self {
        let types = vec![OnceLock::from(PartSchema::new(root))];
        Self { writer, types }
    }

    fn part_schema(&self, type_index: usize) -> Arc<PartSchema> {
        let schema = self.types[type_index].get_or_init(|| {
            let columns = match &self.writer {
                Some(writer) => writer.implied_columns(type_index),
                None => Vec::new(),
            };
            PartSchema::new(schema::columns::record_of(&columns))
        });
        schema.clone()
    }
}

/// One type of a compiled schema.
#[derive(Clone)]
struct WrittenType {
    schema: Arc<CompiledSchema>,
    index: usize,
}

/// A key or a value without its registry's header.
struct Body<'a> {
    bytes: &'a [u8],
    ty: Option<WrittenType>,
}

/// Reads the keys, or else the values, of one stream.
pub(super) struct PartReader {
    format: Format,
    rules: TypeRules,
    is_framed: bool,
    registry: Option<SchemaCache<CompiledSchema>>,
    /// The stream's own `schema`, for the messages that name none.
    configured: Option<WrittenType>,
    embedded: BoundedCache<EmbeddedSchema>,
}

impl PartReader {
    pub(super) fn new(
        layout: &Layout,
        rules: TypeRules,
        lookup: Option<SchemaLookup>,
    ) -> Result<Self, SpecError> {
        let mut registry = None;
        if layout.framed
            && let Some(lookup) = lookup
        {
            registry = Some(SchemaCache::new(layout.format, lookup));
        }
        Ok(Self {
            format: layout.format,
            rules,
            is_framed: layout.framed,
            registry,
            configured: configured_type(layout, rules).map_err(SpecError::in_schema)?,
            embedded: BoundedCache::new(),
        })
    }

    /// The type that the stream's own `schema` gives its messages.
    pub(super) fn configured_schema(&self) -> Option<Arc<PartSchema>> {
        let ty = self.configured.as_ref()?;
        Some(ty.schema.part_schema(ty.index))
    }

    /// The schema that wrote an Avro or Protobuf message, which is not itself read.
    pub(super) fn writer_schema(
        &self,
        bytes: &[u8],
        metadata: &PartMetadata<'_>,
    ) -> Result<Option<Arc<PartSchema>>, MessageError> {
        if self.format == Format::Avro
            && metadata.schema_header.is_none()
            && let Some(text) = container_schema(bytes)
        {
            let embedded = self.embedded_schema(text, container_type)?;
            return Ok(Some(embedded.schema.clone()));
        }
        let ty = self.body(bytes, metadata)?.ty;
        Ok(ty.map(|ty| ty.schema.part_schema(ty.index)))
    }

    pub(super) fn read<'a>(
        &self,
        bytes: &'a [u8],
        metadata: &PartMetadata<'_>,
        recent: &mut RecentSchema,
        quota: &MemoryQuota,
    ) -> Result<Document<'a>, MessageError> {
        let body = self.body(bytes, metadata)?;
        let schema = body.ty.as_ref().map(|ty| ty.schema.part_schema(ty.index));

        if self.format == Format::Json {
            let mut document = self.read_json(body.bytes, recent)?;
            document.is_bare &= !self.is_framed;
            document.schema = document.schema.or(schema);
            return Ok(document);
        }

        if let Some(ty) = &body.ty
            && let Some(writer) = &ty.schema.writer
        {
            return Ok(Document {
                json: Cow::Owned(writer.to_json(ty.index, body.bytes, quota)?),
                schema,
                bytes_as: BytesAs::Themselves,
                is_bare: false,
            });
        }
        Err(ValueError::from(EnvelopeError::NoSchema).into())
    }

    /// As [`PartReader::read`], for a key, which may be a plain string or number. `None` unless it is a record.
    ///
    /// A connector has one converter for keys and one for values, so a key may also be JSON where the value is not.
    pub(super) fn read_record<'a>(
        &self,
        bytes: &'a [u8],
        metadata: &PartMetadata<'_>,
        recent: &mut RecentSchema,
        quota: &MemoryQuota,
    ) -> Result<Option<Document<'a>>, MessageError> {
        let document = if self.is_framed && metadata.unframe(bytes).is_ok() {
            self.read(bytes, metadata, recent, quota)?
        } else if is_object(bytes.trim_ascii_start()) {
            self.read_json(bytes, recent)?
        } else {
            return Ok(None);
        };

        if is_object(&document.json) {
            Ok(Some(document))
        } else {
            Ok(None)
        }
    }

    fn body<'a>(
        &self,
        bytes: &'a [u8],
        metadata: &PartMetadata<'_>,
    ) -> Result<Body<'a>, MessageError> {
        // What `unframe` leaves is also tied to the metadata, which the body must outlive.
        let body_of = |rest: &[u8]| &bytes[bytes.len() - rest.len()..];
        let Some(registry) = &self.registry else {
            if self.is_framed && self.format == Format::Json {
                let bytes = body_of(metadata.unframe(bytes)?.body);
                return Ok(Body { bytes, ty: None });
            }
            let ty = self.configured.clone();
            return Ok(Body { bytes, ty });
        };

        let mut framed = metadata.unframe(bytes)?;
        let schema = registry.get_or_compile(framed.id, metadata, |files| {
            CompiledSchema::new(self.format, self.rules, files)
        })?;
        let index = match &schema.writer {
            Some(writer) => writer.take_type(&mut framed)?,
            None => 0,
        };
        Ok(Body {
            bytes: body_of(framed.body),
            ty: Some(WrittenType { schema, index }),
        })
    }

    /// Takes off the wrapper of `schema` and `payload`, if there is one.
    fn read_json<'a>(&self, bytes: &'a [u8], recent: &mut RecentSchema) -> Outcome<Document<'a>> {
        if bytes.len() > HEADER_BYTES && bytes[0] == 0 {
            return Err(ValueError::bad_message(JsonError::RegistryHeader));
        }
        let json = strip_bom(bytes)?.trim_ascii();
        let mut document = Document {
            json: Cow::Borrowed(json),
            schema: None,
            bytes_as: BytesAs::Base64,
            is_bare: true,
        };
        if !may_be_wrapper(json) {
            return Ok(document);
        }

        let recent_text = recent.0.as_ref().map(|recent| &*recent.text);
        let object = Object::parse_knowing(json, recent_text)?;
        let Some(payload) = payload_of(&object) else {
            return Ok(document);
        };
        document.json = Cow::Borrowed(payload);
        document.is_bare = false;

        if let Some(text) = object.get("schema")
            && is_object(text)
        {
            if recent_text != Some(text) {
                recent.0 = Some(self.embedded_schema(text, connect_type)?);
            }
            document.schema = recent.0.as_ref().map(|recent| recent.schema.clone());
        }
        Ok(document)
    }

    fn embedded_schema(
        &self,
        text: &[u8],
        parse: fn(&[u8]) -> Outcome<ValueType>,
    ) -> Outcome<Arc<EmbeddedSchema>> {
        if text.len() > MAX_EMBEDDED_SCHEMA_BYTES {
            let size = text.len();
            let limit = MAX_EMBEDDED_SCHEMA_BYTES;
            return Err(EnvelopeError::SchemaTooLarge { size, limit }.into());
        }
        if let Some(known) = self.embedded.get(text) {
            return Ok(known);
        }

        let embedded = EmbeddedSchema {
            text: text.into(),
            schema: PartSchema::new(parse(text)?),
        };
        // Its types take about twice as much as its text.
        Ok(self.embedded.insert(text, embedded, 3 * text.len()))
    }
}

fn configured_type(layout: &Layout, rules: TypeRules) -> Result<Option<WrittenType>, CompileError> {
    if layout.schema.is_empty() {
        return Ok(None);
    }
    let schema = Arc::new(CompiledSchema::new(layout.format, rules, &layout.schema)?);
    let writer = schema.writer.as_ref();
    let index = writer.and_then(|writer| writer.configured_type(layout.message.as_deref()));
    Ok(index.map(|index| WrittenType { schema, index }))
}

fn connect_type(text: &[u8]) -> Outcome<ValueType> {
    schema::connect::parse(text).map_err(|error| EnvelopeError::SchemaNotJson(error).into())
}

fn container_type(text: &[u8]) -> Outcome<ValueType> {
    let file = SchemaFile {
        name: "its schema".into(),
        text: String::from_utf8_lossy(text).into(),
    };
    let writer = AvroWriter::new(&[file]).map_err(ValueError::bad_message)?;
    Ok(schema::columns::record_of(&writer.implied_columns()))
}

/// Spares a message that has no wrapper from being read one more time.
fn may_be_wrapper(json: &[u8]) -> bool {
    let members = json.strip_prefix(b"{").unwrap_or_default();
    let first = members.trim_ascii_start();
    first.starts_with(b"\"schema\"") || first.starts_with(b"\"payload\"")
}

/// `None` unless the object is a wrapper. A row may itself have columns of those two names.
fn payload_of<'a>(object: &Object<'a>) -> Option<&'a [u8]> {
    let is_object_or_null = |json: &[u8]| is_object(json) || json == NULL;
    let payload = object.get("payload")?;
    let is_wrapper = match object.get("schema") {
        Some(schema) => object.len() == 2 && is_object_or_null(schema),
        None => object.len() == 1 && is_object_or_null(payload),
    };
    if is_wrapper { Some(payload) } else { None }
}
