//! `alicorn admission`. The rules are in [`alicorn_simulate::admission`]; this feeds and serves them.

mod authority;
mod cache;
mod certificates;
mod configurations;
mod registration;
mod server;
#[cfg(test)]
mod tests;

use alicorn_simulate::admission::review;
use anyhow::Result;
use tokio::sync::watch;
use tracing::info;

use self::cache::ClusterCache;
use self::registration::Registrar;
use crate::cli::AdmissionOptions;
use crate::cluster::Api;
use crate::daemon::{self, Tasks, first_failure, signalled};

pub(crate) async fn serve(options: AdmissionOptions) -> Result<()> {
    let mut signalled = std::pin::pin!(signalled()?);
    let api = Api::connect(options.kubeconfig.as_deref()).await?;
    let listener = daemon::listen(&options.listen).await?;
    let address = listener.local_addr()?;
    info!("Alicorn {}'s webhook is listening on {address}", env!("CARGO_PKG_VERSION"));

    // The webhook registers only once its settings are known, so that no pod is admitted under the wrong ones.
    let mut tasks = Tasks::new();
    let cache = tokio::select! {
        () = &mut signalled => return Ok(()),
        cache = ClusterCache::watch(&api, &options.namespace, &mut tasks) => cache,
    };
    let (tls, identities) = watch::channel(None);
    let loopback = (address.ip().is_loopback() && !options.through_service).then_some(address);
    let registrar = Registrar::new(api, &cache, loopback, &mut tasks);
    tasks.spawn(registrar.run(tls));
    tokio::select! {
        () = server::serve(listener, identities, cache, signalled) => Ok(()),
        error = first_failure(&mut tasks) => Err(error),
    }
}
