//! What a fuzz target is.

/// One parser to fuzz.
pub struct Target {
    /// What `cargo xtask fuzz` and the variable `FUZZ_TARGET` call it.
    pub name: &'static str,
    /// Feeds one input to the parser, and panics if that shows a bug.
    pub run: fn(&[u8]),
    /// Inputs that reach deep into the parser, for the fuzzer to start from. None may be empty.
    pub seeds: &'static [&'static [u8]],
}
