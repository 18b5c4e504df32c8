//! For the sandbox's tests. It echoes each row's `act` as `said`, after doing what the act says.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};

use weirhouse_sdk::raw::{Batch, Column, Field, Kind, Outcome, Output, Plan, Reject, Rows, View};
use weirhouse_sdk::{Error, log};

// Just enough of WASI to reach for the outside.
wit_bindgen::generate!({
    inline: "
        package test:hostile;
        world reach {
            import wasi:filesystem/preopens@0.2.0;
            import wasi:sockets/tcp-create-socket@0.2.0;
            import wasi:cli/environment@0.2.0;
            import wasi:clocks/wall-clock@0.2.0;
            import wasi:random/random@0.2.0;
        }
        package wasi:filesystem@0.2.0 {
            interface types { resource descriptor; }
            interface preopens { use types.{descriptor}; get-directories: func() -> list<tuple<descriptor, string>>; }
        }
        package wasi:sockets@0.2.0 {
            interface tcp { resource tcp-socket { start-connect: func(port: u16); } }
            interface tcp-create-socket { use tcp.{tcp-socket}; create-tcp-socket: func() -> tcp-socket; }
        }
        package wasi:cli@0.2.0 { interface environment { get-environment: func() -> list<tuple<string, string>>; } }
        package wasi:clocks@0.2.0 { interface wall-clock { record datetime { seconds: u64, nanoseconds: u32 } now: func() -> datetime; } }
        package wasi:random@0.2.0 { interface random { get-random-u64: func() -> u64; } }
    ",
    generate_all,
});

struct Hostile {
    /// With `config = { broken = true }` it panics on every row.
    broken: bool,
}

static CALLS: AtomicU64 = AtomicU64::new(0);

fn recurse(depth: u64) -> u64 {
    if depth == 0 {
        0
    } else {
        black_box(recurse(black_box(depth - 1))) + 1
    }
}

/// Does the act, and returns what to say.
fn perform(act: &str, number: u64) -> String {
    match act {
        "panic" => panic!("told to panic"),
        "spin" => drop((0..number).map(black_box).max()),
        "grow" => drop(black_box(Vec::<u8>::with_capacity(number as usize))),
        "leak" => std::mem::forget(black_box(Vec::<u8>::with_capacity(number as usize))),
        "recurse" => _ = recurse(number),
        "log" => (0..number).for_each(|line| log!(info, "flood {line}\n\x1b[2J")),
        "say" => return "x".repeat(number as usize),
        "remember" => return CALLS.fetch_add(1, Ordering::Relaxed).to_string(),
        "directories" => {
            return wasi::filesystem::preopens::get_directories()
                .len()
                .to_string();
        }
        "environment" => return wasi::cli::environment::get_environment().len().to_string(),
        "clock" => return wasi::clocks::wall_clock::now().seconds.to_string(),
        "random" => return wasi::random::random::get_random_u64().to_string(),
        "connect" => {
            wasi::sockets::tcp_create_socket::create_tcp_socket().start_connect(number as u16)
        }
        _ => {}
    }
    act.into()
}

impl View for Hostile {
    fn configure(config: &str, _: &[Field]) -> Result<(Self, Plan), Error> {
        let output = Output {
            name: "out".into(),
            computed: vec![Field::new("said", Kind::Text)],
            copied: vec!["id".into(), "pad".into()],
        };
        let reads = vec![
            Field::new("act", Kind::Text),
            Field::new("n", Kind::Uint(64)),
        ];
        Ok((
            Self {
                broken: config.contains("\"broken\":true"),
            },
            Plan {
                reads,
                outputs: vec![output],
            },
        ))
    }

    fn transform(&self, input: Batch) -> Result<Outcome, Error> {
        assert!(!self.broken, "this plugin is broken");
        let (mut said, mut origins, mut rejects) = (Column::default(), Vec::new(), Vec::new());
        let acts: Vec<&str> = (0..input.len as usize)
            .map(|row| input.columns[0].text(row))
            .collect();
        for (row, act) in (0..).zip(&acts) {
            let number = u64::from_le_bytes(input.columns[1].fixed(row as usize));
            let text = perform(act, number);
            for _ in 0..if *act == "repeat" { number } else { 1 } {
                said.push_bytes(if *act == "bad-utf8" {
                    b"\xff"
                } else {
                    text.as_bytes()
                });
                origins.push(if *act == "bad-origin" { input.len } else { row });
            }
            match *act {
                "reject" => rejects.push(Reject {
                    row,
                    reason: "told to reject".into(),
                }),
                "bad-reject" => rejects.push(Reject {
                    row: input.len,
                    reason: String::new(),
                }),
                "error" => return Err("told to fail".into()),
                _ => {}
            }
        }
        let mut rows = Rows::new(origins.len(), vec![said], Some(origins));
        for act in acts {
            let said = &mut rows.computed.columns[0];
            match act {
                "bad-length" => said.len += 1,
                "bad-offsets" => said.offsets[4..8].copy_from_slice(&i32::MAX.to_le_bytes()),
                "bad-null" => said.validity = vec![0; said.len.div_ceil(8) as usize],
                "no-origins" => rows.origins = None,
                _ => {}
            }
        }
        Ok(Outcome {
            outputs: vec![rows],
            rejects,
        })
    }
}

weirhouse_sdk::export!(Hostile);
