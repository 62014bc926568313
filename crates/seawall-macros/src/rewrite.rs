//! Small searches and changes in the user's syntax.

use proc_macro2::{Group, TokenStream, TokenTree};
use syn::visit_mut::{self, VisitMut};
use syn::{Block, ExprPath, Ident, Item, Macro, Type, parse_quote};

/// A type that came through a `macro_rules!` fragment is in an invisible group.
pub fn ungrouped(of: &Type) -> &Type {
    match of {
        Type::Group(group) => ungrouped(&group.elem),
        Type::Paren(inner) => ungrouped(&inner.elem),
        other => other,
    }
}

pub fn name_of(of: &Type) -> Option<&Ident> {
    match ungrouped(of) {
        Type::Path(it) => Some(&it.path.segments.last()?.ident),
        _ => None,
    }
}

pub fn mentions(tokens: TokenStream, is_sought: &impl Fn(&Ident) -> bool) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(name) => is_sought(&name),
        TokenTree::Group(group) => mentions(group.stream(), is_sought),
        _ => false,
    })
}

/// A return type as a `let` can state it, with `_` for each `impl Trait`.
pub fn nameable(output: &Type) -> Type {
    struct Infer;

    impl VisitMut for Infer {
        fn visit_type_mut(&mut self, it: &mut Type) {
            match it {
                Type::ImplTrait(_) => *it = parse_quote!(_),
                _ => visit_mut::visit_type_mut(self, it),
            }
        }
    }

    let mut output = output.clone();
    Infer.visit_type_mut(&mut output);
    output
}

/// `self` cannot be bound again, so a body that gets a copy of it has to call that something else.
pub fn rename_self(body: &mut Block, name: &Ident) {
    RenameSelf(name).visit_block_mut(body);
}

struct RenameSelf<'a>(&'a Ident);

impl RenameSelf<'_> {
    fn in_tokens(&self, tokens: TokenStream) -> TokenStream {
        let mut tokens: Vec<_> = tokens.into_iter().collect();
        let is_colon = |it: &TokenTree| matches!(it, TokenTree::Punct(it) if it.as_char() == ':');
        for index in 0..tokens.len() {
            let starts_path =
                (tokens.get(index + 1..index + 3)).is_some_and(|next| next.iter().all(is_colon));
            match &mut tokens[index] {
                TokenTree::Ident(name) if name == "self" && !starts_path => *name = self.0.clone(),
                TokenTree::Group(group) => {
                    let span = group.span();
                    *group = Group::new(group.delimiter(), self.in_tokens(group.stream()));
                    group.set_span(span);
                }
                _ => {}
            }
        }
        tokens.into_iter().collect()
    }
}

impl VisitMut for RenameSelf<'_> {
    fn visit_expr_path_mut(&mut self, it: &mut ExprPath) {
        if it.path.is_ident("self") {
            it.path.segments[0].ident = self.0.clone();
        }
    }

    fn visit_macro_mut(&mut self, it: &mut Macro) {
        it.tokens = self.in_tokens(it.tokens.clone());
    }

    /// Any other item has a `self` of its own.
    fn visit_item_mut(&mut self, item: &mut Item) {
        if let Item::Macro(it) = item {
            self.visit_macro_mut(&mut it.mac);
        }
    }
}
