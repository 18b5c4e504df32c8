//! `#[derive(Input)]` and `#[derive(Output)]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{
    Attribute, Data, DeriveInput, Error, Fields, GenericParam, Ident, Lifetime, LitStr, Result,
    Token, parse_quote,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Input,
    Output,
}

fn column_name(input: ParseStream<'_>) -> Result<String> {
    if input.peek(LitStr) {
        Ok(input.parse::<LitStr>()?.value())
    } else {
        Ok(Ident::parse_any(input)?.unraw().to_string())
    }
}

/// What the attributes of a struct, or of one of its fields, say.
#[derive(Default)]
struct Options {
    rename: Option<String>,
    copy: Vec<String>,
    copy_item: Vec<String>,
}

impl Options {
    /// `expected` is the error for an option that is not among `allowed`.
    fn parse(
        attributes: &[Attribute],
        side: Side,
        allowed: &[&str],
        expected: &str,
    ) -> Result<Self> {
        let own_name = if side == Side::Input {
            "input"
        } else {
            "output"
        };
        let mut options = Self::default();
        for attribute in attributes {
            if !attribute.path().is_ident(own_name) {
                continue;
            }
            attribute.parse_nested_meta(|meta| {
                if !allowed.iter().any(|name| meta.path.is_ident(name)) {
                    return Err(meta.error(expected));
                }
                if meta.path.is_ident("rename") {
                    options.rename = Some(meta.value()?.parse::<LitStr>()?.value());
                    return Ok(());
                }
                let list;
                syn::parenthesized!(list in meta.input);
                let names = Punctuated::<_, Token![,]>::parse_terminated_with(&list, column_name)?;
                if meta.path.is_ident("copy") {
                    options.copy.extend(names);
                } else {
                    options.copy_item.extend(names);
                }
                Ok(())
            })?;
        }
        Ok(options)
    }

    fn of_struct(attributes: &[Attribute], side: Side) -> Result<Self> {
        match side {
            Side::Input => Self::parse(
                attributes,
                side,
                &[],
                "an input takes no options; its fields say what is read",
            ),
            Side::Output => Self::parse(attributes, side, &["copy"], "expected `copy(column, …)`"),
        }
    }

    fn of_field(attributes: &[Attribute], side: Side) -> Result<Self> {
        match side {
            Side::Input => Self::parse(
                attributes,
                side,
                &["rename"],
                "expected `rename = \"column\"`",
            ),
            Side::Output => Self::parse(
                attributes,
                side,
                &["rename", "copy_item"],
                "expected `rename = \"column\"` or `copy_item(member, …)`",
            ),
        }
    }
}

pub fn expand(item: &DeriveInput, side: Side) -> Result<TokenStream> {
    let name = &item.ident;
    let fields = match &item.data {
        Data::Struct(data) if !matches!(data.fields, Fields::Unnamed(_)) => &data.fields,
        _ => {
            return Err(Error::new(
                name.span(),
                "a row is a struct with named fields, one for each column",
            ));
        }
    };
    let (lifetime, own, any): (Lifetime, _, _) =
        match item.generics.params.iter().collect::<Vec<_>>()[..] {
            [] => (parse_quote!('row), quote!(#name), quote!(#name)),
            [GenericParam::Lifetime(only)] => (
                only.lifetime.clone(),
                quote!(#name<#only>),
                quote!(#name<'any>),
            ),
            _ => {
                return Err(Error::new(
                    item.generics.span(),
                    "a row can have one lifetime, and no type parameters",
                ));
            }
        };
    let mut copied = Options::of_struct(&item.attrs, side)?.copy;
    let marker = if side == Side::Input {
        quote!(In)
    } else {
        quote!(Out)
    };
    let data = quote!(::weirhouse_sdk::Data<#lifetime, ::weirhouse_sdk::#marker>);
    let mut at = quote!(1);
    let mut describe = Vec::new();
    let mut read = Vec::new();
    let mut read_from_host = Vec::new();
    let mut write = Vec::new();
    let mut blank = Vec::new();
    for field in fields {
        let (ident, ty) = (&field.ident, &field.ty);
        let options = Options::of_field(&field.attrs, side)?;
        let own_name = ident.as_ref().map(|ident| ident.unraw().to_string());
        let mut column = options.rename.or(own_name).unwrap_or_default();
        if !options.copy_item.is_empty() {
            // The contract's names for an item's index, and for its members.
            column += "[]";
            copied.extend(
                options
                    .copy_item
                    .iter()
                    .map(|member| format!("{column}.{member}")),
            );
        }
        // The span makes an unfit type an error at the author's field.
        let of_field = quote_spanned!(ty.span()=> <#ty as #data>);
        describe.push(quote!(#of_field::describe(#column, into);));
        read.push(quote!(#ident: #of_field::read(&columns[#at..], row),));
        read_from_host
            .push(quote!(#ident: unsafe { #of_field::read_from_host(&columns[#at..], row) },));
        write.push(quote!(#of_field::write(&self.#ident, &mut columns[#at..]);));
        blank.push(quote!(#of_field::write_blank(&mut columns[#at..]);));
        at = quote!(#at + #of_field::COLUMNS);
    }
    let (count, column) = (fields.len() as u32, quote!(::weirhouse_sdk::raw::Column));
    let record = (side == Side::Output).then(|| {
        quote! {
            #[automatically_derived]
            impl<#lifetime> ::weirhouse_sdk::Record for #own {
                type Row<'any> = #any;
                const COPIED: &'static [&'static str] = &[#(#copied),*];
            }
        }
    });
    Ok(quote! {
        #[automatically_derived]
        impl<#lifetime> #data for #own {
            const COLUMNS: usize = #at;

            fn describe(name: &str, into: &mut ::std::vec::Vec<::weirhouse_sdk::raw::Field>) {
                into.push(::weirhouse_sdk::raw::Field::new(name, ::weirhouse_sdk::raw::Kind::Struct(#count)));
                #(#describe)*
            }

            #[inline]
            fn read(columns: &#lifetime [#column], row: usize) -> Self {
                Self { #(#read)* }
            }

            // Each slice of a known length spares the fields their own bounds checks.
            #[inline(always)]
            unsafe fn read_from_host(columns: &#lifetime [#column], row: usize) -> Self {
                let columns = &columns[..#at];
                Self { #(#read_from_host)* }
            }

            #[inline(always)]
            fn write(&self, columns: &mut [#column]) {
                let columns = &mut columns[..#at];
                columns[0].len += 1;
                #(#write)*
            }

            fn write_blank(columns: &mut [#column]) {
                columns[0].len += 1;
                #(#blank)*
            }
        }
        #record
    })
}
