//! Cuts a file into messages.

use anyhow::{Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use weirhouse_decode::{Format, Layout, split_text};

/// How a file holds its messages.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum FileFraming {
    /// Each line, CSV row or JSON value is a message
    Text,
    /// The whole file is one message, such as an Avro container
    Whole,
    /// Each line is a message, written in hex
    Hex,
    /// Each line is a message, written in base64
    Base64,
    /// Each message follows its length as a varint, as Protobuf's writeDelimitedTo writes it
    Delimited,
}

/// A message from the file.
pub(super) struct InputMessage {
    /// The line on which it begins, or its number in a binary file. Both count from 1.
    pub line: usize,
    pub value: Vec<u8>,
}

impl FileFraming {
    pub(super) fn default_for(layout: &Layout) -> Self {
        let is_binary = matches!(layout.format, Format::Avro | Format::Protobuf) || layout.framed;
        if is_binary { Self::Whole } else { Self::Text }
    }

    /// `layout` is that of the stream's values.
    pub(super) fn split(self, file: Vec<u8>, layout: &Layout) -> Result<Vec<InputMessage>> {
        match self {
            Self::Text => Ok(split_as_text(file, layout)),
            Self::Whole => Ok(vec![InputMessage {
                line: 1,
                value: file,
            }]),
            Self::Hex => decode_lines(file, "hex", decode_hex),
            Self::Base64 => decode_lines(file, "base64", decode_base64),
            Self::Delimited => split_delimited(&file),
        }
    }
}

fn split_as_text(file: Vec<u8>, layout: &Layout) -> Vec<InputMessage> {
    split_text(&to_utf8(file), layout)
        .into_iter()
        .map(|(line, value)| InputMessage { line, value })
        .collect()
}

/// Converts a file that begins with the byte order mark of UTF-16, in which Windows tools save text.
fn to_utf8(file: Vec<u8>) -> Vec<u8> {
    let to_code_unit = match file[..] {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return file,
    };
    let (pairs, _odd_byte) = file[2..].as_chunks();
    let code_units: Vec<u16> = pairs.iter().copied().map(to_code_unit).collect();
    String::from_utf16_lossy(&code_units).into_bytes()
}

fn decode_lines(
    file: Vec<u8>,
    encoding: &str,
    decode: fn(&[u8]) -> Option<Vec<u8>>,
) -> Result<Vec<InputMessage>> {
    let plain_lines = Layout {
        format: Format::Raw,
        ..Layout::default()
    };
    let mut messages = split_as_text(file, &plain_lines);
    for message in &mut messages {
        let Some(value) = decode(&message.value) else {
            bail!(
                "line {} is not valid {encoding}; fix it, or choose another --messages",
                message.line
            );
        };
        message.value = value;
    }
    Ok(messages)
}

/// Spaces may stand anywhere between the digits.
fn decode_hex(line: &[u8]) -> Option<Vec<u8>> {
    let mut digits = line.to_vec();
    digits.retain(|byte| !byte.is_ascii_whitespace());
    hex::decode(digits).ok()
}

fn decode_base64(line: &[u8]) -> Option<Vec<u8>> {
    STANDARD.decode(line.trim_ascii()).ok()
}

fn split_delimited(mut rest: &[u8]) -> Result<Vec<InputMessage>> {
    let mut messages = Vec::new();
    while !rest.is_empty() {
        let number = messages.len() + 1;
        if let Ok(length) = prost::decode_length_delimiter(&mut rest)
            && let Some(value) = rest.split_off(..length)
        {
            messages.push(InputMessage {
                line: number,
                value: value.to_vec(),
            });
        } else {
            bail!("message {number} runs past the end of the file; is it --messages delimited?");
        }
    }
    Ok(messages)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(framing: FileFraming, file: &[u8]) -> Result<Vec<Vec<u8>>> {
        let messages = framing.split(file.to_vec(), &Layout::default())?;
        Ok(messages.into_iter().map(|message| message.value).collect())
    }

    #[test]
    fn a_delimited_message_may_be_empty_or_have_a_length_of_several_bytes() {
        let file = [&[0, 0x80, 1][..], &[7; 128]].concat();

        let values = split(FileFraming::Delimited, &file).unwrap();

        assert_eq!(values, [vec![], vec![7; 128]]);
    }

    #[test]
    fn a_delimited_message_that_is_cut_short_is_named() {
        let error = split(FileFraming::Delimited, &[1, 7, 5, 7]).unwrap_err();

        assert!(error.to_string().starts_with("message 2 runs past the end"));
    }

    #[test]
    fn hex_may_have_spaces() {
        let values = split(FileFraming::Hex, b"00 fF\n1a\n").unwrap();

        assert_eq!(values, [vec![0, 0xff], vec![0x1a]]);
    }

    #[test]
    fn a_line_with_half_a_byte_of_hex_is_named() {
        let error = split(FileFraming::Hex, b"00\nabc\n").unwrap_err();

        assert!(error.to_string().starts_with("line 2 is not valid hex"));
    }
}
