//! What a guest returns.

use std::sync::LazyLock;

use weirhouse_sandbox::wit::view::{self, Kind};
use weirhouse_sandbox::{Piece, Plan};
use weirhouse_types::{Batch, Builder, Field, Rules, Type, Value};

struct Input<'a>(&'a [u8]);

impl Input<'_> {
    fn number(&mut self) -> u32 {
        self.0.split_off_first().map_or(0, |byte| {
            if *byte == 255 {
                u32::MAX
            } else {
                (*byte).into()
            }
        })
    }

    fn bytes(&mut self) -> Vec<u8> {
        let len = (self.number() as usize).min(self.0.len());
        self.0.split_off(..len).unwrap_or_default().into()
    }
}

static STREAM: LazyLock<(Plan, Batch)> = LazyLock::new(|| {
    let kinds = [
        ("list", Kind::Array, false),
        ("", Kind::Struct(2), false),
        ("s", Kind::Text, true),
        ("b", Kind::Boolean, false),
    ];
    let computed = kinds
        .map(|(name, kind, nullable)| view::Field {
            name: name.into(),
            kind,
            nullable,
        })
        .into();
    let plan = view::Plan {
        reads: Vec::new(),
        outputs: vec![view::Output {
            name: "out".into(),
            computed,
            copied: vec!["pad".into()],
        }],
    };
    let mut pad = Builder::new(&Type::String, &Rules::default());
    (0..4).for_each(|_| pad.push(Value::Text(b"pad")).expect("text"));
    (
        Plan::new(&plan, &[Field::new("pad", Type::String)]).expect("a plan"),
        Batch {
            len: 4,
            columns: vec![Some(pad.finish())],
        },
    )
});

/// Whatever passes the checks must be readable to its last row.
pub fn output(bytes: &[u8]) {
    let (mut input, (plan, batch)) = (Input(bytes), &*STREAM);
    let len = input.number();
    let columns = (0..4).map(|_| view::Column {
        len: input.number(),
        validity: input.bytes(),
        offsets: input.bytes(),
        values: input.bytes(),
    });
    let computed = view::Batch {
        len,
        columns: columns.collect(),
    };
    let origins = Some(input.bytes().into_iter().map(u32::from).collect());
    let rejects = input
        .bytes()
        .into_iter()
        .map(|row| view::Reject {
            row: row.into(),
            reason: String::new(),
        })
        .collect();
    let outcome = view::Outcome {
        outputs: vec![view::Rows { computed, origins }],
        rejects,
    };
    for rows in Piece::check(outcome, plan, batch, &[0, 2, 3], 1000)
        .into_iter()
        .flat_map(|piece| piece.outputs)
    {
        let mut json = Vec::new();
        rows.columns.iter().for_each(|column| {
            (0..rows.len).for_each(|row| column.cells().write_json(row, &mut json))
        });
        assert!(
            std::str::from_utf8(&json).is_ok()
                && rows
                    .origins
                    .is_some_and(|origins| origins.is_sorted() && !origins.contains(&1))
        );
    }
}
