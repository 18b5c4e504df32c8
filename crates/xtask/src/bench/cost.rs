//! What one turn took.

/// CPU is in seconds: for the whole turn at first, and after [`Cost::for_a_million`], for a million
/// events.
#[derive(Clone, Default)]
pub(super) struct Cost {
    /// ClickHouse's CPU.
    pub server_cpu: f64,
    /// For the whole turn, however many events it has.
    pub wall_seconds: f64,
    /// How many active parts the tables have at the end.
    pub parts: usize,
    /// Only Weirhouse has a host.
    pub host: Option<HostCost>,
}

#[derive(Clone, Default)]
pub(super) struct HostCost {
    /// The whole process's CPU, by the kernel's count.
    pub cpu: f64,
    /// The part of `cpu` spent on decoding, by the host's own count.
    pub decode_cpu: f64,
    /// The part spent in plugins.
    pub plugin_cpu: f64,
    /// The part spent on encoding blocks.
    pub encode_cpu: f64,
    /// The most resident memory.
    pub peak_mib: f64,
}

impl Cost {
    pub(super) fn total_cpu(&self) -> f64 {
        match &self.host {
            Some(host) => self.server_cpu + host.cpu,
            None => self.server_cpu,
        }
    }

    /// Scales the CPU of a turn that loaded this many events.
    pub(super) fn for_a_million(mut self, events: usize) -> Self {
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

/// One number of a [`Cost`].
#[derive(Clone, Copy)]
pub(super) struct Figure {
    /// Its key in the JSON report.
    pub name: &'static str,
    /// How many digits the table shows after the point.
    pub decimals: usize,
    /// It gives `None` for a side that lacks this figure.
    pub read: fn(&Cost) -> Option<f64>,
}

pub(super) const TOTAL_CPU: Figure = Figure {
    name: "total_cpu",
    decimals: 2,
    read: |cost| Some(cost.total_cpu()),
};
pub(super) const SERVER_CPU: Figure = Figure {
    name: "server_cpu",
    decimals: 2,
    read: |cost| Some(cost.server_cpu),
};
const HOST_CPU: Figure = Figure {
    name: "host_cpu",
    decimals: 2,
    read: |cost| Some(cost.host.as_ref()?.cpu),
};
const DECODE_CPU: Figure = Figure {
    name: "decode_cpu",
    decimals: 2,
    read: |cost| Some(cost.host.as_ref()?.decode_cpu),
};
const PLUGIN_CPU: Figure = Figure {
    name: "plugin_cpu",
    decimals: 2,
    read: |cost| Some(cost.host.as_ref()?.plugin_cpu),
};
const ENCODE_CPU: Figure = Figure {
    name: "encode_cpu",
    decimals: 2,
    read: |cost| Some(cost.host.as_ref()?.encode_cpu),
};
pub(super) const WALL: Figure = Figure {
    name: "wall",
    decimals: 1,
    read: |cost| Some(cost.wall_seconds),
};
pub(super) const PEAK_MIB: Figure = Figure {
    name: "peak_mib",
    decimals: 0,
    read: |cost| Some(cost.host.as_ref()?.peak_mib),
};
const PARTS: Figure = Figure {
    name: "parts",
    decimals: 0,
    read: |cost| Some(cost.parts as f64),
};

/// Every figure, in the order of the table's columns.
pub(super) const FIGURES: [Figure; 9] = [
    TOTAL_CPU, SERVER_CPU, HOST_CPU, DECODE_CPU, PLUGIN_CPU, ENCODE_CPU, WALL, PEAK_MIB, PARTS,
];
