//! One lab's certificate and its users' tokens.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

/// Who may talk to the API server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum User {
    /// May do anything.
    Admin,
    /// The chart's service account for `alicorn run`.
    Scheduler,
    /// The chart's service account for `alicorn admission`.
    Webhook,
    /// Has no rights until some are granted.
    Guest,
}

impl User {
    /// The name by which RBAC knows this user.
    pub fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Scheduler => "system:serviceaccount:yunikorn:alicorn",
            Self::Webhook => "system:serviceaccount:yunikorn:alicorn-admission",
            Self::Guest => "guest",
        }
    }

    /// Its name, without the namespace of a service account.
    pub(crate) fn short_name(self) -> &'static str {
        self.name().rsplit(':').next().unwrap_or_default()
    }
}

/// The files of a self-signed certificate for 127.0.0.1, which also serves as its own authority.
#[derive(PartialEq)]
pub struct KeyPair {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl KeyPair {
    pub fn generate(directory: &Path, name: &str) -> Result<Self> {
        let [certificate, key] =
            ["crt", "key"].map(|kind| directory.join(format!("{name}.{kind}")));
        // rcgen's own choice, P-384, makes a handshake far dearer than with the keys that clusters have.
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let signed = rcgen::CertificateParams::new(["127.0.0.1".to_owned()])?.self_signed(&pair)?;
        fs::write(&certificate, signed.pem())?;
        fs::write(&key, pair.serialize_pem())?;
        Ok(Self { certificate, key })
    }
}

pub(crate) struct Credentials {
    pub(crate) certificate: PathBuf,
    pub(crate) key: PathBuf,
    pub(crate) tokens: PathBuf,
    /// Those of service accounts come from the API server.
    pub(crate) secrets: BTreeMap<User, String>,
}

impl Credentials {
    pub(crate) fn generate(directory: &Path) -> Result<Self> {
        let KeyPair { certificate, key } = KeyPair::generate(directory, "server")?;
        let secrets = [(User::Admin, secret()?), (User::Guest, secret()?)].into();
        let this = Self { certificate, key, tokens: directory.join("tokens.csv"), secrets };
        let rows = [(User::Admin, ",system:masters"), (User::Guest, "")].map(|(user, groups)| {
            format!("{},{name},{name}{groups}\n", this.token(user), name = user.name())
        });
        fs::write(&this.tokens, rows.concat())?;
        Ok(this)
    }

    pub(crate) fn token(&self, user: User) -> String {
        self.secrets.get(&user).cloned().unwrap_or_default()
    }

    pub(crate) fn kubeconfig(&self, user: User, url: &str) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user.name()}}],
            "clusters": [
                {"name": "lab", "cluster": {"server": url, "certificate-authority": self.certificate}},
            ],
            "users": [{"name": user.name(), "user": {"token": self.token(user)}}],
        })
    }
}

fn secret() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}
