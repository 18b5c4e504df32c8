//! A page of the manual, as its tests read it.

use super::inputs::read_from_checkout;

const FENCE: &str = "```";
/// In output that a page shows, this stands for whatever has been left out.
const ELLIPSIS: char = '…';

/// A fenced block of code or output.
pub(crate) struct CodeBlock {
    /// As the fence names it. Output is `text`.
    pub(crate) language: String,
    pub(crate) text: String,
}

pub(crate) struct Page {
    markdown: String,
}

impl Page {
    /// `path` is from the repository's root.
    pub(crate) fn read(path: &str) -> Self {
        Self {
            markdown: read_from_checkout(path),
        }
    }

    /// The page from this heading on.
    #[track_caller]
    pub(crate) fn starting_at(&self, heading: &str) -> Self {
        let (_, rest) = self.markdown.split_once(&format!("# {heading}\n")).unwrap();
        Self {
            markdown: rest.to_owned(),
        }
    }

    pub(crate) fn replacing(&self, old: &str, new: &str) -> Self {
        Self {
            markdown: self.markdown.replace(old, new),
        }
    }

    /// All that is outside its code blocks.
    pub(crate) fn prose(&self) -> String {
        self.markdown.split(FENCE).step_by(2).collect()
    }

    pub(crate) fn blocks(&self) -> Vec<CodeBlock> {
        let mut blocks = Vec::new();
        for fenced in self.markdown.split(FENCE).skip(1).step_by(2) {
            let (language, text) = fenced.split_once('\n').unwrap();
            blocks.push(CodeBlock {
                language: language.to_owned(),
                text: text.to_owned(),
            });
        }
        blocks
    }

    /// The text of each block of this language.
    pub(crate) fn blocks_of(&self, language: &str) -> Vec<String> {
        let mut blocks = self.blocks();
        blocks.retain(|block| block.language == language);
        blocks.into_iter().map(|block| block.text).collect()
    }

    #[track_caller]
    pub(crate) fn first_block_of(&self, language: &str) -> String {
        self.blocks_of(language).remove(0)
    }
}

/// Whether `actual` has the output that a page shows. Spacing does not count, nor does what comes
/// before and after it.
pub(crate) fn has_shown_output(actual: &str, shown: &str) -> bool {
    let actual = with_single_spaces(actual);
    let mut rest = actual.as_str();
    for piece in shown.split(ELLIPSIS) {
        let Some((_, after)) = rest.split_once(&with_single_spaces(piece)) else {
            return false;
        };
        rest = after;
    }
    true
}

fn with_single_spaces(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn shown_output_must_be_there_whole_and_in_order() {
    let actual = "one  two\nthree four five";

    assert!(has_shown_output(actual, "two three\n…\nfive"));
    assert!(!has_shown_output(actual, "two four"));
    assert!(!has_shown_output(actual, "five … two"));
}
