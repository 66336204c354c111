//! Addresses, and who may speak to whom.

use std::fs;
use std::io::ErrorKind::ConnectionRefused;
use std::net::SocketAddr;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use tokio::net::{TcpListener, UnixListener, lookup_host};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, ServerTlsConfig};

use crate::cli::{EngineOptions, RemoteOptions};

pub(super) enum Listener {
    Tcp(TcpListener),
    Unix(UnixListener),
}

impl Listener {
    /// Returns it with the URL at which a shim reaches it.
    pub async fn open(options: &EngineOptions) -> Result<(Self, String)> {
        let EngineOptions { listen, tls_cert, .. } = options;
        let cannot_listen = || format!("cannot listen on {listen}; change --listen");
        if let Some(path) = listen.strip_prefix("unix://") {
            ensure!(tls_cert.is_none(), "a Unix socket is guarded by its permissions, not by TLS");
            let listener = bind_socket(Path::new(path)).with_context(cannot_listen)?;
            return Ok((Self::Unix(listener), listen.clone()));
        }
        let addresses: Vec<_> = lookup_host(listen).await.with_context(cannot_listen)?.collect();
        if tls_cert.is_none() && !options.insecure_without_mutual_tls {
            require_loopback(&addresses)?;
        }
        let listener = TcpListener::bind(&*addresses).await.with_context(cannot_listen)?;
        let scheme = if tls_cert.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr()?);
        Ok((Self::Tcp(listener), url))
    }
}

fn require_loopback(addresses: &[SocketAddr]) -> Result<()> {
    match addresses.iter().find(|address| !address.ip().to_canonical().is_loopback()) {
        None => Ok(()),
        Some(address) => bail!(
            "{address} is not a loopback address, and whoever reaches it could take over the engine; \
             give --tls-cert, --tls-key and --tls-client-ca, or else --insecure-without-mutual-tls"
        ),
    }
}

/// Takes over the socket that a dead process left behind, and nothing else.
fn bind_socket(path: &Path) -> Result<UnixListener> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
    let is_dead = || UnixStream::connect(path).is_err_and(|it| it.kind() == ConnectionRefused);
    if is_socket && is_dead() {
        fs::remove_file(path)?;
    }
    Ok(UnixListener::bind(path)?)
}

pub(super) fn server_tls(options: &EngineOptions) -> Result<Option<ServerTlsConfig>> {
    let EngineOptions { tls_cert, tls_key, tls_client_ca, .. } = options;
    let (Some(cert), Some(key), Some(clients)) = (tls_cert, tls_key, tls_client_ca) else {
        return Ok(None);
    };
    let tls = ServerTlsConfig::new().identity(identity(cert, key)?);
    Ok(Some(tls.client_ca_root(authority(clients)?)))
}

/// Reads the certificates as they are now.
pub(super) fn endpoint(url: &str, options: &RemoteOptions) -> Result<Endpoint> {
    let invalid =
        || format!("--engine {url} is not http://HOST:PORT, https://HOST:PORT or unix://PATH");
    let scheme =
        url.split_once("://").filter(|(_, rest)| !rest.is_empty()).with_context(invalid)?.0;
    let endpoint = Endpoint::from_shared(url.to_owned()).with_context(invalid)?;
    match (scheme, &options.engine_ca) {
        ("http" | "unix", None) => Ok(endpoint),
        ("http" | "unix", Some(_)) => bail!("--engine-ca needs an https:// engine, not {url}"),
        ("https", None) => bail!("{url} needs --engine-ca, to check the engine's certificate"),
        ("https", Some(ca)) => {
            let mut tls = ClientTlsConfig::new().ca_certificate(authority(ca)?);
            if let (Some(cert), Some(key)) = (&options.engine_cert, &options.engine_key) {
                tls = tls.identity(identity(cert, key)?);
            }
            let endpoint = endpoint.tls_config(tls);
            endpoint.context("cannot use --engine-ca, --engine-cert and --engine-key")
        }
        _ => bail!(invalid()),
    }
}

fn identity(cert: &Path, key: &Path) -> Result<Identity> {
    Ok(Identity::from_pem(read_pem(cert, "CERTIFICATE")?, read_pem(key, "PRIVATE KEY")?))
}

fn authority(path: &Path) -> Result<Certificate> {
    read_pem(path, "CERTIFICATE").map(Certificate::from_pem)
}

/// The TLS library would take a file without a certificate for an authority that trusts no one, and not name the file.
fn read_pem(path: &Path, label: &str) -> Result<String> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(text.contains(&format!("{label}-----")), "{} holds no PEM {label}", path.display());
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_goes_without_tls() {
        let check = |addresses: &[&str]| {
            require_loopback(&addresses.iter().map(|it| it.parse().unwrap()).collect::<Vec<_>>())
        };
        check(&["127.0.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1"]).unwrap();
        for exposed in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1"] {
            let error = check(&["127.0.0.1:1", exposed]).unwrap_err().to_string();
            assert!(error.starts_with(exposed) && error.contains("--tls-client-ca"), "{error}");
        }
    }

    #[tokio::test]
    async fn only_a_dead_socket_is_taken_over() {
        let directory = tempfile::tempdir().unwrap();
        let (socket, file) = (directory.path().join("socket"), directory.path().join("file"));
        fs::write(&file, "precious").unwrap();

        let live = bind_socket(&socket).unwrap();
        bind_socket(&socket).unwrap_err();
        drop(live);
        bind_socket(&socket).unwrap();

        bind_socket(&file).unwrap_err();
        assert_eq!(fs::read_to_string(&file).unwrap(), "precious");
    }

    #[test]
    fn a_url_that_cannot_work_is_named() {
        for (url, ca, expected) in [
            ("127.0.0.1:9090", None, "is not http://HOST:PORT"),
            ("grpc://127.0.0.1:9090", None, "is not http://HOST:PORT"),
            ("unix://", None, "is not http://HOST:PORT"),
            ("https://127.0.0.1:9090", None, "needs --engine-ca"),
            ("http://127.0.0.1:9090", Some("ca.pem"), "needs an https:// engine"),
            ("https://127.0.0.1:9090", Some("absent.pem"), "cannot read absent.pem"),
            ("https://127.0.0.1:9090", Some("Cargo.toml"), "Cargo.toml holds no PEM CERTIFICATE"),
        ] {
            let options = RemoteOptions { engine_ca: ca.map(Into::into), ..Default::default() };
            let error = endpoint(url, &options).unwrap_err().to_string();
            assert!(error.contains(expected), "{url}: {error}");
        }
    }
}
