//! The macros of `weirhouse-sdk`. Depend on that crate, which re-exports them with their full docs.
//!
//! The code that they write only delegates. The logic is in the SDK's ordinary code, where it can be
//! read and tested.

mod attributes;
mod derive;
mod signature;
mod table;
mod view;

use proc_macro::TokenStream;
use quote::quote;
use syn::{DeriveInput, Error, ItemFn, parse_macro_input};

use crate::attributes::Side;

/// The derive implements `Data<In>`, which lays the struct out as columns.
#[proc_macro_derive(Input, attributes(input))]
pub fn input(item: TokenStream) -> TokenStream {
    let item = parse_macro_input!(item as DeriveInput);
    derive::expand(&item, Side::Input)
        .unwrap_or_else(Error::into_compile_error)
        .into()
}

/// The derive implements `Data<Out>`, which lays the struct out as columns, and `Record`.
#[proc_macro_derive(Output, attributes(output))]
pub fn output(item: TokenStream) -> TokenStream {
    let item = parse_macro_input!(item as DeriveInput);
    derive::expand(&item, Side::Output)
        .unwrap_or_else(Error::into_compile_error)
        .into()
}

/// The attribute leaves the function as it is, and exports a `raw::View` that calls it.
#[proc_macro_attribute]
pub fn view(_arguments: TokenStream, item: TokenStream) -> TokenStream {
    let function = parse_macro_input!(item as ItemFn);
    let export = view::expand(&function.sig).unwrap_or_else(Error::into_compile_error);

    // The function stays even after an error, so that its callers report no errors of their own.
    quote!(#function #export).into()
}
