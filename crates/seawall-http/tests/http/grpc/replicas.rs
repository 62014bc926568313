//! A channel to several servers.

use seawall::EndpointState;
use seawall_http::tonic_0_14::GrpcChannel;
use seawall_http::{ClientLayer, Connector, PerEndpoint};
use tonic::client::Grpc;
use tonic::transport::Channel;

use super::shop::Text;
use super::*;
use crate::replicas::{balanced, in_real_time, states};

fn to_each(layer: ClientLayer) -> Grpc<GrpcChannel<PerEndpoint<Channel>>> {
    Grpc::new(GrpcLayer::new(layer).per_endpoint(|endpoint| {
        Ok(Channel::from_shared(endpoint.name().to_owned())?
            .connect_with_connector_lazy(Connector::to(endpoint)))
    }))
}

async fn write(client: &mut Grpc<GrpcChannel<PerEndpoint<Channel>>>) -> String {
    client.ready().await.unwrap();
    soon(client.unary(tea(), WRITE.parse().unwrap(), Text))
        .await
        .unwrap()
        .into_inner()
}

#[tokio::test]
async fn a_dead_server_costs_no_call() {
    let (dead, shops) = (
        ClosedPort::new(),
        [(); 2].map(|()| Shop::start(|_| messages([Ok("7")]))),
    );
    let rig = balanced([&dead.url(), &shops[0].url, &shops[1].url]);
    let mut client = to_each(rig.layer());
    for _ in 0..40 {
        assert_eq!(write(&mut client).await, "7");
    }
    let calls = shops.map(|it| it.calls().len());
    assert!(
        calls[0] > 0 && calls[1] > 0 && calls[0] + calls[1] == 40 && rig.retries() == 0,
        "{calls:?}"
    );
}

#[tokio::test]
async fn the_health_service_takes_a_server_out() {
    let shops = ["\x08\x01", "\x08\x02"].map(|status| Shop::start(move |_| messages([Ok(status)])));
    let pipeline = in_real_time(shops.iter().map(|it| &it.url));
    let mut client = to_each(
        ClientLayer::new(pipeline.clone())
            .grpc_health_check("shop.Stock")
            .health_interval(ms(100)),
    );
    write(&mut client).await;
    until(|| states(&pipeline) == [EndpointState::InService, EndpointState::Unhealthy]).await;
    assert_eq!(shops[1].calls().pop().unwrap().0, "\n\nshop.Stock");
}

#[tokio::test]
async fn a_channel_to_one_server_is_not_taken_for_many() {
    let shop = Shop::start(|_| messages([Ok("7")]));
    let status = Client::new(&shop.url, balanced([&shop.url]).layer())
        .unary(WRITE, tea())
        .await
        .unwrap_err();
    assert!(
        status.message().contains("per_endpoint") && shop.calls().is_empty(),
        "{status:?}"
    );
}
