//! Calls whose operation is handed its endpoint.

use super::Call;
use crate::engine::{Attempt, CallOptions, Flag};
use crate::model::{Connections, Error, Fault};
use crate::pipeline::Pipeline;

/// # Calling an endpoint
impl Pipeline {
    /// Like [`run`](Self::run), and hands each attempt the value for the endpoint that the
    /// [`Balancer`](crate::Balancer) has chosen.
    ///
    /// ```
    /// use seawall::{Balancer, Connections, PipelineSettings};
    ///
    /// # #[derive(Clone)] struct Pool;
    /// # impl Pool { fn lazy(_: &str) -> Self { Self } async fn count(self) -> std::io::Result<u32> { Ok(7) } }
    /// # futures::executor::block_on(async {
    /// let replicas = Balancer::builder().endpoints(["postgres://db-1/shop", "postgres://db-2/shop"]);
    /// let reads = PipelineSettings::standard().stage(replicas).build("reads")?;
    /// let pools = Connections::new(|endpoint| Pool::lazy(endpoint.name()));
    ///
    /// assert_eq!(reads.run_on(&pools, |pool| pool.count()).await?, 7);
    /// # anyhow::Ok(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// The operation's last error, or the rejection of a policy. That is
    /// [`Reason::NoEndpoint`](crate::Reason::NoEndpoint) if the pipeline has no balancer.
    pub fn run_on<C, F, T, E, Via>(
        &self,
        connections: &Connections<C>,
        mut operation: impl FnMut(C) -> F,
    ) -> impl Future<Output = Result<T, Error<E>>>
    where
        C: Clone + Send + Sync + 'static,
        F: Future<Output = Result<T, E>>,
        E: Fault<Via>,
    {
        self.prepare_on(connections, move |connection, _| operation(connection))
            .run()
    }

    /// Like [`run_on`](Self::run_on), for a blocking operation.
    ///
    /// # Errors
    ///
    /// As for `run_on`.
    pub fn call_on<C, T, E, Via>(
        &self,
        connections: &Connections<C>,
        mut operation: impl FnMut(C) -> Result<T, E>,
    ) -> Result<T, Error<E>>
    where
        C: Clone + Send + Sync + 'static,
        E: Fault<Via>,
    {
        self.prepare_on(connections, move |connection, _| operation(connection))
            .call()
    }

    /// Like [`prepare`](Self::prepare), for an operation as in [`run_on`](Self::run_on).
    pub fn prepare_on<C: Clone + Send + Sync + 'static, R>(
        &self,
        connections: &Connections<C>,
        mut operation: impl FnMut(C, Attempt) -> R,
    ) -> Call<'_, Self, impl FnMut(Attempt) -> R> {
        let options = CallOptions::DEFAULT.with(Flag::NeedsEndpoint);
        Call::new(self, options, move |attempt: Attempt| {
            let endpoint = attempt.endpoint().expect("it is not started without one");
            operation(connections.get(endpoint), attempt)
        })
    }
}
