//! `#[derive(Input)]` and `#[derive(Output)]`: lay a struct out as columns.
//!
//! The struct takes one column of its own, which only counts rows. Each field's columns follow, in
//! order, and every method of `Data` is passed on to the fields' own implementations.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    Data, DeriveInput, Error, Field, Fields, GenericParam, Ident, Lifetime, Result, parse_quote,
};

use crate::attributes::{FieldOptions, Side, StructOptions};
use crate::table::TableOptions;

/// The impls for a struct: `Data`, and for an output `Record` too.
pub(crate) fn expand(item: &DeriveInput, side: Side) -> Result<TokenStream> {
    let row = Row::parse(item, side)?;

    let mut impls = row.impl_data();
    if side == Side::Output {
        impls.extend(row.impl_record());
    }
    Ok(impls)
}

/// A struct that is fit to be a row.
struct Row<'a> {
    name: &'a Ident,
    side: Side,
    /// The struct's lifetime parameter, if it has one.
    declared_lifetime: Option<&'a Lifetime>,
    members: Vec<Member<'a>>,
    /// The columns that the host adds, as the contract names them.
    copied: Vec<String>,
    is_summary: bool,
    table: TableOptions,
}

/// One of a row's fields.
struct Member<'a> {
    field: &'a Field,
    column_name: String,
}

/// Where a row's fields lie in its columns, as constant expressions for the compiler to add up.
struct Layout {
    /// The index of each field's first column.
    starts: Vec<TokenStream>,
    column_count: TokenStream,
}

impl<'a> Row<'a> {
    fn parse(item: &'a DeriveInput, side: Side) -> Result<Self> {
        let fields = named_fields(item)?;
        let declared_lifetime = only_lifetime(item)?;
        let struct_options = StructOptions::parse(&item.attrs, side)?;
        let mut copied = struct_options.copy.clone();

        let mut members = Vec::new();
        let mut table_columns = Vec::new();
        for field in fields {
            let options = FieldOptions::parse(&field.attrs, side)?;
            let field_name = field.ident.as_ref().map(|name| name.unraw().to_string());
            let mut column_name = options.rename.or(field_name).unwrap_or_default();

            // The contract calls an item's index `items[]`, and one of its members `items[].sku`.
            if options.copy_item.is_empty() {
                table_columns.push(column_name.clone());
            } else {
                column_name.push_str("[]");
            }
            for item_member in &options.copy_item {
                copied.push(format!("{column_name}.{item_member}"));
                table_columns.push(item_member.clone());
            }
            members.push(Member { field, column_name });
        }

        table_columns.extend(struct_options.copy);
        let table = struct_options.table;
        table.check(&item.ident, &table_columns)?;

        if struct_options.is_summary && !copied.is_empty() {
            return Err(Error::new(
                item.ident.span(),
                "a summary can copy nothing, since it has no one input row; make the column a field",
            ));
        }
        let is_summary = struct_options.is_summary || (table.is_aggregating() && copied.is_empty());

        Ok(Self {
            name: &item.ident,
            side,
            declared_lifetime,
            members,
            copied,
            is_summary,
            table,
        })
    }

    /// The lifetime that the impls are generic over. They need one even if the struct has none.
    fn impl_lifetime(&self) -> Lifetime {
        match self.declared_lifetime {
            Some(lifetime) => lifetime.clone(),
            None => parse_quote!('row),
        }
    }

    /// The struct's type, with this lifetime if it takes one.
    fn type_with(&self, lifetime: &Lifetime) -> TokenStream {
        let name = self.name;
        match self.declared_lifetime {
            Some(_) => quote!(#name<#lifetime>),
            None => quote!(#name),
        }
    }

    fn data_trait(&self) -> TokenStream {
        let lifetime = self.impl_lifetime();
        match self.side {
            Side::Input => quote!(::weirhouse_sdk::Data<#lifetime, ::weirhouse_sdk::In>),
            Side::Output => quote!(::weirhouse_sdk::Data<#lifetime, ::weirhouse_sdk::Out>),
        }
    }

    /// `<Type as Data<…>>` for each field. It has the span of the field's type, so that the error for
    /// a type that cannot be a column points there.
    fn field_impls(&self) -> Vec<TokenStream> {
        let data_trait = self.data_trait();
        let field_types = self.members.iter().map(|member| &member.field.ty);
        field_types
            .map(|field_type| quote_spanned!(field_type.span()=> <#field_type as #data_trait>))
            .collect()
    }

    fn layout(&self) -> Layout {
        let mut starts = Vec::new();
        let mut column_count = quote!(1);
        for field_impl in self.field_impls() {
            starts.push(column_count.clone());
            column_count.extend(quote!(+ #field_impl::COLUMNS));
        }
        Layout {
            starts,
            column_count,
        }
    }

    fn impl_data(&self) -> TokenStream {
        let lifetime = self.impl_lifetime();
        let row_type = self.type_with(&lifetime);
        let data_trait = self.data_trait();
        let raw = quote!(::weirhouse_sdk::raw);

        let field_count = self.members.len() as u32;
        let field_names = Vec::from_iter(self.members.iter().map(|member| &member.field.ident));
        let column_names = self.members.iter().map(|member| &member.column_name);
        let field_impls = self.field_impls();
        let Layout {
            starts,
            column_count,
        } = self.layout();

        // The two hot methods first cut `columns` to a known length, which spares each field its own
        // bounds check.
        quote! {
            #[automatically_derived]
            impl<#lifetime> #data_trait for #row_type {
                const COLUMNS: usize = #column_count;

                fn describe(name: &str, into: &mut ::std::vec::Vec<#raw::Field>) {
                    into.push(#raw::Field::new(name, #raw::Kind::Struct(#field_count)));
                    #(#field_impls::describe(#column_names, into);)*
                }

                #[inline]
                fn read(columns: &#lifetime [#raw::Column], row: usize) -> Self {
                    Self {
                        #(#field_names: #field_impls::read(&columns[#starts..], row),)*
                    }
                }

                #[inline(always)]
                unsafe fn read_from_host(columns: &#lifetime [#raw::Column], row: usize) -> Self {
                    let columns = &columns[..#column_count];
                    Self {
                        // SAFETY: the caller's promise covers the columns of every field.
                        #(#field_names: unsafe { #field_impls::read_from_host(&columns[#starts..], row) },)*
                    }
                }

                #[inline(always)]
                fn write(&self, columns: &mut [#raw::Column]) {
                    let columns = &mut columns[..#column_count];
                    columns[0].len += 1;
                    #(#field_impls::write(&self.#field_names, &mut columns[#starts..]);)*
                }

                fn write_blank(columns: &mut [#raw::Column]) {
                    columns[0].len += 1;
                    #(#field_impls::write_blank(&mut columns[#starts..]);)*
                }
            }
        }
    }

    fn impl_record(&self) -> TokenStream {
        let lifetime = self.impl_lifetime();
        let row_type = self.type_with(&lifetime);
        let with_any_lifetime = self.type_with(&parse_quote!('any));
        let copied = &self.copied;
        let is_summary = self.is_summary;
        let suggest_table = self.table.suggest_method();

        quote! {
            #[automatically_derived]
            impl<#lifetime> ::weirhouse_sdk::Record for #row_type {
                type Row<'any> = #with_any_lifetime;
                const COPIED: &'static [&'static str] = &[#(#copied),*];
                const IS_SUMMARY: bool = #is_summary;
                #suggest_table
            }
        }
    }
}

/// The struct's fields. A unit struct has none, and is a row whose columns are all copied.
fn named_fields(item: &DeriveInput) -> Result<&Fields> {
    match &item.data {
        Data::Struct(data) if !matches!(data.fields, Fields::Unnamed(_)) => Ok(&data.fields),
        _ => Err(Error::new(
            item.ident.span(),
            "a row is a struct with named fields, one for each column",
        )),
    }
}

/// The struct's lifetime parameter, if it has one. Any other parameter is an error.
fn only_lifetime(item: &DeriveInput) -> Result<Option<&Lifetime>> {
    let parameters = Vec::from_iter(&item.generics.params);
    match parameters[..] {
        [] => Ok(None),
        [GenericParam::Lifetime(parameter)] => Ok(Some(&parameter.lifetime)),
        _ => Err(Error::new(
            item.generics.span(),
            "a row can have one lifetime, and no type parameters",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error_of(source: &str) -> String {
        let item = syn::parse_str(source).unwrap();
        expand(&item, Side::Output).unwrap_err().to_string()
    }

    #[test]
    fn only_a_struct_with_named_fields_is_a_row() {
        for source in ["struct Row(u8);", "enum Row { A }"] {
            assert!(error_of(source).contains("named fields"), "{source}");
        }
    }

    #[test]
    fn a_row_is_generic_over_one_lifetime_at_most() {
        for source in ["struct Row<T> { a: T }", "struct Row<'a, 'b> {}"] {
            assert!(error_of(source).contains("one lifetime"), "{source}");
        }
    }

    #[test]
    fn copied_members_are_named_after_the_renamed_array() {
        let item = parse_quote! {
            #[output(copy(id))]
            struct Line {
                #[output(rename = "items", copy_item(sku))]
                index: u32,
            }
        };

        let row = Row::parse(&item, Side::Output).unwrap();

        assert_eq!(row.members[0].column_name, "items[]");
        assert_eq!(row.copied, ["id", "items[].sku"]);
    }
}
