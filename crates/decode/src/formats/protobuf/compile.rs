//! Compiles `.proto` files without `protoc`.
//!
//! Options, services and extensions do not shape a message, and are the usual cause for a schema not
//! to compile on its own. So they are dropped, and an import that cannot be found counts only if a
//! type from it is used.

use std::collections::{BTreeSet, HashMap, HashSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use prost_reflect::DescriptorPool;
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, EnumOptions, FieldDescriptorProto, FileDescriptorProto,
    MessageOptions,
};
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::built_in::{self, is_built_in};
use super::editions::{self, Presence};
use crate::spec::SchemaFile;
use crate::spec::compile_error::{CompileError, CompileErrorKind};

pub(super) struct Descriptors {
    pub pool: DescriptorPool,
    pub notes: SourceNotes,
}

/// What the files said, and the descriptors no longer do. Each set has full names.
#[derive(Default)]
pub(super) struct SourceNotes {
    /// The entry types that the compiler made for `map<…>` fields, which a file's text does not spell out.
    pub generated_map_entries: HashSet<String>,
    /// The fields of an edition's file that are zero when they are not set.
    pub implicit_fields: HashSet<String>,
}

/// The files that this one imports, less those that are built in. One that cannot be parsed has none.
pub fn proto_imports(file: &SchemaFile) -> Vec<String> {
    let Ok(descriptor) = load(file, &mut SourceNotes::default()) else {
        return Vec::new();
    };
    let mut imports = descriptor.dependency;
    imports.retain(|name| !is_built_in(name));
    imports
}

/// Compiles the first file, which may import the others.
pub(super) fn compile(files: &[SchemaFile]) -> Result<Descriptors, CompileError> {
    let main_file = files.first().ok_or(CompileErrorKind::NoFiles)?;
    let mut notes = SourceNotes::default();
    let mut loaded = LoadedFiles::default();
    for file in files {
        let descriptor = load(file, &mut notes)?;
        loaded.by_name.insert(file.name.clone(), descriptor);
    }

    let missing_imports = loaded.missing_imports();
    let mut compiler = protox::Compiler::with_file_resolver(loaded);
    if let Err(error) = compiler.open_file(&main_file.name) {
        return Err(compiler_error(error, missing_imports));
    }
    Ok(Descriptors {
        pool: compiler.descriptor_pool(),
        notes,
    })
}

fn compiler_error(error: protox::Error, missing_imports: Vec<String>) -> CompileError {
    let kind = CompileErrorKind::Protobuf {
        error,
        missing_imports,
    };
    kind.into()
}

/// Gives the compiler its files. One that is neither built in nor loaded is empty.
#[derive(Default)]
struct LoadedFiles {
    by_name: HashMap<String, FileDescriptorProto>,
}

impl LoadedFiles {
    /// In order, and once each.
    fn missing_imports(&self) -> Vec<String> {
        let imports = self.by_name.values().flat_map(|file| &file.dependency);
        let missing: BTreeSet<&String> = imports
            .filter(|name| !self.by_name.contains_key(*name) && !is_built_in(name))
            .collect();
        missing.into_iter().cloned().collect()
    }
}

impl FileResolver for LoadedFiles {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        if let Ok(file) = GoogleFileResolver::new().open_file(name) {
            return Ok(file);
        }
        match self.by_name.get(name) {
            Some(loaded) => Ok(File::from_file_descriptor_proto(loaded.clone())),
            None => File::from_source(name, &built_in::source(name).unwrap_or_default()),
        }
    }
}

/// How a file was written.
#[derive(Clone, Copy, PartialEq)]
enum Notation {
    /// A descriptor in base64. Confluent's clients register that, and some registries give it back so.
    Compiled,
    /// The text of proto2 or proto3.
    Text,
    /// The text of an edition, with the presence of the fields that name none.
    Edition(Presence),
}

/// Parses one file, and drops all that does not shape its messages.
fn load(file: &SchemaFile, notes: &mut SourceNotes) -> Result<FileDescriptorProto, CompileError> {
    let (mut descriptor, notation) = parse(file)?;
    if descriptor.syntax() == "editions" {
        // Its features are in fields that this compiler drops, so it could not tell a zero from a NULL.
        let file = file.name.clone();
        return Err(CompileErrorKind::CompiledEdition { file }.into());
    }

    descriptor.name = Some(file.name.clone());
    descriptor.options = None;
    descriptor.service.clear();
    descriptor.extension.clear();
    for enumeration in &mut descriptor.enum_type {
        simplify_enum(enumeration);
    }
    let package = descriptor.package().to_owned();
    for message in &mut descriptor.message_type {
        simplify_message(message, &package, notation, notes);
    }
    Ok(descriptor)
}

fn parse(file: &SchemaFile) -> Result<(FileDescriptorProto, Notation), CompileError> {
    let text = file.text_without_bom();
    if let Ok(bytes) = BASE64.decode(text)
        && let Ok(compiled) = File::decode_file_descriptor_proto(&bytes[..])
    {
        return Ok((compiled.file_descriptor_proto().clone(), Notation::Compiled));
    }
    let Some(as_proto3) = editions::to_proto3(text)? else {
        return Ok((parse_text(&file.name, text)?, Notation::Text));
    };

    let mut descriptor = parse_text(&file.name, &as_proto3)?;
    // With no syntax it is proto2.
    descriptor.syntax = None;
    let options = descriptor.options.take().unwrap_or_default();
    let presence = editions::presence(&options.uninterpreted_option).unwrap_or(Presence::Explicit);
    Ok((descriptor, Notation::Edition(presence)))
}

fn parse_text(name: &str, text: &str) -> Result<FileDescriptorProto, CompileError> {
    match File::from_source(name, text) {
        Ok(parsed) => Ok(parsed.file_descriptor_proto().clone()),
        Err(error) => Err(compiler_error(error, Vec::new())),
    }
}

fn simplify_enum(enumeration: &mut EnumDescriptorProto) {
    // This may have been among the options that are dropped, and does no harm where it was not.
    enumeration.options = Some(EnumOptions {
        allow_alias: Some(true),
        ..EnumOptions::default()
    });
    for value in &mut enumeration.value {
        value.options = None;
    }
}

/// `scope` is the full name of the package or the message that it is in.
fn simplify_message(
    message: &mut DescriptorProto,
    scope: &str,
    notation: Notation,
    notes: &mut SourceNotes,
) {
    let full_name = match scope {
        "" => message.name().to_owned(),
        _ => format!("{scope}.{}", message.name()),
    };

    let options = message.options.take().unwrap_or_default();
    if options.map_entry() && notation != Notation::Compiled {
        notes.generated_map_entries.insert(full_name.clone());
    }
    if is_map_entry(message, &options) {
        message.options = Some(MessageOptions {
            map_entry: Some(true),
            ..MessageOptions::default()
        });
    }

    for field in &mut message.field {
        simplify_field(field, &full_name, notation, notes);
    }
    for oneof in &mut message.oneof_decl {
        oneof.options = None;
    }
    message.extension.clear();
    message.extension_range.clear();

    for enumeration in &mut message.enum_type {
        simplify_enum(enumeration);
    }
    for nested in &mut message.nested_type {
        simplify_message(nested, &full_name, notation, notes);
    }
}

/// Whether it is the key and the value of a map. A registry spells such a type out, with an option.
fn is_map_entry(message: &DescriptorProto, options: &MessageOptions) -> bool {
    let is_spelt_out = options.uninterpreted_option.iter().any(|option| {
        editions::is_named(option, &["map_entry"]) && option.identifier_value() == "true"
    });
    let numbers = message.field.iter().map(FieldDescriptorProto::number);
    numbers.eq([1, 2]) && (options.map_entry() || is_spelt_out)
}

fn simplify_field(
    field: &mut FieldDescriptorProto,
    message_name: &str,
    notation: Notation,
    notes: &mut SourceNotes,
) {
    let options = field.options.take().unwrap_or_default();
    let Notation::Edition(presence_in_file) = notation else {
        return;
    };

    let options = &options.uninterpreted_option;
    field.default_value = editions::default_value(field.r#type(), options);
    if editions::presence(options).unwrap_or(presence_in_file) == Presence::Implicit {
        let full_name = format!("{message_name}.{}", field.name());
        notes.implicit_fields.insert(full_name);
    }
}
