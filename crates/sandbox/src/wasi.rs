//! A WASI with nothing in it: fixed clocks, seeded random numbers, and stdio that goes to the log.
//!
//! It is our own so that no code that opens a file or a socket is linked to a guest at all, and so
//! that no guest can sleep, which a CPU limit would not see. Every other WASI call traps.

use wasmtime::StoreContextMut;
use wasmtime::component::types::{ComponentItem, Type};
use wasmtime::component::{Component, Linker, Resource, ResourceType, Val};

use crate::guest::GuestState;

/// The host's type for every WASI resource. Only its number matters.
struct Handle;

const STDOUT: u32 = 0;
const STDERR: u32 = 1;
/// Stdin, which is closed, and every pollable, which is ready.
const INERT: u32 = 2;

const MAX_RANDOM_BYTES: u64 = 1 << 20;
/// The monotonic clock's resolution. It advances this much whenever the guest asks about it.
const CLOCK_TICK_NANOS: u64 = 1000;
/// What an output stream says that it takes in one write.
const WRITE_CAPACITY: u64 = 4096;

/// Why a WASI call traps.
#[derive(Debug, PartialEq, thiserror::Error)]
enum WasiError {
    #[error("it called exit")]
    Exit,
    #[error(
        "it called {interface}#{function}, and a plugin can reach no file, socket or other service"
    )]
    Forbidden { interface: String, function: String },
}

/// What a call returns.
#[derive(Debug, PartialEq)]
enum Reply {
    Nothing,
    Value(Val),
    /// A resource with this number.
    NewHandle(u32),
}

/// One WASI function that a guest imports.
struct Function {
    /// Without its version, as in `wasi:io/streams`.
    interface: String,
    /// As in `now`, or `[method]output-stream.write`.
    name: String,
    returns_list: bool,
}

/// Defines each WASI import of the component, whatever its version.
pub(crate) fn define_imports(
    linker: &mut Linker<GuestState>,
    component: &Component,
) -> wasmtime::Result<()> {
    let engine = linker.engine().clone();
    for (interface, import) in component.component_type().imports(&engine) {
        let ComponentItem::ComponentInstance(items) = import.ty else {
            continue;
        };
        if !interface.starts_with("wasi:") {
            continue;
        }

        let mut instance = linker.instance(interface)?;
        for (name, item) in items.exports(&engine) {
            match item.ty {
                ComponentItem::Resource(_) => {
                    instance.resource(name, ResourceType::host::<Handle>(), |_, _| Ok(()))?;
                }
                ComponentItem::ComponentFunc(signature) => {
                    let function = Function::new(interface, name, signature.results().next());
                    instance.func_new(name, move |store, _, arguments, results| {
                        function.call(store, arguments, results)
                    })?;
                }
                _ => {}
            }
        }
    }
    Ok(())
}

impl Function {
    fn new(versioned_interface: &str, name: &str, result: Option<Type>) -> Self {
        let interface = match versioned_interface.split_once('@') {
            Some((interface, _version)) => interface,
            None => versioned_interface,
        };
        Self {
            interface: interface.into(),
            name: name.into(),
            returns_list: matches!(result, Some(Type::List(_))),
        }
    }

    /// The name without its resource, as in `write`.
    fn method(&self) -> &str {
        match self.name.rsplit_once('.') {
            Some((_resource, method)) => method,
            None => &self.name,
        }
    }

    /// Serves one call. wasmtime traps if the result does not fit the type that the guest declared.
    fn call(
        &self,
        mut store: StoreContextMut<'_, GuestState>,
        arguments: &[Val],
        results: &mut [Val],
    ) -> wasmtime::Result<()> {
        let handles = take_handles(&mut store, arguments)?;

        let value = match self.reply(store.data_mut(), arguments, &handles)? {
            Reply::Nothing => return Ok(()),
            Reply::Value(value) => value,
            Reply::NewHandle(number) => {
                let handle = Resource::<Handle>::new_own(number);
                Val::Resource(handle.try_into_resource_any(&mut store)?)
            }
        };
        if let Some(result) = results.first_mut() {
            *result = value;
        }
        Ok(())
    }

    /// `handles` has the number of each resource among the arguments.
    fn reply(
        &self,
        guest: &mut GuestState,
        arguments: &[Val],
        handles: &[u32],
    ) -> Result<Reply, WasiError> {
        let reply = match self.interface.as_str() {
            "wasi:cli/stdout" => Reply::NewHandle(STDOUT),
            "wasi:cli/stderr" => Reply::NewHandle(STDERR),
            "wasi:cli/stdin" => Reply::NewHandle(INERT),
            "wasi:cli/exit" => return Err(WasiError::Exit),
            // There are no arguments, variables, terminals or directories.
            interface if interface.starts_with("wasi:cli/") => self.empty_reply(),
            "wasi:filesystem/preopens" => self.empty_reply(),
            "wasi:clocks/monotonic-clock" => self.monotonic_clock(guest, arguments),
            "wasi:clocks/wall-clock" => self.wall_clock(),
            "wasi:random/insecure-seed" => Reply::Value(Val::Tuple(vec![Val::U64(0), Val::U64(0)])),
            "wasi:random/random" | "wasi:random/insecure" => self.random(guest, arguments)?,
            "wasi:io/poll" => self.poll(handles)?,
            "wasi:io/streams" => self.stream(guest, arguments, handles),
            _ => return Err(self.forbidden()),
        };
        Ok(reply)
    }

    fn forbidden(&self) -> WasiError {
        WasiError::Forbidden {
            interface: self.interface.clone(),
            function: self.name.clone(),
        }
    }

    fn empty_reply(&self) -> Reply {
        if self.returns_list {
            Reply::Value(Val::List(Vec::new()))
        } else {
            Reply::Value(Val::Option(None))
        }
    }

    /// A wait is over at once, and the clock then says that it took place.
    fn monotonic_clock(&self, guest: &mut GuestState, arguments: &[Val]) -> Reply {
        match (self.method(), arguments) {
            ("subscribe-duration", &[Val::U64(nanos)]) => {
                guest.advance_clock_by(nanos);
                Reply::NewHandle(INERT)
            }
            ("subscribe-instant", &[Val::U64(nanos)]) => {
                guest.advance_clock_to(nanos);
                Reply::NewHandle(INERT)
            }
            ("now", _) => Reply::Value(Val::U64(guest.advance_clock_by(CLOCK_TICK_NANOS))),
            _resolution => {
                guest.advance_clock_by(CLOCK_TICK_NANOS);
                Reply::Value(Val::U64(CLOCK_TICK_NANOS))
            }
        }
    }

    /// The time is always the Unix epoch, and the clock's resolution is one second.
    fn wall_clock(&self) -> Reply {
        let seconds = if self.name == "now" { 0 } else { 1 };
        Reply::Value(Val::Record(vec![
            ("seconds".into(), Val::U64(seconds)),
            ("nanoseconds".into(), Val::U32(0)),
        ]))
    }

    /// A function without an argument gives a number, and one with a length gives that many bytes.
    fn random(&self, guest: &mut GuestState, arguments: &[Val]) -> Result<Reply, WasiError> {
        let random = guest.random_numbers();
        let value = match *arguments {
            [] => Val::U64(random.next_u64()),
            [Val::U64(len)] if len <= MAX_RANDOM_BYTES => {
                let bytes = random.next_bytes(len as usize).into_iter().map(Val::U8);
                Val::List(bytes.collect())
            }
            _ => return Err(self.forbidden()),
        };
        Ok(Reply::Value(value))
    }

    /// Every pollable is ready.
    fn poll(&self, pollables: &[u32]) -> Result<Reply, WasiError> {
        match self.method() {
            "poll" => {
                let ready_indexes = (0..pollables.len() as u32).map(Val::U32);
                Ok(Reply::Value(Val::List(ready_indexes.collect())))
            }
            "ready" => Ok(Reply::Value(Val::Bool(true))),
            "block" => Ok(Reply::Nothing),
            _ => Err(self.forbidden()),
        }
    }

    /// Writes succeed at once. Anything else finds the stream closed.
    fn stream(&self, guest: &mut GuestState, arguments: &[Val], handles: &[u32]) -> Reply {
        let result = match (self.method(), arguments) {
            ("subscribe", _) => return Reply::NewHandle(INERT),
            ("check-write", _) => Ok(Some(Box::new(Val::U64(WRITE_CAPACITY)))),
            ("flush" | "blocking-flush", _) => Ok(None),
            ("write" | "blocking-write-and-flush", [_stream, Val::List(contents)]) => {
                let bytes: Vec<u8> = contents.iter().filter_map(as_byte).collect();
                if handles == [STDERR] {
                    guest.stdio().write_stderr(&bytes);
                } else {
                    guest.stdio().write_stdout(&bytes);
                }
                Ok(None)
            }
            _ => Err(Some(Box::new(Val::Variant("closed".into(), None)))),
        };
        Reply::Value(Val::Result(result))
    }
}

/// The number of each resource among the arguments, alone or in a list.
///
/// This also gives borrowed handles back to wasmtime, which must happen before the call returns.
fn take_handles(
    store: &mut StoreContextMut<'_, GuestState>,
    arguments: &[Val],
) -> wasmtime::Result<Vec<u32>> {
    let mut numbers = Vec::new();
    for argument in arguments {
        let values = match argument {
            Val::List(items) => items.as_slice(),
            single => std::slice::from_ref(single),
        };
        for value in values {
            if let Val::Resource(resource) = value {
                let handle = resource.try_into_resource::<Handle>(&mut *store)?;
                numbers.push(handle.rep());
            }
        }
    }
    Ok(numbers)
}

fn as_byte(value: &Val) -> Option<u8> {
    match value {
        Val::U8(byte) => Some(*byte),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::files::Files;
    use crate::limits::{CallLimits, Limits};
    use crate::random::RowIds;

    fn guest() -> GuestState {
        GuestState::new(Limits::default(), Files::new())
    }

    fn function(interface: &str, name: &str) -> Function {
        Function::new(&format!("wasi:{interface}@0.2.3"), name, None)
    }

    #[test]
    fn a_sleep_ends_at_once_and_moves_the_clock() {
        let mut guest = guest();
        let sleep = function("clocks/monotonic-clock", "subscribe-duration");
        let now = function("clocks/monotonic-clock", "now");

        let pollable = sleep.reply(&mut guest, &[Val::U64(5_000_000)], &[]);
        let time = now.reply(&mut guest, &[], &[]);

        assert_eq!(pollable, Ok(Reply::NewHandle(INERT)));
        assert_eq!(time, Ok(Reply::Value(Val::U64(5_001_000))));
    }

    #[test]
    fn every_call_with_the_same_row_gets_the_same_random_numbers() {
        let mut guest = guest();
        let random = function("random/random", "get-random-u64");
        let limits = CallLimits {
            cpu: Duration::MAX,
            output_bytes: 0,
            growth_bytes: 0,
        };
        guest.begin_call(limits, RowIds::numbered(1));
        let first = random.reply(&mut guest, &[], &[]);
        let second = random.reply(&mut guest, &[], &[]);

        guest.begin_call(limits, RowIds::numbered(1));

        assert_ne!(first, second);
        assert_eq!(random.reply(&mut guest, &[], &[]), first);
    }

    #[test]
    fn random_bytes_are_limited() {
        let random = function("random/random", "get-random-bytes");
        let ask_for = |len| random.reply(&mut guest(), &[Val::U64(len)], &[]);

        assert!(ask_for(MAX_RANDOM_BYTES).is_ok());
        assert!(ask_for(MAX_RANDOM_BYTES + 1).is_err());
    }

    #[test]
    fn what_is_written_to_stderr_explains_a_failure() {
        let mut guest = guest();
        let write = function("io/streams", "[method]output-stream.write");
        let stream = Val::U32(0);
        let contents = Val::List(b"oops".map(Val::U8).into());

        let reply = write.reply(&mut guest, &[stream, contents], &[STDERR]);

        assert_eq!(reply, Ok(Reply::Value(Val::Result(Ok(None)))));
        assert_eq!(guest.stdio().end_call().as_deref(), Some("oops"));
    }

    #[test]
    fn files_and_sockets_trap_with_the_functions_name() {
        for (interface, name) in [
            ("filesystem/types", "[method]descriptor.open-at"),
            ("sockets/tcp-create-socket", "create-tcp-socket"),
        ] {
            let reply = function(interface, name).reply(&mut guest(), &[], &[]);

            let error = reply.unwrap_err().to_string();
            assert!(error.contains(&format!("wasi:{interface}#{name},")));
        }
    }
}
