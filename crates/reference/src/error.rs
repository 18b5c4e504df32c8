//! Why reference data cannot be used, worded for the operator.

/// Why reference data cannot be loaded, opened as a table, or searched.
///
/// The texts call the file "it", because the host puts the file's name before them. Lines count
/// from 1. Names and values from the file are shortened.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's text describes it")]
pub enum DataError {
    #[error(
        "it is not a table, so it can only be read as bytes. A table's name ends in .csv, .tsv, \
         .jsonl, .ndjson or .mmdb"
    )]
    NotATable,

    #[error("it is empty. A .csv or .tsv file needs a header, and a .jsonl file needs a row")]
    Empty,

    #[error("it has 4 GiB or more, which is too large for a table. Leave out rows or columns")]
    TooLarge,

    #[error("it is in UTF-16 or UTF-32. Save it as UTF-8")]
    WideEncoding,

    #[error(
        "line {line} is not UTF-8, so it is in another encoding, such as Windows-1252, or is not \
         text. Save it as UTF-8 text"
    )]
    NotUtf8 { line: usize },

    #[error(
        "its header, on line {line}, has both {first:?} and {second:?}, so either could be the \
         separator. Put quotes around the names that contain the other"
    )]
    AmbiguousSeparator {
        line: usize,
        first: char,
        second: char,
    },

    #[error(
        "the quote that opens a value on line {line} is never closed. Close it. If the quote is \
         part of the value, write it twice and put quotes around the value"
    )]
    UnclosedQuote { line: usize },

    #[error(
        "the quoted value that starts on line {line} goes on after its closing quote, on line \
         {closing_line}. Look for a missing quote, and write a quote inside a value twice"
    )]
    TextAfterQuote { line: usize, closing_line: usize },

    #[error(
        "line {line} has {found} value(s), but the header on line {header_line} has {expected}. \
         Give each row a value for each column, put quotes around a value that contains \
         {separator:?}, and remove any title, comment or footer"
    )]
    RaggedRow {
        line: usize,
        found: usize,
        header_line: usize,
        expected: usize,
        separator: char,
    },

    #[error(
        "line {line} starts a JSON array, but JSON Lines has one object on each line. If the \
         whole file is one array, convert it with `jq -c '.[]'`"
    )]
    JsonArray { line: usize },

    #[error(
        "line {line} is not one whole JSON object: {reason}. Write each object on a line of its \
         own, as `jq -c .` does"
    )]
    NotAnObject { line: usize, reason: String },

    #[error("the object on line {line} has the member {name:?} twice. Remove one")]
    RepeatedMember { line: usize, name: String },

    #[error(
        "by line {line} it has more than {limit} different columns. Write one line for each row, \
         with the same columns in each"
    )]
    TooManyColumns { line: usize, limit: usize },

    #[error(
        "ClickHouse's reply was cut short on line {line}. Look for a timeout or a size limit in \
         ClickHouse, or in a proxy before it"
    )]
    ReplyCutShort { line: usize },

    #[error("the query failed after its reply had begun: {message}")]
    ReplyException { message: String },

    #[error(
        "line {line} of ClickHouse's reply is not UTF-8. Select binary columns with hex() or \
         base64Encode(), or repair text with toValidUTF8()"
    )]
    ReplyNotUtf8 { line: usize },

    #[error(
        "line {line} of ClickHouse's reply is not a row of JSONCompactEachRowWithNamesAndTypes. \
         Remove any FORMAT, WITH TOTALS or extremes from the query"
    )]
    ReplyMalformed { line: usize },

    #[error("it has no column {name:?}. Its columns are {columns}")]
    UnknownColumn { name: String, columns: String },

    #[error(
        "it has no column {name:?}. Its header, on line {line}, has {columns}. If that line is a \
         title, a comment or a row, put the header first"
    )]
    NotInHeader {
        name: String,
        line: usize,
        columns: String,
    },

    #[error("more than one of its columns could be {name:?}: {columns}. Give each its own name")]
    AmbiguousColumn { name: String, columns: String },

    #[error(
        "lines {first_line} and {second_line} both have the key {key:?} in the column {column:?}. \
         Remove one of them, or look rows up by a column that is unique"
    )]
    DuplicateKey {
        column: String,
        key: String,
        first_line: usize,
        second_line: usize,
    },

    #[error(
        "rows {first_row} and {second_row} of the query's result both have the key {key:?} in the \
         column {column:?}. Keep one row for each key, with FINAL or with LIMIT 1 BY that column"
    )]
    DuplicateQueryKey {
        column: String,
        key: String,
        first_row: usize,
        second_row: usize,
    },

    #[error(
        "on line {line}, the column {column:?} has an array, an object or a broken escape, which \
         cannot be a key. Look rows up by a column of strings, numbers or booleans"
    )]
    UnusableKey { line: usize, column: String },

    #[error(
        "it is already looked up by {limit} different columns, which is the limit. Use fewer \
         keys, or a copy of it for the others"
    )]
    TooManyKeys { limit: usize },

    #[error(
        "a look-up may ask for {columns} columns, whose names have {bytes} bytes in all. Ask for \
         fewer"
    )]
    TooManyWanted { columns: usize, bytes: usize },

    #[error(
        "the row that was found has more than {limit} bytes as JSON. Ask for fewer columns, or \
         shorten its values"
    )]
    RowTooLarge { limit: usize },

    #[error(
        "it is not a whole MaxMind DB file ({reason}). If it is an archive, unpack it. Otherwise \
         download it again"
    )]
    NotMmdb { reason: String },

    #[error(
        "the record that was found is damaged, or too large to read ({reason}). Download the \
         file again, or ask for only a part of the record"
    )]
    DamagedRecord { reason: String },

    #[error(
        "a MaxMind DB file has no list of columns. Ask for paths into its records, such as \
         `country.iso_code` or `subdivisions.0.names.en`, or for none to get the whole record"
    )]
    MmdbHasNoColumns,

    #[error(
        "{path:?} is not a path into its records. Write up to {limit} names or numbers with one \
         dot between them, such as `subdivisions.0.names.en`"
    )]
    BadPath { path: String, limit: usize },

    #[error(
        "its keys are IPv4 or IPv6 addresses, and {key:?} is neither. Give the address alone, \
         with no port, brackets or spaces"
    )]
    NotAnAddress { key: String },
}

/// The most characters of a name or a value that an error shows.
const MAX_VALUE_CHARACTERS: usize = 60;

/// The most characters of a library's or of ClickHouse's message that an error shows.
const MAX_MESSAGE_CHARACTERS: usize = 300;

/// The start of a name or a value, short enough for an error.
pub(crate) fn shorten(value: &str) -> String {
    cut(value, MAX_VALUE_CHARACTERS)
}

/// The start of another program's message, which may quote a long value.
pub(crate) fn shorten_message(message: &str) -> String {
    cut(message, MAX_MESSAGE_CHARACTERS)
}

fn cut(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
