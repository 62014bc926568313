//! A real tonic service and its client, written as generated code would be, with text for messages.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use bytes::{Buf, BufMut};
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt, stream};
use seawall_http::tonic_0_14::{GrpcChannel, GrpcLayer};
use seawall_http::{ClientLayer, ServerLayer};
use tonic::client::Grpc;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::metadata::MetadataMap;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Request, Response, Result, Status, Streaming};
use tower::Layer;

use crate::support::{ClosedPort, soon};

#[derive(Clone, Copy)]
pub struct Text;

impl Codec for Text {
    type Encode = String;
    type Decode = String;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Text {
    type Item = String;
    type Error = Status;

    fn encode(&mut self, item: String, buffer: &mut EncodeBuf<'_>) -> Result<()> {
        buffer.put_slice(item.as_bytes());
        Ok(())
    }
}

impl Decoder for Text {
    type Item = String;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<String>> {
        Ok(String::from_utf8(buffer.copy_to_bytes(buffer.remaining()).into()).ok())
    }
}

pub type Messages = BoxStream<'static, Result<String>>;
pub type Answer = BoxFuture<'static, Result<Messages>>;

/// An error among the messages goes in the trailers.
pub fn messages(items: impl IntoIterator<Item = Result<&'static str>>) -> Answer {
    let items: Vec<_> = items
        .into_iter()
        .map(|item| item.map(str::to_owned))
        .collect();
    async { Ok(stream::iter(items).boxed()) }.boxed()
}

/// A status in the head, as a unary handler's error is.
pub fn refuse(status: Status) -> Answer {
    async { Err(status) }.boxed()
}

/// The first message of a call, and its metadata.
pub type Seen = (String, MetadataMap);

pub struct Shop {
    pub url: String,
    calls: Arc<Mutex<Vec<Seen>>>,
}

impl Shop {
    /// `script` is given the number of the call, from 0.
    pub fn start(script: impl Fn(usize) -> Answer + Send + Sync + 'static) -> Self {
        Self::behind(None, script)
    }

    pub fn guarded(
        layer: ServerLayer,
        script: impl Fn(usize) -> Answer + Send + Sync + 'static,
    ) -> Self {
        Self::behind(Some(layer), script)
    }

    fn behind(
        layer: Option<ServerLayer>,
        script: impl Fn(usize) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let (port, calls) = (ClosedPort::new(), Arc::<Mutex<Vec<Seen>>>::default());
        let shop = Self {
            url: port.url(),
            calls: Arc::clone(&calls),
        };
        let script = Arc::new(script);
        let method = tower::service_fn(move |mut request: Request<Streaming<String>>| {
            let (calls, script) = (Arc::clone(&calls), Arc::clone(&script));
            async move {
                let message = request.get_mut().message().await?.unwrap_or_default();
                let number = {
                    let mut calls = calls.lock().unwrap();
                    calls.push((message, request.metadata().clone()));
                    calls.len() - 1
                };
                script(number).await.map(Response::new)
            }
        });
        let service = tower::service_fn(move |request: http::Request<tonic::body::Body>| {
            let method = method.clone();
            async move {
                Ok::<_, Infallible>(
                    tonic::server::Grpc::new(Text)
                        .streaming(method, request)
                        .await,
                )
            }
        });
        let (server, incoming) = (Server::builder(), TcpIncoming::from(port.open()));
        match layer {
            Some(layer) => tokio::spawn(server.layer(layer).serve_with_incoming(service, incoming)),
            None => tokio::spawn(server.serve_with_incoming(service, incoming)),
        };
        shop
    }

    /// The values of a header, from the calls that had it.
    pub fn metadata(&self, name: &str) -> Vec<String> {
        let value = |(_, metadata): Seen| Some(metadata.get(name)?.to_str().unwrap().to_owned());
        self.calls().into_iter().filter_map(value).collect()
    }

    pub fn calls(&self) -> Vec<Seen> {
        self.calls.lock().unwrap().clone()
    }
}

pub struct Client(pub Grpc<GrpcChannel<Channel>>);

impl Client {
    pub fn new(url: &str, layer: ClientLayer) -> Self {
        let channel = Channel::from_shared(url.to_owned()).unwrap().connect_lazy();
        Self(Grpc::new(GrpcLayer::new(layer).layer(channel)))
    }

    pub async fn unary(&mut self, path: &'static str, request: Request<String>) -> Result<String> {
        self.0.ready().await?;
        Ok(soon(self.0.unary(request, path.parse().unwrap(), Text))
            .await?
            .into_inner())
    }

    pub async fn streaming<S>(
        &mut self,
        path: &'static str,
        request: Request<S>,
    ) -> Result<Streaming<String>>
    where
        S: futures_util::Stream<Item = String> + Send + 'static,
    {
        self.0.ready().await?;
        Ok(soon(self.0.streaming(request, path.parse().unwrap(), Text))
            .await?
            .into_inner())
    }
}
