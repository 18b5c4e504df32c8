//! The sandbox against a hostile plugin. Each limit is tried on both sides.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use weirhouse_sandbox::{Broken, Limits, Patience, Plugin, Sandbox, Transform};
use weirhouse_types::{Batch, Builder, Field, Rules, Type, Value};

use crate::rig::*;

static PLUGIN: LazyLock<(Sandbox, Arc<Plugin>)> = LazyLock::new(|| {
    let sandbox = Sandbox::new(None).unwrap();
    let plugin = sandbox
        .load(&std::fs::read(plugin("hostile")).unwrap())
        .unwrap();
    (sandbox, plugin)
});

const MIB: u64 = 1 << 20;

type Rejects = Vec<(u32, String)>;

fn fields() -> [Field; 4] {
    [
        ("id", Type::UInt(64)),
        ("pad", Type::String),
        ("act", Type::String),
        ("n", Type::UInt(64)),
    ]
    .map(|(name, ty)| Field::new(name, ty))
}

fn transform(config: &str, limits: Limits) -> Transform {
    Transform::new(
        PLUGIN.1.clone(),
        "v",
        config,
        &fields(),
        &Rules::default(),
        limits,
    )
    .unwrap()
}

/// What each row said, and each reject's row and reason. Every row has a pad of a kibibyte.
fn run(
    transform: &Transform,
    acts: &[(&[u8], u64)],
    patience: Patience,
) -> Result<(Vec<String>, Rejects), Broken> {
    let mut builders = fields().map(|field| Builder::new(&field.ty, &Rules::default()));
    for ((act, n), id) in acts.iter().zip(0..) {
        let values = [
            Value::UInt(id),
            Value::Text(&[b'p'; 1024]),
            Value::Text(act),
            Value::UInt(*n),
        ];
        builders
            .iter_mut()
            .zip(values)
            .for_each(|(builder, value)| builder.push(value).unwrap());
    }
    let batch = Batch {
        len: acts.len(),
        columns: builders.map(|builder| Some(builder.finish())).into(),
    };
    let mut outcome = transform.run(&batch, patience, &Ok)?;
    let mut said = Vec::new();
    for piece in outcome.pieces {
        outcome.rejects.extend(piece.rejects);
        let cells = piece.outputs[0].columns[2].cells();
        said.extend(
            (0..cells.len()).map(|row| String::from_utf8(cells.value(row).text().into()).unwrap()),
        );
    }
    Ok((
        said,
        outcome
            .rejects
            .into_iter()
            .map(|reject| (reject.row, reject.reason))
            .collect(),
    ))
}

/// Puts one act among forty harmless rows, and returns why it was rejected, if it was.
#[track_caller]
fn reason(limits: Limits, act: &[u8], n: u64) -> Option<String> {
    let mut acts = vec![(&b"fine"[..], 0); 41];
    acts[23] = (act, n);
    let (said, mut rejects) = run(&transform("{}", limits), &acts, Patience::UntilBroken).unwrap();
    assert_eq!(said.iter().filter(|said| *said == "fine").count(), 40);
    assert!(
        rejects.len() <= 1
            && rejects
                .iter()
                .all(|reject| reject.0 == 23 && said.len() == 40),
        "{rejects:?}"
    );
    rejects.pop().map(|reject| reject.1)
}

#[track_caller]
fn both_sides(limits: Limits, act: &[u8], under: u64, over: u64, cure: &str) {
    assert_eq!(reason(limits, act, under), None);
    assert_has(&reason(limits, act, over).unwrap(), &[cure]);
}

#[test]
fn memory_is_limited() {
    both_sides(
        Limits {
            memory: 32 << 20,
            ..Limits::default()
        },
        b"grow",
        29 * MIB,
        32 * MIB,
        "`max_memory`",
    );
}

#[test]
fn cpu_time_is_limited() {
    both_sides(
        Limits {
            cpu: Duration::from_millis(200),
            ..Limits::default()
        },
        b"spin",
        1_000_000,
        u64::MAX,
        "`max_cpu`",
    );
}

#[test]
fn the_stack_is_limited() {
    both_sides(
        Limits::default(),
        b"recurse",
        1000,
        u64::MAX,
        "endless recursion",
    );
}

#[test]
fn output_is_limited_before_and_after_gathering() {
    let limits = Limits {
        output: 1 << 20,
        ..Limits::default()
    };
    both_sides(limits, b"say", MIB - 2000, MIB, "`max_output`");
    both_sides(limits, b"say", 0, 20 * MIB, "`max_output`");
    both_sides(limits, b"repeat", 990, 1010, "`max_output`");
    // Four million origins of a kibibyte each would be four gibibytes.
    assert_has(
        &reason(
            Limits {
                cpu: Duration::from_secs(60),
                ..Limits::default()
            },
            b"repeat",
            4 << 20,
        )
        .unwrap(),
        &["`max_output`"],
    );
}

#[test]
fn memory_that_earlier_calls_leaked_is_no_rows_fault() {
    let transform = transform(
        "{}",
        Limits {
            memory: 32 << 20,
            ..Limits::default()
        },
    );
    for _ in 0..10 {
        assert_eq!(
            run(&transform, &[(b"leak", 10 * MIB)], Patience::UntilBroken)
                .unwrap()
                .1,
            []
        );
    }
}

#[test]
fn what_a_guest_does_wrong_costs_only_its_row() {
    for (act, cause) in [
        (&b"panic"[..], "told to panic"),
        (b"error", "told to fail"),
        (b"reject", "told to reject"),
        (
            b"connect",
            "wasi:sockets/tcp-create-socket#create-tcp-socket, and a plugin can reach no file",
        ),
        (b"bad-length", "the size of offsets"),
        (b"bad-offsets", "is invalid"),
        (b"bad-null", "not nullable"),
        (b"bad-utf8", "its text is not UTF-8"),
        (b"bad-origin", "an origin is row 1 of 1"),
        (b"bad-reject", "it rejected row 1 of 1"),
        (b"no-origins", "needs an origin"),
        (b"\xff", "column \"act\" is not UTF-8"),
    ] {
        assert_has(&reason(Limits::default(), act, 0).unwrap(), &[cause]);
    }
}

#[test]
fn wasi_has_nothing_in_it() {
    let transform = transform("{}", Limits::default());
    let ask = || {
        run(
            &transform,
            &[
                (b"directories", 0),
                (b"environment", 0),
                (b"clock", 0),
                (b"random", 0),
            ],
            Patience::Endless,
        )
        .unwrap()
        .0
    };
    assert_eq!(ask()[..3], ["0", "0", "0"]);
    assert_eq!(ask(), ask());
}

#[test]
fn a_plugin_that_fails_on_most_rows_is_broken_even_on_a_quiet_topic() {
    let (broken, row) = (
        || transform(r#"{"broken":true}"#, Limits::default()),
        (&b"fine"[..], 0),
    );
    assert_has(
        &run(&broken(), &[row; 4000], Patience::UntilBroken)
            .unwrap_err()
            .to_string(),
        &["most rows fail", "this plugin is broken"],
    );
    let quiet = broken();
    assert_eq!(
        (0..20)
            .take_while(|_| run(&quiet, &[row], Patience::UntilBroken).is_ok())
            .count(),
        7
    );
    // A sealed block must give the same dead letters again, however it is batched.
    assert_eq!(
        run(&quiet, &[row; 20], Patience::Endless).unwrap().1.len(),
        20
    );
    // A run of bad rows in a good batch is not a broken plugin.
    let acts = [vec![(&b"panic"[..], 0); 30], vec![row; 200]].concat();
    assert_eq!(
        run(
            &transform("{}", Limits::default()),
            &acts,
            Patience::UntilBroken
        )
        .unwrap()
        .1
        .len(),
        30
    );
}

#[test]
fn the_log_is_limited_and_stays_text() {
    let view = format!(
        "[[stream.view]]\nname = 'v'\nplugin = {:?}\nmax_log_lines = 10",
        plugin("hostile")
    );
    let folder = Folder::new(&format!(
        "[[stream]]\nname = 's'\ncolumns = 'id UInt64, pad String, act String, n UInt64'\n{view}"
    ));
    for (lines, dropped) in [(10, false), (11, true)] {
        folder.write("input", format!(r#"{{"act":"log","n":{lines}}}"#));
        let log = output(&mut folder.command("try input"), true);
        assert_eq!(
            (
                log.matches("flood").count(),
                log.contains("the rest is dropped")
            ),
            (10, dropped),
            "{log}"
        );
        assert!(!log.contains('\x1b'));
    }
}
