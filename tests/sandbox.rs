//! The sandbox against `plugins/hostile`. Each limit is tried just under it and just over it.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use weirhouse_sandbox::{
    BrokenPluginError, Limits, Plugin, RowFailurePolicy, Run, Sandbox, Transform, TransformSettings,
};
use weirhouse_types::{Batch, Builder, Field, Rules, Type, Value};

use crate::rig::{Folder, assert_has, expect_success, hostile, plugin};

const MIB: u64 = 1 << 20;

/// The plugin is compiled once for all these tests.
static COMPILED: LazyLock<Compiled> = LazyLock::new(|| {
    let sandbox = Sandbox::new(None).unwrap();
    let wasm = std::fs::read(plugin("hostile")).unwrap();
    let plugin = sandbox.load(&wasm).unwrap();
    Compiled {
        _sandbox: sandbox,
        plugin,
    }
});

struct Compiled {
    _sandbox: Sandbox,
    plugin: Arc<Plugin>,
}

/// One input row: what the plugin is to do, and how much of it.
#[derive(Clone, Copy)]
struct Act {
    /// Bytes, so that it can be invalid UTF-8.
    name: &'static [u8],
    amount: u64,
}

const fn act(name: &'static [u8], amount: u64) -> Act {
    Act { name, amount }
}

const HARMLESS: Act = act(b"fine", 0);

/// What the plugin made of a batch.
#[derive(Debug)]
struct Output {
    /// The column `said` of each output row.
    said: Vec<String>,
    rejects: Vec<Reject>,
}

#[derive(Debug)]
struct Reject {
    row: u32,
    reason: String,
}

fn input_fields() -> [Field; 4] {
    [
        Field::new("id", Type::UInt(64)),
        Field::new("pad", Type::String),
        Field::new("act", Type::String),
        Field::new("n", Type::UInt(64)),
    ]
}

fn new_transform(config: &str, limits: Limits) -> Transform {
    let plugin = COMPILED.plugin.clone();
    let settings = TransformSettings {
        config,
        source: &input_fields(),
        limits,
        ..TransformSettings::default()
    };
    Transform::new(plugin, settings).unwrap()
}

/// A row for each act. Each has a `pad` of a kibibyte, which the host copies to its output rows.
fn batch_of(acts: &[Act]) -> Batch {
    let mut builders = input_fields().map(|field| Builder::new(&field.ty, &Rules::default()));
    for (act, id) in acts.iter().zip(0..) {
        let values = [
            Value::UInt(id),
            Value::Text(&[b'p'; 1024]),
            Value::Text(act.name),
            Value::UInt(act.amount),
        ];
        for (builder, value) in builders.iter_mut().zip(values) {
            builder.push(value).unwrap();
        }
    }
    Batch {
        len: acts.len(),
        columns: builders.map(|builder| Some(builder.finish())).into(),
    }
}

fn run(
    transform: &Transform,
    acts: &[Act],
    row_failure_policy: RowFailurePolicy,
) -> Result<Output, BrokenPluginError> {
    const SAID_COLUMN: usize = 2;
    let outcome = Run::to_completion(transform, &batch_of(acts), row_failure_policy)?;

    let mut said = Vec::new();
    let mut rejects = outcome.rejects;
    for piece in outcome.pieces {
        rejects.extend(piece.rejects);
        let cells = piece.outputs[0].columns[SAID_COLUMN].cells();
        for row in 0..cells.len() {
            said.push(String::from_utf8(cells.value(row).text().into()).unwrap());
        }
    }

    let rejects = rejects
        .into_iter()
        .map(|reject| Reject {
            row: reject.row,
            reason: reject.reason,
        })
        .collect();
    Ok(Output { said, rejects })
}

/// Puts one act among forty harmless rows, and asserts that it costs none of those. Returns why it
/// was rejected, if it was.
#[track_caller]
fn reject_reason(limits: Limits, suspect: Act) -> Option<String> {
    const HARMLESS_ROWS: usize = 40;
    const SUSPECT_ROW: u32 = 23;
    let mut acts = vec![HARMLESS; HARMLESS_ROWS];
    acts.insert(SUSPECT_ROW as usize, suspect);

    let transform = new_transform("{}", limits);
    let Output { said, mut rejects } =
        run(&transform, &acts, RowFailurePolicy::HoldIfMostFail).unwrap();

    let harmless_rows = said.iter().filter(|text| *text == "fine").count();
    assert_eq!(harmless_rows, HARMLESS_ROWS);
    assert!(rejects.len() <= 1, "{rejects:?}");
    let reject = rejects.pop()?;
    assert_eq!(reject.row, SUSPECT_ROW, "{reject:?}");
    assert_eq!(said.len(), HARMLESS_ROWS, "{reject:?}");
    Some(reject.reason)
}

#[track_caller]
fn assert_allowed(limits: Limits, act: Act) {
    assert_eq!(reject_reason(limits, act), None);
}

#[track_caller]
fn assert_rejected(limits: Limits, act: Act, part_of_reason: &str) {
    let reason = reject_reason(limits, act).unwrap();
    assert_has(&reason, &[part_of_reason]);
}

#[test]
fn memory_is_limited() {
    let limits = Limits {
        memory: 32 << 20,
        ..Limits::default()
    };

    assert_allowed(limits, act(b"grow", 29 * MIB));
    assert_rejected(limits, act(b"grow", 32 * MIB), "`max_memory`");
}

#[test]
fn cpu_time_is_limited() {
    let limits = Limits {
        cpu: Duration::from_millis(200),
        ..Limits::default()
    };

    assert_allowed(limits, act(b"spin", 1_000_000));
    assert_rejected(limits, act(b"spin", u64::MAX), "`max_cpu`");
}

#[test]
fn the_stack_is_limited() {
    let limits = Limits::default();

    assert_allowed(limits, act(b"recurse", 1000));
    assert_rejected(limits, act(b"recurse", u64::MAX), "endless recursion");
}

#[test]
fn output_is_limited_before_and_after_gathering() {
    let limits = Limits {
        output: 1 << 20,
        ..Limits::default()
    };

    // Bytes that the plugin writes itself.
    assert_allowed(limits, act(b"say", MIB - 2000));
    assert_rejected(limits, act(b"say", MIB), "`max_output`");
    assert_allowed(limits, act(b"say", 0));
    assert_rejected(limits, act(b"say", 20 * MIB), "`max_output`");

    // Small rows, to each of which the host copies a kibibyte of the input.
    assert_allowed(limits, act(b"repeat", 990));
    assert_rejected(limits, act(b"repeat", 1010), "`max_output`");

    // Four million such rows would be four gibibytes.
    let ample_cpu = Limits {
        cpu: Duration::from_secs(60),
        ..Limits::default()
    };
    assert_rejected(ample_cpu, act(b"repeat", 4 << 20), "`max_output`");
}

#[test]
fn memory_that_earlier_calls_leaked_is_no_rows_fault() {
    let limits = Limits {
        memory: 32 << 20,
        ..Limits::default()
    };
    let transform = new_transform("{}", limits);
    let leak = act(b"leak", 10 * MIB);

    for _ in 0..10 {
        let output = run(&transform, &[leak], RowFailurePolicy::HoldIfMostFail).unwrap();
        assert!(output.rejects.is_empty(), "{output:?}");
    }
}

#[test]
fn what_a_guest_does_wrong_costs_only_its_row() {
    let assert_cause = |name, cause| assert_rejected(Limits::default(), act(name, 0), cause);

    // It fails.
    assert_cause(b"panic", "told to panic");
    assert_cause(b"error", "told to fail");
    assert_cause(b"reject", "told to reject");
    assert_cause(
        b"connect",
        "wasi:sockets/tcp-create-socket#create-tcp-socket, and a plugin can reach no file",
    );

    // It returns what is not valid.
    assert_cause(b"bad-length", "the size of offsets");
    assert_cause(b"bad-offsets", "is invalid");
    assert_cause(b"bad-null", "not nullable");
    assert_cause(b"bad-utf8", "its text is not UTF-8");
    assert_cause(b"bad-origin", "an origin is row 1 of 1");
    assert_cause(b"bad-reject", "it rejected row 1 of 1");
    assert_cause(b"no-origins", "needs an origin");

    // It asked for text, and the row has none.
    assert_cause(b"\xff", "column \"act\" is not UTF-8");
}

#[test]
fn wasi_has_nothing_in_it() {
    let transform = new_transform("{}", Limits::default());
    let questions = [
        act(b"directories", 0),
        act(b"environment", 0),
        act(b"clock", 0),
        act(b"random", 0),
    ];
    let ask = || {
        run(&transform, &questions, RowFailurePolicy::AlwaysReject)
            .unwrap()
            .said
    };

    assert_eq!(ask()[..3], ["0", "0", "0"]);
    assert_eq!(ask(), ask(), "random numbers are the same in each call");
}

#[test]
fn a_plugin_that_fails_on_most_rows_is_broken_even_on_a_quiet_topic() {
    let always_failing = || new_transform(r#"{"broken":true}"#, Limits::default());

    // On a busy topic, one batch shows it.
    let error = run(
        &always_failing(),
        &[HARMLESS; 4000],
        RowFailurePolicy::HoldIfMostFail,
    )
    .unwrap_err();
    assert_has(
        &error.to_string(),
        &["most rows fail", "this plugin is broken"],
    );

    // On a quiet topic, the failures add up over batches of one row.
    let quiet = always_failing();
    let tolerated_batches = (0..20)
        .take_while(|_| run(&quiet, &[HARMLESS], RowFailurePolicy::HoldIfMostFail).is_ok())
        .count();
    assert_eq!(tolerated_batches, 7);

    // A sealed block must give the same dead letters again, however it is batched.
    let replayed = run(&quiet, &[HARMLESS; 20], RowFailurePolicy::AlwaysReject).unwrap();
    assert_eq!(replayed.rejects.len(), 20);

    // A run of bad rows in a good batch is not a broken plugin.
    let acts = [vec![act(b"panic", 0); 30], vec![HARMLESS; 200]].concat();
    let healthy = new_transform("{}", Limits::default());
    let output = run(&healthy, &acts, RowFailurePolicy::HoldIfMostFail).unwrap();
    assert_eq!(output.rejects.len(), 30);
}

#[test]
fn the_log_is_limited_and_stays_text() {
    const LIMIT: usize = 10;
    const ESCAPE: char = '\x1b';
    let columns = hostile::STREAM_COLUMNS;
    let view = hostile::view_section();
    let folder = Folder::with_config(&format!(
        "[[stream]]\nname = 's'\n{columns}\n{view}\nmax_log_lines = {LIMIT}"
    ));

    for lines in [LIMIT, LIMIT + 1] {
        // Each line has the word "flood", and a sequence that would clear a terminal.
        folder.write("input", format!(r#"{{"act":"log","n":{lines}}}"#));
        let log = expect_success(&mut folder.command("try input"));

        assert_eq!(log.matches("flood").count(), LIMIT, "{log}");
        assert_eq!(log.contains("the rest is dropped"), lines > LIMIT, "{log}");
        assert!(!log.contains(ESCAPE));
    }
}
