//! Parses the `#[input(…)]` and `#[output(…)]` attributes of a struct and its fields.

use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::{Attribute, Ident, LitStr, Result, Token};

use crate::table::TableOptions;

/// Which of the two derives is being expanded.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Input,
    Output,
}

impl Side {
    /// The attributes that are meant for this derive. A struct may have both derives.
    fn select(self, attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
        let name = match self {
            Self::Input => "input",
            Self::Output => "output",
        };
        attributes
            .iter()
            .filter(move |attribute| attribute.path().is_ident(name))
    }
}

/// What the attributes of a struct say.
#[derive(Default)]
pub(crate) struct StructOptions {
    /// The input columns that the host adds to each row.
    pub(crate) copy: Vec<String>,
    /// Whether each row stands for many input rows.
    pub(crate) is_summary: bool,
    pub(crate) table: TableOptions,
}

impl StructOptions {
    pub(crate) fn parse(attributes: &[Attribute], side: Side) -> Result<Self> {
        let mut options = Self::default();
        for attribute in side.select(attributes) {
            attribute.parse_nested_meta(|option| options.add(&option, side))?;
        }
        Ok(options)
    }

    fn add(&mut self, option: &ParseNestedMeta<'_>, side: Side) -> Result<()> {
        match side {
            Side::Output if option.path.is_ident("copy") => {
                self.copy.extend(parse_names(option.input)?);
                Ok(())
            }
            Side::Output if option.path.is_ident("summary") => {
                self.is_summary = true;
                Ok(())
            }
            Side::Output if option.path.is_ident("key") => self.table.add_key(option),
            Side::Output if option.path.is_ident("replacing") => self.table.add_replacing(option),
            Side::Output if option.path.is_ident("aggregating") => self.table.add_aggregating(option),
            Side::Output => Err(option.error(
                "expected `copy(column, …)`, `summary`, `key(column, …)`, `replacing` or `aggregating(…)`",
            )),
            Side::Input => {
                Err(option.error("an input takes no options; its fields say what is read"))
            }
        }
    }
}

/// What the attributes of a field say.
#[derive(Default)]
pub(crate) struct FieldOptions {
    /// The column's name, if it is not the field's.
    pub(crate) rename: Option<String>,
    /// The members that the host adds from the array item whose index this field holds.
    pub(crate) copy_item: Vec<String>,
}

impl FieldOptions {
    pub(crate) fn parse(attributes: &[Attribute], side: Side) -> Result<Self> {
        let mut options = Self::default();
        for attribute in side.select(attributes) {
            attribute.parse_nested_meta(|option| options.add(&option, side))?;
        }
        Ok(options)
    }

    fn add(&mut self, option: &ParseNestedMeta<'_>, side: Side) -> Result<()> {
        if option.path.is_ident("rename") {
            let name: LitStr = option.value()?.parse()?;
            self.rename = Some(name.value());
            return Ok(());
        }
        match side {
            Side::Output if option.path.is_ident("copy_item") => {
                self.copy_item.extend(parse_names(option.input)?);
                Ok(())
            }
            Side::Output => {
                Err(option.error("expected `rename = \"column\"` or `copy_item(member, …)`"))
            }
            Side::Input => Err(option.error("expected `rename = \"column\"`")),
        }
    }
}

/// Parses a list such as `(id, type, "user.name")`.
pub(crate) fn parse_names(input: ParseStream<'_>) -> Result<Punctuated<String, Token![,]>> {
    let list;
    syn::parenthesized!(list in input);
    Punctuated::parse_terminated_with(&list, parse_name)
}

/// Parses a string, or an identifier, which may be a keyword.
pub(crate) fn parse_name(input: ParseStream<'_>) -> Result<String> {
    if input.peek(LitStr) {
        let literal: LitStr = input.parse()?;
        Ok(literal.value())
    } else {
        let identifier = Ident::parse_any(input)?;
        Ok(identifier.unraw().to_string())
    }
}

#[cfg(test)]
mod tests {
    use syn::parse_quote;

    use super::*;

    #[test]
    fn copied_columns_are_identifiers_keywords_or_strings_and_add_up() {
        let attributes = [
            parse_quote!(#[output(copy(id, type))]),
            parse_quote!(#[output(copy(r#in, "user.name",))]),
        ];

        let options = StructOptions::parse(&attributes, Side::Output).unwrap();

        assert_eq!(options.copy, ["id", "type", "in", "user.name"]);
    }

    #[test]
    fn each_derive_reads_only_its_own_attributes() {
        let attributes = [
            parse_quote!(#[input(rename = "read")]),
            parse_quote!(#[output(rename = "written")]),
        ];

        let input = FieldOptions::parse(&attributes, Side::Input).unwrap();
        let output = FieldOptions::parse(&attributes, Side::Output).unwrap();

        assert_eq!(input.rename.as_deref(), Some("read"));
        assert_eq!(output.rename.as_deref(), Some("written"));
    }

    #[test]
    fn an_input_can_copy_nothing() {
        let on_struct = [parse_quote!(#[input(copy(id))])];
        let on_field = [parse_quote!(#[input(copy_item(sku))])];

        assert!(StructOptions::parse(&on_struct, Side::Input).is_err());
        assert!(FieldOptions::parse(&on_field, Side::Input).is_err());
    }
}
