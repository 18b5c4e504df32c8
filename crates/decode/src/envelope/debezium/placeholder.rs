//! Recognises what Debezium sends in place of a large value that PostgreSQL left out of an update.
//!
//! The placeholder is some bytes, which Debezium fits to the column's type:
//!
//! | Column | Sent as |
//! |---|---|
//! | Text, JSON, XML | Those bytes as a string |
//! | `bytea` | Those bytes, which JSON or `binary.handling.mode` turns into base64 or hex |
//! | `hstore` | A map from that string to itself, or that map's JSON in a string |
//! | An array of the above | One such item |
//! | An array of UUIDs | One UUID, which is a hash of the bytes |
//! | An array of numbers | An item for each byte |

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use md5::{Digest, Md5};
use weirhouse_types::{MemoryQuota, Value};

use crate::document::json::JsonReader;
use crate::document::source::Source;
use crate::envelope::object::Object;
use crate::envelope::row::Cell;

/// No form takes more JSON than this for each byte. The longest is an array of decimals of a large scale.
const MAX_JSON_PER_BYTE: usize = 128;

pub(super) struct PlaceholderForms {
    bytes: Vec<u8>,
    /// Each string that stands for the bytes.
    strings: Vec<Vec<u8>>,
    uuid: Vec<u8>,
}

impl PlaceholderForms {
    pub(super) fn new(bytes: &[u8]) -> Self {
        let texts = [
            String::from_utf8_lossy(bytes).into_owned(),
            STANDARD.encode(bytes),
            URL_SAFE.encode(bytes),
            hex::encode(bytes),
        ];
        let mut strings = Vec::from(texts.map(String::into_bytes));
        strings.push(bytes.to_vec());
        Self {
            bytes: bytes.to_vec(),
            strings,
            uuid: name_based_uuid(bytes),
        }
    }

    pub(super) fn matches(&self, cell: &Cell<'_>, quota: &MemoryQuota) -> bool {
        let json = cell.json;
        if json.len() < self.bytes.len() || json.len() > MAX_JSON_PER_BYTE * self.bytes.len() {
            return false;
        }
        match json.first() {
            Some(b'"') => self.is_string(json),
            Some(b'{') => self.is_map(json),
            Some(b'[') => self.is_array(cell, quota),
            _ => false,
        }
    }

    fn is_string(&self, json: &[u8]) -> bool {
        match JsonReader::new(json).text() {
            Ok(text) => self.is_text(text) || (text.starts_with(b"{") && self.is_map(text)),
            Err(_) => false,
        }
    }

    fn is_text(&self, text: &[u8]) -> bool {
        self.strings.iter().any(|string| string == text)
    }

    fn is_map(&self, json: &[u8]) -> bool {
        match Object::parse(json).map(Object::into_members).as_deref() {
            Ok([only]) => self.is_text(&only.name),
            _ => false,
        }
    }

    fn is_array(&self, cell: &Cell<'_>, quota: &MemoryQuota) -> bool {
        let sent = items(cell.json);
        if let [only @ [b'"', ..]] = sent[..] {
            return self.is_string(only) || only[1..only.len() - 1] == *self.uuid;
        }
        if sent.len() != self.bytes.len() {
            return false;
        }
        // An array of dates has the bytes as plain numbers. One of decimals has them encoded, so it is decoded first.
        self.are_its_bytes(&sent)
            || cell
                .spelt(quota)
                .is_ok_and(|spelt| self.are_its_bytes(&items(&spelt)))
    }

    fn are_its_bytes(&self, items: &[&[u8]]) -> bool {
        // Java's bytes are signed.
        let expected = self.bytes.iter().map(|byte| f64::from(byte.cast_signed()));
        items.iter().map(|item| number(item)).eq(expected.map(Some))
    }
}

/// The items of an array whose grammar has been checked.
fn items(array: &[u8]) -> Vec<&[u8]> {
    let mut items = Vec::new();
    let outcome = JsonReader::new(array).read_sequence(|reader| {
        items.push(reader.take_verbatim()?);
        Ok(())
    });
    if outcome.is_ok() { items } else { Vec::new() }
}

fn number(json: &[u8]) -> Option<f64> {
    std::str::from_utf8(json).ok()?.parse().ok()
}

/// The text of the UUID of version 3 that Java makes from some bytes.
fn name_based_uuid(name: &[u8]) -> Vec<u8> {
    let mut uuid: [u8; 16] = Md5::digest(name).into();
    uuid[6] = (uuid[6] & 0x0f) | 0x30;
    uuid[8] = (uuid[8] & 0x3f) | 0x80;
    Value::Uuid(&uuid).text().into_owned()
}
