//! What the ledger lends to each of its parts.

use crate::agenda::Agenda;
use crate::partitions::Partitions;
use crate::settings::Settings;

/// Lanes, blocks and commits each keep their own state. These three are all that they have in common.
pub(crate) struct Context<B> {
    pub(crate) settings: Settings,
    pub(crate) partitions: Partitions,
    pub(crate) agenda: Agenda<B>,
}
