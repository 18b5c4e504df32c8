//! Adds what an `.mmdb` file knows of an IP address, such as its country.
//!
//! The host holds the file and searches it. Only the values that are wanted enter the sandbox.

mod address;

use std::collections::BTreeMap;

use serde::Deserialize;
use weirhouse_sdk::Error;
use weirhouse_sdk::raw::enrich::{self, Join, JoinedColumn, Missing, NewColumns};
use weirhouse_sdk::raw::{self, Batch, Field, Keep, Outcome, Plan, View};

use crate::address::{AddressError, AddressType};

/// The `.mmdb` file's name in the step's `files`.
const FILE: &str = "database";

const LATITUDE: &str = "location.latitude";
const LONGITUDE: &str = "location.longitude";
/// Each column's name, and its path in the City files of GeoLite2 and DB-IP.
const DEFAULT_COLUMNS: [(&str, &str); 4] = [
    ("country", "country.iso_code"),
    ("city", "city.names.en"),
    ("latitude", LATITUDE),
    ("longitude", LONGITUDE),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The column that holds the addresses.
    column: String,
    /// The columns to add in place of the default ones, each with its path in the file's records.
    columns: Option<BTreeMap<String, String>>,
    /// Types for added columns.
    #[serde(default)]
    types: BTreeMap<String, String>,
    #[serde(default)]
    missing: Missing,
    #[serde(default)]
    prefix: String,
    keep: Option<Keep>,
}

impl Config {
    fn joined_columns(&self) -> Result<Vec<JoinedColumn>, Error> {
        let paths = match &self.columns {
            Some(columns) => Vec::from_iter(columns.iter().map(|(name, path)| (&**name, &**path))),
            None => DEFAULT_COLUMNS.to_vec(),
        };
        let mut joined = Vec::new();
        for (name, path) in paths {
            joined.push(JoinedColumn::new(name, path, default_type(path))?);
        }
        enrich::set_types(&mut joined, &self.types)?;
        Ok(joined)
    }
}

/// An unknown coordinate is NULL, since zero is a real place.
fn default_type(path: &str) -> &'static str {
    match path {
        LATITUDE | LONGITUDE => "Nullable(Float64)",
        _ => "String",
    }
}

struct Geoip {
    address_type: AddressType,
    join: Join,
}

impl View for Geoip {
    fn configure(config: &str, source: &[Field]) -> Result<(Self, Plan), Error> {
        let config: Config = raw::config(config)?;
        let column = &config.column;
        let kind = raw::find(source, column)?[0].kind;
        let Some(address_type) = AddressType::of(kind) else {
            return Err(Error(format!(
                "{column:?} cannot hold addresses; declare it as a String, an IPv4 or an IPv6"
            )));
        };

        // An .mmdb file has no column of keys to name.
        let join = Join::open(FILE, "", config.joined_columns()?, config.missing)?;

        let new_columns = NewColumns {
            fields: join.schema().to_vec(),
            prefix: &config.prefix,
            keep: config.keep,
            replaces: None,
        };
        let plan = Plan {
            reads: vec![enrich::nullable(column, kind)],
            outputs: vec![new_columns.into_output(source)?],
        };
        Ok((Self { address_type, join }, plan))
    }

    fn transform(&self, input: Batch) -> Result<Outcome, Error> {
        self.join.run(input.len, |row| {
            let address = self.address_type.read(&input.columns[0], row)?;
            Ok::<_, AddressError>(address.map(|address| address.to_string().into()))
        })
    }
}

weirhouse_sdk::export!(Geoip);

#[cfg(test)]
mod tests {
    use weirhouse_sdk::raw::{Column, Kind};
    use weirhouse_sdk::testing;

    use super::*;

    fn configure(config: &str) -> Result<(Geoip, Plan), Error> {
        let record =
            r#"{"country":{"iso_code":"NO"},"location":{"latitude":59.9},"traits":{"asn":64496}}"#;
        testing::set_addresses(FILE, &[("192.0.2.1", record)]);
        let source = [
            Field::new("ip", Kind::Text),
            Field::new("port", Kind::Uint(16)),
        ];
        Geoip::configure(config, &source)
    }

    fn batch_of(addresses: &[&str]) -> Batch {
        let mut column = Column::default();
        for address in addresses {
            column.push_bytes(address.as_bytes());
        }
        Batch {
            len: column.len,
            columns: vec![column],
        }
    }

    #[test]
    fn an_unknown_address_has_no_place_and_other_text_is_rejected() {
        let (view, _) = configure(r#"{"column":"ip"}"#).unwrap();

        let input = batch_of(&["192.0.2.1", "203.0.113.1", "-", "localhost"]);
        let outcome = view.transform(input).unwrap();

        let columns = &outcome.outputs[0].computed.columns;
        assert_eq!([columns[0].text(0), columns[1].text(0)], ["NO", ""]);
        assert_eq!(f64::from_le_bytes(columns[2].fixed(0)), 59.9);
        assert!(columns[2].is_null(1) && columns[2].is_null(2));
        assert_eq!(outcome.rejects[0].row, 3);
        assert_eq!(testing::counter("misses"), 1);
    }

    #[test]
    fn chosen_columns_replace_the_default_ones() {
        let config = r#"{"column":"ip","columns":{"asn":"traits.asn"},"types":{"asn":"UInt32"}}"#;
        let (view, plan) = configure(config).unwrap();

        let outcome = view.transform(batch_of(&["192.0.2.1"])).unwrap();

        let expected = [Field::new("asn", Kind::Uint(32))];
        assert_eq!(plan.outputs[0].computed, expected);
        let numbers = &outcome.outputs[0].computed.columns[0];
        assert_eq!(u32::from_le_bytes(numbers.fixed(0)), 64496);
    }

    #[test]
    fn a_column_of_another_type_is_refused() {
        let Error(reason) = configure(r#"{"column":"port"}"#).err().unwrap();

        assert!(reason.contains("cannot hold addresses"), "{reason}");
    }
}
