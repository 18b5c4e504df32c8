//! The properties that every format's decoder must have, and ways to make a decoder.

use weirhouse_decode::{
    Decoder, Format, Layout, MemoryLimit, Origin, SchemaFile, Spec, plain_decoding,
};
use weirhouse_model::{Message, Messages};
use weirhouse_types::Batch;

/// Each input is decoded as this many messages of one batch.
const COPIES: usize = 2;
/// A few bytes can stand for millions of rows, and comparing all would slow the fuzzer.
const MOST_ROWS_COMPARED: usize = 100;
const MEMORY_LIMIT: MemoryLimit = MemoryLimit {
    bytes: 64 << 20,
    is_final: true,
};
const ORIGIN: Origin<'_> = Origin {
    stream: "s",
    topic: "t",
    partition: 0,
};

/// A decoded row as the JSON of its values, one after another. It is only for comparing.
type Row = Vec<u8>;

pub(crate) fn layout_with_columns(format: Format, columns: &str) -> Layout {
    Layout {
        format,
        columns: Some(columns.to_owned()),
        ..Layout::default()
    }
}

/// The columns follow from the schema.
pub(crate) fn layout_with_schema(format: Format, schema: &str) -> Layout {
    let file = SchemaFile {
        name: "schema".into(),
        text: schema.into(),
    };
    Layout {
        format,
        schema: vec![file],
        ..Layout::default()
    }
}

/// A decoder with no registry, for messages whose values have this layout.
pub(crate) fn decoder_for(layout: Layout) -> Decoder {
    let spec = Spec {
        value: layout,
        ..Spec::default()
    };
    Decoder::new(&spec, None).expect("the target's layout is valid")
}

/// Asserts that the decoder's fast paths give the same rows as its plain one.
pub(crate) fn assert_fast_paths_agree(decoder: &Decoder, bytes: &[u8]) {
    let fast_rows = assert_repeatable(decoder, bytes);
    let plain_rows = plain_decoding(|| assert_repeatable(decoder, bytes));
    assert_eq!(fast_rows, plain_rows);
}

/// Asserts that the same message twice gives the same rows twice, and returns those of one.
///
/// That shows that a message which is rejected halfway leaves nothing behind for the next.
pub(crate) fn assert_repeatable(decoder: &Decoder, bytes: &[u8]) -> Vec<Row> {
    let Some(batch) = decode_copies(decoder, bytes) else {
        return Vec::new();
    };
    for column in batch.columns.iter().flatten() {
        assert_eq!(column.len(), batch.len);
    }
    assert!(batch.len.is_multiple_of(COPIES));

    let rows_per_copy = batch.len / COPIES;
    let mut rows = Vec::new();
    for index in 0..rows_per_copy.min(MOST_ROWS_COMPARED) {
        let in_first_copy = read_row(decoder, &batch, index);
        let in_second_copy = read_row(decoder, &batch, rows_per_copy + index);
        assert_eq!(in_first_copy, in_second_copy);
        rows.push(in_first_copy);
    }
    rows
}

/// The bytes are each message's value, its key and a header. `None` is no bug: the writer's schema
/// may not compile, and the copies may not fit the memory limit.
fn decode_copies(decoder: &Decoder, bytes: &[u8]) -> Option<Batch> {
    let mut messages = Messages::default();
    for _ in 0..COPIES {
        messages.push(Message {
            key: Some(bytes),
            value: Some(bytes),
            ..Message::default()
        });
        messages.push_header(b"h", bytes);
    }

    match decoder.decode_within(&messages, 0..COPIES, ORIGIN, MEMORY_LIMIT) {
        Ok(decoded) if decoded.end == COPIES => Some(decoded.batch),
        _ => None,
    }
}

fn read_row(decoder: &Decoder, batch: &Batch, row_index: usize) -> Row {
    let mut row = Row::new();
    for column_index in decoder.declared() {
        if let Some(column) = &batch.columns[column_index] {
            column.cells().write_json(row_index, &mut row);
        }
    }
    row
}
