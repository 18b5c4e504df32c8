//! Compiles `.proto` files without `protoc`.
//!
//! Options, services and extensions do not shape a message, and are the usual cause for a schema not to compile
//! on its own. So they are dropped, and an import that cannot be found counts only if a type from it is used.

use std::collections::{BTreeSet, HashMap, HashSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use prost_reflect::DescriptorPool;
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, EnumOptions, FileDescriptorProto, MessageOptions,
};
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::{editions, well_known};
use crate::SchemaFile;
use crate::registry::CompileError;

pub(super) struct Descriptors {
    pub pool: DescriptorPool,
    pub notes: Notes,
}

/// What the descriptors no longer say. Each set has full names.
#[derive(Default)]
pub(super) struct Notes {
    /// The entry types that the compiler made for `map<…>` fields, which a file's text does not spell out.
    pub unspelt_map_entries: HashSet<String>,
    /// The fields of an edition's file that are zero when they are not set.
    pub implicit_fields: HashSet<String>,
}

/// How the file that is being simplified was written.
#[derive(Clone, Copy)]
struct Spelling {
    is_text: bool,
    /// For a file of an edition, whether presence is implicit unless a field says otherwise.
    implicit_presence: Option<bool>,
}

fn compile_error(error: protox::Error) -> CompileError {
    // Only this form has the line and the column.
    CompileError(format!("{error:?}"))
}

/// The files that this one imports, less those that are built in.
pub fn proto_imports(file: &SchemaFile) -> Vec<String> {
    let loaded = load(file, &mut Notes::default());
    let mut imports = loaded.map(|file| file.dependency).unwrap_or_default();
    imports.retain(|name| !is_built_in(name));
    imports
}

fn is_built_in(name: &str) -> bool {
    name.starts_with("google/protobuf/") || well_known::source(name).is_some()
}

pub(super) fn compile(files: &[SchemaFile]) -> Result<Descriptors, CompileError> {
    let main = files
        .first()
        .ok_or(CompileError("there is no schema".into()))?;
    let mut notes = Notes::default();
    let mut loaded = HashMap::new();
    for file in files {
        loaded.insert(file.name.clone(), load(file, &mut notes)?);
    }
    let imports = loaded.values().flat_map(|file| &file.dependency);
    let missing: BTreeSet<String> = imports
        .filter(|name| !loaded.contains_key(*name) && !is_built_in(name))
        .cloned()
        .collect();
    let mut compiler = protox::Compiler::with_file_resolver(Sources(loaded));
    if let Err(error) = compiler.open_file(&main.name) {
        let mut error = compile_error(error);
        for name in missing {
            error.0 += &format!("; import '{name}' not found");
        }
        return Err(error);
    }
    Ok(Descriptors {
        pool: compiler.descriptor_pool(),
        notes,
    })
}

struct Sources(HashMap<String, FileDescriptorProto>);

impl FileResolver for Sources {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        if let Ok(file) = GoogleFileResolver::new().open_file(name) {
            return Ok(file);
        }
        match self.0.get(name) {
            Some(given) => Ok(File::from_file_descriptor_proto(given.clone())),
            None => File::from_source(name, &well_known::source(name).unwrap_or_default()),
        }
    }
}

fn load(file: &SchemaFile, notes: &mut Notes) -> Result<FileDescriptorProto, CompileError> {
    let text = file.text_without_bom();
    // Confluent's clients register a compiled file in base64, and some registries give it back so.
    let compiled = BASE64
        .decode(text)
        .ok()
        .and_then(|bytes| File::decode_file_descriptor_proto(&bytes[..]).ok());
    let mut spelling = Spelling {
        is_text: compiled.is_none(),
        implicit_presence: None,
    };
    let of_edition = editions::to_proto3(text)?;
    let parsed = match compiled {
        Some(compiled) => compiled,
        None => File::from_source(&file.name, of_edition.as_deref().unwrap_or(text))
            .map_err(compile_error)?,
    };
    let mut descriptor = parsed.file_descriptor_proto().clone();
    if descriptor.syntax() == "editions" {
        // Its features are in fields that this compiler drops, so it could not tell a zero from a NULL.
        return Err(CompileError(format!(
            "{} is a compiled file of an edition; register it as text",
            file.name
        )));
    }
    let options = descriptor.options.take().unwrap_or_default();
    if of_edition.is_some() {
        descriptor.syntax = None;
        spelling.implicit_presence =
            Some(editions::is_presence_implicit(&options.uninterpreted_option) == Some(true));
    }
    descriptor.name = Some(file.name.clone());
    descriptor.service.clear();
    descriptor.extension.clear();
    descriptor.enum_type.iter_mut().for_each(simplify_enum);
    let package = descriptor.package().to_owned();
    for message in &mut descriptor.message_type {
        simplify_message(message, &package, spelling, notes);
    }
    Ok(descriptor)
}

fn simplify_enum(enumeration: &mut EnumDescriptorProto) {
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
    spelling: Spelling,
    notes: &mut Notes,
) {
    let full_name = match scope {
        "" => message.name().to_owned(),
        _ => format!("{scope}.{}", message.name()),
    };
    let options = message.options.take().unwrap_or_default();
    if options.map_entry() && spelling.is_text {
        notes.unspelt_map_entries.insert(full_name.clone());
    }
    let is_spelt_out_entry = options.uninterpreted_option.iter().any(|option| {
        editions::is_named(option, &["map_entry"]) && option.identifier_value() == "true"
    });
    let is_pair = message.field.iter().map(|field| field.number()).eq([1, 2]);
    if is_pair && (options.map_entry() || is_spelt_out_entry) {
        message.options = Some(MessageOptions {
            map_entry: Some(true),
            ..MessageOptions::default()
        });
    }
    for field in &mut message.field {
        if let Some(is_implicit_in_file) = spelling.implicit_presence {
            field.default_value = editions::default_value(field);
            let own_options = field
                .options
                .as_ref()
                .map_or(&[][..], |options| &options.uninterpreted_option);
            if editions::is_presence_implicit(own_options).unwrap_or(is_implicit_in_file) {
                notes
                    .implicit_fields
                    .insert(format!("{full_name}.{}", field.name()));
            }
        }
        field.options = None;
    }
    message.extension.clear();
    message.extension_range.clear();
    for oneof in &mut message.oneof_decl {
        oneof.options = None;
    }
    message.enum_type.iter_mut().for_each(simplify_enum);
    for nested in &mut message.nested_type {
        simplify_message(nested, &full_name, spelling, notes);
    }
}
