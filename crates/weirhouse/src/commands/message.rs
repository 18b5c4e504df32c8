//! Shows a Kafka message's bytes, as text for a person or as JSON.

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Map, Value};
use weirhouse_ops::topic_sample::SampledMessage;

use crate::output::print_line;

/// How much of a value is shown as text, and how much as hex.
const MAX_SHOWN_CHARACTERS: usize = 2000;
const MAX_SHOWN_BYTES: usize = 64;

/// Where the message is in its topic, and its time.
pub(super) fn title_of(message: &SampledMessage) -> String {
    let mut title = format!("partition {}, offset {}", message.partition, message.offset);
    if let Some(time) = time_of(message) {
        title += &format!(", {time}");
    }
    title
}

/// Further lines are indented, so that no text can pass for another field or message.
pub(super) fn print_field(label: &str, text: &str) -> Result<()> {
    let text = text.trim_end_matches('\n').replace('\n', "\n          ");
    print_line(format!("  {label:7} {text}"))
}

/// The start of some bytes, as text if they are text, and else in hex.
pub(super) fn shown(bytes: &[u8]) -> String {
    let length = bytes.len();
    match str::from_utf8(bytes) {
        Ok("") => "(empty)".to_owned(),
        Ok(text) if !text.contains('\0') => {
            let mut start = String::new();
            let mut characters = text.chars();
            for character in characters.by_ref().take(MAX_SHOWN_CHARACTERS) {
                // These would reverse the text that follows them.
                if matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
                    start.extend(character.escape_unicode());
                } else {
                    start.push(character);
                }
            }
            match characters.next() {
                Some(_) => format!("{start}… ({length} bytes)"),
                None => start,
            }
        }
        _ if length > MAX_SHOWN_BYTES => {
            format!(
                "hex {}… ({length} bytes)",
                hex::encode(&bytes[..MAX_SHOWN_BYTES])
            )
        }
        _ => format!("hex {}", hex::encode(bytes)),
    }
}

fn time_of(message: &SampledMessage) -> Option<String> {
    let time = jiff::Timestamp::from_millisecond(message.timestamp?).ok()?;
    Some(format!("{time:.3}"))
}

/// Its place, its time and all its bytes.
pub(super) fn message_to_json(message: &SampledMessage) -> Map<String, Value> {
    let mut headers = Vec::new();
    for (name, value) in &message.headers {
        let mut header = Map::new();
        insert_bytes(&mut header, "name", Some(name));
        insert_bytes(&mut header, "value", Some(value));
        headers.push(header);
    }

    let mut object = Map::new();
    object.insert("partition".into(), message.partition.into());
    object.insert("offset".into(), message.offset.into());
    object.insert("time".into(), time_of(message).into());
    insert_bytes(&mut object, "key", message.key.as_deref());
    object.insert("headers".into(), headers.into());
    insert_bytes(&mut object, "value", message.value.as_deref());
    object
}

/// Text goes under `name`, and other bytes under `NAME_base64`.
fn insert_bytes(object: &mut Map<String, Value>, name: &str, bytes: Option<&[u8]>) {
    let Some(bytes) = bytes else {
        object.insert(name.into(), Value::Null);
        return;
    };
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => object.insert(name.into(), text.into()),
        _ => object.insert(format!("{name}_base64"), BASE64.encode(bytes).into()),
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_shown_as_text_or_hex_and_cut_short() {
        assert_eq!(shown("a\u{202e}é".as_bytes()), "a\\u{202e}é");
        assert_eq!(shown(&[0, 0xff]), "hex 00ff");
        assert!(shown(&[b'x'; 5000]).ends_with("x… (5000 bytes)"));
        assert!(shown(&[0; 65]).ends_with("00… (65 bytes)"));
    }
}
