//! The host's functions, or their stand-ins in a native test.

#[cfg(target_arch = "wasm32")]
pub(crate) use crate::raw::bindings::weirhouse::plugin::{
    files::{columns, find, open_table, read, size},
    host::{count, random, seed_random, suggest_table},
};
#[cfg(not(target_arch = "wasm32"))]
pub(crate) use crate::testing::{
    files::{columns, find, open_table, read, size},
    host::{count, random, seed_random, suggest_table},
};
