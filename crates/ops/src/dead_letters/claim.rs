//! A claim marks some letters as being replayed, as a manifest marks a block.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weirhouse_ledger::Generations;
use weirhouse_model::{BlockId, ViewName};
use weirhouse_runtime::StreamError;
use weirhouse_transform::Program;

use super::SkippedTokens;

/// Kept as JSON in the letters' `replaying` column, so a new field needs a default.
#[derive(Serialize, Deserialize)]
pub(super) struct Claim {
    id: String,
    views: BTreeMap<ViewName, ClaimedView>,
    /// Whether it has the id and the letters of a block that an operator skipped.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_skipped_block: bool,
}

/// A fingerprint, and the generations of the view's tokens. It is stored as a list of the two.
#[derive(Clone, Serialize, Deserialize)]
struct ClaimedView(u64, Vec<u8>);

impl Claim {
    pub fn new(id: BlockId, program: &Program) -> Self {
        let views = program
            .views
            .iter()
            .map(|view| (view.name.clone(), ClaimedView(view.fingerprint, Vec::new())));
        Self {
            id: id.to_string(),
            views: views.collect(),
            is_skipped_block: false,
        }
    }

    /// `program` has only the view that the block was skipped for.
    pub fn of_skipped_block(tokens: &SkippedTokens, program: &Program) -> Self {
        let mut claim = Self::new(tokens.block, program);
        claim.is_skipped_block = true;
        for view in claim.views.values_mut() {
            view.1 = tokens.generations.to_list();
        }
        claim
    }

    pub fn parse(json: &str) -> Result<Self, StreamError> {
        serde_json::from_str(json).map_err(|_| {
            StreamError::config(
                &[],
                "a newer Weirhouse left a replay unfinished; finish it with that",
            )
        })
    }

    pub fn json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// What its deduplication tokens are made of.
    pub fn id(&self) -> BlockId {
        BlockId(u128::from_str_radix(&self.id, 16).unwrap_or_default())
    }

    pub fn views(&self) -> Vec<ViewName> {
        self.views.keys().cloned().collect()
    }

    pub fn fingerprint(&self, view: &ViewName) -> u64 {
        self.views[view].0
    }

    pub fn generations(&self, view: &ViewName) -> Generations {
        Generations::of_list(&self.views[view].1)
    }

    /// Gives one of a view's inserts a new token.
    pub fn raise_generation(&mut self, view: &ViewName, insert: usize) {
        let mut generations = self.generations(view);
        generations.raise(insert, generations.of(insert).saturating_add(1));
        self.views.insert(
            view.clone(),
            ClaimedView(self.fingerprint(view), generations.to_list()),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_keeps_its_released_form() {
        let json = r#"{"id":"000000000000000000000000000000ff","views":{"v":[7,[0,1]]}}"#;
        let mut claim = Claim::parse(json).unwrap();
        assert_eq!(
            (claim.id(), claim.fingerprint(&"v".into())),
            (BlockId(255), 7)
        );
        assert_eq!(claim.json(), json);
        claim.raise_generation(&"v".into(), 2);
        assert_eq!(claim.generations(&"v".into()).to_list(), [0, 1, 1]);
    }
}
