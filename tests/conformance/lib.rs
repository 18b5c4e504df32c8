//! The conformance plugin in Rust. `plugins/rust.rs` asserts the line on which it crashes.

use weirhouse_sdk::prelude::*;

#[derive(Deserialize)]
struct Config {
    large_cents: u64,
    #[serde(default)]
    reference: bool,
}

#[derive(Deserialize)]
#[serde(try_from = "Config")]
struct Prepared {
    large_cents: u64,
    catalog: Option<Catalog>,
}

struct Catalog {
    products: files::Table,
    prefix: String,
}

#[derive(Deserialize)]
struct Product {
    name: String,
    pack: String,
}

impl TryFrom<Config> for Prepared {
    type Error = Box<dyn std::error::Error>;

    fn try_from(config: Config) -> Result<Self, Self::Error> {
        let mut catalog = None;
        if config.reference {
            let products = files::Table::open("products", "sku")?;
            let prefix = String::from_utf8(files::read("prefix")?)?;
            catalog = Some(Catalog { products, prefix });
        }
        Ok(Self { large_cents: config.large_cents, catalog })
    }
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
#[output(copy(id), key(id, sku), replacing(version = cents))]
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
#[output(copy(id, at), key(at, id))]
struct Large;

#[view]
fn view(
    config: &Prepared,
    order: Order,
    lines: &mut Rows<Line>,
    echoes: &mut Rows<Echo>,
    large: &mut Rows<Large>,
) -> Result<(), Reject> {
    if let Some(catalog) = &config.catalog {
        return use_reference_data(catalog, order, lines);
    }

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

fn use_reference_data(catalog: &Catalog, order: Order, lines: &mut Rows<Line>) -> Result<(), Reject> {
    count("orders", 1);
    for item in order.items {
        let Some(product) = catalog.products.find::<Product>(item.sku)? else {
            count("unknown_cents", item.cents);
            continue;
        };
        let pack: u64 = product.pack.parse()?;
        let sku = format!("{}{}", catalog.prefix, product.name);
        lines.push(Line { sku: &sku, cents: item.cents * pack });
    }

    if order.coupon == Some("draw") {
        lines.push(Line { sku: &format!("{:?}", random::uuid()), cents: 0 });
        lines.push(Line { sku: &random::next_u64().to_string(), cents: 0 });
    }
    Ok(())
}
