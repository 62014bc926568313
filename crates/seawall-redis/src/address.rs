//! Where the servers are and how to log in, and messages about them that keep the password out.

use std::fmt;

use redis::io::tcp::TcpSettings;
use redis::{
    Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo, ErrorKind, IntoConnectionInfo,
    RedisConnectionInfo, RedisError, RedisResult, TlsCertificates,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::settings::Secret;
use crate::{RedisStoreSettings, StoreError};

pub(crate) struct Addresses {
    /// There is at least one.
    pub seeds: Vec<Seed>,
    pub sentinel_primary: Option<String>,
    pub certificates: Option<TlsCertificates>,
}

/// A server to start from.
pub(crate) struct Seed {
    pub client: Client,
    /// The login and the database for the server that holds the keys, which a Sentinel does not.
    pub login: RedisConnectionInfo,
}

impl Addresses {
    pub fn new(settings: &RedisStoreSettings) -> Result<Self, StoreError> {
        let certificates = certificates(settings);
        // Text that holds no certificate would be taken as trusting nobody.
        if let Some(Secret(pem)) = &settings.root_certificates
            && CertificateDer::from_pem_slice(pem).is_err()
        {
            return Err(StoreError::invalid(
                "root_certificates",
                "must hold a certificate as PEM",
            ));
        }
        let open = |(index, Secret(url)): (usize, &Secret<String>)| {
            let setting = if index == 0 { "url" } else { "seed" };
            let server = parse(setting, url)?;
            let login = with_login(server.redis_settings().clone(), settings);
            let own_login = match settings.sentinel_primary {
                Some(_) => server.redis_settings().clone().set_db(0),
                None => login.clone(),
            };
            // Some proxies close the connection at the command that names the client's library.
            let server = server.set_redis_settings(own_login.set_skip_set_lib_name());
            let is_encrypted = matches!(server.addr(), ConnectionAddr::TcpTls { .. });
            if !is_encrypted && certificates.is_some() {
                return Err(StoreError::invalid(
                    setting,
                    "must start with rediss:// to use certificates",
                ));
            } else if is_encrypted && CryptoProvider::get_default().is_none() {
                let need = "asks for TLS, so the program has to call rustls's \
                            `CryptoProvider::install_default` first";
                return Err(StoreError::invalid(setting, need));
            }
            let client = client(server, certificates.clone());
            let client = client
                .map_err(|error| StoreError::new(format_args!("cannot set up TLS: {error}")))?;
            Ok(Seed { client, login })
        };
        let seeds = settings
            .urls
            .iter()
            .enumerate()
            .map(open)
            .collect::<Result<_, _>>()?;
        Ok(Self {
            seeds,
            sentinel_primary: settings.sentinel_primary.clone(),
            certificates,
        })
    }

    pub fn servers(&self) -> impl Iterator<Item = &ConnectionInfo> {
        self.seeds
            .iter()
            .map(|seed| seed.client.get_connection_info())
    }

    pub fn failure(&self, cause: impl fmt::Display) -> StoreError {
        StoreError::new(format_args!("the store at {self} failed: {cause}"))
    }

    /// The error's summary has only a reply's code, a socket's error or the kind of fault. A
    /// server's own words may quote the command, with its password or its cached value.
    pub fn error(&self, cause: &RedisError) -> StoreError {
        let is_code = |code: &&str| code.bytes().all(|byte| byte.is_ascii_uppercase());
        let mut error = match cause.code().filter(is_code) {
            Some(code) => self.failure(format_args!("it answered {code}")),
            None if cause.is_io_error() && cause.detail().is_none() => self.failure(cause),
            None => self.failure(cause.category()),
        };
        // These two quote the reply, which may be a cached value.
        if ![ErrorKind::Parse, ErrorKind::UnexpectedReturnType].contains(&cause.kind()) {
            error.detail = cause.detail().map(|detail| self.without_arguments(detail));
        }
        error
    }

    /// Redis quotes the arguments of a command that it does not know, such as the one that logs
    /// in. It shortens and alters them, so looking for the password would not be enough.
    fn without_arguments(&self, reply: &str) -> String {
        let end = reply.find(", with args beginning with");
        let reply = reply[..end.unwrap_or(reply.len())].to_owned();
        (self.servers().map(ConnectionInfo::redis_settings))
            .chain(self.seeds.iter().map(|seed| &seed.login))
            .filter_map(RedisConnectionInfo::password)
            .filter(|password| !password.is_empty())
            .fold(reply, |reply, password| reply.replace(password, "<hidden>"))
    }
}

impl fmt::Display for Addresses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.servers().enumerate().try_for_each(|(index, server)| {
            write!(f, "{}{}", if index == 0 { "" } else { ", " }, server.addr())
        })
    }
}

pub(crate) fn tcp_settings() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

/// The error does not quote the URL, since no part of a malformed one is known to be harmless.
fn parse(setting: &'static str, url: &str) -> Result<ConnectionInfo, StoreError> {
    // A raw `#` or `?` in a password ends the host early, and leaves the password in its place.
    let is_whole = |url: &_| {
        redis::parse_redis_url(url).is_some_and(|url| {
            let is_tcp = url.has_host();
            url.fragment().is_none() && !(is_tcp && url.query().unwrap_or("").contains('@'))
        })
    };
    let server = url.into_connection_info().ok().filter(|_| is_whole(url));
    let form = "must look like redis://[user:password@]host[:port][/database], with rediss:// for \
                TLS and any punctuation in the password percent-encoded";
    let server = server.ok_or_else(|| StoreError::invalid(setting, form))?;
    Ok(server.set_tcp_settings(tcp_settings()))
}

pub(crate) fn client(
    server: ConnectionInfo,
    certificates: Option<TlsCertificates>,
) -> RedisResult<Client> {
    match certificates {
        Some(certificates) => Client::build_with_tls(server, certificates),
        None => Client::open(server),
    }
}

fn with_login(
    mut login: RedisConnectionInfo,
    settings: &RedisStoreSettings,
) -> RedisConnectionInfo {
    if let Some(username) = &settings.username {
        login = login.set_username(username);
    }
    if let Some(Secret(password)) = &settings.password {
        login = login.set_password(password);
    }
    login
}

fn certificates(settings: &RedisStoreSettings) -> Option<TlsCertificates> {
    let root_cert = settings.root_certificates.clone().map(|Secret(pem)| pem);
    let client_tls = settings.client_certificate.clone();
    let client_tls = client_tls.map(|Secret((client_cert, client_key))| ClientTlsConfig {
        client_cert,
        client_key,
    });
    (root_cert.is_some() || client_tls.is_some()).then_some(TlsCertificates {
        client_tls,
        root_cert,
    })
}
