//! A caller that goes through a pipeline and keeps its own figures.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use hyper::http::Extensions;
use reqwest::{Request, Response};
use seawall::Pipeline;
use seawall_http::reqwest_0_13::reqwest_middleware::{self, Middleware, Next};

use super::endpoint::{Endpoint, describe, is_failure};
use super::figures::{Fate, Figures};
use super::outage::Outage;
use super::pipelines::Guard;
use crate::target::Target;

pub struct Client {
    name: &'static str,
    pub pipeline: Pipeline,
    endpoint: Endpoint,
    observer: Observer,
}

/// Sees every attempt, as it sits between the pipeline and the network.
#[derive(Clone)]
struct Observer {
    outage: Option<Arc<Outage>>,
    figures: Arc<Mutex<Figures>>,
}

/// Whether a call has made any attempt. A rejection can also end a call that has.
#[derive(Clone, Default)]
struct HasTried(Arc<AtomicBool>);

impl Client {
    pub fn new(
        name: &'static str,
        Guard { pipeline, layer }: Guard,
        targets: Vec<Target>,
        outage: Option<Arc<Outage>>,
    ) -> anyhow::Result<Arc<Self>> {
        let figures = Arc::default();
        let observer = Observer { outage, figures };
        Ok(Arc::new(Self {
            name,
            endpoint: Endpoint::new(targets, &pipeline, layer, observer.clone())?,
            pipeline,
            observer,
        }))
    }

    pub fn name(&self) -> &str {
        self.name
    }

    pub fn figures(&self) -> MutexGuard<'_, Figures> {
        self.observer.figures()
    }

    /// Starts a call. It belongs to the phase of this moment, however late it is first polled.
    pub fn call(self: Arc<Self>) -> impl Future<Output = ()> {
        let started = Instant::now();
        let began_in_outage = self.observer.is_service_struggling();
        let outage_ended = (self.observer.outage.as_ref()).and_then(|outage| outage.ended());
        self.figures().start_call();
        async move {
            let has_tried = HasTried::default();
            let request = self.endpoint.get().with_extension(has_tried.clone());
            let fate = match request.send().await {
                Ok(response) if !is_failure(response.status()) => Fate::Succeeded,
                _ if has_tried.0.load(Relaxed) => Fate::Failed,
                _ => Fate::Rejected,
            };
            let mut figures = self.figures();
            figures.finish_call(fate, started.elapsed(), began_in_outage);
            if let (Fate::Succeeded, Some(ended)) = (fate, outage_ended) {
                figures.recovery.get_or_insert_with(|| ended.elapsed());
            }
        }
    }
}

impl Observer {
    fn figures(&self) -> MutexGuard<'_, Figures> {
        self.figures.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_service_struggling(&self) -> bool {
        (self.outage.as_ref()).is_some_and(|outage| outage.phase().is_struggling())
    }
}

#[async_trait::async_trait]
impl Middleware for Observer {
    /// Reads the whole answer within the attempt, without keeping it.
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<Response> {
        if let Some(HasTried(has_tried)) = extensions.get() {
            has_tried.store(true, Relaxed);
        }
        let is_in_outage = self.is_service_struggling();
        self.figures().start_request(is_in_outage);
        let result = async {
            let mut response = next.run(request, extensions).await?;
            while response.chunk().await?.is_some() {}
            Ok(response)
        };
        let result: reqwest_middleware::Result<_> = result.await;
        let mut figures = self.figures();
        match &result {
            Ok(response) => figures.answers.count(describe(response.status())),
            Err(error) if error.is_connect() => {
                figures.withdraw_request(is_in_outage, root_cause(error));
            }
            Err(error) => figures.answers.count(root_cause(error)),
        }
        result
    }
}

/// The innermost cause, which does not quote the URL.
fn root_cause(error: &reqwest_middleware::Error) -> String {
    let causes = anyhow::Chain::new(error).skip(1);
    causes
        .last()
        .map_or("no answer".to_owned(), ToString::to_string)
}
