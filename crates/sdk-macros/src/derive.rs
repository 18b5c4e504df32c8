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

/// The names given to the one option that is allowed here.
fn option(
    attributes: &[Attribute],
    side: Side,
    allowed: &str,
    example: &str,
) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for attribute in attributes.iter().filter(|each| {
        each.path().is_ident(if side == Side::Input {
            "input"
        } else {
            "output"
        })
    }) {
        attribute.parse_nested_meta(|meta| {
            if !meta.path.is_ident(allowed) {
                return Err(meta.error(example));
            }
            if allowed == "rename" {
                names.push(meta.value()?.parse::<LitStr>()?.value());
            } else {
                let list;
                syn::parenthesized!(list in meta.input);
                names.extend(Punctuated::<_, Token![,]>::parse_terminated_with(
                    &list,
                    column_name,
                )?);
            }
            Ok(())
        })?;
    }
    Ok(names)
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
    let (marker, copied) = match side {
        Side::Input => (
            quote!(In),
            option(
                &item.attrs,
                side,
                "",
                "an input takes no options; its fields say what is read",
            )?,
        ),
        Side::Output => (
            quote!(Out),
            option(&item.attrs, side, "copy", "expected `copy(column, …)`")?,
        ),
    };
    let data = quote!(::weirhouse_sdk::Data<#lifetime, ::weirhouse_sdk::#marker>);
    let (mut at, [mut describe, mut read, mut write, mut blank]) =
        (quote!(1), [const { Vec::new() }; 4]);
    for field in fields {
        let (ident, ty) = (&field.ident, &field.ty);
        let renamed = option(
            &field.attrs,
            side,
            "rename",
            "expected `rename = \"column\"`",
        )?
        .pop();
        let column = renamed.or(ident.as_ref().map(|ident| ident.unraw().to_string()));
        // The span makes an unfit type an error at the author's field.
        let of_field = quote_spanned!(ty.span()=> <#ty as #data>);
        describe.push(quote!(#of_field::describe(#column, into);));
        read.push(quote!(#ident: #of_field::read(&columns[#at..], row),));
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

            #[inline]
            fn write(&self, columns: &mut [#column]) {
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
