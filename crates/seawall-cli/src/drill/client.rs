//! A caller that goes through a pipeline and keeps its own figures.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use reqwest::StatusCode;
use seawall::Pipeline;

use super::endpoint::{Endpoint, Failure, describe};
use super::figures::{Fate, Figures};
use super::outage::Outage;

pub struct Client {
    pub pipeline: Pipeline,
    endpoint: Endpoint,
    outage: Option<Arc<Outage>>,
    figures: Mutex<Figures>,
}

impl Client {
    pub fn new(pipeline: Pipeline, endpoint: Endpoint, outage: Option<Arc<Outage>>) -> Arc<Self> {
        Arc::new(Self {
            pipeline,
            endpoint,
            outage,
            figures: Mutex::default(),
        })
    }

    pub fn name(&self) -> &str {
        self.pipeline.name()
    }

    pub fn figures(&self) -> MutexGuard<'_, Figures> {
        self.figures.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a call. It belongs to the phase of this moment, however late it is first polled.
    pub fn call(self: Arc<Self>) -> impl Future<Output = ()> {
        let started = Instant::now();
        let began_in_outage = self.is_service_struggling();
        let outage_ended = self.outage.as_ref().and_then(|outage| outage.ended());
        self.figures().start_call();
        async move {
            let call = self.pipeline.prepare(|_| self.request());
            let call = call.classify(|result| result.as_ref().err().map(Failure::verdict));
            let fate = match call.run().await {
                Ok(_) => Fate::Succeeded,
                Err(error) if error.attempts() == 0 => Fate::Rejected,
                Err(_) => Fate::Failed,
            };
            let mut figures = self.figures();
            figures.finish_call(fate, started.elapsed(), began_in_outage);
            if let (Fate::Succeeded, Some(ended)) = (fate, outage_ended) {
                figures.recovery.get_or_insert_with(|| ended.elapsed());
            }
        }
    }

    async fn request(&self) -> Result<StatusCode, Failure> {
        self.figures().start_request(self.is_service_struggling());
        let result = self.endpoint.get().await;
        self.figures().finish_request(match &result {
            Ok(status) => describe(*status),
            Err(failure) => failure.to_string(),
        });
        result
    }

    fn is_service_struggling(&self) -> bool {
        (self.outage.as_ref()).is_some_and(|outage| outage.phase().is_struggling())
    }
}
