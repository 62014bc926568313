//! A `&mut` that each attempt borrows in turn.
//!
//! A closure cannot return a future that borrows from the closure itself. So the reference is moved
//! into each attempt, and finds its way back when that attempt ends or is dropped.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use crate::base::Mutex;

/// The `&mut S` of [`run_mut`](crate::Pipeline::run_mut), for one attempt. It dereferences to the `S`.
#[derive(Debug)]
pub struct Lent<'a, S: ?Sized> {
    /// Taken only as it is dropped.
    value: Option<&'a mut S>,
    home: Arc<Mutex<Option<&'a mut S>>>,
}

/// Gives what lends `value` out each time that it is called.
pub(super) fn lender<'a, S: ?Sized>(value: &'a mut S) -> impl FnMut() -> Lent<'a, S> {
    let home = Arc::new(Mutex::new(Some(value)));
    move || {
        let value = home.lock().take();
        assert!(
            value.is_some(),
            "an earlier attempt has kept what it was lent"
        );
        let home = Arc::clone(&home);
        Lent { value, home }
    }
}

impl<S: ?Sized> Deref for Lent<'_, S> {
    type Target = S;

    fn deref(&self) -> &S {
        self.value.as_deref().expect("it has not been dropped")
    }
}

impl<S: ?Sized> DerefMut for Lent<'_, S> {
    fn deref_mut(&mut self) -> &mut S {
        self.value.as_deref_mut().expect("it has not been dropped")
    }
}

impl<S: ?Sized> Drop for Lent<'_, S> {
    fn drop(&mut self) {
        *self.home.lock() = self.value.take();
    }
}
