//! The JSON format: a row for each object of a message.

use weirhouse_types::ValueError;

use super::registry::header::{HEADER_BYTES, MessagePart};
use crate::document::bytes::strip_bom;
use crate::document::json::JsonReader;
use crate::document::json::error::{Expected, JsonError};
use crate::fill::rows::Rows;
use crate::reject::Outcome;

/// Reads one object, objects in a row, or one array of objects. A key may also be one number or string.
pub(super) fn decode(bytes: &[u8], part: MessagePart, rows: &mut Rows<'_>) -> Outcome {
    let mut json = JsonReader::new(strip_bom(bytes)?);
    if part == MessagePart::Key && !matches!(json.peek_byte(), None | Some(b'{' | b'[')) {
        rows.add_document(&mut json)?;
        return json.expect_end();
    }

    json.read_sequence(|json| match json.peek_byte() {
        Some(b'{') => rows.add_document(json),
        Some(0) if json.position() == 0 && bytes.len() > HEADER_BYTES => {
            Err(ValueError::bad_message(JsonError::RegistryHeader))
        }
        _ => Err(json.expected(Expected::Object)),
    })
}
