//! Reads the kubeconfig, or the pod's service account, with the files that it names.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

#[derive(Clone)]
pub(super) struct Credentials {
    pub config: kube::Config,
    /// All that a new client would be made from.
    contents: Vec<Vec<u8>>,
}

impl Credentials {
    pub async fn read(kubeconfig: Option<&Path>) -> Result<Self> {
        let config = match kubeconfig {
            Some(path) => read_kubeconfig(path).await.map_err(flatten).with_context(|| {
                format!("cannot use the kubeconfig {} given by --kubeconfig", path.display())
            })?,
            None => kube::Config::infer().await.map_err(flatten).context(
                "found no usable kubeconfig; pass --kubeconfig, set KUBECONFIG, or run in a pod with a service account",
            )?,
        };
        Self::of(config)
    }

    pub fn of(mut config: kube::Config) -> Result<Self> {
        let user = &mut config.auth_info;
        // kube would send the line break at the end of the file as part of the token.
        if let Some(path) = user.token_file.take() {
            let token = fs::read_to_string(&path);
            let token = token.with_context(|| format!("cannot read the token in {path}"))?;
            user.token = Some(token.trim_start_matches('\u{feff}').trim().into());
        }
        let files = [&user.client_certificate, &user.client_key].into_iter().flatten();
        // A file that cannot be read is named when the client is made.
        let mut contents = Vec::from_iter(files.flat_map(fs::read));
        contents.push(serde_json::to_vec(user)?);
        contents.extend(config.root_cert.iter().flatten().cloned());
        Ok(Self { config, contents })
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.contents == other.contents
    }
}

async fn read_kubeconfig(path: &Path) -> Result<kube::Config, KubeconfigError> {
    let file = Kubeconfig::read_from(path)?;
    kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await
}

/// The client's errors already quote their sources, which a chain would print again.
pub(super) fn flatten(error: impl std::error::Error) -> anyhow::Error {
    anyhow::anyhow!("{error}")
}
