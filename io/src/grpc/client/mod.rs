//! The shim's side: keeps the scheduler connected to an engine in another process.

mod connection;
mod sender;
mod watchdog;

use std::time::{Duration, Instant};

use alicorn_core::Event;
use alicorn_core::engine::Config;
use anyhow::Result;
use tokio::sync::watch;
use tonic::transport::Endpoint;
use tracing::{info, warn};

use self::connection::Connection;
pub(crate) use self::sender::RequestSender;
use super::{CONNECTION_WINDOW, PING_INTERVAL, PING_LIMIT, STREAM_WINDOW, access};
use crate::cli::RemoteOptions;
use crate::cluster::Backoff;
use crate::daemon::{Inbox, Input};

const LOG_INTERVAL: Duration = Duration::from_secs(30);
/// The back-off is reset only after a connection lasts this long, or a failing engine would recover in a tight loop.
const STABLE_AFTER: Duration = Duration::from_secs(10);

type Configs = watch::Receiver<Config>;

pub(crate) struct RemoteEngine {
    url: String,
    options: RemoteOptions,
}

impl RemoteEngine {
    /// `None` if the engine is the built-in one. Fails if the options can never work.
    pub fn new(options: RemoteOptions) -> Result<Option<Self>> {
        let Some(url) = options.engine.clone() else { return Ok(None) };
        let engine = Self { url, options };
        engine.endpoint()?;
        Ok(Some(engine))
    }

    /// Connects, and again whenever the connection fails. Only to be started after [`Event::Lead`], which makes the
    /// scheduler forget its engine.
    pub async fn keep_connected(&self, mut configs: Configs, inbox: Inbox) -> anyhow::Error {
        let url = &self.url;
        let mut backoff = Backoff::new();
        let mut complained: Option<Instant> = None;
        let mut logged_limitation = None;
        loop {
            match self.connect(&mut configs).await {
                Ok(connection) => {
                    info!("registered with the engine at {url}");
                    let limitation = connection.limitation();
                    if let Some(lack) = limitation.filter(|_| limitation != logged_limitation) {
                        warn!("the engine at {url} {lack}");
                    }
                    (logged_limitation, complained) = (limitation, None);

                    let since = Instant::now();
                    let Err(cause) = connection.converse(&mut configs, &inbox).await;
                    inbox.send(Input::EngineLost).await;
                    warn!("lost the engine at {url}: {cause:#}; nothing is bound until it is back");
                    if since.elapsed() >= STABLE_AFTER {
                        backoff = Backoff::new();
                    }
                }
                Err(cause) if complained.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) => {
                    complained = Some(Instant::now());
                    warn!("cannot register with the engine at {url}: {cause:#}; trying again");
                }
                Err(_) => {}
            }
            backoff.pause().await;
        }
    }

    async fn connect(&self, configs: &mut Configs) -> Result<Connection> {
        let config = configs.borrow_and_update().clone();
        Connection::open(self.endpoint()?, config).await
    }

    fn endpoint(&self) -> Result<Endpoint> {
        Ok(access::endpoint(&self.url, &self.options)?
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_LIMIT))
    }
}

/// Only once the engine has a configuration is there any point in trying rejected applications again.
async fn report_configured(config: Config, inbox: &Inbox) {
    inbox.send(Input::Event(Event::Configured(config))).await;
}
