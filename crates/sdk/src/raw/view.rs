//! The calls that pass between a plugin and the host.

use serde::de::DeserializeOwned;

use super::bindings::weirhouse::plugin::host;
use super::{Batch, Field, Level, Outcome, Plan};
use crate::error::Error;

/// A plugin, as `wit/plugin.wit` defines it. Export one with [`export!`](crate::export).
///
/// The host may run several instances at once, and replace one at any time. The
/// [module's docs](crate::raw) have an example.
pub trait View: Sized {
    /// Makes the view, and says what it reads and writes. It is called once on each instance, and
    /// must give the same plan for the same arguments.
    ///
    /// `config` is the view's `config` as JSON, which [`config`] parses. `source` is the schema of
    /// the stream, or of the step before, in which [`find`](super::find) looks up a column.
    ///
    /// # Errors
    ///
    /// An error refuses the config. The operator sees its text, so say which key to change.
    fn configure(config: &str, source: &[Field]) -> Result<(Self, Plan), Error>;

    /// Turns consecutive rows of one partition into rows for each output, in the plan's order.
    ///
    /// `input` has a column for each field of the plan's `reads`. It may have no rows, and an
    /// output must then still have origins, unless it is an aggregate.
    ///
    /// # Errors
    ///
    /// An error fails the whole batch, which the host then halves until it finds the row at fault.
    /// To refuse one row, add it to the outcome's `rejects` instead.
    fn transform(&self, input: Batch) -> Result<Outcome, Error>;
}

/// Parses the `config` that [`View::configure`] is given.
///
/// # Errors
///
/// If it does not fit `T`. The error is worded for the operator, so return it as it is.
pub fn config<T: DeserializeOwned>(json: &str) -> Result<T, Error> {
    // The operator wrote TOML. Going through a `Value` keeps a line and column of JSON out of the error.
    let value = serde_json::from_str(json)?;
    serde_json::from_value(value).map_err(|error| Error(format!("its `config` is wrong: {error}")))
}

/// Writes a line to the host's log, or to stderr in a native test. [`log!`](crate::log) formats
/// the line too.
pub fn log(level: Level, text: &str) {
    if cfg!(target_arch = "wasm32") {
        host::log(level, text);
    } else {
        eprintln!("{text}");
    }
}

/// Exports a type that implements [`raw::View`](View) as the plugin.
///
/// Use it once in a crate, and not beside [`#[view]`](crate::view), which uses it itself. A native
/// build exports nothing, so the crate's tests still link. The [`raw`](crate::raw) module has an
/// example.
#[macro_export]
macro_rules! export {
    ($view:ty) => {
        const _: () = {
            use ::std::{cell::OnceCell, result::Result, string::String, vec::Vec};
            use $crate::raw::{Batch, Field, Outcome, Plan, View};

            ::std::thread_local! {
                static CONFIGURED: OnceCell<$view> = const { OnceCell::new() };
            }

            struct WeirhouseGuest;

            // Without this, a native build would call the whole plugin dead code.
            #[allow(dead_code)]
            fn used(_: WeirhouseGuest, _: $view) {}

            impl $crate::raw::bindings::exports::weirhouse::plugin::view::Guest for WeirhouseGuest {
                fn configure(config: String, source: Vec<Field>) -> Result<Plan, String> {
                    $crate::raw::report_panics();
                    let configured = <$view as View>::configure(&config, &source);
                    let (view, plan) = configured.map_err(|error| error.0)?;

                    let is_first = CONFIGURED.with(|cell| cell.set(view).is_ok());
                    if !is_first {
                        return Err("it was configured twice".into());
                    }
                    Ok(plan)
                }

                fn transform(input: Batch) -> Result<Outcome, String> {
                    $crate::random::start_batch();
                    CONFIGURED.with(|cell| {
                        let view = cell.get().ok_or("it was not configured")?;
                        View::transform(view, input).map_err(|error| error.0)
                    })
                }
            }

            #[cfg(target_arch = "wasm32")]
            $crate::raw::bindings::export!(WeirhouseGuest);
        };
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, serde::Deserialize)]
    struct Config {
        limit: u8,
    }

    #[test]
    fn a_config_is_parsed_from_json() {
        let parsed: Config = config(r#"{"limit":3}"#).unwrap();

        assert_eq!(parsed.limit, 3);
    }

    #[test]
    fn a_wrong_config_is_explained_without_a_position_in_the_json() {
        let Error(reason) = config::<Config>("{}").unwrap_err();

        assert_eq!(reason, "its `config` is wrong: missing field `limit`");
    }
}
