//! The target for the host's checks on what a plugin returns.
//!
//! The input is read as the outcome of one call, with whatever lengths, offsets and row numbers it
//! holds. Whatever passes the checks must be readable to its last row.

use std::sync::LazyLock;

use weirhouse_sandbox::wit::view::{self, Kind};
use weirhouse_sandbox::{Piece, Plan};
use weirhouse_types::{Batch, Builder, Field, Rules, Type, Value};

use crate::target::Target;

pub(crate) const GUEST: Target = Target {
    name: "guest",
    run: fuzz_guest,
    // One row, then a line for each of the four columns, then one origin and no rejects.
    seeds: &[b"\x01\
        \x01\x00\x08\0\0\0\0\x01\0\0\0\x00\
        \x01\x00\x00\x00\
        \x01\x01\x01\x08\0\0\0\0\x01\0\0\0\x01a\
        \x01\x00\x00\x01\x01\
        \x01\x00"],
};

const BATCH_ROWS: usize = 4;
/// The rows of the batch that the plugin was given, and the one that it was not.
const GIVEN_ROWS: [u32; 3] = [0, 2, 3];
const WITHHELD_ROW: u32 = 1;
const OUTPUT_LIMIT_BYTES: usize = 1000;

/// The stream's only column, which the output copies.
const COPIED_COLUMN: &str = "pad";
/// The output also computes `list Array(Tuple(s Nullable(String), b Bool))`, which crosses the
/// sandbox's boundary as this many flat columns.
const COMPUTED_COLUMNS: usize = 4;

fn fuzz_guest(bytes: &[u8]) {
    static PLAN: LazyLock<Plan> = LazyLock::new(plan);
    static BATCH: LazyLock<Batch> = LazyLock::new(batch);

    let outcome = InputReader { unread: bytes }.outcome();
    let Ok(piece) = Piece::check(outcome, &PLAN, &BATCH, &GIVEN_ROWS, OUTPUT_LIMIT_BYTES) else {
        return;
    };

    for rows in piece.outputs {
        let mut json = Vec::new();
        for column in &rows.columns {
            for row in 0..rows.len {
                column.cells().write_json(row, &mut json);
            }
        }
        assert!(str::from_utf8(&json).is_ok());

        let origins = rows.origins.expect("the outcome had origins");
        assert!(origins.is_sorted());
        assert!(!origins.contains(&WITHHELD_ROW));
    }
}

fn plan() -> Plan {
    let computed: [view::Field; COMPUTED_COLUMNS] = [
        field("list", Kind::Array),
        field("", Kind::Struct(2)),
        view::Field {
            nullable: true,
            ..field("s", Kind::Text)
        },
        field("b", Kind::Boolean),
    ];
    let output = view::Output {
        name: "out".into(),
        computed: computed.into(),
        copied: vec![COPIED_COLUMN.into()],
    };
    let declared = view::Plan {
        reads: Vec::new(),
        outputs: vec![output],
    };

    let stream_columns = [Field::new(COPIED_COLUMN, Type::String)];
    Plan::new(&declared, &stream_columns).expect("the target's plan is valid")
}

fn field(name: &str, kind: Kind) -> view::Field {
    view::Field {
        name: name.into(),
        kind,
        nullable: false,
    }
}

fn batch() -> Batch {
    let mut builder = Builder::new(&Type::String, &Rules::default());
    for _ in 0..BATCH_ROWS {
        let pushed = builder.push(Value::Text(b"pad"));
        pushed.expect("a String column takes text");
    }
    Batch {
        len: BATCH_ROWS,
        columns: vec![Some(builder.finish())],
    }
}

/// Reads any bytes as an outcome. Past their end it reads zeros and empty lists.
struct InputReader<'a> {
    unread: &'a [u8],
}

impl InputReader<'_> {
    fn outcome(mut self) -> view::Outcome {
        let computed = view::Batch {
            len: self.number(),
            columns: (0..COMPUTED_COLUMNS).map(|_| self.column()).collect(),
        };
        let origins = self.bytes().into_iter().map(u32::from).collect();
        let rejects = self.bytes().into_iter().map(reject).collect();

        let rows = view::Rows {
            computed,
            origins: Some(origins),
        };
        view::Outcome {
            outputs: vec![rows],
            rejects,
        }
    }

    fn column(&mut self) -> view::Column {
        view::Column {
            len: self.number(),
            validity: self.bytes(),
            offsets: self.bytes(),
            values: self.bytes(),
        }
    }

    /// One byte. The greatest stands for the greatest number, so that overflows are tried too.
    fn number(&mut self) -> u32 {
        match self.unread.split_off_first() {
            None => 0,
            Some(&u8::MAX) => u32::MAX,
            Some(&byte) => byte.into(),
        }
    }

    /// A length, and then up to that many bytes.
    fn bytes(&mut self) -> Vec<u8> {
        let length = (self.number() as usize).min(self.unread.len());
        self.unread.split_off(..length).unwrap_or_default().to_vec()
    }
}

fn reject(row: u8) -> view::Reject {
    view::Reject {
        row: row.into(),
        reason: String::new(),
    }
}
