//! The cryptography of every TLS connection.

use rustls::crypto::{CryptoProvider, ring};

/// To be called before any connection is made.
pub(crate) fn install() {
    // It fails only if it has been called before.
    let _ = provider().install_default();
}

pub(crate) fn provider() -> CryptoProvider {
    #[expect(deprecated, reason = "kube uses ring, and one provider is enough")]
    let usual = ring::default_provider();
    // rustls would offer P-384 first, which costs many times as much.
    let kx_groups =
        vec![ring::kx_group::X25519, ring::kx_group::SECP256R1, ring::kx_group::SECP384R1];
    CryptoProvider { kx_groups, ..usual }
}
