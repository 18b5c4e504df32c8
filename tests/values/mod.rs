//! Values arrive as they were meant, or their message is rejected.

mod json_cases;
mod protobuf_struct;
mod random_json;
mod round_trip;
