//! A WASI with nothing in it: fixed clocks, seeded random numbers, and stdio that goes to the log.
//!
//! It is our own so that no code that opens a file or a socket is linked to a guest at all, and so
//! that no guest can sleep, which a CPU limit would not see. Every other WASI call traps.

use wasmtime::component::types::{ComponentFunc, ComponentItem, Type};
use wasmtime::component::{Component, Linker, Resource, ResourceType, Val};
use wasmtime::{Result, StoreContextMut, bail};

use crate::guest::Guest;

/// Every WASI resource. For a stream, its number says which: stdout, stderr, or anything else.
struct Handle;

const MAX_BYTES: u64 = 1 << 20;

/// Defines each WASI import of the component, whatever its version.
pub(crate) fn define(linker: &mut Linker<Guest>, component: &Component) -> Result<()> {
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
            let call = format!(
                "{}#{name}",
                interface.split('@').next().unwrap_or(interface)
            );
            match item.ty {
                ComponentItem::Resource(_) => {
                    instance.resource(name, ResourceType::host::<Handle>(), |_, _| Ok(()))?
                }
                ComponentItem::ComponentFunc(_) => {
                    instance.func_new(name, move |store, ty, arguments, results| {
                        if let (Some(value), Some(result)) =
                            (answer(store, &call, &ty, arguments)?, results.first_mut())
                        {
                            *result = value;
                        }
                        Ok(())
                    })?;
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn answer(
    mut store: StoreContextMut<'_, Guest>,
    call: &str,
    ty: &ComponentFunc,
    arguments: &[Val],
) -> Result<Option<Val>> {
    // Borrowed handles must be given back before the call returns.
    let mut handles = Vec::new();
    for argument in arguments.iter().flat_map(|argument| {
        if let Val::List(items) = argument {
            &items[..]
        } else {
            std::slice::from_ref(argument)
        }
    }) {
        if let Val::Resource(handle) = argument {
            handles.push(handle.try_into_resource::<Handle>(&mut store)?.rep());
        }
    }
    let mut handle = |number| {
        Resource::<Handle>::new_own(number)
            .try_into_resource_any(&mut store)
            .map(Val::Resource)
    };
    let ok = |value: Option<Val>| Val::Result(Ok(value.map(Box::new)));
    let (interface, name) = call.split_once('#').unwrap_or_default();
    Ok(Some(
        match (
            interface,
            name.rsplit('.').next().unwrap_or(name),
            arguments,
        ) {
            ("wasi:cli/stdout", ..) => handle(0)?,
            ("wasi:cli/stderr", ..) => handle(1)?,
            ("wasi:cli/stdin", ..) | ("wasi:io/streams", "subscribe", _) => handle(2)?,
            (
                "wasi:clocks/monotonic-clock",
                "subscribe-duration" | "subscribe-instant",
                &[Val::U64(nanos)],
            ) => {
                // The wait is over at once, and the clock says that it took place.
                let (pollable, clock) = (handle(2)?, &mut store.data_mut().monotonic_nanos);
                *clock = if name == "subscribe-instant" {
                    nanos.max(*clock)
                } else {
                    clock.saturating_add(nanos)
                };
                pollable
            }
            ("wasi:cli/exit", ..) => bail!("it called exit"),
            _ if interface.starts_with("wasi:cli/") || interface == "wasi:filesystem/preopens" => {
                match ty.results().next() {
                    Some(Type::List(_)) => Val::List(Vec::new()),
                    _ => Val::Option(None),
                }
            }
            ("wasi:clocks/monotonic-clock", ..) => {
                let clock = &mut store.data_mut().monotonic_nanos;
                *clock = clock.saturating_add(1000);
                Val::U64(if name == "now" { *clock } else { 1000 })
            }
            ("wasi:clocks/wall-clock", ..) => Val::Record(vec![
                ("seconds".into(), Val::U64(u64::from(name != "now"))),
                ("nanoseconds".into(), Val::U32(0)),
            ]),
            ("wasi:random/insecure-seed", ..) => Val::Tuple(vec![Val::U64(0), Val::U64(0)]),
            ("wasi:random/random" | "wasi:random/insecure", _, []) => {
                Val::U64(store.data_mut().random.u64(..))
            }
            ("wasi:random/random" | "wasi:random/insecure", _, &[Val::U64(len @ ..=MAX_BYTES)]) => {
                Val::List(
                    (0..len)
                        .map(|_| Val::U8(store.data_mut().random.u8(..)))
                        .collect(),
                )
            }
            ("wasi:io/poll", "poll", _) => {
                Val::List((0..handles.len() as u32).map(Val::U32).collect())
            }
            ("wasi:io/poll", "ready", _) => Val::Bool(true),
            ("wasi:io/poll", "block", _) => return Ok(None),
            ("wasi:io/streams", "check-write", _) => ok(Some(Val::U64(4096))),
            ("wasi:io/streams", "flush" | "blocking-flush", _) => ok(None),
            ("wasi:io/streams", "write" | "blocking-write-and-flush", [_, Val::List(bytes)]) => {
                let bytes: Vec<u8> = bytes
                    .iter()
                    .filter_map(|byte| {
                        if let Val::U8(byte) = byte {
                            Some(*byte)
                        } else {
                            None
                        }
                    })
                    .collect();
                store.data_mut().print(usize::from(handles == [1]), &bytes);
                ok(None)
            }
            ("wasi:io/streams", ..) => {
                Val::Result(Err(Some(Box::new(Val::Variant("closed".into(), None)))))
            }
            _ => bail!("it called {call}, and a plugin can reach no file, socket or other service"),
        },
    ))
}
