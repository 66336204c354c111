//! The contents of the webhook's Secret, and how they are renewed.
//!
//! The API server trusts three self-signed certificates: the one in use, the next and the previous. So a renewal only
//! brings into use what it has trusted for months, and a replica that is late to hear of it is still trusted.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use rcgen::{Certificate, CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::{RootCertStore, ServerConfig};

use super::authority::Authority;
use crate::tls::provider;

pub(super) const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// A certificate that has less than this left is taken out of use.
const MARGIN: Duration = DAY.saturating_mul(30);
const LIFE: Duration = DAY.saturating_mul(365);
/// Of one that goes into use at once. It must end well before its successor does.
const FIRST_LIFE: Duration = DAY.saturating_mul(180);

pub(super) type Data = BTreeMap<String, ByteString>;

/// Whatever cannot be used is replaced, and other keys are kept. `now` is the time since the Unix epoch.
pub(super) fn renew(data: &Data, hosts: &[String], now: Duration) -> Result<Data> {
    let usable =
        |stem| Pair::read(data, stem).filter(|pair| pair.check(hosts, now + MARGIN).is_ok());
    let mut renewed = data.clone();
    let (current, next) = match (usable("tls"), usable("next")) {
        (Some(current), next) => (current, next),
        (None, next) => {
            let is_readable = |pem: &&ByteString| CertificateDer::from_pem_slice(&pem.0).is_ok();
            let retired = data.get("tls.crt").filter(is_readable);
            renewed.extend(retired.map(|pem| ("previous.crt".into(), pem.clone())));
            (next.map_or_else(|| Pair::generate(hosts, now, FIRST_LIFE), Ok)?, None)
        }
    };
    let next = next.map_or_else(|| Pair::generate(hosts, now, LIFE), Ok)?;
    for (stem, Pair { certificate, key }) in [("tls", current), ("next", next)] {
        renewed.extend([(format!("{stem}.crt"), certificate), (format!("{stem}.key"), key)]);
    }
    Ok(renewed)
}

/// What the API server is to trust.
pub(super) fn bundle(data: &Data, authorities: &[Authority]) -> ByteString {
    let own = ["tls.crt", "next.crt", "previous.crt"].into_iter().filter_map(|key| data.get(key));
    let parts = own.chain(authorities.iter().map(Authority::certificate));
    ByteString(parts.flat_map(|pem| pem.0.iter().chain(b"\n")).copied().collect())
}

pub(super) fn server_config(data: &Data) -> Result<ServerConfig> {
    Pair::read(data, "tls").context("the Secret has no certificate")?.server_config()
}

/// With a new certificate, which is stored nowhere and lasts as long as `authority` does.
pub(super) fn server_config_signed_by(
    authority: &Authority,
    hosts: &[String],
    now: Duration,
) -> Result<ServerConfig> {
    let params = params(hosts, now, authority.expiry().saturating_sub(now))?;
    let key = KeyPair::generate()?;
    Pair::new(&authority.sign(params, &key)?, &key).server_config()
}

fn params(hosts: &[String], now: Duration, life: Duration) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, "Alicorn's admission webhook");
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let now = rcgen::date_time_ymd(1970, 1, 1) + now;
    // The API server's clock may be behind.
    (params.not_before, params.not_after) = (now - DAY, now + life);
    Ok(params)
}

/// Both in PEM.
struct Pair {
    certificate: ByteString,
    key: ByteString,
}

impl Pair {
    fn read(data: &Data, stem: &str) -> Option<Self> {
        let part = |kind| data.get(&format!("{stem}.{kind}")).cloned();
        Some(Self { certificate: part("crt")?, key: part("key")? })
    }

    fn new(certificate: &Certificate, key: &KeyPair) -> Self {
        let [certificate, key] = [certificate.pem(), key.serialize_pem()];
        Self { certificate: ByteString(certificate.into()), key: ByteString(key.into()) }
    }

    fn generate(hosts: &[String], now: Duration, life: Duration) -> Result<Self> {
        let key = KeyPair::generate()?;
        Ok(Self::new(&params(hosts, now, life)?.self_signed(&key)?, &key))
    }

    fn certificate(&self) -> Result<CertificateDer<'static>> {
        Ok(CertificateDer::from_pem_slice(&self.certificate.0)?)
    }

    /// Fails if the key is not the certificate's.
    fn server_config(&self) -> Result<ServerConfig> {
        let builder = ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?;
        let key = PrivateKeyDer::from_pem_slice(&self.key.0)?;
        Ok(builder.with_no_client_auth().with_single_cert(vec![self.certificate()?], key)?)
    }

    /// Whether a client that trusts it would take it from each of `hosts`, at that time.
    fn check(&self, hosts: &[String], time: Duration) -> Result<()> {
        let certificate = self.certificate()?;
        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone())?;
        let client =
            WebPkiServerVerifier::builder_with_provider(roots.into(), provider().into()).build()?;
        let time = UnixTime::since_unix_epoch(time);
        for host in hosts {
            client.verify_server_cert(&certificate, &[], &host.as_str().try_into()?, &[], time)?;
        }
        self.server_config().map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Duration = DAY.saturating_mul(20_000);

    fn hosts() -> Vec<String> {
        vec!["hook.yunikorn.svc".into(), "127.0.0.1".into()]
    }

    fn trusts(data: &Data, certificate: &ByteString) -> bool {
        let certificate = CertificateDer::from_pem_slice(&certificate.0).unwrap();
        CertificateDer::pem_slice_iter(&bundle(data, &[]).0).any(|it| it.unwrap() == certificate)
    }

    #[test]
    fn over_three_years_no_replica_ever_shows_what_is_not_trusted() {
        let mut data = renew(&Data::new(), &hosts(), START).unwrap();
        let mut renewals = Vec::new();
        for day in (5..3 * 365).step_by(10) {
            let now = START + DAY * day;
            let renewed = renew(&data, &hosts(), now).unwrap();
            Pair::read(&renewed, "tls").unwrap().check(&hosts(), now).unwrap();
            assert!(trusts(&data, &renewed["tls.crt"]) && trusts(&renewed, &data["tls.crt"]));
            renewals.extend((renewed != data).then_some(day));
            data = renewed;
        }
        assert_eq!(renewals, [155, 345, 495, 685, 835, 1025]);
    }

    #[test]
    fn what_cannot_be_used_is_replaced_and_other_keys_are_kept() {
        let good = renew(&Data::new(), &hosts(), START).unwrap();
        let with = |key: &str, value: &[u8]| {
            let mut data = good.clone();
            data.insert(key.into(), ByteString(value.into()));
            renew(&data, &hosts(), START).unwrap()
        };
        assert_eq!(with("tls.crt", b"junk")["tls.crt"], good["next.crt"]);
        assert_eq!(with("tls.key", &good["next.key"].0)["tls.crt"], good["next.crt"]);
        assert_eq!(with("next.key", b"")["tls.crt"], good["tls.crt"]);
        assert_ne!(with("next.key", b"")["next.crt"], good["next.crt"]);
        let mut keyless = good.clone();
        keyless.remove("tls.key");
        assert!(trusts(&renew(&keyless, &hosts(), START).unwrap(), &good["tls.crt"]));
        assert_eq!(with("note", b"kept")["note"].0, b"kept");

        for (hosts, now) in
            [(vec!["renamed.yunikorn.svc".into()], START), (hosts(), START + LIFE * 2)]
        {
            let renewed = renew(&good, &hosts, now).unwrap();
            assert!(!trusts(&good, &renewed["tls.crt"]));
            Pair::read(&renewed, "tls").unwrap().check(&hosts, now).unwrap();
        }
    }
}
