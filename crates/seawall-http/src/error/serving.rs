//! The request that this thread's handler is serving, as far as an error answer has to know it.
//!
//! A handler's error becomes a response with no sight of the request, so the layer around the
//! handler leaves word here while it polls.

use std::cell::Cell;

thread_local! {
    static SERVING: Cell<Option<Serving>> = const { Cell::new(None) };
}

#[derive(Clone, Copy, Debug)]
pub struct Serving {
    is_idempotent: bool,
    /// A refusal has been answered as a plain failure, so that the request is not sent again.
    pub has_masked_refusal: bool,
}

/// Puts back what an outer layer had left, with what has been learned since.
struct Restore<'a> {
    own: &'a mut Serving,
    outer: Option<Serving>,
}

impl Serving {
    pub fn new(is_idempotent: bool) -> Self {
        Self {
            is_idempotent,
            has_masked_refusal: false,
        }
    }

    /// Runs or polls the handler. Any of several layers may know that the request is idempotent.
    pub fn enter<R>(&mut self, handler: impl FnOnce() -> R) -> R {
        self.is_idempotent |= is_idempotent();
        let outer = SERVING.replace(Some(*self));
        let _restore = Restore { own: self, outer };
        handler()
    }
}

impl Drop for Restore<'_> {
    fn drop(&mut self) {
        *self.own = SERVING.replace(self.outer).unwrap_or(*self.own);
        if self.own.has_masked_refusal {
            note_masked_refusal();
        }
    }
}

/// It is `false` if that is not known.
pub fn is_idempotent() -> bool {
    SERVING.get().is_some_and(|it| it.is_idempotent)
}

pub fn note_masked_refusal() {
    SERVING.set(SERVING.get().map(|it| Serving {
        has_masked_refusal: true,
        ..it
    }));
}
