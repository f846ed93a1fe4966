//! Certificates and keys from files, for clients and servers.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;

use crate::config::Identity;

/// A connection, with or without TLS.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// With `client_ca_file`, a client must present a certificate that this authority has signed.
pub fn acceptor(identity: &Identity, client_ca_file: Option<&Path>) -> io::Result<TlsAcceptor> {
    let (chain, key) = (certificates(&identity.cert_file)?, private_key(&identity.key_file)?);
    let provider = crypto_provider();
    let verifier = match client_ca_file {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(file) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates(file)?);
            (WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build())
                .map_err(|error| unusable("certificate", file, error))?
        }
    };
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain, key)
        .map_err(|error| unusable("private key", &identity.key_file, error))?;
    Ok(Arc::new(config).into())
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds for any board")]
pub(super) fn crypto_provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// For the libraries that take the process's default provider.
pub fn install_crypto_provider() {
    _ = Arc::unwrap_or_clone(crypto_provider()).install_default();
}

pub(super) fn private_key(path: &Path) -> io::Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_file(path).map_err(|error| unusable("private key", path, error))
}

pub(super) fn certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unusable("certificate", path, "it is not PEM")),
        found => found.map_err(|error| unusable("certificate", path, error)),
    }
}

pub(super) fn unusable(what: &str, path: &Path, why: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("no usable {what} in {}: {why}", path.display()))
}
