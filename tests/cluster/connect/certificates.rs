//! Certificates and keys of every shape that a kubeconfig may hold, and a TLS listener that shows
//! one.

use std::net::{TcpListener, TcpStream};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use openssl::asn1::Asn1Time;
use openssl::bn::BigNum;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{Id, PKey, Private};
use openssl::rsa::Rsa;
use openssl::ssl::{SslAcceptor, SslMethod, SslStream};
use openssl::x509::extension::{
    BasicConstraints, ExtendedKeyUsage, KeyUsage, SubjectAlternativeName,
};
use openssl::x509::{X509, X509Name};

const DAY: i64 = 86_400;

pub fn curve(name: Nid) -> PKey<Private> {
    EcKey::generate(&EcGroup::from_curve_name(name).unwrap())
        .unwrap()
        .try_into()
        .unwrap()
}

pub fn rsa(bits: u32) -> PKey<Private> {
    Rsa::generate(bits).unwrap().try_into().unwrap()
}

/// What a certificate is to say. One with no extension is of version 1.
pub struct Draft<'a> {
    pub key: PKey<Private>,
    pub common_name: &'a str,
    /// A DNS name or an address.
    pub host: Option<&'a str>,
    pub is_authority: bool,
    pub is_for_clients_only: bool,
    pub has_expired: bool,
}

impl<'a> Draft<'a> {
    /// A user in the group `system:masters`.
    pub fn named(common_name: &'a str) -> Self {
        let key = curve(Nid::X9_62_PRIME256V1);
        Self {
            key,
            common_name,
            host: None,
            is_authority: false,
            is_for_clients_only: false,
            has_expired: false,
        }
    }

    pub fn server(host: &'a str) -> Self {
        Self {
            host: Some(host),
            ..Self::named(host)
        }
    }

    pub fn authority(common_name: &'a str) -> Self {
        Self {
            is_authority: true,
            ..Self::named(common_name)
        }
    }

    /// By itself, if there is no issuer.
    pub fn signed_by(self, issuer: Option<&Certified>) -> Certified {
        let mut subject = X509Name::builder().unwrap();
        subject.append_entry_by_text("O", "system:masters").unwrap();
        subject
            .append_entry_by_text("CN", self.common_name)
            .unwrap();
        let subject = subject.build();
        let days_on = |days: i64| {
            Asn1Time::from_unix(jiff::Timestamp::now().as_second() + days * DAY).unwrap()
        };
        let mut builder = X509::builder().unwrap();
        builder
            .set_serial_number(
                &BigNum::from_u32(fastrand::u32(1..))
                    .unwrap()
                    .to_asn1_integer()
                    .unwrap(),
            )
            .unwrap();
        builder.set_subject_name(&subject).unwrap();
        builder
            .set_issuer_name(issuer.map_or(&subject, |issuer| issuer.certificate.subject_name()))
            .unwrap();
        builder.set_not_before(&days_on(-2)).unwrap();
        builder
            .set_not_after(&days_on(if self.has_expired { -1 } else { 2 }))
            .unwrap();
        builder.set_pubkey(&self.key).unwrap();

        let mut extensions = Vec::new();
        if let Some(host) = self.host {
            let mut names = SubjectAlternativeName::new();
            let names = if host.parse::<std::net::IpAddr>().is_ok() {
                names.ip(host)
            } else {
                names.dns(host)
            };
            extensions.push(names.build(&builder.x509v3_context(None, None)));
        }
        extensions.extend(
            self.is_authority
                .then(|| BasicConstraints::new().critical().ca().build()),
        );
        extensions.extend(
            self.is_authority
                .then(|| KeyUsage::new().critical().key_cert_sign().build()),
        );
        extensions.extend(
            self.is_for_clients_only
                .then(|| ExtendedKeyUsage::new().client_auth().build()),
        );
        builder
            .set_version(if extensions.is_empty() { 0 } else { 2 })
            .unwrap();
        extensions
            .into_iter()
            .for_each(|extension| builder.append_extension(extension.unwrap()).unwrap());

        let signer = issuer.map_or(&self.key, |issuer| &issuer.key);
        let digest = if signer.id() == Id::ED25519 {
            MessageDigest::null()
        } else {
            MessageDigest::sha256()
        };
        builder.sign(signer, digest).unwrap();
        Certified {
            certificate: builder.build(),
            key: self.key,
        }
    }
}

pub struct Certified {
    pub certificate: X509,
    pub key: PKey<Private>,
}

impl Certified {
    pub fn pem(&self) -> String {
        String::from_utf8(self.certificate.to_pem().unwrap()).unwrap()
    }

    pub fn key_pem(&self) -> String {
        String::from_utf8(self.key.private_key_to_pem_pkcs8().unwrap()).unwrap()
    }

    /// Hands each client that completes a handshake to `serve`. Returns the address, on loopback.
    pub fn listen(&self, serve: impl Fn(SslStream<TcpStream>) + Clone + Send + 'static) -> String {
        let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server()).unwrap();
        acceptor.set_certificate(&self.certificate).unwrap();
        acceptor.set_private_key(&self.key).unwrap();
        let (acceptor, listener) = (acceptor.build(), TcpListener::bind("127.0.0.1:0").unwrap());
        let address = format!("https://{}", listener.local_addr().unwrap());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (acceptor, serve) = (acceptor.clone(), serve.clone());
                thread::spawn(move || acceptor.accept(client).map(serve).is_ok());
            }
        });
        address
    }
}

/// As a `-data` setting holds it.
pub fn data(pem: &str) -> String {
    BASE64_STANDARD.encode(pem)
}
