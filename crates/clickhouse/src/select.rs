//! A SELECT over rows that are sent along with it, as an external table. It stores nothing.
//!
//! Unlike `input()`, which only an INSERT can read, such a table needs no grant.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::native::Body;

/// What the query calls the rows.
pub(crate) const EXTERNAL_TABLE: &str = "weirhouse_rows";

/// A query with the rows that it reads, ready to be sent any number of times.
pub struct Select {
    content_type: String,
    frames: Vec<Bytes>,
}

impl Select {
    /// `block` is not compressed, has the columns of `structure`, and its statement is the query.
    pub(crate) fn new(block: &Body, structure: &str) -> Self {
        Self::of_parts(
            block.statement().text(),
            "Native",
            structure,
            block.frames(),
        )
    }

    /// A query whose external table is a list of numbers.
    pub(crate) fn with_numbers(query: &str, numbers: &[u64]) -> Self {
        let rows: Vec<u8> = numbers
            .iter()
            .flat_map(|number| number.to_le_bytes())
            .collect();
        Self::of_parts(query, "RowBinary", "number UInt64", &[rows.into()])
    }

    fn of_parts(query: &str, format: &str, structure: &str, rows: &[Bytes]) -> Self {
        // It must not occur in the rows, whoever has made those.
        let boundary = format!("{:032x}", fastrand::u128(..));
        let heading = |name: &str, attributes: &str| {
            format!(
                "--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"{attributes}\r\n\r\n"
            )
        };

        let mut start = String::new();
        for (name, value) in [
            ("query".to_owned(), query),
            (format!("{EXTERNAL_TABLE}_format"), format),
            (format!("{EXTERNAL_TABLE}_structure"), structure),
        ] {
            start += &format!("{}{value}\r\n", heading(&name, ""));
        }
        start += &heading(EXTERNAL_TABLE, "; filename=\"rows\"");

        let mut frames = vec![Bytes::from(start)];
        frames.extend_from_slice(rows);
        frames.push(format!("\r\n--{boundary}--\r\n").into());
        Self {
            content_type: format!("multipart/form-data; boundary={boundary}"),
            frames,
        }
    }

    /// The size of the request's body.
    pub fn bytes(&self) -> usize {
        self.frames.iter().map(Bytes::len).sum()
    }

    pub(crate) fn content_type(&self) -> &str {
        &self.content_type
    }

    pub(crate) fn frames(&self) -> &[Bytes] {
        &self.frames
    }
}

/// Reads a result in the format JSONCompactEachRowWithNamesAndTypes. A `Row` takes its values in their order.
pub fn parse_rows<Row: DeserializeOwned>(result: &[u8]) -> Result<Vec<Row>, serde_json::Error> {
    const HEADER_LINES: usize = 2;

    let text = String::from_utf8_lossy(result);
    text.lines()
        .skip(HEADER_LINES)
        .map(serde_json::from_str)
        .collect()
}

/// As [`parse_rows`]. Each value stays JSON, since parsing would round large numbers.
pub(crate) fn parse_json_values(result: &[u8]) -> Result<Vec<Vec<String>>, serde_json::Error> {
    let rows = parse_rows::<Vec<Box<RawValue>>>(result)?.into_iter();
    let texts = rows.map(|values| values.iter().map(ToString::to_string).collect());
    Ok(texts.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_keep_all_their_digits_and_a_cut_result_is_an_error() {
        let result = b"[\"n\", \"s\"]\n[\"UInt128\", \"String\"]\n[18446744073709551617, \"a\"]\n";

        assert_eq!(
            parse_json_values(result).unwrap(),
            [["18446744073709551617", "\"a\""]]
        );
        assert!(parse_json_values(&result[..result.len() - 3]).is_err());
    }
}
