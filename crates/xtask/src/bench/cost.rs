//! What one turn took.

/// CPU is in seconds: for the whole turn, and after [`Cost::for_a_million`], for a million events.
#[derive(Clone, Default)]
pub struct Cost {
    pub server_cpu: f64,
    pub wall_seconds: f64,
    /// Active parts at the end.
    pub parts: usize,
    /// Only Weirhouse has one.
    pub host: Option<HostCost>,
}

#[derive(Clone, Default)]
pub struct HostCost {
    pub cpu: f64,
    /// Parts of `cpu`, by the host's own count.
    pub decode_cpu: f64,
    pub plugin_cpu: f64,
    pub encode_cpu: f64,
    pub peak_mib: f64,
}

/// A figure's name in the JSON report, and how to read it.
pub type Figure = (&'static str, fn(&Cost) -> Option<f64>);

pub const TOTAL_CPU: Figure = ("total_cpu", |cost| Some(cost.total_cpu()));
pub const SERVER_CPU: Figure = ("server_cpu", |cost| Some(cost.server_cpu));
pub const HOST_CPU: Figure = ("host_cpu", |cost| Some(cost.host.as_ref()?.cpu));
pub const DECODE_CPU: Figure = ("decode_cpu", |cost| Some(cost.host.as_ref()?.decode_cpu));
pub const PLUGIN_CPU: Figure = ("plugin_cpu", |cost| Some(cost.host.as_ref()?.plugin_cpu));
pub const ENCODE_CPU: Figure = ("encode_cpu", |cost| Some(cost.host.as_ref()?.encode_cpu));
pub const WALL: Figure = ("wall", |cost| Some(cost.wall_seconds));
pub const PEAK_MIB: Figure = ("peak_mib", |cost| Some(cost.host.as_ref()?.peak_mib));
pub const PARTS: Figure = ("parts", |cost| Some(cost.parts as f64));
pub const FIGURES: [Figure; 9] = [
    TOTAL_CPU, SERVER_CPU, HOST_CPU, DECODE_CPU, PLUGIN_CPU, ENCODE_CPU, WALL, PEAK_MIB, PARTS,
];

impl Cost {
    pub fn total_cpu(&self) -> f64 {
        self.server_cpu + self.host.as_ref().map_or(0.0, |host| host.cpu)
    }

    pub fn for_a_million(mut self, events: usize) -> Self {
        let scale = 1e6 / events as f64;
        self.server_cpu *= scale;
        if let Some(host) = &mut self.host {
            host.cpu *= scale;
            host.decode_cpu *= scale;
            host.plugin_cpu *= scale;
            host.encode_cpu *= scale;
        }
        self
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}
