//! Writes Avro and Protobuf by hand, so that test traffic shares no code with the decoders.

/// The byte that begins a message of a schema registry's.
const REGISTRY_MAGIC_BYTE: u8 = 0;

/// Appends a base-128 integer, as both formats write them: seven bits to a byte, lowest first.
pub fn varint(mut value: u64, out: &mut Vec<u8>) {
    const CONTINUES: u8 = 0x80;

    while value >= u64::from(CONTINUES) {
        out.push(value as u8 | CONTINUES);
        value >>= 7;
    }
    out.push(value as u8);
}

/// One Avro datum. Its values must be written in the order of its schema.
pub struct AvroWriter {
    bytes: Vec<u8>,
}

impl AvroWriter {
    /// Begins with the header that gives the schema's id in the registry.
    pub fn framed(schema_id: u32) -> Self {
        let mut bytes = vec![REGISTRY_MAGIC_BYTE];
        bytes.extend(schema_id.to_be_bytes());
        Self { bytes }
    }

    /// Writes a `long` or an `int` that is not negative.
    pub fn long(&mut self, number: u64) {
        // In zigzag encoding, the lowest bit is the sign.
        varint(number << 1, &mut self.bytes);
    }

    /// Writes a `double`, as eight bytes.
    pub fn double(&mut self, number: f64) {
        self.bytes.extend(number.to_le_bytes());
    }

    /// Writes a `string`, after its length.
    pub fn string(&mut self, text: &str) {
        self.long(text.len() as u64);
        self.bytes.extend(text.as_bytes());
    }

    /// Writes a union whose first branch is `null`, and whose second is what `write` writes.
    pub fn optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        match value {
            None => self.long(0),
            Some(value) => {
                self.long(1);
                write(self, value);
            }
        }
    }

    /// Writes an `array` as one block of items, and then the empty block that ends it.
    pub fn array<T>(&mut self, items: &[T], write: impl Fn(&mut Self, &T)) {
        if !items.is_empty() {
            self.long(items.len() as u64);
        }
        for item in items {
            write(self, item);
        }
        self.long(0);
    }

    /// The whole message, with its header.
    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }
}

/// How a Protobuf field's value is laid out.
enum WireType {
    Varint = 0,
    Fixed64 = 1,
    LengthDelimited = 2,
}

/// One Protobuf message, with no header.
#[derive(Default)]
pub struct ProtobufWriter {
    bytes: Vec<u8>,
}

impl ProtobufWriter {
    /// Writes an integer field. A zero is left out, as in proto3.
    pub fn number(&mut self, field: u8, number: u64) {
        if number != 0 {
            self.tag(field, WireType::Varint);
            varint(number, &mut self.bytes);
        }
    }

    /// Writes a `double` field, even if it is zero.
    pub fn double(&mut self, field: u8, number: f64) {
        self.tag(field, WireType::Fixed64);
        self.bytes.extend(number.to_le_bytes());
    }

    /// Writes a field that is a string or another message, even if it is empty.
    pub fn length_delimited(&mut self, field: u8, value: impl AsRef<[u8]>) {
        let value = value.as_ref();
        self.tag(field, WireType::LengthDelimited);
        varint(value.len() as u64, &mut self.bytes);
        self.bytes.extend(value);
    }

    /// The whole message, with no length before it.
    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }

    fn tag(&mut self, field: u8, wire_type: WireType) {
        varint(u64::from(field) << 3 | wire_type as u64, &mut self.bytes);
    }
}
