//! The contract as it is, for a plugin whose columns depend on its config. The stock plugins are examples.
//!
//! A schema is a flat list of [`Field`]s, depth first, and a batch has a [`Column`] for each.
//!
//! ```
//! use weirhouse_sdk::raw::{self, Batch, Column, Field, Kind, Outcome, Output, Plan, Rows, View};
//! use weirhouse_sdk::Error;
//!
//! #[derive(serde::Deserialize)]
//! struct Length { column: String }
//!
//! impl View for Length {
//!     fn configure(config: &str, _source: &[Field]) -> Result<(Self, Plan), Error> {
//!         let view: Self = raw::config(config)?;
//!         let output = Output { name: "lengths".into(), computed: vec![Field::new("length", Kind::Uint(32))], copied: vec![] };
//!         let plan = Plan { reads: vec![Field::new(&view.column, Kind::Bytes)], outputs: vec![output] };
//!         Ok((view, plan))
//!     }
//!
//!     fn transform(&self, input: Batch) -> Result<Outcome, Error> {
//!         let mut lengths = Column::default();
//!         (0..input.len as usize).for_each(|row| lengths.push_fixed(&(input.columns[0].bytes(row).len() as u32).to_le_bytes()));
//!         let rows = Rows::new(input.len as usize, vec![lengths], Some((0..input.len).collect()));
//!         Ok(Outcome { outputs: vec![rows], rejects: vec![] })
//!     }
//! }
//!
//! weirhouse_sdk::export!(Length);
//! # fn main() {
//! assert_eq!(Length::configure(r#"{"column":"url"}"#, &[]).unwrap().1.reads[0].name, "url");
//! # }
//! ```

mod column;
mod schema;

#[doc(hidden)]
#[allow(missing_docs)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "plugin",
        pub_export_macro: true,
        default_bindings_module: "::weirhouse_sdk::raw::bindings",
        additional_derives: [PartialEq],
    });
}

#[doc(inline)]
pub use bindings::exports::weirhouse::plugin::view::{
    Batch, Column, Field, Kind, Outcome, Output, Plan, Reject, Rows,
};
#[doc(inline)]
pub use bindings::weirhouse::plugin::host::Level;
pub use column::copy_row;
pub use schema::{as_bytes, children, columns, declared, find, subtree};

use crate::{Data, Error};

/// A plugin, as `wit/plugin.wit` has it. Export it with [`export!`](crate::export).
pub trait View: Sized {
    /// Says what it reads and writes. `config` is JSON, and `source` has the stream's columns.
    fn configure(config: &str, source: &[Field]) -> Result<(Self, Plan), Error>;
    /// `input` has a column for each field of the plan's `reads`.
    fn transform(&self, input: Batch) -> Result<Outcome, Error>;
}

/// Parses a view's config.
pub fn config<T: serde::de::DeserializeOwned>(json: &str) -> Result<T, Error> {
    // Through a `Value`, so that the error names no line of JSON that the user never wrote.
    serde_json::from_value(serde_json::from_str(json)?)
        .map_err(|error| format!("its `config` is wrong: {error}").into())
}

/// Writes to the host's log. [`log!`](crate::log) formats for it.
pub fn log(level: Level, text: &str) {
    if cfg!(target_arch = "wasm32") {
        bindings::weirhouse::plugin::host::log(level, text)
    } else {
        eprintln!("{text}")
    }
}

/// The fields of a struct's members.
#[doc(hidden)]
pub fn members<'a, T: Data<'a, Side>, Side>() -> Vec<Field> {
    let mut fields = Vec::new();
    T::describe("", &mut fields);
    fields.split_off(1)
}

/// The config of a view that takes none.
#[doc(hidden)]
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoConfig {}

/// The only way for a panic's text to leave a module that has no stderr.
#[doc(hidden)]
pub fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        log(Level::Fatal, &panic.to_string().replacen(":\n", ": ", 1))
    }));
}

/// Exports a type that implements [`raw::View`](View) as the plugin.
#[macro_export]
macro_rules! export {
    ($view:ty) => {
        const _: () = {
            use ::std::{cell::OnceCell, result::Result, string::String, vec::Vec};
            use $crate::raw::{Batch, Field, Outcome, Plan, View};

    ::std::thread_local!(static CONFIGURED: OnceCell<$view> = const { OnceCell::new() });

            struct WeirhouseGuest;

            // A native build exports nothing, and would call the whole plugin dead code.
            #[allow(dead_code)]
            fn used(_: WeirhouseGuest, _: $view) {}

            impl $crate::raw::bindings::exports::weirhouse::plugin::view::Guest for WeirhouseGuest {
                fn configure(config: String, source: Vec<Field>) -> Result<Plan, String> {
                    $crate::raw::report_panics();
                    let (view, plan) =
                        <$view as View>::configure(&config, &source).map_err(|error| error.0)?;
                    CONFIGURED
                        .with(|cell| cell.set(view).ok())
                        .ok_or("it was configured twice")?;
                    Ok(plan)
                }

                fn transform(input: Batch) -> Result<Outcome, String> {
                    CONFIGURED.with(|cell| {
                        View::transform(cell.get().ok_or("it was not configured")?, input)
                            .map_err(|error| error.0)
                    })
                }
            }

            #[cfg(target_arch = "wasm32")]
            $crate::raw::bindings::export!(WeirhouseGuest);
        };
    };
}
