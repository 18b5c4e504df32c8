//! A claim marks some dead letters as being replayed, as a manifest marks a block as being inserted.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weirhouse_ledger::Generations;
use weirhouse_model::{BlockId, ViewName};
use weirhouse_transform::Program;

use super::skipped::SkippedTokens;
use crate::error::OperationError;

/// All that a later run needs to make the same inserts again, under the same deduplication tokens.
///
/// It is kept as JSON in the letters' `replaying` column, so a new field needs a default.
#[derive(Serialize, Deserialize)]
pub(super) struct Claim {
    /// A [`BlockId`], in hex.
    id: String,
    views: BTreeMap<ViewName, ClaimedView>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_skipped_block: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "StoredView", into = "StoredView")]
struct ClaimedView {
    /// Names the version of the view that makes the rows.
    fingerprint: u64,
    /// The generation of the token of each of the view's inserts.
    generations: Vec<u8>,
}

/// A [`ClaimedView`] is stored as a list of its two fields.
type StoredView = (u64, Vec<u8>);

impl From<StoredView> for ClaimedView {
    fn from((fingerprint, generations): StoredView) -> Self {
        Self {
            fingerprint,
            generations,
        }
    }
}

impl From<ClaimedView> for StoredView {
    fn from(view: ClaimedView) -> Self {
        (view.fingerprint, view.generations)
    }
}

impl Claim {
    /// A claim for all of the program's views.
    pub(super) fn new(id: BlockId, program: &Program) -> Self {
        let mut views = BTreeMap::new();
        for view in &program.views {
            let claimed = ClaimedView {
                fingerprint: view.fingerprint,
                generations: Vec::new(),
            };
            views.insert(view.name.clone(), claimed);
        }
        Self {
            id: id.to_string(),
            views,
            is_skipped_block: false,
        }
    }

    /// A claim with the tokens of a block that an operator skipped. `program` has only the view that it was for.
    pub(super) fn of_skipped_block(tokens: &SkippedTokens, program: &Program) -> Self {
        let mut claim = Self::new(tokens.block, program);
        claim.is_skipped_block = true;
        for view in claim.views.values_mut() {
            view.generations = tokens.generations.to_list();
        }
        claim
    }

    pub(super) fn from_json(json: &str) -> Result<Self, OperationError> {
        serde_json::from_str(json).map_err(|_| OperationError::UnreadableClaim)
    }

    pub(super) fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Stands for a block's id in the deduplication tokens.
    pub(super) fn id(&self) -> BlockId {
        BlockId(u128::from_str_radix(&self.id, 16).unwrap_or_default())
    }

    pub(super) fn is_skipped_block(&self) -> bool {
        self.is_skipped_block
    }

    pub(super) fn views(&self) -> Vec<ViewName> {
        self.views.keys().cloned().collect()
    }

    /// `view` must be one of [`Self::views`].
    pub(super) fn fingerprint(&self, view: &ViewName) -> u64 {
        self.views[view].fingerprint
    }

    /// `view` must be one of [`Self::views`].
    pub(super) fn generations(&self, view: &ViewName) -> Generations {
        Generations::of_list(&self.views[view].generations)
    }

    /// Gives one of a view's inserts a new token.
    pub(super) fn raise_generation(&mut self, view: &ViewName, insert: usize) {
        let mut generations = self.generations(view);
        let next = generations.of(insert).saturating_add(1);
        generations.raise(insert, next);
        if let Some(claimed) = self.views.get_mut(view) {
            claimed.generations = generations.to_list();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RELEASED: &str = r#"{"id":"000000000000000000000000000000ff","views":{"v":[7,[0,1]]}}"#;

    #[test]
    fn a_claim_keeps_its_released_form() {
        let claim = Claim::from_json(RELEASED).unwrap();

        assert_eq!(claim.id(), BlockId(255));
        assert_eq!(claim.fingerprint(&"v".into()), 7);
        assert_eq!(claim.to_json(), RELEASED);
    }

    #[test]
    fn raising_one_inserts_generation_leaves_the_others() {
        let mut claim = Claim::from_json(RELEASED).unwrap();

        claim.raise_generation(&"v".into(), 2);

        assert_eq!(claim.generations(&"v".into()).to_list(), [0, 1, 1]);
    }
}
