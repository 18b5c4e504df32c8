//! Values as text and as JSON.

use std::borrow::Cow;
use std::fmt::Write;
use std::net::{Ipv4Addr, Ipv6Addr};

use crate::time::{DAY, civil_time};
use crate::{Cells, Type, Value, clock, excerpt};

fn time(seconds: i64, nanos: u32, digits: u8, zone: &str) -> String {
    let Ok(time) = civil_time(seconds) else {
        return format!("{seconds}.{nanos:09}");
    };
    let fraction = format!(".{nanos:09}");
    let fraction = if digits == 0 {
        ""
    } else {
        &fraction[..=usize::from(digits.min(9))]
    };
    format!("{time}{fraction}{zone}")
}

impl<'a> Value<'a> {
    /// What a String column stores. Reading it back into the value's own type gives the value.
    #[inline]
    pub fn text(self) -> Cow<'a, [u8]> {
        match self {
            Self::Text(bytes)
            | Self::Bytes(bytes)
            | Self::Bits(bytes)
            | Self::Number(bytes)
            | Self::Json(bytes) => bytes.into(),
            Self::Symbol(name, _) => name.as_bytes().into(),
            _ => self.spell().into_bytes().into(),
        }
    }

    fn spell(self) -> String {
        match self {
            Self::Bool(truth) => truth.to_string(),
            Self::Int(number) => number.to_string(),
            Self::UInt(number) => number.to_string(),
            Self::UnknownSymbol(number, _) => number.to_string(),
            Self::Time { ticks, digits } => clock::spell(ticks, digits),
            Self::Float32(number) => format!("{number:?}"),
            Self::Float64(number) => format!("{number:?}"),
            Self::Wide(wide) => wide
                .text()
                .unwrap_or_else(|| "a number beyond 256 bits".into()),
            Self::Date(days) => civil_time(i64::from(days) * DAY)
                .map_or(days.to_string(), |time| time.date().to_string()),
            Self::Instant {
                seconds,
                nanos,
                digits,
            } => time(seconds, nanos, digits, "Z"),
            Self::Local {
                seconds,
                nanos,
                digits,
            } => time(seconds, nanos, digits, ""),
            Self::Uuid(bytes) => {
                bytes
                    .iter()
                    .enumerate()
                    .fold(String::new(), |mut text, (at, byte)| {
                        let _ = write!(
                            text,
                            "{}{byte:02x}",
                            if matches!(at, 4 | 6 | 8 | 10) {
                                "-"
                            } else {
                                ""
                            }
                        );
                        text
                    })
            }
            Self::Ipv4(bits) => Ipv4Addr::from_bits(bits).to_string(),
            Self::Ipv6(octets) => Ipv6Addr::from(*octets).to_string(),
            _ => "null".into(),
        }
    }

    fn is_bare_in_json(self) -> bool {
        match self {
            Self::Float32(number) => number.is_finite(),
            Self::Float64(number) => number.is_finite(),
            Self::Null
            | Self::Bool(_)
            | Self::Int(_)
            | Self::UInt(_)
            | Self::UnknownSymbol(..)
            | Self::Number(_)
            | Self::Wide(_)
            | Self::Json(_) => true,
            _ => false,
        }
    }

    pub fn write_json(self, out: &mut Vec<u8>) {
        if self.is_bare_in_json() {
            out.extend_from_slice(&self.text())
        } else {
            write_json_string(&self.text(), out)
        }
    }

    /// Short and safe to print.
    pub(crate) fn shown(self) -> String {
        let text = self.text();
        let bare = self.is_bare_in_json() && !matches!(self, Self::Json(_)) && text.len() <= 80;
        if bare {
            String::from_utf8_lossy(&text).into_owned()
        } else {
            excerpt(&text)
        }
    }
}

/// Writes a JSON string. Bytes that are not UTF-8 pass through.
pub fn write_json_string(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for &byte in bytes {
        match byte {
            b'"' | b'\\' => out.extend([b'\\', byte]),
            b'\n' => out.extend(b"\\n"),
            b'\t' => out.extend(b"\\t"),
            ..0x20 | 0x7f => out.extend(format!("\\u{byte:04x}").bytes()),
            _ => out.push(byte),
        }
    }
    out.push(b'"');
}

impl Cells<'_> {
    pub fn write_json(self, row: usize, out: &mut Vec<u8>) {
        if self.is_null(row) {
            return out.extend(b"null");
        }
        let mut sequence =
            |marks: &[u8; 2], items: std::ops::Range<usize>, item: &dyn Fn(usize, &mut Vec<u8>)| {
                out.push(marks[0]);
                for at in items.clone() {
                    out.extend((at > items.start).then_some(b','));
                    item(at, out);
                }
                out.push(marks[1]);
            };
        let member = |key: &[u8], value: Cells<'_>, row: usize, out: &mut Vec<u8>| {
            write_json_string(key, out);
            out.push(b':');
            value.write_json(row, out);
        };
        match self.ty.bare() {
            Type::Array(_) => sequence(b"[]", self.span(row), &|at, out| {
                self.child(0).write_json(at, out)
            }),
            Type::Map(_) => sequence(b"{}", self.span(row), &|at, out| {
                member(
                    &self.child(0).child(0).value(at).text(),
                    self.child(0).child(1),
                    at,
                    out,
                );
            }),
            Type::Tuple(fields) if fields.iter().any(|field| field.name.is_empty()) => {
                sequence(b"[]", 0..fields.len(), &|at, out| {
                    self.child(at).write_json(row, out)
                });
            }
            Type::Tuple(fields) => {
                sequence(b"{}", 0..fields.len(), &|at, out| {
                    member(fields[at].name.as_bytes(), self.child(at), row, out)
                });
            }
            Type::Variant(_) => match self.chosen_member(row) {
                Some((_, member)) => member.write_json(row, out),
                None => out.extend(b"null"),
            },
            Type::TimeCount(_) if let Value::Time { ticks, .. } = self.value(row) => {
                Value::Int(ticks).write_json(out)
            }
            _ => self.value(row).write_json(out),
        }
    }
}
