//! A compiled plugin, checked against the contract and linked to the host's functions.

use std::sync::Arc;

use wasmtime::Engine;
use wasmtime::component::{Component, HasSelf, Linker};
use weirhouse_types::Field;

use crate::declaration::Declaration;
use crate::error::{PluginError, UnusablePluginError};
use crate::guest::GuestState;
use crate::instance::{Instance, InstanceSettings};
use crate::limits::Limits;
use crate::log::PluginLog;
use crate::schema::flatten_fields;
use crate::wasi;
use crate::wit::{self, CONTRACT, VIEW_INTERFACE, view};

/// A compiled `.wasm` file. It has no state, so any number of views can share it.
pub struct Plugin {
    linked: wit::PluginPre<GuestState>,
}

impl Plugin {
    pub(crate) fn link(
        engine: &Engine,
        component: &Component,
    ) -> Result<Self, UnusablePluginError> {
        check_contract_version(engine, component)?;
        let linked = link_imports(engine, component).map_err(UnusablePluginError::NotLinked)?;
        Ok(Self { linked })
    }

    /// Asks the plugin what it reads and writes, under the default limits.
    ///
    /// `config` is JSON, and `source` has the stream's columns. The answer is not checked against those.
    pub fn declare(&self, config: &str, source: &[Field]) -> Result<Declaration, PluginError> {
        let limits = Limits::default();
        let settings = InstanceSettings {
            config: config.into(),
            source: flatten_fields(source),
            limits,
            log: Arc::new(PluginLog::new("", limits.log_lines)),
        };

        let (_instance, plan) = self.start(&settings)?;
        Ok(Declaration::new(plan)?)
    }

    /// Starts an instance, and returns it with the plan that it declared.
    pub(crate) fn start(
        &self,
        settings: &InstanceSettings,
    ) -> Result<(Instance, view::Plan), PluginError> {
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

fn link_imports(
    engine: &Engine,
    component: &Component,
) -> wasmtime::Result<wit::PluginPre<GuestState>> {
    let mut linker = Linker::new(engine);
    wit::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
    wasi::define_imports(&mut linker, component)?;
    wit::PluginPre::new(linker.instantiate_pre(component)?)
}
