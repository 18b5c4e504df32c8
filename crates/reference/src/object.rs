//! Writes the JSON object that a look-up returns, within a limit on its size.

use crate::DataError;

/// The most bytes of JSON that one look-up returns.
pub(crate) const MAX_ROW_BYTES: usize = 1 << 20;

/// Enough for most rows, so that a look-up seldom has to grow its result.
const USUAL_ROW_BYTES: usize = 128;

/// A member's name with its quotes and colon, written once when a table is opened.
pub(crate) struct MemberName(String);

impl MemberName {
    pub(crate) fn new(name: &str) -> Self {
        let mut json = String::new();
        push_json_string(&mut json, name);
        json.push(':');
        Self(json)
    }
}

/// A JSON object whose members are added in order.
pub(crate) struct ObjectWriter {
    json: String,
}

impl ObjectWriter {
    pub(crate) fn new() -> Self {
        let mut json = String::with_capacity(USUAL_ROW_BYTES);
        json.push('{');
        Self { json }
    }

    /// Adds a member whose value is JSON already.
    pub(crate) fn add_json(&mut self, name: &MemberName, value: &str) -> Result<(), DataError> {
        self.start_member(name, value)?;
        self.json.push_str(value);
        Ok(())
    }

    /// Adds a member whose value is a string.
    pub(crate) fn add_text(&mut self, name: &MemberName, value: &str) -> Result<(), DataError> {
        self.start_member(name, value)?;
        push_json_string(&mut self.json, value);
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<String, DataError> {
        self.json.push('}');
        check_row_size(self.json.len())?;
        Ok(self.json)
    }

    /// Writes what comes before `value`. A value that cannot fit is refused before it is copied.
    fn start_member(&mut self, name: &MemberName, value: &str) -> Result<(), DataError> {
        check_row_size(self.json.len() + value.len())?;
        if self.json != "{" {
            self.json.push(',');
        }
        self.json.push_str(&name.0);
        Ok(())
    }
}

pub(crate) fn check_row_size(bytes: usize) -> Result<(), DataError> {
    if bytes > MAX_ROW_BYTES {
        return Err(DataError::RowTooLarge {
            limit: MAX_ROW_BYTES,
        });
    }
    Ok(())
}

/// Appends `text` as a JSON string. Most text needs no escapes, and so no allocation.
pub(crate) fn push_json_string(json: &mut String, text: &str) {
    let needs_escape = |byte: u8| byte < b' ' || byte == b'"' || byte == b'\\';
    if text.bytes().any(needs_escape) {
        json.push_str(&serde_json::Value::from(text).to_string());
    } else {
        json.push('"');
        json.push_str(text);
        json.push('"');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_character_is_written_as_serde_json_writes_it() {
        for character in ('\0'..='\u{ff}').chain(['\u{2028}', '🦀']) {
            let text = format!("a{character}b");
            let mut json = String::new();
            push_json_string(&mut json, &text);
            assert_eq!(json, serde_json::to_string(&text).unwrap());
        }
    }
}
