//! A host's side of an edit: the requests that it has seen, and when it carries each out.

use weirhouse_model::ViewName;

use super::request::{EditKind, EditRequest, EditRequests};
use crate::blocks::Blocks;
use crate::context::Context;
use crate::lanes::Lanes;
use crate::metadata::Metadata;
use crate::partitions::OwnedPartition;
use crate::settings::Settings;
use crate::time::Time;

/// The requests for all of the stream's partitions, so that one which this host is given later has its own.
#[derive(Default)]
pub(crate) struct PendingEdits {
    requests: EditRequests,
}

impl PendingEdits {
    /// A request that is not among these has been withdrawn.
    pub(crate) fn replace_all(&mut self, requests: EditRequests) {
        self.requests = requests;
    }

    /// Carries out each request that is the next for one of this host's partitions, once its view is at rest there.
    /// Until then the view reads no more of that partition.
    ///
    /// Invariant: when a cursor is committed as paused, this host has no insert of its block under way, and it starts
    /// none for that partition's sake. So once all are paused, no host is storing the view's rows.
    pub(crate) fn carry_out<B>(
        &self,
        now: Time,
        blocks: &Blocks,
        lanes: &mut Lanes<B>,
        context: &mut Context<B>,
    ) {
        for partition in context.partitions.owned_mut() {
            partition.set_awaiting_edit(None);
            let Some(request) = self.requests.get(&partition.id()) else {
                continue;
            };
            if !request.is_next_for(partition.metadata()) {
                continue;
            }

            let view = request.name_in(partition.metadata());
            let view = view.unwrap_or(request.view()).clone();
            if must_wait(request, &view, partition, blocks) {
                partition.set_awaiting_edit(Some(view));
                continue;
            }

            let edited = edited_metadata(request, partition, &context.settings);
            partition.replace_metadata(now, edited);
            lanes.restart_view_on(partition.id(), &view, &mut context.agenda);
            // A view that is resumed may have a block open, and one that is skipped has a done entry.
            context.agenda.look_up_now();
        }
    }
}

/// Whether the view's open block may yet be stored without help, or is being sent.
fn must_wait(
    request: &EditRequest,
    view: &ViewName,
    partition: &OwnedPartition,
    blocks: &Blocks,
) -> bool {
    if request.kind() == EditKind::Resume {
        return false;
    }
    let Some(insert) = blocks.insert_of(partition, view) else {
        return false;
    };
    insert.is_under_way() || insert.retry().is_none()
}

/// The partition's metadata with the edit made, or declined.
fn edited_metadata(
    request: &EditRequest,
    partition: &OwnedPartition,
    settings: &Settings,
) -> Metadata {
    let mut edited = partition.metadata().clone();
    request.apply_to(&mut edited);

    // A view that is still in this host's config would begin again at once, somewhere else.
    let forgets_own_view = request.forgets() && settings.has_view(request.view());
    let limit = settings.metadata_limit;
    if !forgets_own_view && limit.lets_blocks_close(&edited, partition.id().topic) {
        return edited;
    }

    let mut declined = partition.metadata().clone();
    request.decline(&mut declined);
    declined
}
