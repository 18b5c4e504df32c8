//! Cuts a file into messages.

use anyhow::{Context, Result, bail};
use base64::Engine;
use weirhouse_decode::{Format, Layout, split_text};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Framing {
    /// Lines, CSV rows, or JSON values
    Text,
    /// The file is one message, such as an Avro container
    Whole,
    /// A message on each line, in hex
    Hex,
    /// A message on each line, in base64
    Base64,
    /// Each message follows its length as a varint, as Protobuf's writeDelimitedTo has it
    Delimited,
}

/// Windows tools save text as UTF-16.
fn to_utf8(bytes: Vec<u8>) -> Vec<u8> {
    let unit = match bytes[..] {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return bytes,
    };
    String::from_utf16_lossy(
        &bytes[2..]
            .as_chunks()
            .0
            .iter()
            .map(|pair| unit(*pair))
            .collect::<Vec<_>>(),
    )
    .into_bytes()
}

fn hex(line: &[u8]) -> Option<Vec<u8>> {
    let digits = line
        .iter()
        .filter(|byte| !byte.is_ascii_whitespace())
        .map(|byte| char::from(*byte).to_digit(16));
    let digits = digits
        .collect::<Option<Vec<u32>>>()
        .filter(|digits| digits.len() % 2 == 0)?;
    Some(
        digits
            .chunks(2)
            .map(|pair| (pair[0] * 16 + pair[1]) as u8)
            .collect(),
    )
}

fn delimited(mut rest: &[u8]) -> Result<Vec<(usize, Vec<u8>)>> {
    let mut messages = Vec::new();
    while !rest.is_empty() {
        let prefix = rest
            .iter()
            .take(5)
            .position(|byte| *byte < 0x80)
            .and_then(|last| rest.split_off(..=last));
        let len = prefix.map(|prefix| {
            prefix
                .iter()
                .rev()
                .fold(0, |len, byte| len << 7 | usize::from(byte & 0x7f))
        });
        let Some(message) = len.and_then(|len| rest.split_off(..len)) else {
            bail!(
                "message {} runs past the end of the file; is it --messages delimited?",
                messages.len() + 1
            );
        };
        messages.push((messages.len() + 1, message.to_vec()));
    }
    Ok(messages)
}

/// The messages, each with its line, or its number in a binary file.
pub fn messages(
    bytes: Vec<u8>,
    layout: &Layout,
    framing: Option<Framing>,
) -> Result<Vec<(usize, Vec<u8>)>> {
    let binary = matches!(layout.format, Format::Avro | Format::Protobuf) || layout.framed;
    let decode: fn(&[u8]) -> Option<Vec<u8>> = match framing.unwrap_or(if binary {
        Framing::Whole
    } else {
        Framing::Text
    }) {
        Framing::Text => return Ok(split_text(&to_utf8(bytes), layout)),
        Framing::Whole => return Ok(vec![(1, bytes)]),
        Framing::Delimited => return delimited(&bytes),
        Framing::Hex => hex,
        Framing::Base64 => |line| {
            base64::engine::general_purpose::STANDARD
                .decode(line.trim_ascii())
                .ok()
        },
    };
    let lines = split_text(
        &to_utf8(bytes),
        &Layout {
            format: Format::Raw,
            ..Layout::default()
        },
    );
    let messages = lines.into_iter().map(|(line, text)| {
        Ok((
            line,
            decode(&text).with_context(|| format!("line {line} is not as --messages says"))?,
        ))
    });
    messages.collect()
}
