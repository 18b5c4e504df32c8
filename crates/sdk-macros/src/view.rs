//! `#[view]`: reads a function's signature, and writes the loop around it.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Error, FnArg, GenericArgument, Lifetime, Pat, PathArguments, Result, Signature, Type};

/// `T` of a type written `name<T>`.
fn inside<'a>(ty: &'a Type, name: &str) -> Option<&'a Type> {
    let Type::Path(path) = ty else { return None };
    let PathArguments::AngleBracketed(list) = &path
        .path
        .segments
        .last()
        .filter(|last| last.ident == name)?
        .arguments
    else {
        return None;
    };
    list.args.iter().find_map(|argument| {
        if let GenericArgument::Type(ty) = argument {
            Some(ty)
        } else {
            None
        }
    })
}

/// The function's own lifetimes mean nothing outside it.
struct Elide;

impl VisitMut for Elide {
    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        *lifetime = Lifetime::new("'_", lifetime.span());
    }
}

pub fn expand(signature: &Signature) -> Result<TokenStream> {
    let mut signature = signature.clone();
    Elide.visit_signature_mut(&mut signature);
    let (mut config, mut input, mut outputs, mut arguments) = (None, None, Vec::new(), Vec::new());
    for parameter in &signature.inputs {
        let FnArg::Typed(parameter) = parameter else {
            return Err(Error::new(parameter.span(), "a view is a free function"));
        };
        let error = |text| Err(Error::new_spanned(parameter, text));
        arguments.push(match (&*parameter.ty, &*parameter.pat) {
            (Type::Reference(reference), pattern) if reference.mutability.is_some() => {
                let (Some(row), Pat::Ident(name)) = (inside(&reference.elem, "Rows"), pattern) else {
                    return error("an output is `name: &mut Rows<T>`; a view can change nothing else, since a replay must give the same rows");
                };
                let variable = format_ident!("output_{}", outputs.len());
                outputs.push((variable.clone(), name.ident.unraw().to_string(), quote_spanned!(row.span()=> ::weirhouse_sdk::Rows::<#row>)));
                quote!(&mut #variable)
            }
            (Type::Reference(reference), _) if config.replace(&reference.elem).is_none() => quote!(&self.0),
            (Type::Reference(_), _) => return error("a view has one config; take the input row by value"),
            (ty, _) if inside(ty, "Rows").is_some() => return error("take an output as `&mut Rows<T>`"),
            (ty, _) if input.replace(ty).is_none() => quote!(input),
            _ => return error("a view has one input; make the columns that it reads the fields of one struct"),
        });
    }
    let function = &signature.ident;
    let input = input.ok_or_else(|| {
        Error::new(
            function.span(),
            "a view takes its input by value: a struct that derives Input, or a Batch of one",
        )
    })?;
    if outputs.is_empty() {
        return Err(Error::new(
            function.span(),
            "a view needs an output: add `rows: &mut Rows<T>`",
        ));
    }
    let (variables, names, rows): (Vec<_>, Vec<_>, Vec<_>) = outputs.into_iter().collect();
    let config = config.map_or(
        quote!(::weirhouse_sdk::raw::NoConfig),
        |config| quote!(#config),
    );
    let parse_config =
        quote_spanned!(config.span()=> ::weirhouse_sdk::raw::config::<#config>(config));
    let (row, is_batch) = (
        inside(input, "Batch").unwrap_or(input),
        inside(input, "Batch").is_some(),
    );
    let error = if is_batch {
        quote!(Error)
    } else {
        quote!(Reject)
    };
    let call = quote_spanned!(signature.output.span()=> { let result: ::std::result::Result<(), ::weirhouse_sdk::#error> = #function(#(#arguments),*); result });
    let run = if is_batch {
        quote!(let input = batch.clone(); #call?;)
    } else {
        quote! {
            for (row, input) in batch.iter().enumerate() {
                // The first rows tell how large the outputs will be.
                if row == batch.len() / 16 {
                    #(#variables.expect_growth(16);)*
                }
                #(#variables.origin = Some(row as u32);)*
                let result = #call;
                if let Err(reject) = result {
                    batch.reject(row, reject);
                }
            }
        }
    };
    Ok(quote! {
        const _: () = {
            #[allow(dead_code)]
            struct WeirhouseView(#config);

            impl ::weirhouse_sdk::raw::View for WeirhouseView {
                fn configure(config: &str, _: &[::weirhouse_sdk::raw::Field]) -> ::std::result::Result<(Self, ::weirhouse_sdk::raw::Plan), ::weirhouse_sdk::Error> {
                    let reads = ::weirhouse_sdk::raw::members::<#row, ::weirhouse_sdk::In>();
                    Ok((Self(#parse_config?), ::weirhouse_sdk::raw::Plan { reads, outputs: vec![#(#rows::describe(#names)),*] }))
                }

                fn transform(&self, given: ::weirhouse_sdk::raw::Batch) -> ::std::result::Result<::weirhouse_sdk::raw::Outcome, ::weirhouse_sdk::Error> {
                    let mut columns = given.columns;
                    columns.insert(0, ::weirhouse_sdk::raw::Column { len: given.len, ..Default::default() });
                    // SAFETY: nothing but the host can call this, since the type cannot be named.
                    let batch = unsafe { ::weirhouse_sdk::Batch::<#row>::of_columns_from_host(&columns) };
                    #(let mut #variables = #rows::new();)*
                    #run
                    Ok(::weirhouse_sdk::raw::Outcome { outputs: vec![#(#variables.finish()?),*], rejects: batch.rejects() })
                }
            }

            ::weirhouse_sdk::export!(WeirhouseView);
        };
    })
}
