//! Dotted paths into a MaxMind DB record, such as `subdivisions.0.names.en`.

use maxminddb::{MaxMindDbError, PathElement};

use super::Record;
use super::json::{Json, MAX_DEPTH};
use crate::DataError;
use crate::error::shorten;

pub(super) struct RecordPath {
    parts: Vec<Part>,
}

struct Part {
    name: String,
    /// The name as a number, if it is one.
    index: Option<usize>,
}

impl RecordPath {
    pub(super) fn parse(path: &str) -> Result<Self, DataError> {
        let mut parts = Vec::new();
        for name in path.split('.') {
            if name.is_empty() || parts.len() == MAX_DEPTH {
                return Err(DataError::BadPath {
                    path: shorten(path),
                    limit: MAX_DEPTH,
                });
            }
            parts.push(Part {
                name: name.to_owned(),
                index: name.parse().ok(),
            });
        }
        Ok(Self { parts })
    }

    /// The value at this path, or `None` if the record has none there.
    pub(super) fn read(&self, record: &Record<'_>) -> Result<Option<Json>, MaxMindDbError> {
        let elements: Vec<_> = self.parts.iter().map(Part::usual_element).collect();
        match record.decode_path(&elements) {
            Err(MaxMindDbError::Decoding { .. }) => self.read_by_shape(record),
            outcome => outcome,
        }
    }

    /// Decodes each value on the way, to see if it is a map or an array. That is slow, but rare.
    ///
    /// The crate gives one kind of error both for a value that cannot be decoded and for a path
    /// that does not fit the record. This tells them apart, and finds a map's key that is a number.
    fn read_by_shape(&self, record: &Record<'_>) -> Result<Option<Json>, MaxMindDbError> {
        let mut elements = Vec::new();
        for part in &self.parts {
            let Some(Json(parent)) = record.decode_path(&elements)? else {
                return Ok(None);
            };
            if parent.starts_with('{') {
                elements.push(PathElement::Key(&part.name));
            } else if parent.starts_with('[')
                && let Some(index) = part.index
            {
                elements.push(PathElement::Index(index));
            } else {
                return Ok(None);
            }
        }
        record.decode_path(&elements)
    }
}

impl Part {
    fn usual_element(&self) -> PathElement<'_> {
        match self.index {
            Some(index) => PathElement::Index(index),
            None => PathElement::Key(&self.name),
        }
    }
}
