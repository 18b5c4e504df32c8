//! What can happen in one turn of the storm, and how often.

use fastrand::Rng;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Disturbance {
    Produce,
    StartHost,
    Crash,
    /// A host is frozen past its session, and wakes as if nothing had happened.
    Freeze,
    TableOutage,
    Reload,
    AddPartition,
    OperatorEdit,
    /// An operator begins an edit beside the hosts, or is killed in the midst of one.
    LiveEdit,
    /// The driver finds a view slow, short of memory or changed.
    DriverEvent,
    ExpiryOrUpgrade,
    Election,
    Nothing,
}

impl Disturbance {
    pub(crate) fn random(rng: &mut Rng) -> Self {
        match rng.u32(..1000) {
            0..120 => Self::Produce,
            120..130 => Self::StartHost,
            130..136 => Self::Crash,
            136..139 => Self::Freeze,
            139..142 => Self::TableOutage,
            142..146 => Self::Reload,
            146 => Self::AddPartition,
            147 => Self::OperatorEdit,
            148..156 => Self::DriverEvent,
            156 => Self::ExpiryOrUpgrade,
            157..161 => Self::Election,
            161..163 => Self::LiveEdit,
            _ => Self::Nothing,
        }
    }
}
