//! The `#[resilient]` attribute. Use it as `seawall::resilient`, with the feature `macros`.

mod arguments;
mod block;
mod function;
mod options;
mod rewrite;

use proc_macro::TokenStream;
use quote::ToTokens;
use syn::{Error, Item};

use options::Options;

#[doc = include_str!("resilient.md")]
#[proc_macro_attribute]
pub fn resilient(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut item = syn::parse_macro_input!(item as Item);
    let options = syn::parse::<Options>(options);
    let outcome = match &mut item {
        Item::Fn(it) => {
            options.and_then(|options| function::guard(&options, &mut it.sig, &mut it.block))
        }
        Item::Impl(it) => block::guard(options, it),
        _ => Err(Error::new(
            proc_macro2::Span::call_site(),
            "`#[resilient]` goes on a function that has a body, or on an `impl` block",
        )),
    };
    // The item stays even so, or each use of it would be another error.
    let mut tokens = item.into_token_stream();
    tokens.extend(outcome.err().map(Error::into_compile_error));
    tokens.into()
}
