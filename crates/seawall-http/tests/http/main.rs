//! The clients and servers, against real peers on loopback.
//!
//! Pipelines run on a sleepless clock, so waits take no time and a timeout fires only when a server's
//! script moves that clock.

mod reloads;
mod replicas;
mod support;

mod blocking;
mod chains;
mod cost;
mod fallbacks;
mod faults;
mod files;
mod grpc;
mod handlers;
mod http2;
mod java_classes;
mod keys;
mod logs;
mod quotas;
mod redirects;
mod request_bodies;
mod response_bodies;
mod rules;
mod scenarios;
mod serving;
mod settings;
mod slow_peers;
mod tower_services;
mod writes;
