//! Writes the values of Avro and Protobuf messages.

use xtask::clicks::varint;

/// A datum behind a schema registry's header.
pub struct Avro(pub Vec<u8>);

impl Avro {
    pub fn framed(schema_id: u32) -> Self {
        let mut bytes = vec![0];
        bytes.extend(schema_id.to_be_bytes());
        Self(bytes)
    }

    /// Also an int, a union's branch and a block's count. None of ours is negative.
    pub fn long(&mut self, number: u64) {
        varint(number << 1, &mut self.0);
    }

    pub fn double(&mut self, number: f64) {
        self.0.extend(number.to_le_bytes());
    }

    pub fn string(&mut self, text: &str) {
        self.long(text.len() as u64);
        self.0.extend(text.as_bytes());
    }

    /// For a union of null and one other type.
    pub fn optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.long(value.is_some().into());
        if let Some(value) = value {
            write(self, value);
        }
    }

    pub fn array<T>(&mut self, items: &[T], write: impl Fn(&mut Self, &T)) {
        if !items.is_empty() {
            self.long(items.len() as u64);
        }
        for item in items {
            write(self, item);
        }
        self.long(0);
    }
}

#[derive(Default)]
pub struct Protobuf(pub Vec<u8>);

impl Protobuf {
    /// A zero is left out, as in proto3.
    pub fn number(&mut self, field: u8, number: u64) {
        if number != 0 {
            self.0.push(field << 3);
            varint(number, &mut self.0);
        }
    }

    pub fn double(&mut self, field: u8, number: f64) {
        self.0.push(field << 3 | 1);
        self.0.extend(number.to_le_bytes());
    }

    /// A string or a message.
    pub fn sized(&mut self, field: u8, bytes: impl AsRef<[u8]>) {
        self.0.push(field << 3 | 2);
        varint(bytes.as_ref().len() as u64, &mut self.0);
        self.0.extend(bytes.as_ref());
    }
}
