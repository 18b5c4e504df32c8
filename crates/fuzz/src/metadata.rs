//! The target for commit metadata, which any consumer of the same group may have written.

use weirhouse_ledger::{Metadata, MetadataLimit};
use weirhouse_model::TopicName;

use crate::target::Target;

/// So large that nothing is shortened to fit.
const NO_LIMIT: MetadataLimit = MetadataLimit(1 << 30);

pub(crate) const METADATA: Target = Target {
    name: "metadata",
    run: fuzz_metadata,
    seeds: &[include_bytes!("../../ledger/tests/fixtures/metadata-v1.txt").trim_ascii()],
};

/// The first encoding puts the lists in their order, and after that nothing may change.
fn fuzz_metadata(bytes: &[u8]) {
    if let Some(text) = decode_and_encode(bytes) {
        let text_again = decode_and_encode(text.as_bytes());
        assert_eq!(text_again, Some(text));
    }
}

/// `None` if the text is damaged, or is not Weirhouse's.
fn decode_and_encode(text: &[u8]) -> Option<String> {
    let topic = TopicName::new("t");
    let Ok(Some(metadata)) = Metadata::decode(text, topic, &[]) else {
        return None;
    };
    Some(metadata.encode(topic, NO_LIMIT))
}
