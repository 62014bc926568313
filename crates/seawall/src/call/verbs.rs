//! The ways to make a call, which every policy and the pipeline share.

macro_rules! verbs {
    ($guard:ty) => {
        /// # Making calls
        impl $guard {
            /// Calls a blocking operation. See [`Call::call`](crate::Call::call).
            ///
            /// # Errors
            ///
            /// The operation's last error, or the rejection of a policy.
            #[inline]
            pub fn call<T, E: $crate::Fault<Via>, Via>(
                &self,
                operation: impl FnMut() -> Result<T, E>,
            ) -> Result<T, $crate::Error<E>> {
                $crate::engine::call(
                    self,
                    $crate::engine::CallOptions::BLOCKING,
                    $crate::engine::Callbacks::plain(operation),
                )
            }

            /// Like [`call`](Self::call), for an operation that must not be repeated.
            ///
            /// # Errors
            ///
            /// The operation's error, or the rejection of a policy.
            #[inline]
            pub fn call_once<T, E: $crate::Fault<Via>, Via>(
                &self,
                operation: impl FnOnce() -> Result<T, E>,
            ) -> Result<T, $crate::Error<E>> {
                self.prepare_once(move |_| operation()).call()
            }

            /// Runs an async operation. See [`Call::run`](crate::Call::run).
            ///
            /// # Errors
            ///
            /// The operation's last error, or the rejection of a policy.
            #[inline]
            pub fn run<F, T, E, Via>(
                &self,
                operation: impl FnMut() -> F,
            ) -> impl Future<Output = Result<T, $crate::Error<E>>>
            where
                F: Future<Output = Result<T, E>>,
                E: $crate::Fault<Via>,
            {
                $crate::engine::CallFuture::new(
                    self,
                    $crate::engine::CallOptions::DEFAULT,
                    $crate::engine::Callbacks::plain(operation),
                )
            }

            /// Like [`run`](Self::run), for an operation that must not be repeated.
            ///
            /// # Errors
            ///
            /// The operation's error, or the rejection of a policy.
            #[inline]
            pub fn run_once<F, T, E, Via>(
                &self,
                operation: impl FnOnce() -> F,
            ) -> impl Future<Output = Result<T, $crate::Error<E>>>
            where
                F: Future<Output = Result<T, E>>,
                E: $crate::Fault<Via>,
            {
                self.prepare_once(move |_| operation()).run()
            }

            /// Starts a call that has a classifier, a deadline, a priority or a fallback of its own.
            /// The operation may be blocking or async.
            #[inline]
            pub fn prepare<O, R>(&self, operation: O) -> $crate::Call<'_, Self, O>
            where
                O: FnMut($crate::Attempt) -> R,
            {
                $crate::Call::new(self, $crate::engine::CallOptions::DEFAULT, operation)
            }

            /// Like [`prepare`](Self::prepare), for an operation that must not be repeated.
            #[inline]
            pub fn prepare_once<R>(
                &self,
                operation: impl FnOnce($crate::Attempt) -> R,
            ) -> $crate::Call<'_, Self, impl FnMut($crate::Attempt) -> R> {
                let mut operation = Some(operation);
                let once = move |attempt| operation.take().expect("no stage repeats it")(attempt);
                $crate::Call::new(self, $crate::engine::CallOptions::ONCE, once)
            }
        }
    };
}

macro_rules! permit_verbs {
    ($guard:ty) => {
        /// # Taking permits
        impl $guard {
            /// Takes a [`Permit`](crate::Permit) if that needs no wait. A shared limit may still
            /// have to ask its store, and blocks for at most the store's timeout.
            ///
            /// # Errors
            ///
            /// The rejection of the policy that refused.
            pub fn try_acquire(&self) -> Result<$crate::Permit, $crate::Rejection> {
                $crate::Permit::take_blocking(self, false)
            }

            /// Takes a [`Permit`](crate::Permit), waiting as long as the settings and the current
            /// deadline allow. Dropping the future gives up its place.
            ///
            /// # Errors
            ///
            /// The rejection of the policy that refused.
            pub async fn acquire(&self) -> Result<$crate::Permit, $crate::Rejection> {
                $crate::Permit::take(self).await
            }

            /// Like [`acquire`](Self::acquire), and blocks this thread.
            ///
            /// # Errors
            ///
            /// The rejection of the policy that refused.
            pub fn acquire_blocking(&self) -> Result<$crate::Permit, $crate::Rejection> {
                $crate::Permit::take_blocking(self, true)
            }
        }
    };
}

pub(crate) use {permit_verbs, verbs};
