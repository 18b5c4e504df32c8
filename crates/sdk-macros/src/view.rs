//! `#[view]`: writes the `raw::View` that calls the author's function, and exports it.
//!
//! The variables in this code are not hygienic. So a new one in `transform` would hide an author's
//! function of the same name.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Ident, Result, Signature};

use crate::signature::{Output, Role, Style, ViewSignature};

/// After one in this many rows of a batch, the outputs' sizes so far predict their final sizes.
const SAMPLE_DIVISOR: usize = 16;

/// The code that goes beside the function.
pub(crate) fn expand(signature: &Signature) -> Result<TokenStream> {
    let view = ViewSignature::parse(signature)?;
    let config_type = match &view.config_type {
        Some(config_type) => quote!(#config_type),
        None => quote!(::weirhouse_sdk::raw::NoConfig),
    };
    let configure = configure_method(&view, &config_type);
    let transform = transform_method(&view);

    Ok(quote! {
        const _: () = {
            #[allow(dead_code)]
            struct WeirhouseView(#config_type);

            impl ::weirhouse_sdk::raw::View for WeirhouseView {
                #configure
                #transform
            }

            ::weirhouse_sdk::export!(WeirhouseView);
        };
    })
}

/// `View::configure`, which parses the config, and makes the plan from the types of the rows.
fn configure_method(view: &ViewSignature, config_type: &TokenStream) -> TokenStream {
    let row_type = &view.row_type;
    let output_types = Vec::from_iter(view.outputs.iter().map(output_type));
    let output_names = Vec::from_iter(view.outputs.iter().map(|output| &output.name));

    // With this span, the error for a config that lacks `Deserialize` points at its type.
    let parse_config = quote_spanned! {config_type.span()=>
        ::weirhouse_sdk::raw::config::<#config_type>(config)
    };

    quote! {
        fn configure(
            config: &str,
            _: &[::weirhouse_sdk::raw::Field],
        ) -> ::std::result::Result<(Self, ::weirhouse_sdk::raw::Plan), ::weirhouse_sdk::Error> {
            let reads = ::weirhouse_sdk::raw::members::<#row_type, ::weirhouse_sdk::In>();
            let view = Self(#parse_config?);
            let outputs = vec![#(#output_types::describe(#output_names)),*];
            #(#output_types::suggest_table(#output_names);)*
            Ok((view, ::weirhouse_sdk::raw::Plan { reads, outputs }))
        }
    }
}

/// `View::transform`, which calls the function once for the batch, or once for each row.
fn transform_method(view: &ViewSignature) -> TokenStream {
    let row_type = &view.row_type;
    let output_types = view.outputs.iter().map(output_type);
    let outputs = Vec::from_iter((0..view.outputs.len()).map(output_variable));

    let new_output = match view.style {
        Style::Batch => quote!(for_batch),
        Style::Row => quote!(new),
    };
    let call = call_function(view);
    let sample_divisor = SAMPLE_DIVISOR;
    let run = match view.style {
        Style::Batch => quote! {
            let input = batch.clone();
            #call?;
        },
        Style::Row => quote! {
            for (row, input) in batch.iter().enumerate() {
                if row == batch.len() / #sample_divisor {
                    #(#outputs.expect_growth(#sample_divisor);)*
                }
                #(#outputs.origin = Some(row as u32);)*
                ::weirhouse_sdk::random::start_row(row);
                let result = #call;
                if let Err(reject) = result {
                    batch.reject(row, reject);
                }
            }
        },
    };

    quote! {
        fn transform(
            &self,
            given: ::weirhouse_sdk::raw::Batch,
        ) -> ::std::result::Result<::weirhouse_sdk::raw::Outcome, ::weirhouse_sdk::Error> {
            // The host sends the columns of the row's members. `Data` expects the struct's own first.
            let mut columns = given.columns;
            columns.insert(0, ::weirhouse_sdk::raw::Column { len: given.len, ..Default::default() });

            // SAFETY: the host has checked the text. Nothing else can call this method, since its type
            // cannot be named.
            let batch = unsafe { ::weirhouse_sdk::Batch::<#row_type>::of_columns_from_host(&columns) };

            #(let mut #outputs = #output_types::#new_output();)*
            #run

            Ok(::weirhouse_sdk::raw::Outcome {
                outputs: vec![#(#outputs.finish()?),*],
                rejects: batch.rejects(),
            })
        }
    }
}

/// An expression that calls the author's function with `input`, the outputs and the config.
fn call_function(view: &ViewSignature) -> TokenStream {
    let function = &view.function;
    let arguments = view.roles.iter().map(|role| argument(*role));
    let error_type = match view.style {
        Style::Row => quote!(Reject),
        Style::Batch => quote!(Error),
    };

    // The annotation and the span make a wrong return type an error in the author's signature.
    quote_spanned! {view.return_span=>
        {
            let result: ::std::result::Result<(), ::weirhouse_sdk::#error_type> = #function(#(#arguments),*);
            result
        }
    }
}

fn argument(role: Role) -> TokenStream {
    match role {
        Role::Config => quote!(&self.0),
        Role::Input => quote!(input),
        Role::Output(index) => {
            let variable = output_variable(index);
            quote!(&mut #variable)
        }
    }
}

fn output_variable(index: usize) -> Ident {
    format_ident!("output_{index}")
}

/// `Rows::<T>` with the span of `T`, so that the error for a missing `#[derive(Output)]` points there.
fn output_type(output: &Output) -> TokenStream {
    let row_type = &output.row_type;
    quote_spanned!(row_type.span()=> ::weirhouse_sdk::Rows::<#row_type>)
}
