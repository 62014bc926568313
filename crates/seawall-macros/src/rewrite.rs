//! Small searches and changes in the user's syntax.

use proc_macro2::{Group, Literal, TokenStream, TokenTree};
use quote::quote;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, ExprPath, Ident, Item, Lit, Macro, Pat, PatIdent, Type, parse_quote};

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

/// Like [`mentions`], and also looks into format strings.
pub fn uses(tokens: TokenStream, variable: &Ident) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(name) => name == *variable,
        TokenTree::Group(group) => uses(group.stream(), variable),
        TokenTree::Literal(text) => formats(text, &variable.to_string()),
        TokenTree::Punct(_) => false,
    })
}

/// Whether it is a string with `{variable}` or `{variable:..}` in it.
fn formats(text: Literal, variable: &str) -> bool {
    let Lit::Str(text) = Lit::new(text) else {
        return false;
    };
    let text = text.value().replace("{{", "");
    let mut ends = (text.split('{').skip(1)).filter_map(|it| it.strip_prefix(variable));
    ends.any(|end| end.starts_with(['}', ':']))
}

pub fn bindings_of(pattern: &Pat) -> Vec<Ident> {
    struct Collect(Vec<Ident>);

    impl VisitMut for Collect {
        fn visit_pat_ident_mut(&mut self, it: &mut PatIdent) {
            self.0.push(it.ident.clone());
            visit_mut::visit_pat_ident_mut(self, it);
        }
    }

    let mut bindings = Collect(Vec::new());
    bindings.visit_pat_mut(&mut pattern.clone());
    bindings.0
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
    /// A format string keeps its `{self}`, and is given an argument of that name.
    fn in_macro(&self, tokens: TokenStream) -> TokenStream {
        let formats_self = |it| matches!(it, TokenTree::Literal(it) if formats(it.clone(), "self"));
        let (mut tokens, name) = (self.in_tokens(tokens), self.0);
        if tokens.clone().into_iter().any(formats_self) {
            let last = tokens.clone().into_iter().last();
            let comma = last.filter(|it| !is_mark(it, ',')).map(|_| quote!(,));
            tokens.extend(quote!(#comma self = #name));
        }
        tokens
    }

    fn in_tokens(&self, tokens: TokenStream) -> TokenStream {
        let mut tokens: Vec<_> = tokens.into_iter().collect();
        for index in 0..tokens.len() {
            let starts_path = (tokens.get(index + 1..index + 3))
                .is_some_and(|next| next.iter().all(|it| is_mark(it, ':')));
            let follows_macro =
                matches!(&tokens[..index], [.., TokenTree::Ident(_), last] if is_mark(last, '!'));
            match &mut tokens[index] {
                TokenTree::Ident(name) if name == "self" && !starts_path => *name = self.0.clone(),
                TokenTree::Group(group) => {
                    let (span, inside) = match follows_macro {
                        true => (group.span(), self.in_macro(group.stream())),
                        false => (group.span(), self.in_tokens(group.stream())),
                    };
                    *group = Group::new(group.delimiter(), inside);
                    group.set_span(span);
                }
                _ => {}
            }
        }
        tokens.into_iter().collect()
    }
}

fn is_mark(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(it) if it.as_char() == mark)
}

impl VisitMut for RenameSelf<'_> {
    fn visit_expr_path_mut(&mut self, it: &mut ExprPath) {
        if it.path.is_ident("self") {
            it.path.segments[0].ident = self.0.clone();
        }
    }

    fn visit_macro_mut(&mut self, it: &mut Macro) {
        it.tokens = self.in_macro(it.tokens.clone());
    }

    /// Any other item has a `self` of its own.
    fn visit_item_mut(&mut self, item: &mut Item) {
        if let Item::Macro(it) = item {
            self.visit_macro_mut(&mut it.mac);
        }
    }
}
