//! How a function's arguments reach each attempt, and then the fallback.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{
    Block, Error, FnArg, Ident, Pat, PatType, Receiver, ReceiverKind, Result, Signature, Type,
    parse_quote,
};

use crate::options::Options;
use crate::rewrite::{bindings_of, rename_self, ungrouped};

#[derive(Clone, Copy, PartialEq)]
enum Holding {
    Shared,
    Exclusive,
    Owned,
}

/// What the attribute asks of the arguments.
#[derive(Clone, Copy)]
pub struct Needs<'a> {
    pub options: &'a Options,
    pub is_async: bool,
}

#[derive(Default)]
pub struct Arguments {
    /// Statements that take apart the arguments whose parts the options read.
    pub before_options: TokenStream,
    /// Statements for the function, before the call.
    pub before_call: TokenStream,
    /// Statements that make an attempt's copies, outside its future.
    pub before_attempt: TokenStream,
    /// Statements that bind those copies to the user's patterns.
    pub before_body: TokenStream,
    pub for_fallback: Vec<TokenStream>,
    /// Those that nothing else can borrow from during the call.
    pub unshared: Vec<Ident>,
}

impl Arguments {
    /// Gives every argument a plain name in the signature, which callers cannot tell.
    pub fn take(signature: &mut Signature, body: &mut Block, needs: Needs<'_>) -> Result<Self> {
        let mut arguments = Self::default();
        for (index, input) in signature.inputs.iter_mut().enumerate() {
            let copy = format_ident!("copy_{index}", span = Span::mixed_site());
            match input {
                FnArg::Receiver(it) => arguments.add_receiver(it, &copy, body, needs)?,
                FnArg::Typed(it) => arguments.add_typed(it, &copy, needs)?,
            }
        }
        Ok(arguments)
    }

    fn add_typed(&mut self, input: &mut PatType, copy: &Ident, needs: Needs<'_>) -> Result<()> {
        let (holding, pattern) = (Holding::of(&input.ty), (*input.pat).clone());
        let name = match &pattern {
            Pat::Ident(it) => it.ident.clone(),
            _ => format_ident!("_{copy}", span = Span::mixed_site()),
        };
        let (attributes, bindings) = (&input.attrs, bindings_of(&pattern));
        let is_read = bindings.iter().any(|it| needs.options.reads(it));
        let is_taken_apart = is_read && !matches!(pattern, Pat::Ident(_));
        if is_taken_apart && holding != Holding::Shared {
            self.unshared.extend(bindings.iter().cloned());
        }
        if is_taken_apart && !needs.keeps_arguments() {
            // The options can see its parts where they are, and the only attempt then takes them.
            return Ok(());
        }
        let conditions = attributes.iter().filter(|it| it.path().is_ident("cfg"));
        let conditions = quote!(#(#conditions)*);
        *input.pat = parse_quote!(#name);
        self.for_fallback.push(quote!(#conditions #name));
        if matches!(pattern, Pat::Wild(_)) {
            return Ok(());
        }
        needs.check(holding, input)?;
        if holding == Holding::Owned && needs.keeps_arguments() {
            *input.pat = parse_quote!(mut #name);
        }
        let value = holding.copy_of(&name, needs, input.ty.span());
        if is_taken_apart {
            self.before_options
                .extend(quote!(#conditions #[allow(unused)] let #pattern = #value;));
        }
        self.before_attempt
            .extend(quote!(#conditions let #copy = #value;));
        self.before_body
            .extend(quote!(#(#attributes)* let #pattern = #copy;));
        // What the attribute uses is not unused, even if the body ignores it.
        let is_used = |it: &&Ident| needs.options.fallback.is_some() || needs.options.reads(it);
        for used in bindings.iter().filter(is_used) {
            self.before_body.extend(quote!(#conditions let _ = &#used;));
        }
        self.unshared
            .extend((holding != Holding::Shared).then_some(name));
        Ok(())
    }

    fn add_receiver(
        &mut self,
        input: &mut Receiver,
        copy: &Ident,
        body: &mut Block,
        needs: Needs<'_>,
    ) -> Result<()> {
        let holding = match &input.kind {
            ReceiverKind::Reference(.., None) => Holding::Shared,
            ReceiverKind::Reference(..) => Holding::Exclusive,
            ReceiverKind::Typed(_, written) => Holding::of(written),
            _ => Holding::Owned,
        };
        needs.check(holding, input)?;
        let this = Ident::new("self", input.self_token.span);
        self.unshared
            .extend((holding != Holding::Shared).then(|| this.clone()));
        let body_would_move_it =
            holding == Holding::Owned || holding == Holding::Exclusive && needs.is_async;
        if !(body_would_move_it && needs.keeps_arguments()) {
            self.for_fallback.push(this.to_token_stream());
            return Ok(());
        }
        let [kept, renamed] =
            ["kept_self", "_self"].map(|name| Ident::new(name, Span::mixed_site()));
        let value = holding.copy_of(&kept, needs, input.span());
        let mutability = input.mutability.take();
        self.before_call
            .extend(quote!(#[allow(unused_mut)] let mut #kept = #this;));
        self.before_attempt.extend(quote!(let #copy = #value;));
        self.before_body
            .extend(quote!(let #mutability #renamed = #copy;));
        self.for_fallback.push(kept.to_token_stream());
        rename_self(body, &renamed);
        Ok(())
    }
}

impl Needs<'_> {
    fn keeps_arguments(self) -> bool {
        self.options.may_repeat() || self.options.fallback.is_some()
    }

    fn check(self, holding: Holding, argument: &impl ToTokens) -> Result<()> {
        if holding == Holding::Exclusive && self.is_async && self.options.may_repeat() {
            let message = "the attempts of an `async` function cannot share a `&mut`; add `once` \
                           to the attribute, or pass a `&` to an async mutex";
            return Err(Error::new_spanned(argument, message));
        }
        Ok(())
    }
}

impl Holding {
    fn of(argument: &Type) -> Self {
        match ungrouped(argument) {
            Type::Reference(it) if it.mutability.is_some() => Self::Exclusive,
            Type::Reference(_) => Self::Shared,
            _ => Self::Owned,
        }
    }

    fn copy_of(self, name: &Ident, needs: Needs<'_>, blamed: Span) -> TokenStream {
        match self {
            Self::Exclusive if needs.keeps_arguments() => quote!(&mut *#name),
            Self::Owned if needs.keeps_arguments() => {
                let at = Span::mixed_site().located_at(blamed);
                quote_spanned!(at=> ::seawall::__attribute::again(&mut #name))
            }
            _ => name.to_token_stream(),
        }
    }
}
