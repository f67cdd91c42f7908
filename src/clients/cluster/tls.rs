//! TLS through OpenSSL, set up to accept the certificates and keys that Go's `crypto/tls` and
//! `crypto/x509` accept.
//!
//! kube's own OpenSSL connector would trust the system's roots on top of the kubeconfig's
//! authority, and parse them all at every start.

use std::net::IpAddr;
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use http::Uri;
use hyper_openssl::SslStream;
use hyper_openssl::client::legacy::MaybeHttpsStream;
use openssl::error::ErrorStack;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{
    self, Ssl, SslContext, SslContextBuilder, SslMethod, SslMode, SslVerifyMode, SslVersion,
};
use openssl::x509::verify::{X509CheckFlags, X509VerifyFlags};
use openssl::x509::{X509, X509StoreContextRef};
use openssl_sys::X509_V_ERR_INVALID_PURPOSE;
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivateKeyDer};
use tower::{BoxError, Service};

use super::access::environment;
use crate::util::error::{Error, Result};

/// Go's lower limit is this level's: RSA keys of 1024 bits. Many systems set a higher one.
const SECURITY_LEVEL: u32 = 1;
/// For TLS 1.2. Each of them authenticates the server.
const CIPHERS: &str = "ECDHE+AESGCM:ECDHE+CHACHA20:ECDHE+AES:kRSA+AESGCM:!aNULL:!PSK";
/// Go's `certDirectories`, which it reads even when `SSL_CERT_FILE` names a file.
const ROOT_FOLDERS: [&str; 2] = ["/etc/ssl/certs", "/etc/pki/tls/certs"];

/// Whom a server's certificate has to come from.
#[derive(Clone)]
pub enum Trust {
    System,
    Authorities(Vec<X509>),
    /// `insecure-skip-tls-verify`
    Anyone,
}

impl Trust {
    pub fn authorities(pem: &[u8]) -> Result<Self> {
        match certificates(pem) {
            none if none.is_empty() => Err(Error::input(
                "the certificate authority holds no PEM certificate",
            )),
            authorities => Ok(Self::Authorities(authorities)),
        }
    }
}

/// A client certificate, with those that lead to its authority, and its key.
#[derive(Clone)]
pub struct Identity {
    certificate: X509,
    chain: Vec<X509>,
    key: PKey<Private>,
}

impl Identity {
    pub fn from_pem(certificate: &[u8], key: &[u8]) -> Result<Self> {
        let mut chain = certificates(certificate).into_iter();
        let certificate = chain
            .next()
            .ok_or_else(|| Error::input("the client certificate is not a PEM certificate"))?;
        // By way of DER, because Go goes by the content and not by the label, and never asks for a
        // passphrase.
        let key = PrivateKeyDer::from_pem_slice(key)
            .ok()
            .and_then(|der| PKey::private_key_from_der(der.secret_der()).ok());
        let key = key.ok_or_else(|| {
            Error::input("the client key is not a PEM private key without a passphrase")
        })?;
        if !certificate
            .public_key()
            .is_ok_and(|public| public.public_eq(&key))
        {
            return Err(Error::input(
                "the client key does not belong to the client certificate",
            ));
        }
        Ok(Self {
            certificate,
            chain: chain.collect(),
            key,
        })
    }
}

/// Like Go's `AppendCertsFromPEM`, this passes over whatever is not a certificate.
fn certificates(pem: &[u8]) -> Vec<X509> {
    CertificateDer::pem_slice_iter(pem)
        .flatten()
        .filter_map(|der| X509::from_der(&der).ok())
        .collect()
}

fn system_roots() -> Vec<X509> {
    let mut roots = rustls_native_certs::load_native_certs().certs;
    if environment("SSL_CERT_FILE").is_some() && environment("SSL_CERT_DIR").is_none() {
        for folder in ROOT_FOLDERS {
            roots.extend(
                rustls_native_certs::load_certs_from_paths(None, Some(Path::new(folder))).certs,
            );
        }
    }
    roots
        .iter()
        .filter_map(|der| X509::from_der(der).ok())
        .collect()
}

/// What the connections to one server, and to the proxy before it, have in common.
#[derive(Clone)]
pub struct Tls {
    context: SslContext,
    /// Asked for and verified in place of the host's name.
    server_name: Option<String>,
}

impl Tls {
    pub fn new(
        trust: &Trust,
        identity: Option<&Identity>,
        server_name: Option<String>,
    ) -> Result<Self, ErrorStack> {
        let mut context = SslContextBuilder::new(SslMethod::tls_client())?;
        context.set_min_proto_version(Some(SslVersion::TLS1_2))?;
        context.set_security_level(SECURITY_LEVEL);
        context.set_cipher_list(CIPHERS)?;
        // A write that has to wait is taken up again from another buffer.
        context.set_mode(
            SslMode::ACCEPT_MOVING_WRITE_BUFFER
                | SslMode::ENABLE_PARTIAL_WRITE
                | SslMode::AUTO_RETRY,
        );
        let (mode, authorities) = match trust {
            Trust::System => (SslVerifyMode::PEER, system_roots()),
            Trust::Authorities(authorities) => (SslVerifyMode::PEER, authorities.clone()),
            Trust::Anyone => (SslVerifyMode::NONE, Vec::new()),
        };
        authorities
            .iter()
            .try_for_each(|authority| context.cert_store_mut().add_cert(authority.clone()))?;
        context.set_verify_callback(mode, move |passed, check| {
            passed || is_authority_serving(check, &authorities)
        });
        // To Go any certificate can be the authority: an intermediate one, or the server's own.
        context
            .verify_param_mut()
            .set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
        if let Some(Identity {
            certificate,
            chain,
            key,
        }) = identity
        {
            context.set_certificate(certificate)?;
            context.set_private_key(key)?;
            chain
                .iter()
                .try_for_each(|link| context.add_extra_chain_cert(link.clone()))?;
        }
        Ok(Self {
            context: context.build(),
            server_name,
        })
    }

    /// Adds TLS to the connections that `transport` makes to `https` addresses.
    pub fn over<Transport>(
        &self,
        transport: Transport,
        offers_http2: bool,
    ) -> Connector<Transport> {
        Connector {
            tls: self.clone(),
            transport,
            offers_http2,
        }
    }

    fn session(&self, name: &str, offers_http2: bool) -> Result<Ssl, ErrorStack> {
        let mut session = Ssl::new(&self.context)?;
        // Go reads only the alternative names, never the common name.
        session.param_mut().set_hostflags(
            X509CheckFlags::NO_PARTIAL_WILDCARDS | X509CheckFlags::NEVER_CHECK_SUBJECT,
        );
        match name.parse::<IpAddr>() {
            Ok(address) => session.param_mut().set_ip(address)?,
            Err(_) => {
                session.param_mut().set_host(name)?;
                session.set_hostname(name)?;
            }
        }
        session.set_alpn_protos(if offers_http2 {
            b"\x02h2\x08http/1.1"
        } else {
            b"\x08http/1.1"
        })?;
        Ok(session)
    }

    async fn handshake<Stream>(
        &self,
        host: &str,
        stream: Stream,
        offers_http2: bool,
    ) -> Result<SslStream<Stream>, BoxError>
    where
        Stream: hyper::rt::Read + hyper::rt::Write + Unpin,
    {
        let name = self
            .server_name
            .as_deref()
            .unwrap_or(host)
            .trim_matches(['[', ']'])
            .trim_end_matches('.');
        // OpenSSL would check no name at all for an empty one, and take any subdomain for one that
        // starts with a dot.
        if name.is_empty() || name.starts_with('.') || name.contains('\0') {
            return Err(format!("{name:?} is not a name that a certificate can have").into());
        }
        let mut stream = SslStream::new(self.session(name, offers_http2)?, stream)?;
        match Pin::new(&mut stream).connect().await {
            Ok(()) => Ok(stream),
            Err(error) => Err(explain(error, stream.ssl(), name)),
        }
    }
}

/// An authority's key usage often says that it only signs certificates. Go does not read that of a
/// server, so such a certificate may serve if it is trusted itself. Its name and its dates are
/// still checked.
fn is_authority_serving(check: &X509StoreContextRef, authorities: &[X509]) -> bool {
    check.error().as_raw() == X509_V_ERR_INVALID_PURPOSE
        && check.error_depth() == 0
        && check
            .current_cert()
            .is_some_and(|served| authorities.iter().any(|authority| authority == served))
}

fn explain(error: ssl::Error, session: &ssl::SslRef, name: &str) -> BoxError {
    let verdict = session.verify_result();
    let causes = error
        .ssl_error()
        .map(ErrorStack::errors)
        .unwrap_or_default();
    if causes
        .iter()
        .any(|cause| cause.reason() == Some("certificate verify failed"))
    {
        return format!(
            "the certificate of {name} is not trusted: {}",
            verdict.error_string()
        )
        .into();
    }
    match error.into_io_error() {
        Ok(error) => error.into(),
        Err(error) => {
            let reason = error
                .ssl_error()
                .and_then(|stack| stack.errors().first()?.reason());
            format!(
                "the TLS handshake failed: {}",
                reason.unwrap_or("the connection was closed")
            )
            .into()
        }
    }
}

#[derive(Clone)]
pub struct Connector<Transport> {
    tls: Tls,
    transport: Transport,
    offers_http2: bool,
}

impl<Transport> Service<Uri> for Connector<Transport>
where
    Transport: Service<Uri>,
    Transport::Response: hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
    Transport::Future: Send + 'static,
    Transport::Error: Into<BoxError>,
{
    type Response = MaybeHttpsStream<Transport::Response>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.transport.poll_ready(context).map_err(Into::into)
    }

    fn call(&mut self, address: Uri) -> Self::Future {
        let (tls, offers_http2, connecting) = (
            self.tls.clone(),
            self.offers_http2,
            self.transport.call(address.clone()),
        );
        Box::pin(async move {
            let stream = connecting.await.map_err(Into::into)?;
            if address.scheme_str() != Some("https") {
                return Ok(MaybeHttpsStream::Http(stream));
            }
            tls.handshake(address.host().unwrap_or_default(), stream, offers_http2)
                .await
                .map(MaybeHttpsStream::Https)
        })
    }
}
