//! Compiles plugins, once: compiled code is kept on disk.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use sha2::{Digest, Sha256};
use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Config, Engine, WasmBacktraceDetails};

use crate::guest::Guest;
use crate::{CONTRACT, PluginError, wasi, wit};

/// How often running guests have their CPU time checked.
const TICK: Duration = Duration::from_millis(50);
const INTERFACE: &str = "weirhouse:plugin/view@";

pub struct Sandbox {
    engine: Engine,
    cache: Option<PathBuf>,
    loaded: Mutex<HashMap<[u8; 32], Weak<Plugin>>>,
}

/// A compiled `.wasm` file.
pub struct Plugin {
    pub(crate) pre: wit::PluginPre<Guest>,
}

/// Feeds `Hash` into a digest that is the same in every process.
struct Digester(Sha256);

impl Hasher for Digester {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        self.0
            .clone()
            .finalize()
            .iter()
            .take(8)
            .fold(0, |sum, byte| sum << 8 | u64::from(*byte))
    }
}

impl Sandbox {
    /// `cache` holds native code that this process will run, so nobody else may be able to write to it.
    pub fn new(cache: Option<PathBuf>) -> Result<Self, PluginError> {
        let mut config = Config::new();
        config
            .epoch_interruption(true)
            .relaxed_simd_deterministic(true)
            .wasm_backtrace_details(WasmBacktraceDetails::Enable);
        if std::env::var_os("WEIRHOUSE_PERF_MAP").is_some() {
            config.profiler(wasmtime::ProfilingStrategy::PerfMap);
        }
        let engine = Engine::new(&config).map_err(|error| {
            PluginError::Unusable(format!("cannot start the sandbox: {error:#}"))
        })?;
        let weak = engine.weak();
        std::thread::spawn(move || {
            while weak
                .upgrade()
                .map(|engine| engine.increment_epoch())
                .is_some()
            {
                std::thread::sleep(TICK);
            }
        });
        Ok(Self {
            engine,
            cache,
            loaded: Mutex::default(),
        })
    }

    /// Takes a component, or a core module that carries the WIT.
    pub fn load(&self, wasm: &[u8]) -> Result<Arc<Plugin>, PluginError> {
        let mut digester = Digester(Sha256::new_with_prefix(wasm));
        self.engine
            .precompile_compatibility_hash()
            .hash(&mut digester);
        let key: [u8; 32] = digester.0.finalize().into();
        let loaded = || self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(plugin) = loaded().get(&key).and_then(Weak::upgrade) {
            return Ok(plugin);
        }
        let name: String = key.iter().map(|byte| format!("{byte:02x}")).collect();
        let path = self
            .cache
            .as_ref()
            .map(|folder| folder.join(name + ".compiled"));
        let component = match path.as_deref().and_then(|path| self.cached(path)) {
            Some(component) => component,
            None => self.compile(wasm, path.as_deref())?,
        };
        let plugin = Arc::new(self.link(&component)?);
        loaded().insert(key, Arc::downgrade(&plugin));
        Ok(plugin)
    }

    fn cached(&self, path: &Path) -> Option<Component> {
        let bytes = std::fs::read(path).ok()?;
        let whole = bytes
            .split_last_chunk::<32>()
            .filter(|(code, digest)| Sha256::digest(code)[..] == digest[..]);
        // SAFETY: the digest shows that these are the bytes that `serialize` gave, in a folder that is ours alone.
        let component =
            whole.and_then(|(code, _)| unsafe { Component::deserialize(&self.engine, code) }.ok());
        match component {
            Some(_) => tracing::debug!(?path, "took a plugin's compiled code from the cache"),
            None => tracing::warn!(
                ?path,
                "a plugin's cached code is damaged, and is compiled again"
            ),
        }
        component
    }

    fn compile(&self, wasm: &[u8], cache: Option<&Path>) -> Result<Component, PluginError> {
        let damaged = |error: wasmtime::Error| {
            PluginError::Unusable(format!("it is damaged ({error:#}); build it again"))
        };
        let wrapped = match wasm {
            [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
                // The encoder trusts a module's sections to be whole.
                wasmtime::Module::validate(&self.engine, wasm).map_err(damaged)?;
                let encoded = wit_component::ComponentEncoder::default()
                    .module(wasm)
                    .and_then(|encoder| encoder.validate(true).encode());
                let cure = "build it with `weirhouse plugin build`, or for wasm32-unknown-unknown or wasm32-wasip2";
                Some(encoded.map_err(|error| {
                    PluginError::Unusable(format!("it is not a plugin ({error:#}); {cure}"))
                })?)
            }
            [0, b'a', b's', b'm', ..] => None,
            _ => {
                let start = weirhouse_types::excerpt(&wasm[..wasm.len().min(16)]);
                return Err(PluginError::Unusable(format!(
                    "it is not WebAssembly: it starts with {start}, not \"\\0asm\"; name the built .wasm file"
                )));
            }
        };
        if wasm.len() > 8 << 20 {
            tracing::info!(
                bytes = wasm.len(),
                "compiling a large plugin; later starts take it from the cache"
            );
        }
        let component = Component::from_binary(&self.engine, wrapped.as_deref().unwrap_or(wasm));
        let component = component.map_err(damaged)?;
        if let Some((path, Err(error))) = cache.map(|path| (path, store(&component, path))) {
            tracing::warn!(?path, %error, "cannot cache a plugin's compiled code");
        }
        Ok(component)
    }

    fn link(&self, component: &Component) -> Result<Plugin, PluginError> {
        let ty = component.component_type();
        let major = |version: &str| version.split('.').next().map(String::from);
        match ty
            .exports(&self.engine)
            .find_map(|(name, _)| name.strip_prefix(INTERFACE))
        {
            Some(version) if major(version) == major(CONTRACT) => {}
            Some(version) => {
                return Err(PluginError::Unusable(format!(
                    "it was built for plugin contract {version}, and this host has {CONTRACT}; build it with this release's SDK"
                )));
            }
            None => {
                return Err(PluginError::Unusable(format!(
                    "it does not export {INTERFACE}{CONTRACT}; build it with a Weirhouse SDK"
                )));
            }
        }
        let mut linker = Linker::new(&self.engine);
        let pre = wit::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)
            .and_then(|()| wasi::define(&mut linker, component))
            .and_then(|()| wit::PluginPre::new(linker.instantiate_pre(component)?));
        pre.map(|pre| Plugin { pre }).map_err(|error| {
            PluginError::Unusable(format!(
                "it does not fit plugin contract {CONTRACT}: {error:#}"
            ))
        })
    }
}

fn store(component: &Component, path: &Path) -> std::io::Result<()> {
    let code = component.serialize().map_err(std::io::Error::other)?;
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&code)?;
    file.write_all(&Sha256::digest(&code))?;
    file.persist(path).map(drop).map_err(|error| error.error)
}
