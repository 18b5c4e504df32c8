//! The options of `#[output(…)]` that suggest a table: `key`, `replacing` and `aggregating`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::meta::ParseNestedMeta;
use syn::{Error, Ident, Result};

use crate::attributes::{parse_name, parse_names};

/// What a struct's attributes say of its table.
#[derive(Default)]
pub(crate) struct TableOptions {
    key: Vec<String>,
    engine: Engine,
}

#[derive(Default)]
enum Engine {
    #[default]
    KeepAll,
    Replacing(Versioning),
    Aggregating(Vec<MergedColumn>),
}

#[derive(Default)]
struct Versioning {
    version: Option<String>,
    is_deleted: Option<String>,
}

struct MergedColumn {
    name: String,
    /// The name of a variant of the SDK's `MergeFunction`.
    function: TokenStream,
}

impl TableOptions {
    pub(crate) fn add_key(&mut self, option: &ParseNestedMeta<'_>) -> Result<()> {
        self.key.extend(parse_names(option.input)?);
        Ok(())
    }

    /// Parses `replacing`, alone or with `(version = …, is_deleted = …)`.
    pub(crate) fn add_replacing(&mut self, option: &ParseNestedMeta<'_>) -> Result<()> {
        let mut versioning = Versioning::default();
        if option.input.peek(syn::token::Paren) {
            option.parse_nested_meta(|setting| versioning.add(&setting))?;
        }
        if versioning.is_deleted.is_some() && versioning.version.is_none() {
            return Err(option.error("`is_deleted` needs `version = column` beside it"));
        }
        self.set_engine(option, Engine::Replacing(versioning))
    }

    /// Parses `aggregating(sum(…), min(…), max(…))`.
    pub(crate) fn add_aggregating(&mut self, option: &ParseNestedMeta<'_>) -> Result<()> {
        let mut merged = Vec::new();
        option.parse_nested_meta(|list| {
            let function = merge_function(&list)?;
            for name in parse_names(list.input)? {
                let function = function.clone();
                merged.push(MergedColumn { name, function });
            }
            Ok(())
        })?;
        self.set_engine(option, Engine::Aggregating(merged))
    }

    fn set_engine(&mut self, option: &ParseNestedMeta<'_>, engine: Engine) -> Result<()> {
        if !matches!(self.engine, Engine::KeepAll) {
            return Err(option.error("a table is `replacing` or `aggregating`; give one, once"));
        }
        self.engine = engine;
        Ok(())
    }

    pub(crate) fn is_aggregating(&self) -> bool {
        matches!(self.engine, Engine::Aggregating(_))
    }

    /// Checks the options against the output's `columns`, so that a slip is a compile error at `row`.
    pub(crate) fn check(&self, row: &Ident, columns: &[String]) -> Result<()> {
        let named = self.named_columns();
        if let Some(name) = named.iter().find(|name| !columns.contains(name)) {
            let columns = columns.join(", ");
            let message = format!("the table has no column `{name}`; it has: {columns}");
            return Err(Error::new(row.span(), message));
        }

        if matches!(self.engine, Engine::Replacing(_)) && self.key.is_empty() {
            let message = "a replacing table keeps one row for each key; add `key(column, …)`";
            return Err(Error::new(row.span(), message));
        }

        if self.is_aggregating()
            && let Some(name) = columns.iter().find(|name| !named.contains(name))
        {
            let message = format!(
                "an aggregating table would keep any one value of `{name}`; \
                 add it to `key`, `sum`, `min` or `max`"
            );
            return Err(Error::new(row.span(), message));
        }
        Ok(())
    }

    fn named_columns(&self) -> Vec<&String> {
        let mut names = Vec::from_iter(&self.key);
        match &self.engine {
            Engine::KeepAll => {}
            Engine::Replacing(versioning) => {
                names.extend(&versioning.version);
                names.extend(&versioning.is_deleted);
            }
            Engine::Aggregating(merged) => {
                names.extend(merged.iter().map(|column| &column.name));
            }
        }
        names
    }

    /// `Record::suggest_table`, or nothing if there is nothing to suggest.
    pub(crate) fn suggest_method(&self) -> TokenStream {
        let raw = quote!(::weirhouse_sdk::raw);
        let engine = match &self.engine {
            Engine::KeepAll if self.key.is_empty() => return TokenStream::new(),
            Engine::KeepAll => quote!(KeepAll),
            Engine::Replacing(versioning) => {
                let version = optional_name(versioning.version.as_deref());
                let is_deleted = optional_name(versioning.is_deleted.as_deref());
                quote!(Replacing(#raw::Versioning { version: #version, is_deleted: #is_deleted }))
            }
            Engine::Aggregating(merged) => {
                let names = merged.iter().map(|column| &column.name);
                let functions = merged.iter().map(|column| &column.function);
                quote! {
                    Aggregating(::std::vec![
                        #(#raw::MergedColumn::new(#names, #raw::MergeFunction::#functions)),*
                    ])
                }
            }
        };

        let key = &self.key;
        quote! {
            fn suggest_table(output: &str) {
                #raw::suggest_table(output, &#raw::TableEngine::#engine, &[#(#key.into()),*]);
            }
        }
    }
}

impl Versioning {
    fn add(&mut self, setting: &ParseNestedMeta<'_>) -> Result<()> {
        if setting.path.is_ident("version") {
            self.version = Some(parse_name(setting.value()?)?);
        } else if setting.path.is_ident("is_deleted") {
            self.is_deleted = Some(parse_name(setting.value()?)?);
        } else {
            return Err(setting.error("expected `version = column` or `is_deleted = column`"));
        }
        Ok(())
    }
}

fn merge_function(list: &ParseNestedMeta<'_>) -> Result<TokenStream> {
    if list.path.is_ident("sum") {
        Ok(quote!(Sum))
    } else if list.path.is_ident("min") {
        Ok(quote!(Min))
    } else if list.path.is_ident("max") {
        Ok(quote!(Max))
    } else {
        Err(list.error("expected `sum(column, …)`, `min(column, …)` or `max(column, …)`"))
    }
}

fn optional_name(name: Option<&str>) -> TokenStream {
    match name {
        Some(name) => quote!(::std::option::Option::Some(#name.into())),
        None => quote!(::std::option::Option::None),
    }
}

#[cfg(test)]
mod tests {
    use crate::attributes::Side;
    use crate::derive;

    #[test]
    fn each_mistake_in_a_suggestion_has_its_own_error() {
        let cases = [
            ("key(di)", "no column `di`; it has: cents, id"),
            ("key(id), replacing(version = at)", "no column `at`"),
            ("replacing", "add `key(column, …)`"),
            ("key(id), replacing(is_deleted = cents)", "needs `version"),
            ("key(id), replacing(ver = cents)", "expected `version"),
            ("aggregating(sum(cents))", "any one value of `id`"),
            ("key(id), aggregating(avg(cents))", "expected `sum"),
            ("replacing, aggregating(sum(cents))", "give one, once"),
            ("summary", "a summary can copy nothing"),
        ];

        for (options, expected) in cases {
            let source = format!("#[output(copy(id), {options})] struct Row {{ cents: u8 }}");
            let item = syn::parse_str(&source).unwrap();

            let error = derive::expand(&item, Side::Output).unwrap_err().to_string();

            assert!(error.contains(expected), "{options}: {error}");
        }
    }
}
