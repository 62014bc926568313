//! The attribute on an `impl` block.

use quote::ToTokens;
use syn::{
    Attribute, Error, Ident, ImplItem, ImplItemFn, ItemImpl, Meta, Result, ReturnType, Type,
};

use crate::function;
use crate::options::Options;
use crate::rewrite::{mentions, name_of};

pub fn guard(shared: Result<Options>, block: &mut ItemImpl) -> Result<()> {
    let functions = block.items.iter_mut().filter_map(|item| match item {
        ImplItem::Fn(function) => Some((take_options(&mut function.attrs), function)),
        _ => None,
    });
    // All their attributes are taken before any error, or those would be expanded on their own.
    let functions: Vec<_> = functions.collect();
    let shared = shared?;
    if let Some(fallback) = &shared.fallback {
        let message = "a fallback takes one method's arguments, so put \
                       `#[resilient(fallback = ..)]` on that method";
        return Err(Error::new_spanned(fallback, message));
    }
    if let Some(skip) = &shared.skip {
        return Err(function::misplaced(skip));
    }

    let own = functions
        .iter()
        .filter_map(|(own, _)| own.as_ref().ok()?.as_ref());
    let fallbacks: Vec<_> = own
        .filter_map(|own| fallback_in(&block.self_ty, own))
        .collect();
    let problems = functions.into_iter().filter_map(|(own, it)| {
        let options = match own {
            Err(error) => return Some(error),
            Ok(Some(own)) if own.skip.is_none() => own.over(&shared),
            Ok(None) if is_fallible_method(it) && !fallbacks.contains(&it.sig.ident) => {
                shared.clone()
            }
            Ok(_) => return None,
        };
        function::guard(&options, &mut it.sig, &mut it.block).err()
    });
    let all = problems.reduce(|mut all, next| {
        all.combine(next);
        all
    });
    all.map_or(Ok(()), Err)
}

fn take_options(attributes: &mut Vec<Attribute>) -> Result<Option<Options>> {
    let is_ours = |it: &mut Attribute| {
        it.path()
            .segments
            .last()
            .is_some_and(|it| it.ident == "resilient")
    };
    let ours: Vec<_> = attributes.extract_if(.., is_ours).collect();
    match &ours[..] {
        [] => Ok(None),
        [only] if matches!(only.meta, Meta::Path(_)) => Ok(Some(Options::default())),
        [only] => only.parse_args().map(Some),
        [_, second, ..] => Err(Error::new_spanned(
            second,
            "put all of a method's options in one `#[resilient(..)]`",
        )),
    }
}

/// The fallback's name, if it is a function of the type that is being implemented.
fn fallback_in(implemented: &Type, options: &Options) -> Option<Ident> {
    let mut path = options.fallback.as_ref()?.path.segments.iter().rev();
    let (name, owner) = (&path.next()?.ident, &path.next()?.ident);
    (owner == "Self" || name_of(implemented) == Some(owner)).then(|| name.clone())
}

/// One that returns a future of a `Result` counts, so that it is reported and not left unguarded.
fn is_fallible_method(method: &ImplItemFn) -> bool {
    let ReturnType::Type(_, output) = &method.sig.output else {
        return false;
    };
    let is_result = |name: &Ident| name.to_string().ends_with("Result");
    let is_fallible = match function::is_future(output) {
        true => mentions(output.to_token_stream(), &is_result),
        false => name_of(output).is_some_and(is_result),
    };
    is_fallible && method.sig.receiver().is_some()
}
