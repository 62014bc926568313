//! Only on Linux does `SSL_CERT_FILE` replace the platform's roots.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::{finish, seawall};
use crate::server::{Server, answer};

#[test]
fn https_works_with_a_trusted_certificate_and_fails_with_any_other() {
    let generate = || rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (ours, another) = (generate(), generate());
    let key = PrivatePkcs8KeyDer::from(ours.signing_key.serialize_der());
    #[allow(
        deprecated,
        reason = "a server with other cryptography than the client's"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![ours.cert.der().clone()], key.into());
    let config = Arc::new(config.unwrap());
    let server = Server::behind(
        move |tcp| StreamOwned::new(ServerConnection::new(Arc::clone(&config)).unwrap(), tcp),
        |_, stream| answer(stream, "200 OK"),
    );

    let trusting = |root: &rcgen::Certificate| {
        let name = format!("root-{}.pem", server.address.port());
        let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        fs::write(&file, root.pem()).unwrap();
        let mut command = seawall(&format!("drill --url https://{} --calls 2", server.address));
        let run = finish(command.env("SSL_CERT_FILE", &file));
        fs::remove_file(file).unwrap();
        run
    };
    assert_eq!(trusting(&ours.cert).row("succeeded"), ["2"]);
    let untrusted = trusting(&another.cert);
    assert_eq!(untrusted.row("failed"), ["2"]);
    assert_eq!(untrusted.row("Requests sent"), ["0"]);
    // A bad certificate will not get better, so it is not retried.
    assert_eq!(untrusted.row("invalid peer certificate"), ["2"]);
    assert_eq!(server.requests().len(), 2);
}
