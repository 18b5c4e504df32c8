//! Which lanes a partition should have, given the offset that each view needs next.

use std::collections::BTreeMap;

use weirhouse_model::ViewName;

use super::lane::{Lane, LaneKind};

#[derive(Debug, PartialEq, Eq)]
pub(super) struct WantedLane {
    pub(super) kind: LaneKind,
    pub(super) start: i64,
    pub(super) views: Vec<ViewName>,
    /// The start of the shared lane ahead, which it must not have passed.
    pub(super) limit: Option<i64>,
}

impl WantedLane {
    /// Whether a lane that is there already can go on as this one, with the batches that it has.
    pub(super) fn is_met_by<B>(&self, lane: &Lane<B>) -> bool {
        let wants_failed_lane = self.kind == LaneKind::Failed;
        lane.start() == self.start
            && **lane.views() == *self.views
            && self.limit.is_none_or(|limit| lane.end() <= limit)
            && lane.has_failed() == wants_failed_lane
    }
}

/// Sorts views into lanes. Each view is added once.
#[derive(Default)]
pub(super) struct Layout {
    unshared: Vec<WantedLane>,
    shared_by_start: BTreeMap<i64, Vec<ViewName>>,
}

impl Layout {
    pub(super) fn keep_failed<B>(&mut self, lane: &Lane<B>) {
        self.unshared.push(WantedLane {
            kind: LaneKind::Failed,
            start: lane.start(),
            views: lane.views().to_vec(),
            limit: None,
        });
    }

    pub(super) fn has_unshared(&self, view: &ViewName) -> bool {
        self.unshared.iter().any(|lane| lane.views.contains(view))
    }

    pub(super) fn add_alone(&mut self, view: &ViewName, start: i64) {
        self.unshared.push(WantedLane {
            kind: LaneKind::Alone,
            start,
            views: vec![view.clone()],
            limit: None,
        });
    }

    pub(super) fn add_shared(&mut self, view: &ViewName, start: i64) {
        let views = self.shared_by_start.entry(start).or_default();
        views.push(view.clone());
    }

    /// The shared lanes come last, in the order of their offsets, each limited by the next.
    pub(super) fn finish(mut self) -> Vec<WantedLane> {
        let mut lanes = self.unshared;
        while let Some((start, views)) = self.shared_by_start.pop_first() {
            let next_start = self.shared_by_start.keys().next().copied();
            lanes.push(WantedLane {
                kind: LaneKind::Shared,
                start,
                views,
                limit: next_start,
            });
        }
        lanes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wanted(kind: LaneKind, start: i64, views: &[&str], limit: Option<i64>) -> WantedLane {
        WantedLane {
            kind,
            start,
            views: views.iter().map(|view| ViewName::from(*view)).collect(),
            limit,
        }
    }

    #[test]
    fn views_at_one_offset_share_a_lane_which_stops_at_the_next_shared_one() {
        let mut layout = Layout::default();
        layout.add_shared(&"live".into(), 900);
        layout.add_shared(&"behind".into(), 100);
        layout.add_alone(&"slow".into(), 500);
        layout.add_shared(&"live_too".into(), 900);

        let lanes = layout.finish();

        let expected = [
            wanted(LaneKind::Alone, 500, &["slow"], None),
            wanted(LaneKind::Shared, 100, &["behind"], Some(900)),
            wanted(LaneKind::Shared, 900, &["live", "live_too"], None),
        ];
        assert_eq!(lanes, expected);
    }
}
