//! Passwords and TLS.

use std::fs;
use std::sync::{Arc, Mutex};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use seawall::{Bulkhead, Cache, Pipeline};
use seawall_redis::{RedisStore, RedisStoreSettings};

use crate::support::*;

fn refusal(settings: RedisStoreSettings) -> String {
    let error = settings
        .timeout(PATIENCE)
        .build()
        .unwrap()
        .ping_blocking(PATIENCE)
        .unwrap_err();
    format!("{error} {error:?}")
}

#[track_caller]
fn assert_works(settings: RedisStoreSettings, name: &str) {
    let store = settings.timeout(PATIENCE).build().unwrap();
    pollster::block_on(store.ping(PATIENCE)).unwrap();
    let limiter = quota(2).shared(&store).build(name).unwrap();
    assert_eq!(admitted(&limiter, 3), 2);
    assert!(is_whole(limiter.metrics().fleet, 1));
}

#[test]
#[ignore = "starts redis-server"]
fn a_password_can_be_in_the_url_or_beside_it() {
    let server = Server::with(|| "--requirepass p@ss/w#rd".into());
    let url = |login: &str| format!("redis://{login}127.0.0.1:{}/3", server.port);
    assert_works(RedisStore::builder(&url(":p%40ss%2Fw%23rd@")), "encoded");
    assert_works(
        RedisStore::builder(&url(":outdated@")).password("p@ss/w#rd"),
        "beside",
    );

    assert!(
        refusal(RedisStore::builder(&url("")))
            .to_lowercase()
            .contains("auth")
    );
    let wrong = refusal(RedisStore::builder(&url(":hunter2@")));
    assert!(
        wrong.contains("WRONGPASS") && !wrong.contains("hunter2"),
        "{wrong}"
    );
}

#[test]
#[ignore = "starts redis-server"]
fn the_documented_permissions_are_enough() {
    let server = Server::start();
    let store = server.restrict().build().unwrap();
    let pipeline = Pipeline::builder()
        .stage(touchy(AGES).shared(&store))
        .stage(quota(2).shared(&store))
        .stage(seawall::Stage::labelled(
            "smooth",
            quota(2).smooth_burst(1).shared(&store),
        ))
        .stage(Bulkhead::builder().shared(&store));
    let pipeline = pipeline.build("partner").unwrap();
    assert!(pipeline.call(succeed).is_ok());
    pipeline.circuit_breaker().unwrap().reset();
    eventually(|| server.ask("EXISTS seawall:v1:{breaker:partner}:order"));
    assert!(
        pipeline
            .policies()
            .iter()
            .all(|it| it.fleet().unwrap().outages == 0)
    );
}

#[test]
#[ignore = "starts redis-server"]
fn a_server_that_quotes_the_password_does_not_get_it_into_an_error() {
    let server = Server::with(|| "--rename-command AUTH other".into());
    // The server cuts a long quotation short, and puts spaces for line breaks.
    for password in ["hunter2", &"hunter2".repeat(30), "hunter2\n", "hunter2\"\\"] {
        let error = refusal(server.settings().password(password));
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
#[ignore = "starts redis-server"]
fn no_event_quotes_a_password_or_a_cached_value() {
    // Each server quotes the arguments of the command that it no longer knows.
    for options in [
        "--rename-command AUTH other",
        "--requirepass hunter2 --rename-command EVALSHA other",
    ] {
        let server = Server::with(|| options.into());
        let store = server.settings().password("hunter2").build().unwrap();
        let limiter = quota(2).build("partner").unwrap();
        let cache = Cache::builder().store_timeout(PATIENCE);
        let cache = cache.store(store.cache("tokens")).build("tokens").unwrap();
        let heard = Arc::new(Mutex::new(Vec::new()));
        let _subscriptions = [limiter.events(), cache.events()].map(|events| {
            let heard = Arc::clone(&heard);
            events.subscribe(move |event| heard.lock().unwrap().push(event.to_string()))
        });
        let shared = limiter.settings().shared(&store);
        limiter.reconfigure(shared).unwrap();
        let secret = "hunter2".to_owned();
        cache.call(&secret, || Ok::<_, ()>(secret.clone())).unwrap();

        let degraded = format!("the store at {store} failed: it answered ERR");
        let is_degraded = |line: &String| line.contains("alone") && line.ends_with(&degraded);
        eventually(|| heard.lock().unwrap().iter().any(is_degraded));
        let heard = heard.lock().unwrap().join("\n");
        assert!(heard.contains("unknown command"), "{heard}");
        assert!(!heard.contains("hunter2"), "{heard}");
    }
}

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
            .distinguished_name
            .push(DnType::CommonName, "authority");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// A certificate and its key.
    fn issue(&self, name: &str) -> (String, String) {
        let (params, key) = (
            CertificateParams::new([name.into()]),
            KeyPair::generate().unwrap(),
        );
        (
            params.unwrap().signed_by(&key, &self.0).unwrap().pem(),
            key.serialize_pem(),
        )
    }
}

#[test]
#[ignore = "starts redis-server"]
fn tls_checks_the_server_and_can_prove_the_client() {
    #[allow(deprecated, reason = "it has no post-quantum key exchange")]
    rustls::crypto::ring::default_provider()
        .install_default()
        .unwrap();
    let (authority, folder) = (Authority::new(), tempfile::tempdir().unwrap());
    let (certificate, key) = authority.issue("127.0.0.1");
    let files = [
        ("ca-cert", authority.0.pem()),
        ("cert", certificate),
        ("key", key),
    ];
    let files = files.map(|(name, pem)| {
        fs::write(folder.path().join(name), pem).unwrap();
        format!("--tls-{name}-file {} ", folder.path().join(name).display())
    });
    let mut port = 0;
    let server = Server::with(|| {
        port = free_port();
        format!("--tls-port {port} {}", files.concat())
    });
    let anonymous = RedisStore::builder(&format!("rediss://127.0.0.1:{port}"));
    let (certificate, key) = authority.issue("client");
    let known = anonymous.clone().client_certificate(certificate, key);

    assert_works(known.clone().root_certificates(authority.0.pem()), "mutual");
    assert!(refusal(known.root_certificates(Authority::new().0.pem())).contains("certificate"));
    let anonymous = anonymous.root_certificates(authority.0.pem());
    refusal(anonymous.clone());
    server.ask::<()>("CONFIG SET tls-auth-clients no");
    assert_works(anonymous, "one-way");
}

#[test]
#[ignore = "starts redis-server"]
fn the_documented_permissions_reach_a_numbered_database() {
    let server = Server::start();
    let _rights = server.restrict();
    let url = format!("redis://fleet:secret@127.0.0.1:{}/3", server.port);
    assert_works(RedisStore::builder(&url), "partner");
}
