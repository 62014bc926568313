//! What is written between the attribute's brackets.

use quote::ToTokens;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, ExprPath, Ident, LitStr, Result, Token};

use crate::rewrite::uses;

#[derive(Clone, Default)]
pub struct Options {
    pub source: Option<Source>,
    pub fallback: Option<ExprPath>,
    pub fallback_if: Option<Expr>,
    pub classify: Option<Expr>,
    /// The methods of `Call` that take a plain value.
    pub terms: Vec<(Ident, Expr)>,
    pub once: Option<Ident>,
    pub skip: Option<Ident>,
}

#[derive(Clone)]
pub enum Source {
    Name(Expr),
    Pipeline(Expr),
}

impl Source {
    fn expression(&self) -> &Expr {
        let (Self::Name(it) | Self::Pipeline(it)) = self;
        it
    }
}

impl Options {
    /// A method's options, with those of its `impl` block that it does not set.
    pub fn over(mut self, block: &Self) -> Self {
        let block = block.clone();
        for term in block.terms {
            if !self.terms.iter().any(|(key, _)| *key == term.0) {
                self.terms.push(term);
            }
        }
        Self {
            source: self.source.or(block.source),
            classify: self.classify.or(block.classify),
            once: self.once.or(block.once),
            ..self
        }
    }

    pub fn may_repeat(&self) -> bool {
        self.once.is_none()
    }

    /// Whether an option that is worked out before the call uses the variable.
    pub fn reads(&self, variable: &Ident) -> bool {
        let source = self.source.iter().map(Source::expression);
        let mut values = source.chain(self.terms.iter().map(|(_, value)| value));
        values.any(|it| uses(it.to_token_stream(), variable))
    }

    fn set_source(&mut self, source: Source) -> Result<()> {
        let at = source.expression().clone();
        match self.source.replace(source) {
            Some(_) => Err(Error::new_spanned(
                at,
                "give one name or one `pipeline`, not two",
            )),
            None => Ok(()),
        }
    }

    fn read(&mut self, key: Ident, input: ParseStream<'_>) -> Result<()> {
        let value = |example: &str| -> Result<Expr> {
            let missing = |_| Error::new(key.span(), format!("write `{key} = {example}`"));
            input.parse::<Token![=]>().map_err(missing)?;
            input.parse()
        };
        let flag = || match input.peek(Token![=]) {
            true => Err(Error::new(
                key.span(),
                format!("write just `{key}`, with no value"),
            )),
            false => Ok(Some(key.clone())),
        };
        let term = |example| value(example).map(|value| (key.clone(), value));
        match key.to_string().as_str() {
            "name" => self.set_source(Source::Name(value("\"payments\"")?))?,
            "pipeline" => self.set_source(Source::Pipeline(pipeline(value("self.pipeline")?)?))?,
            "fallback" => self.fallback = Some(fallback(value("my_fallback")?)?),
            "fallback_if" => self.fallback_if = Some(value("Error::is_rejection")?),
            "classify" => self.classify = Some(value("my_classifier")?),
            "within" => self.terms.push(term("Duration::from_secs(2)")?),
            "priority" => self.terms.push(term("Priority::High")?),
            "cost" => self.terms.push(term("5")?),
            "repeatable" => self.terms.push(term("false")?),
            "once" => self.once = flag()?,
            "skip" => self.skip = flag()?,
            _ => {
                let message = format!(
                    "unknown option `{key}`; write a name in quotes, or one of `name`, `pipeline`, \
                     `fallback`, `fallback_if`, `once`, `repeatable`, `classify`, `within`, `priority`, `cost` and `skip`"
                );
                return Err(Error::new(key.span(), message));
            }
        }
        Ok(())
    }
}

impl Parse for Options {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let (mut options, mut seen) = (Self::default(), Vec::new());
        while !input.is_empty() {
            if input.peek(LitStr) {
                options.set_source(Source::Name(input.parse()?))?;
            } else {
                let key: Ident = input.parse()?;
                if seen.contains(&key) {
                    return Err(Error::new(key.span(), format!("`{key}` is given twice")));
                }
                seen.push(key.clone());
                options.read(key, input)?;
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        match (&options.skip, &options.fallback_if, &options.fallback) {
            (Some(skip), ..) if seen.len() > 1 || options.source.is_some() => Err(Error::new(
                skip.span(),
                "a method that is skipped takes no other option; write `#[resilient(skip)]`",
            )),
            (_, Some(test), None) => Err(Error::new_spanned(
                test,
                "`fallback_if` needs a fallback; add `fallback = my_fallback`",
            )),
            _ => Ok(options),
        }
    }
}

fn pipeline(value: Expr) -> Result<Expr> {
    match value {
        Expr::Lit(name) => Err(Error::new_spanned(
            name,
            "`pipeline` takes an expression; to look one up, write `name = \"..\"`",
        )),
        value => Ok(value),
    }
}

fn fallback(value: Expr) -> Result<ExprPath> {
    match value {
        Expr::Path(path) => Ok(path),
        Expr::Group(group) => fallback(*group.expr),
        other => Err(Error::new_spanned(
            other,
            "name a function, with no quotes or arguments: `fallback = my_fallback` or \
             `fallback = Self::my_fallback`",
        )),
    }
}
