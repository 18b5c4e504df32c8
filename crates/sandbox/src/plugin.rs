//! A compiled plugin, checked against the contract and linked to the host's functions.

use wasmtime::Engine;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, HasSelf, Linker};
use weirhouse_types::Field;

use crate::declaration::Declaration;
use crate::error::{PluginError, UnusablePluginError};
use crate::files::Files;
use crate::guest::GuestState;
use crate::instance::{Configuration, Instance, InstanceSettings};
use crate::limits::Limits;
use crate::log::PluginLog;
use crate::schema::flatten_fields;
use crate::wasi;
use crate::wit::{self, CONTRACT, VIEW_INTERFACE};

/// A compiled `.wasm` file. It has no state, so any number of steps can share it.
pub struct Plugin {
    linked: wit::PluginPre<GuestState>,
    imports_random: bool,
}

impl Plugin {
    pub(crate) fn link(
        engine: &Engine,
        component: &Component,
    ) -> Result<Self, UnusablePluginError> {
        check_contract_version(engine, component)?;
        let linked = link_imports(engine, component).map_err(UnusablePluginError::NotLinked)?;
        Ok(Self {
            linked,
            imports_random: imports_random(engine, component),
        })
    }

    pub(crate) fn imports_random(&self) -> bool {
        self.imports_random
    }

    /// Asks the plugin what it reads and writes, under the default limits.
    ///
    /// `config` is JSON, and `source` has the columns before it. The answer is not checked against those.
    pub fn declare(
        &self,
        config: &str,
        source: &[Field],
        files: Files,
    ) -> Result<Declaration, PluginError> {
        let limits = Limits::default();
        let settings = InstanceSettings {
            config: config.into(),
            source: flatten_fields(source),
            limits,
            files,
            log: PluginLog::new(None, None, limits.log_lines),
        };

        let (_instance, configured) = self.start(&settings)?;
        Ok(Declaration::new(configured.plan, configured.suggestions)?)
    }

    /// Starts an instance, and returns it with what it declared.
    pub(crate) fn start(
        &self,
        settings: &InstanceSettings,
    ) -> Result<(Instance, Configuration), PluginError> {
        Instance::start(&self.linked, settings)
    }
}

fn check_contract_version(
    engine: &Engine,
    component: &Component,
) -> Result<(), UnusablePluginError> {
    let component_type = component.component_type();
    let version = component_type
        .exports(engine)
        .find_map(|(name, _)| name.strip_prefix(VIEW_INTERFACE))
        .ok_or(UnusablePluginError::NoViewInterface)?;

    if major_version(version) != major_version(CONTRACT) {
        return Err(UnusablePluginError::OtherContract {
            version: version.into(),
        });
    }
    Ok(())
}

fn major_version(version: &str) -> Option<&str> {
    version.split('.').next()
}

/// Whether it imports any function for random numbers, of the contract's or of WASI's.
fn imports_random(engine: &Engine, component: &Component) -> bool {
    for (_, import) in component.component_type().imports(engine) {
        if let ComponentItem::ComponentInstance(interface) = import.ty
            && interface
                .exports(engine)
                .any(|(name, _)| name.contains("random"))
        {
            return true;
        }
    }
    false
}

fn link_imports(
    engine: &Engine,
    component: &Component,
) -> wasmtime::Result<wit::PluginPre<GuestState>> {
    let mut linker = Linker::new(engine);
    wit::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
    wasi::define_imports(&mut linker, component)?;
    wit::PluginPre::new(linker.instantiate_pre(component)?)
}
