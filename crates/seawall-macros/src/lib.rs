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

/// Sends every call of a function through a pipeline, and leaves its signature as it is.
///
/// It goes on a blocking or `async` function or method that returns a `Result`, or on an `impl` block.
///
/// ```
/// use seawall::{Error, Registry, Rejection, resilient};
///
/// #[derive(Debug)]
/// enum QuoteError {
///     Unknown,
///     Unavailable(Rejection),
/// }
///
/// impl seawall::Fault for QuoteError {}
///
/// impl From<Rejection> for QuoteError {
///     fn from(rejection: Rejection) -> Self {
///         Self::Unavailable(rejection)
///     }
/// }
///
/// #[resilient("quotes")]
/// async fn history(symbol: String) -> Result<Vec<f64>, QuoteError> {
///     Ok(vec![1.1, 1.2])
/// }
///
/// #[resilient("quotes", fallback = last_close)]
/// fn quote(symbol: &str) -> Result<f64, QuoteError> {
///     Err(QuoteError::Unknown)
/// }
///
/// fn last_close(symbol: &str, error: Error<QuoteError>) -> Result<f64, QuoteError> {
///     if symbol == "EUR" { Ok(1.1) } else { Err(error.flatten()) }
/// }
///
/// Registry::standard().install()?; // once, in `main`
/// assert_eq!(quote("EUR").unwrap(), 1.1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Options
///
/// Either a name or a pipeline is needed. By default there is no fallback, the body may be
/// repeated, and every `Err` is a failure that is worth retrying.
///
/// | Option | Meaning |
/// |---|---|
/// | `"name"`, `name = NAME` | The pipeline of that name in the registry that `Registry::install` was given. |
/// | `pipeline = self.orders` | A `Pipeline` or a single policy, or anything that dereferences to one. |
/// | `fallback = path` | A function that takes the same arguments, `self` included, and then the `seawall::Error<E>`. It returns the same `Result`. For an `async` function it may be `async`. |
/// | `fallback_if = test` | Limits the fallback to the errors that `test` accepts. |
/// | `once` | No retry or hedge of its pipeline repeats the body. A guarded function that calls it can still be repeated as a whole, so mark that one too. |
/// | `classify`, `within`, `priority`, `cost` | As the methods of `Call`, as in `within = Duration::from_secs(2)`. |
/// | `skip` | Leaves one method of a guarded `impl` block alone. |
///
/// Each is worked out at every call. All but `classify` and `fallback_if` may read any argument.
/// A `?` in one returns from the function at once, with no fallback.
///
/// A name that the registry does not declare gets its defaults. If it has none, or no registry is
/// installed, the call is rejected and the body does not run. All the tests of a binary share the
/// installed registry, so give a test its own clock through `pipeline`.
///
/// # Errors
///
/// The function returns its own last error. A rejection is converted with `From<Rejection>`, which
/// the error type needs unless a fallback catches everything. `anyhow::Error` and boxed errors have it.
///
/// # Arguments
///
/// | Argument | Each attempt gets | It needs `once` |
/// |---|---|---|
/// | `&T`, `&self` | the same reference | never |
/// | `T`, `self` | a clone | if it is not `Clone` |
/// | `&mut T`, `&mut self` | the same value, as earlier attempts left it | in an `async` function, or if the result borrows from it |
///
/// A fallback needs the arguments too, so with one they are cloned even under `once`.
///
/// # On an `impl` block
///
/// It guards every method that takes `self` and returns a type whose name ends in `Result`, bar
/// those that are marked `#[resilient(skip)]` and those that are the fallbacks of others. An
/// attribute on a method, or on any other function in the block, adds to the block's options and
/// overrides them. A guarded method that calls another passes through the pipeline twice.
///
/// ```
/// use seawall::{Error, Pipeline, resilient};
///
/// type Failure = Box<dyn std::error::Error + Send + Sync>;
///
/// struct Shop {
///     pipeline: Pipeline,
/// }
///
/// #[resilient(pipeline = self.pipeline)]
/// impl Shop {
///     #[resilient(fallback = Self::sold_out)]
///     fn stock(&self, item: &str) -> Result<u32, Failure> {
///         Ok(item.parse()?)
///     }
///
///     fn sold_out(&self, _item: &str, _error: Error<Failure>) -> Result<u32, Failure> {
///         Ok(0)
///     }
///
///     #[resilient(once)]
///     async fn buy(&self, item: String) -> Result<(), Failure> {
///         Ok(())
///     }
/// }
///
/// let shop = Shop { pipeline: Pipeline::standard("shop") };
/// assert_eq!(shop.stock("tea")?, 0);
/// # Ok::<(), Failure>(())
/// ```
///
/// With `#[async_trait]`, put `#[resilient(..)]` on the block, above that attribute.
///
/// # Cancellation
///
/// Dropping the future of an `async` function drops its body and releases every permit. The fallback
/// does not run then, nor after a panic. A timeout cannot interrupt the body of a blocking function.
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
