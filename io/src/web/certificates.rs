//! The files of `--tls-cert`, `--tls-key` and `--tls-ca`, which are read again as they are renewed.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::warn;
use x509_parser::parse_x509_certificate;

use crate::tls::provider;

const INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Files {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub authority: PathBuf,
}

pub(super) struct Certificates {
    pub server: Arc<ServerConfig>,
    /// For a standby to reach the leader.
    pub client: ClientConfig,
}

impl Files {
    /// Fails unless they can be used now. Later, the last that could be used stay in force.
    pub fn watch(self) -> Result<watch::Receiver<Certificates>> {
        let (sender, receiver) = watch::channel(self.read()?);
        let is_authority =
            |it: &CertificateDer<'_>| parse_x509_certificate(it).is_ok_and(|(_, it)| it.is_ca());
        if read_certificates(&self.certificate)?.first().is_some_and(is_authority) {
            let file = self.certificate.display();
            warn!(
                "{file} is an authority's certificate, which standbys and `alicorn explain` refuse from a server; make one with `basicConstraints=CA:FALSE`"
            );
        }
        tokio::spawn(async move {
            let mut has_warned = false;
            loop {
                sleep(INTERVAL).await;
                let outcome = self.read().map(|it| sender.send_replace(it));
                if let (false, Err(error)) = (has_warned, &outcome) {
                    warn!("the previous certificate stays in use: {error:#}");
                }
                has_warned = outcome.is_err();
            }
        });
        Ok(receiver)
    }

    fn read(&self) -> Result<Certificates> {
        let key = PrivateKeyDer::from_pem_file(&self.key)
            .with_context(|| format!("cannot read a key from {}", self.key.display()))?;
        let server = ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth();
        let server =
            server.with_single_cert(read_certificates(&self.certificate)?, key).with_context(
                || format!("cannot use {} with {}", self.key.display(), self.certificate.display()),
            )?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(read_certificates(&self.authority)?);
        let client = ClientConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?;
        let client = client.with_root_certificates(roots).with_no_client_auth();
        Ok(Certificates { server: server.into(), client })
    }
}

pub(crate) fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let all = all.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(!all.is_empty(), "{} holds no certificate in PEM form", path.display());
    Ok(all)
}
