//! The conformance plugin in Rust. `plugins/authoring.rs` asserts the line on which it crashes.

use weirhouse_sdk::prelude::*;

#[derive(Deserialize)]
struct Config {
    large_cents: u64,
}

#[derive(Input)]
struct Item<'a> {
    sku: &'a str,
    cents: u64,
}

#[derive(Input)]
struct Order<'a> {
    at: Timestamp,
    paid: bool,
    coupon: Option<&'a str>,
    blob: &'a [u8],
    weight: f64,
    tags: Map<&'a str, i32>,
    grid: Vec<Vec<Option<i16>>>,
    items: List<'a, Item<'a>>,
}

#[derive(Output)]
#[output(copy(id))]
struct Line<'a> {
    sku: &'a str,
    cents: u64,
}

#[derive(Output)]
struct Coupon<'a> {
    code: &'a str,
}

#[derive(Output)]
struct Echo<'a> {
    seconds: i64,
    paid: bool,
    coupon: Option<Coupon<'a>>,
    blob: &'a [u8],
    weight: f64,
    tags: Map<&'a str, i32>,
    grid: Vec<Vec<Option<i16>>>,
}

#[derive(Output)]
#[output(copy(id, at))]
struct Large;

#[view]
fn view(
    config: &Config,
    order: Order,
    lines: &mut Rows<Line>,
    echoes: &mut Rows<Echo>,
    large: &mut Rows<Large>,
) -> Result<(), Reject> {
    let Order { at, paid, coupon, blob, weight, tags, grid, items } = order;
    assert!(coupon != Some("crash"), "told to crash");
    for item in items {
        if item.sku.is_empty() {
            return Err("an item has no sku".into());
        }
        lines.push(Line { sku: &item.sku.to_uppercase(), cents: item.cents });
    }
    log!(info, "saw {} items", items.len());
    let coupon = coupon.map(|code| Coupon { code });
    echoes.push(Echo { seconds: at.seconds(), paid, coupon, blob, weight, tags, grid });
    if items.iter().map(|item| item.cents).sum::<u64>() >= config.large_cents {
        large.push(Large);
    }
    Ok(())
}
