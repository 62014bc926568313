//! The ways to make a call, which every policy and the pipeline share.

use super::lent::lender;
use super::{Call, Lent, Permit, ready};
use crate::engine::{
    Attempt, CallFuture, CallOptions, Callbacks, Flag, NoOptions, StageList, Stop, blocking,
};
use crate::model::{Error, Fault, Rejection};
use crate::pipeline::Pipeline;
use crate::policies::{CustomGate, each_policy};

macro_rules! verbs {
    ($stages:ty) => {
        /// # Making calls
        impl $stages {
            /// Calls a blocking operation. See [`Call::call`].
            ///
            /// # Errors
            ///
            /// The operation's last error, or the rejection of a policy.
            #[inline]
            pub fn call<T, E: Fault<Via>, Via>(
                &self,
                operation: impl FnMut() -> Result<T, E>,
            ) -> Result<T, Error<E>> {
                blocking::call(self, CallOptions::BLOCKING, Callbacks::plain(operation))
            }

            /// Like [`call`](Self::call), for an operation that this call must not repeat.
            ///
            /// # Errors
            ///
            /// The operation's error, or the rejection of a policy.
            #[inline]
            pub fn call_once<T, E: Fault<Via>, Via>(
                &self,
                operation: impl FnOnce() -> Result<T, E>,
            ) -> Result<T, Error<E>> {
                self.prepare_once(move |_| operation()).call()
            }

            /// Runs an async operation. See [`Call::run`].
            ///
            /// # Errors
            ///
            /// The operation's last error, or the rejection of a policy.
            #[inline]
            pub fn run<F, T, E, Via>(
                &self,
                operation: impl FnMut() -> F,
            ) -> impl Future<Output = Result<T, Error<E>>>
            where
                F: Future<Output = Result<T, E>>,
                E: Fault<Via>,
            {
                CallFuture::new(self, NoOptions, Callbacks::plain(operation))
            }

            /// Like [`run`](Self::run), for an operation that this call must not repeat.
            ///
            /// # Errors
            ///
            /// The operation's error, or the rejection of a policy.
            #[inline]
            pub fn run_once<F, T, E, Via>(
                &self,
                operation: impl FnOnce() -> F,
            ) -> impl Future<Output = Result<T, Error<E>>>
            where
                F: Future<Output = Result<T, E>>,
                E: Fault<Via>,
            {
                self.prepare_once(move |_| operation()).run()
            }

            /// Like [`run`](Self::run), for an operation that needs `&mut` something, such as a connection
            /// or `self`. Each attempt is [lent](Lent) it in turn, so the call is never hedged.
            ///
            /// ```no_run
            /// # struct Connection;
            /// # impl Connection { async fn query(&mut self, _: &str) -> std::io::Result<u32> { Ok(7) } }
            /// # async fn count(database: &seawall::Pipeline, connection: &mut Connection, sql: &str) -> anyhow::Result<u32> {
            /// let rows = database.run_mut(connection, async |mut connection| connection.query(sql).await).await?;
            /// # Ok(rows) }
            /// ```
            ///
            /// An attempt that times out is dropped halfway, and the next gets the value as that left it.
            ///
            /// # Errors
            ///
            /// The operation's last error, or the rejection of a policy.
            ///
            /// # Panics
            ///
            /// If an attempt is to start while an earlier one's `Lent` has not been dropped.
            pub fn run_mut<'s, S: ?Sized, F, T, E, Via>(
                &self,
                value: &'s mut S,
                mut operation: impl FnMut(Lent<'s, S>) -> F,
            ) -> impl Future<Output = Result<T, Error<E>>>
            where
                F: Future<Output = Result<T, E>>,
                E: Fault<Via>,
            {
                self.prepare_mut(value, move |value, _| operation(value))
                    .run()
            }

            /// Like [`prepare`](Self::prepare), for an operation as in [`run_mut`](Self::run_mut).
            pub fn prepare_mut<'s, S: ?Sized, R>(
                &self,
                value: &'s mut S,
                mut operation: impl FnMut(Lent<'s, S>, Attempt) -> R,
            ) -> Call<'_, Self, impl FnMut(Attempt) -> R> {
                let (mut lend, options) =
                    (lender(value), CallOptions::DEFAULT.with(Flag::Sequential));
                Call::new(self, options, move |attempt| operation(lend(), attempt))
            }

            /// Starts a call that has a classifier, a deadline, a priority or a fallback of its own.
            /// The operation may be blocking or async.
            #[inline]
            pub fn prepare<O, R>(&self, operation: O) -> Call<'_, Self, O>
            where
                O: FnMut(Attempt) -> R,
            {
                Call::new(self, CallOptions::DEFAULT, operation)
            }

            /// Like [`prepare`](Self::prepare), for an operation that this call must not repeat.
            #[inline]
            pub fn prepare_once<R>(
                &self,
                operation: impl FnOnce(Attempt) -> R,
            ) -> Call<'_, Self, impl FnMut(Attempt) -> R> {
                let mut operation = Some(operation);
                let once = move |attempt| operation.take().expect("no stage repeats it")(attempt);
                Call::new(self, CallOptions::ONCE, once)
            }
        }
    };
}

macro_rules! permits {
    ($stages:ty) => {
        /// # Taking permits
        impl $stages {
            /// Takes a [`Permit`] if that needs no wait. A shared limit may still
            /// have to ask its store, and blocks for at most the store's timeout.
            ///
            /// # Errors
            ///
            /// The rejection of the policy that refused.
            pub fn try_acquire(&self) -> Result<Permit, Rejection> {
                Permit::take_blocking(self, false)
            }

            /// Takes a [`Permit`], waiting as long as the settings and the current
            /// deadline allow. Dropping the future gives up its place.
            ///
            /// # Errors
            ///
            /// The rejection of the policy that refused.
            pub async fn acquire(&self) -> Result<Permit, Rejection> {
                Permit::take(self).await
            }

            /// Like [`acquire`](Self::acquire), and blocks this thread.
            ///
            /// # Errors
            ///
            /// The rejection of the policy that refused.
            pub fn acquire_blocking(&self) -> Result<Permit, Rejection> {
                Permit::take_blocking(self, true)
            }

            /// Waits until a call would be admitted at once, and takes nothing. A consumer does so before
            /// it fetches its next message. Another caller may still get there first.
            ///
            /// It waits for breakers, limiters, bulkheads, pools, adaptive limits, and a provider's pause
            /// of the calls that have no scope. It does not ask a gate or a fleet's store, and has no deadline.
            pub async fn ready(&self) {
                ready::wait(self, || self.events()).await;
            }

            /// Like [`ready`](Self::ready), and blocks this thread. Returns `false` if `stop` is requested first.
            #[must_use = "the wait may have ended because of the stop"]
            pub fn ready_blocking(&self, stop: &Stop) -> bool {
                self.owner()
                    .clock
                    .block_for(stop.interrupt(self.ready()))
                    .is_some()
            }
        }
    };
}

macro_rules! verbs_of_each {
    ($($accessor:ident: $handle:ident($settings:ident) $(with $permits:ident)?,)*) => {$(
        verbs!(crate::policies::$handle);
        $($permits!(crate::policies::$handle);)?
    )*};
}

each_policy!(verbs_of_each);
verbs!(CustomGate);
permits!(CustomGate);
verbs!(Pipeline);
permits!(Pipeline);
