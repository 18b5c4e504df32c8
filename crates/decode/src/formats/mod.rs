//! Hands a message to its format.

mod avro;
mod csv;
pub(crate) mod error;
mod json;
pub(crate) mod misdirected;
pub(crate) mod protobuf;
mod raw;
pub(crate) mod registry;
pub(crate) mod split;
pub(crate) mod written;

use weirhouse_types::Field;

use self::avro::Avro;
use self::csv::Csv;
use self::error::MessageError;
use self::protobuf::Protobuf;
use self::registry::header::PartMetadata;
use self::registry::lookup::SchemaLookup;
use crate::fill::rows::Rows;
use crate::plan::routing::Plan;
use crate::spec::error::{SpecError, SpecErrorKind};
use crate::spec::{CsvOptions, Format, Framing, Layout};

/// A format, with its settings and its schemas.
pub(crate) enum FormatReader {
    Json,
    /// JSON behind a schema registry's header. The schema itself is not needed.
    FramedJson,
    Raw(Option<Framing>),
    Csv(Csv),
    Avro(Avro),
    Protobuf(Protobuf),
}

impl FormatReader {
    /// Call [`FormatReader::prepare`] before the first message.
    pub(crate) fn new(
        layout: &Layout,
        is_lenient: bool,
        lookup: Option<SchemaLookup>,
    ) -> Result<Self, SpecError> {
        check_settings(layout)?;

        // A stream's registry may be for its keys alone, or for its values alone.
        let lookup = if layout.framed { lookup } else { None };
        Ok(match layout.format {
            Format::Json if layout.framed => Self::FramedJson,
            Format::Json => Self::Json,
            Format::Raw => Self::Raw(layout.framing),
            Format::Csv | Format::Tsv => Self::Csv(Csv::new(layout)?),
            Format::Avro => Self::Avro(Avro::new(layout, is_lenient, lookup)?),
            Format::Protobuf => Self::Protobuf(Protobuf::new(layout, lookup)?),
        })
    }

    /// The columns that the stream's schema implies, if it has one.
    pub(crate) fn implied_columns(&self) -> Option<Vec<Field>> {
        match self {
            Self::Avro(avro) => avro.implied_columns(),
            Self::Protobuf(protobuf) => protobuf.implied_columns(),
            _ => None,
        }
    }

    /// Whether a lone column stands for the whole message, and not for one of its fields.
    pub(crate) fn gives_whole_message_to(&self, column: &Field) -> bool {
        match self {
            Self::Avro(avro) => avro.gives_whole_message_to(column),
            _ => false,
        }
    }

    /// Compares the stream's own schema with its columns, and forgets what was made for an earlier plan.
    pub(crate) fn prepare(&mut self, plan: &Plan) -> Result<(), SpecError> {
        match self {
            Self::Avro(avro) => avro.prepare(plan),
            Self::Protobuf(protobuf) => protobuf.prepare(plan),
            _ => Ok(()),
        }
    }

    /// Adds the rows of one key or value. `rows` has the plan that was last prepared.
    #[inline]
    pub(crate) fn decode(
        &self,
        bytes: &[u8],
        metadata: &PartMetadata<'_>,
        rows: &mut Rows<'_>,
    ) -> Result<(), MessageError> {
        match self {
            // Only in Protobuf do no bytes make a row: one in which no field is set.
            Self::Protobuf(protobuf) => protobuf.decode(bytes, metadata, rows)?,
            _ if bytes.is_empty() => {}
            Self::Json => json::decode(bytes, metadata.part, rows)?,
            Self::FramedJson => json::decode(metadata.unframe(bytes)?.body, metadata.part, rows)?,
            Self::Raw(framing) => raw::decode(bytes, *framing, metadata, rows)?,
            Self::Csv(csv) => csv.decode(bytes, rows)?,
            Self::Avro(avro) => avro.decode(bytes, metadata, rows)?,
        }
        Ok(())
    }
}

/// Refuses a setting that the layout's format has no use for.
fn check_settings(layout: &Layout) -> Result<(), SpecError> {
    let has_schemas = matches!(layout.format, Format::Avro | Format::Protobuf);
    if !layout.schema.is_empty() && !has_schemas {
        return Err(only_for("schema", "avro and protobuf"));
    }
    if layout.message.is_some() && !has_schemas {
        return Err(only_for("message", "avro and protobuf"));
    }
    if layout.framed && !has_schemas && layout.format != Format::Json {
        return Err(only_for("registry", "avro, protobuf and json"));
    }
    if layout.csv != CsvOptions::default() && !matches!(layout.format, Format::Csv | Format::Tsv) {
        return Err(only_for("csv", "csv and tsv"));
    }

    let takes_framing = match layout.framing {
        None => true,
        Some(Framing::Lines | Framing::JsonValues) => layout.format == Format::Raw,
        Some(Framing::LengthDelimited) => layout.format == Format::Protobuf && !layout.framed,
    };
    if !takes_framing {
        let kind = SpecErrorKind::FramingNotForFormat;
        return Err(SpecError::new(&["framing"], kind));
    }
    Ok(())
}

fn only_for(setting: &'static str, formats: &'static str) -> SpecError {
    let kind = SpecErrorKind::SettingNotForFormat { setting, formats };
    SpecError::new(&[setting], kind)
}
