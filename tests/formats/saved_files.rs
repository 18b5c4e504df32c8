//! `try` on files as editors, spreadsheets and other tools save them.

use serde_json::{Value, json};

use crate::rig::Folder;

/// A file that holds the two rows which [`check`] expects.
#[derive(Default)]
struct SavedFile<'a> {
    /// The stream's keys for its format, which by default is JSON.
    keys: &'a str,
    /// The flags for `try`.
    flags: &'a str,
    content: &'a [u8],
}

#[track_caller]
fn check(file: SavedFile<'_>) {
    let SavedFile {
        keys,
        flags,
        content,
    } = file;
    let folder = Folder::with_config(&format!(
        "[[stream]]\nname = 's'\ncolumns = 'n UInt8, s String'\n{keys}\nview = [{{ name = 'v' }}]"
    ));
    folder.write(
        "api/row.proto",
        "syntax = 'proto3'; import 'api/other.proto'; \
         message Row { int32 n = 1; string s = 2; Other o = 3; }",
    );
    folder.write("api/other.proto", "syntax = 'proto3'; message Other {}");

    let lines = folder.try_on(content, flags);

    let rows: Vec<Value> = lines.iter().map(|line| line["row"].clone()).collect();
    let expected = [json!({ "n": 1, "s": "a\nb" }), json!({ "n": 2, "s": "" })];
    assert_eq!(rows, expected, "{keys} {flags}");
}

/// Little-endian, after a byte order mark.
fn utf16(text: &str) -> Vec<u8> {
    const BYTE_ORDER_MARK: u16 = 0xfeff;
    std::iter::once(BYTE_ORDER_MARK)
        .chain(text.encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect()
}

#[test]
fn try_reads_files_as_people_save_them() {
    // JSON lines from Windows, with a byte order mark, a blank line and no last line end.
    check(SavedFile {
        content: "\u{feff}{\"n\":1,\"s\":\"a\\nb\"}\r\n\r\n{\"n\":2}".as_bytes(),
        ..SavedFile::default()
    });

    // An indented array.
    check(SavedFile {
        content: b"[\n {\n  \"n\": 1,\n  \"s\": \"a\\nb\"\n },\n {\"n\": 2}\n]\n",
        ..SavedFile::default()
    });

    // Objects that span lines, in UTF-16.
    check(SavedFile {
        content: &utf16("{\n\"n\": 1,\n\"s\": \"a\\nb\"}\n{\n\"n\": 2\n}\n"),
        ..SavedFile::default()
    });

    // A spreadsheet's export, with its own headings and an empty row.
    check(SavedFile {
        keys: "format = 'csv'\ncsv = { header = true, delimiter = ';' }",
        content: "\u{feff}S;extra;N\r\n\"a\nb\";x;1\r\n;;\r\n;;2\r\n".as_bytes(),
        ..SavedFile::default()
    });

    check(SavedFile {
        keys: "format = 'tsv'",
        content: b"1\ta\\nb\n2\t\n",
        ..SavedFile::default()
    });

    let protobuf = "format = 'protobuf'\nschema = 'api/row.proto'";
    check(SavedFile {
        keys: protobuf,
        flags: "--messages hex",
        content: b"08 01 12 03 61 0a 62\n0802\n",
    });
    check(SavedFile {
        keys: protobuf,
        flags: "--messages delimited",
        content: b"\x07\x08\x01\x12\x03a\nb\x02\x08\x02",
    });
}
