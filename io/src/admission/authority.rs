//! The certificate authorities in YuniKorn's Secret.
//!
//! During a switch, one Service leads to both webhooks. Whenever YuniKorn's starts, it tells the API server to trust
//! these authorities and nothing else. So while they exist, ours shows a certificate that one of them has signed.

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::ByteString;
use rcgen::{
    Certificate, CertificateParams, Issuer, KeyPair, PublicKeyData, SignatureAlgorithm, SigningKey,
};
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs1KeyDer};
use tracing::warn;

use super::certificates::{DAY, Data};

pub(super) const SECRET: &str = "admission-controller-secrets";

/// The certificate and key are in PEM.
#[derive(Clone, PartialEq)]
pub(super) struct Authority {
    certificate: ByteString,
    key: ByteString,
    /// Since the Unix epoch.
    expiry: Duration,
}

impl Authority {
    /// Those that can sign and have a day left, with the one that lasts longest first.
    pub fn all_in(data: &Data, now: Duration) -> Vec<Self> {
        let read = |number| {
            let name = format!("cacert{number}.pem");
            let authority = Self::read(data.get(&name)?, data.get(&format!("cakey{number}.pem")));
            authority.inspect_err(|why| warn!("ignoring {name} in the Secret {SECRET}: {why}")).ok()
        };
        let mut all = Vec::from_iter([1, 2].into_iter().filter_map(read));
        all.retain(|authority| authority.expiry > now + DAY);
        all.sort_by_key(|authority| Reverse(authority.expiry));
        all
    }

    fn read(certificate: &ByteString, key: Option<&ByteString>) -> Result<Self> {
        let der = CertificateDer::from_pem_slice(&certificate.0)?;
        let (_, parsed) = x509_parser::parse_x509_certificate(&der)?;
        let expiry = Duration::from_secs(parsed.validity().not_after.timestamp().try_into()?);
        let key = key.context("it has no key")?.clone();
        let authority = Self { certificate: certificate.clone(), key, expiry };
        let public_key = &*parsed.public_key().subject_public_key.data;
        ensure!(authority.issuer()?.key().der_bytes() == public_key, "the key is another's");
        Ok(authority)
    }

    pub fn certificate(&self) -> &ByteString {
        &self.certificate
    }

    pub fn expiry(&self) -> Duration {
        self.expiry
    }

    pub fn sign(&self, mut params: CertificateParams, key: &KeyPair) -> Result<Certificate> {
        // Both authorities have the same name.
        params.use_authority_key_identifier_extension = true;
        Ok(params.signed_by(key, &self.issuer()?)?)
    }

    fn issuer(&self) -> Result<Issuer<'static, Pkcs1Key>> {
        let key = PrivatePkcs1KeyDer::from_pem_slice(&self.key.0)?;
        let key = RsaKeyPair::from_der(key.secret_pkcs1_der());
        let key = Pkcs1Key(key.map_err(|why| anyhow!("the key is unusable: {why}"))?);
        Ok(Issuer::from_ca_cert_der(&CertificateDer::from_pem_slice(&self.certificate.0)?, key)?)
    }
}

/// With ring, rcgen's own [`KeyPair`] reads only PKCS #8.
struct Pkcs1Key(RsaKeyPair);

impl PublicKeyData for Pkcs1Key {
    fn der_bytes(&self) -> &[u8] {
        self.0.public().as_ref()
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &rcgen::PKCS_RSA_SHA256
    }
}

impl SigningKey for Pkcs1Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        let mut signature = vec![0; self.0.public().modulus_len()];
        let signed = self.0.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signature);
        signed.map(|()| signature).map_err(|_| rcgen::Error::RingUnspecified)
    }
}
