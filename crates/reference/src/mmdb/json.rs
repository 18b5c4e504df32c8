//! Writes a value of a MaxMind DB file as JSON, while it is decoded.
//!
//! `serde_json::Value` would not do: it has no 128-bit integers or bytes, makes NaN null, gives a
//! 32-bit float digits that it never had, and nests as deeply as the file says.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::object::push_json_string;

/// The most maps and arrays inside one another. Published databases have about four.
pub(super) const MAX_DEPTH: usize = 32;

/// One value, as JSON.
pub(super) struct Json(pub(super) String);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut json = String::new();
        let writer = ValueWriter {
            json: &mut json,
            depth: 0,
        };
        writer.deserialize(deserializer)?;
        Ok(Self(json))
    }
}

/// Appends one value to `json`.
struct ValueWriter<'a> {
    json: &'a mut String,
    /// How many maps and arrays are around the value.
    depth: usize,
}

impl ValueWriter<'_> {
    fn open<E: de::Error>(&mut self, bracket: char) -> Result<(), E> {
        if self.depth == MAX_DEPTH {
            return Err(E::custom(format!("it nests more than {MAX_DEPTH} deep")));
        }
        self.json.push(bracket);
        Ok(())
    }

    fn child(&mut self) -> ValueWriter<'_> {
        ValueWriter {
            json: self.json,
            depth: self.depth + 1,
        }
    }

    /// Ends a map or an array, each of whose items was followed by a comma.
    fn close(self, bracket: char) {
        if self.json.ends_with(',') {
            self.json.pop();
        }
        self.json.push(bracket);
    }

    fn write<E: de::Error>(self, value: impl fmt::Display) -> Result<(), E> {
        fmt::write(self.json, format_args!("{value}")).map_err(E::custom)
    }

    /// JSON has no NaN or infinity, so they are strings, spelt as in a query's result.
    fn write_not_finite<E: de::Error>(self, value: f64) -> Result<(), E> {
        if value.is_nan() {
            self.write("\"nan\"")
        } else if value > 0.0 {
            self.write("\"inf\"")
        } else {
            self.write("\"-inf\"")
        }
    }
}

impl<'de> DeserializeSeed<'de> for ValueWriter<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ValueWriter<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value")
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.write(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.write(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.write(value)
    }

    fn visit_u128<E: de::Error>(self, value: u128) -> Result<(), E> {
        self.write(value)
    }

    // `Debug` gives a float's shortest exact digits, with a point or an exponent.
    fn visit_f32<E: de::Error>(self, value: f32) -> Result<(), E> {
        if !value.is_finite() {
            return self.write_not_finite(f64::from(value));
        }
        self.write(format_args!("{value:?}"))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        if !value.is_finite() {
            return self.write_not_finite(value);
        }
        self.write(format_args!("{value:?}"))
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        push_json_string(self.json, value);
        Ok(())
    }

    /// Bytes become a string of hex digits.
    fn visit_bytes<E: de::Error>(mut self, value: &[u8]) -> Result<(), E> {
        self.json.push('"');
        for byte in value {
            self.child().write(format_args!("{byte:02x}"))?;
        }
        self.json.push('"');
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        self.open('[')?;
        while items.next_element_seed(self.child())?.is_some() {
            self.json.push(',');
        }
        self.close(']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        self.open('{')?;
        while let Some(name) = map.next_key::<&str>()? {
            push_json_string(self.json, name);
            self.json.push(':');
            map.next_value_seed(self.child())?;
            self.json.push(',');
        }
        self.close('}');
        Ok(())
    }
}
