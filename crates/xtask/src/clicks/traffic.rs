//! Seeded clicks of an imaginary shop.
//!
//! The benchmark's figures can be compared only while a seed gives the same bytes. So the random
//! draws here must keep their order, their ranges and their integer types.

use std::iter;

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::json;

/// 2026-01-05 00:00:00 UTC.
const START_MILLISECONDS: i64 = 1_767_571_200_000;
const USER_COUNT: u64 = 2_000_000;
const PAGE_COUNT: u64 = 100_000;
/// The shape of the Pareto distribution of pages: a few get most of the clicks.
const PAGE_POPULARITY_SHAPE: f64 = 0.6;

const SECTIONS: [&str; 3] = ["p", "c", "search"];
const SOURCES: [&str; 4] = ["mail", "ads", "social", "direct"];
/// Every value of a click's `event_type`.
pub const EVENT_TYPES: [&str; 4] = ["page_view", "click", "add_to_cart", "purchase"];
/// Every value of `country` in a click's payload.
pub const COUNTRIES: [&str; 10] = ["US", "DE", "BR", "IN", "JP", "FR", "GB", "NG", "CA", "AU"];

/// One message of the example's topic.
pub struct Click {
    /// A random UUID, in its usual text form.
    pub event_id: String,
    /// In milliseconds since the epoch. It never goes back from one click to the next.
    pub timestamp: i64,
    /// From 1 to two million.
    pub user_id: u64,
    /// `page_view`, `click`, `add_to_cart` or `purchase`.
    pub event_type: &'static str,
    /// A JSON object as text, with the keys `url`, `country`, `ua`, `ms` and `cents`.
    pub payload: String,
}

impl Click {
    /// The click as one line of JSON, of about 333 bytes. Its payload is a string inside that.
    pub fn json(&self) -> String {
        let time = Timestamp::from_millisecond(self.timestamp).unwrap_or_default();
        format!(
            r#"{{"event_id":"{}","timestamp":"{}","user_id":{},"event_type":"{}","payload":{}}}"#,
            self.event_id,
            time.strftime("%F %T%.3f"),
            self.user_id,
            self.event_type,
            json!(self.payload)
        )
    }
}

/// Endless clicks, which are the same for the same seed.
pub fn clicks(seed: u64) -> impl Iterator<Item = Click> {
    let mut rng = Rng::with_seed(seed);
    let mut timestamp = START_MILLISECONDS;
    iter::repeat_with(move || {
        timestamp += rng.i64(0..=4);
        random_click(&mut rng, timestamp)
    })
}

fn random_click(rng: &mut Rng, timestamp: i64) -> Click {
    let event_type = random_event_type(rng);
    let payload = random_payload(rng, event_type);
    let event_id = random_uuid(rng);
    let user_id = rng.u64(1..=USER_COUNT);
    Click {
        event_id,
        timestamp,
        user_id,
        event_type,
        payload,
    }
}

fn random_event_type(rng: &mut Rng) -> &'static str {
    match rng.u8(..20) {
        0..12 => "page_view",
        12..17 => "click",
        17..19 => "add_to_cart",
        _ => "purchase",
    }
}

fn random_payload(rng: &mut Rng, event_type: &str) -> String {
    let url = random_url(rng);
    let country = pick(rng, &COUNTRIES);
    let user_agent = random_user_agent(rng);
    let milliseconds = rng.u32(5..=3000);
    let cents = if event_type == "purchase" {
        rng.u32(100..=50_000)
    } else {
        0
    };
    format!(
        r#"{{"url":"{url}","country":"{country}","ua":"{user_agent}","ms":{milliseconds},"cents":{cents}}}"#
    )
}

fn random_url(rng: &mut Rng) -> String {
    let section = pick(rng, &SECTIONS);
    let rank = (1.0 - rng.f64()).powf(-1.0 / PAGE_POPULARITY_SHAPE);
    let page = rank as u64 % PAGE_COUNT;
    let source = pick(rng, &SOURCES);
    format!("https://shop.example/{section}/{page}?utm_source={source}")
}

/// One draw chooses both the browser and its version.
fn random_user_agent(rng: &mut Rng) -> String {
    let draw = rng.u8(..30);
    match draw {
        0..20 => format!(
            "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/{}.0 Safari/537.36",
            110 + draw
        ),
        20..28 => format!(
            "Mozilla/5.0 (iPhone; CPU iPhone OS 17_{} like Mac OS X) Mobile/15E148",
            draw - 20
        ),
        _ => "Googlebot/2.1".to_owned(),
    }
}

/// A UUID of version 4. Its fourth group begins with the bits `10`, which mark the variant.
fn random_uuid(rng: &mut Rng) -> String {
    let first = rng.u32(..);
    let second = rng.u16(..);
    let third = rng.u16(..0x1000);
    let fourth = rng.u16(0x8000..0xc000);
    let fifth = rng.u64(..1 << 48);
    format!("{first:08x}-{second:04x}-4{third:03x}-{fourth:04x}-{fifth:012x}")
}

fn pick(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[rng.usize(..choices.len())]
}
