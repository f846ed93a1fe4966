//! From an endpoint to an open stream and the packet that logs in.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rumqttc::{Connect, LastWill, Login, QoS};
use rustls::pki_types::ServerName;
use rustls::{CertificateError, ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::Options;
use crate::config::{ClientTls, Endpoint};
use crate::io::tls::{Stream, certificates, crypto_provider, private_key, unusable};

pub(super) struct Dialled {
    pub stream: Box<dyn Stream>,
    /// The socket under `stream`, for its options.
    pub socket: OwnedFd,
    pub connect: Connect,
}

const KEEP_ALIVE_SECONDS: u16 = 30;

/// Reads the endpoint's password and certificates, so that a mistake in them fails the start
/// and is not retried for ever.
pub fn verify(endpoint: &Endpoint) -> io::Result<()> {
    login(endpoint)?;
    endpoint.tls.as_ref().map(tls_config).transpose().map(drop)
}

pub(super) async fn dial(options: Options) -> io::Result<Dialled> {
    let Options { endpoint, client_id, persistent, will, .. } = options;
    let mut connect = Connect::new(client_id);
    connect.keep_alive = KEEP_ALIVE_SECONDS;
    connect.clean_session = !persistent;
    connect.login = login(&endpoint)?;
    connect.last_will =
        will.map(|(topic, payload)| LastWill::new(topic, payload, QoS::AtLeastOnce, true));

    let tcp = TcpStream::connect((endpoint.host.as_str(), endpoint.port)).await?;
    tcp.set_nodelay(true)?;
    let socket = tcp.as_fd().try_clone_to_owned()?;
    let Some(tls) = &endpoint.tls else {
        return Ok(Dialled { stream: Box::new(tcp), socket, connect });
    };
    let name = ServerName::try_from(endpoint.host).map_err(io::Error::other)?;
    let stream = TlsConnector::from(Arc::new(tls_config(tls)?)).connect(name, tcp).await;
    Ok(Dialled {
        stream: Box::new(stream.map_err(|error| with_advice(error, tls))?),
        socket,
        connect,
    })
}

fn with_advice(error: io::Error, tls: &ClientTls) -> io::Error {
    // An authority that was made anew under its old name gives a bad signature.
    let Some(rustls::Error::InvalidCertificate(
        CertificateError::UnknownIssuer | CertificateError::BadSignature,
    )) = error.get_ref().and_then(|inner| inner.downcast_ref())
    else {
        return error;
    };
    io::Error::other(match &tls.ca_file {
        Some(file) => format!("{error}; no authority in {} has signed it", file.display()),
        None => format!("{error}; name the authority that signed it with `ca_file`"),
    })
}

fn login(endpoint: &Endpoint) -> io::Result<Option<Login>> {
    let password = (endpoint.password.as_ref().map(|secret| secret.read()).transpose())
        .map_err(|error| io::Error::other(format!("no password for {endpoint}: {error}")))?;
    Ok(endpoint.username.as_ref().map(|name| Login::new(name, password.unwrap_or_default())))
}

fn tls_config(tls: &ClientTls) -> io::Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &tls.ca_file {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    if roots.is_empty() {
        return Err(io::Error::other("no certificate authority to trust; name one with `ca_file`"));
    }
    let builder = ClientConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_root_certificates(roots);
    let Some(identity) = &tls.identity else { return Ok(builder.with_no_client_auth()) };
    let key = private_key(&identity.key_file)?;
    (builder.with_client_auth_cert(certificates(&identity.cert_file)?, key))
        .map_err(|error| unusable("private key", &identity.key_file, error))
}
