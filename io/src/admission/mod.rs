//! `alicorn admission`. [`mutation`] and [`validation`] decide, as pure functions; the rest feeds and serves them.

mod certificates;
mod mutation;
mod picture;
mod registration;
mod review;
mod server;
mod settings;
#[cfg(test)]
mod tests;
mod validation;

use anyhow::Result;
use tokio::sync::watch;
use tracing::info;

use self::picture::Picture;
use self::registration::Registrar;
use crate::cli::AdmissionOptions;
use crate::cluster::Api;
use crate::daemon::{self, Tasks, first_failure, on_runtime, signalled};

pub(crate) fn run(options: AdmissionOptions) -> Result<()> {
    on_runtime(serve(options))
}

async fn serve(AdmissionOptions { kubeconfig, namespace, listen }: AdmissionOptions) -> Result<()> {
    let mut signalled = Box::pin(signalled()?);
    let api = Api::connect(kubeconfig.as_deref()).await?;
    let listener = daemon::listen(&listen).await?;
    let address = listener.local_addr()?;
    info!("Alicorn {}'s webhook is listening on {address}", env!("CARGO_PKG_VERSION"));

    // No pod may meet the wrong settings, so the API server hears of the webhook only once they are known.
    let mut tasks = Tasks::new();
    let picture = tokio::select! {
        () = &mut signalled => return Ok(()),
        picture = Picture::watch(&api, &namespace, &mut tasks) => picture,
    };
    let (tls, identities) = watch::channel(None);
    let registrar =
        Registrar::new(api, &namespace, &picture.settings().service, address, &mut tasks);
    tasks.spawn(registrar.run(tls));
    tokio::select! {
        () = server::serve(listener, identities, picture, signalled) => Ok(()),
        error = first_failure(&mut tasks) => Err(error),
    }
}
