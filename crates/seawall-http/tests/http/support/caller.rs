//! One way to send a request through either client.

use std::io;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use seawall_http::reqwest_0_13::client_with;
use seawall_http::reqwest_0_13::reqwest_middleware::ClientWithMiddleware;
use seawall_http::{ClientLayer, ClientService, Overrides, RequestBody};
use tower::{BoxError, Layer, ServiceExt};

use super::soon;

pub type AnyBody = BoxBody<Bytes, BoxError>;
pub type Answered = Result<Response<AnyBody>, BoxError>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Via {
    Reqwest,
    Hyper,
}

pub fn both_clients() -> impl Iterator<Item = Via> {
    [Via::Reqwest, Via::Hyper]
        .into_iter()
        .inspect(|via| println!("with {via:?}"))
}

pub enum Caller {
    Reqwest(ClientWithMiddleware),
    Hyper(Box<ClientService<Client<HttpConnector, RequestBody>>>),
}

pub fn install_tls() {
    #[allow(deprecated, reason = "it is the provider that builds without cmake")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

pub fn reqwest_builder() -> reqwest::ClientBuilder {
    install_tls();
    reqwest::Client::builder().no_proxy().tls_certs_only([])
}

pub fn reqwest_client(layer: impl Into<ClientLayer>) -> ClientWithMiddleware {
    client_with(layer, reqwest_builder()).unwrap()
}

impl Via {
    pub fn caller(self, layer: ClientLayer) -> Caller {
        self.build(layer, false)
    }

    pub fn http2_caller(self, layer: ClientLayer) -> Caller {
        self.build(layer, true)
    }

    fn build(self, layer: ClientLayer, is_http2: bool) -> Caller {
        match self {
            Self::Reqwest if is_http2 => Caller::Reqwest(
                client_with(layer, reqwest_builder().http2_prior_knowledge()).unwrap(),
            ),
            Self::Reqwest => Caller::Reqwest(reqwest_client(layer)),
            Self::Hyper => {
                let client = Client::builder(TokioExecutor::new())
                    .http2_only(is_http2)
                    .build_http();
                Caller::Hyper(Box::new(layer.layer(client)))
            }
        }
    }
}

pub fn get(url: &str) -> http::request::Builder {
    Request::get(url)
}

pub fn post(url: &str) -> http::request::Builder {
    Request::post(url)
}

/// A body of unknown length that makes its reader wait before each chunk.
pub fn trickle(chunks: &[Result<&'static str, io::ErrorKind>]) -> AnyBody {
    let frames = stream::iter(chunks.to_vec()).then(async |chunk| {
        tokio::task::yield_now().await;
        Ok(Frame::data(Bytes::from(chunk.map_err(io::Error::from)?)))
    });
    BoxBody::new(StreamBody::new(frames))
}

impl Caller {
    pub async fn send(&self, request: http::request::Builder) -> Answered {
        self.send_bytes(request, Bytes::new()).await
    }

    pub async fn send_bytes(
        &self,
        request: http::request::Builder,
        body: impl Into<Bytes>,
    ) -> Answered {
        let body = body.into();
        match self {
            Self::Reqwest(_) => self.execute(request.body(body.into())?).await,
            Self::Hyper(_) => {
                self.send_stream(request, Full::new(body).map_err(Into::into).boxed())
                    .await
            }
        }
    }

    pub async fn send_stream(&self, request: http::request::Builder, body: AnyBody) -> Answered {
        match self {
            Self::Reqwest(_) => self.execute(request.body(reqwest::Body::wrap(body))?).await,
            Self::Hyper(client) => {
                let response = soon(client.clone().oneshot(request.body(body)?)).await?;
                Ok(response.map(BodyExt::boxed))
            }
        }
    }

    async fn execute(&self, mut request: Request<reqwest::Body>) -> Answered {
        let Self::Reqwest(client) = self else {
            unreachable!()
        };
        let mut extensions = http::Extensions::new();
        if let Some(overrides) = request.extensions_mut().remove::<Overrides>() {
            extensions.insert(overrides);
        }
        let response = client.execute_with_extensions(request.try_into()?, &mut extensions);
        let response = Response::from(soon(response).await?);
        Ok(response.map(|body| body.map_err(Into::into).boxed()))
    }
}

pub async fn text(response: Response<AnyBody>) -> Result<String, BoxError> {
    let body = soon(response.into_body().collect()).await?.to_bytes();
    Ok(String::from_utf8(body.into())?)
}

pub fn status(answered: Answered) -> u16 {
    answered.unwrap().status().as_u16()
}

pub fn fault<T: std::fmt::Debug>(result: Result<T, BoxError>) -> seawall_http::TransportFault {
    seawall_http::TransportFault::of(&*result.unwrap_err())
}

pub fn reason<T>(result: Result<T, BoxError>) -> Option<seawall::Reason> {
    Some(seawall_http::rejection(&*result.err()?)?.reason())
}
