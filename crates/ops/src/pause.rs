//! Pauses and resumes a view on all hosts, by a mark in its cursors.

use weirhouse_ledger::EditKind;
use weirhouse_model::ViewName;
use weirhouse_runtime::{StreamConfig, StreamError};

use crate::connections::Connections;
use crate::error::OperationError;
use crate::group::Group;
use crate::moves::Move;
use crate::requests::Requester;

/// A plan to pause a view, or to resume it. Nothing is written until it is applied.
pub struct PauseEdit<'a> {
    connections: &'a Connections,
    stream: &'a StreamConfig,
    view: ViewName,
    kind: EditKind,
    moves: Vec<Move>,
}

impl<'a> PauseEdit<'a> {
    /// Plans to stop a view, once it has stored what it is inserting.
    pub fn pause(
        connections: &'a Connections,
        stream: &'a StreamConfig,
        view: &str,
    ) -> Result<Self, StreamError> {
        let effect = "left in Kafka until the view is resumed";
        Self::plan(connections, stream, view, EditKind::Pause, effect)
    }

    /// Plans to let a view go on. It fails if it is the config that pauses the view.
    pub fn resume(
        connections: &'a Connections,
        stream: &'a StreamConfig,
        view: &str,
    ) -> Result<Self, StreamError> {
        let effect = "read and stored";
        let edit = Self::plan(connections, stream, view, EditKind::Resume, effect)?;

        let is_paused_in_config = stream.view(view).is_some_and(|view| view.paused);
        if is_paused_in_config && edit.moves.is_empty() {
            let view = view.to_owned();
            return Err(OperationError::PausedInConfig { view }.into());
        }
        Ok(edit)
    }

    fn plan(
        connections: &'a Connections,
        stream: &'a StreamConfig,
        view: &str,
        kind: EditKind,
        effect: &'static str,
    ) -> Result<Self, StreamError> {
        let view = ViewName::from(view);
        let group = Group::read_for_view(connections, stream, &view)?;
        group.ensure_has_cursor(stream, &view)?;

        let mut moves = Vec::new();
        for partition in group.cursors().requests_to(kind, &view).into_keys() {
            if let Some(cursor) = group.cursor(partition, &view) {
                moves.push(Move::new(partition, cursor.offset, None, effect));
            }
        }
        Ok(Self {
            connections,
            stream,
            view,
            kind,
            moves,
        })
    }

    /// One for each partition on which the view is not yet as it should be.
    pub fn moves(&self) -> &[Move] {
        &self.moves
    }

    /// It returns once Kafka has the change for every partition. After a pause, no host is storing the view's rows.
    pub fn apply(&self) -> Result<(), StreamError> {
        let requester = Requester::new(self.connections, self.stream, &self.view);
        requester.switch(self.kind)?;
        Ok(())
    }
}

/// The views that the config pauses, and those that `view pause` has stopped on any partition.
pub fn paused_views(
    connections: &Connections,
    stream: &StreamConfig,
) -> Result<Vec<ViewName>, StreamError> {
    let group = Group::read_present_topics(connections, stream)?;
    let mut paused = Vec::from_iter(group.cursors().paused_views());
    for view in stream.views.iter().filter(|view| view.paused) {
        paused.push(view.name.as_str().into());
    }
    Ok(paused)
}
