//! The macros of `weirhouse-sdk`, which documents them. They only delegate: the logic is in that crate's ordinary code.

mod derive;
mod view;

use proc_macro::TokenStream;
use syn::parse_macro_input;

#[proc_macro_derive(Input, attributes(input))]
pub fn input(item: TokenStream) -> TokenStream {
    derive::expand(&parse_macro_input!(item), derive::Side::Input)
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

#[proc_macro_derive(Output, attributes(output))]
pub fn output(item: TokenStream) -> TokenStream {
    derive::expand(&parse_macro_input!(item), derive::Side::Output)
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

#[proc_macro_attribute]
pub fn view(_: TokenStream, item: TokenStream) -> TokenStream {
    let function: syn::ItemFn = parse_macro_input!(item);
    let export = view::expand(&function.sig).unwrap_or_else(syn::Error::into_compile_error);
    quote::quote!(#function #export).into()
}
