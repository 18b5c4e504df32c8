//! Compiles plugins, each only once.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use wasmtime::component::Component;
use wasmtime::{Config, Engine, EngineWeak, Module, ProfilingStrategy, WasmBacktraceDetails};
use wit_component::ComponentEncoder;

use crate::cache::{CacheKey, CodeCache};
use crate::error::{PluginError, UnusablePluginError};
use crate::plugin::Plugin;

/// How often running guests have their CPU time checked.
const EPOCH_INTERVAL: Duration = Duration::from_millis(50);
const WASM_MAGIC: &[u8] = b"\0asm";
/// A component has another version after the magic number.
const CORE_MODULE_HEADER: &[u8] = b"\0asm\x01\0\0\0";
/// How much of a file that is not WebAssembly is quoted in the error.
const QUOTED_BYTES: usize = 16;
/// Above this size, compiling takes long enough to need a line in the log.
const LARGE_PLUGIN_BYTES: usize = 8 << 20;

/// The WebAssembly engine, which all of a process's plugins share.
pub struct Sandbox {
    engine: Engine,
    cache: Option<CodeCache>,
    /// The plugins that are in use, so that views of the same file share its code.
    loaded: Mutex<HashMap<CacheKey, Weak<Plugin>>>,
}

impl Sandbox {
    /// Starts the engine, and a thread that times its guests.
    ///
    /// Compiled code is kept in `cache_folder`, which is created when it is first needed. If anybody
    /// but this process's user can write to it, it is ignored, with one warning in the log.
    pub fn new(cache_folder: Option<PathBuf>) -> Result<Self, PluginError> {
        let mut config = Config::new();
        config
            .epoch_interruption(true)
            .relaxed_simd_deterministic(true)
            .wasm_backtrace_details(WasmBacktraceDetails::Enable);
        if std::env::var_os("WEIRHOUSE_PERF_MAP").is_some() {
            config.profiler(ProfilingStrategy::PerfMap);
        }
        let engine = Engine::new(&config).map_err(UnusablePluginError::NoEngine)?;

        let weak_engine = engine.weak();
        std::thread::spawn(move || advance_epochs(&weak_engine));

        Ok(Self {
            engine,
            cache: cache_folder.map(CodeCache::new),
            loaded: Mutex::default(),
        })
    }

    /// Loads a component, or a core module that carries the WIT. None of its code runs yet.
    ///
    /// A plugin that is neither in use nor cached is compiled, which can take many seconds.
    pub fn load(&self, wasm: &[u8]) -> Result<Arc<Plugin>, PluginError> {
        let key = CacheKey::new(&self.engine, wasm);
        if let Some(plugin) = self.loaded().get(&key).and_then(Weak::upgrade) {
            return Ok(plugin);
        }

        let component = match &self.cache {
            Some(cache) => cache.load_or_compile(&self.engine, key, || self.compile(wasm))?,
            None => self.compile(wasm)?,
        };
        let plugin = Arc::new(Plugin::link(&self.engine, &component)?);

        self.loaded().insert(key, Arc::downgrade(&plugin));
        Ok(plugin)
    }

    fn loaded(&self) -> MutexGuard<'_, HashMap<CacheKey, Weak<Plugin>>> {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn compile(&self, wasm: &[u8]) -> Result<Component, UnusablePluginError> {
        if !wasm.starts_with(WASM_MAGIC) {
            let start = weirhouse_types::excerpt(&wasm[..wasm.len().min(QUOTED_BYTES)]);
            return Err(UnusablePluginError::NotWasm { start });
        }
        let component = if wasm.starts_with(CORE_MODULE_HEADER) {
            Cow::Owned(self.wrap_in_component(wasm)?)
        } else {
            Cow::Borrowed(wasm)
        };

        if wasm.len() > LARGE_PLUGIN_BYTES {
            tracing::info!(
                bytes = wasm.len(),
                "compiling a large plugin; later starts take it from the cache"
            );
        }
        Component::from_binary(&self.engine, &component).map_err(UnusablePluginError::Damaged)
    }

    fn wrap_in_component(&self, module: &[u8]) -> Result<Vec<u8>, UnusablePluginError> {
        // The encoder trusts a module's sections to be whole.
        Module::validate(&self.engine, module).map_err(UnusablePluginError::Damaged)?;

        let encoder = ComponentEncoder::default()
            .module(module)
            .map_err(not_component)?;
        encoder.validate(true).encode().map_err(not_component)
    }
}

fn not_component(
    error: impl Into<Box<dyn std::error::Error + Send + Sync>>,
) -> UnusablePluginError {
    UnusablePluginError::NotComponent(wasmtime::Error::from_boxed(error.into()))
}

/// Interrupts running guests at each interval, until the engine is dropped.
fn advance_epochs(weak_engine: &EngineWeak) {
    while let Some(engine) = weak_engine.upgrade() {
        engine.increment_epoch();
        drop(engine);
        std::thread::sleep(EPOCH_INTERVAL);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_no_plugin_is_refused_with_its_own_cause() {
        let sandbox = Sandbox::new(None).unwrap();

        for (wasm, cause) in [
            (&b""[..], "it is not WebAssembly"),
            (b"#!/bin/sh", "it is not WebAssembly"),
            (b"\0asm\x01\0\0\0\x01\x7f", "it is damaged"),
            (b"\0asm\x0d\0\x01\0", "it does not export weirhouse:plugin"),
        ] {
            let error = sandbox.load(wasm).err().unwrap().to_string();
            assert!(error.starts_with(cause), "{error}");
        }
    }
}
