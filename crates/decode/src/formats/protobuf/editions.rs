//! Reads files of the editions 2023 and 2024, which the compiler does not know.
//!
//! Their text is made proto3, whose grammar is nearest. The descriptor that it gives is then made
//! proto2, whose meaning is nearest: every field has presence, and may have a default. Only the
//! fields with implicit presence are left to be noted.

use std::ops::Range;

use memchr::memmem;
use prost_reflect::prost_types::UninterpretedOption;
use prost_reflect::prost_types::field_descriptor_proto::Type;

use crate::document::bytes::quoted_length;
use crate::spec::compile_error::{CompileError, CompileErrorKind};

/// proto3 refuses the option `default`, and passes one that it does not know.
const DEFAULT_OPTION: &str = "default_in_edition";

/// The tokens of `edition = "2023"`, with which such a file starts.
const KEYWORD_TOKEN: usize = 0;
const EDITION_TOKEN: usize = 2;

/// Whether a field that is not set can be told from one that is zero.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Presence {
    Explicit,
    Implicit,
}

/// `None` if the file is not of an edition. Its lines stay where they are, for the compiler's errors.
pub(super) fn to_proto3(text: &str) -> Result<Option<String>, CompileError> {
    let spans = token_spans(text);
    let token = |index: usize| match spans.get(index) {
        Some(span) => text.get(span.clone()).unwrap_or_default(),
        None => "",
    };
    if token(KEYWORD_TOKEN) != "edition" {
        return Ok(None);
    }
    let edition = token(EDITION_TOKEN);
    if !matches!(edition.trim_matches(['"', '\'']), "2023" | "2024") {
        let edition = edition.into();
        return Err(CompileErrorKind::UnsupportedEdition { edition }.into());
    }

    let mut rewritten = String::new();
    let mut copied_to = 0;
    let mut is_dropping_statement = false;
    for (index, span) in spans.iter().enumerate() {
        let replacement = if index == KEYWORD_TOKEN {
            "syntax"
        } else if index == EDITION_TOKEN {
            "\"proto3\""
        } else if is_dropping_statement {
            is_dropping_statement = token(index) != ";";
            ""
        } else {
            match (token(index - 1), token(index), token(index + 1)) {
                // Neither shapes a message, and proto3 spells or allows them differently.
                (";" | "{" | "}", "reserved" | "extensions", next) if next != "=" => {
                    is_dropping_statement = true;
                    ""
                }
                (_, "export" | "local", "message" | "enum") | ("import", "option", _) => "",
                ("[" | ",", "default", "=") => DEFAULT_OPTION,
                _ => continue,
            }
        };
        rewritten += &text[copied_to..span.start];
        rewritten += replacement;
        copied_to = span.end;
    }
    rewritten += &text[copied_to..];
    Ok(Some(rewritten))
}

/// Where each word, string and punctuation mark of a file is. Comments are left out.
fn token_spans(text: &str) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    let mut start = 0;
    while start < text.len() {
        let rest = &text.as_bytes()[start..];
        start += match rest {
            [b'/', b'/', comment @ ..] => b"//".len() + length_through(comment, b"\n"),
            [b'/', b'*', comment @ ..] => b"/*".len() + length_through(comment, b"*/"),
            [space, ..] if space.is_ascii_whitespace() => 1,
            _ => {
                let length = token_length(rest);
                spans.push(start..start + length);
                length
            }
        };
    }
    spans
}

/// The length of the text up to and with the first `end`, or else of all of it.
fn length_through(text: &[u8], end: &[u8]) -> usize {
    match memmem::find(text, end) {
        Some(position) => position + end.len(),
        None => text.len(),
    }
}

fn token_length(text: &[u8]) -> usize {
    if matches!(text, [b'"' | b'\'', ..]) {
        return quoted_length(text);
    }
    // Every byte beyond ASCII is part of a word, so that no character is cut in two.
    let is_of_word =
        |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_' || !byte.is_ascii();
    text.iter().take_while(is_of_word).count().max(1)
}

/// Whether an option has this name, given as its parts between the dots. An extension never matches.
pub(super) fn is_named(option: &UninterpretedOption, wanted: &[&str]) -> bool {
    let parts = option.name.iter().map(|part| part.name_part.as_str());
    parts.eq(wanted.iter().copied()) && !option.name.iter().any(|part| part.is_extension)
}

/// The presence that these options of a file or a field set, if they do.
pub(super) fn presence(options: &[UninterpretedOption]) -> Option<Presence> {
    for option in options {
        // The parser gives `features = { … }` only as text.
        let aggregate = option.aggregate_value();
        let is_implicit = if is_named(option, &["features", "field_presence"]) {
            option.identifier_value() == "IMPLICIT"
        } else if is_named(option, &["features"]) && aggregate.contains("field_presence") {
            aggregate.contains("IMPLICIT")
        } else {
            continue;
        };

        if is_implicit {
            return Some(Presence::Implicit);
        }
        return Some(Presence::Explicit);
    }
    None
}

/// The `[default = …]` among a field's options, as a descriptor spells it.
pub(super) fn default_value(field_type: Type, options: &[UninterpretedOption]) -> Option<String> {
    let option = options
        .iter()
        .find(|option| is_named(option, &[DEFAULT_OPTION]))?;

    if let Some(bytes) = &option.string_value {
        if field_type == Type::Bytes {
            return Some(bytes.iter().map(|byte| format!("\\{byte:03o}")).collect());
        }
        Some(String::from_utf8_lossy(bytes).into_owned())
    } else if let Some(identifier) = &option.identifier_value {
        Some(identifier.clone())
    } else if let Some(number) = option.positive_int_value {
        Some(number.to_string())
    } else if let Some(number) = option.negative_int_value {
        Some(number.to_string())
    } else {
        // A descriptor has `nan`, where Rust prints `NaN`.
        Some(option.double_value?.to_string().to_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_proto3_would_refuse_is_rewritten() {
        let text = "// é\nedition = '2024'; import option 'o.proto';\n\
            export message M { reserved a, b; /* reserved */ string default = 1 [default = \"reserved;\"]; }";

        let rewritten = to_proto3(text).unwrap().unwrap();

        assert_eq!(
            rewritten,
            "// é\nsyntax = \"proto3\"; import  'o.proto';\n \
             message M {    /* reserved */ string default = 1 [default_in_edition = \"reserved;\"]; }"
        );
    }

    #[test]
    fn another_syntax_is_left_alone_and_an_unknown_edition_is_refused() {
        let of_proto2 = to_proto3("syntax = 'proto2'; message edition {}");
        let of_future_edition = to_proto3("edition = '2099';");

        assert!(of_proto2.unwrap().is_none());
        assert!(of_future_edition.is_err());
    }
}
