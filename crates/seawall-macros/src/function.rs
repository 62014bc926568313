//! Puts a function's body inside a guarded call.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Block, Error, Expr, Ident, Result, ReturnType, Signature, Type};

use crate::arguments::{Arguments, Needs};
use crate::options::{Options, Source};
use crate::rewrite::{mentions, name_of, nameable, ungrouped};

/// Like `quote!`, with local names that the user's code can neither see nor shadow. The compiler
/// reports a problem in it at `$blamed`.
macro_rules! hygienic {
    (at $blamed:ident: $($tokens:tt)*) => {{
        let span = Span::mixed_site().located_at($blamed.span());
        quote_spanned!(span=> $($tokens)*)
    }};
    ($($tokens:tt)*) => { quote_spanned!(Span::mixed_site()=> $($tokens)*) };
}

/// It changes nothing if it fails.
pub fn guard(options: &Options, signature: &mut Signature, body: &mut Block) -> Result<()> {
    if let Some(skip) = &options.skip {
        return Err(misplaced(skip));
    }
    let source = options.source.as_ref().ok_or_else(|| {
        let message = "say which pipeline guards this: `#[resilient(\"name\")]` or \
                       `#[resilient(pipeline = self.pipeline)]`";
        Error::new(signature.ident.span(), message)
    })?;
    let output = nameable(output_of(signature)?);
    let needs = Needs {
        is_async: signature.asyncness.is_some(),
        options,
    };
    let (mut plain, mut inner) = (signature.clone(), body.clone());
    let arguments = Arguments::take(&mut plain, &mut inner, needs)?;

    let find_guard = find_guard(source, &arguments);
    let (terms, values): (Vec<_>, Vec<_>) = options.terms.iter().cloned().unzip();
    let local = |term| format_ident!("{term}", span = Span::mixed_site());
    let locals: Vec<_> = terms.iter().map(local).collect();
    let (before_options, before_call) = (&arguments.before_options, &arguments.before_call);
    let prepare = if options.may_repeat() {
        quote!(prepare)
    } else {
        quote!(prepare_once)
    };
    let attempt = attempt(&inner, &output, &arguments, needs);
    let classify = options.classify.iter();
    let finish = if needs.is_async {
        quote!(run().await)
    } else {
        quote!(call())
    };
    let on_error = on_error(&output, &arguments, needs);
    // As tokens, so that the user's syntax is not parsed again.
    let tokens = hygienic! {
        #before_options
        #find_guard
        #(let #locals = #values;)*
        #before_call
        let result = match guard {
            ::core::result::Result::Ok(guard) => {
                guard.#prepare(#attempt) #(.classify(#classify))* #(.#terms(#locals))* .#finish
            }
            ::core::result::Result::Err(rejection) => ::seawall::__attribute::refuse(rejection),
        };
        match result {
            ::core::result::Result::Ok(value) => ::core::result::Result::Ok(value),
            #on_error
        }
    };
    body.stmts = vec![syn::Stmt::Expr(Expr::Verbatim(tokens), None)];
    *signature = plain;
    Ok(())
}

pub fn misplaced(skip: &Ident) -> Error {
    let message = "`skip` is for a method in an `impl` block that has `#[resilient(..)]`; remove \
                   this attribute";
    Error::new(skip.span(), message)
}

/// Whether it is `impl Future`, a boxed future or the like, and not a `Result` that holds one.
pub fn is_future(output: &Type) -> bool {
    let is_future = |name: &Ident| name.to_string().ends_with("Future");
    let holds_one = || mentions(output.to_token_stream(), &is_future);
    match ungrouped(output) {
        Type::ImplTrait(_) => holds_one(),
        Type::Path(it) => (it.path.segments.last())
            .is_some_and(|last| is_future(&last.ident) || last.ident == "Pin" && holds_one()),
        _ => false,
    }
}

fn output_of(signature: &Signature) -> Result<&Type> {
    let refuse = |message| Err(Error::new(signature.ident.span(), message));
    match &signature.output {
        _ if signature.constness.is_some() => {
            refuse("a guarded function cannot be `const`; remove that")
        }
        ReturnType::Default => refuse("a guarded function can fail, so return `Result<(), E>`"),
        ReturnType::Type(_, output) if is_future(output) => refuse(
            "write this as an `async fn`; with `#[async_trait]`, put `#[resilient(..)]` on the \
             `impl` block, above that attribute",
        ),
        ReturnType::Type(_, output) if is_plainly_no_result(output) => Err(Error::new_spanned(
            output,
            "a guarded function can fail, so put this in a `Result`",
        )),
        ReturnType::Type(_, output) => Ok(output),
    }
}

/// Any other name may be an alias, which only the compiler can see through.
fn is_plainly_no_result(output: &Type) -> bool {
    const PLAIN: &str =
        "Option String Vec Box bool char f32 f64 i8 i16 i32 i64 isize u8 u16 u32 u64 usize";
    match name_of(output) {
        Some(name) => PLAIN.split(' ').any(|plain| name == plain),
        None => !matches!(ungrouped(output), Type::Macro(_)),
    }
}

/// Binds `guard` to a `Result` of a reference to the pipeline.
fn find_guard(source: &Source, arguments: &Arguments) -> TokenStream {
    match source {
        Source::Name(name) => hygienic! {
            let found = {
                static SITE: ::seawall::__attribute::Site = ::seawall::__attribute::Site::new();
                &SITE
            }
            .find(&(#name));
            let guard = found.as_deref();
        },
        Source::Pipeline(pipeline) => {
            let mut guard = hygienic!(at pipeline: ::seawall::__attribute::guard(given));
            // A clone costs a write to a shared counter, so it is made only where a borrow cannot last.
            if mentions(pipeline.to_token_stream(), &|name| {
                arguments.unshared.contains(name)
            }) {
                guard = hygienic!(&::core::clone::Clone::clone(#guard));
            }
            hygienic! {
                let given = &(#pipeline);
                let guard = #guard;
                let guard = ::core::result::Result::<_, &::seawall::Rejection>::Ok(guard);
            }
        }
    }
}

/// The closure that makes one attempt.
fn attempt(body: &Block, output: &Type, arguments: &Arguments, needs: Needs<'_>) -> TokenStream {
    let Arguments {
        before_attempt,
        before_body,
        ..
    } = arguments;
    let (statements, future) = (&body.stmts, needs.is_async.then(|| quote!(async move)));
    let never = hygienic!(at output: ::seawall::__attribute::fallible(never));
    let result = hygienic!(at output: ::seawall::__attribute::fallible(result));
    // An `async` block cannot state its type, which `?` and coercions need. A first `return` does.
    hygienic! {
        |_| {
            #before_attempt
            #future {
                if let ::core::option::Option::Some(never) = ::core::option::Option::None::<#output> {
                    return #never;
                }
                #before_body
                let result: #output = { #(#statements)* };
                #[allow(unreachable_code)]
                #result
            }
        }
    }
}

/// The arms of a `match` that take the call's error.
fn on_error(output: &Type, arguments: &Arguments, needs: Needs<'_>) -> TokenStream {
    let options = needs.options;
    let flattened = hygienic!(at output: ::seawall::__attribute::flatten(error));
    let pass_on =
        hygienic!(::core::result::Result::Err(error) => ::core::result::Result::Err(#flattened),);
    let Some(fallback) = &options.fallback else {
        return pass_on;
    };
    let arguments = &arguments.for_fallback;
    let mut substitute = hygienic!(at fallback: #fallback(#(#arguments,)* error));
    if needs.is_async {
        substitute = hygienic!(at fallback: ::seawall::__attribute::settle::<#output, _, _>(#substitute).await);
    }
    let (test, pass_on) = (options.fallback_if.as_ref())
        .map(|test| {
            (
                hygienic!(if ::seawall::__attribute::choose(&error, #test)),
                pass_on,
            )
        })
        .unzip();
    hygienic! {
        ::core::result::Result::Err(error) #test => {
            let fall = ::seawall::__attribute::RunningFallback::begin(guard, &error);
            let substitute: #output = #substitute;
            fall.end(substitute)
        }
        #pass_on
    }
}
