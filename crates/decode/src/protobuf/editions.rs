//! Reads files of the editions 2023 and 2024, which the compiler does not know.
//!
//! Their text is made proto3, whose grammar is nearest. The descriptor that it gives is then made proto2, whose meaning
//! is: every field has presence, and may have a default. Only the fields with implicit presence are left to be noted.

use std::ops::Range;

use prost_reflect::prost_types::field_descriptor_proto::Type;
use prost_reflect::prost_types::{FieldDescriptorProto, UninterpretedOption};

use crate::registry::CompileError;

/// proto3 refuses the option `default`, and passes one that it does not know.
const DEFAULT_OPTION: &str = "default_in_edition";

/// The places of the words, strings and marks of a file, without its comments.
fn tokens(text: &str) -> Vec<Range<usize>> {
    let bytes = text.as_bytes();
    let is_word = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | 0x80..);
    let mut tokens = Vec::new();
    let mut start = 0;
    while start < bytes.len() {
        let rest = &bytes[start..];
        let up_to = |end: &[u8]| {
            memchr::memmem::find(&rest[2..], end).map_or(rest.len(), |found| 2 + found + end.len())
        };
        let length = match rest {
            [b'/', b'/', ..] => up_to(b"\n"),
            [b'/', b'*', ..] => up_to(b"*/"),
            [b'"' | b'\'', ..] => string_length(rest),
            _ => rest.iter().take_while(is_word).count().max(1),
        };
        if !rest[0].is_ascii_whitespace() && !matches!(rest, [b'/', b'/' | b'*', ..]) {
            tokens.push(start..start + length);
        }
        start += length;
    }
    tokens
}

fn string_length(text: &[u8]) -> usize {
    let mut length = 1;
    while length < text.len() && text[length] != text[0] {
        length += if text[length] == b'\\' { 2 } else { 1 };
    }
    text.len().min(length + 1)
}

/// `None` if the file is not of an edition. Its lines stay where they are, for the compiler's errors.
pub(super) fn to_proto3(text: &str) -> Result<Option<String>, CompileError> {
    let places = tokens(text);
    let word = |index: usize| {
        places
            .get(index)
            .and_then(|place| text.get(place.clone()))
            .unwrap_or_default()
    };
    if word(0) != "edition" {
        return Ok(None);
    }
    if !matches!(word(2).trim_matches(['"', '\'']), "2023" | "2024") {
        return Err(CompileError(format!(
            "the edition {} is not supported, and 2023 and 2024 are",
            word(2)
        )));
    }
    let mut rewritten = String::new();
    let mut copied = 0;
    let mut is_dropping_statement = false;
    for (index, place) in places.iter().enumerate() {
        let before = index.checked_sub(1).map_or("", word);
        let starts_statement = matches!(before, ";" | "{" | "}");
        let replacement = match (word(index), word(index + 1)) {
            _ if index == 0 => "syntax",
            _ if index == 2 => "\"proto3\"",
            (";", _) if is_dropping_statement => {
                is_dropping_statement = false;
                ""
            }
            _ if is_dropping_statement => "",
            // Neither shapes a message, and proto3 spells or allows them differently.
            ("reserved" | "extensions", next) if starts_statement && next != "=" => {
                is_dropping_statement = true;
                ""
            }
            ("export" | "local", "message" | "enum") => "",
            ("option", _) if before == "import" => "",
            ("default", "=") if matches!(before, "[" | ",") => DEFAULT_OPTION,
            _ => continue,
        };
        rewritten += &text[copied..place.start];
        rewritten += replacement;
        copied = place.end;
    }
    Ok(Some(rewritten + &text[copied..]))
}

pub(super) fn is_named(option: &UninterpretedOption, parts: &[&str]) -> bool {
    let own = option
        .name
        .iter()
        .map(|part| (part.name_part.as_str(), part.is_extension));
    own.eq(parts.iter().map(|part| (*part, false)))
}

/// Whether these options of a file or a field make presence implicit, if they say.
pub(super) fn is_presence_implicit(options: &[UninterpretedOption]) -> Option<bool> {
    for option in options {
        if is_named(option, &["features", "field_presence"]) {
            return Some(option.identifier_value() == "IMPLICIT");
        }
        if is_named(option, &["features"]) && option.aggregate_value().contains("field_presence") {
            return Some(option.aggregate_value().contains("IMPLICIT"));
        }
    }
    None
}

/// A field's `[default = …]`, as a descriptor spells it.
pub(super) fn default_value(field: &FieldDescriptorProto) -> Option<String> {
    let options = &field.options.as_ref()?.uninterpreted_option;
    let option = options
        .iter()
        .find(|option| is_named(option, &[DEFAULT_OPTION]))?;
    if let Some(bytes) = &option.string_value {
        if field.r#type() == Type::Bytes {
            return Some(bytes.iter().map(|byte| format!("\\{byte:03o}")).collect());
        }
        return Some(String::from_utf8_lossy(bytes).into_owned());
    }
    let positive = option.positive_int_value.map(|number| number.to_string());
    let negative = option.negative_int_value.map(|number| number.to_string());
    let float = option
        .double_value
        .map(|number| number.to_string().to_lowercase());
    option
        .identifier_value
        .clone()
        .or(positive)
        .or(negative)
        .or(float)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_proto3_would_refuse_is_rewritten() {
        let text = "// é\nedition = '2024'; import option 'o.proto';\n\
            export message M { reserved a, b; /* reserved */ string default = 1 [default = \"reserved;\"]; }";
        assert_eq!(
            to_proto3(text).unwrap().unwrap(),
            "// é\nsyntax = \"proto3\"; import  'o.proto';\n \
             message M {    /* reserved */ string default = 1 [default_in_edition = \"reserved;\"]; }"
        );
    }

    #[test]
    fn another_syntax_is_left_alone_and_an_unknown_edition_is_refused() {
        assert!(
            to_proto3("syntax = 'proto2'; message edition {}")
                .unwrap()
                .is_none()
        );
        assert!(to_proto3("edition = '2099';").is_err());
    }
}
