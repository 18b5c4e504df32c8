//! Writes the pieces of JSON text.

/// Appends the bytes as a JSON string, in quotes. Bytes that are not UTF-8 pass through.
pub fn write_json_string(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for &byte in bytes {
        match byte {
            b'"' | b'\\' => out.extend([b'\\', byte]),
            b'\n' => out.extend(b"\\n"),
            b'\t' => out.extend(b"\\t"),
            _ if byte.is_ascii_control() => out.extend(format!("\\u{byte:04x}").bytes()),
            _ => out.push(byte),
        }
    }
    out.push(b'"');
}

/// Appends an object's key and its colon.
pub(crate) fn write_key(key: &[u8], out: &mut Vec<u8>) {
    write_json_string(key, out);
    out.push(b':');
}

/// Appends the comma before the item or the member at `index`, unless that is the first.
pub(crate) fn write_separator(index: usize, out: &mut Vec<u8>) {
    if index > 0 {
        out.push(b',');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_control_bytes_are_escaped_and_other_bytes_are_kept() {
        let mut json = Vec::new();

        write_json_string(b"\"\\\n\r\x7f\xff", &mut json);

        assert_eq!(json, b"\"\\\"\\\\\\n\\u000d\\u007f\xff\"");
    }
}
