//! Reference data: what the step's `files` give it, each by its name there.
//!
//! ```toml
//! [[stream.view]]
//! plugin = "prices.wasm"
//! files = { products = "products.csv", banned = "banned.txt" }
//! ```
//!
//! Any file can be [`read`] as bytes. A query's result is also a [`Table`], and so is a file that
//! ends in `.csv`, `.tsv`, `.jsonl`, `.ndjson` or `.mmdb`. A table stays in the host, which holds it
//! once for all instances, while bytes that are read count against each instance's `max_memory`.
//!
//! A file never changes for an instance. When it is replaced, the host configures new instances. So
//! open a file along with the config and keep it. A file that is missing then refuses the config,
//! where a view that opened it for each row would reject them all.
//!
//! # Examples
//!
//! ```
//! use weirhouse_sdk::prelude::*;
//!
//! #[derive(Deserialize)]
//! struct Config {}
//!
//! /// What the view needs, made once from its config.
//! #[derive(Deserialize)]
//! #[serde(try_from = "Config")]
//! struct Catalog {
//!     products: files::Table,
//! }
//!
//! impl TryFrom<Config> for Catalog {
//!     type Error = files::FileError;
//!
//!     fn try_from(_: Config) -> Result<Self, Self::Error> {
//!         let products = files::Table::open("products", "sku")?;
//!         Ok(Self { products })
//!     }
//! }
//!
//! #[derive(Input)]
//! struct Sale<'a> {
//!     sku: &'a str,
//! }
//!
//! #[derive(Deserialize, Output)]
//! struct Product {
//!     name: String,
//! }
//!
//! #[view]
//! fn view(catalog: &Catalog, sale: Sale, sold: &mut Rows<Product>) -> Result<(), Reject> {
//!     let product: Option<Product> = catalog.products.find(sale.sku)?;
//!     sold.push(product.ok_or("no product has this sku")?);
//!     Ok(())
//! }
//!
//! # fn main() {
//! let columns = [("sku", "String"), ("name", "String")];
//! weirhouse_sdk::testing::set_table("products", &columns, &[r#"["p1", "Pen"]"#]);
//! let catalog = Catalog::try_from(Config {}).unwrap();
//! let mut sold = Rows::new();
//!
//! view(&catalog, Sale { sku: "p1" }, &mut sold).unwrap();
//!
//! assert_eq!(sold.iter().next().unwrap().name, "Pen");
//! assert!(view(&catalog, Sale { sku: "p2" }, &mut sold).is_err());
//! # }
//! ```

use std::fmt;

use serde::de::DeserializeOwned;

use crate::imports;
#[doc(inline)]
pub use crate::raw::bindings::weirhouse::plugin::files::TableColumn;

/// Why a file could not be used. Its text is worded for the operator, and `?` turns it into a
/// [`Reject`](crate::Reject) or an [`Error`](crate::Error).
#[derive(Debug)]
#[non_exhaustive]
pub enum FileError {
    /// The host refused, for the reason given. For instance, the step has no file of that name.
    Refused(String),
    /// The file is more than a plugin's memory can hold.
    TooLarge {
        /// Its name in the step's `files`.
        file: String,
        /// Its size in bytes.
        size: u64,
    },
    /// A row was found, but does not fit the type that it was to be read into.
    WrongRow {
        /// The table's name in the step's `files`.
        file: String,
        /// What did not fit.
        cause: serde_json::Error,
    },
}

impl fmt::Display for FileError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(reason) => formatter.write_str(reason),
            Self::TooLarge { file, size } => write!(
                formatter,
                "the file {file:?} has {size} bytes, too many to read at once; \
                 read a range of it, or open it as a table"
            ),
            Self::WrongRow { file, cause } => write!(
                formatter,
                "a row of the file {file:?} does not fit the plugin's type: {cause}; \
                 read a CSV or TSV value as a String, and one that may be missing as an Option"
            ),
        }
    }
}

impl std::error::Error for FileError {}

/// The number of bytes in a file.
///
/// # Errors
///
/// If the step has no such file.
pub fn size(file: &str) -> Result<u64, FileError> {
    imports::size(file).map_err(FileError::Refused)
}

/// Copies a whole file into the plugin's memory.
///
/// # Errors
///
/// If the step has no such file, or it has 4 GiB or more. A smaller one that does not fit the step's
/// `max_memory` fails the call.
///
/// # Examples
///
/// ```
/// use weirhouse_sdk::{files, testing};
///
/// testing::set_file("banned", "ann\nbob\n");
///
/// assert_eq!(files::read("banned").unwrap(), b"ann\nbob\n");
/// assert_eq!(files::size("banned").unwrap(), 8);
/// assert_eq!(files::read_range("banned", 4, 3).unwrap(), b"bob");
/// ```
pub fn read(file: &str) -> Result<Vec<u8>, FileError> {
    let size = size(file)?;
    let Ok(length) = u32::try_from(size) else {
        let file = file.into();
        return Err(FileError::TooLarge { file, size });
    };
    read_range(file, 0, length)
}

/// Copies `length` bytes from `offset` on, or fewer at the file's end.
///
/// # Errors
///
/// If the step has no such file.
pub fn read_range(file: &str, offset: u64, length: u32) -> Result<Vec<u8>, FileError> {
    imports::read(file, offset, length).map_err(FileError::Refused)
}

/// The columns of a query's result, of a `.csv` or `.tsv` file's header, or of a `.jsonl` file's
/// objects.
///
/// # Errors
///
/// If the step has no such file, or it is of another kind.
///
/// # Examples
///
/// ```
/// use weirhouse_sdk::{files, testing};
///
/// testing::set_table("plans", &[("id", "UInt64")], &[]);
///
/// let columns = files::columns("plans").unwrap();
/// assert_eq!(columns[0].name, "id");
/// assert_eq!(columns[0].type_name, "UInt64");
/// ```
pub fn columns(file: &str) -> Result<Vec<TableColumn>, FileError> {
    imports::columns(file).map_err(FileError::Refused)
}

/// A file whose rows can be found by key. The [module's docs](self) have a whole plugin.
///
/// # Examples
///
/// ```
/// use weirhouse_sdk::files::Table;
///
/// let columns = [("id", "UInt64"), ("plan", "String"), ("seats", "UInt8")];
/// weirhouse_sdk::testing::set_table("plans", &columns, &[r#"[7, "gold", 3]"#]);
///
/// let plans = Table::open_columns("plans", "id", &["seats", "plan"]).unwrap();
///
/// assert_eq!(plans.find_json("7").unwrap().unwrap(), r#"{"seats":3,"plan":"gold"}"#);
/// assert_eq!(plans.find_json("8").unwrap(), None);
/// ```
#[derive(Clone, Debug)]
pub struct Table {
    file: String,
    /// What the host knows it by.
    number: u32,
}

impl Table {
    /// Prepares to find whole rows by the column `key`. In an `.mmdb` file the key is an IP address,
    /// and `key` is ignored.
    ///
    /// # Errors
    ///
    /// If the step has no such table, the table has no such column, or two rows have the same key.
    pub fn open(file: &str, key: &str) -> Result<Self, FileError> {
        Self::open_columns::<&str>(file, key, &[])
    }

    /// Like [`Table::open`], but a row has only the `wanted` columns, which is quicker. An empty list
    /// means all. The columns of an `.mmdb` file are paths, such as `country.iso_code`.
    ///
    /// # Errors
    ///
    /// As for [`Table::open`].
    pub fn open_columns<Name: AsRef<str>>(
        file: &str,
        key: &str,
        wanted: &[Name],
    ) -> Result<Self, FileError> {
        let wanted: Vec<String> = wanted.iter().map(|name| name.as_ref().into()).collect();
        let number = imports::open_table(file, key, &wanted).map_err(FileError::Refused)?;
        Ok(Self {
            file: file.into(),
            number,
        })
    }

    /// The row whose key has this text, if there is one. Give a number as its `to_string()`.
    ///
    /// Every value of a `.csv` or `.tsv` file is a string, and so is a query's decimal or time. A
    /// value that the row lacks is null.
    ///
    /// # Errors
    ///
    /// If the row does not fit `T`, or as for [`Table::find_json`].
    pub fn find<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, FileError> {
        let Some(json) = self.find_json(key)? else {
            return Ok(None);
        };
        serde_json::from_str(&json)
            .map(Some)
            .map_err(|cause| FileError::WrongRow {
                file: self.file.clone(),
                cause,
            })
    }

    /// Like [`Table::find`], but gives the row as a JSON object, with the wanted columns in their order.
    ///
    /// # Errors
    ///
    /// If the host cannot look the key up, as in a damaged `.mmdb` file.
    pub fn find_json(&self, key: &str) -> Result<Option<String>, FileError> {
        imports::find(self.number, key).map_err(FileError::Refused)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Account {
        balance: u128,
    }

    fn accounts(row: &str) -> Table {
        let columns = [("id", "UInt64"), ("balance", "UInt128")];
        testing::set_table("accounts", &columns, &[row]);
        Table::open("accounts", "id").unwrap()
    }

    #[test]
    fn a_wide_integer_is_found_exactly() {
        let table = accounts(&format!("[1, {}]", u128::MAX));

        let account = table.find("1").unwrap();

        assert_eq!(account, Some(Account { balance: u128::MAX }));
    }

    #[test]
    fn a_row_of_another_type_is_an_error_that_names_the_file() {
        let table = accounts("[1, null]");

        let error = table.find::<Account>("1").unwrap_err();

        assert!(matches!(&error, FileError::WrongRow { file, .. } if file == "accounts"));
    }

    #[test]
    fn a_range_stops_at_the_end_of_the_file() {
        testing::set_file("digits", "0123");

        assert_eq!(read_range("digits", 2, 9).unwrap(), b"23");
        assert_eq!(read_range("digits", u64::MAX, 9).unwrap(), b"");
    }

    #[test]
    fn a_file_that_the_step_lacks_is_refused() {
        assert!(matches!(read("absent"), Err(FileError::Refused(_))));
        assert!(Table::open("absent", "id").is_err());
    }
}
